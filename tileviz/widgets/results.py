"""What the browser shows of a run. Only aggregates go to it, never the trace."""

import base64
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from PIL import Image

from tileviz import examples
from tileviz.analysis import STATES, breakdown, over_time, traced
from tileviz.design import Fifo, Worker
from tileviz.findings import Finding, Severity, Source
from tileviz.sim import Run
from tileviz.views.heatmap_rows import by_row, heatmap_rows, stacked_image
from tileviz.views.states import length_of
from tileviz.views.subjects import blamed, errors_first
from tileviz.views.text import percent
from tileviz.widgets.body import FILE_NAME, line_of
from tileviz.widgets.document import Document
from tileviz.widgets.running import Job

_EXAMPLES = Path(examples.__file__).parent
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


class Problem(Struct):
    """A finding, with its place in the text of any worker's body, and its repairs."""

    code: str
    severity: str
    message: str
    notes: Sequence[str]
    nodes: Sequence[str]
    place: str
    lines: Sequence[tuple[str, int]]
    repairs: Sequence[str]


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


def problems_of(document: Document, job: Job) -> list[Problem]:
    """Errors first."""
    findings = errors_first(job.latest.findings)
    return [
        Problem(
            finding.code,
            finding.severity,
            finding.message,
            [note.text for note in finding.notes],
            finding.nodes,
            _place(finding),
            _lines(document, finding),
            [repair.description for repair in job.repairs if repair.finding == finding],
        )
        for finding in findings
    ]


def badges_of(run: Run) -> list[tuple[str, Severity]]:
    """The parts to mark. The fifos of a hang have captions instead."""
    others = blamed(finding for finding in run.findings if finding.code != "deadlock")
    return [
        (name, severity)
        for name, severity in blamed(run.findings).items()
        if name in others or not isinstance(run.design.by_name.get(name), Fifo)
    ]


def _place(finding: Finding) -> str:
    """Nothing for a typed body, whose line is marked, or for the source of an example."""
    if finding.file == FILE_NAME or Path(finding.file or "").parent == _EXAMPLES:
        return ""
    return str(Source(finding.file, finding.line))


def _lines(document: Document, finding: Finding) -> list[tuple[str, int]]:
    at, parts = Source(finding.file, finding.line), map(document.design.by_name.get, finding.nodes)
    workers = (part for part in parts if isinstance(part, Worker))
    return [(each.name, line) for each in workers if (line := line_of(document, each, at))]
