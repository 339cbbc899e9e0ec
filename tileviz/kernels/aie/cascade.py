"""IRON's `cascade_mm`: each core adds its part of a product to the sums that the cascade brings.

A sum travels as an int32 in the first lane of a word, so a float loses its fraction on the way.
"""

from typing import Any

import numpy as np

from tileviz.kernels.aie.common import aie_stock
from tileviz.kernels.linear import matmul, product_shape
from tileviz.kernels.stock import STOCK
from tileviz.layout import Array

_MATMUL = STOCK[matmul.stock or ""]
_SIZING = (
    lambda types, unit: _MATMUL.cost(types[:3], unit),
    lambda types, unit: _MATMUL.work(types[:3], unit),
)


def _sums(a: Array, b: Array, c: Array, words: Array | None = None) -> Array:
    """Return the flat product, plus what `words` hold. Each addition is in the type of `c`."""
    m, k, n = product_shape(a.size, b.size, c.size)
    wide: Any = np.int64 if c.dtype.kind == "i" else np.float32
    left, right = a.reshape(m, k).astype(wide), b.reshape(k, n).astype(wide)
    terms = [left @ right] if wide is np.int64 else list(map(np.outer, left.T, right))
    sums = np.zeros(c.size, c.dtype)
    for term in terms if words is None else [*terms, words[:, 0].astype(wide)]:
        sums = (sums.astype(wide) + term.ravel()).astype(c.dtype)
    return sums


def _send(sums: Array, out_words: Array) -> None:
    out_words[:] = 0
    out_words[:, 0] = sums


@aie_stock(*_SIZING)
def cascade_put(a: Array, b: Array, c: Array, out_words: Array) -> None:
    """out_words = a @ b, one sum to a word; c gives only its size and type"""
    _send(_sums(a, b, c), out_words)


@aie_stock(*_SIZING)
def cascade_put_get(a: Array, b: Array, c: Array, words: Array, out_words: Array) -> None:
    """out_words = a @ b + words; c gives only its size and type"""
    _send(_sums(a, b, c, words), out_words)


@aie_stock(*_SIZING, accumulates=True)
def cascade_get(a: Array, b: Array, out: Array, words: Array) -> None:
    """out += a @ b + words"""
    out += _sums(a, b, out, words).reshape(out.shape)
