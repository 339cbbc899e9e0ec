"""The Documents that the Examples and File menus open."""

import tempfile
from dataclasses import replace
from pathlib import Path

from tileviz import examples, iron
from tileviz.design import Design
from tileviz.findings import refusal
from tileviz.widgets.documents.compiling import example_recipe
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.feeds import Feeds
from tileviz.widgets.documents.reference import Reference
from tileviz.widgets.documents.texts import blaming_the_text

EXAMPLES = {example.title: example for example in examples.GALLERY.values()}

_READABLE = 1024  # elements, up to which a ramp is easier to follow than noise


def example_named(title: str, feeds: Feeds) -> Document:
    if title not in EXAMPLES:
        raise refusal(f"There is no example '{title}'.")
    example = EXAMPLES[title]
    design = example.make()
    is_readable = all(tensor.type.size <= _READABLE for tensor in design.tensors)
    feeds = feeds.made_up(design, {} if is_readable and not example.samplers else example.inputs())
    document = Document(design, feeds, reference=Reference(example.reference))
    return replace(document, recipe=example_recipe(design))


def script_design(file: str, text: str) -> Design:
    """Runs a script as far as its first design."""
    with tempfile.TemporaryDirectory() as folder, blaming_the_text():
        script = Path(folder, f"{Path(file).stem}.py")
        script.write_text(text, encoding="utf-8")
        return iron.load(script)
