"""`aie.iron.kernels`: each factory declares one kernel of the library, which `catalogue` models."""

import functools
from typing import Any

import numpy as np

from tileviz.iron.faults import misuse
from tileviz.iron.language.external import ExternalFunction as Made
from tileviz.iron.language.types import spelled
from tileviz.iron.library.making import COUNT, factory, library_kernel, one_of, vector
from tileviz.kernels.aie.floats import activated
from tileviz.layout import Array

__all__ = [
    *("passthrough", "scale", "reduce_add", "reduce_min", "reduce_max", "compute_max"),
    *("add", "mul", "relu", "silu", "gelu", "bf16_exp", "softmax", "swiglu"),
    *("relu_ref", "silu_ref", "gelu_ref", "bf16_exp_ref", "softmax_ref"),
    *("threshold", "rgba2gray", "gray2rgba", "rgba2hue", "filter2d", "add_weighted"),
    *("bitwise_and", "bitwise_or"),
]

_FIXED_TILE = 1024
_LINE_TYPES = ("uint8", "int16", "int32")


def _variant(vectorized: bool) -> str:
    return "vector" if vectorized else "scalar"


def _width_flag(dtype: Any, allowed: tuple[str, ...] = _LINE_TYPES) -> str:
    return f"-DBIT_WIDTH={8 * np.dtype(one_of(dtype, allowed)).itemsize}"


@factory
def passthrough(tile_size: int = 4096, dtype: Any = np.int32) -> Made:
    types = [vector(tile_size, dtype)] * 2 + [COUNT]
    return library_kernel("passThroughLine", "passThrough.cc", types, _width_flag(dtype))


@factory
def scale(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True, use_chess: bool = False
) -> Made:
    types = [vector(tile_size, dtype)] * 2 + [vector(1, np.int32), COUNT]
    flag = _width_flag(dtype, ("int16", "int32"))
    return library_kernel(f"vector_scalar_mul_{_variant(vectorized)}", "scale.cc", types, flag)


def _reduction(op: str, dtype: Any) -> tuple[str, Any]:
    """The symbol's suffix, and the result's type: one whole word."""
    name = one_of(dtype, ("int32", "bfloat16") if op == "max" else ("int32",))
    return ("_bfloat16", vector(2, name)) if name == "bfloat16" else ("", vector(1, name))


def _reduce(op: str, tile_size: int, dtype: Any, vectorized: bool) -> Made:
    suffix, result = _reduction(op, dtype)
    types = [vector(tile_size, dtype), result, COUNT]
    return library_kernel(f"reduce_{op}_{_variant(vectorized)}{suffix}", f"reduce_{op}.cc", types)


@factory
def reduce_add(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Made:
    return _reduce("add", tile_size, dtype, vectorized)


@factory
def reduce_min(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Made:
    return _reduce("min", tile_size, dtype, vectorized)


@factory
def reduce_max(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Made:
    return _reduce("max", tile_size, dtype, vectorized)


@factory
def compute_max(dtype: Any = np.int32) -> Made:
    suffix, result = _reduction("max", dtype)
    return library_kernel(f"compute_max{suffix}", "reduce_max.cc", [result] * 3)


def _tiles(count: int, tile_size: int, dtype: Any = "bfloat16") -> list[Any]:
    if tile_size != _FIXED_TILE:
        raise misuse(f"This kernel's tile_size must be {_FIXED_TILE}, not {tile_size}.")
    return [vector(tile_size, one_of(dtype, ["bfloat16"]))] * count


@factory
def add(tile_size: int = 1024, dtype: Any = "bfloat16", vectorized: bool = True) -> Made:
    symbol = f"eltwise_add_bf16_{_variant(vectorized)}"
    return library_kernel(symbol, "add.cc", _tiles(3, tile_size, dtype))


@factory
def mul(tile_size: int = 1024, dtype: Any = "bfloat16", vectorized: bool = True) -> Made:
    symbol = f"eltwise_mul_bf16_{_variant(vectorized)}"
    return library_kernel(symbol, "mul.cc", _tiles(3, tile_size, dtype))


@factory
def relu(tile_size: int = 1024) -> Made:
    return library_kernel("bf16_relu", "relu.cc", _tiles(2, tile_size))


@factory
def silu(tile_size: int = 1024) -> Made:
    return library_kernel("silu_bf16", "silu.cc", _tiles(2, tile_size))


@factory
def gelu(tile_size: int = 1024) -> Made:
    return library_kernel("gelu_bf16", "gelu.cc", _tiles(2, tile_size))


@factory
def bf16_exp(tile_size: int = 1024) -> Made:
    return library_kernel("exp_bf16_1024", "bf16_exp.cc", _tiles(2, tile_size))


@factory
def softmax(tile_size: int = 1024) -> Made:
    return library_kernel("softmax_bf16", "softmax.cc", [*_tiles(2, tile_size), COUNT])


@factory
def swiglu(tile_size: int = 1024) -> Made:
    return library_kernel("swiglu_bf16", "swiglu.cc", _tiles(4, tile_size))


relu_ref, silu_ref, gelu_ref, bf16_exp_ref = (
    functools.partial(activated, function) for function in ("relu", "silu", "gelu", "exp")
)


def softmax_ref(x: Array, *, tile_size: int = 1024) -> Array:
    return activated("softmax", x.reshape(-1, tile_size)).reshape(x.shape)


@factory
def threshold(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Made:
    level = np.int32 if np.dtype(dtype) == np.int32 else np.int16
    types = [vector(line_width, dtype)] * 2 + [COUNT, level, level, np.int8]
    return library_kernel("thresholdLine", "threshold.cc", types, _width_flag(dtype))


def _conversion(name: str, bytes_in: int, bytes_out: int) -> Made:
    types = [vector(bytes_in, np.uint8), vector(bytes_out, np.uint8), COUNT]
    return library_kernel(f"{name}Line", f"{name}.cc", types)


@factory
def rgba2gray(line_width: int = 1920, use_chess: bool = False) -> Made:
    return _conversion("rgba2gray", 4 * line_width, line_width)


@factory
def gray2rgba(line_width: int = 1920, use_chess: bool = False) -> Made:
    return _conversion("gray2rgba", line_width, 4 * line_width)


@factory
def rgba2hue(line_width: int = 1920, use_chess: bool = False) -> Made:
    return _conversion("rgba2hue", 4 * line_width, line_width)


@factory
def filter2d(line_width: int = 1920, use_chess: bool = False) -> Made:
    types = [vector(line_width, np.uint8)] * 4 + [COUNT, spelled((3, 3), np.int16)]
    return library_kernel("filter2dLine", "filter2d.cc", types)


def _two_lines(name: str, line_width: int, dtype: Any, *numbers: Any) -> Made:
    types = [vector(line_width, dtype)] * 3 + [COUNT, *numbers]
    return library_kernel(f"{name}Line", f"{name}.cc", types, _width_flag(dtype))


@factory
def add_weighted(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Made:
    gamma = one_of(dtype, _LINE_TYPES).removeprefix("u")
    return _two_lines("addWeighted", line_width, dtype, np.int16, np.int16, np.dtype(gamma).type)


@factory
def bitwise_and(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Made:
    return _two_lines("bitwiseAND", line_width, dtype)


@factory
def bitwise_or(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Made:
    return _two_lines("bitwiseOR", line_width, dtype)
