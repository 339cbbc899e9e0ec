"""The steps of a shim's DMA channel, which does the host's fills and drains in order."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tileviz.ir.indexing import is_injective
from tileviz.ir.walk import statements
from tileviz.layout import Array, Pattern
from tileviz.machine import Machine
from tileviz.machine.ddr import cycles_on
from tileviz.sim.host import Job, Queue
from tileviz.sim.leaping import Leaper
from tileviz.sim.memory import Bytes, Cell, Payload, Walk, by_element
from tileviz.sim.ordering import Access
from tileviz.sim.scheduler import Pause, Scheduler, Task
from tileviz.sim.streams import Step

Gate = Callable[[int, Task], Pause]
Turn = Callable[..., Gate]  # `_turn`, for one job


def queue_steps(
    queue: Queue, scheduler: Scheduler, machine: Machine, leaper: Leaper | None
) -> Iterator[Step]:
    channel, semaphores, costs = queue.channel, queue.semaphores, machine.chip.costs
    lead, tail = (costs.read_start, 0) if channel.sends else (0, costs.write_end)
    bandwidth = machine.streams[channel.stream].bandwidth
    while True:
        yield Step(acquire=semaphores[channel.tasks], release=semaphores[channel.places])
        job = queue.waiting.popleft()
        job.bus, pattern = int(channel.sends), job.pattern
        job.bus_cycles = cycles_on(
            machine.buses[job.bus], pattern.sizes, pattern.strides, job.tensor.type.itemsize
        )
        yield Step(gate=_delay(lead))
        turn = functools.partial(_turn, queue, job, bandwidth, scheduler)
        if job.tensor.shadow:
            written = next(
                itertools.islice(statements(machine.host.program.body), job.statement, None)
            )
            yield from _watched_pieces(
                queue, job, turn, Access(queue.actor, not channel.sends, written.source)
            )
        else:
            yield from _pieces(queue, job, turn, leaper)
        yield Step(
            gate=_completion(job, tail), release=semaphores[channel.tokens] if job.wait else None
        )


def _pieces(queue: Queue, job: Job, turn: Turn, leaper: Leaper | None) -> Iterator[Step]:
    """The values move all at once. A drain's bytes come object by object, as do any on a bus."""
    total = job.pattern.length * job.tensor.type.itemsize
    grain = total if queue.channel.sends and not (queue.bus or leaper) else queue.channel.grain
    count, rest = divmod(total, grain)
    moving = Step()
    if queue.live and job.tensor.cell:
        block = _Block(job.tensor.cell, job.pattern)
        moving = Step(read=block.read, write=block.write, written=total)
    if queue.channel.sends:
        yield moving
    for size, times in ((grain, count), (rest, rest > 0)):
        step = Step(size=size, gate=turn(size) if queue.bus else None).plain()
        yield from (
            leaper.paced(queue.actor, step, size, times)
            if leaper
            else itertools.repeat(step, times)
        )
    if not queue.channel.sends:
        yield moving


def _watched_pieces(queue: Queue, job: Job, turn: Turn, access: Access) -> Iterator[Step]:
    """A tensor that is both filled and drained moves object by object, in the order of time."""
    _, type, cell, _, shadow = job.tensor
    assert shadow
    order, count = (
        job.pattern.indices(),
        math.lcm(queue.channel.grain, type.itemsize) // type.itemsize,
    )
    for start in range(0, order.size, count):
        elements = order[start : start + count]
        size = elements.size * type.itemsize
        gate = turn(size, functools.partial(shadow.touch, access, elements))
        if queue.live and cell:
            walk = Walk(cell, elements)
            yield Step(size=size, read=walk.read, write=walk.write, written=size, gate=gate)
        else:
            yield Step(size=size, gate=gate)


class _Block(NamedTuple):
    """Moves all of a job's values in one NumPy call, with no table of indices."""

    cell: Cell
    pattern: Pattern

    def read(self) -> Payload:
        cell, pattern = self
        content = np.ascontiguousarray(pattern.view(cell.flat)).reshape(-1).view(np.uint8)
        unset = None if cell.unset is None else pattern.view(cell.unset).repeat(cell.flat.itemsize)
        return content.data, unset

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


def _delay(cycles: int) -> Gate:
    def gate(now: int, _: Task) -> Pause:
        yield from ()
        return now + cycles

    return gate


def _completion(job: Job, cycles: int) -> Gate:
    def gate(now: int, me: Task) -> Pause:
        job.done_at = yield from _delay(cycles)(now, me)
        return job.done_at

    return gate


def _turn(
    queue: Queue,
    job: Job,
    bandwidth: int,
    scheduler: Scheduler,
    size: int,
    then: Callable[[], None] | None = None,
) -> Gate:
    """A fill takes the bus before its bytes go, and a drain as they arrive.

    The bus and the stream work at the same time, so only what the bus needs beyond that shows.
    """
    bus, sends, actor = queue.bus, queue.channel.sends, queue.actor
    needed = job.bus_cycles * size / (job.pattern.length * job.tensor.type.itemsize)
    hidden = min(needed, size / bandwidth)
    early, late = (0, needed - hidden) if sends else (hidden, needed)
    wider = bus and bus.within
    share = size / wider.spec.bandwidth if wider else 0

    def gate(now: int, me: Task) -> Pause:
        scheduler.wait_turn(now, actor, me)
        yield
        if then:
            then()
        if bus is None:
            return now
        asked = now - early
        start = asked if asked > bus.free_at else bus.free_at
        bus.free_at = start + needed
        if wider:
            admitted = max(asked, wider.free_at)
            wider.free_at, start = admitted + share, max(start, admitted)
        return round(start + late)

    return gate
