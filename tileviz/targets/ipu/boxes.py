"""The boxes of a tensor that the tiles use in a compute set of blocks, and what must move for them.

Step `k` of such a set runs on tile `k`. Whole boxes are intersected with the blocks of a mapping,
so the time that this takes does not depend on the number of elements.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tileviz.compiler import Grid
from tileviz.design.model import TileMap
from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.footprint import Access
from tileviz.ir.interpreter import value_of
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import refs, statements, variables
from tileviz.layout import Array, ArrayType
from tileviz.targets.ipu.tensor_mapping import RemoteElements, block_sizes, tiles_of
from tileviz.targets.one_program import live_ranges, parameters_in


class Boxes(NamedTuple):
    """Parts of one tensor. Each array has a row for each box."""

    tiles: Array  # that use them
    starts: Array  # with a column for each axis
    stops: Array

    @classmethod
    def of(cls, grid: Grid, accesses: Sequence[Access]) -> "Boxes":
        """Return the boxes of some accesses to one tensor, on each tile that makes them."""
        found = []
        for access in accesses:
            tiles, spans = np.flatnonzero(holds(grid, access.conditions)), grid.spans(access.ref)
            starts = np.transpose([on_each_tile(grid, span.start)[tiles] for span in spans])
            found.append(cls(tiles, starts, starts + [span.size for span in spans]))
        return cls.joined(found)

    @classmethod
    def joined(cls, parts: Sequence["Boxes"]) -> "Boxes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def sizes(self) -> Array:
        return np.asarray(np.prod(self.stops - self.starts, axis=1))


class Overlaps(NamedTuple):
    """Each pair of a box and a block of a mapping that have elements in common."""

    boxes: Array
    blocks: Array  # counted row by row
    sizes: Array


def require_boxes(grid: Grid, tiles: int) -> None:
    """Refuse a compute set whose boxes are not known in advance, as one from a file may be."""
    facts, steps = grid.typed.facts, list(grid.axes.values())
    spans = [span for access in grid.accesses for span in grid.spans(access.ref)]
    known = [*spans, *(each for each in statements(grid.step) if isinstance(each, n.If))]
    if (
        steps[1:]
        or not 0 < steps[0] <= tiles
        or any(span.step != 1 for span in spans)
        or any(refs(each) or set(variables(each)) - grid.axes.keys() for each in known)
        or not all(isinstance(s, n.Let | n.Store | n.If) for s in facts.statements[1:])
    ):
        message = (
            f"A grid of blocks must have one step for each of up to {tiles:,} tiles, and use fixed "
            "boxes of the tensors. Compile its function again for this chip."
        )
        raise DesignError(error("unsupported", message, at=grid.kernel.source))


def on_each_tile(grid: Grid, expr: n.Expr) -> Array:
    """Return the value of an index or a condition on each tile that runs a compute set."""
    ((var, count),) = grid.axes.items()
    return np.broadcast_to(value_of(expr, grid.typed.facts.scope, {var: np.arange(count)}), count)


def holds(grid: Grid, conditions: Sequence[n.Expr]) -> Array:
    """Return whether all of some conditions hold, on each tile that runs a compute set."""
    tests = [on_each_tile(grid, condition) for condition in (n.Const(1), *conditions)]
    return np.asarray(np.all(tests, axis=0))


def is_own_row(grid: Grid, ref: n.Ref) -> bool:
    """Return whether each tile uses the row of a tensor that has the tile's number."""
    return ref.index[:1] == tuple(map(n.Var, grid.axes))


def buffers_of(grid: Grid) -> dict[str, ArrayType]:
    """Return the buffers that a compute set uses, of which each tile has its own."""
    params, used = (
        grid.typed.program.params[len(grid.kernel.tensors) :],
        {*parameters_in(grid.step)},
    )
    pairs = zip(params, grid.kernel.scratch, strict=True)
    return {param.name: type for param, type in pairs if param.name in used}


