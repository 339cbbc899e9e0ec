"""Where a value's axes lie in a block of tiles."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tileviz.compiler.graph.model import TensorOp
from tileviz.findings import Source, unsupported
from tileviz.ir.printer import Text
from tileviz.ir.python_source import literal
from tileviz.ir.tensor import Axis
from tileviz.layout import Shape
from tileviz.targets.kernel_export import block_terms, called, results_of

SIDE = 32
# The axis down the rows, and the one across. With none, the data is in row or column 0.
Layout = tuple[Axis | None, Axis | None]
# A kernel of one axis and no loops fills its tiles: the axis is cut into rows of this one.
WRAP = Axis(False, "wrap", SIDE)


class Geometry(NamedTuple):
    """The size of a block along each axis, and the code that fills and turns blocks."""

    tiles: Mapping[Axis, int]  # in a block, for each axis that lies in tiles; others are batch axes
    matrices: tuple[tuple[Axis, ...], ...] = ()  # the order of those axes in some tensors

    @classmethod
    def of(cls, op: TensorOp, sides: Mapping[Axis, int]) -> "Geometry":
        """Put as many axes in tiles as leave each block a matrix, with `sides` rounded up."""
        if len(op.all_axes) == 1 and not op.reductions:
            return cls({WRAP: 1, op.axes[0]: -(-sides[op.axes[0]] // SIDE**2)})
        parts, blocks = [*results_of(op), *op.loads], {term.axes for term in block_terms(op)}
        last = {index.axis for part in parts for index in part.ranges[-2:] if index.step == 1}

        def merit(axis: Axis) -> tuple[int, ...]:
            return min(axis.size, SIDE) * (1 + (axis in last)), sides[axis], op.all_axes.index(axis)

        tiles: dict[Axis, int] = {}
        for axis in sorted(op.all_axes, key=merit, reverse=True):
            if all(len(axes & {axis, *tiles}) <= 2 for axes in blocks):
                tiles[axis] = -(-min(sides[axis], axis.size) // SIDE)
        orders = (tuple(dict.fromkeys(a for a in part.axes if a in tiles)) for part in parts)
        return cls(tiles, (*(each for each in orders if len(each) == 2), op.all_axes))

    @property
    def wraps(self) -> bool:
        return WRAP in self.tiles

    def side(self, axis: Axis) -> int:
        """Return how many elements a block has along an axis."""
        return self.tiles[axis] * SIDE * (SIDE if self.wraps else 1) if axis in self.tiles else 1

    def shape(self, layout: Layout) -> tuple[int, ...]:
        return tuple(self.tiles[axis] if axis else 1 for axis in layout)

    def layout(self, axes: Iterable[Axis]) -> Layout:
        """Return the layout that a value with some axes has in the first tensor with them all."""
        tiled = {axis for axis in axes if axis in self.tiles}
        if not tiled or self.wraps:
            return (*tiled, WRAP) if tiled else (None, None)  # type: ignore[return-value]
        order = next(each for each in self.matrices if tiled <= {*each})
        first, *second = (axis for axis in order if axis in tiled)
        if second:
            return first, second[0]
        return (None, first) if first == order[-1] else (first, None)

    def fill(self, number: float, layout: Layout) -> Text:
        return called("ttl.block.fill", literal(float(number)), f"shape={self.shape(layout)}")

    def turned(self, block: Text, given: Layout, wanted: Layout) -> Text:
        if any(axis and axis != other for axis, other in zip(given, wanted, strict=True)):
            block, given = called("ttl.block.transpose", block), (given[1], given[0])
        if dims := [at for at in (0, 1) if wanted[at] and not given[at]]:
            return called(
                "ttl.block.broadcast", block, f"dims={dims}", f"shape={self.shape(wanted)}"
            )
        return block


class ObjectLayouts:
    """How objects lie in blocks. If `folds`, one that is not whole tiles is cut into rows of 32."""

    def __init__(self, *, folds: bool) -> None:
        self.folds, self._tiles = folds, dict[Axis, int]()
        self.geometry = Geometry(self._tiles)

    def is_folded(self, shape: Shape) -> bool:
        is_tiles = len(shape) == 2 and not any(side % SIDE for side in shape)
        return self.folds and math.prod(shape) > 1 and not is_tiles

    def layout(self, shape: Shape, source: Source) -> Layout:
        if self.is_folded(shape):
            shape = max(-(-math.prod(shape) // SIDE), SIDE), SIDE
        if math.prod(shape[:-2]) > 1:
            message = f"This has shape {shape}, and a block has two axes. Use matrices or vectors."
            raise unsupported(message, at=source)
        sides = zip(("rows", "columns"), (1, 1, *shape)[-2:], strict=True)
        rows, columns = (Axis(True, name, size) if size > 1 else None for name, size in sides)
        self._tiles.update({axis: -(-axis.size // SIDE) for axis in (rows, columns) if axis})
        return rows, columns

    def tiles(self, shape: Shape, source: Source) -> Shape:
        return self.geometry.shape(self.layout(shape, source))
