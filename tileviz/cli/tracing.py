"""The --trace option."""

from pathlib import Path

import click

from tileviz.cli.options import WRITABLE, writing
from tileviz.cli.subject import Outcome
from tileviz.emit.traces import check_suffix, save_trace
from tileviz.findings import DesignError


def _checked(_: object, __: object, path: Path | None) -> Path | None:
    try:
        return path if path and check_suffix(path) else None
    except DesignError as refusal:
        raise click.BadParameter(refusal.findings[0].message) from None


trace_option = click.option(
    "--trace",
    type=WRITABLE,
    callback=_checked,
    metavar="OUT",
    help="Write the last run's timeline here: .json or .json.gz for Perfetto, or .csv.",
)


def write_trace(path: Path, outcome: Outcome) -> None:
    """A run that hung or raced has a trace too."""
    if not (outcome.runs and outcome.runs[-1].trace):
        click.echo(f"Nothing ran, so {path} was not written.", err=True)
        return
    with writing(path):
        save_trace(outcome.runs[-1], path)
