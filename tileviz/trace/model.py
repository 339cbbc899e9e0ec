"""A Trace: what each actor did when, as columns of NumPy arrays.

The simulator writes one, and so can an importer. Every view of time reads only this, so no two
can disagree. Times are cycles from the start of the run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np

from tileviz.layout import Array
from tileviz.machine import Bus, Chip, Hop, Tile, Wait, Work
from tileviz.trace.intervals import Intervals

NEVER = 2**62

Phase = Work | Wait
WAITS: tuple[Wait, ...] = get_args(Wait)
PHASES: tuple[Phase, ...] = (*get_args(Work), *WAITS)
# A state sums up several phases: all work is "busy", and a barrier starves those who wait at it.
State = Literal["busy", "starved", "blocked", "idle"]
STATES: tuple[State, ...] = get_args(State)
BUSY, STARVED, BLOCKED, IDLE = range(len(STATES))
STATE_OF_PHASE = np.array([BUSY] * len(get_args(Work)) + [STARVED, STARVED, BLOCKED, IDLE], np.int8)
# What a cycle of the critical path was spent on.
Cause = Literal["kernel", "stream", "DDR", "launch", "sync"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
KERNEL, STREAM, DDR, LAUNCH, SYNC = range(len(CAUSES))
# How a barrier is passed: see BarrierEvents.
Passage = Literal["sync", "finish", "cache", "lock"]
PASSAGES: tuple[Passage, ...] = get_args(Passage)
Medium = Literal["link", "dram"]


class Track(NamedTuple):
    """One actor's row of a Trace. If the host has one, it is the first."""

    name: str
    unit: Literal["host", "core", "channel"]
    tile: Tile | None = None
    part: str | None = None  # the worker that it runs, or the fifo that it moves
    phase: Phase = "idle"  # wherever none of its spans says otherwise
    cause: Cause = "kernel"  # wherever `Trace.causes` does not say otherwise
    instance: int | None = None  # its number, among cores that run the same code
    sends: bool = False  # for a channel
    number: int = 0  # among the channels of its tile that go the same way


class LaunchSpan(NamedTuple):
    """The time for which some tracks have the chip to themselves. They are idle outside it."""

    name: str
    tracks: range
    start: int
    ready: int  # when the host has configured the chip for it
    end: int


class Dependency(NamedTuple):
    """Something that one track waits for and another provides, token by token."""

    node: str  # the part of the design that it belongs to
    wait: Phase  # what a wait for it counts as
    acquirer: int | None  # tracks
    releaser: int | None
    initial: int = 0  # tokens
    earlier: int = 0  # tokens that passed before this run


class Spans(NamedTuple):
    """Stretches of one track's time in one phase. The spans of a track never overlap."""

    track: Array
    phase: Array  # a position in PHASES
    start: Array
    end: Array
    dependency: Array  # what a wait was for, or -1
    statement: Array  # the position in the host's Program, where that is known; or -1


class Instructions(NamedTuple):
    """The parts of the host's Program that each track executed, in order, waits included."""

    track: Array
    phase: Array
    statement: Array
    start: Array
    end: Array


class TokenEvents(NamedTuple):
    """Every token that was given or wanted, by dependency and then in order."""

    dependency: Array
    given: Array  # NEVER if it was not
    wanted: Array

    def rows_of(self, dependency: int) -> slice:
        bounds = np.array([dependency, dependency + 1], self.dependency.dtype)
        return slice(*np.searchsorted(self.dependency, bounds))


class WakeEdges(NamedTuple):
    """Every wait that was answered: `track` went on at `resumed` for what `source` did at `sent`.

    The time between the two went on a stream, a copy or a barrier, as `cause` says.
    """

    track: Array
    dependency: Array  # or -1
    end: Array  # of the wait
    resumed: Array  # later only for a receiver, which goes on once all its object has come
    source: Array
    sent: Array
    cause: Array  # a position in CAUSES


class CauseSpans(NamedTuple):
    """Busy time that went on something other than its track's usual cause."""

    track: Array
    cause: Array
    start: Array  # in order, for each track and cause
    end: Array


