"""The cycles of a vectorised worker, from the operations that plain vector C++ for it would do.

Each store is one loop over vectors, and so is each reduction and each array that is used twice.
The widest type in a loop sets its lanes. A loop that the vector unit cannot do stays scalar.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tileviz.compiler.vectorize import is_vectorisable, matrix_product
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.arrays import matching_axes, spans
from tileviz.ir.facts import Facts, accumulation, address, facts_of
from tileviz.ir.ops import COMPARISONS, FOLDS, numpy_dtype, signature
from tileviz.ir.types import Type
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, operands, refs, size_of, statements, subtree, variables
from tileviz.kernels import STOCK, matmul
from tileviz.kernels.estimate import Loop, estimate
from tileviz.kernels.kernel import Work
from tileviz.layout import as_dtype, is_float
from tileviz.machine import Chip

_SIMPLE = (*COMPARISONS, "maximum", "minimum", "where", "absolute", "negative")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_LOGICAL = ("logical_and", "logical_or", "logical_not")
_MULTIPLYING = ("multiply", "square")
_ROUNDING = ("floor", "ceil", "rint")

_FUNCTIONS = ("exp", "log", "sin", "cos")
_TERM = ("mul", "accumulate")  # of a polynomial
_NEWTON = ("reciprocal", *["mul", *_TERM] * 2)  # an approximation, and two steps of Newton's method
_EXPONENTIAL = (*["alu"] * 4, *_TERM * 7)

# The vector operations that each NumPy function takes, by the type of its operands.
_INTEGER: dict[str, Sequence[str]] = {
    **dict.fromkeys([*_SIMPLE, *_BITWISE, *_LOGICAL, "add", "subtract"], ("alu",)),
    **dict.fromkeys(_MULTIPLYING, ("mul", "convert")),
    **dict.fromkeys(["left_shift", "right_shift"], ("convert",) * 2),
    "sign": ("alu",) * 2,
}
_BFLOAT16: dict[str, Sequence[str]] = {
    **dict.fromkeys(_SIMPLE, ("alu",)),
    **dict.fromkeys(["add", "subtract"], ("convert", "convert", "accumulate", "convert")),
    **dict.fromkeys(_MULTIPLYING, ("mul", "convert")),
    **dict.fromkeys(_ROUNDING, ("convert", "accumulate", "convert") * 2),
    **dict.fromkeys(_FUNCTIONS, ("exp",)),
    **dict.fromkeys(["sqrt", "reciprocal"], ("reciprocal",)),
    "divide": ("reciprocal", "mul", "convert"),
    "tanh": ("tanh",),
    "sign": ("alu",) * 4,
}
# The chip's own approximations have only bfloat16's precision.
_FLOAT32: dict[str, Sequence[str]] = {
    **dict.fromkeys(_SIMPLE, ("accumulate", "alu", "alu")),
    **dict.fromkeys(["add", "subtract"], ("accumulate", "shuffle")),
    **dict.fromkeys(_MULTIPLYING, ("mul",)),
    **dict.fromkeys(_ROUNDING, ("convert", "accumulate") * 2),
    **dict.fromkeys(_FUNCTIONS, _EXPONENTIAL),
    **dict.fromkeys(["sqrt", "reciprocal"], _NEWTON),
    "divide": (*_NEWTON, "mul"),
    "tanh": (*_EXPONENTIAL, *_NEWTON, *_TERM),
    "sign": ("alu",) * 4,
}
_RECIPES = {"bfloat16": _BFLOAT16, "float32": _FLOAT32}
_ADDRESSING = (n.Rearrange, n.Take, n.Arange)  # these only choose what a loop loads
_SIZED_IN_LANES = ("exp", "tanh", "reciprocal")
_LONGEST_STRIDE = 8  # that shuffles gather; beyond it, each lane is moved on its own
_GATHERED = 2**20  # the stride of an index that is data


@lru_cache(maxsize=256)
def vector_cycles(program: n.Program, types: ParamTypes, chip: Chip) -> tuple[tuple[int, int], ...]:
    """Return the position and the cycles of each statement that runs on the vector unit.

    A loop's cycles are those of its whole nest. The statements inside it take none, and nor does a
    Let that is fused into its use.
    """
    if chip.vector_unit.issue is None:
        return ()
    return tuple(_Estimator(facts_of(program, types), chip).block(program.body, 0))


class _Choice(NamedTuple):
    """The cycles of a nest on each unit."""

    scalar: int
    vector: float = math.inf


class _Operand(NamedTuple):
    """What a loop loads or stores."""

    dtype: str
    strides: tuple[int, ...]  # in elements, along each axis of the loop
    offsets: tuple[int, ...] = ()  # its first address is a sum of multiples of these


class _View(NamedTuple):
    """Elements that lie in memory, evenly spaced along each axis."""

    dimensions: list[tuple[int, int]]  # the size and stride of each axis
    offsets: tuple[int, ...] = ()  # as an operand's


class _Nest:
    """One loop over vectors, with the loops around it: what it does to each element."""

    def __init__(self, sizes: Sequence[int], loops: Sequence[n.For] = ()) -> None:
        self.sizes, self.loops = tuple(sizes) or (1,), loops  # whole arrays have no `loops`
        self.size = math.prod(sizes)
        self.loads: list[_Operand] = []
        self.store: _Operand | None = None
        self.arithmetic: list[tuple[str, str]] = []  # each function, and its operands' type
        self.conversions: list[tuple[str, str]] = []
        self.widened: set[str] = set()  # the types of products that are wider than their factors
        self.fold: tuple[str, str] | None = None  # what reduces the axes that `store` stays put on
        self.seen: set[n.Expr] = set()

    @property
    def dtypes(self) -> set[str]:
        moved = (operand.dtype for operand in (*self.loads, self.store) if operand)
        converted = (dtype for pair in self.conversions for dtype in pair)
        computed = (dtype for _, dtype in self.arithmetic)
        return {*moved, *converted, *computed, *self.widened} - {"bool"}


class _Estimator:
    """Divides a Program's statements into nests, and adds up their cycles."""

    def __init__(self, facts: Facts, chip: Chip) -> None:
        self.facts, self.chip = facts, chip
        self._uses = Counter(var for each in facts.statements for var in variables(each))
        self._fused: dict[int, n.Expr] = {}
        self._choices: list[_Choice] = []  # for each nest of the present statement

    def block(self, block: n.Block, position: int) -> Iterator[tuple[int, int]]:
        for at, statement in enumerate(block):
            end, self._choices = position + size_of((statement,)), []
            if self._statement(statement, block[at + 1 :]) and self._differs_from_scalar(statement):
                yield position, int(sum(map(min, self._choices)))
                yield from ((inner, 0) for inner in range(position + 1, end))
            else:
                start = position + 1
                for inner in blocks(statement):
                    yield from self.block(inner, start)
                    start += size_of(inner)
            position = end

    def _statement(self, statement: n.Stmt, later: n.Block) -> bool:
        """Add a statement's cycles, and return whether it is one for the vector unit."""
        match statement:
            case n.For():
                return self._loop(statement)
            case n.Let() | n.Store() if not self._has_arrays(statement):
                return False
            case n.Let() if self._can_fuse(statement, later):
                self._fused[statement.var] = statement.value
            case n.Let():
                self._computed(statement.value)
            case n.Store():
                self._store(statement)
            case _:
                return False
        return True

    def _differs_from_scalar(self, statement: n.Stmt) -> bool:
        is_fused = not self._choices or not self._fused.keys().isdisjoint(variables(statement))
        return is_fused or any(choice.vector < choice.scalar for choice in self._choices)

    def _has_arrays(self, statement: n.Stmt) -> bool:
        values = (part for part in subtree(statement) if isinstance(part, n.Ref | n.Var))
        return any(self.facts.type_of(value).shape for value in values)

    def _can_fuse(self, let: n.Let, later: n.Block) -> bool:
        """Return whether an array can be computed where it is used, with no buffer of its own."""
        left = self._uses[let.var]
        if not self.facts.type_of(let.value).shape or (left > 1 and type(let.value) is not n.Ref):
            return False
        read = set(map(self.facts.slot_of, refs(let)))
        for each in later:
            if not isinstance(each, n.Let | n.Store | n.Acquire):
                return False
            if not (left := left - variables(each).count(let.var)):
                return True
            if isinstance(each, n.Store) and self.facts.slot_of(each.target) in read:
                return False
        return False

    def _resolved(self, expr: n.Expr) -> n.Expr:
        while isinstance(expr, n.Var) and expr.id in self._fused:
            expr = self._fused[expr.id]
        return expr

    def _unconverted(self, expr: n.Expr) -> n.Expr:
        """Return a factor without the casts that widen it, which the multipliers do themselves."""
        expr = self._resolved(expr)
        if isinstance(expr, n.Cast):
            narrow = self.facts.type_of(expr.value).dtype
            if _bits(narrow) <= _bits(expr.dtype) and is_float(narrow) == is_float(expr.dtype):
                return self._unconverted(expr.value)
        return expr

    def _store(self, store: n.Store) -> None:
        value, nest = self._resolved(store.value), _Nest(self.facts.type_of(store.target).shape)
        if (total := accumulation(store, self.facts)) and total[0] == "add":
            term = self._resolved(total[1])
            value = term if _is_product(term) else value  # the matrix unit accumulates
        if _is_product(value) or (isinstance(value, n.Reduce) and nest.size == 1):
            self._computed(value)
            return
        nest.store, dtype = self._operand(store.target, nest), self.facts.type_of(store.target)[1]
        if isinstance(value, n.Rearrange) and value.op == "reshape" and not store.target.index:
            value = self._resolved(value.value)
            nest = _Nest(self.facts.type_of(value).shape)
            nest.store = _dense(dtype, nest.sizes, nest.sizes)
        self._visit(value, nest, dtype)
        self._add(nest)

    def _computed(self, expr: n.Expr) -> None:
        """Add the cycles to compute a value into a buffer of its own."""
        expr = self._resolved(expr)
        shape, dtype = self.facts.type_of(expr)
        if isinstance(expr, n.Apply) and expr.op == "matmul":
            factors = [self._unconverted(arg) for arg in expr.args]
            for factor in factors:
                # The shuffle into blocks takes rows or columns. Any other arrangement is copied.
                if not any(abs(stride) == 1 for _, stride in self._view(factor).dimensions[-2:]):
                    self._computed(factor)
            left, right = map(self.facts.type_of, factors)
            columns = right.shape[-1] if right.shape[1:] else 1
            rows = math.prod(shape) // columns
            self._product((rows, left.shape[-1], columns), (left.dtype, right.dtype), dtype)
            return
        if isinstance(expr, n.Reduce):
            shape, dtype = self.facts.type_of(expr.value)
            nest = _Nest(shape)
            kept = [1 if axis in expr.axes else size for axis, size in enumerate(shape)]
            nest.store, nest.fold = _dense(dtype, kept, nest.sizes), (FOLDS[expr.op], dtype)
            self._visit(expr.value, nest, dtype)
        else:
            nest = _Nest(shape)
            nest.store = _dense(dtype, shape, nest.sizes)
            self._evaluate(expr, nest)
        self._add(nest)

    def _loop(self, loop: n.For) -> bool:
        if product := matrix_product(loop, self.facts):
            rows, columns, depth = map(len, product.lanes.values())
            parts = (product.left, product.right, product.store.target)
            left, right, out = (self.facts.type_of(part).dtype for part in parts)
            self._product((rows, depth, columns), (left, right), out)
            return True
        if not is_vectorisable(loop, self.facts):
            return False
        outside = self._fused
        self._fused = {s.var: s.value for s in statements(loop.body) if isinstance(s, n.Let)}
        self._stores_within([loop])
        self._fused = outside
        return True

    def _stores_within(self, loops: list[n.For]) -> None:
        for statement in loops[-1].body:
            if isinstance(statement, n.For):
                self._stores_within([*loops, statement])
            elif isinstance(statement, n.Store):
                nest = _Nest([len(steps(loop) or ()) for loop in loops], loops)
                nest.store, value = self._operand(statement.target, nest), statement.value
                if not all(nest.store.strides) and (total := accumulation(statement, self.facts)):
                    nest.fold, value = (total[0], nest.store.dtype), total[1]
                self._visit(value, nest, nest.store.dtype)
                self._add(nest)

    def _operand(self, ref: n.Ref, nest: _Nest) -> _Operand:
        form, (shape, dtype) = address(ref, self.facts), self.facts.type_of(ref)
        terms = dict(form.terms)
        if not nest.loops:
            strides = _aligned(self.facts.dimensions(ref) if shape else [], nest.sizes)
            return _Operand(dtype, strides, (form.constant, *terms.values()))
        strides = tuple(terms.pop(n.Var(loop.var), 0) * loop.step for loop in nest.loops)
        if any(self._varies(term, nest) for term in terms):
            strides = (_GATHERED,) * len(strides)
        firsts = (form.terms.get(n.Var(f.var), 0) * (steps(f) or [0])[0] for f in nest.loops)
        return _Operand(dtype, strides, (form.constant + sum(firsts), *terms.values()))

    def _view(self, expr: n.Expr) -> _View:
        """Return where an array's elements are, having computed them if they are nowhere yet."""
        expr = self._resolved(expr)
        shape, dtype = self.facts.type_of(expr)
        match expr:
            case n.Ref():
                form = address(expr, self.facts)
                return _View(self.facts.dimensions(expr), (form.constant, *form.terms.values()))
            case n.Take(value, indices, axis):
                (dimensions, offsets), _ = self._view(value), self._view(indices)
                chosen = [(size, _GATHERED) for size in self.facts.type_of(indices).shape]
                offsets += (dimensions[axis][1],)
                return _View([*dimensions[:axis], *chosen, *dimensions[axis + 1 :]], offsets)
            case n.Rearrange():
                if view := _rearranged(inner := self._view(expr.value), expr):
                    return view
                copy = _Nest([size for size, _ in inner.dimensions])
                copy.store = _dense(dtype, copy.sizes, copy.sizes)
                strides = _aligned(inner.dimensions, copy.sizes)
                copy.loads.append(copy.store._replace(strides=strides, offsets=inner.offsets))
                self._add(copy)
            case n.Var() | n.Arange() | n.Const():  # an Arange is a table of constants
                pass
            case _:
                self._computed(expr)
        return _View(_row_major(shape))

    def _varies(self, expr: n.Expr, nest: _Nest) -> bool:
        """Return whether a value differs from one element of a nest to another."""
        if not nest.loops:
            return self.facts.type_of(expr).size > 1 or nest.size == 1
        return any(
            var in self._fused or any(var == loop.var for loop in nest.loops)
            for var in variables(expr)
        )

    def _visit(self, expr: n.Expr, nest: _Nest, wanted: str) -> None:
        """Note what it takes to have a value in a nest's registers, as the type `wanted`."""
        expr = self._resolved(expr)
        type = self.facts.type_of(expr)
        varies = self._varies(expr, nest) and not isinstance(expr, n.Const)
        if varies and _in_vectors(type.dtype) != _in_vectors(wanted):
            nest.conversions.append((_in_vectors(type.dtype), _in_vectors(wanted)))
        if expr in nest.seen or isinstance(expr, n.Const):
            return
        nest.seen.add(expr)
        is_whole = varies and (bool(nest.loops) or type.size == nest.size)
        if isinstance(expr, n.Ref):
            nest.loads += [self._operand(expr, nest)] if varies else []
        elif isinstance(expr, _ADDRESSING) and not nest.loops:
            dimensions, offsets = self._view(expr)
            load = _Operand(_in_vectors(type.dtype), _aligned(dimensions, nest.sizes), offsets)
            nest.loads += [load] if varies else []
        elif is_whole and not isinstance(expr, n.Var | n.Reduce) and not _is_product(expr):
            self._evaluate(expr, nest)
        else:
            if not isinstance(expr, n.Var):
                self._computed(expr)
            nest.loads += [_dense(type.dtype, type.shape, nest.sizes)] if varies else []

    def _evaluate(self, expr: n.Expr, nest: _Nest) -> None:
        """Note an expression's own operation, and visit its operands."""
        match expr:
            case n.Ref() | n.Var():
                self._visit(expr, nest, self.facts.type_of(expr).dtype)
            case n.Rearrange() | n.Take() | n.Arange() if not nest.loops:
                self._visit(expr, nest, self.facts.type_of(expr).dtype)
            case n.Cast(n.Reduce() as total, dtype) if "int" in dtype and self._wraps(total):
                self._computed(total)
                nest.loads.append(_dense(dtype, self.facts.type_of(total).shape, nest.sizes))
            case n.Cast():
                self._visit(expr.value, nest, expr.dtype)
            case n.Apply(op) if op in _MULTIPLYING and (narrow := self._narrow_factors(expr)):
                for arg in expr.args:
                    self._visit(self._unconverted(arg), nest, narrow)
                nest.arithmetic.append(("multiply", narrow))
                nest.widened.add(self.facts.type_of(expr).dtype)
            case n.Apply():
                given = tuple(self.facts.type_of(arg).dtype for arg in expr.args)
                dtypes, _ = signature(expr.op, given)
                for arg, dtype in zip(expr.args, dtypes, strict=True):
                    self._visit(arg, nest, dtype)
                if nest.loops or dtypes[-1] != "int":  # arithmetic on single indices is free
                    held = _in_vectors(dtypes[-1])
                    nest.arithmetic += [(op, held) for op in self._reduced(expr, held, nest)]
            case _:
                nest.arithmetic.append((type(expr).__name__, self.facts.type_of(expr).dtype))
                for operand in operands(expr):
                    self._computed(operand)

    def _wraps(self, total: n.Reduce) -> bool:
        """Return whether a reduction is of integers, whose low bits need no 64-bit sum."""
        return "int" in self.facts.type_of(total).dtype

    def _narrow_factors(self, product: n.Apply) -> str | None:
        """Return the type of a product's factors before they were widened for it, or None."""
        factors = map(self._unconverted, product.args)
        dtypes = {self.facts.type_of(f).dtype for f in factors if not _is_short_constant(f)}
        is_narrow = len(dtypes) == 1 and dtypes != {self.facts.type_of(product).dtype}
        return _in_vectors(dtypes.pop()) if is_narrow else None

    def _reduced(self, expr: n.Apply, dtype: str, nest: _Nest) -> list[str]:
        """Return the functions that a compiler would use for one, such as a shift to divide."""
        last = self._resolved(expr.args[-1])
        known = last.number if isinstance(last, n.Const) else None
        type = self.facts.type_of(last)
        if expr.op == "divide" and known is not None:
            return ["multiply"]
        if expr.op == "divide" and not nest.loops and type.size < nest.size:
            inverse = _Nest(type.shape)
            inverse.store = _dense(dtype, type.shape, inverse.sizes)
            inverse.loads, inverse.arithmetic = [inverse.store], [("reciprocal", dtype)]
            self._add(inverse)
            return ["multiply"]
        if expr.op == "power" and known in (2, 3, 4):
            return ["multiply"] * (1 if known == 2 else 2)
        if isinstance(known, int) and known > 0 and known.bit_count() == 1 and "int" in dtype:
            return [
                {"floor_divide": "right_shift", "remainder": "bitwise_and"}.get(expr.op, expr.op)
            ]
        return [expr.op]

    def _add(self, nest: _Nest) -> None:
        self._choices.append(_nest_cycles(nest, self.chip))

    def _product(self, sizes: Sequence[int], factors: Sequence[str], out: str) -> None:
        self._choices.append(_product_cycles(sizes, factors, out, self.chip))


