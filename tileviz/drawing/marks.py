"""The marks that views share: findings and their badges, wires, hatching and gauges."""

from collections.abc import Sequence
from typing import NamedTuple

from tileviz.drawing.arrange import flow, heading, key_entry, paragraph, stacked
from tileviz.drawing.canvas import (
    Attribute,
    Box,
    Canvas,
    Point,
    arrowhead,
    legal,
    polygon,
    smooth,
    towards,
)
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import MONOSPACE, MONOSPACE_EM
from tileviz.findings import Finding, Note, Severity, Source, errors_first, plural
from tileviz.machine import Usage
from tileviz.sim import Run

SEVERITY_COLOURS: dict[Severity, str] = {"error": LIGHT.error, "warning": LIGHT.warning}

_MOST_FINDINGS = 8
_INDENT = 24
_PITCH = 6  # of hatching


def badge(canvas: Canvas, at: Point, severity: Severity, text: str = "!") -> None:
    """Draw a disc for an error, or a triangle for a warning."""
    x, y = at
    style: dict[str, Attribute] = {"stroke": LIGHT.paper, "stroke_width": 1.5}
    if severity == "error":
        canvas.circle(at, 8, LIGHT.error, **style)
    else:
        triangle = polygon((x, y - 10), (x + 9.5, y + 6.5), (x - 9.5, y + 6.5))
        canvas.shape(triangle, LIGHT.warning, **style)
    canvas.text(at, text, 10, LIGHT.paper, anchor="middle", bold=True)


def badge_entry(severity: Severity, meaning: str, text: str = "!") -> Picture:
    symbol = Canvas()
    badge(symbol, (8, 7), severity, text)
    return key_entry(symbol, 16, meaning)


def finding_list(findings: Sequence[Finding], room: float) -> Picture:
    cards = [_card(finding, room) for finding in errors_first(findings)[:_MOST_FINDINGS]]
    if left_out := len(findings) - len(cards):
        more = plural(left_out, "more finding")
        cards.append(paragraph(f"and {more}: see run.findings or tv.check(design)"))
    return stacked(*cards, gap=10)


def unplaced(run: Run) -> Picture:
    """Return what stands in for a view that needs a placement, when there is none."""
    title = heading(run.design.name, f"cannot be placed on {run.design.target} yet")
    picture = stacked(title, finding_list(run.findings, 640), gap=10)
    return picture.described(f"Why {run.design.name} cannot be placed")


def _card(finding: Finding, room: float) -> Picture:
    canvas, colour = Canvas(), SEVERITY_COLOURS[finding.severity]
    source, room = Source(finding.file, finding.line), room - _INDENT
    badge(canvas, (8, 8), finding.severity)
    body = stacked(
        heading(f"{finding.severity}: {finding.code}", str(source), room, colour),
        paragraph(finding.message, room, 13, LIGHT.ink),
        _code(source.text, room),
        *(_step(number, note, room) for number, note in enumerate(finding.notes, 1)),
        gap=4,
    )
    body.draw_on(canvas, (_INDENT, 0))
    return Picture(canvas, _INDENT + body.width, body.height, "")


def _step(number: int, note: Note, room: float) -> Picture:
    canvas = Canvas()
    canvas.text((12, 8.5), f"{number}.", 12, LIGHT.error, anchor="end", bold=True)
    said = [
        paragraph(note.text, room - 18, 12, LIGHT.ink),
        paragraph(str(Source(note.file, note.line)), room - 18, 12),
    ]
    (line := flow(said, room - 18, 8, 0)).draw_on(canvas, (18, 0))
    return Picture(canvas, 18 + line.width, line.height, "")


def _code(line: str, room: float) -> Picture:
    canvas, size = Canvas(), 12
    fits = int((room - 16) / (size * MONOSPACE_EM))
    line = line if len(line) <= fits else line[: fits - 1] + "…"
    box = Box(0, 0, len(line) * size * MONOSPACE_EM + 16, 22 if line else 0)
    canvas.rect(box, LIGHT.panel, 4)
    canvas.text((8, box.middle), line, size, font_family=MONOSPACE)
    return Picture(canvas, box.width, box.height, "")