@dataclass(frozen=True)
class BarrierEvents:
    """Every time that tracks met at a barrier.

    The first five columns have a row for each event, and the other two a row for each arrival.
    """

    passage: Array  # a position in PASSAGES
    statement: Array  # its position in the host's Program, or -1
    dependency: Array  # or else what was waited for
    released: Array
    size: Array
    track: Array
    arrived: Array

    @cached_property
    def first(self) -> Array:
        """The row of each event's first arrival."""
        return np.asarray(self.size.cumsum() - self.size)

    @cached_property
    def came(self) -> Array:
        """The time of each event's last arrival."""
        return np.maximum.reduceat(self.arrived, self.first)

    @cached_property
    def delays(self) -> Array:
        """The cycles for which each arrival waited for the last."""
        return np.asarray(self.came.repeat(self.size) - self.arrived)

    @cached_property
    def lost(self) -> Array:
        """The sum of each event's delays."""
        return np.add.reduceat(self.delays, self.first)

    @cached_property
    def last(self) -> Array:
        """The track that came last to each event; of several, the first."""
        late = np.flatnonzero(self.delays == 0)
        return np.asarray(self.track[late[np.searchsorted(late, self.first)]])

    @cached_property
    def tied(self) -> Array:
        """The number of other tracks that came just as late to each event."""
        return np.add.reduceat(self.delays == 0, self.first, dtype=np.int64) - 1

    @property
    def syncs(self) -> int:
        """The number of events at which a whole group of tracks was synchronised."""
        return int(np.count_nonzero(self.passage == PASSAGES.index("sync")))

    def arrivals(self, event: int) -> slice:
        return slice(self.first[event], self.first[event] + self.size[event])


class Counter(NamedTuple):
    """A fifo or a queue whose contents are counted."""

    name: str
    part: str | None
    tile: Tile | None
    capacity: int | None  # None if it has no limit


class Occupancy(NamedTuple):
    """The objects in each counter over time. A counter that is None has no lane in `objects`."""

    counters: Sequence[Counter | None]
    objects: Intervals


class Carrier(NamedTuple):
    """Something that moves bytes at a limited rate: a fifo's stream, or a bus."""

    name: str
    kind: Medium
    bandwidth: float | None  # bytes per cycle
    hops: tuple[Hop, ...] = ()
    tile: Tile | None = None  # of a bank where that is known, or of a tile's own port
    fifo: str | None = None

    @classmethod
    def of(cls, bus: Bus) -> "Carrier":
        """Return the carrier of a tile's port, a link between tiles or a bank."""
        if not bus.hop:
            return cls(bus.name, "dram", bus.bandwidth, tile=bus.tile)
        if bus.hop[0] == bus.hop[1]:
            return cls(bus.name, "link", bus.bandwidth, tile=bus.hop[0])
        return cls(bus.name, "link", bus.bandwidth, (bus.hop,))


class Traffic(NamedTuple):
    """The load on each carrier over time. A route is traffic that crosses the same carriers."""

    carriers: Sequence[Carrier]
    routes: Intervals
    costs: Array  # by carrier and route: the cycles for which a unit of traffic holds it

    def shares(self, start: float, end: float) -> Array:
        """Return the part of the time for which each carrier was in use."""
        held = self.costs @ self.routes.totals(self.costs.shape[1], start, end)
        return np.asarray((held / (end - start or 1)).clip(0, 1))

    def over_time(self, bins: int, start: float, end: float) -> Array:
        """Return the `shares` of each of `bins` equal stretches, with axes (carrier, bin).

        What is more than a carrier can do in one stretch queues, and shows in the next.
        """
        asked = self.costs @ self.routes.binned(self.costs.shape[1], bins, start, end)
        excess = (asked - 1).cumsum(axis=1)
        queued = excess - np.minimum.accumulate(excess.clip(max=0), axis=1)
        return np.asarray((asked - np.diff(queued, axis=1, prepend=0)).clip(0, 1))


