"""A worker's copies between a tensor and its buffers: the values, and the time they take."""

import functools
import itertools
import math
import operator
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
        # Every core has the same copies, so they share what is worked out for them.
        self._timings = functools.cache(self._times_on_buses)
        self._pager = functools.cache(_pager)

    def timer(
        self, core: Processor, copy: Copy, tensor: ArrayType, shape: tuple[int, ...]
    ) -> Callable[..., int]:
        """A function from the time and the box's start to when the copy is complete."""
        banking, costs, free_at = self.machine.banking, self.machine.chip.costs, self.free_at
        assert banking
        lead, tail = (costs.read_start, 0) if copy.direction == "read" else (0, costs.write_end)
        page = banking.page_shape(tensor.shape) if banking.page else shape
        size = -(-math.prod(page) * tensor.itemsize // banking.granule) * banking.granule
        crossings = [[*map(self._timings(size).__getitem__, path)] for path in core.paths]
        flowing, banks = max(duration for _, duration, _ in crossings[0]) + tail, banking.banks
        axes = self._pager(tensor.shape, page, shape, copy.within) if banking.page else ()

        def finish(now: int, *start: int) -> int:
            latest = asked = float(now)
            for parts in itertools.product(*map(operator.call, axes, start)):
                # Cut-through: a page holds each bus for its length, but moves on after its head.
                head = asked + lead
                for bus, duration, latency in crossings[sum(parts) % banks]:
                    if free_at[bus] > head:
                        head = free_at[bus]
                    free_at[bus] = head + duration
                    head += latency
                if head > latest:
                    latest = head
            return int(latest + flowing)

        return finish

    def _times_on_buses(self, size: int) -> list[tuple[int, float, float]]:
        """Each bus, how long `size` bytes hold it, and its latency."""
        buses = enumerate(self.machine.buses)
        return [(at, size / bus.bandwidth, float(bus.latency)) for at, bus in buses]


def _pager(
    tensor: Sequence[int], page: Sequence[int], box: Sequence[int], within: Sequence[Sequence[int]]
) -> list[Callable[[int], Sequence[int]]]:
    """For each axis, a function from a box's start to what that axis adds to its pages' numbers."""
    counts = [-(-size // side) for size, side in zip(tensor, page, strict=True)]

    def along(axis: int, start: int) -> Sequence[int]:
        first, stop = max(start, within[axis][0]), min(start + box[axis], within[axis][1])
        touched = range(first // page[axis], -(-stop // page[axis])) if first < stop else ()
        return tuple(number * math.prod(counts[axis + 1 :]) for number in touched)

    return [functools.cache(functools.partial(along, axis)) for axis in range(len(box))]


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
