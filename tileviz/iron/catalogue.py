"""Recognises the symbols of IRON's kernel library, and gives their stock models.

A symbol counts only with the library's own signature, and only if it comes from a prebuilt object
file or from the library's own folder. So a user's kernel of the same name is not mistaken for it.
The model then follows the macros that the kernel is compiled with, or there is none.
"""

import math
import operator
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.ir.types import Type
from tileviz.iron.errors import misuse, tell
from tileviz.iron.language.types import SHORT_NAMES
from tileviz.iron.native import without_comments
from tileviz.iron.sources.installation import LIBRARY_FOLDER
from tileviz.kernels import STOCK, Kernel, Model, VectorUnit, matmul, zero
from tileviz.kernels.aie import cascade, convolution, floats, matrices, vectors, vision
from tileviz.kernels.kernel import External, Work
from tileviz.layout import ArrayType
from tileviz.targets.npu import NPUS

_EMULATION = "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
EMULATION_FLAG = f"-D{_EMULATION}"

_MACRO_FLAG = re.compile(r"(?<!\S)-([DU]) ?(\w+)(?:=(\S*))?")
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]*(.*?)\s*$", re.MULTILINE)
# The macros that the models follow, and those that only choose symbols or tune the code.
_KNOWN = re.compile(
    rf"BIT_WIDTH|DIM_[MKN]|[BC]_COL_MAJ|{_EMULATION}|ROUND_CONV_EVEN|OPT_PERF_ENABLED|NOCPP|NDEBUG"
    r"|\w+_ONLY|U?INT\d+_ACT|SCALAR|REGULAR|UNSIGNED_SKIP|STRIDE\w+|BN\d+|POSTL2_PAD|__\w+"
)
_DEFAULT_DIMS = {"mm.cc": 64, "mv.cc": 32}  # for the files whose sizes are fixed by DIM_*

# A scalar load, multiply and store take 12 cycles (mlir-aie's guide, 4c).
_SCALAR_CYCLES = 12
_CALL_CYCLES = 20
_BLOCK = 8  # numbers in one element of a bfp16 array
_MACS_ONLY = VectorUnit(1, {}, 0)  # on it, a product's steps are its multiply-accumulates


_CASCADE_PRODUCTS = {
    "put_only": cascade.cascade_put,
    "put_get": cascade.cascade_put_get,
    "get_only": cascade.cascade_get,
}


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
    for op in ("add", "mul"):
        sized = floats.combine_sized.using(op=op)
        yield Entry(f"eltwise_{op}_bf16_vector_size", "bfloat16 T T n", sized)
    for function in ("relu", "silu", "gelu"):
        sized = floats.activation_sized.using(function=function)
        yield Entry(f"{function}_bf16_size", "bfloat16 T n", sized)
    yield Entry("zero", "T", zero)
    for variant, kernel in _CASCADE_PRODUCTS.items():
        for given in ("int16", "bfloat16"):
            for made in matrices.PRODUCT_TYPES[given]:
                symbol = f"matmul_scalar_cascade_{variant}_{SHORT_NAMES[given]}_{SHORT_NAMES[made]}"
                yield Entry(symbol, f"{given} T {made}", kernel, True)
    yield Entry("softmax_bf16", "bfloat16 T n", floats.softmax)
    yield Entry("swiglu_bf16", tile * 4, floats.swiglu)
    yield Entry("layer_norm", "bfloat16 T n", floats.normalise)
    yield Entry("layer_norm_f32", "float32 T n", floats.normalise)
    yield Entry("rms_norm", "bfloat16 T n", floats.normalise.using(centred=False))
    yield Entry("rope", "bfloat16 T T n", floats.rope)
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
        yield Entry(f"conv2dk1_skip_ui8_{short}_i8", residual, c.conv_1x1_residual)
    yield Entry("conv2dk1_i8", f"int8 T T {n * 4}", c.conv_1x1.using(halves="away"))
    yield Entry("conv2dk14_i8", f"uint8 int8 int8 {n * 5}", c.conv_patches)
    to_even = c.conv_1x1.using(halves="even")
    yield Entry("conv2dk1_relu_i8_ui8", f"int8 T uint8 {n * 4}", to_even)
    yield Entry("conv2dk1_ui8_i8", f"uint8 int8 int8 {n * 4}", to_even)
    padded = f"uint16 int8 T {n * 5}"
    yield Entry("post_L2_conv2dk1_relu_i16_ui16_pad", padded, c.conv_1x1_padded)
    strided = c.conv_3x3.using(stride=2, halves="even")
    yield Entry("conv2dk3_stride2_i8", f"int8 T T T uint8 {n * 8}", strided)
    for stride in (1, 2):
        symbol = f"conv2dk3_dw_stride{stride}_relu_ui8_ui8"
        yield Entry(symbol, f"uint8 T T int8 T {n * 8}", c.depthwise_3x3.using(stride=stride))
    for block in (13, 14):
        symbol = f"bn{block}_conv2dk3_ui8_out_split"
        yield Entry(symbol, f"uint8 T T int8 T T {n * 8}", c.depthwise_3x3_split)


