"""A Document as the browser draws and inspects it."""

import functools
from collections.abc import Sequence
from xml.etree.ElementTree import tostring

from msgspec import Struct

from tileviz.design import Design, Fifo, Tensor
from tileviz.design.connect import kind_of
from tileviz.design.model import Element, Node
from tileviz.design.sequence import host_sequence
from tileviz.ir import to_python
from tileviz.sim import Run
from tileviz.views import palette
from tileviz.views.array_tiles import shared_names
from tileviz.views.canvas import Canvas
from tileviz.views.cores import copies
from tileviz.views.geometry import Box, Point, smooth
from tileviz.views.graph_picture import part_pictures
from tileviz.views.wires import wire
from tileviz.widgets.arranging import arrange, displaced
from tileviz.widgets.document import Document
from tileviz.widgets.facts import Fact, facts_of
from tileviz.widgets.fields import Look, fields_of

_printed = functools.lru_cache(maxsize=256)(to_python)


class Neighbour(Struct):
    fifo: str
    node: str


class Part(Struct):
    name: str
    kind: str
    description: str
    marks: str  # SVG
    box: Box
    moved: bool  # it is not where the layout's wires expect it
    dragged: bool
    colour: str | None
    fields: Sequence[Look]
    facts: Sequence[Fact]
    inputs: Sequence[Neighbour]
    outputs: Sequence[Neighbour]
    copies: tuple[bool, bool]  # whether one arrives, and whether one leaves
    code: int | None  # a position among the scene's programs


class Wire(Struct):
    source: str
    target: str
    path: str
    marks: str
    shared: bool
    head: bool
    colour: str


class Scene(Struct):
    name: str
    fields: Sequence[Look]
    parts: Sequence[Part]
    wires: Sequence[Wire]
    programs: Sequence[str]  # the host sequence is first


def scene_of(document: Document, run: Run) -> Scene:
    """`run` is of the same design, but for where its nodes were dragged."""
    design, machine, pictures = document.design, run.machine, part_pictures(run)
    colours, copied = palette.colours(design), copies(design)
    layout = arrange(design, {name: (each.width, each.height) for name, each in pictures.items()})
    moved = displaced(design, layout.boxes)
    texts = {worker.name: _printed(worker.program) for worker in design.workers}
    programs = list(dict.fromkeys([_printed(host_sequence(design).program), *texts.values()]))
    parts = [
        Part(
            name,
            kind_of(part) if isinstance(part, Node) else type(part).__name__.lower(),
            pictures[name].description,
            _markup(pictures[name].marks),
            moved.get(name, layout.boxes[name]),
            name in moved,
            isinstance(part, Node) and part.position is not None,
            colours.get(name),
            [field.look for field in fields_of(document, part)],
            list(facts_of(machine, part)),
            *_neighbours(design, part),
            (any(name == to for _, to in copied), any(name == start for start, _ in copied)),
            programs.index(texts[name]) if name in texts else None,
        )
        for name, part in design.by_name.items()
    ]
    shared = shared_names(run.machine)
    wires = [_wire(design, shared, colours, *each) for each in layout.wires]
    return Scene(design.name, [f.look for f in fields_of(document, None)], parts, wires, programs)


def _markup(marks: Canvas) -> str:
    return tostring(marks.element, encoding="unicode")


def _wire(
    design: Design,
    shared: set[str],
    colours: dict[str, str],
    source: str,
    target: str,
    points: Sequence[Point],
) -> Wire:
    """One of its ends is a fifo, unless it joins a worker to a buffer or a tensor."""
    fifo = next((end for end in (source, target) if isinstance(design.by_name[end], Fifo)), None)
    colour = colours[fifo] if fifo else palette.LIGHT.muted
    copied = any(isinstance(design.by_name[end], Tensor) for end in (source, target)) and not fifo
    head = copied or fifo == source
    wire(marks := Canvas(), points, colour, shared=fifo in shared, head=head)
    return Wire(source, target, smooth(points), _markup(marks), fifo in shared, head, colour)


def _neighbours(design: Design, part: Element) -> tuple[list[Neighbour], list[Neighbour]]:
    """What feeds a part and what it feeds, in the order of its ports."""
    into, out = ([fifo for fifo, _ in side(part.name)] for side in (design.inputs, design.outputs))
    if isinstance(part, Fifo):
        into = out = [part]
    return (
        [Neighbour(f.name, (f.producer and f.producer.node) or "the host") for f in into],
        [Neighbour(f.name, end.node or "the host") for f in out for end in f.consumers],
    )
