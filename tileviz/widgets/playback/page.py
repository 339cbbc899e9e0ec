"""The player's page: a run's views, its programs and its heatmap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from tileviz import views
from tileviz.design import Design
from tileviz.design.sequence import host_sequence
from tileviz.findings import listed, plural, refusal
from tileviz.ir import Program
from tileviz.ir.printer import numbered_lines
from tileviz.sim import Run
from tileviz.views.launches import chosen_launch
from tileviz.views.target_pictures import further_views
from tileviz.widgets.playback.heatmap import heatmap_html

MOST_LINES = 3000
_BY_LAUNCH = ("graph", "array", "memory")  # the views that show one launch at a time
_MOST_LAUNCHES = 24  # that a page holds the pictures of


class ProgramLine(NamedTuple):
    text: str
    workers: Sequence[str] = ()  # none for the host
    statement: int | None = None  # its position in the Program


class CodeListing(Struct):
    text: str
    more: int  # lines that are left out
    about: Sequence[Sequence[str]]  # for each line, the likeliest first
    statements: Sequence[tuple[int, Sequence[str]] | None]  # for playback, with who runs each
    focus: Sequence[int] = ()  # the numbers of the lines to mark while nothing is selected


class PlayerPage(Struct):
    """What a player starts with. It asks for any picture, or for the code, that is left out."""

    views: Sequence[str]
    pictures: Mapping[str, str]  # SVG, by view, or by "view:launch"
    by_launch: Sequence[str]  # the views that show one of `launches` at a time
    launches: Sequence[str]
    launch: str  # to start with
    code: CodeListing | None
    heatmap: str  # HTML
    end: int | None  # the last cycle, or None if the design has not run


def views_of(run: Run) -> dict[str, Callable[..., views.Picture]]:
    """Return the function that draws each view, by name, with those that the target adds."""
    usual: dict[str, Callable[..., views.Picture]] = {
        "graph": views.graph,
        "array": views.array,
        "memory": views.memory,
        "phases": views.phases,
        "traffic": views.traffic,
    }
    return usual | further_views(run)


def svg_of(run: Run, view: str, launch: str | None = None) -> str:
    if draw := views_of(run).get(view):
        return (draw(run, launch=launch) if launch and view in _BY_LAUNCH else draw(run)).svg
    raise refusal(f"{view!r} is not a view of this run.")


def page_of(run: Run, names: Sequence[str] = (), *, whole: bool = True) -> PlayerPage:
    """Return the page of the named views, or of all. Unless `whole`, only the first is drawn."""
    needs = {"array": run.machine, "memory": run.machine, "phases": run.trace}
    needs["traffic"] = run.trace if run.ok else None
    offered = [name for name in (*views_of(run), "code") if needs.get(name, True)]
    if unknown := [name for name in names if name not in offered]:
        raise refusal(
            f"{unknown[0]!r} is not a view of this run. Choose from {', '.join(offered)}."
        )
    shown = list(dict.fromkeys(names or offered))
    drawn = shown if whole else shown[:1]
    first, launches = chosen_launch(run, None), run.design.launches
    if whole:
        launches = tuple(
            each for at, each in enumerate(launches) if at < _MOST_LAUNCHES or each == first
        )
    by_launch, pictures = _BY_LAUNCH if launches else (), {}
    for name in (name for name in drawn if name != "code"):
        if name not in by_launch:
            pictures[name] = svg_of(run, name)
            continue
        for launch in launches if whole else [first]:
            pictures[f"{name}:{launch}"] = svg_of(run, name, launch)
    return PlayerPage(
        shown,
        pictures,
        by_launch,
        launches,
        first,
        program_listing(run.design) if "code" in drawn else None,
        str(heatmap_html(run)) if run.trace else "",
        run.trace.end if run.trace else None,
    )


def program_listing(design: Design) -> CodeListing:
    """Return a design's Programs as code that playback can point at."""
    lines = program_lines(design)
    if more := len(lines[MOST_LINES:]):
        lines[MOST_LINES:] = [ProgramLine(f"# and {plural(more, 'more line')}")]
    text = "\n".join(line.text for line in lines)
    return CodeListing(text, 0, [line.workers for line in lines], statements_of(lines))


def statements_of(lines: Sequence[ProgramLine]) -> list[tuple[int, Sequence[str]] | None]:
    return [None if at is None else (at, workers) for _, workers, at in lines]


def program_lines(design: Design) -> list[ProgramLine]:
    """Return each worker's Program, once for all that share it, and then the host's."""
    runners = defaultdict(list)
    for worker in design.workers:
        runners[tuple(_numbered(worker.program))].append(worker.name)
    listings = [*runners.items(), (tuple(_numbered(host_sequence(design).program)), [])]
    lines = []
    for numbered, names in listings:
        if design.workers:
            lines.append(ProgramLine(f"# On {listed(names) if names else 'the host'}", names))
        lines += [
            *(ProgramLine(text, names, position) for text, position in numbered),
            ProgramLine(""),
        ]
    return lines[:-1]


def _numbered(program: Program) -> Iterator[tuple[str, int | None]]:
    texts, places = numbered_lines(program)
    positions = {line: position for position, line in enumerate(places)}
    return ((text, positions.get(line)) for line, text in enumerate(texts))
