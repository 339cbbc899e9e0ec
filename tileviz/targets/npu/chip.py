"""The NPUs' limits and costs. docs/accuracy.md gives the sources in full.

TM: mlir-aie's target model. AM020: AMD's architecture manual.
EMU, IG, AL: measurements published by xdna-emu, ignite-xdna and artlite.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tileviz.design import Buffer, Design
from tileviz.kernels import VectorUnit
from tileviz.kernels.aie.matrices import EMULATED_MAC_DIMS, PRODUCT_TYPES
from tileviz.kernels.kernel import COUNTED
from tileviz.machine import Bus, Chip, Costs, Tile, TileKind
from tileviz.machine import parameters as p
from tileviz.machine.calibration import VECTORISED, Calibration
from tileviz.machine.omissions import FLOATS, MATH_FUNCTIONS, Omission
from tileviz.machine.routing import Widths
from tileviz.targets.npu.ddr import Ddr
from tileviz.targets.npu.timings import (
    LIBRARY,
    NPU1_ISSUE,
    NPU1_TIMINGS,
    NPU2_ISSUE,
    NPU2_TIMINGS,
    OPERATION,
    ROUTINES,
)

WORD = 4  # bytes; every DMA address, length and stride is a multiple
DEFAULT_STACK = 1024
MATMUL_STACK = 3328  # what IRON's whole_array gives the matrix kernel
LARGEST_LAYOUT = 512  # of any dimension of a tile's layout, in mlir-aie 1.4
QUEUE_DEPTH = 4  # tasks for each shim channel (TM)
MOST_REPEATS = 256  # of one descriptor or chain (TM)
LARGEST_LOCK_VALUE = 63
LOCAL_CHANNELS = 2  # a memory tile's channels that cannot reach the memory tiles beside it (TM)
SHIM_ROW, MEMORY_ROW, FIRST_CORE_ROW = 0, 1, 2
TILE_TYPES = {"core": "CoreTile", "memory": "MemTile", "interface": "ShimNOCTile"}


class TileLimits(NamedTuple):
    """What one kind of tile has. `Array.limits` applies a user's changes to these, from TM."""

    title: str
    memory: int
    channels: int  # each way
    descriptors: int
    locks: int
    dimensions: int
    largest_size: int
    largest_stride: int  # words
    alignment: int = WORD  # bytes; of each buffer


LIMITS: dict[TileKind, TileLimits] = {
    "core": TileLimits("core", 65_536, 2, 16, 16, 3, 255, 2**13, alignment=32),
    "memory": TileLimits("memory tile", 524_288, 6, 48, 64, 4, 1023, 2**17),
    "interface": TileLimits("shim", 0, 2, 16, 16, 4, 1023, 2**20),
}


class Family(NamedTuple):
    name: str
    architecture: str
    columns: int
    stream_bytes: int  # per cycle
    ddr: Ddr
    costs: Costs
    launch_seconds: float
    vector_unit: VectorUnit
    calibrations: tuple[Calibration, ...]
    omissions: tuple[Omission, ...]
    has_pad_value: bool = False  # whether a memory tile can pad with anything but 0 (TM)


def _has_unpinned_node(design: Design) -> bool:
    pins = [worker.tile for worker in design.workers] + [link.tile for link in design.links]
    return any(None in pin for pin in pins)


def _has_no_block_floats(design: Design) -> bool:
    return all(("r", EMULATED_MAC_DIMS[0]) not in kernel.options for kernel in design.kernels)


