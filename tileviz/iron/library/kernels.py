"""`aie.iron.kernels`: each factory declares one kernel of the library, which `catalogue` models."""

import functools
import inspect
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from tileviz.iron.catalogue import EMULATION_FLAG, mac_dims
from tileviz.iron.errors import misuse
from tileviz.iron.host.taplib import TensorAccessPattern
from tileviz.iron.host.verify import Tolerance
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.iron.language.external import ExternalFunction, Kernel
from tileviz.iron.language.types import SHORT_NAMES, spelled
from tileviz.iron.native import INCLUDE
from tileviz.iron.sources.installation import (
    LIBRARY_FOLDER,
    library_file,
    private_copy,
    runtime_file,
)
from tileviz.iron.sources.project import code_of, may_define
from tileviz.kernels.aie.floats import activated
from tileviz.kernels.aie.matrices import PRODUCT_TYPES
from tileviz.layout import DTYPES, Array, as_dtype, as_shape, is_float

__all__ = [
    *("_EXTERN_CACHE", "_default_source_path", "_make_extern", "passthrough", "scale"),
    *("reduce_add", "reduce_min", "reduce_max", "compute_max", "add", "mul", "relu", "silu"),
    *("gelu", "bf16_exp", "softmax", "swiglu", "relu_ref", "silu_ref", "gelu_ref", "bf16_exp_ref"),
    *("softmax_ref", "threshold", "rgba2gray", "gray2rgba", "rgba2hue", "filter2d"),
    *("add_weighted", "bitwise_and", "bitwise_or", "cascade_mm", "mm", "mv", "conv2dk1"),
    *("conv2dk1_i8", "conv2dk1_skip", "conv2dk1_skip_init", "conv2dk3", "conv2dk14"),
    *("bn_conv2dk1_relu", "bn_conv2dk1_i8", "bn_conv2dk1_skip", "bn_conv2dk3", "bn_conv2dk3_dw"),
    *("bn_conv2dk3_dw_out_split", "bn_conv2dk1_relu_xy_pool_padded", "bn_fc_relu_ui16_pad"),
    *("add_sized", "mul_sized", "relu_sized", "silu_sized", "gelu_sized", "zero", "mm_ref"),
    *("bn_conv2dk1_partial_put_i8", "bn_conv2dk1_input_split_partial_put_ui8"),
    *("bn_conv2dk1_partial_get_relu_i8", "bn_conv2dk1_input_split_partial_skip_get"),
    *("_detect_arch", "mm_stream_dims"),
]

F = TypeVar("F", bound=Callable[..., ExternalFunction])
COUNT = np.int32
_EXTERN_CACHE: dict[object, object] = {}  # nothing is kept here, but IRON's test fixtures clear it

_FIXED_TILE = 1024
_LINE_TYPES = ("uint8", "int16", "int32")

relu_ref, silu_ref, gelu_ref, bf16_exp_ref = (
    functools.partial(activated, function) for function in ("relu", "silu", "gelu", "exp")
)

_detect_arch = resolve_target_arch

I8, U8, U16 = np.int8, np.uint8, np.uint16


def _default_source_path(filename: str, subdir: str | None = None) -> Path:
    private_copy()  # a script may put its own kernel at this path
    return library_file(filename, subdir or resolve_target_arch())


def _make_extern(
    func_name: str,
    source_path: str | Path,
    arg_types: Sequence[Any],
    *,
    compile_flags: Sequence[str] | None = None,
    use_chess: bool = False,
    shared_object_file_name: str | None = None,
) -> ExternalFunction:
    return ExternalFunction(
        func_name, shared_object_file_name, source_path, None, arg_types, None, compile_flags
    )


def library_kernel(symbol: str, file: str, types: Sequence[Any], *flags: str) -> ExternalFunction:
    """Declare a kernel of the library, with its source if the mlir-aie at hand has that symbol."""
    arch = resolve_target_arch()
    path = library_file(file, arch)
    code = code_of(path)
    if not may_define(code, symbol):
        path, code = INCLUDE / LIBRARY_FOLDER / arch / file, ""
    kernel = _make_extern(symbol, path, types, compile_flags=flags)
    assert kernel.code
    tables = (runtime_file("lut_based_ops.cpp", arch),) if "lut_based_ops.h" in code else ()
    kernel.code = kernel.code._replace(linked=tables, is_library=True)
    return kernel


