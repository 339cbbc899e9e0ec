"""The memory view: the buffers of each core, or how the branches of a link share one pool."""

import itertools
from collections import defaultdict

from tileviz.analysis.units import in_bytes, percent
from tileviz.design import Design, Link, Tensor, edits
from tileviz.design.links import LinkPool, link_pool
from tileviz.design.model import Attachment
from tileviz.drawing import palette
from tileviz.drawing.arrange import PAGE, card, flow, heading, key, key_entry, paragraph, stacked
from tileviz.drawing.canvas import Box, Canvas, Point
from tileviz.drawing.marks import SEVERITY_COLOURS, badge, draw_gauge, unplaced, wire
from tileviz.drawing.palette import LIGHT, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import sides, tile_name, width_of
from tileviz.findings import blamed, plural
from tileviz.machine import MEMORY, Machine, Usage
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.views.array import instances
from tileviz.views.floor import memory_at
from tileviz.views.launches import of_one_launch, short_name
from tileviz.views.target_pictures import own_view

_WIDTH = 440
_NAMES, _SIZES = 130, 62
_PITCH = 34
_MOST_BUFFERS = 4
_MOST_CARDS = 32  # cores, above which the names of their buffers may differ on one card
_GUTTER = 46  # for the buffers' labels
_BAR = 28
_PORTS = 52  # the height of a fifo's name and arrow


def memory(subject: Design | Run, link: str | None = None, *, launch: str | None = None) -> Picture:
    """Draw the pool of each link: its buffers, its slices, and who fills each.

    A design with no links shows the local buffers of its cores.

    Args:
        subject: A Design, or a Run.
        link: The name of one link to draw alone.
        launch: The launch to draw, in a design that has several. By default it is the first.

    Example:
        >>> picture = tv.views.memory(tv.examples.split_join(), "split")
    """
    run = placed(subject)
    if link is not None and run.design.launches and run.machine:
        launch = launch or edits.find(run.design, link, Link).launch
    return of_one_launch(run, launch, lambda alone: _memory(alone, link))


def _memory(run: Run, link: str | None) -> Picture:
    design = run.design
    links = design.links if link is None else (edits.find(design, link, Link),)
    if run.machine is None:
        return unplaced(run)
    if own := own_view(run, "memory"):
        return own(run)
    if not links:
        return _memory_of_cores(run.design, run.machine)
    if len(links) > 2:
        links = tuple(sorted(links, key=lambda each: ("split", "join", "forward").index(each.kind)))
    colours = palette.colours(design)
    cards = flow((_link_card(run, run.machine, each, colours) for each in links), PAGE, 12, 12)
    uneven = any(len({s.size for s in link_pool(design, each).shares}) > 1 for each in links)
    _lock(symbol := Canvas(), (5, 7))
    entries = [
        key_entry(symbol, 10, "lock pair: free and full"),
        paragraph("Offsets and lengths are in elements.", size=10.5),
    ]
    if uneven:
        entries.append(paragraph("Uneven slices are not to scale.", size=10.5))
    picture = stacked(cards, key(entries, cards.width), gap=8)
    return picture.described(f"The buffers of {', '.join(each.name for each in links)}")


def _memory_of_cores(design: Design, machine: Machine) -> Picture:
    """Return a card for each set of tiles that hold the same buffers."""
    usages = {usage.tile: usage for usage in machine.usage if usage.resource == MEMORY}
    held, alike = defaultdict(list), defaultdict(list)
    for number, pool in enumerate(machine.pools):
        if not isinstance(design.by_name.get(pool.node), Tensor):
            held[pool.tile].append(number)
    for tile, numbers in held.items():
        pools = [machine.pools[at] for at in numbers]
        is_many = len(held) > _MOST_CARDS
        alike[tuple((p.type, p.depth) if is_many else p.node for p in pools)].append(tile)
    cards = (
        _tile_card(design, machine, held[tiles[0]], usages.get(tiles[0]), len(tiles))
        for tiles in alike.values()
    )
    note = "Each bar is one buffer. A fifo uses its buffers in turn."
    if len(held) > _MOST_CARDS and not instances(machine):
        note += " Cores whose buffers have the same sizes share a card, with the first one's names."
    if not alike:
        note = f"{design.name} keeps no buffers on the chip."
    picture = stacked(flow(cards, PAGE, 12, 12), paragraph(note, size=10.5), gap=8)
    return picture.described(f"The local buffers of {design.name}")


