"""The parameters, grid and costs of Tenstorrent's Wormhole, whose cores are called Tensix.

Each parameter names its source. tt-isa-documentation, tt-metal and tt-npe (a performance estimator
for the network on chip) are Tenstorrent's repositories. `python -m tests.calibration` fits
`task_cycles`, `read_cycles` and `PORT_SHARE` in `noc.py` to tt-npe's traces.

An n150 is a card with one Wormhole. HiFi2 and HiFi4 are fidelities of the matrix unit, which is
slower at the higher one. A harvested row is a row of cores that is disabled at the factory.
"""

import itertools
import math

from tileviz.design import Design
from tileviz.ir.nodes import Copy, Multicast
from tileviz.ir.scalar import LibraryRoutine
from tileviz.ir.walk import statements
from tileviz.kernels import VectorUnit
from tileviz.machine import Chip, Costs, Interleaving, Tile, TileKind
from tileviz.machine import parameters as p
from tileviz.machine.calibration import TRACED, TRACED_MATMUL, Calibration
from tileviz.machine.omissions import FLOATS, MATH_FUNCTIONS, Omission

TILE = (32, 32)  # the block of elements that a core computes on; a `Tile` is a place on the chip
# The rows of the DRAM banks in each of their two columns, from tt-metal.
_BANK_ROWS = {0: (11, 1, 5, 7), 5: (1, 11, 2, 9, 8, 3, 5, 7)}
BANKS = tuple((column, row) for column, rows in _BANK_ROWS.items() for row in rows)
# A page of a row-major tensor is up to one packet of the NoC (tt-isa-documentation).
INTERLEAVING = Interleaving(len(BANKS), TILE, granule=32, face=(16, 16), longest_page=8192)
MOST_BUFFERS = 32  # circular buffers on a core
_ETHERNET_ROWS = (0, 6)
_WIDTH, _HEIGHT = 10, 12

_TILE_MACS = math.prod(TILE) * TILE[0]
# An operation on a tile takes 32 cycles. tt-metal's pull request 54938 times the functions.
_ROUTINES = (
    LibraryRoutine(4, ("maximum", "minimum"), on_floats=True),  # as each half of a clipped ReLU
    LibraryRoutine(43, MATH_FUNCTIONS, on_floats=True),  # as softplus
)
_RECIPROCAL = 31  # operations
_REDUCTION = 1440  # fitted to layer norms; the steps that follow one work on nearly empty tiles
_DISPATCH_SECONDS = 49e-6  # tt-metal: the smallest product, with no trace

_FIDELITY = p.Parameter("fidelity", "the passes of a product, from LoFi to HiFi4", "", 1, 4)
_UNPACK_CYCLES = p.Parameter(
    "unpack_cycles", "the time to unpack and pack, in a product of two tiles", "cycles", 0, 10**6
)
_MULTICAST_SHARE = p.Parameter(
    "multicast_share", "the share of a link's bandwidth that a multicast reaches", "", 0.01, 1.0
)
_IS_TRACED = p.Parameter("traced", "1 if calls are replayed from a trace, or else 0", "", 0, 1)
_START_CYCLES = p.Parameter("start_cycles", "the time for a kernel to start", "cycles", 0, 10**9)

_ISA, _FITTED = "tt-isa-documentation", "fitted to tt-npe's traces"
PARAMETERS = p.Parameters(
    "wormhole",
    p.ROWS.of(8, "tt-metal's usual grid on an n150", most=32),
    p.COLUMNS.of(8, "tt-metal's usual grid on an n150", most=32),
    p.CORE_MEMORY.of(1_466_368, "what TT-Lang lets circular buffers take, of 1,499,136"),
    p.DRAM_BANDWIDTH.of(288e9, f"{_ISA}: 12 banks of 24e9"),
    p.LINK_BANDWIDTH.of(32, _ISA),
    p.HOP_CYCLES.of(9, _ISA),
    _MULTICAST_SHARE.of(0.47, "tt-metal's data-movement tests: one large block"),
    p.LANES.of(32, f"{_ISA}: the vector unit's width"),
    p.MACS.of(2048, "tt-metal: a tile product in 16 cycles", meaning="the matrix rate at LoFi"),
    _FIDELITY.of(2, "HiFi2, as in tt-metal's report on bfloat16 products"),
    _UNPACK_CYCLES.of(16, "fitted to tt-metal's products"),
    p.CLOCK_HZ.of(1e9, _ISA),
    p.LAUNCH_SECONDS.of(2.5e-6, "tt-metal's products: a call that is replayed from a trace"),
    _IS_TRACED.of(1, "without a trace, tt-metal issues a call every 49 us at best"),
    _START_CYCLES.of(900, "fitted to ttnn's shortest kernels"),
    p.TASK_CYCLES.of(45, _FITTED),
    p.READ_CYCLES.of(111, _FITTED),
    p.WRITE_CYCLES.of(150, "fitted to tt-metal's data-movement tests"),
    p.DRAM_ENERGY.of(52e-12, f"{p.JOUPPI}: the middle of GDDR6's range"),
    without=("shared_energy",),
)