def add_sibling(kernel: ExternalFunction, member: str, symbol: str, types: Sequence[Any]) -> None:
    """Offer another symbol of the same object file as an attribute."""
    sibling = Kernel(symbol, kernel.object_file_name, types)
    sibling.code = kernel.code
    setattr(kernel, member, sibling)


def vector(size: int, dtype: Any) -> Any:
    return spelled((size,), DTYPES[as_dtype(dtype)].type)


def one_of(dtype: Any, allowed: Collection[str]) -> str:
    if (name := as_dtype(dtype)) not in allowed:
        raise misuse(f"This kernel takes {', '.join(allowed)}, not {name}.")
    return name


def factory(make: F) -> F:
    """Note on each kernel the call that made it, so that an exported script can repeat it."""
    signature = inspect.signature(make)

    @functools.wraps(make)
    def noting(*args: Any, **options: Any) -> ExternalFunction:
        kernel = make(*args, **options)
        arguments = tuple(
            (name, _plain(value))
            for name, value in signature.bind(*args, **options).arguments.items()
            if _plain(value) != _plain(signature.parameters[name].default)
        )
        members = {name: v for name, v in vars(kernel).items() if isinstance(v, Kernel)}
        for member, made in (members | {"": kernel}).items():
            made.external = replace(
                made.external, factory=make.__name__, arguments=arguments, member=member
            )
        return kernel

    return cast(F, noting)


def _plain(value: Any) -> Any:
    if isinstance(value, type | np.dtype | str):
        return as_dtype(value)
    if isinstance(value, tuple | list):  # a shape
        return math.prod(value)
    return value.item() if isinstance(value, np.generic) else value


def _variant(vectorized: bool) -> str:
    return "vector" if vectorized else "scalar"


def _width_flag(dtype: Any, allowed: tuple[str, ...] = _LINE_TYPES) -> str:
    return f"-DBIT_WIDTH={8 * np.dtype(one_of(dtype, allowed)).itemsize}"


@factory
def passthrough(tile_size: int = 4096, dtype: Any = np.int32) -> ExternalFunction:
    types = [vector(tile_size, dtype)] * 2 + [COUNT]
    return library_kernel("passThroughLine", "passThrough.cc", types, _width_flag(dtype))


@factory
def scale(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True, use_chess: bool = False
) -> ExternalFunction:
    types = [vector(tile_size, dtype)] * 2 + [vector(1, np.int32), COUNT]
    flag = _width_flag(dtype, ("int16", "int32"))
    return library_kernel(f"vector_scalar_mul_{_variant(vectorized)}", "scale.cc", types, flag)


def _reduction(op: str, dtype: Any) -> tuple[str, Any]:
    """Return the symbol's suffix, and the result's type: one whole word."""
    name = one_of(dtype, ("int32", "bfloat16") if op == "max" else ("int32",))
    return ("_bfloat16", vector(2, name)) if name == "bfloat16" else ("", vector(1, name))


def _reduce(op: str, tile_size: int, dtype: Any, vectorized: bool) -> ExternalFunction:
    suffix, result = _reduction(op, dtype)
    types = [vector(tile_size, dtype), result, COUNT]
    return library_kernel(f"reduce_{op}_{_variant(vectorized)}{suffix}", f"reduce_{op}.cc", types)


@factory
def reduce_add(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True
) -> ExternalFunction:
    return _reduce("add", tile_size, dtype, vectorized)


@factory
def reduce_min(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True
) -> ExternalFunction:
    return _reduce("min", tile_size, dtype, vectorized)


@factory
def reduce_max(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True
) -> ExternalFunction:
    return _reduce("max", tile_size, dtype, vectorized)


@factory
def compute_max(dtype: Any = np.int32) -> ExternalFunction:
    suffix, result = _reduction("max", dtype)
    return library_kernel(f"compute_max{suffix}", "reduce_max.cc", [result] * 3)


def _tiles(count: int, tile_size: int, dtype: Any = "bfloat16") -> list[Any]:
    if tile_size != _FIXED_TILE:
        raise misuse(f"This kernel's tile_size must be {_FIXED_TILE}, not {tile_size}.")
    return [vector(tile_size, one_of(dtype, ["bfloat16"]))] * count


@factory
def add(
    tile_size: int = 1024, dtype: Any = "bfloat16", vectorized: bool = True
) -> ExternalFunction:
    symbol = f"eltwise_add_bf16_{_variant(vectorized)}"
    return library_kernel(symbol, "add.cc", _tiles(3, tile_size, dtype))


