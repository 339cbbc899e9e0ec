"""The heatmap of what each tile did over time."""

import itertools
import math
from typing import TYPE_CHECKING

from tileviz.analysis import STATES, over_time, traced
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.views import palette
from tileviz.views.geometry import Box
from tileviz.views.heatmap_rows import BANDS, Row, by_row, heatmap_rows, stacked_image
from tileviz.views.palette import LIGHT, STATE_COLOURS, opacity_of
from tileviz.views.states import MEANINGS, length_of
from tileviz.views.subjects import require_run
from tileviz.views.text import percent, width_of

if TYPE_CHECKING:
    from tileviz.views.charts import Chart

_TOP = 62  # below the title and the key
_GROUP = 20  # the height of a group's heading
_SHARES = 42  # the width of the column of percentages


def heatmap(
    run: Run,
    *,
    start: float = 0,
    end: float | None = None,
    channels: bool = True,
    bands: int = BANDS,
    width: int = 880,
) -> "Chart":
    """A matplotlib Figure with a row for each core and DMA channel, from cycle `start` to `end`.

    Where one pixel spans several states, the row is stacked: each gets its share of the height.
    A worker that runs on many cores has at most `bands` rows, each the mean of its cores.
    """
    from tileviz.views.charts import WIDER, Chart

    require_run(run)
    machine, trace = traced(run)
    end = min(max(trace.end, 1), math.inf if end is None else end)
    if not 0 <= start < end:
        raise refusal(f"Give a start before the end, within the run's {trace.end:,} cycles.")
    if width < 480:
        raise refusal(f"A heatmap needs a width of 480 pixels or more, not {width}.")
    if bands < 1:
        raise refusal(f"A worker needs one band or more, not {bands}.")
    rows = heatmap_rows(machine, channels, bands)
    pitch = 17 if len(rows) <= 24 else 13
    tops = _row_tops(rows, pitch)
    names = min(max(width_of(row.label, 10.5) for row in rows) * WIDER, 0.22 * width)
    left = round(names) + 58 + 10 * any(len(row.actors) > 1 for row in rows)
    plot = Box(left, _TOP, width - left - _SHARES, tops[-1] + pitch)
    shares = by_row(rows, over_time(run, 2 * int(plot.width), start, end))

    description = f"What each tile of {run.design.name} did over time"
    chart = Chart.sized(width, plot.bottom + 38, description)
    axes = chart.axes_at(plot)
    image = stacked_image(shares, tops, pitch)
    axes.imshow(
        image, extent=(start, end, 0, 1), aspect="auto", interpolation="none", clip_on=False
    )
    axes.set_yticks([])
    ticks = int(plot.width // (width_of(f"{end:,.0f}", 10) * WIDER + 30))
    axes.locator_params(axis="x", integer=True, nbins=ticks, steps=[1, 2, 2.5, 5, 10])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="x", length=3, pad=3, color=LIGHT.muted)
    chart.write((plot.centre, plot.bottom + 31), "time (cycles)", 10.5, LIGHT.muted, ha="center")
    chart.write((width - 1, plot.y + _GROUP / 2 + 1), "busy", 10, LIGHT.muted, ha="right")
    _label_rows(chart, run, rows, [plot.y + top + pitch / 2 - 1 for top in tops], plot, shares)
    chart.entitle(f"{run.design.name} on {machine.chip.name}", length_of(run))
    x = 0.0
    for state, colour in STATE_COLOURS.items():
        meaning = MEANINGS[state] if width >= 640 else state
        chart.block(Box(x, 43, 10, 10), colour, opacity_of(state))
        chart.write((x + 15, 48), meaning, 10.5, LIGHT.muted)
        x += width_of(meaning, 10.5) * WIDER + 32
    return chart


def _row_tops(rows: list[Row], pitch: int) -> list[int]:
    groups = ["", *(row.group for row in rows)]
    headings = itertools.accumulate(a != b for a, b in itertools.pairwise(groups))
    return [at * pitch + count * _GROUP for at, count in enumerate(headings)]


def _label_rows(
    chart: "Chart", run: Run, rows: list[Row], middles: list[float], plot: Box, shares: Array
) -> None:
    colours, group, place = palette.colours(run.design), "", ""
    busy = shares[:, STATES.index("busy")].mean(axis=1).round(9)
    for row, y, share in zip(rows, middles, busy, strict=True):
        if row.group != group:
            chart.write((0, y - 15), row.group, 10.5, room=plot.right, weight="bold")
        if row.place and (row.place != place or row.group != group):
            chart.write((0, y), row.place, 9.5, LIGHT.muted)
        group, place = row.group, row.place
        chart.write((plot.x - 16, y), row.label, room=plot.x - 57, ha="right")
        if row.node:
            chart.block(Box(plot.x - 11, y - 3.5, 7, 7), colours[row.node])
        chart.write((plot.right + _SHARES - 1, y), percent(share), 10, LIGHT.muted, ha="right")
