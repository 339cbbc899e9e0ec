"""The host's side of a run: its tensors, and its queues of fills and drains."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tileviz import limits
from tileviz.ir.nodes import Finish, Transfer
from tileviz.layout import ArrayType, Pattern, Shape
from tileviz.machine import HOST, Costs, HostChannel
from tileviz.sim.errors import Fault
from tileviz.sim.memory import BufferState
from tileviz.sim.race_detector import Shadow
from tileviz.sim.scheduler import BarrierEvent, Pause, Scheduler, Task, Tokens

_EVENTS_PER_OBJECT = 4  # the fewest that carry one between the host and a tile


class HostTensor(NamedTuple):
    """A tensor in the host's memory, during a run."""

    name: str
    type: ArrayType
    cell: BufferState | None  # None when its values are not wanted
    unmarked: defaultdict[Shape, set[Shape]]  # the starts of boxes written, by the boxes' shape
    shadow: Shadow | None = None  # if it is filled and drained, so that their order matters


@dataclass
class QueuedTransfer:
    """One fill or drain. What the host knows of it is dated by the number queued by then."""

    actor: int
    tensor: HostTensor
    pattern: Pattern
    nbytes: int
    wait: bool
    statement: int  # its position in the host's Program
    bus_cycles: float = 0  # once it has begun
    done_at: int | None = None  # the cycle
    awaited_after: int | None = None
    forgotten_after: int | None = None  # its group was finished, so it is taken to be done


@dataclass
class TransferQueue:
    """The transfers of one HostChannel, as the host and the channel both see them."""

    actor: int
    channel: HostChannel
    fifo: str
    semaphores: Sequence[Tokens]
    free_at: list[float]  # of each bus
    is_live: bool
    waiting: deque[QueuedTransfer] = field(default_factory=deque)  # not yet begun
    unconfirmed: deque[QueuedTransfer] = field(default_factory=deque)  # not known to be done


class HostState:
    """The transfers that the host has queued in this run. Its generated code calls the methods."""

    def __init__(self, scheduler: Scheduler, costs: Costs) -> None:
        self.scheduler, self.costs = scheduler, costs
        self.transfers: list[QueuedTransfer] = []
        self.launched: list[int] = []  # when it began to start each launch
        self._groups: dict[int, list[tuple[TransferQueue, QueuedTransfer]]] = {}

    def transfer(
        self,
        queue: TransferQueue,
        tensor: HostTensor,
        step: Transfer,
        position: int,
        offset: int,
        now: int,
        me: Task,
    ) -> Pause:
        """Queue a fill or a drain."""
        pattern = Pattern(step.sizes, step.strides, max(offset, 0))
        nbytes = pattern.length * tensor.type.itemsize
        queued = QueuedTransfer(queue.actor, tensor, pattern, nbytes, step.wait, position)
        _require_possible(queued, offset, queue)
        # Later compilers poll a full queue until it has a place.
        now = yield from self.scheduler.take(queue.semaphores[queue.channel.places], now, me)
        now += self.costs.task
        for transfers in (self.transfers, queue.waiting, queue.unconfirmed):
            transfers.append(queued)
        self._groups.setdefault(step.group, []).append((queue, queued))
        self.scheduler.give(queue.semaphores[queue.channel.tasks], now)
        return now

    def finish(self, step: Finish, position: int, now: int, me: Task) -> Pause:
        """Await a group. A wait takes its channel's next token, whichever transfer gave it."""
        members, arrived = self._groups.pop(step.group, []), {HOST: now}
        for queue in [queue for queue, transfer in members if step.wait and transfer.wait]:
            tokens = queue.semaphores[queue.channel.tokens]
            now = yield from self.scheduler.take(tokens, now, me)
            arrived[queue.actor] = tokens.posted[len(tokens.asked) - 1]
            now += self.costs.token
            done = None
            while not (done and done.wait):
                done = queue.unconfirmed.popleft()
                done.awaited_after = len(self.transfers)
        for _, transfer in members:
            transfer.forgotten_after = len(self.transfers)
        if step.wait:
            actors, times = np.array([*arrived]), np.array([*arrived.values()])
            self.scheduler.barriers.append(BarrierEvent("finish", position, actors, times, now))
        return now

    def await_all(self, semaphores: Sequence[Tokens], now: int) -> Task:
        """Be a host that only waits for the cores that it has started."""
        me = yield
        yield
        for tokens in semaphores:
            now = yield from self.scheduler.take(tokens, now, me)
        self.scheduler.finish(HOST, now + self.costs.token)
        yield


def _require_possible(transfer: QueuedTransfer, offset: int, queue: TransferQueue) -> None:
    tensor, pattern, channel = transfer.tensor, transfer.pattern, queue.channel
    verb, nodes = "fills" if channel.sends else "drains", (tensor.name, queue.fifo)
    if offset < 0 or pattern.last >= tensor.type.size:
        text = (
            f"{verb} '{queue.fifo}' with element {offset if offset < 0 else pattern.last:,} of "
            f"'{tensor.name}', which has {tensor.type.size:,}. Check the pattern ({pattern})."
        )
        raise Fault("bounds", text, nodes)
    if offset * tensor.type.itemsize % channel.alignment:
        text = (
            f"{verb} '{queue.fifo}' from element {offset:,} of '{tensor.name}', and a DMA "
            f"starts only at a multiple of {channel.alignment} bytes. Check the offset."
        )
        raise Fault("pattern", text, nodes)
    if (queue.is_live or tensor.shadow) and transfer.nbytes > limits.TENSOR_BYTES:
        text = f"{verb} over {limits.TENSOR_BYTES:,} bytes at once. Use smaller transfers."
        raise Fault("limit", text, nodes)
    objects = transfer.nbytes // channel.grain
    if transfer.wait and objects > limits.EVENTS // _EVENTS_PER_OBJECT:
        text = f"{verb} {objects:,} objects, which is over {limits.EVENTS:,} events."
        raise Fault("limit", text, nodes)
