"""The array view: a design on its tiles, with its routes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tileviz.analysis.units import in_bytes
from tileviz.design import Buffer, Design, Fifo, Link
from tileviz.design.model import ANYWHERE, Element
from tileviz.drawing import palette
from tileviz.drawing.arrange import heading, key, key_entry, paragraph, stacked, swatch, with_axes
from tileviz.drawing.canvas import Box, Canvas, Point, Size
from tileviz.drawing.marks import (
    WireEnds,
    badge,
    badge_entry,
    draw_gauge,
    route,
    unplaced,
    usage_ink,
    wire,
    wire_entries,
)
from tileviz.drawing.palette import LIGHT, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import first_that_fits, row_title, tile_name, width_of, wrap
from tileviz.findings import plural
from tileviz.machine import (
    INPUTS,
    MEMORY,
    OUTPUTS,
    Channel,
    Core,
    HostChannel,
    Machine,
    Tile,
    Usage,
)
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.views.floor import HEADER, Floor, LaneAllocation, Spacing, shared_tiles
from tileviz.views.launches import of_one_launch, short_name
from tileviz.views.target_pictures import own_view

_SPACING = Spacing(empty=(52, 26), gap=12, stub=(16, 10), pitch=5)
_TIGHT = Spacing(empty=(14, 12), gap=4, stub=(6, 3), pitch=2.5, widest=30)  # around small cores
_LINE = 12
_PAD = 7
_PIN = 9
_WIDTHS = (104, 170)
_CHANNELS = {INPUTS: "in", OUTPUTS: "out"}
_LARGE_CHIP = 16  # columns or rows, above which tiles are drawn smaller
_TALL_CHIP = 10  # rows, above which the empty ones are drawn low
_CELL, _SMALL_CELL = (50, 34), (22, 18)  # of a core that is drawn without its channels
_MOST_FACES = 40  # cores in use, above which they are drawn so
_METER = 18  # the height of a memory's figures and gauge
_MOST_SWATCHES = 12


def array(subject: Design | Run, *, launch: str | None = None) -> Picture:
    """Draw the chip's tiles: what is placed on each, the routes between, and how full each is.

    Args:
        subject: A Design, or a Run.
        launch: The launch to draw, in a design that has several. By default it is the first.

    Example:
        >>> picture = tv.views.array(tv.examples.split_join())
    """
    return of_one_launch(placed(subject), launch, _array)


def _array(run: Run) -> Picture:
    if (machine := run.machine) is None:
        return unplaced(run)
    if own := own_view(run, "array"):
        return own(run)
    chip = machine.chip
    busy = len({core.tile for core in machine.actors if isinstance(core, Core) and core.tile})
    if busy > _MOST_FACES or (instances(machine) and not machine.streams):
        return _array_of_cores(run.design, machine)
    lanes, colours = LaneAllocation(machine), palette.colours(run.design)
    used, shared = _faces(run.design, machine, lanes.ports()), _shared_fifos(run.design, machine)
    spacing = _SPACING._replace(gap=24) if shared else _SPACING
    if max(chip.width, chip.height) > _LARGE_CHIP:
        spacing = spacing._replace(empty=_TIGHT.empty)
    elif chip.height > _TALL_CHIP:
        spacing = spacing._replace(empty=(34, 12))
    floor = Floor(machine, lanes, {tile: face.size for tile, face in used.items()}, spacing)
    canvas, titles = Canvas(), {row: row_title(chip, row) for row in floor.rows}
    _draw_shared_memory(canvas, machine, floor)
    for tile, kind in chip.tiles.items():
        face, box = used.get(tile), floor.box(tile)
        marks = canvas.group(
            tip=_describe(f"tile {tile_name(tile)}", face.usage.values() if face else ()),
            data_tile=f"{tile[0]},{tile[1]}",
        )
        if face:
            _draw_face(marks, box, face, run.design, colours)
        elif tile in shared_tiles(chip):
            marks.rect(box, LIGHT.panel, 5, fill_opacity=0)  # somewhere to drop a link
        elif kind == "core" or all(titles.values()):
            marks.rect(box, LIGHT.paper, 5, stroke=LIGHT.rule, stroke_dasharray="2 3")
        else:
            word = chip.titles[kind].split()[0]
            marks.text((box.centre, box.middle), word, 9, LIGHT.muted, anchor="middle")
    ends = [
        (port.channel, (floor.box(tile).x, floor.box(tile).y + face.port_height(at)))
        for tile, face in used.items()
        for at, port in enumerate(face.ports)
        if port.channel
    ]
    _draw_routes(canvas, machine, floor, ends, colours)
    _draw_shared(canvas, shared, machine, floor, colours)
    overfull = [floor.box(tile) for tile, face in used.items() if face.overruns]
    for box in overfull:
        badge(canvas, (box.right - 1, box.y + 1), "error")

    plan = Picture(canvas, floor.width, floor.height, "")
    plan = with_axes(plan, floor.columns, floor.rows, titles if all(titles.values()) else {})
    routes = plural(len(machine.streams), "route")
    detail = f"on {machine.chip.name}: {busy} of {plural(chip.cores, 'core')}, {routes}"
    kinds = {fifo.cascade for fifo, _ in shared}
    entries = [
        *wire_entries(bool(machine.streams), False in kinds, True in kinds),
        *_wrap_entries(floor),
    ]
    if overfull:
        entries.append(badge_entry("error", "over a limit"))
    if any(_is_pinned(node) for node in run.design.nodes):
        _draw_pin(pin := Canvas(), (4, 7), LIGHT.ink)
        entries.append(key_entry(pin, 8, "pinned"))
    if machine.streams:
        note = "Each tile lists its DMA channels, then its use of channels and memory."
        entries.append(paragraph(note, size=10.5))
    return _titled(run.design, detail, plan, entries)


class TilePort(NamedTuple):
    node: str
    role: str
    channel: Channel | None = None


@dataclass
class Face:
    """What the picture of one tile shows."""

    occupants: list[str] = field(default_factory=list)  # workers, links and tensors
    ports: list[TilePort] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    is_shared: bool = False  # it is one port of a memory that spans its row

    @property
    def overruns(self) -> list[Usage]:
        return [usage for usage in self.usage.values() if usage.is_over]

    @property
    def notices(self) -> list[str]:
        """Lines of text, for overruns of what has no meter."""
        unmetered = (u for u in self.overruns if u.resource not in (MEMORY, *_CHANNELS))
        texts = (f"{usage.need}/{usage.limit} {usage.resource}" for usage in unmetered)
        return [line for text in texts for line in wrap(text, _WIDTHS[0] - 2 * _PAD, 10)]

    @property
    def size(self) -> Size:
        names = sum(width_of(name, 11, True) + 2 * _PAD for name in self.occupants)
        ports = (width_of(p.node + p.role, 9.5) + 2 * _PAD + 8 for p in self.ports)
        width = min(max(_WIDTHS[0], names, *ports), _WIDTHS[1])
        return width, self.port_height(len(self.ports)) + self.footer

    @property
    def footer(self) -> float:
        lines = len(self.notices) + any(name in self.usage for name in _CHANNELS)
        return _LINE * lines + _METER * (MEMORY in self.usage or self.is_shared) + 3

    @staticmethod
    def port_height(at: int) -> float:
        return HEADER + 3 + _LINE * (at + 0.5)


def _faces(
    design: Design, machine: Machine, channels: dict[Tile, list[Channel]]
) -> dict[Tile, Face]:
    """Return what to show on each tile that holds anything."""
    found: dict[Tile, Face] = defaultdict(Face)
    for tile, its_channels in channels.items():
        for channel in its_channels:
            role = f"{'out' if channel.sends else 'in'} {channel.number}"
            found[tile].ports.append(TilePort(machine.streams[channel.stream].fifo, role, channel))
        tensors = {c.node: None for c in its_channels if isinstance(c, HostChannel)}
        found[tile].occupants += filter(None, tensors)
    for name, tile in tiles_of(machine).items():
        if isinstance(design.by_name.get(name), Buffer):
            found[tile].ports.append(TilePort(name, "buffer"))
        else:
            found[tile].occupants.append(name)
    for fifo, home in _shared_fifos(design, machine):
        found[home].ports.append(TilePort(fifo.name, "cascade" if fifo.cascade else "shared"))
    for tile in found.keys() & shared_tiles(machine.chip):
        found[tile].is_shared = True
    for usage in (each for each in machine.usage if each.tile not in shared_tiles(machine.chip)):
        found[usage.tile].usage[usage.resource] = usage
        if usage.resource == MEMORY:
            links = (name for name, _ in usage.users if isinstance(design.by_name.get(name), Link))
            guests = (name for name in links if machine.placement.get(name) != usage.tile)
            found[usage.tile].ports += (TilePort(name, "overflow") for name in guests)
    return dict(found)


def tiles_of(machine: Machine) -> dict[str, Tile]:
    """Return the tile of each worker, link and buffer; of several, the first."""
    cores = (each for each in machine.actors[::-1] if isinstance(each, Core))
    running = {core.node: core.tile for core in cores if core.node and core.tile}
    return running | dict(machine.placement)


def instances(machine: Machine | None) -> dict[str, list[int]]:
    """Return the actors of each worker that runs on a grid of cores."""
    return machine.instances if machine else {}


def _shared_fifos(design: Design, machine: Machine) -> list[tuple[Fifo, Tile]]:
    """Return the fifos that need no stream, each with the tile that holds its pool."""
    streamed = {stream.fifo for stream in machine.streams}
    homes = {pool.node: pool.tile for pool in machine.pools}
    unstreamed = homes.keys() - streamed
    return [(fifo, homes[fifo.name]) for fifo in design.fifos if fifo.name in unstreamed]


def shared_names(design: Design, machine: Machine | None) -> set[str]:
    unstreamed = _shared_fifos(design, machine) if machine else []
    return {fifo.name for fifo, _ in unstreamed if not fifo.cascade}


def _draw_face(
    canvas: Canvas, box: Box, face: Face, design: Design, colours: dict[str, str]
) -> None:
    if face.is_shared:
        box = box._replace(height=box.height - _METER)
    canvas.rect(box, LIGHT.error_wash if face.overruns else LIGHT.panel, 5, stroke=LIGHT.rule)
    wanted = [min(width_of(name, 11, True), 80) + 2 * _PAD for name in face.occupants]
    x = box.x
    for name, wish in zip(face.occupants, wanted, strict=True):
        tab = Box(x, box.y, box.width * wish / sum(wanted), HEADER)
        part, colour = design.by_name.get(name), colours.get(name)
        marks = canvas.group(name, name, data_movable="" if hasattr(part, "tile") else None)
        marks.rect(tab, colour or LIGHT.rule, 5, stroke=None if colour else LIGHT.panel)
        ink = text_on(colour) if colour else LIGHT.ink
        room = tab.width - 2 * _PAD - _PIN * _is_pinned(part)
        marks.text((x + _PAD, tab.middle), short_name(design, name), 11, ink, bold=True, room=room)
        if _is_pinned(part):
            _draw_pin(marks, (tab.right - _PAD - 2, tab.middle), ink)
        x = tab.right
    for at, port in enumerate(face.ports):
        marks, y = canvas.group(port.node, port.node), box.y + face.port_height(at)
        role = marks.text((box.right - _PAD, y), port.role, 9, LIGHT.muted, anchor="end")
        label = short_name(design, port.node)
        marks.text((box.x + _PAD, y), label, 9.5, room=box.width - 2 * _PAD - role - 5)
    footer = Box(box.x + _PAD, box.bottom - face.footer, box.width - 2 * _PAD, face.footer)
    _draw_meters(canvas, footer, face)
    if face.overruns:
        canvas.rect(box, radius=5, stroke=LIGHT.error, stroke_width=1.5)


def _is_pinned(part: Element | None) -> bool:
    return getattr(part, "tile", ANYWHERE) != ANYWHERE


def _draw_pin(canvas: Canvas, at: Point, ink: str) -> None:
    canvas.group(at=at).shape("M-3-6h6v1l-1 .5v3.5l2 2v1H.6L0 7l-.6-5H-4V1l2-2v-3.5L-3-5z", ink)


def _describe(place: str, usages: Iterable[Usage]) -> str:
    lines = [place]
    for usage in usages:
        users = ", ".join(f"{name} {amount:,}" for name, amount in usage.users)
        lines.append(f"{usage.need:,} of {usage.limit:,} {usage.resource}: {users}")
    return "\n".join(lines)


def _draw_meters(canvas: Canvas, box: Box, face: Face) -> None:
    y = box.y + _LINE / 2
    for notice in face.notices:
        canvas.text((box.x, y), notice, 9, LIGHT.error, bold=True)
        y += _LINE
    x = box.x
    for resource, word in _CHANNELS.items():
        if usage := face.usage.get(resource):
            text = f"{usage.need}/{usage.limit} {word}"
            x += 9 + canvas.text((x, y), text, 9, usage_ink(usage), bold=usage.is_over)
    y += _LINE * (x > box.x)
    if usage := face.usage.get(MEMORY):
        _draw_memory(canvas, Box(box.x, y, box.width, 3), usage)


def _draw_memory(canvas: Canvas, line: Box, usage: Usage) -> None:
    """Write a memory's use on a line, with its gauge below."""
    text = f"{in_bytes(usage.need)} of {in_bytes(usage.limit)}"
    canvas.text((line.x, line.y), text, 9, usage_ink(usage), bold=usage.is_over)
    draw_gauge(canvas, line._replace(y=line.y + 6.5), usage)


