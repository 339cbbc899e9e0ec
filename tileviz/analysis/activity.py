"""How each track's time divides into states: busy, starved of input, blocked on output, or idle."""

from collections.abc import Sequence

import numpy as np

from tileviz.layout import Array
from tileviz.sim import Run, traced
from tileviz.trace import BUSY, IDLE, PHASES, STATE_OF_PHASE, STATES, Intervals, Trace


def trace_of(subject: Run | Trace) -> Trace:
    """Return a run's Trace, or the Trace itself. Raises for a design that never ran."""
    return subject if isinstance(subject, Trace) else traced(subject)[1]


def breakdown(subject: Run | Trace) -> Array:
    """Return the cycles of each track in each of STATES. Each row adds up to the run's length."""
    return np.asarray(by_phase(subject) @ np.eye(len(STATES), dtype=np.int64)[STATE_OF_PHASE])


def by_phase(subject: Run | Trace) -> Array:
    """Return the cycles of each track in each of PHASES."""
    trace = trace_of(subject)
    track, phase, start, end, *_ = trace.spans
    cycles = np.zeros((len(trace.tracks), len(PHASES)), np.int64)
    np.add.at(cycles, (track, phase), end - start)
    cycles[np.arange(len(cycles)), trace.usual_phases] += trace.end - cycles.sum(axis=1)
    return cycles


def computing(subject: Run | Trace) -> Array:
    """Return the cycles that each track spent in the phase "compute"."""
    return by_phase(subject)[:, PHASES.index("compute")]


def over_time(
    subject: Run | Trace,
    bins: int,
    start: float = 0,
    end: float | None = None,
    sets: Sequence[Sequence[int]] | None = None,
) -> Array:
    """Return the share of each of `bins` equal stretches that each track spent in each state.

    The result has axes (track, state, bin). With `sets` of tracks, it has the mean of each set,
    in which tracks that take turns on one core count as one.
    """
    trace = trace_of(subject)
    track, phase, first, last, *_ = trace.spans
    count, usual = len(trace.tracks), STATE_OF_PHASE[trace.usual_phases]
    sets = [(at,) for at in range(count)] if sets is None else sets
    # The spans of the tracks of a set that have one usual state share a lane for each state.
    lane, weight = np.zeros(count, np.int64), np.zeros(count)
    for at, members in enumerate(map(list, sets)):
        lane[members], weight[members] = 2 * at + (usual[members] != BUSY), 1 / len(members)
    spans = Intervals(lane[track] * len(STATES) + STATE_OF_PHASE[phase], first, last, weight[track])
    shares = spans.binned(
        2 * len(sets) * len(STATES), bins, start, trace.end if end is None else end
    )
    shares = shares.reshape(-1, 2, len(STATES), bins)
    gaps = np.bincount(lane, weight, 2 * len(sets)).reshape(-1, 2, 1) - shares.sum(axis=2)
    shares = shares.sum(axis=1)
    shares[:, BUSY if trace.end else IDLE] += gaps[:, 0]
    shares[:, IDLE] += gaps[:, 1]
    if trace.launches:
        turns = np.array([len(each) / len(set(trace.units[list(each)])) for each in sets])
        shares *= turns[:, None, None]
        shares[:, IDLE] -= turns[:, None] - 1
    return np.asarray(shares.clip(0, 1))
