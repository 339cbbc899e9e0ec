"""The graph view: a design from left to right, marked with what is wrong with it."""

from collections.abc import Iterable, Mapping, Sequence

from tileviz.analysis import WaitChain, WaitStep, hang_of, occupancy
from tileviz.analysis.pools import PoolEnd, pool_ends
from tileviz.design import Design, Fifo, Link, Tensor, Worker
from tileviz.design.launches import only_launch
from tileviz.design.model import ANYWHERE, Element, Pin
from tileviz.drawing import nodes, palette
from tileviz.drawing.arrange import PAGE, heading, key, key_entry, paragraph, stacked
from tileviz.drawing.canvas import Box, Canvas, Point
from tileviz.drawing.marks import (
    SEVERITY_COLOURS,
    WireEnds,
    badge,
    badge_entry,
    copy_entries,
    wire,
    wire_entries,
)
from tileviz.drawing.nodes import Level
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import shorten, width_of
from tileviz.findings import Severity, blamed, plural, refusal
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.views.array import instances, shared_names, tiles_of
from tileviz.views.graph_folding import Groups, firsts, folded, must_fold, repeats
from tileviz.views.graph_layout import Layout, Wire, copies, graph_layout
from tileviz.views.launches import chosen_launch, launch_title, short_name
from tileviz.views.target_pictures import own_view

_LINE = 17
_MOST_LAUNCHES = 16
_ROOM = 10  # around the drawing, for badges


def graph(
    subject: Design | Run,
    highlight: Iterable[str] = (),
    notes: Mapping[str, str] | None = None,
    *,
    launch: str | None = None,
) -> Picture:
    """Draw tensors, workers and links, and the fifos between them. A run that hung shows why.

    Args:
        subject: A Design, or a Run.
        highlight: The names of parts to pick out. All the others are faded.
        notes: A word to tag each of some parts with, by the part's name.
        launch: The one launch to draw. By default each is drawn below the one before.

    Example:
        >>> picture = tv.views.graph(tv.examples.split_join(), ["w0"], {"w0": "slow"})
    """
    run = placed(subject)
    design, chain = run.design, hang_of(run)
    picked = {highlight} if isinstance(highlight, str) else set(highlight)
    if unknown := picked - design.by_name.keys():
        raise refusal(f"The design has nothing named {min(unknown)!r} to highlight.")
    if unknown := set(notes or ()) - design.by_name.keys():
        raise refusal(f"The design has nothing named {min(unknown)!r} to put a note on.")
    own = own_view(run, "graph")
    if own and (picked or notes):
        raise refusal(
            f"{design.target} draws its own graph, which highlight= and notes= cannot mark. "
            "Leave them out."
        )
    if own:
        return own(run)
    shared = shared_names(run.design, run.machine)
    # The chain says more than a ring round each part that it names.
    marked = blamed(f for f in run.findings if not (chain and f.code == "deadlock"))
    marked = {name: severity for name, severity in marked.items() if name in design.by_name}
    drawings, is_folded = [], False
    for name in (names := _launches_to_draw(run, launch)):
        part = only_launch(design, name) if name else design
        groups = repeats(part, is_launch=bool(name)) if name or must_fold(part) else {}
        faded, is_folded = _all_but(part, picked, groups), is_folded or bool(groups)
        drawn = _drawing(run, part, groups, shared, marked, faded, notes or {})
        title = [paragraph(launch_title(design, name), size=12, fill=LIGHT.ink)] if name else []
        drawings.append(stacked(*title, drawn, gap=0) if name else drawn)
    if not launch and (more := len(design.launches[len(names) :])):
        drawings.append(paragraph(f"{more:,} more are left out. Choose one with launch=."))
    drawing = stacked(*drawings, gap=12) if drawings[1:] else drawings[0]
    streamed = bool(run.machine and run.machine.streams)
    cascades = [fifo for fifo in design.fifos if fifo.cascade]
    entries = [
        *(
            copy_entries()
            if copies(design)
            else wire_entries(streamed, bool(shared), bool(cascades))
        ),
        *(_hang_entries() if chain else _pool_entries(design)),
        *(badge_entry(severity, severity) for severity in sorted(set(marked.values()))),
    ]
    if any(tensor.role == "scratch" for tensor in design.tensors):
        (outline := Canvas()).rect(
            Box(0, 1, 22, 12), radius=6, stroke=LIGHT.ink, stroke_dasharray="4 3"
        )
        entries.append(key_entry(outline, 22, "scratch tensor or constant"))
    fifos = [fifo for fifo in design.fifos if not fifo.cascade]
    counts: dict[str, Sequence[Element]] = {
        "worker": design.workers,
        "link": design.links,
        "fifo": fifos,
        "cascade": cascades,
    }
    census = ", ".join(plural(len(each), noun) for noun, each in counts.items() if each)
    detail = f"for {design.target}: {census or 'no workers yet'}"
    if design.launches:
        detail += f", in {plural(len(design.launches), 'launch')}"
    if is_folded:
        detail += ". Parts that are alike are drawn once"
    room = max(drawing.width, 500)
    picture = stacked(heading(design.name, detail, room), drawing, key(entries, room), gap=6)
    return picture.described(f"The graph of {design.name} {detail}")


