"""The IPU's pass "exchange": it plans which elements must move between tiles, and each tile's work.

A tile is one of the IPU's cores, with its own memory. A compute set is one `tv.grid` of the kernel,
and a step is one iteration of it. The pass "outline" has found the compute sets, and "map" has
given each element a tile that holds it. Before a compute set, a tile fetches what it reads and does
not hold. Afterwards, it delivers what it wrote and does not hold.

The Program is not changed: `decide` returns the plans, and `describe` sums them up. Elements are
enumerated one by one, so strides and conditions are exact. A program of blocks goes by whole boxes.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tileviz.compiler import LoopSchedule
from tileviz.compiler.grid import Grid
from tileviz.compiler.legality import check_kernel
from tileviz.compiler.nests import Typed
from tileviz.compiler.tiling import Tiling
from tileviz.design.model import TileMap
from tileviz.findings import DesignError, error, listed, plural
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.dependence import (
    POINTS_AT_ONCE,
    Iterations,
    Mesh,
    distinct,
    known_guards,
    known_spans,
    require_listable,
    touched_points,
)
from tileviz.ir.footprint import Access
from tileviz.ir.interpreter import value_of
from tileviz.ir.scalar import operation_counts
from tileviz.ir.walk import size_of, statements, variables
from tileviz.layout import Array, ArrayType
from tileviz.machine import MEMORY
from tileviz.targets.ipu.boxes import Boxes, remote_boxes, require_boxes
from tileviz.targets.ipu.chip import Capacity
from tileviz.targets.ipu.passes.compute_sets import Occurrence, grids_of, has_blocks
from tileviz.targets.ipu.passes.dynamic_slice import DynamicSlice, find_slice, receiver_of
from tileviz.targets.ipu.tensor_mapping import (
    RemoteElements,
    every_step,
    listing,
    owners,
    step_tiles,
    tiles_of,
)

_MOST_CACHED_PLANS = 64
MOST_POINTS = 2**28  # of one access or condition, in all the steps of a grid


class SetPlan(NamedTuple):
    """The work and the exchanges of a compute set. Arrays are by tile, and tensors by parameter."""

    operations: Array
    longest: Array  # the operations of its longest step
    fetched: Mapping[str, RemoteElements]
    delivered: Mapping[str, RemoteElements]
    sliced: DynamicSlice | None  # a read that a dynamic lookup serves
    first_tile: int  # of the first step; with a dynamic slice, of all

    @property
    def needs_sync(self) -> bool:
        return bool(self.fetched or self.sliced)


class Superstep(NamedTuple):
    """One time that a run reaches a compute set, with the plan for it."""

    position: int
    grid: Grid
    plan: SetPlan


# The key is not the Grid, which holds source locations. A cached plan must not depend on those.
_plans: dict[tuple[Program, tuple[ArrayType, ...], tuple[TileMap, ...], Capacity], SetPlan] = {}


def plan_exchanges(
    reached: Sequence[Occurrence], maps: Sequence[TileMap], capacity: Capacity
) -> list[Superstep | int]:
    """Return a run's compute sets and syncs in order: a Superstep, or the position of a sync."""
    plans = {id(grid): _cached_plan(grid, maps, capacity) for grid in grids_of(reached)}
    return [Superstep(at, grid, plans[id(grid)]) if grid else at for at, grid in reached]


def decide(capacity: Capacity, _: Typed, schedule: LoopSchedule) -> list[Superstep | int]:
    """Return the pass's decision, which it makes from those of "outline" and "map"."""
    maps = [*schedule.decisions["map"].values()]
    return plan_exchanges(schedule.decisions["outline"], maps, capacity)


def describe(schedule: LoopSchedule) -> str:
    """Say how many elements move between tiles in a run, and which tables are looked up."""
    phases = [each for each in schedule.decisions["exchange"] if isinstance(each, Superstep)]
    moved = Counter[str]()
    for _, grid, plan in phases:
        for tensor, each in (*plan.fetched.items(), *plan.delivered.items()):
            moved[grid.name(tensor)] += int(each.used.sum())
    tables = {v.grid.name(v.plan.sliced.table): None for v in phases if v.plan.sliced}
    sentences = [f"A dynamic lookup picks a slice of '{name}' at run time." for name in tables]
    if moved:
        planned = f"{plural(moved.total(), 'element')} of {listed(moved)}"
        sentences.insert(0, f"In a run, {planned} go from one tile to another.")
    return " ".join(sentences) or "Every step finds all that it needs on its own tile."


def _cached_plan(grid: Grid, maps: Sequence[TileMap], capacity: Capacity) -> SetPlan:
    """Return a grid's plan, given a mapping for each parameter. Refuse a grid that is not legal."""
    key = (*grid.typed, tuple(maps), capacity)
    if key not in _plans:
        if len(_plans) == _MOST_CACHED_PLANS:
            del _plans[next(iter(_plans))]
        by_parameter = dict(zip(grid.typed.facts.slots, maps, strict=False))
        plan = _plan_blocks if has_blocks(grid.kernel) else _plan
        with np.errstate(all="ignore"), listing(grid):
            _plans[key] = plan(grid, by_parameter, capacity)
    return _plans[key]


