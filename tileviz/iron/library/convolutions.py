"""The factories of `aie.iron.kernels` that declare convolutions."""

from typing import Any

import numpy as np

from tileviz.iron.faults import misuse
from tileviz.iron.language.external import ExternalFunction as Made
from tileviz.iron.library.making import COUNT, factory, library_kernel, one_of, vector

__all__ = [
    *("conv2dk1", "conv2dk1_i8", "conv2dk1_skip", "conv2dk1_skip_init", "conv2dk3", "conv2dk14"),
    *("bn_conv2dk1_relu", "bn_conv2dk1_i8", "bn_conv2dk1_skip", "bn_conv2dk3", "bn_conv2dk3_dw"),
    *("bn_conv2dk3_dw_out_split", "bn_conv2dk1_relu_xy_pool_padded", "bn_fc_relu_ui16_pad"),
]

I8, U8, U16 = np.int8, np.uint8, np.uint16


def _declare(symbol: str, file: str, numbers: int, *arrays: tuple[int, Any]) -> Made:
    types = [vector(*array) for array in arrays] + [COUNT] * numbers
    return library_kernel(symbol, f"{file}.cc", types)


def _short(dtype: Any) -> str:
    return {"int8": "i8", "uint8": "ui8"}[one_of(dtype, ("int8", "uint8"))]


def _pointwise(width: int, inputs: int, outputs: int, given: Any, made: Any) -> list[Any]:
    return [(width * inputs, given), (inputs * outputs, I8), (width * outputs, made)]


@factory
def conv2dk1(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = I8
) -> Made:
    arrays = _pointwise(input_width, input_channels, output_channels, act_dtype, U8)
    return _declare(f"conv2dk1_{_short(act_dtype)}", "conv2dk1", 4, *arrays)


@factory
def conv2dk1_i8(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> Made:
    arrays = _pointwise(input_width, input_channels, output_channels, I8, I8)
    return _declare("conv2dk1_i8", "conv2dk1_i8", 4, *arrays)


@factory
def conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = I8
) -> Made:
    half, out = (input_width * (input_channels // 2), U8), input_width * output_channels
    arrays = half, half, (input_channels * output_channels, I8), (out, U8), (out, act_dtype)
    return _declare(f"conv2dk1_skip_{_short(act_dtype)}", "conv2dk1_skip", 5, *arrays)


@factory
def conv2dk1_skip_init(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = I8,
    skip_input_channels: int | None = None,
) -> Made:
    half, skipped = (input_width * (input_channels // 2), U8), skip_input_channels or input_channels
    weights, out = (input_channels + skipped) * output_channels, input_width * output_channels
    arrays = half, half, (weights, I8), (out, U8), (input_width * skipped, act_dtype)
    return _declare(f"conv2dk1_skip_init_{_short(act_dtype)}", "conv2dk1_skip_init", 7, *arrays)


@factory
def conv2dk3(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = I8,
    weight_output_channels: int | None = None,
) -> Made:
    lines = [(input_width * input_channels, act_dtype)] * 3
    weights = 9 * input_channels * (weight_output_channels or output_channels), I8
    out = input_width * output_channels, U8
    return _declare(f"conv2dk3_{_short(act_dtype)}", "conv2dk3", 8, *lines, weights, out)


@factory
def conv2dk14(
    input_width: int = 224,
    input_channels: int = 16,
    output_channels: int = 16,
    kernel_width: int = 14,
) -> Made:
    patches, patch = input_width // kernel_width, 4 * kernel_width**2
    pixels, weights = (patches * patch, U8), (output_channels * patch, I8)
    arrays = pixels, weights, (8 * output_channels * patches, I8)
    return _declare("conv2dk14_i8", "conv2dk14", 5, *arrays)


@factory
def bn_conv2dk1_relu(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Made:
    arrays = _pointwise(input_width, input_channels, output_channels, I8, U8)
    return _declare("conv2dk1_relu_i8_ui8", "bn_conv2dk1_relu", 4, *arrays)


@factory
def bn_conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Made:
    arrays = _pointwise(input_width, input_channels, output_channels, U8, I8)
    return _declare("conv2dk1_ui8_i8", "bn_conv2dk1_i8", 4, *arrays)


@factory
def bn_conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, skip_dtype: Any = U8
) -> Made:
    arrays = _pointwise(input_width, input_channels, output_channels, U8, I8)
    symbol, skip = f"conv2dk1_skip_ui8_{_short(skip_dtype)}_i8", input_width * output_channels
    return _declare(symbol, "bn_conv2dk1_skip", 5, *arrays, (skip, skip_dtype))


@factory
def bn_conv2dk3(input_width: int = 32, input_channels: int = 64, output_channels: int = 64) -> Made:
    lines = [(input_width * input_channels, I8)] * 3
    rest = (9 * input_channels * output_channels, I8), (input_width // 2 * output_channels, U8)
    return _declare("conv2dk3_stride2_i8", "bn_conv2dk3", 8, *lines, *rest)


def _depthwise(symbol: str, width: int, channels: int, *outputs: int) -> Made:
    arrays = [(width * channels, U8)] * 3 + [(9 * channels, I8)] + [(out, U8) for out in outputs]
    return _declare(symbol, "bn_conv2dk3_dw", 8, *arrays)


@factory
def bn_conv2dk3_dw(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, stride: int = 1
) -> Made:
    if stride not in (1, 2):
        raise misuse(f"This kernel's stride is 1 or 2, not {stride}.")
    symbol = f"conv2dk3_dw_stride{stride}_relu_ui8_ui8"
    return _depthwise(symbol, input_width, input_channels, input_width // stride * output_channels)


@factory
def bn_conv2dk3_dw_out_split(
    input_width: int = 7,
    input_channels: int = 480,
    output_split_channels: int = 240,
    *,
    block_index: int = 13,
) -> Made:
    symbol, half = f"bn{block_index}_conv2dk3_ui8_out_split", input_width * output_split_channels
    return _depthwise(symbol, input_width, input_channels, half, half)


@factory
def bn_conv2dk1_relu_xy_pool_padded(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 1280,
    weight_chunk_count: int | None = None,
) -> Made:
    weights = weight_chunk_count or input_channels * output_channels
    arrays = (input_width * input_channels, I8), (weights, I8), (output_channels, U16)
    symbol = "conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8"
    return _declare(symbol, "bn_conv2dk1_relu", 8, *arrays)


@factory
def bn_fc_relu_ui16_pad(
    input_channels: int = 1280, output_channels: int = 16, weight_chunk_count: int | None = None
) -> Made:
    weights = weight_chunk_count or input_channels * output_channels
    arrays = (input_channels, U16), (weights, I8), (output_channels, U16)
    return _declare("post_L2_conv2dk1_relu_i16_ui16_pad", "bn_conv2dk1_relu", 5, *arrays)
