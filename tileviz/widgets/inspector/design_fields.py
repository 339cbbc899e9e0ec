"""The inspector's fields for the design itself, and for the kernel that it is compiled from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from msgspec import structs

from tileviz.compiler.options import Synchronisation
from tileviz.design import Origin
from tileviz.machine import Machine
from tileviz.targets import TARGETS
from tileviz.views.drawing.text import sides
from tileviz.widgets.documents.compiling import recompiled, retargeted, with_argument
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.recipe import Recipe
from tileviz.widgets.inspector.input_fields import input_fields, lookup_fields
from tileviz.widgets.inspector.looks import AUTOMATIC, Field, Look
from tileviz.widgets.inspector.spelling import read_argument, read_count, read_name, read_shape

_UNRUN = "This text has not been run here. Compile it to change its shapes."
_GIVEN = "as given"
_COMPUTES = {True: "values and times", False: "times only, faster"}


def design_fields(document: Document, machine: Machine | None) -> Iterator[Field]:
    design, recipe = document.design, document.recipe
    yield Field(Look("Name", design.name), lambda t: structs.replace(design, name=read_name(t)))
    targets = sorted(TARGETS, key=lambda name: "_" in name)  # whole chips before parts of one
    yield Field(Look("Target", design.target, targets), lambda t: retargeted(document, t))
    yield Field(
        Look("Computes", _COMPUTES[document.data], list(_COMPUTES.values())),
        lambda text: replace(document, data=text == _COMPUTES[True]),
    )
    yield from lookup_fields(document, machine)
    if recipe and design.target in TARGETS:
        yield Field(
            Look("Kernel", recipe.text, note="" if recipe.was_run else _UNRUN, code=True),
            lambda text: recompiled(document, replace(recipe, text=text).retraced()),
        )
        yield from _option_fields(document, recipe)
        if recipe.was_run:
            yield from (_argument_field(document, recipe, name) for name in recipe.arguments)
        for tensor in (each for each in design.tensors if each.role == "input"):
            look, change = next(input_fields(document, tensor))
            yield Field(
                structs.replace(look, label=f"{tensor.name} gets", section="Values"), change
            )


def _argument_field(document: Document, recipe: Recipe, name: str) -> Field:
    value = recipe.arguments[name]
    return Field(
        Look(f"{name}:", str(value), section="Shapes and constants"),
        lambda text: with_argument(document, recipe, name, read_argument(text, value)),
    )


def _option_fields(document: Document, recipe: Recipe) -> Iterator[Field]:
    """An empty field leaves the choice to the target, and shows what it chose."""
    options, offered = recipe.options, TARGETS[document.design.target].options
    origin: Origin | None = document.design.origin

    def choosing(**choice: Any) -> Document:
        return recompiled(document, replace(recipe, options=options._replace(**choice)))

    def look(label: str, asked: Any, chosen: tuple[int, ...]) -> Look:
        asked = (asked,) if isinstance(asked, int) else asked
        now = asked or chosen or (1,)
        steps = sides([max(each // 2, 1) for each in now]), sides([each * 2 for each in now])
        hint = f"{sides(chosen)}, auto" if chosen else AUTOMATIC
        return Look(label, sides(asked or ()), hint=hint, steps=steps, section="Compiler")

    if "tile" in offered:
        yield Field(
            look("Tile", options.tile, origin.tile if origin else ()),
            lambda text: choosing(tile=read_shape(text) if text.strip() else None),
        )
    if "cores" in offered:
        yield Field(
            look("Cores", options.cores, (origin.cores,) if origin else ()),
            lambda text: choosing(cores=read_count(text, "count") if text.strip() else None),
        )
    if "depth" in offered:
        steps = str(max(options.depth - 1, 1)), str(options.depth + 1)
        yield Field(
            Look("Depth", str(options.depth), steps=steps, section="Compiler"),
            lambda text: choosing(depth=read_count(text, "depth")),
        )
    if "sync" in offered:
        yield Field(
            Look("Sync", options.sync, get_args(Synchronisation), section="Compiler"),
            lambda text: choosing(sync=text),
        )
    if options.mapping:
        yield Field(
            Look("Mapping", _GIVEN, [_GIVEN, AUTOMATIC], section="Compiler"),
            lambda text: choosing(mapping=options.mapping if text == _GIVEN else None),
        )
