"""The Studio's Phases, Layout and Passes. Each has the same logic as its small widget."""

from dataclasses import replace
from typing import Any

from tileviz.analysis import traced
from tileviz.design import Design
from tileviz.explore.switching import Switchboard
from tileviz.findings import refusal
from tileviz.sim import Run
from tileviz.views.stages.pass_picture import Story
from tileviz.views.supersteps.mapping_picture import mapping
from tileviz.widgets import messages as m
from tileviz.widgets.documents.document import Document
from tileviz.widgets.layouts import Layouts, layouts_in
from tileviz.widgets.timeline import frame, guarded


def answer_tab(document: Document, run: Run | None, question: m.TabQuestion) -> object:
    """`run` is of the document, or None while there is none."""
    match question:
        case m.Phases(window):
            return frame(window, _board(document, run), _traced(run))
        case m.Guard(barrier):
            return guarded(_board(document, run).base, barrier)
        case m.Lay():
            return _layout(document, question)
        case m.Passes(step, room):
            story = Story(_whole(document))
            step = min(step, len(story.names) - 1)
            return {"names": story.names, "step": step, "svg": story.picture(step, room).svg}


def switched(document: Document, run: Run | None, switch: m.Switch) -> Document:
    board = _board(document, run).switched(switch.barrier, on=switch.on)
    return replace(document.holding(board.design), switchboard=board if board.off else None)


def _traced(run: Run | None) -> Run:
    if run is None:
        raise refusal("The phases show once the design has run.")
    traced(run)
    return run


def _switchboard(document: Document) -> Switchboard | None:
    """After any other edit, the barriers that were switched off are simply gone."""
    board = document.switchboard
    return board if board and board.design == document.design else None


def _whole(document: Document) -> Design:
    """With all of its barriers, and so with its kernel."""
    return board.base.design if (board := _switchboard(document)) else document.design


def _board(document: Document, run: Run | None) -> Switchboard:
    if board := _switchboard(document):
        return board
    run = _traced(run)
    is_moved = run.design != document.design  # a node was dragged, which needs no new run
    return Switchboard(replace(run, design=document.design) if is_moved else run)


def _layout(document: Document, question: m.Lay) -> dict[str, Any]:
    design = _whole(document)
    mapped = [tensor.name for tensor in design.tensors if tensor.mapping]
    surveys = {} if mapped else layouts_in(design)
    if not (names := mapped or list(surveys)):
        raise refusal("No tensor or fifo of this design has a layout to show.")
    name = question.name if question.name in names else names[0]
    if mapped:
        return {"names": names, "name": name, "svg": mapping(design, name).svg}
    layouts = Layouts(surveys[name]())
    shown = layouts.frame(question.wish or layouts.wish)
    return {"names": names, "name": name, "controls": layouts.controls, "frame": shown}
