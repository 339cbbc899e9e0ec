"""What each edit message does to a Document."""

from collections.abc import Iterable

import numpy as np

from tileviz.design import Design, Tensor, connect, edits
from tileviz.design.refit import refit
from tileviz.findings import refusal
from tileviz.machine import Machine
from tileviz.widgets import messages as m
from tileviz.widgets.documents.body import retraced
from tileviz.widgets.documents.clipboard import CLIPBOARD
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.notebook import array_named
from tileviz.widgets.inspector.design_fields import design_fields
from tileviz.widgets.inspector.fields import fields_of
from tileviz.widgets.inspector.input_fields import brought
from tileviz.widgets.inspector.looks import Field


def edited(document: Document, edit: m.Edit, machine: Machine | None) -> Document:
    document = _as_document(document, _applied(document, edit, machine))
    if isinstance(edit, m.Move):
        return document
    return retraced(document.holding(refit(document.design)))


def _applied(document: Document, edit: m.Edit, machine: Machine | None) -> Design | Document:
    design = document.design
    match edit:
        case m.Add("input", position) if unused := document.feeds.unused(design):
            name, type = unused[0]
            return edits.update(connect.add_node(design, "input", name, position), name, type=type)
        case m.Add(kind, position):
            return connect.add_node(design, kind, connect.free_name(design, kind), position)
        case m.Connect(pairs):
            for source, target in pairs:
                design = connect.connect(design, source, target)
            return design
        case m.Disconnect(fifo, target):
            return connect.disconnect(design, fifo, target)
        case m.Remove(names):
            return connect.remove(design, names)
        case m.Move(positions):
            for name, position in positions.items():
                design = edits.update(design, name, position=position)
            return design
        case m.Reorder(link, order):
            return connect.reorder(design, link, order)
        case m.Spread(worker, count):
            return connect.spread(design, worker, count)
        case m.Set(None, label, text):
            return _typed_into(design_fields(document, machine), label, text)
        case m.Set(name, label, text, also):
            for each in (name, *also):
                fields = fields_of(document, edits.named(document.design, str(each)))
                document = _as_document(document, _typed_into(fields, label, text))
            return document
        case m.Take(tensor, variable):
            return brought(
                document,
                edits.find(design, tensor, Tensor),
                f"Notebook: {variable}",
                array_named(variable),
            )
        case m.Picture(tensor, file, (rows, columns), pixels):
            if len(pixels) != rows * columns * 3:
                raise refusal(f"{file} did not arrive whole. Choose it again.")
            image = np.frombuffer(pixels, np.uint8).reshape(rows, columns, 3)
            return brought(document, edits.find(design, tensor, Tensor), f"Image: {file}", image)
        case m.Paste():
            return CLIPBOARD.pasted_into(document)


def _as_document(document: Document, result: Design | Document) -> Document:
    return document.holding(result) if isinstance(result, Design) else result


def _typed_into(fields: Iterable[Field], label: str, text: str) -> Design | Document:
    for look, change in fields:
        if look.label == label:
            if look.choices and text not in look.choices:
                raise refusal(f"{look.label} is one of {', '.join(look.choices)}.")
            return change(text)
    raise refusal(f"There is no field '{label}' here.")
