"""Profiles, which say why a run takes as long as it does, and comparisons of two of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, overload

from tileviz.analysis import critical_path, limit
from tileviz.analysis.units import (
    PART_NAMES,
    chip_seconds,
    in_bytes,
    in_joules,
    in_seconds,
    percent,
    timing,
    traffic_and_energy,
)
from tileviz.api import simulate
from tileviz.design import Design
from tileviz.explore.advice import Advice, Adviser
from tileviz.explore.overlay import Overlay
from tileviz.explore.sweep_points import memory_of, tiles_of
from tileviz.findings import listed, not_a, plural, refusal
from tileviz.machine.parameters import spelled
from tileviz.sim import Run, traced
from tileviz.sim.traffic import LEVELS
from tileviz.tables import as_text
from tileviz.trace import CAUSES
from tileviz.trace.measured import MeasuredTrace

_MOST_PARTS = 6


class Profile:
    """A run's limit and critical path, with advice that is simulated when first asked for."""

    def __init__(self, run: Run) -> None:
        self.run, self.path = run, critical_path(run)
        self.limit = limit(run)

    @property
    def heading(self) -> str:
        run, design = self.run, self.run.design
        return f"{design.name} on {design.target}: {plural(run.cycles, 'cycle')}; {timing(run)}"

    @property
    def advice(self) -> list[Advice]:
        """The edits that helped when they were simulated, the best first."""
        return self._adviser.found

    @property
    def effort(self) -> str:
        """How hard the advice was looked for."""
        if self.run.uncosted:
            return f"Give a cost to {listed(self.run.uncosted)}, and then changes can be tried."
        tried, untried, found = self._adviser.tried, self._adviser.untried, self.advice
        text = f"{plural(tried, 'change')} simulated{'' if found else ', and none helped'}."
        if untried:
            text += f" The run is too long to try {untried} more."
        if (fresh := self._adviser.run.cycles) != self.run.cycles:
            text += f" Each ran on a fresh chip, where the design takes {plural(fresh, 'cycle')}."
        return text if tried else "tileviz knows no edit to try on this design."

    @property
    def parts(self) -> dict[str, float]:
        """The share of the critical path in each worker and fifo, the largest first."""
        parts = self.path.by_part(traced(self.run)[1])
        return {name: cycles / self.path.length for name, cycles in parts.items()}

    @property
    def launches(self) -> dict[str, float]:
        """The share of the cycles in each launch, with the time to start it, in their order."""
        trace = traced(self.run)[1]
        return {each.name: (each.end - each.start) / (trace.end or 1) for each in trace.launches}

    @cached_property
    def _adviser(self) -> Adviser:
        adviser = Adviser(self.run)
        for _ in adviser:
            pass
        return adviser

    def __repr__(self) -> str:
        if not (length := self.path.length):
            return f"{self.heading}\n{self.limit}"
        causes = sorted(self.path.by_cause.items(), key=lambda pair: -pair[1])
        lines = [
            self.heading,
            str(self.limit),
            "The critical path:",
            "  by cause: " + ", ".join(f"{c} {percent(n / length)}" for c, n in causes if n),
            f"  by part:  {_largest(self.parts)}",
            *([f"  by launch: {_largest(self.launches)}"] if self.launches else []),
            traffic_and_energy(self.run),
            f"What would help: {self.effort}",
        ]
        for at, advice in enumerate(self.advice):
            lines += [
                f"  [{at}] {advice.description} {advice.outcome}.",
                f"      {advice.instruction}",
            ]
        return "\n".join(lines)


def _largest(shares: Mapping[str, float]) -> str:
    """List the names with the largest shares, and count the others."""
    names = sorted(shares, key=lambda name: -shares[name])
    texts = [f"'{name}' {percent(shares[name])}" for name in names[:_MOST_PARTS]]
    return ", ".join([*texts, f"{len(names) - _MOST_PARTS} more"] if names[_MOST_PARTS:] else texts)


def profile(subject: "Profile | Run | Design") -> Profile:
    """Return what limits a run, its critical path, and the edits that would help.

    Args:
        subject: A run with no errors, or a design, which is run without data.

    Example:
        >>> tv.profile(tv.examples.unbalanced()).limit.of_cycles.kind
        'imbalance'
    """
    return subject if isinstance(subject, Profile) else Profile(finished(subject))


def finished(subject: Run | Design) -> Run:
    """Return a run, or a design's run without data. Raises the errors of one that failed."""
    if isinstance(subject, Design):
        subject = simulate(subject, data=False)
    if not isinstance(subject, Run):
        raise refusal(f"A profile needs a Run or a Design, {not_a(subject)}")
    subject.require_ok()
    return subject


class Figure(NamedTuple):
    """One row of a comparison, in words."""

    name: str
    first: str
    second: str
    change: str = ""


