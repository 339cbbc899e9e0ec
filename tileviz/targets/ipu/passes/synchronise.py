"""Adds a sync before every exchange and at the end, and reports the races where one is missing.

An exchange has no handshakes. Each word leaves and is listened for on a cycle fixed in advance,
which works only if the tiles start to count together.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import LoopSchedule
from tileviz.compiler.grid import Grid
from tileviz.compiler.nests import Typed
from tileviz.design.model import TileMap
from tileviz.findings import Finding, Note, error, plural
from tileviz.ir import nodes as n
from tileviz.ir.dependence import Iterations, touched_points
from tileviz.ir.walk import map_blocks
from tileviz.layout import Array
from tileviz.targets.ipu.passes.exchange import MOST_POINTS, Superstep
from tileviz.targets.ipu.tensor_mapping import RemoteElements, every_step, owners

_REMEDY = "Put a tv.sync() between them."


class MissingSync(NamedTuple):
    """A place that needs a sync and has none."""

    before: tuple[Superstep, ...]  # since the last sync
    after: Superstep | None  # None at the end of the run


def missing_syncs(phases: Sequence[Superstep | int]) -> Iterator[MissingSync]:
    """Yield each place where a run exchanges or ends with no sync before that."""
    before: tuple[Superstep, ...] = ()
    landing: tuple[Superstep, ...] = ()
    is_synced = False
    for each in phases:
        if isinstance(each, int):
            before, landing, is_synced = (), _delivering(before), True
            continue
        if (each.plan.needs_sync and not is_synced) or _delivering(before):
            yield MissingSync(before, each)
            before = ()
        before, is_synced = (*before, each), False
    if _delivering(before):
        yield MissingSync(before, None)
    if unfinished := _delivering(before) or before or landing:
        yield MissingSync(unfinished, None)


def _delivering(phases: tuple[Superstep, ...]) -> tuple[Superstep, ...]:
    """Return the last superstep, as it is after its delivery, if it has results for other tiles."""
    sending = (superstep for superstep in phases[-1:] if superstep.plan.delivered)
    return tuple(
        superstep._replace(plan=superstep.plan._replace(delivered={})) for superstep in sending
    )


def describe(schedule: LoopSchedule) -> str:
    if schedule.is_manual:
        return "The kernel keeps its own syncs."
    added = plural(len(_by_position(schedule.decisions["exchange"])), "sync")
    return f"Adds {added}: one opens each exchange, and the last lets the host read the results."


def synchronise(typed: Typed, schedule: LoopSchedule) -> Typed:
    """Add a sync at each place that needs one, unless the kernel's syncs are its user's."""
    if schedule.is_manual:
        return typed
    missing = list(missing_syncs(schedule.decisions["exchange"]))
    places, positions = {gap.after.position for gap in missing if gap.after}, itertools.count()

    def synced(block: n.Block) -> n.Block:
        done: list[n.Stmt] = []
        for part in block:
            if next(positions) in places:
                done.append(n.Sync(source=part.source))
            done.append(map_blocks(part, synced))
        return tuple(done)

    ending = [n.Sync(source=gap.before[-1].grid.kernel.source) for gap in missing if not gap.after]
    return typed.with_body((*synced(typed.body), *ending))


def races(phases: Sequence[Superstep | int], maps: Sequence[TileMap]) -> Iterator[Finding]:
    """Yield a finding for each place in the Program that lacks a sync."""
    for gap in _by_position(phases).values():
        yield _stale_read(gap, maps) or _unheard(gap, maps)


def _by_position(phases: Sequence[Superstep | int]) -> dict[int, MissingSync]:
    """Return one missing sync for each place in the Program. Those at its end count from -1."""
    # In a loop the last trip is kept, because an earlier one wrote what it reads.
    return {
        gap.after.position if gap.after else -at: gap
        for at, gap in enumerate(missing_syncs(phases), 1)
    }


def _stale_read(gap: MissingSync, maps: Sequence[TileMap]) -> Finding | None:
    if gap.after is None:
        return None
    reader = gap.after.grid
    for tensor, moving in gap.after.plan.fetched.items():
        for superstep in reversed(gap.before):
            for at in np.flatnonzero(_is_written(superstep.grid, tensor, moving))[:1]:
                element, holder = _element(reader, tensor, moving.elements[at], maps)
                message = (
                    f"Tile {moving.users[at]:,} reads {element} from tile {holder:,}, which may "
                    f"still be writing it. {_REMEDY}"
                )
                finding = error("race", message, [reader.name(tensor)], reader.kernel.source)
                deeds = ((superstep.grid, f"{element} is written"), (reader, "It is read"))
                sources = [(f"{deed} in this grid.", grid.kernel.source) for grid, deed in deeds]
                return replace(finding, notes=tuple(Note(t, s.file, s.line) for t, s in sources))
    return None


def _unheard(gap: MissingSync, maps: Sequence[TileMap]) -> Finding:
    """Return the race of words whose sender and receiver do not agree on the time."""
    if gap.before and gap.before[-1].plan.delivered:
        _, grid, plan = gap.before[-1]
        tensor, moving = next(iter(plan.delivered.items()))
        element, holder = _element(grid, tensor, moving.elements[0], maps)
        hazard = f"Tile {moving.users[0]:,} computes {element} for tile {holder:,}, which holds it"
        hazard += " and may not be listening when it is sent. Put a tv.sync() after this grid."
    elif gap.after:
        _, grid, plan = gap.after
        if plan.sliced:
            tensor, user = plan.sliced.table, plan.first_tile
            what = f"a row of '{grid.name(tensor)}' from the tiles that hold it"
        else:
            tensor, moving = next(iter(plan.fetched.items()))
            element, holder = _element(grid, tensor, moving.elements[0], maps)
            user, what = moving.users[0], f"{element} from tile {holder:,}"
        hazard = f"Tile {user:,} listens for {what} on a fixed cycle, and nothing starts their"
        hazard += " clocks together. Put a tv.sync() before this grid."
    else:
        _, grid, plan = gap.before[-1]
        tensor = [access.tensor for access in grid.accesses if access.writes][-1]
        hazard = (
            f"The host reads '{grid.name(tensor)}' back, and tile {plan.operations.argmax():,} "
            "may still be writing it. End the kernel with a tv.sync()."
        )
    return error("race", hazard, [grid.name(tensor)], grid.kernel.source)


def _is_written(grid: Grid, tensor: str, moving: RemoteElements) -> Array:
    written = np.zeros(moving.elements.size, bool)
    steps = Iterations(np.zeros([*grid.axes.values()], bool), every_step(grid))
    for access in (a for a in grid.accesses if a.writes and a.tensor == tensor):
        for points in touched_points(access, steps, grid.typed.facts, MOST_POINTS):
            written |= np.isin(moving.elements, points.flat(grid.shape(tensor))[1])
    return written


def _element(grid: Grid, tensor: str, flat: int, maps: Sequence[TileMap]) -> tuple[str, int]:
    """Return an element as the user would write it, and its tile."""
    index = [int(at) for at in np.unravel_index(flat, grid.shape(tensor))]
    return f"{grid.name(tensor)}{index}", int(owners(maps[grid.typed.facts.slots[tensor]], index))
