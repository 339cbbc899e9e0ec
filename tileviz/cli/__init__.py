"""The `tileviz` command. A script's own output stays on stdout; tileviz reports on stderr."""

import ast
import importlib
import sys
from pathlib import Path
from typing import Any

import click

from tileviz import explore, targets
from tileviz.cli import report
from tileviz.cli.files import ArrayFile, BadOption, as_npz, write, writing
from tileviz.cli.lessons import lab
from tileviz.cli.measured import trace as trace_command
from tileviz.cli.options import (
    WRITABLE,
    Command,
    array_files,
    chip_named,
    chip_option,
    json_option,
    takes_subject,
)
from tileviz.cli.subject import FileOutcome, Subject
from tileviz.cli.sweep import sweep
from tileviz.emit import emit as emitted
from tileviz.emit import formats
from tileviz.emit.traces import check_suffix, save_trace
from tileviz.findings import DesignError
from tileviz.tables import as_text


class _Main(click.Group):
    """The commands, with one for each `command_<name>.py` in a target's folder.

    Such a module defines the command `<name>`. It loads only when that command is run.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._modules: dict[str, str] = {}
        for file in Path(targets.__file__).parent.glob("*/command_*.py"):
            name = file.stem.removeprefix("command_")
            summary = ast.get_docstring(ast.parse(file.read_bytes()))
            self.add_command(click.Command(name, help=summary))
            self._modules[name] = f"{targets.__name__}.{file.parent.name}.{file.stem}"

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if module := self._modules.get(args[0]):
            self.add_command(getattr(importlib.import_module(module), args[0]))
        return super().resolve_command(ctx, args)


class _Formats(click.Choice[str]):
    """The languages of `emit`. Listing them loads every target, so that waits until it is used."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(formats())


@click.group(cls=_Main)
@click.version_option(package_name="tileviz")
def main() -> None:
    """Simulate, check and export designs for tile accelerators, without the chip.

    FILE is a design file, a Python script that uses tileviz or IRON, or script.py:function.
    """


def _trace_path(_: object, __: object, path: Path | None) -> Path | None:
    try:
        return path if path and check_suffix(path) else None
    except DesignError as refusal:
        raise click.BadParameter(refusal.findings[0].message) from None


@main.command(cls=Command)
@click.option("--no-data", is_flag=True, help="Find the cycles without computing values.")
@click.option(
    "--input",
    "files",
    multiple=True,
    callback=array_files,
    metavar="NAME=FILE.npy",
    help="Values for a tensor, in place of saved ones or a ramp.",
)
@click.option("--save", type=WRITABLE, metavar="OUT.npz", help="Write the last run's tensors here.")
@click.option(
    "--html", type=WRITABLE, metavar="OUT.html", help="Write a report with playback here."
)
@click.option("--profile", is_flag=True, help="Say what limits it, and which edits would help.")
@click.option(
    "--trace",
    type=WRITABLE,
    callback=_trace_path,
    metavar="OUT",
    help="Write the last run's timeline here: .json or .json.gz for Perfetto, or .csv.",
)
@json_option
@takes_subject
def run(
    subject: Subject,
    no_data: bool,
    files: dict[str, ArrayFile],
    save: Path | None,
    html: Path | None,
    profile: bool,
    trace: Path | None,
    json_path: Path | None,
) -> None:
    """Simulate FILE, and report its cycles and findings."""
    if no_data and save:
        raise click.UsageError("--save needs values, and --no-data computes none. Leave one out.")
    inputs = {name: file.read(name) for name, file in files.items()}
    outcome = subject.run(data=not no_data, inputs=inputs)
    report.show(outcome)
    if profile:
        _profile(outcome)
    if html:
        write(html, report.as_html(outcome))
    if json_path:
        write(json_path, report.as_json(outcome))
    if trace:
        _write_trace(trace, outcome)
    if save:
        _save(save, outcome)
    sys.exit(0 if outcome.ok else 1)


@main.command(cls=Command)
@json_option
@takes_subject
def check(subject: Subject, json_path: Path | None) -> None:
    """Find what is wrong with FILE's designs, without their data."""
    outcome = subject.check()
    report.show(outcome)
    if json_path:
        write(json_path, report.as_json(outcome))
    sys.exit(0 if outcome.ok else 1)


@main.command(cls=Command)
@click.option("--to", "language", required=True, type=_Formats())
@click.option("--no-pin", is_flag=True, help="Leave unpinned tiles to AMD's placer.")
@takes_subject
def emit(subject: Subject, language: str, no_pin: bool) -> None:
    """Print FILE's last design in another language."""
    try:
        design, notes = subject.last_design()
        report.show_notes(notes)
        click.echo(emitted(design, language, pin=not no_pin).encode(), nl=False)
    except BadOption:
        raise
    except DesignError as refusal:
        report.show_findings(refusal.findings)
        sys.exit(1)


@main.command(cls=Command)
@takes_subject
def schedule(subject: Subject) -> None:
    """Print what the compiler chose for FILE's last design, and why."""
    try:
        design, notes = subject.last_design()
    except BadOption:
        raise
    except DesignError as refusal:
        report.show_findings(refusal.findings)
        sys.exit(1)
    report.show_notes(notes)
    if design.schedule is None:
        raise click.ClickException(
            f"'{design.name}' was built or edited, not compiled, so it has no schedule. "
            "Name a NumPy function or a kernel, as script.py:function."
        )
    click.echo(design.schedule)


@main.command(cls=Command)
@click.argument("name")
@chip_option
def chip(name: str, changes: dict[str, Any]) -> None:
    """Print the parameters of the chip NAME, and where each value comes from."""
    found = chip_named(name, changes, "NAME")
    click.echo(f"{found.name}: {found.calibration}\n{as_text(found.parameters.table(), [1])}")


main.add_command(lab)
main.add_command(sweep)
main.add_command(trace_command)


def _profile(outcome: FileOutcome) -> None:
    if timed := [run for run in outcome.runs if run.ok and run.trace]:
        click.echo(f"\n{explore.profile(timed[-1])}", err=True)
    else:
        click.echo("No run finished, so --profile has nothing to say.", err=True)


def _write_trace(path: Path, outcome: FileOutcome) -> None:
    """Write the last run's trace, which a run that hung or raced has too."""
    if not (outcome.runs and outcome.runs[-1].trace):
        click.echo(f"Nothing ran, so {path.name} was not written for --trace.", err=True)
        return
    with writing(path):
        save_trace(outcome.runs[-1], path)


def _save(path: Path, outcome: FileOutcome) -> None:
    if not outcome.ok:
        click.echo(f"It failed, so {path.name} was not written for --save.", err=True)
    elif not (outcome.runs and outcome.runs[-1].tensors):
        raise click.UsageError(
            "--save needs values, and the script's last run has none. Simulate there without "
            "data=False, or leave out --save."
        )
    else:
        write(path, as_npz(outcome.runs[-1]))
