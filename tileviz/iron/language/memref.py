"""MLIR's `memref` operations on the arrays of a core body."""

from collections.abc import Sequence
from typing import Any

from tileviz.iron.errors import misuse, unsupported
from tileviz.iron.language.types import element_type
from tileviz.iron.language.values import Memory, TracedNumber
from tileviz.layout import as_dtype

__all__ = ["CopyOp", "LoadOp", "StoreOp", "copy", "load", "store", "subview", "view"]


def _element(memref: Any, indices: Sequence[Any]) -> tuple[Any, ...]:
    if not isinstance(memref, Memory):
        raise misuse(f"This needs an acquired object or a Buffer, not {memref!r}.")
    if len(indices) != (rank := len(memref.view.shape)):
        raise misuse(f"This array takes {rank} indices, not {len(indices)}.")
    return tuple(indices)


def load(memref: Memory, indices: Sequence[Any]) -> TracedNumber | Memory:
    key = _element(memref, indices)
    return memref[key]


def store(value: Any, memref: Memory, indices: Sequence[Any]) -> None:
    memref[_element(memref, indices)] = value


def copy(source: Memory, target: Memory) -> None:
    target[:] = source


def subview(
    source: Memory,
    offsets: Sequence[Any],
    sizes: Sequence[int],
    strides: Sequence[int] | None = None,
) -> TracedNumber | Memory:
    """Return the box of an array that starts at `offsets`."""
    axes = zip(_element(source, offsets), sizes, strides or [1] * len(sizes), strict=True)
    return source[tuple(slice(at, at + (size - 1) * step + 1, step) for at, size, step in axes)]


def view(source: Memory, shape: Sequence[int], dtype: Any = None, shift: Any = 0) -> Memory:
    """Return part of a flat array, from its element `shift` on."""
    same_type = dtype is None or as_dtype(element_type(dtype)) == source.view.type.dtype
    if len(shape) != 1 or len(source.shape) != 1 or not same_type:
        raise unsupported("a memref.view that changes the element type or is not flat")
    part = source[shift : shift + shape[0]]
    if not isinstance(part, Memory) or part.shape != tuple(shape):
        raise misuse(f"This view runs past the end of its {len(source)} elements.", "bounds")
    return part


CopyOp, LoadOp, StoreOp = copy, load, store