def _launches_to_draw(run: Run, launch: str | None) -> Sequence[str]:
    """Return the one launch that was asked for or is at fault, or else the first few."""
    first = chosen_launch(run, launch)
    return run.design.launches[:_MOST_LAUNCHES] if first and run.ok and not launch else [first]


def _chain_edges(design: Design, chain: WaitChain) -> set[frozenset[str]]:
    """Return the pairs of parts whose wires the waits follow."""
    edges = set()
    for hop in chain.steps:
        part = design.by_name[hop.fifo]
        ends = part.ends if isinstance(part, Fifo) else ()
        host = [end.node for end in ends if design.is_host(end)]
        for node in (hop.node, hop.peer):
            edges |= {frozenset((hop.fifo, name)) for name in ([node] if node else host) if name}
    return edges


def _pool_levels(run: Run, chain: WaitChain) -> dict[str, list[Level]]:
    """Return how full each fifo's pools are, at its producer and at its consumer.

    Of a broadcast's consumers it gives the one on the chain, or else the fullest.
    """
    assert run.machine
    machine, full = run.machine, occupancy(run)
    on_chain = {(hop.fifo, node) for hop in chain.steps for node in (hop.node, hop.peer)}

    def rank(fifo: str, end: PoolEnd) -> tuple[bool, Level]:
        # A joined object is there once all its slices are; a split one until all have gone.
        count = (min if end.sends else max)(full[at] for at in end.pools)
        return (fifo, end.node) in on_chain, Level(count, machine.pools[end.pools[0]].depth)

    def shown(fifo: str, ends: list[PoolEnd]) -> list[Level]:
        sides = ([rank(fifo, end) for end in ends if end.sends == sends] for sends in (True, False))
        return [max(side)[1] for side in sides if side]

    return {fifo: shown(fifo, ends) for fifo, ends in pool_ends(machine).items()}


def _with_waits(part: Picture, names: Sequence[str], chain: WaitChain) -> Picture:
    """Return a fifo or barrier under a numbered caption for each wait on it, still centred."""
    waits = {n: _caption(hop) for n, hop in enumerate(chain.steps, 1) if hop.fifo in names}
    if not waits:
        return part
    captions = max(width_of(caption, 10, True) for caption in waits.values()) + 20
    canvas, width, above = Canvas(), max(part.width, captions), _LINE * len(waits) + 1
    marks = canvas.group(data_ending="")
    for line, (number, caption) in enumerate(waits.items()):
        x, y = (width - captions) / 2, (line + 0.5) * _LINE
        badge(marks, (x + 8, y), "error", str(number))
        marks.text((x + 19, y), caption, 10, LIGHT.error, bold=True)
    part.draw_on(canvas, ((width - part.width) / 2, above))
    return Picture(canvas, width, part.height + 2 * above, part.description)


def _caption(hop: WaitStep) -> str:
    who = shorten(hop.node or "host", 70, 10, True)
    return f"{who} {'waits' if hop.wait == 'idle' else hop.wait}"


def part_pictures(run: Run, shown: Design, groups: Groups) -> dict[str, Picture]:
    """Draw each element or group by itself. After a hang, fifos show their levels and waits."""
    design, colours, chain = folded(shown, groups), palette.colours(run.design), hang_of(run)
    levels = _pool_levels(run, chain) if chain else {}
    actors, tiles = instances(run.machine), tiles_of(run.machine) if run.machine else {}
    pins: dict[str, Pin] = {**tiles, **dict.fromkeys(groups, ANYWHERE)}
    parts = {
        name: _part(design, part, colours, pins, levels.get(name, ()), len(actors.get(name, ())))
        for name, part in design.by_name.items()
    }
    if chain:
        return {
            name: _with_waits(part, groups.get(name, [name]), chain) for name, part in parts.items()
        }
    return parts


def _all_but(design: Design, names: set[str], groups: Groups) -> set[str]:
    names = names | {first for first, members in groups.items() if names.intersection(members)}
    return design.by_name.keys() - names if names else set()