def _plan_blocks(grid: Grid, maps: Mapping[str, TileMap], capacity: Capacity) -> SetPlan:
    require_boxes(grid, capacity.tiles)

    def moved(*, writes: bool) -> Iterator[tuple[str, RemoteElements]]:
        accesses = [each for each in grid.accesses if each.writes == writes and each.tensor in maps]
        for tensor in dict.fromkeys(access.tensor for access in accesses):
            boxes = Boxes.of(grid, [each for each in accesses if each.tensor == tensor])
            if remote := remote_boxes(boxes, maps[tensor], capacity.tiles):
                yield tensor, remote

    steps = np.bincount(np.arange(*grid.axes.values()), minlength=capacity.tiles)
    return SetPlan(steps, steps, dict(moved(writes=False)), dict(moved(writes=True)), None, 0)


def _plan(grid: Grid, maps: Mapping[str, TileMap], capacity: Capacity) -> SetPlan:
    if found := check_kernel(grid, MOST_POINTS):
        raise DesignError(*found)
    where, work = step_tiles(grid, maps), _operations(grid).ravel()
    longest = np.zeros(capacity.tiles)
    np.maximum.at(longest, where.ravel(), work)
    total = np.bincount(where.ravel(), work, capacity.tiles)
    sliced = _served_slice(grid, maps, capacity)

    def moved(accesses: list[Access]) -> dict[str, RemoteElements]:
        by_tensor: dict[str, list[Access]] = {}
        for access in accesses:
            by_tensor.setdefault(access.tensor, []).append(access)
        found = {
            tensor: _remote_elements(grid, each, where, maps[tensor], capacity)
            for tensor, each in by_tensor.items()
        }
        return {tensor: each for tensor, each in found.items() if each}

    # A step that writes an element before it reads it has no use for the old value.
    boxes = Tiling(grid, (1,) * len(grid.axes)).boxes
    reads = [a for box in boxes if box.is_read for a in box.accesses if not a.writes]
    fetched = moved([a for a in reads if not sliced or a.tensor != sliced.table])
    delivered = moved([access for access in grid.accesses if access.writes])
    return SetPlan(total, longest, fetched, delivered, sliced, int(where.flat[0]))


def _served_slice(
    grid: Grid, maps: Mapping[str, TileMap], capacity: Capacity
) -> DynamicSlice | None:
    """Return the grid's read of a slice chosen at run time, if a dynamic lookup can serve it."""
    sliced = find_slice(grid)
    if sliced is None or (receiver := receiver_of(grid, sliced, maps, capacity)) is None:
        return None
    if receiver in tiles_of(maps[sliced.table]):
        name = grid.name(sliced.table)
        message = (
            f"Tile {receiver:,} receives this lookup and also holds part of '{name}'. A tile "
            f"cannot listen to itself: map '{name}' to other tiles."
        )
        raise DesignError(error("structure", message, [name], grid.kernel.source))
    return sliced


