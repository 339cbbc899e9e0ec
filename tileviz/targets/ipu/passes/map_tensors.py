"""Spreads each tensor over the tiles: as the user says, or else in even blocks."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tileviz.compiler import LoopSchedule, TracedKernel
from tileviz.compiler.grid import Grid
from tileviz.compiler.nests import Typed
from tileviz.design.model import TileMap
from tileviz.findings import DesignError, error, here, listed, plural, refusal
from tileviz.ir.walk import refs, variables
from tileviz.layout import Array, ArrayType, Shape, as_shape
from tileviz.machine import MEMORY
from tileviz.targets.ipu.chip import TILES, Capacity
from tileviz.targets.ipu.exchange_program import MOST_WORDS
from tileviz.targets.ipu.passes.compute_sets import grids_of
from tileviz.targets.ipu.passes.dynamic_slice import find_slice, receiver_of
from tileviz.targets.ipu.tensor_mapping import MOST_BLOCKS, elements_on, tiles_of

_HALO_WEIGHT = 2  # what an element on the face of a block costs, beside one inside it


def decide(capacity: Capacity, _: Typed, schedule: LoopSchedule) -> dict[str, TileMap]:
    """Return the mapping of each tensor, by its name."""
    kernel, options, (tiles, memory) = schedule.kernel, schedule.options, capacity
    types = dict(zip(kernel.tensors, kernel.types, strict=False))
    grids = grids_of(schedule.decisions["outline"])
    if (total := sum(type.nbytes for type in types.values())) > tiles * memory:
        message = f"The tensors take {total:,} bytes, and all the tiles have {tiles * memory:,}."
        finding = error("memory", f"{message} Use smaller tensors.", types, here())
        raise DesignError(finding.over_limit(MEMORY, total, tiles * memory))
    maps = wishes = wished_maps(kernel, options.mapping, tiles)
    cores = min(options.cores or tiles, tiles)
    for grid in grids:
        maps = _for_lookup(grid, types, maps, Capacity(cores, memory)) | maps
    sides = None if options.tile is None else as_shape(options.tile)

    def by_default(name: str, parameter: str) -> TileMap:
        type, axes = types[name], _divided_axes(name, grids) or (0,)
        if sides:
            return _in_blocks(name, type.shape, axes, sides, cores)
        ones = (1,) * len(type.shape)
        even = even_blocks(type.shape, kernel.windows.get(parameter, ones), axes, cores)
        fits = elements_on(even, cores).max() * type.itemsize <= memory // 2
        return even if fits else even_blocks(type.shape, ones, tuple(range(len(ones))), cores)

    pairs = zip(types, kernel.program.params, strict=False)
    maps = {name: maps.get(name) or by_default(name, param.name) for name, param in pairs}
    movable = {name: type for name, type in types.items() if name not in wishes}
    return _clear_of_receivers(maps, movable, grids, Capacity(cores, memory))


def wished_maps(kernel: TracedKernel, wishes: Any, tiles: int) -> dict[str, TileMap]:
    """Return the mappings that the option `mapping` asks for, by the tensors' names."""
    wishes = {} if wishes is None else wishes
    types = dict(zip(kernel.tensors, kernel.types, strict=False))
    if not hasattr(wishes, "items"):
        raise refusal('Give the mapping by name, as in mapping={"a": tiles}.')
    if unknown := [name for name in wishes if name not in types]:
        raise refusal(f"mapping= names {unknown[0]!r}, and the kernel has {listed(types)}.")
    return {
        name: _from_wish(name, wish, kernel.tensors[name].shape, types[name].shape, tiles)
        for name, wish in wishes.items()
    }


def describe(schedule: LoopSchedule) -> str:
    spreads = (
        f"'{name}' on {plural(len(np.unique(tiles_of(mapping))), 'tile')}"
        for name, mapping in schedule.decisions["map"].items()
    )
    return f"Puts {', '.join(spreads)}. A step runs on the tile that holds what it writes."


