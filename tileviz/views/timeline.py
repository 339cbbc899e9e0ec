"""The phase view: a lane for each actor, coloured by phase, with barriers and tokens over it."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tileviz.analysis import trace_of
from tileviz.analysis.barriers import (
    BarrierAnalysis,
    BarrierSite,
    BarrierStats,
    TokenPasses,
    analyse_barriers,
    barriers_of,
    last_to_arrive,
)
from tileviz.analysis.critical_path import CriticalPath
from tileviz.analysis.units import percent
from tileviz.drawing.arrange import heading, key, key_entry, paragraph, stacked, table
from tileviz.drawing.canvas import Box, Canvas, Point, arrowhead, polygon
from tileviz.drawing.palette import LIGHT, PATH_COLOUR, PHASE_COLOURS, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import length_of, round_ticks, width_of
from tileviz.explore.barriers import BarrierCost, costs_of, named
from tileviz.findings import NOWHERE, errors, plural, refusal
from tileviz.layout import Array
from tileviz.machine import Tile
from tileviz.sim import Run, logged
from tileviz.trace import PHASES, WAITS, Spans, Trace
from tileviz.trace.intervals import Intervals
from tileviz.views.launches import draw_launches
from tileviz.views.rows import Row, row_of_track, timeline_rows
from tileviz.views.subjects import (
    colours_of,
    path_of,
    require_trace,
    title_of,
    window_of,
)

_LABEL_SIZE = 10
LEAST_WIDTH, MOST_WIDTH = 360, 4000
_TOP = 16  # for the names of barriers
_LAUNCHES = 18  # for their names
_GAP = 5  # between families of lanes
_SHARES = 44  # the width of the column of percentages
MEANINGS = {kind: kind for kind in PHASES} | {
    "issue": "issuing work",
    "cache": "cache barrier",
    "push": "push or pop",
    "pop": "push or pop",
    "barrier": "waiting at a barrier",
    "starved": "waiting for input",
    "blocked": "waiting for room",
}
# Of a lane's height.
_HEIGHTS = np.array([0.06 if kind == "idle" else 0.28 if kind in WAITS else 1 for kind in PHASES])
_COLUMN = 2  # pixels, where stretches are added up
_THINNEST = 0.5  # pixels, of a bar of work
_NAME_SIZE = 8.5
# Pixels of the plot's width that one mark needs, on average.
_FOR_A_LINE, _FOR_AN_ARROW, _FOR_A_STEP = 6, 4, 2
_BARRIER_SIZE = 9
_MOST_TIED = 8
_MOST_LISTED = 6
_WAITING = [PHASES.index(kind) for kind in WAITS if kind != "idle"]


@dataclass(frozen=True)
class Scene:
    """What a timeline shows of a run: a window of time, some lanes, and one chosen barrier."""

    subject: Run | Trace
    passed: BarrierAnalysis
    chosen: int | None  # a position in the barriers
    lanes: list[Row]
    start: float
    end: float
    width: float

    @classmethod
    def of(
        cls,
        subject: Run | Trace,
        passed: BarrierAnalysis,
        barrier: str | None,
        tiles: Collection[Tile] | None,
        window: tuple[float, float | None],
        width: float,
    ) -> "Scene":
        start, end = window_of(trace_of(subject), *window)
        if not LEAST_WIDTH <= width <= MOST_WIDTH:
            raise refusal(f"Give a width of {LEAST_WIDTH} to {MOST_WIDTH:,} pixels, not {width}.")
        chosen = next((at for at, b in enumerate(passed.barriers) if b.name == barrier), None)
        # A fifo is on every core, so its latecomer is notable only if it was asked about.
        stats = [passed.stats[at] for at in np.unique(passed.site_of_event)]
        stats.sort(key=lambda stats: -stats.lost)
        asked = [] if chosen is None else [passed.stats[chosen]]
        late = (
            stats.last for stats in (*asked, *stats) if stats.last is not None and not stats.tied
        )
        lanes = timeline_rows(trace_of(subject), tiles, late)
        return cls(subject, passed, chosen, lanes, start, end, width)

    @property
    def trace(self) -> Trace:
        return trace_of(self.subject)

    @property
    def top(self) -> int:
        """The room above the lanes, for the names of barriers and of any launches."""
        return _TOP + (_LAUNCHES if self.trace.launches else 0)

    @property
    def pitch(self) -> int:
        return 30 if len(self.lanes) <= 8 else 19 if len(self.lanes) <= 20 else 13

    @property
    def bar(self) -> int:
        """The height of a lane's bars."""
        return self.pitch // 2 + 4

    @cached_property
    def tops(self) -> Array:
        families = [lane.group for lane in self.lanes]
        gaps = np.cumsum([a != b for a, b in zip([families[0], *families], families, strict=False)])
        return np.asarray(self.top + 3 + np.arange(len(families)) * self.pitch + gaps * _GAP)

    @cached_property
    def plot(self) -> Box:
        names = max(width_of(lane.label, _LABEL_SIZE, bold=True) for lane in self.lanes)
        left = math.ceil(min(names, 0.3 * self.width)) + 18
        return Box(
            left, self.top, self.width - left - _SHARES, self.tops[-1] + self.bar + 4 - self.top
        )

    @cached_property
    def lane_of(self) -> Array:
        """The lane of each track, or -1 if it is not shown."""
        return row_of_track(self.trace, self.lanes)

    @cached_property
    def visible(self) -> Spans:
        every = self.trace.timeline
        shown = (every.end > self.start) & (every.start < self.end)
        shown &= self.lane_of[every.track] >= 0
        if self.trace.launches:  # a lane shows each of its tracks only during that one's launch
            first, last = self.trace.lifetimes[every.track].T
            shown &= (every.end > first) & (every.start < last)
        return every if shown.all() else Spans(*(column[shown] for column in every))

    @cached_property
    def load(self) -> Intervals:
        """The visible stretches, by lane and kind. Each counts as its share of its lane."""
        actor, kind, start, end, *_ = self.visible
        lane, sizes = self.lane_of[actor], np.array([lane.size for lane in self.lanes])
        return Intervals.of(lane * len(PHASES) + kind, start, end, (1 / sizes)[lane])

    @cached_property
    def shares(self) -> Array:
        """The share of the window that each lane spent in each phase."""
        totals = self.load.totals(len(self.lanes) * len(PHASES), self.start, self.end)
        return np.asarray(totals.reshape(-1, len(PHASES)) / (self.end - self.start)).round(9)

    @cached_property
    def exact(self) -> dict[int, Spans]:
        """The lanes of one core whose stretches are few enough to be drawn one by one."""
        found, actors = {}, self.visible.track
        for at, lane in enumerate(self.lanes):
            firsts, stops = (np.searchsorted(actors, lane.actors, end) for end in ("left", "right"))
            if lane.size == 1 and (stops - firsts).sum() <= self.plot.width / 2:
                rows = np.concatenate(list(map(np.arange, firsts, stops)))
                found[at] = Spans(*(column[rows] for column in self.visible))
        return found

    def x(self, cycles: Array | float) -> Array:
        """Return where times are drawn. Those outside the window are at its edges."""
        share = np.clip((np.asarray(cycles) - self.start) / (self.end - self.start), 0, 1)
        return np.asarray(self.plot.x + share * self.plot.width)

    def y(self, actors: Array | int) -> Array:
        """Return the middle of each track's lane."""
        return np.asarray(self.tops[self.lane_of[actors]] + self.bar / 2)


