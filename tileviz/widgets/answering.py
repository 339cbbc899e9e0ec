"""What each question from the browser gets for an answer. None changes anything."""

from tileviz import views
from tileviz.design import connect
from tileviz.design.files import dumps
from tileviz.findings import refusal
from tileviz.widgets import messages as m
from tileviz.widgets.drafts import SUFFIX, file_stem
from tileviz.widgets.editor import Editor


def answer(editor: Editor, question: m.Question) -> object:
    design = editor.document.design
    match question:
        case m.Reasons(node, backward):
            others = (other.name for other in design.nodes)
            pairs = {other: (other, node) if backward else (node, other) for other in others}
            return [(other, connect.why_not(design, *pair)) for other, pair in pairs.items()]
        case m.Draw(view):
            return {"array": views.array, "memory": views.memory}[view](editor.job.latest).svg
        case m.Show(tensor, size, form):
            if editor.shown is None:
                raise refusal("Nothing has run yet.")
            return views.tensors(editor.shown, tensor, form=form, size=size).svg
        case m.Download():
            return {"file": file_stem(design) + SUFFIX, "text": dumps(design)}
