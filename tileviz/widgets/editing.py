"""What each edit message does to a Document."""

from tileviz.design import Design, connect, edits
from tileviz.design.refit import refit
from tileviz.findings import refusal
from tileviz.widgets import messages as m
from tileviz.widgets.body import retraced
from tileviz.widgets.document import Document
from tileviz.widgets.fields import fields_of


def edited(document: Document, edit: m.Edit) -> Document:
    result = _applied(document, edit)
    document = document.holding(result) if isinstance(result, Design) else result
    if isinstance(edit, m.Move):
        return document
    return retraced(document.holding(refit(document.design)))


def _applied(document: Document, edit: m.Edit) -> Design | Document:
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
        case m.Set():
            return _typed_into(document, edit)


def _typed_into(document: Document, edit: m.Set) -> Design | Document:
    element = None if edit.name is None else document.design.by_name.get(edit.name)
    if edit.name is not None and element is None:
        raise refusal(f"The design has nothing named '{edit.name}'.")
    for look, change in fields_of(document, element):
        if look.label == edit.field:
            if look.choices and edit.text not in look.choices:
                raise refusal(f"{look.label} is one of {', '.join(look.choices)}.")
            return change(edit.text)
    raise refusal(f"There is no field '{edit.field}' here.")
