"""The pools at the ends of each fifo."""

from collections import defaultdict
from typing import NamedTuple

from tileviz.design import Fifo
from tileviz.machine import Machine, TileChannel


class PoolEnd(NamedTuple):
    node: str | None  # the worker or link that has it; None if both ends share it
    sends: bool
    pools: tuple[int, ...]  # several where a link's object is in slices


def pool_ends(machine: Machine) -> dict[str, list[PoolEnd]]:
    """The host has no pool. Of a fifo that is on many cores, this gives the first."""
    ends = defaultdict(list)
    for channel in machine.actors:
        if isinstance(channel, TileChannel):
            slices = tuple(sorted({descriptor.pool for descriptor in channel.descriptors}))
            fifo = machine.streams[channel.stream].fifo
            ends[fifo].append(PoolEnd(channel.node, channel.sends, slices))
    for at, pool in enumerate(machine.pools):
        if isinstance(machine.design.by_name.get(pool.node), Fifo):
            ends.setdefault(pool.node, [PoolEnd(None, False, (at,))])
    return dict(ends)
