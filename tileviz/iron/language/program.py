"""Program, which turns a device, a Runtime and Workers into a Design."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.design import Design, model
from tileviz.design.announce import announce
from tileviz.design.bodies import adopt
from tileviz.design.edits import P, checked
from tileviz.design.structure import check_structure
from tileviz.findings import DesignError, errors, here
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.ir.tracer import Traced
from tileviz.ir.walk import statements
from tileviz.iron.cascades import Flow, with_cascades
from tileviz.iron.costs import with_estimates
from tileviz.iron.errors import Partial, listed_as, misuse, tell, unsupported
from tileviz.iron.language.buffers import Buffer, GlobalBuffer, WorkerRuntimeBarrier
from tileviz.iron.language.dataflow import (
    Dims,
    ObjectFifo,
    ObjectFifoEndpoint,
    ObjectFifoHandle,
    ObjectFifoLink,
    RuntimeData,
    RuntimeEndpoint,
)
from tileviz.iron.language.devices import (
    Device,
    bench,
    building_for,
    is_core,
    pin_of,
    require_device,
)
from tileviz.iron.language.external import linking
from tileviz.iron.language.runtime import Runtime, Traceable
from tileviz.iron.language.workers import Worker
from tileviz.kernels import Kernel
from tileviz.layout import ArrayType, Pattern

__all__ = ["Program", "SequentialPlacer"]


class Setting(NamedTuple):
    """What a Program knows beyond its parts."""

    name: str
    target: str
    has_placer: bool  # so it was written before April 2026
    is_jit: bool  # so it is called with tensors of the declared sizes


def assemble(setting: Setting, runtime: Runtime, workers: Sequence[Worker]) -> model.Design:
    parts = _Assembly(setting, runtime, workers)
    design = model.Design(
        setting.name,
        setting.target,
        tensors=parts.tensors(),
        workers=tuple(map(parts.worker, workers)),
        links=tuple(map(parts.link, parts.links)),
        fifos=tuple(map(parts.fifo, parts.fifos)),
        buffers=tuple(map(parts.buffer, parts.buffers)),
        barriers=tuple(model.Barrier(parts.names[b], b.source) for b in parts.barriers),
        kernels=parts.kernels,
        sequence=parts.sequence(),
    )
    return with_cascades(with_estimates(design), parts.flows())


class _HostEnd(NamedTuple):
    direction: str
    fifo: ObjectFifo
    tensor: str


class _Assembly:
    def __init__(self, setting: Setting, runtime: Runtime, workers: Sequence[Worker]) -> None:
        self.setting, self.runtime, self.kernels = setting, runtime, tuple[Kernel, ...]()
        self.bodies = {worker: worker.traced() for worker in workers}
        used = [part for _, body in self.bodies.values() for part in body.parts]
        self.program, self.host = runtime.traced(_waits_at_once(setting, used))
        used += self.host.parts
        self.fifos = connected([*used, *runtime.fifos])
        ends = [handle.endpoint for fifo in self.fifos for handle in handles_of(fifo)]
        others = (end for end in ends if not isinstance(end, Worker | RuntimeEndpoint))
        self.links = in_order(others, ObjectFifoEndpoint)
        self.buffers = in_order(used, Buffer)
        self.barriers = in_order(used, WorkerRuntimeBarrier)
        self.names = self._names(workers)
        bound = dict(zip((p.name for p in self.program.params), self.host.parts, strict=True))
        self.transfers = [
            _HostEnd(step.direction, bound[step.channel], self.names[bound[step.tensor]])
            for step in statements(self.program.body)
            if isinstance(step, n.Transfer)
        ]

    def _names(self, workers: Sequence[Worker]) -> dict[Any, str]:
        """Return a unique name for each part. Fifos keep theirs, as they differ in IRON too."""
        names: dict[Any, str] = {fifo: fifo.name for fifo in self.fifos}
        taken = set(names.values())
        wishes: dict[Any, str] = {tensor.name: tensor.name for tensor in self.runtime.tensors}
        wishes |= {part: part.name for part in (*self.buffers, *self.barriers, *workers)}
        wishes |= {link: link.kind for link in self.links}
        counts = Counter(wishes.values())
        for part, wish in wishes.items():
            choose = numbered_name if counts[wish] > 1 else fresh_name
            names[part] = choose(wish, taken)
            taken.add(names[part])
        return names

    def tensors(self) -> tuple[model.Tensor, ...]:
        first = {transfer.tensor: transfer.direction for transfer in reversed(self.transfers)}
        made: dict[str, model.Tensor] = {}
        for tensor in self.runtime.tensors:
            name = self.names[tensor.name]
            role: Any = "input" if first.get(name) == "fill" else "output"
            if name not in made:
                made[name] = model.Tensor(name, self._type(tensor), role, source=tensor.source)
            elif made[name].type.itemsize != tensor.type.itemsize:
                raise unsupported("one tensor passed twice with different element types")
        return tuple(made.values())

    def _type(self, tensor: RuntimeData) -> ArrayType:
        if self.setting.is_jit or tensor.true_type == tensor.type:
            return tensor.type
        message = f"'{tensor.name}' is declared as {tensor.type}, but its pattern is over"
        tell(f"{message} {tensor.true_type}. The host must pass that much.", at=tensor.source)
        return tensor.true_type

    def sequence(self) -> model.Sequence:
        uses = tuple(self.names[part] for part in self.host.parts)
        return model.Sequence(self.program, uses, source=self.runtime.source)

    def worker(self, worker: Worker) -> model.Worker:
        program, body = self.bodies[worker]
        program, self.kernels = adopt(Traced(program, body.kernels), self.kernels)
        uses = tuple(self.names[p] for p in body.parts if not isinstance(p, ObjectFifoHandle))
        options = {"uses": uses, "tile": worker.pin, "stack": worker.stack_size}
        options["dynamic_lowering"] = worker.dynamic_lowering
        return _made(model.Worker, worker, name=self.names[worker], program=program, **options)

    def flows(self) -> list[Flow]:
        flows = [flow for worker in self.bodies for flow in worker.cascades]
        for flow in flows:
            if flow.dst not in self.bodies:
                raise misuse("This cascade ends at a Worker that is never started.", at=flow.source)
        return [Flow(self.names[flow.src], self.names[flow.dst], flow.source) for flow in flows]

    def link(self, link: ObjectFifoEndpoint) -> model.Link:
        offsets = () if link.kind == "forward" else link.offsets
        options = {"offsets": offsets or None, "tile": link.pin, "on_core": is_core(link.tile)}
        return _made(model.Link, link, name=self.names[link], kind=link.kind, **options)

    def buffer(self, buffer: Buffer) -> model.Buffer:
        users = [worker for worker in self.bodies if buffer in worker.buffers]
        if len(users) > 1 and buffer.tile is None:
            message = f"Two workers share '{buffer.name}'. Say where it lives, with tile=."
            raise misuse(message, at=users[1].source)
        options = {"type": buffer.held.type, "initial": buffer.initial, "tile": pin_of(buffer.tile)}
        return _made(model.Buffer, buffer, name=self.names[buffer], **options)

    def fifo(self, fifo: ObjectFifo) -> model.Fifo:
        # Locks change nothing for a worker that only feeds itself.
        if fifo.lockless and len({handle.endpoint for handle in handles_of(fifo)}) > 1:
            raise unsupported("disable_synchronization= between two tiles", at=fifo.source)
        depth = fifo.producer.depth if fifo.producer else fifo.depth or 1
        consumers: list[model.End] = []
        for handle in fifo.consumers:
            end = self._end(handle, depth)
            # Every drain may ask for a handle of its own, and they are all one consumer.
            if not (isinstance(handle.endpoint, RuntimeEndpoint) and end in consumers):
                consumers.append(end)
        return _made(
            model.Fifo,
            fifo,
            name=fifo.name,
            type=fifo.type,
            producer=fifo.producer and self._end(fifo.producer, depth),
            consumers=tuple(consumers),
            depth=depth,
            initial=fifo.initial,
            repeat=fifo.repeat_count or 1,
            iterations=fifo.iter_count,
            via_dma=bool(fifo.via_dma),
            home=fifo.home,
        )

    def _end(self, handle: ObjectFifoHandle, depth: int) -> model.End:
        fifo = handle.fifo
        end = replace(
            self._attachment(handle),
            depth=None if handle.depth == depth else handle.depth,
            channel=handle.channel,
        )
        if handle.is_producer:
            padding: Any = tuple(map(tuple, fifo.pad_dimensions or ()))
            layout = _pattern(fifo.dims_to_stream)
            return replace(end, layout=layout, padding=padding, pad_value=fifo.pad_value)
        shape = None if fifo.received.shape == fifo.shape else fifo.received.shape
        return replace(end, layout=_pattern(handle.dims_from_stream), shape=shape)

    def _attachment(self, handle: ObjectFifoHandle) -> model.End:
        match handle.endpoint:
            case Worker() as worker if worker in self.bodies:
                _, body = self.bodies[worker]
                return model.End(self.names[worker], list(body.parts).index(handle))
            case Worker() as worker:
                message = f"This Worker uses '{handle.name}', but it is never started."
                raise misuse(message, at=worker.source)
            case RuntimeEndpoint() as host:
                direction = "fill" if handle.is_producer else "drain"
                own = (t for t in self.transfers if t.fifo is handle.fifo)
                tensor = next((t.tensor for t in own if t.direction == direction), None)
                return model.End(tensor, tile=host.pin)
            case ObjectFifoLink() as link:
                side = link.outputs if handle.is_producer else link.inputs
                return model.End(self.names[link], side.index(handle))
            case ObjectFifoEndpoint() as table:
                return model.End(self.names[table])
        raise misuse(
            f"This .{handle.handle_type}() of '{handle.name}' is never used. Give it to a Worker, "
            "a link or the runtime; every call of .cons() makes another consumer.",
            at=handle.source,
        )


def _waits_at_once(setting: Setting, used: Iterable[Any]) -> bool | None:
    """Return whether `wait=True` blocks, or None if unknown. It did until GlobalBuffer's end."""
    buffers = [part for part in used if isinstance(part, Buffer)]
    if buffers:
        return any(isinstance(buffer, GlobalBuffer) for buffer in buffers)
    return None if setting.has_placer else False


