"""TensorTiler2D: one access pattern for each group of tiles of a matrix."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tileviz.iron.faults import misuse
from tileviz.iron.host.taps import TensorAccessPattern, TensorAccessSequence, tensor_shape

__all__ = ["TensorTiler2D"]

Dims = Sequence[int]


class _Run(NamedTuple):
    """One group along one axis, in elements of the flat matrix."""

    offset: int
    tiles: int
    between_tiles: int
    tile: int
    stride: int

    def fused(self) -> "_Run":
        """Tiles that touch, as one."""
        touch = self.between_tiles == self.tile * self.stride
        return self._replace(tiles=1, tile=self.tile * self.tiles) if touch else self


def _runs(extent: int, tile: int, repeats: int, step: int, stride: int) -> list[_Run]:
    """The axis is cut into blocks of `step` interleaved groups."""
    tiles = extent // tile
    if step > tiles:
        repeats = step = 1
    blocks = (range(tiles)[at : at + repeats * step] for at in range(0, tiles, repeats * step))
    groups = [block[lane::step] for block in blocks for lane in range(min(step, len(block)))]
    return [_Run(g[0] * tile * stride, len(g), step * tile * stride, tile, stride) for g in groups]


class TensorTiler2D:
    @classmethod
    def simple_tiler(
        cls,
        tensor_dims: Dims,
        tile_dims: Dims | None = None,
        tile_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        orders = tile_col_major, False, iter_col_major
        tile = tile_dims or tensor_dims
        return cls.group_tiler(tensor_dims, tile, None, *orders, pattern_repeat, False, prune_step)

    @classmethod
    def group_tiler(
        cls,
        tensor_dims: Dims,
        tile_dims: Dims,
        tile_group_dims: Dims | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        allow_partial: bool = False,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        shapes = tensor_dims, tile_dims, tile_group_dims or (1, 1), None
        orders = tile_col_major, tile_group_col_major, iter_col_major
        return cls.step_tiler(*shapes, *orders, allow_partial, pattern_repeat, prune_step)

    @classmethod
    def step_tiler(
        cls,
        tensor_dims: Dims,
        tile_dims: Dims,
        tile_group_repeats: Dims,
        tile_group_steps: Dims | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        allow_partial: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        given = tensor_dims, tile_dims, tile_group_repeats, tile_group_steps or (1, 1)
        shapes = list(map(tensor_shape, given))
        if any(len(shape) != 2 for shape in shapes):
            raise misuse("TensorTiler2D takes shapes of one or two dimensions.", "pattern")
        axes: list[Any] = list(zip(*shapes, (shapes[0][1], 1), strict=True))
        for extent, tile, repeats, step, _ in axes:
            if extent % (unit := tile if allow_partial else tile * repeats * step):
                raise misuse(f"Groups of {unit} do not divide an axis of {extent}.", "pattern")
        downs, acrosses = (_runs(*axis) for axis in axes)

        def tap(down: _Run, across: _Run) -> TensorAccessPattern:
            if prune_step and tile_group_col_major != tile_col_major:
                down, across = (down, across.fused()) if tile_col_major else (down.fused(), across)
            outer = (across, down) if tile_group_col_major else (down, across)
            inner = (across, down) if tile_col_major else (down, across)
            dims = [(run.tiles, run.between_tiles) for run in outer if run.tiles > 1]
            if pattern_repeat != 1 and len(dims) == 2:
                raise misuse("A group that spans both axes has no room for a repeat.", "pattern")
            dims = [(1, 0)] * (2 - len(dims)) + dims + [(run.tile, run.stride) for run in inner]
            offset = down.offset + across.offset
            once = TensorAccessPattern(shapes[0], offset, *zip(*dims, strict=True))
            sizes = [pattern_repeat * once.sizes[0], *once.sizes[1:]]
            return TensorAccessPattern(shapes[0], offset, sizes, once.strides)

        pairs = list(itertools.product(downs, acrosses))
        if iter_col_major:
            pairs.sort(key=lambda pair: pair[1].offset)
        return TensorAccessSequence.from_taps(itertools.starmap(tap, pairs))
