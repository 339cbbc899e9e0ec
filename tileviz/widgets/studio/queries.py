"""The Studio's answers to the requests that change nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from tileviz import views
from tileviz.design import Design, Link, Tensor, Worker, connect, edits
from tileviz.drawing.arrange import paragraph
from tileviz.drawing.canvas import Size
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.machine import Tile
from tileviz.sim import Run
from tileviz.views.array import instances
from tileviz.views.layout_data import layouts_in
from tileviz.views.passes import Story
from tileviz.views.target_pictures import own_view
from tileviz.views.tensors import Form, values_panel
from tileviz.widgets import messages as m
from tileviz.widgets.documents import notebook
from tileviz.widgets.documents.reference import ReferenceCheck
from tileviz.widgets.documents.switches import require_traced, switchboard_of
from tileviz.widgets.layout_viewer import LayoutControls, LayoutFrame, LayoutModel
from tileviz.widgets.phase_viewer import guarded, phase_frame
from tileviz.widgets.playback.page import svg_of
from tileviz.widgets.studio.autosave import Autosave
from tileviz.widgets.studio.editor import Editor
from tileviz.widgets.studio.exports import exported, listing_of, require_current
from tileviz.widgets.studio.job import Job

_MOST_DRAFTS = 6  # of this cell, and as many of the others


class Variables(Struct):
    arrays: Sequence[tuple[str, str]]  # the name and the type of each of the notebook's
    own: Sequence[str]  # the notebook's kernels
    stock: Sequence[str]


class SavedDraft(NamedTuple):
    file: str
    summary: str
    time: str
    is_own: bool  # whether it came from this cell


class LayoutTab(Struct):
    """The layout of one of `names`, as the viewer's controls and frame or as the target's SVG."""

    names: Sequence[str]
    name: str
    controls: LayoutControls | None = None
    frame: LayoutFrame | None = None
    svg: str = ""


class PassPicture(Struct):
    names: Sequence[str]  # of all the passes
    step: int
    svg: str


def answer(editor: Editor, question: m.Question) -> object:
    document, design, run = editor.document, editor.document.design, editor.job.run
    match question:
        case m.ReasonsRequest(node, backward):
            others = (other.name for other in design.nodes)
            pairs = {other: (other, node) if backward else (node, other) for other in others}
            return [(other, connect.why_not(design, *pair)) for other, pair in pairs.items()]
        case m.OverviewRequest() | m.ChunkRequest() | m.ContentsRequest() | m.MovesRequest():
            return editor.playback and editor.playback.answer(question)
        case m.SitesRequest(node):
            return _sites(editor.job.latest, node)
        case m.AdviseRequest(trying):
            advice_search = editor.job.advice_search
            return advice_search and advice_search.view(trying=trying)
        case m.VariablesRequest():
            arrays = [(name, str(type)) for name, type in notebook.array_types().items()]
            return Variables(arrays, list(notebook.own_kernels()), list(notebook.stock_kernels()))
        case m.DraftsRequest():
            return _drafts(editor.autosave)
        case m.CodeRequest(language):
            require_current(design)
            return listing_of(editor.job.latest, language)
        case m.DrawRequest("traffic") if not (editor.job.latest.ok and editor.job.latest.trace):
            return paragraph("Traffic and energy show here once the design has run to its end.").svg
        case m.DrawRequest(view):
            return svg_of(editor.job.latest, view, editor.launch or None)
        case m.ShowRequest():
            return _shown(editor, question).svg
        case m.PhasesRequest(window):
            return phase_frame(window, switchboard_of(document, run), require_traced(run))
        case m.GuardRequest(barrier):
            return guarded(switchboard_of(document, run).base, barrier)
        case m.LayRequest():
            return _layout(design, editor.job.latest, question)
        case m.PassesRequest(step, room):
            story = Story(design)
            step = min(step, len(story.names) - 1)
            return PassPicture(story.names, step, story.picture(step, room).svg)
        case m.DownloadRequest("report") if run is None:
            raise refusal("Run the design first, so that its report has a run to play.")
        case m.DownloadRequest("traffic") if run is None:
            raise refusal("Run the design first, so that it has traffic to draw.")
        case m.DownloadRequest(what):
            expected = _expected(editor.job) if what == "report" else {}
            run = replace(editor.job.latest, design=editor.with_typing().effective)
            return exported(run, what, expected)


def _expected(job: Job) -> dict[str, Array]:
    """Return the arrays that a report compares with. It must leave no reference out."""
    if job.unchecked and job.latest.ok and job.document.data:
        raise refusal("Press Run first, so that the report says whether the references match.")
    if failed := next((each for each in job.comparisons if each.expected is None), None):
        raise refusal(f"{failed.complaint} Mend or empty it first, so that the report is complete.")
    return {each.tensor: each.expected for each in job.comparisons if each.expected is not None}


def _drafts(autosave: Autosave) -> list[SavedDraft]:
    """Return the newest drafts, this cell's and then the others."""
    drafts = autosave.drafts()
    return [
        SavedDraft(draft.path.name, draft.summary(), draft.saved, own)
        for own in (True, False)
        for draft in [each for each in drafts if autosave.owns(each) == own][:_MOST_DRAFTS]
    ]


