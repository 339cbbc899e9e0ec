"""Kernels on bfloat16. They compute in float32 and round to nearest; the chip's use tables."""

import math
from collections.abc import Callable

import numpy as np

from tileviz.kernels.aie.common import aie_stock, span
from tileviz.kernels.stock import per_vector
from tileviz.layout import Array

_EPSILON = 1e-5


def _floats(*arrays: Array) -> list[Array]:
    """Return as many elements of each array as the first one has, as float32."""
    return [span(array, arrays[0].size).astype(np.float32) for array in arrays]


def _silu(x: Array) -> Array:
    return np.asarray(x / (1 + np.exp(-x)))


def _gelu(x: Array) -> Array:
    return np.asarray(x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": _silu,
    "gelu": _gelu,
    "exp": np.exp,
    "softmax": _softmax,
}


def activated(function: str, x: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return ACTIVATIONS[function](x.astype(np.float32)).astype(x.dtype)


@aie_stock(per_vector(16))
def activation(x: Array, out: Array, *, function: str = "silu") -> None:
    """out = "silu", "gelu" or "exp" of x"""
    span(out, x.size)[:] = activated(function, *_floats(x))


@aie_stock(per_vector(2))
def relu(x: Array, out: Array) -> None:
    """out = max(x, 0)"""
    span(out, x.size)[:] = activated("relu", *_floats(x))


@aie_stock(per_vector(20))
def softmax(x: Array, out: Array, count: int) -> None:
    """out = exp(x) / sum(exp(x))"""
    span(out, count)[:] = activated("softmax", span(x, count))


@aie_stock(per_vector(20))
def swiglu(x: Array, weights: Array, gates: Array, out: Array) -> None:
    """out = x * weights * silu(x * gates)"""
    x, weights, gates = _floats(x, weights, gates)
    span(out, x.size)[:] = x * weights * activated("silu", x * gates)


@aie_stock(per_vector(8))
def normalise(x: Array, out: Array, count: int, *, centred: bool = True) -> None:
    """out = x / sqrt(mean(x**2) + 1e-5), where a centred x first loses its mean"""
    row = span(x, count).astype(np.float32)
    row -= row.mean() if centred else 0
    span(out, count)[:] = row / np.sqrt(np.mean(row**2) + _EPSILON)


@aie_stock(per_vector(4))
def rope(x: Array, angles: Array, out: Array, count: int) -> None:
    """out = each pair of x, rotated by an angle that is given as its cosine and sine"""
    pairs, turns = (span(a, count).astype(np.float32).view(np.complex64) for a in (x, angles))
    span(out, count)[:] = (pairs * turns).view(np.float32)


@aie_stock(per_vector(3))
def combine(a: Array, b: Array, out: Array, *, op: str = "add") -> None:
    """out = a + b ("add") or a * b ("mul")"""
    span(out, a.size)[:] = {"add": np.add, "mul": np.multiply}[op](*_floats(a, b))


@aie_stock(per_vector(3))
def combine_sized(a: Array, b: Array, out: Array, count: int, *, op: str = "add") -> None:
    """out = a + b ("add") or a * b ("mul"), for `count` elements"""
    span(out, count)[:] = {"add": np.add, "mul": np.multiply}[op](*_floats(span(a, count), b))


@aie_stock(per_vector(16))
def activation_sized(x: Array, out: Array, count: int, *, function: str = "silu") -> None:
    """out = "relu", "silu" or "gelu" of x, for `count` elements"""
    span(out, count)[:] = activated(function, span(x, count))


@aie_stock(per_vector(3))
def multiply_or_add(a: Array, b: Array, out: Array, multiply: int) -> None:
    """out = a * b if multiply, else a + b"""
    span(out, a.size)[:] = (np.multiply if multiply else np.add)(*_floats(a, b))
