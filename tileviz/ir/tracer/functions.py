"""NumPy's whole-array functions on traced values, each in terms of a Program's few operations."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.arrays import as_slice, sliced
from tileviz.ir.ops import reduced_dtype
from tileviz.ir.tracer.values import (
    FUNCTIONS,
    Array,
    Rearranged,
    Value,
    View,
    apply,
    as_expr,
    as_value,
    cannot_trace,
    checked,
    compute,
)
from tileviz.layout import Shape, as_dtype, is_float

Function = TypeVar("Function", bound=Callable[..., Any])


def _traced(*names: str) -> Callable[[Function], Function]:
    """Make a function the traced form of NumPy's functions and methods of those names."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, checked(function)))
        return function

    return register


def _shape(a: Any) -> Shape:
    return tuple(np.shape(a))


def _axis(axis: int, rank: int) -> int:
    try:
        return normalize_axis_index(axis, rank)
    except (TypeError, IndexError):
        raise refusal(f"A value of {rank} axes has no axis {axis!r}.") from None


def _view(a: Any, op: Any, numbers: Sequence[int]) -> Value:
    return Rearranged(as_value(a), lambda expr: n.Rearrange(op, expr, tuple(map(int, numbers))))


def _numbers(given: tuple[Any, ...]) -> Any:
    """Return the numbers of a call such as `reshape(2, 3)` or `reshape((2, 3))`."""
    return given[0] if len(given) == 1 and not isinstance(given[0], int | np.integer) else given


def _result_shape(function: Callable[..., Any], a: Any, *args: Any) -> Shape:
    """Ask NumPy for the shape of a view, so that its rules for the arguments hold."""
    try:
        return _shape(function(np.broadcast_to(np.False_, _shape(a)), *args))
    except (ValueError, TypeError, IndexError) as problem:
        raise refusal(f"NumPy refuses this for shape {_shape(a)}: {problem}.") from None


# Views


@_traced("transpose", "permute_dims")
def transpose(a: Any, *order: Any, axes: Any = None) -> Value:
    rank, axes = np.ndim(a), _numbers(order) or axes
    _result_shape(np.transpose, a, axes)
    return _view(a, "transpose", range(rank)[::-1] if axes is None else [x % rank for x in axes])


@_traced("swapaxes")
def swapaxes(a: Any, axis1: int, axis2: int) -> Value:
    order = list(range(np.ndim(a)))
    one, other = _axis(axis1, len(order)), _axis(axis2, len(order))
    order[one], order[other] = other, one
    return transpose(a, order)


@_traced("matrix_transpose")
def matrix_transpose(a: Any) -> Value:
    return swapaxes(a, -2, -1)


