"""Writes a self-checking IRON script, for release 1.4 of mlir-aie."""

import functools
from collections.abc import Generator, Iterable, Iterator, Mapping

from tileviz.design import Buffer, Design, Fifo
from tileviz.design.model import ANYWHERE
from tileviz.findings import unsupported
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.python_source import (
    Code,
    Names,
    assign,
    call,
    function,
    listed,
    literal,
    names_in,
    paragraphs,
    render,
    unless,
)
from tileviz.ir.walk import statements
from tileviz.layout import Pattern
from tileviz.targets.npu.chip import TILE_TYPES, home_kind
from tileviz.targets.npu.export.host import Close, DmaTask, SetBarrier, WriteParameter
from tileviz.targets.npu.export.iron.body import CoreFunction
from tileviz.targets.npu.export.iron.check import HELPERS, Check, Trial
from tileviz.targets.npu.export.iron.fifos import Graph
from tileviz.targets.npu.export.iron.kernels import Kernels
from tileviz.targets.npu.export.iron.syntax import RESERVED, Types, array, imports, tile
from tileviz.targets.npu.export.lowering import (
    Lowered,
    LoweredWorker,
    lower_launches,
    memories,
    objects,
)
from tileviz.targets.npu.export.vector_cpp import prelude

Definition = tuple[tuple[str, ...], tuple[Code, ...]]  # a function's parameters and body

_RETYPE = [
    "def retype(value, type):",
    '    """The same bits as another type. MLIR computes only with integers that have no sign."""',
    "    return unrealized_conversion_cast([type], [value])",
]
_HELPERS = {"retype": _RETYPE, **HELPERS}

# IRON has no bool, and takes np.uint64 for an index.
_SUBSTITUTES = {"bool": "int8", "uint64": "int64"}


def write(design: Design, *, pin: bool = True) -> str:
    launches = lower_launches(design, pin=pin)
    for lowered in launches.values():
        require_expressible(lowered)
    trial, names = Trial(design, list(launches.values())), Names(RESERVED)
    variables = {tensor.name: names(tensor.name) for tensor in design.tensors}
    functions = {
        names(f"compute_{name}" if design.launches else name): lowered
        for name, lowered in launches.items()
    }
    sources, spelled = _sources(launches.values(), names)
    programs = []
    for name, lowered in functions.items():
        make = functools.partial(_JitFunction, lowered, variables, names.taken, spelled)
        program = make(keep_order=bool(lowered.cascades))
        reordered = program.graph.as_written()
        is_in_doubt = reordered != lowered.design and not lowered.cascades
        if is_in_doubt and trial.cycles_of(reordered) != trial.cycles_of(lowered.design):
            program = make(keep_order=True)
        programs.append(program.code(name))
    check = Check(trial)
    blocks = [*programs, check.main(functions, variables, names)]
    used = names_in(render(paragraphs(*blocks)))
    helpers = [list[Code](code) for name, code in _HELPERS.items() if name in used]
    used |= names_in(render(paragraphs(*helpers)))
    title = (
        f'"""{fresh_identifier(design.name, ())} for {design.target}, from tileviz. '
        'It needs mlir-aie 1.4 and an NPU, or `tileviz run`."""'
    )
    start = ['if __name__ == "__main__":', "    main()"]
    head = paragraphs([title], *imports(used))
    return render(paragraphs(head, *sources, *helpers, *blocks, check.constants, start, gap=2))


def _sources(launches: Iterable[Lowered], names: Names) -> tuple[list[list[Code]], dict[str, str]]:
    """Return constants for the generated C++, and the expression that gives each whole source."""
    texts = {text: file for each in launches for file, text in each.sources.items()}
    if not texts:
        return [], {}
    shared = names("PRELUDE")
    own = {text: names(f"{file.removesuffix('.o')}_source".upper()) for text, file in texts.items()}
    constants = {prelude(texts): shared} | own
    blocks = [[f'{name} = """', *text.splitlines(), '"""'] for text, name in constants.items()]
    return [[*block] for block in blocks], {text: f"{shared} + {own[text]}" for text in texts}


