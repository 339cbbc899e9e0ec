"""Traces a plain NumPy function, which returns its results, as a kernel that stores them."""

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import numpy as np
from msgspec.structs import replace

from tileviz.compiler.kernel import KernelFunction, KernelRecorder, TracedKernel
from tileviz.findings import is_users_file, refusal
from tileviz.ir import nodes as n
from tileviz.ir.tracer import function_name
from tileviz.ir.tracer.values import Array, Rearranged, Value, as_expr, as_value
from tileviz.layout import ArrayType, as_dtype


class _NamingRecorder(KernelRecorder):
    """Labels each array with the user's variable for it, or else the function that returned it."""

    def __init__(self) -> None:
        super().__init__()
        self._labels: dict[int, str] = {}
        self._frames: list[FrameType] = []  # at the latest statement, the outermost first

    def add(self, statement: n.Stmt) -> None:
        if not self.open_loops:
            self._label_arrays(list(_users_frames())[::-1])
        super().add(statement)

    def _label_arrays(self, frames: list[FrameType]) -> None:
        for frame in frames:
            code = frame.f_code
            # A function's parameter says less about a value than its caller does.
            given = (*code.co_varnames[: code.co_argcount], *code.co_freevars)
            for name, value in frame.f_locals.items():
                if issubclass(type(value), Array) and (frame is frames[0] or name not in given):
                    self._label(value, name)
        returned = (each.f_code.co_name for each in self._frames[1:] if each not in frames)
        helper = next(filter(str.isidentifier, returned), None)
        if helper and isinstance(last := self.last, n.Let) and self.scope[last.var].shape:
            self._labels.setdefault(last.var, helper)
        self._frames = frames

    def _label(self, array: Value, name: str) -> None:
        if isinstance(array, Rearranged):
            self._label(array.viewed, name)
        elif isinstance(array.expr, n.Var) and array.recorder is self:
            self._labels.setdefault(array.expr.id, name)

    def program(self, name: str) -> n.Program:
        self._blocks[0] = [
            replace(each, label=n.Label(self._labels[each.var]))
            if isinstance(each, n.Let) and each.var in self._labels
            else each
            for each in self._blocks[0]
        ]
        return super().program(name)


def _users_frames() -> Iterator[FrameType]:
    """Yield the frames of the function that is being traced and its helpers, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not NumPyFunction.trace.__code__:
        is_numpys = frame.f_globals.get("__name__", "").startswith("numpy.")
        if is_users_file(frame.f_code.co_filename) and not is_numpys:
            yield frame
        frame = frame.f_back


class NumPyFunction(KernelFunction):
    """A function with no decorator. Its arguments are stored only once it has returned."""

    recorder = _NamingRecorder

    def trace(self, /, *args: Any, **named: Any) -> TracedKernel:
        return super().trace(*args, **named)._replace(is_function=True)

    def stand_in(self, param: str, _: Any) -> Value:
        return Array(n.Ref(param))

    def store(self, result: Any, recorder: KernelRecorder, tensors: dict[str, ArrayType]) -> None:
        """Store the arguments that changed, and then the results.

        A result with the name of an argument replaces it, since a run has one tensor of each name.
        """
        params, results = dict(zip(tensors, recorder.arguments, strict=True)), _named(result)
        values = {name: recorder.arguments[param] for name, param in params.items()} | results
        types = {name: _type_of(value) for name, value in values.items()}
        for name in params:
            if types[name] != tensors[name]:
                raise refusal(
                    f"'{name}' is the name of an argument, and of a result with another shape or "
                    "type. Rename one of them."
                )
        exprs = {name: as_expr(value) for name, value in values.items()}
        stored = {k: expr for k, expr in exprs.items() if expr != n.Ref(params.get(k, ""))}
        if not stored:
            raise refusal(
                f"{function_name(self.function)} computes nothing. Return its results, or store "
                "them in its arguments."
            )
        if stored.keys() & params.keys():  # a view of an argument is read before that changes
            stored = {name: recorder.bind(expr) for name, expr in stored.items()}
        for name, expr in stored.items():
            tensors[name] = types[name]
            param = params.get(name) or recorder.declare(name, "buffer", types[name])
            recorder.add(n.Store(n.Ref(param), expr))


def _type_of(value: Value) -> ArrayType:
    return ArrayType(value.type.shape or (1,), as_dtype(value.dtype))


def _named(result: Any) -> dict[str, Value]:
    """Return a function's results by the names of their tensors."""
    if isinstance(result, Mapping):
        named = {str(key): value for key, value in result.items()}
    elif isinstance(result, tuple | list):
        named = {f"out{at}": value for at, value in enumerate(result)}
    else:
        named = {} if result is None else {"out": result}
    for name, value in named.items():
        if not isinstance(value, Value | np.ndarray | np.generic | int | float):
            raise refusal(
                f"The result '{name}' is a {type(value).__name__}. Return an array or a number, or "
                "one tuple or dict of those."
            )
    return {name: as_value(value) for name, value in named.items()}
