"""Copy and paste. All the Studios of a kernel share one clipboard."""

from collections.abc import Callable, Iterable

import numpy as np

from tileviz.design import Design, Tensor, Worker, connect, edits
from tileviz.design.annotations import StoredArray
from tileviz.design.connect import excerpt, paste
from tileviz.findings import listed, refusal
from tileviz.machine import Machine
from tileviz.widgets import messages as m
from tileviz.widgets.documents.body import retraced, typed_body
from tileviz.widgets.documents.compiling import recompiled
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.inputs import choosing, unused, with_tensor, with_tensors
from tileviz.widgets.documents.opening import notebook_array
from tileviz.widgets.documents.repair import mended
from tileviz.widgets.documents.switches import with_switchboard
from tileviz.widgets.documents.trust import all_signed
from tileviz.widgets.inspector.fields import Field, design_fields, fed, fields_of


class Clipboard:
    def __init__(self) -> None:
        self._held: Design | None = None

    def copy(self, design: Design, names: list[str]) -> None:
        if not (part := excerpt(design, names)).nodes:
            raise refusal("Select the nodes to copy. The fifos between them come too.")
        self._held = part

    def pasted_into(self, design: Design) -> Design:
        if self._held is None:
            raise refusal("There is nothing to paste. Select nodes and copy them first.")
        return paste(design, self._held)[0]


CLIPBOARD = Clipboard()


def edited(document: Document, edit: m.Edit, machine: Machine | None, launch: str) -> Document:
    """Return the document after an edit. Any workers and links that it adds go in `launch`."""
    design = _applied(document, edit, machine)
    if isinstance(edit, m.AddRequest | m.PasteRequest | m.ConnectRequest):
        design = connect.with_new_nodes_in(launch, document.design, design)
    if isinstance(edit, m.MoveRequest):
        return with_switchboard(document.holding(design))
    if design.origin:  # a kernel's new parameter takes the cell's array of its name

        def given(tensor: Tensor) -> Tensor:
            array = document.given.get(tensor.name)
            is_new = tensor.name not in document.design.by_name and not tensor.values.stored
            is_fit = array and array.type.shape == tensor.type.shape
            return choosing(tensor, array) if array and is_new and is_fit else tensor

        design = with_tensors(design, given)
    return with_switchboard(document.holding(retraced(design)))


def settled(document: Document) -> Document:
    """Return a document whose typed bodies are traced for their present types."""
    if not any(worker.body.text for worker in document.design.workers):
        return document
    return with_switchboard(document.holding(retraced(document.design, refitting=False)))


def repaired(document: Document, offered: Design) -> Document:
    if board := document.switchboard:
        raise refusal(f"Switch {listed(board.off)} on again first, in the Phases tab.")
    return settled(document.holding(mended(document.design, offered)))


def trusted(document: Document) -> Document:
    """Approve all the text of a document, and run whatever was waiting for that."""
    design = all_signed(document.design)
    if design.recipe.needs_trust:
        design = recompiled(design, design.recipe)
    return with_switchboard(document.holding(retraced(design)))


def with_typing(document: Document, typing: m.TypeRequest) -> Document:
    """Return a document that holds the code in a field, without running it."""

    def keep(field: Field) -> Design:
        return (field.keep or field.change)(typing.text or "")

    return with_switchboard(document.holding(_with_fields(document, typing, None, keep)))


def _applied(document: Document, edit: m.Edit, machine: Machine | None) -> Design:
    design = document.design
    match edit:
        case m.AddRequest("input", position) if names := unused(design, document.given):
            design, array = (
                connect.add_node(design, "input", names[0], position),
                document.given[names[0]],
            )
            design = edits.update(design, names[0], type=array.type)
            return with_tensor(design, choosing(edits.find(design, names[0], Tensor), array))
        case m.AddRequest(kind, position):
            return connect.add_node(design, kind, connect.free_name(design, kind), position)
        case m.ConnectRequest(pairs):
            for source, target in pairs:
                design = connect.connect(design, source, target)
            return design
        case m.DisconnectRequest(fifo, target):
            return connect.disconnect(design, fifo, target)
        case m.RemoveRequest(names):
            return connect.remove(design, names)
        case m.MoveRequest(positions):
            for name, position in positions.items():
                design = edits.update(design, name, position=position)
            return design
        case m.ReorderRequest(link, order):
            return connect.reorder(design, link, order)
        case m.SpreadRequest(worker, count):
            if (body := typed_body(edits.find(design, worker, Worker))) and body.errors:
                raise refusal(f"Mend the body of '{worker}' first. It decides how to spread it.")
            return connect.spread(design, worker, count)
        case m.SetRequest(text=text):
            return _with_fields(document, edit, machine, lambda field: _typed_into(field, text))
        case m.TakeRequest(tensor, variable):
            return fed(design, edits.find(design, tensor, Tensor), notebook_array(variable))
        case m.PictureRequest(tensor, file, (rows, columns), pixels):
            if len(pixels) != rows * columns * 3:
                raise refusal(f"{file} did not arrive whole. Choose it again.")
            image = np.frombuffer(pixels, np.uint8).reshape(rows, columns, 3)
            array = StoredArray.of(f"Image: {file}", image)
            return fed(design, edits.find(design, tensor, Tensor), array)
        case m.PasteRequest():
            return CLIPBOARD.pasted_into(design)


def _with_fields(
    document: Document,
    edit: m.SetRequest | m.TypeRequest,
    machine: Machine | None,
    change: Callable[[Field], Design],
) -> Design:
    """Change one field of the design, or of each of some parts."""
    if edit.name is None:
        return change(_labelled(design_fields(document, machine), edit.field))
    for name in (edit.name, *edit.also):
        fields = fields_of(document, edits.named(document.design, name))
        document = document.holding(change(_labelled(fields, edit.field)))
    return document.design


def _labelled(fields: Iterable[Field], label: str) -> Field:
    if field := next((each for each in fields if each.look.label == label), None):
        return field
    raise refusal(f"There is no field '{label}' here.")


def _typed_into(field: Field, text: str) -> Design:
    if field.look.choices and text not in field.look.choices:
        raise refusal(f"{field.look.label} is one of {', '.join(field.look.choices)}.")
    return field.change(text)
