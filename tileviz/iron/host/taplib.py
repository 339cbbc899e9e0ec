"""taplib: access patterns, sequences of them, and the tiler that makes them."""

import importlib
import itertools
import math
import operator
from collections import UserList
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tileviz.iron.errors import Partial, missing_attribute, misuse
from tileviz.iron.language.values import TracedNumber
from tileviz.layout import Array, Pattern, as_shape

__all__ = ["TensorAccessPattern", "TensorAccessSequence", "TensorTiler2D"]

Rule = Callable[[int, Any], Any] | None

Dims = Sequence[int]
Walk = list[tuple[int, int]]  # sizes and strides, the outermost first

_SHIM_DIMENSIONS = 4


def tensor_shape(dims: Sequence[int]) -> list[int]:
    shape = list(as_shape(dims))
    return [1, *shape] if len(shape) == 1 else shape


class _Visits:
    """What can be asked of anything that visits a tensor's elements in some order."""

    tensor_dims: list[int]

    def visits(self) -> Array:
        raise NotImplementedError

    def access_order(self) -> Array:
        """Return the number of each element's last visit, or -1."""
        visits, order = self.visits(), np.full(self.tensor_dims, -1, np.int32)
        np.maximum.at(order.reshape(-1), visits, np.arange(len(visits), dtype=np.int32))
        return order

    def access_count(self) -> Array:
        counts = np.bincount(self.visits(), minlength=math.prod(self.tensor_dims))
        return counts.astype(np.int32).reshape(self.tensor_dims)

    def accesses(self) -> tuple[Array, Array]:
        return self.access_order(), self.access_count()


def _plots() -> Any:
    """Return the module that draws. It loads late, as matplotlib is slow to import."""
    return importlib.import_module("tileviz.iron.host.plots")


