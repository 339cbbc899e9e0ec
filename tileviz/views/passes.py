"""The pass view: a kernel before and after one pass of the compiler, and a sketch of the change."""

import difflib
import itertools
import keyword
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tileviz import api
from tileviz.compiler import LoopSchedule, Stage
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.transforms.stage import buffers
from tileviz.design import Design
from tileviz.design.model import WorkerRole
from tileviz.drawing import palette
from tileviz.drawing.arrange import heading, key, paragraph, side_by_side, stacked, swatch
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.marks import hatch, hatch_entry
from tileviz.drawing.palette import LIGHT, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import MONOSPACE, MONOSPACE_EM, sides
from tileviz.findings import plural, refusal
from tileviz.ir import Program
from tileviz.ir.nodes import Copy, Let, Region, Sync
from tileviz.ir.printer import printed_lines
from tileviz.layout.tiles import Tiles
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.targets.block_passes import Fusion
from tileviz.views.blocks import by_core as blocks_by_core
from tileviz.views.blocks import by_order, running_maximum, tiles
from tileviz.views.graph import graph
from tileviz.views.groups import operation_graph
from tileviz.views.layout import Panel, by_core
from tileviz.views.layout_data import Cells, Survey, corners

ROLES: tuple[WorkerRole, ...] = ("reader", "compute", "writer")

_TOKEN = re.compile(r"\w+|\s+|.")
_LONG_LIST = re.compile(r"(\[+(?:(?:-?\d[\w.+-]*|True|False), ){3})(?:[][\w.+, -]){80,}\]")
_LONGEST_LINE = 4000  # characters
_SIZE, _LEADING = 11, 16
_EM = _SIZE * MONOSPACE_EM
_GUTTER = 20  # for the sign of a changed line
_BAND = 54  # for the name of a phase
_PAD = 8
_FARTHEST, _LEAST_LIKENESS = 6, 0.45  # for one line to count as an edit of another
_SKETCH = 210  # its width
_MOST_TENSORS = 4
_THINNEST = 20
_SMALLEST = 3  # pixels of padding, of a box, or between lines
_CODE, _GAP = 372, 14
_FULL = 2 * (_CODE + _GAP) + _SKETCH


def passes(subject: Design | Run, step: str | int = -1) -> Picture:
    """Draw a compiled design's kernel before and after one pass.

    Args:
        subject: A compiled Design, or a Run of one.
        step: The pass's name, or its position in `tv.passes`. By default it is the last.

    Example:
        >>> a = np.zeros((64, 64), np.float32)
        >>> design = tv.compile(tv.examples.kernels.add, a, a, a, vectorize=False)
        >>> picture = tv.views.passes(design, "split")
    """
    story = Story(subject)
    return story.picture(story.index(step))


class Story:
    """The passes of one design."""

    def __init__(self, subject: Design | Run) -> None:
        self.design = design = placed(subject).design
        self.stages = api.passes(design)
        self.names = [stage.name for stage in self.stages]
        self.colours = {role: palette.worker_colour(at) for at, role in enumerate(ROLES)}
        # Where the phases became workers, they have those workers' colours.
        if len({worker.role for worker in design.workers}) > 1:
            own = palette.colours(design)
            self.colours["reader"] = palette.worker_colour(len(ROLES))
            self.colours |= {worker.role: own[worker.name] for worker in design.workers}
        self.is_graph = bool(design.origin and design.origin.schedule)
        is_tiled = design.origin and design.origin.tile
        self.sketcher = Sketcher(LoopSchedule.of(design), self.colours) if is_tiled else None

    def index(self, step: str | int) -> int:
        if step in self.names:
            return self.names.index(str(step))
        if isinstance(step, str) or step not in range(-len(self.names), len(self.names)):
            raise refusal(
                f"There is no pass {step!r}. Use a number from 0 to {len(self.names) - 1}, "
                f"or one of {', '.join(self.names)}."
            )
        return int(step) % len(self.names)

    def picture(self, at: int, room: float = _FULL) -> Picture:
        """Draw one pass. With less room, the sketch goes below the code, and After below Before."""
        stage, room = self.stages[at], min(max(room, _CODE), _FULL)
        program, colours = stage.typed.program, self.colours
        sketch = self.sketcher and self.sketcher.sketch(stage.name)
        both = 2 * _CODE + _GAP if sketch and room == _FULL else room
        # The picture of a graph's pass comes first, and the code goes beside it if it is narrow.
        lead = (
            _graph_picture(self.stages[at or min(1, len(self.stages) - 1)], room)
            if self.is_graph
            else None
        )
        if lead and lead.height > lead.width and room - lead.width - _GAP > _CODE:
            both = room - lead.width - _GAP
        width = (both - _GAP) / 2 if both >= 2 * _CODE else both
        if at:
            old, new = compared(self.stages[at - 1].typed.program, program)
            code = [
                listing("Before", old, width, colours, is_old=True),
                listing("After", new, width, colours, is_old=False),
            ]
        else:
            code = [listing("As traced", lines_of(program), both, colours, is_old=False)]
        count = f"pass {at} of {len(self.stages) - 1}" if at else "before any pass"
        detail = f"{count}: {self.design.name} for {self.design.target}"
        title = stacked(
            heading(stage.name, detail, room), paragraph(stage.change, room, 12.5, LIGHT.ink), gap=4
        )
        body = side_by_side(
            *code, *filter(None, [sketch]), gap=_GAP, wrap_at=both if lead else room
        )
        body = side_by_side(lead, body, gap=_GAP, wrap_at=room + 1) if lead else body
        return stacked(title, body, gap=12).described(f"{stage.name}, {detail}. {stage.change}")


