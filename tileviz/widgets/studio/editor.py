"""The Studio without its widget: a history of Documents, their runs, and their autosave."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from tileviz.atomic import PathLike
from tileviz.design import Design
from tileviz.design.files import loads
from tileviz.findings import DesignError, not_a, refusal
from tileviz.kernels import Kernel
from tileviz.sim import Run
from tileviz.views.launches import chosen_launch
from tileviz.widgets import messages as m
from tileviz.widgets.documents import notebook, opening
from tileviz.widgets.documents.document import Document, is_identical
from tileviz.widgets.documents.editing import (
    CLIPBOARD,
    edited,
    repaired,
    settled,
    trusted,
    with_typing,
)
from tileviz.widgets.documents.inputs import with_given
from tileviz.widgets.documents.switches import switched
from tileviz.widgets.documents.trust import code_in
from tileviz.widgets.inspector.fields import CODE_FIELDS
from tileviz.widgets.playback.server import PlaybackServer
from tileviz.widgets.studio.autosave import DRAFTS, Autosave, Banner, Owner
from tileviz.widgets.studio.job import BackgroundTask, Job

# Seconds of running before the browser gets its turn: after an edit, and from then on.
_FIRST_SLICE, _SLICE = 0.02, 0.08
PATIENCE = 1.5  # seconds that an edit may take before it goes on in the background
_MOST_UNDONE = 200


class Editor:
    """Carries out the edits and commands of one Studio, and keeps its history."""

    def __init__(self, given: Document, path: PathLike | None) -> None:
        self.autosave = Autosave(path, Owner.of(given.design, notebook.cell_id()))
        self.notice: Banner | None = None
        self._models = given.design.kernels
        if self.autosave.path and self.autosave.path.exists():
            self.document = self._reloaded(given)
            if given.design not in (Design(), self.document.effective):
                text = (
                    f"This is {self.autosave.path.name}, which differs from the design in the cell."
                )
                self.notice = Banner("note", text)
        else:
            design = with_given(given.design, given.given, override=True)
            self.document = opening.opened(given, design)
        self.autosave.offer_draft()
        self.typing: m.TypeRequest | None = None  # text that is in a field, and not applied yet
        self.asks_trust = _needs_trust(self.document)
        self.folded: bool | None = None  # None leaves it to the size of the design
        self._launch: str | None = None  # None leaves it to the findings
        self.past: list[Document] = []
        self.future: list[Document] = []
        self.shown: Run | None = None  # the latest run that has a trace, however old
        self.playback: PlaybackServer | None = None  # plays it
        self.openings = 0  # times that another design took this one's place
        self._task: tuple[BackgroundTask[Document], Callable[[Document], None]] | None = None
        self._saved: tuple[Document, m.TypeRequest | None] = self.document, None
        self._assigned: Document | None = None  # the latest from Python, which needs no backup
        self._upload: list[str] = []
        self.job = Job(self.document, evaluates=False)
        self._advance(_FIRST_SLICE)

    @property
    def is_working(self) -> bool:
        """Whether an edit is still being traced or compiled."""
        return self._task is not None

    @property
    def launch(self) -> str:
        """The launch that is shown and edited, or "" if the design has none."""
        run = self.job.latest
        return chosen_launch(run, self._launch if self._launch in run.design.launches else None)

    @property
    def is_saved(self) -> bool:
        """Whether nothing has changed since the last attempt to save."""
        return self._saved == (self.document, self.typing)

    def handle(self, request: m.Edit | m.Command) -> list[str]:
        """Carry out a request, and return the names that it added. A refusal changes nothing."""
        before = self.document.design.by_name
        match request:
            case m.RunRequest(action):
                self._run(action)
            case m.TypeRequest(text=text):
                self.typing = request if text is not None and request.field in CODE_FIELDS else None
            case m.SaveRequest():
                if self.autosave.has_failed or self.autosave.is_missing:
                    self._write()
            case m.CopyRequest(names):
                CLIPBOARD.copy(self.document.design, names)
            case m.FoldRequest(folded):
                self.folded = folded
            case m.LaunchRequest(launch):
                self._launch = chosen_launch(self.job.latest, launch)
            case m.SettleRequest("dismiss"):
                self.autosave.banner = self.notice = None
            case m.TrustRequest(False):
                self.asks_trust = False
            case m.PieceRequest(text, first):
                self._upload = [text] if first else [*self._upload, text]
            case m.SetRequest(name, field, text, also) if field in CODE_FIELDS:
                self._apply(request, m.TypeRequest(name, field, text, also))
            case _:
                if isinstance(request, m.UndoRequest):
                    self._cancel()
                if self._task:
                    raise refusal("The last edit is still compiling. Wait for it, or press Cancel.")
                self._keep_typing()
                self._change(request)
        return [name for name in self.document.design.by_name if name not in before]

    def assign(self, design: Design) -> None:
        """Put a design from Python in this one's place, as a step that can be undone."""
        require_design(design)
        self._cancel()
        self._keep_typing()
        old = self.document
        new = settled(opening.assigned(old, design))
        is_work = self.autosave.path or self.autosave.saved_in
        if is_work and old is not self._assigned and old.design.elements:
            self.autosave.back_up(old.effective)
        self._adopt(new, evaluates=True)
        self._assigned = new

    def finish(self) -> Run:
        """Return the run of the present design, once any edit under way has been made."""
        self._await(None)
        run = self.job.finish(self.document.effective)
        self._advance(0)
        return run

    def save(self) -> None:
        """Save any change. It is apart from `handle`, so the browser need not wait for the disk."""
        if not self.is_saved:
            self._write()

    def _write(self, *, overwrite: bool = False) -> None:
        document = self.with_typing()
        self.autosave.save(document.effective, document.lineage, overwrite=overwrite)
        self._saved = self.document, self.typing

    def with_typing(self) -> Document:
        """Return the present document, with any code that is still being typed."""
        with suppress(DesignError):  # its part has gone
            return with_typing(self.document, self.typing) if self.typing else self.document
        return self.document

    def _keep_typing(self) -> None:
        """Make text that has not been applied a part of the design."""
        document, self.typing = self.with_typing(), None
        self._record(document)

    def _apply(self, edit: m.SetRequest, typing: m.TypeRequest) -> None:
        """Save a text, and then run it. It takes over from any edit that is still under way."""
        self._cancel()
        if self.typing and (self.typing.name, self.typing.field) != (edit.name, edit.field):
            self._keep_typing()
        self.typing = typing
        self.save()
        try:
            self._change(edit)
        finally:
            if self.typing:  # it is still running, or has failed
                self._keep_typing()

    def _change(self, request: m.Edit | m.Command) -> None:
        document, job, launch = self.document, self.job, self.launch
        self._launch = launch or None  # it stays, whatever the change does to the findings
        match request:
            case m.UndoRequest() if self.past:
                self._show(self.past[-1], self.future)
                self.past.pop()
            case m.RedoRequest() if self.future:
                self._show(self.future[-1], self.past)
                self.future.pop()
            case m.RepairRequest(description):
                offered = job.offered(description)
                self._start(lambda: repaired(document, offered), self._record)
            case m.SwitchRequest():
                self._start(lambda: switched(document, job.run, request), self._record)
            case m.TrustRequest():
                self.asks_trust = False
                self._start(lambda: trusted(document), self._record)
            case m.SettleRequest("load"):
                self._adopt(self._reloaded(document))
                self._saved = self.document, None
            case m.SettleRequest():
                self._write(overwrite=True)
            case (
                m.NewRequest()
                | m.ExampleRequest()
                | m.PickRequest()
                | m.OpenRequest()
                | m.RestoreRequest()
            ):
                self._start(lambda: opening.opened(document, self._design_for(request)), self._open)
            case _ if isinstance(request, m.Edit):
                machine = job.checked.machine
                self._start(lambda: edited(document, request, machine, launch), self._edited)

    def _design_for(
        self,
        request: m.NewRequest | m.ExampleRequest | m.PickRequest | m.OpenRequest | m.RestoreRequest,
    ) -> Design:
        old, given = self.document.design, self.document.given
        match request:
            case m.NewRequest():
                return opening.foreign(old, Design())
            case m.ExampleRequest(title):
                return opening.example_named(title)
            case m.PickRequest(kernel):
                return opening.kernel_named(kernel, old.target)
            case m.RestoreRequest(draft):
                design, is_own = self.autosave.restore(draft)
                design = self._bound(design)
                return with_given(design, given) if is_own else opening.foreign(old, design)
            case m.OpenRequest(file, text, script, pieces):
                whole, self._upload = "".join([*self._upload[:pieces], text]), []
                if script:
                    return opening.foreign(
                        old, with_given(opening.script_design(file, whole), given)
                    )
                return opening.foreign(old, self._bound(loads(whole, file)))

    def _reloaded(self, old: Document) -> Document:
        lineage = object()
        design = with_given(self._bound(self.autosave.load(lineage)), old.given)
        return replace(opening.opened(old, design), lineage=lineage)

    def _run(self, action: str) -> None:
        if action == "cancel":
            self._cancel()
            self.job.cancel()
        elif self._task:
            self._await(_SLICE)
        else:
            if action == "start":
                self.job.evaluates = True
                self.job.start()
                self.asks_trust = bool(self.job.unchecked) or _needs_trust(self.document)
            self._advance(_SLICE)

    def _start(self, work: Callable[[], Document], finish: Callable[[Document], None]) -> None:
        """Do an edit in the background, because typed text may take any time to run."""
        self._task = BackgroundTask(work), finish
        self._await(PATIENCE, applying=self.typing)

    def _await(self, seconds: float | None, applying: m.TypeRequest | None = None) -> None:
        if self._task is None:
            return
        task, finish = self._task
        try:
            is_done = task.wait(seconds)
        except KeyboardInterrupt:
            self._cancel()
            raise refusal("That was interrupted. Your text is kept.") from None
        if is_done:
            self._task = None
            finish(task.result())
            if applying:
                self.typing = None

    def _cancel(self) -> None:
        if self._task:
            self._task[0].cancel()
            self._task = None

    def _edited(self, document: Document) -> None:
        """Record an edit. If compiling drops parts with the user's work, keep it in a draft."""
        old, new = self.document.design, document.design
        is_compiled = new.origin is not None and new.origin is not old.origin
        was_edited = bool(old.elements) and old.origin is None
        is_lossy = is_compiled and (was_edited or _own_work(old) - _own_work(new))
        draft = self.autosave.back_up(self.document.effective) if is_lossy else None
        self._record(document)
        if draft:
            text = f"Compiling replaced parts that you had changed. They are kept in {DRAFTS}."
            self.notice = Banner("draft", text, draft)

    def _open(self, document: Document) -> None:
        """Show another design. The one that it replaces stays in its file or draft."""
        self.save()
        if self.autosave.has_failed:
            self.autosave.back_up(self.document.effective)
        self._adopt(document)
        if not self.autosave.is_missing:
            self._saved = document, None
            self.autosave.opened()

    def _adopt(self, document: Document, *, evaluates: bool = False) -> None:
        self._models = (*self._models, *document.design.kernels)
        self.shown = self.playback = self.folded = self._launch = self.typing = None
        self._show(document, self.past, evaluates=evaluates)
        self.future.clear()
        self.openings += 1

    def _record(self, document: Document) -> None:
        if not is_identical(document.design, self.document.design):
            self._show(document, self.past)
            self.future.clear()

    def _show(self, document: Document, history: list[Document], *, evaluates: bool = True) -> None:
        """Show a document. The present one goes onto `history`."""
        if not self.job.covers(document):
            self.job.cancel()
            self.job = Job(document, evaluates=evaluates)
        history.append(self.document)
        del history[:-_MOST_UNDONE]
        was_refused = _needs_trust(self.document) and not self.asks_trust
        self.asks_trust = _needs_trust(document) and not was_refused
        self.document, self.notice = document, None
        self._advance(_FIRST_SLICE)

    def _advance(self, seconds: float) -> None:
        self.job.advance(seconds)
        if (run := self.job.run) and run.trace and run is not self.shown:
            self.shown, self.playback = (
                (run, PlaybackServer(run)) if run.design.nodes else (None, None)
            )

    def _bound(self, design: Design) -> Design:
        """Give a file's kernels the NumPy models of those names from the designs seen so far."""
        known = {k.name: k.model for k in self._models if not k.stock and k.model.function}

        def bound(kernel: Kernel) -> Kernel:
            model = kernel.model if kernel.stock else known.get(kernel.name, kernel.model)
            return structs.replace(kernel, model=model)

        return structs.replace(design, kernels=tuple(map(bound, design.kernels)))


def _needs_trust(document: Document) -> bool:
    return any(code.needs_trust for _, code in code_in(document.design))


def _own_work(design: Design) -> set[object]:
    """Return the bodies, references and arrays of a design, whichever parts have them."""
    texts = {each.body.text for each in design.workers} | {t.expected.text for t in design.tensors}
    return (texts - {""}) | {id(each) for tensor in design.tensors for each in tensor.values.arrays}


def require_design(design: object) -> Design:
    if not isinstance(design, Design):
        hint = " For a file, write path=..." if isinstance(design, str) else ""
        raise refusal(f"The Studio needs a Design, {not_a(design)}{hint}")
    return design
