"""Index analysis: integer expressions as linear forms, and the values that they can take."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tileviz.ir.nodes import Apply, Cast, Const, Expr, For, Var
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.types import Scope, type_of

Interval = tuple[float, float]
UNBOUNDED: Interval = (-np.inf, np.inf)


class Linear(NamedTuple):
    """`constant + sum(coefficient * term)`. A term is any expression that is not itself linear."""

    constant: int
    terms: Mapping[Expr, int]

    def plus(self, other: "Linear", times: int = 1) -> "Linear":
        terms = dict(self.terms)
        for term, coefficient in other.terms.items():
            terms[term] = terms.get(term, 0) + coefficient * times
        constant = self.constant + other.constant * times
        return Linear(constant, {term: c for term, c in terms.items() if c})


ZERO = Linear(0, {})


def linear(expr: Expr, scope: Scope | None = None) -> Linear:
    """With a scope, sums of fixed-width integers stay whole terms, because they can wrap."""
    match expr:
        case Const(value=int(value)):
            return Linear(value, {})
        case Apply() if scope is not None and type_of(expr, scope).dtype != "int":
            pass
        case Apply("add" | "subtract" as op, (left, right)):
            return linear(left, scope).plus(linear(right, scope), 1 if op == "add" else -1)
        case Apply("negative", (value,)):
            return ZERO.plus(linear(value, scope), -1)
        case Apply("multiply", (left, right)):
            factor, other = sorted(
                (linear(left, scope), linear(right, scope)), key=lambda form: len(form.terms)
            )
            if not factor.terms:
                return ZERO.plus(other, factor.constant)
    return Linear(0, {expr: 1})


def steps(loop: For) -> range | None:
    """The values of a loop's variable, when its bounds are constants."""
    match loop.start, loop.stop:
        case Const(value=int(start)), Const(value=int(stop)):
            return range(start, stop, loop.step)
    return None


def expression(form: Linear) -> Expr:
    """The plainest expression with this value."""
    total: Expr | None = None
    for term, factor in (*form.terms.items(), (Const(1), form.constant)):
        shown = factor if total is None else abs(factor)
        part = term if shown == 1 else Apply("multiply", (term, Const(shown)))
        part = Const(shown) if term == Const(1) else part
        if factor:
            total = (
                part if total is None else Apply("add" if factor > 0 else "subtract", (total, part))
            )
    return total or Const(0)


def loop_interval(loop: For, scope: Scope, known: Mapping[int, Interval]) -> Interval:
    if values := steps(loop):
        return min(values[0], values[-1]), max(values[0], values[-1])
    start, stop = interval(loop.start, scope, known), interval(loop.stop, scope, known)
    return (start[0], stop[1] - 1) if loop.step > 0 else (stop[0] + 1, start[1])


def interval(expr: Expr, scope: Scope, known: Mapping[int, Interval]) -> Interval:
    """Bounds on an integer expression. `known` has those of the variables that have any."""
    dtype = type_of(expr, scope).dtype
    if "int" not in dtype:
        return (0, 1) if dtype == "bool" else UNBOUNDED
    limits = np.iinfo(numpy_dtype(dtype))
    low, high = _unwrapped(expr, scope, known)
    return (low, high) if limits.min <= low and high <= limits.max else (limits.min, limits.max)


def _unwrapped(expr: Expr, scope: Scope, known: Mapping[int, Interval]) -> Interval:
    match expr:
        case Const():
            return expr.number, expr.number
        case Var():
            return known.get(expr.id, UNBOUNDED)
        case Cast():
            return interval(expr.value, scope, known)
        case Apply(op, (left, right)):
            (a, b), (c, d) = interval(left, scope, known), interval(right, scope, known)
            # An operand that does not fit the result's type wraps before the operation.
            limits = np.iinfo(numpy_dtype(type_of(expr, scope).dtype))
            if limits.min <= min(a, c) and max(b, d) <= limits.max:
                return _combine(op, a, b, c, d)
    return UNBOUNDED


def _combine(op: str, a: float, b: float, c: float, d: float) -> Interval:
    match op:
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "multiply":
            corners = (a * c, a * d, b * c, b * d)
            return min(corners), max(corners)
        case "floor_divide" if c == d > 0:
            return a // c, b // c
        case "remainder" | "fmod" if c > 0 and (op == "remainder" or a >= 0):
            return 0, d - 1
        case "bitwise_and" if c >= 0:
            return 0, d
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
    return UNBOUNDED


def is_injective(dimensions: list[tuple[int, int]]) -> bool:
    """Whether (size, stride) dimensions surely visit no element twice."""
    reach = 0
    for size, stride in sorted(dimensions, key=lambda dimension: abs(dimension[1])):
        if size > 1 and abs(stride) <= reach:
            return False
        reach += (size - 1) * abs(stride)
    return True