@factory
def mul(
    tile_size: int = 1024, dtype: Any = "bfloat16", vectorized: bool = True
) -> ExternalFunction:
    symbol = f"eltwise_mul_bf16_{_variant(vectorized)}"
    return library_kernel(symbol, "mul.cc", _tiles(3, tile_size, dtype))


def _sized(symbol: str, file: str, arrays: int, tile_size: int) -> ExternalFunction:
    return library_kernel(symbol, file, [*[vector(tile_size, "bfloat16")] * arrays, COUNT])


@factory
def add_sized(tile_size: int = 1024) -> ExternalFunction:
    return _sized("eltwise_add_bf16_vector_size", "add.cc", 3, tile_size)


@factory
def mul_sized(tile_size: int = 1024) -> ExternalFunction:
    return _sized("eltwise_mul_bf16_vector_size", "mul.cc", 3, tile_size)


@factory
def relu_sized(tile_size: int = 1024) -> ExternalFunction:
    return _sized("relu_bf16_size", "relu.cc", 2, tile_size)


@factory
def silu_sized(tile_size: int = 1024) -> ExternalFunction:
    return _sized("silu_bf16_size", "silu.cc", 2, tile_size)


@factory
def gelu_sized(tile_size: int = 1024) -> ExternalFunction:
    return _sized("gelu_bf16_size", "gelu.cc", 2, tile_size)


@factory
def zero(
    tile_size: Any = 1024,
    dtype: Any = np.int32,
    *,
    vectorized: bool = True,
    use_chess: bool = False,
) -> ExternalFunction:
    return library_kernel("zero", "zero.cc", [vector(math.prod(as_shape(tile_size)), dtype)])


