"""Raises a kernel's loop nest to whole-array terms: one for each slice that it writes.

for i in tv.grid(64):
    out[i] = 0                      →    out[:] = reduce(add, k, load a[i, k])
    for k in tv.range(256):
        out[i] += a[i, k]

A loop becomes an axis when its trips are independent or add up, and is unrolled when it is short.
Where the two sides of a condition join, a slice that they left different gets a `where`.
"""

from typing import NamedTuple

from msgspec.structs import replace

from tileviz.compiler import Grid
from tileviz.compiler.nests import all_of, peel
from tileviz.findings import DesignError
from tileviz.ir import nodes as n
from tileviz.ir.affine import bounds_of, steps
from tileviz.ir.dependence import trips_of
from tileviz.ir.facts import accumulation
from tileviz.ir.ops import FOLDS
from tileviz.ir.tensor import (
    AffineIndex,
    Axis,
    TensorSlice,
    Term,
    TermBuilder,
    as_range,
    use_counts,
)

_LONGEST_UNROLLED = 16


class TensorProgram(NamedTuple):
    """A kernel as the term that each written slice ends with. `terms` makes more of them."""

    grid: Grid
    axes: dict[int, Axis]  # by variable, for the grid's axes of more than one step
    results: dict[TensorSlice, Term]
    terms: TermBuilder

    @property
    def inner_axes(self) -> list[Axis]:
        written = (axis for view in self.results for axis in view.axes)
        used = (axis for term in use_counts(self.results.values()) for axis in term.axes)
        return sorted({axis for axis in (*written, *used) if axis.is_inner})

    @property
    def loads(self) -> list[TensorSlice]:
        return [term.detail for term in use_counts(self.results.values()) if term.op == "load"]


def raise_to_tensors(grid: Grid) -> TensorProgram:
    """Return a grid as whole-array terms, or raise a DesignError at the line that prevents it."""
    raiser = _Raiser(Grid(grid.kernel, grid.wide))
    raiser.block(raiser.grid.step)
    if not raiser.memory:
        raise raiser.refusal("No step of this kernel ever writes a tensor.")
    results = {
        view: raiser.cast(term, grid.kernel.tensors[view.tensor].dtype)
        for view, term in raiser.memory.items()
    }
    return TensorProgram(grid, raiser.axes, results, raiser)


class _Loop(NamedTuple):
    axis: Axis
    guards: int  # the conditions that were open when it began
    totals: list[tuple[TensorSlice, str, Term]]


