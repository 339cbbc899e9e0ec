"""A kernel that is written element by element, as jax.numpy code on whole blocks."""

from collections.abc import Mapping
from typing import NamedTuple

from tileviz.compiler import Tiling
from tileviz.compiler.raise_to_tensors import TensorProgram, raise_to_tensors
from tileviz.ir.printer import Text
from tileviz.ir.python_source import Code, Names, call, function, literal
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, use_counts
from tileviz.targets.kernel_export import called, named_if_needed, sliced, subscript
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


def tiled_call(tiling: Tiling, arrays: Mapping[str, str], names: Names) -> PallasCall:
    """Return a body for a subcore, or else one with the block shapes that the TensorCore takes."""
    blocks = raise_to_tensors(tiling.grid)
    sides = {axis: tiling.sides[var] for var, axis in blocks.axes.items()}
    trial = _Body(blocks, sides, tiling.trips or 0, arrays, Names(names.taken))
    if not (made := trial.call()).lacks:
        return made
    sides = dict(trial.sides)
    for axes in (each.axes for each in (*trial.inputs, *trial.outputs)):
        for axis, least in zip(axes[::-1], _TENSORCORE_SIDES, strict=False):
            if axis in sides:
                sides[axis] = max(least, 2 ** (sides[axis] - 1).bit_length())
    trips = max((sides.pop(axis) for axis in list(sides) if axis.is_inner), default=0)
    return _Body(blocks, sides, trips, arrays, names).call()._replace(lacks=made.lacks)


