"""Simulates edits that might shorten a run, and offers those that do."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tileviz.analysis import traced
from tileviz.analysis.units import percent
from tileviz.api import Watch, simulate
from tileviz.design import Design
from tileviz.explore.proposals import Proposal
from tileviz.explore.repairing import kinds_of
from tileviz.explore.speedups import Speedup, speedups
from tileviz.findings import DesignError, Source, plural
from tileviz.sim import Inputs, Run, ramps

_WORTHWHILE = 0.02  # of the cycles; likewise what a larger step must add to a milder one
_EVENTS = 3_000_000  # over all the tries: a few seconds
_FEWEST_TRIES = 3


class Advice(NamedTuple):
    """`design` was simulated: it took `cycles`, and nothing new is wrong with it."""

    description: str
    design: Design
    cycles: int
    gain: float  # the share of the run's cycles that it saves
    source: Source
    change: str  # what to do there, in the language of the script
    is_edit: bool = True  # False for a what-if, whose design only claims a faster kernel

    @property
    def outcome(self) -> str:
        return f"{plural(self.cycles, 'cycle')}, {percent(self.gain)} fewer"

    @property
    def instruction(self) -> str:
        return f"{f'At {self.source}' if self.source.file else 'In the code'}, {self.change}."

    def __repr__(self) -> str:
        return f"{self.description} ({self.outcome}) {self.instruction}"


class Adviser:
    """Each step of iterating is one simulation, and gives None or a piece of advice.

    A long run gets fewer tries. `found`, `tried` and `untried` say how far it has come.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.found: list[Advice] = []  # the best first
        self.tried = self.untried = 0
        events = len(traced(run)[1].handovers.semaphore)
        self._most_tries = max(_EVENTS // max(events, 1), _FEWEST_TRIES)
        self._seen = [run.design]

    def __iter__(self) -> Iterator[Advice | None]:
        for speedup in speedups(self.run):
            best = None
            for advice in self._improvements(speedup):
                best = advice or best
                yield None
            if best:
                self.found = sorted([*self.found, best], key=lambda each: each.cycles)
                yield best

    def _improvements(self, speedup: Speedup) -> Iterator[Advice | None]:
        """For each step, its advice if it is clearly better than the milder ones."""
        before = to_beat = self.run.cycles
        for make in speedup.steps:
            if self.tried >= self._most_tries:
                self.untried += 1
                continue
            try:
                proposal = make()
                cycles = self._cycles_of(proposal)
                is_better = cycles is not None and cycles < to_beat - _WORTHWHILE * before
                if is_better and speedup.reshapes:
                    is_better = self._agrees(proposal.design)
            except DesignError:
                is_better = False
            if is_better and cycles is not None:
                to_beat, (text, design, source, *_) = cycles, proposal
                gain, change = 1 - cycles / before, proposal.change()
                yield Advice(text, design, cycles, gain, source, change, speedup.is_edit)
            else:
                yield None

    def _cycles_of(self, proposal: Proposal) -> int | None:
        """None unless it is new, has the same tensors, and adds no finding."""
        design = proposal.design
        if design in self._seen or _tensors(design) != _tensors(self.run.design):
            return None
        self._seen.append(design)
        self.tried += 1
        after = _trial(design, self.run.inputs, data=False)
        is_sound = after.ok and kinds_of(after.findings) <= kinds_of(self.run.findings)
        return after.cycles if is_sound else None

    def _agrees(self, design: Design) -> bool:
        """On ramps, since the run's own inputs may be missing, or too plain to show a change."""
        before, after = self._on_ramps, _trial(design, self._on_ramps.inputs, data=True)
        return all(
            before[name].tobytes() == after[name].tobytes()
            and np.array_equal(before.defined(name), after.defined(name))
            for name in _tensors(design)
        )

    @cached_property
    def _on_ramps(self) -> Run:
        return _trial(self.run.design, dict(ramps(self.run.design)), data=True)


def _trial(design: Design, inputs: Inputs, *, data: bool) -> Run:
    """It is not one of a script's runs."""
    with Watch().applied():
        return simulate(design, inputs, data=data)


def _tensors(design: Design) -> dict[str, object]:
    return {tensor.name: tensor.type for tensor in design.tensors}
