"""The critical path: the chain of work, each piece waiting for the last, that ends the run."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import trace_of
from tileviz.analysis.cache import cached_per_run
from tileviz.layout import Array
from tileviz.machine import HOST
from tileviz.sim import Run
from tileviz.trace import BUSY, CAUSES, STATE_OF_PHASE, Cause, Trace, WakeEdges
from tileviz.trace.intervals import groups, overlap


class CriticalPath(NamedTuple):
    """The steps of a critical path, in the order of time. Each begins where the last one ends."""

    track: Array
    start: Array
    end: Array
    dependency: Array  # for which the track was waiting on the step before, or -1
    cycles: Array  # by step and by position in CAUSES

    @property
    def length(self) -> int:
        return int(self.cycles.sum())

    @property
    def by_cause(self) -> dict[Cause, int]:
        return dict(zip(CAUSES, self.cycles.sum(axis=0).tolist(), strict=True))

    def between(self, first: int, last: int) -> "CriticalPath":
        """Return the part in a stretch of time. A step that is cut keeps its mix of causes."""
        path = CriticalPath(*(each[(self.end >= first) & (self.start <= last)] for each in self))
        start, end = path.start.clip(min=first), path.end.clip(max=last)
        kept = (end - start) / (path.end - path.start).clip(1)
        cycles = np.rint(path.cycles * kept[:, None]).astype(np.int64)
        return path._replace(start=start, end=end, cycles=cycles)

    def by_track(self, trace: Trace) -> Array:
        """Return the cycles by track and by position in CAUSES."""
        columns = [np.bincount(self.track, each, len(trace.tracks)) for each in self.cycles.T]
        return np.stack(columns, axis=1).astype(np.int64)

    def by_part(self, trace: Trace) -> dict[str, int]:
        """Return the cycles by worker, by fifo or else by track, the most first."""
        parts: Counter[str] = Counter()
        for track, cycles in zip(trace.tracks, self.by_track(trace).sum(axis=1), strict=True):
            parts[track.part or track.name] += int(cycles)
        return dict((+parts).most_common())

    def __repr__(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.by_cause.items() if count)
        return f"<CriticalPath of {self.length:,} cycles in {len(self.track):,} steps: {causes}>"


def critical_path(subject: Run | Trace) -> CriticalPath:
    """Follow the wake-up edges back from the host's end. A Run must be ok.

    In a Trace with no edges, the path is the track that is the last to stop working.
    Time in a queue for a shared bus belongs to the transfer that queued, not to those ahead of it.
    """
    if isinstance(subject, Run):
        subject.require_ok()
    return _path(trace_of(subject))


@cached_per_run
def _path(trace: Trace) -> CriticalPath:
    edges = trace.edges
    final = HOST if edges.track.size else _last_to_stop(trace)
    # The run's end is asked about last, after all the moments at which something was sent.
    before = _last_edges(edges, np.append(edges.source, final), np.append(edges.sent, trace.end))
    chain, row = [], before[-1]
    while row >= 0:
        chain.append(row)
        row = before[row]
    _, dependency, _, resumed, source, sent, cause = (each[chain[::-1]] for each in edges)
    track, start, end = np.append(source, final), np.append(0, sent), np.append(sent, trace.end)
    resumed = np.append(0, resumed).clip(max=end)
    cycles = np.zeros((len(track), len(CAUSES)), np.int64)
    cycles[np.arange(1, len(track)), cause] = (resumed - start)[1:]
    causes, rows_of = trace.causes, dict(groups(trace.causes.track))
    for at, steps in groups(track):
        first, last, mine = resumed[steps], end[steps], rows_of.get(at, np.zeros(0, np.int64))
        rest = last - first
        for kind, rows in groups(causes.cause[mine]):
            part = overlap(causes.start[mine[rows]], causes.end[mine[rows]], first, last)
            cycles[steps, kind] += (part := part.clip(max=rest))
            rest -= part
        cycles[steps, CAUSES.index(trace.tracks[at].cause)] += rest
    return CriticalPath(track, start, end, np.append(-1, dependency), cycles)


def _last_to_stop(trace: Trace) -> int:
    """Return the track whose work ends last; of several, the first."""
    track, phase, _, end, *_ = trace.timeline
    ends = np.where(STATE_OF_PHASE[phase] == BUSY, end, 0)
    return int(track[ends.argmax()]) if ends.any() else HOST


def _last_edges(edges: WakeEdges, tracks: Array, times: Array) -> list[int]:
    """Return, for each track and time, the edge of its last wait to have ended by then, or -1."""
    found, waits = np.full(len(tracks), -1), dict(groups(edges.track))
    for track, asked in groups(tracks):
        if track in waits:
            rows = waits[track][np.argsort(edges.end[waits[track]], kind="stable")]
            ended = np.searchsorted(edges.end[rows], times[asked], "right")
            found[asked] = np.append(-1, rows)[ended]
    return list(found.tolist())