@_traced("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Value:
    _result_shape(np.moveaxis, a, source, destination)
    # An array whose sizes are the numbers of its axes shows where each of them goes.
    numbered = np.broadcast_to(np.False_, range(np.ndim(a)))
    return transpose(a, np.moveaxis(numbered, source, destination).shape)


@_traced("reshape")
def reshape(a: Any, *sizes: Any, shape: Any = None) -> Value:
    return _view(a, "reshape", _result_shape(np.reshape, a, shape or _numbers(sizes)))


@_traced("ravel")
def ravel(a: Any) -> Value:
    return reshape(a, -1)


@_traced("flatten")
def flatten(a: Any) -> Value:
    return ravel(a).copy()


@_traced("expand_dims")
def expand_dims(a: Any, axis: Any) -> Value:
    return reshape(a, _result_shape(np.expand_dims, a, axis))


@_traced("squeeze")
def squeeze(a: Any, axis: Any = None) -> Value:
    return reshape(a, _result_shape(np.squeeze, a, axis))


@_traced("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Value:
    return _view(array, "broadcast_to", _result_shape(np.broadcast_to, array, shape))


@_traced("sliding_window_view")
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
    if chosen == range(0):
        raise refusal(f"This slice of an axis of {size} elements is empty.", "bounds")
    return chosen if isinstance(chosen, range) else range(chosen, chosen + 1)


@_traced("__getitem__")
def subscript(a: Array, key: Any) -> Value:
    items = _items(key, _shape(a))
    given = [item for item in items if item is not None]
    is_taken = [
        _is_array_index(item) or (isinstance(item, Value) and not isinstance(a, View))
        for item in given
    ]
    if sum(is_taken) > 1:
        cannot_trace("Indexing by several arrays")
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


def _part(a: Array, items: list[Any]) -> Value:
    """Return the part of a computed array at constant indices and slices."""
    spans = list(map(_span, items, _shape(a)))
    shape = [len(span) for span, item in zip(spans, items, strict=True) if isinstance(item, slice)]
    part: Value = Rearranged(a, lambda expr: sliced(expr, spans), tuple(items))
    if len(shape) < len(spans):
        part = Rearranged(
            a, lambda expr: n.Rearrange("reshape", sliced(expr, spans), tuple(shape)), tuple(items)
        )
    return part if shape else compute(as_expr(part))


@_traced("__setitem__")
def updated(a: Array, key: Any, value: Any) -> Value:
    """Return a computed array with a part replaced."""
    items, shape = _items(key, _shape(a)), _shape(a)
    if not all(isinstance(item, slice | int | np.integer) for item in items):
        cannot_trace("Assigning to a computed array at these indices")
    spans = list(map(_span, items, shape))
    new = reshape(
        broadcast_to(_converted(value, a), _shape(_part(a, items))), [len(s) for s in spans]
    )
    for axis in reversed(range(len(shape))):
        # The part grows to the whole of this axis, and takes the other elements from `a`.
        around = _part(a, [*map(as_slice, spans[:axis]), *[slice(None)] * len(shape[axis:])])
        new = _spliced(around, new, axis, spans[axis])
    return new


def _spliced(old: Value, new: Value, axis: int, span: range) -> Value:
    """Return `old`, with `new` in place of its parts at some indices of an axis."""
    size = _shape(old)[axis]
    if span.step < 0:
        span, new = span[::-1], flip(new, axis)
    if span.step == 1 or len(span) == 1:
        before, after = range(span.start), range(span[-1] + 1, size)
        parts = [_along(old, axis, before), new, _along(old, axis, after)]
        return concatenate([part for part in parts if part is not None], axis)
    if len(span) * span.step != size:
        cannot_trace("Assigning to a slice whose step does not go evenly through its axis")
    lanes = [_along(old, axis, range(first, size, span.step)) for first in range(span.step)]
    lanes[span.start] = new
    return reshape(stack(lanes, axis + 1), _shape(old))


def _along(a: Value, axis: int, span: range) -> Value | None:
    """Return the part of an array at some indices of one axis, or None if there are none."""
    spans = [span if at == axis else range(size) for at, size in enumerate(_shape(a))]
    return Rearranged(a, lambda expr: sliced(expr, spans)) if span else None


def _converted(value: Any, like: Value) -> Value:
    return as_value(value).astype(like.dtype, copy=False)


@_traced("take")
def take(a: Any, indices: Any, axis: int | None = None) -> Value:
    a = ravel(a) if axis is None else as_value(a)
    indices = np.array(indices) if isinstance(indices, list) else indices
    return compute(n.Take(as_expr(a), as_expr(indices), _axis(axis or 0, a.ndim)))


@_traced("flip")
def flip(m: Any, axis: Any = None) -> Value:
    shape = _result_shape(np.flip, m, axis)
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    spans = [range(size)[:: -1 if at in axes else 1] for at, size in enumerate(shape)]
    return Rearranged(as_value(m), lambda expr: sliced(expr, spans))


@_traced("split")
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    axis = _axis(axis, np.ndim(ary))
    try:
        parts = np.split(np.arange(_shape(ary)[axis]), indices_or_sections)
    except ValueError as problem:
        raise refusal(f"NumPy refuses this for shape {_shape(ary)}: {problem}.") from None
    spans = (slice(part[0], part[-1] + 1) if part.size else slice(0) for part in parts)
    return [ary[(*[slice(None)] * axis, span)] for span in spans]


# New arrays


@_traced("concatenate", "concat")
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Value:
    values = [ravel(each) if axis is None else as_value(each) for each in arrays]
    dtype = np.result_type(*(value.dtype for value in values))
    exprs = tuple(as_expr(value.astype(dtype, copy=False)) for value in values)
    axis = _axis(axis or 0, values[0].ndim)
    return compute(n.Concatenate(exprs, axis)) if exprs[1:] else values[0].copy()


@_traced("stack")
def stack(arrays: Sequence[Any], axis: int = 0) -> Value:
    return concatenate([expand_dims(each, axis) for each in arrays], axis)


@_traced("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Value:
    result, rank = as_value(array), np.ndim(array)
    widths, fills = (np.broadcast_to(each, (rank, 2)) for each in (pad_width, constant_values))
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        cannot_trace(f"np.pad with mode={mode!r}")
    if widths.min() < 0 or widths.dtype.kind not in "iu":
        raise refusal(f"np.pad takes widths of 0 or more, not {pad_width!r}.")
    for axis, ((before, after), fill) in enumerate(zip(widths.tolist(), fills, strict=True)):
        shape = _shape(result)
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
        count, shape = next(steps, len(indices)), list(_shape(a))
        shape[axis] = count
        span = range(indices[0], indices[0] + (count * step or 1), step or 1)
        runs.append(broadcast_to(_along(a, axis, span), shape))
        indices = indices[count:]
    return list(runs)


@_traced("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    number = as_value(fill_value).astype(a.dtype if dtype is None else dtype)
    return broadcast_to(number, _shape(a) if shape is None else shape).copy()


@_traced("zeros_like", "empty_like")
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    return full_like(a, 0, dtype, shape=shape)


@_traced("ones_like")
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Value:
    return full_like(a, 1, dtype, shape=shape)


# Reductions and products


@_traced("var")
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    squares = np.square(a - a.mean(axis, keepdims=True))
    if not ddof:
        return as_value(squares.mean(axis, keepdims=keepdims))
    total = squares.sum(axis, keepdims=keepdims)
    return as_value(total / (np.size(a) // np.size(total) - ddof))


@_traced("std")
def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    return apply("sqrt", var(a, axis, ddof=ddof, keepdims=keepdims))


def _first_extreme(op: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """Return where the greatest or least element first is. As in NumPy, a NaN beats any number."""
    values, along = (ravel(a), 0) if axis is None else (a, _axis(axis, np.ndim(a)))
    size, is_extreme = _shape(values)[along], values == getattr(values, op)(along, keepdims=True)
    if is_float(as_dtype(values.dtype)):
        is_extreme = is_extreme | (values != values)
    positions = reshape(compute(n.Arange(size, "int32")), [-1] + [1] * (values.ndim - along - 1))
    first = np.where(is_extreme, positions, size).min(along, keepdims=keepdims).astype(np.int64)
    return reshape(first, [1] * np.ndim(a)) if keepdims and axis is None else as_value(first)


_traced("argmax")(functools.partial(_first_extreme, "max"))
_traced("argmin")(functools.partial(_first_extreme, "min"))


@_traced("cumsum")
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Value:
    a = ravel(a) if axis is None else as_value(a)
    kind = as_dtype(reduced_dtype("sum", as_dtype(a.dtype)) if dtype is None else dtype)
    wide = a.astype(kind).astype("float32" if kind in ("float16", "bfloat16") else kind)
    return compute(n.CumulativeSum(as_expr(wide), _axis(axis or 0, a.ndim))).astype(kind)


@_traced("einsum")
def einsum(subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> Value:
    inputs, output = _einsum_labels(subscripts, [_shape(each) for each in operands])
    values = [as_value(each) for each in operands]
    kind = np.result_type(*(each.dtype for each in values)) if dtype is None else dtype
    result, labels = values[0].astype(kind), inputs[0]
    for at, value in enumerate(values[1:], 1):
        needed = {*output, *(label for later in inputs[at + 1 :] for label in later)}
        result, labels = _contracted(result, labels, value.astype(kind), inputs[at], needed)
    result, labels = _summed(result, labels, set(output))
    return transpose(result.astype(kind), [labels.index(label) for label in output]).copy()


def _einsum_labels(subscripts: str, shapes: list[Shape]) -> tuple[list[str], str]:
    """Return the labels of each operand's axes and of the result's, with digits for `...`."""
    try:
        np.einsum_path(subscripts, *(np.broadcast_to(np.False_, shape) for shape in shapes))
    except (ValueError, TypeError) as problem:
        raise refusal(f"np.einsum refuses this: {problem}.") from None
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = [
        text.replace("...", "76543210"[8 - (len(shape) - len(text) + 3) :])
        for text, shape in zip(left.split(","), shapes, strict=True)
    ]
    if any(len(set(labels)) < len(labels) for labels in inputs):
        cannot_trace("np.einsum along a diagonal")
    every = "".join(inputs)
    batch = "".join(sorted(filter(str.isdigit, set(every)), reverse=True))
    once = "".join(sorted(label for label in every if every.count(label) == 1 and label.isalpha()))
    return inputs, output.replace("...", batch) if arrow else batch + once


def _summed(a: Value, labels: str, needed: set[str]) -> tuple[Value, str]:
    spare = tuple(at for at, label in enumerate(labels) if label not in needed)
    kept = "".join(label for label in labels if label in needed)
    return a.sum(spare, a.dtype) if spare else a, kept


def _contracted(a: Value, left: str, b: Value, right: str, needed: set[str]) -> tuple[Value, str]:
    """Return the product of two labelled arrays, summed over the labels that are not needed."""
    a, left = _summed(a, left, {*needed, *right})
    b, right = _summed(b, right, {*needed, *left})
    sizes = dict(zip(left, _shape(a), strict=True))
    sizes |= {x: max(size, sizes.get(x, 1)) for x, size in zip(right, _shape(b), strict=True)}
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    rows, columns = [x for x in left if x not in right], [x for x in right if x not in left]

    def stacked(array: Value, labels: str, *groups: list[str]) -> Value:
        whole = broadcast_to(array, [sizes[label] for label in labels])
        order = [labels.index(label) for group in (batch, *groups) for label in group]
        merged = [math.prod(sizes[label] for label in group) for group in groups]
        return reshape(transpose(whole, order), [*(sizes[label] for label in batch), *merged])

    combine = operator.matmul if inner else operator.mul
    product = combine(stacked(a, left, rows, inner), stacked(b, right, inner, columns))
    labels = "".join((*batch, *rows, *columns))
    return reshape(product, [sizes[label] for label in labels]), labels


@_traced("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    a, b = as_value(a), as_value(b)
    ends = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    left, right = list("abcdefgh"[: a.ndim]), list("ABCDEFGH"[: b.ndim])
    for one, other in zip(*ends, strict=True):
        right[_axis(other, b.ndim)] = left[_axis(one, a.ndim)]
    output = "".join(label for label in left + right if (left + right).count(label) == 1)
    return einsum(f"{''.join(left)},{''.join(right)}->{output}", a, b)


@_traced("outer")
def outer(a: Any, b: Any) -> Value:
    return apply("multiply", reshape(a, -1, 1), reshape(b, 1, -1))
