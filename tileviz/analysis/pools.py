"""How full each pool is."""

from tileviz.analysis.activity import traced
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
