"""NumPy's further arithmetic on traced values: composed functions, reductions and products."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.ops import reduced_dtype, signature
from tileviz.ir.tracer.shapes import (
    axis_of,
    broadcast_to,
    diagonal,
    flip,
    pad,
    positions_along,
    ravel,
    reshape,
    shape_of,
    sliding_window_view,
    traces,
    transpose,
)
from tileviz.ir.tracer.values import (
    FUNCTIONS,
    Value,
    apply,
    as_expr,
    as_value,
    cannot_trace,
    checked,
    compute,
)
from tileviz.layout import Shape, as_dtype, is_float

# Elementwise functions that are made of others


def _floats(x: Any) -> Any:
    """Return a value in the type that NumPy's exp would give for it."""
    return as_value(x).astype(signature("exp", (as_value(x).type.dtype,))[1], copy=False)


def _log1p(x: Any) -> Any:
    """Return log(1 + x). The quotient makes up for what rounding 1 + x loses."""
    x = _floats(x)
    rounded = 1 + x
    is_exact = (rounded == 1) | (rounded == np.inf)
    return np.where(is_exact, x, np.log(rounded) * (x / (rounded - 1)))


def _expm1(x: Any) -> Any:
    half = np.tanh((x := _floats(x)) / 2)
    return np.where(abs(x) < 1, 2 * half / (1 - half), np.exp(x) - 1)


def _logaddexp(x: Any, y: Any) -> Any:
    gap = np.where(x == y, 0, abs(_floats(x) - y))
    return np.maximum(x, y) + _log1p(np.exp(-gap))


def _hypot(x: Any, y: Any) -> Any:
    large, small = (_floats(choose(abs(x), abs(y))) for choose in (np.maximum, np.minimum))
    return large * np.sqrt(1 + np.square(np.where(large == small, 1, small / large)))


