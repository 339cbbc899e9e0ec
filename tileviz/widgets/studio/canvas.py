"""The Studio's canvas: the graph view in pieces that can be dragged, laid out and folded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import tostring

from msgspec import Struct
from msgspec.structs import replace

from tileviz.design import Design, End, Fifo, Tensor
from tileviz.design.connect import FIRST_TYPE, kind_of
from tileviz.design.model import Node
from tileviz.drawing import palette
from tileviz.drawing.canvas import Box, Canvas, Point, Size, smooth
from tileviz.drawing.marks import wire
from tileviz.sim import Run
from tileviz.views.array import shared_names
from tileviz.views.graph import part_pictures
from tileviz.views.graph_folding import Groups, folded
from tileviz.views.graph_layout import Layout, copies, graph_layout

MANY = 8  # copies of a worker, above which a design starts folded

_STAGES = ("input", "split", "forward", "worker", "join", "output")
_FIFO_TO_COME = (54, 42)
_WRAP_AT = 1000
_CLEARANCE = 12


class CanvasFigure(Struct):
    """A part on the canvas."""

    name: str
    members: Sequence[str]  # the parts that it stands for, itself first
    description: str
    marks: str  # SVG
    box: Box
    moved: bool  # it is not where the layout's wires expect it
    sources: Sequence[str]  # the figures at the other ends of its wires
    targets: Sequence[str]


class CanvasWire(Struct):
    source: str
    target: str
    path: str
    marks: str
    shared: bool
    head: bool
    colour: str


class Drawing(NamedTuple):
    figures: list[CanvasFigure]
    wires: list[CanvasWire]


def drawing_of(design: Design, run: Run, groups: Groups) -> Drawing:
    """Return the canvas's figures and wires. `run` may lack the nodes' positions."""
    pictures, colours = part_pictures(run, design, groups), palette.colours(design)
    design = folded(design, groups)
    sizes = {name: (pictures[name].width, pictures[name].height) for name in design.by_name}
    layout = arrange(design, sizes)
    moved, shared = displaced(design, layout.boxes), shared_names(run.design, run.machine)
    figures = [
        CanvasFigure(
            name,
            groups.get(name, [name]),
            pictures[name].description,
            _markup(pictures[name].marks),
            moved.get(name, layout.boxes[name]),
            name in moved,
            [each.source for each in layout.wires if each.target == name],
            [each.target for each in layout.wires if each.source == name],
        )
        for name in design.by_name
    ]
    return Drawing(figures, [_wire(design, shared, colours, *each) for each in layout.wires])


def _markup(marks: Canvas) -> str:
    return tostring(marks.element, encoding="unicode")


def _wire(
    design: Design,
    shared: set[str],
    colours: dict[str, str],
    source: str,
    target: str,
    points: Sequence[Point],
) -> CanvasWire:
    """Draw one wire, which takes the colour of the fifo at its end if there is one."""
    fifo = next((end for end in (source, target) if isinstance(design.by_name[end], Fifo)), None)
    colour = colours[fifo] if fifo else palette.LIGHT.muted
    copied = any(isinstance(design.by_name[end], Tensor) for end in (source, target)) and not fifo
    head = copied or fifo == source
    wire(marks := Canvas(), points, colour, shared=fifo in shared, head=head)
    return CanvasWire(source, target, smooth(points), _markup(marks), fifo in shared, head, colour)


def arrange(design: Design, sizes: Mapping[str, Size]) -> Layout:
    """Lay out the canvas. A loose node waits where it would be once it is connected."""
    order = {node.name: at for at, node in enumerate(design.nodes)}
    likely = [
        Fifo(f"\n{at}", FIRST_TYPE, End(source), (End(target),))
        for at, (source, target) in enumerate(dict.fromkeys(_likely_connections(design)))
    ]
    fifos = sorted(
        (*design.fifos, *likely), key=lambda fifo: [order.get(e.node or "", 0) for e in fifo.ends]
    )
    room = {**sizes, **{fifo.name: _FIFO_TO_COME for fifo in likely}}
    layout = graph_layout(replace(design, fifos=tuple(fifos)), room, gap=20, wrap_at=_WRAP_AT)
    real = design.by_name.keys()
    return layout._replace(
        boxes={name: layout.boxes[name] for name in real},
        wires=[wire for wire in layout.wires if {wire.source, wire.target} <= real],
    )


def displaced(design: Design, boxes: Mapping[str, Box]) -> dict[str, Box]:
    """Return the boxes of the dragged nodes, and of any that must step down to clear those."""
    moved = {
        node.name: Box(*node.position, *boxes[node.name][2:])
        for node in design.nodes
        if node.position
    }
    for name in sorted((node.name for node in design.nodes), key=lambda name: boxes[name].y):
        box = boxes[name]
        while name not in moved and (hit := next(filter(box.overlaps, moved.values()), None)):
            box = box._replace(y=hit.bottom + _CLEARANCE)
        if box != boxes[name]:
            moved[name] = box
    return moved


def _likely_connections(design: Design) -> Iterator[tuple[str, str]]:
    def stage(node: Node) -> int:
        return _STAGES.index(kind_of(node))

    copying = {name for ends in copies(design) for name in ends}
    for node in (node for node in design.nodes if node.name not in copying):
        if not design.inputs(node.name):
            earlier = [other for other in design.nodes if stage(other) < stage(node)]
            if earlier:
                yield max(earlier, key=stage).name, node.name
        if not design.outputs(node.name):
            later = [other for other in design.nodes if stage(other) > stage(node)]
            if later:
                yield node.name, min(later, key=stage).name
