"""ObjectFifo and its handles."""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from tileviz.findings import here
from tileviz.ir.handles import Port
from tileviz.ir.nodes import Role
from tileviz.iron.faults import Partial, listed_as, misuse, refuse_options
from tileviz.iron.language.buffers import initial_bytes
from tileviz.iron.language.devices import AnyMemTile, Tile, pin_of
from tileviz.iron.language.links import ObjectFifoEndpoint, ObjectFifoLink, RuntimeEndpoint
from tileviz.iron.language.renamed import old_keywords
from tileviz.iron.language.scope import scope
from tileviz.iron.language.transfers import Task, queue_transfer
from tileviz.iron.language.types import Typed
from tileviz.iron.language.values import Memory

__all__ = ["ObjectFifo", "ObjectFifoHandle"]

Dims = Sequence[Sequence[int]] | None
PerBranch = Sequence[Any] | None

_MOST_ITERATIONS = 256
_numbers, _unnamed = itertools.count(), itertools.count()


def _require_depth(depth: Any, owner: str) -> int:
    if not isinstance(depth, Integral) or depth < 1:
        raise misuse(f"{owner} needs a depth of 1 or more, not {depth!r}.")
    return int(depth)


class ObjectFifo(Typed, Partial):
    @old_keywords
    def __init__(
        self,
        obj_type: Any,
        depth: int | None = 2,
        name: str | None = None,
        dims_to_stream: Dims = None,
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
        to_stream: Any = None,
        from_stream_per_cons: Any = None,
    ) -> None:
        super().__init__(obj_type)
        refuse_options(plio=plio, aie_stream=aie_stream)
        refuse_options(to_stream=to_stream, from_stream_per_cons=from_stream_per_cons)
        if depth is not None:
            _require_depth(depth, "A fifo")
        self.number, self.source = next(_numbers), here()
        self.name, self.depth = name or f"of{next(_unnamed)}", depth
        self.dims_to_stream = dims_to_stream
        self.dims_from_stream_per_cons = dims_from_stream_per_cons
        self.pad_dimensions, self.pad_value = pad_dimensions, pad_value
        self.repeat_count, self.via_dma, self.home = repeat_count, via_DMA, pin_of(delegate_tile)
        objects = () if init_values is None else init_values
        self.initial = b"".join(initial_bytes(values, self) for values in objects)
        self.received = Typed(consumer_obj_type) if consumer_obj_type else self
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
        """Always the same handle, so only the first call sets its depth."""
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
        """A new consumer each time."""
        dims = dims_from_stream or self.dims_from_stream_per_cons
        self.consumers.append(ObjectFifoHandle(self, False, depth, dims, channel, tile))
        return self.consumers[-1]

    def __repr__(self) -> str:
        return f"<ObjectFifo {self.name!r} of {self.type}>"


class ObjectFifoHandle(Typed, Partial):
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
        """The new fifos that feed this one."""
        if not self.is_producer:
            raise misuse(f"Join into the producer: {self.name}.prod().join(...).")
        return self._branch(*args, **options)

    def split(self, *args: Any, **options: Any) -> list[ObjectFifo]:
        """The new fifos that this one feeds."""
        if self.is_producer:
            raise misuse(f"Split or forward a consumer: {self.name}.cons().split(...).")
        return self._branch(*args, **options)

    @old_keywords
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

    @old_keywords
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
