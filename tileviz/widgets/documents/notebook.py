"""What the notebook offers a Studio: its cell, its arrays, and its and the examples' kernels."""

import ast
import inspect
import textwrap
from collections import Counter
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

import tileviz
from tileviz import examples
from tileviz.compiler import KernelFunction
from tileviz.compiler.function import NumPyFunction
from tileviz.examples import functions
from tileviz.findings import refusal
from tileviz.layout import DTYPES, Array, ArrayType
from tileviz.widgets.documents.texts import Scope

_studios_made = Counter[str]()  # by the request that ran a cell


def cell_id() -> str:
    """Return a name for a new Studio's place in the notebook, which a restart does not change.

    It is empty if the front end does not say which cell is running.
    """
    request = getattr(get_ipython(), "parent_header", None) or {}
    metadata = request.get("metadata", {})
    if not (cell := metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")):
        return ""
    _studios_made[execution := request["header"]["msg_id"]] += 1
    return f"{cell} {_studios_made[execution]}"


def variables() -> dict[str, Any]:
    """Return the notebook's public variables. Outside a notebook there are none."""
    shell = get_ipython()
    everything = shell.user_ns.copy() if shell else {}
    return {name: value for name, value in everything.items() if not name.startswith("_")}


def array_types() -> dict[str, ArrayType]:
    """Return the type of each of the notebook's arrays that could be an input."""
    return {
        name: ArrayType(value.shape, value.dtype.name)
        for name, value in variables().items()
        if isinstance(value, np.ndarray) and value.ndim and value.size
        if value.dtype.name in DTYPES
    }


def array_named(name: str) -> Array:
    if name not in array_types():
        raise refusal(f"The notebook has no array of numbers named '{name}'. Run its cell first.")
    return np.asarray(variables()[name])


def own_kernels() -> dict[str, KernelFunction]:
    return _kernels_in(variables())


def stock_kernels() -> dict[str, KernelFunction]:
    shown = (example.kernel for example in examples.GALLERY.values() if example.kernel)
    return _kernels_in(vars(examples.kernels)) | {each.function.__name__: each for each in shown}


def all_kernels() -> dict[str, KernelFunction]:
    """Return every kernel and plain function, under a name that finds it again after a restart."""
    modules = {name: vars(each) for name, each in vars(examples).items() if inspect.ismodule(each)}
    stock = {f"functions.{name}": each for name, each in vars(functions).items()}
    plain = {k: NumPyFunction(f) for k, f in (variables() | stock).items() if inspect.isfunction(f)}
    return (
        plain
        | own_kernels()
        | {
            f"{module}.{name}": kernel
            for module, scope in modules.items()
            for name, kernel in _kernels_in(scope).items()
        }
    )


def source_of(kernel: KernelFunction) -> str:
    function = kernel.function
    try:
        text = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        raise refusal("The source of that kernel is gone. Run its cell again.") from None
    is_example = function.__module__.startswith(examples.__name__)
    return _as_a_user_writes(text, function.__globals__) if is_example else text


def scope_of(kernel: KernelFunction) -> Scope:
    """Return the names from outside a kernel that its text may use."""
    function = kernel.function
    return {**function.__globals__, **inspect.getclosurevars(function).nonlocals}


def _kernels_in(scope: Scope) -> dict[str, KernelFunction]:
    return {name: each for name, each in scope.items() if isinstance(each, KernelFunction)}


def _as_a_user_writes(text: str, scope: Scope) -> str:
    """Return an example's source with `tv.` before the package's names, and no annotations."""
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
