"""NumPy's functions that only move the elements of traced values: views, subscripts and joins."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.arrays import as_slice, sliced
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.values import (
    FUNCTIONS,
    Array,
    Rearranged,
    Value,
    View,
    as_expr,
    as_value,
    cannot_trace,
    checked,
    compute,
)
from tileviz.layout import Shape

Function = TypeVar("Function", bound=Callable[..., Any])


def traces(*names: str) -> Callable[[Function], Function]:
    """Make a function the traced form of NumPy's functions and methods of those names."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, checked(function)))
        return function

    return register


def shape_of(a: Any) -> Shape:
    return tuple(np.shape(a))


def axis_of(axis: int, rank: int) -> int:
    try:
        return normalize_axis_index(axis, rank)
    except (TypeError, IndexError):
        raise refusal(f"A value of {rank} axes has no axis {axis!r}.") from None


def _view(a: Any, op: Any, numbers: Sequence[int]) -> Rearranged:
    return Rearranged(as_value(a), lambda expr: n.Rearrange(op, expr, tuple(map(int, numbers))))


def _numbers(given: tuple[Any, ...]) -> Any:
    """Return the numbers of a call such as `reshape(2, 3)` or `reshape((2, 3))`."""
    return given[0] if len(given) == 1 and not isinstance(given[0], int | np.integer) else given


def _result_shape(function: Callable[..., Any], a: Any, *args: Any) -> Shape:
    """Ask NumPy for the shape of a view, so that its rules for the arguments hold."""
    try:
        return shape_of(function(np.broadcast_to(np.False_, shape_of(a)), *args))
    except (ValueError, TypeError, IndexError) as problem:
        raise refusal(f"NumPy refuses this for shape {shape_of(a)}: {problem}.") from None


# Views


@traces("transpose", "permute_dims")
def transpose(a: Any, *order: Any, axes: Any = None) -> Value:
    rank, axes = np.ndim(a), _numbers(order) or axes
    _result_shape(np.transpose, a, axes)
    return _view(a, "transpose", range(rank)[::-1] if axes is None else [x % rank for x in axes])


@traces("swapaxes")
def swapaxes(a: Any, axis1: int, axis2: int) -> Value:
    order = list(range(np.ndim(a)))
    one, other = axis_of(axis1, len(order)), axis_of(axis2, len(order))
    order[one], order[other] = other, one
    return transpose(a, order)


@traces("matrix_transpose")
def matrix_transpose(a: Any) -> Value:
    return swapaxes(a, -2, -1)


