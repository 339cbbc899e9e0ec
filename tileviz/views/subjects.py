"""What a view may be asked to draw."""

from collections.abc import Iterable

from tileviz.design import Design
from tileviz.findings import Finding, Severity, refusal
from tileviz.sim import Run
from tileviz.targets import lower


def placed(subject: Design | Run) -> Run:
    """A Design becomes a Run with no trace: checked, and placed if it can be."""
    if isinstance(subject, Run):
        return subject
    if not isinstance(subject, Design):
        hint = " Call its .build() first." if hasattr(subject, "build") else ""
        raise refusal(f"This view needs a Design or a Run, not a {type(subject).__name__}.{hint}")
    machine, findings = lower(subject)
    return Run(subject, findings, machine)


def require_run(subject: object) -> None:
    if not isinstance(subject, Run):
        raise refusal(
            f"This view needs a Run, not a {type(subject).__name__}. Pass what tv.simulate returns."
        )


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")


def blamed(findings: Iterable[Finding]) -> dict[str, Severity]:
    """The gravest finding against each part that one names."""
    mildest_first = reversed(errors_first(findings))
    return {node: finding.severity for finding in mildest_first for node in finding.nodes}
