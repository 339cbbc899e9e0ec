"""Finds the state that one run leaves for the next."""

from collections.abc import Iterator

import numpy as np

from tileviz.layout import Array
from tileviz.sim.assembly import Assembly
from tileviz.sim.memory import Cell


def mark_leftovers(resting: Assembly, fresh: Assembly) -> tuple[str, ...]:
    """Marks as undefined whatever differs from a fresh chip that has run as far as it can alone.

    Returns the buffers, fifos and workers that hold such values in use.
    """
    holders = []
    for at, pool in enumerate(resting.machine.pools):
        turned = waiting = 0
        if pool.full is not None and pool.free is not None:
            full, free = (
                len(resting.semaphores[s].posted) - len(fresh.semaphores[s].posted)
                for s in (pool.full, pool.free)
            )
            turned, waiting = full, full - free + len(fresh.semaphores[pool.full].posted)
        cells, changed = resting.cells[at], False
        for slot, pristine in enumerate(fresh.cells[at]):
            cell = cells[(slot + turned) % len(cells)]
            stale = (_differing(cell, pristine) | pristine.mask()) & ~cell.mask()
            if stale.any():
                cell.own_mask()[stale] = changed = True
        if (changed or at in resting.tainted) and (pool.full is None or waiting):
            resting.tainted.add(at)
            holders.append(pool.node)
    return tuple(dict.fromkeys([*holders, *_mark_variables(resting, fresh)]))


def _mark_variables(resting: Assembly, fresh: Assembly) -> Iterator[str]:
    """A worker may have read a value already, and be waiting with it. Yields those that are."""
    for actor in fresh.masks:
        now, then = resting.frame_of(actor).f_locals, fresh.frame_of(actor).f_locals
        for var in fresh.masks[actor]:
            if np.asarray(now.get(f"v{var}")).tobytes() != np.asarray(then[f"v{var}"]).tobytes():
                resting.masks[actor][var] = np.True_
                yield resting.machine.actors[actor].name


def _differing(one: Cell, other: Cell) -> Array:
    unequal = np.asarray(one.raw) != np.asarray(other.raw)
    return np.asarray(unequal.reshape(one.flat.size, -1).any(axis=1))
