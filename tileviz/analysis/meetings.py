"""Every time that actors met at a barrier, as columns: a run may have a million."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tileviz.analysis.activity import traced
from tileviz.analysis.causes import rows_of
from tileviz.analysis.remembering import remembered
from tileviz.layout import Array
from tileviz.machine import HOST
from tileviz.sim import Run
from tileviz.sim.trace import PHASES, Meeting, Trace

_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Meetings:
    """The first four columns have a row for each meeting, and the others one for each arrival."""

    statement: Array  # its position in the host's Program, or -1
    flag: Array  # or else its position in the Machine's flags
    released: Array
    size: Array
    actor: Array
    arrived: Array

    @cached_property
    def first(self) -> Array:
        """Where each meeting's arrivals begin."""
        return np.asarray(self.size.cumsum() - self.size)

    @cached_property
    def came(self) -> Array:
        """When the last arrived."""
        return np.maximum.reduceat(self.arrived, self.first)

    @cached_property
    def delays(self) -> Array:
        """For each arrival, how long it waited for the last."""
        return np.asarray(self.came.repeat(self.size) - self.arrived)

    @cached_property
    def lost(self) -> Array:
        return np.add.reduceat(self.delays, self.first)

    @cached_property
    def last(self) -> Array:
        """The first of those who came last."""
        late = np.flatnonzero(self.delays == 0)
        return np.asarray(self.actor[late[np.searchsorted(late, self.first)]])

    @cached_property
    def tied(self) -> Array:
        """How many others came just as late."""
        return np.add.reduceat(self.delays == 0, self.first, dtype=np.int64) - 1

    def arrivals(self, meeting: int) -> slice:
        return slice(self.first[meeting], self.first[meeting] + self.size[meeting])


@remembered
def meetings(run: Run) -> Meetings:
    """Syncs and finishes, in order; then cache barriers, which the host passes alone; then the
    workers' waits for flags."""
    machine, trace = traced(run)
    spans = trace.spans
    rows = np.flatnonzero(spans.phase == PHASES.index("cache"))
    ones = np.ones_like(rows)
    parts = [
        _columns([*trace.meetings, *trace.finishes]),
        (spans.statement[rows], -ones, spans.end[rows], ones, spans.actor[rows], spans.start[rows]),
        *(_at_flag(trace, at, len(machine.semaphores) + at) for at in range(len(machine.flags))),
    ]
    return Meetings(*map(np.concatenate, zip(*parts, strict=True)))


def _columns(held: Sequence[Meeting]) -> tuple[Array, ...]:
    statement, released, size = (
        np.fromiter(column, np.int64, len(held))
        for column in (
            (each.statement for each in held),
            (each.released for each in held),
            (len(each.actors) for each in held),
        )
    )
    actor = np.concatenate([_NONE, *(each.actors for each in held)])
    arrived = np.concatenate([_NONE, *(each.arrived for each in held)])
    return statement, np.full(len(held), -1), released, size, actor, arrived


def _at_flag(trace: Trace, flag: int, semaphore: int) -> tuple[Array, ...]:
    """A worker that finds the flag already set meets nobody."""
    _, posted, asked = trace.handovers
    rows = rows_of(trace, semaphore)
    times = np.stack([asked[rows], posted[rows]], axis=1)
    times = times[times.max(axis=1) <= trace.end]
    is_there = np.stack([np.ones(len(times), bool), times[:, 1] > times[:, 0]], axis=1)
    pairs = np.broadcast_to([trace.dependencies[semaphore].acquirer or HOST, HOST], times.shape)
    each = np.full(len(times), -1), np.full(len(times), flag), times.max(axis=1)
    return (*each, is_there.sum(axis=1), pairs[is_there], times[is_there])
