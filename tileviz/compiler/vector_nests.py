"""Lowers a vectorised worker's statements to loop nests and matrix products on flat memory.

`vector_cycles` prices these steps and an export prints them, so the two cannot disagree about what
is fused, copied or kept in scratch memory. Each store is one nest, and so is each reduction and
each array that is used twice.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tileviz.compiler.vectorize import is_vectorisable, matrix_product
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import SHORT_FLOATS
from tileviz.ir.affine import steps, type_interval
from tileviz.ir.arrays import matching_axes, spans
from tileviz.ir.constants import const_of, fold_cast
from tileviz.ir.facts import Facts, accumulation, address, facts_of
from tileviz.ir.naming import numbered_name
from tileviz.ir.ops import COMPARISONS, FOLDS, numpy_dtype, signature
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, refs, size_of, statements, substitute, subtree, variables
from tileviz.layout import ArrayType, Shape, as_dtype, is_float

ALIGNMENT = 64  # bytes, of each array in scratch memory
# The rows, depth and columns of one step of the matrix unit, by the type of its factors.
BLOCKS = {
    **dict.fromkeys(["int8", "uint8"], (8, 8, 8)),
    "int16": (4, 4, 8),
    "int32": (4, 4, 4),
    "bfloat16": (4, 8, 8),
    "float32": (4, 8, 4),
}
_PANEL_BYTES = 4096
_HELD_AS: dict[str, n.Scalar] = {"int": "int32", "float": "float64"}

Dimensions = tuple[tuple[int, int], ...]  # the size and stride of each axis


class View(NamedTuple):
    """Evenly spaced elements of a flat array. With no `base`, each element is its own address."""

    base: str | int | None
    dtype: n.Scalar
    dimensions: Dimensions
    start: int = 0
    terms: tuple[tuple[n.Expr, int], ...] = ()  # indices that are added to `start`, and how often

    @property
    def shape(self) -> Shape:
        return tuple(size for size, _ in self.dimensions)

    @property
    def strides(self) -> Shape:
        return tuple(stride for _, stride in self.dimensions)

    def broadcast(self, shape: Sequence[int]) -> "View":
        strides = [0] * len(shape) + [stride * (size > 1) for size, stride in self.dimensions]
        own = strides[len(strides) - len(shape) :]
        return self._replace(dimensions=tuple(zip(shape, own, strict=True)))

    def part(self, axis: int, start: int, size: int) -> "View":
        dimensions, stride = list(self.dimensions), self.strides[axis]
        dimensions[axis] = size, stride
        return self._replace(dimensions=tuple(dimensions), start=self.start + start * stride)

    def share(self, number: int, count: int) -> "View":
        """Return one of `count` equal parts of the first axis. They differ only in one index."""
        size, stride = self.dimensions[0]
        term = n.Const(number), size // count * stride
        return self.part(0, 0, size // count)._replace(terms=(*self.terms, term))

    def inserted(self, axis: int) -> "View":
        """Return the view with a new axis of size 1."""
        return self._replace(dimensions=(*self.dimensions[:axis], (1, 0), *self.dimensions[axis:]))

    def transposed(self, order: Sequence[int]) -> "View":
        return self._replace(dimensions=tuple(self.dimensions[axis] for axis in order))

    def reshaped(self, shape: Shape) -> "View | None":
        """Return the same elements in another shape, or None if that takes a copy."""
        dimensions: Dimensions = ()
        for old, new in matching_axes(self.shape, shape):
            run = tuple(self.dimensions[axis] for axis in old if self.shape[axis] > 1) or ((1, 1),)
            if run != row_major([size for size, _ in run], run[-1][1]):
                return None
            dimensions += row_major([shape[axis] for axis in new], run[-1][1])
        return self._replace(dimensions=dimensions)


class Gather(NamedTuple):
    """The elements of `view`, each moved by `stride` times its index along an axis of `size`."""

    view: View
    indices: View
    stride: int
    size: int
    dtype: n.Scalar


class Argument(NamedTuple):
    """A single number that the worker's body works out."""

    expr: n.Expr
    dtype: n.Scalar


class Operation(NamedTuple):
    """A NumPy function, or one of these:

    - `astype` and `reciprocal`, as in NumPy.
    - `multiply`, whose `dtype` may be wider than its factors'.
    - `scale`, which multiplies its first operand by the sum of the other two, and rounds once.
    """

    op: str
    args: "tuple[Value, ...]"
    dtype: n.Scalar


Value = View | Gather | Argument | Operation | n.Const


class Nest(NamedTuple):
    """Loops that store a value in each element of `target`. All its views have one shape."""

    target: View
    value: Value
    fold: str | None = None  # the function that reduces the axes on which `target` stays put
    serial: int | None = None  # an axis on which each element needs the one before