@factory
def relu(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("bf16_relu", "relu.cc", _tiles(2, tile_size))


@factory
def silu(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("silu_bf16", "silu.cc", _tiles(2, tile_size))


@factory
def gelu(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("gelu_bf16", "gelu.cc", _tiles(2, tile_size))


@factory
def bf16_exp(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("exp_bf16_1024", "bf16_exp.cc", _tiles(2, tile_size))


@factory
def softmax(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("softmax_bf16", "softmax.cc", [*_tiles(2, tile_size), COUNT])


@factory
def swiglu(tile_size: int = 1024) -> ExternalFunction:
    return library_kernel("swiglu_bf16", "swiglu.cc", _tiles(4, tile_size))


def softmax_ref(x: Array, *, tile_size: int = 1024) -> Array:
    return activated("softmax", x.reshape(-1, tile_size)).reshape(x.shape)


@factory
def threshold(
    line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    level = np.int32 if np.dtype(dtype) == np.int32 else np.int16
    types = [vector(line_width, dtype)] * 2 + [COUNT, level, level, np.int8]
    return library_kernel("thresholdLine", "threshold.cc", types, _width_flag(dtype))


def _conversion(name: str, bytes_in: int, bytes_out: int) -> ExternalFunction:
    types = [vector(bytes_in, np.uint8), vector(bytes_out, np.uint8), COUNT]
    return library_kernel(f"{name}Line", f"{name}.cc", types)


@factory
def rgba2gray(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    return _conversion("rgba2gray", 4 * line_width, line_width)


@factory
def gray2rgba(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    return _conversion("gray2rgba", line_width, 4 * line_width)


@factory
def rgba2hue(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    return _conversion("rgba2hue", 4 * line_width, line_width)


@factory
def filter2d(line_width: int = 1920, use_chess: bool = False) -> ExternalFunction:
    types = [vector(line_width, np.uint8)] * 4 + [COUNT, spelled((3, 3), np.int16)]
    return library_kernel("filter2dLine", "filter2d.cc", types)


def _two_lines(name: str, line_width: int, dtype: Any, *numbers: Any) -> ExternalFunction:
    types = [vector(line_width, dtype)] * 3 + [COUNT, *numbers]
    return library_kernel(f"{name}Line", f"{name}.cc", types, _width_flag(dtype))


@factory
def add_weighted(
    line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    gamma = one_of(dtype, _LINE_TYPES).removeprefix("u")
    return _two_lines("addWeighted", line_width, dtype, np.int16, np.int16, np.dtype(gamma).type)


@factory
def bitwise_and(
    line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    return _two_lines("bitwiseAND", line_width, dtype)


@factory
def bitwise_or(
    line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False
) -> ExternalFunction:
    return _two_lines("bitwiseOR", line_width, dtype)


def _product(
    stem: str,
    zero: str,
    file: str,
    dims: tuple[int, int, int],
    dtypes: tuple[Any, Any],
    *flags: str,
) -> ExternalFunction:
    m, k, n = dims
    given = one_of(dtypes[0], PRODUCT_TYPES)
    made = one_of(dtypes[1], PRODUCT_TYPES[given])
    suffix = f"{SHORT_NAMES[given]}_{SHORT_NAMES[made]}"
    types = [vector(m * k, given), vector(k * n, given), vector(m * n, made)]
    sizes = (f"-DDIM_{axis}={size}" for axis, size in zip("MKN", dims, strict=True))
    kernel = library_kernel(f"{stem}_{suffix}", file, types, *sizes, f"-D{suffix}_ONLY", *flags)
    add_sibling(kernel, "zero", f"{zero}_{SHORT_NAMES[made]}", types[2:])
    return kernel


class MatrixLayouts(NamedTuple):
    """The layouts that put a product's operands into blocks, and take its result out of them."""

    A: Any = None
    B: Any = None
    C: Any = None


def mm_stream_dims(
    dim_m: int,
    dim_k: int,
    dim_n: int,
    mac_dims: Sequence[int],
    *,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
) -> MatrixLayouts:
    (r, s, t), full = mac_dims, TensorAccessPattern.full
    a = full((dim_m, dim_k)).tile((r, s))
    b = full((dim_n, dim_k)).tile((t, s)) if b_col_maj else full((dim_k, dim_n)).tile((s, t))
    blocks = (dim_n // t, dim_m // r, t, r) if c_col_maj else (dim_m // r, dim_n // t, r, t)
    c = full(blocks).permute((0, 2, 1, 3))
    return MatrixLayouts(*(walk.transformation_dims for walk in (a, b, c)))


def mm_ref(a: Array, b: Array) -> Array:
    wide = np.float32 if is_float(as_dtype(a.dtype)) else np.int64
    return np.asarray(a.astype(wide) @ b.astype(wide))


@factory
def mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    vectorized: bool = True,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
    use_chess: bool = False,
    emulate_bf16_mmul_with_bfp16: bool = False,
    round_conv_even: bool = False,
) -> ExternalFunction:
    emulated = emulate_bf16_mmul_with_bfp16
    switches = {"-DB_COL_MAJ": b_col_maj, "-DC_COL_MAJ": c_col_maj, EMULATION_FLAG: emulated}
    switches["-DROUND_CONV_EVEN"] = round_conv_even
    flags = (flag for flag, wanted in switches.items() if wanted)
    scalar = "" if vectorized else "_scalar"
    dims, dtypes = (dim_m, dim_k, dim_n), (input_dtype, output_dtype)
    kernel = _product(f"matmul{scalar}", f"zero{scalar}", "mm.cc", dims, dtypes, *flags)
    kernel.mac_dims = mac_dims(resolve_target_arch(), one_of(input_dtype, PRODUCT_TYPES), emulated)
    layouts = mm_stream_dims(*dims, kernel.mac_dims, b_col_maj=b_col_maj, c_col_maj=c_col_maj)
    tolerance = Tolerance(0.05, 0.5) if is_float(as_dtype(input_dtype)) else Tolerance()
    vars(kernel).update(
        stream_dims=layouts if vectorized else MatrixLayouts(),
        contract=SimpleNamespace(tolerance=tolerance),
    )
    return kernel


@factory
def mv(
    dim_m: int = 32,
    dim_k: int = 32,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int32,
    vectorized: bool = True,
    use_chess: bool = False,
) -> ExternalFunction:
    dtypes = one_of(input_dtype, ["int16"]), one_of(output_dtype, ["int32"])
    variant = "vectorized" if vectorized else "scalar"
    return _product(f"matvec_{variant}", f"zero_{variant}", "mv.cc", (dim_m, dim_k, 1), dtypes)


@factory
def cascade_mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    use_chess: bool = False,
) -> ExternalFunction:
    dims, dtypes = (dim_m, dim_k, dim_n), (one_of(input_dtype, ["int16", "bfloat16"]), output_dtype)
    stem = "matmul_scalar_cascade_get_only"
    kernel = _product(stem, "zero_scalar", "cascade_mm.cc", dims, dtypes)
    for member in ("put_only", "put_get"):
        add_sibling(kernel, member, kernel.name.replace("get_only", member), kernel.arg_types())
    vars(kernel).update(get_only=kernel, mac_dims=(1, 1, 1), stream_dims=MatrixLayouts())
    return kernel


# For the symbols that start with each pattern. The first that matches counts.
_MACROS = {
    r"bn(\d+)_1_conv2dk1_i8_ui8_partial_width_put": r"BN\1_1_PARTIAL_PUT_I8_CAS_WIDTH_NEW",
    r"bn(\d+)_1_conv2dk1_i8_ui8_partial_width_get": r"BN\1_1_PARTIAL_GET_I8_CAS_WIDTH_NEW",
    r"bn(\d+)_1_\w+_input_split": r"BN\1_1_INPUT_SPLIT_PARTIAL_PUT_UI8_UI8_CAS_WIDTH_NEW",
    r"bn_(\d+)_2_\w+_input_split": r"BN\1_1_INPUT_SPLIT_PARTIAL_GET_UI8_I8_I8_CAS_WIDTH_NEW",
    "conv2dk1_relu_i8": "REGULAR INT8_ACT",
    "conv2dk1_skip_ui8_ui8": "REGULAR SCALAR UNSIGNED_SKIP",
    "conv2dk1_(skip_)?ui8_i8": "REGULAR SCALAR",
    r"conv2dk3_dw_stride(\d)": r"REGULAR SCALAR STRIDE\1",
    r"bn(\d+)_conv2dk3": r"SCALAR BN\1 STRIDE1_OUT_SPLIT",
    "conv2dk1_xy_pool": "SCALAR CONV_XYPOOL_FUSED_LARGE_PADDED INT8_ACT",
    "post_L2": "SCALAR POSTL2_PAD UINT16_ACT",
    "conv2dk[13](_skip)?(_init)?_i8": "INT8_ACT",
}


def _declare(symbol: str, file: str, numbers: int, *arrays: tuple[int, Any]) -> ExternalFunction:
    types = [vector(*array) for array in arrays] + [COUNT] * numbers
    folder = "bottleneck/" if file.startswith("bn_") else ""
    flags = (f"-D{macro}" for macro in _convolution_macros(symbol))
    return library_kernel(symbol, f"{folder}{file}.cc", types, *flags)


def _convolution_macros(symbol: str) -> list[str]:
    """Return the macros under which the library's source defines a convolution."""
    cases = (
        found.expand(macros) for p, macros in _MACROS.items() if (found := re.match(p, symbol))
    )
    return next(cases, "").split()


def _short(dtype: Any) -> str:
    return {"int8": "i8", "uint8": "ui8"}[one_of(dtype, ("int8", "uint8"))]


def _pointwise(width: int, inputs: int, outputs: int, given: Any, made: Any) -> list[Any]:
    return [(width * inputs, given), (inputs * outputs, I8), (width * outputs, made)]


@factory
def conv2dk1(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = I8
) -> ExternalFunction:
    arrays = _pointwise(input_width, input_channels, output_channels, act_dtype, U8)
    return _declare(f"conv2dk1_{_short(act_dtype)}", "conv2dk1", 4, *arrays)


@factory
def conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> ExternalFunction:
    arrays = _pointwise(input_width, input_channels, output_channels, I8, I8)
    return _declare("conv2dk1_i8", "conv2dk1_i8", 4, *arrays)


@factory
def conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, act_dtype: Any = I8
) -> ExternalFunction:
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
) -> ExternalFunction:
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
) -> ExternalFunction:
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
) -> ExternalFunction:
    patches, patch = input_width // kernel_width, 4 * kernel_width**2
    pixels, weights = (patches * patch, U8), (output_channels * patch, I8)
    arrays = pixels, weights, (8 * output_channels * patches, I8)
    return _declare("conv2dk14_i8", "conv2dk14", 5, *arrays)


@factory
def bn_conv2dk1_relu(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> ExternalFunction:
    arrays = _pointwise(input_width, input_channels, output_channels, I8, U8)
    return _declare("conv2dk1_relu_i8_ui8", "bn_conv2dk1_relu", 4, *arrays)


@factory
def bn_conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> ExternalFunction:
    arrays = _pointwise(input_width, input_channels, output_channels, U8, I8)
    return _declare("conv2dk1_ui8_i8", "bn_conv2dk1_i8", 4, *arrays)


@factory
def bn_conv2dk1_skip(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, skip_dtype: Any = U8
) -> ExternalFunction:
    arrays = _pointwise(input_width, input_channels, output_channels, U8, I8)
    symbol, skip = f"conv2dk1_skip_ui8_{_short(skip_dtype)}_i8", input_width * output_channels
    return _declare(symbol, "bn_conv2dk1_skip", 5, *arrays, (skip, skip_dtype))


@factory
def bn_conv2dk3(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> ExternalFunction:
    lines = [(input_width * input_channels, I8)] * 3
    rest = (9 * input_channels * output_channels, I8), (input_width // 2 * output_channels, U8)
    return _declare("conv2dk3_stride2_i8", "bn_conv2dk3", 8, *lines, *rest)


def _depthwise(symbol: str, width: int, channels: int, *outputs: int) -> ExternalFunction:
    arrays = [(width * channels, U8)] * 3 + [(9 * channels, I8)] + [(out, U8) for out in outputs]
    return _declare(symbol, "bn_conv2dk3_dw", 8, *arrays)


@factory
def bn_conv2dk3_dw(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, stride: int = 1
) -> ExternalFunction:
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
) -> ExternalFunction:
    symbol, half = f"bn{block_index}_conv2dk3_ui8_out_split", input_width * output_split_channels
    return _depthwise(symbol, input_width, input_channels, half, half)


@factory
def bn_conv2dk1_partial_put_i8(
    input_width: int = 7,
    input_channels: int = 80,
    weight_count: int = 4800,
    *,
    block_index: int = 13,
) -> ExternalFunction:
    symbol = f"bn{block_index}_1_conv2dk1_i8_ui8_partial_width_put_new"
    arrays = (input_width * input_channels, I8), (weight_count, I8)
    return _declare(symbol, "bn_conv2dk1_i8", 7, *arrays)


@factory
def bn_conv2dk1_partial_get_relu_i8(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 480,
    weight_count: int = 4800,
    *,
    block_index: int = 13,
) -> ExternalFunction:
    symbol = f"bn{block_index}_1_conv2dk1_i8_ui8_partial_width_get_new"
    given, made = (input_width * input_channels, I8), (input_width * output_channels, U8)
    return _declare(symbol, "bn_conv2dk1_relu", 9, given, (weight_count, I8), made)


@factory
def bn_conv2dk1_input_split_partial_put_ui8(
    input_width: int = 7,
    input_channels: int = 240,
    weight_count: int = 9600,
    *,
    block_index: int = 13,
) -> ExternalFunction:
    symbol = f"bn{block_index}_1_conv2dk1_ui8_ui8_input_split_partial_width_put_new"
    arrays = (input_width * input_channels, U8), (weight_count, I8)
    return _declare(symbol, "bn_conv2dk1_i8", 7, *arrays)


@factory
def bn_conv2dk1_input_split_partial_skip_get(
    input_width: int = 7,
    input_channels: int = 240,
    output_channels: int = 80,
    weight_count: int = 9600,
    *,
    block_index: int = 13,
) -> ExternalFunction:
    symbol = f"bn_{block_index}_2_conv2dk1_ui8_i8_i8_scalar_input_split_partial_width_get_new"
    given, made = (input_width * input_channels, U8), (input_width * output_channels, I8)
    return _declare(symbol, "bn_conv2dk1_skip", 10, given, (weight_count, I8), made, made)


@factory
def bn_conv2dk1_relu_xy_pool_padded(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 1280,
    weight_chunk_count: int | None = None,
) -> ExternalFunction:
    weights = weight_chunk_count or input_channels * output_channels
    arrays = (input_width * input_channels, I8), (weights, I8), (output_channels, U16)
    symbol = "conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8"
    return _declare(symbol, "bn_conv2dk1_relu", 8, *arrays)


@factory
def bn_fc_relu_ui16_pad(
    input_channels: int = 1280, output_channels: int = 16, weight_chunk_count: int | None = None
) -> ExternalFunction:
    weights = weight_chunk_count or input_channels * output_channels
    arrays = (input_channels, U16), (weights, I8), (output_channels, U16)
    return _declare("post_L2_conv2dk1_relu_i16_ui16_pad", "bn_conv2dk1_relu", 5, *arrays)