def _draw_shared_memory(canvas: Canvas, machine: Machine, floor: Floor) -> None:
    """Draw the memory that spans a row of tiles, if the chip has one."""
    if not (tiles := shared_tiles(machine.chip)):
        return
    box, title = floor.box(tiles[0], tiles[-1]), machine.chip.title_of(tiles[0])
    usage = next((u for u in machine.usage if u.tile == tiles[0] and u.need), None)
    marks = canvas.group(tip=_describe(title, [usage] if usage else []))
    if usage is None:
        marks.rect(box, LIGHT.paper, 5, stroke=LIGHT.rule, stroke_dasharray="2 3")
        return
    fill, stroke = (LIGHT.error_wash, LIGHT.error) if usage.is_over else (LIGHT.panel, LIGHT.rule)
    marks.rect(box, fill, 5, stroke=stroke)
    _draw_memory(marks, Box(box.x + _PAD, box.bottom - 12, box.width - 2 * _PAD, 3), usage)


def _array_of_cores(design: Design, machine: Machine) -> Picture:
    """Draw each core small, with a stripe for each of its workers, and any routes thin."""
    chip, canvas, colours = machine.chip, Canvas(), palette.colours(design)
    lanes, is_large = LaneAllocation(machine), max(chip.width, chip.height) > _LARGE_CHIP
    spacing = _TIGHT._replace(stub=(3, 1.5), widest=6) if is_large else _TIGHT
    floor = Floor(
        machine, lanes, dict.fromkeys(chip.tiles, _SMALL_CELL if is_large else _CELL), spacing
    )
    used: dict[Tile, dict[str, str]] = {}
    for core in machine.actors:
        if isinstance(core, Core) and core.tile:
            name = core.node or core.name
            used.setdefault(core.tile, {})[name] = colours.get(name, LIGHT.muted)
    labels = {tile: f"core {at}" for at, tile in enumerate(used)}
    if not (is_replicated := bool(instances(machine))):
        labels |= {
            tile: short_name(design, next(iter(names)))
            for tile, names in used.items()
            if len(names) == 1
        }
    memory = {usage.tile: usage for usage in machine.usage if usage.resource == MEMORY}
    banks = [bus.tile for bus in machine.buses if bus.tile]
    _draw_shared_memory(canvas, machine, floor)
    for tile, kind in chip.tiles.items():
        if tile in shared_tiles(chip):
            continue
        box, usage = floor.box(tile), memory.get(tile)
        tip = _describe(f"{chip.titles[kind]}, tile {tile_name(tile)}", [usage] if usage else [])
        marks = canvas.group(tip=tip, data_tile=f"{tile[0]},{tile[1]}")
        if tile in used:
            _draw_core(marks, box, labels[tile], usage, used[tile], not is_replicated)
        elif tile in banks:
            marks.rect(box, LIGHT.rule, 5)
            label = first_that_fits((f"bank {banks.index(tile)}",), box.width + 6, 10) or ""
            marks.text((box.centre, box.middle), label, 10, anchor="middle")
        elif kind == "core":
            marks.rect(box, LIGHT.paper, 5, stroke=LIGHT.rule, stroke_dasharray="2 3")
        else:
            marks.circle((box.centre, box.middle), 2.5, LIGHT.rule)
    ends = [
        (channel, (box.x, box.y + box.height * at / (len(channels) + 1)))
        for tile, channels in lanes.ports().items()
        for box in [floor.box(tile)]
        for at, channel in enumerate(channels, 1)
    ]
    _draw_routes(canvas, machine, floor, ends, colours, zoom=0.3 if is_large else 0.6)
    plan = with_axes(Picture(canvas, floor.width, floor.height, ""), floor.columns, floor.rows)

    detail = f"on {chip.name}: {len(used):,} of {plural(chip.cores, chip.titles['core'])}"
    workers = {name: colour for each in used.values() for name, colour in each.items()}
    entries = [swatch(colour, name) for name, colour in workers.items()]
    if len(entries) > _MOST_SWATCHES:
        entries = [paragraph("Each stripe is a worker.", size=10.5)]
    if machine.streams:
        detail += f", {plural(len(machine.streams), 'route')}"
        entries += *wire_entries(True, False), *_wrap_entries(floor)
    usages = [usage for tile, usage in memory.items() if chip.tiles[tile] == "core"]
    entries += _core_entries(machine, usages, len(used) < chip.cores)
    return _titled(design, detail, plan, entries)


