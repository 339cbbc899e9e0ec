"""A worker's copies between a tensor and its buffers: the values, and the time they take."""

import itertools
import math
from collections.abc import Callable, Sequence

from tileviz.ir.nodes import Copy
from tileviz.layout import ArrayType, clipped
from tileviz.machine import Machine, Processor
from tileviz.sim.memory import Cell
from tileviz.sim.scheduler import Scheduler, Task, Tokens


class Traffic:
    """When each bus is next free. Copies reach it in the order of time."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.free_at = machine, [0.0] * len(machine.buses)

    def timer(
        self, core: Processor, copy: Copy, tensor: ArrayType, shape: Sequence[int]
    ) -> Callable[..., int]:
        """A function from the time and the box's start to when the copy is complete."""
        banking, costs, free_at = self.machine.banking, self.machine.chip.costs, self.free_at
        assert banking
        lead, tail = (costs.read_start, 0) if copy.direction == "read" else (0, costs.write_end)
        page = _page_shape(tensor, banking.page) if banking.page else shape
        size = -(-math.prod(page) * tensor.itemsize // banking.granule) * banking.granule
        buses = self.machine.buses
        crossings = [
            [(at, size / buses[at].bandwidth, buses[at].latency) for at in path]
            for path in core.paths
        ]
        flowing = max(duration for _, duration, _ in crossings[0]) + tail
        pages = _pager(tensor, page, shape, copy) if banking.page else lambda *_: (0,)

        def finish(now: int, *start: int) -> int:
            latest = float(now)
            for number in pages(*start):
                # Cut-through: a page holds each bus for its length, but moves on after its head.
                head: float = now + lead
                for bus, duration, latency in crossings[number % banking.banks]:
                    if free_at[bus] > head:
                        head = free_at[bus]
                    free_at[bus] = head + duration
                    head += latency
                if head > latest:
                    latest = head
            return int(latest + flowing)

        return finish


def _page_shape(tensor: ArrayType, page: tuple[int, int]) -> tuple[int, ...]:
    """A vector's page is as many elements in one run."""
    return (math.prod(page),) if len(tensor.shape) == 1 else (*[1] * (len(tensor.shape) - 2), *page)


def _pager(
    tensor: ArrayType, page: Sequence[int], shape: Sequence[int], copy: Copy
) -> Callable[..., Sequence[int]]:
    """A function from a box's start to the pages that it touches."""
    counts = [-(-size // side) for size, side in zip(tensor.shape, page, strict=True)]
    strides = [math.prod(counts[axis + 1 :]) for axis in range(len(counts))]

    def pages(*start: int) -> Sequence[int]:
        there, _ = clipped(start, shape, copy.within)
        axes = (
            range(part.start // side * stride, -(-part.stop // side) * stride, stride)[
                : part.stop - part.start
            ]
            for part, side, stride in zip(there, page, strides, strict=True)
        )
        return [sum(parts) for parts in itertools.product(*axes)]

    return pages


def move(copy: Copy, tensor: Cell, local: Cell, *start: int) -> None:
    """The general case: a box that is clipped, or that has undefined elements."""
    there, here = clipped(start, local.data.shape, copy.within)
    if copy.direction == "read":
        local.data[...] = 0
        local.own_mask()[...] = not copy.zeros
    source, origin, target, place = (
        (tensor, there, local, here) if copy.direction == "read" else (local, here, tensor, there)
    )
    target.data[place] = source.data[origin]
    if source.unset is not None or target.unset is not None:
        marks = source.unset is not None and source.unset.reshape(source.data.shape)[origin]
        target.own_mask().reshape(target.data.shape)[place] = marks
    local.settle()


def await_all(semaphores: Sequence[Tokens], actor: int, cycles: int, scheduler: Scheduler) -> Task:
    """The host of a chip whose workers start with the run, and which it only waits for."""
    me = yield
    yield
    now = 0
    for tokens in semaphores:
        now = yield from scheduler.take(tokens, now, me)
    scheduler.finish(actor, now + cycles)
    yield
