"""The order in which mlir-aie gives out channels and memory tiles' buffers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tileviz.design import Design, Fifo, Link
from tileviz.design.links import link_pool
from tileviz.machine import Channel, Machine, Tile
from tileviz.targets.npu.chip import NpuArray, kind_of


class LinkBuffer(NamedTuple):
    link: str
    tile: Tile
    nbytes: int
    depth: int  # of its pool


def declaration_ranks(design: Design) -> dict[str, int]:
    """Return each fifo's place in IRON's output: by name, but with those of a link together."""
    ranks: dict[str, int] = {}
    waiting: list[Fifo] = sorted(design.fifos, key=lambda fifo: fifo.name, reverse=True)
    while waiting:
        fifo = waiting.pop()
        if fifo.name in ranks:
            continue
        ranks[fifo.name] = len(ranks)
        for end in reversed(fifo.ends):
            if isinstance(link := design.by_name.get(end.node or ""), Link):
                attached = (*design.inputs(link.name), *design.outputs(link.name))
                waiting += [each for each, _ in reversed(attached)]
    return ranks


def channels_by_fifo(machine: Machine) -> dict[str, list[Channel]]:
    """Return the channel at each end of each fifo that has DMAs, the producer's first."""
    channels: dict[str, list[Channel]] = {}
    for actor in machine.actors:
        if isinstance(actor, Channel):
            channels.setdefault(machine.streams[actor.stream].fifo, []).append(actor)
    return channels


def link_buffers(
    design: Design, array: NpuArray, placement: Mapping[Any, Tile]
) -> Iterator[LinkBuffer]:
    """Yield each buffer of each link, the largest first.

    One that does not fit its memory tile goes to the emptier one beside it, if it fits there.
    """
    ranks, used = declaration_ranks(design), Counter[Tile]()
    pools = [(link.name, link_pool(design, link)) for link in design.links]
    pools.sort(key=lambda each: (-each[1].owner.type.nbytes, ranks[each[1].owner.name]))
    for name, (owner, depth, _) in pools:
        column, row = home = placement[name]
        beside = [(column - 1, row), (column + 1, row)] if kind_of(home) == "memory" else []
        beside = [tile for tile in beside if tile in array.chip.tiles]
        size, limit = owner.type.nbytes, array.limits[kind_of(home)].memory
        for _ in range(depth):
            tiles = (home, *sorted(beside, key=lambda tile: used[tile]))
            tile = next((tile for tile in tiles if used[tile] + size <= limit), home)
            used[tile] += size
            yield LinkBuffer(name, tile, size, depth)


def spilled_links(design: Design, array: NpuArray, placement: Mapping[Any, Tile]) -> set[str]:
    """Return the links that have a buffer in the memory tile to their left or right."""
    buffers = link_buffers(design, array, placement)
    return {each.link for each in buffers if each.tile != placement[each.link]}
