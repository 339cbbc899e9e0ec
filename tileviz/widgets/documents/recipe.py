"""A kernel's text, arguments and options: finding them for a design, and tracing the text."""

import ast
import inspect
import math
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import KernelFunction, Options, TracedKernel
from tileviz.compiler.function import NumPyFunction
from tileviz.design import Design
from tileviz.design.annotations import NO_RECIPE, TYPED_FILE, Recipe
from tileviz.emit.python.compiling import function_text, results_of
from tileviz.findings import DesignError, refusal
from tileviz.ir import nodes as n
from tileviz.ir import to_python
from tileviz.ir.naming import numbered_name
from tileviz.ir.walk import map_operands, rewrite
from tileviz.layout import ArrayType
from tileviz.targets import TARGETS
from tileviz.widgets.documents import notebook
from tileviz.widgets.documents.texts import blaming_the_text, failed, last_function
from tileviz.widgets.documents.trust import awaiting_trust, is_trusted, signed

_FIRST_TYPES = (ArrayType((128, 128), "float32"), ArrayType((1024,), "float32"))
_FIRST_NUMBER = 4
_LONGEST_TABLE = 4096  # elements of a constant that is printed


def recipe_for(design: Design) -> Recipe:
    """Return the recipe of a compiled design, with its kernel's own text if that can be found."""
    try:
        traced = TracedKernel.of(design)
    except DesignError:
        return NO_RECIPE
    results = results_of(design)
    tensors = {name: type for name, type in traced.tensors.items() if name not in results}
    for key, kernel in notebook.all_kernels().items():
        if getattr(kernel.function, "__name__", None) == traced.program.name:
            arguments = {**tensors, **kernel.constants}
            with suppress(DesignError), blaming_the_text():
                if kernel.trace(**arguments).program == traced.program:
                    recipe = Recipe(notebook.source_of(kernel), based_on=key)
                    return signed(with_options_of(with_arguments(recipe, arguments), design))
    text = (
        _function_text(traced, results) if results else f"@tv.kernel\n{to_python(traced.program)}"
    )
    return with_options_of(with_arguments(Recipe(text, state="printed"), tensors), design)


def _function_text(kernel: TracedKernel, results: Container[str]) -> str:
    """Return a NumPy function's text, with names in place of its large constants."""
    program, tables = _without_large_tables(kernel.program)
    notes = (
        f"# To compile this, define {name} in the notebook: {table.shape} {table.dtype}\n"
        for table, name in tables.items()
    )
    return "".join(notes) + function_text(kernel._replace(program=program), results)


def _without_large_tables(program: n.Program) -> tuple[n.Program, dict[n.Table, str]]:
    """Return a Program with a parameter for each constant that is too long to print."""
    names: dict[n.Table, str] = {}

    def named(node: Any) -> Any:
        if not isinstance(node, n.Table) or math.prod(node.shape) <= _LONGEST_TABLE:
            return map_operands(node, named)
        taken = [*(param.name for param in program.params), *names.values()]
        return n.Ref(names.setdefault(node, numbered_name("constant", taken)))

    body = rewrite(program.body, lambda statement: [named(statement)])
    params = (*program.params, *(n.Param(name, "buffer") for name in names.values()))
    return replace(program, params=params, body=body), names


def with_options_of(recipe: Recipe, design: Design) -> Recipe:
    """Return a recipe with the options that a design was compiled with."""
    assert design.origin
    options = Options.of(design.origin)
    recipe = replace(recipe, tile=options.tile, cores=options.cores, depth=options.loop_depth)
    if schedule := design.origin.schedule:  # a switch that the design does not follow is dropped
        chosen = {
            "fuse": bool(schedule.fused),
            "multicast": any(group.multicast for group in schedule),
            "vectorize": any(group.vectorize for group in schedule),
        }
        recipe = replace(recipe, **{k: None for k, v in chosen.items() if getattr(recipe, k) != v})
    return replace(recipe, sync=options.sync, mapped=bool(design.origin.mapped))


def options_of(recipe: Recipe, design: Design) -> Options:
    mapping = TARGETS[design.target].options_of(design).mapping if recipe.mapped else None
    depth = None if recipe.depth == NO_RECIPE.depth else recipe.depth  # the field is never empty
    options = Options(recipe.tile, recipe.cores, depth, recipe.sync, mapping or None)
    return options._replace(
        fuse=recipe.fuse, multicast=recipe.multicast, vectorize=recipe.vectorize
    )


