"""How each part of a design looks in the graph: a small Picture, for the layout to place."""

from collections.abc import Sequence
from typing import NamedTuple

from tileviz.design import Barrier, Buffer, Design, Fifo, Link, Tensor, Worker
from tileviz.design.model import ANYWHERE, Pin
from tileviz.drawing.canvas import Box, Canvas, legal, polygon
from tileviz.drawing.palette import LIGHT, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import tile_name, width_of

LONGEST = 150  # pixels of any one label
CELL = 8  # the width of one object in a pool
_MOST_CELLS = 6
_HEIGHT = 42


class Level(NamedTuple):
    """How full one pool is."""

    full: int
    depth: int


def tensor_node(tensor: Tensor) -> Picture:
    canvas, detail = Canvas(), str(tensor.type)
    dashes = "4 3" if tensor.role == "scratch" else None
    box = Box(0, 0, _width(tensor.name, detail) + 24, _HEIGHT)
    canvas.rect(box, LIGHT.paper, 14, stroke=LIGHT.ink, stroke_width=1.25, stroke_dasharray=dashes)
    _caption(canvas, box, tensor.name, detail)
    return Picture(canvas, box.width, box.height, f"{tensor.kind} {tensor.name}: {detail}")


def worker_node(
    design: Design, worker: Worker, label: str, colour: str, tile: Pin, cores: int
) -> Picture:
    canvas, ink = Canvas(), text_on(colour)
    place = f"× {cores} cores" if cores > 1 else _place(tile)
    body = worker.program.name
    if worker.role != "compute":
        body = "copies in" if worker.role == "reader" else "copies out"
    gap = 8 if place else 0
    named = min(width_of(label, 12, True), LONGEST) + gap + width_of(place, 10)
    width = max(named, min(width_of(body, 10.5), LONGEST), 40) + 18
    box = Box(0, 0, width, _tall_enough(design, worker.name))
    canvas.rect(box, colour, 6, data_worker=legal(worker.name))
    canvas.text((9, box.middle - 7), label, 12, ink, bold=True, room=LONGEST)
    canvas.text((width - 9, box.middle - 6.3), place, 10, ink, anchor="end")
    canvas.text((9, box.middle + 8), body, 10.5, ink, room=LONGEST)
    tip = f"worker {worker.name} runs {worker.program.name} {place}"
    return Picture(canvas, width, box.height, tip.strip())


def link_node(design: Design, link: Link, label: str, tile: Pin) -> Picture:
    """Draw a link. A split widens to the right, and a join narrows."""
    canvas = Canvas()
    kind = "" if label.startswith(link.kind) else link.kind
    detail = f"{kind} {_place(tile)}".strip()
    width = _width(label, detail) + 18
    slope = 0 if link.kind == "forward" else 10
    height = max(_tall_enough(design, link.name), _HEIGHT + 1.6 * slope)
    left, right = (slope, 0) if link.kind == "split" else (0, slope)
    outline = polygon((0, left), (width, right), (width, height - right), (0, height - left))
    canvas.shape(outline, LIGHT.panel, stroke=LIGHT.muted, stroke_width=1.25)
    _caption(canvas, Box(0, 0, width, height), label, detail)
    return Picture(canvas, width, height, f"{link.kind} {link.name} {_place(tile)}".strip())


def memory_node(part: Buffer | Barrier, label: str) -> Picture:
    canvas = Canvas()
    detail = f"buffer, {part.type}" if isinstance(part, Buffer) else part.kind
    box = Box(0, 0, _width(label, detail) + 18, _HEIGHT - 4)
    canvas.rect(box, LIGHT.paper, 3, stroke=LIGHT.muted, stroke_dasharray="3 2")
    _caption(canvas, box, label, detail)
    return Picture(canvas, box.width, box.height, f"{part.name}: {detail}")


