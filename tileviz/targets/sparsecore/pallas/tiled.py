"""A blocked operation, as jax.numpy code on whole blocks.

The grid has the axes of the results, and then at most one axis of a reduction, whose totals build
up in scratch memory. A block holds every other axis whole.
"""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.loop_tree import operands_of
from tileviz.compiler.graph.model import Reduction, TensorOp, before_widening
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.printer import Text
from tileviz.ir.python_source import Code, Names, call, function, literal
from tileviz.ir.tensor import (
    AffineIndex,
    Axis,
    TensorSlice,
    Term,
    TermBuilder,
    use_counts,
)
from tileviz.targets.kernel_export import (
    axes_of,
    block_terms,
    called,
    flattened,
    gathered,
    named_if_needed,
    results_of,
    sliced,
    subscript,
)
from tileviz.targets.sparsecore import SPARSECORE
from tileviz.targets.sparsecore.pallas.body import (
    SEVERAL_AXES,
    PallasCall,
    PallasOperand,
    jnp_type,
    lacked,
    narrowed,
    number,
    operation,
    product,
    reduction,
    typed_number,
)

_TENSORCORE_SIDES = (128, 8)  # of a block's last axis, and the one before it


class _Array(NamedTuple):
    text: Text
    axes: tuple[Axis, ...]


def _loaded(ref: str, axes: tuple[Axis, ...]) -> _Array:
    return _Array(Text(f"{ref}[...]" if axes else f"{ref}[...][0]"), axes)


def tiled_call(blocking: Blocking, arrays: Mapping[str, str], names: Names) -> PallasCall:
    """Return a body for a subcore, or else one with the block shapes that the TensorCore takes."""
    op, rows = blocking.op, {name: names(name) for name in blocking.op.gathers}
    gathers = [f"{rows[k]} = {gathered(each, arrays, 'jnp')}" for k, each in op.gathers.items()]
    arrays, sides = {**arrays, **rows}, _grid_sides(blocking)
    trial = _Body(op, sides, arrays, Names(names.taken))
    if (made := trial.call()).lacks:
        for axes in map(axes_of, (*trial.inputs, *trial.outputs)):
            for axis, least in zip(axes[::-1], _TENSORCORE_SIDES, strict=False):
                if axis in sides:
                    sides[axis] = min(max(least, 2 ** (sides[axis] - 1).bit_length()), axis.size)
        made = _Body(op, sides, arrays, Names(names.taken)).call()._replace(lacks=made.lacks)
    return made._replace(gathers=gathers)


def _grid_sides(blocking: Blocking) -> dict[Axis, int]:
    """Return a block's side along each axis of the grid."""
    op = blocking.op
    whole = {term.detail if term.op == "cumsum" else term.bound_axis for term in op.terms}
    parallel = [axis for axis in op.axes if not (axis in whole or axis.is_inner)]
    sides = {split.axis: split.tile for split in blocking.splits if split.axis in parallel}
    ordered = (s for s in blocking.splits if s.trips > 1 and _can_stream(op, s.axis))
    last = max(ordered, key=lambda split: split.trips, default=None)
    return sides | ({last.axis: last.tile} if last else {})


def _totals(op: TensorOp, axes: Iterable[Axis]) -> list[Term]:
    """Return the reductions along some axes that are not a part of another."""
    found = block_terms(op)
    return [t for t, each in op.reductions.items() if t in found and {*axes} & {*each.axes}]


def _can_stream(op: TensorOp, axis: Axis) -> bool:
    """Return whether the reductions along an axis can be done in one pass over its blocks."""
    totals = _totals(op, [axis])
    behind = use_counts(operand for total in totals for operand in operands_of(op, total))
    return (
        axis not in op.axes
        and all(total.op == "reduce" for total in totals)
        and not any(t.bound_axis == axis or (t.op, t.detail) == ("cumsum", axis) for t in behind)
    )