def _drawing(
    run: Run,
    shown: Design,
    groups: Groups,
    shared: set[str],
    marked: dict[str, Severity],
    faded: set[str],
    notes: Mapping[str, str],
) -> Picture:
    design, parts, first = folded(shown, groups), part_pictures(run, shown, groups), firsts(groups)
    chain, marked = hang_of(run), {k: v for k, v in marked.items() if k in shown.by_name}
    tags = {name: f"× {len(members):,}" for name, members in groups.items()}
    tags |= {name: note for name, note in notes.items() if name not in first}
    sizes = {name: (part.width, part.height) for name, part in parts.items()}
    layout = graph_layout(design, sizes, gap=19, wrap_at=1.15 * PAGE)
    canvas = Canvas()
    top = 2 * _ROOM if groups else _ROOM
    marks = canvas.group(at=(_ROOM, top))
    waited = _chain_edges(run.design, chain) if chain else set()
    waited = {frozenset(first.get(name, name) for name in pair) for pair in waited}
    halo = marks.group(opacity=0.25, data_ending="")
    for each in layout.wires:
        if frozenset(each[:2]) in waited:
            halo.line(_whole(design, layout, each), LIGHT.error, 10)
    layers = {True: marks.group(opacity=0.25), False: marks.group()}
    drawn = {name: layers[name in faded].group(name, parts[name].description) for name in parts}
    _draw_wires(drawn, design, layout, shared, palette.colours(run.design))
    for name, part in parts.items():
        part.draw_on(drawn[name], layout.boxes[name][:2])
    for name, severity in {first.get(name, name): each for name, each in marked.items()}.items():
        ring, box = marks.group(name), layout.boxes[name].grown(3.5)
        ring.rect(box, radius=9, stroke=SEVERITY_COLOURS[severity], stroke_width=1.5)
        badge(ring, (box.right, box.y), severity)
    for name in filter(tags.__contains__, parts):
        tag, box = nodes.tag(tags[name]), layout.boxes[name]
        # A fifo has its name along its top.
        lift = tag.height - (2 if isinstance(design.by_name[name], Fifo) else 6)
        tag.draw_on(marks.group(name), (box.right - tag.width + 5, max(box.y - lift, -top)))
    return Picture(canvas, layout.width + 2 * _ROOM, layout.height + top + _ROOM, "")


def _part(
    design: Design,
    element: Element,
    colours: dict[str, str],
    tiles: Mapping[str, Pin],
    levels: Sequence[Level],
    cores: int,
) -> Picture:
    label = short_name(design, element.name)
    match element:
        case Tensor():
            return nodes.tensor_node(element)
        case Fifo():
            return nodes.fifo_node(element, label, colours[element.name], levels)
        case Worker() | Link():
            tile = tiles.get(element.name, element.tile)
            if isinstance(element, Link):
                return nodes.link_node(design, element, label, tile)
            return nodes.worker_node(design, element, label, colours[element.name], tile, cores)
    return nodes.memory_node(element, label)


def _draw_wires(
    drawn: dict[str, Canvas],
    design: Design,
    layout: Layout,
    shared: set[str],
    colours: dict[str, str],
) -> None:
    copied, cascades = copies(design), {fifo.name for fifo in design.fifos if fifo.cascade}
    fifos = {fifo.name: drawn[fifo.name] for fifo in design.fifos}
    for each in layout.wires:
        if name := next((end for end in each[:2] if end in fifos), None):
            points, leaving = _whole(design, layout, each), name == each.source
            leg = WireEnds(each.source, each.target)
            style = {"shared": name in shared, "cascade": name in cascades, "head": leaving}
            wire(fifos[name], points, colours[name], leg=leg, **style)
        elif each[:2] in copied:
            wire(drawn[each.source], each.points, LIGHT.muted)
        else:
            drawn[each.source].line(each.points, LIGHT.muted, 1.25, stroke_dasharray="3 3")
    fed, drained = {each.target for each in layout.wires}, {each.source for each in layout.wires}
    for name, marks in fifos.items():
        box, colour = layout.boxes[name], colours[name]
        for x, joined in ((box.x, name in fed), (box.right, name in drained)):
            if not joined:
                marks.line([(x, box.middle), (box.centre, box.middle)], colour, 1.6)
                marks.circle((x, box.middle), 3, LIGHT.paper, stroke=colour, stroke_width=1.5)


def _whole(design: Design, layout: Layout, each: Wire) -> list[Point]:
    """Return a wire's points, continued to the middle of its fifo's box, under the pools."""
    source, target, points = each
    if isinstance(design.by_name[target], Fifo):
        return [*points, (layout.boxes[target].centre, points[-1][1])]
    if isinstance(design.by_name[source], Fifo):
        return [(layout.boxes[source].centre, points[0][1]), *points]
    return list(points)


def _hang_entries() -> list[Picture]:
    pool = nodes.pool(Level(1, 2), LIGHT.muted)
    return [
        key_entry(pool.marks, pool.width, "full buffers at each end"),
        badge_entry("error", "the waits, from the host to the cause", "1"),
    ]


def _pool_entries(design: Design) -> list[Picture]:
    examples = {}
    if design.fifos:
        examples["fifo and its depth"] = Level(0, 2)
    if any(fifo.initial for fifo in design.fifos):
        examples["holds initial values"] = Level(2, 2)
    pools = {meaning: nodes.pool(level, LIGHT.muted) for meaning, level in examples.items()}
    return [key_entry(each.marks, each.width, meaning) for meaning, each in pools.items()]
