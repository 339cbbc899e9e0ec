"""A coprocessor's queues, and what the host's generated code calls on to feed and await them."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tileviz.findings import NOWHERE
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.queues import MAX_ISSUED
from tileviz.ir.walk import refs
from tileviz.machine import HOST, CommandQueue, Machine
from tileviz.sim.cache import Cache
from tileviz.sim.codegen.issuing import queued_statements
from tileviz.sim.faults import Fault
from tileviz.sim.ordering import Access, Ordering, Race, Shadow
from tileviz.sim.scheduler import Pause, Scheduler, Task, Tokens
from tileviz.sim.trace import PHASES, Meeting, Spans
from tileviz.sim.watching import race_watcher

# From the time, the watcher and the masks of a queue, to the time when the work is done.
Work = Callable[..., int]

_ISSUE, _CACHE = PHASES.index("issue"), PHASES.index("cache")


class Coprocessor:
    def __init__(
        self,
        machine: Machine,
        semaphores: Sequence[Tokens],
        scheduler: Scheduler,
        ordering: Ordering,
    ) -> None:
        self.machine, self.semaphores = machine, semaphores
        self.scheduler, self.ordering = scheduler, ordering
        self.queues = {queue.number: (at, queue) for at, queue in machine.command_queues.items()}
        self.shadows = dict(_shadows(machine, ordering))
        self.meetings: list[Meeting] = []
        self.doing: dict[int, int] = {}  # the statement that each queue last began
        self._waiting = {at: deque[tuple[int, Any]]() for at in machine.command_queues}
        self._unsynced: dict[int, CommandQueue] = {}
        self._spans: list[tuple[int, int, int, int, int]] = []
        self._issued = 0

    def callee(self, position: int, statement: n.Stmt) -> Callable[..., Any] | None:
        """What carries out a statement. Each takes the host's time, and returns it."""
        match statement:
            case n.Region():
                return functools.partial(self._issue, statement.queue, position)
            case n.Token():
                queue = statement.sender if statement.action == "push" else statement.receiver
                return functools.partial(self._issue, queue, position, statement)
            case n.CacheBarrier():
                return functools.partial(self._barrier, statement, position)
            case n.Sync():
                return functools.partial(self._sync, position)
        return None

    def serve(self, at: int) -> Task:
        queue, scheduler = self.machine.command_queues[at], self.scheduler
        watch, masks = race_watcher(at, self.machine.host, {}, self.shadows), dict[int, Any]()
        me = yield
        yield
        now = 0
        while True:
            start = now = yield from scheduler.take(self.semaphores[queue.tasks], now, me)
            self.doing[at], work = self._waiting[at].popleft()
            if work is None:
                scheduler.give(self.semaphores[queue.drained], now)
                continue
            if isinstance(work, n.Token):
                now = yield from self._pass(work, now + queue.costs.release, me)
            else:
                now = work(now + queue.costs.task, watch, masks)
            phase = work.action if isinstance(work, n.Token) else queue.duty
            self._spans.append((at, PHASES.index(phase), self.doing[at], start, now))

    def spans(self) -> Spans:
        return Spans(*np.array(self._spans, np.int64).reshape(-1, len(Spans._fields)).T)

    def unfinished(self) -> Iterator[Race]:
        """Writes to tensors that the host, as it ends, does not know to be done."""
        tensors = {tensor.name for tensor in self.machine.design.tensors}
        for shadow in (shadow for shadow in self.shadows.values() if shadow.name in tensors):
            for element, write in shadow.unknown_writes(HOST):
                yield Race(shadow.name, element, write, Access(HOST, False, NOWHERE), "unfinished")

    def _pass(self, token: n.Token, now: int, me: Task) -> Pause:
        tokens = self.semaphores[self.queues[token.receiver][1].tokens[token.sender]]
        if token.action == "pop":
            return (yield from self.scheduler.take(tokens, now, me))
        self.scheduler.give(tokens, now)
        return now

    def _issue(self, number: int, position: int, work: Work | n.Token, now: int) -> int:
        at, queue = self.queues[number]
        end = now + self.machine.chip.costs.task
        self._record(_ISSUE, position, now, end)
        self._put(at, queue, position, work, end)
        self._unsynced[at] = queue
        return end

    def _record(self, phase: int, position: int, start: int, end: int) -> None:
        """An instruction of the host's. The compiler cannot count them where data decides."""
        self._issued += 1
        _require_few(self._issued, "instructions")
        self._spans.append((HOST, phase, position, start, end))

    def _put(self, at: int, queue: CommandQueue, position: int, work: Any, now: int) -> None:
        self._waiting[at].append((position, work))
        self.scheduler.give(self.semaphores[queue.tasks], now)

    def _sync(self, position: int, now: int, me: Task) -> Pause:
        _require_few(len(self.meetings) + 1, "syncs")
        awaited, self._unsynced = dict(sorted(self._unsynced.items())), {}
        for at, queue in awaited.items():
            self._put(at, queue, position, None, now)
        arrived = [now]
        for queue in awaited.values():
            drained = self.semaphores[queue.drained]
            now = yield from self.scheduler.take(drained, now, me)
            arrived.append(drained.posted[-1])
        now += self.machine.chip.costs.token
        self.meetings.append(Meeting(position, np.array([HOST, *awaited]), np.array(arrived), now))
        return now

    def _barrier(
        self, barrier: n.CacheBarrier, position: int, start: int, count: int, now: int
    ) -> int:
        host, costs = self.machine.host, self.machine.chip.costs
        slot = facts_of(host.program, host.types).slots[barrier.buffer]
        type, cache = self.machine.pools[slot].type, self.shadows.get(slot)
        part = slice(max(start, 0), max(start + count, 0))
        if isinstance(cache, Cache) and barrier.kind == "read":
            cache.flush(part, Access(HOST, True, barrier.source))
        elif isinstance(cache, Cache):
            cache.invalidate(part)
        lines = -(-len(range(type.size)[part]) * type.itemsize // costs.line)
        end = now + costs.task + lines * costs.operation
        self._record(_CACHE, position, now, end)
        return end


def _require_few(count: int, what: str) -> None:
    if count > MAX_ISSUED:
        raise Fault("limit", f"issues over {MAX_ISSUED:,} {what}. Give its loops fewer trips.")


def _shadows(machine: Machine, ordering: Ordering) -> Iterator[tuple[int | None, Shadow]]:
    """For each buffer that anybody writes. Only what the host uses can be in its cache."""
    host = machine.host
    facts = facts_of(host.program, host.types)
    queued = set(map(id, queued_statements(facts)))
    on_host = {facts.slot_of(r) for s in facts.statements if id(s) not in queued for r in refs(s)}
    for slot in facts.stored_slots:
        pool = machine.pools[slot]
        yield slot, (Cache if slot in on_host else Shadow)(pool.node, pool.type.size, ordering)
