"""The boxes of each tensor that one group of steps needs in local memory."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tileviz.compiler.grid import Grid
from tileviz.compiler.indexing import Indexed, indexed_accesses, scattered_across_steps
from tileviz.compiler.nests import extent
from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.affine import is_injective, linear, steps
from tileviz.ir.dependence import are_apart
from tileviz.ir.footprint import Access, Footprint
from tileviz.ir.walk import statements, variables
from tileviz.layout import ArrayType, Shape, ShapeLike, as_shape


class Rows(NamedTuple):
    """The rows of a gather or a scatter, which a group stacks on the first indexed axis."""

    indexed: Indexed
    places: Mapping[int, range]  # of each of its variables, within a tile
    shape: Shape  # of one row

    @property
    def number(self) -> int:
        return math.prod(map(len, self.places.values()))


class StagedBox(NamedTuple):
    """The part of a tensor that one group holds. Its `reach` is in terms of the group's indices."""

    tensor: str
    accesses: tuple[Access, ...]
    reach: tuple[Footprint, ...]
    within: tuple[tuple[int, int], ...]  # all that real steps touch; the rest is padding
    type: ArrayType
    is_read: bool
    is_written: bool
    rows: Rows | None = None  # if only these are held, from anywhere in its reach
    is_forwarded: bool = False  # whether a scatter needs it, so that the writer gets it too
    is_local: bool = False  # whether it is scratch memory that never leaves the core

    @property
    def extent(self) -> Shape:
        """The sides of its reach."""
        return tuple(each.high - each.low + 1 for each in self.reach)