Table = TypeVar("Table", bound=tuple[Array, ...])


def no_rows(table: type[Table]) -> Table:
    """Return an empty table of columns."""
    return table(*np.zeros((len(table.__annotations__), 0), np.int64))


def concatenated(table: type[Table], parts: Sequence[Sequence[Array | int]]) -> Table:
    """Join tables end to end. In a part, a number stands for a whole column."""
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    return table(*map(np.concatenate, columns)) if parts else no_rows(table)


class Trace:
    """The timeline of one run on one chip.

    Only `spans` must be given. A subclass may work out any of the tables when it is first read.
    """

    is_measured = False  # whether a chip recorded it
    dependencies: Sequence[Dependency] = ()
    launches: Sequence[LaunchSpan] = ()  # if there are several
    statements: Sequence[str] = ()  # the text of each statement of the host's Program
    instructions = no_rows(Instructions)
    tokens = no_rows(TokenEvents)
    edges = no_rows(WakeEdges)
    causes = no_rows(CauseSpans)
    barriers = BarrierEvents(*np.zeros((7, 0), np.int64))
    occupancy = Occupancy((), Intervals.joined(()))
    traffic = Traffic((), Intervals.joined(()), np.zeros((0, 0)))

    def __init__(self, name: str, chip: Chip, end: int, tracks: Sequence[Track], spans: Spans):
        self.name, self.chip, self.end, self.tracks, self.spans = name, chip, end, tracks, spans

    @cached_property
    def usual_phases(self) -> Array:
        """The position in PHASES of each track's own phase."""
        return np.array([PHASES.index(track.phase) for track in self.tracks], np.int8)

    @property
    def periods(self) -> Sequence[LaunchSpan]:
        """Its launches, or else the whole run as one."""
        return self.launches or [LaunchSpan("", range(len(self.tracks)), 0, 0, self.end)]

    @cached_property
    def units(self) -> Array:
        """For each track, the first that runs on its core or channel. Only launches share one."""
        if not self.launches:
            return np.arange(len(self.tracks))
        firsts: dict[object, int] = {}
        keys = ((each.unit, each.tile, each.phase, each.sends, each.number) for each in self.tracks)
        return np.array([firsts.setdefault(key, at) for at, key in enumerate(keys)])

    @cached_property
    def lifetimes(self) -> Array:
        """For each track, the cycles at which it gets the chip and gives it up."""
        found = np.tile([0, self.end], (len(self.tracks), 1))
        for launch in self.launches:
            found[launch.tracks] = launch.ready, launch.end
        return found

    @cached_property
    def timeline(self) -> Spans:
        """The spans with the gaps between them filled in, by track and then in order of time."""
        count, spans = len(self.tracks), self.spans
        # A span of no length at each track's end closes its last gap.
        ends = (np.arange(count), 0, self.end, self.end, -1, -1)
        spans = concatenated(Spans, [spans, ends])
        order = np.lexsort((spans.start, spans.track))
        track, phase, start, end, dependency, statement = (column[order] for column in spans)
        before = np.where(np.diff(track, prepend=-1), 0, np.roll(end, 1))
        gaps = np.broadcast_arrays(track, self.usual_phases[track], before, start, -1, -1)
        rows = (track, phase, start, end, dependency, statement)
        lasting = np.column_stack([before < start, start < end]).ravel()
        return Spans(
            *(np.column_stack(pair).ravel()[lasting] for pair in zip(gaps, rows, strict=True))
        )

    def subjects(self, spans: Spans) -> tuple[list[str], Array]:
        """Return some texts, and the position among them of what each span is about.

        That is the code that it runs, or else what it waits for, or else the empty text.
        """
        texts = ["", *(each.node for each in self.dependencies), *self.statements]
        code = len(self.dependencies) + spans.statement
        return texts, np.where(spans.statement < 0, spans.dependency, code) + 1

    def __repr__(self) -> str:
        size = f"{len(self.tracks):,} tracks, {self.end:,} cycles"
        return f"<Trace of {self.name!r} on {self.chip.name}: {size}>"
