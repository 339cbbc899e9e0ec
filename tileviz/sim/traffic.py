"""Counts the bytes that a run moved: for each tensor, at each level of the memory hierarchy."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.design import Buffer, Design, Fifo, Link, Tensor, Worker
from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.dependence import POINTS_AT_ONCE, mesh_of
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.footprint import Access, accesses_in
from tileviz.ir.interpreter import value_of
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import refs, touched, variables
from tileviz.kernels import copy
from tileviz.machine import HostChannel, Machine, Path, Tile
from tileviz.sim.log import EventLog
from tileviz.sim.work import releases
from tileviz.tables import as_html, as_text

Level = Literal["dram", "shared", "network", "local"]
LEVELS: tuple[Level, ...] = get_args(Level)
OTHER = "(other)"  # stands for a tensor, for values that come from none and go to none

Mix = Mapping[str, float]  # the share of each tensor in some values


def checked_level(level: str) -> Level:
    """Return a level's name, or raise an error that lists the levels."""
    if level not in LEVELS:
        raise refusal(f"There is no level {level!r}. Use one of {', '.join(LEVELS)}.")
    return level


class Move(NamedTuple):
    """Bytes of one tensor that are read or written at one level, or that cross the network."""

    level: Level
    tensor: str
    bytes: float  # in the network, times the links that they cross
    tile: Tile | None = None  # for DRAM: the tile that asks for them
    is_read: bool = False  # for DRAM


@dataclass(frozen=True, repr=False)
class TrafficTable:
    """The bytes that a run read and wrote at each level, for each tensor.

    An object counts once when it is written to a memory, and once each time it is sent or used.
    The network counts each byte once for every link that it crosses.

    Example:
        >>> run = tv.simulate(tv.examples.split_join(), data=False)
        >>> run.traffic().bytes["dram"]
        {'a': 192, 'c': 192}
    """

    bytes: Mapping[Level, Mapping[str, int]]  # by level, and then by tensor
    compulsory: Mapping[str, int]  # the least that each tensor must move at DRAM
    by_tile: Mapping[Tile, int]  # the bytes at DRAM, by the tile that asked for them

    def total(self, level: str, tensor: str | None = None) -> int:
        """Return the bytes at one level, in all or for one tensor.

        Args:
            level: "dram", "shared", "network" or "local".
            tensor: A tensor's name, or None for all of them.

        Example:
            >>> tv.simulate(tv.examples.split_join(), data=False).traffic().total("dram")
            384
        """
        counts = self.bytes[checked_level(level)]
        if tensor is not None and tensor not in counts:
            raise refusal(f"There is no tensor {tensor!r}. The design has {', '.join(counts)}.")
        return sum(counts.values()) if tensor is None else counts[tensor]

    def _rows(self) -> list[list[str]]:
        def row(name: str, tensor: str | None, least: int) -> list[str]:
            times = f"{self.total('dram', tensor) / least:,.3g}×" if least else ""
            return [
                name,
                *(f"{self.total(level, tensor):,}" for level in LEVELS),
                f"{least:,}",
                times,
            ]

        each = (row(name, name, least) for name, least in self.compulsory.items())
        headings = ["tensor", *LEVELS, "compulsory", "dram / compulsory"]
        return [headings, *each, row("in all", None, sum(self.compulsory.values()))]

    def __repr__(self) -> str:
        return f"{_CAPTION}\n{as_text(self._rows(), range(1, 7))}"

    def _repr_html_(self) -> str:
        return as_html(self._rows(), range(1, 7), _CAPTION)


_CAPTION = "Bytes read and written. In the network, bytes times links crossed."


def count_traffic(design: Design, machine: Machine, log: EventLog) -> TrafficTable:
    """Add up all that a run moved until its chip came to rest."""
    sums, by_tile = Counter[tuple[Level, str]](), Counter[Tile]()
    reads = Counter[str]()
    for level, tensor, size, tile, is_read in _moves(design, machine, log):
        sums[level, tensor] += size  # type: ignore[assignment]
        if level == "dram" and tile:
            by_tile[tile] += round(size)
            reads[tensor] += round(size) if is_read else 0
    compulsory = {}
    for each in machine.tensors:
        read, whole = reads[each.name], each.type.nbytes
        written = round(sums["dram", each.name]) - read
        compulsory[each.name] = min(read, whole) if each.role == "input" or each.initial else 0
        compulsory[each.name] += 0 if each.role == "scratch" else min(written, whole)
    if any(sums[level, OTHER] for level in LEVELS):
        compulsory[OTHER] = 0
    counts = {level: {name: round(sums[level, name]) for name in compulsory} for level in LEVELS}
    return TrafficTable(counts, compulsory, by_tile)


