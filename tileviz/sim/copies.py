"""A worker's copies between a tensor and its buffers: the values, and the time they take."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tileviz.ir.facts import Facts
from tileviz.ir.nodes import Copy
from tileviz.layout import ArrayType, Shape, clipped
from tileviz.machine import Interleaving, Machine, Path
from tileviz.sim.errors import Fault
from tileviz.sim.host import HostTensor
from tileviz.sim.log import CopyLog
from tileviz.sim.memory import BufferState

_BOXES_REMEMBERED = 2**14

_Scattered = defaultdict[object, list[list[range]]]  # the boxes written, by tensor and row
_Crossings = list[list[tuple[int, float, float]]]
# What pages of one size cross, their time after the last bus, and what logs them.
_Booking = tuple[_Crossings, float, Callable[[Any], None]]


class CopyEngine:
    """Times the workers' copies, which book their buses in the order of time."""

    def __init__(self, machine: Machine, free_at: list[float]) -> None:
        self.machine, self.free_at = machine, free_at
        self.logs: list[CopyLog] = []
        self._scattered: _Scattered = defaultdict(list)
        self._issued_at = defaultdict[int, int](int)  # when each worker can ask for another row
        # Every core has the same copies, so they share what is worked out for them.
        self._finder = functools.cache(_page_finder)

    def timer(
        self, actor: int, copy: Copy, name: str, tensor: ArrayType, facts: Facts
    ) -> Callable[..., int]:
        """Return a function from the time and a box's start to when its copy is complete."""
        costs, free_at, is_read = self.machine.chip.costs, self.free_at, copy.direction == "read"
        # Added after the buses: booking one ahead of time would make a write wait while it idles.
        fixed = costs.read_start if is_read else costs.write_end
        paths = self.machine.processors[actor].paths_of(is_read)
        interleaving, shape = self.machine.interleaving, facts.type_of(copy.local).shape
        pages_of = self._finder(
            interleaving, interleaving.is_tiled(name), tensor, shape, copy.within
        )
        # With no pages, a box that is never clipped moves the same wherever it is.
        is_fixed = not interleaving.page and _is_never_clipped(copy, facts)
        always = pages_of(tuple(first for first, _ in copy.within)) if is_fixed else None
        is_in_rows = bool(interleaving.page) and not interleaving.is_tiled(name)
        issued_at = self._issued_at
        bookings: dict[int, _Booking] = {}  # by the size of a page

        def first_of(size: int) -> _Booking:
            crossings, entries = _crossings(paths, size), list[Any]()
            self.logs.append(CopyLog(actor, name, is_read, size, entries))
            flowing = max(duration for _, duration, _ in crossings[0]) + fixed
            return bookings.setdefault(size, (crossings, flowing, entries.extend))

        def finish(now: int, start: Shape) -> int:
            size, banks = always or pages_of(start)
            crossings, flowing, note = bookings[size] if size in bookings else first_of(size)
            latest = asked = now + 0.0
            for bank in banks:
                # Cut-through: a page holds each bus for its length, but moves on after its head.
                head = asked
                for bus, duration, latency in crossings[bank]:
                    if free_at[bus] > head:
                        head = free_at[bus]
                    free_at[bus] = head + duration
                    head += latency
                if head > latest:
                    latest = head
            if is_in_rows:
                # A short page takes longer to ask for than to cross a link.
                issued = max(now, issued_at[actor]) + costs.task * max(len(banks) - 1, 0)
                issued_at[actor] = issued + costs.task
                if banks:
                    latest = max(latest, issued + sum(leg[2] for leg in crossings[banks[-1]]))
            note((now, done := int(latest + flowing), banks))
            return done

        def scatter(now: int, start: Shape) -> int:
            _claim(self._scattered, copy, name, shape, start)
            return finish(now, start)

        return scatter if copy.indexed and copy.direction == "write" else finish


@functools.lru_cache(maxsize=1024)
def _is_never_clipped(copy: Copy, facts: Facts) -> bool:
    bounds = zip(facts.reach(copy), copy.within, strict=True)
    return all(first <= low and high < stop for (low, high), (first, stop) in bounds)


@functools.lru_cache(maxsize=1024)
def _crossings(paths: Sequence[Path], size: int) -> _Crossings:
    """Return, for each bank, each bus on the way, how long a page holds it, and its latency."""
    return [[(leg.bus, size / leg.bandwidth, float(leg.latency)) for leg in path] for path in paths]


