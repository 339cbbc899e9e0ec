"""Two toy targets, written with the public protocol alone. Each is a row of cores and one DRAM."""

from msgspec.structs import replace

from tileviz.compiler import LoopSchedule, Options, Pass, TileRule, outline, run_passes
from tileviz.design import Sequence
from tileviz.findings import error, refusal
from tileviz.ir import nodes as n
from tileviz.ir.walk import rewrite
from tileviz.kernels import VectorUnit
from tileviz.machine import (
    Binding,
    Bus,
    Chip,
    Costs,
    Interleaving,
    Lowering,
    MachineBuilder,
    Processor,
    SyncGroup,
)
from tileviz.machine import parameters as p
from tileviz.machine.calibration import Calibration
from tileviz.targets import Target
from tileviz.targets.spmd import SpmdTarget

DRAM = (0, 0)


def is_grid(statement):
    return isinstance(statement, n.For) and statement.parallel


def synchronise(typed, _schedule):
    if not all(map(is_grid, typed.body)):
        raise refusal("The toy runs only tv.grid loops, one after another.", "unsupported")
    return typed.with_body(
        tuple(s for grid in typed.body for s in (grid, n.Sync(source=grid.source)))
    )


def share_of(program, core, cores):
    """Return a Program in which each grid takes only one core's steps."""

    def dealt(statement):
        if any(statement == each for each in program.body) and is_grid(statement):
            return [replace(statement, start=n.Const(core), step=cores, parallel=False)]
        return [statement]

    return replace(program, body=rewrite(program.body, dealt))


def make_chip(parameters, costs):
    tiles = {DRAM: "interface"} | {(column, 1): "core" for column in range(parameters.columns)}
    titles = {"core": "core", "interface": "DRAM"}
    return Chip(parameters, tiles, titles, costs, VectorUnit(4, {}, 0), (Calibration("a toy"),))


class Toy(Target):
    """Its cores work on the tensors in place, and meet at a barrier after each grid."""

    options = ("cores",)
    passes = (Pass("synchronise", "A barrier follows each grid.", synchronise),)

    def __init__(self, parameters):
        self.chip = make_chip(parameters, Costs(operation=1))
        self.cores = [tile for tile in self.chip.tiles if tile != DRAM]

    def compile(self, kernel, options):
        cores = min(options.cores or len(self.cores), len(self.cores))
        schedule = LoopSchedule(kernel, Options(cores=cores))
        program, _ = run_passes(self.passes, schedule)[-1].typed
        sequence = Sequence(program, tuple(kernel.tensors), kernel.source)
        design = outline(schedule, self.chip.name)
        return self.require_fit(replace(design, sequence=sequence, origin=schedule.origin))

    def lower(self, design):
        if not design.is_one_program:
            return Lowering(None, (error("unsupported", "The toy runs only compiled kernels."),))
        parts, sequence = MachineBuilder(design, self.chip), design.sequence
        types, tiles = (
            design.parameter_types(sequence),
            self.cores[: design.origin and design.origin.cores],
        )
        bindings = tuple(
            Binding(name, parts.add_buffer(name, DRAM, type))
            for name, type in zip(sequence.uses, types, strict=True)
        )
        cores = [
            Processor(
                *(f"core {at}", None, tile, share_of(sequence.program, at, len(tiles))),
                *(types, bindings),
                done=parts.add_semaphore("cores", "starved"),
                source=sequence.source,
            )
            for at, tile in enumerate(tiles)
        ]
        barrier = SyncGroup("cores", tuple(range(1, 1 + len(cores))), self.chip.barrier_cycles)
        host = Processor("host", None, None, sequence.program, types, bindings, work="issue")
        return Lowering(parts.build(actors=(host, *cores), sync_groups=(barrier,)))


class TiledToy(SpmdTarget):
    """Its cores copy tiles to and from their own memories, over one bus."""

    interleaving = Interleaving()

    def __init__(self, parameters):
        self.chip = make_chip(parameters, Costs(operation=1, task=5))
        self.cores = tuple(tile for tile in self.chip.tiles if tile != DRAM)
        self.memories = (Bus("DRAM", parameters.dram_bandwidth / parameters.clock_hz),)
        self.rule = TileRule((4, 4), parameters.core_memory, pads=True)

    def copy_routes(self, core, role):
        return [self.memories]


COMMON = p.COLUMNS.of(4, p.CHOSEN), p.CLOCK_HZ.of(1e8, p.CHOSEN)
BARRIER = p.Parameter("barrier_cycles", "the time of a barrier", "cycles", 0, 1000, 25, p.CHOSEN)
MEMORIES = p.CORE_MEMORY.of(2**16, p.CHOSEN), p.DRAM_BANDWIDTH.of(4e8, p.CHOSEN)
TARGETS = [
    Toy(p.Parameters("toy", *COMMON, BARRIER)),
    TiledToy(p.Parameters("toy_tiled", *COMMON, *MEMORIES)),
]
