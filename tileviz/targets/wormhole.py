"""Tenstorrent's Wormhole (n150): Tensix cores and DRAM banks on two one-way tori.

ISA: tenstorrent/tt-isa-documentation. METAL: tenstorrent/tt-metal. NPE: tenstorrent/tt-npe.
"""

from collections.abc import Iterator

from tileviz.compiler import TileRule
from tileviz.design import Design
from tileviz.design.model import WorkerRole
from tileviz.findings import Finding, error
from tileviz.kernels import VectorUnit
from tileviz.machine import Banking, Bus, Chip, Costs, Tile, TileKind
from tileviz.targets.networks import Network
from tileviz.targets.trios import TrioTarget

COLUMNS, ROWS = 10, 12
TILE = (32, 32)
_TENSIX_COLUMNS = (1, 2, 3, 4, 6, 7, 8, 9)
_TENSIX_ROWS = (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)
_BANK_ROWS = {0: (11, 1, 5, 7), 5: (1, 11, 2, 9, 8, 3, 5, 7)}
BANKS = tuple((column, row) for column, rows in _BANK_ROWS.items() for row in rows)  # METAL
CORES = tuple((column, row) for row in _TENSIX_ROWS[:8] for column in _TENSIX_COLUMNS)

_L1_BYTES = 1_466_368  # what TT-Lang lets circular buffers take, of 1,499,136
_MOST_BUFFERS = _DEEPEST = 32
_LINK_BYTES, _BANK_BYTES, _HOP_CYCLES = 30, 24, 9  # per cycle (NPE, ISA); ISA

_COSTS = Costs(
    operation=1,
    release=10,
    task=10,
    token=0,
    read_start=150,  # with the hops back, near NPE's 154 to 270 for a whole read
    write_end=40,  # NPE
    lanes=64,
    macs=1024,  # a tile product in 32 cycles, at HiFi2 (METAL)
)


def route(source: Tile, sink: Tile, noc: int) -> list[tuple[Tile, Tile]]:
    """NoC 0 goes right and then down; NoC 1 goes up and then left. Both wrap round (ISA)."""
    hops, here = [], source
    for axis, step in ((0, 1), (1, 1)) if noc == 0 else ((1, -1), (0, -1)):
        while here[axis] != sink[axis]:
            there = (here[0] + step * (axis == 0)) % COLUMNS, (here[1] + step * (axis == 1)) % ROWS
            hops.append((here, there))
            here = there
    return hops


def _network() -> Network:
    """Readers use NoC 0 and writers NoC 1, the pairing that reaches the most bandwidth (ISA)."""
    buses = [Bus(f"DRAM bank {bank}", _BANK_BYTES) for bank in range(len(BANKS))]
    links: dict[tuple[int, Tile, Tile], int] = {}

    def crossing(source: Tile, sink: Tile, noc: int) -> Iterator[int]:
        for start, stop in route(source, sink, noc):
            if (noc, start, stop) not in links:
                links[noc, start, stop] = len(buses)
                name = f"NoC {noc} from {start} to {stop}"
                buses.append(Bus(name, _LINK_BYTES, _HOP_CYCLES, (start, stop)))
            yield links[noc, start, stop]

    paths: dict[tuple[Tile, WorkerRole], list[list[int]]] = {}
    for core in CORES:
        paths[core, "reader"] = [[at, *crossing(bank, core, 0)] for at, bank in enumerate(BANKS)]
        paths[core, "writer"] = [[*crossing(core, bank, 1), at] for at, bank in enumerate(BANKS)]
    return Network.of(buses, paths)


def _check(design: Design) -> Iterator[Finding]:
    if spare := design.fifos[_MOST_BUFFERS:]:
        message = (
            f"Each core needs {len(design.fifos)} circular buffers and has {_MOST_BUFFERS}. "
            "Read fewer tensors, or fewer separate parts of them."
        )
        yield error("locks", message, [fifo.name for fifo in design.fifos], spare[0].source)
    for fifo in (fifo for fifo in design.fifos if fifo.depth > _DEEPEST):
        message = (
            f"'{fifo.name}' has a depth of {fifo.depth}, and a circular buffer {_DEEPEST} at most."
        )
        yield error("locks", message, [fifo.name], fifo.source)
        break


def _tiles() -> dict[Tile, TileKind]:
    tiles: dict[Tile, TileKind] = {(c, r): "interface" for c in range(COLUMNS) for r in range(ROWS)}
    tiles.update({(column, row): "core" for column in _TENSIX_COLUMNS for row in _TENSIX_ROWS})
    tiles.update(dict.fromkeys(BANKS, "memory"))
    return tiles


WORMHOLE = TrioTarget(
    Chip(
        name="wormhole",
        tiles=_tiles(),
        titles={"core": "Tensix core", "memory": "DRAM bank", "interface": "router"},
        clock_hz=1e9,
        launch_seconds=360e-6,  # the floor of small matrix products, timed on the host (METAL)
        costs=_COSTS,
        vector_unit=VectorUnit(128, {"bfloat16": 1024, "float32": 1024}, 10),
        calibration="uncalibrated estimate",
    ),
    CORES,
    TileRule(TILE, _L1_BYTES, pads=True),
    Banking(len(BANKS), TILE, granule=32, face=(16, 16), sites=BANKS),
    _network,
    _check,
    ("ttlang",),
)
