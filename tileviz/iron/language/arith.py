"""MLIR's `arith` and `math` operations on single numbers."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from tileviz.ir.values import Value, apply
from tileviz.iron.faults import misuse, unsupported
from tileviz.iron.language.types import element_type
from tileviz.iron.language.values import Number, binary, converted, operands, typed

_SIGNED = {
    "add": ("addi", "addf"),
    "subtract": ("subi", "subf"),
    "multiply": ("muli", "mulf"),
    "divide": ("divsi", "divf"),
    "floor_divide": ("floordivsi",),
    "fmod": ("remsi", "remf"),
    "maximum": ("maxsi", "maximumf"),
    "minimum": ("minsi", "minimumf"),
    "bitwise_and": ("andi",),
    "bitwise_or": ("ori",),
    "bitwise_xor": ("xori",),
    "left_shift": ("shli",),
    "right_shift": ("shrsi",),
    "power": ("powf", "ipowi"),
}
_UNSIGNED = {
    "divui": "floor_divide",
    "remui": "fmod",
    "maxui": "maximum",
    "minui": "minimum",
    "shrui": "right_shift",
}
_UNARY = {
    "negf": "negative",
    "absf": "absolute",
    "absi": "absolute",
    "roundeven": "rint",
    **{name: name for name in ("exp", "log", "tanh", "sqrt", "sin", "cos", "floor", "ceil")},
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
CmpIPredicate = enum.Enum("CmpIPredicate", "eq ne slt sle sgt sge ult ule ugt uge")
CmpFPredicate = enum.Enum("CmpFPredicate", "OEQ OGT OGE OLT OLE ONE UEQ UGT UGE ULT ULE UNE")
_CASTS = ("trunci", "extsi", "truncf", "extf", "sitofp", "fptosi", "fptoui")


def _value(number: Any) -> Value:
    if not isinstance(number, Number):
        raise misuse(f"This needs a value of the design, not {number!r}. See arith.constant.")
    return number.value


def _as_unsigned(value: Value) -> Value:
    dtype = value.type.dtype
    return value.astype(f"u{value.dtype}") if dtype.startswith("int") else value


def _signed(op: str) -> Callable[[Any, Any], Number]:
    return lambda lhs, rhs: binary(op, lhs, rhs)


def _unsigned(op: str) -> Callable[[Any, Any], Number]:
    def operation(lhs: Any, rhs: Any) -> Number:
        a, b = operands(lhs, rhs)
        return Number(converted(apply(op, _as_unsigned(a), _as_unsigned(b)), a.type.dtype))

    return operation


def _unary(op: str) -> Callable[[Any], Number]:
    return lambda operand: Number(apply(op, _value(operand)))


def _cast(out: Any, in_: Any) -> Number:
    return Number(converted(_value(in_), element_type(out)))


def extui(out: Any, in_: Any) -> Number:
    return _cast(out, Number(_as_unsigned(_value(in_))))


def index_cast(value: Any, other: Any = None, *, to: Any = "int") -> Number:
    """`index_cast(value, to=type)`, or the dialect's own `index_cast(type, value)`."""
    return _cast(to, value) if other is None else _cast(value, other)


def constant(value: Any, type: Any = None, index: bool | None = None) -> Number:
    """`constant(value, type)`, or the dialect's own `constant(type, value)`."""
    if isinstance(value, str):
        value, type = type, value
    usual = (
        "bool" if isinstance(value, bool) else "float32" if isinstance(value, float) else "int32"
    )
    dtype = element_type("int" if index else type or getattr(value, "dtype", usual))
    return Number(typed(value, dtype, "A constant"))


def select(condition: Any, true_value: Any, false_value: Any) -> Number:
    return Number(apply("where", _value(condition), *operands(true_value, false_value)))


def cmpi(predicate: Any, lhs: Any, rhs: Any) -> Number:
    name = getattr(predicate, "name", predicate)
    a, b = operands(lhs, rhs)
    if name.startswith("u"):
        a, b = _as_unsigned(a), _as_unsigned(b)
    return Number(apply(_comparison(name, ("", "s", "u")), a, b))


def cmpf(predicate: Any, lhs: Any, rhs: Any) -> Number:
    """NumPy's comparisons are the ordered ones, but for `!=`."""
    name = getattr(predicate, "name", predicate).lower()
    return binary(_comparison(name, ("u",) if name.endswith("ne") else ("o",)), lhs, rhs)


def _comparison(predicate: str, prefixes: tuple[str, ...]) -> str:
    if predicate[:-2] not in prefixes or predicate[-2:] not in _COMPARISONS:
        raise unsupported(f"the comparison '{predicate}'")
    return _COMPARISONS[predicate[-2:]]


def unrealized_conversion_cast(outputs: Sequence[Any], inputs: Sequence[Any]) -> Number:
    """Changes an integer's signedness."""
    (out,), (number,) = outputs, inputs
    if element_type(out).lstrip("u") != _value(number).type.dtype.lstrip("u"):
        raise unsupported("an unrealized_conversion_cast that changes more than the sign")
    return _cast(out, number)


_OPERATIONS = {
    **{name: _signed(op) for op, names in _SIGNED.items() for name in names},
    **{name: _unsigned(op) for name, op in _UNSIGNED.items()},
    **{name: _unary(op) for name, op in _UNARY.items()},
    **dict.fromkeys(_CASTS, _cast),
    "uitofp": extui,
}
globals().update(_OPERATIONS)

__all__ = ["cmpf", "cmpi", "constant", "extui", "index_cast", "select"]
__all__ += ["CmpFPredicate", "CmpIPredicate", "unrealized_conversion_cast"]
__all__ += _OPERATIONS