def _titled(design: Design, detail: str, plan: Picture, entries: list[Picture]) -> Picture:
    room = max(plan.width, 400)
    picture = stacked(heading(design.name, detail, room), plan, key(entries, room), gap=12)
    return picture.described(f"The tiles of {design.name} {detail}")


def _draw_core(
    canvas: Canvas,
    box: Box,
    label: str,
    usage: Usage | None,
    workers: dict[str, str],
    is_movable: bool,
) -> None:
    is_over, is_small = usage and usage.is_over, box.width < _CELL[0]
    fill, stroke = (LIGHT.error_wash, LIGHT.error) if is_over else (LIGHT.panel, LIGHT.rule)
    canvas.rect(box, fill, 3 if is_small else 5, stroke=stroke)
    inner = box.grown(-2.5 if is_small else -5)
    if not is_small:
        canvas.text((inner.x, inner.y + 4), label, 9.5, room=inner.width + 3)
    pitch, y = (inner.width + 2) / len(workers), inner.y if is_small else inner.y + 12
    for at, (name, colour) in enumerate(workers.items()):
        stripe = canvas.group(name, name, data_movable="") if is_movable else canvas.group(name)
        stripe.rect(Box(inner.x + at * pitch, y, pitch - 2, 7), colour, 1.5)
    if usage:
        draw_gauge(canvas, Box(inner.x, inner.bottom - 2, inner.width, 3), usage)


