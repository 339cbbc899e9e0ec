"""Maps each tensor of a program of blocks to suit the compute set that uses it first.

A block lies on the tile that writes it, or else on the one tile that reads it. A tensor whose
blocks many tiles read is spread evenly, so that all share in sending it. So is one that would
crowd the few tiles that use it.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from tileviz.compiler import Grid, LoopSchedule
from tileviz.compiler.nests import Typed
from tileviz.design.model import TileMap
from tileviz.ir.footprint import Access
from tileviz.layout import ArrayType
from tileviz.targets.ipu.boxes import Boxes, is_own_row, overlaps
from tileviz.targets.ipu.chip import Capacity
from tileviz.targets.ipu.passes.map_tensors import even_blocks, tile_map, wished_maps
from tileviz.targets.ipu.tensor_mapping import MOST_BLOCKS, block_sizes, elements_on
from tileviz.targets.one_program import live_ranges, parameters_in

_SMALLEST_BLOCK = 128  # bytes, of a tensor that is spread evenly
_FINE_ENOUGH = 32  # elements of the axes that are cut, for each tile


def even_share(type: ArrayType, tiles: int) -> int:
    """Return the most bytes that any tile holds of a tensor that is spread evenly."""
    return int(block_sizes(_evenly(type, tiles)).max()) * type.itemsize


def decide(
    capacity: Capacity, scratch: Collection[str], typed: Typed, schedule: LoopSchedule
) -> dict[str, TileMap]:
    """Return the mapping of each tensor, by its name. Those that are `scratch` do not last."""
    kernel, tiles = schedule.kernel, schedule.cores
    sets = [(position, grid) for position, grid in schedule.decisions["outline"] if grid]
    types = {
        param.name: type for param, type in zip(typed.program.params, typed.types, strict=True)
    }
    names = dict(zip(types, kernel.tensors, strict=False))
    used = live_ranges(parameters_in(grid.step) for _, grid in sets)
    lives = used | {param: slice(None) for param, name in names.items() if name not in scratch}

    def first_use(param: str) -> list[Grid]:
        first = sets[used[param].start][0] if param in used else None
        return [grid for position, grid in sets if position == first]

    def largest(param: str, mapping: TileMap) -> int:
        return int(elements_on(mapping, tiles).max()) * types[param].itemsize

    maps = wished_maps(kernel, schedule.options.mapping, capacity.tiles)
    maps |= {names[p]: rows for p in names if (rows := _in_rows(p, types[p], first_use(p)))}
    # The most that a tile may need in each compute set, if the other tensors are spread evenly.
    need = np.zeros(len(sets), np.int64)
    for param, life in lives.items():
        if param not in names:
            need[life] += types[param].nbytes
        elif names[param] in maps:
            need[life] += largest(param, maps[names[param]])
        else:
            need[life] += even_share(types[param], tiles)
    for param, name in names.items():
        if name not in maps and (mapping := _as_used(param, types[param], first_use(param), tiles)):
            more = largest(param, mapping) - even_share(types[param], tiles)
            if need[lives[param]].max() + more <= capacity.memory:
                need[lives[param]] += more
                maps[name] = mapping
    return {name: maps.get(name) or _evenly(types[param], tiles) for param, name in names.items()}


def _in_rows(param: str, type: ArrayType, grids: Sequence[Grid]) -> TileMap | None:
    """Return the mapping of a tensor of which each tile keeps a row, or None for any other."""
    if not any(is_own_row(grid, a.ref) for grid in grids for a in _accesses(param, grid)):
        return None
    count, *sides = type.shape
    return TileMap((tuple(range(1, count + 1)), *((side,) for side in sides)))


def _as_used(param: str, type: ArrayType, grids: Sequence[Grid], tiles: int) -> TileMap | None:
    """Return a mapping of each box to the tile that uses it, or None if tiles share the boxes."""
    if not grids:
        return None
    boxes = Boxes.joined([Boxes.of(grid, _accesses(param, grid)) for grid in grids])
    pairs = zip(boxes.starts.T, type.shape, strict=True)
    edges = [tuple(np.union1d(starts[starts > 0], size).tolist()) for starts, size in pairs]
    count = math.prod(map(len, edges))
    if boxes.sizes.sum() >= 2 * type.size or count > MOST_BLOCKS:
        return None
    common = overlaps(boxes.starts, boxes.stops, edges)
    holders, order = np.arange(count) % tiles, np.argsort(common.sizes)
    holders[common.blocks[order]] = boxes.tiles[common.boxes[order]]  # the largest user is last
    return tile_map(param, edges, holders)


def _evenly(type: ArrayType, tiles: int) -> TileMap:
    """Return even blocks. Cutting only the longest axes keeps the choice among them quick."""
    tiles, axes = min(tiles, -(-type.nbytes // _SMALLEST_BLOCK)), list[int]()
    for axis in np.argsort(type.shape)[::-1].tolist():
        if math.prod(type.shape[each] for each in axes) < _FINE_ENOUGH * tiles:
            axes.append(axis)
    return even_blocks(type.shape, (1,) * len(type.shape), tuple(sorted(axes)), tiles)


def _accesses(param: str, grid: Grid) -> list[Access]:
    return [access for access in grid.accesses if access.tensor == param]
