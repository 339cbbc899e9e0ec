"""The cycles of IRON's kernels on each NPU, and of the routines that scalar arithmetic calls.

The kernels' constants are derived from the median cycles in mlir-aie's traces of one call (its
kernel checks, at 91ee8c89). Where one size was traced, a call's own share is taken to be what it is
for the kernels that were traced at several. docs/kernels.md gives the limits of these figures.
"""

from tileviz.ir.ops import COMPARISONS
from tileviz.ir.scalar import LibraryRoutine
from tileviz.kernels.estimate import IssueModel, Rate
from tileviz.kernels.kernel import Timing, Timings
from tileviz.machine.omissions import MATH_FUNCTIONS

OPERATION = 4  # a scalar load, multiply and store take 12 cycles (mlir-aie's guide, 4c)
_CALL = 14
_REDUCING_CALL = 150  # an estimate, for those that sum across the lanes and divide between passes


def _loop(per_step: float, per_output: float = 0, per_weight: float = 0) -> Timing:
    return Timing(per_step, _CALL, per_output, per_weight)


def _product(per_step: float, per_output: float = 0.11) -> Timing:
    """Return the cost of npu2's `mm`. Tiles of three sizes agree on the cost of an accumulator."""
    return Timing(per_step, 26, per_output)


_COPY = Timing(1, 8), Timing(1, 10)
_ADD = Timing(1.11, 13), Timing(4.5, 6)
_MULTIPLY = Timing(1.11, 13), Timing(4.25, 6)
_RELU = Timing(1, 11), Timing(1, 10)
_GELU = _loop(27.8), _loop(6.25)
_SILU = _loop(25.6), _loop(5.88)
# On npu2 these are scalar loops. Their traces are too low by whole multiples of 2**18 cycles, as
# from a timer that wrapped, and all come to 4 or so for each product once those are added back.
_BOTTLENECK = _loop(0.5, 0.85, 0.2), _loop(3.85 * 512, 50)
_DEPTHWISE = _loop(83, per_weight=0.5), _loop(8100)