class _JitFunction:
    """The function that builds one launch. `sources` spells each generated source file."""

    def __init__(
        self,
        lowered: Lowered,
        tensors: Mapping[str, str],
        taken: Iterable[str],
        sources: Mapping[str, str],
        keep_order: bool,
    ) -> None:
        self.lowered, self.design = lowered, lowered.design
        self.names = names = Names(taken)
        self.variables, self.types = dict(tensors), Types(names)
        self.graph = Graph(lowered, names, self.types, keep_order)
        self.kernels = Kernels(lowered, names, self.types, sources)
        self.functions: dict[Definition, str] = {}  # equal workers share one
        self.bodies: dict[object, CoreFunction] = {}
        self.tiles: dict[str, str] = {}  # of the workers that hold a buffer for others
        memory = list(self._memory())
        workers, runtime = names("workers"), names("runtime")
        crew = assign(workers, listed(map(self._worker, lowered.cores)))
        numbered = {w.name: f"{workers}[{at}]" for at, w in enumerate(self.design.workers)}
        cascades = [call("CascadeFlow", *(numbered[n] for n in ends)) for ends in lowered.cascades]
        sequence = _RuntimeSequence(lowered, self.graph, self.types, self.variables)
        program = f"Program(iron.get_current_device(), {runtime}, {workers}).resolve_program()"
        self.body = paragraphs(
            self.types.definitions(),
            self.graph.code,
            memory,
            self.kernels.code,
            *(function(name, *code) for code, name in self.functions.items()),
            [crew, *cascades],
            sequence.code,
            [assign(runtime, sequence.runtime), f"return {program}"],
        )

    def code(self, name: str) -> list[Code]:
        filled, drained = (self.lowered.moved(direction) for direction in ("fill", "drain"))
        kinds = dict.fromkeys(drained, "Out") | dict.fromkeys(filled & drained, "InOut")
        tensors = (
            f"{self.variables[t.name]}: {kinds.get(t.name, 'In')}" for t in self.design.tensors
        )
        return ["@iron.jit", *function(name, tensors, self.body)]

    def _memory(self) -> Iterator[Code]:
        written = self.lowered.parameters
        used = {a.name: a for core in self.lowered.cores for a in core.arguments.values()}
        buffers = dict.fromkeys([*self.design.buffers, *used.values()])
        for buffer in buffers:
            if isinstance(buffer, Buffer) and buffer.name in used:
                home = yield from self._home(buffer)
                made = call(
                    "Buffer",
                    self.types(buffer.type),
                    name=literal(self.lowered.symbols[buffer.name]),
                    initial_value=next(map(array, objects(buffer.initial, buffer.type)), None),
                    tile=home,
                    use_write_rtp=unless(buffer.name in written, False),
                )
                yield self._define(buffer.name, made)
        for barrier in self.design.barriers:
            yield self._define(barrier.name, "WorkerRuntimeBarrier()")

    def _home(self, buffer: Buffer) -> Generator[Code, None, Code | None]:
        """Return a buffer's tile. For a shared one, yield the variable that its owner also uses."""
        users = list(self.design.users(buffer.name))
        if buffer.tile == ANYWHERE and len(users) < 2:
            return None
        hosts = (w for w in self.design.workers if w.tile == buffer.tile and None not in w.tile)
        owner = users[0] if buffer.tile == ANYWHERE else next(hosts, None)
        if owner is None:
            return tile(buffer.tile, TILE_TYPES[home_kind(buffer)])
        if owner.name not in self.tiles:
            self.tiles[owner.name] = self.names(f"{owner.name}_tile")
            yield f"{self.tiles[owner.name]} = {tile(owner.tile, 'CoreTile')}"
        return self.tiles[owner.name]

    def _define(self, name: str, value: Code) -> Code:
        self.variables[name] = self.names(name)
        return assign(self.variables[name], value)

    def _worker(self, core: LoweredWorker) -> Code:
        key = core.program, *core.scope.values()
        body = self.bodies[key] = self.bodies.get(key) or CoreFunction(core, self.kernels.bindings)
        worker = core.worker
        code = tuple(body.parameters), tuple(body.code)
        if code not in self.functions:
            self.functions[code] = self.names(core.program.name)
        ports, arguments = self.design.ports(worker), list[Code]()
        for at, param in enumerate(core.program.params):
            argument = core.arguments[param.name]
            if not isinstance(argument, Fifo):
                arguments.append(self.variables[argument.name])
            elif param.role == "reader":
                arguments.append(self.graph.reader(*ports[at]))
            else:
                arguments.append(self.graph.writer(argument))
        arguments += [self.kernels.bindings[symbol].name for symbol in body.kernels]
        return call(
            "Worker",
            self.functions[code],
            listed(arguments),
            tile=self.tiles.get(worker.name) or tile(worker.tile),
            while_true=unless(body.repeats, True),
            stack_size=unless(worker.stack),
            dynamic_objfifo_lowering=unless(worker.dynamic_lowering, False),
        )