def _tile_card(
    design: Design, machine: Machine, numbers: list[int], usage: Usage | None, count: int
) -> Picture:
    pools, colours, canvas = machine.pools, palette.colours(design), Canvas()
    tile = pools[numbers[0]].tile
    kind, is_over = machine.chip.title_of(tile), usage and usage.is_over
    name = f"Each of {plural(count, kind)}" if count > 1 else f"{kind} {tile_name(tile)}"
    size = sum(pools[at].depth * pools[at].type.nbytes for at in numbers)
    total, stack, shards = in_bytes(size), 0, 0
    if usage:
        sharded = {tensor.name for tensor in design.tensors if tensor.mapping}
        shards = sum(amount for user, amount in usage.users if user in sharded)
        share, stack = percent(usage.need / max(usage.limit, 1)), usage.need - size - shards
        total = f"{in_bytes(usage.need)} of {in_bytes(usage.limit)}, or {share}"
        draw_gauge(canvas, Box(0, 0, _WIDTH, 4), usage)
    flowing = [fifo.name for w in design.workers for fifo, _ in design.inputs(w.name)]
    in_order = sorted(numbers, key=lambda at: [*flowing, pools[at].node].index(pools[at].node))
    for line, at in enumerate(in_order):
        node = pools[at].node
        marks = canvas.group(node, f"{node}: {pools[at].type}", (0, 14 + line * _PITCH))
        _draw_pool(marks, design, machine, at, colours.get(node, LIGHT.muted))
    body = Picture(canvas, _WIDTH, 8 + len(numbers) * _PITCH, "")
    title = heading(name, total, _WIDTH, LIGHT.error if is_over else LIGHT.ink)
    others = {"stack": stack, "sharded tensors": shards}
    notes = (f"and {in_bytes(amount)} of {what}" for what, amount in others.items() if amount > 0)
    note = paragraph(" ".join(notes), size=10)
    return card(stacked(title, body, note, gap=8), LIGHT.error if is_over else LIGHT.rule)


def _draw_pool(canvas: Canvas, design: Design, machine: Machine, number: int, colour: str) -> None:
    pool = machine.pools[number]
    ends = getattr(design.by_name.get(pool.node), "ends", ())
    route = " to ".join(short_name(design, end.node or "the host") for end in ends[:2])
    canvas.text((0, 8), short_name(design, pool.node), 10.5, room=_NAMES - 8)
    canvas.text((0, 20), route or "buffer", 9.5, LIGHT.muted, room=_NAMES - 8)
    shown = min(pool.depth, _MOST_BUFFERS)
    pitch = (_WIDTH - _NAMES - _SIZES) / shown
    ink = LIGHT.paper if colour == LIGHT.muted else text_on(colour)
    for at in range(shown):
        bar = Box(_NAMES + at * pitch, 0, pitch - 2, _PITCH - 6)
        is_rest = at == shown - 1 and pool.depth > shown
        lines = (
            (f"{pool.depth - at:,} more", "buffers")
            if is_rest
            else (sides(pool.type.shape), pool.type.dtype)
        )
        canvas.rect(bar, colour, 3, data_buffer=None if is_rest else f"{number} {at}")
        for y, line in zip((8.5, 19.5), lines, strict=True):
            canvas.text((bar.centre, y), line, 9.5, ink, anchor="middle", room=bar.width - 4)
    size = in_bytes(pool.depth * pool.type.nbytes)
    canvas.text((_WIDTH, 14), size, 10, LIGHT.muted, anchor="end")


def _link_card(run: Run, machine: Machine, link: Link, colours: dict[str, str]) -> Picture:
    pool = link_pool(run.design, link)
    first = [each.node for each in machine.pools].index(link.name)
    body = _diagram(link, pool, first, colours)
    content = stacked(_title(machine, link, pool, body.width), body, gap=10)
    canvas, severity = Canvas(), blamed(run.findings).get(link.name)
    framed = card(content, SEVERITY_COLOURS[severity] if severity else LIGHT.rule)
    framed.draw_on(marks := canvas.group(link.name), (0, 0))
    if severity:
        badge(marks, (framed.width - 2, 2), severity)
    return Picture(canvas, framed.width, framed.height, "")


def _title(machine: Machine, link: Link, pool: LinkPool, room: float) -> Picture:
    chip, tile, each = (
        machine.chip,
        next(p.tile for p in machine.pools if p.node == link.name),
        pool.owner.type,
    )
    home = memory_at(chip, tile)
    limits = [use.limit for use in machine.usage if (use.tile, use.resource) == (home, MEMORY)]
    facts = (
        f"{plural(pool.depth, 'buffer')} of {each}",
        " of ".join(map(in_bytes, [pool.depth * each.nbytes, *limits])),
        plural(len(pool.shares), "lock pair"),
    )
    kind = "" if link.name.startswith(link.kind) else f"{link.kind} "
    place = f"{kind}in {chip.title_of(tile)} {tile_name(tile)}"
    line = flow((paragraph(fact, room, 10.5) for fact in facts), room, 14, 0)
    return stacked(heading(link.name, place, room), line, gap=3)


