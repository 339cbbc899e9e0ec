"""The Studio's state as the browser shows it: the scene, status, findings, results and files."""

import itertools
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tileviz import examples
from tileviz.analysis import hang_of
from tileviz.design import Buffer, Design, Fifo, Worker
from tileviz.design.annotations import TYPED_FILE
from tileviz.design.connect import Kind, kind_of
from tileviz.design.launches import launch_of, only_launch
from tileviz.design.model import Element, Node
from tileviz.design.structure import text_errors
from tileviz.drawing import palette
from tileviz.drawing.text import length_of
from tileviz.findings import Finding, Severity, Source, blamed, errors_first
from tileviz.sim import Run, traced
from tileviz.views.graph_folding import most_copies, must_fold, repeats
from tileviz.views.target_pictures import further_views
from tileviz.widgets import messages as m
from tileviz.widgets.documents.body import line_of, typed_body
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.trust import code_in, is_trusted
from tileviz.widgets.inspector.facts import Fact, facts_of
from tileviz.widgets.inspector.fields import FieldView, design_fields, fields_of
from tileviz.widgets.playback.heatmap import heatmap_html
from tileviz.widgets.studio.autosave import Banner
from tileviz.widgets.studio.canvas import (
    MANY,
    CanvasFigure,
    CanvasWire,
    Drawing,
    drawing_of,
)
from tileviz.widgets.studio.editor import Editor
from tileviz.widgets.studio.exports import languages_of, takes_graphs
from tileviz.widgets.studio.job import Job

_serials = itertools.count()
_EXAMPLES = Path(examples.__file__).parent


class StudioConstants(Struct):
    examples: Sequence[tuple[str, str]]  # the title and the target of each
    play: bool
    prompts: Sequence[str]


class Neighbour(Struct):
    fifo: str
    node: str


class PartView(Struct):
    name: str
    kind: Kind | Literal["fifo", "buffer", "barrier"]
    dragged: bool
    colour: str | None
    fields: Sequence[FieldView]
    facts: Sequence[Fact]
    inputs: Sequence[Neighbour]
    outputs: Sequence[Neighbour]


class StudioScene(Struct):
    name: str
    fields: Sequence[FieldView]
    parts: Sequence[PartView]
    figures: Sequence[CanvasFigure]
    wires: Sequence[CanvasWire]
    drawn: bool  # False for a design that is one program, and has no graph to edit
    extensible: bool  # whether its target takes new nodes
    compiled: bool
    folded: bool | None  # None if there is no choice
    launches: Sequence[str]
    launch: str  # the one whose parts these are
    languages: Sequence[tuple[str, str]]
    further: Sequence[str]  # the views that its target adds to the usual ones
    serial: int  # two designs may differ only in what a scene does not show


class Problem(Struct):
    """A finding, with its place in the text of any worker's body, and its repairs."""

    code: str
    severity: Severity
    message: str
    notes: Sequence[str]
    nodes: Sequence[str]
    launch: str  # of the first of them, or ""
    place: str
    lines: Sequence[tuple[str | None, int]]  # of a worker's body, or with None of the kernel
    repairs: Sequence[str]


class Status(Struct):
    problems: Sequence[Problem]
    unfinished: bool  # nothing is wrong but for connections that are still to be drawn
    busy: bool
    working: bool  # an edit is still being traced or compiled
    steps: int
    ran: bool
    quick: bool  # a run is so short that speed-ups can be tried unasked
    stale: bool
    uncompiled: bool
    compared: Sequence[tuple[str, bool]]  # each output that has a reference, and if it is right
    unchecked: Sequence[str]  # the outputs whose typed references have not been run
    untrusted: Sequence[str]  # the texts that the user is asked to trust
    prompted: int
    undo: bool
    redo: bool
    openings: int


class Files(Struct, rename="camel"):
    path: str | None
    state: Literal["saved", "draft", "partial", "saving", "failed", "unedited"]
    saved_in: str | None
    banner: Banner | None
    typing: m.TypeRequest | None


class Results(Struct):
    cycles: int
    length: str
    unchecked: Sequence[str]
    heatmap: str  # HTML
    inputs: Sequence[str]  # both are empty if the run gave no values
    outputs: Sequence[str]
    serial: int  # two runs may differ in their values alone


def scene_of(document: Document, run: Run, fold: bool | None, launch: str) -> StudioScene:
    """Return what the browser draws and inspects. `run` may lack the nodes' positions."""
    whole, colours = document.effective, palette.colours(document.effective)
    design = only_launch(whole, launch) if launch else whole
    is_large = must_fold(design)
    # A hang is marked on each part that waits.
    groups = repeats(design, is_launch=bool(launch)) if is_large or not hang_of(run) else {}
    copies = most_copies(design, groups)
    folded = (
        (copies > (1 if launch else MANY) if fold is None else fold)
        if copies and not is_large
        else None
    )
    drawn = not design.is_one_program
    drawing = (
        drawing_of(design, run, groups if folded or is_large else {}) if drawn else Drawing([], [])
    )
    parts = [
        PartView(
            name,
            _kind(part),
            isinstance(part, Node) and part.position is not None,
            colours.get(name),
            [field.look for field in fields_of(document, document.design.by_name.get(name, part))],
            list(facts_of(run.design, run.machine, part)),
            *_neighbours(design, part),
        )
        for name, part in design.by_name.items()
    ]
    looks = [field.look for field in design_fields(document, run.machine)]
    return StudioScene(
        design.name,
        looks,
        parts,
        *drawing,
        drawn=drawn,
        extensible=takes_graphs(whole),
        compiled=document.design.origin is not None,
        folded=folded,
        launches=whole.launches,
        launch=launch,
        languages=languages_of(whole, is_placed=run.machine is not None),
        further=list(further_views(run)),
        serial=next(_serials),
    )


