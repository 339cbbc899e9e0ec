"""The launches of a design in the views: choosing one to draw, and marking them in time."""

from collections.abc import Callable, Iterator

from tileviz.analysis.units import percent
from tileviz.design import Design
from tileviz.design.launches import launch_of, only_launch
from tileviz.drawing.arrange import paragraph, stacked
from tileviz.drawing.canvas import Box, Canvas
from tileviz.drawing.palette import LIGHT
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import first_that_fits
from tileviz.findings import errors, listed, plural, refusal
from tileviz.sim import Run
from tileviz.trace import LaunchSpan, Trace

NARROWEST_NAME = 26  # pixels, of a launch's bar that is named


def chosen_launch(run: Run, name: str | None) -> str:
    """Return the launch to show: the one named, or the first with an error, or else the first.

    A design that has no launches gives "".
    """
    names = run.design.launches
    if name is not None and name not in names:
        known = f"It has {listed(names)}." if names else "Leave out launch=."
        raise refusal(f"'{run.design.name}' has no launch {name!r}. {known}")
    if name or not names:
        return name or ""
    homes = launch_of(run.design)
    blamed = {each for f in errors(run.findings) for at in f.nodes for each in homes.get(at, ())}
    return next((each for each in names if each in blamed), names[0])


def of_one_launch(run: Run, launch: str | None, draw: Callable[[Run], Picture]) -> Picture:
    """Draw a launch as if it were a design of its own, below its title."""
    if not ((name := chosen_launch(run, launch)) and run.machine):
        return draw(run)
    (group,) = (each for each in run.machine.launches if each.name == name)
    picture = draw(Run(only_launch(run.design, name), run.findings, group.machine))
    # Playback finds a buffer by its pool's number in the whole Machine.
    for mark in picture.marks.element.iterfind(".//*[@data-buffer]"):
        pool, slot = mark.attrib["data-buffer"].split()
        mark.set("data-buffer", f"{group.pools[int(pool)]} {slot}")
    title = launch_title(run.design, name)
    whole = stacked(paragraph(title, size=12, fill=LIGHT.ink), picture, gap=6)
    return whole.described(f"{title}. {picture.description}")


def launch_title(design: Design, name: str) -> str:
    """Return the name of a launch with its place among the others."""
    return f"Launch {design.launches.index(name) + 1} of {len(design.launches)}: {name}"


def short_name(design: Design, name: str) -> str:
    """Return a part's name without the prefix that the compiler gives all of the drawn launch."""
    launch = design.workers[0].launch if design.workers else ""
    return name.removeprefix(f"{launch}.") if launch else name


def launch_bar(trace: Trace, width: float) -> Picture:
    """Draw how a run's time divides among its launches."""
    canvas = Canvas()
    draw_launches(canvas, trace, Box(0, 0, width, 20), 0, trace.end, with_shares=True)
    note = "The launches, in order. Each takes its share of the cycles."
    if any(each.ready > each.start for each in trace.launches):
        note += " The fainter part goes on starting it."
    return stacked(Picture(canvas, width, 20, ""), paragraph(note, width, 10.5), gap=4)


def launch_boxes(
    trace: Trace, band: Box, start: float, end: float
) -> Iterator[tuple[LaunchSpan, Box, Box]]:
    """Yield each launch in a window of time, with its box in a band, and that without its start."""
    scale = band.width / (end - start or 1)

    def box(first: float, last: float) -> Box:
        first, last = (min(max(time, start), end) for time in (first, last))
        return band._replace(x=band.x + (first - start) * scale, width=(last - first) * scale)

    for launch in trace.launches:
        if (whole := box(launch.start, launch.end)).width:
            yield launch, whole, box(launch.ready, launch.end)


def draw_launches(
    canvas: Canvas, trace: Trace, band: Box, start: float, end: float, with_shares: bool = False
) -> None:
    """Draw a named bar for each launch in a window of time."""
    for launch, whole, running in launch_boxes(trace, band, start, end):
        share = percent((launch.end - launch.start) / trace.end)
        marks = canvas.group(tip=f"{launch.name}: {plural(launch.end - launch.start, 'cycle')}")
        for box in (whole, running):
            marks.rect(box._replace(width=max(box.width - 1, 0)), LIGHT.muted, fill_opacity=0.16)
        labels = [f"{launch.name} {share}", launch.name] if with_shares else [launch.name]
        label = first_that_fits(labels, whole.width, 9.5) or launch.name
        if whole.width > NARROWEST_NAME:
            middle = whole.centre, whole.middle
            marks.text(middle, label, 9.5, anchor="middle", room=whole.width - 5)
