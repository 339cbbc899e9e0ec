"""The order in which a core does the steps of a tiled operation.

Each term is computed in the outermost loop in which all its axes are known, so a block that a loop
does not change stays where it is. A reduction over a tiled axis opens a loop of its own.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term

_HALO = 16  # loads that are up to this far apart share a box
_SHORT_ROW = 128  # so do those of parts of a row that lie side by side, up to this long


class Box(NamedTuple):
    """The part of a tensor that one or more loads need. `margins` lengthen its dimensions."""

    part: TensorSlice
    margins: tuple[int, ...]
    dtype: str


class Step(NamedTuple):
    """One thing to do with a block.

    A term is computed at once. One that a loop builds up is started before it, and updated in it.
    """

    kind: Literal["read", "compute", "start", "update", "write"]
    term: Term  # to read, one of the loads of the box
    box: Box | None = None


@dataclass(eq=False)
class Loop:
    """A loop over the tiles of an axis. The root of a tree has no axis, and one trip."""

    axis: Axis | None
    body: "list[Step | Loop]" = field(default_factory=list)

    def steps(self, around: tuple[Axis, ...] = ()) -> Iterator[tuple[Step, tuple[Axis, ...]]]:
        """Yield each step at any depth, with the axes of the loops around it."""
        around += (self.axis,) if self.axis else ()
        for item in self.body:
            yield from item.steps(around) if isinstance(item, Loop) else [(item, around)]


@lru_cache(maxsize=256)
def boxes_of(op: TensorOp) -> dict[Term, Box]:
    """Return the box of each load. Those that differ by a short shift share one."""
    groups: list[list[Term]] = []
    for load in (term for term in op.terms if term.op == "load"):
        group = next((each for each in groups if _are_near(each[0].detail, load.detail)), None)
        if group:
            group.append(load)
        else:
            groups.append([load])
    boxes: dict[Term, Box] = {}
    for group in groups:
        dimensions = list(zip(*(load.detail.ranges for load in group), strict=True))
        part = group[0].detail._replace(ranges=tuple(map(min, dimensions)))
        margins = tuple(max(each).start - min(each).start for each in dimensions)
        boxes |= dict.fromkeys(group, Box(part, margins, group[0].dtype))
    return boxes


def _are_near(one: TensorSlice, other: TensorSlice) -> bool:
    def is_near(a: AffineIndex, b: AffineIndex, is_last: bool) -> bool:
        low, high = a.bounds
        adjacent = high + 1 - low if is_last and high - low < _SHORT_ROW else 0
        most = max(_HALO, adjacent) if a.steps or is_last else 0
        return a.steps == b.steps and abs(a.start - b.start) <= most

    lasts = [*[False] * (len(one.ranges) - 1), True]
    return one.tensor == other.tensor and all(map(is_near, one.ranges, other.ranges, lasts))


def operands_of(op: TensorOp, term: Term) -> tuple[Term, ...]:
    """Return the terms whose blocks a term is computed from."""
    if reduction := op.reductions.get(term):
        return (*reduction.operands, *filter(None, [reduction.running_max]))
    return term.args


@lru_cache(maxsize=4096)
def loop_tree(op: TensorOp, looped: tuple[Axis, ...]) -> Loop:
    """Return an operation's steps, given the axes that take several trips, outermost first."""
    builder = _Builder(op, looped)
    scopes = [_Scope(Loop(axis)) for axis in (None, *looped) if axis in (None, *op.axes)]
    builder.need(op.value, scopes)
    whole = Box(op.target, (0,) * len(op.target.shape), op.value.dtype)
    scopes[-1].loop.body.append(Step("write", op.value, whole))
    return _closed(scopes)


@dataclass
class _Scope:
    loop: Loop
    known: set[Term | Box] = field(default_factory=set)
    around: "_Scope | None" = None  # of a reduction's loop, the scope in which it was opened


def _closed(scopes: Sequence[_Scope]) -> Loop:
    """Put each loop at the end of the one around it, after all that was hoisted out of it."""
    for outer, inner in itertools.pairwise(scopes):
        outer.loop.body.append(inner.loop)
    return scopes[0].loop


class _Builder:
    def __init__(self, op: TensorOp, looped: tuple[Axis, ...]) -> None:
        self.op, self.looped, self.boxes = op, looped, boxes_of(op)

    def need(self, term: Term, scopes: list[_Scope]) -> None:
        """Add the steps that compute a term, unless it is known."""
        scopes = self._around(term, scopes)
        scope = scopes[-1]
        if term in scope.known:
            return
        if axes := self._loops_of(term):
            self._reduce(term, axes, scopes)
            return
        for operand in operands_of(self.op, term):
            self.need(operand, scopes)
        if (box := self.boxes.get(term)) and box not in scope.known:
            # A loop's reads come first, so that they are under way together.
            reads = sum(isinstance(each, Box) for each in scope.known)
            scope.loop.body.insert(reads, Step("read", term, box))
            scope.known.add(box)
        is_running = term.op == "running_max" and term.detail in self.looped
        if is_running and scope.around:
            scope.around.loop.body.append(Step("start", term))
        scope.loop.body.append(Step("update" if is_running else "compute", term))
        scope.known.add(term)

    def _around(self, term: Term, scopes: list[_Scope]) -> list[_Scope]:
        """Return the scopes down to the innermost whose loop changes a term."""
        changing = (at for at, each in enumerate(scopes) if each.loop.axis in term.axes)
        return scopes[: max(changing, default=0) + 1]

    def _loops_of(self, term: Term) -> list[Axis]:
        reduction = self.op.reductions.get(term)
        return [axis for axis in self.looped if axis in reduction.axes] if reduction else []

    def _reduce(self, term: Term, axes: list[Axis], scopes: list[_Scope]) -> None:
        """Add a loop for a reduction, and for each other one that can share it."""
        scope, open_axes = scopes[-1], {each.loop.axis for each in scopes}
        together = [
            other
            for other in self._outermost()
            if other is term
            or (
                self._loops_of(other) == axes
                and other not in scope.known
                and open_axes >= other.axes.intersection(self.looped)
                and self._around(other, scopes)[-1] is scope
                and self._passes(other, axes[0]) == self._passes(term, axes[0])
            )
        ] or [term]
        together += [] if term in together else [term]
        inner = [_Scope(Loop(axis), around=scope) for axis in axes]
        for each in together:
            for operand in operands_of(self.op, each):
                self.need(operand, [*scopes, *inner])
            inner[-1].loop.body.append(Step("update", each))
        scope.loop.body += [Step("start", each) for each in together]
        scope.known.update(together)
        _closed([scope, *inner])

    def _outermost(self) -> list[Term]:
        """Return the reductions that are needed for their own sake, and not as part of another."""
        found, pending = dict[Term, None](), [self.op.value]
        while pending:
            if (term := pending.pop()) not in found:
                found[term] = None
                pending += operands_of(self.op, term)
        return [term for term in self.op.reductions if term in found]

    def _passes(self, term: Term, axis: Axis) -> int:
        """Return how many passes over an axis must follow one another to compute a term."""
        counts: dict[Term, int] = {}
        for each in self.op.terms:
            before = max((counts[arg] for arg in each.args), default=0)
            counts[each] = before + (each.bound_axis == axis)
        return counts[term]