class Comparison(NamedTuple):
    """Two profiles, which print as a table of their figures."""

    first: Profile
    second: Profile
    names: tuple[str, str]

    @property
    def speedup(self) -> float:
        """How many times faster the second is on the chip. Its clock counts, and no launch does."""
        first, second = (chip_seconds(each.run) for each in (self.first, self.second))
        return first / second if second else math.inf if first else 1

    @property
    def verdict(self) -> str:
        first, second = self.names
        if self.speedup == 1:
            return f"{first} and {second} take the same time on the chip."
        faster, slower = (second, first) if self.speedup > 1 else (first, second)
        if self.speedup in (0, math.inf):
            return f"{faster} takes no time on the chip, unlike {slower}."
        ratio = max(self.speedup, 1 / self.speedup)
        digits = max(2, _first_digit(ratio - 1))
        return f"{faster} is {ratio:,.{digits}f}× as fast as {slower} on the chip."

    @property
    def figures(self) -> list[Figure]:
        def row(name: str, measure: Callable[[Run], float], words: Callable[..., str]) -> Figure:
            first, second = measure(self.first.run), measure(self.second.run)
            return Figure(name, words(first), words(second), _change(first, second))

        def traffic(level: str) -> Figure:
            return row(f"{PART_NAMES[level]} traffic", lambda run: run.traffic(level), in_bytes)

        pair, count = (self.first, self.second), "{:,}".format
        causes = ((cause, [each.path.by_cause[cause] for each in pair]) for cause in CAUSES)
        return [
            row("time with the launch", lambda run: run.seconds, in_seconds),
            row("time on the chip", chip_seconds, in_seconds),
            row("cycles, and their causes", lambda run: run.cycles, count),
            *(Figure(f"  {cause}", *map(count, both)) for cause, both in causes if any(both)),
            Figure("limit on the chip", *(p.limit.of_cycles.kind for p in pair)),
            row("tiles", lambda run: tiles_of(traced(run)[0]), count),
            row("memory", lambda run: memory_of(traced(run)[0]), in_bytes),
            *(traffic(at) for at in LEVELS if any(each.run.traffic(at) for each in pair)),
            row("operations", lambda run: run.operations, count),
            row("estimated energy", lambda run: run.energy, in_joules),
        ]

    def __repr__(self) -> str:
        table = as_text([Figure("", *self.names), *self.figures], (1, 2, 3))
        pair = zip(self.names, (self.first, self.second), strict=True)
        return "\n".join([self.verdict, table, *(f"{n}: {p.run.accuracy}" for n, p in pair)])


@overload
def compare(first: Run | Design, second: MeasuredTrace) -> Overlay: ...


@overload
def compare(
    first: Run | Design, second: Run | Design, names: Sequence[str] | None = None
) -> Comparison: ...


def compare(
    first: Run | Design, second: Run | Design | MeasuredTrace, names: Sequence[str] | None = None
) -> Comparison | Overlay:
    """Set two runs side by side, or lay a measured trace over a run to see where they part.

    Args:
        first: A run, or a design, which is run without data.
        second: The one to compare it with, or what `tv.load_trace` returns.
        names: What to call two runs. By default, their designs' names or their targets.

    Example:
        >>> tv.compare(tv.examples.unbalanced(), tv.examples.balanced()).speedup > 1
        True
    """
    if isinstance(second, MeasuredTrace):
        return Overlay(first, second)
    if isinstance(first, MeasuredTrace):
        return Overlay(second, first)
    profiles = profile(first), profile(second)
    if names is None:
        designs = [each.run.design for each in profiles]
        choices = ([d.name for d in designs], _chip_names(profiles), ["A", "B"])
        names = next(pair for pair in choices if pair[0] != pair[1])
    if isinstance(names, str) or len(names) != 2:
        raise refusal("Give two names, as in names=('before', 'after').")
    return Comparison(*profiles, (str(names[0]), str(names[1])))


def _chip_names(profiles: Sequence[Profile]) -> list[str]:
    """Return names for some chips that say only how they differ."""
    chips = [traced(each.run)[0].chip.parameters for each in profiles]
    if len({chip.stock_name for chip in chips}) > 1:
        return [f"changed {chip.stock_name}" if chip.changes else chip.name for chip in chips]
    common = set.intersection(*(set(each.changes.items()) for each in chips))
    changes = (
        [f"{n}={spelled(v)}" for n, v in c.changes.items() if (n, v) not in common] for c in chips
    )
    return [
        f"{chip.stock_name}({', '.join(own)})" if own else chip.stock_name
        for chip, own in zip(chips, changes, strict=True)
    ]


def _change(first: float, second: float) -> str:
    """Format a change, so that only no change is 0%, and only nothing left is -100%."""
    if not first or first == second:
        return ""
    ratio = second / first
    digits = _first_digit(100 * min(abs(ratio - 1), ratio or 1))
    return f"{ratio - 1:+,.{max(digits, 0)}%}"


def _first_digit(number: float) -> int:
    """Return the decimal place of a number's first digit that is not 0."""
    return -math.floor(math.log10(number))