def _has_multicast(design: Design) -> bool:
    steps = (step for worker in design.workers for step in statements(worker.program.body))
    has_copy = any(isinstance(step, Multicast) and step.targets[1:] for step in steps)
    return has_copy or any(len(fifo.consumers) > 1 for fifo in design.fifos)


def _writes(design: Design) -> bool:
    steps = (step for worker in design.workers for step in statements(worker.program.body))
    has_copy = any(isinstance(step, Copy) and step.direction == "write" for step in steps)
    return has_copy or _has_multicast(design)


_CALIBRATIONS = (
    Calibration(
        "multicast products", error=0.089, rows=8, ops=(TRACED_MATMUL,), when=_has_multicast
    ),
    Calibration("uncalibrated for products without multicast", ops=(TRACED_MATMUL,)),
    Calibration("memory-bound operators", error=0.234, rows=17, basis="fitted", ops=(TRACED,)),
    Calibration("writes and multicasts", error=0.021, rows=56, when=_writes),
    Calibration("NoC reads", error=0.056, rows=44),
)
_OMISSIONS = (
    Omission("whether Tensix has each operation for whole tiles of its type"),
    Omission("the destination register's size (16 tiles of 16-bit data or 8 of 32-bit)"),
    Omission("which rows of cores are harvested"),
    Omission(
        "that a multicast goes to a whole rectangle of cores",
        when=_has_multicast,
    ),
    Omission(
        "the matrix unit's precision (TF32 at best, and no proper infinities or NaNs)",
        dtypes=FLOATS,
    ),
    Omission("the bits that products lose below HiFi4", ops=("multiply", "matmul"), dtypes=FLOATS),
    Omission("the vector unit's approximate math functions", ops=MATH_FUNCTIONS),
)


def tensix_cores(rows: int, columns: int) -> tuple[Tile, ...]:
    """Return the NoC coordinates of a grid of cores, row by row. DRAM and Ethernet lie between."""
    xs = itertools.islice((x for x in itertools.count() if x not in _BANK_ROWS), columns)
    ys = itertools.islice((y for y in itertools.count() if y not in _ETHERNET_ROWS), rows)
    return tuple((x, y) for y, x in itertools.product(ys, xs))


def make_chip(parameters: p.Parameters) -> Chip:
    """Return the chip. With more cores than a real one has, its tori grow to the right and down."""
    cores = tensix_cores(parameters.rows, parameters.columns)
    width, height = max(_WIDTH, cores[-1][0] + 1), max(_HEIGHT, cores[-1][1] + 1)
    tiles: dict[Tile, TileKind] = {(x, y): "interface" for x in range(width) for y in range(height)}
    tiles.update(dict.fromkeys(cores, "core"))
    tiles.update(dict.fromkeys(BANKS, "memory"))
    peak = parameters.macs / parameters.fidelity
    sustained = math.ceil(_TILE_MACS / (_TILE_MACS / peak + parameters.unpack_cycles))
    macs = dict.fromkeys(("int8", "uint8", "bfloat16", "float16", "float32"), math.ceil(peak))
    return Chip(
        parameters,
        tiles,
        titles={"core": "Tensix core", "memory": "DRAM bank", "interface": "router"},
        costs=Costs(
            operation=1,
            release=10,
            task=parameters.task_cycles,
            read_start=parameters.read_cycles,
            write_end=parameters.write_cycles,
            lanes=parameters.lanes,
            macs=sustained,
            routines=_ROUTINES,
            reduction=_REDUCTION,
            reciprocal=_RECIPROCAL,
            start=parameters.start_cycles,
            matrix_side=TILE[0],
            # No lane can load from an address of its own, so a RISC-V core moves each element.
            gather=parameters.lanes,
        ),
        vector_unit=VectorUnit(vector_bytes=2 * parameters.lanes, macs=macs, call_cycles=10),
        stock_calibrations=_CALIBRATIONS,
        omissions=_OMISSIONS,
        dispatch_seconds=0 if parameters.traced else _DISPATCH_SECONDS,
    )
