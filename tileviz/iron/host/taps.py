"""taplib's access patterns and sequences of them, over `layout.Pattern`."""

import importlib
import math
from collections import UserList
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from tileviz.iron.faults import misuse
from tileviz.layout import Array, Pattern, as_shape

__all__ = ["TensorAccessPattern", "TensorAccessSequence"]

Rule = Callable[[int, Any], Any] | None


def tensor_shape(dims: Sequence[int]) -> list[int]:
    shape = list(as_shape(dims))
    return [1, *shape] if len(shape) == 1 else shape


class _Visits:
    """What can be asked of anything that visits a tensor's elements in some order."""

    tensor_dims: list[int]

    def visits(self) -> Array:
        raise NotImplementedError

    def access_order(self) -> Array:
        """The number of each element's last visit, or -1."""
        visits, order = self.visits(), np.full(self.tensor_dims, -1, np.int32)
        np.maximum.at(order.reshape(-1), visits, np.arange(len(visits), dtype=np.int32))
        return order

    def access_count(self) -> Array:
        counts = np.bincount(self.visits(), minlength=math.prod(self.tensor_dims))
        return counts.astype(np.int32).reshape(self.tensor_dims)

    def accesses(self) -> tuple[Array, Array]:
        return self.access_order(), self.access_count()


def _plots() -> Any:
    """matplotlib is slow to import."""
    return importlib.import_module("tileviz.iron.host.plots")


class TensorAccessPattern(_Visits):
    def __init__(
        self, tensor_dims: Sequence[int], offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        self.tensor_dims, self.offset = tensor_shape(tensor_dims), int(offset)
        if len(sizes) != len(strides) or min(sizes, default=0) < 1 or min(strides) < 0:
            raise misuse(f"Sizes {sizes} and strides {strides} do not make a pattern.", "pattern")
        if not 0 <= offset < math.prod(self.tensor_dims):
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
        """Each rule makes a step's value from the step's number and the value before."""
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

    def visits(self) -> Array:
        return np.concatenate([np.empty(0, np.int64), *(tap.visits() for tap in self)])

    def compare_access_orders(self, other: "TensorAccessSequence") -> bool:
        same = TensorAccessPattern.compare_access_orders
        return len(self) == len(other) and all(map(same, self, other))

    def visualize(self, title: str | None = None, *args: Any, **options: Any) -> None:
        _plots().show(self, False, title or "TensorAccessSequence", *args, **options)

    def animate(self, title: str | None = None, animate_access_count: bool = False) -> Any:
        return _plots().animate(self, title or "TensorAccessSequence", animate_access_count)
