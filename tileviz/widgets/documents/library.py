"""The kernels that can be picked: the notebook's, and those of the examples."""

import ast
import inspect
import textwrap
from collections import ChainMap

import tileviz
from tileviz import examples
from tileviz.compiler import KernelFunction
from tileviz.findings import refusal
from tileviz.widgets.documents import notebook
from tileviz.widgets.documents.texts import Scope


def own_kernels() -> dict[str, KernelFunction]:
    return _kernels_in(notebook.variables())


def stock_kernels() -> dict[str, KernelFunction]:
    shown = (example.kernel for example in examples.GALLERY.values() if example.kernel)
    return _kernels_in(vars(examples.kernels)) | {each.function.__name__: each for each in shown}


def kernels_named(name: str) -> list[KernelFunction]:
    modules = (each for each in vars(examples).values() if inspect.ismodule(each))
    scopes = (notebook.variables(), *map(vars, modules))
    every = dict.fromkeys(kernel for scope in scopes for kernel in _kernels_in(scope).values())
    return [kernel for kernel in every if kernel.function.__name__ == name]


def source_of(kernel: KernelFunction) -> tuple[str, Scope]:
    """Its text, and the names from outside that the text uses."""
    function = kernel.function
    try:
        text = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        raise refusal("The source of that kernel is gone. Run its cell again.") from None
    if not function.__module__.startswith(examples.__name__):
        return text, ChainMap(
            dict(inspect.getclosurevars(function).nonlocals), function.__globals__
        )
    return _as_a_user_writes(text, function.__globals__), function.__globals__


def _kernels_in(scope: Scope) -> dict[str, KernelFunction]:
    return {name: each for name, each in scope.items() if isinstance(each, KernelFunction)}


def _as_a_user_writes(text: str, scope: Scope) -> str:
    """With `tv.` for what the examples import from within the package, and no annotations."""
    public = {id(value): name for name, value in vars(tileviz).items() if name in tileviz.__all__}
    lines = text.encode().split(b"\n")
    changes: list[tuple[ast.expr, int, str]] = []  # each with the bytes before it that also go
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Name(name) if id(scope.get(name)) in public:
                changes.append((node, 0, f"tv.{public[id(scope[name])]}"))
            case ast.arg(annotation=ast.expr() as annotation):
                changes.append((annotation, len(": "), ""))
            case ast.FunctionDef(returns=ast.expr() as returns):
                changes.append((returns, len(" -> "), ""))
    for node, lead, new in sorted(changes, key=lambda change: -change[0].col_offset):
        line = lines[node.lineno - 1]
        start, stop = node.col_offset - lead, node.end_col_offset
        lines[node.lineno - 1] = line[:start] + new.encode() + line[stop:]
    return b"\n".join(lines).decode()
