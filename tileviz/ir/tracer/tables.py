"""The NumPy arrays that a traced function computes with, as constants of its Program.

An array that follows a simple rule becomes that rule, which takes neither memory nor traffic.
"""

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.constants import const_of
from tileviz.layout import Array, Shape, as_dtype


def constant_array(array: Array) -> n.Expr:
    """Return an expression for an array. It holds no copy of what an axis only repeats."""
    bits = array.view(f"u{array.itemsize}")  # so that NaN equals itself, and -0.0 is not 0.0
    for axis in range(array.ndim):
        first = bits[(*[slice(None)] * axis, slice(1))]
        bits = first if (bits == first).all() else bits
    values = np.array(bits).squeeze().view(array.dtype)
    expr = _rule(values) or n.Table(values.shape, as_dtype(array.dtype), values.tobytes())
    if values.shape != array.shape and values.shape:
        expr = _reshaped(expr, bits.shape)
    return expr if bits.shape == array.shape and values.shape else _broadcast(expr, array.shape)


def _rule(values: Array) -> n.Expr | None:
    """Return an array that is one number, evenly spaced, or a triangular mask, or else None."""
    dtype = as_dtype(values.dtype)
    if not values.shape:
        return const_of(values[()], dtype)
    if values.ndim == 1 and dtype != "bool" and np.abs(values.astype(float)).max() < 2**30:
        start, step = int(values[0]), int(values[1]) - int(values[0])
        if (start + step * np.arange(len(values))).astype(dtype).tobytes() == values.tobytes():
            return _spaced(start, step, len(values), dtype)
    if values.ndim == 2:
        (rows, columns), bits = values.shape, values.view(f"u{values.itemsize}")
        lower, upper = bits[-1, 0], bits[0, -1]
        diagonal = int((bits[:, 0] == lower).sum() + (bits[0, 1:] == lower).sum()) - rows
        if (bits == np.where(np.tri(rows, columns, diagonal, np.bool_), lower, upper)).all():
            row = _reshaped(_spaced(diagonal, 1, rows, "int32"), (rows, 1))
            is_lower = n.Apply("greater_equal", (row, n.Arange(columns, "int32")))
            sides = (const_of(values[corner], dtype) for corner in ((-1, 0), (0, -1)))
            return is_lower if dtype == "bool" and lower else n.Apply("where", (is_lower, *sides))
    return None


def _spaced(start: int, step: int, count: int, dtype: n.Scalar) -> n.Expr:
    expr: n.Expr = n.Arange(count, "int32")
    expr = expr if step == 1 else n.Apply("multiply", (expr, n.Const(step)))
    expr = n.Apply("add", (expr, n.Const(start))) if start else expr
    return expr if dtype == "int32" else n.Cast(expr, dtype)


def _reshaped(expr: n.Expr, shape: Shape) -> n.Expr:
    return n.Rearrange("reshape", expr, shape)


def _broadcast(expr: n.Expr, shape: Shape) -> n.Expr:
    return n.Rearrange("broadcast_to", expr, shape)
