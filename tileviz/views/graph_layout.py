"""Where the parts of a design go in a left-to-right drawing.

A fifo is a box of its own between its ends, so broadcasts and loose ends need no special case.
Parts are put in columns here; Graphviz orders each column and gives the heights.
"""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tileviz.design import Design, Fifo
from tileviz.views.geometry import Box, Point, Size
from tileviz.views.graph_order import Edge, columns_of, edges_of

_POINTS = 72  # to Graphviz's inch
_GUTTER = 34  # between the rows of a wrapped chain
_TURN = 14  # how far a wrapped wire stands off

Slot = str | tuple[int, int]  # a part, or where the nth edge passes through a column


class Wire(NamedTuple):
    """From a node to a fifo, from a fifo to a node, or from a buffer to a worker that uses it."""

    source: str
    target: str
    points: tuple[Point, ...]  # `geometry.smooth` makes a path of them


class Layout(NamedTuple):
    boxes: dict[str, Box]
    wires: list[Wire]
    width: float
    height: float


def graph_layout(
    design: Design, sizes: Mapping[str, Size], *, gap: float = 24, wrap_at: float = math.inf
) -> Layout:
    """Places every element of a design, however unfinished. One with no size is a point.

    `gap` is the least room between columns. A drawing wider than `wrap_at` continues on a new row
    wherever a single wire can carry it there.
    """
    edges = edges_of(design)
    column: dict[Slot, int] = {**columns_of(list(design.by_name), edges)}
    if not column:
        return Layout({}, [], 0, 0)
    chains = []
    for at, edge in enumerate(edges):
        passed = [(at, each) for each in range(column[edge.left] + 1, column[edge.right])]
        column.update({slot: slot[1] for slot in passed})
        chains.append([edge.left, *passed, edge.right])
    size = {slot: sizes.get(slot, (0, 0)) if isinstance(slot, str) else (0, 0) for slot in column}
    legs = [leg for chain in chains for leg in itertools.pairwise(chain)]
    grid = _Grid(column, size, _middles(size, legs), legs, gap, wrap_at)
    heights = _attachments(design, edges, chains, grid.boxes)
    wires = []
    for at, (edge, chain) in enumerate(zip(edges, chains, strict=True)):
        points = grid.thread(chain, heights[at, edge.left], heights[at, edge.right])
        wires.append(Wire(edge.source, edge.target, points[::-1] if edge.backward else points))
    return Layout({name: grid.boxes[name] for name in design.by_name}, wires, *grid.extent)


def _middles(size: Mapping[Slot, Size], legs: list[tuple[Slot, Slot]]) -> dict[Slot, float]:
    """Graphviz sees only numbers, so no name can upset it and no font is needed."""
    import graphviz
    import pygraphviz

    number = {slot: str(at) for at, slot in enumerate(size)}
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.2", "splines": "none"},
        node_attr={"label": "", "shape": "box", "fixedsize": "true"},
    )
    for slot, (_, height) in size.items():
        dot.node(number[slot], height=f"{height / _POINTS:.4f}")
    dot.edges((number[left], number[right]) for left, right in legs)
    drawn = json.loads(pygraphviz.AGraph(string=dot.source).draw(format="json0", prog="dot"))
    upward = {node["name"]: float(node["pos"].split(",")[1]) for node in drawn["objects"]}
    return {slot: -upward[number[slot]] for slot in size}


