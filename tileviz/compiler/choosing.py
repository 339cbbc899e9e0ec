"""Chooses the tile."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tileviz.compiler.accesses import Grid
from tileviz.compiler.boxes import Tiling, streamable_loop
from tileviz.compiler.nests import extent
from tileviz.findings import refusal
from tileviz.layout import ShapeLike, as_shape


class TileRule(NamedTuple):
    """What a target likes."""

    shape: tuple[int, int]  # for the last two axes of a grid
    memory: int  # bytes for local buffers
    pads: bool  # whether a tile may overhang the grid
    word: int = 1  # bytes; if it may not, the rows of a box should be whole words


def tilings(grid: Grid, rule: TileRule, tile: ShapeLike | None, depth: int) -> Iterator[Tiling]:
    """Sound tilings, the best first. Unless `tile` is given, those that fit in memory lead."""
    too_large, seen = [], set()
    for choice in _choices(grid, rule, tile):
        if choice not in seen and (tiling := Tiling(grid, *choice, rule.pads)).is_sound:
            if tile is not None or tiling.local_bytes * depth <= rule.memory:
                yield tiling
            else:
                too_large.append(tiling)
        seen.add(choice)
    yield from sorted(too_large, key=lambda tiling: tiling.local_bytes)


def _choices(
    grid: Grid, rule: TileRule, tile: ShapeLike | None
) -> Iterator[tuple[tuple[int, ...], int | None]]:
    extents, loop = tuple(grid.axes.values()), streamable_loop(grid)
    item = min(type.itemsize for type in grid.kernel.tensors.values())

    def fitted(size: int, side: int, pads: bool, multiple: int = 1) -> int:
        return side if pads and size > 1 else _nearest_divisor(size, side, multiple)

    wished, trips = _wish(grid, rule, tile)
    ones = (1,) * len(extents)
    while True:
        flat = (*ones[1:], math.prod(wished))
        words = (*ones[1:], max(rule.word // item, 1))
        tries = itertools.product((rule.pads, False), (wished, flat))
        tiles = [
            tuple(map(fitted, extents, sides, [pads] * len(ones), words)) for pads, sides in tries
        ]
        # Prime extents can leave a crumb of a tile, which is the last resort.
        for chosen in sorted(tiles, key=lambda sides: 16 * math.prod(sides) < math.prod(wished)):
            if loop:
                yield chosen, fitted(extent(loop), trips, rule.pads, words[-1])
            yield chosen, None
        if tile is not None or (wished, trips) == (ones, 1):
            break
        wished, trips = tuple(-(-side // 2) for side in wished), -(-trips // 2)
    yield ones, None


def _wish(grid: Grid, rule: TileRule, tile: ShapeLike | None) -> tuple[tuple[int, ...], int]:
    """The tile, and the trips of the step's loop, before they are fitted to the kernel."""
    rank, given = len(grid.axes), None if tile is None else as_shape(tile)
    if given and len(given) > rank:
        raise refusal(f"The tile {given} has more sides than the grid has axes, {rank}.")
    if given is None and grid.kernel.windows:
        return (1,) * rank, 1
    rows, columns = rule.shape if given is None else (given[0], given[-1])
    sides = given if given and len(given) > 1 else (rows, columns)
    if all(len(type.shape) == 1 for type in grid.kernel.tensors.values()) and rank == 1:
        # A vector has no rows, so its tile is as many elements in one run.
        run = rows * columns if given is None or not grid.kernel.windows else columns
        return (run,), run if grid.axes == dict.fromkeys(grid.axes, 1) else columns
    return ((1,) * rank + sides)[-rank:] if rank > 1 else (rows,), columns


def _nearest_divisor(size: int, side: int, multiple: int) -> int:
    small = [count for count in range(1, math.isqrt(size) + 1) if size % count == 0]
    divisors = [*small, *(size // count for count in small)]
    return min(divisors, key=lambda d: (side > 1 and d % multiple > 0, abs(math.log(d / side)), d))