ENTRIES = (*_entries(), *_convolutions())


class LibrarySource(NamedTuple):
    """The file that a kernel is built from, which may be one of the library's."""

    path: Path
    text: str  # empty if this machine does not have it

    @property
    def arch(self) -> str:
        return "aie2p" if "aie2p" in self.path.parts else "aie2"


def stock_kernel(external: External, source: LibrarySource | None) -> Kernel | None:
    """Return the stock model of a kernel as it is built, or None if none would be right.

    `source` is None for a prebuilt object file, which is taken to be built for its arguments.
    """
    entry = _entry(external, source)
    if entry is None or (source and not _is_modelled_as_built(entry, external, source)):
        return None
    kernel = entry.kernel
    if kernel.stock == vision.rgba_to_hue.stock:
        kernel = kernel.using(table=not source or source.arch == "aie2")
    if "bits" in dict(kernel.options):
        kernel = kernel.using(bits=_bit_width(kernel, external, source))
    if entry.scalar:
        kernel = replace(kernel, model=Model(kernel.model.function, _scalar_cost(kernel, external)))
    return kernel


def source_name(external: External) -> str:
    """Return the file of the library that a prebuilt symbol would be in, or "" for another."""
    if product := re.fullmatch(r"(matmul|matvec)_\w+_[a-z]+\d+", external.symbol):
        return "mm.cc" if product[1] == "matmul" else "mv.cc"
    stem = Path(external.object_file).name.partition(".")[0]
    return f"{stem}.cc" if _entry(external, None) else ""


def library_cost(external: External, source: LibrarySource) -> tuple[int | None, str]:
    """Return the measured cycles of a library kernel, and the stock kernel that they are from.

    There are none for another kernel, or for a scalar variant.
    """
    entry = _entry(external, source)
    if entry is None:
        return unmodelled_cycles(external, source), ""
    if entry.scalar or "SCALAR" in _defined_by(external.flags) or "aie::" not in source.text:
        return None, ""
    unit = NPUS["npu2" if source.arch == "aie2p" else "npu1"].chip.vector_unit
    types = [Type.of(type) for type in external.parameters]
    stock = entry.kernel.stock or ""
    return STOCK[stock].cycles(entry.kernel, types, unit), stock


def unmodelled_cycles(external: External, source: LibrarySource) -> int | None:
    """Return the cost of one of the library's products that has no model, or else None."""
    unit = NPUS["npu2" if source.arch == "aie2p" else "npu1"].chip.vector_unit
    timing = unit.timing(external.symbol)
    if not timing or LIBRARY_FOLDER not in source.path.parts or len(external.parameters) < 3:
        return None
    sizes = [type.size * (_BLOCK if type.dtype == "bfp16" else 1) for type in external.parameters]
    products = math.sqrt(math.prod(sizes[:3]))
    return timing.cycles(Work(products / unit.macs["int8"], sizes[2]))


def _entry(external: External, source: LibrarySource | None) -> Entry | None:
    if source and LIBRARY_FOLDER not in source.path.parts:
        return None
    entries = [*ENTRIES, *(_matmuls(external, source) if source else ())]
    return next((e for e in entries if e.symbol == external.symbol and _fits(e, external)), None)


def _macros(external: External, source: LibrarySource) -> dict[str, str]:
    """Return the macros that the flags define, and the defaults that the source gives others."""
    return dict(_DEFINITION.findall(without_comments(source.text))) | _defined_by(external.flags)


def _defined_by(flags: tuple[str, ...]) -> dict[str, str]:
    macros = {}
    for action, name, value in _MACRO_FLAG.findall(" ".join(flags)):
        macros[name] = value or "1"
        if action == "U":
            del macros[name]
    return macros


def _bit_width(kernel: Kernel, external: External, source: LibrarySource | None) -> int:
    """Return the width of the elements that a kernel is built for, which is 32 unless stated."""
    if source is None:
        stated = str(8 * external.parameters[0].itemsize)
    else:
        stated = _macros(external, source).get("BIT_WIDTH", "")
    narrow = ("16",) if kernel.stock == vectors.scale.stock else ("8", "16")
    return int(stated) if stated in narrow else 32


