"""The cycles of a vectorised worker, from the operations of the C++ that it is exported as.

Each nest puts its vectors along the axis that is fastest, and its widest type sets their lanes. A
nest that the vector unit cannot do stays scalar.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tileviz.compiler.vector_nests import (
    ALIGNMENT,
    BLOCKS,
    Argument,
    BlockProduct,
    Gather,
    Nest,
    Operation,
    Value,
    VectorForm,
    View,
    bits,
    values_in,
    vector_form,
    views_in,
)
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.ops import COMPARISONS
from tileviz.ir.types import Type
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import size_of
from tileviz.kernels import STOCK, matmul
from tileviz.kernels.estimate import IssueModel, Loop, estimate
from tileviz.kernels.kernel import Work
from tileviz.layout import is_float
from tileviz.machine import Chip

SHUFFLED_STRIDES = (2, 4, 8)  # at any other, each lane is moved on its own
_FEWEST_BITS, _FEWEST_LANES = 128, 8  # of a vector
# A loop inside another is unrolled if it has no more trips and operations than these.
_UNROLLED_TRIPS, _UNROLLED_OPERATIONS = 8, 64

_SIMPLE = (*COMPARISONS, "maximum", "minimum", "where", "absolute", "negative")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_LOGICAL = ("logical_and", "logical_or", "logical_not")
_ROUNDING = ("floor", "ceil", "rint")

# The vector operations that each function takes, by the type of its operands. A word after a colon
# is the type of an operation that has another. See targets/npu/export/vectors.h.
_ROUNDED = (*["accumulate:float32"] * 3, *["alu:float32"] * 7, "convert", "convert")
_CORRECTION = ("mul:float32", "accumulate", "convert", "mul:bfloat16")
_QUOTIENT = ("reciprocal", "mul:bfloat16", *["convert"] * 2, *_CORRECTION * 3, *["alu"] * 3)
_EXPONENTIAL = (*["mul:bfloat16"] * 5, *["mul"] * 6, *["accumulate"] * 7, *["alu"] * 6)
_RECIPES: dict[str, dict[str, Sequence[str]]] = {
    "bool": dict.fromkeys([*_BITWISE, *_LOGICAL, "where"], ("alu",)),
    "int": {
        **dict.fromkeys([*_SIMPLE, *_BITWISE, "add", "subtract"], ("alu",)),
        "multiply": ("mul", "convert"),
        "left_shift": ("convert",) * 2,
        "right_shift": ("alu", "convert", "convert"),
        "sign": ("alu",) * 4,
    },
    "bfloat16": {
        **dict.fromkeys(_SIMPLE, ("alu",)),
        **dict.fromkeys(["add", "subtract"], ("convert", "convert", "accumulate", "convert")),
        **dict.fromkeys(_ROUNDING, _ROUNDED),
        "multiply": ("mul", "convert"),
        "scale": ("mul", "mul", "convert"),
        "exp": ("exp",),
        "tanh": ("exp", "reciprocal", *["mul", "convert"] * 8, "accumulate", *["alu"] * 8),
        "divide": ("reciprocal", *["mul", "convert", "convert"] * 3, *["alu"] * 3),
        "sqrt": ("reciprocal", *["mul", "convert", "convert"] * 4, *["alu"] * 5),
        "sign": ("alu",) * 4,
    },
    # The chip's own approximations have only bfloat16's precision.
    "float32": {
        **dict.fromkeys(_SIMPLE, ("accumulate", "alu", "alu")),
        **dict.fromkeys(["add", "subtract"], ("accumulate", "shuffle")),
        **dict.fromkeys(_ROUNDING, _ROUNDED),
        **dict.fromkeys(["divide", "reciprocal"], _QUOTIENT),
        "multiply": ("mul",),
        "exp": _EXPONENTIAL,
        "tanh": (*_EXPONENTIAL, *_QUOTIENT, *["accumulate", "alu", "alu"] * 3),
        "sqrt": (*_QUOTIENT, "mul:bfloat16", "alu", "alu"),
        "sign": ("alu",) * 4,
    },
}
_SIZED_IN_LANES = ("exp", "tanh", "reciprocal")

Counts = Counter[tuple[str, int]]


class Vectors(NamedTuple):
    """How a nest runs on the vector unit."""

    axis: int  # that its vectors lie along
    lanes: int
    loops: dict[int, int]  # the size of each axis that has a loop, outermost first

    def depth_of(self, value: Value) -> int:
        """Return how many of the loops, from the outermost, a value must be inside."""
        if isinstance(value, Operation):
            return max(map(self.depth_of, value.args))
        views = value[:2] if isinstance(value, Gather) else [value] * isinstance(value, View)
        numbered = enumerate(self.loops, 1)
        moving = (at for at, axis in numbered if any(view.strides[axis] for view in views))  # type: ignore[union-attr]
        return max(moving, default=0)


class Memory(NamedTuple):
    """What decides whether a vector's address is aligned."""

    half_aligned: frozenset[str | int]
    widest: int  # the bytes that one load or store moves

    @classmethod
    def of(cls, form: VectorForm, core: IssueModel) -> "Memory":
        return cls(form.half_aligned, int(core.rates["load"].size) // 8)

    def is_aligned(self, view: View, lanes: int, steps: Sequence[int]) -> bool:
        """Return whether all the vectors of a view are aligned, if their addresses take `steps`."""
        item = bits(view.dtype) // 8
        needed = min(lanes * item, self.widest)
        base = ALIGNMENT // 2 if view.base in self.half_aligned else ALIGNMENT
        offsets = (view.start, *(factor for _, factor in view.terms), *steps)
        return needed <= base and not any(offset * item % needed for offset in offsets)

    def suits(self, view: View, vectors: Vectors, *steps: int) -> bool:
        """Return whether a view is aligned in all the loops of a nest."""
        outer = (view.strides[axis] for axis in vectors.loops if axis != vectors.axis)
        return view.strides[vectors.axis] > 0 and self.is_aligned(
            view, vectors.lanes, (*outer, *steps)
        )


@lru_cache(maxsize=256)
def vector_cycles(program: n.Program, types: ParamTypes, chip: Chip) -> tuple[tuple[int, int], ...]:
    """Return the position and the cycles of each statement that is exported as C++.

    A loop's cycles are those of its whole nest. The statements inside it take none, and nor does a
    Let that is fused into its use.
    """
    if (core := chip.vector_unit.issue) is None:
        return ()
    form, statements = vector_form(program, types), facts_of(program, types).statements
    memory, known = Memory.of(form, core), list[tuple[int, int]]()
    for position, steps in form.steps.items():
        each = (
            fastest(step, memory, chip)[0]
            if isinstance(step, Nest)
            else _product_cycles(step, chip)
            for step in steps
        )
        inside = range(position + 1, position + size_of((statements[position],)))
        known += [(position, sum(each)), *((inner, 0) for inner in inside)]
    return tuple(known)


@lru_cache(maxsize=1024)
def fastest(nest: Nest, memory: Memory, chip: Chip) -> tuple[int, Vectors | None]:
    """Return the cycles of a nest and its vectors, which are None if scalar code is best."""
    unit, size = chip.vector_unit, math.prod(nest.target.shape)
    values = list(dict.fromkeys(values_in(nest.value)))
    operations = [each for each in values if isinstance(each, Operation)]
    functions = [(each.op, each.args[-1].dtype) for each in operations if each.op != "astype"]
    functions += [(nest.fold, nest.target.dtype)] if nest.fold else []
    moves = sum(view.base is not None for view in dict.fromkeys(list(views_in(nest))[:-1])) + 1
    scalar = size * chip.costs.operation * (moves + sum(_weight(*f, chip) for f in functions))
    dtypes = {nest.target.dtype, *(value.dtype for value in values)}
    core = unit.issue
    if not core or not dtypes <= {*core.dtypes, "bool"} or not all(map(_recipe, operations)):
        return scalar, None
    if nest.fold and nest.target.dtype == "bool":
        return scalar, None
    # Two registers at once hide a sum's latency, but would double the code of emulated products.
    kinds = {_sized(k, each.args[-1].dtype, 1)[0] for each in operations for k in _recipe(each)}
    is_paired = max(map(bits, dtypes)) == 32 and "mul_float32" not in kinds
    choices = [
        (estimate(_vector_loops(nest, values, vectors, memory), core), vectors)
        for vectors in _choices(nest, [*map(bits, dtypes)], core.register_bits << is_paired)
    ]
    cycles, vectors = min(choices, key=lambda choice: choice[0], default=(scalar, None))
    # No loop is taken to be faster than the chip's measured kernel for one of its operations,
    # nor is float32 faster than bfloat16.
    narrowest = min(dtypes - {"bool"}, key=bits, default="int8")
    for op, dtype in [("copy", narrowest), *(functions[:-1] if nest.fold else functions)]:
        words = [dtype, "bfloat16" if is_float(dtype) else dtype]
        if timing := unit.timing("multiply" if op == "scale" else op, words):
            cycles = max(cycles, timing.cycles(Work(size * bits(dtype) / 8 / unit.vector_bytes)))
    return (cycles, vectors) if cycles < scalar else (scalar, None)


def _weight(op: str, dtype: str, chip: Chip) -> int:
    """Return the scalar operations that a function counts as."""
    if op == "scale":
        return _weight("multiply", dtype, chip) + _weight("add", dtype, chip)
    op = {"reciprocal": "divide", "remainder": "fmod"}.get(op, op)
    routines = (r for r in chip.costs.routines if op in r.ops and r.on_floats == is_float(dtype))
    return next((routine.operations for routine in routines), 1)


def _recipe(operation: Operation) -> Sequence[str]:
    """Return the vector operations of a function, or none if the vector unit cannot do it."""
    op, (*_, last), dtype = operation
    if op == "astype":
        pair = last.dtype, dtype
        if "bool" in pair:
            return ("alu",)
        if is_float(last.dtype) == is_float(dtype):
            return ("convert",) * (1 if is_float(dtype) else 2)
        # Between integers and floats, a bias is added and taken away again.
        biased = (*["convert"] * 3, "accumulate", "accumulate")
        return () if "uint32" in pair else (*biased, *(() if is_float(dtype) else _ROUNDED))
    if op.endswith("shift") and not (isinstance(last, n.Const) and 0 <= last.number < bits(dtype)):
        return ()
    if len({arg.dtype for arg in operation.args[op == "where" :]}) > 1:
        return ()
    return _RECIPES.get(last.dtype, _RECIPES["int"]).get(op, ())


def _choices(nest: Nest, widths: Sequence[int], most_bits: int) -> Iterator[Vectors]:
    """Yield vectors along each axis of a nest, joined with any axes that continue it."""
    every, shape = [view.strides for view in views_in(nest)], nest.target.shape
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in reversed(axes or range(len(shape))[-1:]):
        if axis == nest.serial:
            continue
        run, outer = shape[axis], [at for at in axes if at != axis]
        for at in reversed(outer.copy()):
            if at != nest.serial and all(strides[at] == strides[axis] * run for strides in every):
                run *= shape[at]
                outer.remove(at)
        sizes = {at: shape[at] for at in outer} | {axis: run}
        # A reduction's own loops are innermost, so that its total stays in a register.
        order = sorted(sizes, key=lambda at: bool(nest.fold) and not nest.target.strides[at])
        lanes = most_bits // max(widths)
        while lanes >= max(_FEWEST_LANES, _FEWEST_BITS // min(widths)):
            yield Vectors(axis, lanes, {at: sizes[at] for at in order})
            lanes = lanes // 2 if run % lanes or lanes * max(widths) > 4 * _FEWEST_BITS else 0


def _vector_loops(
    nest: Nest, values: Sequence[Value], vectors: Vectors, memory: Memory
) -> Iterator[Loop]:
    """Yield the innermost loop of a nest, and then what runs outside it."""
    axis, lanes, sizes = vectors
    trips = [-(-size // lanes) if at == axis else size for at, size in sizes.items()]
    level, filled = list(sizes).index(axis), sizes[axis] / -(-sizes[axis] // lanes)
    counts = [Counts() for _ in range(len(trips) + 1)]  # of one trip, at each depth
    for value in values:
        counts[vectors.depth_of(value)].update(_operations(value, vectors, filled, memory))
    target, depth, carried = nest.target, len(trips), None
    stride, width = target.strides[axis], lanes * bits(target.dtype)
    if nest.fold:
        carried = "accumulate" if nest.fold == "add" and is_float(target.dtype) else "alu"
        counts[depth][carried, width] += 1
        depth = sum(bool(target.strides[at]) for at in sizes)
    stores: dict[tuple[str, int], float]
    if nest.fold and not stride:
        halvings = (lanes - 1).bit_length()
        across = {(carried or "", width): 1, ("shuffle", width): 1}
        total = halvings * math.prod(trips[:depth])
        yield Loop(dict.fromkeys(across, total), total, is_pipelined=False)
        stores = {("lane", width): 1, ("scalar_store", 1): 1}
    else:
        whole = sizes[axis] // lanes / trips[level] if stride == 1 else 0
        kind = "store" if memory.suits(target, vectors) else "unaligned_store"
        single = filled - whole * lanes
        stores = {(kind, width): whole, ("lane", width): single, ("scalar_store", 1): single}
    counts[depth].update(stores)
    while trips[1:] and trips[-1] <= _UNROLLED_TRIPS:
        if counts[-1].total() * trips[-1] > _UNROLLED_OPERATIONS:
            break
        inner, times = counts.pop(), trips.pop()
        counts[-1].update({kind: count * times for kind, count in inner.items()})
        carried = carried if len(trips) > depth else None
    for at in range(len(counts)):
        times, is_innermost = math.prod(trips[:at]), at == len(trips)
        if totals := {kind: count * times for kind, count in counts[at].items() if count}:
            entries = math.prod(trips[: at - 1]) if is_innermost else times
            yield Loop(totals, times, entries, carried=carried if is_innermost else None)


def _operations(
    value: Value, vectors: Vectors, filled: float, memory: Memory
) -> dict[tuple[str, int], float]:
    """Return what one vector of a value takes, without its operands. It has `filled` lanes."""
    axis, lanes, _ = vectors
    width = lanes * bits(value.dtype)
    match value:
        case Operation():
            return dict(
                Counts(_sized(kind, value.args[-1].dtype, lanes) for kind in _recipe(value))
            )
        case n.Const() | Argument():
            return {("shuffle", width): 1}
        case Gather(indices=indices) if indices.strides[axis]:
            return {("scalar_load", 1): 2 * filled, ("scalar", 1): 3 * filled, ("lane", 1): filled}
    view, steps = (value.view, [value.stride]) if isinstance(value, Gather) else (value, [])
    counts: dict[tuple[str, int], float] = {("scalar_load", 1): len(steps)}
    counts["scalar", 1] = 4 * len(steps)
    kind, stride = (
        "load" if memory.suits(view, vectors, *steps) else "unaligned_load",
        view.strides[axis],
    )
    if view.base is None and stride:
        return counts | {("load", width): 1, ("alu", width): 1, ("mul_int32", lanes): stride != 1}
    if stride == 0:
        return counts | {("scalar_load", 1): 1 + len(steps), ("shuffle", width): 1}
    if stride in (1, -1, *SHUFFLED_STRIDES):
        return counts | {(kind, width): abs(stride), ("shuffle", width): 2 * abs(stride - 1)}
    return counts | {("scalar_load", 1): filled + len(steps), ("lane", width): filled}


def _sized(kind: str, dtype: str, lanes: int) -> tuple[str, int]:
    """Return an operation of the estimator. Accumulators have at least 32 bits in a lane."""
    kind, _, other = kind.partition(":")
    if kind == "mul":
        return f"mul_{(other or dtype).removeprefix('u')}", lanes
    if kind in _SIZED_IN_LANES:
        return kind, lanes
    return kind, lanes * (32 if kind in ("accumulate", "convert") else bits(other or dtype))


def rows_at_once(product: BlockProduct) -> int:
    """Return how many blocks of rows each step of a product takes."""
    return 1 if product.target.shape[-2] // BLOCKS[product.left.dtype][0] % 2 else 2


def _product_cycles(product: BlockProduct, chip: Chip) -> int:
    unit, core = chip.vector_unit, chip.vector_unit.issue
    assert core
    left, right, target, accumulates = product
    (r, s, t), down, dtype = BLOCKS[left.dtype], rows_at_once(product), left.dtype.lstrip("u")
    (*batch, m, n), k, item = target.shape, left.shape[-1], bits(dtype)
    tiles = math.prod(batch) * m * n // (down * r * 2 * t)
    trips = tiles * k // (2 * s)
    # A trip loads pairs of blocks row by row, parts them, and turns those that lie by columns.
    counts = Counts({(f"mac_{dtype}", r * s * t): 4 * down * trips})
    for view, pairs, height, width in ((left, down, r, s), (right, 2, s, t)):
        is_turned = view.strides[-1] != 1
        rows, length = (width, height) if is_turned else (height, width)
        is_aligned = not any(step * item % 128 for step in (view.start, *view.strides) if step != 1)
        counts["load" if is_aligned else "unaligned_load", 2 * length * item] += (
            pairs * rows * trips
        )
        counts["shuffle", height * width * item] += pairs * (4 if is_turned else 2) * trips
    results = tiles * down * r * 2
    sums = {("store", 32 * t): results, ("load", 32 * t): results * accumulates}
    sums["convert", 32 * r * t] = 0 if is_float(dtype) else results // r * (1 + accumulates)
    cycles = estimate([Loop(counts, trips, tiles), Loop(sums, tiles, tiles)], core)
    if dtype not in unit.macs:
        return cycles
    # It is taken to be no faster than the chip's measured kernel, with one shuffle of each matrix.
    types = [Type((m * k,), left.dtype), Type((k * n,), left.dtype), Type((m * n,), target.dtype)]
    vectors = sum(-(-type.size * bits(type.dtype) // core.register_bits) for type in types)
    moves = {(kind, core.register_bits): vectors for kind in ("load", "shuffle", "store")}
    measured = STOCK["matmul"].cycles(matmul, types, unit) + estimate(
        [Loop(moves, vectors, 3)], core
    )
    return max(cycles, math.prod(batch) * measured)
