"""What ended each wait: the moment, on another actor, that it was waiting for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.analysis.intervals import groups
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.sim import Trace

Cause = Literal["kernel", "stream", "DDR", "launch", "sync"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
KERNEL, STREAM, DDR, LAUNCH, SYNC = range(len(CAUSES))


class Wakings(NamedTuple):
    """One row for each wait that was answered within the run.

    `actor` could go on at `resumed` because of what `giver` did at `given`. The time between
    them went on a stream or on a copy, as `cause` says.
    """

    actor: Array
    semaphore: Array
    end: Array  # of the wait
    resumed: Array  # later only for a receiver, which goes on once all its object has come
    giver: Array
    given: Array
    cause: Array  # a position in CAUSES


def wakings(machine: Machine, trace: Trace) -> Wakings:
    semaphore, posted, asked = trace.handovers
    rows = np.flatnonzero((asked < posted) & (posted <= trace.end))
    semaphore, end = semaphore[rows], posted[rows]
    parties = [(each.acquirer or 0, each.releaser) for each in trace.dependencies]
    takers = np.array([taker for taker, _ in parties], np.int64)
    givers = np.array([taker if giver is None else giver for taker, giver in parties], np.int64)
    found = Wakings(
        takers[semaphore],
        semaphore,
        end,
        end.copy(),
        givers[semaphore],
        end.copy(),
        np.full(len(rows), STREAM),
    )
    _follow_streams(found, rows, machine, trace)
    _follow_copies(found, machine, trace)
    return found


def rows_of(trace: Trace, semaphore: int) -> slice:
    """A semaphore's part of `trace.handovers`."""
    column = trace.handovers.semaphore
    return slice(*np.searchsorted(column, np.array([semaphore, semaphore + 1], column.dtype)))


def receptions(machine: Machine, trace: Trace, stream: int) -> Iterator[tuple[int, slice, Array]]:
    """For each receiver: its semaphore of arrivals, their rows, and the cycles that each took."""
    for semaphore, ends in trace.flows[stream].ends.items():
        rows, first = rows_of(trace, semaphore), trace.logs[semaphore].first
        lengths = np.diff(np.array(ends, np.int64) // machine.streams[stream].bandwidth, prepend=0)
        yield semaphore, rows, lengths[first:][: rows.stop - rows.start]


def _follow_streams(found: Wakings, handovers: Array, machine: Machine, trace: Trace) -> None:
    """A receiver waits for its object's last byte, which left the sender a latency earlier."""
    for at, stream in enumerate(machine.streams):
        for _, rows, lengths in receptions(machine, trace, at):
            waits = slice(*np.searchsorted(handovers, (rows.start, rows.stop)))
            found.resumed[waits] += lengths[handovers[waits] - rows.start]
            found.given[waits] = (found.resumed[waits] - stream.latency).clip(0)


def _follow_copies(found: Wakings, machine: Machine, trace: Trace) -> None:
    """A worker that waits for its copies waits for the one that ends last."""
    logs = defaultdict(list)
    for log in trace.copies:
        logs[log.core.name].append(log.entries)
    rows = np.flatnonzero(found.giver == found.actor)
    for actor, mine in groups(found.actor[rows]):
        if entries := logs.get(machine.actors[actor].name):
            issued, done = (np.concatenate([each[at::3] for each in entries]) for at in (0, 1))
            order, waits = np.argsort(done), rows[mine]
            found.given[waits] = issued[order[np.searchsorted(done[order], found.end[waits])]]
            found.cause[waits] = DDR