def phases(
    run: Run | Trace,
    *,
    start: float = 0,
    end: float | None = None,
    tiles: Collection[Tile] | None = None,
    barrier: str | BarrierCost | None = None,
    critical: bool = False,
    width: int = 780,
) -> Picture:
    """Draw what each actor did over time, with its barriers and tokens, and what each barrier cost.

    Args:
        run: A Run, or a Trace. The barriers of a Trace have no names and no table of costs.
        start: The first cycle to show.
        end: The last cycle to show. By default it is the run's last.
        tiles: The (column, row) of each tile to show. By default many actors share lanes.
        barrier: A barrier to pick out, by its name or its row of `tv.barriers`.
        critical: Whether to draw the critical path.
        width: The width in pixels.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> picture = tv.views.phases(run, end=2000, critical=True)
    """
    trace = require_trace(run)
    if isinstance(run, Run):
        passed = analyse_barriers(run, barriers_of(run))
    elif barrier is None:
        passed = _unnamed_barriers(trace)
    else:
        raise refusal("The barriers of a Trace have no names. Pass its Run, or leave out barrier=.")
    name = None if barrier is None else named(passed.barriers, barrier).name
    return report(Scene.of(run, passed, name, tiles, (start, end), width), critical)


def report(scene: Scene, critical: bool) -> Picture:
    """Return the timeline under a title. A Run adds its first error, and its barriers' costs."""
    subject, width, title = scene.subject, scene.width, title_of(scene.trace)
    parts = [timeline(scene, critical)]
    if isinstance(subject, Run):
        faults = (paragraph(f.message, width, fill=LIGHT.error) for f in errors(subject.findings))
        parts = [*itertools.islice(faults, 1), *parts, _costs(subject, scene)]
    picture = stacked(heading(title, length_of(subject), width), *parts, gap=10)
    return picture.described(f"The phases of {title}")


