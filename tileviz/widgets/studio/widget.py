"""The Studio widget: it passes messages to an Editor, and publishes what the Editor holds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tileviz.analysis import hang_of
from tileviz.atomic import PathLike
from tileviz.design import Design
from tileviz.drawing.picture import STYLE
from tileviz.findings import refusal
from tileviz.machine import Chip
from tileviz.sim import Inputs, Run
from tileviz.values import saved_inputs
from tileviz.widgets import messages as m
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.inputs import given_arrays
from tileviz.widgets.documents.opening import with_settings
from tileviz.widgets.documents.reference import EXAMPLES
from tileviz.widgets.rpc import RpcWidget, as_json, script, sheet, synced
from tileviz.widgets.studio.editor import Editor, require_design
from tileviz.widgets.studio.queries import answer
from tileviz.widgets.studio.view_model import (
    StudioConstants,
    badges_of,
    files_of,
    results_of,
    scene_of,
    status_of,
)

Prompt = tuple[str, Callable[[Run], bool]]


class Prompts:
    """Things to try, which a lesson asks for one at a time."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        for prompt in prompts:
            match prompt:
                case (str(), test) if callable(test):
                    continue
            raise refusal('A prompt is a text and a test, as in ("Mend it.", lambda run: run.ok).')
        self.texts = [text for text, _ in prompts]
        self.done = 0
        self._tests = [test for _, test in prompts]
        self._judged: Run | None = None

    def judge(self, run: Run | None) -> None:
        """Tick off the next prompt if a new run passes its test. Nothing is ever unticked."""
        if run and run is not self._judged and self.done < len(self._tests):
            self._judged = run
            with suppress(Exception):  # it wanted a failed run's cycles, or a part that is gone
                self.done += bool(self._tests[self.done](run))


class Studio(RpcWidget):
    """A widget in which to draw a design, run it, and see why it is slow, wrong or stuck.

    Args:
        design: The design to start from. With a chip, or nothing, the canvas is empty.
        inputs: Arrays for the inputs of those names.
        path: A design file, which is opened if it exists and saved after every edit. Without one,
            edits are kept in ./tileviz-drafts.
        reference: A function of the inputs that returns what the outputs should be.
        data: False to compute only times.
        play: Whether playback starts by itself.
        prompts: Things to try, each with a test of a Run that says when it is done.

    Example:
        >>> studio = tv.Studio(tv.examples.split_join())
        >>> studio.run.ok
        True
    """

    _esm = script("studio")
    _css = sheet("studio") + STYLE
    _requests = m.Edit | m.Command | m.Question

    _constants = synced()
    _scene = synced()
    _status = synced()
    _badges = synced()
    _results = synced()
    _files = synced()

    def __init__(
        self,
        design: Design | Chip | None = None,
        inputs: Inputs | None = None,
        *,
        path: PathLike | None = None,
        reference: Callable[..., Any] | None = None,
        data: bool = True,
        play: bool = False,
        prompts: Sequence[Prompt] = (),
    ) -> None:
        if reference is not None and not callable(reference):
            raise refusal("reference is a function of the inputs, as in lambda a: a + 1.")
        if isinstance(design, Chip):
            design = Design(target=design.name)
        start = Design() if design is None else require_design(design)
        start = start if data else with_settings(start, data=False)
        given = given_arrays({} if inputs is None else inputs)
        self._prompts = Prompts(prompts)
        self._editor = Editor(Document(start, given, reference), path)
        self._drawn: tuple[Document, Run, bool | None, str] | None = None
        self._plotted: Run | None = None
        examples = [(title, example.target) for title, example in EXAMPLES.items()]
        constants = StudioConstants(examples, bool(play), self._prompts.texts)
        super().__init__(_constants=as_json(constants))
        self._publish()
        self._after_reply()

    @property
    def design(self) -> Design:
        """What is on the canvas now. Assigning one is a step that can be undone."""
        return self._editor.document.effective

    @design.setter
    def design(self, design: Design) -> None:
        with self._lock:
            self._editor.assign(design)
            self._publish()
            self._after_reply()

    @property
    def run(self) -> Run:
        """The run of the present design. It is never stale: if there is none yet, this makes it."""
        with self._lock:
            run = self._editor.finish()
            self._publish()
            self._after_reply()
            return run

    @property
    def inputs(self) -> Inputs:
        """The values that the inputs get, as `tv.simulate` takes them."""
        values = saved_inputs(self.design)
        return {name: array.copy() for name, array in values.items()}

    def _answer(self, request: m.Edit | m.Command | m.Question) -> object:
        if isinstance(request, m.Question):
            return answer(self._editor, request)
        return self._editor.handle(request)

    def _publish(self) -> None:
        editor = self._editor
        document, job = editor.document, editor.job
        self._prompts.judge(job.run)
        with self.hold_sync():
            # Only a hang changes the drawing, so other runs need not draw it again.
            marked = job.run if job.run and hang_of(job.run) else job.checked
            drawn = document, marked, editor.folded, editor.launch
            if drawn != self._drawn:
                self._drawn, self._scene = drawn, as_json(scene_of(*drawn))
            if editor.shown is not self._plotted:
                self._plotted = editor.shown
                self._results = as_json(editor.shown and results_of(editor.shown))
            self._badges = as_json(badges_of(job.latest))
            self._status = as_json(status_of(editor, self._prompts.done))
            self._files = as_json(files_of(editor))

    def _after_reply(self) -> None:
        self._editor.save()
        self._files = as_json(files_of(self._editor))

    def __repr__(self) -> str:
        return f"<Studio of {self.design!r}>"
