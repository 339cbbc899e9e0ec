"""The graph of a function's operations, with a box around each group that was fused."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.design import Design
from tileviz.drawing import palette
from tileviz.drawing.arrange import heading, key, key_entry, side_by_side, stacked, table
from tileviz.drawing.canvas import Box, Canvas, Point, arrowhead
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import sides, width_of
from tileviz.ir.ops import FOLDS
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.targets.block_passes import replayed

ROOM = 900
_SIZE, _HEIGHT, _WIDEST = 11, 36, 170
_MARGIN = 11  # inside a group's box
_POINTS = 72  # in one of Graphviz's inches
_REDUCTIONS = {fold: name for name, fold in FOLDS.items()}
_MOST_GRAPHS = 4

_Place = tuple[str | None, str]  # the group that a node is in, and its tensor


def groups(subject: Design | Run) -> Picture:
    """Draw the operations of a compiled function, and the groups that they were fused into.

    Args:
        subject: A Design that was compiled from a NumPy function, or a Run of one.

    Example:
        >>> a = np.ones((64, 64), np.float32)
        >>> picture = tv.views.groups(tv.compile(lambda a: np.exp(a @ a), a, target="mesh"))
    """
    design = placed(subject).design
    _, scheduler = replayed(design)
    schedule = design.schedule
    assert schedule
    rows = [["", "group", "cores", "estimated cycles"]]
    rows += (
        [str(at), group.name, f"{group.cores:,}", f"{group.explanation.cycles:,}"]
        for at, group in enumerate(schedule, 1)
    )
    graph = operation_graph([*scheduler.unfused.values()], schedule.fused)
    drawing = side_by_side(graph, table(rows, (0, 2, 3), _WIDEST), wrap_at=ROOM)
    title = heading(f"{design.name} on {design.target}", schedule.summary, ROOM)
    return stacked(title, drawing, gap=12).described(f"{design.name}: {schedule.summary}")


def operation_graph(
    graphs: Sequence[KernelGraph], fused: Collection[str] | None = None, room: float = ROOM
) -> Picture:
    """Draw unfused graphs. With `fused`, each group has a box with its number."""
    drawings, count = [], 0
    for graph in graphs[:_MOST_GRAPHS]:
        drawing = _Drawing(graph, fused, count)
        drawings.append(drawing.picture(room))
        count += len(drawing.groups)
    entries = [_entry("an input", "input"), _entry("a result that is stored", "stored")]
    entries += [_entry("a result that stays in the cores", "fused")] if fused else []
    more = heading("", f"{len(graphs) - _MOST_GRAPHS} more graphs are not drawn.")
    width = max(each.width for each in drawings) if drawings else room
    parts = [*drawings, *([more] if graphs[_MOST_GRAPHS:] else []), key(entries, max(width, 260))]
    return stacked(*parts, gap=12)


class _Node(NamedTuple):
    name: str
    detail: str
    kind: str  # "input", "stored" or "fused"

    @property
    def width(self) -> float:
        widths = width_of(self.name, _SIZE, bold=True), width_of(self.detail, _SIZE)
        return min(max(widths), _WIDEST) + 16


class _Drawing:
    """The nodes and edges of one graph. An operation that is repeated has a node in each group."""

    def __init__(self, graph: KernelGraph, fused: Collection[str] | None, earlier: int) -> None:
        self.graph, self.fused, self.ops = graph, fused, {op.name: op for op in graph.ops}
        self.nodes: dict[_Place, _Node] = {}
        self.edges: list[tuple[_Place, _Place]] = []
        stored = [name for name in self.ops if name not in (fused or ())]
        for name in stored:
            self._add(name, name)
        self.groups = dict(enumerate(stored if fused is not None else (), earlier))

    def _add(self, group: str, name: str) -> _Place:
        op, is_fused = self.ops.get(name), name in (self.fused or ())
        place = (group if is_fused else name if op else None), name
        if place not in self.nodes:
            shape = sides(self.graph.types[name].shape)
            kind = "fused" if is_fused else "stored" if op else "input"
            self.nodes[place] = _Node(name, f"{_kind(op)}, {shape}" if op else shape, kind)
            self.edges += [(self._add(group, each), place) for each in (op.inputs if op else ())]
        return place

    def picture(self, room: float) -> Picture:
        """Draw it from left to right if there is room for that, and otherwise downwards."""
        across = self._drawn(self._laid_out("LR"))
        return across if across.width <= room else self._drawn(self._laid_out("TB"))

    def _laid_out(self, direction: str) -> Any:
        """Return Graphviz's layout. It sees only numbers, so no name can upset it."""
        import pygraphviz

        numbers = {place: str(at) for at, place in enumerate(self.nodes)}
        dot = pygraphviz.AGraph(directed=True, rankdir=direction, nodesep=0.18, ranksep=0.25)
        dot.node_attr.update(label="", shape="box", fixedsize="true", height=_HEIGHT / _POINTS)
        dot.edge_attr.update(arrowsize=0.6)
        for place, node in self.nodes.items():
            dot.add_node(numbers[place], width=node.width / _POINTS)
        for at, group in self.groups.items():
            members = [numbers[place] for place in self.nodes if place[0] == group]
            dot.add_subgraph(members, f"cluster{at}", margin=_MARGIN)
        dot.add_edges_from([(numbers[tail], numbers[head]) for tail, head in self.edges])
        return json.loads(dot.draw(format="json0", prog="dot"))

    def _drawn(self, layout: Any) -> Picture:
        *_, width, height = map(float, layout["bb"].split(","))
        canvas, objects = Canvas(), {each["name"]: each for each in layout["objects"]}

        def point(text: str) -> Point:
            *_, x, y = text.split(",")
            return float(x), height - float(y)

        boxes = {}
        for at in self.groups:
            left, low, right, high = map(float, objects[f"cluster{at}"]["bb"].split(","))
            boxes[at], colour = (
                Box(left, height - high, right - left, high - low),
                palette.worker_colour(at),
            )
            canvas.rect(boxes[at], colour, 8, fill_opacity=0.13, stroke=colour)
        for edge in layout.get("edges", ()):
            tip, start, *curve = map(point, edge["pos"].split())
            path = f"M{start[0]:.1f} {start[1]:.1f}C" + " ".join(
                f"{x:.1f} {y:.1f}" for x, y in curve
            )
            canvas.shape(path, "none", stroke=LIGHT.muted, stroke_width=1.2)
            canvas.shape(arrowhead(curve[-1], tip, 7, 3), LIGHT.muted)
        for at, box in boxes.items():
            corner, colour = (box.right - 6, box.y + 2), palette.worker_colour(at)
            canvas.circle(corner, 9, colour)
            canvas.text(
                corner, str(at + 1), _SIZE, palette.text_on(colour), anchor="middle", bold=True
            )
        for at, node in enumerate(self.nodes.values()):
            x, y = point(objects[str(at)]["pos"])
            marks, room = canvas.group(tip=f"{node.name}: {node.detail}"), node.width - 12
            _outline(
                marks, Box(x - node.width / 2, y - _HEIGHT / 2, node.width, _HEIGHT), node.kind
            )
            marks.text((x, y - 7), node.name, _SIZE, anchor="middle", bold=True, room=room)
            marks.text((x, y + 7), node.detail, _SIZE, LIGHT.muted, anchor="middle", room=room)
        return Picture(canvas, width, height, "")


def _kind(op: TensorOp) -> str:
    """Return the name that NumPy has for an operation."""
    if op.products:
        return "matmul"
    if reduction := next(iter(op.reductions.values()), None):
        return _REDUCTIONS.get(reduction.op, reduction.op)
    return {"load": "copy", "cast": "astype", "const": "fill"}.get(op.value.op, op.value.op)


def _outline(canvas: Canvas, box: Box, kind: str) -> None:
    if kind == "input":
        canvas.rect(box, LIGHT.panel, box.height / 3, stroke=LIGHT.rule)
    elif kind == "stored":
        canvas.rect(box, LIGHT.paper, 3, stroke=LIGHT.ink, stroke_width=1.5)
    else:
        canvas.rect(box, LIGHT.paper, 3, stroke=LIGHT.muted, stroke_dasharray="3 2")


def _entry(meaning: str, kind: str) -> Picture:
    _outline(symbol := Canvas(), Box(0, 1, 20, 12), kind)
    return key_entry(symbol, 20, meaning)