def timeline(scene: Scene, critical: bool) -> Picture:
    """Draw the lanes, their axis and their key, for both the static view and the live one."""
    canvas, plot = Canvas(), scene.plot
    canvas.line([(plot.x, plot.bottom), (plot.right, plot.bottom)], LIGHT.rule)
    ruler = canvas.group(data_ruler="")
    ruler.text((0, plot.bottom + 11), "cycles", 9.5, LIGHT.muted)
    # While it zooms, a browser clips the outer group and stretches the inner.
    ticks, moving = (each.group().group(data_moving="") for each in (ruler, canvas))
    _draw_ticks(ticks, scene)
    _draw_bars(moving, scene)
    if scene.trace.launches:
        band = plot._replace(y=0, height=_LAUNCHES - 2)
        canvas.text((plot.x - 16, band.middle), "launches", _LABEL_SIZE, anchor="end")
        draw_launches(moving, scene.trace, band, scene.start, scene.end)
    entries = list(_key_entries(scene))
    entries += _draw_critical_path(moving, scene, path_of(scene.subject)) if critical else []
    entries += _draw_tokens(moving, scene) + _draw_barriers(moving, scene)
    _label_lanes(canvas, scene)
    canvas.rect(plot, data_timeline="", data_start=repr(scene.start), data_end=repr(scene.end))
    lanes = Picture(canvas, scene.width, plot.bottom + 18, "")
    words = f"{plural(len(scene.lanes), 'lane')}, from cycle {scene.start:,.0f} to {scene.end:,.0f}"
    return stacked(lanes, key(entries, scene.width), gap=6).described(words)


def _draw_bars(canvas: Canvas, scene: Scene) -> None:
    """Draw the lanes' bars, as one path for each phase."""
    paths: list[list[str]] = [[] for _ in PHASES]
    for at, path in (*_exact_bars(scene), *_stacked_bars(scene)):
        paths[at].append(path)
    for kind, parts in reversed(list(zip(PHASES, paths, strict=True))):
        if parts:
            opacity = 0.55 if kind == "idle" else None
            canvas.shape("".join(parts), PHASE_COLOURS[kind], data_kind=kind, fill_opacity=opacity)
    _name_bars(canvas, scene)


