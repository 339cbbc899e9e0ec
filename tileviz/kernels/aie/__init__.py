"""Models of the kernels in IRON's library, with its arguments, layouts and number formats."""

from tileviz.kernels.aie import cascade, convolution, floats, matrices, vectors, vision
from tileviz.kernels.aie.matrices import MAC_DIMS

__all__ = ["MAC_DIMS", "cascade", "convolution", "floats", "matrices", "vectors", "vision"]
