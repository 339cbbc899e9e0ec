"""The heatmap under a player: a row for each actor, which can be selected and scrubbed along."""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup
from PIL import Image

from tileviz.analysis import over_time
from tileviz.analysis.units import percent
from tileviz.drawing import palette
from tileviz.drawing.canvas import Box
from tileviz.drawing.palette import PHASE_COLOURS
from tileviz.drawing.text import MEANINGS, round_ticks
from tileviz.layout import Array
from tileviz.sim import Run, traced
from tileviz.trace import STATES, Trace
from tileviz.views.launches import launch_boxes
from tileviz.views.rows import Row, heatmap_rows, stacked_image, state_shares

_BINS = 800
_BANDS = 2  # so that all three workers of a core show without scrolling
_PITCH = 9  # a row is drawn twice as many pixels high
_MOST_TICKS = 6

_GLYPHS = {
    "busy": "M-3-4.2 4.4 0-3 4.2z",
    "starved": "M-4.2 0a4.2 4.2 0 1 0 8.4 0 4.2 4.2 0 1 0-8.4 0z"
    "M-2.4 0a2.4 2.4 0 1 1 4.8 0 2.4 2.4 0 1 1-4.8 0z",
    "blocked": "M-3.6-3.6h7.2v7.2h-7.2z",
    "exchange": "M-4.8 0-.7-3.8v2.7h1.4v-2.7L4.8 0 .7 3.8V1.1H-.7v2.7z",
    "idle": "M-3.6-.9h7.2v1.8h-7.2z",
}

_STRIP = Markup(
    '{launches}<div class="tv-rows"><div>{buttons}'
    '<div data-timeline><img alt="" draggable="false" src="data:image/png;base64,{png}"></div>'
    '</div></div><div class="tv-axis"><small>cycles</small><div>{ticks}</div></div>'
    '<ul class="tv-key">{key}</ul>'
)
_LAUNCHES = Markup('<div class="tv-axis tv-launches"><small>launches</small><div>{}</div></div>')
_LAUNCH = Markup(
    '<span data-launch="{0}" title="{0}" style="left:{1:.3%};width:{2:.3%}">{0}</span>'
)
_ENTRY = Markup(
    '<li title="{0.meaning}"><svg viewBox="-8 -8 16 16" aria-hidden="true">'
    '<rect x="-8" y="-8" width="16" height="16" rx="3" fill="{0.colour}" fill-opacity="{1}"/>'
    '<path d="{0.glyph}" fill="{2}"/></svg>{0.state}</li>'
)
_ROW = Markup(
    '<button class="{kind}" data-node="{node}" title="{tip}" aria-label="{tip}">'
    '<small>{place}</small><span>{label}</span><i style="background:{colour}"></i>'
    "<small>{busy} busy</small></button>"
)


class StateStyle(NamedTuple):
    state: str
    meaning: str
    colour: str
    ink: str
    glyph: str  # a path within a square of side 10 around the origin


STATE_STYLES = [
    StateStyle(state, MEANINGS[state], colour, palette.text_on(colour), _GLYPHS[state])
    for state, colour in palette.STATE_COLOURS.items()
]
# A tile of supersteps is busy in two ways, and the difference is their whole point.
_EXCHANGE = PHASE_COLOURS["exchange"]
STATE_STYLES.append(
    StateStyle(
        "exchange", "busy, exchanging", _EXCHANGE, palette.text_on(_EXCHANGE), _GLYPHS["exchange"]
    )
)


def heatmap_html(run: Run) -> Markup:
    """Return a run's heatmap. It holds only aggregates, so it does not grow with the trace."""
    machine, trace = traced(run)
    bands = _BANDS * (3 if machine.lockstep else 1)
    rows, length = heatmap_rows(trace, bands=bands), max(trace.end, 1)
    shares = over_time(run, _BINS, sets=[row.actors for row in rows])
    image = stacked_image(shares, [at * _PITCH for at in range(len(rows))], _PITCH)
    Image.fromarray(image).save(png := io.BytesIO(), "png", compress_level=1)
    tick = Markup('<small style="left:{:.3%}">{:,}</small>')
    ticks = round_ticks(0, length, length / _MOST_TICKS)
    return _STRIP.format(
        buttons=Markup().join(_buttons(run, rows, state_shares(trace, rows))),
        launches=_launches(trace),
        png=base64.b64encode(png.getvalue()).decode(),
        ticks=Markup().join(tick.format(cycle / length, cycle) for cycle in ticks),
        key=Markup().join(
            map(_entry, STATE_STYLES if machine.lockstep else STATE_STYLES[: len(STATES)])
        ),
    )


def _launches(trace: Trace) -> Markup:
    bars = Markup().join(
        _LAUNCH.format(launch.name, box.x, box.width)
        for launch, box, _ in launch_boxes(trace, Box(0, 0, 1, 1), 0, trace.end)
    )
    return _LAUNCHES.format(bars) if bars else bars


def _entry(look: StateStyle) -> Markup:
    opacity = palette.IDLE_OPACITY if look.state == "idle" else 1
    return _ENTRY.format(look, opacity, look.ink if opacity == 1 else "currentColor")


def _buttons(run: Run, rows: list[Row], totals: Array) -> Iterator[Markup]:
    colours = palette.colours(run.design)
    for before, row, total in zip([rows[0], *rows], rows, totals, strict=False):
        shares = dict(zip(STATES, map(percent, total), strict=True))
        summary = ", ".join(f"{share} {state}" for state, share in shares.items())
        yield _ROW.format(
            kind="" if row.group == before.group else "tv-new-group",
            node=row.node or "",
            tip=f"{row.label}, {row.group} {row.place}: {summary}",
            place=row.place or row.group,
            label=row.label,
            colour=colours.get(row.node or "", "none"),
            busy=shares["busy"],
        )
