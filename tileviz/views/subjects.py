"""What a view may be asked to draw."""

import math
from collections.abc import Iterable

from tileviz.analysis import traced
from tileviz.design import Design
from tileviz.findings import Finding, Severity, not_a, refusal
from tileviz.sim import Run
from tileviz.targets import lower


def placed(subject: Design | Run) -> Run:
    """A Design becomes a Run with no trace: checked, and placed if it can be."""
    if isinstance(subject, Run):
        return subject
    if not isinstance(subject, Design):
        raise refusal(f"This view needs a Design or a Run, {not_a(subject)}")
    machine, findings = lower(subject)
    return Run(subject, findings, machine)


def require_run(subject: object) -> None:
    if not isinstance(subject, Run):
        raise refusal(
            f"This view needs a Run, not a {type(subject).__name__}. Pass what tv.simulate returns."
        )


def window_of(run: Run, start: float, end: float | None) -> tuple[float, float]:
    """The cycles to draw, which stop where the run does."""
    _, trace = traced(run)
    end = min(math.inf if end is None else end, trace.end or 1)
    if not 0 <= start < end:
        raise refusal(f"Give a start before the end, within the run's {trace.end:,} cycles.")
    return start, end


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")


def blamed(findings: Iterable[Finding]) -> dict[str, Severity]:
    """The gravest finding against each part that one names."""
    mildest_first = reversed(errors_first(findings))
    return {node: finding.severity for finding in mildest_first for node in finding.nodes}
