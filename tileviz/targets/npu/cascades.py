"""The cascade: a wire from each core to the one south or east of it, which kernels write and read.

In a design it is a fifo whose objects are the words of one call. Each call that uses it gets those
as further arguments, which a kernel on the chip does not have.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from tileviz.design import Design, End, Fifo, Worker
from tileviz.design.edits import find
from tileviz.findings import Finding, error, unsupported
from tileviz.ir import nodes as n
from tileviz.ir.walk import ports_of_objects, refs, rewrite
from tileviz.machine import Tile
from tileviz.machine.graph_rules import largest_acquire
from tileviz.machine.wiring import Placement, Site, could_share, sites_of

WORD_BYTES = 64
_BUFFERED_WORDS = 4  # two at each end (AM020, "AIE-ML Interfaces")
_MOST_TRIES = 20_000  # of a tile for a worker, in the search for a placement


def cascades_of(design: Design) -> list[Fifo]:
    return [fifo for fifo in design.fifos if fifo.cascade]


def depth_of(design: Design, cascade: Fifo) -> int:
    """Return the objects that a cascade holds, or 0 if the calls at its ends must run together."""
    held = [largest_acquire(find(design, e.node or "", Worker), e) for e in cascade.ends]
    fitting = _BUFFERED_WORDS * WORD_BYTES // cascade.type.nbytes
    return max(sum(held), fitting) if fitting or max(held) > 1 else 0


def check_cascades(design: Design) -> Iterator[Finding]:
    """Yield what is wrong with a design's cascades, wherever their workers are placed."""
    taken = Counter[tuple[str | None, str]]()
    for fifo in cascades_of(design):
        texts = []
        if not could_share(design, fifo) or fifo.initial or len({e.node for e in fifo.ends}) < 2:
            texts.append("must join two workers, with no layout, repeat, DMA or initial values.")
        if fifo.type.nbytes % WORD_BYTES:
            texts.append(f"carries {fifo.type}, which is not whole words of {WORD_BYTES} bytes.")
        for end, side in zip(fifo.ends, ("output", "input"), strict=False):
            taken[end.node, side] += 1
            if taken[end.node, side] > 1:
                texts.append(f"is a second cascade {side} of '{end.node}', and a core has one.")
        for text in texts:
            yield error("structure", f"Cascade '{fifo.name}' {text}", [fifo.name], fifo.source)


def _next_tiles(tile: Tile) -> tuple[Tile, Tile]:
    column, row = tile
    return (column, row - 1), (column + 1, row)


def misplaced_cascades(design: Design, tiles: Placement) -> Iterator[tuple[Finding, list[Site]]]:
    """Yield an error for each cascade that goes the wrong way or too far, with its two workers."""
    for fifo in cascades_of(design):
        source, target = sites = sites_of(design, fifo)
        if tiles[target] not in _next_tiles(tiles[source]):
            south, east = _next_tiles(tiles[source])
            message = (
                f"Cascade '{fifo.name}' goes from '{source}' on {tiles[source]} to '{target}' on "
                f"{tiles[target]}. A cascade reaches only the next core to the south or the east, "
                f"here {south} or {east}. Move or unpin one of them."
            )
            yield error("routing", message, [fifo.name, *map(str, sites)], fifo.source), sites


def cascade_tiles(design: Design, choices: Mapping[Site, list[Tile]]) -> Placement:
    """Return tiles for the workers on cascades that put each after the last, or none at all."""
    pairs = (sites_of(design, fifo) for fifo in cascades_of(design))
    after = {sites[0]: sites[1] for sites in pairs}
    chains = [[head] for head in after if head not in after.values()]
    for chain in chains:
        while chain[-1] in after:
            chain.append(after[chain[-1]])
    chains.sort(key=lambda chain: (min(len(choices[site]) for site in chain), -len(chain)))
    order = [site for chain in chains for site in chain]
    before = {target: source for source, target in after.items()}
    pinned = {choices[w.name][0]: w.name for w in design.workers if len(choices[w.name]) == 1}
    tries = itertools.count()

    def completed(placed: Placement) -> Placement | None:
        if len(placed) == len(order):
            return placed
        site = order[len(placed)]
        # A chain starts in the north-west, which leaves it the most room.
        starts = sorted(choices[site], key=lambda tile: (tile[0], -tile[1]))
        for tile in _next_tiles(placed[before[site]]) if site in before else starts:
            is_free = pinned.get(tile, site) == site and tile not in placed.values()
            is_legal = is_free and tile in choices[site] and next(tries) < _MOST_TRIES
            if is_legal and (whole := completed(placed | {site: tile})):
                return whole
        return None

    return completed({}) or {}


def without_cascades(design: Design) -> Design:
    """Return a design as AMD's tools see it, in which only the kernels' code uses the cascades."""
    if not cascades_of(design):
        return design
    dropped = {
        worker.name: {at for at, (fifo, _) in design.ports(worker).items() if fifo.cascade}
        for worker in design.workers
    }

    def renumbered(end: End) -> End:
        earlier = sum(at < end.port for at in dropped.get(end.node or "", ()))
        return replace(end, port=end.port - earlier)

    fifos = (
        replace(f, producer=renumbered(f.ends[0]), consumers=tuple(map(renumbered, f.consumers)))
        for f in design.fifos
        if not f.cascade
    )
    arities = {k.name: len(k.external.parameters) for k in design.kernels if k.external}
    workers = (_without_ports(w, dropped[w.name], arities) for w in design.workers)
    return replace(design, workers=tuple(workers), fifos=tuple(fifos))


def _without_ports(worker: Worker, dropped: set[int], arities: Mapping[str, int]) -> Worker:
    program = worker.program
    ports = {program.params[at].name for at in dropped}
    objects = {var for var, port in ports_of_objects(program.body).items() if port in ports}

    def stripped(step: n.Stmt) -> list[n.Stmt]:
        if isinstance(step, n.Acquire | n.Release) and step.port in ports:
            return []
        if isinstance(step, n.Call) and step.kernel in arities:
            step = replace(step, args=step.args[: arities[step.kernel]])
        if any(ref.base in objects for ref in refs(step)):
            message = (
                f"Worker '{worker.name}' uses a cascade outside a C++ kernel, which an export "
                "cannot. Move that into a kernel that calls put_mcd or get_scd, or use a fifo."
            )
            raise unsupported(message, worker.name, step.source)
        return [step]

    params = tuple(param for param in program.params if param.name not in ports)
    return replace(
        worker, program=replace(program, params=params, body=rewrite(program.body, stripped))
    )
