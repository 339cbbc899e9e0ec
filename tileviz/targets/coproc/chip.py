"""A host with a cache, and a coprocessor with three in-order queues, after Apache TVM's VTA.

It is a model for teaching, not a chip. The unit sizes and the memory are those of VTA's default
configuration. The clock and the latencies are guesses.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

from tileviz.design import Design
from tileviz.ir import nodes as n
from tileviz.ir.walk import refs, statements
from tileviz.kernels import VectorUnit
from tileviz.machine import Chip, Costs, Tile, TileKind, Work
from tileviz.machine import parameters as p
from tileviz.machine.calibration import Calibration
from tileviz.machine.omissions import Omission

SCRATCH, DRAM = (1, 1), (1, 0)
QUEUE_TILES = {queue: (queue - 1, 2) for queue in n.QUEUES}
_TILES: dict[Tile, TileKind] = {DRAM: "interface", SCRATCH: "memory"}
_TILES.update(dict.fromkeys(QUEUE_TILES.values(), "core"))
QUEUE_WORK: dict[int, Work] = {1: "load", 2: "compute", 3: "store"}
LOAD_QUEUE, COMPUTE_QUEUE, STORE_QUEUE = n.QUEUES
_BYTES_PER_OPERATION = 4 / 2  # to copy a 32-bit element is a load and a store

_VTA = "VTA's default configuration"
PARAMETERS = p.Parameters(
    "coproc",
    p.SHARED_MEMORY.of(
        (32 + 256 + 128) * 1024,
        f"{_VTA}: inputs, weights and accumulators",
        meaning="the size of the scratch memory",
    ),
    p.DRAM_BANDWIDTH.of(3.2e9, p.GUESSED, meaning="the bandwidth each way, for 32-bit data"),
    p.LANES.of(16, _VTA, meaning="the vector rate of queue 2"),
    p.MACS.of(256, _VTA, meaning="a queue's matrix rate"),
    p.CLOCK_HZ.of(1e8, p.GUESSED),
    p.TASK_CYCLES.of(4, p.GUESSED, meaning="the host's time to issue an instruction"),
    p.Parameter(
        "start_cycles", "an instruction's time to start", "cycles", 0, 10**9, 20, p.GUESSED
    ),
    p.Parameter("sync_cycles", "the host's time for a sync", "cycles", 0, 10**9, 40, p.GUESSED),
    without=("local_energy", "network_energy"),
)


def _issued(design: Design) -> Iterator[n.Stmt]:
    return statements(design.sequence.program.body if design.sequence else ())


def _accumulates_on_a_queue(design: Design) -> bool:
    return any(
        isinstance(step, n.Store) and step.target in refs(step.value)
        for region in _issued(design)
        if isinstance(region, n.Region)
        for step in statements(region.body)
    )


def _passes_token_past_compute(design: Design) -> bool:
    tokens = (step for step in _issued(design) if isinstance(step, n.Token))
    return any(abs(token.sender - token.receiver) > 1 for token in tokens)


def _has_other_types(design: Design) -> bool:
    return any(tensor.type.dtype != "int8" for tensor in design.tensors)


def _has_scratch(design: Design) -> bool:
    return bool(design.buffers)


_OMISSIONS = (
    Omission("which operations each of VTA's queues can do"),
    Omission("the depths of the queues and token fifos"),
    Omission("the cache's lines, evictions and prefetches"),
    Omission(
        "VTA's hazard on back-to-back accumulation into one element", when=_accumulates_on_a_queue
    ),
    Omission("VTA's refusal of tokens between queues 1 and 3", when=_passes_token_past_compute),
    Omission("VTA's separate memories for inputs, weights and accumulators", when=_has_scratch),
    Omission(
        "VTA's element types (it multiplies and stores int8, sums in int32 and has no floats)",
        when=_has_other_types,
    ),
)


def make_chip(parameters: p.Parameters) -> Chip:
    """Return the chip, whose own costs are the host's."""
    return Chip(
        parameters,
        tiles=_TILES,
        titles={"core": "queue", "memory": "scratch memory", "interface": "shared memory"},
        costs=Costs(
            operation=1, task=parameters.task_cycles, token=parameters.sync_cycles, line=32
        ),
        vector_unit=VectorUnit(parameters.lanes, {}, 0),
        stock_calibrations=(Calibration("uncalibrated, with a guessed clock and latencies"),),
        omissions=_OMISSIONS,
    )


def queue_costs(chip: Chip, queue: int) -> Costs:
    """Return a queue's costs. Those that load and store do as many operations as DRAM allows."""
    rate = Fraction(chip.lanes)
    if queue != COMPUTE_QUEUE:
        exact = Fraction(chip.dram_bandwidth / chip.clock_hz / _BYTES_PER_OPERATION)
        rate = exact.limit_denominator(math.ceil(1000 / exact))
    return Costs(
        operation=rate.denominator,
        release=1,
        task=chip.start_cycles,
        lanes=rate.numerator,
        macs=chip.macs,
    )
