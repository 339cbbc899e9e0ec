"""Constant folding, and the neutral element of each reduction."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileviz.ir.nodes import Apply, Const, Scalar
from tileviz.ir.ops import cast, numpy_dtype, signature
from tileviz.ir.walk import map_operands
from tileviz.layout import is_float


def const_of(number: object, dtype: Scalar) -> Const:
    """Return a number as a constant of `dtype`. Integers wrap, and floats round."""
    with np.errstate(all="ignore"):
        value = cast(number, numpy_dtype(dtype)).item()
    return Const(repr(value) if isinstance(value, float) else int(value), dtype)


def fold_cast(const: Const, dtype: Scalar) -> Const:
    """Return a constant converted to `dtype`."""
    return const_of(cast(const.number, numpy_dtype(const.dtype)), dtype)


def fold_apply(op: str, args: Sequence[Const], dtype: Scalar) -> Const:
    """Return `np.op(*args)` as a constant of `dtype`. The operands already have their types."""
    with np.errstate(all="ignore"):
        values = (cast(arg.number, numpy_dtype(arg.dtype)) for arg in args)
        return const_of(getattr(np, op)(*values), dtype)


def folded(node: Any) -> Any:
    """Return a node with each operation on constants replaced by its result."""
    node = map_operands(node, folded)
    if not (isinstance(node, Apply) and all(isinstance(arg, Const) for arg in node.args)):
        return node
    args: Any = node.args
    dtypes, dtype = signature(node.op, tuple(arg.dtype for arg in args))
    return fold_apply(node.op, [*map(const_of, (arg.number for arg in args), dtypes)], dtype)


def neutral_element(op: str, dtype: Scalar) -> Const:
    """Return the value that `add`, `maximum` or `minimum` leaves every other unchanged by.

    For a sum of floats it is -0.0, because -0.0 + 0.0 is 0.0.
    """
    if is_float(dtype):
        return const_of({"add": -0.0, "maximum": -math.inf, "minimum": math.inf}[op], dtype)
    if op == "add" or dtype == "bool":
        return const_of(op == "minimum", dtype)
    limits = np.iinfo(numpy_dtype(dtype))
    return const_of(limits.max if op == "minimum" else limits.min, dtype)
