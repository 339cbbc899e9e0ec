"""Writes the `aie` dialect of MLIR as IRON prints it: tiles, fifos, kernels, cores, sequence."""

import base64
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tileviz.design import Barrier, Buffer, Design, End, Fifo, Link, Tensor
from tileviz.design.links import link_pool
from tileviz.design.model import ANYWHERE, Pin
from tileviz.ir import nodes as n
from tileviz.ir.instruction_selection import (
    ArithOp,
    Load,
    Operand,
    Variable,
    leaving,
    load,
    select,
)
from tileviz.ir.mlir import (
    MlirRegion,
    SsaValue,
    attributes,
    constant,
    dense,
    element_type,
    i32,
    memref,
    string,
    symbol,
)
from tileviz.ir.nodes import Const
from tileviz.ir.python_source import Names
from tileviz.ir.types import Scope
from tileviz.ir.verify import verify
from tileviz.ir.walk import statements
from tileviz.layout import ArrayType
from tileviz.machine import TileKind
from tileviz.machine.graph_rules import kind_at
from tileviz.targets.npu.chip import TILE_TYPES, WORD, home_kind
from tileviz.targets.npu.export.calls import KernelSymbol, view_of
from tileviz.targets.npu.export.host import DIMENSIONS, Close, DmaTask, SetBarrier, WriteParameter
from tileviz.targets.npu.export.lowering import (
    Dimensions,
    Lowered,
    LoweredWorker,
    lower,
    lower_launches,
    objects,
)
from tileviz.targets.npu.export.vector_cpp import prelude

_TILE_NAMES = {"core": "logical_core", "memory": "logical_mem", "interface": "logical_shim_noc"}

_FOREVER = 2**63 - 1


def write(design: Design, *, pin: bool = True) -> str:
    launches = lower_launches(design, pin=pin)
    if not design.launches:
        return _module({"main": launches[design.name]})
    names, notes = Names(()), ["Run these devices in order. Each takes the tensors named here."]
    devices = {names(name): lowered for name, lowered in launches.items()}
    for name, lowered in devices.items():
        notes.append(f"  {name}: {', '.join(repr(t.name) for t in lowered.design.tensors)}")
    return _comment(notes) + _module(devices)


def as_written(design: Design, device_name: str) -> str:
    """Return what IRON prints for a program: its own pins, and nothing changed for a release."""
    return _module({device_name: lower(design, pin=False, for_release=False)})


def _module(devices: Mapping[str, Lowered]) -> str:
    top = MlirRegion()
    module = MlirRegion(top)
    for device_name, lowered in devices.items():
        name = "" if device_name == "main" else f" {symbol(device_name)}"
        device = _Device(lowered, MlirRegion(module)).write()
        module.enclose(f"aie.device({lowered.design.target}){name}", device)
    top.enclose("module", module)
    tensors = {t.name: t for lowered in devices.values() for t in lowered.design.tensors}
    notes = [note for tensor in tensors.values() for note in _tensor_notes(tensor)]
    sources = {file: text for each in devices.values() for file, text in each.sources.items()}
    files = ["", "==== kernels.h", *prelude(sources.values()).splitlines()] if sources else []
    for file, text in sources.items():
        files += ["", f"==== Compile this as {file}", '#include "kernels.h"', *text.splitlines()]
    return _comment(notes) + top.text() + _comment(files)


def _tensor_notes(tensor: Tensor) -> Iterator[str]:
    """Yield what the host must know of a tensor, and MLIR cannot say."""
    if tensor.padding:
        yield f"{tensor.name!r} is {tensor.type}, padded with zeros by {tensor.padding}."
    if tensor.initial:
        yield f"{tensor.name!r} is a constant. Its bytes, before any padding, are in base64:"
        yield from base64.encodebytes(tensor.initial).decode().splitlines()


def _comment(lines: Iterable[str]) -> str:
    return "".join(f"// {line}".rstrip() + "\n" for line in lines)