def _is_modelled_as_built(entry: Entry, external: External, source: LibrarySource) -> bool:
    """Return whether the model does what the flags make the kernel do. If not, say why.

    A kernel that is built for larger arrays than it is given is an error.
    """
    symbol, macros = external.symbol, _macros(external, source)
    if source.path.name in _DEFAULT_DIMS:
        stated = [macros.get(f"DIM_{axis}", "") for axis in "MKN"]
        if not all(text.isdecimal() for text in stated if text):
            tell(f"the stock model of '{symbol}' needs DIM_M, DIM_K and DIM_N as plain numbers.")
            return False
        m, k, n = (int(text or _DEFAULT_DIMS[source.path.name]) for text in stated)
        n = 1 if source.path.name == "mv.cc" else n
        if entry.kernel.stock == matmul.stock and not entry.scalar:
            _require_whole_blocks(entry, external, source.arch, (m, k, n))
        sizes = [m * n] if entry.kernel.stock == zero.stock else [m * k, k * n, m * n]
        given = [type.size for type in external.parameters]
        mismatch = (
            f"is compiled for arrays of {', '.join(map(str, sizes))} elements and is given "
            f"{', '.join(map(str, given))}"
        )
        remedy = "Set -DDIM_M, -DDIM_K and -DDIM_N to the sizes of its tiles."
        if any(map(operator.gt, sizes, given)):
            raise misuse(f"Kernel '{symbol}' {mismatch}, so it goes past them. {remedy}", "bounds")
        if sizes != given:
            tell(f"'{symbol}' {mismatch}, so it gets no stock model. {remedy}")
            return False
    if fault := _fault_in_library(symbol, source.arch, macros):
        tell(f"'{symbol}' gets no stock model, because in mlir-aie 1.4 {fault}.")
        return False
    # A macro that the library does not have shows a source that was changed to do something else.
    words = set(re.findall(r"\w+", without_comments(source.text))) or macros
    unmodelled = [
        name for name in _defined_by(external.flags) if name in words and not _KNOWN.fullmatch(name)
    ]
    if entry.kernel.stock == convolution.conv_3x3.stock and "BORDER_REPLICATE" in macros:
        unmodelled.append("BORDER_REPLICATE")
    if unmodelled:
        tell(f"'{symbol}' is compiled with {unmodelled[0]}, which its stock model does not follow.")
    return not unmodelled


def _require_whole_blocks(
    entry: Entry, external: External, arch: str, dims: tuple[int, int, int]
) -> None:
    """Refuse the sizes for which the library's vectorised product does not compile."""
    r, s, t = (int(dict(entry.kernel.options)[name]) for name in "rst")
    down, across = matrices.UNROLLED_BLOCKS.get((arch, external.parameters[0].dtype), (2, 2))
    units = down * r, s, across * t
    if any(map(operator.mod, dims, units)):
        raise misuse(
            f"Kernel '{external.symbol}' does not compile for m, k, n = {dims}. On this chip, "
            f"make them multiples of {units}, or pass vectorized=False."
        )


def _fault_in_library(symbol: str, arch: str, macros: dict[str, str]) -> str | None:
    """Return how a library kernel's source fails to do what its name and flags say, or None."""
    if symbol == "conv2dk1_skip_init_ui8":
        return "its body is empty"
    if arch == "aie2" and symbol in ("matmul_i8_i16", "matmul_i8_i32") and "C_COL_MAJ" in macros:
        return "it ignores C_COL_MAJ on npu1"
    return None


def _matmuls(external: External, source: LibrarySource) -> Iterator[Entry]:
    """Yield the matrix products of a source, whose layouts follow from the compiler's flags."""
    if len(external.parameters) != 3 or source.path.name != "mm.cc":
        return
    (a, _, out), macros = external.parameters, _macros(external, source)
    if a.dtype not in matrices.MAC_DIMS[source.arch] or out.dtype not in SHORT_NAMES:
        return
    plain = matmul.using(b_col_major="B_COL_MAJ" in macros, c_col_major="C_COL_MAJ" in macros)
    r, s, t = mac_dims(source.arch, a.dtype, _EMULATION in macros)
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

    return all(map(matches, words, parameters))


def _scalar_cost(kernel: Kernel, external: External) -> int:
    types = [Type.of(type) for type in external.parameters]
    stock = STOCK[kernel.stock or ""]
    multiplies = kernel.stock == matmul.stock or stock.function.__module__ in (
        convolution.__name__,
        cascade.__name__,
    )
    steps = round(stock.work(types, _MACS_ONLY).steps) if multiplies else types[0].size
    return _CALL_CYCLES + _SCALAR_CYCLES * steps
