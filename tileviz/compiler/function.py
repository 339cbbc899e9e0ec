"""Traces a plain NumPy function, which returns its results, as a kernel that stores them."""

from collections.abc import Callable, Mapping
from typing import Any

from tileviz.compiler.kernel import KernelFunction, TracedKernel
from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.tracer.recorder import Recorder
from tileviz.ir.tracer.values import Array, Value, as_expr, as_value
from tileviz.layout import ArrayType, as_dtype


class NumPyFunction(KernelFunction):
    """A function with no decorator. It changes only copies of its arguments."""

    def trace(self, /, *args: Any, **named: Any) -> TracedKernel:
        return super().trace(*args, **named)._replace(is_function=True)

    def stand_in(self, param: str, _: Any) -> Value:
        return Array(n.Ref(param))

    def store(self, result: Any, recorder: Recorder, tensors: dict[str, ArrayType]) -> None:
        for wish, each in _named(self.function, result).items():
            value = as_value(each)
            type = ArrayType(value.type.shape or (1,), as_dtype(value.dtype))
            tensors[name := fresh_name(wish, tensors)] = type
            recorder.add(n.Store(n.Ref(recorder.declare(name, "buffer", type)), as_expr(value)))


def _named(function: Callable[..., object], result: Any) -> Mapping[str, Any]:
    """Return a function's results by the names of their tensors."""
    if isinstance(result, Mapping):
        named = {str(key): value for key, value in result.items()}
    elif isinstance(result, tuple | list):
        named = {f"out{at}": value for at, value in enumerate(result)}
    else:
        named = {} if result is None else {"out": result}
    if not named:
        raise refusal(
            f"{getattr(function, '__name__', 'The function')} returns nothing. Return its results, "
            "or mark it @tv.kernel if it stores them in its arguments."
        )
    return named
