"""Prints the types and the scalar expressions of a Program as C++."""

import math
from collections.abc import Callable, Iterable

from tileviz.findings import unsupported
from tileviz.ir import nodes as n
from tileviz.ir.affine import type_interval
from tileviz.ir.ops import COMPARISONS, OPS
from tileviz.ir.types import Scope, type_of
from tileviz.layout import is_float

INDENT = "  "

_TYPES = {"int": "int", "bool": "bool", "float32": "float", "float64": "double"}
_SAME = ("add", "subtract", "multiply", "divide", "bitwise_and", "bitwise_or", "bitwise_xor")
_FORMS = {
    **{op: f"{{0}} {OPS[op].symbol} {{1}}" for op in (*COMPARISONS, *_SAME)},
    "left_shift": "{0} << {1}",
    "right_shift": "{0} >> {1}",
    "negative": "-{0}",
    "where": "{0} ? {1} : {2}",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{1} < {0} ? {1} : {0}",
    # A divisor of 0, which padding has, gives 0 as in NumPy.
    "fmod": "{1} ? {0} % {1} : 0",
    "floor_divide": "{1} ? {0} / {1} - ({0} % {1} != 0 && ({0} < 0) != ({1} < 0)) : 0",
}
_FLOAT_FORMS = _FORMS | {
    "maximum": "{0} < {1} || {1} != {1} ? {1} : {0}",
    "minimum": "{1} < {0} || {1} != {1} ? {1} : {0}",
    "absolute": "{0} < 0 ? -{0} : {0}",
    "fmod": "__builtin_fmod({0}, {1})",
}
_INDEX_FORMS = _FORMS | {"floor_divide": "{0} / {1}", "fmod": "{0} % {1}"}  # none is negative
_NARROW = ("int8", "uint8", "int16", "uint16", "bfloat16")  # C++ computes in a wider type


def cpp_type(dtype: str) -> str:
    if dtype == "float16":
        raise unsupported(
            "A kernel in C++ cannot have float16. Write its arithmetic in the worker."
        )
    return _TYPES.get(dtype, f"{dtype}_t" if "int" in dtype else dtype)


def cpp_constant(const: n.Const) -> str:
    number, dtype = const.number, const.dtype
    if not is_float(dtype):
        is_least = number < 0 and number == type_interval(dtype)[0]
        text = f"{number + 1} - 1" if is_least else f"{number}{'u' if number >= 2**63 else ''}"
        return text if dtype == "int" else f"{cpp_type(dtype)}({text})"
    suffix = "" if dtype == "float64" else "f"
    text = repr(float(number)) + suffix
    if not math.isfinite(number):
        text = text.replace(f"inf{suffix}", f"__builtin_inf{suffix}()")
        text = text.replace(f"nan{suffix}", f'__builtin_nan{suffix}("")')
    return f"bfloat16({text})" if dtype == "bfloat16" else text


def cpp_expression(expr: n.Expr, scope: Scope, leaf: Callable[[n.Var | n.Ref], str]) -> str:
    """Return an expression in scalar form. `leaf` spells its variables and loads."""

    def operand(part: n.Expr) -> str:
        text, own = cpp_expression(part, scope, leaf), type_of(part, scope).dtype
        if isinstance(part, n.Apply) and own in _NARROW:
            return f"{cpp_type(own)}({text})"
        return f"({text})" if isinstance(part, n.Apply) or text.startswith("-") else text

    match expr:
        case n.Const():
            return cpp_constant(expr)
        case n.Var() | n.Ref():
            return leaf(expr)
        case n.Cast():
            return f"{cpp_type(expr.dtype)}({operand(expr.value)})"
    assert isinstance(expr, n.Apply)
    dtype = type_of(expr.args[-1], scope).dtype
    forms = _FLOAT_FORMS if is_float(dtype) else _INDEX_FORMS if dtype == "int" else _FORMS
    if expr.op not in forms:
        raise unsupported(f"A kernel in C++ cannot have np.{expr.op} of {dtype}.")
    return forms[expr.op].format(*map(operand, expr.args))


def braced(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(INDENT + line for line in body), "}"]
