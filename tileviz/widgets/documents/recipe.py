"""A kernel as text, with its arguments and options: what the Studio compiles a design from."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tileviz.compiler import KernelFunction, Options, TracedKernel
from tileviz.design import Design, Origin
from tileviz.findings import DesignError, Finding
from tileviz.ipu import mappings
from tileviz.ir import to_python
from tileviz.layout import ArrayType
from tileviz.widgets.documents import library, notebook
from tileviz.widgets.documents.texts import FILE_NAME, Scope, blaming_the_text, last_function

Argument = ArrayType | int | float

_FIRST_TYPES = (ArrayType((128, 128), "float32"), ArrayType((1024,), "float32"))
_FIRST_NUMBER = 4


@dataclass(frozen=True)
class Recipe:
    """One that has `faults` is kept, so that it can be mended in several steps."""

    text: str
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    traced: TracedKernel | None = None
    faults: tuple[Finding, ...] = ()
    was_run: bool = True  # False for text from a file or a Program, which only an edit may run
    scope: Scope = field(default_factory=dict, compare=False)  # beside the notebook's variables

    @classmethod
    def of(cls, design: Design) -> "Recipe | None":
        """For a compiled design. Its text is the kernel's own, if that is still to be found."""
        if (origin := design.origin) is None:
            return None
        try:
            traced = TracedKernel.of(design)
        except DesignError:
            return None
        options = _options(design, origin)
        for kernel in library.kernels_named(traced.program.name):
            arguments = {**traced.tensors, **kernel.constants}
            with suppress(DesignError), blaming_the_text():
                if kernel.trace(**arguments).program == traced.program:
                    text, scope = library.source_of(kernel)
                    return cls(text, arguments, options, traced, scope=scope)
        text = f"@tv.kernel\n{to_python(traced.program)}"
        return cls(text, traced.tensors, options, traced, was_run=False)

    def following(self, design: Design) -> "Recipe | None":
        """For a design that was compiled elsewhere, perhaps from this kernel."""
        if self.traced and design.origin and design.origin.program == self.traced.program:
            return replace(self, options=_options(design, design.origin))
        return Recipe.of(design)

    def retraced(self) -> "Recipe":
        """Runs the text. A parameter that is new gets an argument that suits it."""
        recipe = replace(self, traced=None, was_run=True)
        try:
            with blaming_the_text():
                tree = ast.parse(self.text, FILE_NAME)
                function = last_function(tree, {**notebook.variables(), **self.scope})
                kernel = KernelFunction(getattr(function, "function", function))
                *guesses, last = self._guesses(kernel, tree)
                for arguments in guesses:
                    with suppress(Exception):
                        traced = kernel.trace(**arguments)
                        return replace(recipe, arguments=arguments, traced=traced, faults=())
                recipe = replace(recipe, arguments=last)
                return replace(recipe, traced=kernel.trace(**last), faults=())
        except DesignError as refusal:
            return replace(recipe, faults=refusal.findings)

    def _guesses(self, kernel: KernelFunction, tree: ast.Module) -> Iterator[dict[str, Argument]]:
        """The likeliest comes first, and again last, to be the one whose failure is shown."""
        parameters = inspect.signature(kernel.function).parameters.values()
        wanted = [
            each.name
            for each in parameters
            if each.default is each.empty or each.name in self.arguments
        ]
        known = {name: self.arguments[name] for name in wanted if name in self.arguments}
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
        types = [each for each in self.arguments.values() if isinstance(each, ArrayType)][-1:]
        types += _FIRST_TYPES
        for type in (*types, types[0]):
            yield {name: known.get(name, numbers.get(name, type)) for name in wanted}


def _options(design: Design, origin: Origin) -> Options:
    """Mappings become lists, so that two Recipes can be compared."""
    mapping = {name: np.asarray(tiles).tolist() for name, tiles in mappings(design).items()}
    return Options.of(origin)._replace(mapping=mapping or None)
