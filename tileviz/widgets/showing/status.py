"""How far the Studio has got with its design, and where it keeps it."""

from collections.abc import Sequence

from msgspec import Struct

from tileviz.widgets.editor import Editor
from tileviz.widgets.showing.problems import Problem, is_unfinished, problems_of
from tileviz.widgets.storage.keeping import Banner, Keeper

_MOST_DRAFTS_LISTED = 8


class Status(Struct):
    problems: Sequence[Problem]
    unfinished: bool  # nothing is wrong but for connections that are still to be drawn
    busy: bool
    steps: int
    ran: bool
    quick: bool  # a run is so short that speed-ups can be tried unasked
    stale: bool
    uncompiled: bool
    compared: Sequence[tuple[str, bool]]  # each output that has a reference, and if it is right
    prompted: int
    undo: bool
    redo: bool
    openings: int


class Files(Struct, rename="camel"):
    path: str | None
    saved_in: str | None
    banner: Banner | None
    drafts: Sequence[tuple[str, str]]


def status_of(editor: Editor, prompted: int) -> Status:
    document, job = editor.document, editor.job
    compared = (each for each in job.comparisons if each.expected is not None)
    return Status(
        problems=problems_of(document, job),
        unfinished=is_unfinished(job.latest) and not document.faults,
        busy=job.busy,
        steps=job.steps,
        ran=job.run is not None,
        quick=job.is_quick,
        stale=editor.shown is not job.run or bool(document.faults),
        uncompiled=bool(document.faults),
        compared=[(each.tensor, not each.complaint) for each in compared],
        prompted=prompted,
        undo=bool(editor.past),
        redo=bool(editor.future),
        openings=editor.openings,
    )


def files_of(keeper: Keeper) -> Files:
    drafts = keeper.drafts()[:_MOST_DRAFTS_LISTED]
    return Files(
        keeper.path.name if keeper.path else None,
        keeper.saved_in.name if keeper.saved_in else None,
        keeper.banner,
        [(each.path.name, f"{each.title}, {each.saved}") for each in drafts],
    )
