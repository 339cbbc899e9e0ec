"""Loops and conditions that run on the chip. Python's own run once, during tracing."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from tileviz.findings import refusal, user_frame
from tileviz.ir import nodes as n
from tileviz.ir import slips
from tileviz.ir.recorder import current
from tileviz.ir.values import Value, as_expr
from tileviz.layout import as_shape

MAX_THREADS = 16


def loop(start: Any, stop: Any = None, step: int = 1, **kind: Any) -> Iterator[Value]:
    """A loop whose Python body runs once. Nothing carries over between trips but memory."""
    bounds = (0, start) if stop is None else (start, stop)
    first, last = (as_expr(int(b) if isinstance(b, np.integer) else b) for b in bounds)
    recorder = current()
    var = recorder.variable()
    with recorder.inside(n.For(var, first, last, operator.index(step), (), **kind)):
        yield Value(n.Var(var))


def steps(start: Any, stop: Any = None, step: int = 1) -> Iterator[Value]:
    """Like `range`, as a loop on the chip. The bounds may be traced values."""
    for index in loop(start, stop, step):
        yield from _refusing_carries(index)


def grid(*extents: int) -> Iterator[Any]:
    """Steps that do not depend on each other. One axis gives a bare index, and more a tuple."""

    def nested(rest: tuple[int, ...]) -> Iterator[tuple[Value, ...]]:
        for index in loop(rest[0], parallel=True):
            yield from ((index, *inner) for inner in nested(rest[1:])) if rest[1:] else [(index,)]

    for indices in nested(as_shape(extents)):
        yield from _refusing_carries(indices if extents[1:] else indices[0])


def threads(count: int) -> Iterator[Value]:
    """Steps that do not depend on each other, and take turns on a coprocessor's queues."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_THREADS:
        raise refusal(f"tv.threads takes a constant from 1 to {MAX_THREADS}.")
    for index in loop(count, threads=True):
        yield from _refusing_carries(index)


def forever() -> Iterator[None]:
    """`for _ in tv.forever():` repeats its body until the run ends."""
    with current().inside(n.Forever(())):
        yield from _refusing_carries(None)


def branch(condition: Any) -> AbstractContextManager[None]:
    """A condition whose Python body runs once, whether or not it holds."""
    return current().inside(n.If(as_expr(condition), ()))


def other_branch() -> AbstractContextManager[None]:
    recorder = current()
    if not isinstance(recorder.last, n.If) or recorder.last.otherwise:
        raise refusal("tv.otherwise() must come directly after a `with tv.when(...)` block.")
    return recorder.inside(None, "otherwise")


def when(condition: Any) -> AbstractContextManager[None]:
    """`with tv.when(condition):` is the chip's `if`."""
    return _refusing_effects(branch(condition))


def otherwise() -> AbstractContextManager[None]:
    """`with tv.otherwise():` is the `else` of the `tv.when` just before it."""
    return _refusing_effects(other_branch())


@contextmanager
def _refusing_effects(block: AbstractContextManager[None]) -> Iterator[None]:
    frame = user_frame()
    if frame and (keyword := slips.early_exit(frame)):
        raise refusal(
            f"`{keyword}` in this block would happen whether or not the condition holds. Put what "
            "it skips under `with tv.otherwise()`.",
            "unsupported",
        )
    before = dict(frame.f_locals) if frame else {}
    with block:
        yield
    if frame and (
        name := slips.read_before_written(frame, frame.f_lasti, slips.rebound(before, frame))
    ):
        raise refusal(
            f"This block changes the Python variable '{name}' whether or not the condition holds. "
            "Use np.where, or store to a buffer or an object.",
            "unsupported",
        )


def _refusing_carries(index: Any) -> Iterator[Any]:
    """Yields once. `total = total + x[i]` would see the first total on every trip: refuse it."""
    frame = user_frame()
    before, start = (dict(frame.f_locals), frame.f_lasti) if frame else ({}, 0)
    yield index
    if frame and (name := slips.read_before_written(frame, start, slips.rebound(before, frame))):
        raise refusal(
            f"This loop changes the Python variable '{name}' for its next trip, but its body is "
            "traced only once. Accumulate in memory, as in `out[i] += ...`, or work the value out "
            "from the loop's index.",
            "unsupported",
        )
