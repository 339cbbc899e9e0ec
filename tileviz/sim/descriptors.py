"""The steps of a tile's DMA channel: its chain of descriptors, over and over."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tileviz.layout import DTYPES, Array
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
    order = channel.layout.indices() if channel.layout and cells else None
    steps = []
    for pool, slot, acquire, release in channel.descriptors:
        type = machine.pools[pool].type
        size = math.prod(_padded_sizes(channel)) * type.itemsize if channel.padding else type.nbytes
        take, give = (None if at is None else semaphores[at] for at in (acquire, release))
        step = Step(take, size, release=give)
        if cells:
            walk = Walk(cells[pool][slot], order)
            read = _padding(channel, walk, DTYPES[type.dtype]) if channel.padding else walk.read
            step = step._replace(read=read, write=walk.write, written=size)
        steps.append(step)
    rounds = itertools.repeat(steps, channel.rounds) if channel.rounds else itertools.repeat(steps)
    return itertools.chain.from_iterable(rounds)


def _padded_sizes(channel: TileChannel) -> list[int]:
    assert channel.layout
    return [
        size + sum(pads) for size, pads in zip(channel.layout.sizes, channel.padding, strict=True)
    ]


def _padding(
    channel: TileChannel, walk: Walk, dtype: np.dtype[np.generic]
) -> Callable[[], Payload]:
    assert channel.layout
    shape, widths = (*channel.layout.sizes, dtype.itemsize), (*channel.padding, (0, 0))
    inside = np.pad(np.ones(shape, bool), widths).ravel()
    blank = np.full(_padded_sizes(channel), channel.pad_value).astype(dtype).ravel().view(np.uint8)

    def spread(values: Array, around: Array) -> Array:
        around[inside] = values
        return around

    def read() -> Payload:
        content, unset = walk.read()
        padded = spread(np.frombuffer(content, np.uint8), blank.copy()).tobytes()
        return padded, None if unset is None else spread(unset, np.zeros(inside.size, bool))

    return read