def _graph_picture(stage: Stage, room: float) -> Picture | None:
    """Draw what one of the passes on a kernel graph decided."""
    match stage.name, stage.decision:
        case "online_softmax", _:
            return running_maximum(room)
        case _, Fusion(graphs, fused):
            return operation_graph(graphs, fused, room=room)
        case "pad" | "mask", Blocking() as shown:
            return tiles(shown, f"The tensors of '{shown.op.name}'", is_cut=False, room=room)
        case "split", Blocking() as shown:
            return tiles(shown, f"The blocks of '{shown.op.name}'", room=room)
        case "stage", Blocking() as shown:
            return by_order(shown, room)
        case _, Blocking() as shown:
            return blocks_by_core(shown, room)
        case _, Design() as design:
            return graph(design)
    return None


@dataclass
class CodeLine:
    level: int
    tokens: list[str]
    role: WorkerRole | None = None
    band: str = ""  # what to call its role, if not that
    changed: set[int] = field(default_factory=set)  # positions in `tokens`


def lines_of(program: Program) -> list[CodeLine]:
    """Return a Program's lines, with roles for those on a queue or in one of three phases."""
    printed = printed_lines(program)
    lines = [CodeLine((len(t) - len(t.lstrip())) // 4, _tokens(t.lstrip())) for t, _ in printed]
    barriers = [at for at, (_, statement) in enumerate(printed) if isinstance(statement, Sync)]
    for at, (_, region) in enumerate(printed):
        if isinstance(region, Region):
            for line in lines[at : at + _length(lines[at:])]:
                line.role, line.band = ROLES[region.queue - 1], f"queue {region.queue}"
    if len(barriers) == 2 and any(isinstance(statement, Copy) for _, statement in printed):
        outside = [at for at, line in enumerate(lines) if line.level < lines[barriers[0]].level]
        start = max(at for at in outside if at < barriers[0]) + 1
        while isinstance(printed[start][1], Let):  # the group's indices, which all three need
            start += 1
        stop = min((at for at in outside if at > barriers[1]), default=len(lines))
        for role, (after, until) in zip(
            ROLES, itertools.pairwise([start - 1, *barriers, stop]), strict=True
        ):
            for line in lines[after + 1 : until]:
                line.role = role
    return lines


def _tokens(text: str) -> list[str]:
    """Return the tokens of a line, without most of a long list of numbers."""
    return _TOKEN.findall(_LONG_LIST.sub(r"\1…]", text)[:_LONGEST_LINE])


def _length(lines: list[CodeLine]) -> int:
    """Return the number of lines in the first line's statement, with its block."""
    ends = (at for at, line in enumerate(lines) if at and line.level <= lines[0].level)
    return next(ends, len(lines))


def compared(before: Program, after: Program) -> tuple[list[CodeLine], list[CodeLine]]:
    """Return the lines of two Programs, with the words that differ marked."""
    both = lines_of(before), lines_of(after)
    old, new = (["".join(line.tokens) for line in lines] for lines in both)
    for kind, *ends in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            _mark(both[0][ends[0] : ends[1]], both[1][ends[2] : ends[3]])
    return both


def _mark(old: list[CodeLine], new: list[CodeLine]) -> None:
    """Mark the words in which each line differs from the most similar one that is left."""
    for line in (*old, *new):
        line.changed = set(range(len(line.tokens)))
    pairs = [
        (difflib.SequenceMatcher(None, a.tokens, b.tokens, autojunk=False), i, j)
        for i, a in enumerate(old)
        for j, b in enumerate(new)
        if abs(i - j) <= _FARTHEST and a.tokens[1:2] == b.tokens[1:2]
    ]
    free = set(range(len(old))), set(range(len(new)))
    for matcher, i, j in sorted(pairs, key=lambda pair: -pair[0].ratio()):
        if matcher.ratio() >= _LEAST_LIKENESS and i in free[0] and j in free[1]:
            free[0].remove(i)
            free[1].remove(j)
            for a, b, size in matcher.get_matching_blocks():
                old[i].changed -= set(range(a, a + size))
                new[j].changed -= set(range(b, b + size))


def listing(
    title: str,
    lines: list[CodeLine],
    width: float,
    colours: Mapping[WorkerRole, str],
    *,
    is_old: bool,
) -> Picture:
    sign, ink = ("-", LIGHT.error) if is_old else ("+", LIGHT.success)
    canvas = Canvas()
    canvas.text((0, 7), title, 11.5, bold=True)
    back, code = canvas.group(), canvas.group(font_family=MONOSPACE)
    room = width - _GUTTER - _PAD - (_BAND if any(line.role for line in lines) else 0)
    y, phases = 20.0 + _PAD, []
    for (role, name), run in itertools.groupby(lines, lambda line: (line.role, line.band)):
        top = y
        for line in run:
            if line.changed:
                code.text((7, y + _LEADING / 2), sign, _SIZE, ink, bold=True)
            for indent, span in _rows(line, int(room / _EM)):
                _draw_row(code, Box(_GUTTER + indent * _EM, y, 0, _LEADING), line, span, ink)
                y += _LEADING
        if role:
            phases.append((role, name or role, Box(0, top, width, y - top)))
    back.rect(Box(0, 20, width, y + _PAD - 20), LIGHT.panel, 6, stroke=LIGHT.rule)
    for role, name, box in phases:
        marks, band = back.group(data_role=role), box._replace(x=width - _BAND, width=_BAND)
        marks.rect(box, colours[role], fill_opacity=0.09)
        marks.rect(band, colours[role])
        marks.text((band.centre, band.middle), name, 11, text_on(colours[role]), anchor="middle")
    return Picture(canvas, width, y + _PAD, "")


def _rows(line: CodeLine, room: int) -> Iterator[tuple[int, range]]:
    """Yield the indent and the tokens of each row. A long line breaks outside brackets."""
    indent, start = min(2 * line.level, room // 2), 0
    hanging = indent + 4
    depths = list(itertools.accumulate((t in "([") - (t in ")]") for t in line.tokens))
    while start < len(line.tokens):
        ends = itertools.accumulate(map(len, line.tokens[start:]))
        stop = start + max(sum(indent + end <= room for end in ends), 1)
        spaces = [
            at for at in range(start + 1, min(stop + 1, len(depths))) if line.tokens[at] == " "
        ]
        late = [at for at in spaces if at - start >= (stop - start) // 3]
        if stop < len(line.tokens) and late:
            stop = min(reversed(late), key=depths.__getitem__)
        yield indent, range(start, stop)
        indent, start = hanging, stop + (line.tokens[stop : stop + 1] == [" "])


def _draw_row(canvas: Canvas, box: Box, line: CodeLine, span: range, ink: str) -> None:
    x = box.x
    for is_changed, run in itertools.groupby(span, lambda at: at in line.changed):
        words = "".join(line.tokens[at] for at in run)
        if is_changed and words.strip():
            left = x + (len(words) - len(words.lstrip())) * _EM
            mark = Box(left - 1, box.y + 1, len(words.strip()) * _EM + 2, box.height - 2)
            canvas.rect(mark, ink, 2, fill_opacity=0.2)
        x += len(words) * _EM
    # Its length is stated, so that the marks lie behind their words in any font.
    text = Canvas(
        canvas.add(
            "text",
            x=box.x,
            y=box.middle + 0.35 * _SIZE,
            font_size=_SIZE,
            fill=LIGHT.ink,
            textLength=x - box.x,
        )
    )
    for is_keyword, alike in itertools.groupby((line.tokens[at] for at in span), keyword.iskeyword):
        text.add("tspan", "".join(alike), font_weight="bold" if is_keyword else None)


class Plate:
    """A drawing of an array's last two axes. What lies between `real` and `whole` is padding."""

    def __init__(
        self,
        real: Sequence[int],
        whole: Sequence[int],
        colour: str,
        *,
        zoom: float | None = None,
        hides_padding: bool = False,
    ) -> None:
        self.canvas, self.rank = Canvas(), len(whole)
        self.rows, self.columns = _last_two(whole, 1)
        zoom = min(zoom or self.zoom_for(whole), _SKETCH / self.columns)
        down = _THINNEST if self.rows == 1 else max(self.rows * zoom, _THINNEST)
        self.area = area = Box(0, 0, max(self.columns * zoom, _THINNEST), down)
        self.scale = area.height / self.rows, area.width / self.columns
        spare = np.subtract((self.rows, self.columns), _last_two(real, 1)) * self.scale
        below, beside = (max(each, _SMALLEST) if each else 0 for each in spare.tolist())
        inner = Box(0, 0, area.width - beside, area.height - below)
        self.canvas.rect(inner, colour, fill_opacity=0.3)
        if hides_padding:
            self.area = inner
            return
        for strip in (
            Box(inner.right, 0, beside, inner.height),
            Box(0, inner.bottom, area.width, below),
        ):
            if strip.width and strip.height:
                hatch(self.canvas, strip)

    @staticmethod
    def zoom_for(shape: Sequence[int], height: float = 170) -> float:
        rows, columns = _last_two(shape, 1)
        return (
            min(_SKETCH / columns, height / rows) if len(shape) > 1 else _SKETCH
        )  # a strip fills it

    @staticmethod
    def entries(has_padding: bool, meaning: str = "padding") -> list[Picture]:
        return [hatch_entry(meaning)] if has_padding else []

    def cut(self, tile: Sequence[int], width: float = 1) -> None:
        """Draw the lines between tiles, unless they would crowd each other."""
        down, across = np.multiply(_last_two(tile, 1), self.scale).tolist()
        _, _, right, bottom = self.area
        path = [f"M0 {y:.1f}H{right:.1f}" for y in _between(bottom, down)]
        path += [f"M{x:.1f} 0V{bottom:.1f}" for x in _between(right, across)]
        opacity = 0.9 if min(down, across) > 12 else 0.4
        self.canvas.shape(
            "".join(path), "none", stroke=LIGHT.muted, stroke_width=width, stroke_opacity=opacity
        )

    def pick(
        self, corner: Sequence[int], shape: Sequence[int], colour: str, opacity: float = 0.85
    ) -> None:
        start = np.array(_last_two(corner, 0))
        (y, x), (bottom, right) = (
            each.clip(0) * self.scale for each in (start, start + _last_two(shape, 1))
        )
        box = Box(x, y, max(right - x, _SMALLEST), max(bottom - y, _SMALLEST))
        self.canvas.rect(box, colour, fill_opacity=opacity)
        if max(box.width, box.height) < 2 * _SMALLEST:
            self.canvas.circle((box.centre, box.middle), 7, "none", stroke=colour, stroke_width=1.5)

    def sweep(self) -> None:
        """Draw arrows along some of the rows, each leading back to the next."""
        count, (_, _, right, bottom) = min(self.rows, max(int(self.area.height / 20), 1)), self.area
        heights = [(at + 0.5) * bottom / count for at in range(count)]
        for y, below in zip(heights, [*heights[1:], None], strict=True):
            self.canvas.arrow([(5, y), (right - 5, y)], LIGHT.ink, 1.1)
            if below:
                back = f"M{right - 8:.1f} {y + 2:.1f}L5 {below:.1f}"
                self.canvas.shape(back, "none", stroke=LIGHT.muted, stroke_dasharray="1 3")

    def captioned(self, caption: str) -> Picture:
        self.canvas.rect(self.area, stroke=LIGHT.muted)
        if self.rank > 2:
            caption += " (the last two axes are drawn)"
        drawing = Picture(self.canvas, self.area.width, self.area.height, "")
        return stacked(drawing, paragraph(caption, _SKETCH, 11), gap=3)


def _last_two(values: Sequence[int], filler: int) -> tuple[int, int]:
    *_, down, across = filler, *values
    return down, across


def _between(length: float, pitch: float) -> list[float]:
    return np.arange(pitch, length - pitch / 2, pitch).tolist() if pitch >= _SMALLEST - 0.5 else []


class Sketcher(NamedTuple):
    """The small pictures of the passes that tile a kernel. Other passes have none."""

    schedule: LoopSchedule
    colours: Mapping[WorkerRole, str]

    def sketch(self, name: str) -> Picture | None:
        sketches: dict[str, Callable[[], Picture]] = {
            "kernel": lambda: self._grid("The grid of steps", padded=False),
            "pad": lambda: self._grid("Padded to whole tiles"),
            "split": lambda: self._grid("Cut into groups", cut=True),
            "stage": self._boxes,
            "mask": self._lanes,
            "group": self._phases,
            "serialise": lambda: self._loops("One core, step after step"),
            "hoist": lambda: self._loops("Before the loops, and in them", hoisted=True),
            "distribute": self._cores,
        }
        return sketches[name]() if name in sketches else None

    def _grid(self, title: str, *, padded: bool = True, cut: bool = False) -> Picture:
        tiling, ink = self.schedule.tiling, self.colours["compute"]
        parts = {"steps": list(tiling.grid.axes)}
        if tiling.loop:
            parts["trips of the loop in each step"] = [tiling.loop.var]
        pictures = []
        for noun, axes in parts.items():
            real, whole, tile = (
                [of[v] for v in axes] for of in (tiling.extents, tiling.padded, tiling.sides)
            )
            plate = Plate(real, whole, ink, hides_padding=not padded)
            caption = f"{sides(whole if padded else real)} {noun}"
            if cut:
                caption += f", {sides(tile)} at a time"
                plate.cut(tile)
                plate.pick([0] * len(tile), tile, ink)
            pictures.append(plate.captioned(caption))
        entries = [swatch(ink, "the first group")] if cut else []
        has_padding = padded and (tiling.pads_grid or tiling.pads_loop)
        return _titled(title, *pictures, key(entries + Plate.entries(has_padding), _SKETCH))

    def _boxes(self) -> Picture:
        tiling, pictures = self.schedule.tiling, []
        staged = sorted(buffers(tiling), key=lambda each: each.box.is_written)
        group = int(0.3 * tiling.group_count)  # one that is seldom in a corner
        places = [corners(self.schedule, box)[group] for box, *_ in staged]
        names = [tiling.grid.name(box.tensor) for box, *_ in staged]
        shapes = [tiling.grid.kernel.tensors[name].shape for name in names]
        reached = [
            np.maximum(shape, starts.max(axis=0) + box.extent).tolist()
            for shape, starts, (box, *_) in zip(shapes, places, staged, strict=True)
        ]
        zoom = min(Plate.zoom_for(each, min(330 / min(len(staged), 3), 170)) for each in reached)
        for at, (box, *local) in enumerate(staged[:_MOST_TENSORS]):
            colour, starts = self.colours["writer" if box.is_written else "reader"], places[at]
            plate = Plate(shapes[at], reached[at], LIGHT.rule, zoom=zoom)
            low, high = starts.min(axis=0), starts.max(axis=0) + box.extent
            plate.pick(low.tolist(), (high - low).tolist(), colour, opacity=0.3)
            if box.rows:
                part = plural(box.rows.number, "element" if max(box.rows.shape) == 1 else "row")
            else:
                part = sides(box.type.shape)
                plate.pick(starts[0].tolist(), box.type.shape, colour)
            used = filter(None, local[:1] if box.is_forwarded else local)
            way = f"{'from' if box.is_written else 'into'} {' and '.join(used)}"
            pictures.append(plate.captioned(f"{part} of {names[at]}, {way}"))
        notes = [
            "Pale boxes are for later trips." if tiling.loop else "",
            "Indices pick the rows from a pale box." if tiling.indexed else "",
            f"{len(staged) - _MOST_TENSORS} more are not drawn."
            if len(staged) > _MOST_TENSORS
            else "",
        ]
        overhangs = any(tuple(a) != b for a, b in zip(reached, shapes, strict=True))
        entries = [*Plate.entries(overhangs, "outside the tensor"), *map(_note, notes)]
        return _titled("The boxes of one group", *pictures, key(entries, _SKETCH))

    def _lanes(self) -> Picture:
        tiling, pictures = self.schedule.tiling, []
        parts = {"steps in the last tile": list(tiling.grid.axes)}
        if tiling.loop:
            parts["trips in the last part"] = [tiling.loop.var]
        for noun, axes in parts.items():
            tile = [tiling.sides[var] for var in axes]
            real = [(tiling.extents[var] - 1) % tiling.sides[var] + 1 for var in axes]
            plate = Plate(real, tile, self.colours["compute"])
            plate.pick([0] * len(tile), real, self.colours["compute"])
            plate.cut([1] * len(tile), width=0.5)
            count = f"{math.prod(real):,} of {math.prod(tile):,}"
            pictures.append(plate.captioned(f"{count} {noun} are real"))
        entries = Plate.entries(tiling.pads_grid or tiling.pads_loop, "computed, to no effect")
        return _titled("The lanes of a tile", *pictures, key(entries, _SKETCH))

    def _phases(self) -> Picture:
        staged, canvas = buffers(self.schedule.tiling), Canvas()
        filled = ", ".join(each.incoming for each in staged if each.incoming)
        emptied = ", ".join(each.outgoing for each in staged if each.outgoing)
        jobs: dict[WorkerRole, str] = {
            "reader": f"fills {filled or 'nothing'}",
            "compute": "works in local buffers only",
            "writer": f"empties {emptied}",
        }
        for at, (role, job) in enumerate(jobs.items()):
            box, colour = Box(0, at * 76, _SKETCH, 44), self.colours[role]
            canvas.rect(box, colour, 6)
            canvas.text((10, box.middle - 7), role, 12, text_on(colour), bold=True)
            canvas.text((10, box.middle + 8), job, 11, text_on(colour), room=_SKETCH - 20)
            if at:
                y = box.y - 16
                canvas.line([(0, y), (_SKETCH - 42, y)], LIGHT.ink, 1.25, stroke_dasharray="4 3")
                canvas.text((_SKETCH, y), "barrier", 11, anchor="end")
                canvas.arrow([(30, y - 14), (30, y + 14)], LIGHT.muted)
        return _titled("Three phases", Picture(canvas, _SKETCH, 196, ""))

    def _loops(self, title: str, *, hoisted: bool = False) -> Picture:
        tile = self.schedule.tiling.tile
        plate = Plate(tile, tile, self.colours["compute"])
        plate.sweep()
        steps = plural(math.prod(tile), "step")
        note = f"What stands before the loops is done once for the {steps} of a tile."
        drawing = plate.captioned(f"one tile of {sides(tile)}")
        return _titled(title, drawing, _note(note if hoisted else ""))

    def _cores(self) -> Picture:
        tiling, cores, order = self.schedule.tiling, self.schedule.cores, self.schedule.order
        counts = tuple(tiling.groups[var] for var in tiling.grid.axes)
        numbers = np.arange(tiling.group_count, dtype=np.int32)
        dealt = numbers.reshape([counts[axis] for axis in order]).transpose(np.argsort(order))
        tiles, once = Tiles.of(counts, counts), np.ones_like(dealt)
        cells = Cells.of(Survey("", "", tiles, dealt, once, dealt.size, cores=numbers % cores))
        colouring = by_core(cells)._replace(title="The core of each group")
        return Panel(cells, (_SKETCH - 20, _SKETCH)).picture(colouring)


def _titled(title: str, *parts: Picture) -> Picture:
    canvas = Canvas()
    canvas.text((0, 7), title, 11.5, bold=True)
    return stacked(Picture(canvas, _SKETCH, 10, ""), *parts, gap=10)


def _note(text: str) -> Picture:
    return paragraph(text, _SKETCH, 11)
