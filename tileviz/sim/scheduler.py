"""Decides which actor runs next.

An actor is a generator with its own clock, and runs until it blocks. Times travel with tokens, so
the order in which actors run changes nothing. What does depend on order goes through one heap,
which pops only when no actor can still act earlier.
"""

from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush
from types import FrameType, GeneratorType
from typing import Any

from tileviz.sim.ordering import Knowledge, Ordering

# An actor is sent itself before it starts, and is never resumed after it has finished.
Task = Generator[None, Any, None]
Pause = Generator[None, None, int]  # part of an actor, which returns the time at its end

_BREATHS_IN_A_SLICE = 8


def frame_of(task: Task) -> FrameType:
    assert isinstance(task, GeneratorType) and task.gi_frame
    return task.gi_frame


class Tokens:
    """A counting semaphore from one actor to another. Its two logs are also the trace."""

    __slots__ = ("asked", "parked", "posted")

    def __init__(self, initial: int = 0) -> None:
        self.posted = [0] * initial  # when each token was given
        self.asked: list[int] = []  # when each was first wanted
        self.parked: Task | None = None  # its one acquirer, while that waits


class Scheduler:
    def __init__(self) -> None:
        self.ready: deque[Task] = deque()
        self.heap: list[tuple[int, int, Task]] = []
        self.finished: dict[int, int] = {}  # when each actor ended, if it has
        self.endings: dict[int, Tokens] = {}  # given when an actor ends
        self.breaths = 0
        self.current: Task | None = None

    def start(self, task: Task) -> None:
        next(task)
        task.send(task)
        self.ready.append(task)

    def advance(self, turns: int) -> bool:
        """Gives actors that many turns. False when all are at rest."""
        ready, heap, next_ready, task = self.ready, self.heap, self.ready.popleft, None
        breaths = self.breaths + _BREATHS_IN_A_SLICE
        try:
            for _ in range(turns):
                if ready:
                    task = next_ready()
                elif self.breaths > breaths:
                    break
                elif heap:
                    task = heappop(heap)[2]
                else:
                    return False
                next(task)
        finally:
            self.current = task
        return True

    def finish(self, actor: int, time: int) -> None:
        self.finished[actor] = time
        if actor in self.endings:
            self.give(self.endings[actor], time)

    def wait_turn(self, time: int, actor: int, task: Task) -> None:
        """The caller yields next, and resumes when everything earlier has happened."""
        heappush(self.heap, (time, actor, task))

    def breathe(self, time: int, actor: int, task: Task) -> None:
        """A turn in a long loop, which may have run for a while without blocking."""
        self.breaths += 1
        self.wait_turn(time, actor, task)

    def take(self, tokens: Tokens, time: int, task: Task) -> Pause:
        """Generated code and the DMAs spell this out, because a call costs them too much."""
        at = len(tokens.asked)
        tokens.asked.append(time)
        while len(tokens.posted) <= at:
            tokens.parked = task
            yield
        return max(time, tokens.posted[at])

    def give(self, tokens: Tokens, time: int) -> None:
        tokens.posted.append(time)
        if tokens.parked:
            self.ready.append(tokens.parked)
            tokens.parked = None


class Flag:
    """A number that actors set, add to and compare, always in the order of time."""

    def __init__(self, tokens: Tokens, ordering: Ordering | None) -> None:
        self.tokens, self.ordering = tokens, ordering
        self.value, self.wanted = 0, 0
        self.carried: Knowledge = {}

    def change(self, value: int, actor: int, time: int, scheduler: Scheduler) -> None:
        self.value = value
        if self.ordering:
            self.carried = self.ordering.known[actor]
        if self.tokens.parked and value == self.wanted:
            scheduler.give(self.tokens, time)

    def wait(self, value: int, actor: int, time: int, task: Task, scheduler: Scheduler) -> Pause:
        self.wanted = value
        if self.value == value:
            scheduler.give(self.tokens, time)
        time = yield from scheduler.take(self.tokens, time, task)
        if self.ordering:
            self.ordering.learn(actor, self.carried)
        return time
