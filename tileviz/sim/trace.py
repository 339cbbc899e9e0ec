"""The record of a run, as columns of NumPy arrays. Times are cycles from the run's start."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.findings import Source
from tileviz.layout import Array, Pattern
from tileviz.sim.copies import CopyLog
from tileviz.sim.dependencies import Dependency
from tileviz.sim.ordering import Race
from tileviz.sim.watching import Entry

NEVER = 2**62

Phase = Literal["compute", "load", "store", "exchange", "issue", "cache", "push", "pop"]
PHASES: tuple[Phase, ...] = get_args(Phase)


class History(NamedTuple):
    """When each of a semaphore's tokens was given, and when each was first wanted."""

    posted: Sequence[int]
    asked: Sequence[int]


class Log(NamedTuple):
    """The part of one semaphore's history that belongs to this run."""

    tokens: History
    first: int
    posted: int  # lengths when the array came to rest
    asked: int


class Handovers(NamedTuple):
    """One row for each token that was given or wanted, by semaphore and then in order."""

    semaphore: Array
    posted: Array  # NEVER if it was not given
    asked: Array  # NEVER if it was not wanted


class Waits(NamedTuple):
    """One row for each time that an actor stood still, clipped to the run."""

    actor: Array
    semaphore: Array
    start: Array
    end: Array
    answered: Array  # False where it was still waiting when the run ended


class Stuck(NamedTuple):
    """What an actor was waiting for when the array came to rest."""

    semaphore: int
    statement: int | None  # for an actor with a Program, the position in it
    source: Source


class HostTransfer(NamedTuple):
    """One fill or drain. What the host knew of it is dated by the number queued by then."""

    channel: int  # actor
    tensor: str
    pattern: Pattern
    statement: int
    source: Source
    done_at: int  # the cycle, or NEVER
    awaited_after: int | None  # when the host knew that it was done
    forgotten_after: int | None  # when the host finished its group
    bus: int
    bus_cycles: float  # for which it holds the bus, in all


class Flow(NamedTuple):
    """One stream's progress since the chip was configured, in the logs' time."""

    positions: Sequence[int]  # the bytes sent by the end of each unbroken burst
    times: Sequence[int]
    ends: Mapping[int, Sequence[int]]  # for each semaphore of arrivals, the position of each token


class Spans(NamedTuple):
    """One row for each piece of a one-program design that an actor did, in order for each actor.

    An actor's busy time that no row covers is its own arithmetic. A pop's row covers its wait.
    """

    actor: Array
    phase: Array  # a position in PHASES
    statement: Array  # the position in the host's Program
    start: Array
    end: Array


class Meeting(NamedTuple):
    """One passing of a `Sync` in a one-program design, or of the host's `Finish`."""

    statement: int  # its position in the host's Program
    actors: Array
    arrived: Array  # when each of them had done all that comes before it
    released: int


NO_SPANS = Spans(*np.zeros((len(Spans._fields), 0), np.int64))


@dataclass(frozen=True)
class Trace:
    end: int  # when the host finished, or else when the last thing happened
    dependencies: Sequence[Dependency]  # for each semaphore; the Machine's come first
    finished: Mapping[int, int]  # the actors that ran to their end, and when
    stuck: Mapping[int, Stuck]
    transfers: Sequence[HostTransfer]
    sent: Sequence[int]  # bytes, for each stream
    races: Sequence[Race]
    blind: Sequence[tuple[int, int]]  # actors and statements that an undefined value steered
    careless: Sequence[str]  # workers in whose outputs undefined values begin
    leftovers: Sequence[str]  # buffers and fifos in which the previous run left values
    midway: Sequence[str]  # workers that it left within a loop whose index they use
    journals: Mapping[int, Sequence[Entry]] = field(repr=False)  # only if asked for
    logs: Sequence[Log] = field(repr=False)
    origin: int = field(repr=False)  # the logs' time at the start of this run
    flows: Sequence[Flow] = field(default=(), repr=False)  # for each stream
    copies: Sequence[CopyLog] = field(default=(), repr=False)
    # Only if asked for. For each processor, every statement that it began and the logs' time then.
    visits: Mapping[int, Sequence[int]] = field(default_factory=dict, repr=False)
    spans: Spans = field(default=NO_SPANS, repr=False)
    meetings: Sequence[Meeting] = field(default=(), repr=False)
    selected: Sequence[int] = field(default=(), repr=False)  # the sender of each dynamic lookup
    finishes: Sequence[Meeting] = field(default=(), repr=False)

    def given(self, semaphore: int, cycle: float = NEVER) -> int:
        """The tokens given up to `cycle`, since the chip was configured."""
        tokens, _, posted, _ = self.logs[semaphore]
        # A plain list, because reading the simulator's own log may count as an acquire.
        return (
            bisect_right(tokens.posted[:posted], cycle + self.origin) if cycle < NEVER else posted
        )

    def wanted(self, semaphore: int) -> int:
        """The tokens asked for, since the chip was configured."""
        return self.logs[semaphore].asked

    @cached_property
    def handovers(self) -> Handovers:
        counts = [max(log.posted, log.asked) - log.first for log in self.logs]
        posted, asked = np.full((2, sum(counts)), NEVER)
        row = 0
        for log, count in zip(self.logs, counts, strict=True):
            for column, times in (
                (posted, log.tokens.posted[log.first : log.posted]),
                (asked, log.tokens.asked[log.first : log.asked]),
            ):
                values = np.asarray(times, np.int64)
                column[row : row + len(times)] = np.maximum(values - self.origin, 0)
            row += count
        return Handovers(np.repeat(np.arange(len(counts), dtype=np.int32), counts), posted, asked)

    @cached_property
    def waits(self) -> Waits:
        semaphore, posted, asked = self.handovers
        rows = np.flatnonzero((asked < posted) & (asked < self.end))
        semaphore, posted, asked = semaphore[rows], posted[rows], asked[rows]
        acquirers = np.array([each.acquirer or 0 for each in self.dependencies], np.int32)
        end = np.minimum(posted, self.end)
        return Waits(acquirers[semaphore], semaphore, asked, end, posted <= self.end)
