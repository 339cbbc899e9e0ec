"""Recognises the symbols of IRON's kernel library, and gives their stock models.

A symbol counts only with the library's own signature, and only if it comes from a prebuilt object
file or from the library's own folder. So a user's kernel of the same name is not mistaken for it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.ir.types import Type
from tileviz.iron.language.types import SHORT_NAMES
from tileviz.kernels import STOCK, Kernel, Model, VectorUnit, matmul, zero
from tileviz.kernels.aie import convolution, floats, matrices, vectors, vision
from tileviz.kernels.kernel import External
from tileviz.kernels.linear import product_shape
from tileviz.layout import ArrayType

LIBRARY_FOLDER = "aie_kernels"
EMULATION_FLAG = "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"

# A scalar load, multiply and store take 12 cycles (mlir-aie's guide, 4c).
_SCALAR_CYCLES = 12
_CALL_CYCLES = 20
_MACS_ONLY = VectorUnit(1, {}, 0)  # on it, a product costs its multiply-accumulates


class Entry(NamedTuple):
    symbol: str
    # One word a parameter: "n" is a whole number, and an array is its type, with any size that the
    # kernel insists on after a colon. "T" is the type of the first array.
    signature: str
    kernel: Kernel
    scalar: bool = False


def _vector_and_scalar(symbol: str, signature: str, kernel: Kernel) -> list[Entry]:
    return [Entry(symbol.format(v), signature, kernel, v == "scalar") for v in ("vector", "scalar")]


def _entries() -> Iterator[Entry]:
    tile = "bfloat16:1024 "
    yield Entry("passThroughLine", "T T n", vectors.pass_through)
    yield from _vector_and_scalar("vector_scalar_mul_{}", "T T int32 n", vectors.scale)
    for op in ("add", "min", "max"):
        reduce = vectors.reduce.using(op=op)
        yield from _vector_and_scalar(f"reduce_{op}_{{}}", "int32 int32 n", reduce)
    yield from _vector_and_scalar("reduce_max_{}_bfloat16", "bfloat16 T n", vectors.reduce)
    yield Entry("compute_max", "int32 T T", vectors.larger)
    yield Entry("compute_max_bfloat16", "bfloat16 T T", vectors.larger)
    for op in ("add", "mul"):
        combine = floats.combine.using(op=op)
        yield from _vector_and_scalar(f"eltwise_{op}_bf16_{{}}", tile * 3, combine)
    yield from _vector_and_scalar("eltwise_mul_add_bf16_{}", tile * 3 + "n", floats.multiply_or_add)
    yield Entry("bf16_relu", tile * 2, floats.relu)
    for symbol in ("silu_bf16", "gelu_bf16", "exp_bf16_1024"):
        yield Entry(symbol, tile * 2, floats.activation.using(function=symbol.partition("_")[0]))
    yield Entry("softmax_bf16", "bfloat16 T n", floats.softmax)
    yield Entry("swiglu_bf16", tile * 4, floats.swiglu)
    yield Entry("thresholdLine", "T T n n n n", vision.threshold)
    yield Entry("rgba2grayLine", "uint8 T n", vision.rgba_to_grey)
    yield Entry("gray2rgbaLine", "uint8 T n", vision.grey_to_rgba)
    yield Entry("rgba2hueLine", "uint8 T n", vision.rgba_to_hue)
    yield Entry("filter2dLine", "uint8 T T T n int16:9", vision.filter_3x3)
    yield Entry("addWeightedLine", "T T T n n n n", vision.add_weighted)
    for op in ("and", "or"):
        yield Entry(f"bitwise{op.upper()}Line", "T T T n", vectors.bitwise.using(op=op))
    yield Entry("matvec_vectorized_i16_i32", "int16 T int32", matrices.matvec)
    yield Entry("matvec_scalar_i16_i32", "int16 T int32", matrices.matvec.using(unit=0), True)
    for dtype, short in SHORT_NAMES.items():
        for variant in ("", "vectorized_", "scalar_"):
            yield Entry(f"zero_{variant}{short}", dtype, zero, variant == "scalar_")


def _convolutions() -> Iterator[Entry]:
    c, n = convolution, "n "
    for dtype, short in (("int8", "i8"), ("uint8", "ui8")):
        yield Entry(f"conv2dk1_{short}", f"{dtype} int8 uint8 {n * 4}", c.conv_1x1)
        yield Entry(f"conv2dk3_{short}", f"{dtype} T T int8 uint8 {n * 8}", c.conv_3x3)
        arrays = f"uint8 T int8 T {dtype}"
        yield Entry(f"conv2dk1_skip_{short}", f"{arrays} {n * 5}", c.conv_1x1_skip)
        yield Entry(f"conv2dk1_skip_init_{short}", f"{arrays} {n * 7}", c.conv_1x1_projected_skip)
        residual = f"uint8 int8 int8 {dtype} {n * 5}"
        yield Entry(f"conv2dk1_skip_ui8_{short}_i8", residual, c.conv_1x1_residual, True)
    yield Entry("conv2dk1_i8", f"int8 T T {n * 4}", c.conv_1x1.using(halves="away"))
    yield Entry("conv2dk14_i8", f"uint8 int8 int8 {n * 5}", c.conv_patches)
    to_even = c.conv_1x1.using(halves="even")
    yield Entry("conv2dk1_relu_i8_ui8", f"int8 T uint8 {n * 4}", to_even, True)
    yield Entry("conv2dk1_ui8_i8", f"uint8 int8 int8 {n * 4}", to_even, True)
    padded = f"uint16 int8 T {n * 5}"
    yield Entry("post_L2_conv2dk1_relu_i16_ui16_pad", padded, c.conv_1x1_padded, True)
    strided = c.conv_3x3.using(stride=2, halves="even")
    yield Entry("conv2dk3_stride2_i8", f"int8 T T T uint8 {n * 8}", strided, True)
    for stride in (1, 2):
        symbol = f"conv2dk3_dw_stride{stride}_relu_ui8_ui8"
        yield Entry(symbol, f"uint8 T T int8 T {n * 8}", c.depthwise_3x3.using(stride=stride), True)
    for block in (13, 14):
        symbol = f"bn{block}_conv2dk3_ui8_out_split"
        yield Entry(symbol, f"uint8 T T int8 T T {n * 8}", c.depthwise_3x3_split, True)


ENTRIES = (*_entries(), *_convolutions())


def stock_kernel(external: External, source: Path | None) -> Kernel | None:
    """`source` is None for a prebuilt object file."""
    if source is not None and LIBRARY_FOLDER not in source.parts:
        return None
    arch = "aie2p" if source and "aie2p" in source.parts else "aie2"
    entries = [*ENTRIES, *(_matmuls(external, arch) if source else ())]
    entry = next((e for e in entries if e.symbol == external.symbol and _fits(e, external)), None)
    if entry is None:
        return None
    kernel = entry.kernel
    if kernel.stock == vision.rgba_to_hue.stock:
        kernel = kernel.using(table=arch == "aie2")
    if entry.scalar:
        kernel = replace(kernel, model=Model(kernel.model.function, _scalar_cost(kernel, external)))
    return kernel


def _matmuls(external: External, arch: str) -> Iterator[Entry]:
    """Their layouts follow from the compiler's flags, which a prebuilt object does not tell."""
    if len(external.parameters) != 3 or external.source_file != "mm.cc":
        return
    (a, b, out), flags = external.parameters, external.flags
    if a.dtype not in matrices.MAC_DIMS[arch] or out.dtype not in SHORT_NAMES:
        return
    stated = dict(re.findall(r"-DDIM_([MKN])=(\d+)", " ".join(flags)))
    if product_shape(a.size, b.size, out.size) != tuple(int(stated.get(d, 64)) for d in "MKN"):
        return
    plain = matmul.using(b_col_major="-DB_COL_MAJ" in flags, c_col_major="-DC_COL_MAJ" in flags)
    r, s, t = mac_dims(arch, a.dtype, EMULATION_FLAG in flags)
    types, signature = f"{SHORT_NAMES[a.dtype]}_{SHORT_NAMES[out.dtype]}", f"T T {out.dtype}"
    yield Entry(f"matmul_{types}", signature, plain.using(r=r, s=s, t=t))
    yield Entry(f"matmul_scalar_{types}", signature, plain, True)


