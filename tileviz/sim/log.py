"""The EventLog: all that the simulator noted during a run, in the form in which it noted it.

Findings are drawn from the log, and so is the run's Trace. Times are cycles from the run's start,
except in the logs that a chip keeps for its whole life, whose clock read `origin` then.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileviz.findings import Source
from tileviz.layout import Array, Pattern
from tileviz.machine import Path
from tileviz.sim.journal import Journal
from tileviz.sim.race_detector import Race
from tileviz.sim.scheduler import BarrierEvent, LockWait
from tileviz.trace import NEVER, Dependency


class TokenLog(NamedTuple):
    """When each token of a semaphore was given and first wanted, since the chip was configured.

    The lists go on growing if the chip runs again, so their lengths at the run's end are kept.
    """

    posted: Sequence[int]
    asked: Sequence[int]
    givers: Sequence[int]
    given: int
    wanted: int
    given_before: int = 0  # this run began


class StreamLog(NamedTuple):
    """The progress of a stream since the chip was configured."""

    positions: Sequence[int]  # the bytes sent by the end of each unbroken burst
    times: Sequence[int]
    ends: Mapping[int, Sequence[int]]  # for each dependency of arrivals, each token's position
    sent: int  # bytes, in this run


class CopyLog(NamedTuple):
    """Every time that one core did one Copy."""

    actor: int
    tensor: str  # or the fifo or buffer that a multicast sends
    is_read: bool
    page_bytes: int
    entries: list[Any]  # three for each: when it was issued, when it was done, its pages' banks
    on_chip: Path | None = None  # its way to a shard, or a multicast's tree; None if it is to DRAM


class HostTransfer(NamedTuple):
    """One fill or drain. What the host knew of it is dated by the number queued by then."""

    channel: int  # actor
    tensor: str
    pattern: Pattern
    nbytes: int
    statement: int
    source: Source
    done_at: int  # the cycle, or NEVER
    awaited_after: int | None  # when the host knew that it was done
    forgotten_after: int | None  # when the host finished its group
    bus_cycles: float  # for which it holds its channel's bus, in all


class Blocked(NamedTuple):
    """What an actor was waiting for when the chip came to rest."""

    dependency: int
    statement: int | None  # for an actor that runs a Program, the position in it
    source: Source
    lock: LockWait | None = None


@dataclass(frozen=True, repr=False)
class EventLog:
    """The raw record of one run."""

    end: int  # when the host finished, or else when the last thing happened
    origin: int
    finished: Mapping[int, int]  # the actors that ran to their end, and when
    blocked: Mapping[int, Blocked]
    dependencies: Sequence[Dependency]  # the Machine's semaphores come first
    tokens: Sequence[TokenLog]  # for each dependency
    streams: Sequence[StreamLog]
    copies: Sequence[CopyLog]
    transfers: Sequence[HostTransfer]
    launched: Sequence[int]  # when the host began to start each launch, as far as it came
    barriers: Sequence[BarrierEvent]
    # Columns: those of `trace.Instructions`, and then the end of the work before any wait.
    instructions: Sequence[Array]
    races: Sequence[Race]
    undefined_branches: Sequence[tuple[int, Source]]  # actors that an undefined value steered
    undefined_sources: Sequence[str]  # workers in whose outputs undefined values begin
    stale: Sequence[str]  # buffers and fifos in which the previous run left values
    mid_loop: Sequence[str]  # workers that it left within a loop whose index they use
    buffers: Mapping[str, Array]  # the last values of the buffers that lie on no one tile
    # Only if asked for, by actor: the journals, and each statement begun with the logs' time then.
    journals: Mapping[int, Sequence[Journal]]
    visits: Mapping[int, Sequence[int]]

    def given(self, dependency: int, cycle: float = NEVER) -> int:
        """Count the tokens given up to `cycle`, since the chip was configured."""
        log = self.tokens[dependency]
        # A slice, because reading an entry of the simulator's own list may count as an acquire.
        times = log.posted[: log.given] if cycle < NEVER else None
        return log.given if times is None else bisect_right(times, cycle + self.origin)

    @property
    def events(self) -> int:
        """The size of the run: its tokens and its instructions."""
        earlier = sum(each.earlier for each in self.dependencies)
        tokens = sum(max(log.given, log.wanted) for log in self.tokens)
        return tokens - earlier + sum(len(columns[0]) for columns in self.instructions)
