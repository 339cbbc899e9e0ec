"""The IPU's array and memory views: what each tile computes, exchanges and holds."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.analysis.units import in_bytes, percent
from tileviz.drawing.arrange import (
    heading,
    indented,
    key,
    paragraph,
    side_by_side,
    stacked,
    swatch,
    with_axes,
)
from tileviz.drawing.canvas import Box, Canvas, Point, polygon
from tileviz.drawing.marks import draw_gauge
from tileviz.drawing.palette import LIGHT, PHASE_COLOURS, worker_colour
from tileviz.drawing.picture import Picture
from tileviz.findings import plural, refusal
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.sim import Run
from tileviz.targets.ipu.supersteps import (
    BLOCK_BUFFERS,
    EXCHANGE_BUFFERS,
    Supersteps,
    supersteps_of,
)

_GROUP = 4  # tiles, after which comes a wider gap
_SHADES = 12
_FAINTEST = 0.22
Quantity = Literal["compute", "received", "sent", "memory"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
COMPUTE_COLOUR, EXCHANGE_COLOUR = PHASE_COLOURS["compute"], PHASE_COLOURS["exchange"]
_COMPUTE_SHADE = "#1a8ca6"  # lighter, so that its faint shades show on dark paper too
_PITCH, _SMALL_PITCH = 11.5, 3.68
_LEFT = 40  # for the rows' labels
_PLOT = Box(56, 8, 700, 170)
_NEAR = 4  # the limit is drawn once the fullest tile has one part in this many of it
_TICKS = 8


class Paint(NamedTuple):
    """A colour and its opacity. Shades are opacities, so that they suit either paper."""

    colour: str
    opacity: float = 1


BLANK = Paint(LIGHT.rule, 0.35)


class Die(NamedTuple):
    """The places of the tiles in a picture, with row 0 at the bottom."""

    steps: Supersteps
    pitch: float

    def box(self, tile: int) -> Box:
        (column, row), pitch = self.steps.sites[tile], self.pitch
        x = (column + column // _GROUP / 5) * pitch
        return Box(x, (self.steps.rows - 1 - row) * pitch, pitch * 0.88, pitch * 0.88)

    def painted(
        self, paints: Mapping[int, Paint], tip: Callable[[int], str] | None = None
    ) -> Picture:
        """Draw the tiles. With a `tip` each is a mark of its own, in a far larger file."""
        canvas, every = Canvas(), range(len(self.steps.sites))
        boxes = list(map(self.box, every))
        if tip is None:
            fill_boxes(canvas, ((boxes[tile], paints.get(tile, BLANK)) for tile in every))
        else:
            for tile, (column, row) in enumerate(self.steps.sites):
                colour, opacity = paints.get(tile, BLANK)
                marks = canvas.group(tip=tip(tile), data_tile=f"{column},{row}")
                marks.rect(boxes[tile], colour, 1.5, fill_opacity=opacity)
        return Picture(canvas, max(b.right for b in boxes), max(b.bottom for b in boxes), "")


def fill_boxes(canvas: Canvas, boxes: Iterable[tuple[Box, Paint]]) -> None:
    """Fill boxes, with one path for all that have the same paint."""
    outlines = defaultdict(list)
    for (x, y, width, height), paint in boxes:
        outlines[paint].append(f"M{x:.1f} {y:.1f}h{width:.2f}v{height:.2f}h{-width:.2f}z")
    for (colour, opacity), parts in outlines.items():
        canvas.shape("".join(parts), colour, fill_opacity=opacity)


def shaded(values: Array, colour: str) -> dict[int, Paint]:
    """Return a paint for each tile that has a value, from faint to solid for the largest."""
    tiles = np.flatnonzero(values)
    levels = np.ceil(values[tiles] * _SHADES / max(values.max(), 1)).astype(int)
    paints = [_shade(colour, level) for level in range(_SHADES + 1)]
    return {tile: paints[level] for tile, level in zip(tiles.tolist(), levels, strict=True)}


def shade_scale(colour: str, largest: str) -> Picture:
    canvas = Canvas()
    canvas.text((0, 7), "0", 10, LIGHT.muted)
    steps = (BLANK, *(_shade(colour, level) for level in range(1, _SHADES + 1)))
    fill_boxes(canvas, ((Box(10 + 8 * at, 2, 7.4, 10), paint) for at, paint in enumerate(steps)))
    x = 14 + 8 * len(steps)
    return Picture(canvas, x + canvas.text((x, 7), largest, 10, LIGHT.muted), 14, "")


def _shade(colour: str, level: int) -> Paint:
    return Paint(colour, _FAINTEST + (1 - _FAINTEST) * (level - 1) / (_SHADES - 1))


class _Measure(NamedTuple):
    title: str
    values: Array  # by tile
    colour: str
    words: Callable[[int], str]
    limit: int | None = None


def in_supersteps(run: Run) -> tuple[Machine, Supersteps]:
    """Return the Machine and the supersteps of a design that is placed on the IPU."""
    steps = supersteps_of(run.machine)
    assert run.machine and steps
    return run.machine, steps


def die(run: Run, show: Quantity = "compute") -> Picture:
    """Draw the tiles shaded by one quantity, with the other three drawn small below."""
    if show not in QUANTITIES:
        raise refusal(f"show is {show!r}. Use one of {', '.join(QUANTITIES)}.")
    machine, steps = in_supersteps(run)
    chip, measures = machine.chip, _measures(machine, steps)
    columns = [(each, each.values.tolist()) for each in measures.values()]

    def tip(tile: int) -> str:
        lines = (f"{each.title}: {each.words(values[tile])}" for each, values in columns)
        return "\n".join([f"tile {tile}, at {steps.sites[tile]}", *lines])

    main, large = measures[show], Die(steps, _PITCH)
    boxes = list(zip(steps.sites, map(large.box, range(len(steps.sites))), strict=True))
    columns_at = {column: (box.x, box.width) for (column, _), box in boxes if column % 8 == 0}
    rows_at = {row: (box.y, box.height) for (_, row), box in boxes}
    plan = with_axes(large.painted(_paints(main), tip), columns_at, rows_at)
    others = (
        stacked(*_caption(each, steps, 240), Die(steps, _SMALL_PITCH).painted(_paints(each)), gap=4)
        for quantity, each in measures.items()
        if quantity != show
    )
    detail = f"on {chip.name}: {len(steps.tiles):,} of {plural(len(chip.tiles), 'tile')}"
    picture = stacked(
        heading(machine.name, detail, plan.width),
        stacked(key(_caption(main, steps, plan.width), plan.width), plan, gap=6),
        indented(side_by_side(*others, gap=14), _LEFT),
        gap=12,
    )
    return picture.described(f"The tiles of {machine.name} {detail}")


def _measures(machine: Machine, steps: Supersteps) -> dict[Quantity, _Measure]:
    held, totals = np.zeros(len(steps.sites), np.int64), steps.totals
    held[steps.tiles] = [usage.need for usage in machine.usage]
    return {
        "compute": _Measure(
            "Compute", totals.compute, _COMPUTE_SHADE, lambda n: plural(n, "cycle")
        ),
        "received": _Measure("Received", totals.received, EXCHANGE_COLOUR, in_bytes),
        "sent": _Measure("Sent", totals.sent, worker_colour(1), in_bytes),
        "memory": _Measure("Memory", held, worker_colour(6), in_bytes, machine.usage[0].limit),
    }


def _paints(measure: _Measure) -> dict[int, Paint]:
    over = np.flatnonzero(measure.values > (measure.limit or np.inf)).tolist()
    return shaded(measure.values, measure.colour) | dict.fromkeys(over, Paint(LIGHT.error))


def _caption(measure: _Measure, steps: Supersteps, room: float) -> list[Picture]:
    values, words, limit = measure.values, measure.words, measure.limit
    most, mean = int(values.max()), round(values[steps.tiles].mean())
    detail = f"mean {words(mean)}, most on tile {values.argmax():,}" if most else "none"
    scale = shade_scale(
        measure.colour, f"{words(most)} of {words(limit)}" if limit else words(most)
    )
    if not most:  # a scale from 0 to 0 says nothing, but the dies must still line up
        scale = Picture(Canvas(), 1, scale.height, "")
    over = swatch(LIGHT.error, "over the limit") if limit and most > limit else paragraph("")
    title = paragraph(f"{measure.title}: {detail}", room, 10.5, LIGHT.ink)
    return [title, key([scale, over], room)]


def tile_memory(run: Run) -> Picture:
    """Draw a column for each tile in use, with a layer for each tensor."""
    machine, steps = in_supersteps(run)
    design, usage, canvas = run.design, machine.usage, Canvas()
    colours = {tensor.name: worker_colour(at) for at, tensor in enumerate(design.tensors)}
    colours[EXCHANGE_BUFFERS] = colours[BLOCK_BUFFERS] = LIGHT.muted
    held = [dict(each.users) for each in usage]
    sizes = np.array([[users.get(name, 0) for users in held] for name in colours])
    tops, at = sizes.cumsum(axis=0), int(sizes.sum(axis=0).argmax())
    fullest = usage[at]
    shows_limit = fullest.need * _NEAR >= fullest.limit
    highest = max(fullest.need, fullest.limit * shows_limit)
    for name, top, size in zip(colours, tops, sizes, strict=True):
        if size.any():
            marks = canvas.group(name if name in design.by_name else None, name)
            outline = [*_stairs(top / highest), *[*_stairs((top - size) / highest)][::-1]]
            marks.shape(polygon(*outline), colours[name])
    _draw_axes(canvas, steps.tiles, highest)
    if shows_limit:
        y = _PLOT.bottom - _PLOT.height * fullest.limit / highest
        canvas.line([(_PLOT.x, y), (_PLOT.right, y)], LIGHT.error, 1.25, stroke_dasharray="5 3")
        canvas.text((_PLOT.right + 5, y), "limit", 10, LIGHT.error)
    width, gauge = _PLOT.right + 30, Canvas()
    draw_gauge(gauge, Box(0, 0, width, 4), fullest)
    share = f"{in_bytes(fullest.need)} of {in_bytes(fullest.limit)}"
    detail = f"is the fullest of {plural(len(usage), 'tile')} in use: {share}"
    detail += f", or {percent(fullest.need / fullest.limit)}"
    ink = LIGHT.error if fullest.is_over else LIGHT.ink
    entries = (swatch(colours[name], name) for name in itertools.compress(colours, sizes.sum(1)))
    note = paragraph("Code and stacks are not counted.", size=10.5)
    picture = stacked(
        heading(f"Tile {steps.tiles[at]:,}", detail, width, ink),
        Picture(gauge, width, 4, ""),
        Picture(canvas, width, _PLOT.bottom + 20, ""),
        key([*entries, note], width),
        gap=8,
    )
    return picture.described(f"The memory of each tile in {design.name}")


def _stairs(shares: Array) -> Iterator[Point]:
    starts = np.flatnonzero(np.diff(shares, prepend=-1)).tolist()
    pitch = _PLOT.width / len(shares)
    for start, stop in itertools.pairwise([*starts, len(shares)]):
        y = _PLOT.bottom - _PLOT.height * shares[start]
        yield from ((_PLOT.x + start * pitch, y), (_PLOT.x + stop * pitch, y))


def _draw_axes(canvas: Canvas, tiles: Array, highest: int) -> None:
    for share in (0, 0.5, 1):
        y, size = _PLOT.bottom - _PLOT.height * share, in_bytes(round(highest * share))
        canvas.line([(_PLOT.x - 4, y), (_PLOT.x, y)], LIGHT.muted)
        canvas.text((_PLOT.x - 7, y), size, 10, LIGHT.muted, anchor="end")
    for at in range(0, len(tiles), -(-len(tiles) // _TICKS)):
        x = _PLOT.x + (at + 0.5) * _PLOT.width / len(tiles)
        canvas.line([(x, _PLOT.bottom), (x, _PLOT.bottom + 4)], LIGHT.muted)
        canvas.text((x, _PLOT.bottom + 12), f"tile {tiles[at]:,}", 10, LIGHT.muted, anchor="middle")
