"""Which tile holds each element of a tensor, and so which tile computes each step of a grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tileviz.compiler import Grid
from tileviz.design import Tensor
from tileviz.design.model import TileMap
from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.dependence import Mesh, TooManyPoints, mesh_of, require_listable
from tileviz.ir.interpreter import value_of
from tileviz.layout import Array
from tileviz.targets.ipu.chip import MOST_TILES

MOST_BLOCKS = 2**20
_MOST_STEPS = 2**26


class RemoteElements(NamedTuple):
    """The elements of one tensor that one tile holds and another uses. Counts are by tile."""

    used: Array  # elements that it uses and does not hold
    held: Array  # elements that it holds and others use
    busiest: Array  # the most `held` of any tile whose elements it uses
    elements: Array  # some or all of those that move, as flat positions
    users: Array  # for each of those, a tile that uses it


def tiles_of(mapping: TileMap) -> Array:
    """Return the tile of each block, with an axis for each of the tensor's."""
    counts = tuple(map(len, mapping.edges))
    tiles = np.array(mapping.tiles) if mapping.tiles else np.arange(math.prod(counts))
    return tiles.astype(np.int16).reshape(counts)


def owners(mapping: TileMap, index: Sequence[Any]) -> Array:
    """Return the tile of each element. The arrays of `index` broadcast, and are clipped."""
    pairs = zip(mapping.edges, index, strict=True)
    blocks = tuple(np.searchsorted(ends[:-1], at, "right") for ends, at in pairs)
    return np.asarray(tiles_of(mapping)[blocks])


def block_sizes(mapping: TileMap) -> Array:
    """Return the elements of each block, with an axis for each of the tensor's."""
    return np.asarray(math.prod(np.ix_(*(np.diff(ends, prepend=0) for ends in mapping.edges))))


def elements_on(mapping: TileMap, tiles: int) -> Array:
    """Return how many elements each tile holds."""
    sizes = block_sizes(mapping).ravel()
    return np.bincount(tiles_of(mapping).ravel(), sizes, tiles).astype(np.int64)


def mapping_of(tensor: Tensor) -> TileMap:
    """Return a tensor's mapping, which is checked because it may come from a file."""
    mapping = tensor.mapping or TileMap(())
    shape, blocks = tensor.type.shape, math.prod(map(len, mapping.edges))
    is_sound = (
        len(mapping.edges) == len(shape)
        and 0 < blocks <= (MOST_BLOCKS if mapping.tiles else MOST_TILES)
        and len(mapping.tiles) in (0, blocks)
        and max(mapping.tiles, default=0) < MOST_TILES
        and all(list(ends) == sorted(set(ends)) for ends in mapping.edges)
        and all(ends[-1] >= size for ends, size in zip(mapping.edges, shape, strict=True))
    )
    if not is_sound:
        message = f"'{tensor.name}' is not all mapped to tiles. Compile the kernel for ipu."
        raise DesignError(error("structure", message, [tensor.name], tensor.source))
    return mapping


def is_temporary(tensor: Tensor) -> bool:
    """Return whether a tensor takes memory only from its first use to its last."""
    return tensor.role == "scratch" and not tensor.initial


def element_tiles(tensor: Tensor) -> Array:
    """Return the tile of each element of a tensor. Its blocks may reach further than it does."""
    return owners(mapping_of(tensor), np.ix_(*map(np.arange, tensor.type.shape)))


def step_tiles(grid: Grid, maps: Mapping[str, TileMap]) -> Array:
    """Return the tile of each step: the owner of the first element that its first store names."""
    facts, mesh = grid.typed.facts, every_step(grid)
    write = next(access for access in grid.accesses if access.writes)

    def first(expr: n.Expr) -> Any:
        return 0 if facts.reads_memory(expr) else value_of(expr, facts.scope, mesh)

    for loop in write.loops:
        mesh[loop.var] = first(loop.start)
    index = [first(span.start) for span in grid.spans(write.ref)]
    return np.broadcast_to(owners(maps[write.tensor], index), tuple(grid.axes.values()))


@contextmanager
def listing(grid: Grid) -> Iterator[None]:
    """Turn a TooManyPoints that is raised in the `with` block into a refusal of the grid."""
    try:
        yield
    except TooManyPoints as excess:
        message = (
            "Planning the exchange for this grid means listing {:,} cases, and the limit is {:,}. "
            "Use smaller tensors."
        ).format(*excess.args)
        raise DesignError(error("limit", message, at=grid.kernel.source)) from None


def every_step(grid: Grid) -> Mesh:
    with listing(grid):
        require_listable(math.prod(grid.axes.values()), _MOST_STEPS)
    return mesh_of({var: range(count) for var, count in grid.axes.items()})
