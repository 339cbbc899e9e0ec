"""The tracer, which makes a Program by running a Python function once on stand-ins.

`recorder` collects the statements. `values` has the stand-ins for numbers and arrays, and
`subscript` indexes memory. `shapes` and `arithmetic` have NumPy's functions of them, and `tables`
has constant arrays. `handles` has the stand-ins for fifos, barriers and host tensors. `control` and
`queues` have the blocks that a user writes. `snapshot` and `bytecode` check that a block which is
traced once means what it would in Python.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tileviz.findings import Source, here, refusal, running
from tileviz.ir.nodes import Program, Role
from tileviz.ir.tracer import arithmetic as arithmetic  # it fills in `values.FUNCTIONS`
from tileviz.ir.tracer.handles import parameter
from tileviz.ir.tracer.recorder import Recorder
from tileviz.layout import ArrayType


class Slot(NamedTuple):
    """An argument that becomes a parameter of the Program."""

    role: Role
    type: ArrayType | None = None


class Traced(NamedTuple):
    program: Program
    kernels: dict[str, Any]  # the kernel objects that the function called, by name


def trace(function: Callable[..., Any], args: Sequence[Any]) -> Traced:
    """Run a function on stand-ins, and return the Program that it records.

    Each Slot among `args`, also inside lists, becomes a parameter. The rest pass unchanged.
    """
    name = function_name(function)

    def stand_in(wish: str, arg: Any) -> Any:
        if isinstance(arg, Slot):
            return parameter(wish, arg.role, arg.type)
        if isinstance(arg, list):
            return [stand_in(f"{wish}{at}", item) for at, item in enumerate(arg)]
        return arg

    with Recorder() as recorder:
        require_no_result(name, function(*map(stand_in, argument_names(function, len(args)), args)))
    return Traced(recorder.program(name), recorder.kernels)


def require_no_result(name: str, result: object) -> None:
    if result is not None:
        raise refusal(f"{name} returns a value, which goes nowhere. Store it: out[:] = ...")


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, functools.partial) else function


def function_name(function: Callable[..., Any]) -> str:
    name = getattr(_unwrapped(function), "__name__", "")
    return name if name.isidentifier() else "body"


def definition(function: Callable[..., Any]) -> Source:
    """Return the line on which a function is defined, or else the user's current line."""
    code = getattr(_unwrapped(function), "__code__", None)
    return running(code.co_filename, code.co_firstlineno) if code else here()


def argument_names(
    function: Callable[..., Any], count: int, named: Iterable[str] = ()
) -> list[str]:
    """Return the names of a function's first `count` arguments, and then of those `named`."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(count), **dict.fromkeys(named))
    except TypeError:
        raise refusal(
            f"{function_name(function)}{signature} cannot take the {count} arguments that it is "
            "given here. It needs one for each input, output and buffer."
        ) from None
    names = []
    for name, value in bound.arguments.items():
        names += [f"{name}{at}" for at in range(len(value))] if isinstance(value, tuple) else [name]
    return names
