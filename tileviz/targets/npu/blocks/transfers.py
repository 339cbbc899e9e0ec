"""The elements that each shim moves, the descriptors that hold them, and the padding they need."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking
from tileviz.design.model import Padding
from tileviz.ir.tensor import Axis
from tileviz.layout import Shape
from tileviz.targets.npu.blocks.dataflow import Access, Port, continues_rows, per_word, tile_origins
from tileviz.targets.npu.chip import LIMITS, WORD
from tileviz.targets.npu.patterns import MOST_OUTER_STEPS, Dimension, merged

_SHIM = LIMITS["interface"]
_UNUSED: Dimension = (1, 0)


class Walk(NamedTuple):
    """All the elements of one access on one stream, as the host's loops around a descriptor."""

    loops: tuple[Dimension, ...]
    descriptor: tuple[Dimension, ...]  # four dimensions. The first may take several tasks.

    @property
    def tasks(self) -> int:
        return math.prod(size for size, _ in self.loops) * -(
            -self.descriptor[0][0] // MOST_OUTER_STEPS
        )

    def each_task(self) -> Iterator[tuple[int, Shape]]:
        """Yield the offset and the sizes of each task, in order."""
        (steps, stride), *inner = self.descriptor
        for parts in itertools.product(*([at * s for at in range(n)] for n, s in self.loops)):
            for done in range(0, steps, MOST_OUTER_STEPS):
                outer = min(steps - done, MOST_OUTER_STEPS)
                yield sum(parts) + done * stride, (outer, *(size for size, _ in inner))


class Addresses(NamedTuple):
    """Where the blocks of an access lie in a tensor as it is stored, in elements."""

    first: int
    strides: Shape  # of each dimension
    moves: Mapping[Axis, int]  # from one tile of an axis to the next


def needed_padding(access: Access, blocking: Blocking) -> Padding:
    """Return the padding that keeps every block within its tensor, and its rows whole words."""
    part, padding = access.movement.box.part, []
    for at, (index, size) in enumerate(zip(part.ranges, part.shape, strict=True)):
        first, moves = tile_origins(index, blocking)
        first -= access.leads[at]
        low = first + sum((count - 1) * step for count, step in moves if step < 0)
        high = first + sum((count - 1) * step for count, step in moves if step > 0)
        stop = max(high + access.shape[at], size)
        stop += -stop % per_word(access.movement, at) if at == access.word_axis else 0
        padding.append((max(-low, 0), stop - size))
    return tuple(padding)


def addresses(access: Access, blocking: Blocking, padding: Padding) -> Addresses:
    part = access.movement.box.part
    stored = [size + sum(pair) for size, pair in zip(part.shape, padding, strict=True)]
    strides = tuple(math.prod(stored[at + 1 :]) for at in range(len(stored)))
    first, moves = -access.lead * strides[access.word_axis], dict[Axis, int]()
    for index, (before, _), stride in zip(part.ranges, padding, strides, strict=True):
        first += (before + tile_origins(index, blocking)[0]) * stride
        for axis, step in index.steps:
            moves[axis] = moves.get(axis, 0) + step * stride * blocking.by_axis[axis].tile
    return Addresses(first, strides, moves)


def walk(access: Access, port: Port, blocking: Blocking, where: Addresses) -> Walk:
    """Return the order in which a stream carries an access's elements."""
    splits = [blocking.by_axis[axis] for axis in access.movement.loops]
    loops = [(s.trips, s.cores * where.moves.get(s.axis, 0)) for s in splits]
    outer, staged = loops[: len(loops) - len(port.staging.trips)], list[Dimension]()
    if port.staging.repeat > 1:
        outer[-1] = outer[-1][0] // port.staging.repeat, 0
    for (size, stride), trips in zip(loops[len(outer) :], port.staging.trips, strict=True):
        outer.append((size // trips, stride * trips))
        staged.append((trips, stride))
    block = list(zip(access.chunk, where.strides, strict=True))
    if staged and continues_rows(port, blocking):
        block.insert(-1, staged.pop())
    parts = zip(access.shape, access.chunk, where.strides, strict=True)
    chunks = [(size // part, part * stride) for size, part, stride in parts]
    branches = [(count, where.moves.get(axis, 0)) for axis, count in port.branches.items()]
    free = (*outer[access.shared_loops :], *chunks, *branches, *staged, *block)
    rest, descriptor = _fitted(free, access.movement.type.itemsize)
    return Walk((*outer[: access.shared_loops], *rest), descriptor)


@lru_cache(maxsize=4096)
def _fitted(dimensions: Sequence[Dimension], item: int) -> Walk:
    """Put as many of the innermost dimensions in a descriptor as it can hold."""
    rest = merged([each for each in dimensions if each[0] > 1])
    run = rest.pop()[0] if rest and rest[-1][1] == 1 else 1

    def is_reachable(least: int) -> bool:
        return bool(rest) and least <= rest[-1][1] <= _SHIM.largest_stride * WORD // item

    # A contiguous transfer may have any length. Otherwise the two innermost sizes are limited.
    inner, part = [(run, 1)], _longest_part(run, item)
    if is_reachable(1) and part:
        inner = [(run // part, part), (part, 1)] if part < run else inner
        if len(inner) == 1 and rest[-1][0] <= _SHIM.largest_size:
            inner.insert(0, rest.pop())
        if is_reachable(1):
            inner = [rest.pop(), *[_UNUSED] * (2 - len(inner)), *inner]
    outer = rest.pop() if is_reachable(0) else _UNUSED
    return Walk(tuple(rest), (outer, *[_UNUSED] * (3 - len(inner)), *inner))


@lru_cache(maxsize=4096)
def _longest_part(run: int, item: int) -> int | None:
    """Return the longest piece of whole words in which two dimensions can count a run, or None."""
    most = _SHIM.largest_size
    lengths = range(min(run, most * WORD // item), -(-run // most) - 1, -1)
    return next((part for part in lengths if run % part == 0 and part * item % WORD == 0), None)
