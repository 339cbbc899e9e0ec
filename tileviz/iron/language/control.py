"""Loops, conditions and functions that run on the chip."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tileviz.ir.tracer import control
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.values import Value
from tileviz.iron.errors import misuse, refuse_options, unsupported
from tileviz.iron.language.scope import scope
from tileviz.iron.language.types import element_type, is_number_type
from tileviz.iron.language.values import TracedNumber, as_index, passed, typed

__all__ = ["_for", "else_", "for_", "func", "if_", "range_", "yield_"]


def range_(
    start: Any, stop: Any = None, step: Any = None, iter_args: Any = None, insert_yield: bool = True
) -> Iterator[TracedNumber]:
    refuse_options(iter_args=iter_args or None)
    step = 1 if step is None else as_index(step)
    if isinstance(step, Value):
        raise unsupported("a loop whose step is known only when the design runs")
    if step < 1:
        raise misuse(f"range_ counts upward, so its step cannot be {step}. Subtract its index.")
    for index in control.loop(as_index(start), as_index(stop), step):
        yield TracedNumber(index)


for_ = _for = range_


def yield_(values: Sequence[Any] = ()) -> None:
    """End a block, which the end of its Python block does anyway."""
    if values:
        raise unsupported("values that a block yields", "Keep them in a Buffer.")


@contextmanager
def if_(cond: Any, hasElse: bool = True, insert_yield: bool = True) -> Iterator[object]:
    if isinstance(cond, bool) and scope().is_host:  # it compares DispatchTime values
        cond = TracedNumber(typed(cond, "bool", "A condition"))
    if not isinstance(cond, TracedNumber) or cond.type != "bool":
        raise misuse("if_ needs a comparison of the design's values. For Python's own, use `if`.")
    branch = _Branch()
    with control.branch(cond.value):
        yield branch
    branch.statement = current().last


class _Branch:
    statement: object = None


def else_(if_op: Any, insert_yield: bool = True) -> AbstractContextManager[None]:
    if current().last is not if_op.statement:
        raise unsupported("an else_ that does not come directly after its if_ block")
    return control.other_branch()


def func(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a function that core bodies call. Each call is traced in place."""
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
    declared = parameter.annotation
    if not is_number_type(declared):
        return arg
    return TracedNumber(passed(arg, element_type(declared), f"Argument '{parameter.name}'"))
