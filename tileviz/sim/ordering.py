"""Finds races on memory that no lock guards, from what happens before what, not from timing.

Each actor knows how many accesses of each other actor came before its own next step, and tokens
carry that knowledge. It costs time, so it is switched on only for designs with such memory.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.findings import Source
from tileviz.layout import Array
from tileviz.sim.calls import differing
from tileviz.sim.memory import Cell

Knowledge = dict[int, int]  # never changed once made, so tokens can share it


# Besides accesses that nothing orders: a write still in the host's cache when a queue reads, the
# host's read of an outdated copy, and a write that may come after the run's end.
RaceKind = Literal["unordered", "unflushed", "stale", "unfinished"]


class Access(NamedTuple):
    actor: int
    writes: bool
    source: Source


class Race(NamedTuple):
    memory: str
    element: int
    first: Access
    second: Access
    kind: RaceKind = "unordered"


class Ordering:
    def __init__(self, actors: int) -> None:
        self.known: list[Knowledge] = [{} for _ in range(actors)]
        self.races: dict[tuple[str, frozenset[int]], Race] = {}  # one for each pair of actors
        self.history: list[list[Access]] = [[] for _ in range(actors)]

    def step(self, access: Access) -> int:
        """Counts an access, and returns its number among its actor's, from 1."""
        history = self.history[access.actor]
        history.append(access)
        self.known[access.actor] = self.known[access.actor] | {access.actor: len(history)}
        return len(history)

    def report(self, race: Race) -> None:
        self.races.setdefault((race.memory, frozenset([race.first.actor, race.second.actor])), race)

    def learn(self, actor: int, news: Knowledge) -> None:
        mine = self.known[actor]
        if news is not mine and (later := {a: n for a, n in news.items() if n > mine.get(a, 0)}):
            self.known[actor] = mine | later


class Messages(list[int]):
    """Stands in for a log of times. Adding to it is a release, and reading an entry an acquire."""

    def __init__(self, times: list[int], ordering: Ordering, sender: int, receiver: int) -> None:
        super().__init__(times)
        self.ordering, self.sender, self.receiver = ordering, sender, receiver
        self.carried: list[Knowledge] = [{}] * len(times)

    def append(self, time: int) -> None:
        super().append(time)
        self.carried.append(self.ordering.known[self.sender])

    def extend(self, times: Any) -> None:
        for time in times:
            self.append(time)

    def __getitem__(self, at: Any) -> Any:
        # Actors index from the front. Slices and the last entry are only the trace, looking on.
        if isinstance(at, int) and at >= 0:
            self.ordering.learn(self.receiver, self.carried[at])
        return super().__getitem__(at)


class Overheard:
    """One more receiver's view of a log that a broadcast shares."""

    def __init__(self, log: Messages, receiver: int) -> None:
        self.log, self.receiver = log, receiver

    def __getitem__(self, at: int) -> int:
        self.log.ordering.learn(self.receiver, self.log.carried[at])
        return list.__getitem__(self.log, at)


class Shadow:
    """For one unguarded memory: which access of each actor last touched each element."""

    def __init__(self, name: str, size: int, ordering: Ordering) -> None:
        self.name, self.size, self.ordering = name, size, ordering
        self._last: dict[tuple[int, bool], Array] = {}  # by actor, and whether it wrote

    def touch(self, access: Access, elements: Array) -> None:
        ordering = self.ordering
        known = ordering.known[access.actor]
        for (actor, writes), counts in self._last.items():
            seen = known.get(actor, 0)
            if (writes or access.writes) and seen < len(ordering.history[actor]):
                for element in elements[counts[elements] > seen][:1]:
                    earlier = ordering.history[actor][counts[element] - 1]
                    ordering.report(Race(self.name, int(element), earlier, access))
        if (key := (access.actor, access.writes)) not in self._last:
            self._last[key] = np.zeros(self.size, np.int32)
        self._last[key][elements] = ordering.step(access)

    def inspect(self, access: Access, elements: Array) -> None:
        """After a NumPy model was given these elements. Only values can show that it wrote any."""
        self.touch(access, elements)

    def last_write(self, actor: int, element: int) -> Access:
        write: Access = self.ordering.history[actor][self._last[actor, True][element] - 1]
        return write

    def unknown_writes(self, observer: int) -> Iterator[tuple[int, Access]]:
        """For each actor with writes that `observer` has not heard of, one of them."""
        known = self.ordering.known[observer]
        for (actor, writes), counts in self._last.items():
            for element in np.flatnonzero(counts > known.get(actor, 0))[:1] if writes else ():
                yield int(element), self.last_write(actor, element)


class ValueShadow(Shadow):
    """For a buffer whose values are computed, so that it can tell what an access changed.

    Where the host writes parameters, writing again the value that is there harms nobody.
    """

    def __init__(self, name: str, cell: Cell, ordering: Ordering, *, is_parameter: bool) -> None:
        super().__init__(name, cell.flat.size, ordering)
        self.cell, self.values, self.unset = cell, cell.flat.copy(), cell.mask().copy()
        self.is_parameter = is_parameter

    def touch(self, access: Access, elements: Array) -> None:
        if access.writes:
            changed = self._changed(elements)
            elements = changed if self.is_parameter else elements
        super().touch(access, elements)

    def inspect(self, access: Access, elements: Array) -> None:
        super().touch(access, elements)
        super().touch(access._replace(writes=True), self._changed(elements))

    def _changed(self, elements: Array) -> Array:
        values, unset = self.cell.flat[elements], self.cell.mask()[elements]
        changed = differing(values, self.values[elements]) | (self.unset[elements] & ~unset)
        self.values[elements], self.unset[elements] = values, unset
        return np.asarray(elements[changed])
