"""Stock kernels. Each has a NumPy model and a cost, and writes its last argument."""

from tileviz.kernels import aie
from tileviz.kernels.elementwise import (
    add,
    copy,
    invert,
    multiply,
    offset,
    relu,
    scale,
    threshold,
    zero,
)
from tileviz.kernels.kernel import Kernel, Model, VectorUnit, model
from tileviz.kernels.linear import matmul
from tileviz.kernels.stock import STOCK

__all__ = [
    "STOCK",
    "Kernel",
    "Model",
    "VectorUnit",
    "add",
    "aie",
    "copy",
    "invert",
    "matmul",
    "model",
    "multiply",
    "offset",
    "relu",
    "scale",
    "threshold",
    "zero",
]
