"""The blocks of a group's tensors: which core gets each, and when."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.design import Design
from tileviz.drawing import palette
from tileviz.drawing.arrange import flow, heading, key, paragraph, stacked, swatch
from tileviz.drawing.canvas import Box, Canvas, embed
from tileviz.drawing.marks import hatch, hatch_entry
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import first_that_fits, sides
from tileviz.findings import plural
from tileviz.ir.tensor import AffineIndex, Axis
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.targets.block_passes import replayed
from tileviz.views.groups import ROOM

_SIZE = 11
_SIDE, _THINNEST = 200, 56  # of a tensor
_GAP = 24
_CLOSEST = 4  # pixels between the lines of a grid
_CAPTION = 160  # the least width
_MOST_TENSORS, _MOST_SWATCHES = 8, 4
_PLAIN = "#7289b0"


def blocks(subject: Design | Run, group: str | None = None) -> Picture:
    """Draw which core reads or writes each block of a group's tensors, and in what order.

    Args:
        subject: A Design that was compiled from a NumPy function, or a Run of one.
        group: A name in the design's schedule. By default it is the group that takes longest.

    Example:
        >>> a = np.ones((256, 256), np.float32)
        >>> picture = tv.views.blocks(tv.compile(lambda a, b: a @ b, a, a, target="mesh"))
    """
    design = placed(subject).design
    _, scheduler = replayed(design)
    schedule = design.schedule
    assert schedule
    slowest = max(schedule, key=lambda each: each.explanation.cycles)
    record = slowest if group is None else schedule[group]
    (own,) = (each for each in scheduler.groups if each.name == record.name)
    blocking = scheduler.choices(own)[0].blocking
    detail = f"on {plural(blocking.cores, 'core')} of {design.target}"
    title = heading(f"The blocks of the group '{record.name}'", detail, ROOM)
    picture = stacked(title, by_core(blocking), by_order(blocking), gap=16)
    return picture.described(f"The blocks of '{record.name}' {detail}")


def by_core(blocking: Blocking, room: float = ROOM) -> Picture:
    """Draw each block in the colour of the cores that need it."""
    places = {
        split.axis: math.prod(later.cores for later in blocking.spread[at + 1 :])
        for at, split in enumerate(blocking.spread)
    }

    def plate(movement: Movement) -> Picture:
        others = [split for split in blocking.spread if split.axis not in movement.box.part.axes]
        team = np.zeros(1, int)  # the cores that share core 0's blocks
        for split in others:
            team = np.add.outer(team, np.arange(split.cores) * places[split.axis]).ravel()
        drawing = _Plate(blocking, movement)
        firsts = drawing.numbers(
            lambda axis, tile: tile % blocking.by_axis[axis].cores * places.get(axis, 0)
        )
        hues = np.array([palette.rgb(each) for each in palette.WORKER_COLOURS], np.uint8)
        ranks = np.unique(firsts, return_inverse=True)[1].reshape(firsts.shape)
        drawing.fill(hues[ranks % len(hues)], firsts, lambda first: _cores(first + team))
        teams = np.unique(firsts).tolist()
        names = (_cores(first + team) for first in teams if len(teams) <= _MOST_SWATCHES)
        legend = [
            swatch(palette.worker_colour(at), first_that_fits(each, _CAPTION - 16, _SIZE) or "")
            for at, each in enumerate(names)
        ]
        way = "from one read" if blocking.multicast else "each with its own read"
        sharing = f"A block goes to {len(team):,} cores, {way}."
        return drawing.captioned(sharing if len(team) > 1 else "Each block has one core.", *legend)

    note = "A colour stands for a core, or for the cores that share a block. The numbers are cores."
    return _row("Which core", note, map(plate, _movements(blocking)), blocking, room)


def by_order(blocking: Blocking, room: float = ROOM) -> Picture:
    """Draw each block shaded by its place in the order in which its core moves them."""

    def plate(movement: Movement) -> Picture:
        own = tuple(axis for axis in movement.loops if axis in movement.box.part.axes)
        weights = {axis: blocking.count(own[at + 1 :]) for at, axis in enumerate(own)}
        drawing, count = _Plate(blocking, movement), blocking.count(own)
        order = drawing.numbers(
            lambda axis, tile: tile // blocking.by_axis[axis].cores * weights.get(axis, 0)
        )
        shades = palette.mapped("Blues", 0.15 + 0.75 * order / max(count - 1, 1))
        drawing.fill(shades, order, lambda at: [f"{at + 1:,}"])
        verb, rounds = "reads" if movement.is_read else "writes", movement.blocks // count
        again = f", {rounds:,} times over" if rounds > 1 else ""
        return drawing.captioned(f"A core {verb} {plural(count, 'block')}{again}.")

    note = "Each core takes its blocks from pale to dark, in the order of the numbers."
    return _row("When", note, map(plate, _movements(blocking)), blocking, room)


def tiles(blocking: Blocking, title: str, *, is_cut: bool = True, room: float = ROOM) -> Picture:
    """Draw each tensor with its padding, and with the lines between its blocks if it `is_cut`."""

    def plate(movement: Movement) -> Picture:
        drawing = _Plate(blocking, movement)
        drawing.canvas.rect(drawing.real, _PLAIN, fill_opacity=0.3)
        if is_cut:
            drawing.cut(LIGHT.muted)
            drawing.canvas.rect(next(drawing.cells())[0], _PLAIN)
        padded = "It needs no padding."
        if drawing.padded != movement.box.part.shape:
            padded = f"It is padded to {sides(drawing.padded)}."
        return drawing.captioned(f"A block is {sides(movement.type.shape)}." if is_cut else padded)

    note = "The dark block is the first." if is_cut else ""
    return _row(title, note, map(plate, _movements(blocking)), blocking, room)


def running_maximum(room: float = ROOM) -> Picture:
    """Draw how a softmax is taken in one pass, on an example row of four tiles."""
    canvas, scores = Canvas(), np.array([[2, 4, 1, 3], [3, 1, 2, 2], [5, 7, 3, 4], [6, 2, 4, 1]])
    width, unit, floor = min(room / len(scores), 160), 9, 84
    largest = np.maximum.accumulate(scores.max(1)).tolist()
    for at, (tile, most) in enumerate(zip(scores.tolist(), largest, strict=True)):
        box = Box(at * width, 0, width - 8, floor)
        canvas.rect(box, LIGHT.panel, 4, stroke=LIGHT.rule)
        for place, score in enumerate(tile):
            left = box.x + (place + 0.2) * box.width / len(tile)
            canvas.rect(Box(left, floor - score * unit, 0.15 * box.width, score * unit), _PLAIN)
        level = floor - most * unit
        canvas.line([(box.x, level), (box.right, level)], palette.PATH_COLOUR, 1.5)
        canvas.text((box.x + 6, level - 9), f"m = {most}", _SIZE)
        rise = most - largest[max(at - 1, 0)]
        step = f"sums × exp(-{rise})" if rise else "sums stay" if at else "sums start"
        canvas.text((box.centre, floor + 12), step, _SIZE, anchor="middle")
    note = "The bars are example scores, in four tiles. Each adds exp(score - m) to the sums."
    drawing = Picture(canvas, len(scores) * width - 8, floor + 20, "")
    return stacked(heading("The running maximum, m", note, room), drawing, gap=8)


def _movements(blocking: Blocking) -> list[Movement]:
    """Return one movement for each box of a tensor, up to as many as are drawn."""
    boxes = {(each.box, each.is_read): each for each in blocking.movements}
    return [*boxes.values()][-_MOST_TENSORS:]


def _row(
    title: str, note: str, plates: Iterator[Picture], blocking: Blocking, room: float
) -> Picture:
    is_padded = any(_Plate(blocking, m).padded != m.box.part.shape for m in _movements(blocking))
    hidden = len({(each.box, each.is_read) for each in blocking.movements}) - _MOST_TENSORS
    note += f" {hidden} more tensors are not drawn." if hidden > 0 else ""
    legend = key([hatch_entry("padding")] if is_padded else [], room)
    return stacked(heading(title, note, room), flow(plates, room, _GAP, 12), legend, gap=8)


def _cores(team: Array) -> list[str]:
    """Return ways to name some cores, the longest first."""
    first, *rest = team.tolist()
    if not rest:
        return [f"core {first}", str(first)]
    if rest[-1] - first == len(rest) > 1:
        return [f"cores {first} to {rest[-1]}", f"{first}-{rest[-1]}"]
    every = ", ".join(map(str, team))
    some = f"{first}, {rest[0]}, …, {rest[-1]}"
    return [f"cores {every}", f"cores {some}", every.replace(" ", ""), f"{first},…"]


class _Strip(NamedTuple):
    """One dimension of a tensor as it is drawn."""

    tiles: Mapping[Axis, Array]  # the number of each axis's tile, at each pixel
    length: int  # in pixels, without the padding
    edges: Sequence[int]  # of its blocks

    @classmethod
    def of(cls, blocking: Blocking, index: AffineIndex, size: int, length: int) -> "_Strip":
        rest = (np.arange(length) + 0.5) * size // length - index.bounds[0]
        tiles = {}
        # Of two axes with one step, as in a sliding window, the longer one says where a block is.
        for axis, step in sorted(index.steps, key=lambda each: (-abs(each[1]), -each[0].size)):
            value = np.clip(rest // abs(step), 0, axis.size - 1).astype(int)
            rest = rest - value * abs(step)
            tiles[axis] = (value if step > 0 else axis.size - 1 - value) // blocking.by_axis[
                axis
            ].tile
        changes = sum((np.diff(each) != 0 for each in tiles.values()), np.zeros(length - 1, bool))
        return cls(tiles, length, [0, *(np.flatnonzero(changes) + 1).tolist(), length])


class _Plate:
    """A drawing of the last two dimensions of a tensor, as one movement cuts them into blocks."""

    def __init__(self, blocking: Blocking, movement: Movement) -> None:
        self.canvas, self.part = Canvas(), movement.box.part
        shape, ranges = (1, *self.part.shape)[-2:], (AffineIndex(), *self.part.ranges)[-2:]
        self.padded = tuple(
            size + max(_reach(blocking, index) - max(size, index.bounds[1] + 1), 0)
            for size, index in zip(self.part.shape, self.part.ranges, strict=True)
        )
        whole = (1, *self.padded)[-2:]
        height, width = (max(round(_SIDE * side / max(whole)), _THINNEST) for side in whole)
        self.area = Box(0, 0, width, height if whole[0] > 1 else _THINNEST // 2)
        self.rows, self.columns = (
            _Strip.of(blocking, index, size, _unpadded(int(pixels), size, padded))
            for index, size, padded, pixels in zip(
                ranges, shape, whole, self.area[:1:-1], strict=True
            )
        )
        self.real = Box(0, 0, self.columns.length, self.rows.length)

    def numbers(self, share: Callable[[Axis, Array], Array]) -> Array:
        """Return, for each pixel, the sum of what each axis's tile there adds to a number."""
        down, across = (
            sum((share(*each) for each in strip.tiles.items()), np.zeros(strip.length, int))
            for strip in (self.rows, self.columns)
        )
        total: Array = np.add.outer(down, across)
        return total

    def cells(self) -> Iterator[tuple[Box, tuple[int, int]]]:
        """Yield the box of each block, with a pixel in it."""
        for top, bottom in zip(self.rows.edges, self.rows.edges[1:], strict=False):
            for left, right in zip(self.columns.edges, self.columns.edges[1:], strict=False):
                yield Box(left, top, right - left, bottom - top), (top, left)

    def fill(self, pixels: Array, numbers: Array, labels: Callable[[int], list[str]]) -> None:
        """Colour the blocks, and label those that have room."""
        embed(self.canvas, self.real, np.ascontiguousarray(pixels))
        self.cut(LIGHT.paper)
        if self.real.height / (len(self.rows.edges) - 1) < _SIZE + 1:
            return
        for box, at in self.cells():
            if box.height > _SIZE and (
                text := first_that_fits(labels(int(numbers[at])), box.width, _SIZE)
            ):
                ink = palette.text_on("#" + bytes(pixels[at]).hex())
                self.canvas.text((box.centre, box.middle), text, _SIZE, ink, anchor="middle")

    def cut(self, colour: str) -> None:
        """Draw the lines between blocks, unless they would crowd each other."""
        lines = [
            form.format(edge)
            for strip, form in (
                (self.rows, f"M0 {{}}H{self.real.width}"),
                (self.columns, f"M{{}} 0V{self.real.height}"),
            )
            if strip.length / (len(strip.edges) - 1) >= _CLOSEST
            for edge in strip.edges[1:-1]
        ]
        self.canvas.shape("".join(lines), "none", stroke=colour, stroke_width=0.75)

    def captioned(self, caption: str, *legend: Picture) -> Picture:
        area, real = self.area, self.real
        beside = Box(real.right, 0, area.width - real.width, real.height)
        for strip in (beside, Box(0, real.bottom, area.width, area.height - real.height)):
            if strip.width and strip.height:
                hatch(self.canvas, strip)
        self.canvas.rect(area, stroke=LIGHT.muted)
        caption += " The first of its planes is drawn." if len(self.part.shape) > 2 else ""
        room = max(area.width, _CAPTION)
        title = heading(self.part.tensor, sides(self.part.shape), room)
        drawing = Picture(self.canvas, area.width, area.height, "")
        whole = stacked(title, drawing, key(legend, room), paragraph(caption, room, _SIZE), gap=4)
        return dataclasses.replace(whole, width=room)


def _reach(blocking: Blocking, index: AffineIndex) -> int:
    """Return the end of an index's elements, when each axis is rounded up to whole tiles."""
    splits = ((blocking.by_axis[axis], step) for axis, step in index.steps if step > 0)
    return (
        index.start
        + 1
        + sum((s.axis.size + -s.axis.size % s.tile - 1) * step for s, step in splits)
    )


def _unpadded(pixels: int, size: int, padded: int) -> int:
    """Return the pixels of a side that are not padding. Any padding gets a few."""
    return pixels if size == padded else max(min(pixels * size // padded, pixels - _CLOSEST), 1)
