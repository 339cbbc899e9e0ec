"""Lists the elements that an access touches, point by point, where no formula says enough."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tileviz.compiler.accesses import Access, Grid
from tileviz.ir import nodes as n
from tileviz.ir.evaluate import value_of
from tileviz.ir.indexing import Interval, Linear, expression, linear, steps
from tileviz.ir.types import Scope, type_of
from tileviz.ir.walk import variables
from tileviz.layout import Array

MOST_POINTS = 2**22
_FARTHEST = 2**60
# Operations that say something of both operands when they hold, and when they fail.
_BOTH = {True: ("logical_and", "bitwise_and"), False: ("logical_or", "bitwise_or")}


def points(
    grid: Grid, access: Access, wanted: Sequence[n.Expr], limits: Mapping[int, int] | None = None
) -> list[Array] | None:
    """The values of `wanted` wherever the access may happen. None if there are too many to list.

    Conditions that depend on data are taken to hold. `limits` cuts the middle out of loops.
    """
    facts = grid.typed.facts
    conditions = [guard for guard in _guards(access) if not facts.reads_memory(guard)]
    used = dict.fromkeys(var for expr in (*wanted, *conditions) for var in variables(expr))
    fixed = {loop.var: steps(loop) for loop in access.loops}
    ranges = {}
    for var in used:
        low, high = facts.ranges[var]
        values = fixed.get(var) or range(int(max(low, -_FARTHEST)), int(min(high, _FARTHEST)) + 1)
        ranges[var] = _ends(values, (limits or {}).get(var))
    if math.prod(map(len, ranges.values())) > MOST_POINTS:
        return None
    mesh: dict[Any, Any] = dict(zip(ranges, np.ix_(*map(np.array, ranges.values())), strict=True))
    happens = np.ones(tuple(map(len, ranges.values())), bool)
    with np.errstate(all="ignore"):
        for condition in conditions:
            happens &= np.asarray(value_of(condition, facts.scope, mesh), bool)
        return [
            np.broadcast_to(value_of(e, facts.scope, mesh), happens.shape)[happens] for e in wanted
        ]


def _guards(access: Access) -> list[n.Expr]:
    """All that holds where the access happens: its conditions, and the bounds of its loops."""
    return [*access.conditions, *(bound for loop in access.loops for bound in bounds_of(loop))]


def _ends(values: range, most: int | None) -> Sequence[int]:
    if most is None or len(values) <= most:
        return values
    return [*values[: most - most // 2], *values[len(values) - most // 2 :]]


def guarded_interval(grid: Grid, access: Access, index: n.Expr) -> Interval:
    """What the comparisons around an access prove of one of its indices, without listing it."""
    facts = grid.typed.facts
    form, (low, high) = linear(index, facts.scope), facts.interval(index)
    for condition in _guards(access):
        for slack in _slacks(condition, facts.scope, holds=True):
            low = max(low, facts.interval(expression(form.plus(slack, -1)))[0])
            high = min(high, facts.interval(expression(form.plus(slack)))[1])
    return low, high


def _slacks(condition: n.Expr, scope: Scope, *, holds: bool) -> Iterator[Linear]:
    """Sums of indices that are 0 or more wherever the condition `holds`, or else fails."""
    match condition:
        case n.Apply("logical_not" | "invert", (inner,)) if type_of(inner, scope).dtype == "bool":
            yield from _slacks(inner, scope, holds=not holds)
        case n.Apply(op, parts) if op in _BOTH[holds]:
            for part in parts:
                yield from _slacks(part, scope, holds=holds)
        case n.Apply("less" | "less_equal" | "greater" | "greater_equal" as op, sides):
            if all(type_of(side, scope).dtype == "int" for side in sides):
                small, large = sides if op.startswith("less") == holds else sides[::-1]
                gap = linear(large, scope).plus(linear(small, scope), -1)
                yield gap.plus(Linear(int(op.endswith("equal") != holds), {}), -1)


def bounds_of(loop: n.For) -> list[n.Expr]:
    """What holds of a loop's variable, when its bounds are not constants."""
    index = n.Var(loop.var)
    if steps(loop) is not None:
        return []
    first, last = ("greater_equal", "less") if loop.step > 0 else ("less_equal", "greater")
    found: list[n.Expr] = [n.Apply(first, (index, loop.start)), n.Apply(last, (index, loop.stop))]
    if abs(loop.step) > 1:
        spare = n.Apply("remainder", (n.Apply("subtract", (index, loop.start)), n.Const(loop.step)))
        found.append(n.Apply("equal", (spare, n.Const(0))))
    return found
