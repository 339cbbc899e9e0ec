"""Pins a design to tileviz's placement, so that AMD's placer builds what was checked.

That placer counts channels alone, and left to itself runs out of memory or descriptors.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from tileviz.design import Buffer, Design, End, Fifo, Worker
from tileviz.design.model import ANYWHERE
from tileviz.findings import DesignError, errors, unsupported
from tileviz.ir.nodes import Param
from tileviz.machine import Channel, Machine, Tile, TileChannel
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.allocation import channels_by_fifo
from tileviz.targets.npu.chip import LIMITS, kind_of


def fitted(design: Design, scratch: Mapping[str, list[Buffer]]) -> Machine | None:
    """Return a placement with room for each worker's scratch buffers, or None if it has errors.

    Raises:
        DesignError: If the design fits only without those buffers.
    """
    place = NPUS[design.target].lower_graph
    workers = tuple(_using(worker, scratch[worker.name]) for worker in design.workers)
    added = [buffer for buffers in scratch.values() for buffer in buffers]
    machine, found = place(replace(design, workers=workers, buffers=(*design.buffers, *added)))
    if not errors(found):
        return machine
    if not added or errors(place(design).findings):
        return None
    message = (
        "A core has no arrays, so an export keeps a body's intermediate arrays in buffers, and "
        "those do not fit. Use smaller objects, or write the body as a loop over elements."
    )
    raise DesignError(*unsupported(message).findings, *errors(found))


def _using(worker: Worker, buffers: list[Buffer]) -> Worker:
    names = tuple(buffer.name for buffer in buffers)
    params = (*worker.program.params, *(Param(name, "buffer") for name in names))
    return replace(worker, program=replace(worker.program, params=params), uses=worker.uses + names)


def pinned(design: Design, machine: Machine) -> Design:
    """Return a design with each worker, link and host end on its tile in `machine`."""
    tiles, crowded = machine.placement, set(_crowded_tiles(machine))
    channels = channels_by_fifo(machine)

    def pinned_end(end: End, channel: Channel) -> End:
        if design.is_host(end):
            return replace(end, tile=channel.tile)
        return replace(end, channel=channel.number) if channel.tile in crowded else end

    def pinned_fifo(fifo: Fifo) -> Fifo:
        if fifo.name not in channels:
            return fifo
        producer, *consumers = map(pinned_end, fifo.ends, channels[fifo.name])
        return replace(fifo, producer=producer, consumers=tuple(consumers))

    return replace(
        design,
        workers=tuple(replace(worker, tile=tiles[worker.name]) for worker in design.workers),
        links=tuple(replace(link, tile=tiles[link.name]) for link in design.links),
        fifos=tuple(map(pinned_fifo, design.fifos)),
        buffers=tuple(
            buffer if buffer.tile == ANYWHERE else replace(buffer, tile=tiles[buffer.name])
            for buffer in design.buffers
        ),
    )


def _crowded_tiles(machine: Machine) -> Iterator[Tile]:
    """Yield the memory tiles whose descriptors might not fit with their channels in another order.

    Even and odd channels each have half of a tile's descriptors.
    """
    used: Counter[Tile] = Counter()
    for actor in machine.actors:
        if isinstance(actor, TileChannel) and kind_of(actor.tile) == "memory":
            used[actor.tile] += len(actor.descriptors)
    return (tile for tile, count in used.items() if count > LIMITS["memory"].descriptors // 2)