def _nan_to_num(x: Any, *, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(as_dtype(x.dtype)):
        return x.copy()
    most = np.nextafter(*np.array([np.inf, 0], x.dtype))
    high, low = (most if posinf is None else posinf), (-most if neginf is None else neginf)
    result = np.where(x != x, x.dtype.type(nan), x)
    result = np.where(x == np.inf, x.dtype.type(high), result)
    return np.where(x == -np.inf, x.dtype.type(low), result)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": operator.pos,
    "reciprocal": lambda x: (1 / x).astype(x.dtype),
    "exp2": lambda x: 2 ** _floats(x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "log1p": _log1p,
    "expm1": _expm1,
    "logaddexp": _logaddexp,
    "hypot": _hypot,
    "tan": lambda x: np.sin(x) / np.cos(x),
    "nan_to_num": _nan_to_num,
    "fmax": lambda x, y: np.where((y != y) | (x >= y), x, y),
    "fmin": lambda x, y: np.where((y != y) | (x <= y), x, y),
    "fabs": lambda x: abs(_floats(x)),
    "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    "isnan": lambda x: np.not_equal(x, x),
    "isinf": lambda x: abs(_floats(x)) == np.inf,
    "isfinite": lambda x: abs(_floats(x)) < np.inf,
    "logical_xor": lambda x, y: np.not_equal(as_value(x) != 0, as_value(y) != 0),
    "add.reduce": lambda a, axis=0, **options: a.sum(axis, **options),
    "maximum.reduce": lambda a, axis=0, **options: a.max(axis, **options),
    "minimum.reduce": lambda a, axis=0, **options: a.min(axis, **options),
    "add.accumulate": lambda a, axis=0: a.cumsum(axis),
    "trace": lambda a, offset=0: diagonal(a, offset).sum(),
    "vdot": lambda a, b: ravel(a) @ ravel(b),
    "vecdot": lambda a, b: np.einsum("...i,...i", a, b),
    "any": lambda a, axis=None, *, keepdims=False: (a != 0).max(axis, keepdims=keepdims),
    "all": lambda a, axis=None, *, keepdims=False: (a != 0).min(axis, keepdims=keepdims),
    "count_nonzero": lambda a, axis=None, *, keepdims=False: (a != 0).sum(axis, keepdims=keepdims),
}
FUNCTIONS.update({name: checked(function) for name, function in _COMPOSED.items()})


# Reductions and products


@traces("norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    x = x if is_float(as_dtype(x.dtype)) else x.astype(np.float64)
    is_vector = (x.ndim if axis is None else np.size(axis)) == 1
    if is_vector and ord in (1, np.inf):
        return as_value((np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims))
    if ord not in (None, 2 if is_vector else "fro"):
        cannot_trace(f"np.linalg.norm with ord={ord!r}")
    return apply("sqrt", np.square(x).sum(axis, keepdims=keepdims))


def _without_nans(a: Any, neutral: float) -> Any:
    return np.where(a != a, a.dtype.type(neutral), a) if is_float(as_dtype(a.dtype)) else a


@traces("nansum")
def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return as_value(_without_nans(a, 0).sum(axis, keepdims=keepdims))


@traces("nanmean")
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    if not is_float(as_dtype(a.dtype)):
        return as_value(a.mean(axis, keepdims=keepdims))
    wide = a.astype(np.promote_types(a.dtype, np.float32), copy=False)
    count = (a == a).sum(axis, keepdims=keepdims).astype(wide.dtype)
    return as_value(nansum(wide, axis, keepdims=keepdims) / count).astype(a.dtype, copy=False)


def _extreme_number(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    """Return the greatest or least element that is no NaN, or else NaN."""
    numbers = _without_nans(a, -np.inf if op == "max" else np.inf)
    extreme: Value = getattr(numbers, op)(axis, keepdims=keepdims)
    if numbers is a:
        return extreme
    return as_value(np.where((a == a).max(axis, keepdims=keepdims), extreme, a.dtype.type(np.nan)))


traces("nanmax")(functools.partial(_extreme_number, "max"))
traces("nanmin")(functools.partial(_extreme_number, "min"))


@traces("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    return as_value(a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims))


@traces("var")
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    squares = np.square(a - a.mean(axis, keepdims=True))
    if not ddof:
        return as_value(squares.mean(axis, keepdims=keepdims))
    total = squares.sum(axis, keepdims=keepdims)
    return as_value(total / (np.size(a) // np.size(total) - ddof))


@traces("std")
def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    return apply("sqrt", var(a, axis, ddof=ddof, keepdims=keepdims))


def _first_extreme(op: str, a: Any, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """Return where the greatest or least element first is. As in NumPy, a NaN beats any number."""
    values, along = (ravel(a), 0) if axis is None else (a, axis_of(axis, np.ndim(a)))
    size, is_extreme = shape_of(values)[along], values == getattr(values, op)(along, keepdims=True)
    if is_float(as_dtype(values.dtype)):
        is_extreme = is_extreme | (values != values)
    positions = positions_along(values, along)
    first = np.where(is_extreme, positions, size).min(along, keepdims=keepdims).astype(np.int64)
    return reshape(first, [1] * np.ndim(a)) if keepdims and axis is None else as_value(first)


traces("argmax")(functools.partial(_first_extreme, "max"))
traces("argmin")(functools.partial(_first_extreme, "min"))


@traces("cumsum")
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Value:
    a = ravel(a) if axis is None else as_value(a)
    kind = as_dtype(reduced_dtype("sum", as_dtype(a.dtype)) if dtype is None else dtype)
    wide = "float32" if kind in ("float16", "bfloat16") else kind
    terms = as_expr(a.astype(kind, copy=False).astype(wide, copy=False))
    return compute(n.CumulativeSum(terms, axis_of(axis or 0, a.ndim))).astype(kind, copy=False)


@traces("einsum")
def einsum(subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> Value:
    inputs, output = _einsum_labels(subscripts, [shape_of(each) for each in operands])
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
    sizes = dict(zip(left, shape_of(a), strict=True))
    sizes |= {x: max(size, sizes.get(x, 1)) for x, size in zip(right, shape_of(b), strict=True)}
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


@traces("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    a, b = as_value(a), as_value(b)
    ends = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    ones, others = map(np.atleast_1d, ends)
    left, right = list("abcdefgh"[: a.ndim]), list("ABCDEFGH"[: b.ndim])
    if len(ones) != len(others):
        raise refusal("np.tensordot needs as many axes of the one array as of the other.")
    for one, other in zip(ones, others, strict=True):
        right[axis_of(other, b.ndim)] = left[axis_of(one, a.ndim)]
    output = "".join(label for label in left + right if (left + right).count(label) == 1)
    return einsum(f"{''.join(left)},{''.join(right)}->{output}", a, b)


@traces("outer")
def outer(a: Any, b: Any) -> Value:
    return apply("multiply", reshape(a, -1, 1), reshape(b, 1, -1))


@traces("inner")
def inner(a: Any, b: Any) -> Value:
    a, b = as_value(a), as_value(b)
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else apply("multiply", a, b)


@traces("convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    long, short = sorted(map(as_value, (a, v)), key=np.size, reverse=True)
    overlap = short.size - 1
    widths = {"full": overlap, "same": (short.size // 2, overlap // 2), "valid": 0}
    if mode not in widths or (long.ndim, short.ndim) != (1, 1):
        raise refusal("np.convolve takes two vectors, and the mode 'full', 'same' or 'valid'.")
    return tensordot(sliding_window_view(pad(long, widths[mode]), short.size), flip(short), 1)
