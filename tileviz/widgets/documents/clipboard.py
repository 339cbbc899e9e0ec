"""Copy and paste. All the Studios of a kernel share one clipboard."""

from dataclasses import replace

from tileviz.design import Tensor, Worker, edits
from tileviz.design.pasting import excerpt, paste
from tileviz.findings import refusal
from tileviz.widgets.documents.body import typed_body
from tileviz.widgets.documents.document import Document


class Clipboard:
    def __init__(self) -> None:
        self._held: Document | None = None

    def copy(self, document: Document, names: list[str]) -> None:
        if not (part := excerpt(document.design, names)).nodes:
            raise refusal("Select the nodes to copy. The fifos between them come too.")
        self._held = document.holding(part)

    def pasted_into(self, document: Document) -> Document:
        """Typed bodies keep their text, and inputs their values."""
        if (held := self._held) is None:
            raise refusal("There is nothing to paste. Select nodes and copy them first.")
        design, names = paste(document.design, held.design)
        feeds, texts = document.feeds, document.typed
        for node in held.design.nodes:
            if isinstance(node, Tensor) and node.role == "input":
                feeds = feeds.borrowing(names[node.name], held.feeds, node)
            elif isinstance(node, Worker) and (typed := typed_body(held, node)):
                copy = edits.find(design, names[node.name], Worker)
                texts += (typed._replace(program=copy.program),)
        return replace(document, design=design, feeds=feeds, typed=texts)


CLIPBOARD = Clipboard()
