"""The traffic view: each tensor's flow through the levels of memory, and their energy."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tileviz.analysis.units import PART_NAMES, in_bytes, in_joules, in_multiples, in_units, percent
from tileviz.design import Design
from tileviz.drawing.arrange import heading, paragraph, stacked
from tileviz.drawing.canvas import Box, Canvas, polygon
from tileviz.drawing.palette import LIGHT, worker_colour
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import width_of
from tileviz.explore.profiler import finished
from tileviz.findings import plural
from tileviz.machine import Chip
from tileviz.sim import Run, traced
from tileviz.sim.traffic import LEVELS, Level

_WIDTH = 760
_LONGEST_NAME = 110
_COLUMN = 0.68  # of the distance from one level to the next
_HEADER = 50
_LABEL = 24  # the room for figures above a ribbon
_RIBBONS = 170  # the thickest part of every ribbon, added up
_THINNEST = 1.5
_HEAD = 11  # the length of a ribbon's arrowhead
_BARS = 64  # the height of the tallest bar of energy
_MOST_FLOWS = 8


class Flow(NamedTuple):
    """The traffic of one tensor, or of several that are drawn as one."""

    name: str
    role: str
    bytes: Mapping[Level, int]
    compulsory: int
    colour: str


def traffic(subject: Run | Design) -> Picture:
    """Draw each tensor's bytes at each level of memory, and an estimate of each level's energy.

    Args:
        subject: A run with no errors, or a design, which is run without data.

    Example:
        >>> picture = tv.views.traffic(tv.examples.split_join())
    """
    run = finished(subject)
    flows, chip = _flows(run), traced(run)[0].chip
    levels = [level for level in LEVELS if run.traffic(level)]
    title, where = f"Traffic and energy: {run.design.name}", f"on {chip.name}"
    if not levels:
        return heading(title, f"{where}: no data moves", _WIDTH).described(title)

    names = (width_of(flow.name, 13, bold=True) for flow in flows)
    left = min(max(52, *names), _LONGEST_NAME) + 14
    pitch = (_WIDTH - left) / (len(levels) + _COLUMN)
    scale = _RIBBONS / sum(max(flow.bytes.values()) for flow in flows)
    lanes = [max(flow.bytes.values()) * scale + _LABEL + 16 for flow in flows]
    columns = {
        part: Box(left + at * pitch, 0, _COLUMN * pitch, _HEADER + sum(lanes))
        for at, part in enumerate([*levels, "arithmetic"])
    }
    canvas = Canvas()
    for level in levels:
        _draw_level(canvas, columns[level], _title(chip, level), in_bytes(run.traffic(level)))
    _draw_arithmetic(canvas, columns["arithmetic"], run)
    for flow, top, lane in zip(flows, itertools.accumulate([_HEADER, *lanes]), lanes, strict=False):
        _draw_flow(canvas, flow, columns, top + (lane + _LABEL - 12) / 2, scale)
    bottom = _draw_energy(canvas, run, columns)
    return stacked(
        heading(title, where, _WIDTH),
        Picture(canvas, _WIDTH, bottom, ""),
        _key(run, levels),
        gap=12,
    ).described(f"{title} {where}")


def _flows(run: Run) -> list[Flow]:
    """Return the flows of inputs and then of the rest. Of many, the smallest are added up."""
    table, roles = (
        run.traffic(),
        {each.name: each.kind.split()[0] for each in traced(run)[0].tensors},
    )
    totals = {name: sum(table.total(level, name) for level in LEVELS) for name in table.compulsory}
    largest = sorted(filter(totals.get, totals), key=lambda name: -totals[name])
    rest = largest[_MOST_FLOWS - 1 :] if largest[_MOST_FLOWS:] else []
    groups = {name: [name] for name in totals if totals[name] and name not in rest}
    groups = dict(sorted(groups.items(), key=lambda pair: roles.get(pair[0]) != "input"))
    if rest:
        groups[f"{len(rest)} more"] = rest
    return [
        Flow(
            name,
            roles.get(name, ""),
            {level: sum(table.total(level, each) for each in group) for level in LEVELS},
            sum(table.compulsory[each] for each in group),
            worker_colour(at),
        )
        for at, (name, group) in enumerate(groups.items())
    ]


def _title(chip: Chip, level: Level) -> str:
    return chip.titles.get("memory", PART_NAMES[level]) if level == "shared" else PART_NAMES[level]


def _draw_level(canvas: Canvas, box: Box, title: str, amount: str) -> None:
    canvas.rect(box, LIGHT.panel, 8, stroke=LIGHT.rule)
    canvas.text((box.centre, 16), title, 12, anchor="middle", bold=True, room=box.width)
    canvas.text((box.centre, 33), amount, 11.5, LIGHT.muted, anchor="middle")


def _draw_arithmetic(canvas: Canvas, box: Box, run: Run) -> None:
    _draw_level(canvas, box, "arithmetic", f"{in_units(run.operations, '').strip()} ops")
    if not (run.operations and (moved := run.traffic("dram"))):
        return
    y, intensity = (box.bottom + _HEADER) / 2 - 16, float(f"{run.operations / moved:.3g}")
    canvas.text((box.centre, y - 6), f"{intensity:,g}", 20, anchor="middle", bold=True)
    for at, line in enumerate(("operations for", "each DRAM byte"), 1):
        canvas.text((box.centre, y + 14 * at), line, 10.5, LIGHT.muted, anchor="middle")


def _draw_flow(
    canvas: Canvas, flow: Flow, columns: Mapping[str, Box], y: float, scale: float
) -> None:
    """Draw a tensor's name and its ribbon along the line `y`. `scale` is in pixels a byte."""
    stops = {level: size for level, size in flow.bytes.items() if size}
    tip = ", ".join(f"{level} {plural(size, 'byte')}" for level, size in stops.items())
    marks = canvas.group(flow.name, f"{flow.name}: {tip}")
    marks.text((0, y - 7), flow.name, 13, bold=True, room=_LONGEST_NAME)
    marks.text((0, y + 8), flow.role, 10.5, LIGHT.muted)
    bars: dict[str, Box] = {}
    for level, size in stops.items():
        column, thickness = columns[level], max(size * scale, _THINNEST)
        bars[level] = Box(column.x + 8, y - thickness / 2, column.width - 16, thickness)
        marks.rect(bars[level], flow.colour)
        at = column.centre, bars[level].y - 10
        marks.text(at, in_bytes(size), 11.5, anchor="middle")
    # A ribbon goes on to the arithmetic only from the level that is next to it.
    nearest = bars.get([*columns][-2])
    end = [nearest._replace(x=columns["arithmetic"].x)] if nearest else []
    for before, after in itertools.pairwise([*bars.values(), *end]):
        marks.shape(_ribbon(before, after), flow.colour, fill_opacity=0.35)
        if flow.role:
            _draw_direction(marks, before.right + (after.x - before.right) / 2, y, flow)
    if (bar := bars.get("dram")) and flow.compulsory:
        ratio = flow.bytes["dram"] / flow.compulsory
        text, ink = f"{in_multiples(ratio)} minimum", LIGHT.muted if ratio == 1 else LIGHT.ink
        marks.text((bar.centre, bar.bottom + 9), text, 10.5, ink, anchor="middle", bold=ratio > 1)


