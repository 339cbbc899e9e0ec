"""Stock kernels for matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from tileviz.ir.types import Type
from tileviz.kernels.kernel import VectorUnit
from tileviz.kernels.stock import stock
from tileviz.layout import Array


def multiply_accumulate(a: Array, b: Array, out: Array) -> None:
    """`out += a @ b`, summed in the chip's wide accumulator and then narrowed to `out`'s type."""
    if a.dtype.kind not in "iu":
        out[...] = out + a.astype(np.float32) @ b.astype(np.float32)
        return
    # BLAS is many times faster than NumPy's integer product, and exact while the sums fit.
    bits = 8 * (a.itemsize + b.itemsize) + a.shape[-1].bit_length()
    wide = np.float32 if bits <= 24 else np.float64 if bits <= 53 else np.int64
    product = a.astype(wide) @ b.astype(wide)
    np.add(out, product.astype(np.int64), out=out, casting="unsafe")


def from_blocks(blocked: Array, shape: Sequence[int], block: Sequence[int]) -> Array:
    """A view of a matrix stored block by block, with axes (block row, row, block column, column)."""
    (rows, columns), (height, width) = shape, block
    return blocked.reshape(rows // height, columns // width, height, width).swapaxes(1, 2)


def _matmul_cost(types: Sequence[Type], unit: VectorUnit) -> int:
    a, b, out = types
    macs = math.isqrt(a.size * b.size * out.size)
    return unit.call_cycles + -(-macs // unit.macs.get(a.dtype, 1))


@stock(_matmul_cost, accumulates=True)
def matmul(
    a: Array, b: Array, out: Array, *, r: int = 1, s: int = 1, t: int = 1, b_col_major: bool = False
) -> None:
    """out += a @ b, with a stored in r×s blocks, b in s×t and out in r×t"""
    (m, k), n = a.shape, out.shape[1]
    left = from_blocks(a, (m, k), (r, s)).reshape(m, k)
    if b_col_major:
        right = from_blocks(b, (n, k), (t, s)).reshape(n, k).T
    else:
        right = from_blocks(b, (k, n), (s, t)).reshape(k, n)
    blocks = from_blocks(out, (m, n), (r, t))
    total = blocks.reshape(m, n)
    multiply_accumulate(left, right, total)
    blocks[...] = total.reshape(blocks.shape)