@traces("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    _result_shape(np.moveaxis, a, source, destination)
    # An array whose sizes are the numbers of its axes shows where each of them goes.
    numbered = np.broadcast_to(np.False_, range(np.ndim(a)))
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


def reshape(a: Any, *sizes: Any) -> Rearranged:
    return _view(a, "reshape", _result_shape(np.reshape, a, _numbers(sizes)))


def ravel(a: Any) -> Rearranged:
    return reshape(a, -1)


@traces("reshape")
def _reshape(a: Value, *sizes: Any, shape: Any = None) -> Value:
    """Return a view where NumPy's strides allow one, and otherwise a copy."""
    view = reshape(a, _numbers(sizes) if shape is None else shape)
    try:
        np.reshape(a.layout(), view.type.shape, copy=False)
    except ValueError:
        return view.detached()
    return view


@traces("ravel")
def _ravel(a: Value) -> Value:
    return ravel(a) if a.layout().flags.c_contiguous else ravel(a).detached()


@traces("flatten")
def flatten(a: Any) -> Value:
    return ravel(a).copy()


@traces("expand_dims")
def expand_dims(a: Any, axis: Any) -> Value:
    return reshape(a, _result_shape(np.expand_dims, a, axis))


@traces("squeeze")
def squeeze(a: Any, axis: Any = None) -> Value:
    return reshape(a, _result_shape(np.squeeze, a, axis))


@traces("atleast_1d")
def atleast_1d(a: Any) -> Value:
    return reshape(a, _result_shape(np.atleast_1d, a))


@traces("atleast_2d")
def atleast_2d(a: Any) -> Value:
    return reshape(a, _result_shape(np.atleast_2d, a))


@traces("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Value:
    return _view(array, "broadcast_to", _result_shape(np.broadcast_to, array, shape))


@traces("sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Value:
    _result_shape(np.lib.stride_tricks.sliding_window_view, x, window_shape, axis)
    rank = np.ndim(x)
    axes = range(rank) if axis is None else normalize_axis_tuple(axis, rank, allow_duplicate=True)
    for pair in zip(axes, np.atleast_1d(window_shape), strict=True):
        x = _view(x, "windows", pair)
    return as_value(x)


# Subscripts


def _is_array_index(item: Any) -> bool:
    return isinstance(item, list) or (isinstance(item, np.ndarray | Value) and np.ndim(item) > 0)


def _items(key: Any, shape: Shape) -> list[Any]:
    """Return a subscript with an item for each axis and for each `None`, and no ellipsis."""
    items = list(key) if isinstance(key, tuple) else [key]
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    missing = len(shape) - sum(item is not None for item in items) + len(gaps)
    if missing < 0 or gaps[1:] or any(isinstance(item, bool | np.bool_) for item in items):
        raise refusal(f"Shape {shape} takes up to {len(shape)} indices, each a number or a slice.")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[slice(None)] * missing, *items[gap + 1 :]]


def _span(item: Any, size: int) -> range:
    try:
        chosen = range(size)[item]
    except IndexError:
        raise refusal(f"Index {item} is outside an axis of {size} elements.", "bounds") from None
    except TypeError:
        raise refusal(f"An index takes whole numbers, not {item!r}. Divide with //.") from None
    if chosen == range(0):
        raise refusal(f"This slice of an axis of {size} elements is empty.", "bounds")
    return chosen if isinstance(chosen, range) else range(chosen, chosen + 1)


@traces("__getitem__")
def subscript(a: Array, key: Any) -> Value:
    items = _items(key, shape_of(a))
    given = [item for item in items if item is not None]
    is_taken = [
        _is_array_index(item) or (isinstance(item, Value) and not isinstance(a, View))
        for item in given
    ]
    if sum(is_taken) > 1:
        return _at_several(a, items)
    plain = [slice(None) if taken else item for item, taken in zip(given, is_taken, strict=True)]
    result = a[tuple(plain)] if isinstance(a, View) else _part(a, plain)
    kept = [item for item in items if item is None or isinstance(item, slice)]
    if any(is_taken):
        (index,) = (item for item, taken in zip(given, is_taken, strict=True) if taken)
        kept = [x for x in items if x is None or isinstance(x, slice) or x is index]
    if new := [at for at, item in enumerate(kept) if item is None]:
        result = expand_dims(result, new)
    if not any(is_taken):
        return result
    axis = next(at for at, item in enumerate(kept) if item is index)
    result = take(result, index, axis)
    # NumPy puts the array's axes first, if a slice lies between it and a number.
    places = [at for at, item in enumerate(items) if not (item is None or isinstance(item, slice))]
    if places[-1] - places[0] >= len(places):
        rank = np.ndim(index)
        return moveaxis(result, range(axis, axis + rank), range(rank))
    return result


def _at_several(a: Array, items: list[Any]) -> Value:
    """Return an array at indices of several adjacent axes, which are taken as one long axis."""
    places = [at for at, item in enumerate(items) if not isinstance(item, slice)]
    first, stop = places[0], places[-1] + 1
    if stop - first > len(places) or any(item is None for item in items):
        cannot_trace("Indexing by several arrays with a slice or None among them")
    part = a[(*items[:first], *[slice(None)] * len(places), *items[stop:])]
    if places == [0, 1] and not isinstance(a, View) and _is_one_in_each_row(part, *items[:2]):
        return _picked(part, expand_dims(items[1], list(range(1, part.ndim))), 1)
    shape, is_inside = shape_of(part), as_value(True)
    flat: Any = as_value(np.int32(0))
    for index, size in zip(map(_indices, items[first:stop]), shape[first:stop], strict=True):
        is_inside = is_inside & (index >= -size) & (index < size)
        flat = flat * size + np.where(index < 0, index + size, index)
    # An index that leaves its own axis must leave the long one too, so that it is found.
    flat = np.where(is_inside, flat, math.prod(shape[first:stop]))
    return take(reshape(part, (*shape[:first], -1, *shape[stop:])), flat, first)


def _is_one_in_each_row(a: Value, rows: Any, columns: Any) -> bool:
    every = np.arange(shape_of(a)[0])
    is_every_row = not isinstance(rows, Value) and np.array_equal(rows, every)
    return is_every_row and isinstance(columns, Value) and shape_of(columns) == every.shape


def _picked(a: Value, indices: Any, axis: int) -> Value:
    """Return one element from each line along an axis, on which `indices` has size 1.

    It is a masked maximum, so that it fuses with whatever computes the lines.
    """
    positions = positions_along(a, axis)
    # The take counts a negative index from the end, and checks the bounds.
    is_chosen = positions == take(positions, _indices(indices))
    least = np.iinfo(a.dtype).min if "int" in a.dtype.name else a.dtype != bool and -np.inf
    return as_value(np.where(is_chosen, a, a.dtype.type(least)).max(axis))


def _indices(item: Any) -> Any:
    index = as_value(np.array(item) if isinstance(item, list) else item)
    if "int" not in index.dtype.name:
        raise refusal(
            f"Indices must be whole numbers, not {index.dtype}. For a mask, use np.where."
        )
    return index.astype(np.int32, copy=False) if index.dtype.itemsize < 4 else index


def _part(a: Array, items: list[Any]) -> Value:
    """Return the part of a computed array at constant indices and slices."""
    spans = list(map(_span, items, shape_of(a)))
    shape = [len(span) for span, item in zip(spans, items, strict=True) if isinstance(item, slice)]
    part: Value = Rearranged(a, lambda expr: sliced(expr, spans), tuple(items))
    if len(shape) < len(spans):
        part = Rearranged(
            a, lambda expr: n.Rearrange("reshape", sliced(expr, spans), tuple(shape)), tuple(items)
        )
    return part if shape else compute(as_expr(part))


@traces("__setitem__")
def updated(a: Array, key: Any, value: Any) -> Value:
    """Return a computed array with a part replaced."""
    if isinstance(key, np.ndarray | Value) and key.dtype == bool and not np.ndim(value):
        mask = expand_dims(key, list(range(np.ndim(key), np.ndim(a))))
        return as_value(np.where(mask, _converted(value, a), a))
    items, shape = _items(key, shape_of(a)), shape_of(a)
    if not all(isinstance(item, slice | int | np.integer) for item in items):
        if np.ndim(value) or any(isinstance(item, Value) for item in items):
            raise current().refuse(
                "At an array of indices or a mask, only one number can be assigned, and the "
                "indices must be constant. Use np.where, or scatter in a @tv.kernel."
            )
        chosen = np.zeros(shape, np.bool_)
        chosen[key] = True
        return updated(a, chosen, value)
    spans = list(map(_span, items, shape))
    new: Value = reshape(
        broadcast_to(_converted(value, a), shape_of(_part(a, items))), [len(s) for s in spans]
    )
    for axis in reversed(range(len(shape))):
        # The part grows to the whole of this axis, and takes the other elements from `a`.
        around = _part(a, [*map(as_slice, spans[:axis]), *[slice(None)] * len(shape[axis:])])
        new = _spliced(around, new, axis, spans[axis])
    return new


def _spliced(old: Value, new: Value, axis: int, span: range) -> Value:
    """Return `old`, with `new` in place of its parts at some indices of an axis."""
    size = shape_of(old)[axis]
    if span.step < 0:
        span, new = span[::-1], flip(new, axis)
    if span.step > 1 and len(span) > 1:
        if len(span) * span.step == size:
            lanes = [_along(old, axis, range(first, size, span.step)) for first in range(span.step)]
            lanes[span.start] = new
            return reshape(stack(lanes, axis + 1), shape_of(old))
        # The new elements are repeated to fill the gaps, and the old ones are chosen there.
        widths = [(span.start, size - span[-1]) if at == axis else (0, 0) for at in range(old.ndim)]
        spread: Any = _along(pad(repeat(new, span.step, axis), widths), axis, range(size))
        at = positions_along(old, axis)
        is_new = (at >= span.start) & (at <= span[-1]) & (at % span.step == span.start % span.step)
        return as_value(np.where(is_new, spread, old))
    before, after = range(span.start), range(span[-1] + 1, size)
    parts = [_along(old, axis, before), new, _along(old, axis, after)]
    return concatenate([part for part in parts if part is not None], axis)


def positions_along(a: Value, axis: int) -> Any:
    """Return the indices along an axis, in a shape that broadcasts to an array's."""
    return reshape(compute(n.Arange(shape_of(a)[axis], "int32")), [-1] + [1] * (a.ndim - axis - 1))


def _along(a: Value, axis: int, span: range) -> Value | None:
    """Return the part of an array at some indices of one axis, or None if there are none."""
    spans = [span if at == axis else range(size) for at, size in enumerate(shape_of(a))]
    return Rearranged(a, lambda expr: sliced(expr, spans)) if span else None


def _converted(value: Any, like: Value) -> Value:
    return as_value(value).astype(like.dtype, copy=False)


@traces("take")
def take(a: Any, indices: Any, axis: int | None = None) -> Value:
    a = ravel(a) if axis is None else as_value(a)
    indices = np.array(indices) if isinstance(indices, list) else indices
    return compute(n.Take(as_expr(a), as_expr(indices), axis_of(axis or 0, a.ndim)))


@traces("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Value:
    shape, axis = shape_of(arr), axis_of(axis, np.ndim(arr))
    if np.ndim(indices) != len(shape):
        raise refusal(f"np.take_along_axis needs indices with {len(shape)} axes, as the array has.")
    if shape_of(indices)[axis] == 1 and not isinstance(arr, View):
        return expand_dims(_picked(as_value(arr), indices, axis), axis)
    index: list[Any] = list(np.indices(shape, np.int32, sparse=True))
    index[axis] = indices
    return subscript(arr, tuple(index))


@traces("flip")
def flip(m: Any, axis: Any = None) -> Value:
    shape = _result_shape(np.flip, m, axis)
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    spans = [range(size)[:: -1 if at in axes else 1] for at, size in enumerate(shape)]
    return Rearranged(as_value(m), lambda expr: sliced(expr, spans))


@traces("diagonal")
def diagonal(a: Any, offset: int = 0) -> Value:
    if np.ndim(a) != 2:
        cannot_trace("A diagonal of anything but a matrix")
    columns, count = shape_of(a)[1], _result_shape(np.diagonal, a, offset)[0]
    first = offset if offset >= 0 else -offset * columns
    return _part(ravel(a), [slice(first, first + count * (columns + 1), columns + 1)])


@traces("diag")
def diag(v: Any) -> Value:
    if np.ndim(v) != 1:
        return diagonal(v)
    return as_value(np.where(np.eye(len(v), dtype=np.bool_), v, v.dtype.type(0)))


def _split(
    cut: Callable[..., Any], ary: Any, indices_or_sections: Any, axis: int = 0
) -> list[Value]:
    axis = axis_of(axis, np.ndim(ary))
    try:
        parts = cut(np.arange(shape_of(ary)[axis]), indices_or_sections)
    except ValueError as problem:
        raise refusal(f"NumPy refuses this for shape {shape_of(ary)}: {problem}.") from None
    spans = (slice(part[0], part[-1] + 1) if part.size else slice(0) for part in parts)
    return [ary[(*[slice(None)] * axis, span)] for span in spans]


traces("split")(functools.partial(_split, np.split))
traces("array_split")(functools.partial(_split, np.array_split))


# New arrays


@traces("concatenate", "concat")
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Value:
    values = [ravel(each) if axis is None else as_value(each) for each in arrays]
    dtype = np.result_type(*(value.dtype for value in values))
    exprs = tuple(as_expr(value.astype(dtype, copy=False)) for value in values)
    axis = axis_of(axis or 0, values[0].ndim)
    return compute(n.Concatenate(exprs, axis)) if exprs[1:] else values[0].copy()


@traces("stack")
def stack(arrays: Sequence[Any], axis: int = 0) -> Value:
    return concatenate([expand_dims(each, axis) for each in arrays], axis)


@traces("hstack")
def hstack(tup: Sequence[Any]) -> Value:
    return concatenate(tup, int(np.ndim(tup[0]) > 1))


@traces("vstack")
def vstack(tup: Sequence[Any]) -> Value:
    return concatenate([each if np.ndim(each) > 1 else reshape(each, 1, -1) for each in tup])


@traces("column_stack")
def column_stack(tup: Sequence[Any]) -> Value:
    return concatenate([each if np.ndim(each) > 1 else reshape(each, -1, 1) for each in tup], 1)


@traces("dstack")
def dstack(tup: Sequence[Any]) -> Value:
    return concatenate([reshape(each, _result_shape(np.atleast_3d, each)) for each in tup], 2)


@traces("append")
def append(arr: Any, values: Any, axis: int | None = None) -> Value:
    return concatenate([arr, np.array(values) if isinstance(values, list) else values], axis)


@traces("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), shape_of(a))
    for steps, along in np.broadcast(shift, axis):
        size = shape_of(a)[along := axis_of(along, np.ndim(a))]
        parts = (
            _along(a, along, span) for span in (range(-steps % size, size), range(-steps % size))
        )
        a = concatenate([part for part in parts if part is not None], along)
    return as_value(a)


@traces("repeat")
def repeat(a: Any, repeats: int, axis: int | None = None) -> Value:
    if not isinstance(repeats, int | np.integer):
        cannot_trace("np.repeat with a count for each element")
    a = ravel(a) if axis is None else a
    shape, stop = shape_of(a), axis_of(axis or 0, np.ndim(a)) + 1
    copies = broadcast_to(expand_dims(a, stop), (*shape[:stop], repeats, *shape[stop:]))
    return reshape(copies, (*shape[: stop - 1], -1, *shape[stop:])).copy()


@traces("tile")
def tile(A: Any, reps: Any) -> Value:
    counts = np.atleast_1d(reps).tolist()
    rank = max(len(counts), np.ndim(A))
    counts, shape = ([1] * (rank - len(each)) + [*each] for each in (counts, shape_of(A)))
    pairs = np.transpose([counts, shape])
    copies = broadcast_to(
        reshape(A, np.transpose([[1] * rank, shape]).ravel().tolist()), pairs.ravel()
    )
    return reshape(copies, pairs.prod(1).tolist()).copy()


def _triangle(m: Any, diagonal: int) -> Any:
    return np.tri(shape_of(m)[-2:][0], shape_of(m)[-1], diagonal, np.bool_)


@traces("tril")
def tril(m: Any, k: int = 0) -> Value:
    return as_value(np.where(_triangle(m, k), m, m.dtype.type(0)))


@traces("triu")
def triu(m: Any, k: int = 0) -> Value:
    return as_value(np.where(_triangle(m, k - 1), m.dtype.type(0), m))


@traces("diff")
def diff(a: Any, n: int = 1, axis: int = -1) -> Value:
    before = [slice(None)] * axis_of(axis, np.ndim(a))
    for _ in range(n):
        later, earlier = a[*before, 1:], a[*before, :-1]
        a = later != earlier if a.dtype == bool else later - earlier
    return as_value(a)


@traces("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Value:
    result, rank = as_value(array), np.ndim(array)
    try:
        widths, fills = (np.broadcast_to(each, (rank, 2)) for each in (pad_width, constant_values))
    except ValueError:
        raise refusal(
            f"np.pad takes a number, a pair, or a pair for each of {rank} axes."
        ) from None
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        cannot_trace(f"np.pad with mode={mode!r}")
    if widths.min() < 0 or widths.dtype.kind not in "iu":
        raise refusal(f"np.pad takes widths of 0 or more, not {pad_width!r}.")
    for axis, ((before, after), fill) in enumerate(zip(widths.tolist(), fills, strict=True)):
        shape = shape_of(result)
        sources = np.pad(np.arange(shape[axis]), (before, after), mode)  # type: ignore[call-overload]
        ends = [sources[:before], sources[before + shape[axis] :]]
        margins = [
            [full_like(result, number, shape=(*shape[:axis], len(end), *shape[axis + 1 :]))]
            if mode == "constant" and len(end)
            else _runs(result, axis, end.tolist())
            for end, number in zip(ends, fill, strict=True)
        ]
        result = concatenate([*margins[0], result, *margins[1]], axis)
    return result


def _runs(a: Value, axis: int, indices: list[int]) -> list[Value | None]:
    """Return the parts of an array at some indices of an axis, as few evenly spaced slices."""
    runs = []
    while indices:
        step = indices[1] - indices[0] if indices[1:] else 1
        steps = (at for at, index in enumerate(indices) if index != indices[0] + at * step)
        count, shape = next(steps, len(indices)), list(shape_of(a))
        shape[axis] = count
        span = range(indices[0], indices[0] + (count * step or 1), step or 1)
        runs.append(broadcast_to(_along(a, axis, span), shape))
        indices = indices[count:]
    return list(runs)


@traces("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    number = as_value(fill_value).astype(a.dtype if dtype is None else dtype)
    return broadcast_to(number, shape_of(a) if shape is None else shape).copy()


@traces("zeros_like", "empty_like")
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    return full_like(a, 0, dtype, shape=shape)


@traces("ones_like")
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    return full_like(a, 1, dtype, shape=shape)