def _shown(editor: Editor, question: m.ShowRequest) -> views.Picture:
    tensor, size, form, aspect = structs.astuple(question)
    if editor.shown is None:
        raise refusal("Nothing has run yet.")
    if aspect == "values":
        return views.tensors(editor.shown, tensor, form=form, size=size)
    for comparison in editor.job.comparisons:
        if comparison.tensor == tensor:
            return _comparison_picture(editor.shown, comparison, aspect, form, size)
    raise refusal(f"'{tensor}' has not been compared with a reference.")


def _sites(run: Run, name: str) -> list[tuple[Tile, str | None]]:
    """Return each tile, with the reason why a node cannot be pinned there, or None."""
    machine, node = run.machine, run.design.by_name.get(name)
    if machine is None or not isinstance(node, Worker | Link) or _is_replicated(run, node.launch):
        return []
    chip = machine.chip
    kind = chip.tiles[machine.placement[name]]
    role = node.role if isinstance(node, Worker) else None  # workers of other roles share a core
    rivals = (w for w in run.design.workers if (w.role, w.launch) == (role, node.launch))
    pinned = {w.tile: w.name for w in rivals if w != node}

    def objection(tile: Tile) -> str | None:
        if chip.tiles[tile] != kind:
            return f"'{name}' needs a {chip.titles[kind]}."
        return f"'{pinned[tile]}' is pinned there." if tile in pinned else None

    return [(tile, objection(tile)) for tile in chip.tiles]


def _is_replicated(run: Run, launch: str) -> bool:
    """Return whether a launch's workers run on a grid of cores."""
    return any(w.launch == launch and w.name in instances(run.machine) for w in run.design.workers)


def _layout(design: Design, run: Run, question: m.LayRequest) -> LayoutTab:
    draw = own_view(run, "layout")
    surveys = {} if draw else layouts_in(design)
    if not (names := [tensor.name for tensor in design.tensors] if draw else list(surveys)):
        raise refusal("No tensor or fifo of this design has a layout to show.")
    name = question.name if question.name in names else names[0]
    if draw:
        return LayoutTab(names, name, svg=draw(run, name).svg)
    model = LayoutModel(surveys[name]())
    return LayoutTab(names, name, model.controls, model.frame(question.settings or model.settings))


def _comparison_picture(
    run: Run, comparison: ReferenceCheck, aspect: m.Aspect, form: Form | None, size: Size
) -> views.Picture:
    name, _, expected, wrong = comparison
    if expected is None or wrong is None:
        raise refusal(comparison.complaint)
    type, actual = edits.find(run.design, name, Tensor).type, run[name]
    if aspect == "reference":
        same = np.array_equal(expected.astype(actual.dtype), expected)
        values = expected.astype(actual.dtype if same else float)
        return values_panel("reference", type, values, np.zeros_like(wrong), form, size)
    gap = np.where(wrong, actual.astype(float) - expected.astype(float), 0)
    if actual.dtype == np.uint8:
        gap = np.abs(gap).clip(0, 255).astype(np.uint8)
    return values_panel("difference", type, gap, ~run.defined(name), form, size)
