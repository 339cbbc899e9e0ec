"""The inspector's fields for each part of a design."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from tileviz.design import Buffer, Design, Fifo, Link, Tensor, Worker, edits
from tileviz.design.model import ANYWHERE, Element
from tileviz.kernels import STOCK, Kernel
from tileviz.layout import DTYPES, ArrayType, as_dtype
from tileviz.views.drawing.text import sides
from tileviz.widgets.documents.body import body_text, with_text
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.stock import (
    offered_kernels,
    sole_stock,
    tunable_kernels,
    with_kernel,
    with_stock,
)
from tileviz.widgets.inspector.input_fields import input_fields
from tileviz.widgets.inspector.looks import AUTOMATIC, Field, Look
from tileviz.widgets.inspector.spelling import (
    listed,
    read_count,
    read_name,
    read_offsets,
    read_option,
    read_pin,
    read_shape,
)

PYTHON = "Python body"
ALWAYS_DMA = "always DMA"


def fields_of(document: Document, element: Element) -> list[Field]:
    design = document.design
    fields = [Field(Look("Name", element.name), lambda t: _renamed(document, element, t))]
    if isinstance(element, Worker | Link | Buffer):
        pin = "" if element.tile == ANYWHERE else listed(element.tile)
        look = Look("Tile", pin, hint="any; or pin it: 1, 2")
        fields.append(Field(look, _setter(design, element, "tile", read_pin)))
    if design.is_one_program:
        fields = []  # its names and places come from its kernel
    match element:
        case Tensor() if design.is_one_program and element.role == "output":
            fields.append(_reference_field(document, element))
        case Tensor(role="input"):
            fields += input_fields(document, element)
        case Tensor():
            fields += [*_type_fields(design, element), _reference_field(document, element)]
        case Fifo():
            fields += _fifo_fields(design, element)
        case Worker():
            fields += _worker_fields(document, element)
        case Link(kind="split" | "join"):
            look = Look("Offsets", listed(element.offsets or ()), hint="side by side, in order")
            fields.append(Field(look, _setter(design, element, "offsets", read_offsets)))
    return fields


def _setter(
    design: Design, element: Element, key: str, read: Callable[[str], Any]
) -> Callable[[str], Design]:
    return lambda text: edits.update(design, element.name, **{key: read(text)})


def _renamed(document: Document, element: Element, text: str) -> Document:
    name, feeds = read_name(text), document.feeds
    if isinstance(element, Tensor) and element.role == "input":
        feeds = feeds.choose(name, feeds.source(element))
    if element.name in document.reference.typed:
        reference = document.reference.typing(name, document.reference.text(element.name))
        document = replace(document, reference=reference)
    return replace(document, feeds=feeds).holding(edits.rename(document.design, element.name, name))


def _reference_field(document: Document, output: Tensor) -> Field:
    reference, name = document.reference, output.name
    first = next((each.name for each in document.design.tensors if each.role == "input"), "a")
    return Field(
        Look("Should be", reference.text(name), hint=f"NumPy, as in {first} + 1"),
        lambda text: replace(document, reference=reference.typing(name, text.strip())),
    )


def _type_fields(design: Design, part: Tensor | Fifo) -> Iterator[Field]:
    """Stating either field fixes both. Emptying the shape makes both follow the neighbours."""
    shape, dtype = structs.astuple(part.type)

    def stated(type: ArrayType) -> Design:
        return edits.update(design, part.name, type=type, inferred=False)

    def reshaped(text: str) -> Design:
        if text.strip():
            return stated(ArrayType(read_shape(text), dtype))
        return edits.update(design, part.name, inferred=True)

    written = sides(shape)
    text, hint = ("", f"{written}, {AUTOMATIC}") if part.inferred else (written, AUTOMATIC)
    yield Field(Look("Shape", text, hint=hint), reshaped)
    yield Field(Look("Type", dtype, list(DTYPES)), lambda t: stated(ArrayType(shape, as_dtype(t))))


def _fifo_fields(design: Design, fifo: Fifo) -> Iterator[Field]:
    yield from _type_fields(design, fifo)
    yield Field(
        Look("Depth", str(fifo.depth), steps=(str(max(fifo.depth - 1, 1)), str(fifo.depth + 1))),
        _setter(design, fifo, "depth", lambda text: read_count(text, "depth")),
    )
    if all(isinstance(design.by_name.get(end.node or ""), Worker) for end in fifo.ends):
        look = Look("Route", ALWAYS_DMA if fifo.via_dma else AUTOMATIC, [AUTOMATIC, ALWAYS_DMA])
        yield Field(look, _setter(design, fifo, "via_dma", lambda text: text == ALWAYS_DMA))


def _worker_fields(document: Document, worker: Worker) -> Iterator[Field]:
    design, stock = document.design, sole_stock(document, worker)

    def running(choice: str) -> Design | Document:
        if choice != PYTHON:
            return with_stock(design, worker, choice)
        if stock is None:
            return design
        names = [param.name for param in worker.program.params]
        text = f"def body({', '.join(names)}):\n    {names[-1]}[:] = {names[0]}\n"
        return with_text(document, worker, text)

    formula = (STOCK[stock].function.__doc__ or "") if stock else ""
    choices = [PYTHON, *offered_kernels()]
    yield Field(Look("Runs", stock or PYTHON, choices, note=formula), running)
    if stock is None:
        look = Look("Body", body_text(document, worker), code=True)
        yield Field(look, lambda text: with_text(document, worker, text))
    kernels = tunable_kernels(document, worker)
    for kernel in kernels:
        for option, _ in kernel.options:
            label = f"{kernel.name}.{option}" if len(kernels) > 1 else option
            yield _option_field(design, worker, kernel, option, label)


def _option_field(design: Design, worker: Worker, kernel: Kernel, option: str, label: str) -> Field:
    value = dict(kernel.options)[option]

    def tuned(text: str) -> Design:
        return with_kernel(design, worker, kernel.using(**{option: read_option(text, value)}))

    choices = ["False", "True"] if isinstance(value, bool) else []
    return Field(Look(label, str(value), choices), tuned)
