"""The host's side of a run: tensors, the queues of fills and drains, and the bus to memory."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tileviz.ir.indexing import is_injective
from tileviz.layout import Array, ArrayType, Pattern
from tileviz.machine import Costs, HostChannel
from tileviz.sim.faults import Fault
from tileviz.sim.memory import Bytes, Cell, Payload, Walk, by_element
from tileviz.sim.scheduler import Pause, Scheduler, Task, Tokens
from tileviz.sim.streams import Step

MAX_TRANSFER_BYTES = 2**30


class HostTensor(NamedTuple):
    name: str
    type: ArrayType
    cell: Cell | None  # None when its values are not wanted
    both_ways: bool  # filled and drained, so the order of the two matters


class Job(NamedTuple):
    """One fill or drain."""

    tensor: HostTensor
    pattern: Pattern
    wait: bool
    statement: int  # its position in the host's Program


@dataclass
class SharedBus:
    bandwidth: float
    free_at: float = 0


@dataclass
class Queue:
    """One shim channel, as the host and the channel both see it."""

    actor: int
    channel: HostChannel
    fifo: str
    semaphores: Sequence[Tokens]
    bus: SharedBus | None
    live: bool
    jobs: list[Job] = field(default_factory=list)  # all ever queued
    unclaimed: deque[int] = field(default_factory=deque)  # jobs whose tokens are not yet awaited
    known_done: int = 0  # jobs that the host knows to be complete


class Host:
    """What the host's generated code calls on."""

    def __init__(self, scheduler: Scheduler, costs: Costs) -> None:
        self.scheduler, self.costs = scheduler, costs
        self._groups: dict[int, list[Queue]] = {}

    def transfer(
        self,
        queue: Queue,
        tensor: HostTensor,
        offset: int,
        details: tuple[tuple[int, ...], tuple[int, ...], bool, int, int],
        now: int,
        me: Task,
    ) -> Pause:
        sizes, strides, wait, group, statement = details
        pattern = Pattern(sizes, strides, max(offset, 0))
        verb, nodes = "fills" if queue.channel.sends else "drains", (tensor.name, queue.fifo)
        if offset < 0 or pattern.last >= tensor.type.size:
            reached = offset if offset < 0 else pattern.last
            text = (
                f"{verb} '{queue.fifo}' with element {reached:,} of '{tensor.name}', which has "
                f"{tensor.type.size:,}. Check the pattern ({pattern})."
            )
            raise Fault("bounds", text, nodes)
        if queue.live and pattern.length * tensor.type.itemsize > MAX_TRANSFER_BYTES:
            text = f"{verb} over {MAX_TRANSFER_BYTES >> 30} GiB at once. Run it with data=False."
            raise Fault("limit", text, nodes)
        # Later compilers poll a full queue until it has a place.
        now = yield from self.scheduler.take(queue.semaphores[queue.channel.places], now, me)
        now += self.costs.task
        if wait:
            queue.unclaimed.append(len(queue.jobs))
            self._groups.setdefault(group, []).append(queue)
        queue.jobs.append(Job(tensor, pattern, wait, statement))
        self.scheduler.give(queue.semaphores[queue.channel.tasks], now)
        return now

    def finish(self, group: int, now: int, me: Task) -> Pause:
        """A wait takes the channel's next token, whichever transfer gave it."""
        for queue in self._groups.pop(group, ()):
            now = yield from self.scheduler.take(queue.semaphores[queue.channel.tokens], now, me)
            now += self.costs.token
            queue.known_done = queue.unclaimed.popleft() + 1
        return now


def queue_steps(queue: Queue, scheduler: Scheduler, costs: Costs) -> Iterator[Step]:
    """The steps of a shim channel, which does its jobs in order."""
    channel = queue.channel
    tasks, places, tokens = (
        queue.semaphores[at] for at in (channel.tasks, channel.places, channel.tokens)
    )
    lead, tail = (costs.read_start, 0) if channel.sends else (0, costs.write_end)
    for at in range(2**62):
        yield Step(acquire=tasks, release=places)
        yield Step(gate=_delay(lead))
        yield from _pieces(queue, queue.jobs[at], scheduler)
        yield Step(gate=_delay(tail), release=tokens if queue.jobs[at].wait else None)


def _pieces(queue: Queue, job: Job, scheduler: Scheduler) -> Iterator[Step]:
    """A job moves in one piece, unless it must take turns on the bus or on its tensor."""
    tensor, pattern, item = job.tensor, job.pattern, job.tensor.type.itemsize
    cell, total = tensor.cell if queue.live else None, pattern.length * item
    ordered = queue.bus or tensor.both_ways
    grain = math.lcm(queue.channel.grain, item) if ordered else total
    order = pattern.indices() if cell and tensor.both_ways else None
    whole = Step(size=grain, gate=_turn(queue, grain, scheduler) if ordered else None)
    for start in range(0, total, grain):
        step, size = whole, min(grain, total - start)
        if size < grain:
            step = Step(size=size, gate=_turn(queue, size, scheduler))
        if cell and order is not None:
            walk = Walk(cell, order[start // item : (start + size) // item])
            step = step._replace(read=walk.read, write=walk.write, written=size)
        elif cell and (start == 0 if queue.channel.sends else start + size == total):
            block = _Block(cell, pattern)
            step = step._replace(read=block.read, write=block.write, written=total)
        yield step


class _Block(NamedTuple):
    """Moves all of a job's values in one NumPy call, with no table of indices."""

    cell: Cell
    pattern: Pattern

    def read(self) -> Payload:
        cell, pattern = self
        content = np.ascontiguousarray(pattern.view(cell.flat)).reshape(-1).view(np.uint8)
        unset = None if cell.unset is None else pattern.view(cell.unset).repeat(cell.flat.itemsize)
        return memoryview(content), unset

    def write(self, content: Bytes, unset: Array | None) -> None:
        cell, pattern = self
        if not is_injective(list(pattern.dimensions)):
            Walk(cell, pattern.indices()).write(content, unset)
            return
        pattern.view(cell.flat)[...] = np.frombuffer(content, cell.flat.dtype).reshape(
            pattern.sizes
        )
        if unset is not None or cell.unset is not None:
            marks = by_element(unset, cell)
            pattern.view(cell.own_mask())[...] = marks is not False and np.reshape(
                marks, pattern.sizes
            )


def _delay(cycles: int) -> Callable[[int, Task], Pause]:
    def gate(now: int, _: Task) -> Pause:
        yield from ()
        return now + cycles

    return gate


def _turn(queue: Queue, size: int, scheduler: Scheduler) -> Callable[[int, Task], Pause]:
    """A fill takes the bus before its bytes go, and a drain as they arrive."""
    bus, sends = queue.bus, queue.channel.sends
    needed = size / bus.bandwidth if bus else 0

    def gate(now: int, me: Task) -> Pause:
        scheduler.wait_turn(now, queue.actor, me)
        yield
        if bus is None:
            return now
        start = max(now if sends else now - needed, bus.free_at)
        bus.free_at = start + needed
        return max(now, round(start if sends else bus.free_at))

    return gate
