"""The heatmaps over the array: each tile and link, shaded by a state or a resource."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tileviz.analysis import trace_of
from tileviz.analysis.units import in_bytes, percent
from tileviz.design.model import WorkerRole
from tileviz.drawing.canvas import Box, Point
from tileviz.drawing.palette import LIGHT, Shades
from tileviz.drawing.text import WIDER, length_of, remark_height, row_title, tile_name, width_of
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.machine import Hop, Tile
from tileviz.sim import Run, traced
from tileviz.trace import STATES, Carrier, State, Trace, Track
from tileviz.views.floor import shared_tiles
from tileviz.views.gauges import Gauge, Resource, gauge, memory_usages
from tileviz.views.rows import ROLES, Row, heatmap_rows, state_shares
from tileviz.views.subjects import require_trace, title_of

if TYPE_CHECKING:
    from tileviz.drawing.charts import Chart

_NARROWEST = 520
_TOPS = (0.0004, 0.001, 0.002, 0.004, 0.01, 0.02, 0.04, 0.1, 0.2, 0.4)  # for a scale of quiet links
_BAR = 20  # the pitch of what lies below the array
_LINKS = 18  # the gap between tiles, where arrows go in it
_LANE, _SHAFT, _HEAD = 7, 3, 6  # of an arrow: from the middle of its tiles, and two half-widths


class _TileSize(NamedTuple):
    """The size of the tiles of a chip that has up to `most` columns and rows."""

    most: float
    wide: float
    high: float
    gap: float
    every: int = 1  # rows and columns to one name; above 1, tiles are too small for labels


_LARGE, _SMALL = _TileSize(8, 81, 43, 3), _TileSize(16, 52, 31, 3)
_SIZES = _LARGE, _SMALL, _TileSize(32, 16, 14, 2, 4), _TileSize(np.inf, 11, 11, 1, 8)


class Reading(NamedTuple):
    share: float | None  # None for a tile that only has a name
    name: str


class Readings(NamedTuple):
    title: str
    note: str
    colour: str
    tiles: Mapping[Tile, Reading]
    hops: Mapping[Hop, float] = {}
    elsewhere: Sequence[Reading] = ()  # of what has no place on the array
    is_memory: bool = False  # a memory that spans a row is then one box


def array_heatmap(
    run: Run | Trace, state: State | Resource = "busy", role: WorkerRole = "compute"
) -> "Chart":
    """Draw the chip's tiles, each shaded by its share of a run, as a matplotlib Figure.

    Args:
        run: A Run, or a Trace.
        state: The state to show, or a resource: "memory", "fifos", "links" or "dram".
        role: The worker that each core shows. Another tile shows the highest of its DMA channels.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> figure = tv.views.array_heatmap(run, "starved")
    """
    trace, found = require_trace(run), gauge(run, state)
    if state in STATES:
        readings = _of_state(run, found, state, role)
    elif state == "fifos":
        readings = _of_fifos(trace, found)
    elif state == "memory" and isinstance(run, Run):
        readings = _of_memory(run, found)
    else:
        readings = _of_traffic(run, found)
    return _FloorPlan(run, readings).drawn()


def _of_state(subject: Run | Trace, gauge: Gauge, state: State, role: WorkerRole) -> Readings:
    trace = trace_of(subject)
    rows = heatmap_rows(trace, bands=len(trace.tracks))
    shares = state_shares(trace, rows)[:, STATES.index(state)]
    cores = [track for track in trace.tracks if track.unit == "core"]
    roles = {track.part: ROLES.get(track.phase, "compute") for track in cores if track.part}
    if isinstance(subject, Run):
        roles |= {worker.name: worker.role for worker in subject.design.workers}
    if role != "compute" and role not in roles.values():
        raise refusal(f"No worker of '{trace.name}' has the role {role!r}.")
    if roles and role not in roles.values():
        role = min(roles.values())  # where nothing computes, as in a trace of reads
    found = [
        (track.tile, Reading(share, _shared_name(row) if trace.launches else _name_of(track)))
        for row, share in zip(rows, shares, strict=True)
        if roles.get((track := trace.tracks[row.actors[0]]).part or "", role) == role
    ]
    note = "Shares of the whole run."
    if any(track.unit == "channel" for track in trace.tracks):
        note += f" A tile with no core shows the channel {state} longest."
    if len(set(roles.values())) > 1:
        note += f" Each core shows its {role} worker."
    return Readings(gauge.title, note, gauge.colour, _highest(found))


def _of_memory(run: Run, gauge: Gauge) -> Readings:
    usages = memory_usages(traced(run)[0])
    tiles = {each.tile: Reading(each.need / each.limit, in_bytes(each.need)) for each in usages}
    when = "by the launch that takes most" if run.design.launches else "for the whole run"
    note = f"The share of each tile's memory that is set aside, {when}."
    return Readings("Memory allocated", note, gauge.colour, tiles, is_memory=True)


def _of_fifos(trace: Trace, gauge: Gauge) -> Readings:
    means = gauge.means(0, trace.end)
    found = [
        (tile, Reading(means[row.actors], row.node or row.label))
        for row in gauge.rows
        for tile in row.tiles
    ]
    note = f"{gauge.note} A tile shows its fullest, as a mean over the run."
    return Readings(gauge.title, note, gauge.colour, _highest(found))


def _of_traffic(subject: Run | Trace, gauge: Gauge) -> Readings:
    trace = trace_of(subject)
    means, carriers = gauge.means(0, trace.end), trace.traffic.carriers
    shown = sorted(
        ((means[row.actors], carriers[row.actors[0]]) for row in gauge.rows),
        key=lambda pair: pair[0],
    )
    # A link's own figure adds up the streams that share it. Without one, each has its own wires.
    links = [(share, each) for share, each in shown if each.hops and not each.fifo]
    hops = {hop: share for share, carrier in links or shown for hop in carrier.hops}
    placed = [(share, each) for share, each in shown if each.tile and not hops]
    tiles = _highest([(each.tile, Reading(share, _short(each))) for share, each in placed])
    rest = [
        Reading(share, each.name) for share, each in shown[::-1] if not (each.tile or each.hops)
    ]
    (share, busiest), note = (links or shown)[-1], gauge.note
    if hops and any(carrier.fifo for carrier in carriers):
        note += f" An arrow shows {'all the streams' if links else 'the busiest stream'} on it."
    if hops:
        note += f" The busiest is '{busiest.name}', at {percent(share)}."
    if busiest.kind == "dram" and isinstance(subject, Run):
        names = {tile: in_bytes(count) for tile, count in subject.traffic().by_tile.items()}
        note += " Sizes are the bytes that went through a tile."
    else:
        cores = (track for track in trace.tracks if track.unit == "core")
        computing_last = sorted(cores, key=lambda track: track.phase not in ROLES)
        names = {track.tile: _name_of(track) for track in computing_last if track.tile}
        if trace.launches:  # each has its own workers there
            names = dict.fromkeys(names, trace.chip.titles["core"])
    named = {tile: Reading(None, name) for tile, name in names.items()}
    return Readings(gauge.title, note, gauge.colour, named | tiles, hops, rest)


def _name_of(track: Track) -> str:
    """Return what a tile is labelled with. The workers that share a core go by its number."""
    if track.unit == "channel":
        return track.part or track.name
    return track.name if track.instance is None else f"core {track.instance}"


def _shared_name(row: Row) -> str:
    """Return the label of a core or channel that several launches use."""
    return re.sub(r"^\w+\[(\d+)]$", r"core \1", row.label).partition(" of ")[0]


def _short(carrier: Carrier) -> str:
    """Return a carrier's name, without what its tile and the title say already."""
    assert carrier.tile
    return carrier.name.removeprefix("DRAM ").replace(tile_name(carrier.tile), "").strip()


