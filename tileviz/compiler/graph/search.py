"""Chooses the blocking of an operation, by a best-first search under a cost model.

It starts from the smallest tiles on one core and on many, and keeps changing one or two choices of
the best blocking that it has not yet changed. A tuner takes its candidates from the same search.
"""

import bisect
import functools
import heapq
import itertools
import math
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.cost import TOO_LARGE, CostModel, Estimate
from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.tensor import Axis

_SHORT = 8  # a reduction of up to this many elements is never cut
_SHORT_AXIS = 128
_WHOLE = 2**62  # a tile that covers any axis, with its padding
_REAL_GAIN = 0.003
_SURE_GAIN = 0.05  # estimates of unlike blockings cannot be compared more finely
_LADDER = sorted({base << shift for base in (1, 3, 5, 7) for shift in range(31)})


class Constraints(NamedTuple):
    """The choices that the user made for one operation. None leaves a choice to the search."""

    tiles: Mapping[str, int] = {}  # by the name of an axis
    cores: int | None = None  # the most to use
    depth: int | None = None
    stationary: str | None = None  # the tensor whose blocks each core fetches only once
    multicast: bool | None = None
    vectorize: bool = True
    shares: Mapping[str, int] = {}  # the cores along an axis, by its name


class Candidate(NamedTuple):
    blocking: Blocking
    estimate: Estimate


def candidates(
    op: TensorOp, model: CostModel, fixed: Constraints, patience: int
) -> list[Candidate]:
    """Return all the blockings that a new search tries and that fit, best first."""
    return Searches().best(op, model, fixed, patience, sys.maxsize)


class Searches:
    """Keeps each search, so that equal operations share one, and a longer one goes on from it."""

    def __init__(self) -> None:
        self._searches: dict[Hashable, list[_Search]] = {}

    def best(
        self, op: TensorOp, model: CostModel, fixed: Constraints, patience: int, count: int
    ) -> list[Candidate]:
        """Return up to `count` blockings that fit, best first.

        A search gives up once the neighbours of `patience` blockings in a row were no real gain.
        """
        found, tensors = list[Candidate](), (op.name, *op.inputs)
        choices = repr(fixed._replace(stationary=None))
        for at, form in enumerate(model.forms(op)):
            if not _can_keep(form, fixed):
                continue
            roles = ((t == op.name, t == fixed.stationary, t in form.row_major) for t in tensors)
            key = op.structure, at, model, choices, *roles
            if key not in self._searches:
                space = Space(form, model, fixed)
                starts = space.starts(), space.broadcast_starts()
                self._searches[key] = [_Search(space, each) for each in starts]
            usual, other = (each.best(patience, count) for each in self._searches[key])
            bar = usual[0].estimate.cycles * (1 - _SURE_GAIN) if usual else math.inf
            for blocking, estimate in (*usual, *(c for c in other if c.estimate.cycles < bar)):
                found.append(Candidate(replace(blocking, op=form), estimate))
        return sorted(found, key=lambda candidate: candidate.estimate.cycles)[:count]


def _can_keep(form: TensorOp, fixed: Constraints) -> bool:
    """Return whether a form of an operation still has the axes and blocks that the user named."""
    has_axes = {*fixed.tiles, *fixed.shares} <= {axis.name for axis in form.all_axes}
    return has_axes and all(each.table.tensor != fixed.stationary for each in form.gathers.values())