class _Device:
    def __init__(self, lowered: Lowered, region: MlirRegion) -> None:
        self.lowered, self.design, self.region = lowered, lowered.design, region
        self.tiles: dict[Hashable, SsaValue] = {}
        self.buffers: dict[str, SsaValue] = {}
        self.locks: dict[str, list[SsaValue]] = {}
        self.declared: set[Fifo | Link | str] = set()

    def write(self) -> MlirRegion:
        cores = self.lowered.cores
        # IRON reaches a fifo between two links only through one of them.
        fifos = sorted(self.design.fifos, key=lambda f: (all(map(self._link_at, f.ends)), f.name))
        for core in cores:
            self._core_tile(core)
            for buffer in _buffers(core):
                self._buffer_tile(buffer, core)
        for fifo in fifos:
            self._fifo_tiles(fifo)
        for fifo in fifos:
            self._fifo(fifo)
        for core in cores:
            for buffer in _buffers(core):
                self._buffer(buffer, core)
            for call in statements(core.program.body):
                if isinstance(call, n.Call):
                    self._routine(self.lowered.routines[call.kernel])
        for core in cores:
            self._core(core)
        for ends in self.lowered.cascades:
            tiles = (self._core_tile(next(c for c in cores if c.worker.name == n)) for n in ends)
            self.region.line(f"aie.cascade_flow({', '.join(map(str, tiles))})")
        write_sequence(self.lowered, self.locks, self.region)
        return self.region

    def _tile(self, owner: Hashable, kind: TileKind, pin: Pin) -> SsaValue:
        """Return an owner's logical tile. All that is pinned to one core shares one."""
        key = pin if kind == "core" and None not in pin else owner
        if key not in self.tiles:
            place = ", ".join("?" if part is None else str(part) for part in pin)
            operation = f"aie.logical_tile<{TILE_TYPES[kind]}>({place})"
            self.tiles[key] = self.region.define(operation, hint=_TILE_NAMES[kind])
        return self.tiles[key]

    def _core_tile(self, core: LoweredWorker) -> SsaValue:
        return self._tile(core.worker.name, "core", core.worker.tile)

    def _buffer_tile(self, buffer: Buffer, core: LoweredWorker) -> SsaValue:
        if buffer.tile == ANYWHERE:
            return self._core_tile(core)
        return self._tile(buffer.name, home_kind(buffer), buffer.tile)

    def _fifo_tiles(self, fifo: Fifo) -> list[SsaValue]:
        """Return the tile of each end, and then that of its home if it has one."""
        tiles = [
            self._tile((fifo.name, at), "interface", end.tile)
            if self.design.is_host(end)
            else self._tile(end.node, kind_at(self.design, end), self._pin(end))
            for at, end in enumerate(fifo.ends)
        ]
        return tiles + ([] if fifo.home == ANYWHERE else [self._tile(fifo.name, "core", fifo.home)])

    def _pin(self, end: End) -> Pin:
        return getattr(self.design.by_name[end.node or ""], "tile", ANYWHERE)

    def _link_at(self, end: End) -> Link | None:
        node = self.design.by_name.get(end.node or "")
        return node if isinstance(node, Link) else None

    def _is_new(self, part: Fifo | Link | str) -> bool:
        is_new = part not in self.declared
        self.declared.add(part)
        return is_new

    def _name(self, part: Fifo | Buffer) -> str:
        return symbol(self.lowered.symbols[part.name])

    def _fifo(self, fifo: Fifo) -> None:
        if not self._is_new(fifo):
            return
        _, depths, dimensions, consumer_type, initial, pad_bits = self.lowered.fifos[fifo.name]
        tiles = self._fifo_tiles(fifo)
        producer, *consumers = (
            f"{tiles[at]}{_layout('From' if at else 'To', each)}"
            for at, each in enumerate(dimensions)
        )
        ends = f"{producer}, {{{', '.join(consumers)}}}, {_depths(depths)}"
        types = [f"!aie.objectfifo<{memref(t)}>" for t in (fifo.type, consumer_type) if t]
        text = f"{self._name(fifo)}({ends}){_options(fifo, pad_bits)} : {' -> '.join(types)}"
        if values := [f"{dense(each, fifo.type.dtype)} : {memref(fifo.type)}" for each in initial]:
            text += f" = [{', '.join(values)}]"
        self.region.line(f"aie.objectfifo {text}")
        if fifo.home != ANYWHERE:
            self.region.line(f"aie.objectfifo.allocate {self._name(fifo)}({tiles[-1]})")
        for link in filter(None, map(self._link_at, fifo.ends)):
            self._link(link)

    def _link(self, link: Link) -> None:
        """Write a link, unless it has no input and so only holds a fifo's initial values."""
        inputs, outputs = self.design.inputs(link.name), self.design.outputs(link.name)
        if not inputs or not self._is_new(link):
            return
        for fifo, _ in (*inputs, *outputs):
            self._fifo(fifo)
        sources, sinks = (", ".join(self._name(f) for f, _ in side) for side in (inputs, outputs))
        offsets = [share.offset for share in link_pool(self.design, link).shares]
        both = f"{offsets} []" if link.kind == "join" else f"[] {offsets}"
        self.region.line(f"aie.objectfifo.link [{sources}] -> [{sinks}]({both})")

    def _buffer(self, buffer: Buffer, core: LoweredWorker) -> None:
        if buffer.name in self.buffers:
            return
        name, type = self.lowered.symbols[buffer.name], memref(buffer.type)
        tile = self._buffer_tile(buffer, core)
        text = f"aie.buffer({tile}){attributes(sym_name=string(name))} : {type}"
        for values in objects(buffer.initial, buffer.type):
            text += f" = {dense(values, buffer.type.dtype)}"
        self.buffers[buffer.name] = self.region.define(text, type, name)

    def _routine(self, routine: KernelSymbol) -> None:
        if not self._is_new(routine.symbol):
            return
        head = f"func.func private {symbol(routine.symbol)}"
        types = [memref(t) if t.shape else element_type(t.dtype) for t in routine.parameters]
        if routine.code is None:
            linked = attributes(link_with=string(routine.object_file))
            self.region.line(f"{head}({', '.join(types)}) attributes{linked}")
            return
        (program, scratch), region = routine.code, MlirRegion(self.region)
        values = [region.argument(type) for type in types]
        head += f"({', '.join(f'{value}: {value.type}' for value in values)})"
        for type in map(memref, scratch.values()):
            values.append(region.define(f"memref.alloca() : {type}", type, "alloca"))
        scope = verify(program, (*routine.parameters, *scratch.values()))
        names = (param.name for param in program.params)
        _BodyWriter(scope, dict(zip(names, values, strict=True)), {}, {}).block(
            program.body, region
        )
        region.line("return")
        self.region.enclose(head, region)

    def _core(self, core: LoweredWorker) -> None:
        tile, values, ports = self._core_tile(core), dict[str | int, SsaValue](), {}
        for param in core.program.params:
            match argument := core.arguments[param.name]:
                case Barrier():
                    values[param.name] = lock = self.region.define(f"aie.lock({tile})")
                    self.locks.setdefault(argument.name, []).append(lock)
                case Buffer():
                    values[param.name] = self.buffers[argument.name]
                case Fifo():
                    own = param.role == "reader" and self.lowered.fifos[argument.name].consumer_type
                    side = "Consume" if param.role == "reader" else "Produce"
                    held = memref(own or argument.type)
                    ports[param.name] = _FifoPort(self._name(argument), side, held)
        region = MlirRegion(self.region)
        _BodyWriter(core.scope, values, ports, self.lowered.routines).block(
            core.program.body, region
        )
        region.line("aie.end")
        options = attributes(
            dynamic_objfifo_lowering="true" if core.worker.dynamic_lowering else None,
            stack_size=i32(core.worker.stack),
        )
        head = f"{self.region.value('index')} = aie.core({tile})"
        self.region.enclose(head, region, options)


