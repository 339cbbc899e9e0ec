"""What a Design and a Run show of themselves in a notebook."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tileviz.analysis.units import percent, timing
from tileviz.design import Design
from tileviz.drawing import palette
from tileviz.drawing.arrange import PAGE, PROSE, flow, heading, key, paragraph, stacked, swatch
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.marks import finding_list
from tileviz.drawing.palette import LIGHT, STATE_COLOURS, opacity_of
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import MEANINGS, first_that_fits, width_of
from tileviz.explore import Comparison, Profile, Sweep
from tileviz.explore.overlay import Overlay
from tileviz.findings import errors, plural
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.trace import State
from tileviz.trace.measured import MeasuredTrace
from tileviz.views.graph import graph
from tileviz.views.launches import launch_bar
from tileviz.views.measured import overlaid, trace_summary
from tileviz.views.profile import comparison, profile
from tileviz.views.rows import heatmap_rows, state_shares
from tileviz.views.sweep import sweep_summary

_PITCH = 18
_COLUMN = 8  # workers; more are set in two columns


def summary(subject: Design | Run) -> Picture:
    """Draw a design's graph, or a run's outcome, findings and workers, as a notebook shows them.

    Args:
        subject: A Design, or a Run. A run that failed shows its graph.

    Example:
        >>> picture = tv.views.summary(tv.examples.split_join())
    """
    run = placed(subject)
    findings = finding_list(run.findings, PROSE)
    if isinstance(subject, Design):
        drawing = graph(run)
        return stacked(drawing, findings).described(drawing.description)
    where = f"{run.design.name} on {run.design.target}"
    if run.machine and run.trace and run.ok:
        outcome = plural(run.cycles, "cycle")
        title = stacked(heading(outcome, where, PROSE), paragraph(timing(run), PROSE), gap=3)
        verdict = "" if run.findings else "No findings. "
        limits = f"Not checked: {'; '.join(run.unchecked)}." if run.unchecked else ""
        parts = [title, findings, _state_bars(run), paragraph(verdict + limits, PROSE, 10.5)]
        if run.trace.launches:
            parts.insert(2, launch_bar(run.trace, PROSE))
    else:
        outcome = _failure(run)
        title = heading(outcome, where, PROSE, LIGHT.ink if run.ok else LIGHT.error)
        parts = [title, findings, graph(run)]
    return stacked(*parts, gap=14).described(f"{where}: {outcome}")


def _failure(run: Run) -> str:
    if run.trace is None:
        return "Not run"
    hung = any(finding.code == "deadlock" for finding in errors(run.findings))
    return f"{'Hung' if hung else 'Failed'} after {plural(run.trace.end, 'cycle')}"


def _state_bars(run: Run) -> Picture:
    assert run.trace
    rows = [row for row in heatmap_rows(run.trace, channels=False, bands=1) if row.group != "host"]
    if not rows:
        return paragraph("")
    shares, colours = state_shares(run.trace, rows), palette.colours(run.design)
    # A core that runs no worker, such as a queue, has a colour by its place.
    colours |= {row.label: palette.worker_colour(at) for at, row in enumerate(rows) if not row.node}
    names = min(max(width_of(row.label, 11) for row in rows), 130)
    columns = 1 if len(rows) <= _COLUMN else 2
    length, down = (PAGE // 2 - 70 - names if columns > 1 else 460), -(-len(rows) // columns)
    pictures = []
    for first in range(0, len(rows), down):
        canvas = Canvas()
        for line, row in enumerate(rows[first : first + down]):
            parts = dict(zip(STATE_COLOURS, shares[first + line], strict=True))
            tip = ", ".join(f"{percent(share)} {state}" for state, share in parts.items())
            marks, y = canvas.group(row.node, f"{row.label}: {tip}"), line * _PITCH + 7
            marks.rect(Box(0, y - 4.5, 9, 9), colours.get(row.node or row.label, LIGHT.muted), 2)
            marks.text((14, y), row.label, room=names)
            _draw_shares(marks, Box(names + 22, y - 7, length, 14), parts)
        pictures.append(Picture(canvas, names + 22 + length, down * _PITCH - 4, ""))
    entries = (swatch(STATE_COLOURS[s], MEANINGS[s], opacity_of(s)) for s in STATE_COLOURS)
    sizes = [row.size for row in rows]
    fewest, most = min(sizes), max(sizes)
    cores = f"{most}" if fewest == most else f"{fewest} to {most}"
    note = paragraph(f"Each bar is the mean of {cores} cores." if most > 1 else "", size=10.5)
    return stacked(flow(pictures, PAGE, 24, 0), key([*entries, note], PROSE), gap=8)


def _draw_shares(canvas: Canvas, whole: Box, shares: dict[State, float]) -> None:
    """Draw one bar for each state, with as much of a label as it has room for."""
    x = whole.x
    for state, share in shares.items():
        bar, colour = whole._replace(x=x, width=share * whole.width), STATE_COLOURS[state]
        if bar.width:
            canvas.rect(bar, colour, fill_opacity=opacity_of(state))
        ink = LIGHT.muted if state == "idle" else palette.text_on(colour)
        labels = (f"{percent(share)} {state}", percent(share))
        if label := first_that_fits(labels, bar.width, 9.5):
            canvas.text((bar.centre, bar.middle), label, 9.5, ink, anchor="middle")
        x = bar.right


def register() -> None:
    """Make Designs, Runs and what is made of them show themselves, if IPython is running."""
    from IPython.core.getipython import get_ipython

    if (shell := get_ipython()) and shell.display_formatter:
        for kind, view in (
            (Design, summary),
            (Run, summary),
            (Profile, profile),
            (Comparison, comparison),
            (Sweep, sweep_summary),
            (MeasuredTrace, trace_summary),
            (Overlay, overlaid),
        ):
            shell.display_formatter.mimebundle_formatter.for_type(kind, partial(_bundle, view))


def _bundle(view: Callable[[Any], Picture], subject: object) -> dict[str, str]:
    return view(subject)._repr_mimebundle_()
