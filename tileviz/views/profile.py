"""A profile as one picture: the limit in words, what would help, and the evidence."""

from collections.abc import Sequence

from tileviz.analysis import Limit
from tileviz.analysis.units import chip_seconds, in_seconds, percent
from tileviz.design import Design
from tileviz.drawing.arrange import (
    PAGE,
    PROSE,
    card,
    heading,
    key,
    paragraph,
    side_by_side,
    stacked,
    swatch,
    table,
)
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.palette import CAUSE_COLOURS, LIGHT, STATE_COLOURS, text_on
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import (
    MONOSPACE,
    MONOSPACE_EM,
    first_that_fits,
    length_of,
    shorten,
    width_of,
)
from tileviz.explore import Comparison, Profile
from tileviz.explore import profile as profiled
from tileviz.explore.advice import Advice
from tileviz.explore.line_profile import Line, line_cycles, replayed
from tileviz.explore.roofline import roofline
from tileviz.findings import capitalised, plural, refusal
from tileviz.sim import Run, traced
from tileviz.views.graph import graph
from tileviz.views.heatmap import TimeAxis, heatmap, states_over_time
from tileviz.views.launches import launch_bar
from tileviz.views.roofline import is_drawable, roofline_chart
from tileviz.views.rows import heatmap_rows
from tileviz.views.subjects import require_run, title_of
from tileviz.views.target_pictures import own_view
from tileviz.views.traffic import traffic

_GAIN = 52  # the width of the column of gains
_NOTED = 0.01  # the least share of the path that is written on a part
_PITCH, _CODE, _BAR, _FIGURE = 18, 10.5, 150, 78
_LONGEST = 56  # characters of a line
_MOST_LINES = 40
_HALF, _GAP = 480, 28
_CAUSES = {
    "kernel": "kernel: computing",
    "stream": "stream: between tiles",
    "DDR": "DDR: transfers to and from memory",
    "launch": "launch: starting and ending transfers",
    "sync": "sync: barriers and tokens",
}


def profile(subject: Profile | Run | Design) -> Picture:
    """Draw what limits a run, the edits that would help, its critical path, traffic and roofline.

    Args:
        subject: A Profile, or a Run or Design to profile.

    Example:
        >>> picture = tv.views.profile(tv.examples.pipeline(2, 50))
    """
    found = profiled(subject)
    run, limit = found.run, found.limit
    limits = [_verdict(limit.title, limit)]
    if inner := limit.on_chip:
        limits.append(_verdict(f"On the chip, limited by {inner.culprit}", inner))
    roofs = roofline(run)
    return stacked(
        stacked(paragraph(found.heading, PROSE), *limits, gap=8),
        *([cause_bar(found, PROSE)] if run.cycles else []),
        *([launch_bar(traced(run)[1], PROSE)] if found.launches else []),
        stacked(
            heading("What would help", found.effort, PROSE), *map(_advice, found.advice), gap=8
        ),
        critical_path(found),
        traffic(run),
        *([roofline_chart(run, roofs)] if is_drawable(roofs) else []),
        gap=22,
    ).described(f"The profile of {found.heading}. {limit}")


def critical_path(subject: Profile | Run | Design) -> Picture:
    """Draw the critical path on the graph, with each part's share of it, and over time.

    Args:
        subject: A Profile, or a Run or Design to profile.

    Example:
        >>> picture = tv.views.critical_path(tv.examples.pipeline(2, 50))
    """
    found = profiled(subject)
    run, design = found.run, found.run.design
    timeline = heatmap(run, channels=_has_few_rows(run), path=True).picture()
    shares = {name: share for name, share in found.parts.items() if name in design.by_name}
    if own_view(run, "graph") or not shares:
        return timeline
    notes = {name: percent(share) for name, share in shares.items() if share >= _NOTED}
    longest = max(found.launches, key=found.launches.__getitem__, default=None)
    drawing = graph(run, highlight=_touched(found), notes=notes, launch=longest)
    caption = paragraph(
        ("This is the longest launch. " if longest else "")
        + "Parts that are off the critical path are faded. A label is a part's share of it.",
        PAGE,
        10.5,
    )
    return stacked(stacked(drawing, caption, gap=6), timeline, gap=22)


