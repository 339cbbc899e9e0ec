"""The `tileviz` command. A script's own output stays on stdout; tileviz reports on stderr."""

import ast
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from tileviz.cli import report
from tileviz.cli.lessons import open_lessons
from tileviz.cli.subject import Outcome, Subject
from tileviz.emit import FORMATS
from tileviz.emit import emit as emitted
from tileviz.findings import DesignError
from tileviz.targets import TARGETS

_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
_WRITABLE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.group()
@click.version_option(package_name="tileviz")
def main() -> None:
    """Simulate, check and export designs for tile accelerators, without the chip.

    FILE is a design file, a Python script that uses tileviz or IRON, or script.py:function.
    """


def _pairs(_: object, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{bad[0]!r} is not of the form {option.metavar}.")
    return dict(text.split("=", 1) for text in texts)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _takes_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE and the options that go with it, gathered as one Subject."""

    @click.argument("file")
    @click.argument("script_args", nargs=-1, metavar="[-- SCRIPT ARGS]")
    @click.option(
        "--device",
        type=click.Choice(list(TARGETS)),
        metavar="TARGET",
        help="npu1, npu2, npu1_1col, ...",
    )
    @click.option(
        "--set",
        "settings",
        multiple=True,
        callback=_pairs,
        metavar="NAME=VALUE",
        help="An argument for script.py:function.",
    )
    @click.option(
        "--models", type=_EXISTING, help="A Python file that gives kernels models and costs."
    )
    def wrapped(
        file: str,
        script_args: tuple[str, ...],
        device: str | None,
        settings: dict[str, str],
        models: Path | None,
        **options: Any,
    ) -> None:
        name, _, function = file.rpartition(":")
        if not (name and function.isidentifier()):
            name, function = file, ""
        path = _EXISTING.convert(name, None, click.get_current_context())
        if settings and not function:
            raise click.UsageError(
                "--set needs a function to call: write FILE as script.py:function."
            )
        values = {key: _literal(text) for key, text in settings.items()}
        command(Subject(Path(str(path)), function, values, script_args, device, models), **options)

    wrapped.__name__, wrapped.__doc__ = command.__name__, command.__doc__
    return wrapped


_json_option = click.option("--json", "json_path", type=_WRITABLE, help="Write the results here.")


@main.command()
@click.option("--no-data", is_flag=True, help="Find the cycles without computing values.")
@click.option(
    "--input",
    "files",
    multiple=True,
    callback=_pairs,
    metavar="NAME=FILE.npy",
    help="Values for a tensor, in place of a ramp.",
)
@click.option(
    "--save", type=_WRITABLE, metavar="OUT.npz", help="Write the last run's tensors here."
)
@_json_option
@_takes_subject
def run(
    subject: Subject,
    no_data: bool,
    files: dict[str, str],
    save: Path | None,
    json_path: Path | None,
) -> None:
    """Simulate FILE, and report its cycles and findings."""
    outcome = subject.run(
        data=not no_data, inputs={name: _array(file) for name, file in files.items()}
    )
    if save and outcome.ok and outcome.runs[-1].tensors:
        _write(save, report.as_npz(outcome.runs[-1]))
    _conclude(outcome, json_path)


@main.command()
@_json_option
@_takes_subject
def check(subject: Subject, json_path: Path | None) -> None:
    """Find what is wrong with FILE's designs, without their data."""
    _conclude(subject.check(), json_path)


@main.command()
@click.option("--to", "language", required=True, type=click.Choice(list(FORMATS)))
@_takes_subject
def emit(subject: Subject, language: str) -> None:
    """Print FILE's last design in another language."""
    try:
        click.echo(emitted(subject.last_design(), language), nl=False)
    except DesignError as refusal:
        report.show_findings(refusal.findings)
        sys.exit(1)


@main.command()
@click.argument("folder", default="lessons", type=click.Path(file_okay=False, path_type=Path))
@click.argument("lab_args", nargs=-1, metavar="[-- JUPYTERLAB ARGS]")
def lab(folder: Path, lab_args: tuple[str, ...]) -> None:
    """Copy the lessons to FOLDER, never over a changed file, and open JupyterLab there."""
    open_lessons(folder, lab_args)


def _array(file: str) -> Any:
    try:
        return np.load(file)
    except (OSError, ValueError, EOFError) as problem:
        message = f"{file} is not an array written by numpy.save ({problem})."
        raise click.BadParameter(message, param_hint="--input") from None


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as problem:
        raise click.UsageError(f"Cannot write {path}: {problem.strerror}.") from None


def _conclude(outcome: Outcome, json_path: Path | None) -> None:
    report.show(outcome)
    if json_path:
        _write(json_path, report.as_json(outcome))
    sys.exit(0 if outcome.ok else 1)
