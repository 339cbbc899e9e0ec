"""What the exports of a compiled kernel share: their first checks, and Python for its terms."""

import warnings
from collections.abc import Sequence

from tileviz.compiler import Grid, LoopSchedule, Options, TracedKernel
from tileviz.compiler.indexing import scattered_across_steps
from tileviz.design import Design
from tileviz.findings import unsupported
from tileviz.ir.printer import Text
from tileviz.ir.python_source import Names
from tileviz.ir.tensor import AffineIndex, TensorSlice
from tileviz.targets import target_named

_LONGEST_OPERAND = 48  # characters that stay in line


def schedule_for(design: Design, language: str, target: str) -> LoopSchedule:
    if design.target != target:
        raise unsupported(
            f"{language} is written from a @tv.kernel that is compiled with target='{target}', "
            f"and this design is for {design.target}."
        )
    schedule = LoopSchedule.of(_by_loop_passes(design, language))
    grid = schedule.tiling.grid
    scattered = scattered_across_steps(grid)
    if store := next((a for a in grid.accesses if a.writes and a.tensor in scattered), None):
        name = grid.name(store.tensor)
        message = (
            f"This scatters to '{name}', and tileviz does not write indexed copies in {language}. "
            "Write the rows in order, and scatter them on the host."
        )
        raise unsupported(message, name, store.statement.source)
    return schedule


def _by_loop_passes(design: Design, language: str) -> Design:
    """Return a design as the loop passes compile it, if its kernel was compiled as a graph."""
    if not (design.origin and design.origin.schedule):
        return design
    kernel, options = TracedKernel.of(design), Options(cores=design.origin.cores)
    tiled = target_named(design.target).compile(kernel, options)
    warnings.warn(
        f"The {language} follows the kernel's own loops, so its time is that of the design that "
        "vectorize=False gives, and not of this one.",
        stacklevel=2,
    )
    return tiled


def require_types(grid: Grid, dtypes: Sequence[str], reason: str) -> None:
    for access in grid.accesses:
        name = grid.name(access.tensor)
        if (dtype := grid.kernel.tensors[name].dtype) not in dtypes:
            message = f"'{name}' holds {dtype}, and {reason} {' or '.join(dtypes)}."
            raise unsupported(message, name, access.statement.source)


def called(function: str, *args: object) -> Text:
    return Text(f"{function}({', '.join(map(str, args))})")


def named_if_needed(text: Text, lines: list[str], names: Names, *, is_shared: bool) -> Text:
    """Return `text`, or a name that a new line gives it if it is used twice or is long."""
    if text.code.isidentifier() or not (is_shared or len(text.code) > _LONGEST_OPERAND):
        return text
    lines.append(f"{(name := names('value'))} = {text}")
    return Text(name)


def sliced(array: str, numpy: str, part: TensorSlice) -> str:
    """Return Python for a slice of `array`, which is first padded if the slice overhangs it."""
    if any(map(any, part.overhangs)):
        array = f"{numpy}.pad({array}, {part.overhangs})"
    return array + subscript(part)


def subscript(part: TensorSlice) -> str:
    """Return the subscript of a slice in its padded tensor, or nothing for the whole tensor."""
    items = list(map(_item, part.ranges, part.shape))
    if not part.axes:
        items.append("...")
    return "" if set(items) == {":"} else f"[{', '.join(items)}]"


def _item(indices: AffineIndex, size: int) -> str:
    before, after = indices.overhang(size)
    start, step, padded = indices.start + before, indices.step, before + size + after
    if not indices.axis:
        return str(start)
    stop = indices.elements[-1] + before + (1 if step > 0 else -1)
    first, last = (0, padded) if step > 0 else (padded - 1, -1)
    ends = f"{start if start != first else ''}:{stop if stop != last else ''}"
    return ends if step == 1 else f"{ends}:{step}"