# A kernel, the words of its case, and its Timing on npu1 and on npu2.
_KERNELS: list[tuple[str, str, Timing | None, Timing | None]] = [
    # npu1 keeps the costs of release 1.4's `mm`, with which its whole array was measured.
    ("zero", "", None, Timing(1, 6)),
    ("matmul", "int8", None, _product(1)),
    ("matmul", "int16", None, _product(1.47)),
    # Blocks of 8 rows are those of bfloat16 by way of block floats.
    ("matmul", "bfloat16 r=8 b_col_major=True", None, _product(0.625)),
    ("matmul", "bfloat16 r=8", None, _product(0.485)),
    # The cost of a column-major result is from amd/IRON's whole products.
    ("matmul", "bfloat16 b_col_major=True c_col_major=True", None, _product(5.35, 0.3)),
    ("matmul", "bfloat16 c_col_major=True", None, _product(4.88, 0.3)),
    ("matmul", "bfloat16 b_col_major=True", None, _product(5.35)),
    ("matmul", "bfloat16", None, _product(4.88)),
    ("aie.matvec", "int16", _loop(1.27), _loop(3.53)),
    ("aie.matvec", "bfloat16", Timing(2.8, 72), Timing(1.48, 54, 11.1)),
    # These four are exported as the library's.
    ("copy", "", *_COPY),
    ("add", "bfloat16", *_ADD),
    ("multiply", "bfloat16", *_MULTIPLY),
    ("relu", "bfloat16", *_RELU),
    ("aie.pass_through", "", *_COPY),
    ("aie.combine", "op=add", *_ADD),
    ("aie.combine", "op=mul", *_MULTIPLY),
    ("aie.combine_sized", "op=add", *_ADD),
    ("aie.combine_sized", "op=mul", *_MULTIPLY),
    ("aie.relu", "", *_RELU),
    ("aie.multiply_or_add", "", _loop(1.27), _loop(26)),
    ("aie.scale", "int16", _loop(1), _loop(1)),
    ("aie.scale", "", _loop(2.04), _loop(5.06)),
    ("aie.reduce", "op=max", Timing(1, 27), Timing(3.1, 26)),
    ("aie.reduce", "", Timing(1, 19), Timing(3.1, 17)),
    ("aie.larger", "int32", Timing(0, 11), Timing(0, 11)),
    ("aie.larger", "", _loop(0), _loop(0)),
    ("aie.bitwise", "", _loop(1.48), _loop(9.73)),
    ("aie.activation", "function=exp", _loop(16.8), _loop(420)),
    ("aie.activation", "function=gelu", *_GELU),
    ("aie.activation", "function=silu", *_SILU),
    ("aie.activation_sized", "function=relu", *_RELU),
    ("aie.activation_sized", "function=gelu", *_GELU),
    ("aie.activation_sized", "function=silu", *_SILU),
    ("aie.swiglu", "", _loop(45.7), _loop(19.5)),
    ("aie.rope", "", _loop(3.86), _loop(8.88)),
    ("aie.softmax", "", Timing(26.9, _REDUCING_CALL), Timing(26.3, _REDUCING_CALL)),
    ("aie.normalise", "centred=False", Timing(4.36, _REDUCING_CALL), Timing(9, _REDUCING_CALL)),
    ("aie.normalise", "float32", Timing(11.5, _REDUCING_CALL), Timing(90.1, _REDUCING_CALL)),
    ("aie.normalise", "", Timing(5.61, _REDUCING_CALL), Timing(13.5, _REDUCING_CALL)),
    ("aie.threshold", "", _loop(1.97), _loop(12.9)),
    ("aie.rgba_to_grey", "", _loop(1.35), _loop(14.6)),
    ("aie.grey_to_rgba", "", _loop(1.08), _loop(12.2)),
    ("aie.rgba_to_hue", "", _loop(12.3), _loop(34.9)),
    ("aie.filter_3x3", "", _loop(7.63), _loop(156)),
    ("aie.add_weighted", "", _loop(2.05), _loop(37.3)),
    ("aie.conv_1x1", "halves=even", *_BOTTLENECK),
    ("aie.conv_1x1", "halves=away", _loop(1.56), _loop(1.91)),
    ("aie.conv_1x1", "", _loop(1.56), _loop(58.7)),
    ("aie.conv_1x1_residual", "", *_BOTTLENECK),
    ("aie.conv_1x1_padded", "", _loop(11.1), _loop(2070)),
    ("aie.conv_1x1_skip", "", _loop(1.32), _loop(47)),
    ("aie.conv_1x1_projected_skip", "", _loop(1.54), _loop(46)),
    ("aie.conv_3x3", "stride=2", _loop(2.31), _loop(822)),
    ("aie.conv_3x3", "int8", _loop(1.51), _loop(42.2)),
    ("aie.conv_3x3", "", _loop(1.51), _loop(16.2)),
    ("aie.conv_patches", "", _loop(0.44), _loop(0.37)),
    ("aie.depthwise_3x3", "stride=2", _loop(47, per_weight=0.5), _loop(8440)),
    ("aie.depthwise_3x3", "", *_DEPTHWISE),
    ("aie.depthwise_3x3_split", "", *_DEPTHWISE),
    # These have no model, and go by their symbols. A step is a cycle of int8 products.
    ("matmul_vectorized_bfp16", "", None, _product(0.93)),
    ("matmul_vectorized_different_datatypes", "", None, _product(1.54)),
    ("conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8", "", _loop(45.2), _loop(7350)),
]


def _column(chip: int) -> Timings:
    timings: dict[str, dict[str, Timing]] = {}
    for kernel, case, *both in _KERNELS:
        if timing := both[chip]:
            timings.setdefault(kernel, {})[case] = timing
    return timings


NPU1_TIMINGS, NPU2_TIMINGS = _column(0), _column(1)
LIBRARY = tuple(name for name in NPU1_TIMINGS if name.startswith("aie.") or name == "copy")

# The scalar unit has no floats and no divider. No timing of these routines is published, so all are
# estimates, from the instructions that such a routine takes on a 32-bit core.
ROUTINES = (
    LibraryRoutine(
        8, (*COMPARISONS, "maximum", "minimum", "floor", "ceil", "rint"), on_floats=True
    ),
    LibraryRoutine(15, ("add", "subtract"), on_floats=True),
    LibraryRoutine(20, ("multiply",), on_floats=True),
    LibraryRoutine(50, ("divide", "fmod"), on_floats=True),
    LibraryRoutine(350, MATH_FUNCTIONS, on_floats=True),  # a polynomial of ten terms
    LibraryRoutine(
        15, ("floor_divide", "fmod"), on_floats=False
    ),  # a cycle for each bit, and the signs
)


