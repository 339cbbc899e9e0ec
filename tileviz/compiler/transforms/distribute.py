"""Deals the groups out to the cores, in turn.

for I in tv.grid(10):      →     for core in tv.grid(4):
                                     for group in tv.range(core, 10, 4):
"""

import math

from msgspec.structs import replace

from tileviz.compiler.nests import Typed, apply, counting, extent, peel, substituted, wrap
from tileviz.compiler.schedule import LoopSchedule
from tileviz.findings import plural
from tileviz.ir import nodes as n


def distribute(typed: Typed, schedule: LoopSchedule) -> Typed:
    tiling, cores = schedule.tiling, schedule.cores
    groups, body = peel(typed.body, tiling.rank)
    fresh, source = typed.fresh_variables(), groups[0].source
    core, number = next(fresh), n.Var(next(fresh))
    ordered = [groups[axis] for axis in schedule.order]
    indices: list[n.Stmt] = []
    values: dict[int, n.Expr] = {}
    for at, loop in enumerate(ordered):
        slower = math.prod(map(extent, ordered[:at]))
        faster = math.prod(map(extent, ordered[at + 1 :]))
        value: n.Expr = apply("floor_divide", number, faster) if faster > 1 else number
        value = apply("remainder", value, extent(loop)) if slower > 1 else value
        if extent(loop) == 1 or value == number:
            values[loop.var] = n.Const(0) if extent(loop) == 1 else number
        else:
            indices.append(n.Let(loop.var, value, source=source))
    share = counting(number.id, tiling.group_count, source, "group")
    dealt = replace(share, start=n.Var(core), step=cores)
    loops = [counting(core, cores, source, "core", parallel=True), dealt]
    return typed.with_body(wrap(loops, (*indices, *substituted(body, values))))


def describe(schedule: LoopSchedule) -> str:
    tiling, cores, depth = schedule.tiling, schedule.cores, schedule.depth
    overlap = "With one copy of each buffer, the phases cannot overlap."
    if depth > 1:
        overlap = f"Each buffer has {depth} copies, so that the phases of different groups overlap."
    return f"{plural(tiling.group_count, 'group')} go to {plural(cores, 'core')} in turn. {overlap}"
