"""Compiles a C++ kernel for this machine, and calls it on NumPy arrays in another process."""

from tileviz.iron.native.build import INCLUDE, chip_flags, without_comments
from tileviz.iron.native.compiled import Compiled
from tileviz.iron.native.compilers import NO_COMPILER, compiler

__all__ = ["INCLUDE", "NO_COMPILER", "Compiled", "chip_flags", "compiler", "without_comments"]
