"""The annotations that say what each parameter of a jit function is."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, Literal, NoReturn, TypeVar

from tileviz.iron.faults import misuse

__all__ = ["CompileTime", "In", "InOut", "Out", "compile_context", "get_compile_arg"]

T = TypeVar("T")
Kind = Literal["tensor", "constant", "plain"]


class In:
    """A tensor that the design reads."""


class Out:
    """A tensor that the design writes."""


class InOut:
    """A tensor that the design reads and writes."""


class CompileTime(Generic[T]):
    """A value that the design is built for."""


def parameter_kinds(function: Callable[..., Any]) -> dict[str, Kind]:
    """Annotations are read as text, which is all that they are under `from __future__`."""

    def kind(annotation: Any) -> Kind:
        text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        if re.search(r"\bCompileTime\b", text):
            return "constant"
        return "tensor" if re.fullmatch(r"(\w+\.)*(In|Out|InOut)", text) else "plain"

    return {name: kind(p.annotation) for name, p in inspect.signature(function).parameters.items()}


class Placeholder:
    """What the body gets for a tensor, since a design may not depend on it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        raise misuse(
            f"'{self._name}.{attribute}' is not known while the design is built. "
            "Pass it as a CompileTime parameter."
        )


_constants: ContextVar[dict[str, Any]] = ContextVar("constants")


@contextmanager
def compile_context(**constants: Any) -> Iterator[dict[str, Any]]:
    token = _constants.set(_constants.get({}) | constants)
    try:
        yield _constants.get()
    finally:
        _constants.reset(token)


def get_compile_arg(key: str, default: Any = None) -> Any:
    return _constants.get({}).get(key, default)