def _moves(design: Design, machine: Machine, log: EventLog) -> Iterator[Move]:
    transfers = _host_transfers(machine, log)
    mixes = _tensors_carried(design, transfers)

    def shared_out(level: Level, node: str, size: float) -> Iterator[Move]:
        return (Move(level, tensor, size * share) for tensor, share in mixes[node].items())

    def level_of(tile: Tile) -> Level:
        return "shared" if machine.chip.tiles[tile] == "memory" else "local"

    for stream, progress in zip(machine.streams, log.streams, strict=True):
        yield from shared_out("network", stream.fifo, progress.sent * len(stream.hops))
    for channel in machine.channels.values():
        fifo, sent = machine.streams[channel.stream].fifo, log.streams[channel.stream].sent
        if isinstance(channel, HostChannel):
            for tensor, size in transfers[fifo, channel.sends].items():
                yield Move("dram", tensor, size, channel.tile, channel.sends)
        else:
            yield from shared_out(level_of(channel.tile), fifo, sent)
    for core in machine.processors.values():
        for port, objects in releases(machine, log, core).items():
            node, pool = core.bound[port][:2]
            yield from shared_out(
                "local", node, len(objects) * machine.pools[pool or 0].type.nbytes
            )
    for copied in log.copies:
        if copied.on_chip is not None:
            size = copied.page_bytes * len(copied.entries) // 3
            yield from shared_out("local", copied.tensor, size)
            yield from shared_out("network", copied.tensor, size * _links(machine, copied.on_chip))
    yield from _copies(machine, log)
    yield from _in_place(machine)


def _host_transfers(machine: Machine, log: EventLog) -> dict[tuple[str, bool], Counter[str]]:
    """Return the bytes of each tensor that the host moved, by fifo and by whether it filled it."""
    found = defaultdict[tuple[str, bool], Counter[str]](Counter)
    for transfer in log.transfers:
        channel = machine.channels[transfer.channel]
        moved = found[machine.streams[channel.stream].fifo, channel.sends]
        # A transfer that nothing awaits may be left unfinished.
        left = log.streams[channel.stream].sent - moved.total()
        moved[transfer.tensor] += min(transfer.nbytes, left)
    return found


def _links(machine: Machine, path: Path) -> int:
    hops = (machine.buses[at].hop for leg in path for at in (leg.bus, *leg.onward))
    return sum(hop is not None and hop[0] != hop[1] for hop in hops)


def _copies(machine: Machine, log: EventLog) -> Iterator[Move]:
    for copied in (each for each in log.copies if each.on_chip is None):
        core, size = machine.processors[copied.actor], copied.page_bytes
        pages = Counter[int]()
        for banks, count in Counter(copied.entries[2::3]).items():
            for bank in banks:
                pages[bank] += count
        paths = core.paths_of(copied.is_read)
        crossings = sum(count * _links(machine, paths[bank]) for bank, count in pages.items())
        yield Move("dram", copied.tensor, size * pages.total(), core.tile, copied.is_read)
        yield Move("network", copied.tensor, size * crossings)


def _in_place(machine: Machine) -> Iterator[Move]:
    """Yield the traffic of tensors that the host's Program uses where they lie."""
    host, names = machine.host, {tensor.name for tensor in machine.tensors}
    facts, in_dram = facts_of(host.program, host.types), {}
    for slot, binding in enumerate(host.bindings):
        if binding.pool is not None and binding.node in names:
            pool = machine.pools[binding.pool]
            if machine.chip.tiles[pool.tile] == "interface":
                in_dram[slot] = pool
            else:
                yield Move("local", pool.node, pool.type.nbytes)
    for access in accesses_in(host.program.body) if in_dram else ():
        if held := in_dram.get(facts.slot_of(access.ref)):
            is_staged = any(facts.slot_of(ref) not in in_dram for ref in refs(access.statement))
            type = facts.type_of(access.ref)
            size = _times_made(access, facts) * type.size * numpy_dtype(type.dtype).itemsize
            yield Move("dram", held.node, size, held.tile, not access.writes)
            yield Move("shared", held.node, 2 * size if is_staged else 0)
    for step in machine.lockstep.steps if machine.lockstep else ():
        for tensor, size in step.moved:
            yield from (Move("network", tensor, size), Move("local", tensor, 2 * size))


def _times_made(access: Access, facts: Facts) -> int:
    """Return how often a run makes an access.

    A loop whose trips are not constant counts as one trip. A condition is taken to hold, unless
    only the indices of the other loops decide it.
    """
    loops = {loop.var: trips for loop in access.loops if (trips := steps(loop)) is not None}
    tests = [t for t in access.conditions if not refs(t) and loops.keys() >= {*variables(t)}]
    tested = {var: loops[var] for test in tests for var in variables(test)}
    cases, times = (math.prod(len(v[: 2**62]) for v in each.values()) for each in (tested, loops))
    if not 0 < cases <= POINTS_AT_ONCE:
        return times
    holds = np.ones([*map(len, tested.values())], bool)
    with np.errstate(all="ignore"):
        for test in tests:
            holds &= np.asarray(value_of(test, facts.scope, mesh_of(tested)), bool)
    return times // cases * int(holds.sum())