class _Grid:
    """Sets columns side by side, in one row or several."""

    def __init__(
        self,
        column: Mapping[Slot, int],
        size: Mapping[Slot, Size],
        middle: Mapping[Slot, float],
        legs: list[tuple[Slot, Slot]],
        gap: float,
        wrap_at: float,
    ) -> None:
        self.column = column
        members: list[list[Slot]] = [[] for _ in range(max(column.values()) + 1)]
        climbs: list[list[float]] = [[] for _ in members]
        for slot, at in column.items():
            members[at].append(slot)
        for left, right in legs:
            climbs[column[left]].append(abs(middle[left] - middle[right]))
        widths = [max(size[slot][0] for slot in slots) for slots in members]
        # Steep wires need more room, to stay apart.
        gaps = [gap + min(0.22 * max(each, default=0), 110) for each in climbs]
        spans = [width + after for width, after in zip(widths, gaps, strict=True)]
        rows = _rows(spans, [len(each) == 1 for each in climbs], wrap_at)
        indent = _TURN + 2 if len(rows) > 1 else 0
        self.boxes: dict[Slot, Box] = {}
        self.bands: list[Box] = []  # the space of each column, within its row
        y = 0.0
        for row in rows:
            slots = [slot for at in row for slot in members[at]]
            top = min(middle[slot] - size[slot][1] / 2 for slot in slots)
            height = max(middle[slot] + size[slot][1] / 2 for slot in slots) - top
            x: float = indent
            for at in row:
                self.bands.append(band := Box(x, y, widths[at], height))
                for slot in members[at]:
                    wide, high = size[slot]
                    corner = band.centre - wide / 2, y + middle[slot] - top - high / 2
                    self.boxes[slot] = Box(*corner, wide, high)
                x += spans[at]
            y += height + _GUTTER
        self.extent = max(band.right for band in self.bands) + indent, y - _GUTTER

    def thread(self, chain: list[Slot], first: float, last: float) -> tuple[Point, ...]:
        """Level within each column, so that it meets no box, and curving only between them."""
        heights = [first, *(self.boxes[slot].middle for slot in chain[1:-1]), last]
        stops = [(self.bands[self.column[s]], y) for s, y in zip(chain, heights, strict=True)]
        points = [(self.boxes[chain[0]].right, first)]
        for (left, y), (right, next_y) in itertools.pairwise(stops):
            if left.y == right.y:
                points += [(left.right, y), (right.x - 7, next_y)]
            else:
                out, back, gutter = left.right + _TURN, right.x - _TURN, right.y - _GUTTER / 2
                points += [(out, y), (out, gutter), (back, gutter), (back, next_y)]
        points.append((self.boxes[chain[-1]].x, last))
        return tuple(point for point, _ in itertools.groupby(points))


def _rows(spans: list[float], may_end: list[bool], room: float) -> list[range]:
    """Rows of about equal length. Each ends with a node, so that its fifo starts the next."""
    total = sum(spans)
    aim = total / max(math.ceil(total / room), 1)
    starts, used = [0], 0.0
    for at, span in enumerate(spans[:-3]):
        used += span
        if used >= aim - span and may_end[at] and at % 2 == 0:
            starts.append(at + 1)
            used = 0
    return [range(*ends) for ends in itertools.pairwise([*starts, len(spans)])]


def _attachments(
    design: Design, edges: list[Edge], chains: list[list[Slot]], boxes: Mapping[Slot, Box]
) -> dict[tuple[int, str], float]:
    """The height at which each edge meets each of its parts: spread out, and never crossing."""
    sides: dict[tuple[str, bool], list[tuple[float, int]]] = defaultdict(list)
    for at, (edge, chain) in enumerate(zip(edges, chains, strict=True)):
        sides[edge.left, True].append((boxes[chain[1]].middle, at))
        sides[edge.right, False].append((boxes[chain[-2]].middle, at))
    heights = {}
    for (name, _), met in sides.items():
        box, order = boxes[name], [at for _, at in sorted(met)]
        pitch = min(10, (box.height - 10) / len(order)) if box.height > 10 else 0
        places = {at: place - (len(order) - 1) / 2 for place, at in enumerate(order)}
        if isinstance(design.by_name[name], Fifo):
            # A broadcast fans out from one point. Only the two ways round a loop are kept apart.
            loops = len({edges[at].target == name for at in order}) > 1
            places = {at: loops * (0.5 - (edges[at].target == name)) for at in order}
        heights.update({(at, name): box.middle + place * pitch for at, place in places.items()})
    return heights
