"""MLIR's `arith` and `math` operations on single numbers."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from tileviz.ir.instruction_selection import ARITH, ONE_SPELLING, PREDICATES
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tracer.values import Value, apply
from tileviz.iron.errors import Partial, misuse, unsupported
from tileviz.iron.language.mlir_types import Attribute
from tileviz.iron.language.types import element_type
from tileviz.iron.language.values import TracedNumber, binary, converted, operands, typed
from tileviz.layout import is_float

Operation = Callable[..., TracedNumber]

# NumPy's name for each of MLIR's operations. Scripts may also use three that tileviz never writes.
_UNTYPED = {name.partition(".")[2]: op for op, name in ONE_SPELLING.items() if op != "where"}
_BITWISE = {name: op for name, op in _UNTYPED.items() if name.endswith("i")}
_ON_INTEGERS = {signed: op for op, (signed, _, _) in ARITH.items()} | _BITWISE
_ON_INTEGERS |= {"absi": "absolute", "divsi": "divide", "ipowi": "power"}
_AS_UNSIGNED = {unsigned: op for op, (signed, unsigned, _) in ARITH.items() if unsigned != signed}
_ON_FLOATS = {name: op for op, (_, _, name) in ARITH.items() if name}
_ON_FLOATS |= {name: op for name, op in _UNTYPED.items() if name not in _BITWISE}
# What each conversion takes and gives.
_CONVERSIONS = {
    "trunci": ("integer", "narrower integer"),
    "extsi": ("integer", "wider integer"),
    "extui": ("integer", "wider integer"),
    "truncf": ("float", "narrower float"),
    "extf": ("float", "wider float"),
    "sitofp": ("integer", "float"),
    "uitofp": ("integer", "float"),
    "fptosi": ("float", "integer"),
    "fptoui": ("float", "integer"),
}
_COMPARISONS = {signed[-2:]: op for op, (signed, _, _) in PREDICATES.items()}
CmpIPredicate = enum.Enum("CmpIPredicate", "eq ne slt sle sgt sge ult ule ugt uge")
CmpFPredicate = enum.Enum("CmpFPredicate", "OEQ OGT OGE OLT OLE ONE UEQ UGT UGE ULT ULE UNE")


def _value(number: Any) -> Value:
    if not isinstance(number, TracedNumber):
        raise misuse(f"This needs a value of the design, not {number!r}. See arith.constant.")
    return number.value


def _as_unsigned(value: Value) -> Value:
    dtype = value.type.dtype
    return value.astype(f"u{value.dtype}") if dtype.startswith("int") else value


def _kind(dtype: str) -> str:
    return "float" if is_float(dtype) else "integer"


def _bits(dtype: Any) -> int:
    return 1 if dtype == "bool" else 8 * numpy_dtype(dtype).itemsize


def _operation(name: str, op: str, kind: str) -> Operation:
    def operation(*args: Any) -> TracedNumber:
        values = operands(*args) if len(args) == 2 else (_value(*args),)
        dtype = values[0].type.dtype
        if _kind(dtype) != kind:
            raise misuse(f"{name} takes {kind}s, and this is {dtype}.")
        if name in _AS_UNSIGNED:
            return TracedNumber(converted(apply(op, *map(_as_unsigned, values)), dtype))
        return binary(op, *args) if len(args) == 2 else TracedNumber(apply(op, *values))

    return operation


def _conversion(name: str, takes: str, gives: str) -> Operation:
    def conversion(out: Any, in_: Any) -> TracedNumber:
        value, new = _value(in_), element_type(out)
        old = value.type.dtype
        width = "wider" if _bits(new) > _bits(old) else "narrower"
        results = [_kind(new)] + ([f"{width} {_kind(new)}"] if _bits(new) != _bits(old) else [])
        if _kind(old) != takes or gives not in results:
            raise misuse(f"{name} converts {takes}s to {gives}s, not {old} to {new}.")
        return TracedNumber(
            converted(_as_unsigned(value) if name in ("extui", "uitofp") else value, new)
        )

    return conversion


def _cast(out: Any, in_: Any) -> TracedNumber:
    return TracedNumber(converted(_value(in_), element_type(out)))


def index_cast(value: Any, other: Any = None, *, to: Any = "int") -> TracedNumber:
    """Convert an index, as `index_cast(value, to=type)` or `index_cast(type, value)`."""
    return _cast(to, value) if other is None else _cast(value, other)


def index_castui(out: Any, in_: Any) -> TracedNumber:
    return _cast(out, TracedNumber(_as_unsigned(_value(in_))))


def constant(value: Any, type: Any = None, index: bool | None = None) -> TracedNumber:
    """Make a constant, as `constant(value, type)` or `constant(type, value)`."""
    if isinstance(value, str):
        value, type = type, value
    if isinstance(value, Attribute):
        value, type = value.value, value.type
    usual = {bool: "bool", float: "float32"}.get(value.__class__, "int32")
    dtype = element_type("int" if index else type or getattr(value, "dtype", usual))
    return TracedNumber(typed(value, dtype, "A constant"))


class ConstantOp(Partial):
    def __new__(cls, result: Any, value: Any) -> Any:
        return constant(result, value)

    @staticmethod
    def create_index(value: int) -> TracedNumber:
        return constant(value, index=True)


def select(condition: Any, true_value: Any, false_value: Any) -> TracedNumber:
    chooser = typed(TracedNumber(_value(condition)), "bool", "The condition of a select")
    return TracedNumber(apply("where", chooser, *operands(true_value, false_value)))


def cmpi(predicate: Any, lhs: Any, rhs: Any) -> TracedNumber:
    name = getattr(predicate, "name", predicate)
    a, b = operands(lhs, rhs)
    if name.startswith("u"):
        a, b = _as_unsigned(a), _as_unsigned(b)
    return TracedNumber(apply(_comparison(name, ("", "s", "u")), a, b))


def cmpf(predicate: Any, lhs: Any, rhs: Any) -> TracedNumber:
    """Compare floats. Only NumPy's comparisons are offered: the ordered ones, but for `!=`."""
    name = getattr(predicate, "name", predicate).lower()
    return binary(_comparison(name, ("u",) if name.endswith("ne") else ("o",)), lhs, rhs)


