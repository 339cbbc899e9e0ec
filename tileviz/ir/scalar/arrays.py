"""Array expressions, one element at a time."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.accumulators import SHORT_FLOATS
from tileviz.ir.arrays import array_result, matching_axes, spans
from tileviz.ir.naming import numbered_name
from tileviz.ir.ops import FOLDS, WEAK, signature
from tileviz.ir.scalar.values import Number, Writer, compute, constant, exact
from tileviz.ir.types import Scope, Type, type_of
from tileviz.ir.walk import subtree
from tileviz.layout import ArrayType, Shape, as_dtype

Index = Sequence[Number]
Elements = Callable[[Index], Number]  # writes the code for one element, and gives its value

_UNROLLED = 8  # a reduction this short needs no loop and no accumulator
_FIRST = constant(0, "int")


class ArrayWriter(Writer):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.values: dict[int, Elements] = {}  # what the original's variables became
        self.scratch: dict[str, ArrayType] = {}
        self.in_use: list[str] = []

    def type_of(self, expr: n.Expr) -> Type:
        return type_of(expr, self.scope)

    def define(self, var: int, value: Number) -> None:
        self.values[var] = lambda _: value

    def number(self, expr: n.Expr) -> Number:
        return self.elements(expr)(())

    def index(self, expr: n.Expr) -> Number:
        return self.convert(self.number(expr), "int")

    def elements(self, expr: n.Expr) -> Elements:
        """Return a writer of an array's elements. What they share is written now, just once."""
        shape, dtype = self.type_of(expr)
        match expr:
            case n.Const():
                return lambda _: constant(expr.number, dtype)
            case n.Var():
                return self.values[expr.id]
            case n.Ref():
                address = self.addresses(expr)
                return lambda at: self.bind(address(at), dtype)
            case n.Cast():
                value = self.elements(expr.value)
                return lambda at: self.convert(value(at), dtype)
            case n.Reduce():
                return self._reduction(expr, dtype)
            case n.Apply("matmul", (left, right)):
                return self._product(left, right, dtype)
            case n.Arange():
                return lambda at: self.convert(at[0], dtype)
            case n.Rearrange():
                return self._rearranged(expr)
            case n.Take():
                return self._taken(expr)
            case n.Concatenate() | n.CumulativeSum() | n.Table():
                return self.stored(expr)[1]
        dtypes, _ = signature(expr.op, tuple(self.type_of(arg).dtype for arg in expr.args))
        args = [self.broadcast(arg, shape) for arg in expr.args]
        return lambda at: compute(self, expr.op, [arg(at) for arg in args], dtypes)

    def broadcast(self, expr: n.Expr, shape: tuple[int, ...]) -> Elements:
        own = self.type_of(expr).shape
        if own == shape:
            return self.elements(expr)
        if math.prod(own) == 1:
            value = self.elements(expr)([_FIRST] * len(own))
            return lambda _: value
        elements = self._reread(expr)

        def element(at: Index) -> Number:
            trailing = zip(at[-len(own) :], own, strict=True)
            return elements([_FIRST if size == 1 else index for index, size in trailing])

        return element

    def addresses(self, ref: n.Ref) -> Callable[[Index], n.Ref]:
        axes = ref.full_index(len(self.scope[ref.base].shape))
        starts = [self.index(axis.start if isinstance(axis, n.Slice) else axis) for axis in axes]

        def address(at: Index) -> n.Ref:
            positions, index = iter(at), list(starts)
            for number, axis in enumerate(axes):
                if isinstance(axis, n.Slice):
                    index[number] = self.along(starts[number], next(positions), axis.step)
            return n.Ref(ref.base, tuple(position.expr for position in index))

        return address

    def along(self, start: Number, count: Number, step: int) -> Number:
        """Return the index `count` steps on from `start`."""
        if abs(step) != 1:
            count = self.apply("multiply", count, constant(abs(step), "int"))
        if start.known == 0 and step > 0:
            return count
        if count.known == 0:
            return start
        return self.apply("add" if step > 0 else "subtract", start, count)

    def store(self, target: n.Ref, value: Elements) -> None:
        (shape, dtype), address = self.type_of(target), self.addresses(target)
        with self._each(shape) as at:
            self.add(n.Store(address(at), self.convert(value(at), dtype).expr))

    def stored(self, expr: n.Expr) -> tuple[n.Ref, Elements]:
        """Compute an array now, into a scratch buffer."""
        type = self.type_of(expr)
        scratch = self._allocate(type)
        match expr:
            case n.Concatenate():
                self._concatenate(expr, scratch)
            case n.Table():
                for at, number in np.ndenumerate(array_result(expr)):
                    value = constant(number, self.scope[scratch.base].dtype).expr
                    self.add(n.Store(n.Ref(scratch.base, tuple(map(n.Const, at))), value))
            case n.CumulativeSum():
                self._sum_cumulatively(expr, scratch)
            case _:
                self.store(scratch, self.elements(expr))
        load = self.elements(scratch)
        return scratch, lambda at: self.convert(load(at), type.dtype)

    def _allocate(self, type: Type) -> n.Ref:
        """Return a free scratch buffer. Bools and uint64s are kept in signed integers."""
        kept_as = {**WEAK, "bool": "int8", "uint64": "int64"}.get(type.dtype, type.dtype)
        wanted = ArrayType(type.shape, as_dtype(kept_as))
        free = (name for name, t in self.scratch.items() if t == wanted and name not in self.in_use)
        name = next(free, None) or numbered_name("scratch", set(map(str, self.scope)))
        self.scratch[name], self.scope[name] = wanted, Type.of(wanted)
        self.in_use.append(name)
        return n.Ref(name)

    def _reread(self, expr: n.Expr) -> Elements:
        """Return the elements of an operand that is read many times, doing its reductions once."""
        is_costly = any(mixes_elements(part) and self.type_of(part).shape for part in parts(expr))
        return self.stored(expr)[1] if is_costly else self.elements(expr)

    @contextmanager
    def _each(self, shape: Sequence[int]) -> Iterator[Index]:
        with ExitStack() as loops:

            def counter(size: int) -> Number:
                return loops.enter_context(self.loop(_FIRST, constant(size, "int")))

            yield [counter(size) if size > 1 else _FIRST for size in shape]

    def _rearranged(self, expr: n.Rearrange) -> Elements:
        old, new = self.type_of(expr.value).shape, self.type_of(expr).shape
        if expr.op == "broadcast_to":
            return self.broadcast(expr.value, new)
        value = (self._reread if expr.op == "windows" else self.elements)(expr.value)

        def source(at: Index) -> Index:
            if expr.op == "transpose":
                return [at[expr.numbers.index(axis)] for axis in range(len(old))]
            if expr.op == "reshape":
                return self._reshaped(at, new, old)
            if expr.op == "slice":
                pairs = zip(spans(expr), at, strict=True)
                return [self.along(constant(s.start, "int"), i, s.step) for s, i in pairs]
            axis = expr.numbers[0]
            return [*at[:axis], self.along(at[axis], at[-1], 1), *at[axis + 1 : -1]]

        return lambda at: value(source(at))

    def _reshaped(self, at: Index, shape: Shape, other: Shape) -> Index:
        """Return where an element of `shape` lies among the same elements in the shape `other`."""
        index = []
        for these, those in matching_axes(shape, other):
            flat = _FIRST
            for axis in these:
                flat = self.along(at[axis], flat, shape[axis]) if shape[axis] > 1 else flat
            inner: list[Number] = []
            for size in (constant(other[axis], "int") for axis in reversed(those[1:])):
                inner.insert(0, self.apply("fmod", flat, size) if size.known != 1 else _FIRST)
                flat = self.apply("floor_divide", flat, size) if size.known != 1 else flat
            index += [flat, *inner] if those else []
        return index

    def _taken(self, expr: n.Take) -> Elements:
        value, indices = self._reread(expr.value), self.elements(expr.indices)
        size = constant(self.type_of(expr.value).shape[expr.axis], "int")
        stop = expr.axis + len(self.type_of(expr.indices).shape)

        def element(at: Index) -> Number:
            index = self.convert(indices(at[expr.axis : stop]), "int")
            index = compute(self, "remainder", (index, size), ("int", "int"))
            return value([*at[: expr.axis], index, *at[stop:]])

        return element

    def _concatenate(self, expr: n.Concatenate, into: n.Ref) -> None:
        start = 0
        for value in expr.values:
            size = self.type_of(value).shape[expr.axis]
            self.store(_part(into, expr.axis, start, size), self.elements(value))
            start += size

    def _sum_cumulatively(self, expr: n.CumulativeSum, into: n.Ref) -> None:
        self.store(into, self.elements(expr.value))
        if steps := self.type_of(into).shape[expr.axis] - 1:
            earlier, later = (_part(into, expr.axis, start, steps) for start in (0, 1))
            self.store(later, self.elements(n.Apply("add", (earlier, later))))

    def _reduction(self, expr: n.Reduce, dtype: n.Scalar) -> Elements:
        shape, value = self.type_of(expr.value).shape, self.elements(expr.value)

        def element(at: Index) -> Number:
            def term(inner: Index) -> Number:
                kept, reduced = iter(at), iter(inner)
                return value([next(reduced if a in expr.axes else kept) for a in range(len(shape))])

            sizes = [shape[axis] for axis in sorted(expr.axes)]
            return self._accumulate(FOLDS[expr.op], term, sizes, dtype)

        return element

    def _product(self, left: n.Expr, right: n.Expr, dtype: n.Scalar) -> Elements:
        one, other = self.type_of(left).shape, self.type_of(right).shape
        batch = np.broadcast_shapes(one[:-2], other[:-2])
        columns = len(batch) + len(one[-2:-1])  # where they begin in the result's index
        a, b = (
            self.broadcast(each, batch + shape[-2:]) if batch else self._reread(each)
            for each, shape in ((left, one), (right, other))
        )
        wide = _accumulator(dtype)

        def element(at: Index) -> Number:
            def term(k: Index) -> Number:
                factors = a([*at[:columns], *k]), b([*at[: len(batch)], *k, *at[columns:]])
                return compute(self, "multiply", factors, (wide, wide))

            return self._accumulate("add", term, one[-1:], dtype)

        return element

    def _accumulate(self, op: str, term: Elements, sizes: Sequence[int], dtype: n.Scalar) -> Number:
        wide = _accumulator(dtype)
        if math.prod(sizes) <= _UNROLLED:
            first, *rest = itertools.product(*map(range, sizes))
            total = self.convert(term([constant(i, "int") for i in first]), wide)
            for at in rest:
                value = term([constant(i, "int") for i in at])
                total = compute(self, op, (total, value), (wide, wide))
            return self.convert(total, dtype)
        cell = n.Ref(self._allocate(Type((1,), wide)).base, (n.Const(0),))
        start = constant(0, wide) if op == "add" else term([_FIRST] * len(sizes))
        self.store(cell, lambda _: start)
        with self._each(sizes) as inner:
            total = compute(self, op, (self.number(cell), term(inner)), (wide, wide))
            self.store(cell, lambda _: total)
        return self.convert(self.number(cell), dtype)


def _part(buffer: n.Ref, axis: int, start: int, size: int) -> n.Ref:
    return n.Ref(buffer.base, (*[n.Slice()] * axis, n.Slice(n.Const(start), size)))


def parts(expr: n.Expr) -> Iterator[n.Expr]:
    return (part for part in subtree(expr) if isinstance(part, n.Expr))


def mixes_elements(expr: n.Expr) -> bool:
    return isinstance(expr, n.Reduce) or (isinstance(expr, n.Apply) and expr.op == "matmul")


def _accumulator(dtype: n.Scalar) -> n.Scalar:
    return "float32" if dtype in SHORT_FLOATS else exact(dtype)
