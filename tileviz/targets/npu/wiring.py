"""How a placed graph is wired on an NPU: which fifos share memory, and what the rest get.

These are mlir-aie's rules, by which a declared depth is often not what a core gets.
"""

from collections.abc import Mapping
from typing import Any

from tileviz.design import Design, End, Fifo, Worker
from tileviz.layout import Pattern
from tileviz.machine import Machine, Stream, Tile
from tileviz.machine.graph_rules import largest_acquire
from tileviz.machine.routing import Net, path_length, route
from tileviz.machine.wiring import Placement, Terminal, Wiring, could_share, declared_depth
from tileviz.targets.npu import cascades, ddr
from tileviz.targets.npu.allocation import declaration_ranks, spilled_links
from tileviz.targets.npu.chip import QUEUE_DEPTH, WORD, NpuArray, reaches
from tileviz.targets.npu.patterns import programmed_layout


def wire(design: Design, array: NpuArray, placement: Placement) -> Machine:
    """Return the Machine of a placement, whether or not it fits. `account` says that."""
    return _NpuWiring(design, array, placement).machine()


def shared_home(fifo: Fifo, producer: Tile, consumer: Tile) -> Tile | None:
    """Return the tile whose memory both cores reach, if they are neighbours."""
    if not (reaches(producer, consumer) or reaches(consumer, producer)):
        return None
    column, row = fifo.home
    homes = [producer, consumer] if column is None or row is None else [(column, row)]
    return next(
        (home for home in homes if reaches(producer, home) and reaches(consumer, home)), None
    )


class _NpuWiring(Wiring):
    queue_depth = QUEUE_DEPTH
    word = WORD

    def __init__(self, design: Design, array: NpuArray, placement: Placement) -> None:
        super().__init__(design, array.chip, placement)
        self.array, self.bandwidth = array, array.chip.link_bandwidth
        self.contended = ddr.contended(design, array.buses, self.bandwidth)

    def shared_home(self, fifo: Fifo, tiles: list[Tile]) -> Tile | None:
        if fifo.cascade:
            return tiles[0]
        return shared_home(fifo, *tiles) if could_share(self.design, fifo) else None

    def add_shared_pool(self, fifo: Fifo, home: Tile) -> int:
        if not fifo.cascade:
            return super().add_shared_pool(fifo, home)
        if depth := cascades.depth_of(self.design, fifo):
            return self.parts.add_pool(fifo.name, home, fifo.type, depth)
        return self.parts.add_rendezvous(fifo.name, home, fifo.type)

    def streams(self, nets: Mapping[str, Net]) -> list[Stream]:
        streams = []
        for name, hops in zip(nets, route(list(nets.values()), self.array.widths), strict=True):
            length = max(path_length(hops, sink) for sink in nets[name][1])
            streams.append(Stream(name, hops, self.bandwidth, *self.array.stream_timing(length)))
        return streams

    def numbering_order(self, terminals: list[Terminal]) -> list[Terminal]:
        """Put links that use a neighbour's memory first, as only the low channels reach it."""
        spilled = spilled_links(self.design, self.array, self.placement)
        rank = declaration_ranks(self.design)
        return sorted(terminals, key=lambda each: (each.site not in spilled, rank[each.fifo.name]))

    def dram_bus(self, terminal: Terminal) -> tuple[int, bool]:
        way = ddr.READS if terminal.sends else ddr.WRITES
        return way, way in self.contended

    def build(self, **parts: Any) -> Machine:
        return self.parts.build(buses=self.array.buses, keeps_state=True, **parts)

    def depth_at(self, fifo: Fifo, end: End, worker: Worker) -> int:
        """Return one more buffer than the worker ever holds.

        The declared depth counts only when the ends' depths differ, which makes all of them exact.
        """
        declared, held = declared_depth(fifo, end), largest_acquire(worker, end)
        exact = any(declared_depth(fifo, other) != declared for other in fifo.ends)
        if exact or not held or held == declared == 1 or (fifo.initial and end is fifo.producer):
            return declared
        return held + 1

    def layout_at(self, fifo: Fifo, end: End) -> Pattern | None:
        return programmed_layout(self.design, fifo, end)
