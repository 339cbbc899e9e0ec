"""Writes a tiled operation as a Program that copies blocks, and computes on whole blocks.

    for core in tv.grid(16):
        for k in tv.range(8):
            tv.copy(a[...], a_block); tv.copy(b[...], b_block)
            total += a_block @ b_block
        out_block[:] = total
        tv.copy(out_block, out[...])

A copy reads 0 outside its tensor, and writes nothing there.
"""

import itertools
import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import Box, Loop, Step, boxes_of, operands_of
from tileviz.compiler.graph.model import Reduction, TensorOp, before_widening
from tileviz.compiler.nests import Typed, apply, counting
from tileviz.ir import nodes as n
from tileviz.ir.affine import ZERO, Linear, expression
from tileviz.ir.arrays import sliced
from tileviz.ir.constants import const_of, neutral_element
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.ops import FOLDS, numpy_dtype, reduced_dtype
from tileviz.ir.simplify import renumber
from tileviz.ir.tensor import AffineIndex, Axis, Term, is_zero_outside
from tileviz.ir.verify import depth
from tileviz.layout import ArrayType, Shape, as_dtype

_REDUCTIONS = {fold: name for name, fold in FOLDS.items()}
_DEEPEST_EXPRESSION = 12


class BlockProgram(NamedTuple):
    """A Program whose body is a grid with one step for each core."""

    typed: Typed
    tensors: dict[str, str]  # the tensor of each parameter that is one
    blocks: dict[str, Movement]  # by the buffer that it goes through. Other buffers hold sums.


class _Value(NamedTuple):
    """The block of a term. It has a dimension for each of `axes`; tiles of 1 need none."""

    expr: n.Expr
    axes: tuple[Axis, ...] = ()


def block_program(blocking: Blocking) -> BlockProgram:
    """Return the Program of a tiled operation."""
    writer, op = _Writer(blocking), blocking.op
    cores = counting(0, blocking.cores, op.source, "core", parallel=True)
    body = renumber((replace(cores, body=writer.loop(blocking.tree)),))
    tensors = {param: name for name, param in writer.tensors.items()}
    params = (n.Param(name, "tensor" if name in tensors else "buffer") for name in writer.types)
    program = n.Program(fresh_identifier(op.name, ()), tuple(params), body)
    return BlockProgram(Typed(program, tuple(writer.types.values())), tensors, writer.blocks)


def held_terms(op: TensorOp, tree: Loop) -> set[Term]:
    """Return the terms whose blocks are kept in memory, and are not part of a larger expression."""
    uses, held = Counter[Term](), set[Term]()
    where: dict[Term, tuple[Axis, ...]] = {}
    for step, loops in tree.steps():
        if step.kind in ("compute", "update", "write"):
            operands = (step.term,) if step.box else operands_of(op, step.term)
            is_product = step.term in op.reductions and op.reductions[step.term].op == "matmul"
            uses.update(operands)
            held.update(each for each in operands if where[each] != loops or is_product)
            held.update(each for each in operands if _is_recomputed(each, step.term))
            held.update([step.term] if step.term in op.reductions else [])
            where[step.term] = loops
        elif step.kind == "start":
            where[step.term] = loops
    held.update(term for term, count in uses.items() if count > 1)
    return {term for term in held if term.op not in ("load", "const")}


def _is_recomputed(operand: Term, term: Term) -> bool:
    """Return whether a term broadcasts an operand that takes arithmetic, such as a row's scale."""
    computed = before_widening(operand)
    return operand.axes < term.axes and any(arg.op != "index" for arg in computed.args)