class _Body:
    def __init__(
        self, op: TensorOp, sides: Mapping[Axis, int], arrays: Mapping[str, str], names: Names
    ) -> None:
        self.op, self.sides, self.arrays, self.names = op, dict(sides), arrays, names
        self.terms, self.results = TermBuilder(has_float64=True), results_of(op)
        self.streamed = [axis for axis in sides if axis not in op.axes]
        self.indices = {axis: names(axis.name) for axis in self.sides}
        self.inputs = {view: self._operand(view, is_output=False) for view in op.loads}
        self.outputs = {view: self._operand(view, is_output=True) for view in self.results}
        self.lines: list[str] = []
        self.known: dict[Term, _Array] = {}
        self.counters: set[Axis] = set()
        self.lacks: list[str] = []
        self.scratch: dict[str, Code] = {}
        self._starts: list[str] = []
        self._scales: dict[Term, _Array] = {}  # by which a running maximum last shrank its sums
        self._bytes = 0  # that a subcore holds

    def call(self) -> PallasCall:
        work = self._accumulated() if self.streamed else []
        for view, term in self.results.items():
            axes = self._seen(view.axes)
            value = self._array(term, is_root=True)
            text = typed_number(term) if term.op == "const" else self._along(value, axes)
            if len(value.axes) < max(len(axes), 1):
                text = called("jnp.broadcast_to", text, f"{self.outputs[view].ref}.shape")
            self.lines.append(f"{self.outputs[view].ref}[...] = {text}")
        for axis in self.streamed:
            work += ["", *self._on_trip(axis, self._count(axis) - 1, "finish", self.lines)]
        ids = [
            f"{name} = pl.program_id({at})"
            for at, (axis, name) in enumerate(self.indices.items())
            if axis in self.counters
        ]
        grid = {name: self._count(axis) for axis, name in self.indices.items()} or {"_": 1}
        operands = list(self.inputs.values()), list(self.outputs.values())
        body, lacks = [*ids, *(work or self.lines)], self.lacks + self._lacking_memory()
        return PallasCall(grid, bool(self.streamed), *operands, self.scratch, body, lacks)

    def _lacking_memory(self) -> list[str]:
        """Return what a subcore cannot hold of the blocks, each of which Pallas keeps twice."""
        dtypes = {t.detail: t.dtype for t in self.op.terms if t.op in ("load", "store")}
        need = self._bytes + sum(
            2 * math.prod(operand.sides) * numpy_dtype(dtypes.get(view, "int32")).itemsize
            for view, operand in (*self.inputs.items(), *self.outputs.items())
        )
        lacks = ["a tensor of bools"] if "bool" in dtypes.values() else []
        return lacks + ([f"blocks of {need:,} bytes"] if need > SPARSECORE.rule.memory else [])

    def _accumulated(self) -> list[Code]:
        """Return the lines that add a trip to the totals."""
        totals = {}
        for term in _totals(self.op, self.streamed):
            each, part = self.op.reductions[term], self._reduced(term)
            op = "add" if each.op == "matmul" else each.op
            neutral = number(self.terms.initial(op, narrowed(term.dtype)))
            ref = self._declare("total_ref", part.axes, neutral, term)
            if scale := each.running_max and self._scales.get(each.running_max):
                self.lines.append(f"{ref}[...] *= {self._along(scale, part.axes)}")
            update = f"+= {part.text}" if op == "add" else f"= jnp.{op}({ref}[...], {part.text})"
            self.lines.append(f"{ref}[...] {update}")
            totals[term] = _loaded(ref, part.axes)
        work = ["", *self._on_trip(self.streamed[0], 0, "start", self._starts), "", *self.lines]
        self.lines, self.known = [], totals
        return work

    def _declare(self, wish: str, axes: tuple[Axis, ...], first: object, term: Term) -> str:
        """Return the name of new scratch memory, which the first trip fills."""
        ref, shape, dtype = self.names(wish), self._shape(axes) or (1,), jnp_type(term.dtype)
        self.scratch[ref] = call("pltpu.VMEM", literal(shape), dtype)
        self._starts.append(f"{ref}[...] = jnp.full({shape}, {first}, {dtype})")
        self._bytes += math.prod(shape) * numpy_dtype(narrowed(term.dtype)).itemsize
        return ref

    def _running_max(self, term: Term) -> _Array:
        part = self._reduced(term)
        if term.detail not in self.streamed:
            return part
        # Not -inf, which would give NaN where all the scores of a first block are -inf.
        ref = self._declare(
            "largest_ref", part.axes, f"jnp.finfo({jnp_type(term.dtype)}).min", term
        )
        before, largest, scale = (
            _loaded(ref, part.axes).text,
            *map(self.names, ("largest", "scale")),
        )
        self.lines += [
            f"{largest} = jnp.maximum({before}, {part.text})",
            f"{scale} = jnp.exp({before} - {largest})",
            f"{ref}[...] = {largest if part.axes else f'jnp.full(1, {largest})'}",
        ]
        self._scales[term] = part._replace(text=Text(scale))
        return part._replace(text=Text(largest))

    def _on_trip(self, axis: Axis, trip: int, name: str, lines: list[str]) -> list[Code]:
        self.counters.add(axis)
        return [f"@pl.when({self.indices[axis]} == {trip})", *function(self.names(name), [], lines)]

    def _count(self, axis: Axis) -> int:
        return -(-axis.size // self.sides[axis])

    def _shape(self, axes: Iterable[Axis]) -> tuple[int, ...]:
        return tuple(self.sides.get(axis, axis.size) for axis in axes)

    def _seen(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        return tuple(axis for axis in axes if self.sides.get(axis) != 1)

    def _ordered(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        """Return those of some axes that a block has, in the operation's order."""
        return self._seen(sorted({*axes}, key=self.op.all_axes.index))

    def _operand(self, view: TensorSlice, *, is_output: bool) -> PallasOperand:
        axes, ref = axes_of(view), self.names(f"{view.tensor}_ref")
        shape = tuple(axis.size for axis in axes)
        block = tuple(None if self.sides.get(a) == 1 else self.sides.get(a, a.size) for a in axes)
        index = tuple(self.indices.get(axis, "0") for axis in axes)
        reshaping = ""
        if is_output and (flat := flattened(view)):
            array, reshaping = subscript(flat), _reshaping(view, flat)
        else:
            array = sliced(self.arrays[view.tensor], "jnp", view)
        if is_widened := not self._seen(axes):  # a block has at least one side
            array += "" if is_output else "[..., None]"
            shape, block, index = (*shape, 1), (*block, 1), (*index, "0")
        return PallasOperand(view.tensor, ref, shape, block, index, array, is_widened, reshaping)

    def _array(self, term: Term, *, is_root: bool = False) -> _Array:
        if term not in self.known:
            text, axes = self._computed(term)
            is_shared = self.op.terms.get(term, 0) > 1 and term.op != "const"
            if is_shared or not is_root:
                text = named_if_needed(text, self.lines, self.names, is_shared=is_shared)
            self.known[term] = _Array(text, axes)
        return self.known[term]

    def _computed(self, term: Term) -> _Array:
        match term.op:
            case "const":
                return _Array(number(term), ())
            case "index":
                return self._index(term.detail)
            case "load":
                return _loaded(self.inputs[term.detail].ref, self._seen(axes_of(term.detail)))
            case "reduce":
                return self._reduced(term)
            case "running_max":
                return self._running_max(term)
            case "take":
                return self._taken(term)
            case "cumsum":
                return self._scanned(term)
        self.lacks += lacked(term)
        args = [self._array(arg) for arg in term.args]
        axes = max((arg.axes for arg in args), key=len)
        if len(axes) < len(every := self._ordered(a for arg in args for a in arg.axes)):
            axes = every
        return _Array(operation(term, [self._along(arg, axes) for arg in args]), axes)

    def _along(self, array: _Array, axes: tuple[Axis, ...]) -> Text:
        """Return an array transposed and given new axes, to broadcast against one with `axes`."""
        order, text = [array.axes.index(axis) for axis in axes if axis in array.axes], array.text
        if order != sorted(order):
            self.lacks.append("a transpose")
            text = Text(text.within() + (".T" if len(order) == 2 else f".transpose{tuple(order)}"))
        items = [":" if axis in array.axes else "None" for axis in axes]
        items = items[items.index(":") :] if array.axes else []
        return Text(f"{text.within()}[{', '.join(items)}]") if "None" in items else text

    def _index(self, axis: Axis) -> _Array:
        """Return a block's indices. They are an input, as a subcore counts only to 8."""
        if (side := self.sides.get(axis, axis.size)) == 1:
            self.counters.add(axis)
            return _Array(Text(self.indices[axis]), ())
        count, ref = axis.size + -axis.size % side, self.names(f"{axis.name}_ref")
        index, array = self.indices.get(axis, "0"), f"jnp.arange({count})"
        made = PallasOperand("", ref, (count,), (side,), (index,), array)
        return _loaded(
            self.inputs.setdefault(TensorSlice("", (), (AffineIndex.along(axis),)), made).ref,
            (axis,),
        )

    def _scanned(self, term: Term) -> _Array:
        self.lacks.append("jnp.cumsum")
        array, axes = self._array(term.args[0]), self._ordered(term.axes)
        text = self._along(array, axes)
        if len(array.axes) < len(axes):
            text = called("jnp.broadcast_to", text, self._shape(axes))
        at, dtype = axes.index(term.detail), jnp_type(term.dtype)
        return _Array(called("jnp.cumsum", text, f"axis={at}", f"dtype={dtype}"), axes)

    def _taken(self, term: Term) -> _Array:
        self.lacks.append("an index that is data")
        table, index = map(self._array, term.args)
        axis, axes = term.detail[1], self._ordered(term.axes)
        # The index may itself run along the axis that it chooses from.
        rows = axis._replace(name="")
        table = table._replace(axes=tuple(rows if each == axis else each for each in table.axes))
        table_text, index_text = (
            called("jnp.array", self._along(each, (*axes, rows)), f"ndmin={len(axes) + 1}")
            for each in (table, index)
        )
        taken = called("jnp.take_along_axis", table_text, f"{index_text}.astype(jnp.int32)", -1)
        return _Array(Text(f"{taken}[..., 0]"), axes)

    def _reduced(self, term: Term) -> _Array:
        """Return a reduction of the present blocks."""
        each = self.op.reductions.get(term) or Reduction("maximum", (term.detail,), term.args)
        terms, op = self.terms, "add" if each.op == "matmul" else each.op
        terms.source = term.source
        if each.running_max:
            self._array(each.running_max)
        operands = [self._masked(terms.cast(t, term.dtype), op, each.axes) for t in each.operands]
        if each.op == "matmul" and term.dtype == "float32":
            left, right = ({*self._seen(operand.axes)} for operand in operands)
            if left - right and right - left and self._seen(each.axes):
                return self._product(self._array(operands[0]), self._array(operands[1]), each.axes)
        text, axes = self._array(
            functools.reduce(functools.partial(terms.apply, "multiply"), operands)
        )
        if not (removed := tuple(at for at, axis in enumerate(axes) if axis in each.axes)):
            return _Array(text, axes)
        if len(axes) > 1:
            self.lacks.append(SEVERAL_AXES)
        kept = tuple(axis for axis in axes if axis not in each.axes)
        return _Array(reduction(term, op, text, removed if removed[1:] else removed[0]), kept)

    def _product(self, left: _Array, right: _Array, summed: tuple[Axis, ...]) -> _Array:
        """Return a product of matrices, into each of whose sides several axes may be joined."""
        self.lacks.append("a matrix product")
        ones, others, inner = {*left.axes}, {*right.axes}, self._seen(summed)
        if self._ordered(ones ^ others)[-1] in ones:
            left, right, ones, others = right, left, others, ones
        rows, columns = self._ordered(ones - others), self._ordered(others - ones)
        batch = [each] if (each := self._ordered(ones & others - {*inner})) else []

        def matrix(array: _Array, *sides: tuple[Axis, ...]) -> Text:
            text = self._along(array, axes := sum(sides, ()))
            shape = tuple(math.prod(self._shape(side)) for side in sides)
            return called(f"{text.within()}.reshape", *shape) if axes[len(sides) :] else text

        text = product(matrix(left, *batch, rows, inner), matrix(right, *batch, inner, columns))
        if len(axes := sum((*batch, rows, columns), ())) > 2 + len(batch):
            text = called(f"{text}.reshape", *self._shape(axes))
        return _Array(text, axes)

    def _masked(self, term: Term, op: str, axes: Iterable[Axis]) -> Term:
        """Return a term whose padding along some axes leaves a reduction unchanged."""
        terms = self.terms
        for axis in (each for each in axes if each.size % self.sides.get(each, 1)):
            # The host pads every block with zeros.
            if op != "add" or before_widening(term).op != "load":
                neutral = terms.cast(terms.initial(op, narrowed(term.dtype)), term.dtype)
                term = terms.apply("where", terms.inside(axis), term, neutral)
        return term


def _reshaping(view: TensorSlice, flat: TensorSlice) -> str:
    """Return Python that joins the digits of a result's dimensions, and cuts off any overhang."""
    text = "" if flat == view else f".reshape({tuple(axis.size for axis in flat.axes)})"
    sizes = (size for index, size in zip(view.ranges, view.shape, strict=True) if index.steps)
    is_longer = any(map(any, view.overhangs))
    return text + (f"[{', '.join(f':{size}' for size in sizes)}]" if is_longer else "")
