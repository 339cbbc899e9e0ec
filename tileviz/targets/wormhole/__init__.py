"""Tenstorrent's Wormhole (n150): Tensix cores and DRAM banks on two one-way tori."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tileviz.compiler import TileRule
from tileviz.compiler.graph.blocking import Blocking
from tileviz.design import Design
from tileviz.design.model import WorkerRole
from tileviz.findings import Finding, error
from tileviz.machine import Bus, Pool, Tile
from tileviz.machine.parameters import Parameters
from tileviz.targets.block_workers import mapped_blocks
from tileviz.targets.noc import NocTarget
from tileviz.targets.target import Export, lazy
from tileviz.targets.wormhole.chip import (
    BANKS,
    INTERLEAVING,
    MOST_BUFFERS,
    PARAMETERS,
    TILE,
    make_chip,
    tensix_cores,
)
from tileviz.targets.wormhole.costs import WormholeCostModel, reads_on_both_tori
from tileviz.targets.wormhole.noc import Noc
from tileviz.trace.measured import TraceFormat

_DEEPEST = 32
_USUAL_NOCS = {"reader": 0, "writer": 1}  # which reach the most bandwidth (tt-isa-documentation)
_EXPORTS = {
    "ttlang": Export("TT-Lang", "_ttlang.py", lazy("tileviz.targets.wormhole.ttlang:write"))
}
_TRACE_FORMATS = (
    TraceFormat(
        "a NoC trace for tt-npe",
        r'(?s)\A\s*\[(?=.*"proc"\s*:)(?=.*"sx"\s*:)',
        lazy("tileviz.targets.wormhole.traces:read_noc_trace"),
    ),
    TraceFormat(
        "tt-metal's profile_log_device.csv",
        r"(?i)CHIP_FREQ\[MHz\]|RISC processor type",
        lazy("tileviz.targets.wormhole.traces:read_device_log"),
    ),
)


class Wormhole(NocTarget):
    """Tenstorrent's Wormhole. It has no memory tiles, so a link lies in a core's L1."""

    exports = _EXPORTS
    trace_formats = _TRACE_FORMATS
    interleaving = INTERLEAVING
    widest_element = 4

    def __init__(self, parameters: Parameters) -> None:
        self.chip = make_chip(parameters)
        self.cores = self.link_tiles = tensix_cores(parameters.rows, parameters.columns)
        self.rule = TileRule(TILE, parameters.core_memory, pads=True)
        self.noc = Noc(self.chip)
        self.memories = tuple(self.noc.banks.values())
        self.ports = {tile: at for at, tile in enumerate(BANKS)}
        self.multicast_share = parameters.multicast_share

    @functools.cached_property
    def cost_model(self) -> WormholeCostModel:
        return WormholeCostModel(self.chip, self.rule.memory, self.indexing)

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        if not reads_on_both_tori(blocking):
            return super().map_blocks(blocking, outline)
        design = mapped_blocks(blocking, outline, self.cores, self.chip.columns, pins=True)
        # The other torus carries about a quarter as much from DRAM. These cores lie on diagonals.
        turned = {tile for tile in self.cores if sum(tile) % 4 == 0}
        workers = (
            replace(each, noc=1) if each.role == "reader" and each.tile in turned else each
            for each in design.workers
        )
        return replace(design, workers=tuple(workers))

    def route(self, source: Tile, sink: Tile, role: WorkerRole) -> Iterator[Bus]:
        return self.noc.route(source, sink, _USUAL_NOCS[role])

    def copy_routes(self, core: Tile, role: WorkerRole) -> Iterable[Iterable[Bus]]:
        return self.routes_on(core, role, None)

    def routes_on(self, core: Tile, role: WorkerRole, noc: int | None) -> Iterable[Iterable[Bus]]:
        noc = _USUAL_NOCS[role] if noc is None else noc
        if role == "writer":
            return [self.noc.route(core, bank, noc) for bank in BANKS]
        return [self.noc.route(bank, core, noc) for bank in BANKS]

    def stream_timing(self, hops: int, bandwidth: int) -> tuple[int, int]:
        # The network holds nothing: a receiver signals that it has room, and then the write goes.
        chip = self.chip
        return 0, 2 * hops * chip.hop_cycles + chip.task_cycles + chip.write_cycles

    def check_pools(self, design: Design, pools: Sequence[Pool]) -> Iterator[Finding]:
        circular = [pool for pool in pools if pool.free is not None]
        if spare := circular[MOST_BUFFERS:]:
            message = (
                f"The core at {spare[0].tile} needs {len(circular)} circular buffers and has "
                f"{MOST_BUFFERS}. Read fewer tensors, or fewer separate parts of them."
            )
            nodes = [pool.node for pool in circular]
            yield error("locks", message, nodes, design.by_name[spare[0].node].source)
        if deep := next((pool for pool in circular if pool.depth > _DEEPEST), None):
            message = (
                f"'{deep.node}' has a depth of {deep.depth}, and a circular buffer {_DEEPEST} at "
                "most."
            )
            yield error("locks", message, [deep.node], design.by_name[deep.node].source)


WORMHOLE = Wormhole(PARAMETERS)
TARGETS = [WORMHOLE]
