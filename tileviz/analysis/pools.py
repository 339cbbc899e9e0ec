"""How full each pool is."""

import numpy as np

from tileviz.analysis.activity import traced
from tileviz.analysis.causes import rows_of
from tileviz.analysis.intervals import Intervals
from tileviz.sim import NEVER, Run


def occupancy(run: Run, cycle: float = NEVER) -> list[int]:
    """For each of `run.machine.pools`, the objects written and not yet released by their reader.

    With no cycle, as the array came to rest. A plain buffer counts as 0.
    """
    machine, trace = traced(run)
    return [
        trace.given(pool.full, cycle)
        - trace.given(pool.free, cycle)
        + trace.dependencies[pool.free].initial
        if pool.free is not None and pool.full is not None
        else 0
        for pool in machine.pools
    ]


def fullness(run: Run) -> Intervals:
    """`occupancy` at all times, with a lane for each pool."""
    machine, trace = traced(run)
    posted, parts = trace.handovers.posted, []
    for at, pool in enumerate(machine.pools):
        if pool.free is not None and pool.full is not None:
            full, free = trace.logs[pool.full].first, trace.logs[pool.free].first
            before = full - free + trace.dependencies[pool.free].initial
            parts.append(Intervals.of(at, np.zeros(1, np.int64), NEVER, before))
            for semaphore, change in ((pool.full, 1), (pool.free, -1)):
                parts.append(Intervals.of(at, posted[rows_of(trace, semaphore)], NEVER, change))
    return Intervals.joined(parts)


def backlog(run: Run) -> Intervals:
    """The instructions that were issued to each queue and not begun, with a lane for each actor."""
    machine, trace = traced(run)
    _, posted, asked = trace.handovers
    rows = {at: rows_of(trace, queue.tasks) for at, queue in machine.command_queues.items()}
    return Intervals.joined(
        Intervals.of(at, posted[mine], np.maximum(posted[mine], asked[mine]))
        for at, mine in rows.items()
    )