class _Search:
    """A search of one space. A blocking is estimated only once its lower bound could be best."""

    def __init__(self, space: "Space", starts: Iterable[Blocking]) -> None:
        self.space, self.model, self.seen = space, space.model, set[Blocking]()
        # These hold cycles, the order in which the blockings were met, and the blockings.
        self.bounded: list[tuple[float, int, Blocking]] = []
        self.frontier: list[tuple[float, int, Blocking]] = []
        self.found: list[tuple[float, int, Candidate]] = []
        self.record, self.failures = math.inf, 0
        self._consider(starts)

    def best(self, patience: int, count: int) -> list[Candidate]:
        while self.frontier and self.failures < patience:
            score, _, blocking = heapq.heappop(self.frontier)
            self.record = min(self.record, score)
            self._consider(self.space.neighbours(blocking))
            has_gained = self.frontier and self.frontier[0][0] < self.record * (1 - _REAL_GAIN)
            self.failures = 0 if has_gained else self.failures + 1
        self._estimate_until(self.found, count)
        return [candidate for *_, candidate in self.found[:count]]

    def _consider(self, blockings: Iterable[Blocking]) -> None:
        for blocking in map(self.model.with_depths, blockings):
            if blocking not in self.seen:
                self.seen.add(blocking)
                if self.space.may_allow(blocking):
                    bound = self.model.least_cycles(blocking)
                    heapq.heappush(self.bounded, (bound, len(self.seen), blocking))
        self._estimate_until(self.frontier, 1)

    def _estimate_until(self, ranking: Sequence[tuple[float, int, object]], count: int) -> None:
        """Estimate blockings until none of the rest could be among the first few of a ranking."""
        model, bounded = self.model, self.bounded
        while bounded and (len(ranking) < count or bounded[0][0] <= ranking[count - 1][0]):
            _, order, blocking = heapq.heappop(bounded)
            if not model.allows(blocking):
                continue
            if (excess := model.memory_of(blocking) / model.memory) > 1:
                score = TOO_LARGE * excess  # it leads on to smaller ones, if nothing fits yet
            else:
                score = (estimate := model.estimate(blocking)).cycles
                if self.space.fixed.depth in (None, blocking.depth):
                    bisect.insort(self.found, (score, order, Candidate(blocking, estimate)))
            heapq.heappush(self.frontier, (score, order, blocking))


