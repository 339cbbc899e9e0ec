"""Index analysis: integer expressions as linear forms, and the values that they can take."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tileviz.ir.nodes import Apply, Cast, Const, Expr, For, Scalar, Var
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.types import Scope, type_of

Interval = tuple[float, float]
UNBOUNDED: Interval = (-np.inf, np.inf)
# Operations that say something of both operands when they hold, and when they fail.
_BOTH = {True: ("logical_and", "bitwise_and"), False: ("logical_or", "bitwise_or")}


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
    """Return an integer expression as a linear form.

    With a scope, sums of fixed-width integers stay whole terms, because they can wrap.
    """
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
    """Return the values of a loop's variable, or None unless its bounds are constants."""
    match loop.start, loop.stop:
        case Const(value=int(start)), Const(value=int(stop)):
            return range(start, stop, loop.step)
    return None


def expression(form: Linear) -> Expr:
    """Return the plainest expression with the value of a linear form."""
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
    """Return bounds on an integer expression. `known` has those of the variables that have any."""
    dtype, bounds = type_of(expr, scope).dtype, UNBOUNDED
    match expr if "int" in dtype else None:
        case Const() as const:
            bounds = const.number, const.number
        case Var(id):
            bounds = known.get(id, UNBOUNDED)
        case Cast(value):
            bounds = interval(value, scope, known)
        case Apply(op, args):
            return result_interval(op, [interval(arg, scope, known) for arg in args], dtype)
    return wrapped(bounds, dtype)


@cache
def type_interval(dtype: Scalar) -> Interval:
    """Return the least and the greatest value of a type. Floats are unbounded."""
    if "int" not in dtype:
        return (0, 1) if dtype == "bool" else UNBOUNDED
    limits = np.iinfo(numpy_dtype(dtype))
    return limits.min, limits.max


def wrapped(bounds: Interval, dtype: Scalar) -> Interval:
    """Return bounds on a value once it is converted to `dtype`, in which it may wrap."""
    least, most = type_interval(dtype)
    return bounds if "int" in dtype and least <= bounds[0] and bounds[1] <= most else (least, most)


def result_interval(op: str, operands: Sequence[Interval], dtype: Scalar) -> Interval:
    """Return bounds on an operation's result, which has `dtype`, from those on its operands."""
    # An operand that does not fit the result's type wraps before the operation.
    if "int" in dtype and all(wrapped(operand, dtype) == operand for operand in operands):
        return wrapped(_combine(op, operands), dtype)
    return type_interval(dtype)


def _combine(op: str, operands: Sequence[Interval]) -> Interval:
    (a, b), (c, d) = operands[0], operands[-1]
    match op:
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "negative":
            return -b, -a
        case "absolute":
            return 0, max(-a, b)
        case "multiply":
            corners = (a * c, a * d, b * c, b * d)
            return min(corners), max(corners)
        case "floor_divide" if c == d > 0:
            return a // c, b // c
        case "floor_divide":
            return -max(-a, b), max(-a, b)
        case "right_shift":
            return min(a, 0), max(b, 0)
        case "remainder" | "fmod" if c > 0 and (op == "remainder" or a >= 0):
            return 0, d - 1
        case "remainder" | "fmod":
            largest = max(-c, d, 1) - 1
            return -largest, largest
        case "bitwise_and" if c >= 0:
            return 0, d
        case "maximum":
            return max(a, c), max(b, d)
        case "minimum":
            return min(a, c), min(b, d)
        case "where":
            return min(operands[1][0], c), max(operands[1][1], d)
    return UNBOUNDED


def interval_given(
    index: Expr, conditions: Iterable[Expr], scope: Scope, bounds: Callable[[Expr], Interval]
) -> Interval:
    """Return bounds on `index` where `conditions` hold. `bounds` gives those that hold anywhere."""
    form, (low, high) = linear(index, scope), bounds(index)
    for condition in conditions:
        for slack in slacks(condition, scope, holds=True):
            low = max(low, bounds(expression(form.plus(slack, -1)))[0])
            high = min(high, bounds(expression(form.plus(slack)))[1])
    return low, high


def slacks(condition: Expr, scope: Scope, *, holds: bool) -> Iterator[Linear]:
    """Yield sums of indices that are 0 or more wherever the condition `holds`, or else fails."""
    match condition:
        case Apply("logical_not" | "invert", (inner,)) if type_of(inner, scope).dtype == "bool":
            yield from slacks(inner, scope, holds=not holds)
        case Apply(op, parts) if op in _BOTH[holds]:
            for part in parts:
                yield from slacks(part, scope, holds=holds)
        case Apply("less" | "less_equal" | "greater" | "greater_equal" as op, sides):
            if all(type_of(side, scope).dtype == "int" for side in sides):
                small, large = sides if op.startswith("less") == holds else sides[::-1]
                gap = linear(large, scope).plus(linear(small, scope), -1)
                yield gap.plus(Linear(int(op.endswith("equal") != holds), {}), -1)


def bounds_of(loop: For) -> list[Expr]:
    """Return the conditions that hold of a loop's variable, if its bounds are not constants."""
    index = Var(loop.var)
    if steps(loop) is not None:
        return []
    first, last = ("greater_equal", "less") if loop.step > 0 else ("less_equal", "greater")
    found: list[Expr] = [Apply(first, (index, loop.start)), Apply(last, (index, loop.stop))]
    if abs(loop.step) > 1:
        spare = Apply("remainder", (Apply("subtract", (index, loop.start)), Const(loop.step)))
        found.append(Apply("equal", (spare, Const(0))))
    return found


def is_injective(dimensions: list[tuple[int, int]]) -> bool:
    """Return whether (size, stride) dimensions surely visit no element twice."""
    reach = 0
    for size, stride in sorted(dimensions, key=lambda dimension: abs(dimension[1])):
        if size > 1 and abs(stride) <= reach:
            return False
        reach += (size - 1) * abs(stride)
    return True
