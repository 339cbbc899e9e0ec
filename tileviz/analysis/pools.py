"""The pools at the ends of each fifo, and how full they are."""

from collections import defaultdict
from typing import NamedTuple

from tileviz.machine import Machine, TileChannel
from tileviz.sim import Run, logged
from tileviz.trace import NEVER


class PoolEnd(NamedTuple):
    """The buffers at one end of a fifo."""

    node: str | None  # the worker or link that has it; None if both ends share it
    sends: bool
    pools: tuple[int, ...]  # several where a link's object is in slices


def pool_ends(machine: Machine) -> dict[str, list[PoolEnd]]:
    """Return the pools of each fifo. Of a fifo that is on many cores, these are the first's."""
    ends = defaultdict(list)
    for channel in machine.actors:
        if isinstance(channel, TileChannel):
            slices = tuple(sorted({descriptor.pool for descriptor in channel.descriptors}))
            fifo = machine.streams[channel.stream].fifo
            ends[fifo].append(PoolEnd(channel.node, channel.sends, slices))
    streamed = {at for each in ends.values() for end in each for at in end.pools}
    for at, pool in enumerate(machine.pools):
        if pool.full is not None and at not in streamed:
            ends.setdefault(pool.node, [PoolEnd(None, False, (at,))])
    return dict(ends)


def occupancy(run: Run, cycle: float = NEVER) -> list[int]:
    """Count the objects in each of `run.machine.pools` that are written and not yet released.

    With no cycle, as the array came to rest. A plain buffer counts as 0.
    """
    machine, log = logged(run)
    counts = (
        log.given(pool.full, cycle)
        - log.given(pool.free, cycle)
        + log.dependencies[pool.free].initial
        if pool.free is not None and pool.full is not None
        else 0
        for pool in machine.pools
    )
    return [max(count, 0) for count in counts]  # a rendezvous is freed before it is written