class WireEnds(NamedTuple):
    """A wire that playback moves objects along. One of its ends is a fifo."""

    source: str
    target: str | None
    is_route: bool = False  # all the way from the fifo's producer

    def attributes(self) -> dict[str, str]:
        start = "data_route" if self.is_route else "data_source"
        return {start: legal(self.source), "data_target": legal(self.target or "")}


def wire(
    canvas: Canvas,
    points: Sequence[Point],
    colour: str,
    *,
    shared: bool = False,
    cascade: bool = False,
    head: bool = True,
    leg: WireEnds | None = None,
) -> None:
    """Draw the line of a stream or a copy: double for shared memory, and bold for a cascade."""
    labels = leg.attributes() if leg else {}
    (canvas.arrow if head else canvas.line)(
        points, colour, 4.4 if shared or cascade else 1.6, **labels
    )
    if shared:
        end = towards(points[-1], points[-2], 10.5 * head)
        canvas.line([*points[:-1], end], LIGHT.paper, 1.8)


def route(
    canvas: Canvas, pieces: Sequence[Sequence[Point]], colour: str, leg: WireEnds, zoom: float
) -> None:
    """Draw a stream's route as one path, with an arrowhead at the end of each of its pieces."""
    head = 6.6 * zoom
    lines = (
        smooth([*rest, towards(tip, rest[-1], head - zoom)], 8 * zoom) for *rest, tip in pieces
    )
    canvas.shape("".join(lines), "none", stroke=colour, stroke_width=1.6 * zoom, **leg.attributes())
    canvas.shape("".join(arrowhead(each[-2], each[-1], head, head / 2) for each in pieces), colour)


def copy_entries() -> list[Picture]:
    return [_wire_entry("copies of boxes", False), _wire_entry("circular buffer", True)]


def wire_entries(streamed: bool, shared: bool, cascade: bool = False) -> list[Picture]:
    drawn = {"DMA stream": streamed, "shared memory": shared, "cascade": cascade}
    styles = {"shared memory": {"shared": True}, "cascade": {"cascade": True}}
    return [_wire_entry(kind, **styles.get(kind, {})) for kind in drawn if drawn[kind]]


def _wire_entry(meaning: str, shared: bool = False, cascade: bool = False) -> Picture:
    wire(symbol := Canvas(), [(0, 7), (26, 7)], LIGHT.muted, shared=shared, cascade=cascade)
    return key_entry(symbol, 26, meaning)


def hatch(canvas: Canvas, box: Box) -> None:
    """Hatch a box. The lines of neighbours meet, as x + y on each is a multiple of the pitch."""
    path = []
    for line in range(
        int((box.x + box.y) // _PITCH) + 1, int((box.right + box.bottom) // _PITCH) + 1
    ):
        total = line * _PITCH
        left, right = max(box.x, total - box.bottom), min(box.right, total - box.y)
        path.append(f"M{left:.1f} {total - left:.1f}L{right:.1f} {total - right:.1f}")
    canvas.rect(box, LIGHT.paper, fill_opacity=0.55)
    canvas.shape("".join(path), "none", stroke=LIGHT.muted, stroke_width=0.6)


def hatch_entry(meaning: str) -> Picture:
    symbol, box = Canvas(), Box(0, 1, 14, 12)
    hatch(symbol, box)
    symbol.rect(box, stroke=LIGHT.rule)
    return key_entry(symbol, 14, meaning)


def draw_gauge(canvas: Canvas, track: Box, usage: Usage) -> None:
    share = min(usage.need / max(usage.limit, 1), 1)
    canvas.rect(track, LIGHT.rule, 1.5)
    canvas.rect(track._replace(width=max(2, share * track.width)), usage_ink(usage), 1.5)


def usage_ink(usage: Usage) -> str:
    return LIGHT.error if usage.is_over else LIGHT.muted
