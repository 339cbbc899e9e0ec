"""A host's cache of one buffer that queues use too: which elements it holds, and which are wrong.

It is per element, and never evicts or prefetches. The values stay in the one buffer, because every
read for which the cache would make a difference is reported as a race.
"""

import numpy as np

from tileviz.layout import Array
from tileviz.machine import HOST
from tileviz.sim.ordering import Access, Ordering, Race, RaceKind, Shadow

_UNFLUSHED = np.iinfo(np.int32).max


class Cache(Shadow):
    def __init__(self, name: str, size: int, ordering: Ordering) -> None:
        super().__init__(name, size, ordering)
        self.held = np.zeros(size, bool)
        self.outdated_by = np.zeros(size, np.int8)  # the queue that wrote under the host's copy
        # The host's step after which memory has its last write. A queue must know of that step.
        self.flushed_at = np.zeros(size, np.int32)

    def touch(self, access: Access, elements: Array) -> None:
        super().touch(access, elements)
        if access.actor == HOST:
            if access.writes:
                self.outdated_by[elements], self.flushed_at[elements] = 0, _UNFLUSHED
            elif (stale := elements[self.outdated_by[elements] > 0]).size:
                self._report("stale", stale[0], int(self.outdated_by[stale[0]]), access)
            self.held[elements] = True
        elif access.writes:
            self.outdated_by[elements] = self.held[elements] * access.actor
            self.flushed_at[elements] = 0  # this supersedes the host's write
        else:
            known = self.ordering.known[access.actor].get(HOST, 0)
            if (unseen := elements[self.flushed_at[elements] > known]).size:
                self._report("unflushed", unseen[0], HOST, access)

    def flush(self, part: slice, barrier: Access) -> None:
        steps = self.flushed_at[part]
        steps[steps == _UNFLUSHED] = self.ordering.step(barrier)

    def invalidate(self, part: slice) -> None:
        """Writes that are not yet flushed stay."""
        self.held[part] &= self.flushed_at[part] == _UNFLUSHED
        self.outdated_by[part] *= self.held[part]

    def _report(self, kind: RaceKind, element: int, writer: int, read: Access) -> None:
        write = self.last_write(writer, element)
        self.ordering.report(Race(self.name, int(element), write, read, kind))