class _Raiser(TermBuilder):
    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid, self.facts = grid, grid.typed.facts
        self.axes = {
            loop.var: Axis(False, loop.label.name, grid.axes[loop.var])
            for loop in peel(grid.typed.body)[0]
            if grid.axes[loop.var] > 1
        }
        self.values = {var: self._index(self.axes.get(var)) for var in grid.axes}
        self.memory: dict[TensorSlice, Term] = {}
        self._touched: list[tuple[TensorSlice, bool]] = []
        self._loops: list[_Loop] = []
        self._guards: list[Term] = []

    def block(self, block: n.Block) -> None:
        for s in block:
            self.source = s.source
            match s:
                case n.Let():
                    self.values[s.var] = self._value(s.value)
                case n.Store():
                    self._store(s)
                case n.If():
                    self._branch(s)
                case n.For():
                    self._loop(s)

    def _index(self, axis: Axis | None) -> Term:
        return self.index(axis) if axis else self.const(0, "int")

    def _value(self, expr: n.Expr) -> Term:
        if self._loops and self.facts.type_of(expr).shape:
            raise self.refusal(
                "This uses a slice inside a long loop. Use two loops, or two slices."
            )
        match expr:
            case n.Const():
                return self.const(expr.number, expr.dtype)
            case n.Var():
                return self.values[expr.id]
            case n.Ref():
                return self._held(self._view(expr, writes=False))
            case n.Cast():
                return self.cast(self._value(expr.value), expr.dtype)
            case n.Reduce():
                return self._reduced(expr)
            case n.Apply("matmul"):
                if any(len(self.facts.type_of(arg).shape) > 1 for arg in expr.args):
                    raise self.refusal("This multiplies slices as matrices. Loop over elements.")
                total = self._reduced(n.Reduce("sum", n.Apply("multiply", expr.args), (0,)))
                return self.cast(total, self.facts.type_of(expr).dtype)
        if not isinstance(expr, n.Apply):
            raise self.refusal("This rearranges a slice. Index its elements in a loop.")
        return self.apply(expr.op, *map(self._value, expr.args))

    def _reduced(self, expr: n.Reduce) -> Term:
        if expr.axes != tuple(range(len(expr.axes))):
            raise self.refusal(
                "This reduces a slice's later axis alone. Put its first in the grid."
            )
        term = self.cast(self._value(expr.value), self.facts.type_of(expr).dtype)
        for axis in filter(
            None, _slice_axes(self.facts.type_of(expr.value).shape)[: len(expr.axes)]
        ):
            term = self.reduce(FOLDS[expr.op], term, axis)
        return term

    def _view(self, ref: n.Ref, *, writes: bool) -> TensorSlice:
        name, ranges = self.grid.name(str(ref.base)), []
        sliced = iter(_slice_axes(self.facts.type_of(ref).shape))
        for at, span in enumerate(self.grid.spans(ref)):
            index = self._value(span.start)
            if at >= len(ref.index) or isinstance(ref.index[at], n.Slice):
                index = self._along(index, next(sliced), span.step)
            ranges.append(as_range(index) or self._refuse_index(name, at, span))
        view = TensorSlice(name, self.grid.kernel.tensors[name].shape, tuple(ranges))
        if len(set(view.axes)) < len(view.axes):
            raise self.refusal(f"This follows a diagonal of '{name}', which is not a block.")
        for other, written in set(self._touched):
            if (writes or written) and other != view and other.overlaps(view):
                raise self.refusal(
                    f"This overlaps another part of '{name}' that the step uses, and one of them "
                    "is written, so they cannot be separate blocks."
                )
        self._touched.append((view, writes))
        return view

    def _refuse_index(self, name: str, axis: int, index: n.Slice) -> AffineIndex:
        if self.facts.reads_memory(index):
            raise self.refusal(
                f"The index on axis {axis} of '{name}' is data, and tileviz does not write a "
                "gather or a scatter in this language. Index on the host, and pass the rows."
            )
        raise self.refusal(
            f"The index on axis {axis} of '{name}' is not of the form a * i + b, for one loop's i, "
            "so it does not sweep a block."
        )

    def _along(self, start: Term, axis: Axis | None, step: int) -> Term:
        offset = self._index(axis)
        offset = offset if step == 1 else self.apply("multiply", offset, self.const(step, "int"))
        return offset if start is self.const(0, "int") else self.apply("add", start, offset)

    def _held(self, view: TensorSlice) -> Term:
        tensors = self.grid.kernel.tensors
        stored, held = tensors[view.tensor], self.grid.typed.types[[*tensors].index(view.tensor)]
        return self.memory.get(view) or self.cast(self.load(view, stored.dtype), held.dtype)

    def _store(self, store: n.Store) -> None:
        view = self._view(store.target, writes=True)
        shape, dtype = self.facts.type_of(store.target)
        if set(self.axes.values()) - set(view.axes) or any(map(any, view.overhangs)):
            raise self.refusal(
                f"Only a condition keeps this write to '{view.tensor}' within its step's own "
                "element. Give every step an element to write."
            )
        across = [loop for loop in self._loops if loop.axis not in view.axes]
        if not across:
            self.memory[view] = self.cast(self._value(store.value), dtype)
            return
        if shape or not (found := accumulation(store, self.facts)):
            raise self._carried(view)
        op, working = found[0], self.facts.type_of(store.value).dtype
        term = self.cast(self._value(found[1]), working)
        for guard in self._guards[across[0].guards :]:
            term = self.apply("where", guard, term, self.initial(op, working))
        for loop in reversed(across):
            term = self.reduce(op, term, loop.axis)
        across[0].totals.append((view, op, term))

    def _carried(self, view: TensorSlice) -> DesignError:
        return self.refusal(
            f"Each trip of this loop needs the last one's '{view.tensor}'. Past "
            f"{_LONGEST_UNROLLED} trips, that must be one +=, np.maximum or np.minimum."
        )

    def _branch(self, branch: n.If) -> None:
        condition, before = self.cast(self._value(branch.condition), "bool"), self.memory
        if condition.op == "const":
            self.block(branch.body if condition.detail else branch.otherwise)
            return
        sides = []
        for guard, block in (
            (condition, branch.body),
            (self.apply("logical_not", condition), branch.otherwise),
        ):
            self.memory = dict(before)
            self._guards.append(guard)
            self.block(block)
            self._guards.pop()
            sides.append(self.memory)
        self.memory, self.source = before, branch.source
        for view in sides[0] | sides[1]:
            yes, no = (side.get(view) or self._held(view) for side in sides)
            self.memory[view] = yes if yes is no else self.apply("where", condition, yes, no)

    def _loop(self, loop: n.For) -> None:
        if (trips := steps(loop)) is None:
            if abs(loop.step) != 1:
                raise self.refusal("A loop whose bounds vary must step by 1 or -1.")
            self._require_fixed_bounds(loop)
            trips = trips_of(loop, self.facts)[:: loop.step]
            inside = n.If(all_of(bounds_of(loop)), loop.body, source=loop.source)
            loop = replace(loop, body=(inside,))
        saved = dict(self.memory), list(self._touched), list(self._guards)
        loops = [each._replace(totals=list(each.totals)) for each in self._loops]
        if len(trips) > 1:
            try:
                self._as_axis(loop, trips)
                return
            except DesignError:
                if len(trips) > _LONGEST_UNROLLED:
                    raise
        (self.memory, self._touched, self._guards), self._loops = saved, loops
        for trip in trips:
            self.values[loop.var] = self.const(trip, "int")
            self.block(loop.body)

    def _require_fixed_bounds(self, loop: n.For) -> None:
        """Refuse bounds that the body may change, as they become a condition on every trip."""
        written = {access.tensor for access in self.grid.accesses if access.writes}
        if any(a.statement is loop and a.tensor in written for a in self.grid.accesses):
            raise self.refusal("This loop's bounds come from a tensor that the kernel writes.")

    def _as_axis(self, loop: n.For, trips: range) -> None:
        axis, first = _inner_axis(len(self._loops), len(trips)), len(self._touched)
        self.values[loop.var] = self._along(self.const(trips.start, "int"), axis, trips.step)
        self._loops.append(_Loop(axis, len(self._guards), []))
        self.block(loop.body)
        for view, op, total in self._loops.pop().totals:
            self.source, start = total.source, self._held(view)
            if [each for each, _ in self._touched[first:]].count(view) > 1:
                raise self._carried(view)
            if start is not self.initial(op, start.dtype):
                total = self.apply(op, start, total)
            self.memory[view] = self.cast(total, start.dtype)


def _inner_axis(depth: int, size: int) -> Axis:
    """Return the axis that loops and slices of one size share, to read each other's writes."""
    return Axis(True, "k" * (depth + 1), size)


def _slice_axes(shape: tuple[int, ...]) -> list[Axis | None]:
    """Return the axes of a slice. They are told apart from the right, as NumPy broadcasts."""
    depths = reversed(range(len(shape)))
    return [_inner_axis(at, s) if s > 1 else None for at, s in zip(depths, shape, strict=True)]
