"""Finds the state that one run leaves for the next.

That is whatever differs from a fresh chip that has run as far as it can without the host.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tileviz.ir.nodes import For
from tileviz.ir.walk import size_of, statements, variables
from tileviz.machine import Processor
from tileviz.sim.assembly import Assembly
from tileviz.sim.calls import differing
from tileviz.sim.locating import statement_at
from tileviz.sim.memory import Cell
from tileviz.sim.streams import Tap


class Leftovers(NamedTuple):
    holders: tuple[str, ...] = ()  # buffers, fifos and workers with values still in use
    midway: tuple[str, ...] = ()  # workers that stopped within a loop whose index they use


def mark_leftovers(resting: Assembly, fresh: Assembly) -> Leftovers:
    """Marks such values as undefined."""
    holders = (*_pools(resting, fresh), *_streams(resting, fresh), *_variables(resting, fresh))
    return Leftovers(tuple(dict.fromkeys(holders)), tuple(_loops(resting, fresh)))


def _pools(resting: Assembly, fresh: Assembly) -> Iterator[str]:
    for at, pool in enumerate(resting.machine.pools):
        turned, in_use = 0, pool.full is None
        if pool.full is not None and pool.free is not None:
            full, free = (len(resting.semaphores[s].posted) for s in (pool.full, pool.free))
            turned = full - len(fresh.semaphores[pool.full].posted)
            in_use = full + resting.dependencies[pool.free].initial > free
        cells = resting.cells[at]
        for slot, pristine in enumerate(fresh.cells[at]):
            cell = cells[(slot + turned) % len(cells)]
            stale = (differing(cell.flat, pristine.flat) | pristine.mask()) & ~cell.mask()
            if stale.any():
                cell.own_mask()[stale] = True
                resting.tainted.add(at)
        if in_use and at in resting.tainted:
            yield pool.node


def _streams(resting: Assembly, fresh: Assembly) -> Iterator[str]:
    """What is on its way, or still queued at a shim."""

    def pending(tap: Tap) -> bytes:
        return b"".join(content for content, _ in tap.payloads or ())[tap.used :]

    for wire, pristine in zip(resting.wires, fresh.wires, strict=True):
        for tap, untouched in zip(wire.taps, pristine.taps, strict=True):
            if tap.payloads and pending(tap) != pending(untouched):
                for at, (content, _) in enumerate(list(tap.payloads)):
                    tap.payloads[at] = content, np.ones(len(content), bool)
                yield wire.stream.fifo
    for queue in resting.queues.values():
        for job in queue.waiting:
            if job.tensor.cell:
                job.tensor = job.tensor._replace(cell=Cell(job.tensor.cell.data, defined=False))
                yield queue.fifo


def _variables(resting: Assembly, fresh: Assembly) -> Iterator[str]:
    """A worker may have read a value already, and be waiting with it."""
    for actor in fresh.masks:
        now, then = resting.frame_of(actor).f_locals, fresh.frame_of(actor).f_locals
        for var in fresh.masks[actor]:
            if np.asarray(now.get(f"v{var}")).tobytes() != np.asarray(then[f"v{var}"]).tobytes():
                resting.masks[actor][var] = np.True_
                yield resting.machine.actors[actor].name


def _loops(resting: Assembly, fresh: Assembly) -> Iterator[str]:
    for at, actor in enumerate(resting.machine.actors):
        if isinstance(actor, Processor) and at in fresh.masks:
            now, then = resting.frame_of(at), fresh.frame_of(at)
            position = statement_at(resting, at, now.f_lineno)[0] or 0
            around = (
                loop
                for start, loop in enumerate(statements(actor.program.body))
                if isinstance(loop, For) and start < position <= start + size_of(loop.body)
            )
            used = [f"v{loop.var}" for loop in around if _uses_index(loop)]
            if any(now.f_locals.get(name) != then.f_locals.get(name) for name in used):
                yield actor.name


def _uses_index(loop: For) -> bool:
    return any(loop.var in variables(statement) for statement in statements(loop.body))
