"""The host's side of a run: its tensors, and its queues of fills and drains."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tileviz import limits
from tileviz.layout import ArrayType, Pattern, Shape
from tileviz.machine import HOST, Bus, Costs, HostChannel, Machine
from tileviz.sim.faults import Fault
from tileviz.sim.memory import Cell
from tileviz.sim.ordering import Shadow
from tileviz.sim.scheduler import Pause, Scheduler, Task, Tokens

_EVENTS_PER_OBJECT = 4  # the fewest that carry one between the host and a tile


class HostTensor(NamedTuple):
    name: str
    type: ArrayType
    cell: Cell | None  # None when its values are not wanted
    unmarked: defaultdict[Shape, set[Shape]]  # the starts of boxes written, by the boxes' shape
    shadow: Shadow | None = None  # if it is filled and drained, so that their order matters


@dataclass
class Job:
    """One fill or drain. What the host knows of it is dated by the jobs queued by then."""

    actor: int
    tensor: HostTensor
    pattern: Pattern
    wait: bool
    statement: int  # its position in the host's Program
    bus: int = 0  # once it has begun: the bus that it crosses, and for how many cycles in all
    bus_cycles: float = 0
    done_at: int | None = None  # the cycle
    awaited_after: int | None = None
    forgotten_after: int | None = None  # its group was finished, so it is taken to be done


@dataclass
class SharedBus:
    spec: Bus
    free_at: float = 0
    within: "SharedBus | None" = None


def shared_buses(machine: Machine) -> list[SharedBus]:
    buses = [SharedBus(bus) for bus in machine.buses]
    for bus in buses:
        bus.within = None if bus.spec.within is None else buses[bus.spec.within]
    return buses


@dataclass
class Queue:
    """One shim channel, as the host and the channel both see it."""

    actor: int
    channel: HostChannel
    fifo: str
    semaphores: Sequence[Tokens]
    bus: SharedBus | None
    live: bool
    waiting: deque[Job] = field(default_factory=deque)  # not yet begun
    unconfirmed: deque[Job] = field(default_factory=deque)  # not known by the host to be done


class Host:
    """What the host's generated code calls on."""

    def __init__(self, scheduler: Scheduler, costs: Costs) -> None:
        self.scheduler, self.costs = scheduler, costs
        self.jobs: list[Job] = []
        # For each: its statement, when each actor had come to it, and when the host went on.
        self.finishes: list[tuple[int, dict[int, int], int]] = []
        self._groups: dict[int, list[tuple[Queue, Job]]] = {}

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
        if offset * tensor.type.itemsize % queue.channel.alignment:
            text = (
                f"{verb} '{queue.fifo}' from element {offset:,} of '{tensor.name}', and a DMA "
                f"starts only at a multiple of {queue.channel.alignment} bytes. Check the offset."
            )
            raise Fault("pattern", text, nodes)
        nbytes = pattern.length * tensor.type.itemsize
        if (queue.live or tensor.shadow) and nbytes > limits.TENSOR_BYTES:
            text = f"{verb} over {limits.TENSOR_BYTES:,} bytes at once. Use smaller transfers."
            raise Fault("limit", text, nodes)
        objects = nbytes // queue.channel.grain
        if wait and objects > limits.EVENTS // _EVENTS_PER_OBJECT:
            text = f"{verb} {objects:,} objects, which is over {limits.EVENTS:,} events."
            raise Fault("limit", text, nodes)
        # Later compilers poll a full queue until it has a place.
        now = yield from self.scheduler.take(queue.semaphores[queue.channel.places], now, me)
        now += self.costs.task
        job = Job(queue.actor, tensor, pattern, wait, statement)
        for jobs in (self.jobs, queue.waiting, queue.unconfirmed):
            jobs.append(job)
        self._groups.setdefault(group, []).append((queue, job))
        self.scheduler.give(queue.semaphores[queue.channel.tasks], now)
        return now

    def finish(self, group: int, wait: bool, statement: int, now: int, me: Task) -> Pause:
        """A wait takes the channel's next token, whichever transfer gave it."""
        members, arrived = self._groups.pop(group, []), {HOST: now}
        for queue in [queue for queue, job in members if wait and job.wait]:
            tokens = queue.semaphores[queue.channel.tokens]
            now = yield from self.scheduler.take(tokens, now, me)
            arrived[queue.actor] = tokens.posted[len(tokens.asked) - 1]
            now += self.costs.token
            done = None
            while not (done and done.wait):
                done = queue.unconfirmed.popleft()
                done.awaited_after = len(self.jobs)
        for _, job in members:
            job.forgotten_after = len(self.jobs)
        if wait:
            self.finishes.append((statement, arrived, now))
        return now
