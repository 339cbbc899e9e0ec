"""Fills and drains, and the groups in which the host waits for them."""

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from tileviz.findings import Source, error, here
from tileviz.ir import nodes as n
from tileviz.ir.handles import HostTensor, finish
from tileviz.iron.faults import IronRuntimeError, Partial, misuse, refuse_options, tell, unsupported
from tileviz.iron.language.links import RuntimeEndpoint
from tileviz.iron.language.scope import Scope, scope
from tileviz.iron.language.types import Typed
from tileviz.iron.language.values import as_index
from tileviz.layout import ArrayType, Pattern

if TYPE_CHECKING:
    from tileviz.iron.language.fifos import ObjectFifoHandle

__all__ = ["RuntimeData", "Task", "TaskGroup"]

_MOST_DIMENSIONS = 4
_DOUBT = (
    "this wait=True is taken to wait at the end of the sequence. Before 14 November 2025, IRON "
    "waited here. A task group means the same in every version."
)


class RuntimeData(Typed, Partial):
    """A host tensor, as the sequence sees it. Two with one name are one tensor."""

    def __init__(self, arr_type: Any, name: str) -> None:
        super().__init__(arr_type)
        self.name, self.source = name, here()
        self.true_type = self.type  # larger, if a pattern shows that the declared one is too small

    def stand_in(self) -> HostTensor:
        tensor: HostTensor = host().stand_in(self.name, self.name, "tensor", self.type)
        return tensor

    def cover(self, tap: Any) -> None:
        """The chip is given only an address, so a pattern may go past the declared type."""
        shape = tuple(tap.tensor_dims)
        steps = zip(tap.sizes, tap.strides, strict=True)
        last = tap.offset + sum((size - 1) * stride for size, stride in steps)
        if self.true_type.size <= last < math.prod(shape):
            self.true_type = ArrayType(shape, self.type.dtype)


class HostScope(Scope):
    """`waits_at_once` is the rule for `wait=True` outside a group; None if it is not known."""

    def __init__(self, runtime: Any, waits_at_once: bool | None) -> None:
        super().__init__(runtime, is_host=True)
        self.waits_at_once = waits_at_once
        self._doubtful_wait: tuple[n.Stmt | None, Source] | None = None
        self.numbers: dict[TaskGroup | None, int] = {None: 0}
        self.unfinished: dict[TaskGroup | None, None] = {}
        self.grouped: set[bool] = set()

    def queue_in(self, group: "TaskGroup | None") -> int:
        self.unfinished[group] = None
        return self.numbers.setdefault(group, len(self.numbers))

    def finish(self, group: "TaskGroup | None") -> None:
        if group in self.unfinished:
            del self.unfinished[group]
            finish(self.numbers[group])

    def wait_outside_groups(self) -> None:
        if self.waits_at_once:
            self.finish(None)
        elif self.waits_at_once is None:
            self._doubtful_wait = self._doubtful_wait or (self.last, self.line or here())

    def close(self, strict: bool) -> None:
        if self._doubtful_wait and self._doubtful_wait[0] is not self.last:
            tell(_DOUBT, at=self._doubtful_wait[1])
        for group in self.unfinished:
            if group and group.managed:
                message = "This task group is never finished, so nothing waits for its transfers."
                raise IronRuntimeError(error("protocol", message, at=group.source))
        if strict and len(self.grouped) > 1:
            message = (
                "Some transfers are in a task group and some are not. Group them all, or make the "
                "Runtime with strict_task_groups=False."
            )
            raise IronRuntimeError(error("protocol", message, at=self.owner.source))
        self.finish(None)


def host() -> HostScope:
    body = scope()
    if not isinstance(body, HostScope):
        raise misuse("Only the runtime sequence can fill, drain or wait for transfers.", "protocol")
    return body


class TaskGroup:
    def __init__(self, id: int | None = None, *, managed: bool = True) -> None:
        self.managed, self.source = managed, here()

    def finish(self) -> None:
        host().finish(self)


class Task:
    """One transfer. If it is not managed, it has a group to itself."""

    def __init__(self, group: int | None, waited: bool) -> None:
        self._group, self._waited = group, waited

    def await_(self) -> None:
        if not self._waited:
            raise misuse("Only a transfer made with wait=True can be awaited.", "protocol")
        finish(self._own_group(), free=False)

    def free(self) -> None:
        finish(self._own_group(), wait=False)

    def _own_group(self) -> int:
        if self._group is None:
            raise unsupported("awaiting or freeing a task of a group", "Pass managed=False.")
        return self._group


def queue_transfer(
    direction: Literal["fill", "drain"],
    handle: "ObjectFifoHandle",
    tensor: RuntimeData,
    tap: Any = None,
    wait: bool = False,
    packet: Any = None,
    offset_parameter: Any = None,
    group: TaskGroup | None = None,
    sizes: Sequence[Any] | None = None,
    strides: Sequence[Any] | None = None,
    offset: Any = None,
    transfer_len: Any = None,
    managed: bool = True,
) -> Task:
    sequence = host()
    refuse_options(packet=packet, offset_parameter=offset_parameter)
    require_transferable(direction, handle, tensor)
    if not isinstance(handle.endpoint, RuntimeEndpoint):
        handle.endpoint = RuntimeEndpoint(handle.tile)
    if tap is not None:
        if not (sizes is None and strides is None and offset is None):
            raise misuse("Give a transfer either a tap, or sizes, strides and an offset.")
        sizes, strides, offset = tap.sizes, tap.strides, tap.offset
        tensor.cover(tap)
    if managed:
        sequence.grouped.add(group is not None)
    number = sequence.queue_in(group if managed else TaskGroup(managed=False))
    channel = sequence.stand_in(handle.fifo, handle.name, "channel")
    getattr(channel, direction)(
        tensor.stand_in(),
        _walk(sizes, strides, transfer_len or (None if sizes else tensor.type.size)),
        offset=0 if offset is None else as_index(offset),
        wait=bool(wait),
        group=number,
    )
    if wait and group is None:
        sequence.wait_outside_groups()
    return Task(None if managed else number, wait)


def require_transferable(direction: str, handle: Any, tensor: Any) -> None:
    if getattr(handle, "is_producer", None) != (direction == "fill"):
        side = "prod" if direction == "fill" else "cons"
        raise misuse(f"The host can {direction} only a fifo's .{side}() handle.")
    if not isinstance(tensor, RuntimeData):
        raise misuse(f"The host can {direction} only a tensor that its sequence was given.")


def _walk(sizes: Sequence[Any] | None, strides: Sequence[Any] | None, length: Any) -> Pattern:
    if not sizes:
        return Pattern.linear(operator.index(length))
    counts = tuple(map(operator.index, sizes))
    if len(counts) > _MOST_DIMENSIONS:
        raise misuse(f"A transfer has up to 4 dimensions, and this has {len(counts)}.", "pattern")
    if length is not None and operator.index(length) != math.prod(counts[-3:]):
        raise unsupported("a transfer_len that differs from the product of the inner three sizes")
    if strides is None:
        strides = [0] * (len(counts) - 1) + [1]
    return Pattern(counts, tuple(strides))
