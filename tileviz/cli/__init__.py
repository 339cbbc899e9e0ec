"""The `tileviz` command. A script's own output stays on stdout; tileviz reports on stderr."""

import sys
from pathlib import Path
from typing import Any

import click
import numpy as np

from tileviz import explore
from tileviz.cli import report
from tileviz.cli.lessons import lab
from tileviz.cli.options import WRITABLE, json_option, pairs, takes_subject, write
from tileviz.cli.plan import plan
from tileviz.cli.subject import Outcome, Subject
from tileviz.cli.sweep import sweep
from tileviz.cli.tracing import trace_option, write_trace
from tileviz.emit import FORMATS
from tileviz.emit import emit as emitted
from tileviz.findings import DesignError


@click.group()
@click.version_option(package_name="tileviz")
def main() -> None:
    """Simulate, check and export designs for tile accelerators, without the chip.

    FILE is a design file, a Python script that uses tileviz or IRON, or script.py:function.
    """


@main.command()
@click.option("--no-data", is_flag=True, help="Find the cycles without computing values.")
@click.option(
    "--input",
    "files",
    multiple=True,
    callback=pairs,
    metavar="NAME=FILE.npy",
    help="Values for a tensor, in place of a ramp.",
)
@click.option("--save", type=WRITABLE, metavar="OUT.npz", help="Write the last run's tensors here.")
@click.option(
    "--html", type=WRITABLE, metavar="OUT.html", help="Write a report with playback here."
)
@click.option("--profile", is_flag=True, help="Say what limits it, and which edits would help.")
@trace_option
@json_option
@takes_subject
def run(
    subject: Subject,
    no_data: bool,
    files: dict[str, str],
    save: Path | None,
    html: Path | None,
    profile: bool,
    trace: Path | None,
    json_path: Path | None,
) -> None:
    """Simulate FILE, and report its cycles and findings."""
    outcome = subject.run(
        data=not no_data, inputs={name: _array(file) for name, file in files.items()}
    )
    if save and outcome.ok and outcome.runs[-1].tensors:
        write(save, report.as_npz(outcome.runs[-1]))
    if html:
        write(html, report.as_html(outcome))
    if trace:
        write_trace(trace, outcome)
    _conclude(outcome, json_path, profile)


@main.command()
@json_option
@takes_subject
def check(subject: Subject, json_path: Path | None) -> None:
    """Find what is wrong with FILE's designs, without their data."""
    _conclude(subject.check(), json_path)


@main.command()
@click.option("--to", "language", required=True, type=click.Choice(list(FORMATS)))
@takes_subject
def emit(subject: Subject, language: str) -> None:
    """Print FILE's last design in another language."""
    try:
        click.echo(emitted(subject.last_design(), language), nl=False)
    except DesignError as refusal:
        report.show_findings(refusal.findings)
        sys.exit(1)


main.add_command(lab)
main.add_command(plan)
main.add_command(sweep)


def _array(file: str) -> Any:
    try:
        return np.load(file)
    except (OSError, ValueError, EOFError) as problem:
        message = f"{file} is not an array written by numpy.save ({problem})."
        raise click.BadParameter(message, param_hint="--input") from None


def _conclude(outcome: Outcome, json_path: Path | None, profile: bool = False) -> None:
    report.show(outcome)
    if profile and (timed := [run for run in outcome.runs if run.ok and run.trace]):
        click.echo(f"\n{explore.profile(timed[-1])}", err=True)
    if json_path:
        write(json_path, report.as_json(outcome))
    sys.exit(0 if outcome.ok else 1)
