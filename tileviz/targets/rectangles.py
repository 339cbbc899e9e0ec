"""Lays the cores of a blocked operation out on a grid, so that those that share are neighbours.

A multicast reaches a whole rectangle of cores. Cores that need one block, and do not make up a
rectangle, are therefore cut into several, and each of those reads the block for itself.
"""

import functools
import itertools
import math
from collections import defaultdict
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking, Movement

Changes = tuple[bool, ...]  # for each axis that has several cores, whether it changes a block
Rectangle = tuple[int, ...]  # the numbers of its cores


class CoreGrid(NamedTuple):
    """Cores in rows of `width`. A movement is known by its position among those of a blocking."""

    width: int
    rectangles: tuple[tuple[Rectangle, ...], ...]  # that share the blocks of each movement
    sends: tuple[tuple[int, ...], ...]  # the movements whose blocks each core sends to others


def core_grid(blocking: Blocking, columns: int, rows: int) -> CoreGrid:
    """Return the grid, on a chip of that size, that takes the fewest reads."""

    def changes(movement: Movement) -> Changes:
        axes = movement.box.part.axes if blocking.multicast else blocking.op.axes
        return tuple(split.axis in axes for split in blocking.spread)

    counts = tuple(split.cores for split in blocking.spread)
    return _best_grid(counts, tuple(map(changes, blocking.movements)), columns, rows)


@functools.lru_cache(maxsize=4096)
def _best_grid(
    counts: tuple[int, ...], changes: tuple[Changes, ...], columns: int, rows: int
) -> CoreGrid:
    cores = math.prod(counts)
    widths = range(columns, -(-cores // rows) - 1, -1)
    width = min(widths, key=lambda w: sum(len(_rectangles(counts, each, w)) for each in changes))
    rectangles = tuple(_rectangles(counts, each, width) for each in changes)
    sends: list[list[int]] = [[] for _ in range(cores)]
    # Reads share the links of their column or their row, so the senders go on diagonals.
    in_column, in_row = [0] * columns, [0] * rows

    def load(core: int) -> tuple[int, int]:
        return len(sends[core]), in_column[core % width] + in_row[core // width]

    for movement, teams in enumerate(rectangles):
        for sender in (min(team, key=load) for team in teams if team[1:]):
            sends[sender].append(movement)
            in_column[sender % width] += 1
            in_row[sender // width] += 1
    return CoreGrid(width, rectangles, tuple(map(tuple, sends)))


@functools.lru_cache(maxsize=4096)
def _rectangles(counts: tuple[int, ...], changes: Changes, width: int) -> tuple[Rectangle, ...]:
    places = itertools.product(*map(range, counts))
    blocks = [tuple(itertools.compress(place, changes)) for place in places]
    found = defaultdict[object, list[list[int]]](list)  # by their block and their columns
    runs = itertools.groupby(range(len(blocks)), lambda core: (blocks[core], core // width))
    for (block, _), run in runs:
        cores = list(run)
        above = found[block, cores[0] % width, len(cores)]
        if above and above[-1][-1] + width == cores[-1]:
            above[-1] += cores
        else:
            above.append(cores)
    return tuple(sorted(tuple(cores) for each in found.values() for cores in each))
