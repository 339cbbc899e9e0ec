"""A log in which a stretch that repeats is kept only once, read as if it were written out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tileviz.layout import Array


class Repeat(NamedTuple):
    """The `width` entries before `end` stand for `periods` more, each `step` further on."""

    end: int
    width: int
    step: int
    periods: int


class Unrolled(Sequence[int]):
    """With `is_current`, each repeated period was moved on to its last occurrence, and the later
    entries are true. Otherwise it is still its first, and the later entries fall short."""

    def __init__(self, log: list[int], repeats: Sequence[Repeat], *, is_current: bool) -> None:
        self._log, self._kept, self._is_current = log, len(log), is_current
        self._repeats = tuple(repeats)

    def __len__(self) -> int:
        return self._kept + sum(repeat.width * repeat.periods for repeat in self._repeats)

    def __getitem__(self, at: Any) -> Any:
        return self._values[at] if isinstance(at, slice) else int(self._values[at])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values, dtype, copy=copy)

    @cached_property
    def _values(self) -> Array:
        values = np.array(self._log[: self._kept], np.int64)
        for end, width, step, count in reversed(self._repeats):
            start, leap = end - width, step * count
            periods = np.add.outer(step * np.arange(count), values[start:end]).ravel()
            parts = (
                (periods - leap, values[start:])
                if self._is_current
                else (periods, values[start:] + leap)
            )
            values = np.concatenate([values[:start], *parts])
        return values
