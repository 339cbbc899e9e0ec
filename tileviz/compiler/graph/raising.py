"""Raises a Program of whole-array statements to a kernel graph, with an operation for each node.

A view, such as a transpose or a slice, takes no operation: it only changes the indices of loads.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.rewriting import digits, fresh_axis
from tileviz.compiler.kernel import TracedKernel
from tileviz.findings import unsupported
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import SHORT_FLOATS
from tileviz.ir.arrays import array_result, matching_axes, spans
from tileviz.ir.facts import facts_of
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.ops import FOLDS, WEAK
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder, use_counts
from tileviz.layout import ArrayType, Shape

Index = Sequence[AffineIndex]

_FIRST = AffineIndex()
AXIS_NAMES = "abcdghij"  # a result's last axes are i and j
# The types in which a matrix unit adds up products. Integers wrap alike in any width.
WIDER: dict[n.Scalar, n.Scalar] = {
    "float16": "float32",
    "bfloat16": "float32",
    **dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32"),
}


class TermArray(NamedTuple):
    """An array of a Program, as the term for its element at any index."""

    shape: Shape
    at: Callable[[Index], Term]

    def broadcast(self, index: Index) -> Term:
        """Return its element at an index of a larger shape."""
        own = index[len(index) - len(self.shape) :]
        return self.at(
            [_FIRST if size == 1 else i for i, size in zip(own, self.shape, strict=True)]
        )


def kernel_graph(kernel: TracedKernel) -> KernelGraph:
    """Return a traced function as a graph, or raise a DesignError at the line that prevents it."""
    raiser = Raiser(kernel, kernel.types)
    for statement in kernel.program.body:
        raiser.statement(statement)
    return raiser.graph()


class Raiser:
    """Raises statements one at a time. `types` are those in which the parameters are held."""

    def __init__(self, kernel: TracedKernel, types: tuple[ArrayType, ...]) -> None:
        self.kernel, self.facts = kernel, facts_of(kernel.program, types)
        self.terms = TermBuilder(has_float64=True)
        self.ops: list[TensorOp] = []
        self.tables: dict[n.Table, str] = {}
        self.taken = {*kernel.tensors, *self.facts.slots}
        self.names = dict(zip(self.facts.slots, kernel.tensors, strict=False))  # by parameter
        self.written: dict[str, None] = {}
        self.variable = ""  # the user's name for what the present statement computes
        self.arrays: dict[str | int, TermArray] = {}
        for param, name in self.names.items():
            type = kernel.tensors[name]
            self.arrays[param] = self._loaded(name, type.shape, type.dtype)

    def graph(self) -> KernelGraph:
        outputs = tuple(self.names[param] for param in self.written)
        for param, name in zip(self.written, outputs, strict=True):
            array = self.arrays[param]
            index = self._index(array.shape)
            target = TensorSlice(name, array.shape, tuple(index))
            self.ops.append(TensorOp(target, array.at(index), (), self.terms.source))
        return self._graph(outputs)

    def _graph(self, outputs: tuple[str, ...]) -> KernelGraph:
        kernel = self.kernel
        inputs = {name: type for name, type in kernel.tensors.items() if name not in outputs}
        constants = {name: array_result(table) for table, name in self.tables.items()}
        fields = inputs, constants, outputs, tuple(self.ops), self.terms, kernel.source
        return KernelGraph(kernel.program.name, *fields).with_ops({})

    def statement(self, statement: n.Stmt) -> None:
        self.terms.source = statement.source
        match statement:
            case n.Let(var, value, label):
                self.variable, count = label.name, len(self.ops)
                self.arrays[var] = self._array(value)
                if label.name and len(self.ops) > count:
                    self._name_last(label.name)
            case n.Store(n.Ref(str(param), ()), value):
                shape, dtype = self.facts.scope[param]
                self.variable = self.names.get(param, param)
                array = self._array(n.Cast(value, dtype))
                self.arrays[param] = TermArray(shape, array.broadcast)
                self.written |= {param: None} if param in self.names else {}
            case _:
                raise unsupported("A NumPy function cannot do this.", at=statement.source)

    def _name_last(self, wish: str) -> None:
        """Rename the latest operation, which nothing has read yet."""
        op, name = self.ops[-1], fresh_identifier(wish, self.taken)
        self.taken ^= {op.name, name}
        target = op.target._replace(tensor=name)
        self.ops[-1] = replace(op, target=target, parts=(name,) if op.parts else ())

    def _array(self, expr: n.Expr) -> TermArray:
        terms, (shape, dtype) = self.terms, self.facts.type_of(expr)
        match expr:
            case n.Const():
                return TermArray((), lambda _: terms.const(expr.number, dtype))
            case n.Var():
                return self.arrays[expr.id]
            case n.Ref():
                return self._part(expr)
            case n.Table():
                return self._constant(expr)
            case n.Arange():
                return TermArray(shape, lambda index: terms.cast(terms.position(*index), dtype))
            case n.Cast(value) if self.facts.type_of(value).dtype == dtype:
                return self._array(value)
            case n.Cast(value):
                array = self._array(value)
                return self._operation("astype", shape, lambda i: terms.cast(array.at(i), dtype))
            case n.Rearrange():
                return self._rearranged(expr, self._array(expr.value), shape)
            case n.Concatenate():
                return self._concatenated(list(map(self._array, expr.values)), expr.axis, shape)
            case n.Reduce() | n.Take() | n.CumulativeSum():
                return self._along_axes(expr, self._array(expr.value))
            case n.Apply("matmul", (left, right)):
                return self._product(self._array(left), self._array(right), shape, dtype)
        op, args = expr.op, list(map(self._array, expr.args))
        return self._operation(
            op, shape, lambda i: terms.apply(op, *(a.broadcast(i) for a in args))
        )

    def _index(self, shape: Shape) -> list[AffineIndex]:
        """Return an index with a new axis for each dimension that is longer than 1."""
        names = iter(AXIS_NAMES[-sum(size > 1 for size in shape) :])
        return [
            AffineIndex.along(Axis(False, next(names), size)) if size > 1 else _FIRST
            for size in shape
        ]

    def _loaded(self, name: str, shape: Shape, dtype: n.Scalar) -> TermArray:
        return TermArray(
            shape, lambda i: self.terms.load(TensorSlice(name, shape, tuple(i)), dtype)
        )

    def _stored(self, wish: str, target: Index, value: Term, *, is_users: bool = True) -> TermArray:
        """Add an operation that computes a new tensor, which has no dimension of size 1."""
        wish = f"{self.variable}_{wish}" if self.variable else wish
        self.taken.add(name := fresh_identifier(wish, self.taken))
        shape = tuple(index.bounds[1] + 1 for index in target)
        value = self.terms.cast(value, WEAK.get(value.dtype, value.dtype))
        kept, held = _without_ones(target, shape)
        parts = (name,) if is_users else ()
        self.ops.append(TensorOp(TensorSlice(name, held, kept), value, parts, self.terms.source))
        at = len(self.ops) - 1

        def element(index: Index) -> Term:
            tensor = self._loaded(self.ops[at].name, held, value.dtype)
            return tensor.at(_without_ones(index, shape)[0])

        return TermArray(shape, element)

    def _operation(self, name: str, shape: Shape, element: Callable[[Index], Term]) -> TermArray:
        value = element(index := self._index(shape))
        if all(term.op not in ("load", "reduce") for term in use_counts([value])):
            return TermArray(shape, element)  # a rule of the indices, which is never worth storing
        return self._stored(name, index, value)

    def _part(self, ref: n.Ref) -> TermArray:
        array = self.arrays[ref.base]
        for axis, item in reversed(list(enumerate(ref.index))):
            span = item if isinstance(item, n.Slice) else n.Slice(item, 1)
            size = span.size or array.shape[axis]
            if isinstance(span.start, n.Const):
                first = int(span.start.number)
                array = _sliced(array, axis, range(first, first + size * span.step, span.step))
            elif span is item:
                message = "This slice starts at an index that is data. Index by an array instead."
                raise unsupported(message, at=self.terms.source)
            else:
                array = self._taken(array, self._array(span.start), axis)
                continue
            if span is not item:
                array = self._reshaped(array, array.shape[:axis] + array.shape[axis + 1 :])
        return array

    def _rearranged(self, expr: n.Rearrange, array: TermArray, shape: Shape) -> TermArray:
        numbers = expr.numbers
        if expr.op == "reshape":
            return self._reshaped(array, shape)
        if expr.op == "broadcast_to":
            return TermArray(shape, array.broadcast)
        if expr.op == "transpose":
            return TermArray(shape, lambda i: array.at([i[at] for at in np.argsort(numbers)]))
        if expr.op == "windows":
            at = numbers[0]
            return TermArray(
                shape, lambda i: array.at([*i[:at], i[at].plus(i[-1]), *i[at + 1 : -1]])
            )
        for axis, span in enumerate(spans(expr)):
            array = _sliced(array, axis, span)
        return array

    def _reshaped(self, array: TermArray, shape: Shape) -> TermArray:
        """Return an array in another shape. Dimensions are merged by copying, and split freely."""
        pairs = matching_axes(array.shape, shape)
        if any(sum(array.shape[axis] > 1 for axis in old) > 1 for old, _ in pairs):
            index = self._index(array.shape)
            target = [_flat(index, array.shape, old) for old, _ in pairs]
            merged = self._stored("reshape", target, array.at(index), is_users=False)
            return TermArray(shape, lambda i: merged.at([_flat(i, shape, new) for _, new in pairs]))

        def element(index: Index) -> Term:
            return array.at(
                [
                    _flat(index, shape, new) if array.shape[axis] > 1 else _FIRST
                    for old, new in pairs
                    for axis in old
                ]
            )

        return TermArray(shape, element)

    def _concatenated(self, parts: list[TermArray], axis: int, shape: Shape) -> TermArray:
        """Return arrays joined along an axis. Parts of one size are told apart by a new axis."""
        sizes = [part.shape[axis] for part in parts]
        if len(set(sizes)) == 1 and sizes[0] > 1:
            index = self._index(parts[0].shape)
            which = fresh_axis(len(parts), _axes_of(index), "part")
            choices = [
                (part.at(index), AffineIndex(-number, ((which, 1),)), 1)
                for number, part in enumerate(parts)
            ]
            index[axis] = digits([which, *_axes_of([index[axis]])])
        else:
            index = self._index(shape)
            starts = itertools.accumulate(sizes[:-1], initial=0)
            places = [index[axis].plus(AffineIndex(start), -1) for start in starts]
            choices = [
                (part.at([*index[:axis], place, *index[axis + 1 :]]), place, size)
                for part, place, size in zip(parts, places, sizes, strict=True)
            ]
        # The commonest value needs no test. It is often a constant, or an array's old elements.
        values = [value for value, _, _ in choices]
        result = usual = max(values, key=lambda value: (values.count(value), value.op == "const"))
        for value, place, size in choices:
            result = result if value is usual else self.terms.guarded(value, place, size, result)
        return self._stored("concatenate", index, result)

    def _along_axes(self, expr: n.Reduce | n.Take | n.CumulativeSum, array: TermArray) -> TermArray:
        terms, (shape, dtype) = self.terms, self.facts.type_of(expr)
        if isinstance(expr, n.Take):
            return self._taken(array, self._array(expr.indices), expr.axis)
        if isinstance(expr, n.CumulativeSum):
            value = array.at(index := self._index(shape))
            along = index[expr.axis].axis
            return self._stored(
                "cumsum", index, terms.scan("cumsum", value, along) if along else value
            )

        def reduced(index: Index) -> Term:
            full, bound = list(index), list[Axis]()
            for at in expr.axes:
                bound.append(fresh_axis(array.shape[at], bound))
                full.insert(at, AffineIndex.along(bound[-1]) if array.shape[at] > 1 else _FIRST)
            is_short = expr.op == "sum" and dtype in SHORT_FLOATS
            total = terms.cast(array.at(full), "float32" if is_short else dtype)
            for axis in (each for each in reversed(bound) if each.size > 1):
                total = terms.reduce(FOLDS[expr.op], total, axis)
            return terms.cast(total, dtype)

        return self._operation(expr.op, shape, reduced)

    def _taken(self, array: TermArray, indices: TermArray, axis: int) -> TermArray:
        stop, bound = axis + len(indices.shape), fresh_axis(array.shape[axis], ())

        def element(index: Index) -> Term:
            value = array.at([*index[:axis], AffineIndex.along(bound), *index[stop:]])
            return self.terms.take(value, indices.at(index[axis:stop]), bound)

        shape = (*array.shape[:axis], *indices.shape, *array.shape[axis + 1 :])
        return self._operation("take", shape, element)

    def _product(
        self, left: TermArray, right: TermArray, shape: Shape, dtype: n.Scalar
    ) -> TermArray:
        terms, inner = self.terms, fresh_axis(left.shape[-1], ())
        k, wide = AffineIndex.along(inner), WIDER.get(dtype, dtype)
        batch = max(len(left.shape[:-2]), len(right.shape[:-2]))
        columns = batch + len(left.shape[-2:-1])  # where they begin in the result's index

        def element(index: Index) -> Term:
            a = left.broadcast([*index[:columns], k])
            b = right.broadcast([*index[:batch], k, *index[columns:]])
            a, b = (terms.cast(terms.cast(each, dtype), wide) for each in (a, b))
            return terms.cast(terms.reduce("add", terms.apply("multiply", a, b), inner), dtype)

        return self._operation("matmul", shape, element)

    def _constant(self, table: n.Table) -> TermArray:
        if table not in self.tables:
            self.taken.add(name := fresh_identifier("table", self.taken))
            self.tables[table] = name
        return self._loaded(self.tables[table], table.shape, table.dtype)


def _sliced(array: TermArray, axis: int, span: range) -> TermArray:
    def element(index: Index) -> Term:
        moved = AffineIndex(span.start).plus(index[axis], span.step)
        return array.at([*index[:axis], moved, *index[axis + 1 :]])

    return TermArray((*array.shape[:axis], len(span), *array.shape[axis + 1 :]), element)


def _flat(index: Index, shape: Shape, dimensions: range) -> AffineIndex:
    """Return an element's place among those of some adjacent dimensions."""
    total = _FIRST
    for at in dimensions:
        total = total.plus(index[at], math.prod(shape[at + 1 : dimensions.stop]))
    return total


def _without_ones(index: Index, shape: Shape) -> tuple[tuple[AffineIndex, ...], Shape]:
    """Return an index and a shape without the dimensions of size 1. A tensor needs one, though."""
    kept = tuple(each for each, size in zip(index, shape, strict=False) if size > 1)
    return kept or (_FIRST,), tuple(size for size in shape if size > 1) or (1,)


def _axes_of(index: Index) -> list[Axis]:
    return [axis for each in index for axis, _ in each.steps]
