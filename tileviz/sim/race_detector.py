"""The race detector: it finds accesses to unguarded memory that nothing orders.

Memory is unguarded if several actors can reach it with no fifo to make them take turns, as with a
shared buffer, or a tensor that the host and a command queue both use.

The detector goes by happens-before, not by timing. Each actor has a vector clock, which counts the
accesses of every actor that came before its own next step. A semaphore's tokens carry their giver's
clock to their taker. Each unguarded memory has shadow memory (a `Shadow`), which says who last
touched each element. That costs time, so `sim/state.py` sets it up only for Machines that have such
memory. `analysis/races.py` turns the races into findings.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.findings import Source
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.walk import refs, statements
from tileviz.kernels import Kernel
from tileviz.layout import Array, Shape
from tileviz.machine import HOST, Routine
from tileviz.sim.calls import written_refs
from tileviz.sim.memory import BufferState, differing

# A count of accesses for each actor. It is never changed once made, so tokens can share it.
VectorClock = dict[int, int]
# Besides accesses that nothing orders: a write still in the host's cache when a queue reads, the
# host's read of an outdated copy, and a write that may come after the run's end.
RaceKind = Literal["unordered", "unflushed", "stale", "unfinished"]
# An object's number on its port, and where in it an access starts: a number, or one for each lane.
Address = tuple[int, Any]
# One execution of a statement: its position, the shape of its lanes if it is vectorised, and the
# address of each of its references that is watched.
Execution = tuple[int, tuple[int, ...], Sequence[Address | None]]

Elements = Array | slice  # of a flat memory. Adjacent ones are many times quicker as a slice.

_UNFLUSHED = np.iinfo(np.int32).max


class MemoryAccess(NamedTuple):
    actor: int
    writes: bool
    source: Source


class Race(NamedTuple):
    memory: str
    element: int
    first: MemoryAccess
    second: MemoryAccess
    kind: RaceKind = "unordered"


def joined(one: VectorClock, other: VectorClock) -> VectorClock:
    """Return the join of two vector clocks: the larger count for each actor."""
    if one is other or not (later := {a: n for a, n in other.items() if n > one.get(a, 0)}):
        return one
    return one | later


class RaceDetector:
    """Every actor's vector clock and accesses, and the races found so far."""

    def __init__(self, actors: int) -> None:
        self.clocks: list[VectorClock] = [{} for _ in range(actors)]
        self.races: dict[tuple[str, frozenset[int]], Race] = {}  # one for each pair of actors
        self.history: list[list[MemoryAccess]] = [[] for _ in range(actors)]

    def tick(self, access: MemoryAccess) -> int:
        """Count an access, and return its number among its actor's, from 1."""
        history = self.history[access.actor]
        history.append(access)
        self.clocks[access.actor] = self.clocks[access.actor] | {access.actor: len(history)}
        return len(history)

    def acquire(self, actor: int, clock: VectorClock) -> None:
        """Order an actor's next step after all that `clock` counts."""
        self.clocks[actor] = joined(self.clocks[actor], clock)

    def synchronise(self, actors: Collection[int]) -> None:
        """Order the next step of each of some actors after all that any of them has done."""
        clock = functools.reduce(joined, (self.clocks[actor] for actor in actors))
        for actor in actors:
            self.clocks[actor] = clock

    def report(self, race: Race) -> None:
        self.races.setdefault((race.memory, frozenset([race.first.actor, race.second.actor])), race)


class ClockedLog(list[int]):
    """The times of a semaphore's or a stream's tokens, each with its sender's vector clock.

    Appending a time is a release by the sender, and reading one is an acquire by the receiver.
    """

    def __init__(self, times: list[int], races: RaceDetector, sender: int, receiver: int) -> None:
        super().__init__(times)
        self.races, self.sender, self.receiver = races, sender, receiver
        self.carried: list[VectorClock] = [{}] * len(times)

    def append(self, time: int) -> None:
        super().append(time)
        self.carried.append(self.races.clocks[self.sender])

    def extend(self, times: Any) -> None:
        for time in times:
            self.append(time)

    def __getitem__(self, at: Any) -> Any:
        # Actors index from the front. Slices and the last entry are only read for the trace.
        if isinstance(at, int) and at >= 0:
            self.races.acquire(self.receiver, self.carried[at])
        return super().__getitem__(at)


class ClockedReader:
    """One more receiver's view of a ClockedLog that a broadcast shares."""

    def __init__(self, log: ClockedLog, receiver: int) -> None:
        self.log, self.receiver = log, receiver

    def __getitem__(self, at: int) -> int:
        self.log.races.acquire(self.receiver, self.log.carried[at])
        return list.__getitem__(self.log, at)


