"""`tileviz sweep`. The table goes to stdout, and the progress and the verdict to stderr."""

import ast
import functools
import re
import signal
import sys
import warnings
from concurrent import futures
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from tileviz import explore
from tileviz.analysis.units import in_joules
from tileviz.cli import report
from tileviz.cli.files import write
from tileviz.cli.options import WRITABLE, Command, json_option, pairs, setting, takes_subject
from tileviz.cli.subject import Subject
from tileviz.explore.sweep_points import BadName, Maker
from tileviz.findings import DesignError

_INTERRUPTED = 130
_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # that is not within brackets


@click.command(cls=Command)
@click.option(
    "--vary",
    multiple=True,
    required=True,
    callback=pairs,
    metavar="NAME=A,B,C",
    help="A setting, and the values to try. Give it once for each setting.",
)
@click.option("--jobs", "-j", type=click.IntRange(1), default=1, help="Processes to use.")
@click.option(
    "--index", type=click.IntRange(0), default=0, help="Which of a script's designs, from 0."
)
@click.option("--csv", "csv_path", type=WRITABLE, help="Write the table here.")
@click.option("--svg", "svg_path", type=WRITABLE, help="Draw the heatmap and Pareto plots here.")
@json_option
@takes_subject
def sweep(
    subject: Subject,
    vary: dict[str, str],
    jobs: int,
    index: int,
    csv_path: Path | None,
    svg_path: Path | None,
    json_path: Path | None,
) -> None:
    """Time FILE's design for every combination of some settings, the fastest first.

    NAME is `target`; an argument or CompileTime parameter of a script, or {NAME} among its SCRIPT
    ARGS; a parameter of script.py:function, or an option of the compiler; in a design file,
    `depth` or PART.FIELD; or else a parameter of the chip. chip.NAME is always the chip's.
    """
    _require_compatible(subject, vary, index)
    maker = Maker(functools.partial(subject.design, index))
    try:
        plan = explore.Sweep.planned(maker, {name: _values(text) for name, text in vary.items()})
        result = _finished(explore.Sweep(subject.function or subject.path.name, plan), jobs)
    except BadName as refusal:
        raise click.UsageError(refusal.findings[0].message) from None
    except DesignError as refusal:
        report.show_findings(refusal.findings)
        sys.exit(1)
    _show(result)
    if subject.models and result.accepted:
        report.show_notes(subject.unused_models(result.best.design))
    for path, form in ((csv_path, result.table.csv), (json_path, result.table.json)):
        if path:
            write(path, form().encode())
    if svg_path:
        from tileviz.views.sweep import sweep_summary

        write(svg_path, sweep_summary(result).svg.encode())
    is_whole = result.accepted and not result.unfinished
    sys.exit(_INTERRUPTED if result.interrupted else 0 if is_whole else 1)


def _require_compatible(subject: Subject, vary: dict[str, str], index: int) -> None:
    """Refuse an option that the sweep would override, or that means nothing for this FILE."""
    if both := vary.keys() & subject.settings.keys():
        raise click.UsageError(f"Both --set and --vary give '{min(both)}'. Leave one out.")
    if both := {name.removeprefix("chip.") for name in vary} & subject.changes.keys():
        raise click.UsageError(f"Both --chip and --vary give '{min(both)}'. Leave one out.")
    if subject.device and "target" in vary:
        raise click.UsageError("Both --device and --vary give the target. Leave one out.")
    if index and (subject.function or not subject.is_script):
        raise click.UsageError(
            "--index chooses among the designs of a whole script, and a design file or a function "
            "gives only one. Leave it out."
        )


def _values(text: str) -> list[Any]:
    """Parse the comma-separated values of a --vary option.

    Commas within brackets belong to one value, as in (32,64),(64,64).
    """
    try:
        values = list(ast.literal_eval(f"[{text}]"))
    except (ValueError, SyntaxError):
        values = [setting(word.strip()) for word in _COMMA.split(text)]
    if not values:
        raise click.BadParameter("Give one value or more after the =.", param_hint="--vary")
    return values


def _finished(plan: explore.Sweep, jobs: int) -> explore.Sweep:
    # Ctrl-C reaches the workers too, and is this process's to handle.
    deaf: dict[str, Any] = {
        "initializer": signal.signal,
        "initargs": (signal.SIGINT, signal.SIG_IGN),
    }
    pool = futures.ProcessPoolExecutor(jobs, **deaf) if jobs > 1 else nullcontext()
    with pool as executor, warnings.catch_warnings():
        warnings.simplefilter("ignore", explore.Unfinished)
        return plan.resume(executor=executor)


def _show(result: explore.Sweep) -> None:
    click.echo(result.table)
    click.echo(f"\n{result.outcome}", err=True)
    if result.accepted:
        best = click.style("fastest", fg="green", bold=True)
        click.echo(f"{best}: {result.best.label} ({result.best.accuracy})", err=True)
        frugal, label = result.best_by("energy"), click.style("least energy", fg="green", bold=True)
        click.echo(
            f"{label}: {frugal.label} (an estimated {in_joules(frugal.energy or 0)})", err=True
        )
    elif result.refused:
        report.show_findings(result.refused[0].findings[:1])