class TensorAccessPattern(_Visits, Partial):
    def __init__(
        self,
        tensor_dims: Sequence[int],
        offset: Any,
        sizes: Sequence[int],
        strides: Sequence[int],
        padding: Sequence[Sequence[int]] | None = None,
    ) -> None:
        is_traced = isinstance(offset, TracedNumber)
        self.tensor_dims = tensor_shape(tensor_dims)
        self.offset = offset if is_traced else int(offset)
        self.padding = tuple(map(tuple, padding)) if padding and np.any(padding) else None
        if padding and np.shape(padding) != (len(sizes), 2):
            raise misuse("Padding is one pair, before and after, for each dimension.", "pattern")
        if len(sizes) != len(strides) or min(sizes, default=0) < 1 or min(strides) < 0:
            raise misuse(f"Sizes {sizes} and strides {strides} do not make a pattern.", "pattern")
        if not is_traced and not 0 <= offset < math.prod(self.tensor_dims):
            raise misuse(f"Offset {offset} is outside a tensor of {self.tensor_dims}.", "bounds")
        idle = next((at for at, size in enumerate(sizes) if size > 1), len(sizes) - 1)
        # Scripts are known to assign to these two private names.
        self._sizes = [int(size) for size in sizes]
        self._strides = [0] * idle + [int(stride) for stride in strides[idle:]]

    @property
    def sizes(self) -> list[int]:
        return list(self._sizes)

    @property
    def strides(self) -> list[int]:
        return list(self._strides)

    @property
    def transformation_dims(self) -> list[tuple[int, int]]:
        return list(zip(self._sizes, self._strides, strict=True))

    @property
    def rank(self) -> int:
        return len(self._sizes)

    @property
    def numel(self) -> int:
        return math.prod(self._sizes)

    @classmethod
    def full(cls, tensor_dims: Dims) -> Self:
        """Return the row-major walk of a whole tensor, from which the other methods start."""
        shape = list(map(operator.index, tensor_dims))
        return cls(shape, 0, shape, [math.prod(shape[at + 1 :]) for at in range(len(shape))])

    def _walking(self, walk: Walk, shift: Any = 0) -> Self:
        if self.padding:
            raise misuse("A padded pattern cannot change its shape. Call pad() last.", "pattern")
        sizes, strides = zip(*walk or [(1, 1)], strict=True)
        return type(self)(self.tensor_dims, self.offset + shift, sizes, strides)

    def _axis(self, dim: int) -> int:
        if not -self.rank <= dim < self.rank:
            raise misuse(f"This pattern has {self.rank} dimensions, so none is {dim}.", "pattern")
        return dim % self.rank

    def permute(self, axes: Dims) -> Self:
        if sorted(axes) != list(range(self.rank)):
            raise misuse(f"{axes} is not an order of {self.rank} dimensions.", "pattern")
        return self._walking([self.transformation_dims[axis] for axis in axes])

    @property
    def T(self) -> Self:
        return self._walking(self.transformation_dims[::-1])

    def split(self, dim: int, inner: int) -> Self:
        walk, at = self.transformation_dims, self._axis(dim)
        size, stride = walk[at]
        if inner < 1 or size % inner:
            raise misuse(f"{inner} does not divide dimension {at}, of {size}.", "pattern")
        walk[at : at + 1] = [(size // inner, inner * stride), (inner, stride)]
        return self._walking(walk)

    def merge(self, dim: int) -> Self:
        walk, at = self.transformation_dims, self._axis(dim)
        if len(merged := _coalesced(walk[at : at + 2])) > 1 or at + 1 == self.rank:
            raise misuse(f"Dimension {at} is not contiguous with a next one.", "pattern")
        walk[at : at + 2] = merged or [(1, 1)]
        return self._walking(walk)

    def coalesce(self) -> Self:
        return self._walking(_coalesced(self.transformation_dims))

    def repeat(self, count: int) -> Self:
        return self._walking([(count, 0), *self.transformation_dims])

    def tile(self, tile_dims: Dims) -> Self:
        """Return the walk tile by tile: the grid's dimensions, and then a tile's."""
        if len(tile_dims) != self.rank:
            raise misuse(f"A tile of this pattern has {self.rank} dimensions.", "pattern")
        tiled = self
        for at, side in enumerate(tile_dims):
            tiled = tiled.split(2 * at, side)
        walk = tiled.transformation_dims
        return self._walking(walk[::2] + walk[1::2])

    def partition(self, parts: int, dim: int = -1) -> Self:
        """Return the walk in equal parts of one dimension, which its first dimension counts."""
        size = self._sizes[at := self._axis(dim)]
        if parts < 1 or size % parts:
            raise misuse(f"{parts} does not divide dimension {at}, of {size}.", "pattern")
        walk = self.split(at, size // parts).transformation_dims
        return self._walking([walk.pop(at), *walk])

    def pad(self, padding: Sequence[Sequence[int]]) -> Self:
        return type(self)(self.tensor_dims, self.offset, self._sizes, self._strides, padding)

    def __len__(self) -> int:
        return self._sizes[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        """Return part of the walk, by NumPy's basic indexing. A loop's index may be traced."""
        keys = list(key) if isinstance(key, tuple) else [key]
        spare = self.rank - sum(each is not None and each is not ... for each in keys)
        if spare < 0:
            raise misuse(f"This pattern takes at most {self.rank} indices.", "pattern")
        at = next((at for at, each in enumerate(keys) if each is ...), len(keys))
        keys[at : at + 1] = [slice(None)] * spare
        dims, walk = iter(self.transformation_dims), []
        shift: Any = 0
        for each in keys:
            size, stride = (1, 0) if each is None else next(dims)
            if each is None or isinstance(each, slice):
                chosen = range(size)[each or slice(None)]
                walk.append((len(chosen), stride * chosen.step))
                shift += chosen.start * stride
            elif isinstance(each, TracedNumber):
                shift += each * stride
            elif -size <= each < size:
                shift += each % size * stride
            else:
                raise misuse(f"Index {each} is outside a dimension of {size}.", "bounds")
        return self._walking(walk, shift)

    def for_shim(self) -> Self:
        """Return the same walk as a shim takes it: in four dimensions at most, a repeat first."""
        if self.padding:
            raise misuse("A transfer of the host cannot pad. A memory tile's fifo can.", "pattern")
        walk = self.transformation_dims
        if len(walk) > _SHIM_DIMENSIONS:
            walk = [dim for dim in walk if dim[0] > 1]
        if 1 < len(walk) < _SHIM_DIMENSIONS and walk[0][0] > 1 and not walk[0][1]:
            walk[1:1] = [(1, 0)] * (_SHIM_DIMENSIONS - len(walk))
        return self if walk == self.transformation_dims else self._walking(walk)

    def to_stream(self, tensor: Any, pad_value: Any = 0) -> Array:
        sent = np.ravel(tensor)[self.visits()].reshape(self._sizes)
        return np.pad(sent, self.padding or 0, constant_values=pad_value).ravel()

    def from_stream(self, stream: Any, out: Array | None = None) -> Array:
        out = np.zeros(self.tensor_dims, np.asarray(stream).dtype) if out is None else out
        out.flat[self.visits()] = np.ravel(stream)
        return out

    def visits(self) -> Array:
        walk = Pattern(tuple(self._sizes), tuple(self._strides), self.offset)
        return walk.indices() % math.prod(self.tensor_dims)

    def access_generator(self) -> Iterator[int]:
        return map(int, self.visits())

    def compare_access_orders(self, other: "TensorAccessPattern") -> bool:
        return np.array_equal(self.visits(), other.visits())

    def visualize(
        self, show_arrows: bool | None = None, title: str | None = None, *args: Any, **options: Any
    ) -> None:
        _plots().show(self, show_arrows, title or str(self), *args, **options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorAccessPattern) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return (
            f"TensorAccessPattern({self.tensor_dims}, offset={self.offset}, "
            f"sizes={self._sizes}, strides={self._strides})"
        )


def _coalesced(walk: Walk) -> Walk:
    """Return a walk without its dimensions of one step, and with contiguous ones merged."""
    merged: Walk = []
    for size, stride in walk:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = merged[-1][0] * size, stride
        elif size > 1:
            merged.append((size, stride))
    return merged


class TensorAccessSequence(_Visits, UserList[TensorAccessPattern]):
    def __init__(
        self,
        tensor_dims: Sequence[int],
        num_steps: int,
        offset: int | None = None,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        offset_fn: Rule = None,
        sizes_fn: Rule = None,
        strides_fn: Rule = None,
    ) -> None:
        """Make a pattern for each step. A rule takes the step's number and the value before."""
        super().__init__()
        self.tensor_dims = tensor_shape(tensor_dims)
        values: list[Any] = [offset, sizes, strides]
        for step in range(num_steps):
            rules = zip((offset_fn, sizes_fn, strides_fn), values, strict=True)
            values = [rule(step, value) if rule else value for rule, value in rules]
            if any(value is None for value in values):
                raise misuse("Give an offset, sizes and strides, each as a value or a function.")
            self.append(TensorAccessPattern(tensor_dims, *values))

    @classmethod
    def from_taps(cls, taps: Iterable[TensorAccessPattern]) -> Self:
        taps = list(taps)
        if len({tuple(tap.tensor_dims) for tap in taps}) != 1:
            raise misuse("A sequence needs one or more patterns, all over one tensor shape.")
        sequence = cls(taps[0].tensor_dims, 0)
        sequence.extend(taps)
        return sequence

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __getattr__(self, name: str) -> Any:
        raise missing_attribute(type(self).__name__, name, dir(self))

    def visits(self) -> Array:
        return np.concatenate([np.empty(0, np.int64), *(tap.visits() for tap in self)])

    def compare_access_orders(self, other: "TensorAccessSequence") -> bool:
        same = TensorAccessPattern.compare_access_orders
        return len(self) == len(other) and all(map(same, self, other))

    def visualize(self, title: str | None = None, *args: Any, **options: Any) -> None:
        _plots().show(self, False, title or "TensorAccessSequence", *args, **options)

    def animate(self, title: str | None = None, animate_access_count: bool = False) -> Any:
        return _plots().animate(self, title or "TensorAccessSequence", animate_access_count)


class _Run(NamedTuple):
    """One group along one axis, in elements of the flat matrix."""

    offset: int
    tiles: int
    between_tiles: int
    tile: int
    stride: int

    def fused(self) -> "_Run":
        """Return the run with tiles that touch made into one."""
        touch = self.between_tiles == self.tile * self.stride
        return self._replace(tiles=1, tile=self.tile * self.tiles) if touch else self


def _runs(extent: int, tile: int, repeats: int, step: int, stride: int) -> list[_Run]:
    """Cut an axis into blocks of `step` interleaved groups, and give each group's run."""
    tiles = extent // tile
    if step > tiles:
        repeats = step = 1
    blocks = (range(tiles)[at : at + repeats * step] for at in range(0, tiles, repeats * step))
    groups = [block[lane::step] for block in blocks for lane in range(min(step, len(block)))]
    return [_Run(g[0] * tile * stride, len(g), step * tile * stride, tile, stride) for g in groups]


class TensorTiler2D(Partial):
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