def _comparison(predicate: str, prefixes: tuple[str, ...]) -> str:
    if predicate[:-2] not in prefixes or predicate[-2:] not in _COMPARISONS:
        raise unsupported(f"the comparison '{predicate}'")
    return _COMPARISONS[predicate[-2:]]


def unrealized_conversion_cast(outputs: Sequence[Any], inputs: Sequence[Any]) -> TracedNumber:
    """Change an integer's signedness."""
    (out,), (number,) = outputs, inputs
    if element_type(out).lstrip("u") != _value(number).type.dtype.lstrip("u"):
        raise unsupported("an unrealized_conversion_cast that changes more than the sign")
    return _cast(out, number)


_OPERATIONS = {
    **{name: _operation(name, op, "integer") for name, op in (_ON_INTEGERS | _AS_UNSIGNED).items()},
    **{name: _operation(name, op, "float") for name, op in _ON_FLOATS.items()},
    **{name: _conversion(name, *kinds) for name, kinds in _CONVERSIONS.items()},
}
_OPERATIONS |= {"cmpf": cmpf, "cmpi": cmpi, "select": select, "index_cast": index_cast}
# Each operation is also a class, such as AddIOp, whose `result` is the number.
_CLASS_NAMES = """
    AddF AddI AndI CmpF CmpI DivF DivSI DivUI ExtF ExtSI ExtUI FloorDivSI FPToSI FPToUI MaximumF
    MaxSI MaxUI MinimumF MinSI MinUI MulF MulI NegF OrI RemSI RemUI Select ShLI ShRSI ShRUI SIToFP
    SubF SubI TruncF TruncI UIToFP XOrI
"""
_OPERATIONS |= {f"{name}Op": _OPERATIONS[name.lower()] for name in _CLASS_NAMES.split()}
_OPERATIONS |= {"IndexCastOp": index_cast, "IndexCastUIOp": index_castui}
globals().update(_OPERATIONS)

__all__ = ["CmpFPredicate", "CmpIPredicate", "ConstantOp", "constant", "index_castui"]
__all__ += ["unrealized_conversion_cast", *_OPERATIONS]
