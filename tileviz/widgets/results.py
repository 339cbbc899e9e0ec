"""What the browser shows of a run. Only aggregates go to it, never the trace."""

import base64
import io
import itertools
from collections.abc import Sequence

from msgspec import Struct
from PIL import Image

from tileviz.analysis import STATES, breakdown, over_time, traced
from tileviz.sim import Run
from tileviz.views.heatmap_rows import by_row, heatmap_rows, stacked_image
from tileviz.views.states import length_of
from tileviz.views.text import percent

_BINS = 800
_BANDS = 2  # so that all three workers of a core show without scrolling
_PITCH = 9  # a row is drawn twice as many pixels high
_serials = itertools.count()


class Row(Struct):
    group: str
    tile: str
    label: str
    node: str | None
    shares: dict[str, str]  # of the run, by state


class Results(Struct):
    cycles: int
    length: str
    unchecked: Sequence[str]
    rows: Sequence[Row]
    heatmap: str  # a data URL
    inputs: Sequence[str]  # both are empty if the run gave no values
    outputs: Sequence[str]
    serial: int  # two runs may differ in their values alone


def results_of(run: Run) -> Results:
    machine, trace = traced(run)
    rows = heatmap_rows(machine, bands=_BANDS)
    totals = by_row(rows, breakdown(run)) / max(trace.end, 1)
    shares = by_row(rows, over_time(run, _BINS))
    image = stacked_image(shares, [at * _PITCH for at in range(len(rows))], _PITCH)
    Image.fromarray(image).save(png := io.BytesIO(), "png", compress_level=1)
    tensors = run.design.tensors if run.ok else ()
    return Results(
        trace.end,
        length_of(run),
        run.unchecked,
        [
            Row(
                row.group,
                row.place,
                row.label,
                row.node,
                dict(zip(STATES, map(percent, total), strict=True)),
            )
            for row, total in zip(rows, totals, strict=True)
        ],
        f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}",
        [tensor.name for tensor in tensors if tensor.role == "input"],
        [tensor.name for tensor in tensors if tensor.role == "output"],
        next(_serials),
    )