class BlockProduct(NamedTuple):
    """Products of matrices in whole `BLOCKS`. Their columns and depth come in pairs of blocks."""

    left: View
    right: View
    target: View
    accumulates: bool


Step = Nest | BlockProduct


class VectorForm(NamedTuple):
    """The steps of a Program, and the memory that they need beyond its parameters."""

    steps: dict[int, tuple[Step, ...]]  # by the position of the statement that they replace
    offsets: dict[str, int]  # of each array in scratch memory, in bytes
    scratch_bytes: int
    buffers: dict[str, tuple[ArrayType, bytes]]  # tables, and the values in `results`
    results: dict[int, str]  # the buffer of each variable that the body itself also reads
    half_aligned: frozenset[str | int]  # the arrays that may start at half of `ALIGNMENT`

    @property
    def sizes(self) -> list[int]:
        """The bytes of each buffer that a core needs for it."""
        return [*filter(None, [self.scratch_bytes]), *(t.nbytes for t, _ in self.buffers.values())]


@lru_cache(maxsize=256)
def vector_form(program: n.Program, types: ParamTypes) -> VectorForm:
    """Return the steps of a Program's array statements and independent loops."""
    facts = facts_of(program, types)
    planner = _Planner(facts)
    parts = (part for each in facts.statements for part in subtree(each))
    dtypes = {getattr(each, "dtype", None) for each in (*facts.scope.values(), *parts)}
    if dtypes.isdisjoint(["float16", "bfp16"]):  # a core's C++ has no arithmetic on these
        planner.block(program.body, 0)
    offsets, nbytes = planner.allocated()
    sizes = {name: type.size * bits(type.dtype) // 8 for name, type in facts.scope.items()}
    sizes |= {name: type.nbytes for name, (type, _) in planner.buffers.items()}
    # Buffers are laid out from the largest down, each at a multiple of half the alignment.
    held = (sizes[name] for name in (*facts.slots, *planner.buffers) if name in sizes)
    odd = max((size for size in held if -size % ALIGNMENT >= ALIGNMENT // 2), default=0)
    sizes |= dict.fromkeys(offsets, nbytes)
    half_aligned = frozenset(name for name, size in sizes.items() if size <= odd)
    return VectorForm(
        planner.planned, offsets, nbytes, planner.buffers, planner.results, half_aligned
    )


def row_major(shape: Sequence[int], stride: int = 1) -> Dimensions:
    return tuple((size, stride * math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape))


def values_in(value: Value) -> Iterator[Value]:
    """Yield the operands of a value at any depth, and then the value."""
    for arg in value.args if isinstance(value, Operation) else ():
        yield from values_in(arg)
    yield value


def views_in(step: Step) -> Iterator[View]:
    """Yield what a step reads, and then its target."""
    for value in values_in(step.value) if isinstance(step, Nest) else step[:2]:
        if isinstance(value, Gather):
            yield from (value.view, value.indices)
        elif isinstance(value, View):
            yield value
    yield step.target


def bits(dtype: str) -> int:
    return 8 * numpy_dtype(dtype).itemsize


class _Planner:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.planned: dict[int, tuple[Step, ...]] = {}
        self.buffers: dict[str, tuple[ArrayType, bytes]] = {}
        self.results: dict[int, str] = {}
        self._steps: list[Step] = []
        self._uses = Counter(var for each in facts.statements for var in variables(each))
        self._fused: dict[int, n.Expr] = {}
        self._homes: dict[int, View] = {}
        self._scratch: dict[str, int] = {}  # the bytes of each array
        self._lives: dict[str, list[int]] = {}  # the first and last step that use each
        self._loops: Sequence[n.For] = ()  # that are the axes of the present nest
        self._read_by_body = {
            var
            for each in facts.statements
            for node in (refs(each) if isinstance(each, n.Let | n.Store) else [each])
            for var in variables(node)
        }

    # Statements

    def block(self, block: n.Block, position: int) -> None:
        for at, statement in enumerate(block):
            first = len(self._steps)
            if self._statement(statement, block[at + 1 :]):
                self.planned[position] = tuple(self._steps[first:])
            else:
                start = position + 1
                for inner in blocks(statement):
                    self.block(inner, start)
                    start += size_of(inner)
                # What a loop reads from before it must last until its final trip.
                for life in self._lives.values() if blocks(statement) else ():
                    life[1] = len(self._steps) - 1 if life[0] < first <= life[1] else life[1]
            position += size_of((statement,))

    def _statement(self, statement: n.Stmt, later: n.Block) -> bool:
        """Add a statement's steps, and return whether they replace it."""
        if isinstance(statement, n.For):
            return self._loop(statement)
        if not isinstance(statement, n.Let | n.Store) or self._is_for_body(statement):
            return False
        statement = substitute(statement, self._fused) if self._fused else statement
        if isinstance(statement, n.Store):
            self._store(statement)
        elif statement.var in self._read_by_body:
            shape, dtype = self._type(statement.value)
            self.results[statement.var] = name = self._buffer("result", shape, dtype)
            self._homes[statement.var] = home = View(name, dtype, row_major(shape))
            self._write(statement.value, home)
        elif self._can_fuse(statement, later):
            self._fused[statement.var] = statement.value
        else:
            is_computed = isinstance(statement.value, n.Reduce) or _is_product(statement.value)
            home = (self._view if is_computed else self._stored)(statement.value)
            if home.base not in self._scratch:  # what it is a view of may change
                self._add(Nest(copy := self._allocate(home.shape, home.dtype), home))
                home = copy
            self._homes[statement.var] = home
        return True

    def _is_for_body(self, node: n.Node) -> bool:
        """Return whether something needs only single numbers that the body has."""
        for part in subtree(node):
            if isinstance(part, n.Var) and part.id in self._homes:
                return False
            is_source = isinstance(part, n.Ref | n.Var | n.Arange | n.Table | n.Rearrange)
            if is_source and self.facts.type_of(part).shape:  # type: ignore[arg-type]
                return False
        return True

    def _can_fuse(self, let: n.Let, later: n.Block) -> bool:
        """Return whether an array can be computed where it is used, with no memory of its own."""
        left = self._uses[let.var]
        if not self._type(let.value)[0] or (left > 1 and type(let.value) is not n.Ref):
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

    def _store(self, store: n.Store) -> None:
        target, slot = self._place(store.target), self.facts.slot_of(store.target)
        total = accumulation(store, self.facts)
        if total and total[0] == "add" and slot not in map(self.facts.slot_of, refs(total[1])):
            product, place = self._unarranged(total[1], target)
            if self._multiply(product, place, accumulates=True):
                return
        if slot not in map(self.facts.slot_of, refs(store.value)):
            self._write(store.value, target)
            return
        nest = Nest(target, self._value(store.value, target.shape, target.dtype))
        own = target.broadcast(target.shape)
        gathered = (v.view for v in values_in(nest.value) if isinstance(v, Gather))
        others = (*gathered, *(view for view in views_in(nest) if view not in (own, target)))
        if any(self._slot(view) == slot for view in others):  # it overlaps what it reads
            copy = self._allocate(target.shape, target.dtype)
            self._add(nest._replace(target=copy))
            nest = Nest(target, copy)
        self._add(nest)

    def _slot(self, view: View) -> int | None:
        is_given = view.base is not None and view.base in self.facts.scope
        return self.facts.slot_of(n.Ref(view.base or 0)) if is_given else None

    # Loops over single elements

    def _loop(self, loop: n.For) -> bool:
        product = matrix_product(loop, self.facts)
        if not (is_vectorisable(loop, self.facts) or (product and self._sums_apart(*product[:3]))):
            return False
        inside, lets = list(statements((loop,))), dict[int, n.Expr]()
        for each in inside:
            if isinstance(each, n.Let):
                lets[each.var] = substitute(each.value, lets)
        stores = [substitute(each, lets) for each in inside if isinstance(each, n.Store)]
        counters = {each.var for each in inside if isinstance(each, n.For)}
        written = {self.facts.slot_of(store.target) for store in stores}
        # Each store works out its variables again, so no other store may change what they read.
        kept = {self.facts.slot_of(ref) for value in lets.values() for ref in refs(value)}
        terms = (t for s in stores for ref in refs(s) for t in address(ref, self.facts).terms)
        is_gather = any(
            refs(term) or not (isinstance(term, n.Var) or counters.isdisjoint(variables(term)))
            for term in terms
        )
        if is_gather or (kept & written and len(stores) > 1):
            return False
        if not (product and self._multiply_loops(loop, *product[:4])):
            self._stores_within([loop], lets)
        self._loops = ()
        return True

    def _sums_apart(self, store: n.Store, *factors: n.Ref) -> bool:
        """Return whether a product's terms can be added in any order, away from its factors."""
        is_apart = self.facts.slot_of(store.target) not in map(self.facts.slot_of, factors)
        return is_apart and accumulation(store, self.facts) is not None

    def _multiply_loops(
        self, loop: n.For, store: n.Store, left: n.Ref, right: n.Ref, lanes: dict[int, range]
    ) -> bool:
        loops = {each.var: each for each in statements((loop,)) if isinstance(each, n.For)}
        self._loops = [loops[var] for var in lanes]
        axes = (left, (0, 2)), (right, (2, 1)), (store.target, (0, 1))
        a, b, target = (self._place(ref).transposed(order) for ref, order in axes)
        self._loops = ()
        assert isinstance(store.value, n.Apply)
        is_wide = self._type(store.value.args[1])[1] == target.dtype
        return is_wide and self._block_product(a, b, target, accumulates=True)

    def _stores_within(self, loops: list[n.For], lets: dict[int, n.Expr]) -> None:
        for statement in loops[-1].body:
            if isinstance(statement, n.For):
                self._stores_within([*loops, statement], lets)
            elif isinstance(statement, n.Store):
                self._loops, store = loops, substitute(statement, lets)
                target = self._place(store.target)
                kept = tuple(size if stride else 1 for size, stride in target.dimensions)
                if kept == target.shape or not (total := accumulation(store, self.facts)):
                    self._add(Nest(target, self._value(store.value, target.shape, target.dtype)))
                    continue
                terms = self._value(total[1], target.shape, target.dtype)
                folded = _converted(self._fold(total[0], terms, target.shape, kept), target.dtype)
                target = target._replace(dimensions=tuple(zip(kept, target.strides, strict=True)))
                self._add(Nest(target, Operation(total[0], (target, folded), target.dtype)))

    # Arrays in memory

    def _type(self, expr: n.Expr) -> tuple[Shape, n.Scalar]:
        shape, dtype = self.facts.type_of(expr)
        return shape, _HELD_AS.get(dtype, dtype)

    def _place(self, ref: n.Ref) -> View:
        form, dtype = address(ref, self.facts), self.facts.scope[ref.base].dtype
        terms, start, dimensions = dict(form.terms), form.constant, self.facts.dimensions(ref)
        for loop in self._loops:
            values, factor = steps(loop) or range(0), terms.pop(n.Var(loop.var), 0)
            dimensions.append((len(values), factor * loop.step))
            start += factor * values.start
        return View(ref.base, dtype, tuple(dimensions), start, tuple(terms.items()))

    def _view(self, expr: n.Expr) -> View:
        """Return where an array's elements are, having computed them if they are nowhere yet."""
        shape, dtype = self._type(expr)
        match expr:
            case n.Ref():
                return self._place(expr)
            case n.Var(var) if var in self._homes:
                return self._homes[var]
            case n.Arange() if dtype == "int32":
                return View(None, dtype, row_major(shape))
            case n.Table():
                return View(self._buffer("table", shape, dtype, expr.data), dtype, row_major(shape))
            case n.Rearrange():
                if view := _rearranged(inner := self._view(expr.value), expr):
                    return view
                self._add(Nest(copy := self._allocate(inner.shape, dtype), inner))
                return copy._replace(dimensions=row_major(shape))
            case n.Reduce():
                return self._in_memory(self._reduced(expr, dtype), shape, dtype)
            case n.Apply("matmul"):
                return self._in_memory(self._product(expr), shape, dtype)
        return self._stored(expr)

    def _stored(self, expr: n.Expr) -> View:
        self._write(expr, home := self._allocate(*self._type(expr)))
        return home

    def _in_memory(self, value: Value, shape: Shape, dtype: n.Scalar) -> View:
        if isinstance(value, View) and value.dtype == dtype and value.base is not None:
            return value
        self._add(Nest(home := self._allocate(shape, dtype), _converted(value, dtype)))
        return home

    def _unarranged(self, expr: n.Expr, target: View) -> tuple[n.Expr, View]:
        """Return a value and its target as they are before the value is reshaped or transposed."""
        match expr:
            case n.Rearrange("reshape", inner, shape) if shape == target.shape:
                if place := target.reshaped(self._type(inner)[0]):
                    return self._unarranged(inner, place)
            case n.Rearrange("transpose", inner, order) if self._type(expr)[0] == target.shape:
                return self._unarranged(inner, target.transposed(np.argsort(order).tolist()))
        return expr, target

    def _write(self, expr: n.Expr, target: View) -> None:
        """Add the steps that store a value, which does not read `target`."""
        expr, target = self._unarranged(expr, target)
        is_alike = self._type(expr) == (target.shape, target.dtype)
        match expr:
            case n.Concatenate(values, axis) if is_alike:
                sizes = [self._type(value)[0][axis] for value in values]
                for value, size, stop in zip(
                    values, sizes, itertools.accumulate(sizes), strict=True
                ):
                    self._write(value, target.part(axis, stop - size, size))
            case n.CumulativeSum(value, axis) if is_alike:
                self._write(value, target)
                if count := target.shape[axis] - 1:
                    earlier, later = (target.part(axis, start, count) for start in (0, 1))
                    sums = Operation("add", (earlier, later), target.dtype)
                    self._add(Nest(later, sums, serial=axis))
            case _ if not self._multiply(expr, target, accumulates=False):
                self._add(Nest(target, self._value(expr, target.shape, target.dtype)))

    # Elements

    def _value(self, expr: n.Expr, shape: Shape, wanted: n.Scalar) -> Value:
        """Return the elements of an expression, broadcast to `shape`, as the type `wanted`."""
        own, dtype = self._type(expr)
        is_whole = bool(self._loops) or math.prod(own) == math.prod(shape)
        counters = {loop.var: axis for axis, loop in enumerate(self._loops)}
        value: Value
        match expr:
            case n.Const():
                return fold_cast(expr, wanted)
            case n.Var(var) if var in counters:
                values = steps(self._loops[counters[var]]) or range(0)
                strides = (values.step * (axis == counters[var]) for axis in range(len(shape)))
                value = View(None, "int32", tuple(zip(shape, strides, strict=True)), values.start)
            case _ if self._is_argument(expr) and counters.keys().isdisjoint(variables(expr)):
                value = Argument(expr, dtype)
            case n.Cast(inner) if is_whole or isinstance(inner, n.Ref | n.Var):
                value = self._value(inner, shape, dtype)
            case n.Arange():
                value = _converted(View(None, "int32", row_major(own)).broadcast(shape), dtype)
            case n.Reduce():
                value = _broadcast(self._reduced(expr, wanted), shape)
            case n.Apply("matmul"):
                value = _broadcast(self._product(expr), shape)
            case n.Apply() if is_whole:
                value = self._applied(expr, shape)
            case n.Take() if is_whole:
                value = self._taken(expr, shape)
            case _:
                value = self._view(expr).broadcast(shape)
        return _converted(value, wanted)

    def _is_argument(self, expr: n.Expr) -> bool:
        is_given = isinstance(expr, n.Var) or self.facts.type_of(expr).dtype == "int"
        return is_given and self._is_for_body(expr)

    def _applied(self, expr: n.Apply, shape: Shape) -> Value:
        (op, args), dtype = (expr.op, expr.args), self._type(expr)[1]
        dtypes = self._operand_types(expr)
        known = args[-1].number if isinstance(args[-1], n.Const) else None
        if op == "square" or (op == "power" and known == 2):
            op, args, dtypes = "multiply", args[:1] * 2, dtypes[:1] * 2
        if op == "multiply" and (narrow := self._narrow_type(args, dtype)):
            args, dtypes = tuple(map(self._unconverted, args)), [narrow] * 2
        is_shared = not self._loops and math.prod(self._type(args[-1])[0]) < math.prod(shape)
        if op == "divide" and dtype in ("float32", "bfloat16") and (known or is_shared):
            inverse = _broadcast(self._inverse(args[1], dtype), shape)
            return _scaled(self._value(args[0], shape, dtype), inverse)
        made = {pair: self._value(pair[0], shape, pair[1]) for pair in _pairs(args, dtypes)}
        values = tuple(made[pair] for pair in zip(args, dtypes, strict=True))
        if op == "power" and known in (3, 4) and dtype != "bfloat16":
            square = Operation("multiply", values[:1] * 2, dtype)
            return Operation("multiply", (square, values[0] if known == 3 else square), dtype)
        if isinstance(known, int) and known > 0 and known.bit_count() == 1 and "int" in dtype:
            if op == "floor_divide":
                shift = const_of(known.bit_length() - 1, dtype)
                return Operation("right_shift", (values[0], shift), dtype)
            if op == "remainder":
                return Operation("bitwise_and", (values[0], const_of(known - 1, dtype)), dtype)
        return Operation(op, values, dtype)

    def _operand_types(self, expr: n.Apply) -> list[n.Scalar]:
        given = tuple(self.facts.type_of(arg).dtype for arg in expr.args)
        # NumPy widens integers to compare them with a Python number, which seldom needs it.
        if expr.op in COMPARISONS and "int" in given and all("int" in each for each in given):
            for dtype in (*(each for each in given if each != "int"), "int32"):
                if all(self._fits(arg, dtype) for arg in expr.args):
                    return [dtype] * 2
        return [_HELD_AS.get(dtype, dtype) for dtype in signature(expr.op, given)[0]]

    def _fits(self, expr: n.Expr, dtype: n.Scalar) -> bool:
        (least, most), own = type_interval(dtype), self._type(expr)[1]
        low, high = (expr.number,) * 2 if isinstance(expr, n.Const) else type_interval(own)
        return least <= low and high <= most

    def _unconverted(self, expr: n.Expr) -> n.Expr:
        """Return a factor without the casts that widen it, which the multipliers do themselves."""
        if isinstance(expr, n.Cast):
            narrow, wide = self._type(expr.value)[1], self._type(expr)[1]
            is_kept = narrow == wide or (narrow, wide) == ("bfloat16", "float32")
            if is_kept or ("int" in narrow and "int" in wide and self._fits(expr.value, wide)):
                return self._unconverted(expr.value)
        return expr

    def _narrow_type(self, factors: Sequence[n.Expr], dtype: n.Scalar) -> n.Scalar | None:
        """Return the type of a product's factors before they were widened for it, or None."""
        plain = [self._unconverted(factor) for factor in factors]
        dtypes = {self._type(each)[1] for each in plain if not isinstance(each, n.Const)}
        if len(dtypes) != 1 or bits(narrow := dtypes.pop()) >= bits(dtype) or bits(dtype) > 32:
            return None
        constants = (each for each in plain if isinstance(each, n.Const))
        is_exact = all(fold_cast(each, narrow).number == each.number for each in constants)
        return (
            narrow
            if is_exact and narrow != "bool" and is_float(narrow) == is_float(dtype)
            else None
        )

    def _inverse(self, divisor: n.Expr, dtype: n.Scalar) -> Value:
        """Return the reciprocal of a divisor that many elements share, in float32."""
        if isinstance(divisor, n.Const):
            with np.errstate(all="ignore"):
                return const_of(1 / np.float32(fold_cast(divisor, dtype).number), "float32")
        shape = self._type(divisor)[0]
        wide = _converted(self._value(divisor, shape, dtype), "float32")
        return self._in_memory(Operation("reciprocal", (wide,), "float32"), shape, "float32")

    def _taken(self, take: n.Take, shape: Shape) -> Gather:
        view, own = self._view(take.value), self._type(take.indices)[0]
        indices = self._in_memory(self._view(take.indices), own, "int32")
        before, (size, stride) = view.dimensions[: take.axis], view.dimensions[take.axis]
        after = view.dimensions[take.axis + 1 :]
        view = view._replace(dimensions=(*before, *[(1, 0)] * len(own), *after))
        indices = indices._replace(dimensions=(*indices.dimensions, *[(1, 0)] * len(after)))
        return Gather(view.broadcast(shape), indices.broadcast(shape), stride, size, view.dtype)

    def _reduced(self, expr: n.Reduce, wanted: n.Scalar) -> Value:
        shape, (result, dtype) = self._type(expr.value)[0], self._type(expr)
        # The low bits of a sum of integers need no more than 32.
        wraps = expr.op == "sum" and "int" in dtype and "int" in wanted and bits(wanted) <= 32
        dtype = "int32" if wraps else dtype
        kept = tuple(1 if axis in expr.axes else size for axis, size in enumerate(shape))
        terms = self._value(expr.value, shape, dtype)
        if kept == shape and isinstance(terms, View) and (only := terms.reshaped(result)):
            return only
        total = self._fold(FOLDS[expr.op], terms, shape, kept)
        return _converted(total._replace(dimensions=row_major(result)), dtype)

    def _fold(self, op: str, terms: Value, shape: Shape, kept: Shape) -> View:
        dtype = "float32" if op == "add" and terms.dtype in SHORT_FLOATS else terms.dtype
        total = self._allocate(kept, dtype)
        self._add(Nest(total.broadcast(shape), _converted(terms, dtype), op))
        return total

    # Products

    def _multiply(self, expr: n.Expr, target: View, *, accumulates: bool) -> bool:
        """Add a product that the matrix unit can store straight in `target`, if it is one."""
        if not _is_product(expr) or self._type(expr) != (target.shape, target.dtype):
            return False
        assert isinstance(expr, n.Apply)
        left, right = map(self._unconverted, expr.args)
        is_matrix = all(len(self._type(factor)[0]) > 1 for factor in (left, right))
        return is_matrix and self._block_product(left, right, target, accumulates)

    def _product(self, expr: n.Apply) -> Value:
        """Return a product's elements, from the matrix unit or else as sums along rows."""
        (shape, dtype), (left, right) = self._type(expr), map(self._unconverted, expr.args)
        one, other = self._type(left)[0], self._type(right)[0]
        wide: n.Scalar = "int32" if "int" in dtype and bits(dtype) <= 32 else dtype
        if one[1:] and other[1:] and (given := self._factor_type(left, right, shape, wide)):
            r, _, t = BLOCKS[given]
            total = self._padded(shape, (r, 2 * t), wide)
            self._block_product(left, right, total, False, shape)
            return _converted(_cropped(total, shape), dtype)
        wide = "float32" if dtype in SHORT_FLOATS else wide
        narrow = self._narrow_type((left, right), wide) or wide
        a, b = self._view(left), self._view(right)
        a, b = a if one[1:] else a.inserted(0), b if other[1:] else b.inserted(1)
        a, b = a.inserted(len(a.shape)), b.inserted(len(b.shape) - 2)
        whole = np.broadcast_shapes(a.shape, b.shape)
        factors = tuple(_converted(each.broadcast(whole), narrow) for each in (a, b))
        kept = (*whole[:-2], 1, whole[-1])
        total = self._fold("add", Operation("multiply", factors, wide), whole, kept)
        return _converted(total._replace(dimensions=row_major(shape)), dtype)

    def _described(self, factor: n.Expr | View) -> tuple[Shape, n.Scalar]:
        return (factor.shape, factor.dtype) if isinstance(factor, View) else self._type(factor)

    def _factor_type(
        self, left: n.Expr | View, right: n.Expr | View, shape: Shape, result: n.Scalar
    ) -> n.Scalar | None:
        """Return the type in which the matrix unit takes two factors, or None if it does not."""
        (one, first), (_, second) = self._described(left), self._described(right)
        dtype = first if first == second else result
        is_thin = min(one[-1], shape[-1]) == 1
        is_held = dtype in BLOCKS and result == ("float32" if is_float(dtype) else "int32")
        return dtype if is_held and not is_thin else None

    def _block_product(
        self,
        left: n.Expr | View,
        right: n.Expr | View,
        target: View,
        accumulates: bool,
        shape: Shape | None = None,
    ) -> bool:
        """Add a product on the matrix unit, if it can be. `shape` is `target`'s without padding."""
        if not (dtype := self._factor_type(left, right, shape or target.shape, target.dtype)):
            return False
        r, s, t = BLOCKS[dtype]
        if not _has_whole_blocks(target, r, 2 * t):
            return False
        b = self._factor(right, dtype, (2 * s, 2 * t), depth=-2)
        if isinstance(left, n.Rearrange) and self._by_panels(left, b, target, accumulates):
            return True
        a = self._factor(left, dtype, (r, 2 * s), depth=-1)
        a, b = (each.broadcast(target.shape[:-2] + each.shape[-2:]) for each in (a, b))
        self._add(BlockProduct(a, b, target, accumulates))
        return True

    def _by_panels(self, left: n.Rearrange, right: View, target: View, accumulates: bool) -> bool:
        """Add a product whose left factor is copied a few rows at a time, if it is a large copy.

        The windows of a convolution are such a factor.
        """
        source = self._existing(left.value)
        if left.op != "reshape" or self._existing(left) or not source or len(target.shape) != 2:
            return False
        (rows, depth), (r, s, _) = self._type(left)[0], BLOCKS[right.dtype]
        if not (source := source.reshaped(tuple(size for size in source.shape if size > 1))):
            return False
        counts = [
            c for c in range(1, source.shape[0] + 1) if not source.shape[0] % c + rows % (c * r)
        ]
        nbytes = rows * depth * bits(right.dtype) // 8
        count = next((c for c in counts if nbytes <= c * _PANEL_BYTES), max(counts, default=1))
        if count == 1:
            return False
        panel = self._padded((rows // count, depth), (r, 2 * s), right.dtype)
        shape = source.shape[0] // count, *source.shape[1:]
        if not (inside := _cropped(panel, (rows // count, depth)).reshaped(shape)):
            return False
        if panel.shape[1] > depth:
            self._add(Nest(panel, const_of(0, right.dtype)))
        for at in range(count):
            self._add(Nest(inside, _converted(source.share(at, count), right.dtype)))
            self._add(BlockProduct(panel, right, target.share(at, count), accumulates))
        return True

    def _factor(self, factor: n.Expr | View, dtype: n.Scalar, sides: Shape, depth: int) -> View:
        """Return a factor in whole blocks, which lie along its rows or its columns."""
        shape, (height, width) = self._described(factor)[0], sides
        if not isinstance(factor, View) and (view := self._existing(factor)):
            factor = view
        if isinstance(factor, View) and factor.base is not None and factor.dtype == dtype:
            turned = factor.transposed([-1, -2])
            fits_turned = _has_whole_blocks(turned, width, height * (2 if depth == -1 else 1))
            if fits_turned or _has_whole_blocks(factor, height, width):
                return factor
        padded = self._padded(shape, sides, dtype)
        if padded.shape[depth] > shape[depth]:
            self._add(Nest(padded, const_of(0, dtype)))
        if isinstance(factor, View):
            self._add(Nest(_cropped(padded, shape), _converted(factor, dtype)))
        else:
            self._write(factor, _cropped(padded, shape))
        return padded

    def _existing(self, expr: n.Expr) -> View | None:
        """Return where an array's elements are, or None if they must be computed or copied."""
        if isinstance(expr, n.Rearrange):
            inner = self._existing(expr.value)
            return inner and _rearranged(inner, expr)
        return self._view(expr) if isinstance(expr, n.Ref | n.Var) else None

    def _padded(self, shape: Shape, sides: Shape, dtype: n.Scalar) -> View:
        whole = (size + -size % side for size, side in zip(shape[-2:], sides, strict=True))
        return self._allocate((*shape[:-2], *whole), dtype)

    # Memory

    def _add(self, step: Step) -> None:
        if isinstance(step, Nest) and not step.target.shape:  # a vector needs an axis to lie along
            step = step._replace(target=step.target.inserted(0), value=_broadcast(step.value, (1,)))
        for view in views_in(step):
            if isinstance(view.base, str) and view.base in self._scratch:
                self._lives.setdefault(view.base, [len(self._steps)] * 2)[1] = len(self._steps)
        self._steps.append(step)

    def _name(self, stem: str) -> str:
        return numbered_name(stem, {*self.facts.slots, *self._scratch, *self.buffers})

    def _allocate(self, shape: Shape, dtype: n.Scalar) -> View:
        nbytes = math.prod(shape) * bits(dtype) // 8
        self._scratch[name := self._name("t")] = nbytes + -nbytes % ALIGNMENT
        return View(name, dtype, row_major(shape))

    def _buffer(self, stem: str, shape: Shape, dtype: n.Scalar, initial: bytes = b"") -> str:
        kept_as = {"bool": "int8", "uint64": "int64"}.get(dtype, dtype)  # IRON has neither
        self.buffers[name := self._name(stem)] = (
            ArrayType(shape or (1,), as_dtype(kept_as)),
            initial,
        )
        return name

    def allocated(self) -> tuple[dict[str, int], int]:
        """Return an offset for each scratch array, the largest first, and the bytes of them all."""
        placed: dict[str, range] = {}
        for name in sorted(self._lives, key=lambda name: -self._scratch[name]):
            (first, last), size, start = self._lives[name], self._scratch[name], 0
            beside = (
                span
                for other, span in placed.items()
                if self._lives[other][0] <= last and first <= self._lives[other][1]
            )
            for span in sorted(beside, key=lambda span: span.start):
                start = max(start, span.stop) if span.start < start + size else start
            placed[name] = range(start, start + size)
        offsets = {name: span.start for name, span in placed.items()}
        return offsets, max((span.stop for span in placed.values()), default=0)


def _is_product(expr: n.Expr) -> bool:
    return isinstance(expr, n.Apply) and expr.op == "matmul"


def _pairs(args: Sequence[n.Expr], dtypes: Sequence[n.Scalar]) -> list[tuple[n.Expr, n.Scalar]]:
    """Return each operand with its type, once."""
    return list(dict.fromkeys(zip(args, dtypes, strict=True)))


def _converted(value: Value, dtype: n.Scalar) -> Value:
    if value.dtype == dtype:
        return value
    is_known = isinstance(value, n.Const)
    return fold_cast(value, dtype) if is_known else Operation("astype", (value,), dtype)  # type: ignore[arg-type]


def _broadcast(value: Value, shape: Shape) -> Value:
    if isinstance(value, Operation):
        return value._replace(args=tuple(_broadcast(arg, shape) for arg in value.args))
    if isinstance(value, Gather):
        view, indices = (each.broadcast(shape) for each in (value.view, value.indices))
        return value._replace(view=view, indices=indices)
    return value.broadcast(shape) if isinstance(value, View) else value


def _scaled(value: Value, factor: Value) -> Value:
    """Return a value times a float32. For a bfloat16, that is split in two, as they multiply fast.

    Both parts have the factor's sign, so that an infinite value stays infinite.
    """
    if value.dtype == "float32":
        return Operation("multiply", (value, factor), "float32")
    limit = 255 * 2.0**120  # the largest bfloat16
    high = _converted(factor, "bfloat16")
    for op, number in (("multiply", 1 - 2**-7), ("minimum", limit), ("maximum", -limit)):
        high = _operation(op, high, const_of(number, "bfloat16"))
    low = _converted(_operation("subtract", factor, _converted(high, "float32")), "bfloat16")
    return Operation("scale", (value, high, low), "bfloat16")


def _operation(op: str, left: Value, right: Value) -> Value:
    if isinstance(left, n.Const) and isinstance(right, n.Const):
        return const_of(getattr(np, op)(left.number, right.number), left.dtype)
    return Operation(op, (left, right), left.dtype)


def _has_whole_blocks(view: View, height: int, width: int) -> bool:
    return view.strides[-1] == 1 and not (view.shape[-2] % height or view.shape[-1] % width)


def _cropped(view: View, shape: Shape) -> View:
    return view._replace(dimensions=tuple(zip(shape, view.strides, strict=True)))


def _rearranged(view: View, node: n.Rearrange) -> View | None:
    """Return another arrangement of the same memory, or None if it takes a copy."""
    match node.op, node.numbers:
        case "transpose", order:
            return view.transposed(order)
        case "broadcast_to", shape:
            return view.broadcast(shape)
        case "windows", (axis, side):
            view = view.part(axis, 0, view.shape[axis] - side + 1)
            return view._replace(dimensions=(*view.dimensions, (side, view.strides[axis])))
        case "slice", _:
            pairs = list(zip(spans(node), view.strides, strict=True))
            start = view.start + sum(span.start * stride for span, stride in pairs)
            dimensions = tuple((len(span), span.step * stride) for span, stride in pairs)
            return view._replace(dimensions=dimensions, start=start)
    return view.reshaped(node.numbers)