def _selected(elements: Elements, mask: Array) -> Array:
    """Return the numbers of those of some elements for which a mask holds."""
    return elements.start + np.flatnonzero(mask) if isinstance(elements, slice) else elements[mask]


class Shadow:
    """The shadow of one unguarded memory: which access of each actor last touched each element."""

    def __init__(self, name: str, size: int, races: RaceDetector) -> None:
        self.name, self.size, self.races = name, size, races
        self._last: dict[tuple[int, bool], Array] = {}  # by actor, and whether it wrote

    def touch(self, access: MemoryAccess, elements: Elements) -> None:
        """Record an access, and report a race with any earlier one that is not before it."""
        races = self.races
        clock = races.clocks[access.actor]
        for (actor, writes), counts in self._last.items():
            seen = clock.get(actor, 0)
            if (writes or access.writes) and seen < len(races.history[actor]):
                for element in _selected(elements, counts[elements] > seen)[:1]:
                    earlier = races.history[actor][counts[element] - 1]
                    races.report(Race(self.name, int(element), earlier, access))
        if (key := (access.actor, access.writes)) not in self._last:
            self._last[key] = np.zeros(self.size, np.int32)
        self._last[key][elements] = races.tick(access)

    def touch_box(self, access: MemoryAccess, shape: Shape, box: tuple[slice, ...]) -> None:
        """Record an access to a box of a tensor of that shape."""
        self.touch(access, np.ravel_multi_index(tuple(np.mgrid[box]), shape).ravel())

    def inspect(self, access: MemoryAccess, elements: Elements) -> None:
        """Record that a user's NumPy model of a kernel was given some elements.

        Its code is opaque, so a ValueShadow also compares values to learn which of them it wrote.
        """
        self.touch(access, elements)

    def last_write(self, actor: int, element: int) -> MemoryAccess:
        write: MemoryAccess = self.races.history[actor][self._last[actor, True][element] - 1]
        return write

    def unordered_writes(self, observer: int) -> Iterator[tuple[int, MemoryAccess]]:
        """Yield an element and a write for each actor with writes not ordered before `observer`."""
        clock = self.races.clocks[observer]
        for (actor, writes), counts in self._last.items():
            for element in np.flatnonzero(counts > clock.get(actor, 0))[:1] if writes else ():
                yield int(element), self.last_write(actor, element)


