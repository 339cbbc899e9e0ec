"""The heatmaps over time: what each actor did, or how full or busy each resource was."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tileviz.analysis import CriticalPath, over_time, trace_of
from tileviz.analysis.units import percent
from tileviz.drawing.canvas import Box
from tileviz.drawing.palette import (
    CAUSE_COLOURS,
    LIGHT,
    PATH_COLOUR,
    STATE_COLOURS,
    Shades,
    opacity_of,
    rgb,
)
from tileviz.drawing.text import MEANINGS, WIDER, length_of, remark_height, width_of
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.trace import BUSY, CAUSES, STATES, State, Trace
from tileviz.trace.intervals import Intervals
from tileviz.views.gauges import Gauge, Resource, gauge
from tileviz.views.launches import NARROWEST_NAME, launch_boxes
from tileviz.views.rows import (
    BANDS,
    Row,
    by_row,
    heatmap_rows,
    row_of_track,
    shaded_image,
    stacked_image,
)
from tileviz.views.subjects import (
    colours_of,
    path_of,
    require_trace,
    title_of,
    window_of,
)

if TYPE_CHECKING:
    from tileviz.drawing.charts import Chart

_SCALE = 150  # the room for a key's bar of shades
KEY = 22  # the height of one line of a key
_GROUP = 20  # of a group's heading
_LAUNCHES = 18  # the height of their names
_SHARES = 42  # the width of the column of percentages
_PATH_ROW = Row((), "critical path", (), "by cause", None)
_STEP = 8  # pixels; where steps are shorter on average, their rows are only underlined
_CASING = "#fefefe"  # which keeps the line apart from any state, in either theme


class TimeAxis(NamedTuple):
    start: float
    end: float
    axis_end: float  # later than `end` where the axis is shared with a longer run


def heatmap(
    run: Run | Trace,
    state: State | Resource | None = None,
    *,
    start: float = 0,
    end: float | None = None,
    channels: bool = True,
    bands: int = BANDS,
    width: int = 880,
    path: bool = False,
) -> "Chart":
    """Draw what each core and DMA channel did over time, as a matplotlib Figure.

    Where one pixel spans several states, each gets its share of the row's height.

    Args:
        run: A Run, or a Trace.
        state: One state to show alone, or a resource: "memory", "fifos", "links" or "dram".
        start: The first cycle to show.
        end: The last cycle to show. By default it is the run's last.
        channels: Whether DMA channels have rows. Those on the critical path always do.
        bands: The most rows for a worker that runs on many cores. Each is the mean of its cores.
        width: The width in pixels.
        path: Whether to draw the critical path.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> figure = tv.views.heatmap(run, path=True)
    """
    start, end = window_of(require_trace(run), start, end)
    if width < 480:
        raise refusal(f"A heatmap needs a width of 480 pixels or more, not {width}.")
    if bands < 1:
        raise refusal(f"A worker needs one band or more, not {bands}.")
    window = TimeAxis(start, end, end)
    if state is None:
        return states_over_time(run, window, width, channels, bands, path)
    if path:
        raise refusal(f"The critical path is drawn over all the states. Leave out {state!r}.")
    return _gauge_over_time(run, gauge(run, state, channels, bands), window, width)


def states_over_time(
    subject: Run | Trace,
    window: TimeAxis,
    width: int,
    channels: bool = True,
    bands: int = BANDS,
    with_path: bool = False,
    title: str = "",
) -> "Chart":
    trace = trace_of(subject)
    path = path_of(subject) if with_path and trace.end else None
    rows, above = heatmap_rows(trace, channels, bands), [_PATH_ROW] if path else []
    if path and not channels:
        visited = set(path.track.tolist())
        rows = [r for r in heatmap_rows(trace, True, bands) if r in rows or visited & {*r.actors}]
    key = KEY * (1 + len(above))
    frame = TimeRows(subject, title or title_of(trace), above + rows, window, width, key)
    frame.chart.description = f"What each tile of {trace.name} did over time"
    shares = over_time(trace, frame.bins, *window[:2], [row.actors for row in rows])
    image = stacked_image(shares, frame.tops[len(above) :], frame.pitch)
    if path:
        _draw_path(frame, path, image)
    frame.paint(image)
    frame.label("busy", [*(None for _ in above), *shares[:, BUSY].mean(axis=1)])
    meanings = MEANINGS if width >= 640 else dict(zip(STATES, STATES, strict=True))
    frame.swatches(0, ((meanings[s], STATE_COLOURS[s], opacity_of(s)) for s in STATES))
    return frame.chart


def _gauge_over_time(subject: Run | Trace, gauge: Gauge, window: TimeAxis, width: int) -> "Chart":
    rows, note = gauge.summed_up(window.start, window.end)
    title, room = f"{gauge.title}: {title_of(trace_of(subject))}", width - _SCALE
    frame = TimeRows(subject, title, rows, window, width, max(remark_height(note, room) + 6, 30))
    shares = by_row(rows, gauge.over_time(frame.bins, window.start, window.end))
    shades = Shades(gauge.colour, 0, (gauge.is_sparse and shares.max()) or 1)
    frame.paint(shaded_image(shades.of(shares), frame.tops, frame.pitch))
    frame.label("mean", shares.mean(axis=1).tolist())
    frame.chart.remark((0, frame.key.y + 11), note, room)
    frame.chart.scale(Box(room + 24, frame.key.y + 4, _SCALE - 42, 8), shades)
    return frame.chart


class TimeRows:
    """A chart of labelled rows over an axis of time.

    `key` is the room above the rows, and `plot` the part of them that the run covers.
    """

    def __init__(
        self,
        subject: Run | Trace,
        title: str,
        rows: Sequence[Row],
        window: TimeAxis,
        width: int,
        key: float,
    ) -> None:
        from tileviz.drawing.charts import Chart

        self.subject, self.rows, self.window = subject, rows, window
        self.pitch = 17 if len(rows) <= 24 else 13
        groups = ["", *(row.group for row in rows)]
        headings = itertools.accumulate(a != b for a, b in itertools.pairwise(groups))
        self.tops = [at * self.pitch + count * _GROUP for at, count in enumerate(headings)]
        self._places = max(width_of(row.place, 9.5) for row in rows) * WIDER
        names = min(max(width_of(row.label, 10.5) for row in rows) * WIDER, 0.24 * width)
        left = round(names + self._places) + 28
        self.key = Box(0, 22 + remark_height(length_of(subject), width), width, key)
        top = self.key.bottom + 3 + (_LAUNCHES if trace_of(subject).launches else 0)
        whole = Box(left, top, width - left - _SHARES, self.tops[-1] + self.pitch)
        start, end, axis_end = window
        self.plot = whole._replace(width=whole.width * (end - start) / (axis_end - start))
        self.bins = max(2 * int(self.plot.width), 1)
        self.chart = Chart.titled(width, whole.bottom + 38, title, length_of(subject))
        self._draw_axis(whole)
        self._draw_launches()

    def middle(self, row: int) -> float:
        return self.plot.y + self.tops[row] + self.pitch / 2 - 1

    def paint(self, image: Array) -> None:
        """Stretch an image over the whole of `plot`."""
        extent = (self.window.start, self.window.end, 0, 1)
        self.axes.imshow(image, extent=extent, aspect="auto", interpolation="none", clip_on=False)
        self.axes.set_xlim(self.window.start, self.window.axis_end)

    def label(self, heading: str, shares: Sequence[float | None]) -> None:
        """Write each row's names on its left, and a share on its right."""
        chart, plot, right = self.chart, self.plot, self.key.right - 1
        colours, group, place = colours_of(self.subject), "", ""
        chart.write((right, plot.y + _GROUP / 2 + 1), heading, 10, LIGHT.muted, ha="right")
        for at, (row, share) in enumerate(zip(self.rows, shares, strict=True)):
            y = self.middle(at)
            if row.group != group:
                chart.write((0, y - 15), row.group, 10.5, room=right - _SHARES, weight="bold")
            if row.place and (row.place != place or row.group != group):
                chart.write((0, y), row.place, 9.5, LIGHT.muted)
            group, place = row.group, row.place
            chart.write((plot.x - 16, y), row.label, room=plot.x - self._places - 26, ha="right")
            if row.node in colours:
                chart.block(Box(plot.x - 11, y - 3.5, 7, 7), colours[row.node])
            if share is not None:
                chart.write((right, y), percent(round(share, 9)), 10, LIGHT.muted, ha="right")

    def swatches(self, line: int, entries: Iterable[tuple[str, str, float]]) -> float:
        """Draw meanings, colours and opacities on one line of the key. Return where it ends."""
        x, y = 0.0, self.key.y + (line + 0.5) * KEY
        for meaning, colour, opacity in entries:
            self.chart.block(Box(x, y - 5, 10, 10), colour, opacity)
            self.chart.write((x + 15, y), meaning, 10.5, LIGHT.muted)
            x += width_of(meaning, 10.5) * WIDER + 32
        return x

    def _draw_launches(self) -> None:
        chart, trace = self.chart, trace_of(self.subject)
        band = self.plot._replace(y=self.plot.y - _LAUNCHES, height=_LAUNCHES - 2)
        if trace.launches:
            chart.write((0, band.middle), "launches", weight="bold")
        for launch, whole, running in launch_boxes(trace, band, *self.window[:2]):
            for box in (whole, running):
                chart.block(box._replace(width=max(box.width - 1, 0)), LIGHT.muted, 0.16)
            if whole.width > NARROWEST_NAME:
                middle = whole.centre, whole.middle
                chart.write(middle, launch.name, 9.5, room=whole.width - 3, ha="center")
            if launch.start > self.window.start:
                self.axes.axvline(launch.start, color=LIGHT.muted, linewidth=0.5)

    def _draw_axis(self, whole: Box) -> None:
        self.axes = axes = self.chart.axes_at(whole)
        axes.set_yticks([])
        ticks = int(whole.width // (width_of(f"{self.window.axis_end:,.0f}", 10) * WIDER + 30))
        axes.locator_params(axis="x", integer=True, nbins=max(ticks, 1), steps=[1, 2, 2.5, 5, 10])
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(axis="x", length=3, pad=3, color=LIGHT.muted)
        at = whole.centre, whole.bottom + 31
        self.chart.write(at, "time (cycles)", 10.5, LIGHT.muted, ha="center")


def _draw_path(frame: TimeRows, path: CriticalPath, image: Array) -> None:
    """Draw the critical path over the rows, and paint its causes into the image's first row."""
    start, end, _ = frame.window
    rates = path.cycles / (path.end - path.start).clip(1)[:, None]
    parts = (Intervals.of(at, path.start, path.end, rate) for at, rate in enumerate(rates.T))
    shares = Intervals.joined(parts).binned(len(CAUSES), frame.bins, start, end)
    inks = np.array([(*rgb(CAUSE_COLOURS[cause]), 255) for cause in CAUSES], np.uint8)
    strip = stacked_image(shares[None], frame.tops[:1], frame.pitch, inks)
    image[: len(strip)] = strip

    present = (cause for cause, cycles in path.by_cause.items() if cycles)
    x = frame.swatches(1, ((cause, CAUSE_COLOURS[cause], 1) for cause in present))
    y = frame.key.y + 1.5 * KEY
    frame.chart.block(Box(x, y - 1, 16, 2), PATH_COLOUR)
    frame.chart.write((x + 21, y), "the path", 10.5, LIGHT.muted)
    _draw_line(frame, path)


def _draw_line(frame: TimeRows, path: CriticalPath) -> None:
    start, end, _ = frame.window
    rows = row_of_track(trace_of(frame.subject), frame.rows)[path.track]
    steps = np.flatnonzero((path.end > start) & (path.start < end) & (rows >= 0))
    rows, times = rows[steps], np.stack([path.start, path.end], 1)[steps].clip(start, end)
    middles = np.array([frame.middle(at) for at in range(len(frame.rows))])

    def plot(times: Array, ys: Array, colour: str, width: float) -> None:
        heights = (frame.plot.bottom - ys) / frame.plot.height
        frame.axes.plot(
            times,
            heights,
            color=colour,
            linewidth=width,
            solid_capstyle="butt",
            scaley=False,
            clip_on=False,
        )

    if np.count_nonzero(np.diff(rows)) * _STEP < frame.plot.width:
        plot(_apart(times), middles[rows].repeat(3), _CASING, 4)
        plot(_apart(times), middles[rows].repeat(3), PATH_COLOUR, 2)
        plot(times.ravel(), middles[rows].repeat(2), PATH_COLOUR, 1)
        return
    pixels = max(frame.bins // 2, 1)
    visited = Intervals.of(rows, *times.T).binned(len(middles), pixels, start, end) > 1e-6
    rows, edges = np.nonzero(np.diff(visited, axis=1, prepend=False, append=False))
    times = (start + edges * (end - start) / pixels).reshape(-1, 2)
    plot(_apart(times), middles[rows[::2]].repeat(3) + frame.pitch / 2 - 1, PATH_COLOUR, 2.5)


def _apart(pairs: Array) -> Array:
    """Flatten pairs with a NaN after each, which breaks a line."""
    return np.column_stack([pairs, np.full(len(pairs), np.nan)]).ravel()
