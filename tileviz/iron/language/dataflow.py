"""ObjectFifo and its handles, and what attaches to them: links, and the host's transfers."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, Literal

from tileviz.findings import Source, error, here
from tileviz.ir import nodes as n
from tileviz.ir.nodes import Role
from tileviz.ir.tracer.handles import Port, TensorHandle, finish
from tileviz.iron.errors import (
    IronRuntimeError,
    Partial,
    any_version,
    listed_as,
    misuse,
    refuse_options,
    tell,
    unsupported,
)
from tileviz.iron.host.taplib import TensorAccessPattern
from tileviz.iron.language.buffers import initial_bytes
from tileviz.iron.language.devices import AnyMemTile, Tile, pin_of
from tileviz.iron.language.scope import Scope, flattened, scope
from tileviz.iron.language.types import ArrayHolder
from tileviz.iron.language.values import Memory, as_index
from tileviz.layout import ArrayType, Pattern

__all__ = [
    *("ObjectFifoEndpoint", "ObjectFifoLink", "RuntimeEndpoint", "RuntimeData", "Task"),
    *("TaskGroup", "ObjectFifo", "ObjectFifoHandle"),
]

_MOST_DIMENSIONS = 4
_DOUBT = (
    "this wait=True is taken to wait at the end of the sequence. Before 14 November 2025, IRON "
    "waited here. A task group means the same in every version."
)

Dims = Sequence[Sequence[int]] | None
PerBranch = Sequence[Any] | None

_MOST_ITERATIONS = 256
_numbers, _unnamed = itertools.count(), itertools.count()


class ObjectFifoEndpoint(Partial):
    """On its own, it is a tile that only sends a fifo's initial values."""

    kind = "forward"
    offsets: tuple[int, ...] = ()

    def __init__(self, tile: Tile | None) -> None:
        self.tile, self.pin = tile, pin_of(tile)
        self.number, self.source = next(_numbers), here()


class RuntimeEndpoint(ObjectFifoEndpoint):
    def __init__(self, tile: Tile | None = None) -> None:
        super().__init__(tile)


class ObjectFifoLink(ObjectFifoEndpoint):
    def __init__(
        self,
        srcs: "ObjectFifoHandle | Sequence[ObjectFifoHandle]",
        dsts: "ObjectFifoHandle | Sequence[ObjectFifoHandle]",
        tile: Tile | None = AnyMemTile,
        src_offsets: Sequence[int] | None = None,
        dst_offsets: Sequence[int] | None = None,
    ) -> None:
        super().__init__(tile)
        self.inputs: list[ObjectFifoHandle] = list(flattened([srcs]))
        self.outputs: list[ObjectFifoHandle] = list(flattened([dsts]))
        if min(len(self.inputs), len(self.outputs)) != 1:
            raise misuse("A link joins many fifos into one, or splits one into many.")
        if any(h.is_producer for h in self.inputs) or not all(h.is_producer for h in self.outputs):
            raise misuse("A link reads .cons() handles and writes .prod() handles.")
        offsets = src_offsets if len(self.inputs) > 1 or dst_offsets is None else dst_offsets
        self.offsets = () if offsets is None else tuple(offsets)
        if len(self.inputs) > 1:
            self.kind = "join"
        elif len(self.outputs) > 1 or any(self.offsets):
            self.kind = "split"
        for handle in (*self.inputs, *self.outputs):
            handle.endpoint = self


class RuntimeData(ArrayHolder):
    """A host tensor, as the sequence sees it. Two with one name are one tensor."""

    def __init__(self, arr_type: Any, name: str) -> None:
        super().__init__(arr_type)
        self.name, self.source = name, here()
        self.true_type = self.type  # larger, if a pattern shows that the declared one is too small

    def stand_in(self) -> TensorHandle:
        tensor: TensorHandle = host().stand_in(self.name, self.name, "tensor", self.type)
        return tensor

    def cover(self, tap: Any) -> None:
        """Grow `true_type` to cover a pattern. The chip is given only an address, and no size."""
        shape = tuple(tap.tensor_dims)
        steps = zip(tap.sizes, tap.strides, strict=True)
        last = tap.offset + sum((size - 1) * stride for size, stride in steps)
        if isinstance(last, int) and self.true_type.size <= last < math.prod(shape):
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


class TaskGroup(Partial):
    def __init__(self, id: int | None = None, *, managed: bool = True) -> None:
        self.managed, self.source = managed, here()

    def finish(self) -> None:
        host().finish(self)

    @staticmethod
    def pipelined(n: int, depth: int = 2) -> Iterator[tuple[int, "TaskGroup"]]:
        """Yield each of `n` steps with a new group, and keep at most `depth` groups unfinished."""
        _require_depth(depth, "A pipeline")
        unfinished: list[TaskGroup] = []
        for step in range(n):
            unfinished.append(TaskGroup())
            yield step, unfinished[-1]
            if len(unfinished) == depth:
                unfinished.pop(0).finish()
        for group in unfinished:
            group.finish()


