"""Writes results for a terminal, the way a compiler would, and as files."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import click
import msgspec

from tileviz.analysis import limit
from tileviz.analysis.units import traffic_and_energy
from tileviz.cli.subject import FileOutcome
from tileviz.explore import repairs
from tileviz.findings import Finding, Source, plural
from tileviz.sim import Run

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_RUNS = 6  # in one HTML report
_UNMEASURED = dict.fromkeys(
    ["limit", "traffic", "operations", "estimated_joules", "estimated_joules_by_part"]
)


def show(outcome: FileOutcome) -> None:
    """Report an outcome on stderr. Runs that went alike, such as a benchmark's, appear once."""
    for alike in _grouped(outcome.runs):
        run, *others = alike
        show_findings(run.findings)
        for repair in () if run.ok else repairs(run):
            _say(
                click.style("repair", fg="green", bold=True),
                f"{repair.description} Tried, and it works. {repair.instruction}",
            )
            _excerpt(repair.source)
        click.echo(_summary(run, 1 + len(others)), err=True)
        if run.ok and run.trace:
            _say(click.style("speed", dim=True), str(limit(run)))
            _say(click.style("traffic", dim=True), traffic_and_energy(run))
    show_findings(outcome.refusals)
    for source in dict.fromkeys(source for run in outcome.runs for source in run.sources):
        _say(click.style("source", dim=True), source)
    unchecked = (item for run in outcome.runs if run.ok for item in run.unchecked)
    if listed := "; ".join(dict.fromkeys(unchecked)):
        _say(click.style("not checked", dim=True), f"{listed}.")
    show_notes(outcome.notes)


def show_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        _say(click.style("note", dim=True), note)


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        label = f"{finding.severity}[{finding.code}]"
        _say(click.style(label, fg=_COLOURS[finding.severity], bold=True), finding.message)
        _excerpt(Source(finding.file, finding.line))
        for note in finding.notes:
            _say("  -", note.text, separator=" ")
            _excerpt(Source(note.file, note.line), indent="    ")
        click.echo(err=True)


def as_json(outcome: FileOutcome) -> bytes:
    runs = [
        {
            "design": run.design.name,
            "target": run.design.target,
            **_times(run),
            **(_measures(run) if run.ok and run.trace else _UNMEASURED),
            "findings": run.findings,
            "unchecked": run.unchecked if run.ok else (),
        }
        for run in outcome.runs
    ]
    if outcome.refusals:
        blank: dict[str, Any] = dict.fromkeys(["design", "target", "cycles", "seconds"])
        runs.append(blank | _UNMEASURED | {"findings": outcome.refusals, "unchecked": ()})
    return msgspec.json.format(msgspec.json.encode({"runs": runs})) + b"\n"


def as_html(outcome: FileOutcome) -> bytes:
    """Return a report of the runs that differ. Of many, it shows the failed and the last."""
    from tileviz.widgets.report import report_of  # the widgets are slow to import

    runs = [next(alike) for alike in _grouped(outcome.runs)]
    kept = sorted(runs, key=lambda run: not run.ok)[-_MOST_RUNS:]
    notes = ["The script failed: see its own output."] if outcome.failed else []
    notes += outcome.notes
    if left_out := len(runs) - len(kept):
        notes.append(f"This leaves out {plural(left_out, 'earlier run')}.")
    return report_of([run for run in runs if run in kept], outcome.refusals, notes).html.encode()


def _grouped(runs: Iterable[Run]) -> Iterator[Iterator[Run]]:
    groups = groupby(runs, lambda run: (run.design, run.findings, _times(run)))
    return (alike for _, alike in groups)


def _times(run: Run) -> dict[str, Any]:
    timed = run.ok and run.trace
    return {"cycles": run.cycles if timed else None, "seconds": run.seconds if timed else None}


def _measures(run: Run) -> dict[str, Any]:
    table = run.traffic()
    return {
        "limit": limit(run).kind,
        "traffic": {**table.bytes, "compulsory": table.compulsory},
        "operations": run.operations,
        "estimated_joules": run.energy,
        "estimated_joules_by_part": run.energy_by_part,
    }


def _summary(run: Run, count: int) -> str:
    title = f"{run.design.name} on {run.design.target}"
    if count > 1:
        title += f", {count} runs"
    if not run.ok:
        return f"{click.style('failed', fg='red', bold=True)}: {title}"
    if not run.trace:
        return f"{click.style('checked', fg='yellow', bold=True)}: {title}"
    digits = 1 if run.seconds >= 1e-6 else 3
    times = f"{plural(run.cycles, 'cycle')}, {run.seconds * 1e6:,.{digits}f} us with launch"
    return f"{click.style('ok', fg='green', bold=True)}: {title}: {times} ({run.accuracy})"


def _say(label: str, text: str, separator: str = ": ") -> None:
    start = click.unstyle(label) + separator
    width = min(shutil.get_terminal_size().columns, 100)
    lines = textwrap.fill(start + text, width, subsequent_indent="    ", break_on_hyphens=False)
    click.echo(label + lines.removeprefix(click.unstyle(label)), err=True)


def _excerpt(source: Source, indent: str = "  ") -> None:
    if source.file and source.line:
        code = f" | {source.text}" if source.text else ""
        click.echo(f"{indent}{click.style(str(source), fg='cyan')}{code}", err=True)