def _buffers(core: LoweredWorker) -> list[Buffer]:
    return [argument for argument in core.arguments.values() if isinstance(argument, Buffer)]


def _depths(depths: tuple[int, ...]) -> str:
    """Return one depth for all the ends, or a list with one for each."""
    each = [f"{depth} : i32" for depth in depths]
    return each[0] if len(set(each)) == 1 else f"[{', '.join(each)}]"


def _layout(way: str, dimensions: Dimensions) -> str:
    pairs = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dimensions)
    return f" dimensions{way}Stream [{pairs}]" if pairs else ""


def _options(fifo: Fifo, pad_bits: int) -> str:
    producer, *consumers = fifo.ends
    channels = ", ".join(str(-1 if end.channel is None else end.channel) for end in consumers)
    is_pinned = any(end.channel is not None for end in consumers)
    pads = [f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in producer.padding]
    # The DMA pads with whole words, so a narrow value is repeated to fill one.
    item = min(fifo.type.itemsize, WORD)
    word = np.full(WORD // item, pad_bits % 2 ** (8 * item), f"u{item}").view(np.int32)
    return attributes(
        cons_dma_channels=f"array<i32: {channels}>" if is_pinned else None,
        iter_count=i32(fifo.iterations),
        padDimensions=f"#aie<bd_pad_layout_array[{', '.join(pads)}]>" if pads else None,
        padValue=i32(word.item() or None),
        prod_dma_channel=i32(producer.channel),
        repeat_count=i32(fifo.repeat if fifo.repeat > 1 else None),
        via_DMA="true" if fifo.via_dma else None,
    )


def write_sequence(
    lowered: Lowered, locks: Mapping[str, Sequence[SsaValue]], device: MlirRegion
) -> None:
    region = MlirRegion(device)
    tensors = {t.name: region.argument(memref(t.stored)) for t in lowered.design.tensors}
    tasks: dict[DmaTask, SsaValue] = {}
    for step in lowered.host:
        match step:
            case DmaTask():
                tasks[step] = _start(step, lowered.symbols[step.fifo], tensors[step.tensor], region)
            case Close():
                for task in step.awaited:
                    region.line(f"aiex.dma_await_task({tasks[task]})")
                # Awaiting a task frees it too.
                for task in step.freed:
                    if not task.wait:
                        region.line(f"aiex.dma_free_task({tasks[task]})")
            case SetBarrier():
                for lock in locks.get(step.barrier, ()):
                    region.line(f"aiex.set_lock({lock}, {step.value})")
            case WriteParameter():
                value = constant(Const(step.value, "int32"), region)
                buffer = lowered.symbols[step.buffer]
                region.line(f"aiex.npu.rtp_write(@{buffer}, {step.word}, {value}) : i32")
    arguments = ", ".join(f"{tensor}: {tensor.type}" for tensor in tensors.values())
    device.enclose(f"aie.runtime_sequence({arguments})", region)


def _start(task: DmaTask, fifo: str, tensor: SsaValue, region: MlirRegion) -> SsaValue:
    """Write and start a DMA task. It repeats its descriptor for the outermost dimension."""
    missing = DIMENSIONS - len(task.pattern.sizes)
    sizes, strides = [*[1] * missing, *task.pattern.sizes], [*[0] * missing, *task.pattern.strides]
    handle, descriptor = region.value("index"), MlirRegion(region)
    descriptor.line(
        f"aie.dma_bd({tensor} : {tensor.type} offset = {task.pattern.offset} "
        f"len = {math.prod(sizes[1:])} sizes = {sizes} strides = {strides})"
    )
    descriptor.line("aie.end")
    token, repeats = "true" if task.wait else None, sizes[0] - 1
    options = attributes(issue_token=token, repeat_count=i32(repeats or None))
    region.enclose(f"{handle} = aiex.dma_configure_task_for @{fifo}", descriptor, options)
    region.line(f"aiex.dma_start_task({handle})")
    return handle


class _FifoPort(NamedTuple):
    fifo: str
    side: str
    object: str


class _BodyWriter:
    """`values` starts with the buffers and locks, by parameter, and gains each variable."""

    def __init__(
        self,
        scope: Scope,
        values: dict[str | int, SsaValue],
        ports: Mapping[str, _FifoPort],
        routines: Mapping[str, KernelSymbol],
    ) -> None:
        self.scope, self.values, self.ports, self.routines = scope, values, ports, routines

    def block(self, block: n.Block, region: MlirRegion) -> MlirRegion:
        for statement in block:
            self._statement(statement, region)
        return region

    def _statement(self, s: n.Stmt, region: MlirRegion) -> None:
        match s:
            case n.Let():
                self.values[s.var] = self._value(select(s.value, self.scope), region)
            case n.Store():
                target = load(s.target, self.scope)
                value = self._value(leaving(s.value, target.dtype, self.scope), region)
                region.line(f"memref.store {value}, {self._address(target, region)}")
            case n.Call():
                declared = zip(s.args, self.routines[s.kernel].parameters, strict=True)
                args = [self._argument(arg, type, region) for arg, type in declared]
                values, types = ", ".join(map(str, args)), ", ".join(arg.type for arg in args)
                region.line(f"func.call {symbol(s.kernel)}({values}) : ({types}) -> ()")
            case n.Forever():
                self._statement(n.For(-1, n.Const(0), n.Const(_FOREVER), 1, s.body), region)
            case n.For():
                bounds = (s.start, s.stop, n.Const(s.step))
                start, stop, step = (self._value(select(b, self.scope), region) for b in bounds)
                inner = MlirRegion(region)
                self.values[s.var] = index = inner.argument("index")
                head = f"scf.for {index} = {start} to {stop} step {step}"
                region.enclose(head, self.block(s.body, inner))
            case n.If():
                condition = self._value(select(s.condition, self.scope), region)
                then, otherwise = (self.block(b, MlirRegion(region)) for b in (s.body, s.otherwise))
                region.branch(condition, then, otherwise if s.otherwise else None)
            case n.Acquire():
                self._acquire(self.ports[s.port], s.objects, region)
            case n.Release():
                fifo, side, _ = self.ports[s.port]
                region.line(f"aie.objectfifo.release {fifo}({side}, {s.count})")
            case n.Signal():
                action = "Acquire" if s.action == "wait" else "Release"
                amount = constant(n.Const(s.value, "int32"), region)
                region.line(f"aie.use_lock({self.values[s.barrier]}, {action}, {amount})")

    def _acquire(self, port: _FifoPort, objects: tuple[int, ...], region: MlirRegion) -> None:
        type = f"!aie.objectfifosubview<{port.object}>"
        acquire = f"aie.objectfifo.acquire {port.fifo}({port.side}, {len(objects)}) : {type}"
        held = region.define(acquire, type)
        for at, var in enumerate(objects):
            access = f"aie.objectfifo.subview.access {held}[{at}] : {type} -> {port.object}"
            self.values[var] = region.define(access, port.object)

    def _argument(self, arg: n.Expr, declared: ArrayType, region: MlirRegion) -> SsaValue:
        if not (declared.shape and isinstance(arg, n.Ref)):
            return self._value(leaving(arg, declared.dtype, self.scope), region)
        array, wanted = self.values[arg.base], memref(declared)
        if run := view_of(arg, self.scope):
            start = self._value(select(run.start, self.scope), region)
            view = f"memref.view {array}[{start}][] : {array.type} to {wanted}"
            return region.define(view, wanted, "view")
        if array.type == wanted:
            return array
        axes = list(range(len(self.scope[arg.base].shape)))
        collapse = f"memref.collapse_shape {array} [{axes}] : {array.type} into {wanted}"
        return region.define(collapse, wanted, "collapse_shape")

    def _address(self, place: Load, region: MlirRegion) -> str:
        array, indices = self.values[place.base], (self._value(i, region) for i in place.indices)
        return f"{array}[{', '.join(map(str, indices))}] : {array.type}"

    def _value(self, operand: Operand, region: MlirRegion) -> SsaValue:
        type = element_type(operand.dtype)
        match operand:
            case n.Const():
                return constant(operand, region)
            case Variable():
                return self.values[operand.id]
            case Load():
                return region.define(f"memref.load {self._address(operand, region)}", type)
            case ArithOp():
                args = [self._value(arg, region) for arg in operand.args]
                words = ", ".join(filter(None, [operand.predicate, *map(str, args)]))
                result = f" to {type}" if operand.converts else ""
                return region.define(f"{operand.name} {words} : {args[-1].type}{result}", type)