def _core_entries(machine: Machine, usages: list[Usage], has_spare: bool) -> Iterator[Picture]:
    chip = machine.chip
    if has_spare:
        spare = Canvas()
        spare.rect(Box(0, 1, 16, 12), radius=3, stroke=LIGHT.muted, stroke_dasharray="2 3")
        yield key_entry(spare, 16, "unused core")
    if any(bus.tile for bus in machine.buses):
        yield swatch(LIGHT.rule, chip.titles.get("memory", "memory bank"))
    if tiles := shared_tiles(chip):
        yield paragraph(f"Row {tiles[0][1]} is the {chip.title_of(tiles[0])}.", size=10.5)
    if "interface" in chip.titles:
        (dot := Canvas()).circle((3, 7), 2.5, LIGHT.rule)
        yield key_entry(dot, 6, chip.titles["interface"])
    if fullest := max(usages, key=lambda usage: usage.need, default=None):
        draw_gauge(gauge := Canvas(), Box(0, 5.5, 26, 3), fullest)
        where = "each" if all(each.need == fullest.need for each in usages) else "the fullest"
        amount = f"{in_bytes(fullest.need)} of {in_bytes(fullest.limit)}"
        yield key_entry(gauge, 26, f"{amount} on {where} core")
        if fullest.is_over:
            yield badge_entry("error", "over the limit")