def cause_bar(found: Profile, width: float, full_scale: float | None = None) -> Picture:
    """Draw the critical path by cause. `width` stands for `full_scale` seconds, if given."""
    clock, length = traced(found.run)[0].chip.clock_hz, max(found.path.length, 1)
    scale = width / (full_scale * clock if full_scale else length)
    causes = {cause: cycles for cause, cycles in found.path.by_cause.items() if cycles}
    canvas, x = Canvas(), 0.0
    for cause, cycles in causes.items():
        bar, colour = Box(x, 0, cycles * scale, 20), CAUSE_COLOURS[cause]
        marks = canvas.group(
            tip=f"{cause}: {plural(cycles, 'cycle')}, {in_seconds(cycles / clock)}"
        )
        marks.rect(bar, colour)
        labels = f"{percent(cycles / length)} {cause}", percent(cycles / length)
        if label := first_that_fits(labels, bar.width, 10.5):
            marks.text((bar.centre, bar.middle), label, 10.5, text_on(colour), anchor="middle")
        x = bar.right
    meanings = _CAUSES | (
        {"launch": "launch: starting launches and transfers"} if found.launches else {}
    )
    entries = (swatch(CAUSE_COLOURS[cause], meanings[cause]) for cause in causes)
    return stacked(Picture(canvas, width, 20, ""), key(entries, width), gap=6)


def _has_few_rows(run: Run) -> bool:
    """Return whether a heatmap within a larger picture can afford a row for each channel."""
    return len(heatmap_rows(traced(run)[1])) <= 24


def _touched(found: Profile) -> set[str]:
    """Return the parts that the path goes through, even in no time, and their tensors."""
    (machine, trace), design, path = traced(found.run), found.run.design, found.path
    awaited = (trace.dependencies[at] for at in set(path.dependency.tolist()) - {-1})
    names = {*found.parts, *(machine.actors[at].node for at in set(path.track.tolist()))}
    names |= {each.node for each in awaited if each.releaser is not None}
    names |= {name for worker in design.workers if worker.name in names for name in worker.uses}
    return {name for name in design.by_name if name in names}


def _verdict(title: str, limit: Limit) -> Picture:
    reason = capitalised(limit.reason)
    return stacked(heading(title, room=PROSE), paragraph(reason, PROSE, 12, LIGHT.ink), gap=3)


def _advice(advice: Advice) -> Picture:
    room, canvas = PROSE - _GAIN - 24, Canvas()
    ink = LIGHT.success if advice.is_edit else LIGHT.muted
    canvas.text((0, 8), f"\N{MINUS SIGN}{percent(min(advice.gain, 0.99))}", 13, ink, bold=True)
    headline = f"{advice.description} It then takes {plural(advice.cycles, 'cycle')}."
    text = stacked(
        paragraph(headline, room, 11.5, LIGHT.ink), paragraph(advice.instruction, room), gap=2
    )
    text.draw_on(canvas, (_GAIN, 0))
    return card(Picture(canvas, PROSE - 24, text.height, ""))


def source(run: Run) -> Picture:
    """Draw each line's cycles, busy and waiting, and its share of the critical path.

    Args:
        run: A Run. Its design is run again, without data, to find them.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> picture = tv.views.source(run)
    """
    require_run(run)
    lines, run = line_cycles(run), replayed(run)
    costliest = sorted(lines, key=lambda line: (-line.critical, -line.busy))[:_MOST_LINES]
    table = _table([line for line in lines if line in costliest], run.cycles)
    title, room = f"Cycles by line: {title_of(traced(run)[1])}", table.width
    note = "Cycles are the mean of the actors that ran a line."
    if spare := lines[_MOST_LINES:]:
        note += f" {plural(len(spare), 'cheaper line')} left out."
    entries = swatch(STATE_COLOURS["busy"], "busy"), swatch(STATE_COLOURS["starved"], "waiting")
    header = stacked(heading(title, room=room), paragraph(length_of(run), room), gap=3)
    footer = key([*entries, paragraph(note, room, 10.5)], room)
    return stacked(header, table, footer, gap=10).described(title)