def _page_finder(
    interleaving: Interleaving,
    is_tiled: bool,
    tensor: ArrayType,
    box: Shape,
    within: Sequence[tuple[int, int]],
) -> Callable[[Shape], tuple[int, Sequence[int]]]:
    """Return a function from a box's start to the bytes that it moves of a page, and their banks.

    A tile moves whole. Of a row, or of a tensor that has no pages, only what is asked for moves.
    """
    shape, granule = tensor.shape, interleaving.granule
    page, run = shape, box
    if is_tiled:
        page = run = interleaving.page_shape(shape)
    elif interleaving.page:
        page, run = interleaving.row_page_shape(tensor), interleaving.run_shape(tensor, box)
    counts = [-(-size // side) for size, side in zip(shape, page, strict=True)]

    @functools.lru_cache(maxsize=_BOXES_REMEMBERED)
    def along(axis: int, start: int) -> tuple[int, Sequence[int]]:
        """Return how much of a page moves on one axis, and what that adds to the pages' numbers."""
        first, stop = max(start, within[axis][0]), min(start + box[axis], within[axis][1])
        touched: Sequence[int]
        touched = range(first // page[axis], -(-stop // page[axis])) if first < stop else ()
        side = page[axis] if is_tiled else min(max(stop - first, 0), run[axis])
        if run[axis] == 1:  # each index takes a request of its own
            touched = [index // page[axis] for index in range(first, stop)]
        return side, [number * math.prod(counts[axis + 1 :]) for number in touched]

    @functools.lru_cache(maxsize=_BOXES_REMEMBERED)
    def moved(start: Shape) -> tuple[int, Sequence[int]]:
        size, pages = tensor.itemsize, [0]
        for axis, first in enumerate(start):
            side, parts = along(axis, first)
            size, pages = size * side, [page + part for page in pages for part in parts]
        return size + -size % granule, bytes([page % interleaving.banks for page in pages])

    return moved


def _claim(scattered: _Scattered, copy: Copy, name: str, shape: Shape, start: Shape) -> None:
    """Note an indexed write, and raise a Fault if an earlier one wrote any of its elements."""
    there = [range(part.start, part.stop) for part in clipped(start, shape, copy.within)[0]]
    for row in itertools.product(*(there[axis] for axis in copy.indexed)):
        earlier = scattered[name, copy.indexed, row]
        for other in earlier:
            firsts = [max(a.start, b.start) for a, b in zip(there, other, strict=True)]
            if all(x in a and x in b for x, a, b in zip(firsts, there, other, strict=True)):
                text = (
                    f"scatters to {name}{firsts} twice, and such writes have no order. "
                    "Give each index once, or gather for each element what belongs to it."
                )
                raise Fault("race", text, (name,))
        earlier.append(there)


def mark_written(host: HostTensor) -> None:
    """Bring a tensor's mask up to date. Boxes that tile it whole need no marking one by one."""
    while host.cell and host.unmarked:
        shape, starts = host.unmarked.popitem()
        corners = np.fromiter(itertools.chain.from_iterable(starts), np.int64).reshape(
            -1, len(shape)
        )
        if not (corners % shape).any() and len(starts) * math.prod(shape) == host.type.size:
            host.cell.undefined = None
        elif host.cell.undefined is not None:
            boxes = sliding_window_view(
                host.cell.undefined.reshape(host.type.shape), shape, writeable=True
            )
            boxes[tuple(corners.T)] = False


def move(copy: Copy, host: HostTensor, local: BufferState, start: Shape, part: Any) -> None:
    """Move the values of any copy, even one that is clipped or has undefined elements.

    `part` is the subscript of its box in `local`.
    """
    mark_written(host)
    tensor = host.cell
    assert tensor
    values, undefined = local.data[part], local.own_mask().reshape(local.data.shape)[part]
    there, here = clipped(start, values.shape, copy.within)
    if copy.direction == "read":
        values[...], undefined[...] = 0, not copy.zeros
        values[here] = tensor.data[there]
        undefined[here] = (
            tensor.undefined is not None and tensor.undefined.reshape(tensor.data.shape)[there]
        )
    else:
        tensor.data[there] = values[here]
        if tensor.undefined is not None or undefined[here].any():
            tensor.own_mask().reshape(tensor.data.shape)[there] = undefined[here]
    local.settle()
