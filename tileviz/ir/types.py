"""The shape and element type of every expression, given those of a Program's parameters."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.arrays import rearranged_shape
from tileviz.ir.nodes import Apply, Cast, Const, Expr, Reduce, Ref, Scalar, Slice, Var
from tileviz.ir.ops import OPS, numpy_dtype, reduced_dtype, signature
from tileviz.ir.walk import operands
from tileviz.layout import ArrayType


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: Scalar

    @classmethod
    def of(cls, array: ArrayType) -> "Type":
        return cls(array.shape, array.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


INDEX = Type((), "int")
# Parameters by name; variables and acquired objects by number.
Scope = Mapping[str | int, Type]


class IllTyped(Exception):
    """An expression that has no meaning. The text is for the user."""


def type_of(expr: Expr, scope: Scope) -> Type:
    match expr:
        case Const():
            _require_fit(expr, expr.dtype)
            return Type((), expr.dtype)
        case Var():
            return _lookup(expr.id, scope)
        case Ref():
            return _ref_type(expr, scope)
        case Cast():
            value = type_of(expr.value, scope)
            if "bfp16" in (value.dtype, expr.dtype):
                raise IllTyped("Block floats can be moved, but not converted.")
            return Type(value.shape, expr.dtype)
        case Reduce():
            shape, dtype = type_of(expr.value, scope)
            kept = tuple(size for axis, size in enumerate(shape) if axis not in expr.axes)
            if len(kept) + len(expr.axes) != len(shape) or dtype == "bfp16":
                raise IllTyped(f"Cannot {expr.op} {dtype} of shape {shape} over axes {expr.axes}.")
            return Type(kept, reduced_dtype(expr.op, dtype))
        case Apply():
            return _apply_type(expr, scope)
        case n.Table():
            if len(expr.data) != ArrayType(expr.shape, expr.dtype).nbytes:
                raise IllTyped(f"A table of shape {expr.shape} has the wrong number of values.")
            return Type(expr.shape, expr.dtype)
        case n.Arange():
            return Type((expr.size,), expr.dtype)
    return _array_type(expr, *(type_of(operand, scope) for operand in operands(expr)))


def require_integer(expr: Expr, scope: Scope, what: str) -> None:
    shape, dtype = type_of(expr, scope)
    if shape or "int" not in dtype:
        remedy = " In place of a mask, use np.where." if shape and dtype == "bool" else ""
        raise IllTyped(f"{what} must be one whole number, not {dtype} of shape {shape}.{remedy}")


def require_storable(target: Ref, value: Expr, scope: Scope) -> None:
    into, given = type_of(target, scope), type_of(value, scope)
    _require_fit(value, into.dtype)
    if _broadcast(into.shape, given.shape) != into.shape:
        raise IllTyped(f"A value of shape {given.shape} does not fit in shape {into.shape}.")
    if (into.dtype == "bfp16") != (given.dtype == "bfp16"):
        raise IllTyped(f"Cannot store {given.dtype} as {into.dtype}.")


def _lookup(name: str | int, scope: Scope) -> Type:
    if name in scope:
        return scope[name]
    if isinstance(name, str):
        raise IllTyped(f"'{name}' is not a buffer of this program.")
    raise IllTyped(
        "This uses a value from inside a loop or condition that has ended. "
        "Store it in a buffer there, and read the buffer here."
    )


def _ref_type(ref: Ref, scope: Scope) -> Type:
    shape, dtype = _lookup(ref.base, scope)
    if len(ref.index) > len(shape):
        raise IllTyped(f"{len(ref.index)} indices are too many for shape {shape}.")
    kept = []
    for index, extent in zip(ref.index, shape, strict=False):
        require_integer(index.start if isinstance(index, Slice) else index, scope, "An index")
        if isinstance(index, Slice):
            kept.append(index.size or extent)
    return Type((*kept, *shape[len(ref.index) :]), dtype)


def _apply_type(expr: Apply, scope: Scope) -> Type:
    if expr.op not in OPS or OPS[expr.op].arity != len(expr.args):
        raise IllTyped(f"There is no operation '{expr.op}' on {len(expr.args)} operands.")
    shapes, dtypes = zip(*(type_of(arg, scope) for arg in expr.args), strict=True)
    try:
        taken, result = signature(expr.op, dtypes)
    except TypeError:
        raise IllTyped(f"np.{expr.op} is not defined for {' and '.join(dtypes)}.") from None
    for arg, dtype in zip(expr.args, taken, strict=True):
        _require_fit(arg, dtype)
    if expr.op != "matmul":
        return Type(_broadcast(*shapes), result)
    left, right = shapes
    if not (left and right and left[-1] == right[-2:][0]):
        raise IllTyped(f"Cannot multiply matrices of shapes {left} and {right}.")
    return Type(_broadcast(left[:-2], right[:-2]) + left[-2:-1] + right[-2:][1:], result)


def _array_type(
    expr: n.Rearrange | n.Concatenate | n.Take | n.CumulativeSum, first: Type, *rest: Type
) -> Type:
    shape, dtype = first
    if isinstance(expr, n.Rearrange):
        try:
            return Type(rearranged_shape(expr, shape), dtype)
        except (ValueError, IndexError, AttributeError) as problem:
            raise IllTyped(f"Cannot {expr.op} an array of shape {shape}: {problem}.") from None
    if expr.axis not in range(len(shape)):
        raise IllTyped(f"A value of shape {shape} has no axis {expr.axis}.")
    before, middle, after = shape[: expr.axis], shape[expr.axis :][:1], shape[expr.axis + 1 :]
    if isinstance(expr, n.Take):
        if "int" not in rest[0].dtype:
            remedy = " In place of a mask, use np.where." if rest[0].dtype == "bool" else ""
            raise IllTyped(f"Indices must be whole numbers, not {rest[0].dtype}.{remedy}")
        return Type(before + rest[0].shape + after, dtype)
    for other in rest:
        length = other.shape[expr.axis :][:1]
        if not length or other != (before + length + after, dtype):
            raise IllTyped(f"Cannot join shapes {shape} and {other.shape} on axis {expr.axis}.")
        middle = (middle[0] + length[0],)
    return Type(before + middle + after, dtype)


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes) if any(shapes) else ()
    except ValueError:
        raise IllTyped(f"Shapes {' and '.join(map(str, shapes))} do not match.") from None


def _require_fit(expr: Expr, dtype: Scalar) -> None:
    if isinstance(expr, Const) and "int" in dtype:
        limits = np.iinfo(numpy_dtype(dtype))
        if not limits.min <= expr.number <= limits.max:
            raise IllTyped(
                f"{expr.number} does not fit in {dtype}. Widen the other value with .astype()."
            )
