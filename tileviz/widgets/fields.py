"""The inspector's fields. Each says how it looks, and what typing into it does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Struct, structs

from tileviz.compiler import Options, TracedKernel
from tileviz.design import Buffer, Design, Fifo, Link, Tensor, Worker, edits
from tileviz.design.model import ANYWHERE, Element
from tileviz.kernels import STOCK, Kernel
from tileviz.layout import DTYPES, ArrayType, as_dtype
from tileviz.targets import TARGETS, compiled
from tileviz.views.text import sides
from tileviz.widgets.body import body_text, with_text
from tileviz.widgets.document import Document
from tileviz.widgets.feeds import RAMP
from tileviz.widgets.spelling import (
    listed,
    read_count,
    read_name,
    read_offsets,
    read_option,
    read_pin,
    read_shape,
)
from tileviz.widgets.stock import (
    offered_kernels,
    sole_stock,
    tunable_kernels,
    with_kernel,
    with_stock,
)

AUTOMATIC = "automatic"
PYTHON = "Python body"
ALWAYS_DMA = "always DMA"


class Look(Struct, omit_defaults=True):
    label: str
    text: str
    choices: Sequence[str] = ()
    hint: str = ""  # what an empty field means
    note: str = ""
    code: bool = False


class Field(NamedTuple):
    look: Look
    change: Callable[[str], Design | Document]


def fields_of(document: Document, element: Element | None) -> list[Field]:
    """With no element, those of the design itself."""
    design = document.design
    if element is None:
        return [
            Field(Look("Name", design.name), lambda t: structs.replace(design, name=read_name(t))),
            Field(
                Look("Target", design.target, list(TARGETS)),
                lambda text: _retargeted(design, text),
            ),
        ]
    fields = [Field(Look("Name", element.name), lambda t: _renamed(document, element, t))]
    if isinstance(element, Worker | Link | Buffer):
        pin = "" if element.tile == ANYWHERE else listed(element.tile)
        look = Look("Tile", pin, hint="any; or pin it: 1, 2")
        fields.append(Field(look, _setter(design, element, "tile", read_pin)))
    match element:
        case Tensor(role="input"):
            fields += _input_fields(document, element)
        case Tensor():
            fields += _type_fields(design, element)
        case Fifo():
            fields += _fifo_fields(design, element)
        case Worker():
            fields += _worker_fields(document, element)
        case Link(kind="split" | "join"):
            look = Look("Offsets", listed(element.offsets or ()), hint="side by side, in order")
            fields.append(Field(look, _setter(design, element, "offsets", read_offsets)))
    return fields


def _retargeted(design: Design, target: str) -> Design:
    """The tile and the cores suited the old target, so the new one chooses its own."""
    if design.origin is None or target == design.target:
        return structs.replace(design, target=target)
    kernel = TracedKernel.of(design)
    fresh = compiled(kernel, target, Options(depth=design.origin.depth))
    return structs.replace(fresh, name=design.name)


def _setter(
    design: Design, element: Element, key: str, read: Callable[[str], Any]
) -> Callable[[str], Design]:
    return lambda text: edits.update(design, element.name, **{key: read(text)})


def _renamed(document: Document, element: Element, text: str) -> Document:
    name, feeds = read_name(text), document.feeds
    if isinstance(element, Tensor) and element.role == "input":
        feeds = feeds.choose(name, feeds.source(element))
    return replace(document, feeds=feeds).holding(edits.rename(document.design, element.name, name))


def _input_fields(document: Document, tensor: Tensor) -> Iterator[Field]:
    feeds, (shape, dtype) = document.feeds, structs.astuple(tensor.type)
    source = feeds.source(tensor)

    def fed(type: ArrayType, source: str) -> Document:
        design = edits.update(document.design, tensor.name, type=type)
        return replace(document, design=design, feeds=feeds.choose(tensor.name, source))

    def reshaped(text: str) -> Document:
        own, new = feeds.type_of(source), read_shape(text)
        return fed(ArrayType(new, dtype), RAMP if own and own.shape != new else source)

    def chosen(text: str) -> Document:
        return fed(feeds.type_of(text) or tensor.type, text)

    def retyped(text: str) -> Document:
        return fed(ArrayType(shape, as_dtype(text)), source)

    yield Field(Look("Values", source, feeds.choices), chosen)
    yield Field(Look("Shape", sides(shape)), reshaped)
    yield Field(Look("Type", dtype, list(DTYPES)), retyped)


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
        Look("Depth", str(fifo.depth)),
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