class Task(Partial):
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


@any_version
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
        if not isinstance(tap, TensorAccessPattern):
            raise misuse(f"A tap is one TensorAccessPattern, not {type(tap).__name__}.")
        if not (sizes is None and strides is None and offset is None):
            raise misuse("Give a transfer either a tap, or sizes, strides and an offset.")
        tap = tap.for_shim()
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


def _as_dims(walk: Any, *, can_pad: bool = False) -> Dims:
    """Return the sizes and strides of a fifo's layout, which may be given as a pattern."""
    if not isinstance(walk, TensorAccessPattern):
        return listed_as(walk, "A layout") or None
    if walk.offset or (walk.padding and not can_pad):
        raise misuse("A fifo's layout starts at offset 0, and only its producer pads.", "pattern")
    return walk.transformation_dims


def _require_depth(depth: Any, owner: str) -> int:
    if not isinstance(depth, Integral) or depth < 1:
        raise misuse(f"{owner} needs a depth of 1 or more, not {depth!r}.")
    return int(depth)


class ObjectFifo(ArrayHolder):
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: Any = None,
        dims_from_stream_per_cons: Dims = None,
        plio: bool = False,
        pad_dimensions: Dims = None,
        *,
        pad_value: int = 0,
        disable_synchronization: bool = False,
        repeat_count: int | None = None,
        delegate_tile: Tile | None = None,
        via_DMA: bool = False,
        init_values: Sequence[Any] | None = None,
        consumer_obj_type: Any = None,
        aie_stream: Any = None,
    ) -> None:
        super().__init__(obj_type)
        refuse_options(plio=plio, aie_stream=aie_stream)
        if depth is not None:
            _require_depth(depth, "A fifo")
        self.number, self.source = next(_numbers), here()
        self.name, self.depth = name or f"of{next(_unnamed)}", depth
        self.dims_to_stream = _as_dims(dims_to_stream, can_pad=True)
        self.dims_from_stream_per_cons = _as_dims(dims_from_stream_per_cons)
        is_tap = isinstance(dims_to_stream, TensorAccessPattern)
        self.pad_dimensions = pad_dimensions or (dims_to_stream.padding if is_tap else None)
        self.pad_value = pad_value
        self.repeat_count, self.via_dma, self.home = repeat_count, via_DMA, pin_of(delegate_tile)
        objects = () if init_values is None else init_values
        self.initial = b"".join(initial_bytes(values, self) for values in objects)
        self.received = ArrayHolder(consumer_obj_type) if consumer_obj_type else self
        if self.received.type.dtype != self.type.dtype:
            raise misuse(f"consumer_obj_type must hold {self.type.dtype}, as the fifo does.")
        self.lockless = disable_synchronization
        self.iter_count: int | None = None
        self.producer: ObjectFifoHandle | None = None
        self.consumers: list[ObjectFifoHandle] = []

    def set_iter_count(self, iter_count: int) -> None:
        if not 1 <= iter_count <= _MOST_ITERATIONS:
            raise misuse(f"An iteration count is 1 to {_MOST_ITERATIONS}, not {iter_count}.")
        self.iter_count = iter_count

    def prod(
        self, depth: int | None = None, channel: int | None = None, tile: Tile | None = None
    ) -> "ObjectFifoHandle":
        """Return the one producer handle. Only the first call sets its depth."""
        handle = self.producer or ObjectFifoHandle(self, True, depth, None, channel, tile)
        self.producer = handle
        if channel not in (None, handle.channel) or (tile and pin_of(tile) != pin_of(handle.tile)):
            raise misuse(f"The producer of '{self.name}' already has another channel or tile.")
        return handle

    def cons(
        self,
        depth: int | None = None,
        dims_from_stream: Dims = None,
        channel: int | None = None,
        tile: Tile | None = None,
    ) -> "ObjectFifoHandle":
        """Return a new consumer handle."""
        dims = _as_dims(dims_from_stream) or self.dims_from_stream_per_cons
        self.consumers.append(ObjectFifoHandle(self, False, depth, dims, channel, tile))
        return self.consumers[-1]

    def __repr__(self) -> str:
        return f"<ObjectFifo {self.name!r} of {self.type}>"


