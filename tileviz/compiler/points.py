"""Lists the elements that an access touches, point by point, where no formula says enough."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tileviz.compiler.accesses import Access, Grid
from tileviz.ir import nodes as n
from tileviz.ir.evaluate import value_of
from tileviz.ir.indexing import steps
from tileviz.ir.walk import variables
from tileviz.layout import Array

MOST_POINTS = 2**22


def points(
    grid: Grid, access: Access, wanted: Sequence[n.Expr], limits: Mapping[int, int] | None = None
) -> list[Array] | None:
    """The values of `wanted` wherever the access may happen. None if there are too many to list.

    Conditions that depend on data are taken to hold. `limits` shortens loops.
    """
    facts = grid.typed.facts
    conditions = [*access.conditions, *(c for loop in access.loops for c in bounds_of(loop))]
    conditions = [condition for condition in conditions if not facts.reads_memory(condition)]
    used = dict.fromkeys(var for expr in (*wanted, *conditions) for var in variables(expr))
    fixed = {loop.var: steps(loop) for loop in access.loops}
    ranges = {}
    for var in used:
        low, high = facts.ranges[var]
        values = fixed.get(var) or range(int(low), min(int(high), int(low) + MOST_POINTS) + 1)
        ranges[var] = values[: (limits or {}).get(var)]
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