class Space:
    """The blockings of one operation that compute its values, and keep the user's choices."""

    def __init__(self, op: TensorOp, model: CostModel, fixed: Constraints) -> None:
        self.op, self.model, self.fixed = op, model, fixed
        self.most = min(fixed.cores or model.chip.cores, model.chip.cores)
        self.counts = list(model.core_counts(self.most))
        self.count_set = frozenset(self.counts)
        self.scanned = {term.detail for term in op.terms if term.op == "cumsum"}
        self.whole = self.scanned | {
            a for a in op.all_axes if a not in op.axes and a.size <= _SHORT
        }
        # A tile of one of these must not run on into the elements of the next.
        self.digits = [[axis for axis, _ in each.steps] for each in op.target.ranges]
        self.exact = {axis for digits in self.digits for axis in digits[1:]}
        self.reduced = {term.bound_axis for term in op.reductions}  # a core needs all of each
        self.tiles = functools.cache(self._tiles)

    def allows(self, blocking: Blocking) -> bool:
        return self.may_allow(blocking) and self.model.allows(blocking)

    def may_allow(self, blocking: Blocking) -> bool:
        """Return whether a blocking is allowed, but for the chip's rules, which take longer."""
        # Where depth follows from the cores, the search reaches it by way of smaller ones.
        is_deeper = self.fixed.depth and blocking.depth > self.fixed.depth
        return not (is_deeper or self._general_fault(blocking))

    def fault(self, blocking: Blocking) -> str | None:
        """Return why a blocking is not in the space, or None if it is."""
        if cause := self._general_fault(blocking):
            return cause
        return None if self.model.allows(blocking) else "the chip cannot move such blocks"

    def _general_fault(self, blocking: Blocking) -> str | None:
        splits = blocking.by_axis
        if blocking.cores > self.most:
            return f"it takes {blocking.cores:,} cores, and may have {self.most:,}"
        for axis, tile, cores in blocking.splits:
            if axis in self.scanned and (tile < axis.size or cores > 1):
                return f"a running sum needs all of axis {axis.name} in one tile"
            if cores > 1 and axis in self.reduced:
                return f"axis {axis.name} is reduced, so each core needs all of it"
            if axis in self.exact and splits[axis].padded != axis.size:
                return f"the tiles of axis {axis.name} must divide its {axis.size:,} evenly"
        # A block that is written has no gaps.
        for outer, inner in (
            pair for each in self.digits for pair in itertools.combinations(each, 2)
        ):
            if splits[outer].tile > 1 and splits[inner].tile != inner.size:
                return f"axis {outer.name} needs tiles of 1, unless a tile has all of {inner.name}"
        if not self._keeps_stationary(blocking):
            return f"a core would fetch the blocks of '{self.fixed.stationary}' more than once"
        return None

    def _keeps_stationary(self, blocking: Blocking) -> bool:
        """Return whether no loop or second pass moves a block of the stationary tensor again."""
        if not (name := self.fixed.stationary):
            return True
        moved = [each for each in blocking.movements if each.box.part.tensor == name]
        is_one_pass = len({(each.box, each.is_read) for each in moved}) == len(moved)
        return is_one_pass and all({*each.loops} <= {*each.box.part.axes} for each in moved)

    def _tiles(self, axis: Axis, cores: int) -> list[int]:
        """Return the sizes that an axis's tiles may have, in order."""
        granule = self.model.granule(self.op, axis)
        if axis.name in self.fixed.tiles:
            covering = axis.size if axis in self.exact else axis.size + -axis.size % granule
            return [min(self.fixed.tiles[axis.name], covering)]
        if axis in self.exact and axis in self.whole:
            return [axis.size]
        if axis in self.exact:
            share = axis.size // cores
            sizes = [size for size in range(1, share + 1) if share % size == 0]
            return [size for size in sizes if size % granule == 0 or size == share] or [axis.size]
        units = -(-axis.size // (cores * granule))
        trips = [1] if axis in self.whole else [count for count in _LADDER if count <= units]
        small = [] if axis in self.whole else [size for size in (1, 2, 3, 4, 6, 8) if size < units]
        return sorted({granule * size for size in (*small, *(-(-units // t) for t in trips))})

    def _split(self, axis: Axis, tile: float, cores: int) -> Split:
        """Return the split whose tile is the largest up to some size, or else the smallest."""
        sizes = self.tiles(axis, cores := self.fixed.shares.get(axis.name, cores))
        return Split(axis, sizes[max(bisect.bisect(sizes, tile) - 1, 0)], cores)

    def _may_share(self, axis: Axis, cores: int) -> bool:
        """Return whether each of some cores would have a tile of an axis."""
        is_free = cores <= axis.size and axis not in self.reduced and axis not in self.whole
        return cores == 1 or (is_free and (cores - 1) * self.tiles(axis, cores)[0] < axis.size)

    def starts(self) -> Iterator[Blocking]:
        """Yield blockings that use most cores in different ways, with small and large tiles."""
        op, fixed = self.op, self.fixed
        depth, multicast = (
            fixed.depth or 2,
            self.model.can_multicast and fixed.multicast is not False,
        )
        held = (load.axes for load in (*op.loads, op.target) if load.tensor == fixed.stationary)
        first = next(held, ())
        order = sorted(op.all_axes, key=lambda axis: (axis not in op.axes, axis not in first))
        tiles = [dict.fromkeys(order, side) for side in (1, 64)]
        # Whole rows let every pass over them share one block.
        tiles.append({axis: _WHOLE if axis in self.reduced else 1 for axis in order})
        # Cutting a short axis, such as a head's, repeats the work that does not depend on it.
        tiles.append({axis: _WHOLE if axis.size <= _SHORT_AXIS else 1 for axis in order})
        for tile in tiles:
            tile |= {axis: _WHOLE for axis in first if axis not in op.axes}
        if first:  # a tensor also passes only once if all the axes that it lacks take one trip
            tiles.append({a: _WHOLE if a in op.axes and a not in first else 1 for a in order})
        for cores, tile in itertools.product(self._sharings(), tiles):
            splits = tuple(self._split(axis, tile[axis], cores.get(axis, 1)) for axis in order)
            yield Blocking(op, splits, depth, depth, multicast, fixed.vectorize)
        for each in self.model.suggestions(op, self.most):
            if all(self._may_share(split.axis, split.cores) for split in each.splits):
                splits, outer = tuple(self._split(*s) for s in each.splits), each.outer_depth
                yield Blocking(op, splits, depth, fixed.depth or outer, multicast, fixed.vectorize)

    def broadcast_starts(self) -> list[Blocking]:
        """Return blockings in which cores keep their blocks of a matrix that is broadcast.

        These have the matrix's loops outside, and are too far from the other starts to be reached.
        """
        op, first = self.op, next(self.starts())
        spans = (tuple(a for a in op.axes if a in load.axes) for load in op.loads)
        found = []
        for outer in dict.fromkeys(spans) if not op.products else ():
            if len(outer) > 1 and op.axes[0] not in outer:
                order = sorted(op.all_axes, key=lambda axis: axis not in outer)
                for limit in (self.most, math.isqrt(self.most)):
                    cores = self._dealt((outer[0], op.axes[0]), limit)
                    tiles = {a: 1 if a in (outer[0], op.axes[0]) else _SHORT_AXIS for a in order}
                    splits = tuple(self._split(a, tiles[a], cores.get(a, 1)) for a in order)
                    found.append(replace(first, splits=splits))
        return found

    def _sharings(self) -> Iterator[dict[Axis, int]]:
        """Yield ways to deal the cores to axes: all that fit to the first, or evenly to two."""
        axes, side = self.op.axes, math.isqrt(self.most)
        yield {}
        orders = [(axes, self.most), (axes[::-1], self.most)]
        orders += [((*axes[-2:], *axes[:-2]), side), ((*axes[-2:][::-1], *axes[:-2]), side)]
        orders.append((axes[:1], side))  # a few cores may keep DRAM busy
        for order, limit in orders:
            yield self._dealt(order, limit)

    def _dealt(self, order: Sequence[Axis], limit: int) -> dict[Axis, int]:
        """Return the cores of each axis, of which the first takes at most `limit`."""
        shares = self.fixed.shares
        cores = {axis: shares[axis.name] for axis in self.op.axes if axis.name in shares}
        for axis in (each for each in order if each not in cores):
            room = min(self.most // math.prod(cores.values()), self.most if cores else limit)
            fitting = self.counts[: bisect.bisect(self.counts, min(room or 1, axis.size))]
            cores[axis] = next(c for c in reversed(fitting) if self._may_share(axis, c))
        return cores

    def neighbours(self, blocking: Blocking) -> Iterator[Blocking]:
        """Yield the blockings that differ from one in a choice or two."""
        splits, fixed = blocking.splits, self.fixed
        for change in dict.fromkeys(self._changes(splits)):
            if by_axis := {split.axis: split for split in change if split not in splits}:
                yield replace(blocking, splits=tuple(by_axis.get(s.axis, s) for s in splits))
        looped = [split for split in splits if split.axis in self.op.axes and split.trips > 1]
        for one, other in itertools.pairwise(looped):
            swapped = {one: other, other: one}
            yield replace(blocking, splits=tuple(swapped.get(s, s) for s in splits))
        if fixed.depth is None:
            yield replace(blocking, outer_depth=3 - min(blocking.outer_depth, 2))
            yield replace(blocking, depth=blocking.depth % 3 + 1)
        if fixed.multicast is None and self.model.can_multicast:
            yield replace(blocking, multicast=not blocking.multicast)

    def _changes(self, splits: Sequence[Split]) -> Iterator[tuple[Split, ...]]:
        """Yield other sizes of tiles and numbers of cores, for one axis or two."""
        for split in splits:
            yield from ((each,) for each in self._resized(split))
            at = bisect.bisect_left(self.counts, split.cores)
            for cores in (*self.counts[max(at - 1, 0) : at + 2], 2 * split.cores):
                if cores in self.count_set and self._may_share(split.axis, cores):
                    yield (self._split(split.axis, split.tile, cores),)
        larger, smaller = ([self._scaled(split, by) for split in splits] for by in (2, 0.5))
        for one, other in itertools.permutations(range(len(splits)), 2):
            if larger[one] != splits[one] and smaller[other] != splits[other]:
                yield larger[one], smaller[other]
            for factor in (2, 3, splits[other].cores) if splits[other].cores > 1 else ():
                yield tuple(self._reshared((splits[one], splits[other]), factor))

    def _scaled(self, split: Split, factor: float) -> Split:
        sizes = self.tiles(split.axis, split.cores)
        following = sizes[min(bisect.bisect(sizes, split.tile), len(sizes) - 1)]
        tile = max(split.tile * factor, following) if factor > 1 else split.tile * factor
        return self._split(split.axis, tile, split.cores)

    def _resized(self, split: Split) -> Iterator[Split]:
        sizes = self.tiles(split.axis, split.cores)
        at = sizes.index(split.tile)
        yield from (split._replace(tile=size) for size in sizes[max(at - 1, 0) : at + 2])
        yield from (self._scaled(split, factor) for factor in (0.5, 2, 8, math.inf))

    def _reshared(self, pair: Sequence[Split], factor: int) -> Sequence[Split]:
        """Return two splits, with a factor of the second's cores given to the first."""
        more, fewer = pair[0].cores * factor, pair[1].cores // factor
        if not ({more, fewer} <= self.count_set and self._may_share(pair[0].axis, more)):
            return pair
        return [self._split(s.axis, s.tile, c) for s, c in zip(pair, (more, fewer), strict=True)]