def _draw_routes(
    canvas: Canvas,
    machine: Machine,
    floor: Floor,
    ends: Iterable[tuple[Channel, Point]],
    colours: dict[str, str],
    zoom: float = 1,
) -> None:
    """Draw each stream from the point of its sending channel to those of the receiving ones."""
    sources: list[tuple[Channel, Point]] = []
    sinks = defaultdict[int, list[tuple[Channel, Point]]](list)
    for channel, point in ends:
        (sources if channel.sends else sinks[channel.stream]).append((channel, point))
    for source, start in sources:
        stream = machine.streams[source.stream]
        marks = canvas.group(stream.fifo, f"{stream.fifo}: {plural(len(stream.hops), 'hop')}")
        for sink, end in sinks[source.stream]:
            leg = WireEnds(stream.fifo, sink.node, is_route=True)
            route(marks, floor.route(stream, sink, start, end), colours[stream.fifo], leg, zoom)
        marks.circle(start, 2.6 * zoom, colours[stream.fifo])


def _wrap_entries(floor: Floor) -> list[Picture]:
    note = "A route that leaves by one edge comes back by the opposite one."
    return [paragraph(note, size=10.5)] if floor.wraps else []


def _draw_shared(
    canvas: Canvas,
    shared: list[tuple[Fifo, Tile]],
    machine: Machine,
    floor: Floor,
    colours: dict[str, str],
) -> None:
    crossings, tiles = Counter[frozenset[Tile]](), tiles_of(machine)
    for fifo, home in shared:
        producer, *consumers = (tiles.get(end.node or "", home) for end in fifo.ends)
        marks = canvas.group(
            fifo.name, f"{fifo.name}: {'cascade' if fifo.cascade else 'shared memory'}"
        )
        for start, end in ((producer, home), *((home, each) for each in consumers)):
            if start != end:
                points = floor.bridge(start, end, crossings[pair := frozenset((start, end))])
                crossings[pair] += 1
                leg = WireEnds(fifo.name, fifo.consumers[0].node, is_route=True)
                style = {"shared": not fifo.cascade, "cascade": fifo.cascade}
                wire(marks, points, colours[fifo.name], leg=leg, **style)