def _table(lines: Sequence[Line], cycles: int) -> Picture:
    places = [str(line.source) or "made by tileviz" for line in lines]
    codes = [line.source.text for line in lines]
    codes = [code if len(code) <= _LONGEST else f"{code[: _LONGEST - 1]}…" for code in codes]
    code_x = min(max((width_of(place, 10) for place in places), default=0), 150) + 12
    counts = [f" ×{line.actors:,}" if line.actors > 1 else "" for line in lines]
    runners = [shorten(line.who, 100, 10) + n for line, n in zip(lines, counts, strict=True)]
    runner_x = code_x + max(map(len, codes), default=0) * _CODE * MONOSPACE_EM + 14
    bar_x = runner_x + max(width_of(runner, 10) for runner in ("run by", *runners)) + 12
    rights = [bar_x + _BAR + _FIGURE * column for column in (1, 2, 3)]
    canvas = Canvas()
    canvas.text((runner_x, 7), "run by", 10, LIGHT.muted)
    for right, name in zip(rights, ("busy", "waiting", "of the path"), strict=True):
        canvas.text((right, 7), name, 10, LIGHT.muted, anchor="end")
    rows = zip(lines, places, codes, runners, strict=True)
    for at, (line, place, code, runner) in enumerate(rows, 1):
        row, y = canvas.group(tip=f"{place}: {line.source.text}"), at * _PITCH + 7
        if at == 1 or place != places[at - 2]:
            row.text((0, y), shorten(place, 150, 10), 10, LIGHT.muted)
            row.text((code_x, y), code, _CODE, font_family=MONOSPACE)
        row.text((runner_x, y), runner, 10, LIGHT.muted)
        busy, waiting = line.busy / line.actors, line.waiting / line.actors
        track, scale = Box(bar_x, y - 6, _BAR, 12), _BAR / max(cycles, 1)
        row.rect(track, LIGHT.panel)
        row.rect(track._replace(width=(busy + waiting) * scale), STATE_COLOURS["starved"])
        row.rect(track._replace(width=busy * scale), STATE_COLOURS["busy"])
        for right, amount in zip(rights, (busy, waiting), strict=False):
            ink = LIGHT.ink if amount else LIGHT.muted
            row.text((right, y), f"{amount:,.0f}", 10.5, ink, anchor="end")
        if share := line.critical / max(cycles, 1):
            row.text((rights[-1], y), percent(share), 10.5, anchor="end", bold=share >= 0.1)
    return Picture(canvas, rights[-1], (len(lines) + 1) * _PITCH, "")


def comparison(pair: Comparison) -> Picture:
    """Draw two runs' figures, and each one's limit, critical path and heatmap.

    Args:
        pair: What `tv.compare` returns.

    Example:
        >>> pair = tv.compare(tv.examples.pipeline(1, 50), tv.examples.pipeline(2, 50))
        >>> picture = tv.views.comparison(pair)
    """
    if not isinstance(pair, Comparison):
        raise refusal(f"This view needs what tv.compare returns, not a {type(pair).__name__}.")
    profiles = pair.first, pair.second
    longest = max(chip_seconds(each.run) for each in profiles)
    named = list(zip(pair.names, profiles, strict=True))
    rows = [
        side_by_side(*(part(name, each, longest) for name, each in named), gap=_GAP)
        for part in (_limit, _timeline)
    ]
    figures = table([("", *pair.names, "change"), *pair.figures], (1, 2, 3), 240)
    top = stacked(heading(pair.verdict, room=2 * _HALF), figures, gap=8)
    return stacked(top, *rows, gap=22).described(pair.verdict)


def _limit(name: str, found: Profile, longest: float) -> Picture:
    words = paragraph(str(found.limit.of_cycles), _HALF, 11, LIGHT.ink)
    return stacked(heading(name, room=_HALF), cause_bar(found, _HALF, longest), words, gap=8)


def _timeline(name: str, found: Profile, longest: float) -> Picture:
    end = max(found.run.cycles, 1)
    window = TimeAxis(0, end, max(longest * traced(found.run)[1].chip.clock_hz, end))
    channels = _has_few_rows(found.run)
    return states_over_time(found.run, window, _HALF, channels, title=name).picture()
