"""Pure functions of a Run."""

from tileviz.analysis.activity import STATES, State, breakdown, over_time, pauses, traced
from tileviz.analysis.hangs import explain_hang
from tileviz.analysis.outputs import undefined_outputs, unfinished_drains
from tileviz.findings import Finding
from tileviz.sim import Run

__all__ = ["STATES", "State", "breakdown", "diagnose", "over_time", "pauses", "traced"]


def diagnose(run: Run) -> tuple[Finding, ...]:
    """What the trace shows to be wrong with a run that no fault stopped."""
    machine, trace = traced(run)
    if 0 not in trace.finished:
        return (explain_hang(machine, trace),)
    return tuple(unfinished_drains(machine, trace)) or tuple(undefined_outputs(run, trace))