def _tensors_carried(
    design: Design, transfers: Mapping[tuple[str, bool], Counter[str]]
) -> Mapping[str, Mix]:
    """Return the tensors whose values each fifo carries.

    Values belong to the tensor that they were read from for as long as they are only copied. Once
    they are computed with, they belong to the nearest tensor that they go on to be written to.
    """
    copied, feeding = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    read = {fifo: moved for (fifo, fills), moved in transfers.items() if fills}
    written = {fifo: moved for (fifo, fills), moved in transfers.items() if not fills}
    owners: tuple[Link | Worker, ...] = (*design.links, *design.workers)
    for owner in owners:
        inputs = [fifo.name for fifo, _ in design.inputs(owner.name)]
        for fifo, _ in design.outputs(owner.name):
            feeding[fifo.name] += inputs
            copied[fifo.name] += inputs if isinstance(owner, Link) else ()
        for source, target in _plain_copies(design, owner) if isinstance(owner, Worker) else ():
            copied[target].append(source)
    for tensor in design.tensors:
        read[tensor.name] = Counter([tensor.name])
        written.update(dict.fromkeys(copied.pop(tensor.name, ()), read[tensor.name]))

    mixes = {node: _normalised([moved]) for node, moved in read.items() if moved.total()}
    waiting = {target: set(sources) for target, sources in copied.items() if target not in mixes}
    users = defaultdict[str, list[str]](list)
    for target, sources in waiting.items():
        for source in sources:
            users[source].append(target)
    pending = deque(mixes)
    while pending:
        for target in users[source := pending.popleft()]:
            waiting[target].remove(source)
            if not waiting[target]:
                mixes[target] = _normalised(_weighted(design, mixes, copied[target]))
                pending.append(target)

    results = deque(
        (node, _normalised([moved])) for node, moved in written.items() if moved.total()
    )
    while results:
        node, mix = results.popleft()
        if node not in mixes:
            mixes[node] = mix
            results += ((source, mix) for source in feeding[node])
    return defaultdict(lambda: {OTHER: 1}, mixes)


def _plain_copies(design: Design, worker: Worker) -> Iterator[tuple[str, str]]:
    """Yield the source and the target of a worker's copies, if the target gets nothing else."""
    facts = facts_of(worker.program, design.parameter_types(worker))
    nodes = [argument.name if argument else "" for argument in design.arguments(worker)]
    copiers = {kernel.name for kernel in design.kernels if kernel.stock == copy.stock}
    sources = defaultdict[int, set[int | None]](set)  # None stands for a computed value
    for step in facts.statements:
        match step:
            case n.Copy():
                ends = facts.slots[step.tensor], facts.slot_of(step.local)
                source, target = ends if step.direction == "read" else ends[::-1]
                sources[target].add(source)
            case n.Multicast():
                for to in step.targets:
                    sources[facts.slot_of(to)].add(facts.slot_of(step.local))
            case n.Store(target=to, value=n.Ref() as value):
                sources[facts.slot_of(to)].add(facts.slot_of(value))
            case n.Call(args=(n.Ref() as value, n.Ref() as to)) if step.kernel in copiers:
                sources[facts.slot_of(to)].add(facts.slot_of(value))
            case n.Call():
                for ref in step.args:
                    is_port = isinstance(ref, n.Ref) and isinstance(ref.base, int)
                    if isinstance(ref, n.Ref) and (is_port or ref is step.args[-1]):
                        sources[facts.slot_of(ref)].add(None)
            case n.Store():
                for ref in touched(step, writes=True):
                    sources[facts.slot_of(ref)].add(None)
    for target, found in sources.items():
        if None not in found:
            yield from ((nodes[slot], nodes[target]) for slot in found if slot is not None)


def _weighted(design: Design, mixes: Mapping[str, Mix], sources: Iterable[str]) -> Iterator[Mix]:
    """Yield the mixes of a join's branches, each weighted by the size of its objects."""
    for source in sources:
        part = design.by_name[source]
        assert isinstance(part, Fifo | Buffer | Tensor)
        yield {tensor: share * part.type.nbytes for tensor, share in mixes[source].items()}


def _normalised(parts: Iterable[Mix]) -> Mix:
    total = defaultdict[str, float](float)
    for part in parts:
        for tensor, amount in part.items():
            total[tensor] += amount
    return {tensor: amount / sum(total.values()) for tensor, amount in total.items()}