class BoxShadow(Shadow):
    """The shadow of a tensor that is only copied in boxes, which costs the same for any size.

    It files each access under the cells of a grid that its box overlaps.
    """

    def __init__(self, name: str, cell: Shape, races: RaceDetector) -> None:
        super().__init__(name, 0, races)
        self._cell = cell
        self._boxes = defaultdict[Shape, dict[tuple[int, bool, Shape, Shape], int]](dict)

    def touch_box(self, access: MemoryAccess, shape: Shape, box: tuple[slice, ...]) -> None:
        races, start, stop = self.races, tuple(s.start for s in box), tuple(s.stop for s in box)
        number, clock = races.tick(access), races.clocks[access.actor]
        spans = zip(start, stop, self._cell, strict=True)
        for cell in itertools.product(*(range(a // side, -(-b // side)) for a, b, side in spans)):
            for (actor, writes, first, end), count in self._boxes[cell].items():
                if (writes or access.writes) and count > clock.get(actor, 0):
                    corner = tuple(map(max, start, first))
                    if all(map(int.__lt__, corner, map(min, stop, end))):
                        element = int(np.ravel_multi_index(corner, shape))
                        earlier = races.history[actor][count - 1]
                        races.report(Race(self.name, element, earlier, access))
            self._boxes[cell][access.actor, access.writes, start, stop] = number


class ValueShadow(Shadow):
    """The shadow of a buffer whose values are computed, which can tell what an access changed.

    With `is_parameter`, the host writes run-time parameters into the buffer. A write that leaves a
    value as it was is then no race.
    """

    def __init__(
        self, name: str, cell: BufferState, races: RaceDetector, *, is_parameter: bool
    ) -> None:
        super().__init__(name, cell.flat.size, races)
        self.cell, self.values, self.undefined = cell, cell.flat.copy(), cell.mask().copy()
        self.is_parameter = is_parameter

    def touch(self, access: MemoryAccess, elements: Elements) -> None:
        if access.writes:
            changed = self._changed(elements)
            elements = changed if self.is_parameter else elements
        super().touch(access, elements)

    def inspect(self, access: MemoryAccess, elements: Elements) -> None:
        super().touch(access, elements)
        super().touch(access._replace(writes=True), self._changed(elements))

    def _changed(self, elements: Elements) -> Array:
        values, undefined = self.cell.flat[elements], self.cell.mask()[elements]
        changed = differing(values, self.values[elements]) | (self.undefined[elements] & ~undefined)
        self.values[elements], self.undefined[elements] = values, undefined
        return _selected(elements, changed)


class CachedShadow(Shadow):
    """The shadow of a buffer that the host reaches through a cache, and other actors directly.

    The cache is per element, and never evicts or prefetches. The values stay in the one buffer,
    because every read for which the cache would make a difference is reported as a race.
    """

    def __init__(self, name: str, size: int, races: RaceDetector) -> None:
        super().__init__(name, size, races)
        self.held = np.zeros(size, bool)
        self.outdated_by = np.zeros(size, np.int8)  # the actor that wrote under the host's copy
        # The host's step after which memory has its last write. A reader must come after it.
        self.flushed_at = np.zeros(size, np.int32)

    def touch(self, access: MemoryAccess, elements: Elements) -> None:
        super().touch(access, elements)
        if access.actor == HOST:
            if access.writes:
                self.outdated_by[elements], self.flushed_at[elements] = 0, _UNFLUSHED
            elif (stale := _selected(elements, self.outdated_by[elements] > 0)).size:
                self._report("stale", stale[0], int(self.outdated_by[stale[0]]), access)
            self.held[elements] = True
        elif access.writes:
            self.outdated_by[elements] = self.held[elements] * access.actor
            self.flushed_at[elements] = 0  # this supersedes the host's write
        else:
            known = self.races.clocks[access.actor].get(HOST, 0)
            if (unseen := _selected(elements, self.flushed_at[elements] > known)).size:
                self._report("unflushed", unseen[0], HOST, access)

    def flush(self, part: slice, barrier: MemoryAccess) -> None:
        """Record that a barrier writes the host's cached writes of some elements to memory."""
        steps = self.flushed_at[part]
        steps[steps == _UNFLUSHED] = self.races.tick(barrier)

    def invalidate(self, part: slice) -> None:
        """Drop the host's copies of some elements. Writes that are not yet flushed stay."""
        self.held[part] &= self.flushed_at[part] == _UNFLUSHED
        self.outdated_by[part] *= self.held[part]

    def _report(self, kind: RaceKind, element: int, writer: int, read: MemoryAccess) -> None:
        write = self.last_write(writer, element)
        self.races.report(Race(self.name, int(element), write, read, kind))


def race_watcher(
    actor: int,
    routine: Routine,
    kernels: Mapping[str, Kernel],
    shadows: Mapping[int | None, Shadow],
) -> Callable[[Execution], None]:
    """Return the function by which an actor's generated code tells the shadows of an access."""
    facts, written = facts_of(routine.program, routine.types), [*statements(routine.program.body)]

    @functools.cache
    def accesses(position: int) -> list[tuple[int, Any, MemoryAccess, Elements, int, int]]:
        """Return a statement's accesses to watched memory, with the reads before the writes.

        Each is the reference's number, the shadow's method to call, the access, the offsets of its
        elements, and the sizes of one buffer and of the whole shadow.
        """
        statement = written[position]
        targets = written_refs(statement, kernels, facts)
        is_opaque = isinstance(statement, n.Call) and not kernels[statement.kernel].stock
        return [
            (
                number,
                shadow.inspect if is_opaque else shadow.touch,
                MemoryAccess(actor, any(ref is t for t in targets), statement.source),
                _compact(facts.offsets(ref).ravel()),
                facts.scope[ref.base].size,
                shadow.size,
            )
            for number, ref in reversed(list(enumerate(refs(statement))))
            if (shadow := shadows.get(routine.bindings[facts.slot_of(ref)].pool))
        ]

    def watch(execution: Execution) -> None:
        position, _, addresses = execution
        for number, touch, access, offsets, size, whole in accesses(position):
            if address := addresses[number]:
                # A fifo's buffers lie one after another in its shadow.
                touch(access, _shifted(offsets, address[1] + address[0] * size % whole))

    return watch


def _compact(offsets: Array) -> Elements:
    is_adjacent = np.array_equal(offsets, np.arange(offsets.size))
    return slice(0, offsets.size) if is_adjacent else offsets


def _shifted(offsets: Elements, start: Any) -> Elements:
    """Return the elements at some offsets from a start, or from one for each lane."""
    if isinstance(offsets, slice):
        if not isinstance(start, np.ndarray):
            return slice(start, start + offsets.stop)
        offsets = np.arange(offsets.stop)
    return np.asarray(offsets + start).ravel()
