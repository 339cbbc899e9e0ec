"""Kernels on one line of an image. A colour pixel is four bytes: red, green, blue and alpha."""

import numpy as np

from tileviz.kernels.aie.common import aie_stock, as_built, rounded, saturated, span, wide
from tileviz.kernels.stock import per_vector
from tileviz.layout import Array

_GREY_BITS = 15
_GREY_WEIGHTS = np.rint(np.array([0.299, 0.587, 0.114]) * 2**_GREY_BITS).astype(np.int64)


@aie_stock(per_vector(2))
def threshold(
    x: Array, out: Array, width: int, level: int, high: int, mode: int, *, bits: int = 0
) -> None:
    """Modes 0 to 4: binary, inverse binary, truncate, to zero, inverse to zero"""
    x, out = as_built(bits, x, out)
    line = span(x, width)
    level, high = wide(np.array([level, high])).astype(x.dtype)
    choices = {0: (high, 0), 1: (0, high), 3: (line, 0), 4: (0, line)}
    above, below = choices.get(int(mode), (level, line))
    span(out, width)[:] = np.where(line > level, above, below)


@aie_stock(per_vector(3))
def rgba_to_grey(x: Array, out: Array, width: int) -> None:
    """out = 0.299 red + 0.587 green + 0.114 blue, with 15 fraction bits"""
    span(out, width)[:] = rounded(span(x, width, 4)[:, :3] @ _GREY_WEIGHTS, _GREY_BITS)


@aie_stock(per_vector(2))
def grey_to_rgba(x: Array, out: Array, width: int) -> None:
    """out = x, x, x, 255"""
    pixels = span(out, width, 4)
    pixels[:, :3], pixels[:, 3] = span(x, width, 1), 255


@aie_stock(per_vector(10))
def rgba_to_hue(x: Array, out: Array, width: int, *, table: bool = True) -> None:
    """out = hue, 256 to a turn. npu1 divides by a table of reciprocals, and npu2 exactly"""
    red, green, blue, _ = wide(span(x, width, 4)).T
    brightest = np.maximum.reduce([red, green, blue])
    spread = brightest - np.minimum.reduce([red, green, blue])
    divisor = np.maximum(spread, 1)
    differences = np.array([green - blue, blue - red, red - green])
    starts = np.array([[1], [171], [341]])
    if table:
        reciprocal = 85 * 512 // divisor
        from_red, from_green, from_blue = (starts * 512 + differences * reciprocal) >> 10
        hue = np.select([brightest == green, brightest == red], [from_green, from_red], from_blue)
    else:
        from_red, from_green, from_blue = (starts + wide(np.trunc(85 * differences / divisor))) >> 1
        hue = np.select([brightest == red, brightest == green], [from_red, from_green], from_blue)
    span(out, width)[:] = np.where(spread, hue, 0)


@aie_stock(per_vector(12))
def filter_3x3(
    above: Array, middle: Array, below: Array, out: Array, width: int, weights: Array
) -> None:
    """out = a 3×3 filter, edges repeated. Weights have 12 fraction bits, of which 4 are used"""
    lines = np.pad([span(line, width) for line in (above, middle, below)], ((0,), (1,)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(wide(lines), 3, axis=1).copy()
    # From its third vector of 32 pixels on, the source carries over the wrong left neighbour.
    windows[:, 64::32, 0] = windows[:, 63:-1:32, 0]
    total = np.einsum("ywx,yx->w", windows, span(weights, 3, 3) >> 8)
    span(out, width)[:] = saturated(total >> 4, out.dtype)


@aie_stock(per_vector(3))
def add_weighted(
    a: Array, b: Array, out: Array, width: int, alpha: int, beta: int, gamma: int, *, bits: int = 0
) -> None:
    """out = (a * alpha + b * beta + gamma) >> 14, saturated"""
    a, b, out = as_built(bits, a, b, out)
    offset = np.array(gamma).astype(a.dtype)
    total = wide(span(a, width)) * alpha + wide(span(b, width)) * beta + offset
    span(out, width)[:] = saturated(total >> 14, out.dtype)