def _routine(op: str, on_floats: bool = True) -> Rate:
    routines = (each for each in ROUTINES if op in each.ops and each.on_floats == on_floats)
    return Rate(None, OPERATION * next(routines).operations)


# Slots, widths and matrix rates are from AMD's manuals AM020 and AM027. There are two load slots.
_NPU1_RATES = {
    "load": Rate("load", 0.5, 256, latency=7),
    "store": Rate("store", 1, 256, latency=1),
    "unaligned_load": Rate("load", 1.5, 256, latency=8),
    "unaligned_store": Rate("store", 3, 256, latency=8),
    "alu": Rate("vector", 1, 512, latency=1),
    "accumulate": Rate("vector", 1, 512, latency=2),
    "shuffle": Rate("move", 1, 512, latency=1),
    "lane": Rate("move", latency=1),
    "convert": Rate("convert", 0.5, 1024, latency=2),  # most are part of a load or a store
    "lookup": Rate("load", 1, 4, latency=7),
    "elementary": Rate("vector", 12, 16, latency=8),
    "exp": Rate("vector", 17, 16, latency=8),
    "tanh": Rate("vector", 12, 16, latency=8),
    "reciprocal": Rate("vector", 16, 16, latency=8),
    "mul_int8": Rate("vector", 1, 32, latency=4),
    "mul_int16": Rate("vector", 1, 32, latency=4),
    "mul_int32": Rate("vector", 4, 16, latency=4),
    "mul_bfloat16": Rate("vector", 1, 16, latency=5),
    "mul_float32": Rate("vector", 25, 16, latency=5),
    "mac_int8": Rate("vector", 1, 256, latency=4),
    "mac_int16": Rate("vector", 1, 64, latency=4),
    "mac_int32": Rate("vector", 2, 32, latency=4),
    "mac_bfloat16": Rate("vector", 1, 128, latency=5),
    "mac_float32": Rate("vector", 25, 128, latency=5),
    "mac_block_float": Rate("vector", 1, 512, latency=5),
    "scalar_load": Rate("load", 1, latency=7),
    "scalar_store": Rate("store", 1, latency=1),
    "scalar": Rate("scalar", 1),
    "scalar_multiply": Rate("scalar", 1, latency=1),
    "branch": Rate("scalar", 1, latency=5),
    "scalar_divide": _routine("floor_divide", on_floats=False),
    "float_compare": _routine("less"),
    "float_add": _routine("add"),
    "float_multiply": _routine("multiply"),
    "float_divide": _routine("divide"),
    "float_function": _routine("exp"),
}
_NPU2_RATES = _NPU1_RATES | {
    "load": Rate("load", 0.5, 512, latency=7),
    "store": Rate("store", 1, 512, latency=1),
    "unaligned_load": Rate("load", 1.5, 512, latency=8),
    "unaligned_store": Rate("store", 3, 512, latency=8),
    "accumulate": Rate("vector", 1, 2048, latency=2),
    "convert": Rate("convert", 1, 1024, latency=2),
    "elementary": Rate("move", 1, 16, latency=4),
    "exp": Rate("vector", 8, 16, latency=8),
    "tanh": Rate("vector", 2, 16, latency=8),
    "mul_int8": Rate("vector", 1, 64, latency=4),
    "mul_bfloat16": Rate("vector", 1, 64, latency=5),
    "mul_float32": Rate("vector", 30, 16, latency=5),
    "mac_int8": Rate("vector", 1, 512, latency=4, padding=22),  # as npu1's blocks need
    "mac_int16": Rate("vector", 1, 128, latency=4),
    "mac_bfloat16": Rate("vector", 1, 32, latency=5),
    "mac_float32": Rate("vector", 30, 32, latency=5),
}
_VECTOR_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "bfloat16", "float32")
NPU1_ISSUE = IssueModel(_NPU1_RATES, 512, _VECTOR_TYPES, block=(4, 8, 4), conflicts=0.1)
NPU2_ISSUE = NPU1_ISSUE._replace(rates=_NPU2_RATES, block=(4, 8, 8))
