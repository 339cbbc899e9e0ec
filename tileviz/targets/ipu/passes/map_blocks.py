"""Maps each tensor of a program of blocks to suit the compute set that uses it first.

A block lies on the tile that writes it, or else on the one tile that reads it. A tensor whose
blocks many tiles read is spread evenly, so that all share in sending it. So is one that would
crowd the few tiles that use it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from tileviz.compiler import Grid, LoopSchedule
from tileviz.compiler.nests import Typed
from tileviz.design.model import TileMap
from tileviz.findings import plural
from tileviz.ir.footprint import Access
from tileviz.layout import Array, ArrayType
from tileviz.targets.ipu.boxes import Boxes, buffers_of, is_own_row, overlaps, working_bytes
from tileviz.targets.ipu.chip import Capacity
from tileviz.targets.ipu.passes.map_tensors import even_blocks, tile_map, wished_maps
from tileviz.targets.ipu.tensor_mapping import MOST_BLOCKS, block_sizes, elements_on
from tileviz.targets.one_program import live_ranges

_Uses = list[tuple[Grid, list[Access]]]  # of a tensor, each time that one compute set runs

_SMALLEST_BLOCK = 128  # bytes, of a tensor that is spread evenly
_FINE_ENOUGH = 32  # elements of the axes that are cut, for each tile


def even_share(type: ArrayType, tiles: int) -> int:
    """Return the most bytes that any tile holds of a tensor that is spread evenly."""
    return int(block_sizes(_evenly(type, tiles)).max()) * type.itemsize


def tensor_lives(sets: Sequence[Grid], temporary: Collection[str]) -> dict[str, slice]:
    """Return the compute sets in which each tensor takes memory: all, unless it is temporary."""
    used = live_ranges(_accesses(grid) for grid in sets)
    names = sets[0].kernel.tensors
    return {name: used.get(name, slice(0)) if name in temporary else slice(None) for name in names}


def decide(
    capacity: Capacity, temporary: Collection[str], _: Typed, schedule: LoopSchedule
) -> dict[str, TileMap]:
    """Return the mapping of each tensor, by its name."""
    types, tiles = schedule.kernel.tensors, schedule.cores
    sets = [(position, grid) for position, grid in schedule.decisions["outline"] if grid]
    firsts, uses = dict[str, int](), defaultdict[str, _Uses](list)
    for position, grid in sets:
        for name, accesses in _accesses(grid).items():
            if firsts.setdefault(name, position) == position:
                uses[name].append((grid, accesses))

    def held(name: str, mapping: TileMap) -> Array:
        return elements_on(mapping, capacity.tiles) * types[name].itemsize

    maps = wished_maps(schedule.kernel, schedule.options.mapping, capacity.tiles)
    maps |= {name: rows for name in types if (rows := _in_rows(types[name], uses[name]))}
    movable = [name for name in types if name not in maps]
    maps |= {name: _evenly(types[name], tiles) for name in movable}
    need = np.array([working_bytes(grid, capacity.tiles) for _, grid in sets])
    lives = tensor_lives([grid for _, grid in sets], temporary)
    for name, life in lives.items():
        need[life] += held(name, maps[name])
    for name in movable:
        if mapping := _as_used(name, types[name], uses[name], tiles):
            more = held(name, mapping) - held(name, maps[name])
            if (need[lives[name]] + more).max() <= capacity.memory:
                need[lives[name]] += more
                maps[name] = mapping
    return {name: maps[name] for name in types}


def describe(schedule: LoopSchedule) -> str:
    return (
        f"Spreads {plural(len(schedule.decisions['map']), 'tensor')} over the tiles. A block lies "
        "on the tile that uses it first, unless many tiles share it."
    )


def _in_rows(type: ArrayType, uses: _Uses) -> TileMap | None:
    """Return the mapping of a tensor of which each tile keeps a row, or None for any other."""
    if not any(is_own_row(grid, a.ref) for grid, accesses in uses for a in accesses):
        return None
    count, *sides = type.shape
    return TileMap((tuple(range(1, count + 1)), *((side,) for side in sides)))


def _as_used(name: str, type: ArrayType, uses: _Uses, tiles: int) -> TileMap | None:
    """Return a mapping of each box to the tile that uses it, or None if tiles share the boxes."""
    if not uses:
        return None
    boxes = Boxes.joined([Boxes.of(*use) for use in uses])
    pairs = zip(boxes.starts.T, type.shape, strict=True)
    edges = [tuple(np.union1d(starts[starts > 0], size).tolist()) for starts, size in pairs]
    count = math.prod(map(len, edges))
    if boxes.sizes.sum() >= 2 * type.size or count > MOST_BLOCKS:
        return None
    common = overlaps(boxes.starts, boxes.stops, edges)
    holders, order = np.arange(count) % tiles, np.argsort(common.sizes)
    holders[common.blocks[order]] = boxes.tiles[common.boxes[order]]  # the largest user is last
    return tile_map(name, edges, holders)


def _evenly(type: ArrayType, tiles: int) -> TileMap:
    """Return even blocks. Cutting only the longest axes keeps the choice among them quick."""
    tiles, axes = min(tiles, -(-type.nbytes // _SMALLEST_BLOCK)), list[int]()
    for axis in np.argsort(type.shape)[::-1].tolist():
        if math.prod(type.shape[each] for each in axes) < _FINE_ENOUGH * tiles:
            axes.append(axis)
    return even_blocks(type.shape, (1,) * len(type.shape), tuple(sorted(axes)), tiles)


def _accesses(grid: Grid) -> dict[str, list[Access]]:
    """Return a compute set's accesses to each tensor that it uses, by the tensor's name."""
    found, buffers = defaultdict[str, list[Access]](list), buffers_of(grid)
    for access in grid.accesses:
        if access.tensor not in buffers:
            found[grid.name(access.tensor)].append(access)
    return found