def _key_entries(scene: Scene) -> Iterator[Picture]:
    present = {MEANINGS[PHASES[at]]: at for at in np.flatnonzero(scene.shares.any(axis=0))}
    for meaning, at in present.items():
        symbol, height = Canvas(), max(10 * _HEIGHTS[at], 1)
        symbol.rect(Box(0, 7 - height / 2, 12, height), PHASE_COLOURS[PHASES[at]])
        yield key_entry(symbol, 12, meaning)


def _exact_bars(scene: Scene) -> Iterator[tuple[int, str]]:
    for lane, each in scene.exact.items():
        left, right = scene.x(each.start), scene.x(each.end)
        heights, floor = _HEIGHTS[each.phase] * scene.bar, scene.tops[lane] + scene.bar
        # A hair between two wide bars of one colour shows that they are two.
        widths = right - left - 0.6 * ((right - left > 5) & (np.diff(each.phase, append=-1) == 0))
        widths = np.maximum(widths, _THINNEST * (_HEIGHTS[each.phase] == 1))
        for kind, x, width, height in zip(
            each.phase.tolist(), left.tolist(), widths.tolist(), heights.tolist(), strict=True
        ):
            yield kind, f"M{x:.1f} {floor}v-{height:.1f}h{width:.1f}V{floor}Z"


