"""A coprocessor's design: the host and its queues, their tokens, and who uses which buffer."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tileviz.design import Buffer, Tensor
from tileviz.drawing.arrange import heading, key, key_entry, paragraph, stacked
from tileviz.drawing.canvas import Box, Canvas, polygon
from tileviz.drawing.marks import badge, badge_entry
from tileviz.drawing.nodes import memory_node, tensor_node
from tileviz.drawing.palette import LIGHT, text_on, worker_colour
from tileviz.drawing.picture import Picture
from tileviz.findings import blamed, plural
from tileviz.ir import nodes as n
from tileviz.ir.walk import blocks, statements, touched
from tileviz.machine import HOST, Machine
from tileviz.sim import Run

_WIDTH, _HEIGHT, _GAP = 104, 46, 52  # of an actor's box, and between two
_TOP = 56  # for the lines over the boxes
_ROW = 50
_MOST_ROWS = 16

Accesses = dict[
    tuple[str, int], set[bool]
]  # for a buffer and a queue or the host, whether it writes


def queue_graph(run: Run) -> Picture:
    machine = run.machine
    assert machine
    design, body = run.design, machine.host.program.body
    accesses: Accesses = defaultdict(set)
    for parameter, who, writes in _uses(body, HOST):
        accesses[machine.host.bound[parameter].node, who].add(writes)
    parts: list[Tensor | Buffer] = [*design.tensors, *design.buffers]
    labels = {
        part.name: tensor_node(part) if isinstance(part, Tensor) else memory_node(part, part.name)
        for part in parts[:_MOST_ROWS]
    }
    left = max(label.width for label in labels.values()) + 28
    boxes = [
        Box(left + at * (_WIDTH + _GAP), _TOP, _WIDTH, _HEIGHT) for at in range(len(machine.actors))
    ]
    canvas, marked = Canvas(), blamed(run.findings)
    bottom = _TOP + _HEIGHT + 14 + _ROW * len(labels)
    _draw_actors(canvas, machine, boxes, bottom)
    _draw_tokens(canvas, body, boxes)
    for row, (name, label) in enumerate(labels.items()):
        y, marks = _TOP + _HEIGHT + 14 + _ROW * (row + 0.5), canvas.group(name, label.description)
        marks.line([(label.width, y), (boxes[-1].right, y)], LIGHT.rule, 1.5)
        label.draw_on(marks, (0, y - label.height / 2))
        for who, box in enumerate(boxes):
            _draw_accesses(marks, (box.centre, y), accesses.get((name, who), set()), _colour(who))
        if name in marked:
            badge(marks, (label.width - 3, y - label.height / 2 + 3), marked[name])
    detail = f"for {design.target}: {_census(body)}"
    badges = (badge_entry(each, each) for each in sorted(set(marked.values())))
    entries = [*_entries(body), *badges]
    hidden = len(parts) - len(labels)
    more = f"{hidden:,} more buffers are not shown." if hidden else ""
    drawing = Picture(canvas, boxes[-1].right + 2, bottom, "")
    rows = heading(design.name, detail, drawing.width), drawing, paragraph(more)
    return stacked(*rows, key(entries, drawing.width), gap=6).described(f"{design.name} {detail}")


def _uses(block: n.Block, who: int) -> Iterator[tuple[str, int, bool]]:
    for statement in block:
        for writes in (False, True):
            yield from ((str(ref.base), who, writes) for ref in touched(statement, writes=writes))
        for inner in blocks(statement):
            yield from _uses(inner, statement.queue if isinstance(statement, n.Region) else who)


def _census(body: n.Block) -> str:
    nouns = {n.Sync: "sync", n.CacheBarrier: "cache barrier", n.Token: "token operation"}
    counts = Counter[type](type(statement) for statement in statements(body))
    found = (plural(counts[kind], noun) for kind, noun in nouns.items() if counts[kind])
    return ", ".join(found) or "no synchronisation"


def _colour(who: int) -> str:
    return LIGHT.muted if who == HOST else worker_colour(who - 1)


def _draw_actors(canvas: Canvas, machine: Machine, boxes: list[Box], bottom: float) -> None:
    used = {s.queue for s in statements(machine.host.program.body) if isinstance(s, n.Region)}
    for at, (actor, box) in enumerate(zip(machine.actors, boxes, strict=True)):
        queue, is_used = machine.queues.get(at), at == HOST or at in used
        duty = "with a cache" if queue is None else queue.work if is_used else "not used"
        marks = canvas.group(tip=f"{actor.name}: {duty}", data_actor=str(at))
        if is_used:
            stem = [(box.centre, box.bottom), (box.centre, bottom - 8)]
            marks.line(stem, _colour(at), 1.5, opacity=0.45)
        if queue and is_used:
            fill, ink, outline = _colour(at), text_on(_colour(at)), None
        elif is_used:
            fill, ink, outline = LIGHT.panel, LIGHT.ink, LIGHT.muted
        else:
            fill, ink, outline = LIGHT.panel, LIGHT.muted, LIGHT.rule
        marks.rect(box, fill, 6, stroke=outline)
        marks.text((box.centre, box.middle - 7), actor.name, 12, ink, anchor="middle", bold=True)
        marks.text((box.centre, box.middle + 9), duty, 10.5, ink, anchor="middle")
        if queue and is_used:
            start = boxes[HOST].centre
            route = [(start, _TOP), (start, 4), (box.centre, 4), (box.centre, _TOP)]
            canvas.arrow(route, LIGHT.muted, 1.25, stroke_dasharray="4 3")


def _draw_tokens(canvas: Canvas, body: n.Block, boxes: list[Box]) -> None:
    """Draw the tokens: between neighbours across their gap, and otherwise over the top."""
    pairs = ((s.sender, s.receiver) for s in statements(body) if isinstance(s, n.Token))
    for sender, receiver in dict.fromkeys(pairs):
        start, end, side = boxes[sender], boxes[receiver], 1 if sender < receiver else -1
        if abs(sender - receiver) == 1:
            y = start.middle - 8 * side
            route = [(start.centre + side * _WIDTH / 2, y), (end.centre - side * _WIDTH / 2, y)]
        else:
            y, inset = _TOP - 24 - 6 * side, side * (28 - 8 * side)
            xs = start.centre + inset, end.centre - inset
            route = [(xs[0], _TOP), (xs[0], y), (xs[1], y), (xs[1], _TOP)]
        marks = canvas.group(tip=f"tokens from queue {sender} to queue {receiver}")
        marks.arrow(route, _colour(sender), 2)


def _draw_accesses(
    canvas: Canvas, at: tuple[float, float], accesses: set[bool], colour: str
) -> None:
    """Draw a triangle that points up to its actor for a read, and down for a write."""
    for place, writes in enumerate(sorted(accesses)):
        x, y, way = at[0] + 14 * (place - (len(accesses) - 1) / 2), at[1], 1 if writes else -1
        outline = polygon((x - 6, y - 5 * way), (x + 6, y - 5 * way), (x, y + 6 * way))
        canvas.shape(outline, colour if writes else LIGHT.paper, stroke=colour, stroke_width=1.5)


def _entries(body: n.Block) -> Iterator[Picture]:
    arrows = (n.Region, "issues work", 1.25, "4 3"), (n.Token, "tokens", 2, None)
    for kind, meaning, width, dashes in arrows:
        if any(isinstance(statement, kind) for statement in statements(body)):
            symbol = Canvas()
            symbol.arrow([(0, 7), (24, 7)], LIGHT.muted, width, stroke_dasharray=dashes)
            yield key_entry(symbol, 24, meaning)
    for writes in (False, True):
        _draw_accesses(symbol := Canvas(), (7, 7), {writes}, LIGHT.muted)
        yield key_entry(symbol, 14, "writes" if writes else "reads")