def _from_wish(name: str, wish: Any, shape: Shape, padded: Shape, tiles: int) -> TileMap:
    """Return the mapping for an array of tiles, which cuts each axis into even blocks."""
    try:
        chosen = np.asarray(wish)
    except ValueError:
        chosen = np.zeros(0)
    if chosen.dtype.kind not in "iu" or not chosen.size:
        message = f"The mapping of '{name}' must be a tile's number, or an array of them."
        raise refusal(message, nodes=[name])
    if chosen.ndim > len(shape) or any(np.greater(chosen.shape, shape[: chosen.ndim])):
        message = (
            f"The mapping of '{name}' has shape {chosen.shape}, and a tensor of shape {shape} "
            "cannot be cut into that many blocks."
        )
        raise refusal(message, nodes=[name])
    if (outside := chosen[(chosen < 0) | (chosen >= tiles)]).size:
        message = f"'{name}' is mapped to tile {outside[0]:,}. Use 0 to {tiles - 1:,}."
        raise refusal(message, nodes=[name])
    chosen, edges = chosen.reshape(chosen.shape + (1,) * (len(shape) - chosen.ndim)), []
    for axis, (size, end) in enumerate(zip(shape, padded, strict=True)):
        layers = np.moveaxis(chosen, axis, 0).reshape(chosen.shape[axis], -1)
        lasts = np.flatnonzero(np.append((layers[1:] != layers[:-1]).any(axis=1), True))
        edges.append((*((lasts[:-1] + 1) * size // len(layers)).tolist(), end))
        chosen = chosen.take(lasts, axis)
    return tile_map(name, edges, chosen)


def tile_map(name: str, edges: Sequence[tuple[int, ...]], tiles: Array) -> TileMap:
    if tiles.size > MOST_BLOCKS:
        message = f"'{name}' is cut into {tiles.size:,} blocks. The limit is {MOST_BLOCKS:,}."
        raise refusal(message, "limit", [name])
    is_counting = np.array_equal(tiles.ravel(), np.arange(tiles.size))
    return TileMap(tuple(edges), () if is_counting else tuple(tiles.ravel().tolist()))


def _for_lookup(
    grid: Grid, types: dict[str, ArrayType], maps: dict[str, TileMap], capacity: Capacity
) -> dict[str, TileMap]:
    """Map a lookup's selectors and results to one tile, and its table's rows to the others.

    A grid that is much more than its lookup is better spread, and so is one that would not fit.
    """
    sliced, cores = find_slice(grid), min(capacity.tiles, TILES)
    if (
        sliced is None
        or cores == 1
        or not math.prod(grid.axes.values()) <= sliced.words <= MOST_WORDS
    ):
        return {}
    table, results = (
        grid.name(sliced.table),
        [grid.name(a.tensor) for a in grid.accesses if a.writes],
    )
    rows, row_bytes = types[table].shape[0], types[table].nbytes // types[table].shape[0]
    loads = sum(types[name].nbytes for name in {*results}), -(-rows // (cores - 1)) * row_bytes
    if max(loads) > capacity.memory // 2:
        return {}
    free = np.setdiff1d(np.arange(cores), tiles_of(maps[table]) if table in maps else ())
    receiver = int(
        tiles_of(maps[results[0]]).flat[0] if results[0] in maps else max(free, default=0)
    )
    selectors = (grid.name(str(ref.base)) for ref in (*refs(sliced.row), *refs(sliced.start)))
    wishes: dict[str, Any] = dict.fromkeys((*selectors, *results), receiver)
    wishes[table] = np.setdiff1d(np.arange(cores), receiver)[:rows]
    return {
        name: _from_wish(name, wish, types[name].shape, types[name].shape, max(cores, receiver + 1))
        for name, wish in wishes.items()
    }


def _clear_of_receivers(
    maps: dict[str, TileMap],
    movable: dict[str, ArrayType],
    grids: Sequence[Grid],
    capacity: Capacity,
) -> dict[str, TileMap]:
    """Move tables off the tiles that look them up, until that moves no receiver."""
    slices = [(grid, sliced) for grid in grids if (sliced := find_slice(grid))]
    maps, allowed = dict(maps), {name: np.arange(capacity.tiles) for name in movable}

    def receivers(table: str) -> Iterator[int]:
        for grid, sliced in slices:
            if grid.name(sliced.table) == table:
                by_parameter = dict(zip(grid.typed.facts.slots, maps.values(), strict=True))
                if (receiver := receiver_of(grid, sliced, by_parameter, capacity)) is not None:
                    yield receiver

    def moved(table: str) -> bool:
        taken, shape = [*receivers(table)], movable[table].shape
        if not taken or not np.isin(taken, tiles_of(maps[table])).any():
            return False
        allowed[table] = np.setdiff1d(allowed[table], taken)
        # A table on one tile suits every receiver: that tile itself needs no lookup.
        wish = allowed[table][: shape[0]] if allowed[table].size else taken[0]
        maps[table] = _from_wish(table, wish, shape, shape, capacity.tiles)
        return True

    while any(map(moved, movable)):
        pass
    return maps


def _divided_axes(name: str, grids: Sequence[Grid]) -> tuple[int, ...]:
    """Return the axes of a tensor along which the steps of some grid differ."""
    axes = {
        axis
        for grid in grids
        for access in grid.accesses
        if grid.name(access.tensor) == name
        for axis, index in enumerate(access.ref.index)
        if not grid.axes.keys().isdisjoint(variables(index))
    }
    return tuple(sorted(axes))


def _in_blocks(name: str, shape: Shape, axes: tuple[int, ...], sides: Shape, cores: int) -> TileMap:
    """Return blocks of the given sides, dealt to the tiles in turn."""
    given = dict(zip(axes[::-1], sides[::-1] if sides[1:] else sides * len(axes), strict=False))
    steps = [given.get(axis, 1 if axis in axes else size) for axis, size in enumerate(shape)]
    edges = [(*range(step, size, step), size) for step, size in zip(steps, shape, strict=True)]
    return tile_map(name, edges, np.arange(math.prod(map(len, edges))) % cores)


@functools.lru_cache(maxsize=64)
def even_blocks(whole: Shape, grain: Shape, axes: tuple[int, ...], cores: int) -> TileMap:
    """Return small, compact blocks of whole grains, so that little of each is a halo."""
    shape = [size // side for size, side in zip(whole, grain, strict=True)]

    def cost(counts: tuple[int, ...]) -> tuple[int, int]:
        sides = [-(-size // count) for size, count in zip(shape, counts, strict=True)]
        faces = sum(math.prod(sides) // sides[axis] for axis in axes)
        return math.prod(sides) + _HALO_WEIGHT * faces, math.prod(counts)

    def cuts(axis: int, most: int) -> Iterator[tuple[int, ...]]:
        if axis == len(shape):
            yield ()
            return
        size = shape[axis]
        # Of the counts that give one largest side, only the lowest is worth trying.
        sides = {-(-size // count) for count in range(1, min(size, most) + 1)}
        for count in sorted(-(-size // side) for side in sides) if axis in axes else [1]:
            yield from ((count, *rest) for rest in cuts(axis + 1, most // count))

    chosen = zip(shape, grain, min(cuts(0, cores), key=cost), strict=True)
    ends = (tuple(size * (k + 1) // n * side for k in range(n)) for size, side, n in chosen)
    return TileMap(tuple(ends))