def _made(kind: Callable[..., P], origin: Any, /, **fields: Any) -> P:
    """Return a checked part of the design. A bad value is blamed on the line that gave it."""
    try:
        return checked(kind(**fields, source=origin.source))
    except DesignError as refusal:
        raise misuse(refusal.findings[0].message, at=origin.source) from None


def _pattern(dims: Dims) -> Pattern | None:
    return Pattern(tuple(d[0] for d in dims), tuple(d[1] for d in dims)) if dims else None


def handles_of(fifo: ObjectFifo) -> list[ObjectFifoHandle]:
    return [fifo.producer, *fifo.consumers] if fifo.producer else fifo.consumers


def connected(parts: Iterable[Any]) -> list[ObjectFifo]:
    """Return the fifos among `parts`, and all that links join to them."""
    waiting = [part.fifo if isinstance(part, ObjectFifoHandle) else part for part in parts]
    found: set[ObjectFifo] = set()
    while waiting:
        if isinstance(fifo := waiting.pop(), ObjectFifo) and fifo not in found:
            found.add(fifo)
            for link in (handle.endpoint for handle in handles_of(fifo)):
                if isinstance(link, ObjectFifoLink):
                    waiting += [handle.fifo for handle in (*link.inputs, *link.outputs)]
    return in_order(found, ObjectFifo)


