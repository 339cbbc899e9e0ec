"""What generated code works with as it runs: a core's state, and the helpers that it calls."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tileviz.findings import plural
from tileviz.ir import nodes as n
from tileviz.ir.arrays import array_result
from tileviz.ir.ops import cast
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.machine import Routine
from tileviz.sim.copies import move
from tileviz.sim.errors import Fault
from tileviz.sim.race_detector import Execution
from tileviz.sim.scheduler import Scheduler, Tokens

# Traced arithmetic between two synchronisations, in cycles of the chip.
MAX_STRETCH = 2**27


class GeneratedCode(NamedTuple):
    """The generated code for a Plan."""

    start: Callable[["CoreState", int], Any]  # makes a core's Task, which begins at that time
    statement_at: tuple[int | None, ...]  # for each line of the source
    calls: tuple[int, ...]  # the statements for which a core must have a callee
    saves: Mapping[int, Sequence[int]]  # the variables that it saves at each statement that blocks


@dataclass
class CoreState:
    """What one core's generated code works on, and all that it holds while it is blocked."""

    actor: int
    scheduler: Scheduler
    routine: Routine
    compiled: GeneratedCode
    undefined_branches: set[int] = field(default_factory=set)  # statements
    arguments: Sequence[Any] = ()
    callees: dict[int, Any] = field(default_factory=dict)  # by statement
    instance: int | None = None
    watch: Callable[[Execution], None] | None = None
    visits: list[int] | None = None
    copy_waits: Tokens | None = None
    masks: dict[int, Any] = field(default_factory=dict)  # by variable: what is undefined of it
    statics: dict[object, Any] = field(default_factory=dict)  # of the compiled kernels it calls
    saved: tuple[Any, ...] = ()  # where it last blocked: the statement, and its live variables

    @property
    def variables(self) -> dict[int, Any]:
        """The values of the variables that were live where it last blocked."""
        position, *values = self.saved or (-1,)
        return dict(zip(self.compiled.saves.get(position, ()), values, strict=False))

    def statement(self, position: int) -> n.Stmt:
        # Not from its Facts, which equal Programs share whatever their lines.
        return next(itertools.islice(statements(self.routine.program.body), position, None))

    def node(self, slot: int) -> str:
        return self.routine.bindings[slot].node


def strided(flat: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    item = flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, offset * item, [stride * item for stride in strides])


def check_index(index: Any, low: int, high: int, extent: int, core: Any, slot: int) -> None:
    """Raise a Fault unless `index + low` to `index + high` lie within an axis."""
    first, last = (index.min(), index.max()) if isinstance(index, np.ndarray) else (index, index)
    first, last = int(first) + low, int(last) + high
    if first < 0 or last >= extent:
        node = core.node(slot)
        text = (
            f"uses index {first if first < 0 else last:,} of '{node}', where it may use 0 to "
            f"{extent - 1:,}. On the chip this touches another buffer."
        )
        raise Fault("bounds", text, (node,))


def bounded(steps: range, cycles_each: int) -> range:
    if steps[MAX_STRETCH // max(cycles_each, 1) :]:
        text = (
            f"computes for over {MAX_STRETCH:,} cycles without a pause, which is more than "
            "tileviz will simulate. Shorten the loop, or give the work to a @tv.model."
        )
        raise Fault("limit", text)
    return steps


def over_release(count: int, held: int, node: str) -> NoReturn:
    text = f"releases {plural(count, 'object')} of '{node}' while it holds {held}. Acquire first."
    raise Fault("protocol", text, (node,))


def fold(ufunc: np.ufunc, value: Any, shape: Sequence[int], axes: tuple[int, ...]) -> Array:
    """Reduce over the lanes of the loops that accumulate into one element."""
    spread = np.broadcast_to(value, shape)
    return np.asarray(ufunc.reduce(spread, axes, dtype=spread.dtype, keepdims=True))


def contract(left: Any, right: Any, shape: Sequence[int], axes: tuple[int, ...]) -> Array:
    """Return `fold(np.add, left * right, ...)`, without the product in memory."""
    every = list(range(len(shape)))
    kept = [axis for axis in every if axis not in axes]
    total = np.einsum(
        np.broadcast_to(left, shape), every, np.broadcast_to(right, shape), every, kept
    )
    return np.expand_dims(total, axes)


def matmul_mask(left: Array, right: Array) -> Any:
    return left @ np.ones_like(right) | np.ones_like(left) @ right


def take(node: n.Take, array: Array, indices: Any) -> Any:
    size = array.shape[node.axis]
    for index in (np.min(indices), np.max(indices)):
        if not -size <= index < size:
            raise Fault("bounds", f"takes element {index:,} of an axis of {size:,}.")
    return array_result(node, array, indices)


_HELPERS = (
    *(strided, check_index, bounded, over_release, move),
    *(fold, contract, matmul_mask, cast, array_result, take),
)
GLOBALS = {"np": np, **{helper.__name__: helper for helper in _HELPERS}}
