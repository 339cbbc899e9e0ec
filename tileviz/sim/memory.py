"""Buffers, and which of their elements hold a defined value."""

import functools
from typing import Any, NamedTuple

import numpy as np

from tileviz.design.model import Padding
from tileviz.layout import DTYPES, Array, ArrayType


class BufferState:
    """One buffer. `undefined` marks its undefined elements, and is None once there are none."""

    __slots__ = ("data", "flat", "raw", "undefined")

    def __init__(self, data: Array, *, defined: bool) -> None:
        self.data, self.flat = data, data.reshape(-1)
        self.raw = self.flat.view(np.uint8).data
        self.undefined: Array | None = None if defined else np.ones(data.size, bool)

    @classmethod
    def holding(cls, type: ArrayType, content: bytes = b"") -> "BufferState":
        cell = cls(np.zeros(type.shape, DTYPES[type.dtype]), defined=bool(content))
        if content:
            cell.raw[:] = content
        return cell

    def retyped(self, type: ArrayType) -> "BufferState":
        """Return a copy with another shape or element type, or this buffer if it has them.

        Elements beyond the old shape are undefined.
        """
        if (self.data.shape, self.data.dtype) == (type.shape, DTYPES[type.dtype]):
            return self
        common, copy = (
            tuple(map(slice, np.minimum(self.data.shape, type.shape))),
            BufferState.holding(type),
        )
        with np.errstate(over="ignore"):
            copy.data[common] = self.data[common]
        copy.own_mask().reshape(type.shape)[common] = self.mask().reshape(self.data.shape)[common]
        copy.settle()
        return copy

    def padded(self, padding: Padding) -> "BufferState":
        """Return a copy with defined zeros around it, or this buffer if there are none."""
        if not padding:
            return self
        copy = BufferState(np.pad(self.data, padding), defined=True)
        if self.undefined is not None:
            copy.undefined = np.pad(self.undefined.reshape(self.data.shape), padding).reshape(-1)
        return copy

    def cropped(self, interior: tuple[slice, ...]) -> "BufferState":
        """Return a copy of a box of it, or this buffer if no box is given."""
        if not interior:
            return self
        copy = BufferState(self.data[interior].copy(), defined=True)
        if self.undefined is not None:
            copy.undefined = self.undefined.reshape(self.data.shape)[interior].flatten()
            copy.settle()
        return copy

    def mask(self) -> Array:
        """Return which elements are undefined, as an array to read."""
        return _all_defined(self.flat.size) if self.undefined is None else self.undefined

    def own_mask(self) -> Array:
        """Return which elements are undefined, as an array to change. Call `settle` afterwards."""
        if self.undefined is None:
            self.undefined = np.zeros(self.flat.size, bool)
        return self.undefined

    def settle(self) -> None:
        if self.undefined is not None and not self.undefined.any():
            self.undefined = None


def differing(one: Array, other: Array) -> Array:
    """Return where two arrays differ in their bits, so that NaN equals itself."""
    ours, theirs = (np.frombuffer(each.tobytes(), np.uint8) for each in (one, other))
    return np.asarray((ours != theirs).reshape(*one.shape, -1).any(axis=-1))


@functools.lru_cache(maxsize=64)
def _all_defined(size: int) -> Array:
    return np.zeros(size, bool)


Bytes = bytes | memoryview
# Bytes on their way through a stream, and which of them are undefined if any are.
Payload = tuple[Bytes, Array | None]


class Walk(NamedTuple):
    """Reads or writes the elements of a Cell in a DMA's order. No order means all, as they lie."""

    cell: BufferState
    order: Array | None = None

    def read(self) -> Payload:
        cell, order = self
        undefined = cell.undefined
        if undefined is not None:
            undefined = np.repeat(
                undefined if order is None else undefined[order], cell.flat.itemsize
            )
        return (cell.flat if order is None else cell.flat.take(order)).tobytes(), undefined

    def write(self, content: Bytes, undefined: Array | None) -> None:
        cell, order = self
        if order is None:
            cell.raw[:] = content
        else:
            cell.flat[order] = np.frombuffer(content, cell.flat.dtype)
        if undefined is not None or cell.undefined is not None:
            cell.own_mask()[... if order is None else order] = by_element(undefined, cell)
            cell.settle()


def by_element(undefined_bytes: Array | None, cell: BufferState) -> Any:
    return undefined_bytes is not None and undefined_bytes.reshape(-1, cell.flat.itemsize).any(
        axis=1
    )