def _diagram(link: Link, pool: LinkPool, first: int, colours: dict[str, str]) -> Picture:
    """Draw a link's buffers, with data coming in at the top and going out at the bottom.

    `first` is the position of its first slice among the Machine's pools.
    """
    canvas, slices = Canvas(), _slices(pool)
    whole = Box(_GUTTER, 0, slices[-1].right - _GUTTER, 0)
    shown = min(pool.depth, _MOST_BUFFERS)
    top = _PORTS if pool.shares[0].input else 0
    bars = [top + at * (_BAR + 3) for at in range(shown)]
    numbers = [*range(shown - 1), pool.depth - 1]
    if pool.depth > shown:
        bars[-1] += 12
        more = f"{pool.depth - shown:,} more"
        canvas.text((whole.centre, bars[-1] - 8), more, 9, LIGHT.muted, anchor="middle")
    for y, number in zip(bars, numbers, strict=True):
        canvas.text((0, y + _BAR / 2), f"buffer {number}", 9.5, LIGHT.muted, room=_GUTTER - 3)
    bottom = bars[-1] + _BAR
    if slices[0].x > whole.x:
        unused = Box(whole.x, top, slices[0].x - whole.x - 2, bottom - top)
        canvas.rect(unused, radius=3, stroke=LIGHT.muted, stroke_dasharray="2 3")
        canvas.text((unused.centre, unused.middle), "unused", 9.5, LIGHT.muted, anchor="middle")
    for at, (share, place) in enumerate(zip(pool.shares, slices, strict=True), first):
        fifo, _ = share.input if link.kind == "join" and share.input else share.output
        colour, ink = colours[fifo.name], text_on(colours[fifo.name])
        last = share.offset + share.size - 1
        marks = canvas.group(fifo.name, f"{fifo.name}: elements {share.offset:,} to {last:,}")
        for y, number in zip(bars, numbers, strict=True):
            marks.rect(Box(place.x, y, place.width, _BAR), colour, 3, data_buffer=f"{at} {number}")
            for down, text in ((8.5, f"offset {share.offset:,}"), (19.5, f"length {share.size:,}")):
                marks.text((place.centre, y + down), text, 9.5, ink, anchor="middle")
        _lock(marks, (place.centre + 13, top - 8 if link.kind == "join" else bottom + 9))
    inputs = [share.input for share in pool.shares]
    outputs = [share.output for share in pool.shares]
    for ports, edge, entering in ((inputs, top, True), (outputs, bottom, False)):
        pairs = zip(ports, slices, strict=True)
        for port, served in itertools.groupby(pairs, lambda pair: pair[0]):
            if port:
                boxes = [place for _, place in served]
                _port(canvas, port, boxes, edge, entering, colours[port[0].name])
    return Picture(canvas, whole.right, bottom + _PORTS, "")


def _slices(pool: LinkPool) -> list[Box]:
    """Return a box for each slice, as wide as its share unless its labels need more."""
    total = pool.owner.type.size
    narrowest = max(width_of(f"length {total:,}", 9.5) + 10, 66)
    span = max(160, 88 * len(pool.shares))
    x = _GUTTER + (pool.shares[0].offset and max(44, span * pool.shares[0].offset / total))
    boxes = []
    for share in pool.shares:
        boxes.append(Box(x, 0, max(narrowest, span * share.size / total - 2), 0))
        x = boxes[-1].right + 2
    return boxes


def _port(
    canvas: Canvas, port: Attachment, slices: list[Box], edge: float, entering: bool, colour: str
) -> None:
    """Draw a fifo's name, its other end, and its arrow to each slice that it serves."""
    (fifo, _), away = port, -1 if entering else 1
    others = fifo.ends[:1] if entering else fifo.consumers
    names = [end.node or "the host" for end in others]
    who = ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"
    room = slices[-1].right - slices[0].x
    x, marks = slices[0].x + room / 2, canvas.group(fifo.name, f"{fifo.name}: {fifo.type}")
    y = edge + away * (_PORTS - 11)
    marks.text((x, y - 6), fifo.name, 10.5, anchor="middle", room=room - 4)
    said = f"{'from' if entering else 'to'} {who}"
    marks.text((x, y + 6), said, 9.5, LIGHT.muted, anchor="middle", room=room - 4)
    far, fork = edge + away * 28, edge + away * (17 if entering else 10)
    for place in slices:
        points = [(x, far), (x, fork), (place.centre, fork), (place.centre, edge + away)]
        wire(marks, points if entering else points[::-1], colour)


def _lock(canvas: Canvas, at: Point) -> None:
    x, y = at
    shackle = f"M{x - 2.4:.1f} {y:.1f}v-2.4a2.4 2.4 0 0 1 4.8 0v2.4"
    canvas.shape(shackle, "none", stroke=LIGHT.muted, stroke_width=1.2)
    canvas.rect(Box(x - 4, y - 1, 8, 6), LIGHT.muted, 1.2)