def _stacked_bars(scene: Scene) -> Iterator[tuple[int, str]]:
    """Yield the bars of crowded lanes. In each column, a phase has its share of its height."""
    lanes = [lane for lane in range(len(scene.lanes)) if lane not in scene.exact]
    if not lanes:
        return
    columns = int(scene.plot.width // _COLUMN)
    shares = scene.load.binned(len(scene.lanes) * len(PHASES), columns, scene.start, scene.end)
    heights = shares.reshape(-1, len(PHASES), columns)[lanes] * _HEIGHTS[:, None] * scene.bar
    # In halves of a pixel, so that a steady stretch is one step.
    levels = np.round(heights.cumsum(axis=1) * 2) / 2
    edges = np.linspace(scene.plot.x, scene.plot.right, columns + 1)
    for lane, stack in zip(lanes, levels, strict=True):
        floor = scene.tops[lane] + scene.bar
        for kind, (low, high) in enumerate(zip([stack[0] * 0, *stack], stack, strict=False)):
            if (high > low).any():
                there, back = _steps(edges, floor - high), _steps(edges[::-1], floor - low[::-1])
                yield kind, f"M{edges[0]:g} {floor}{there}{back}Z"


def _steps(edges: Array, levels: Array) -> str:
    ends = np.flatnonzero(np.diff(levels, append=np.inf))
    steps = zip(levels[ends].tolist(), edges[ends + 1].tolist(), strict=True)
    return "".join([f"V{y:g}H{x:.1f}" for y, x in steps])


def _name_bars(canvas: Canvas, scene: Scene) -> None:
    """Name each wide bar of work, and what each long wait was for."""
    for lane, each in scene.exact.items():
        left, right = scene.x(each.start), scene.x(each.end)
        top = float(scene.tops[lane])
        for row in np.flatnonzero(right - left > 36):
            kind, awaited = PHASES[each.phase[row]], each.dependency[row]
            if kind not in WAITS:
                text, y, fill = str(kind), top + scene.bar / 2, text_on(PHASE_COLOURS[kind])
            elif kind in ("starved", "blocked") and awaited >= 0 and scene.bar > 12:
                text = f"for {scene.trace.dependencies[awaited].node}"
                y, fill = top + scene.bar * 0.36, LIGHT.muted
            else:
                continue
            if width_of(text, _NAME_SIZE) + 8 < right[row] - left[row]:
                middle = float(left[row] + right[row]) / 2
                canvas.text((middle, y), text, _NAME_SIZE, fill, anchor="middle")


def _draw_barriers(canvas: Canvas, scene: Scene) -> list[Picture]:
    held, sites = scene.passed.events, scene.passed.site_of_event
    is_seen = np.logical_or.reduceat(scene.lane_of[held.track] >= 0, held.first)
    rows = np.flatnonzero(is_seen & (held.released >= scene.start) & (held.released <= scene.end))
    shown = _thinned(rows, sites, scene, _FOR_A_LINE).tolist()
    named: list[Box] = []
    # The names of the chosen barrier and of those that many meet at come first for the room.
    for event in sorted(shown, key=lambda at: (sites[at] != scene.chosen, -held.size[at])):
        _draw_event(canvas, scene, event, named)
    entries = _too_dense(len(rows) - len(shown), "barrier")
    if shown:
        symbol = Canvas()
        symbol.line([(3, 0), (3, 14)], LIGHT.ink)
        entries.insert(0, key_entry(symbol, 6, "barrier"))
    if canvas.element.find(".//*[@data-last]") is not None:
        symbol = Canvas()
        _diamond(symbol, (4, 7))
        entries.insert(1, key_entry(symbol, 8, "came last"))
    return entries


def _thinned(rows: Array, barriers: Array, scene: Scene, pixels: int) -> Array:
    """Return all the rows if there is room, or else the chosen barrier's, or else none."""
    choices = rows, rows[barriers[rows] == scene.chosen], rows[:0]
    return next(each for each in choices if len(each) * pixels <= scene.plot.width)


def _draw_event(canvas: Canvas, scene: Scene, event: int, named: list[Box]) -> None:
    held, at = scene.passed.events, scene.passed.site_of_event[event]
    name, stats = scene.passed.barriers[at].name, scene.passed.stats_of(event)
    released, came, arrivals = held.released[event], held.came[event], held.arrivals(event)
    tip = f"{name}, passed at cycle {released:,}."
    if who := last_to_arrive(scene.trace, stats):
        tip += f" {who} came last, and the rest lost {plural(stats.lost, 'cycle')}."
    is_chosen = bool(at == scene.chosen)
    faint = None if is_chosen or scene.chosen is None else 0.35
    marks = canvas.group(tip=tip, data_barrier=name, opacity=faint)
    x, present = float(scene.x(released)), scene.lane_of[held.track[arrivals]]
    bottom = float(scene.tops[present.max()]) + scene.bar + 3
    marks.line([(x, scene.plot.y), (x, bottom)], "transparent", 7)  # for the pointer
    marks.line([(x, scene.plot.y), (x, bottom)], LIGHT.ink, 2 if is_chosen else 0.9)
    if stats.lost and came >= scene.start:
        late = np.unique(present[(held.delays[arrivals] == 0) & (present >= 0)])
        # Where most lanes tie, marks would say nothing.
        for lane in late if len(late) <= _MOST_TIED else ():
            _diamond(marks, (float(scene.x(came)), float(scene.tops[lane]) + scene.bar / 2))
    width = width_of(name, _BARRIER_SIZE, is_chosen)
    label = Box(min(x - width / 2, scene.plot.right - width + 2), 0, width, 12)
    if not any(label.grown(3).overlaps(other) for other in named):
        named.append(label)
        marks.text((label.x, scene.plot.y - 7), name, _BARRIER_SIZE, bold=is_chosen)


def _diamond(canvas: Canvas, at: Point) -> None:
    x, y = at
    corners = (x - 4, y), (x, y - 4), (x + 4, y), (x, y + 4)
    canvas.shape(polygon(*corners), LIGHT.ink, stroke=LIGHT.paper, stroke_width=1, data_last="")


def _draw_tokens(canvas: Canvas, scene: Scene) -> list[Picture]:
    """Draw an arrow from where each token was given to where it was taken."""
    tokens = scene.passed.passes
    is_seen = (tokens.given >= scene.start) & (tokens.taken <= scene.end)
    rows = np.flatnonzero(is_seen & tokens.is_shown)
    alone = np.array([*(lane.size == 1 for lane in scene.lanes), False])[scene.lane_of]
    rows = rows[alone[tokens.giver[rows]] & alone[tokens.taker[rows]]]
    shown = _thinned(rows, tokens.barrier, scene, _FOR_AN_ARROW)
    for at in np.unique(tokens.barrier[shown]).tolist():
        name = scene.passed.barriers[at].name if at >= 0 else None
        opacity = 0.8 if scene.chosen is None else 1 if at == scene.chosen else 0.2
        marks = canvas.group(tip=name or "", data_barrier=name, opacity=opacity)
        arrows = list(_arrows(scene, shown[tokens.barrier[shown] == at]))
        shafts = "".join(f"M{a[0]:.1f} {a[1]:.1f}L{b[0]:.1f} {b[1]:.1f}" for a, b in arrows)
        marks.shape(shafts, "none", stroke="transparent", stroke_width=6)
        heads = "".join(arrowhead(*arrow, 4.5, 2.2) for arrow in arrows)
        marks.shape(shafts + heads, "none", stroke=LIGHT.paper, stroke_width=2, opacity=0.6)
        marks.shape(shafts, "none", stroke=LIGHT.ink, stroke_width=1.3 if opacity == 1 else 0.7)
        marks.shape(heads, LIGHT.ink)
    symbol = Canvas()
    symbol.arrow([(0, 7), (16, 7)], LIGHT.ink, 0.8)
    drawn = [key_entry(symbol, 16, "token")] if len(shown) else []
    return drawn + _too_dense(len(rows) - len(shown), "token")


def _arrows(scene: Scene, rows: Array) -> Iterator[tuple[Point, Point]]:
    tokens = scene.passed.passes
    there, here = scene.y(tokens.giver[rows]), scene.y(tokens.taker[rows])
    inset = np.sign(here - there) * scene.bar * 0.4
    taken = tokens.taken[rows]
    starts = zip(scene.x(tokens.given[rows]).tolist(), (there + inset).tolist(), strict=True)
    ends = zip(scene.x(taken).tolist(), (here - inset).tolist(), strict=True)
    return zip(starts, ends, strict=True)


def _draw_critical_path(canvas: Canvas, scene: Scene, path: CriticalPath) -> list[Picture]:
    """Draw the critical path as a line along the lanes.

    Where it changes lanes too often to follow, each lane gets a line as thick as its share.
    """
    rows = np.flatnonzero((path.end > scene.start) & (path.start < scene.end))
    rows = rows[scene.lane_of[path.track[rows]] >= 0]
    lanes, start, end = scene.lane_of[path.track[rows]], path.start[rows], path.end[rows]
    marks = canvas.group(data_critical="", pointer_events="none")
    if len(rows) <= scene.plot.width / _FOR_A_STEP:
        joins = np.append(False, start[1:] == end[:-1])
        steps = zip(joins, scene.x(start), scene.tops[lanes], scene.x(end), strict=False)
        line = "".join(f"{'ML'[int(j)]}{x:.1f} {y:.1f}H{stop:.1f}" for j, x, y, stop in steps)
        marks.shape(line, "none", stroke=LIGHT.paper, stroke_width=3.6)
        marks.shape(line, "none", stroke=PATH_COLOUR, stroke_width=1.8)
    else:
        columns = int(scene.plot.width // 8)
        shares = Intervals.of(lanes, start, end).binned(
            len(scene.lanes), columns, scene.start, scene.end
        )
        step, blocks = scene.plot.width / columns, []
        for lane, column in zip(*np.nonzero(shares > 0.01), strict=True):
            x, y = scene.plot.x + column * step, scene.tops[lane]
            thick = 0.6 + 3 * shares[lane, column]
            blocks.append(f"M{x:.1f} {y - thick / 2:.1f}h{step:.1f}v{thick:.1f}h-{step:.1f}Z")
        marks.shape("".join(blocks), PATH_COLOUR)
    symbol = Canvas()
    symbol.line([(0, 7), (16, 7)], PATH_COLOUR, 1.8)
    return [key_entry(symbol, 16, "critical path")]


def _too_dense(count: int, noun: str) -> list[Picture]:
    return [paragraph(f"Zoom in to see {plural(count, noun)}.", size=10.5)] if count else []


def _draw_ticks(canvas: Canvas, scene: Scene) -> None:
    plot, room = scene.plot, width_of(f"{scene.end:,.0f}", 9.5) + 34
    for tick in round_ticks(scene.start, scene.end, (scene.end - scene.start) * room / plot.width):
        x = float(scene.x(tick))
        canvas.line([(x, plot.y), (x, plot.bottom + 3)], LIGHT.rule, 0.5)
        canvas.text((x, plot.bottom + 11), f"{tick:,}", 9.5, LIGHT.muted, anchor="middle")


def _label_lanes(canvas: Canvas, scene: Scene) -> None:
    """Name the lanes, in red for actors that race."""
    plot, colours = scene.plot, colours_of(scene.subject)
    races = logged(scene.subject)[1].races if isinstance(scene.subject, Run) else ()
    racing = {access.actor for race in races for access in (race.first, race.second)}
    canvas.text((scene.width, plot.y - 7), "waiting", 9, LIGHT.muted, anchor="end")
    waiting = scene.shares[:, _WAITING].sum(axis=1)
    for at, (lane, top, share) in enumerate(zip(scene.lanes, scene.tops, waiting, strict=True)):
        y, is_racing = float(top + scene.bar / 2), not racing.isdisjoint(lane.actors)
        label = canvas.group(lane.node, lane.label, data_lane=at)
        label.rect(Box(0, y - scene.pitch / 2, plot.x - 2, scene.pitch), "transparent", 3)
        ink, room = LIGHT.error if is_racing else LIGHT.ink, plot.x - 18
        label.text(
            (room + 2, y), lane.label, _LABEL_SIZE, ink, anchor="end", bold=is_racing, room=room
        )
        if lane.node in colours:
            label.rect(Box(plot.x - 12, y - 3, 6, 6), colours[lane.node], 1.5)
        canvas.text((scene.width, y), percent(share), 9.5, LIGHT.muted, anchor="end")


def _costs(run: Run, scene: Scene) -> Picture:
    """Return a table of the barriers that cost most in the whole run, the chosen one first."""
    if not (costs := costs_of(run, scene.passed)):
        return paragraph("")
    order = sorted(range(len(costs)), key=lambda at: (at != scene.chosen, -costs[at].lost))
    rows = [("Barrier", "Line", "Passes", "Came last", "Cycles that the rest lost")]
    for name, _, source, passes, lost, last in (costs[at] for at in order[:_MOST_LISTED]):
        rows.append((name, str(source), f"{passes:,}", last or "nobody waited", f"{lost:,}"))
    others = len(costs) - _MOST_LISTED
    rest = f"tv.barriers(run) lists these and {others:,} more." if others > 0 else ""
    listing = table(rows, (2, 4), scene.width * 0.21, None if scene.chosen is None else 1)
    return stacked(listing, paragraph(rest, size=10.5), gap=2)


def _unnamed_barriers(trace: Trace) -> BarrierAnalysis:
    """Return the barriers and tokens of a bare Trace, which has no design to name them."""
    # The host is track 0, and its tokens are not drawn.
    ends = [(d.releaser or 0, d.acquirer or 0, d.wait == "blocked") for d in trace.dependencies]
    dependency, given, wanted = trace.tokens
    giver, taker, is_room = np.array(ends, np.int32).reshape(-1, 3)[dependency].T
    rows = (giver > 0) & (taker > 0) & (given > 0) & (np.maximum(given, wanted) <= trace.end)
    columns = np.broadcast_arrays(-1, giver, taker, given, wanted, is_room > 0, False)
    events, site = trace.barriers, BarrierSite("barrier", "sync", (), NOWHERE)
    return BarrierAnalysis(
        [site],
        events,
        np.zeros(len(events.size), np.int64),
        TokenPasses(*(column[rows] for column in columns)),
        [BarrierStats(len(events.size), 0, None, 0)],
    )
