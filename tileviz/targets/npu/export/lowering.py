"""Lowers a design to the terms of AMD's toolchain, which the MLIR and IRON writers both print."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import with_accumulators
from tileviz.design import Buffer, Design, End, Fifo, Tensor, Worker
from tileviz.design.launches import split_launches
from tileviz.design.model import Element
from tileviz.design.structure import check_structure
from tileviz.findings import DesignError, errors, unsupported
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.scalar import scalar_form
from tileviz.ir.simplify import tidy
from tileviz.ir.types import Scope, type_of
from tileviz.ir.verify import verify
from tileviz.ir.walk import rewrite, statements, subtree
from tileviz.layout import DTYPES, Array, ArrayType, is_float
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.cascades import cascades_of, without_cascades
from tileviz.targets.npu.chip import WORD
from tileviz.targets.npu.export.calls import KernelSymbol, parameters_of, staged, stock_code
from tileviz.targets.npu.export.functions import without_functions
from tileviz.targets.npu.export.host import DmaTask, Step, WriteParameter, host_steps
from tileviz.targets.npu.export.outlining import OUTLINED, outlined
from tileviz.targets.npu.export.pins import fitted, pinned
from tileviz.targets.npu.release import rewritten

Dimensions = tuple[tuple[int, int], ...]  # sizes and strides, outermost first

# The forms of the symbols that the compiler makes for buffers, locks, shim channels and cores.
_GENERATED = re.compile(r".*_(buff_\d+|lock_\d+|shim_alloc)|core_\d+_\d+|_anonymous\d+|main")


class LoweredFifo(NamedTuple):
    """The tuples have one item for each end, the producer's first."""

    fifo: Fifo
    depths: tuple[int, ...]
    dimensions: tuple[Dimensions, ...]
    consumer_type: ArrayType | None
    initial: list[Array]
    pad_bits: int  # the padding value as the DMA is given it: one element's bits


def object_fifo(design: Design, fifo: Fifo) -> LoweredFifo:
    types = {fifo.type_at(end) for end in fifo.consumers if not design.is_host(end)}
    if len(types) > 1:
        message = (
            f"The consumers of '{fifo.name}' take objects of different shapes, and an ObjectFifo "
            "has one shape for them all. Give them the same, or forward it through a link."
        )
        raise unsupported(message, fifo.name, fifo.source)
    return LoweredFifo(
        fifo,
        tuple(end.depth or fifo.depth for end in fifo.ends),
        tuple(_dimensions(design, fifo, end) for end in fifo.ends),
        next((fifo.type_at(end) for end in fifo.consumers if end.shape), None),
        objects(fifo.initial, fifo.type),
        _pad_bits(fifo),
    )


def memories(design: Design) -> tuple[Tensor | Fifo | Buffer, ...]:
    return (*design.tensors, *design.fifos, *design.buffers)


def objects(initial: bytes, type: ArrayType) -> list[Array]:
    return list(np.frombuffer(initial, DTYPES[type.dtype]).reshape(-1, *type.shape))


def _pad_bits(fifo: Fifo) -> int:
    value, type = fifo.ends[0].pad_value, fifo.type
    if value and type.itemsize > WORD:
        message = (
            f"Fifo '{fifo.name}' pads {type.dtype} with {value}. A DMA can pad it only with 0."
        )
        raise unsupported(message, fifo.name, fifo.source)
    if not is_float(type.dtype):
        return value
    return int(np.array(value).astype(DTYPES[type.dtype]).view(f"i{type.itemsize}"))


def _dimensions(design: Design, fifo: Fifo, end: End) -> Dimensions:
    """Return an end's layout. The host's has none, as there it belongs to the transfer."""
    if not end.layout or design.is_host(end):
        return ()
    if end.layout.offset:
        message = (
            f"The layout of '{fifo.name}' at '{end.node}' has an offset, and an ObjectFifo's "
            "layout starts at its first element. Cut the object with a split instead."
        )
        raise unsupported(message, fifo.name, fifo.source)
    return end.layout.dimensions


class LoweredWorker(NamedTuple):
    """A worker in scalar form. Its calls name routines."""

    worker: Worker
    program: n.Program
    scope: Scope
    arguments: dict[str, Element]  # by parameter; the scratch buffers come last


