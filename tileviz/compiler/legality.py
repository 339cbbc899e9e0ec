"""Checks a kernel before anything is rewritten: its bounds, and that its steps are independent."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tileviz.compiler.accesses import Access, Grid, Reach
from tileviz.compiler.nests import extent
from tileviz.compiler.points import points
from tileviz.findings import Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.indexing import is_injective, steps
from tileviz.ir.walk import statements
from tileviz.layout import Array

_LONGEST_OPEN_LOOP = 2**16
_STEPS_SEARCHED = 4096  # for two that collide
_REMEDY = "Steps of a tv.grid must be independent: write to another tensor, or use tv.range."


def check_kernel(grid: Grid) -> list[Finding]:
    found = list(_open_loops(grid))
    found = found or list(dict.fromkeys(f for a in grid.accesses for f in _out_of_bounds(grid, a)))
    if not found:
        for region in written_regions(grid):
            found += [*_dependent_steps(grid, region)] or _dependent_inner_steps(grid, region)
    return found


def written_regions(grid: Grid) -> list[list[Access]]:
    """Groups of accesses to one part of one tensor, of which at least one writes."""
    regions: list[list[Access]] = []
    hulls = {id(a): [r.across(grid.axes) for r in grid.reach(a, grid.axes)] for a in grid.accesses}

    def meet(one: Access, other: Access) -> bool:
        pairs = zip(hulls[id(one)], hulls[id(other)], strict=False)
        return one.tensor == other.tensor and all(a <= d and c <= b for (a, b), (c, d) in pairs)

    for access in grid.accesses:
        touching = [region for region in regions if any(meet(access, other) for other in region)]
        regions = [region for region in regions if all(region is not t for t in touching)]
        members = {id(member) for member in itertools.chain([access], *touching)}
        regions.append([each for each in grid.accesses if id(each) in members])
    return [region for region in regions if any(access.writes for access in region)]


def common_reach(grid: Grid, accesses: Sequence[Access], counts: Mapping[int, int]) -> list[Reach]:
    """What covers all the accesses. On an axis where they move apart, it is all they touch."""
    merged = []
    for reaches in zip(*(grid.reach(access, counts) for access in accesses), strict=True):
        gathers = any(reach.is_gather for reach in reaches)
        if all(reach.factors == reaches[0].factors for reach in reaches):
            factors, ends = reaches[0].factors, [(reach.low, reach.high) for reach in reaches]
        else:
            factors, ends = {}, [reach.across(counts) for reach in reaches]
        merged.append(Reach(factors, min(ends)[0], max(high for _, high in ends), gathers))
    return merged


def are_apart(reaches: Sequence[Reach], counts: Mapping[int, int]) -> bool:
    """Whether different values of the variables surely reach different elements."""
    told_apart: set[int] = set()
    for reach in reaches:
        strides = [(counts[var], factor) for var, factor in reach.factors.items()]
        if is_injective([(reach.high - reach.low + 1, 1), *strides]):
            told_apart |= reach.factors.keys()
    return all(count == 1 or var in told_apart for var, count in counts.items())


def _open_loops(grid: Grid) -> Iterator[Finding]:
    for loop in statements(grid.step):
        if isinstance(loop, n.For) and steps(loop) is None:
            low, high = grid.typed.facts.ranges[loop.var]
            if high - low > _LONGEST_OPEN_LOOP:
                message = (
                    "This loop's bounds have no known limit, so its data cannot be staged. Limit "
                    "them, as in tv.range(np.minimum(n, 64))."
                )
                yield error("unsupported", message, at=loop.source)


def _out_of_bounds(grid: Grid, access: Access) -> Iterator[Finding]:
    """An index that is data is checked when the design runs."""
    name, shape = grid.name(access.tensor), grid.shape(access.tensor)
    axes = zip(grid.spans(access.ref), grid.reach(access, grid.axes), shape, strict=True)
    for axis, (span, reach, size) in enumerate(axes):
        low, high = reach.across(grid.axes)
        is_plain = not reach.is_gather and low >= 0 and high < size
        if is_plain or grid.typed.facts.reads_memory(span.start):
            continue
        if (listed := points(grid, access, [span.start])) is not None:
            ends = np.concatenate([listed[0], listed[0] + ((span.size or 1) - 1) * span.step])
            low, high = (int(ends.min()), int(ends.max())) if ends.size else (0, 0)
        if low < 0 or high >= size:
            message = (
                f"This uses index {low if low < 0 else high:,} on axis {axis} of '{name}', which "
                f"runs from 0 to {size - 1:,}. Shorten the loop, or guard it with tv.when."
            )
            yield error("bounds", message, [name], access.statement.source)


def _dependent_steps(grid: Grid, region: list[Access]) -> Iterator[Finding]:
    if are_apart(common_reach(grid, region, grid.axes), grid.axes):
        return
    name = grid.name(region[0].tensor)
    write = next(access for access in region if access.writes)
    if any(_is_at_data(grid, access) for access in region):
        message = f"Steps may meet in '{name}', at an index that is data. {_REMEDY}"
        yield error("race", message, [name], write.statement.source)
    elif clash := _clash(grid, region, grid.axes, fixed=()):
        yield clash
    else:
        message = (
            f"The parts of '{name}' that different steps use are interleaved, so they cannot be "
            "staged as separate boxes. Give each step one block of it."
        )
        yield error("unsupported", message, [name], write.statement.source)


def _dependent_inner_steps(grid: Grid, region: list[Access]) -> Iterator[Finding]:
    """A grid inside a step runs in order, so only a race that can be shown is refused."""
    for loop in statements(grid.kernel.program.body):
        if isinstance(loop, n.For) and loop.parallel and loop.var not in grid.axes:
            inside = [a for a in region if loop.var in _looped(a) and not _is_at_data(grid, a)]
            around = [var for a in inside[:1] for var in _looped(a) if var < loop.var]
            if clash := _clash(grid, inside, {loop.var: extent(loop)}, (*grid.axes, *around)):
                yield clash


def _looped(access: Access) -> list[int]:
    return [loop.var for loop in access.loops]


def _is_at_data(grid: Grid, access: Access) -> bool:
    return any(grid.typed.facts.reads_memory(span.start) for span in grid.spans(access.ref))


def _clash(
    grid: Grid, region: list[Access], axes: Mapping[int, int], fixed: Sequence[int]
) -> Finding | None:
    """Searches the first steps along `axes` for two that collide, in one trip of `fixed`."""
    side = max(round(_STEPS_SEARCHED ** (1 / len(axes))), 2)
    limits = {var: min(count, side) for var, count in axes.items()}
    touched = [(a, *found) for a in region if (found := _touched(grid, a, limits, fixed))]
    writes = [rest for access, *rest in touched if access.writes and rest[0].size]
    for (written, writers), (access, elements, users) in itertools.product(writes, touched):
        order = np.argsort(written, kind="stable")
        at = order[np.searchsorted(written, elements, sorter=order).clip(max=written.size - 1)]
        for hit in np.flatnonzero((written[at] == elements) & (writers[at] != users))[:1]:
            writer, other = (_index(s, [*limits.values()]) for s in (writers[at[hit]], users[hit]))
            name, element = (
                grid.name(access.tensor),
                _index(elements[hit], grid.shape(access.tensor)),
            )
            message = (
                f"Step {writer} writes {name}{element}, which step {other} "
                f"{'also writes' if access.writes else 'reads'}. {_REMEDY}"
            )
            return error("race", message, [name], access.statement.source)
    return None


def _index(flat: int, shape: Sequence[int]) -> list[int]:
    return [int(each) for each in np.unravel_index(flat, shape)]


def _touched(
    grid: Grid, access: Access, limits: Mapping[int, int], fixed: Sequence[int]
) -> tuple[Array, Array] | None:
    """Flat elements, and the flat number of the step that touches each."""
    spans, shape = grid.spans(access.ref), grid.shape(access.tensor)
    trips = dict.fromkeys(_looped(access), 64) | dict.fromkeys(fixed, 1) | dict(limits)
    listed = points(grid, access, [*(s.start for s in spans), *map(n.Var, limits)], trips)
    if listed is None:
        return None
    starts = np.ravel_multi_index(tuple(i.astype(np.int64) for i in listed[: len(spans)]), shape)
    step = np.ravel_multi_index(tuple(listed[len(spans) :]), tuple(limits.values()))
    dimensions = grid.typed.facts.dimensions(access.ref)
    within = np.ix_(*(np.arange(min(size, 64)) * stride for size, stride in dimensions))
    offsets = np.ravel(sum(within, 0))[:256]
    return np.add.outer(starts, offsets).ravel(), np.repeat(step, offsets.size)
