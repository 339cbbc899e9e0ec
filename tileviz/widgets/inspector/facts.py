"""What a part of a design really became on the chip, in a few lines for the inspector."""

from collections.abc import Iterator

from tileviz.analysis.units import in_bytes
from tileviz.design import Design, Fifo, Link, Tensor, Worker
from tileviz.design.model import Element
from tileviz.drawing.text import tile_name
from tileviz.findings import plural
from tileviz.machine import MEMORY, Machine, Pool, Tile
from tileviz.views.array import instances
from tileviz.widgets.inspector.parsing import listed

Fact = tuple[str, str]


def facts_of(design: Design, machine: Machine | None, part: Element) -> Iterator[Fact]:
    if isinstance(part, Tensor):
        yield "Size", f"{plural(part.type.size, 'element')}, {in_bytes(part.type.nbytes)}"
        if part.role == "scratch":
            yield "Holds", "constant values" if part.initial else "intermediate results"
        if part.padding:
            yield "Stored as", f"{part.stored}, with zeros round it"
    elif machine and isinstance(part, Fifo):
        yield from _fifo_facts(design, machine, part)
    elif machine and isinstance(part, Worker | Link):
        tile = machine.placement[part.name]
        cores = len(instances(machine).get(part.name, ()))
        many = plural(cores, machine.chip.titles["core"])
        yield "Placed on", many if cores > 1 else _tile(machine, tile)
        if pools := _pools(machine, part.name):
            yield "Holds", _buffers(pools)
            yield "Slices at", listed(pool.offset for pool in pools)
        own = next((each.machine for each in machine.launches if each.name == part.launch), machine)
        for usage in own.usage:
            if (usage.tile, usage.resource) == (tile, MEMORY):
                yield "Tile memory", f"{in_bytes(usage.need)} of {in_bytes(usage.limit)}"


def _fifo_facts(design: Design, machine: Machine, fifo: Fifo) -> Iterator[Fact]:
    hops = [len(stream.hops) for stream in machine.streams if stream.fifo == fifo.name]
    yield "Travels by", f"DMA, over {plural(hops[0], 'hop')}" if hops else "shared memory"
    pools = _pools(machine, fifo.name)
    if any(end.node in instances(machine) for end in fifo.ends):
        yield "On each core", _buffers(pools[:1])
    else:
        yield from ((f"On {tile_name(pool.tile)}", _buffers([pool])) for pool in pools)
    for end in fifo.ends:
        if isinstance(link := design.by_name.get(end.node or ""), Link):
            where = tile_name(machine.placement[link.name])
            yield f"On {where}", f"in {link.name}: {_buffers(_pools(machine, link.name))}"


def _pools(machine: Machine, name: str) -> list[Pool]:
    return [pool for pool in machine.pools if pool.node == name]


def _buffers(slices: list[Pool]) -> str:
    depth, each = slices[0].depth, sum(pool.type.nbytes for pool in slices)
    return f"{plural(depth, 'buffer')}, {in_bytes(depth * each)}"


def _tile(machine: Machine, tile: Tile) -> str:
    return f"{machine.chip.titles[machine.chip.tiles[tile]]} {tile_name(tile)}"