class ObjectFifoHandle(ArrayHolder):
    def __init__(
        self,
        fifo: ObjectFifo,
        is_producer: bool,
        depth: int | None,
        dims_from_stream: Dims,
        channel: int | None,
        tile: Tile | None,
    ) -> None:
        super().__init__(fifo.obj_type)
        depth = _require_depth(fifo.depth if depth is None else depth, f"This end of '{fifo.name}'")
        self.fifo, self.name, self.source = fifo, fifo.name, here()
        self.is_producer, self.handle_type = is_producer, "prod" if is_producer else "cons"
        self.depth, self.dims_from_stream = depth, dims_from_stream
        self.channel, self.tile = channel, tile
        self._endpoint: ObjectFifoEndpoint | None = None

    def __repr__(self) -> str:
        return f"{self.name}.{self.handle_type}()"

    @property
    def dims_to_stream(self) -> Dims:
        return self.fifo.dims_to_stream

    @property
    def endpoint(self) -> ObjectFifoEndpoint | None:
        return self._endpoint

    @endpoint.setter
    def endpoint(self, endpoint: ObjectFifoEndpoint) -> None:
        old = self._endpoint or endpoint
        both_host = isinstance(old, RuntimeEndpoint) and isinstance(endpoint, RuntimeEndpoint)
        if old is not endpoint and not (both_host and old.pin == endpoint.pin):
            remedy = "A fifo has one producer." if self.is_producer else "Call .cons() again."
            raise misuse(
                f"This .{self.handle_type}() of '{self.name}' is in use at {old.source}. {remedy}"
            )
        self._endpoint = old

    def port(self, wish: str = "") -> Port:
        body = scope()
        if body.owner is not self.endpoint:
            raise misuse(f"Pass this end of '{self.name}' in its Worker's fn_args.", "protocol")
        type = self.type if self.is_producer else self.fifo.received.type
        role: Role = "writer" if self.is_producer else "reader"
        port: Port = body.stand_in(self, wish or self.name, role, type)
        return port

    def acquire(self, num_elem: int) -> Any:
        held = self.port().acquire(num_elem)
        return list(map(Memory, held)) if isinstance(held, list) else Memory(held)

    def release(self, num_elem: int) -> None:
        self.port().release(num_elem)

    def fill(self, source: Any, *args: Any, **options: Any) -> Task:
        return queue_transfer("fill", self, source, *args, **options)

    def drain(self, dest: Any, *args: Any, **options: Any) -> Task:
        return queue_transfer("drain", self, dest, *args, **options)

    def join(self, *args: Any, **options: Any) -> list[ObjectFifo]:
        """Return the new fifos that feed this one."""
        if not self.is_producer:
            raise misuse(f"Join into the producer: {self.name}.prod().join(...).")
        return self._branch(*args, **options)

    def split(self, *args: Any, **options: Any) -> list[ObjectFifo]:
        """Return the new fifos that this one feeds."""
        if self.is_producer:
            raise misuse(f"Split or forward a consumer: {self.name}.cons().split(...).")
        return self._branch(*args, **options)

    def forward(
        self,
        tile: Tile | None = AnyMemTile,
        obj_type: Any = None,
        depth: int | None = None,
        name: str | None = None,
        dims_to_stream: Dims = None,
        dims_from_stream: Dims = None,
        plio: bool = False,
        repeat_count: int | None = None,
        pad_dimensions: Dims = None,
        pad_value: int = 0,
    ) -> ObjectFifo:
        (forwarded,) = self.split(
            [0],
            tile,
            depths=[depth],
            obj_types=[obj_type],
            names=[name or f"{self.name}_fwd"],
            dims_to_stream=[dims_to_stream],
            dims_from_stream=[dims_from_stream],
            plio=plio,
            repeat_counts=[repeat_count],
            pad_dimensions=[pad_dimensions],
            pad_value=[pad_value],
        )
        return forwarded

    @any_version
    def _branch(
        self,
        offsets: Sequence[int],
        tile: Tile | None = AnyMemTile,
        depths: PerBranch = None,
        obj_types: PerBranch = None,
        names: PerBranch = None,
        dims_to_stream: PerBranch = None,
        dims_from_stream: PerBranch = None,
        plio: bool = False,
        repeat_counts: PerBranch = None,
        pad_dimensions: PerBranch = None,
        pad_value: PerBranch = None,
    ) -> list[ObjectFifo]:
        offsets = listed_as(offsets, "The offsets")

        def of(option: PerBranch, at: int, default: Any = None) -> Any:
            values = listed_as(option, "An option of a split or join") or [None] * len(offsets)
            if len(values) != len(offsets):
                raise misuse(f"{values} needs one entry for each of the {len(offsets)} offsets.")
            return default if values[at] is None else values[at]

        kind = "join" if self.is_producer else "split"
        fifos = [
            ObjectFifo(
                of(obj_types, at, self.obj_type),
                of(depths, at, self.depth),
                of(names, at, f"{self.name}_{kind}{at}"),
                of(dims_to_stream, at),
                of(dims_from_stream, at),
                plio,
                of(pad_dimensions, at),
                pad_value=of(pad_value, at, 0),
                repeat_count=of(repeat_counts, at),
            )
            for at in range(len(offsets))
        ]
        if self.is_producer:
            ObjectFifoLink([fifo.cons() for fifo in fifos], self, tile, src_offsets=offsets)
        else:
            ObjectFifoLink(self, [fifo.prod() for fifo in fifos], tile, dst_offsets=offsets)
        return fifos
