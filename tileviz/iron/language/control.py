"""Loops, conditions and functions that run on the chip."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from tileviz.ir import control
from tileviz.ir.recorder import current
from tileviz.iron.faults import misuse, refuse_options, unsupported
from tileviz.iron.language.types import element_type
from tileviz.iron.language.values import Number, as_index, passed

__all__ = ["_for", "else_", "func", "if_", "range_"]


def range_(
    start: Any, stop: Any = None, step: Any = None, iter_args: Any = None, insert_yield: bool = True
) -> Iterator[Number]:
    refuse_options(iter_args=iter_args or None)
    for index in control.loop(as_index(start), as_index(stop), 1 if step is None else step):
        yield Number(index)


_for = range_


@contextmanager
def if_(cond: Any, hasElse: bool = True, insert_yield: bool = True) -> Iterator[object]:
    if not isinstance(cond, Number) or cond.type != "bool":
        raise misuse("if_ needs a comparison of the design's values. For Python's own, use `if`.")
    branch = _Branch()
    with control.when(cond.value):
        yield branch
    branch.statement = current().last


class _Branch:
    statement: object = None


def else_(if_op: Any, insert_yield: bool = True) -> AbstractContextManager[None]:
    if current().last is not if_op.statement:
        raise unsupported("an else_ that does not come directly after its if_ block")
    return control.otherwise()


def func(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Marks a function that core bodies call. Each call is traced in place."""
    if function is None:
        return func
    parameters = inspect.signature(function).parameters.values()

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if len(args) != len(parameters):
            raise misuse(f"{function.__name__} takes {len(parameters)} arguments, not {len(args)}.")
        return function(*map(_argument, args, parameters))

    return call


def _argument(arg: Any, parameter: inspect.Parameter) -> Any:
    if not (
        isinstance(parameter.annotation, type) and issubclass(parameter.annotation, np.generic)
    ):
        return arg
    return Number(passed(arg, element_type(parameter.annotation), f"Argument '{parameter.name}'"))
