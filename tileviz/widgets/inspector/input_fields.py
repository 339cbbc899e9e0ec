"""The inspector's fields for an input's values."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from msgspec import structs

from tileviz.design import Tensor, edits
from tileviz.findings import refusal
from tileviz.ir.nodes import Expr, Ref
from tileviz.layout import DTYPES, Array, ArrayType, as_dtype
from tileviz.machine import Machine
from tileviz.views.drawing.text import sides
from tileviz.widgets.documents.compiling import with_argument
from tileviz.widgets.documents.document import Document
from tileviz.widgets.inspector.looks import Field, Look
from tileviz.widgets.inspector.spelling import read_number, read_shape, read_values

_FEW = 16  # elements that can be typed in


def input_fields(document: Document, tensor: Tensor) -> Iterator[Field]:
    source, (shape, dtype) = document.feeds.source(tensor), structs.astuple(tensor.type)
    yield Field(Look("Values", source, document.feeds.choices), partial(fed, document, tensor))
    if tensor.type.size <= _FEW and dtype != "bfp16":
        text = ", ".join(map(str, document.feeds.values_of(tensor).flat))
        yield Field(Look("Numbers", text), partial(_typed_in, document, tensor))
    yield Field(
        Look("Shape", sides(shape)),
        lambda text: fed(document, tensor, source, ArrayType(read_shape(text), dtype)),
    )
    yield Field(
        Look("Type", dtype, list(DTYPES)),
        lambda text: fed(document, tensor, source, ArrayType(shape, as_dtype(text))),
    )


def lookup_fields(document: Document, machine: Machine | None) -> Iterator[Field]:
    """A lookup's row and offset are inputs. The row decides which tile sends."""
    if not (machine and machine.supersteps and (lookup := machine.supersteps.lookup)):
        return
    holders = lookup.holders.tolist()

    def field(label: str, selector: Expr, choices: list[int]) -> Iterator[Field]:
        tensor = _sole_input(document, selector)
        at = int(document.feeds.values_of(tensor).flat[0]) if tensor else -1
        if tensor is None or not 0 <= at < len(choices):
            return

        def chosen(text: str) -> Document:
            if (number := read_number(text)) not in choices:
                but = f", but for the receiver, {lookup.receiver}" * (number == lookup.receiver)
                raise refusal(f"{label} is from {min(choices)} to {max(choices)}{but}.")
            return _typed_in(document, tensor, str(choices.index(int(number))))

        steps = str(choices[max(at - 1, 0)]), str(choices[min(at + 1, len(choices) - 1)])
        yield Field(Look(label, str(choices[at]), steps=steps, section="Lookup"), chosen)

    length = machine.supersteps.types[lookup.table].shape[-1]
    yield from field("Sender tile", lookup.row, holders)
    yield from field("Offset", lookup.start, list(range(length - lookup.count + 1)))


def fed(document: Document, tensor: Tensor, source: str, type: ArrayType | None = None) -> Document:
    """Gives an input its values, and their type or the one stated. A kernel is compiled for it."""
    type = type or document.feeds.type_of(source) or tensor.type
    document = replace(document, feeds=document.feeds.choose(tensor.name, source))
    if type == tensor.type:
        return document
    recipe = document.recipe
    if document.design.origin and recipe and recipe.was_run and tensor.name in recipe.arguments:
        return with_argument(document, recipe, tensor.name, type)
    design = edits.update(document.design, tensor.name, type=type)
    return replace(document, design=design, feeds=document.feeds.fitted(design))


def brought(document: Document, tensor: Tensor, source: str, array: Array) -> Document:
    if tensor.role != "input":
        raise refusal(f"'{tensor.name}' is an output, so it takes no values.")
    return fed(replace(document, feeds=document.feeds.bringing(source, array)), tensor, source)


def _typed_in(document: Document, tensor: Tensor, text: str) -> Document:
    return brought(document, tensor, f"Typed: {tensor.name}", read_values(text, tensor.type))


def _sole_input(document: Document, selector: Expr) -> Tensor | None:
    """The input of one element that an expression is, if it is no more than that."""
    design = document.design
    if isinstance(selector, Ref) and design.sequence:
        part = design.bound(design.sequence).get(str(selector.base))
        if isinstance(part, Tensor) and part.role == "input" and part.type.size == 1:
            return part
    return None