def _remote_elements(
    grid: Grid, accesses: Sequence[Access], step_tiles: Array, mapping: TileMap, capacity: Capacity
) -> RemoteElements | None:
    """Return what some accesses to one tensor use on other tiles, or None if all are local."""
    shape, tiles = grid.shape(accesses[0].tensor), capacity.tiles
    size, every = math.prod(shape), [_distinct_steps(grid, a, step_tiles) for a in accesses]
    is_alike = all(len(steps.mesh) < len(grid.axes) for steps in every)
    leaders = _leaders(every, tiles) if is_alike else np.arange(tiles)
    is_shared = np.bincount(leaders, minlength=tiles) > 1
    keys = [np.zeros(0, np.int64)]
    for access, steps in zip(accesses, every, strict=True):
        if is_shared.any():
            leads = leaders[steps.labels] == steps.labels
            steps = Iterations(
                steps.labels[leads], {var: at[leads] for var, at in steps.mesh.items()}
            )
        for points in touched_points(access, steps, grid.typed.facts, MOST_POINTS):
            is_remote = owners(mapping, points.indices) != points.labels
            moves = points.happens & (is_remote | is_shared[points.labels])
            if moves.any():
                users, elements = points._replace(happens=moves).flat(shape)
                keys.append(distinct(users * np.int64(size) + elements))
                if sum(map(len, keys)) > POINTS_AT_ONCE:
                    _require_room(grid, access, keys[-1] // size, capacity.memory)
    leader, elements = np.divmod(distinct(np.concatenate(keys)), size)
    if not elements.size:
        return None
    holder = owners(mapping, np.unravel_index(elements, shape))
    is_own = leaders[holder] == leader
    used = np.bincount(leader, minlength=tiles)[leaders]
    used -= np.bincount(holder[is_own], minlength=tiles)
    # Where a leader holds what its followers use, the last of those stands for them.
    last = np.arange(tiles)
    np.maximum.at(last, leaders, np.arange(tiles))
    moved, first = np.unique(elements, return_index=True)
    held, busiest = np.bincount(holder[first], minlength=tiles), np.zeros(tiles, np.int64)
    np.maximum.at(busiest, leader, held[holder])
    users = np.where(holder == leader, last[leader], leader)[first]
    return RemoteElements(used, held, busiest[leaders] * (used > 0), moved, users)


def _require_room(grid: Grid, access: Access, users: Array, memory: int) -> None:
    """Raise an error if the elements enumerated so far already overflow a tile's memory."""
    name, counts = grid.name(access.tensor), np.bincount(users)
    if (need := counts.max() * grid.kernel.tensors[name].itemsize) > memory:
        message = (
            f"Tile {counts.argmax():,} needs at least {need:,} bytes of '{name}' for this grid, "
            f"and has {memory:,}. Do the work in several grids, inside a tv.range."
        )
        finding = error("memory", message, [name], access.statement.source)
        raise DesignError(finding.over_limit(MEMORY, need, memory))


def _distinct_steps(grid: Grid, access: Access, step_tiles: Array) -> Iterations:
    """Return a grid's steps, keeping one of any on a tile that make the same access."""
    guards, spans = known_guards(access, grid.typed.facts), known_spans(access, grid.typed.facts)
    used, mesh = {var for part in (*guards, *spans) for var in variables(part)}, every_step(grid)
    if used >= grid.axes.keys():
        return Iterations(step_tiles, mesh)
    key, kept = step_tiles.astype(np.int64), [var for var in grid.axes if var in used]
    for var in kept:
        key = key * grid.axes[var] + mesh[var]
    sizes = (int(step_tiles.max()) + 1, *(grid.axes[var] for var in kept))
    tiles, *indices = np.unravel_index(distinct(key), sizes)
    return Iterations(tiles, dict(zip(kept, indices, strict=True)))


def _leaders(every: Sequence[Iterations], tiles: int) -> Array:
    """Return each tile's leader: the first tile that uses the same elements as it does.

    Only the leaders' elements need be enumerated. In a matrix product, a row of blocks has one
    leader.
    """
    leaders, firsts = np.arange(tiles), dict[tuple[bytes, ...], int]()
    starts = [np.searchsorted(steps.labels, np.arange(tiles + 1)).tolist() for steps in every]
    for tile in np.unique(every[0].labels).tolist():
        uses = tuple(
            at[start[tile] : start[tile + 1]].tobytes()
            for steps, start in zip(every, starts, strict=True)
            for at in steps.mesh.values()
        )
        leaders[tile] = firsts.setdefault(uses, tile)
    return leaders


def _operations(grid: Grid) -> Array:
    """Return the operations of each step. Where data decides, it is the most that it could take."""
    facts, own = grid.typed.facts, operation_counts(*grid.typed)

    def block_cost(block: n.Block, position: int, mesh: Mesh) -> Any:
        total = 0
        for part in block:
            total = total + own[position] + inner_cost(part, position + 1, mesh)
            position += size_of((part,))
        return total

    def inner_cost(part: n.Stmt, position: int, mesh: Mesh) -> Any:
        if isinstance(part, n.For):
            return loop_cost(part, position, mesh)
        if not isinstance(part, n.If):
            return 0
        taken = block_cost(part.body, position, mesh)
        other = block_cost(part.otherwise, position + size_of(part.body), mesh)
        if facts.reads_memory(part.condition):
            return np.maximum(taken, other)
        return np.where(value_of(part.condition, facts.scope, mesh), taken, other)

    def loop_cost(loop: n.For, position: int, mesh: Mesh) -> Any:
        ends = facts.ranges[loop.var][:: 1 if loop.step > 0 else -1]
        widest = int(ends[0]), int(ends[1]) + np.sign(loop.step)
        start, stop = (
            end if facts.reads_memory(bound) else np.int64(value_of(bound, facts.scope, mesh))
            for bound, end in zip((loop.start, loop.stop), widest, strict=True)
        )
        count = np.maximum(-((start - stop) // loop.step), 0)
        controls = (s for s in statements(loop.body) if isinstance(s, n.For | n.If))
        if not any(loop.var in variables(control) for control in controls):
            return count * np.float64(block_cost(loop.body, position, mesh))
        shape = np.broadcast_shapes(*map(np.shape, mesh.values()))
        most, total = int(np.max(count)), 0
        require_listable(most * math.prod(shape), MOST_POINTS)
        for first in range(0, most, chunk := max(POINTS_AT_ONCE // math.prod(shape), 1)):
            trip = np.arange(first, min(first + chunk, most)).reshape(-1, *[1] * len(shape))
            each = block_cost(loop.body, position, mesh | {loop.var: start + trip * loop.step})
            total = total + np.sum(each * (trip < count), axis=0)
        return total

    cost = block_cost(grid.step, len(grid.axes), every_step(grid))
    return np.broadcast_to(np.asarray(cost, np.float64), tuple(grid.axes.values()))