_BFLOAT16_KERNELS = ("add", "multiply", "relu")  # the library has these for that type alone
_ELEMENTWISE = (
    *_BFLOAT16_KERNELS,
    "copy",
    "aie.pass_through",
    "aie.combine",
    "aie.relu",
    "aie.activation",
    "aie.normalise",
)
_NPU1_KERNELS = Calibration("library kernels", 0.086, 15, ops=LIBRARY)
_NPU2_KERNELS = Calibration("library kernels", 0.024, 15, ops=LIBRARY)
_ESTIMATES = (
    Calibration("C++ kernels", 0.122, 24, ops=(COUNTED,)),
    Calibration("vectorised bodies", 0.105, 8, "fitted", ops=(VECTORISED,), dtypes=("bfloat16",)),
)
_COSTS = Costs(
    operation=OPERATION,
    release=15,  # IG
    task=3113,  # from the start of one queued task to that of the next (EMU)
    token=540,  # 0.3 us, on npu2 (AL)
    read_start=747,  # EMU
    write_end=171,  # EMU
    routines=ROUTINES,
)
_OMISSIONS = (
    Omission("AMD's placement of what is not pinned", when=_has_unpinned_node),
    Omission("the driver's timeout"),
    Omission("the cores' rounding of floats (all but bfloat16 are emulated)", dtypes=FLOATS),
    Omission("whether AMD's compiler links each math function", ops=MATH_FUNCTIONS),
)
# The launches, the Ddrs and npu2's task are what `python -m tests.calibration` fits.
NPU1 = Family(
    name="npu1",
    architecture="aie2",
    columns=4,
    stream_bytes=4,
    ddr=Ddr(one_way=16.4, page_cycles=7.3),
    costs=_COSTS,
    launch_seconds=171e-6,
    vector_unit=VectorUnit(
        32, {"int8": 256, "int16": 64, "bfloat16": 128}, 20, timings=NPU1_TIMINGS, issue=NPU1_ISSUE
    ),
    calibrations=(
        Calibration("matrix products", 0.085, 26, ops=("matmul",), dtypes=("int8", "bfloat16")),
        _NPU1_KERNELS,
        _NPU1_KERNELS._replace(ops=_BFLOAT16_KERNELS, dtypes=("bfloat16",)),
        *_ESTIMATES,
        Calibration("transfers", 0.015, 8, "fitted"),
    ),
    omissions=_OMISSIONS,
)
NPU2 = Family(
    name="npu2",
    architecture="aie2p",
    columns=8,
    stream_bytes=8,
    ddr=Ddr(one_way=34.9, page_cycles=18.3, both_ways=38.9, run_cycles=10.3),
    costs=_COSTS._replace(task=3240),
    launch_seconds=153e-6,
    vector_unit=VectorUnit(
        64, {"int8": 512, "int16": 128, "bfloat16": 128}, 20, timings=NPU2_TIMINGS, issue=NPU2_ISSUE
    ),
    calibrations=(
        Calibration(
            "matrix products",
            0.124,
            7,
            ops=("matmul",),
            dtypes=("bfloat16",),
            when=_has_no_block_floats,
        ),
        Calibration("matrix-vector products", 0.074, 9, ops=("aie.matvec",), dtypes=("bfloat16",)),
        Calibration("element-wise work", 0.064, 35, ops=_ELEMENTWISE, dtypes=("bfloat16",)),
        _NPU2_KERNELS,
        _NPU2_KERNELS._replace(ops=("matmul",), dtypes=tuple(PRODUCT_TYPES)),
        *_ESTIMATES,
        Calibration("transfers", 0.056, 8, "fitted"),
    ),
    omissions=(
        *_OMISSIONS,
        Omission("the precision of products done in bfp16", ops=("matmul",), dtypes=("bfloat16",)),
    ),
    has_pad_value=True,
)
FAMILIES = (NPU1, NPU2)
_CLOCK_HZ = 1.8e9
_CHANNELS: dict[TileKind, str] = {
    "core": "core_channels",
    "memory": "memory_channels",
    "interface": "shim_channels",
}


def kind_of(tile: Tile) -> TileKind:
    row = tile[1]
    return "interface" if row == SHIM_ROW else "memory" if row == MEMORY_ROW else "core"


def home_kind(buffer: Buffer) -> TileKind:
    """Return the kind of tile that a buffer is on."""
    return "memory" if buffer.tile[1] == MEMORY_ROW else "core"


def reaches(core: Tile, memory: Tile) -> bool:
    """Return whether a core can address a tile's memory: its own, or that north, south or west."""
    step = (memory[0] - core[0], memory[1] - core[1])
    return kind_of(memory) == "core" and step in ((0, 0), (0, 1), (0, -1), (-1, 0))


