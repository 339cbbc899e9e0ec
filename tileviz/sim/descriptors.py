"""The steps of a tile's DMA channel: its chain of descriptors, over and over."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tileviz.ir.ops import cast
from tileviz.layout import Array
from tileviz.machine import Machine, TileChannel
from tileviz.sim.memory import Cell, Payload, Walk
from tileviz.sim.scheduler import Tokens
from tileviz.sim.streams import Step


def chain_steps(
    channel: TileChannel,
    machine: Machine,
    semaphores: Sequence[Tokens],
    cells: Sequence[list[Cell]] | None,
) -> Iterable[Step]:
    """With no cells, the steps take their time and move nothing."""
    order = sent_order(channel, 0) if channel.layout and cells else None
    steps = []
    for pool, slot, acquire, release in channel.descriptors:
        type = machine.pools[pool].type
        size = _sent_elements(channel, type.size) * type.itemsize
        take, give = (None if at is None else semaphores[at] for at in (acquire, release))
        step = Step(take, size, release=give)
        if cells:
            walk = Walk(cells[pool][slot], order)
            is_padded = channel.padding and order is not None
            read = (
                _padded(walk, np.asarray(order) < 0, channel.pad_value) if is_padded else walk.read
            )
            step = step._replace(read=read, write=walk.write, written=size)
        steps.append(step.plain())
    rounds = itertools.repeat(steps, channel.rounds) if channel.rounds else itertools.repeat(steps)
    return itertools.chain.from_iterable(rounds)


def bytes_per_round(channel: TileChannel, machine: Machine) -> int:
    types = (machine.pools[descriptor.pool].type for descriptor in channel.descriptors)
    return sum(_sent_elements(channel, type.size) * type.itemsize for type in types)


def sent_order(channel: TileChannel, size: int) -> Array:
    """The element of a buffer of `size` that each element on the stream is; -1 for padding."""
    if channel.layout is None:
        return np.arange(size)
    order = channel.layout.indices().reshape(channel.layout.sizes)
    return np.pad(order, channel.padding or 0, constant_values=-1).ravel()


def _sent_elements(channel: TileChannel, size: int) -> int:
    """The length of `sent_order`."""
    if channel.layout is None:
        return size
    sizes = channel.layout.sizes
    pairs = zip(sizes, channel.padding or [(0, 0)] * len(sizes), strict=True)
    return math.prod(side + sum(pads) for side, pads in pairs)


def _padded(walk: Walk, blanks: Array, value: int) -> Callable[[], Payload]:
    dtype = walk.cell.flat.dtype
    filler, kept = cast(value, dtype), np.repeat(~blanks, dtype.itemsize)

    def read() -> Payload:
        content, unset = walk.read()
        padded = np.where(blanks, filler, np.frombuffer(content, dtype))
        return padded.tobytes(), None if unset is None else unset & kept

    return read
