"""A run as step functions of time, from which the state of the chip at any cycle can be read."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import BUSY, pauses, traced
from tileviz.analysis.causes import rows_of
from tileviz.layout import Array
from tileviz.sim import NEVER, Run
from tileviz.sim.trace import PHASES

NO_WORK = -1
DOINGS = (*PHASES, "")


class Track(NamedTuple):
    """`values[i]` holds from `times[i]` until the next time. The first time is 0."""

    times: Array
    values: Array

    def steps_at(self, cycles: Array | int) -> Array:
        return np.asarray(np.searchsorted(self.times, cycles, "right") - 1)

    def at(self, cycle: int) -> int:
        return int(self.values[self.steps_at(cycle)])


class Counts(NamedTuple):
    """How many objects of a pool have reached each stage. Object k is in buffer k % depth."""

    begun: Track  # its writer has it, and has started work
    filled: Track
    taken: Track  # its reader has it, and has started work
    freed: Track


def state_tracks(run: Run) -> list[Track]:
    """For each actor, its state as a position in STATES."""
    return list(_by_actor(run, *pauses(run), between=BUSY))


def work_tracks(run: Run) -> list[Track]:
    """For each actor, NO_WORK, or its statement's position times len(DOINGS), plus what it does.

    This comes from the trace's spans and meetings if it has any, and otherwise from its visits.
    """
    machine, trace = traced(run)
    if trace.spans.actor.size:
        syncs = [
            np.broadcast_arrays(actors, DOINGS.index(""), statement, arrived, released)
            for statement, actors, arrived, released in trace.meetings
        ]
        actor, phase, statement, start, end = np.concatenate([trace.spans, *syncs], axis=1)
        work = statement.astype(np.int64) * len(DOINGS) + phase
        return list(_by_actor(run, actor, work, start, end, between=NO_WORK))
    tracks = []
    for at in range(len(machine.actors)):
        statement, start = np.array(trace.visits.get(at, ()), np.int64).reshape(-1, 2).T
        times = np.concatenate(([0], start, [trace.finished.get(at, NEVER)]))
        work = statement * len(DOINGS) + DOINGS.index("")
        tracks.append(_track(times, np.concatenate(([NO_WORK], work, [NO_WORK])), trace.end))
    return tracks


def pool_counts(run: Run, states: list[Track]) -> dict[int, Counts]:
    """For each pool that has locks."""
    machine, trace = traced(run)
    _, posted, asked = trace.handovers

    def counter(at: int, times: Array, offset: int) -> Track:
        counts = trace.logs[at].first + offset + np.arange(times.size + 1)
        return _track(np.append(0, times), counts, trace.end)

    def given(at: int, offset: int) -> Track:
        return counter(at, posted[rows_of(trace, at)], offset)

    def started(at: int, offset: int) -> Track:
        rows, holder = rows_of(trace, at), trace.dependencies[at].acquirer
        times = np.maximum(posted[rows], asked[rows])
        return counter(at, times if holder is None else _next_busy(states[holder], times), offset)

    found = {}
    for at, pool in enumerate(machine.pools):
        if pool.free is not None and pool.full is not None:
            ready, room = (trace.dependencies[each].initial for each in (pool.full, pool.free))
            writing = started(pool.free, ready), given(pool.full, 0)
            found[at] = Counts(*writing, started(pool.full, 0), given(pool.free, -room))
    return found


def _by_actor(
    run: Run, actor: Array, value: Array, start: Array, end: Array, *, between: int
) -> Iterator[Track]:
    """From rows that do not overlap. One that lasts to the end of the run still holds there."""
    machine, trace = traced(run)
    order = np.lexsort((end, start, actor))
    times = np.column_stack((start, np.where(end < trace.end, end, NEVER)))[order]
    values = np.column_stack((value, np.full(value.size, between)))[order]
    lasting = (start < end)[order]
    times, values = times[lasting], values[lasting]
    edges = np.searchsorted(actor[order][lasting], np.arange(len(machine.actors) + 1))
    for first, stop in itertools.pairwise(edges):
        steps = np.append(0, times[first:stop]), np.append(between, values[first:stop])
        yield _track(*steps, trace.end)


def _track(times: Array, values: Array, end: int) -> Track:
    """Of several steps at one time, only the last shows."""
    shows = np.append(times[1:] != times[:-1], True) & (times <= end)
    times, values = times[shows], values[shows]
    changes = np.append(True, values[1:] != values[:-1])
    return Track(times[changes], values[changes])


def _next_busy(states: Track, times: Array) -> Array:
    starts = np.where(states.values == BUSY, states.times, NEVER)
    upcoming = np.minimum.accumulate(starts[::-1])[::-1]
    return np.asarray(np.maximum(times, upcoming[states.steps_at(times)]))
