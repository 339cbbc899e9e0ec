"""The Studio without its widget: a history of Documents, their runs, and their safe keeping."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from tileviz import api, examples
from tileviz.design import Design
from tileviz.design.files import PathLike, loads
from tileviz.findings import refusal
from tileviz.kernels import Kernel
from tileviz.layout import ArrayType
from tileviz.sim import Inputs, Run
from tileviz.widgets import messages as m
from tileviz.widgets.document import Document
from tileviz.widgets.editing import edited
from tileviz.widgets.feeds import Feeds
from tileviz.widgets.keeping import Keeper
from tileviz.widgets.mending import mended
from tileviz.widgets.running import Job


def _compiled_product() -> Design:
    matrix = ArrayType((128, 128), "float32")
    return api.compile(examples.kernels.matmul, matrix, matrix, matrix, target="wormhole")


EXAMPLES: dict[str, Callable[[], Design]] = {
    "Split and join": examples.split_join,
    "Posterise a photograph": examples.posterise,
    "Edges, with a sliding window": examples.vertical_edges,
    "Running total, with feedback": examples.running_total,
    "Pipeline": lambda: examples.pipeline(stages=4, objects=32),
    "Matrix product on 16 cores": examples.whole_array_gemm,
    "Compiled kernel, on Wormhole": _compiled_product,
    "Empty canvas": Design,
}

# Seconds of running before the browser gets its turn: after an edit, and from then on.
_FIRST_SLICE, _SLICE = 0.02, 0.08


class Editor:
    def __init__(self, design: Design | None, inputs: Inputs, path: PathLike | None) -> None:
        given = None if design is None else _require_design(design)
        self.keeper = Keeper(path)
        self._models = given.kernels if given else ()
        start = self._bound(self.keeper.start(given))
        self.document = Document(start, Feeds.of(inputs))
        self.past: list[Document] = []
        self.future: list[Document] = []
        self.shown: Run | None = None  # the latest run that has a trace, however old
        self.openings = 0  # times that another design took this one's place
        self._kept = start
        self.job = Job(self.document)
        self._advance(_FIRST_SLICE)

    def handle(self, request: m.Edit | m.Command) -> list[str]:
        """Returns the names that are new. A refusal changes nothing."""
        before = self.document.design.by_name
        if isinstance(request, m.Command):
            self._obey(request)
        else:
            self._record(edited(self.document, request))
        return [name for name in self.document.design.by_name if name not in before]

    def open(self, design: Design, feeds: Feeds | None = None) -> None:
        """Puts another design in this one's place, as a step that can be undone."""
        old = self.document.design
        if _require_design(design) != old:
            self.keeper.switch(old, design)
        self._models = (*self._models, *design.kernels)
        self._adopt(design, feeds)

    def finish(self) -> Run:
        run = self.job.finish(self.document.design)
        self._advance(0)
        return run

    def keep(self) -> None:
        """Apart from `handle`, so that the browser need not wait for the disk."""
        if self.document.design != self._kept:
            self._kept = self.document.design
            self.keeper.keep(self._kept)

    def _obey(self, command: m.Command) -> None:
        match command:
            case m.Undo() if self.past:
                self._show(self.past[-1], self.future)
                self.past.pop()
            case m.Redo() if self.future:
                self._show(self.future[-1], self.past)
                self.future.pop()
            case m.Repair(description):
                self._repair(description)
            case m.Example(title):
                if title not in EXAMPLES:
                    raise refusal(f"There is no example '{title}'.")
                example = EXAMPLES[title]()
                self.open(example, self.document.feeds.made_up(example))
            case m.Open(file, text):
                self.open(self._bound(loads(text, file)))
            case m.Restore(draft):
                self.open(self._bound(self.keeper.restore(draft)))
            case m.Settle("load"):
                self._adopt(self._bound(self.keeper.reload()))
            case m.Settle("overwrite"):
                self.keeper.keep(self.document.design, overwrite=True)
            case m.Settle():
                self.keeper.banner = None
            case m.Run("cancel"):
                self.job.cancel()
            case m.Run(action):
                if action == "start":
                    self.job.start()
                self._advance(_SLICE)

    def _repair(self, description: str) -> None:
        repair = next((each for each in self.job.repairs if each.description == description), None)
        if repair is None:
            raise refusal("That repair was for an earlier design.")
        self._record(mended(self.document, repair.design))

    def _adopt(self, design: Design, feeds: Feeds | None = None) -> None:
        feeds = feeds or self.document.feeds.carried_over(self.document.design, design)
        self._kept, self.shown = design, None
        self._show(replace(self.document, design=design, feeds=feeds), self.past)
        self.future.clear()
        self.openings += 1

    def _record(self, document: Document) -> None:
        if not document.same_as(self.document):
            self._show(document, self.past)
            self.future.clear()

    def _show(self, document: Document, history: list[Document]) -> None:
        """The present document goes onto `history`."""
        if not self.job.covers(document):
            self.job = Job(document)
        self._advance(_FIRST_SLICE)
        history.append(self.document)
        self.document = document

    def _advance(self, seconds: float) -> None:
        self.job.advance(seconds)
        if (run := self.job.run) and run.trace:
            self.shown = run if run.design.nodes else None

    def _bound(self, design: Design) -> Design:
        """A file names its NumPy models, and the designs given from Python have them."""
        known = {k.name: k.model for k in self._models if not k.stock and k.model.function}

        def bound(kernel: Kernel) -> Kernel:
            model = kernel.model if kernel.stock else known.get(kernel.name, kernel.model)
            return structs.replace(kernel, model=model)

        return structs.replace(design, kernels=tuple(map(bound, design.kernels)))


def _require_design(design: object) -> Design:
    if not isinstance(design, Design):
        hint = " Call its .build() first." if hasattr(design, "build") else ""
        hint = " For a file, write path=..." if isinstance(design, str) else hint
        raise refusal(f"The Studio needs a Design, not a {type(design).__name__}.{hint}")
    return design
