"""What a tensor holds after writes to its parts, when each write is an operation of its own.

out[:] = a
out[1:] = b     →     out[i]  is  where(i >= 1, load b[i - 1], load a[i])
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tileviz.compiler.graph.rewriting import digits
from tileviz.ir.tensor import AffineIndex, Axis, Term, TermBuilder, use_counts
from tileviz.layout import Array, Shape

Index = Sequence[AffineIndex]
Element = Callable[[Index], Term]  # gives an array's element at any index
# Adds an operation that computes a value at a target, and gives the elements of its result.
Store = Callable[[Index, Term], Element]
Limit = tuple[AffineIndex, int]  # an index that must be from 0 to a size

_MOST_WRITES = 32  # to different parts of one tensor


class _Unaligned(Exception):
    """An index runs across the gaps of a strided write."""


class _Run(NamedTuple):
    """`count` indices that are `unit` apart."""

    unit: int
    count: int  # type: ignore[assignment]


class _Span(NamedTuple):
    """The indices that a write has on one dimension: `start`, plus or minus one of each run."""

    start: int
    sign: int
    runs: tuple[_Run, ...]  # the coarsest first

    @property
    def elements(self) -> Array:
        offsets = sum(np.ix_(*(np.arange(run.count) * run.unit for run in self.runs)), 0)
        return np.ravel(self.start + self.sign * offsets)

    @property
    def ends(self) -> list[int]:
        return sorted((self.start, self.start + self.sign * _reach(self.runs)))

    def places(self, index: AffineIndex) -> list[Limit]:
        """Return where an index is in each run, and last how far it is past a written element."""
        rest, found = AffineIndex(-self.sign * self.start).plus(index, self.sign), []
        for at, (unit, count) in enumerate(self.runs):
            whole = tuple((axis, step // unit) for axis, step in rest.steps if step % unit == 0)
            rest = rest.plus(AffineIndex(0, whole), -unit)
            first = rest.bounds[1] // unit
            rest = rest.plus(AffineIndex(first), -unit)
            if rest.bounds[0] + unit <= _reach(self.runs[at + 1 :]):
                raise _Unaligned
            found.append((AffineIndex(first, whole), count))
        return [*found, (rest, 1)]


def _reach(runs: Sequence[_Run]) -> int:
    return sum(run.unit * (run.count - 1) for run in runs)


class _Write(NamedTuple):
    spans: tuple[_Span, ...]
    element: Element  # which takes an index for each run
    target: tuple[AffineIndex, ...]
    value: Term

    def at(self, index: Index) -> tuple[Term, list[Limit]] | None:
        """Return the value that it gave an element and the conditions for that, or None."""
        own, limits = list[AffineIndex](), list[Limit]()
        for span, each in zip(self.spans, index, strict=True):
            if _are_disjoint(each.bounds, span.ends):
                return None
            places = span.places(each)
            own += [place for place, _ in places[:-1]]
            limits += [(place, size) for place, size in places if any(place.overhang(size))]
        if any(_are_disjoint(place.bounds, (0, size - 1)) for place, size in limits):
            return None
        return self.element(own), limits


def _are_disjoint(one: Sequence[int], other: Sequence[int]) -> bool:
    return one[1] < other[0] or other[1] < one[0]


@dataclass(frozen=True, eq=False)
class Contents:
    """A tensor at one point of a Program: what it began with, and the writes since then."""

    terms: TermBuilder
    store: Store
    shape: Shape
    initial: Element
    writes: tuple[_Write, ...] = ()

    def written(self, target: Index, value: Term) -> "Contents":
        """Return the contents after a write, which must give each element one value at most."""
        axes = [axis for index in target for axis, _ in index.steps]
        if len({*axes}) < len(axes):
            raise self.terms.refusal("This writes along a diagonal, which is not a block.")
        spans, dimensions = zip(*map(self._span, target), strict=True)
        kept = [each for each in self.writes if each.spans != spans]
        if len(kept) >= _MOST_WRITES:
            raise self.terms.refusal(f"This tensor is written in over {_MOST_WRITES} parts.")
        element = self.store([*itertools.chain(*dimensions)], value)
        writes = (*kept, _Write(spans, element, tuple(target), value))
        return Contents(self.terms, self.store, self.shape, self.initial, writes)

    def at(self, index: Index) -> Term:
        """Return the element at an index."""
        try:
            return self._selected(index)
        except _Unaligned:
            return self._interleaved(index)

    def before_update(self, target: Index) -> Term:
        """Return what a write would replace, as the last write's own term if it has that target."""
        last = self.writes[-1] if self.writes else None
        is_same = last and last.target == tuple(target)
        if last and is_same and not any(term.bound_axis for term in use_counts([last.value])):
            return last.value
        return self.at(target)

    def _span(self, index: AffineIndex) -> tuple[_Span, list[AffineIndex]]:
        """Return the span of a written index, and the index that counts through each run."""
        sign, runs, groups = -1 if index.step < 0 else 1, list[_Run](), list[list[Axis]]()
        for axis, step in reversed(index.steps):
            unit, room = sign * step, runs[0].unit * runs[0].count if runs else 1
            if unit < room or (runs and unit % runs[0].unit):
                raise self.terms.refusal("This writes blocks that overlap, or lie unevenly.")
            if runs and unit == room:
                runs[0] = _Run(runs[0].unit, runs[0].count * axis.size)
                groups[0].insert(0, axis)
            else:
                runs.insert(0, _Run(unit, axis.size))
                groups.insert(0, [axis])
        return _Span(index.start, sign, tuple(runs)), list(map(digits, groups))

    def _selected(self, index: Index) -> Term:
        found = list[tuple[Term, list[Limit]]]()  # the latest first
        for write in reversed(self.writes):
            if case := write.at(index):
                found.append(case)
                if not case[1]:
                    break
        is_known = found and (not found[-1][1] or self._is_covered)
        result = found.pop()[0] if is_known else self.initial(index)
        for term, limits in reversed(found):
            for place, size in limits:
                term = self.terms.guarded(term, place, size, result)
            result = term
        return result

    @functools.cached_property
    def _is_covered(self) -> bool:
        """Whether every element has been written."""
        # On each dimension, an index has a bit for each write that spans it.
        kinds = []
        for at, size in enumerate(self.shape):
            bits = np.zeros(size, np.int64)
            for number, write in enumerate(self.writes):
                elements = write.spans[at].elements
                bits[elements[(elements >= 0) & (elements < size)]] |= 1 << number
            kinds.append(np.unique(bits))
        return bool(functools.reduce(np.bitwise_and, np.ix_(*kinds)).all())

    @functools.cached_property
    def _interleaved(self) -> Element:
        """The elements of a new tensor that holds it all, with an axis for each stride."""
        index = []
        for at, size in enumerate(self.shape):
            units = {run.unit for write in self.writes for run in write.spans[at].runs} | {1}
            strides = sorted(units, reverse=True)
            if any(outer % inner for outer, inner in itertools.pairwise(strides)):
                raise self.terms.refusal("The strides of this tensor's parts do not fit together.")
            strides.insert(0, math.ceil(size / strides[0]) * strides[0])
            sizes = enumerate(outer // inner for outer, inner in itertools.pairwise(strides))
            index.append(digits([Axis(False, f"digit{at}_{n}", s) for n, s in sizes if s > 1]))
        try:
            return self.store(index, self._selected(index))
        except _Unaligned:
            raise self.terms.refusal("The parts of this tensor overlap unevenly.") from None
