"""A run's tracks, cut into reels that are small enough to go to the browser."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from tileviz.analysis import STATES, traced
from tileviz.analysis.tracks import NO_SPAN, Track, pool_counts, span_tracks, state_tracks
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.sim.trace import PHASES
from tileviz.views import palette
from tileviz.views.states import MEANINGS
from tileviz.widgets.cast import Cast, cast_of

MOST_STEPS = 100_000  # in one reel, roughly
_SAMPLES = range(64, 1025)
_STRIDE = 64  # of the steps by which chapters are measured

# The times and the values of each track, each as its difference from the one before.
Reel = Sequence[tuple[list[int], list[int]]]


class Look(NamedTuple):
    state: str
    meaning: str
    colour: str
    ink: str


class Opening(Struct):
    """With no samples, `reel` is the whole run. Otherwise it is true only at the samples."""

    end: int
    beat: float  # cycles that a typical object or span takes
    cast: Cast
    looks: Sequence[Look]
    phases: Sequence[str]
    spans: int | None  # the first of these tracks, which are one for each actor, as the states are
    counts: Sequence[int | None]  # for each pool, the first of its four tracks
    samples: Sequence[int]
    chapters: Sequence[int]  # the cycle at which each begins
    reel: Reel


class Film:
    def __init__(self, run: Run) -> None:
        self.machine, self.trace = traced(run)
        states = state_tracks(run)
        self._counts = pool_counts(run, states)
        self._spans = list(map(self._as_work, span_tracks(run))) if self._has_spans else []
        counters = [track for counts in self._counts.values() for track in counts]
        self.tracks = [*states, *self._spans, *counters]

    def opening(self) -> Opening:
        actors, end = len(self.machine.actors), self.trace.end
        firsts = {pool: actors + len(self._spans) + 4 * at for at, pool in enumerate(self._counts)}
        samples, reel = np.zeros(0, int), self.tracks
        if len(self.chapters) > 1:
            count = np.clip(MOST_STEPS // (2 * len(self.tracks)), _SAMPLES[0], _SAMPLES[-1])
            samples = np.unique(np.linspace(0, end, count).astype(np.int64))
            reel = [_sampled(track, samples) for track in self.tracks]
        looks = [
            Look(state, MEANINGS[state], colour, palette.text_on(colour))
            for state, colour in ((state, palette.STATE_COLOURS[state]) for state in STATES)
        ]
        return Opening(
            end,
            self._beat(),
            cast_of(self.machine),
            looks,
            PHASES,
            actors if self._spans else None,
            [firsts.get(at) for at in range(len(self.machine.pools))],
            samples.tolist(),
            self.chapters,
            _packed(reel),
        )

    def chapter(self, number: int) -> Reel:
        """Every step from the chapter's first cycle to the next one's."""
        bounds = np.array([*self.chapters, self.trace.end][number : number + 2])
        return _packed(_between(track, bounds) for track in self.tracks)

    @cached_property
    def chapters(self) -> list[int]:
        times = np.concatenate([track.times[1:] for track in self.tracks])
        spread = np.sort(times[::_STRIDE])
        return np.unique(np.append(0, spread[:: MOST_STEPS // _STRIDE][1:])).tolist()

    @property
    def _has_spans(self) -> bool:
        return bool(self.trace.spans.actor.size)

    def _as_work(self, rows: Track) -> Track:
        """A span's statement and phase as one number."""
        spans = self.trace.spans
        work = spans.statement[rows.values].astype(int) * len(PHASES) + spans.phase[rows.values]
        return Track(rows.times, np.where(rows.values == NO_SPAN, NO_SPAN, work))

    def _beat(self) -> float:
        paces = [*(counts.filled for counts in self._counts.values()), *self._spans]
        gaps = [np.diff(track.times[1 : _SAMPLES[-1]]) for track in paces]
        every = np.concatenate([[], *gaps])
        return max(float(np.median(every)) if every.size else self.trace.end / 8, 1)


def _sampled(track: Track, samples: Array) -> Track:
    """With the step that follows each sample, which says how far along an object is."""
    steps = track.steps_at(samples)
    kept = np.union1d(steps, np.minimum(steps + 1, track.times.size - 1))
    return Track(track.times[kept], track.values[kept])


def _between(track: Track, bounds: Array) -> Track:
    first, last = track.steps_at(bounds)
    return Track(track.times[first : last + 2], track.values[first : last + 2])


def _packed(tracks: Iterable[Track]) -> Reel:
    return [(_differences(times), _differences(values)) for times, values in tracks]


def _differences(numbers: Array) -> list[int]:
    return [int(numbers[0]), *(numbers[1:] - numbers[:-1]).tolist()]
