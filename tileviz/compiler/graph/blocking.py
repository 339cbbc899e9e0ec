"""How one operation is cut into tiles, and how the tiles are shared among the cores."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from tileviz.compiler.graph.loop_tree import Box, Loop, loop_tree
from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.tensor import Axis
from tileviz.layout import ArrayType, Shape, as_dtype

_LONGEST_STRIDE = 8  # up to which a box covers the gap after its last element too


class Split(NamedTuple):
    """An axis in tiles. On each trip, each of its cores takes the next tile."""

    axis: Axis
    tile: int
    cores: int = 1

    @property
    def trips(self) -> int:
        return -(-self.axis.size // (self.tile * self.cores))

    @property
    def padded(self) -> int:
        """The size of the axis, rounded up to whole trips."""
        return self.trips * self.tile * self.cores


class Movement(NamedTuple):
    """A box that each core reads or writes, again and again."""

    box: Box
    is_read: bool
    type: ArrayType  # of one block
    loops: tuple[Axis, ...]  # around it, the outermost first
    blocks: int  # on each core
    depth: int
    sharers: int  # the cores that need the same block at the same time


@dataclass(frozen=True)
class Blocking:
    """An operation, with all the choices that decide its Programs."""

    op: TensorOp
    splits: tuple[Split, ...]  # of all its axes, in the order of their loops
    depth: int = 2  # copies of each block that an innermost loop moves
    outer_depth: int = 2  # copies of the other blocks
    multicast: bool = False  # whether cores that need the same block get it from one read
    vectorize: bool = True

    @cached_property
    def by_axis(self) -> dict[Axis, Split]:
        return {split.axis: split for split in self.splits}

    @cached_property
    def spread(self) -> tuple[Split, ...]:
        """The splits that have several cores. A core's number has a digit for each."""
        return tuple(self.by_axis[axis] for axis in self.op.axes if self.by_axis[axis].cores > 1)

    @property
    def cores(self) -> int:
        return math.prod(split.cores for split in self.splits)

    @cached_property
    def tree(self) -> Loop:
        return loop_tree(self.op, tuple(split.axis for split in self.splits if split.trips > 1))

    def count(self, loops: tuple[Axis, ...]) -> int:
        """Return how often a core does what is inside some loops."""
        return math.prod([self.by_axis[axis].trips for axis in loops])

    def shape_of(self, box: Box) -> Shape:
        """Return the shape of one block of a box."""
        shape = []
        for index, margin in zip(box.part.ranges, box.margins, strict=True):
            tiles = [(self.by_axis[axis].tile, abs(step)) for axis, step in index.steps]
            whole = [tile * step for tile, step in tiles if tile > 1 and step <= _LONGEST_STRIDE]
            shape.append(max([1 + margin + sum((tile - 1) * step for tile, step in tiles), *whole]))
        return tuple(shape)

    @cached_property
    def movements(self) -> list[Movement]:
        """Each read and write, in the order of the tree."""
        found = []
        for box, is_read, loops, is_outer, axes in _moves(self.tree):
            count = self.count(loops)
            depth = min(self.outer_depth if is_outer else self.depth, count)
            sharers = math.prod([each.cores for each in self.spread if each.axis not in axes])
            type = ArrayType(self.shape_of(box), as_dtype(box.dtype))
            found.append(Movement(box, is_read, type, loops, count, depth, sharers))
        return found


class _Move(NamedTuple):
    """What all the blockings with one tree have in common in a movement."""

    box: Box
    is_read: bool
    loops: tuple[Axis, ...]
    is_outer: bool  # whether a loop beside it moves other blocks
    axes: tuple[Axis, ...]  # of the box


@lru_cache(maxsize=1024)
def _moves(tree: Loop) -> list[_Move]:
    moved = [(step.box, step.kind == "read", loops) for step, loops in tree.steps() if step.box]
    outer = {loops[:at] for *_, loops in moved for at in range(len(loops))}
    return [
        _Move(box, is_read, loops, loops in outer, box.part.axes) for box, is_read, loops in moved
    ]