def fifo_node(fifo: Fifo, label: str, colour: str, levels: Sequence[Level] = ()) -> Picture:
    """Draw a fifo's name and pools. Its wire is left to the caller, and goes under them."""
    canvas = Canvas()
    initial = len(fifo.initial) // fifo.type.nbytes
    start = Level(min(initial, fifo.depth), fifo.depth)
    pools = [pool(level, colour, counted=True) for level in levels] or [pool(start, colour)]
    pools = [] if fifo.cascade else pools
    across = sum(each.width + 8 for each in pools) - 8
    detail = str(fifo.type) + (f", sent ×{fifo.repeat}" if fifo.repeat > 1 else "")
    detail = f"{fifo.type.nbytes:,} B at a time" if fifo.cascade else detail
    labels = min(max(width_of(label, 10.5), width_of(detail, 9.5)), LONGEST)
    box = Box(0, 0, max(labels + 4, across + 12), _HEIGHT)
    canvas.rect(box, LIGHT.paper, fill_opacity=0)  # something to point at
    canvas.text((box.centre, 6), label, 10.5, anchor="middle", room=LONGEST)
    canvas.text((box.centre, 36), detail, 9.5, LIGHT.muted, anchor="middle", room=LONGEST)
    middle, x = (box.centre, box.middle), -across / 2
    cells = canvas.group(at=middle, data_pools=legal(fifo.name), data_room=box.width)
    for each in pools:
        each.draw_on(cells, (x, -each.height / 2))
        x += each.width + 8
    tip = f"fifo {fifo.name}: {detail}, depth {fifo.depth}"
    tip = f"cascade {fifo.name}: {detail}" if fifo.cascade else tip
    return Picture(canvas, box.width, box.height, tip + (f", {initial} initial" if initial else ""))


def pool(level: Level, colour: str, counted: bool = False) -> Picture:
    """Draw a cell for each buffer, filled if it holds an object. A deep pool is one bar."""
    canvas, (full, depth) = Canvas(), level
    number = f"{full}/{depth}" if counted or full else str(depth)
    cells = CELL * min(depth, _MOST_CELLS)
    box = Box(0, 0, cells + width_of(number, 9.5) + 6, 14)
    canvas.rect(box, LIGHT.paper, 2)
    if full:
        canvas.rect(Box(0, 0, cells * full / depth, box.height), colour, 1)
    for at in range(1, depth if depth <= _MOST_CELLS else 0):
        canvas.line([(at * CELL, 0), (at * CELL, box.height)], LIGHT.paper if at < full else colour)
    canvas.rect(box._replace(width=cells), radius=2, stroke=colour, stroke_width=1.25)
    canvas.text((cells + 3.5, box.middle), number, 9.5)
    return Picture(canvas, box.width, box.height, "")


def tag(text: str) -> Picture:
    canvas, box = Canvas(), Box(0, 0, min(width_of(text, 9.5, True), LONGEST) + 10, 14)
    canvas.rect(box, LIGHT.ink, 7, stroke=LIGHT.paper)
    middle = box.centre, box.middle
    canvas.text(middle, text, 9.5, LIGHT.paper, anchor="middle", bold=True, room=LONGEST)
    return Picture(canvas, box.width, box.height, "")


def _place(tile: Pin) -> str:
    return "" if tile == ANYWHERE else tile_name(tile)


def _width(name: str, detail: str) -> float:
    return min(max(width_of(name, 12, True), width_of(detail, 10), 28), LONGEST)


def _tall_enough(design: Design, name: str) -> float:
    return max(_HEIGHT, 10 + 9 * max(len(design.inputs(name)), len(design.outputs(name))))


def _caption(canvas: Canvas, box: Box, name: str, detail: str) -> None:
    lift = 7 if detail else 0
    canvas.text((box.centre, box.middle - lift), name, 12, anchor="middle", bold=True, room=LONGEST)
    if detail:
        at = box.centre, box.middle + 8
        canvas.text(at, detail, 10, LIGHT.muted, anchor="middle", room=LONGEST)