def _is_product(expr: n.Expr) -> bool:
    return isinstance(expr, n.Apply) and expr.op == "matmul"


def _is_short_constant(expr: n.Expr) -> bool:
    """Return whether a value is a constant of so few digits that the narrowest type holds it."""
    is_finite = isinstance(expr, n.Const) and math.isfinite(number := expr.number)
    return is_finite and abs(number.as_integer_ratio()[0]) < 128


def _bits(dtype: str) -> int:
    return 8 * numpy_dtype(dtype).itemsize


def _in_vectors(dtype: str) -> str:
    """Return the type in which vectors hold a value. An index takes 32 bits."""
    return "int32" if dtype == "int" else dtype


def _aligned(dimensions: Sequence[tuple[int, int]], sizes: Sequence[int]) -> tuple[int, ...]:
    """Return the strides of an array, given each size and stride, when broadcast to `sizes`."""
    strides = [0] * len(sizes) + [stride if size > 1 else 0 for size, stride in dimensions]
    return tuple(strides[len(strides) - len(sizes) :])


def _dense(dtype: str, shape: Sequence[int], sizes: Sequence[int]) -> _Operand:
    return _Operand(_in_vectors(dtype), _aligned(_row_major(shape), sizes))


def _row_major(shape: Sequence[int], stride: int = 1) -> list[tuple[int, int]]:
    return [(size, stride * math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]


def _rearranged(view: _View, node: n.Rearrange) -> _View | None:
    """Return another arrangement of the same memory, or None if it takes a copy."""
    dimensions, offsets = view
    match node.op, node.numbers:
        case "transpose", order:
            return _View([dimensions[axis] for axis in order], offsets)
        case "broadcast_to", shape:
            return _View(list(zip(shape, _aligned(dimensions, shape), strict=True)), offsets)
        case "windows", (axis, side):
            size, stride = dimensions[axis]
            rest = *dimensions[axis + 1 :], (side, stride)
            return _View([*dimensions[:axis], (size - side + 1, stride), *rest], offsets)
        case "slice", _:
            pairs = [
                (span, stride) for span, (_, stride) in zip(spans(node), dimensions, strict=True)
            ]
            start = sum(span.start * stride for span, stride in pairs)
            return _View([(len(span), span.step * s) for span, s in pairs], (*offsets, start))
    reshaped: list[tuple[int, int]] = []
    for old, new in matching_axes(tuple(size for size, _ in dimensions), node.numbers):
        run = [dimensions[axis] for axis in old if dimensions[axis][0] > 1] or [(1, 1)]
        if run != _row_major([size for size, _ in run], run[-1][1]):
            return None
        reshaped += _row_major([node.numbers[axis] for axis in new], run[-1][1])
    return _View(reshaped, offsets)


def _recipe(op: str, dtype: str) -> Sequence[str]:
    """Return the vector operations of a function, or none if the vector unit cannot do it."""
    return _RECIPES.get(dtype, _INTEGER).get(op, ())


def _nest_cycles(nest: _Nest, chip: Chip) -> _Choice:
    """Return the cycles of a nest, whose vectors lie along its best axis."""
    core, size = chip.vector_unit.issue, nest.size
    functions = [*nest.arithmetic, *filter(None, [nest.fold])]
    moves = len(nest.loads) + 1
    scalar = size * chip.costs.operation * (moves + sum(_weight(*f, chip) for f in functions))
    if not core or not nest.dtypes <= set(core.dtypes) or not all(_recipe(*f) for f in functions):
        return _Choice(scalar)
    axes = [axis for axis, extent in enumerate(nest.sizes) if extent > 1] or [0]
    vector = min(estimate(_vector_loops(nest, axis, core.register_bits), core) for axis in axes)
    # No loop is taken to be faster than the chip's measured kernel for one of its operations,
    # nor is float32 faster than bfloat16.
    for op, dtype in [("copy", min(nest.dtypes, key=_bits, default="int8")), *nest.arithmetic]:
        if timing := chip.vector_unit.timing(op, [dtype, "bfloat16" if is_float(dtype) else dtype]):
            vectors = size * _bits(dtype) / 8 / chip.vector_unit.vector_bytes
            vector = max(vector, timing.cycles(Work(vectors)))
    return _Choice(scalar, vector)


def _weight(op: str, dtype: str, chip: Chip) -> int:
    """Return the scalar operations that a function counts as."""
    op = {"reciprocal": "divide", "square": "multiply", "remainder": "fmod"}.get(op, op)
    routines = (r for r in chip.costs.routines if op in r.ops and r.on_floats == is_float(dtype))
    return next((routine.operations for routine in routines), 1)


def _vector_loops(nest: _Nest, axis: int, register_bits: int) -> Iterator[Loop]:
    """Yield the loops of a nest whose lanes lie along `axis`, and any axes that continue it."""
    assert nest.store
    every = [*nest.loads, nest.store]
    lanes = register_bits // max(map(_bits, nest.dtypes), default=8)
    run, outer = nest.sizes[axis], [at for at in range(len(nest.sizes)) if at != axis]
    for at in reversed(outer.copy()):
        if nest.sizes[at] == 1 or all(o.strides[at] == o.strides[axis] * run for o in every):
            run *= nest.sizes[at]
            outer.remove(at)
    rows = nest.size // run
    trips, counts = rows * -(-run // lanes), Counter[tuple[str, int]]()

    def move(kind: str, operand: _Operand, times: int) -> None:
        stride, bits = abs(operand.strides[axis]), lanes * _bits(operand.dtype)
        starts = (*operand.offsets, *(operand.strides[at] for at in outer))
        if stride == 0:
            counts[f"scalar_{kind}", 1] += rows
            counts["shuffle", bits] += rows
        elif stride > _LONGEST_STRIDE:
            counts[f"scalar_{kind}", 1] += times * lanes
            counts["lane", bits] += times * lanes
        else:
            is_aligned = not any(start % lanes for start in starts)
            counts[kind if is_aligned else f"unaligned_{kind}", bits] += times * stride
            counts["shuffle", bits] += times * stride if operand.strides[axis] != 1 else 0

    for operand in nest.loads:
        move("load", operand, trips)
    kept = math.prod(size for at, size in enumerate(nest.sizes) if nest.store.strides[at])
    move("store", nest.store, -(-kept // min(lanes, run)) if nest.fold else trips)
    for pair in nest.conversions:
        # Between integers and floats, a bias is added and taken away again.
        is_mixed = "bool" not in pair and is_float(pair[0]) != is_float(pair[1])
        counts["convert", lanes * max(map(_bits, pair))] += trips * (3 if is_mixed else 1)
        counts["accumulate", lanes * 32] += trips * 2 if is_mixed else 0
    for op, dtype in nest.arithmetic:
        for kind in _recipe(op, dtype):
            counts[_sized(kind, dtype, lanes)] += trips
    if not nest.fold:
        yield Loop(+counts, trips, rows)
        return
    op, dtype = nest.fold
    fold = _sized("accumulate" if op == "add" and dtype != "int32" else "alu", dtype, lanes)
    counts[fold] += trips
    if nest.store.strides[axis]:
        yield Loop(+counts, trips, -(-kept // min(lanes, run)), carried=fold[0])
        return
    yield Loop(+counts, trips, rows, carried=fold[0])
    halvings = kept * (min(lanes, run) - 1).bit_length()
    across = {fold: halvings, ("shuffle", register_bits): halvings, ("lane", 32): kept}
    yield Loop(across, halvings, is_pipelined=False)


def _sized(kind: str, dtype: str, lanes: int) -> tuple[str, int]:
    """Return an operation of the estimator. Accumulators have at least 32 bits in a lane."""
    if kind == "mul":
        return f"mul_{dtype.removeprefix('u').replace('bool', 'int8')}", lanes
    if kind in _SIZED_IN_LANES:
        return kind, lanes
    return kind, lanes * (32 if kind in ("accumulate", "convert") else _bits(dtype))


def _product_cycles(sizes: Sequence[int], factors: Sequence[str], out: str, chip: Chip) -> _Choice:
    """Return the cycles of a product of row-major matrices, given its rows, depth and columns."""
    unit, core = chip.vector_unit, chip.vector_unit.issue
    assert core
    dtype = max(factors, key=_bits).removeprefix("u")
    scalar = 2 + _weight("multiply", dtype, chip) + _weight("add", dtype, chip)
    scalar *= math.prod(sizes) * chip.costs.operation
    if not set(factors) <= set(core.dtypes) or len(set(map(is_float, factors))) > 1:
        return _Choice(scalar)
    m, k, n = (-(-size // side) * side for size, side in zip(sizes, core.block, strict=True))
    given, made = as_dtype(dtype), as_dtype(out)
    types = [Type((m * k,), given), Type((k * n,), given), Type((m * n,), made)]
    if dtype in unit.macs:
        cycles = STOCK["matmul"].cycles(matmul, types, unit)
    else:
        block = math.prod(core.block)
        blocks, results = m * k * n // block, m * n // (core.block[0] * core.block[2])
        cycles = estimate([Loop({(f"mac_{dtype}", block): blocks}, blocks, results)], core)
    # Each matrix is shuffled once, between its rows and the matrix unit's blocks.
    vectors = sum(-(-type.size * _bits(type.dtype) // core.register_bits) for type in types)
    moves = {(kind, core.register_bits): vectors for kind in ("load", "shuffle", "store")}
    return _Choice(scalar, cycles + estimate([Loop(moves, vectors, len(types))], core))