class _RuntimeSequence:
    """`variables` are the script's names for its tensors, buffers and barriers."""

    def __init__(
        self, lowered: Lowered, graph: Graph, types: Types, variables: Mapping[str, str]
    ) -> None:
        design = lowered.design
        self.steps, self.variables = lowered.host, variables
        self.tensors = {tensor.name: tensor.stored for tensor in design.tensors}
        self.fresh = Names([*RESERVED, *variables.values()])
        arguments: list[Code] = [types(type) for type in self.tensors.values()]
        self.channels: dict[tuple[str, str], str] = {}
        for fifo in design.fifos:
            for at, end in enumerate(fifo.ends):
                key = fifo.name, "drain" if at else "fill"
                if design.is_host(end) and key not in self.channels:
                    self.channels[key] = self.fresh(graph.variables[fifo.name])
                    arguments.append(graph.reader(fifo, end) if at else graph.writer(fifo))
        parameters = [*(variables[name] for name in self.tensors), *self.channels.values()]
        self.code = function("sequence", parameters, self._body())
        self.runtime = call("Runtime", "sequence", listed(arguments))

    def _body(self) -> Iterator[Code]:
        """Yield the sequence's lines. A task not awaited and freed with its group is unmanaged."""
        closes = [step for step in self.steps if isinstance(step, Close)]
        whole = [c for c in closes if c.awaited == tuple(task for task in c.freed if task.wait)]
        group_of = {task: close for close in whole for task in close.freed}
        mentioned = {task for close in closes for task in (*close.awaited, *close.freed)}
        # The default group finishes by itself, when the sequence ends.
        default = whole[0] if len(whole) == 1 and whole[0] is self.steps[-1] else None
        names: dict[Close | DmaTask, str] = {}
        for step in self.steps:
            match step:
                case DmaTask() if step not in group_of:
                    transfer = self._transfer(step, managed="False")
                    if step in mentioned:
                        names[step] = self.fresh("task")
                    yield assign(names[step], transfer) if step in names else transfer
                case DmaTask():
                    close = group_of[step]
                    if close is not default and close not in names:
                        names[close] = self.fresh("group")
                        yield f"{names[close]} = TaskGroup()"
                    yield self._transfer(step, group=names.get(close))
                case Close() if step in names:
                    yield f"{names[step]}.finish()"
                case Close() if step is not default:
                    yield from (f"{names[task]}.await_()" for task in step.awaited)
                    yield from (f"{names[task]}.free()" for task in step.freed)
                case SetBarrier():
                    yield f"{self.variables[step.barrier]}.set({step.value})"
                case WriteParameter():
                    yield f"{self.variables[step.buffer]}[{step.word}] = {step.value}"

    def _transfer(self, task: DmaTask, **options: Code | None) -> Code:
        type, walk = self.tensors[task.tensor], task.pattern
        arguments: list[Code] = [self.variables[task.tensor]]
        # IRON has a default pattern only for tensors of one or two dimensions.
        if walk != Pattern.linear(type.size) or len(type.shape) not in (1, 2):
            facts = type.shape, walk.offset, list(walk.sizes), list(walk.strides)
            arguments.append(call("TensorAccessPattern", *map(literal, facts)))
        method = f"{self.channels[task.fifo, task.direction]}.{task.direction}"
        return call(method, *arguments, wait=unless(task.wait, False), **options)


def require_expressible(lowered: Lowered) -> None:
    design = lowered.design
    for part in memories(design):
        if part.type.dtype in _SUBSTITUTES:
            message = (
                f"'{part.name}' holds {part.type.dtype}, which an exported IRON script cannot. "
                f"Use {_SUBSTITUTES[part.type.dtype]}, or export MLIR."
            )
            raise unsupported(message, part.name, part.source)
    written = lowered.parameters
    for buffer in design.buffers:
        if buffer.name in written and not _is_parameter_table(buffer):
            message = (
                f"The host writes '{buffer.name}' ({buffer.type}), and IRON's run-time parameters "
                "are one row of 32-bit integers. Make it that."
            )
            raise unsupported(message, buffer.name, buffer.source)
    for core in lowered.cores:
        for store in statements(core.program.body):
            target = isinstance(store, n.Store) and core.arguments.get(str(store.target.base))
            if target and target.name in written:
                message = (
                    f"Worker '{core.worker.name}' and the host both write '{target.name}', and in "
                    "IRON only one of them can. Give the worker a buffer of its own."
                )
                raise unsupported(message, core.worker.name, store.source)


def _is_parameter_table(buffer: Buffer) -> bool:
    return len(buffer.type.shape) == 1 and "int" in buffer.type.dtype