def with_arguments(recipe: Recipe, arguments: Mapping[str, object]) -> Recipe:
    pairs = (
        (name, v if isinstance(v, ArrayType) else _literal(v)) for name, v in arguments.items()
    )
    return replace(recipe, arguments=tuple(pairs))


def constants_of(recipe: Recipe) -> dict[str, Any]:
    """Return the arguments that are plain numbers, tuples or strings."""
    constants = {}
    for name, literal in recipe.arguments:
        if literal in ("inf", "-inf", "nan"):
            constants[name] = float(str(literal))
        elif isinstance(literal, str):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                constants[name] = ast.literal_eval(literal)
    return constants


def traced(recipe: Recipe) -> tuple[Recipe, TracedKernel | None]:
    """Run a recipe's text. Return the recipe with its errors or new arguments, and any trace."""
    if not is_trusted(recipe):
        return awaiting_trust(recipe), None
    recipe = replace(recipe, errors=(), needs_trust=False, state="traced")
    try:
        with blaming_the_text():
            tree, base = (
                ast.parse(recipe.text, TYPED_FILE),
                notebook.all_kernels().get(recipe.based_on),
            )
            scope = notebook.scope_of(base) if base else {}
            function = last_function(tree, {**notebook.variables(), **scope})
            kind = NumPyFunction if _returns_results(tree) else KernelFunction
            kernel = kind(getattr(function, "function", function))
            *guesses, last = _guesses(kernel, tree, recipe, base)
            for arguments in guesses:
                with suppress(Exception):
                    return with_arguments(recipe, arguments), kernel.trace(**arguments)
            recipe = with_arguments(recipe, last)
            return recipe, kernel.trace(**last)
    except DesignError as refused:
        return failed(recipe, refused), None


def _returns_results(tree: ast.Module) -> bool:
    """Return whether a text's last function returns a value, as no kernel does."""
    *_, function = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    helpers = (
        each for s in function.body for each in ast.walk(s) if isinstance(each, ast.FunctionDef)
    )
    own = {*ast.walk(function)}.difference(*map(ast.walk, helpers))
    return not function.decorator_list and any(isinstance(s, ast.Return) and s.value for s in own)


def _literal(constant: object) -> str:
    plain = constant.item() if isinstance(constant, np.generic) else constant
    return re.sub(r" at 0x\w+>$", ">", repr(plain))


def _argument(recipe: Recipe, name: str, base: KernelFunction | None) -> object:
    """Return one argument. A constant that has no literal comes from the notebook's own kernel."""
    stored, constants = dict(recipe.arguments)[name], constants_of(recipe)
    if isinstance(stored, ArrayType) or name in constants:
        return constants.get(name, stored)
    if base and name in base.constants and _literal(base.constants[name]) == stored:
        return base.constants[name]
    raise refusal(f"'{name}' is {stored}, which a file cannot hold. Run the cell that compiles it.")


def _guesses(
    kernel: KernelFunction, tree: ast.Module, recipe: Recipe, base: KernelFunction | None
) -> Iterator[dict[str, object]]:
    """Yield arguments to try. The likeliest come first, and last too, to show their error."""
    stored = dict(recipe.arguments)
    parameters = inspect.signature(kernel.function).parameters.values()
    wanted = [each.name for each in parameters if each.default is each.empty or each.name in stored]
    known = {name: _argument(recipe, name, base) for name in wanted if name in stored}
    if len(known) == len(wanted):
        yield known
        return
    looked_into = {
        node.value.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.value, ast.Name)
    }
    counted = {
        name.id
        for node in ast.walk(tree)
        if isinstance(node, ast.For)
        for name in ast.walk(node.iter)
        if isinstance(name, ast.Name)
    }
    numbers = dict.fromkeys(counted - looked_into, _FIRST_NUMBER)
    if len(wanted) == len(stored):  # a parameter that was only renamed keeps its argument
        pairs = zip(stored, wanted, strict=True)
        renamed = {new: old for old, new in pairs if old not in wanted and new not in stored}
        alike = {n: o for n, o in renamed.items() if (n in numbers) == isinstance(stored[o], str)}
        known |= {new: _argument(recipe, old, base) for new, old in alike.items()}
    types = [each for each in stored.values() if isinstance(each, ArrayType)][-1:]
    types += _FIRST_TYPES
    for type in (*types, types[0]):
        yield {name: known.get(name, numbers.get(name, type)) for name in wanted}