def mac_dims(arch: str, dtype: str, emulated: bool) -> tuple[int, int, int]:
    if emulated and (arch, dtype) == ("aie2p", "bfloat16"):
        return matrices.EMULATED_MAC_DIMS
    return matrices.MAC_DIMS[arch][dtype]


def _fits(entry: Entry, external: External) -> bool:
    words, parameters = entry.signature.split(), external.parameters
    if len(words) != len(parameters):
        return False
    first = parameters[0]

    def matches(word: str, type: ArrayType) -> bool:
        if not type.shape:
            return word == "n" and "int" in type.dtype
        return word.replace("T", first.dtype) in (type.dtype, f"{type.dtype}:{type.size}")

    widths = re.findall(r"-DBIT_WIDTH=(\d+)", " ".join(external.flags))
    has_its_width = all(int(width) == 8 * first.itemsize for width in widths)
    return has_its_width and all(map(matches, words, parameters))


def _scalar_cost(kernel: Kernel, external: External) -> int:
    types = [Type.of(type) for type in external.parameters]
    stock = STOCK[kernel.stock or ""]
    multiplies = kernel.stock == matmul.stock or stock.function.__module__ == convolution.__name__
    steps = stock.cost(types, _MACS_ONLY) if multiplies else types[0].size
    return _CALL_CYCLES + _SCALAR_CYCLES * steps
