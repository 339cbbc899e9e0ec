"""Loops and conditions that run on the chip. Python's own run once, during tracing."""

import dis
import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import numpy as np

from tileviz.findings import refusal, user_frame
from tileviz.ir import nodes as n
from tileviz.ir.recorder import current
from tileviz.ir.values import Value, as_expr
from tileviz.layout import as_shape


def loop(start: Any, stop: Any = None, step: int = 1, parallel: bool = False) -> Iterator[Value]:
    """A loop whose Python body runs once. Nothing carries over between trips but memory."""
    bounds = (0, start) if stop is None else (start, stop)
    first, last = (as_expr(int(b) if isinstance(b, np.integer) else b) for b in bounds)
    recorder = current()
    var = recorder.variable()
    with recorder.inside(n.For(var, first, last, operator.index(step), (), parallel)):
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


def forever() -> Iterator[None]:
    """`for _ in tv.forever():` repeats its body until the run ends."""
    with current().inside(n.Forever(())):
        yield from _refusing_carries(None)


def when(condition: Any) -> AbstractContextManager[None]:
    """`with tv.when(condition):` is the chip's `if`."""
    return current().inside(n.If(as_expr(condition), ()))


def otherwise() -> AbstractContextManager[None]:
    """`with tv.otherwise():` is the `else` of the `tv.when` just before it."""
    recorder = current()
    if not isinstance(recorder.last, n.If) or recorder.last.otherwise:
        raise refusal("tv.otherwise() must come directly after a `with tv.when(...)` block.")
    return recorder.inside(None, "otherwise")


def _refusing_carries(index: Any) -> Iterator[Any]:
    """Yields once. `total = total + x[i]` would see the first total on every trip: refuse it."""
    frame = user_frame()
    if frame is None:
        yield index
        return
    before, start = dict(frame.f_locals), frame.f_lasti
    yield index
    after = frame.f_locals
    rebound = {name for name, value in before.items() if after.get(name) is not value}
    if rebound and (carried := _read_before_written(frame, start, rebound)):
        raise refusal(
            f"This loop changes the Python variable '{carried}' for its next trip, but its body is "
            "traced only once. Keep the value in a buffer or an object, or work it out from the "
            "loop's index.",
            "unsupported",
        )


def _read_before_written(frame: FrameType, start: int, names: set[str]) -> str | None:
    for instruction in dis.get_instructions(frame.f_code):
        if instruction.offset > start and instruction.opcode in dis.haslocal + dis.hasfree:
            # Newer Pythons fuse two accesses into one instruction, such as STORE_FAST_LOAD_FAST.
            actions = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
            used = instruction.argval
            for action, name in zip(actions, used if len(actions) > 1 else [used], strict=False):
                if action == "LOAD" and name in names:
                    return str(name)
                names = names - {name}
    return None