class Lowered(NamedTuple):
    design: Design
    fifos: dict[str, LoweredFifo]
    cores: list[LoweredWorker]
    routines: dict[str, KernelSymbol]  # by symbol
    host: list[Step]
    symbols: dict[str, str]  # of each fifo and buffer
    is_exact: bool  # False if a function such as `exp` has been written as arithmetic
    with_cascades: Design  # the form that can be simulated

    @property
    def cascades(self) -> list[tuple[str, ...]]:
        """The worker that writes each cascade, and the one that reads it."""
        return [tuple(end.node or "" for end in f.ends) for f in cascades_of(self.with_cascades)]

    def moved(self, direction: str) -> set[str]:
        """Return the tensors that the host fills from, or drains to."""
        return {s.tensor for s in self.host if isinstance(s, DmaTask) and s.direction == direction}

    @property
    def sources(self) -> dict[str, str]:
        """The C++ of its vectorised workers, by the object file that each is built as."""
        made = (r.kernel.external for r in self.routines.values() if r.kernel.costed_as == OUTLINED)
        return {each.object_file: each.source_text for each in made if each}

    @property
    def parameters(self) -> set[str]:
        """The buffers that the host writes."""
        return {step.buffer for step in self.host if isinstance(step, WriteParameter)}


def lower_launches(design: Design, *, pin: bool) -> dict[str, Lowered]:
    """Lower each launch of a design, by its name. A design without launches is one."""
    if not design.launches:
        return {design.name: lower(design, pin=pin)}
    if found := errors(check_structure(design)):
        raise DesignError(*found)
    return {name: lower(_alone(part), pin=pin) for name, part in split_launches(design).items()}


def _alone(launch: Design) -> Design:
    """Return one launch as a design that has no launches."""
    workers = tuple(replace(worker, launch="") for worker in launch.workers)
    links = tuple(replace(link, launch="") for link in launch.links)
    return replace(launch, workers=workers, links=links)


def lower(design: Design, *, pin: bool = True, for_release: bool = True) -> Lowered:
    """Lower a design for an NPU.

    Args:
        design: The design.
        pin: Whether a design that fits is pinned to its placement.
        for_release: Whether what mlir-aie 1.4 cannot build is rewritten or refused.
    """
    if design.target not in NPUS:
        raise unsupported(f"IRON and its MLIR are for npu1 and npu2, not for '{design.target}'.")
    if found := errors(check_structure(design)):
        raise DesignError(*found)
    for part in memories(design):
        if part.type.dtype == "bfp16" and not isinstance(part, Tensor) and part.initial:
            message = f"'{part.name}' starts with block floats, which MLIR cannot spell. Fill it."
            raise unsupported(message, part.name, part.source)
    whole = with_accumulators(rewritten(design) if for_release else design)
    calling = outlined(whole)
    design = without_cascades(calling)
    lowering = _Lowering(design)
    bodies = [lowering.body(worker) for worker in design.workers]
    if pin and (machine := fitted(calling, lowering.scratch)):
        whole, design = pinned(whole, machine), without_cascades(pinned(calling, machine))
    cores = []
    for worker, (program, scope) in zip(design.workers, bodies, strict=True):
        arguments = (*filter(None, design.arguments(worker)), *lowering.scratch[worker.name])
        bound = dict(zip((param.name for param in program.params), arguments, strict=True))
        cores.append(LoweredWorker(worker, program, scope, bound))
    fifos = {fifo.name: object_fifo(design, fifo) for fifo in design.fifos}
    symbols = _symbols(design, cores, lowering.routines)
    steps = host_steps(design)
    is_exact = lowering.is_exact and not any(worker.vectorize for worker in whole.workers)
    return Lowered(design, fifos, cores, lowering.routines, steps, symbols, is_exact, whole)


def _symbols(design: Design, cores: list[LoweredWorker], kernels: Iterable[str]) -> dict[str, str]:
    """Return a symbol for each fifo and buffer, apart from those that the compiler makes."""
    buffers = (a.name for core in cores for a in core.arguments.values() if isinstance(a, Buffer))
    # The compiler gives each consumer of a fifo a symbol too.
    suffixes: dict[str, list[str]] = {}
    for fifo in design.fifos:
        each = [f"_{at}_cons" for at in range(len(fifo.consumers))]
        suffixes[fifo.name] = ["", *each] if len(each) > 1 else ["", "_cons"]
    suffixes |= {name: [""] for name in buffers}
    symbols, taken = {}, {"sequence", *kernels}
    # A name that is a symbol already has first claim to itself.
    for name in sorted(suffixes, key=lambda name: _symbol(name, ()) != name):
        clashes = {s.removesuffix(end) for end in suffixes[name] for s in taken if s.endswith(end)}
        symbols[name] = _symbol(name, clashes)
        taken.update(symbols[name] + end for end in suffixes[name])
    return symbols