class _Writer:
    def __init__(self, blocking: Blocking) -> None:
        self.blocking, self.op = blocking, blocking.op
        self.types: dict[str, ArrayType] = {}  # by parameter
        self.tensors: dict[str, str] = {}  # the parameter of each tensor
        self.blocks: dict[str, Movement] = {}
        self.values = ChainMap[Term | Box, _Value]()
        self.trips: dict[Axis, int] = {}  # the variable of each open loop
        self.block: list[n.Stmt] = []
        self._held = held_terms(blocking.op, blocking.tree)
        self._movements = iter(blocking.movements)
        self._scales: dict[Term, _Value] = {}  # by which a running maximum last shrank its sums
        self._variables = itertools.count(1)
        self._source = self.op.source

    def loop(self, loop: Loop) -> n.Block:
        outer = self.block, self.values, dict(self.trips)
        self.block, self.values, var = [], self.values.new_child(), next(self._variables)
        self.trips |= {loop.axis: var} if loop.axis else {}
        for item in loop.body:
            if isinstance(item, Loop):
                self.block += self.loop(item)
            else:
                self._source = item.term.source if item.term.source.file else self.op.source
                getattr(self, f"_{item.kind}")(item)
        body = tuple(self.block)
        self.block, self.values, self.trips = outer
        if not loop.axis:
            return body
        trips = self.blocking.by_axis[loop.axis].trips
        return (replace(counting(var, trips, self.op.source, loop.axis.name), body=body),)

    # Statements

    def _add(self, statement: n.Stmt) -> None:
        self.block.append(replace(statement, source=self._source))

    def _let(self, value: _Value) -> _Value:
        self._add(n.Let(var := next(self._variables), value.expr))
        return value._replace(expr=n.Var(var))

    def _declare(self, wish: str, type: ArrayType) -> str:
        self.types[name := fresh_identifier(wish, self.types)] = type
        return name

    def _copy(self, box: Box) -> n.Copy:
        """Declare the buffer of the next movement, and return its copy."""
        movement, (name, shape, ranges) = next(self._movements), box.part
        if name not in self.tensors:
            self.tensors[name] = self._declare(name, ArrayType(shape, movement.type.dtype))
        self.blocks[buffer := self._declare(f"{name}_block", movement.type)] = movement
        return n.Copy(
            "read" if movement.is_read else "write",
            self.tensors[name],
            n.Ref(buffer),
            tuple(expression(self._corner(index)) for index in ranges),
            tuple((0, size) for size in shape),
            shape=movement.type.shape,
        )

    def _read(self, step: Step) -> None:
        assert step.box
        self._add(copy := self._copy(step.box))
        self.values[step.box] = _Value(copy.local)

    def _write(self, step: Step) -> None:
        assert step.box
        copy, axes = self._copy(step.box), self._tiled(self.op.axes)
        value = self.values[step.term]
        expr = self._aligned(value, axes)
        if copy.shape and copy.shape[len(copy.shape) - len(axes) :] != self._shape(axes):
            expr = _reshaped(self._filled(value, axes), self._shape(axes), copy.shape)
        self._add(n.Store(copy.local, expr))
        self._add(copy)

    def _compute(self, step: Step) -> None:
        value = self._value(step.term)
        is_held = step.term in self._held or depth(value.expr) > _DEEPEST_EXPRESSION
        self.values[step.term] = self._let(value) if is_held else value

    def _start(self, step: Step) -> None:
        term = step.term
        if term.op == "running_max":
            axes = self._tiled(term.axes - {term.detail})
            # Not -inf, which would give NaN where all the scores of a first tile are -inf.
            first = const_of(
                np.nextafter(*np.array([-np.inf, 0], numpy_dtype(term.dtype))), term.dtype
            )
        else:
            axes, op = self._result_axes(term), self.op.reductions[term].op
            first = (
                neutral_element(op, term.dtype)
                if op in ("maximum", "minimum")
                else const_of(0, term.dtype)
            )
        type = ArrayType(self._shape(axes) or (1,), as_dtype(term.dtype))
        name = self._declare("largest" if term.op == "running_max" else "total", type)
        self.values[term] = total = _Value(n.Ref(name, () if axes else (n.Const(0),)), axes)
        self._store(total, first)

    def _update(self, step: Step) -> None:
        term, total = step.term, self.values[step.term]
        if term.op == "running_max":
            largest = self._combined("maximum", total, self._value(term))
            self._scales[term] = self._let(self._scale(total, largest := self._let(largest)))
            self._store(total, self._aligned(largest, total.axes))
            return
        reduction = self.op.reductions[term]
        if reduction.op == "take":
            self._store(total, self._aligned(self._taken(term, total), total.axes))
            return
        if reduction.running_max:
            scale = self._scales[reduction.running_max]
            if reduction.running_max.dtype != term.dtype:
                scale = scale._replace(expr=n.Cast(scale.expr, term.dtype))
            self._store(total, self._aligned(self._combined("multiply", total, scale), total.axes))
        op = "add" if reduction.op == "matmul" else reduction.op
        self._store(total, apply(op, total.expr, self._aligned(self._value(term), total.axes)))

    def _scale(self, before: _Value, after: _Value) -> _Value:
        return self._combined("exp", self._combined("subtract", before, after))

    def _store(self, target: _Value, expr: n.Expr) -> None:
        assert isinstance(target.expr, n.Ref)
        self._add(n.Store(target.expr, expr))

    # Indices

    def _origin(self, axis: Axis) -> Linear:
        """Return the first index of the present tile of an axis."""
        split, spread = self.blocking.by_axis[axis], self.blocking.spread
        terms: dict[n.Expr, int] = {}
        if axis in self.trips:
            terms[n.Var(self.trips[axis])] = split.tile * split.cores
        if split in spread:
            at = spread.index(split)
            digit: n.Expr = n.Var(0)
            if later := spread[at + 1 :]:
                digit = apply("floor_divide", digit, math.prod(each.cores for each in later))
            terms[apply("remainder", digit, split.cores) if at else digit] = split.tile
        return Linear(0, terms)

    def _corner(self, index: AffineIndex) -> Linear:
        """Return the least value of an index in the present tiles."""
        corner = ZERO.plus(Linear(index.start, {}))
        for axis, step in index.steps:
            last = Linear(self._tile(axis) - 1 if step < 0 else 0, {})
            corner = corner.plus(self._origin(axis).plus(last), step)
        return corner

    def _tile(self, axis: Axis) -> int:
        return self.blocking.by_axis[axis].tile

    def _shape(self, axes: Iterable[Axis]) -> Shape:
        return tuple(map(self._tile, axes))

    def _tiled(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        """Return those of some axes that a block has a dimension for, in the operation's order."""
        chosen = set(axes)
        return tuple(a for a in self.op.all_axes if a in chosen and self._tile(a) > 1)

    # Blocks

    def _value(self, term: Term) -> _Value:
        """Return a term's block. That of a reduction covers the present tiles alone."""
        if term.op == "const":
            return _Value(const_of(term.detail, term.dtype))
        if term.op == "index":
            return self._position(term.detail)
        if term.op == "load":
            return self._view(term)
        if term.op == "take":
            return self._taken(term)
        if reduction := self.op.reductions.get(term):
            return self._reduced(reduction, term.dtype)
        first, *rest = (self.values[arg] for arg in term.args)
        if term.op == "running_max":
            return self._reduced(Reduction("maximum", (term.detail,), term.args), term.dtype)
        if term.op == "cumsum":
            axes = self._tiled(term.axes)
            return _Value(n.CumulativeSum(self._filled(first, axes), axes.index(term.detail)), axes)
        if term.op == "cast":
            is_done = term.args[0].op == "index" and term.dtype == "int32"
            return first if is_done else first._replace(expr=n.Cast(first.expr, term.dtype))
        return self._combined(term.op, first, *rest)

    def _position(self, axis: Axis) -> _Value:
        origin = expression(self._origin(axis))
        if self._tile(axis) == 1:
            return _Value(n.Cast(origin, "int32"))
        within = n.Arange(self._tile(axis), "int32")
        return _Value(within if origin == n.Const(0) else apply("add", within, origin), (axis,))

    def _view(self, load: Term) -> _Value:
        """Return the elements of a load, from the block of its box."""
        box = boxes_of(self.op)[load]
        expr, shape = self.values[box].expr, list(self.blocking.shape_of(box))
        labels: list[list[Axis]] = []  # the axes that each dimension runs through
        spans: list[range] = []
        windows: list[tuple[int, Axis, int]] = []
        for at, (index, first) in enumerate(zip(load.detail.ranges, box.part.ranges, strict=True)):
            steps = [(axis, step) for axis, step in index.steps if self._tile(axis) > 1]
            start = index.start - first.start
            if not _are_digits([(self._tile(axis), step) for axis, step in steps]):
                windows += [(at, axis, step) for axis, step in steps[1:]]
                steps = steps[:1]
            count = math.prod(self._tile(axis) for axis, _ in steps)
            step = steps[-1][1] if steps else 1
            spans.append(
                range(start, start + count * abs(step), abs(step))[:: 1 if step > 0 else -1]
            )
            labels.append([axis for axis, _ in steps])
        for at, axis, step in windows:
            side = (self._tile(axis) - 1) * abs(step) + 1
            expr = n.Rearrange("windows", expr, (at, side))
            shape[at] -= side - 1
            shape.append(side)
            spans.append(range(0, side, abs(step))[:: 1 if step > 0 else -1])
            labels.append([axis])
        if spans != list(map(range, shape)):
            expr = sliced(expr, spans)
        axes = tuple(itertools.chain(*labels))
        return _Value(_reshaped(expr, tuple(map(len, spans)), self._shape(axes)), axes)

    def _aligned(self, value: _Value, axes: Sequence[Axis]) -> n.Expr:
        """Return a block so arranged that it broadcasts against one with `axes`."""
        own = [axis for axis in axes if axis in value.axes]
        rest = itertools.dropwhile(lambda axis: axis not in own, axes)
        shape = tuple(self._tile(axis) if axis in own else 1 for axis in rest)
        return _reshaped(_transposed(value, own), self._shape(own), shape)

    def _filled(self, value: _Value, axes: Sequence[Axis]) -> n.Expr:
        """Return a block with exactly `axes`."""
        expr = self._aligned(value, axes)
        is_full = len(value.axes) == len(axes)
        return expr if is_full else n.Rearrange("broadcast_to", expr, self._shape(axes))

    def _combined(self, op: str, *values: _Value) -> _Value:
        """Return an elementwise operation, in the arrangement of its largest operand."""
        axes = max((value.axes for value in values), key=len)
        if len(every := self._tiled(a for value in values for a in value.axes)) > len(axes):
            axes = every
        return _Value(n.Apply(op, tuple(self._aligned(value, axes) for value in values)), axes)

    def _masked(self, term: Term, axes: Iterable[Axis], neutral: n.Const) -> _Value:
        """Return a term's block, with a neutral value in the padding past the ends of some axes."""
        value = self.values[term]
        for axis in (each for each in axes if self.blocking.by_axis[each].padded > each.size):
            if neutral.number or not is_zero_outside(term, AffineIndex.along(axis), axis.size):
                size = _Value(n.Const(axis.size, "int32"))  # a plain int would compare in int64
                inside = self._combined("less", self._position(axis), size)
                value = self._combined("where", inside, value, _Value(neutral))
        return value

    def _reduced(self, reduction: Reduction, dtype: n.Scalar) -> _Value:
        if reduction.op == "matmul":
            return self._product(reduction, dtype)
        (term,), op = reduction.operands, _REDUCTIONS[reduction.op]
        value = self._masked(term, reduction.axes, neutral_element(reduction.op, dtype))
        axes = (*value.axes, *(a for a in self._tiled(reduction.axes) if a not in value.axes))
        expr = self._filled(value, axes)
        if removed := tuple(at for at, axis in enumerate(axes) if axis in reduction.axes):
            expr = n.Reduce(op, expr, removed)  # type: ignore[arg-type]
            expr = expr if reduced_dtype(op, dtype) == dtype else n.Cast(expr, dtype)
        return _Value(expr, tuple(axis for axis in axes if axis not in reduction.axes))

    def _sides(self, product: Reduction) -> tuple[list[Term], list[tuple[Axis, ...]]]:
        """Return a product's left and right factors, and its batch, row and column axes."""
        one, other = product.operands
        own = [self._tiled(a.axes - b.axes) for a, b in ((one, other), (other, one))]
        batch = self._tiled(one.axes & other.axes - {*product.axes})
        last = self._tiled((*own[0], *own[1]))[-1:]
        is_turned = bool(last) and last[0] in own[0] and bool(own[1])
        return ([other, one], [batch, *own[::-1]]) if is_turned else ([one, other], [batch, *own])

    def _result_axes(self, term: Term) -> tuple[Axis, ...]:
        if (reduction := self.op.reductions[term]).op == "matmul":
            return tuple(itertools.chain(*self._sides(reduction)[1]))
        return self._tiled(term.axes)

    def _product(self, product: Reduction, dtype: n.Scalar) -> _Value:
        factors, (batch, rows, columns) = self._sides(product)
        inner = self._tiled(product.axes)
        matrices = []
        for term, (down, across) in zip(factors, ((rows, inner), (inner, columns)), strict=True):
            value = self._masked(term, product.axes, const_of(0, term.dtype))
            value = value if value is self.values[term] else self._let(value)
            axes = (*batch, *down, *across)
            shape = (*self._shape(batch), *(math.prod(self._shape(a)) for a in (down, across)))
            matrix = _reshaped(self._filled(value, axes), self._shape(axes), shape)
            matrices.append(matrix if term.dtype == dtype else n.Cast(matrix, dtype))
        axes = (*batch, *rows, *columns)
        shape = (*self._shape(batch), *(math.prod(self._shape(a)) for a in (rows, columns)))
        return _Value(_reshaped(apply("matmul", *matrices), shape, self._shape(axes)), axes)

    def _taken(self, term: Term, otherwise: _Value | None = None) -> _Value:
        """Return a `take`. Its value is `otherwise` where its index is in another tile."""
        (table, index), axis = term.args, term.detail[1]
        at = self._masked(index, index.axes, const_of(0, index.dtype))
        if index.is_within(0, axis.size - 1):
            at = at._replace(expr=n.Cast(at.expr, "int32"))
        else:  # this counts a negative index from the end, and stops a run at one outside the axis
            at = self._let(at._replace(expr=n.Take(n.Arange(axis.size, "int32"), at.expr, 0)))
        if otherwise:
            at = self._let(self._combined("subtract", at, _Value(expression(self._origin(axis)))))
            within = self._combined("maximum", at, _Value(n.Const(0)))
            within = self._let(
                self._combined("minimum", within, _Value(n.Const(self._tile(axis) - 1)))
            )
            taken = self._gathered(self.values[table], within, axis)
            return self._combined("where", self._combined("equal", at, within), taken, otherwise)
        return self._gathered(self.values[table], at, axis)

    def _gathered(self, table: _Value, at: _Value, axis: Axis) -> _Value:
        """Return a block at some indices of one axis. Axes that both have are indexed as well."""
        shared = [each for each in table.axes if each in at.axes]
        rest = [each for each in table.axes if each not in (axis, *shared)]
        rows = self._tile(axis)
        for each in reversed(shared):
            first = apply("multiply", n.Arange(self._tile(each), "int32"), rows)
            at, rows = self._combined("add", at, _Value(first, (each,))), rows * self._tile(each)
        axes = (*shared, *self._tiled([axis]), *rest)
        flat = _reshaped(self._filled(table, axes), self._shape(axes), (rows, *self._shape(rest)))
        return _Value(n.Take(flat, at.expr, 0), (*at.axes, *rest))


def _are_digits(dimensions: list[tuple[int, int]]) -> bool:
    """Return whether (size, step) dimensions count evenly, the first the slowest."""
    return all(outer == size * step for (_, outer), (size, step) in itertools.pairwise(dimensions))


def _transposed(value: _Value, axes: Sequence[Axis]) -> n.Expr:
    order = tuple(map(value.axes.index, axes))
    return value.expr if [*order] == sorted(order) else n.Rearrange("transpose", value.expr, order)


def _reshaped(expr: n.Expr, old: Shape, new: Shape) -> n.Expr:
    if old == new:
        return expr
    inner = expr.value if isinstance(expr, n.Rearrange) and expr.op == "reshape" else expr
    return n.Rearrange("reshape", inner, new)
