"""The `aie` dialect of MLIR, as IRON prints it."""

from tileviz.emit.mlir.device import write

__all__ = ["write"]