def in_order(parts: Iterable[Any], kind: type[Any]) -> list[Any]:
    """Return the parts of one kind, in the order that the script made them."""
    return sorted({p for p in parts if isinstance(p, kind)}, key=operator.attrgetter("number"))


class JitNames(NamedTuple):
    """What a jit function calls its design and its tensors."""

    design: str
    tensors: Sequence[str]


_names: ContextVar[JitNames | None] = ContextVar("names", default=None)


@contextmanager
def named(names: JitNames) -> Iterator[None]:
    token = _names.set(names)
    try:
        yield
    finally:
        _names.reset(token)


class SequentialPlacer:
    """tileviz places every design with its own placer."""

    def __init__(self, cores_per_col: int | None = None) -> None:
        self.cores_per_col = cores_per_col


class Module(Partial):
    """A resolved Program. Printing it gives MLIR."""

    def __init__(self, design: Design, device_name: str) -> None:
        self.design, self._device_name = design, device_name
        self.operation = SimpleNamespace(verify=lambda: not errors(check_structure(design)))

    def __str__(self) -> str:
        from tileviz.targets.npu.export import mlir

        return mlir.as_written(self.design, self._device_name)

    def __repr__(self) -> str:
        return f"<IRON module of {self.design!r}>"


class Program(Traceable):
    def __init__(
        self, device: Device, rt: Runtime, workers: Sequence[Worker] | None = None
    ) -> None:
        if not isinstance(rt, Runtime):
            raise misuse(f"A Program needs a Runtime after its device, not {rt!r}.")
        self._device, self._runtime = require_device(device), rt
        self._workers = listed_as(workers, "A Program's workers", Worker)

    def resolve_program(self, placer: Any = None, device_name: str = "main") -> Module:
        if not isinstance(placer, SequentialPlacer | str | None):
            raise unsupported("a placer of your own", "Pin tiles with tile=Tile(column, row).")
        runtime, has_placer = self._runtime, isinstance(placer, SequentialPlacer)
        if has_placer:
            runtime.strict = False  # the rule is younger than most scripts that have a placer
        names = _names.get() or JitNames(Path(here().file or "design").stem, ())
        for tensor, name in zip(runtime.tensors, names.tensors, strict=False):
            tensor.name = name
        workers = list(dict.fromkeys([*runtime.workers, *self._workers]))
        setting = Setting(
            names.design, bench.target_of(self._device), has_placer, bool(_names.get())
        )
        with building_for(self._device), linking():
            design = assemble(setting, runtime, workers)
        return Module(announce(design), device_name)