def working_bytes(grid: Grid, tiles: int) -> Array:
    """Return the most that each tile holds at once in a compute set's buffers and variables."""
    step, type_of = grid.step, grid.typed.facts.type_of
    lives = live_ranges(
        [s.var, *variables(s)] if isinstance(s, n.Let) else variables(s) for s in step
    )
    held = np.zeros(len(step), np.int64)
    for let in (each for each in step if isinstance(each, n.Let)):
        type = type_of(let.value)
        held[lives[let.var]] += type.size * numpy_dtype(type.dtype).itemsize
    most = held.max(initial=0) + sum(type.nbytes for type in buffers_of(grid).values())
    return np.where(np.arange(tiles) < math.prod(grid.axes.values()), most, 0)


def overlaps(starts: Array, stops: Array, edges: Sequence[Sequence[int]]) -> Overlaps:
    """Intersect boxes with the blocks that end at some edges, one axis after another."""
    boxes = np.arange(len(starts))
    blocks, sizes = np.zeros_like(boxes), np.ones_like(boxes)
    for low, high, ends in zip(starts.T, stops.T, edges, strict=True):
        cuts = np.array([0, *ends])
        first = np.searchsorted(cuts[1:-1], low, "right")
        counts = (np.searchsorted(cuts[1:-1], high, "left") + 1 - first)[boxes]
        boxes, blocks, sizes = (np.repeat(each, counts) for each in (boxes, blocks, sizes))
        at = first[boxes] + np.arange(len(boxes)) - np.repeat(np.cumsum(counts) - counts, counts)
        blocks = blocks * len(ends) + at
        sizes = sizes * (np.minimum(high[boxes], cuts[at + 1]) - np.maximum(low[boxes], cuts[at]))
    return Overlaps(boxes, blocks, sizes)


def remote_boxes(boxes: Boxes, mapping: TileMap, tiles: int) -> RemoteElements | None:
    """Return what some boxes of a tensor have on other tiles, or None if all are local.

    An element that lies in two different boxes, such as one of a halo, may count as sent twice.
    """
    holders, shape = tiles_of(mapping).ravel().astype(np.int64), [e[-1] for e in mapping.edges]
    corners = np.hstack([boxes.starts, boxes.stops])
    # The tiles that share a box are sent it together, so it is intersected only once.
    rows = np.ascontiguousarray(corners).view(f"V{corners[:1].nbytes or 1}").ravel()
    _, firsts, which = np.unique(rows, return_index=True, return_inverse=True)
    common = overlaps(boxes.starts[firsts], boxes.stops[firsts], mapping.edges)
    holder = holders[common.blocks]
    is_own = np.isin(common.boxes * tiles + holder, which * tiles + boxes.tiles)
    used = np.bincount(boxes.tiles, boxes.sizes, tiles)
    used -= np.bincount(holder[is_own], common.sizes[is_own], tiles)
    moves = np.bincount(which)[common.boxes] > is_own
    if not moves.any():
        return None
    sent = np.bincount(common.blocks[moves], common.sizes[moves], len(holders))
    held = np.bincount(holders, np.minimum(sent, block_sizes(mapping).ravel()), tiles)
    of_box, busiest = np.zeros(len(firsts)), np.zeros(tiles)
    np.maximum.at(of_box, common.boxes[moves], held[holder[moves]])
    np.maximum.at(busiest, boxes.tiles, of_box[which])
    # One element that moves is enough to describe a race.
    pair = np.flatnonzero(moves)[0]
    block = np.unravel_index(common.blocks[pair], tiles_of(mapping).shape)
    corner = [(0, *ends)[at] for ends, at in zip(mapping.edges, block, strict=True)]
    element = np.maximum(corner, boxes.starts[firsts[common.boxes[pair]]])
    user = boxes.tiles[(which == common.boxes[pair]) & (boxes.tiles != holder[pair])][:1]
    used, held, busiest = np.array([used, held, busiest * (used > 0)], np.int64)
    return RemoteElements(
        used, held, busiest, np.ravel_multi_index(tuple(element[:, None]), shape), user
    )