@dataclass(frozen=True)
class Tiling:
    """A choice of tile for a grid. `trips` also tiles the step's one loop, which runs in order."""

    grid: Grid
    tile: tuple[int, ...]
    trips: int | None = None
    clips: bool = True  # whether the target can copy a box that leaves its tensor
    indexed: tuple[str, ...] = ()  # the parameters whose gathers and scatters move only their rows

    @cached_property
    def loop(self) -> n.For | None:
        return streamable_loop(self.grid) if self.trips else None

    @cached_property
    def sides(self) -> dict[int, int]:
        """The tile's side for each variable that is tiled."""
        serial = {self.loop.var: self.trips} if self.loop and self.trips else {}
        return dict(zip(self.grid.axes, self.tile, strict=True)) | serial

    @cached_property
    def extents(self) -> dict[int, int]:
        return self.grid.axes | ({self.loop.var: extent(self.loop)} if self.loop else {})

    @cached_property
    def groups(self) -> dict[int, int]:
        return {var: -(-size // self.sides[var]) for var, size in self.extents.items()}

    @cached_property
    def padded(self) -> dict[int, int]:
        return {var: count * self.sides[var] for var, count in self.groups.items()}

    @property
    def rank(self) -> int:
        return len(self.tile)

    @property
    def group_count(self) -> int:
        return math.prod(self.groups[var] for var in self.grid.axes)

    @property
    def pads_grid(self) -> bool:
        return any(self.padded[var] > size for var, size in self.grid.axes.items())

    @property
    def pads_loop(self) -> bool:
        return bool(self.loop and self.padded[self.loop.var] > extent(self.loop))

    @cached_property
    def boxes(self) -> list[StagedBox]:
        grid = self.grid
        found = indexed_accesses(grid) if self.indexed else {}
        by_rows = [each for tensor in self.indexed for each in found.get(tensor, ())]
        taken = {id(access) for each in by_rows for access in each.accesses}
        regions = [region for region in grid.written_regions if id(region[0]) not in taken]
        taken |= {id(access) for region in regions for access in region}
        reads = _neighbourhoods(self, [a for a in grid.accesses if id(a) not in taken])
        boxes = [*map(self._box, reads + regions), *map(self._stacked, by_rows)]
        needed = {ref for each in by_rows if each.is_scatter for ref in each.sources}
        order = [id(access) for access in grid.accesses]
        return [
            box._replace(is_forwarded=any(access.ref in needed for access in box.accesses))
            for box in sorted(boxes, key=lambda box: order.index(id(box.accesses[0])))
        ]

    def is_streamed(self, box: StagedBox) -> bool:
        """Return whether each trip of the tiled loop needs another part of the tensor."""
        moves = [*(reach.factors for reach in box.reach), box.rows.places if box.rows else {}]
        return bool(self.loop and any(self.loop.var in each for each in moves))

    @property
    def local_bytes(self) -> int:
        """The bytes of one of each buffer, and of the float32 sums of any 16-bit output."""
        sums = (b.type.size for b in self.boxes if b.is_written and self.grid.is_widened(b.tensor))
        held = (b.type.nbytes * (b.is_read + b.is_written + b.is_forwarded) for b in self.boxes)
        return sum(held) + 4 * sum(sums)

    @property
    def is_sound(self) -> bool:
        """Whether groups write separate boxes, and steps that are only padding fall outside."""
        groups = {var: self.groups[var] for var in self.grid.axes}
        if not all(self._has_indices(box, box.rows) for box in self.boxes if box.rows):
            return False
        for box in (box for box in self.boxes if box.is_written and not box.rows):
            each = self.grid.footprint(box.accesses, self.padded)
            alone = {
                var
                for r in each
                for var, k in r.factors.items()
                if len(r.factors) == 1 and r.high - r.low < abs(k)
            }
            spilling = {var for var in groups if self.padded[var] > self.extents[var]} - alone
            if spilling or self.is_streamed(box) or not are_apart(box.reach, groups):
                return False
        return True

    def _has_indices(self, box: StagedBox, rows: Rows) -> bool:
        """Return whether rows move at the same time as their indices, which are then at hand."""
        sources = (b for b in self.boxes if any(a.ref in rows.indexed.sources for a in b.accesses))
        if self.is_streamed(box):
            return not box.is_written and all(map(self.is_streamed, sources))
        return not any(map(self.is_streamed, sources))

    def _stacked(self, indexed: Indexed) -> StagedBox:
        grid, first, box = self.grid, indexed.accesses[0], self._box(list(indexed.accesses))
        reach, within, shape = list(box.reach), list(box.within), list(box.type.shape)
        for axis in indexed.axes:
            span, size = grid.spans(first.ref)[axis], grid.shape(box.tensor)[axis]
            reach[axis], within[axis] = Footprint.whole(size), (0, size)
            shape[axis] = ((span.size or 1) - 1) * span.step + 1
        ends = grid.typed.facts.ranges | {var: (0, side - 1) for var, side in self.sides.items()}
        places = {var: range(int(ends[var][0]), int(ends[var][1]) + 1) for var in indexed.loops}
        rows = Rows(indexed, places, tuple(shape))
        shape[indexed.axes[0]] *= max(rows.number, 1)
        type = ArrayType(tuple(shape), box.type.dtype)
        return box._replace(
            reach=tuple(reach), within=tuple(within), type=type, is_read=not first.writes, rows=rows
        )

    def _box(self, accesses: list[Access]) -> StagedBox:
        grid, tensor = self.grid, accesses[0].tensor
        real = grid.kernel.tensors[grid.name(tensor)]
        reach = []
        for each, size in zip(grid.footprint(accesses, self.padded), real.shape, strict=True):
            factors = {var: factor * self.sides[var] for var, factor in each.factors.items()}
            low, high = each.across(self.padded)
            if not self.clips and (low < 0 or high >= size) and tensor not in grid.kernel.windows:
                reach.append(Footprint.whole(size))
            else:
                reach.append(Footprint.strided(factors, *each.across(self.sides), each.is_gather))
        hull = [each.across(self.extents) for each in grid.footprint(accesses, self.extents)]
        within = tuple(
            (0, size) if each.is_gather else (max(low, 0), min(high + 1, size))
            for each, (low, high), size in zip(reach, hull, real.shape, strict=True)
        )
        type = ArrayType(tuple(each.high - each.low + 1 for each in reach), real.dtype)
        is_written = any(access.writes for access in accesses)
        is_local = grid.name(tensor) in grid.kernel.private
        is_read = not (is_local or (is_written and _is_overwritten(self, accesses, type.size)))
        box = StagedBox(tensor, tuple(accesses), tuple(reach), within, type, is_read, is_written)
        return box._replace(is_local=is_local)


def streamable_loop(grid: Grid) -> n.For | None:
    """Return the step's only loop, if it counts from 0 and no variable lives across its ends."""
    loops = [statement for statement in grid.step if isinstance(statement, n.For)]
    if len(loops) != 1 or not (trips := steps(loops[0])) or (trips.start, trips.step) != (0, 1):
        return None
    at = grid.step.index(loops[0])
    before = {statement.var for statement in grid.step[:at] if isinstance(statement, n.Let)}
    later = {var for statement in statements(grid.step[at:]) for var in variables(statement)}
    return None if before & later else loops[0]


def _neighbourhoods(tiling: Tiling, reads: list[Access]) -> list[list[Access]]:
    """Group the reads that share a box: they move together, and it wastes little room."""
    found: list[list[Access]] = []

    def size(accesses: list[Access]) -> int:
        ends = (
            each.across(tiling.sides) for each in tiling.grid.footprint(accesses, tiling.padded)
        )
        return math.prod(high - low + 1 for low, high in ends)

    def motion(access: Access) -> list[Mapping[int, int]]:
        return [reach.factors for reach in tiling.grid.footprint([access], tiling.padded)]

    for read in reads:
        alike = (
            near
            for near in found
            if near[0].tensor == read.tensor and motion(near[0]) == motion(read)
        )
        # Two small boxes take more channels and copies than one with a short gap in it.
        home = next(
            (near for near in alike if size([*near, read]) <= 2 * (size(near) + size([read]))), None
        )
        if home is None:
            found.append([read])
        else:
            home.append(read)
    return found


def _is_overwritten(tiling: Tiling, accesses: list[Access], size: int) -> bool:
    """Return whether the first access writes every element of the box before any is read."""
    first, grid = accesses[0], tiling.grid
    if not first.writes or first.conditions or any(not steps(loop) for loop in first.loops):
        return False
    if any(access.part == first.part and access.ref != first.ref for access in accesses):
        return False
    counts = {loop.var: steps(loop) or range(0) for loop in first.loops}
    counts |= {var: range(side) for var, side in tiling.sides.items()}
    written, seen = 1, list[int]()
    for span in grid.spans(first.ref):
        terms = linear(span.start, grid.typed.facts.scope).terms
        if not all(isinstance(term, n.Var) and term.id in counts for term in terms):
            return False
        used = {term.id: factor for term, factor in terms.items() if isinstance(term, n.Var)}
        dimensions = [
            (span.size or 1, span.step),
            *((len(counts[v]), k * counts[v].step) for v, k in used.items()),
        ]
        written *= math.prod(count for count, _ in dimensions) * is_injective(dimensions)
        seen += used
    return written == size and len(seen) == len(set(seen))


class TileRule(NamedTuple):
    """A target's preferences and limits for tiles."""

    shape: tuple[int, int]  # for the last two axes of a grid
    memory: int  # bytes for local buffers
    pads: bool  # whether a tile may overhang the grid
    word: int = 1  # bytes; if it may not, the rows of a box should be whole words


class IndexRule(NamedTuple):
    """What a target's indexed copies cost, and which it can make."""

    granule: int  # bytes; a row moves a multiple of it
    allows: Callable[[ArrayType, set[str]], bool]  # a tensor, with indices of these types


def tilings(
    grid: Grid,
    rule: TileRule,
    tile: ShapeLike | None,
    depth: int,
    indexing: IndexRule | None = None,
) -> Iterator[Tiling]:
    """Yield sound tilings, the best first. With no `tile` given, those that fit in memory lead."""
    too_large, seen = [], set()
    for choice in _choices(grid, rule, tile):
        if choice in seen:
            continue
        seen.add(choice)
        whole = Tiling(grid, *choice, rule.pads)
        allowed, forbidden = _stagings(whole, indexing, rule.memory) if indexing else ([whole], [])
        sound = [tiling for tiling in allowed if tiling.is_sound]
        if fitting := [each for each in sound if each.local_bytes * depth <= rule.memory]:
            yield fitting[0]
            continue
        # The target refuses one that is forbidden, and says why.
        rest = sound + [tiling for tiling in forbidden if tiling.is_sound]
        if tile is None:
            too_large += rest
        elif rest:
            yield min(rest, key=lambda tiling: tiling.local_bytes)
    yield from sorted(too_large, key=lambda tiling: tiling.local_bytes)


def _stagings(whole: Tiling, rule: IndexRule, memory: int) -> tuple[list[Tiling], list[Tiling]]:
    """Return the ways to stage a tile's gathers and scatters that a rule allows, and the others.

    The first moves the fewest bytes, and the last holds the fewest.
    """
    grid, found = whole.grid, indexed_accesses(whole.grid)
    every, required = replace(whole, indexed=tuple(found)), scattered_across_steps(grid)

    def is_allowed(tensor: str) -> bool:
        starts = (
            grid.spans(e.accesses[0].ref)[axis].start for e in found[tensor] for axis in e.axes
        )
        dtypes: set[str] = {grid.typed.facts.type_of(start).dtype for start in starts}
        return rule.allows(grid.kernel.tensors[grid.name(tensor)], dtypes)

    def moved(tiling: Tiling, tensor: str) -> int:
        total = 0
        for box in (box for box in tiling.boxes if box.tensor == tensor):
            shape = box.rows.shape if box.rows else box.type.shape
            sides = (min(side, b - a) for side, (a, b) in zip(shape, box.within, strict=True))
            granules = -(-math.prod(sides) * box.type.itemsize // rule.granule)
            trips = tiling.groups[tiling.loop.var] if tiling.loop and tiling.is_streamed(box) else 1
            total += granules * trips * (box.rows.number if box.rows else 1)
        return total

    def is_better(tensor: str) -> bool:
        return tensor in required or moved(every, tensor) < moved(whole, tensor)

    def is_required(tensor: str) -> bool:
        """Return whether a tensor's gathers or scatters must be staged as indexed copies.

        They must if only the data keeps its writes apart, or if it exceeds a core's memory and
        indexed copies move less of it.
        """
        is_large = grid.kernel.tensors[grid.name(tensor)].nbytes > memory
        return tensor in required or (is_large and is_better(tensor))

    possible = tuple(tensor for tensor in found if is_allowed(tensor) or is_required(tensor))
    choices = dict.fromkeys((tuple(filter(is_better, possible)), possible))
    allowed = [replace(whole, indexed=each) if each else whole for each in choices]
    return allowed, [] if possible == every.indexed else [every]


def _choices(
    grid: Grid, rule: TileRule, tile: ShapeLike | None
) -> Iterator[tuple[tuple[int, ...], int | None]]:
    extents, loop = tuple(grid.axes.values()), streamable_loop(grid)
    item = min(type.itemsize for type in grid.kernel.tensors.values())

    def fitted(size: int, side: int, pads: bool, multiple: int = 1) -> int:
        return side if pads and size > 1 else _nearest_divisor(size, side, multiple)

    wished, trips = _wish(grid, rule, tile)
    ones = (1,) * len(extents)
    while True:
        flat = (*ones[1:], math.prod(wished))
        words = (*ones[1:], max(rule.word // item, 1))
        tries = itertools.product((rule.pads, False), (wished, flat))
        tiles = [
            tuple(map(fitted, extents, sides, [pads] * len(ones), words)) for pads, sides in tries
        ]
        # Prime extents can leave a crumb of a tile, which is the last resort.
        for chosen in sorted(tiles, key=lambda sides: 16 * math.prod(sides) < math.prod(wished)):
            if loop:
                yield chosen, fitted(extent(loop), trips, rule.pads, words[-1])
            yield chosen, None
        if tile is not None or (wished, trips) == (ones, 1):
            break
        wished, trips = tuple(-(-side // 2) for side in wished), -(-trips // 2)
    yield ones, None


def _wish(grid: Grid, rule: TileRule, tile: ShapeLike | None) -> tuple[tuple[int, ...], int]:
    """Return the tile, and the trips of the step's loop, before they are fitted to the kernel."""
    rank, given = len(grid.axes), None if tile is None else as_shape(tile)
    if given and len(given) > rank:
        raise refusal(f"The tile {given} has more sides than the grid has axes, {rank}.")
    # A window is a tile already, unless only the step's loop moves it.
    windows = (access.ref for access in grid.accesses if access.tensor in grid.kernel.windows)
    if given is None and grid.kernel.windows:
        is_moved = any(var in grid.axes for ref in windows for var in variables(ref))
        return (1,) * rank if is_moved else ((1,) * rank + rule.shape[:1])[-rank:], 1
    rows, columns = rule.shape if given is None else (given[0], given[-1])
    sides = given if given and len(given) > 1 else (rows, columns)
    if all(len(type.shape) == 1 for type in grid.kernel.tensors.values()) and rank == 1:
        # A vector has no rows, so its tile is as many elements in one run.
        run = rows * columns if given is None or not grid.kernel.windows else columns
        return (run,), run if grid.axes == dict.fromkeys(grid.axes, 1) else columns
    return ((1,) * rank + sides)[-rank:] if rank > 1 else (rows,), columns


def _nearest_divisor(size: int, side: int, multiple: int) -> int:
    small = [count for count in range(1, math.isqrt(size) + 1) if size % count == 0]
    divisors = [*small, *(size // count for count in small)]
    return min(divisors, key=lambda d: (side > 1 and d % multiple > 0, abs(math.log(d / side)), d))