class _Body:
    def __init__(
        self,
        blocks: TensorProgram,
        sides: Mapping[Axis, int],
        trips: int,
        arrays: Mapping[str, str],
        names: Names,
    ) -> None:
        # An inner axis is held whole, unless its reductions can go `trips` elements at a time.
        self.blocks, self.arrays, self.names = blocks, arrays, names
        self.uses = use_counts(blocks.results.values())
        self.totals = self._streamed_folds(trips)
        self.sides = {**sides, **{fold.detail[1]: trips for fold in self.totals}}
        self.indices = {axis: names(axis.name) for axis in self.sides}
        self.inputs = {view: self._operand(view, is_output=False) for view in blocks.loads}
        self.outputs = {view: self._operand(view, is_output=True) for view in blocks.results}
        self.lines: list[str] = []
        self.known: dict[Term, _Array] = {}
        self.counters: set[Axis] = set()
        self.lacks: list[str] = []

    def call(self) -> PallasCall:
        scratch, work = self._accumulated() if self.totals else ({}, [])
        for view, term in self.blocks.results.items():
            axes = self._seen(view.axes)
            value = self._array(term, is_root=True)
            text = typed_number(term) if term.op == "const" else self._along(value, axes)
            if len(value.axes) < max(len(axes), 1):
                text = called("jnp.broadcast_to", text, f"{self.outputs[view].ref}.shape")
            self.lines.append(f"{self.outputs[view].ref}[...] = {text}")
        if self.totals:
            axis = self.totals[0].detail[1]
            work += ["", *self._on_trip(axis, self._count(axis) - 1, "finish", self.lines)]
        ids = [
            f"{name} = pl.program_id({at})"
            for at, (axis, name) in enumerate(self.indices.items())
            if axis in self.counters
        ]
        grid = {name: self._count(axis) for axis, name in self.indices.items()} or {"_": 1}
        inputs, outputs = list(self.inputs.values()), list(self.outputs.values())
        return PallasCall(
            grid,
            bool(self.totals),
            inputs,
            outputs,
            scratch,
            [*ids, *(work or self.lines)],
            self.lacks,
        )

    def _streamed_folds(self, trips: int) -> list[Term]:
        """Return the reductions, if all run along one long axis and none needs another."""
        folds = [term for term in self.uses if term.op == "reduce"]
        axes = self.blocks.inner_axes
        are_apart = all(term.op != "reduce" for fold in folds for term in use_counts(fold.args))
        is_written = any(axis.is_inner for view in self.blocks.results for axis in view.axes)
        is_long = len(axes) == 1 and 1 < trips < axes[0].size
        return folds if is_long and are_apart and not is_written else []

    def _accumulated(self) -> tuple[dict[str, Code], list[Code]]:
        """Return the scratch that holds the totals, and the lines that add a trip to them."""
        scratch: dict[str, Code] = {}
        starts, totals = [], {}
        for fold in self.totals:
            (op, axis), ref, part = fold.detail, self.names("total_ref"), self._fold(fold)
            shape = tuple(self.sides[each] for each in part.axes) or (1,)
            scratch[ref] = call("pltpu.VMEM", literal(shape), jnp_type(fold.dtype))
            neutral = number(self.blocks.terms.initial(op, narrowed(fold.dtype)))
            starts.append(f"{ref}[...] = jnp.full({shape}, {neutral}, {jnp_type(fold.dtype)})")
            update = f"+= {part.text}" if op == "add" else f"= jnp.{op}({ref}[...], {part.text})"
            self.lines.append(f"{ref}[...] {update}")
            totals[fold] = _loaded(ref, part.axes)
        work = ["", *self._on_trip(axis, 0, "start", starts), "", *self.lines]
        self.lines, self.known = [], totals
        return scratch, work

    def _on_trip(self, axis: Axis, trip: int, name: str, lines: list[str]) -> list[Code]:
        self.counters.add(axis)
        return [f"@pl.when({self.indices[axis]} == {trip})", *function(self.names(name), [], lines)]

    def _count(self, axis: Axis) -> int:
        return -(-axis.size // self.sides[axis])

    def _seen(self, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return tuple(axis for axis in axes if self.sides.get(axis) != 1)

    def _operand(self, view: TensorSlice, *, is_output: bool) -> PallasOperand:
        array = subscript(view) if is_output else sliced(self.arrays[view.tensor], "jnp", view)
        shape = tuple(axis.size for axis in view.axes)
        sides = (self.sides.get(axis, axis.size) for axis in view.axes)
        block = tuple(None if side == 1 else side for side in sides)
        index = tuple(self.indices.get(axis, "0") for axis in view.axes)
        ref = self.names(f"{view.tensor}_ref")
        if self._seen(view.axes):
            return PallasOperand(view.tensor, ref, shape, block, index, array)
        # A block has at least one side.
        array += "" if is_output else "[..., None]"
        return PallasOperand(view.tensor, ref, (*shape, 1), (*block, 1), (*index, "0"), array, True)

    def _array(self, term: Term, *, is_root: bool = False) -> _Array:
        if term not in self.known:
            text, axes = self._computed(term)
            is_shared = self.uses.get(term, 0) > 1 and term.op != "const"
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
                return _loaded(self.inputs[term.detail].ref, self._seen(term.detail.axes))
            case "reduce":
                return self._fold(term)
        self.lacks += lacked(term)
        args = [self._array(arg) for arg in term.args]
        axes = max((arg.axes for arg in args), key=len)
        if len(axes) < len(every := self._seen(tuple(sorted(term.axes)))):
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

    def _fold(self, fold: Term) -> _Array:
        (op, axis), (term,) = fold.detail, fold.args
        if op == "add" and term.op == "multiply" and term.dtype == "float32":
            left, right = (self._seen(tuple(sorted(arg.axes))) for arg in term.args)
            if len(left) == len(right) == 2 and set(left) & set(right) == {axis}:
                (rows, first), (columns, second) = sorted(
                    (
                        (min(set(each) - {axis}), arg)
                        for each, arg in zip((left, right), term.args, strict=True)
                    ),
                    key=lambda pair: pair[0],
                )
                factors = (
                    self._along(self._neutralised(first, op, axis), (rows, axis)),
                    self._along(self._neutralised(second, op, axis), (axis, columns)),
                )
                self.lacks.append("jnp.dot")
                return _Array(product(*factors), (rows, columns))
        text, axes = self._neutralised(term, op, axis)
        at = axes.index(axis)
        if len(axes) > 1:
            self.lacks.append(SEVERAL_AXES)
        return _Array(reduction(fold, op, text, at), axes[:at] + axes[at + 1 :])

    def _neutralised(self, term: Term, op: str, axis: Axis) -> _Array:
        """Return an array whose padding along `axis` leaves the reduction unchanged."""
        terms = self.blocks.terms
        if not axis.size % self.sides.get(axis, 1) or (op == "add" and term.op == "load"):
            return self._array(term)
        inside = terms.inside(axis)
        neutral = terms.cast(terms.initial(op, narrowed(term.dtype)), term.dtype)
        return self._array(terms.apply("where", inside, term, neutral))