def _ribbon(before: Box, after: Box) -> str:
    """Return the outline that joins two bars, and swells from one's height to the other's."""
    start, middle, end = before.right, (before.right + after.x) / 2, after.x
    return (
        f"M{start:.1f} {before.y:.1f}"
        f"C{middle:.1f} {before.y:.1f} {middle:.1f} {after.y:.1f} {end:.1f} {after.y:.1f}"
        f"V{after.bottom:.1f}C{middle:.1f} {after.bottom:.1f} {middle:.1f} {before.bottom:.1f} "
        f"{start:.1f} {before.bottom:.1f}Z"
    )


def _draw_direction(canvas: Canvas, x: float, y: float, flow: Flow) -> None:
    reach = _HEAD / 2 if flow.role == "input" else -_HEAD / 2
    canvas.shape(polygon((x + reach, y), (x - reach, y - 5), (x - reach, y + 5)), flow.colour)


def _draw_energy(canvas: Canvas, run: Run, columns: Mapping[str, Box]) -> float:
    """Draw a bar of energy below each level, and return where they end."""
    joules, top = run.energy_by_part, columns["arithmetic"].bottom + 8
    base, most = top + 20 + _BARS, max(joules[part] for part in columns) or 1
    canvas.text((0, base - 38), "energy", 13, bold=True)
    canvas.text((0, base - 22), in_joules(run.energy), 11.5)
    canvas.text((0, base - 7), "estimated", 10.5, LIGHT.muted)
    for part, column in columns.items():
        height = _BARS * joules[part] / most
        canvas.rect(Box(column.x + 8, base - height, column.width - 16, height), LIGHT.muted)
        text = f"{in_joules(joules[part])} · {percent(joules[part] / (run.energy or 1))}"
        canvas.text((column.centre, base - height - 10), text, 11.5, anchor="middle")
    canvas.line([(min(columns.values()).x, base), (_WIDTH, base)], LIGHT.rule)
    return base


def _key(run: Run, levels: Sequence[Level]) -> Picture:
    notes = ["A ribbon's width is the bytes read and written."]
    if "network" in levels:
        notes.append("In the network, a byte counts once for each link that it crosses.")
    if "dram" in levels:
        notes.append("The minimum is the compulsory traffic: each byte of a tensor moves once.")
    notes.append("Energy is an estimate, from the chip's parameters.")
    if static := run.energy_by_part["static"]:
        notes.append(f"Its total includes {in_joules(static)} of static power.")
    return paragraph(" ".join(notes), _WIDTH, 10.5)