def _kind(part: Element) -> Kind | Literal["fifo", "buffer", "barrier"]:
    if isinstance(part, Node):
        return kind_of(part)
    if isinstance(part, Fifo):
        return "fifo"
    return "buffer" if isinstance(part, Buffer) else "barrier"


def _neighbours(design: Design, part: Element) -> tuple[list[Neighbour], list[Neighbour]]:
    """Return what feeds a part and what it feeds, in the order of its ports."""
    into, out = ([fifo for fifo, _ in side(part.name)] for side in (design.inputs, design.outputs))
    if isinstance(part, Fifo):
        into = out = [part]
    return (
        [Neighbour(f.name, (f.producer and f.producer.node) or "the host") for f in into],
        [Neighbour(f.name, end.node or "the host") for f in out for end in f.consumers],
    )


def status_of(editor: Editor, prompted: int) -> Status:
    document, job = editor.document, editor.job
    compared = (each for each in job.comparisons if each.expected is not None)
    untrusted = [title for title, code in code_in(document.design) if not is_trusted(code)]
    return Status(
        problems=[] if editor.is_working else problems_of(document, job),
        unfinished=is_unfinished(job.latest),
        busy=job.busy or editor.is_working,
        working=editor.is_working,
        steps=job.steps,
        ran=job.run is not None,
        quick=job.is_quick,
        stale=editor.shown is not job.run or editor.is_working,
        uncompiled=bool(document.design.recipe.errors),
        compared=[(each.tensor, not each.complaint) for each in compared],
        unchecked=job.unchecked if document.data else [],
        untrusted=untrusted if editor.asks_trust else [],
        prompted=prompted,
        undo=bool(editor.past),
        redo=bool(editor.future),
        openings=editor.openings,
    )


def files_of(editor: Editor) -> Files:
    path, saved_in = editor.autosave.path, editor.autosave.saved_in
    banner = editor.autosave.banner or editor.notice
    files = Files(path.name if path else None, "unedited", None, banner, editor.typing)
    # Text is saved before it runs, but any other edit only once it has been made.
    is_pending = editor.is_working and not any(text_errors(editor.document.design))
    if is_pending or not editor.is_saved:
        files.state = "saving"
    elif editor.autosave.has_failed:
        files.state = "failed"
    elif saved_in:
        files.saved_in = saved_in.name
        files.state = "saved" if saved_in == path else "draft"
        files.state = files.state if editor.autosave.is_whole else "partial"
    return files


def problems_of(document: Document, job: Job) -> list[Problem]:
    """Return the findings, errors first, and then the differences from the references."""
    findings = errors_first(job.latest.findings)
    homes = launch_of(document.design) if findings else {}
    problems = [
        Problem(
            finding.code,
            finding.severity,
            finding.message,
            [note.text for note in finding.notes],
            finding.nodes,
            next((each for name in finding.nodes for each in sorted(homes.get(name, ()))), ""),
            _place(finding),
            _lines(document, finding),
            [repair.description for repair in job.repairs if repair.finding == finding],
        )
        for finding in findings
    ]
    problems += (
        Problem("reference", "warning", each.complaint, (), [each.tensor], "", "", (), ())
        for each in job.comparisons
        if each.complaint
    )
    return problems


def is_unfinished(run: Run) -> bool:
    """Return whether nothing is wrong but for connections that are still to be drawn."""
    return bool(run.findings) and all(each.kind == "unconnected" for each in run.findings)


def badges_of(run: Run) -> list[tuple[str, Severity]]:
    """Return the parts to mark, but for a hang's fifos and loose ends, which have other marks."""
    if is_unfinished(run):
        return []
    others = blamed(finding for finding in run.findings if finding.code != "deadlock")
    return [
        (name, severity)
        for name, severity in blamed(run.findings).items()
        if name in others or not isinstance(run.design.by_name.get(name), Fifo)
    ]


def _place(finding: Finding) -> str:
    """Return a finding's file and line, unless it is in typed text or in an example."""
    # A part that was drawn has the thread of its edit for a source.
    if (
        Path(finding.file or "").name in (TYPED_FILE, Path(threading.__file__).name)
        or Path(finding.file or "").parent == _EXAMPLES
    ):
        return ""
    return str(Source(finding.file, finding.line))


def _lines(document: Document, finding: Finding) -> list[tuple[str | None, int]]:
    at, parts = Source(finding.file, finding.line), map(document.design.by_name.get, finding.nodes)
    workers, design = [part for part in parts if isinstance(part, Worker)], document.design
    if finding in design.recipe.errors or (design.origin and not any(map(typed_body, workers))):
        return [(None, at.line)] if at.file == TYPED_FILE and at.line else []
    return [(each.name, line) for each in workers if (line := line_of(each, at))]


def results_of(run: Run) -> Results:
    tensors = run.design.tensors if run.ok and run.tensors else ()
    return Results(
        traced(run)[1].end,
        length_of(run),
        run.unchecked,
        str(heatmap_html(run)),
        [tensor.name for tensor in tensors if tensor.role == "input"],
        [tensor.name for tensor in tensors if tensor.role == "output"],
        next(_serials),
    )