def stock_parameters(family: Family, columns: int) -> p.Parameters:
    """Return the parameters of an NPU, or of its first few columns."""
    model, manual, emulator = "mlir-aie's target model", "AMD's manual AM020", "xdna-emu, on npu1"
    manuals = "AMD's manuals AM020 and AM027"
    costs, unit = family.costs, family.vector_unit
    channels = (
        p.Parameter(name, f"a {LIMITS[kind].title}'s DMA channels", "each way", 1, 64).of(
            LIMITS[kind].channels, model
        )
        for kind, name in _CHANNELS.items()
    )
    return p.Parameters(
        family.name + (f"_{columns}col" if columns < family.columns else ""),
        p.ROWS.of(4, model, most=32),
        p.COLUMNS.of(columns, model, most=32),
        p.CORE_MEMORY.of(LIMITS["core"].memory, model, least=2 * DEFAULT_STACK),
        p.SHARED_MEMORY.of(LIMITS["memory"].memory, model, meaning="the size of a memory tile"),
        p.DRAM_BANDWIDTH.of(
            float(round(family.ddr.one_way * _CLOCK_HZ)),
            "fitted to published measurements",
            meaning="DRAM's bandwidth each way",
        ),
        p.LINK_BANDWIDTH.of(family.stream_bytes, manuals, meaning="each stream's bandwidth"),
        p.Parameter("streams", "the streams down or across a link", "", 1, 64, 4, model),
        p.HOP_CYCLES.of(4, manual),
        *channels,
        p.LANES.of(unit.vector_bytes // WORD, manuals, meaning="a kernel's 32-bit vector rate"),
        p.MACS.of(unit.macs["int8"], manuals, meaning="a kernel's int8 matrix rate"),
        p.CLOCK_HZ.of(_CLOCK_HZ, "measured by ignite-xdna and artlite"),
        p.LAUNCH_SECONDS.of(family.launch_seconds, "fitted to published runs"),
        p.TASK_CYCLES.of(costs.task, "measured by xdna-emu (npu1); fitted (npu2)"),
        p.READ_CYCLES.of(costs.read_start, f"measured by {emulator}"),
        p.WRITE_CYCLES.of(costs.write_end, f"measured by {emulator}"),
    )


@dataclass(frozen=True, eq=False)
class NpuArray:
    """One NPU: what its family has, with its parameters applied."""

    family: Family
    parameters: p.Parameters

    @cached_property
    def chip(self) -> Chip:
        given, unit = self.parameters, self.family.vector_unit
        tiles = itertools.product(range(given.columns), range(FIRST_CORE_ROW + given.rows))
        macs = {dtype: math.ceil(rate * given.scale("macs")) for dtype, rate in unit.macs.items()}
        issue = unit.issue and unit.issue.scaled(given.scale("lanes"), given.scale("macs"))
        return Chip(
            given,
            tiles={tile: kind_of(tile) for tile in tiles},
            titles={kind: limits.title for kind, limits in LIMITS.items()},
            costs=self.family.costs._replace(
                task=given.task_cycles, read_start=given.read_cycles, write_end=given.write_cycles
            ),
            vector_unit=unit._replace(vector_bytes=WORD * given.lanes, macs=macs, issue=issue),
            stock_calibrations=self.family.calibrations,
            omissions=self.family.omissions,
        )

    def tiles_of(self, kind: TileKind) -> list[Tile]:
        return [tile for tile, each in self.chip.tiles.items() if each == kind]

    @cached_property
    def limits(self) -> dict[TileKind, TileLimits]:
        """What each kind of tile has. More channels bring descriptors and locks in proportion."""
        given, limits = self.parameters, {}
        memories = {"core": given.core_memory, "memory": given.shared_memory, "interface": 0}
        for kind, stock in LIMITS.items():
            channels = int(given[_CHANNELS[kind]].value)
            most = max(channels, stock.channels)
            limits[kind] = stock._replace(
                memory=memories[kind],
                channels=channels,
                descriptors=stock.descriptors * most // stock.channels,
                locks=stock.locks * most // stock.channels,
            )
        return limits

    @cached_property
    def buses(self) -> tuple[Bus, ...]:
        """The buses to DDR, whose speed in seconds does not depend on the array's clock."""
        speed = self.parameters.scale("dram_bandwidth") / self.parameters.scale("clock_hz")
        return tuple(
            bus._replace(
                bandwidth=bus.bandwidth * speed,
                run_cycles=bus.run_cycles / speed,
                page_cycles=bus.page_cycles / speed,
            )
            for bus in self.family.ddr.buses()
        )

    @cached_property
    def widths(self) -> Widths:
        """The streams on each link. Half as many again go up, none between memory tiles (TM)."""
        tiles, streams = self.chip.tiles, self.parameters.streams
        steps = {(0, 1): streams * 3 // 2, (0, -1): streams, (-1, 0): streams, (1, 0): streams}
        return {
            (column, row): {
                (column + across, row + up): width
                for (across, up), width in steps.items()
                if (column + across, row + up) in tiles and not (across and kind == "memory")
            }
            for (column, row), kind in tiles.items()
        }

    def stream_timing(self, hops: int) -> tuple[int, int]:
        """Return the bytes that a route holds, and the cycles to cross it (AM020)."""
        given = self.parameters
        # The two DMAs hold 12 and 16 words (EMU), the last switch 6, and each hop 8.
        words = 12 + 16 + 6 + 8 * hops * given.scale("hop_cycles")
        return WORD * math.ceil(words * given.scale("link_bandwidth")), 3 + given.hop_cycles * hops