def _highest(found: Sequence[tuple[Tile | None, Reading]]) -> dict[Tile, Reading]:
    in_order = sorted(found, key=lambda pair: pair[1].share or 0)
    return {tile: reading for tile, reading in in_order if tile}


class _FloorPlan:
    """Readings on a chip's grid, with row 0 at the bottom."""

    def __init__(self, subject: Run | Trace, readings: Readings) -> None:
        from tileviz.drawing.charts import Chart

        self.readings, self.chip = readings, (chip := trace_of(subject).chip)
        self._unused = "not traced" if trace_of(subject).is_measured else "unused"
        size = next(size for size in _SIZES if max(chip.width, chip.height) <= size.most)
        self.size, self.gap = size, min(_LINKS, 0.6 * size.high) if readings.hops else size.gap
        wide, high = size.wide + self.gap, size.high + self.gap
        titles = (width_of(title, 9.5) * WIDER + 10 for title in chip.titles.values())
        left = max([48, *titles]) if size is _LARGE else 48
        width = max(left + wide * chip.width + 64, _NARROWEST)
        top = 31 + remark_height(length_of(subject), width)
        self.plot = plot = Box(left, top, wide * chip.width, high * chip.height)

        def box(column: int, row: int) -> Box:
            cell = Box(left + column * wide, plot.bottom - (row + 1) * high, wide, high)
            return cell.grown(-self.gap / 2)

        self.boxes = {tile: box(*tile) for tile in chip.tiles}
        if readings.is_memory and shared_tiles(chip):
            first, *others = (self.boxes.pop(tile) for tile in shared_tiles(chip))
            right = max(each.right for each in (first, *others))
            self.boxes[shared_tiles(chip)[0]] = first._replace(width=right - first.x)
        self.shares = {
            t: each.share for t, each in readings.tiles.items() if each.share is not None
        }
        self.shades, note = Shades(readings.colour), readings.note
        if readings.hops:
            busiest = max(readings.hops.values())
            self.shades = Shades(readings.colour, 0, next((t for t in _TOPS if t >= busiest), 1))
        elif size.every > 1 and self.shares:
            self.shades = Shades.spanning(readings.colour, self.shares.values())
            note += _extremes(self.shares)
        gap = 6 if readings.elsewhere else 0
        below = plot.bottom + 35 + _BAR * len(readings.elsewhere) + gap
        title = f"{readings.title}: {title_of(trace_of(subject))}"
        height = below + remark_height(note, width) - 6
        self.chart = Chart.titled(width, height, title, length_of(subject))
        self.chart.remark((0, below), note, width)

    def drawn(self) -> "Chart":
        chart, plot, shades = self.chart, self.plot, self.shades
        plain = [box for tile, box in self.boxes.items() if tile not in self.shares]
        chart.blocks(plain, [LIGHT.panel])
        chart.blocks(
            [self.boxes[tile] for tile in self.shares], shades.of([*self.shares.values()]).tolist()
        )
        for tile in self.boxes if self.size.every == 1 else ():
            self._label(tile)
        arrows = [
            (shape, share)
            for hop, share in self.readings.hops.items()
            for shape in self._arrows(hop)
        ]
        chart.polygons(
            [shape for shape, _ in arrows], shades.of([share for _, share in arrows]).tolist()
        )
        for at, (share, name) in enumerate(self.readings.elsewhere):
            bar, share = Box(plot.x, plot.bottom + 26 + _BAR * at, plot.width, 17), share or 0
            chart.blocks([bar], shades.of([share]).tolist())
            text, ink = f"{name}: {percent(share)}", shades.ink(share)
            chart.write((bar.centre, bar.middle), text, 10.5, ink, bar.width, ha="center")
        self._name_rows_and_columns()
        chart.scale(Box(plot.right + 12, plot.y + 2, 10, plot.height - 4), shades)
        return chart

    def _label(self, tile: Tile) -> None:
        box, kind, write = self.boxes[tile], self.chip.tiles[tile], self.chart.write
        word = self._unused if kind == "core" else self.chip.titles[kind].split()[0]
        is_told = self.size is _LARGE and row_title(self.chip, tile[1])
        share, name = self.readings.tiles.get(tile, Reading(None, "" if is_told else word))
        if share is None:
            ink = LIGHT.ink if tile in self.readings.tiles else LIGHT.muted
            write((box.centre, box.middle), name, 9, ink, box.width, ha="center")
            return
        ink, large = self.shades.ink(share), 12 if self.size is _LARGE else 11
        above = box.centre, box.middle - box.height / 6
        write(above, percent(share), large, ink, ha="center", weight="bold")
        write((box.centre, box.middle + box.height / 4.5), name, 9.5, ink, box.width, ha="center")

    def _name_rows_and_columns(self) -> None:
        chip, plot, write = self.chip, self.plot, self.chart.write
        for column in range(0, chip.width, self.size.every):
            x = plot.x + (column + 0.5) * plot.width / chip.width
            write((x, plot.bottom + 11), f"col {column}", 10, ha="center")
        for row in range(0, chip.height, self.size.every):
            x, y = plot.x - 8, plot.bottom - (row + 0.5) * plot.height / chip.height
            title = row_title(chip, row) if self.size is _LARGE else ""
            write((x, y - 6 if title else y), f"row {row}", 10, ha="right")
            if title:
                write((x, y + 6), title, 9.5, LIGHT.muted, ha="right")

    def _arrows(self, hop: Hop) -> Iterator[list[Point]]:
        """Yield the outline of a hop's arrow. A link that wraps round has one at each edge."""
        source, sink = hop
        step = np.subtract(sink, source) * (1, -1)
        wraps = np.abs(step).max() > 1
        along = np.sign(step) * (-1 if wraps else 1)
        zoom = self.gap / _LINKS
        across, length = along[::-1] * (-zoom, zoom), _LINKS / (1.6 if wraps else 1)

        def edge(tile: Tile, side: int) -> Array:
            box = self.boxes[tile]
            middle = np.add((box.centre, box.middle), _LANE * across)
            return np.asarray(middle + side * along * (box.width, box.height) / 2)

        half = [(0, _SHAFT), (length - _HEAD, _SHAFT), (length - _HEAD, _HEAD)]
        outline = [*half, (length, 0), *((x, -y) for x, y in reversed(half))]
        for tail in [edge(source, 1), edge(sink, -1) - along * length * zoom][: 1 + wraps]:
            yield [tuple(tail + x * zoom * along + y * across) for x, y in outline]


def _extremes(shares: Mapping[Tile, float]) -> str:
    """Return a sentence on the range of shares, for tiles too small to carry their figures."""
    highest, mean = max(shares, key=shares.__getitem__), sum(shares.values()) / len(shares)
    return (
        f" Over {len(shares):,} tiles the least is {percent(min(shares.values()))}, the mean "
        f"{percent(mean)}, and the most {percent(shares[highest])}, at {tile_name(highest)}."
    )
