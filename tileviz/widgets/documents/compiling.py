"""Edits that go through the compiler: a kernel's text, arguments, options and target."""

from dataclasses import replace

from msgspec import structs

from tileviz import examples
from tileviz.compiler import Options
from tileviz.design import Design
from tileviz.findings import DesignError, refusal
from tileviz.layout import ArrayType, is_float
from tileviz.targets import TARGETS, compiled
from tileviz.widgets.documents import library, notebook
from tileviz.widgets.documents.document import Document
from tileviz.widgets.documents.feeds import RANDOM
from tileviz.widgets.documents.recipe import Argument, Recipe

BLANK = """\
@tv.kernel
def my_kernel(a, b, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = a[i, j] + 2 * b[i, j]
"""


def recompiled(document: Document, recipe: Recipe) -> Document:
    """While a recipe does not compile, the design stays as it last was."""
    if recipe.traced:
        try:
            return _compiled_for(document, recipe, document.design.target)
        except DesignError as refusal:
            recipe = replace(recipe, faults=refusal.findings)
    return replace(document, recipe=recipe)


def with_argument(document: Document, recipe: Recipe, name: str, value: Argument) -> Document:
    """Tensors that had the same shape change with it, if that alone does not compile."""
    old, arguments = recipe.arguments[name], {**recipe.arguments, name: value}
    alone = recompiled(document, replace(recipe, arguments=arguments).retraced())
    if alone.faults and isinstance(old, ArrayType):
        alike = {other: value for other, each in arguments.items() if each == old}
        together = recompiled(document, replace(recipe, arguments=arguments | alike).retraced())
        return alone if together.faults else together
    return alone


def retargeted(document: Document, target: str) -> Document:
    """The tile and the cores suited the old target, so the new one chooses its own."""
    design, recipe = document.design, document.recipe
    if target == design.target:
        return document
    if recipe:
        recipe = replace(recipe, options=Options(depth=recipe.options.depth))
        if recipe.traced and (design.origin or design.is_one_program or recipe.faults):
            return _compiled_for(document, recipe, target)
    return replace(document, design=structs.replace(design, target=target), recipe=recipe)


def picked(name: str | None, old: Document) -> Document:
    """A kernel by name, or with None one to write over. It keeps the target if that takes it."""
    recipe, feeds, values = Recipe(BLANK), old.feeds, {}
    if name is not None:
        if not (kernel := (library.stock_kernels() | library.own_kernels()).get(name)):
            raise refusal(f"There is no kernel named '{name}'. Run its cell first.")
        text, scope = library.source_of(kernel)
        own = name in library.own_kernels()
        recipe = Recipe(text, notebook.array_types() if own else {}, scope=scope)
        if example := next((e for e in examples.GALLERY.values() if e.kernel is kernel), None):
            recipe = example_recipe(example.make()) or recipe
            values = example.inputs() if example.samplers else {}
    recipe = recipe.retraced()
    for target in (old.design.target, *TARGETS, old.design.target):
        document = recompiled(Document(Design(target=target), data=old.data), recipe)
        if not document.faults:
            break
    feeds = feeds.made_up(document.design, values)
    for tensor in document.design.tensors:
        if tensor.role == "input" and notebook.array_types().get(tensor.name) == tensor.type:
            source = f"Notebook: {tensor.name}"
            feeds = feeds.bringing(source, notebook.array_named(tensor.name))
            feeds = feeds.choose(tensor.name, source)
    return replace(document, feeds=feeds)


def example_recipe(design: Design) -> Recipe | None:
    """An example leaves the tile and the cores to its target."""
    recipe = Recipe.of(design)
    return recipe and replace(recipe, options=recipe.options._replace(tile=None, cores=None))


def _compiled_for(document: Document, recipe: Recipe, target: str) -> Document:
    assert recipe.traced
    old, design = document.design, compiled(recipe.traced, target, recipe.options)
    if old.origin and old.name != old.origin.program.name:
        design = structs.replace(design, name=old.name)
    feeds = document.feeds.fitted(design)
    for tensor in design.tensors:
        is_new = tensor.name not in old.by_name and tensor.name not in feeds.given
        if is_new and is_float(tensor.type.dtype):
            feeds = feeds.choose(tensor.name, RANDOM)
    return replace(document, design=design, feeds=feeds, recipe=replace(recipe, faults=()))