def _symbol(name: str, taken: Container[str]) -> str:
    """Return a name as a fresh identifier, as symbols go into C and linker scripts."""
    symbol = fresh_name(re.sub(r"^(?=\d)|\W+", "_", name, flags=re.ASCII), taken)
    return _symbol(f"{symbol}_", taken) if _GENERATED.fullmatch(symbol) else symbol


class _Lowering:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.kernels = {kernel.name: kernel for kernel in design.kernels}
        self.routines: dict[str, KernelSymbol] = {}
        self.scratch: dict[str, list[Buffer]] = {}  # by worker
        self.names = set(design.by_name)
        self.is_exact = True
        self._bodies: dict[object, tuple[n.Program, Scope, dict[str, ArrayType]]] = {}

    def body(self, worker: Worker) -> tuple[n.Program, Scope]:
        """Return a worker's Program in scalar form, and note its routines and scratch buffers."""
        key = worker.program, self.design.parameter_types(worker)
        program, scope, scratch = self._bodies[key] = self._bodies.get(key) or self._scalar(worker)
        buffers = self.scratch[worker.name] = []
        for name, type in scratch.items():
            buffers.append(Buffer(fresh_name(f"{worker.name}_{name}", self.names), type))
            self.names.add(buffers[-1].name)
        return program, scope

    def _scalar(self, worker: Worker) -> tuple[n.Program, Scope, dict[str, ArrayType]]:
        types = self.design.parameter_types(worker)
        program, stages = staged(worker.program, types, worker.name)
        program, scratch = scalar_form(program, (*types, *stages.values()))
        scratch = stages | scratch
        scope = verify(program, (*types, *scratch.values()))
        for statement in statements(program.body):
            _require_instructions(statement, scope, worker)
        if (body := without_functions(program.body, scope)) != program.body:
            program, self.is_exact = replace(program, body=tidy(body)), False
            scope = verify(program, (*types, *scratch.values()))

        def link(s: n.Stmt) -> list[n.Stmt]:
            return [replace(s, kernel=self._routine(s, scope)) if isinstance(s, n.Call) else s]

        return replace(program, body=rewrite(program.body, link)), scope, scratch

    def _routine(self, call: n.Call, scope: Scope) -> str:
        kernel = self.kernels[call.kernel]
        types = parameters_of(kernel, [type_of(arg, scope) for arg in call.args], call.source)
        for symbol, routine in self.routines.items():
            is_as_dear = not routine.code or routine.cycles == call.cycles
            if (routine.kernel.name, routine.parameters) == (kernel.name, types) and is_as_dear:
                return symbol
        if kernel.external:
            symbol = kernel.external.symbol
            routine = self.routines.setdefault(symbol, KernelSymbol(kernel, symbol, types, None))
            if routine.parameters == types and routine.kernel.external == kernel.external:
                return symbol
        # Its types keep a stock kernel's symbol apart from those of the C library.
        suffix = f"_{types[-1].dtype}" if kernel.stock and types and not kernel.external else ""
        externals = (k.external.symbol for k in self.design.kernels if k.external)
        wish = kernel.external.symbol if kernel.external else kernel.name + suffix
        symbol = _symbol(wish, {"sequence", *self.routines, *externals})
        code = stock_code(kernel, types, call.source) if suffix else None
        self.routines[symbol] = KernelSymbol(
            kernel, symbol, types, code, call.cycles if code else None
        )
        return symbol


def _require_instructions(statement: n.Stmt, scope: Scope, worker: Worker) -> None:
    if isinstance(statement, n.Signal) and statement.action == "set":
        message = f"Worker '{worker.name}' sets a barrier, which only the host can do. Add to it."
        raise unsupported(message, worker.name, statement.source)
    if isinstance(statement, n.Signal) and statement.action == "acquire":
        message = (
            f"Worker '{worker.name}' subtracts from a barrier, which IRON cannot. Wait for it."
        )
        raise unsupported(message, worker.name, statement.source)
    for part in subtree(statement):
        if isinstance(part, n.Apply) and part.op == "power" and "int" in type_of(part, scope).dtype:
            message = (
                f"Worker '{worker.name}' raises an integer to a power that is not a constant of 0 "
                "or more, and a core has no such operation. Convert it to float32, or use <<."
            )
            raise unsupported(message, worker.name, statement.source)
