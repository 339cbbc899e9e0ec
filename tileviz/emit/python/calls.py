"""The builder calls that make a design, in an order that keeps the order of its parts.

A part is written with the builder's shorthand (`input`, `map`, `split`, ...) if the fifos that it
writes are those that the shorthand would make. Each call is also made on a builder, so that
`update` can set at the end whatever no call states.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from tileviz.design import Buffer, Builder, Design, End, Fifo, Link, Tensor, Worker
from tileviz.design.builder import FifoEnd, FifoHandle, Handle, RemoteFifo
from tileviz.design.inference import collected_type, default_chunk
from tileviz.design.model import Attachment, Element, Node
from tileviz.emit.python.bodies import (
    PrintedFunction,
    is_stock,
    is_traceable,
    one_pass,
    per_object,
)
from tileviz.findings import DesignError
from tileviz.ir import nodes as n
from tileviz.ir.mlir import is_uniform
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.kernels import STOCK, Kernel
from tileviz.layout import DTYPES, ArrayType

_FIFO_OPTIONS = ("repeat", "iterations", "via_dma", "home")


class BuilderCall(NamedTuple):
    method: str
    args: tuple[Any, ...]
    options: dict[str, Any]
    result: Any


def builder_calls(design: Design) -> list[BuilderCall]:
    """Return the calls that make a design, without its sequence if that cannot be traced."""
    # The shorthand infers types, which a design that was edited afterwards may contradict.
    with suppress(DesignError):
        calls = _Rebuilder(design, shorthand=True).rebuild()
        if not any("type" in call.options for call in calls):
            return calls
    return _Rebuilder(design, shorthand=False).rebuild()


class _Rebuilder(Builder):
    def __init__(self, goal: Design, *, shorthand: bool) -> None:
        super().__init__(goal.target, name=goal.name)
        self.goal, self.shorthand = goal, shorthand
        self.calls: list[BuilderCall] = []

    def rebuild(self) -> list[BuilderCall]:
        goal = self.goal
        for buffer in goal.buffers:
            options = {"name": buffer.name, "initial": _initial(buffer), "tile": buffer.tile}
            self._call("buffer", *_spelled(buffer.type), **options)
        for barrier in goal.barriers:
            options = {"initial": barrier.initial, "tile": barrier.tile}
            self._call(barrier.kind, barrier.name, **options if barrier.is_semaphore else {})
        while self._next_nodes() or self._unmade("fifos"):
            ready = next(filter(self._is_ready, self._next_nodes()), None)
            if not ready and (fifos := self._unmade("fifos")):
                self._declare_fifo(fifos[0])
            else:
                self._declare_node(ready or self._next_nodes()[0])
        self._declare_kernels(len(goal.kernels))
        if goal.sequence and is_traceable(goal, goal.sequence):
            arguments = map(self._host_argument, filter(None, goal.arguments(goal.sequence)))
            with suppress(DesignError):  # it is then written as data
                self._call("sequence", PrintedFunction(goal.sequence.program), *arguments)
        for made, part in zip(self._design.elements, goal.elements, strict=True):
            if changes := {k: v for k, v in asdict(part).items() if getattr(made, k) != v}:
                self._call("update", part.name, **changes)
        return self.calls

    def _call(self, method: str, /, *args: Any, **options: Any) -> None:
        result = getattr(self, method)(*args, **options)
        self.calls.append(BuilderCall(method, args, options, result))

    def _unmade(self, field: str) -> Any:
        return getattr(self.goal, field)[len(getattr(self._design, field)) :]

    def _next_nodes(self) -> list[Node]:
        return [
            node for field in ("tensors", "workers", "links") for node in self._unmade(field)[:1]
        ]

    def _is_ready(self, node: Node) -> bool:
        """Return whether a node is the next consumer of its inputs, and can have its outputs."""
        goal, made = self.goal, self._design.by_name
        if isinstance(node, Tensor) and not self._is_streamed(node):
            return True
        if isinstance(node, Worker) and not all(name in made for name in node.uses):
            return False
        for fifo, _ in goal.inputs(node.name):
            partial = made.get(fifo.name)
            if not isinstance(partial, Fifo):
                return False
            waiting = (e for e in fifo.consumers if e not in partial.consumers)
            if next(waiting, End(None)).node != node.name:
                return False
            if isinstance(node, Tensor) and node.inferred and not self._infers(node, fifo):
                return False
        return self._makes_outputs(node) or all(f.name in made for f, _ in goal.outputs(node.name))

    def _is_streamed(self, tensor: Tensor) -> bool:
        """Return whether `input` or `output` makes a tensor, and not `tensor`."""
        match tensor.role, self.goal.inputs(tensor.name), self.goal.outputs(tensor.name):
            case "input", [], [(fifo, _)]:
                return not self.goal.sequence or fifo.inferred
            case "output", [_], []:
                return not self.goal.sequence or tensor.inferred
        return False

    def _infers(self, tensor: Tensor, fifo: Fifo) -> bool:
        return collected_type(self._design, fifo) == tensor.type

    def _makes_outputs(self, node: Node) -> bool:
        """Return whether a node's outputs are the next fifos, just as its shorthand makes them."""
        outputs = self.goal.outputs(node.name)
        names, repeat, end_options = [f"{node.name}_out"], 1, tuple[str, ...]()
        match node:
            case Tensor():
                names, end_options = [f"{node.name}_in"], ("layout", "tile")
            case Worker() if not (is_traceable(self.goal, node) and per_object(node.program)):
                return False
            case Worker() if node.role != "compute":
                return False
            case Link() if node.offsets or node.on_core or not self.goal.inputs(node.name):
                return False
            case Link(kind="split"):
                names = [f"{node.name}_out{at}" for at in range(len(outputs))]
            case Link(kind="forward") if outputs:
                repeat, end_options = outputs[0][0].repeat, ("layout",)
        fifos = tuple(fifo for fifo, _ in outputs)
        if not (self.shorthand and fifos and fifos == self._unmade("fifos")[: len(names)]):
            return False
        for (fifo, end), name in zip(outputs, names, strict=False):
            start = End(node.name, end.port, **{key: getattr(end, key) for key in end_options})
            name = fresh_name(name, self._design.by_name)
            usual = Fifo(name, fifo.type, start, fifo.consumers, fifos[0].depth, repeat=repeat)
            if replace(usual, inferred=fifo.inferred) != fifo:
                return False
        return True

    def _declare_fifo(self, fifo: Fifo) -> None:
        usual_depth = len(fifo.initial) // fifo.type.nbytes or 2
        depth = None if fifo.depth == usual_depth else fifo.depth
        options = {"name": fifo.name, "depth": depth, "initial": _initial(fifo)}
        options |= {name: getattr(fifo, name) for name in _FIFO_OPTIONS}
        self._call("fifo", *_spelled(fifo.type), **options)

    def _declare_node(self, node: Node) -> None:
        match node:
            case Tensor() if not self._is_streamed(node):
                shards = tuple(map(len, node.mapping.edges)) if node.mapping else None
                options: dict[str, Any] = {"shards": shards, "row_major": node.row_major}
                options |= {"scratch": node.role == "scratch" and not node.initial}
                options |= {"initial": _initial(node), "padding": node.padding}
                self._call("tensor", node.name, *_spelled(node.type), **options)
            case Tensor(role="input"):
                self._declare_input(node)
            case Tensor():
                ((fifo, end),) = self.goal.inputs(node.name)
                is_inferred = node.inferred and self._infers(node, fifo)
                shape = () if is_inferred else _spelled(node.type)[:1]
                self._call("output", node.name, self._connection(fifo, end), *shape)
            case Worker():
                self._declare_worker(node)
            case Link():
                self._declare_link(node)

    def _declare_input(self, tensor: Tensor) -> None:
        ((fifo, end),) = self.goal.outputs(tensor.name)
        options: dict[str, Any] = {"into": self._connection(fifo, end)}
        if self._makes_outputs(tensor):
            chunk = None if fifo.inferred and self._has_default_chunk(tensor) else fifo.type
            options = {"chunk": chunk and _spelled(chunk)[0], "pattern": end.layout}
            options |= {"depth": fifo.depth, "tile": end.tile}
        self._call("input", tensor.name, *_spelled(tensor.type), **options)

    def _has_default_chunk(self, tensor: Tensor) -> bool:
        ((fifo, end),) = self.goal.outputs(tensor.name)
        if end.layout:
            return fifo.type == default_chunk(ArrayType(end.layout.sizes, tensor.type.dtype))
        # A split resizes the objects of an input that left their size open.
        first = self.goal.by_name.get(fifo.consumers[0].node or "") if fifo.consumers else None
        branches = len(self.goal.outputs(first.name)) if isinstance(first, Link) else 1
        return fifo.type == default_chunk(tensor.type, branches or 1)

    def _declare_worker(self, worker: Worker) -> None:
        goal, usual = self.goal, numbered_name("w", self._design.by_name)
        options: dict[str, Any] = {"tile": worker.tile, "stack": worker.stack}
        options |= {"vectorize": worker.vectorize, "launch": worker.launch}
        options["name"] = None if worker.name == usual else worker.name
        if not is_traceable(goal, worker):
            idle = PrintedFunction(n.Program("idle", (), ()))
            self._call("worker", idle, forever=False, **options)
            return
        ports, parts = goal.ports(worker), enumerate(filter(None, goal.arguments(worker)))
        args = [self._side(*ports[at]) if at in ports else self._used(p) for at, p in parts]
        tensors = [name for name in worker.uses if isinstance(goal.by_name[name], Tensor)]
        repeats = worker.role == "compute" and not tensors
        if self.shorthand and repeats and (each := per_object(worker.program)):
            # `map` would deepen a fifo that is given whole and has no room beyond the window.
            is_deep = all(fifo.depth > each.window for fifo, _ in goal.inputs(worker.name))
            *inputs, into = map(_shortened, args) if is_deep or each.window == 1 else args
            output = self._map_output(worker) if self._makes_outputs(worker) else {"into": into}
            function = self._stock_kernel(each.function) or PrintedFunction(each.function)
            self._call("map", function, *inputs, window=each.window, **output, **options)
        else:
            program, forever = one_pass(worker.program)
            options |= {"forever": None if forever == repeats else forever, "role": worker.role}
            self._call("worker", PrintedFunction(program), *args, **options, noc=worker.noc)
        self.update(worker.name, program=worker.program)  # as the printed function will trace
        for tensor in tensors:
            self._set_role(tensor)

    def _map_output(self, worker: Worker) -> dict[str, Any]:
        """Return the options of `map` that say how its output differs from its first input."""
        ((fifo, _),) = self.goal.outputs(worker.name)
        shape, dtype = _spelled(fifo.type)
        options = {"shape": shape, "dtype": dtype, "depth": fifo.depth}
        for source, end in self.goal.inputs(worker.name)[:1]:
            first = source.type_at(end)
            if first.dtype == dtype:
                del options["dtype"]
            if first.shape == fifo.type.shape and (fifo.inferred or first.dtype != dtype):
                del options["shape"]
        return options

    def _stock_kernel(self, function: n.Program) -> Kernel | None:
        """Return the stock kernel that a function only calls, after declaring those before it."""
        names = tuple(param.name for param in function.params)
        match function.body:
            case (n.Call(function.name, args, None),) if args == tuple(map(n.Ref, names)):
                for at, kernel in enumerate(self.goal.kernels):
                    is_called = kernel.name == kernel.stock == function.name and is_stock(kernel)
                    if is_called and names == STOCK[kernel.name].arguments:
                        self._declare_kernels(at)
                        return kernel
        return None

    def _declare_kernels(self, count: int) -> None:
        for kernel in self.goal.kernels[len(self._design.kernels) : count]:
            name = kernel.name if is_stock(kernel) and kernel.name != kernel.stock else None
            self._call("kernel", kernel, name=name)

    def _declare_link(self, link: Link) -> None:
        inputs, outputs = self.goal.inputs(link.name), self.goal.outputs(link.name)
        usual = fresh_name(link.kind, self._design.by_name)
        options: dict[str, Any] = {"name": None if link.name == usual else link.name}
        options |= {"tile": link.tile, "launch": link.launch}
        sources = self._connections(inputs)
        if not self._makes_outputs(link):
            options |= {"offsets": link.offsets and list(link.offsets), "on_core": link.on_core}
            self._call("link", link.kind, sources, self._connections(outputs), **options)
            return
        fifo, end = outputs[0]
        options["depth"] = fifo.depth
        if link.kind == "split":
            sizes = [branch.type.size for branch, _ in outputs]
            self._call("split", sources[0], len(sizes) if fifo.inferred else sizes, **options)
        elif link.kind == "join":
            self._call("join", sources, **options)
        else:
            options |= {"layout": end.layout, "repeat": fifo.repeat}
            shape = None if fifo.inferred else _spelled(fifo.type)[0]
            self._call("forward", sources[0], shape=shape, **options)

    def _host_argument(self, part: Element) -> FifoEnd | Handle:
        if isinstance(part, Fifo) and len(ends := [*filter(self.goal.is_host, part.ends)]) == 1:
            return self._connection(part, *ends)
        return self._handle(part)

    def _used(self, part: Element) -> Handle:
        return (RemoteFifo if isinstance(part, Fifo) else Handle)(part.name, self)

    def _handle(self, part: Element) -> Handle:
        return (FifoHandle if isinstance(part, Fifo) else Handle)(part.name, self)

    def _side(self, fifo: Fifo, end: End) -> FifoEnd:
        role: Any = "writer" if end is fifo.producer else "reader"
        return FifoEnd(FifoHandle(fifo.name, self), role, replace(end, node=None, port=0))

    def _connection(self, fifo: Fifo, end: End) -> FifoEnd | Handle:
        return _shortened(self._side(fifo, end))

    def _connections(self, attachments: Sequence[Attachment]) -> list[FifoEnd | Handle]:
        return [self._connection(*attachment) for attachment in attachments]


def _shortened(part: FifoEnd | Handle) -> FifoEnd | Handle:
    """Return the fifo itself in place of an end that has no options."""
    return part.fifo if isinstance(part, FifoEnd) and part.end == End(None) else part


def _spelled(type: ArrayType) -> tuple[object, str]:
    return type.shape[0] if len(type.shape) == 1 else type.shape, type.dtype


def _initial(part: Fifo | Buffer | Tensor) -> object:
    """Return the initial values as numbers, or None unless they are whole objects."""
    if not part.initial or len(part.initial) % part.type.nbytes or part.type.dtype == "bfp16":
        return None
    values = np.frombuffer(part.initial, DTYPES[part.type.dtype]).reshape(-1, *part.type.shape)
    if not isinstance(part, Fifo) and is_uniform(values):
        return values.reshape(-1)[0, ...]
    return values[0] if len(values) == 1 else values
