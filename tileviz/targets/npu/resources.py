"""Resource accounting: what a placed design takes of each tile, and what does not fit."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tileviz import machine
from tileviz.compiler.vector_nests import vector_form
from tileviz.design import Design, Fifo, Link, Worker
from tileviz.findings import NOWHERE, Code, Finding, error
from tileviz.ir.affine import steps
from tileviz.ir.nodes import Block, Finish, For, Transfer
from tileviz.ir.walk import blocks
from tileviz.machine import Channel, Machine, Pool, Processor, Tile, TileChannel, Usage
from tileviz.machine.wiring import Site, could_share, declared_depth, sites_of
from tileviz.targets.npu.allocation import link_buffers
from tileviz.targets.npu.chip import DEFAULT_STACK, LIMITS, LOCAL_CHANNELS, NpuArray, kind_of
from tileviz.targets.npu.patterns import host_patterns, shim_tasks

_FEWER_CHANNELS = "Pack two streams into one fifo, or move a fifo or link to another tile."
_FEWER_DESCRIPTORS = "Each buffer takes one on each of its channels, so lower a depth or a repeat."
_HALVES = "Even and odd channels each have their own half."

_MOST_COUNTED = 256  # transfers in flight: far more than any shim has descriptors for


class Resource(NamedTuple):
    name: str
    code: Code
    remedy: str


MEMORY = Resource(machine.MEMORY, "memory", "Use smaller objects, or give an end its own depth.")
WORKERS = Resource("workers", "structure", "Pin one of them to another core.")
INPUTS = Resource(machine.INPUTS, "channels", _FEWER_CHANNELS)
OUTPUTS = Resource(machine.OUTPUTS, "channels", _FEWER_CHANNELS)
LOCKS = Resource("locks", "locks", "Each pool and each slice takes two. Use fewer fifos here.")
DESCRIPTORS = Resource("descriptors", "descriptors", _FEWER_DESCRIPTORS)
BY_PARITY = tuple(
    Resource(
        f"descriptors for its {parity} channels", "descriptors", f"{_HALVES} {_FEWER_DESCRIPTORS}"
    )
    for parity in ("even", "odd")
)
TASKS = Resource(
    "descriptors for transfers in flight",
    "descriptors",
    "Merge transfers with an outer repeat, or finish a group of them before starting more.",
)
REACHING = {
    channels: Resource(f"{channels.name} to a neighbour's memory", "channels", MEMORY.remedy)
    for channels in (INPUTS, OUTPUTS)
}


class Claim(NamedTuple):
    node: str
    amount: int
    sites: tuple[Site, ...]  # whose placement decides it
    note: str = ""
    avoidable: bool = False  # by a lone site, which might find room beside another tile


class Ledger:
    def __init__(self, array: NpuArray) -> None:
        self.limits = array.limits
        self._claims: dict[tuple[Tile, Resource, int], list[Claim]] = {}
        self._padding: Counter[Tile] = Counter()

    def allocate(self, tile: Tile, claim: Claim, buffers: int = 1) -> None:
        """Claim the memory of some equal buffers, each of which starts at an aligned address."""
        limits, each = self.limits[kind_of(tile)], claim.amount // buffers
        self.claim(tile, MEMORY, limits.memory, claim)
        self._padding[tile] += buffers * (aligned(each, limits.alignment) - each)

    def charge_padding(self) -> None:
        """Claim the gaps between buffers, on the tiles that would fit but for those."""
        for tile, padding in self._padding.items():
            limits = self.limits[kind_of(tile)]
            if 0 <= limits.memory - self.used(tile, MEMORY, limits.memory) < padding:
                claim = Claim("alignment", padding, (), f"to {limits.alignment} bytes")
                self.claim(tile, MEMORY, limits.memory, claim)

    def claim(self, tile: Tile, resource: Resource, limit: int, claim: Claim) -> None:
        self._claims.setdefault((tile, resource, limit), []).append(claim)

    def used(self, tile: Tile, resource: Resource, limit: int) -> int:
        return sum(claim.amount for claim in self._claims.get((tile, resource, limit), ()))

    def usage(self) -> tuple[Usage, ...]:
        return tuple(
            Usage(tile, resource.name, limit, tuple(_totals(claims).items()))
            for (tile, resource, limit), claims in self._claims.items()
        )

    def exclusive_links(self) -> int:
        """Return the most links of which no two can share a memory tile, for want of channels."""
        found: Counter[Resource] = Counter()
        for (tile, resource, limit), claims in self._claims.items():
            if kind_of(tile) == "memory" and resource in (INPUTS, OUTPUTS):
                found[resource] += sum(2 * need > limit for need in _alone(claims).values())
        return max(found.values(), default=0)

    def overruns(self) -> list["Overrun"]:
        return [
            Overrun(*key, claims)
            for key, claims in self._claims.items()
            if self.used(*key) > key[2]
        ]


class Overrun(NamedTuple):
    tile: Tile
    resource: Resource
    limit: int
    claims: list[Claim]

    @property
    def need(self) -> int:
        return sum(claim.amount for claim in self.claims)

    @property
    def is_hopeless(self) -> bool:
        """Whether one site alone takes too much, so that no placement can help."""
        return max(_alone(self.claims).values(), default=0) > self.limit

    def suspects(self) -> Iterator[Site]:
        return (site for claim in self.claims for site in claim.sites)

    def finding(self, design: Design) -> Finding:
        notes = {claim.node: f" ({claim.note})" if claim.note else "" for claim in self.claims}
        users = sorted(_totals(self.claims).items(), key=lambda user: -user[1])
        has_amounts = any(amount > 1 for _, amount in users)
        listed = ", ".join(
            f"{name} {amount:,}{notes[name]}" if has_amounts else name + notes[name]
            for name, amount in users
        )
        title = LIMITS[kind_of(self.tile)].title.capitalize()
        short = f", {self.need - self.limit:,} too few" if has_amounts else ""
        message = (
            f"{title} {self.tile} needs {self.need:,} {self.resource.name} and has "
            f"{self.limit:,}{short}: {listed}. {self.resource.remedy}"
        )
        owners = [site for site in self.suspects() if isinstance(site, str)]
        nodes = [name for name in (*dict(users), *owners) if name in design.by_name]
        source = design.by_name[nodes[0]].source if nodes else NOWHERE
        finding = error(self.resource.code, message, nodes, source)
        return finding.over_limit(self.resource.name, self.need, self.limit, self.tile)


def _alone(claims: list[Claim]) -> Counter[Site]:
    """Return what each site takes wherever it goes."""
    own: Counter[Site] = Counter()
    for claim in claims:
        if len(claim.sites) == 1 and not claim.avoidable:
            own[claim.sites[0]] += claim.amount
    return own


def _totals(claims: list[Claim]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for claim in claims:
        totals[claim.node] += claim.amount
    return totals


def account(design: Design, machine: Machine, array: NpuArray) -> Ledger:
    ledger = Ledger(array)
    for actor in machine.actors:
        if isinstance(actor, Processor) and actor.tile:
            _charge_core(ledger, design, machine, actor, actor.tile)
    cascades = {fifo.name for fifo in design.fifos if fifo.cascade}
    for pool in machine.pools:
        if pool.node not in cascades:
            _charge_pool(ledger, design, machine, pool)
    spilled = _charge_links(ledger, design, machine, array)
    ledger.charge_padding()
    for actor in machine.actors:
        if isinstance(actor, Channel):
            _charge_channel(ledger, design, machine, actor, actor.node in spilled)
    _charge_tasks(ledger, design, machine)
    return ledger


def aligned(nbytes: int, alignment: int) -> int:
    """Return a size rounded up to a multiple of `alignment`."""
    return nbytes + -nbytes % alignment


def stack_of(worker: Worker) -> int:
    return DEFAULT_STACK if worker.stack is None else worker.stack


def _charge_core(
    ledger: Ledger, design: Design, machine: Machine, core: Processor, tile: Tile
) -> None:
    worker, limits = design.by_name[core.name], ledger.limits["core"]
    assert isinstance(worker, Worker)
    ledger.claim(tile, WORKERS, 1, Claim(core.name, 1, (core.name,)))
    ledger.allocate(tile, Claim("the stack", stack_of(worker), (core.name,)))
    for nbytes in vector_form(core.program, core.types).sizes if core.vectorize else ():
        ledger.allocate(tile, Claim("intermediate arrays", nbytes, (core.name,)))
    for binding in core.bindings:
        if binding.locks:
            ledger.claim(tile, LOCKS, limits.locks, Claim(binding.node, 1, (core.name,)))


def _charge_pool(ledger: Ledger, design: Design, machine: Machine, pool: Pool) -> None:
    limits, sites = (
        ledger.limits[kind_of(pool.tile)],
        _deciders(design, machine, pool.node, pool.tile),
    )
    if pool.free is not None:
        ledger.claim(pool.tile, LOCKS, limits.locks, Claim(pool.node, 2, sites))
    owner = design.by_name[pool.node]
    if not isinstance(owner, Link):
        note = f"{pool.depth} × {pool.type.nbytes:,}" if pool.depth > 1 else ""
        declared = [declared_depth(owner, e) for e in owner.ends] if isinstance(owner, Fifo) else []
        if declared and max(declared) < pool.depth:
            note += f", as acquire({pool.depth - 1}) takes one more whatever the depth"
        claim = Claim(pool.node, pool.depth * pool.type.nbytes, sites, note)
        ledger.allocate(pool.tile, claim, pool.depth)


def _charge_links(ledger: Ledger, design: Design, machine: Machine, array: NpuArray) -> set[str]:
    """Charge links' buffers, and return the links that spill to the tile left or right."""
    spilled = set()
    for name, tile, size, depth in link_buffers(design, array, machine.placement):
        limit = ledger.limits[kind_of(tile)].memory
        can_spill = kind_of(tile) == "memory" and size <= limit
        ledger.allocate(tile, Claim(name, size, (name,), f"{depth} × {size:,}", can_spill))
        if tile != machine.placement[name]:
            spilled.add(name)
    return spilled


def _charge_channel(
    ledger: Ledger, design: Design, machine: Machine, channel: Channel, spilled: bool
) -> None:
    tile, fifo = channel.tile, machine.streams[channel.stream].fifo
    limits, sites = ledger.limits[kind_of(tile)], _deciders(design, machine, fifo, tile, channel)
    resource = OUTPUTS if channel.sends else INPUTS
    ledger.claim(tile, resource, limits.channels, Claim(fifo, 1, sites))
    if spilled:
        claim = Claim(fifo, 1, sites, avoidable=True)
        ledger.claim(tile, REACHING[resource], max(limits.channels - LOCAL_CHANNELS, 1), claim)
    if isinstance(channel, TileChannel):
        # The DMA repeats a lone buffer by itself.
        lone = len({(step.pool, step.slot) for step in channel.descriptors}) == 1
        claim = Claim(fifo, 1 if lone and not channel.rounds else len(channel.descriptors), sites)
        if kind_of(tile) == "memory":
            ledger.claim(tile, BY_PARITY[channel.number % 2], limits.descriptors // 2, claim)
        else:
            ledger.claim(tile, DESCRIPTORS, limits.descriptors, claim)


def _charge_tasks(ledger: Ledger, design: Design, machine: Machine) -> None:
    """Charge each shim for the most descriptors that its transfers hold at once."""
    peaks: dict[Tile, Counter[int]] = {}
    for live in _transfers_in_flight(design, machine):
        channel = machine.actors[live[-1]]
        here = Counter(at for at in live if machine.actors[at].tile == channel.tile)
        if channel.tile and here.total() > peaks.get(channel.tile, Counter()).total():
            peaks[channel.tile] = here
    for tile, peak in peaks.items():
        for at, count in peak.items():
            channel = machine.actors[at]
            assert isinstance(channel, Channel)
            fifo = machine.streams[channel.stream].fifo
            claim = Claim(fifo, count, _deciders(design, machine, fifo, tile, channel))
            ledger.claim(tile, TASKS, ledger.limits["interface"].descriptors, claim)


def _transfers_in_flight(design: Design, machine: Machine) -> Iterator[list[int]]:
    """Yield, after each transfer, the channel of each descriptor not yet freed, the newest last."""
    descriptors = {
        (step.tensor, step.sizes, step.strides): len(shim_tasks(pattern, tensor.type.itemsize))
        for step, tensor, _, pattern in host_patterns(design)
    }
    host = machine.host
    live: list[Transfer] = []

    def walk(block: Block) -> Iterator[list[int]]:
        for step in block:
            if isinstance(step, Finish):
                live[:] = [each for each in live if not _frees(step, each)]
            elif isinstance(step, Transfer):
                live.extend([step] * descriptors[step.tensor, step.sizes, step.strides])
                yield list(map(host.channel_of, live[-_MOST_COUNTED:]))
            # The compiler unrolls loops. Once a trip frees as many as it takes, the rest do too.
            for _ in (steps(step) if isinstance(step, For) else None) or range(1):
                before = len(live)
                for inner in blocks(step):
                    yield from walk(inner)
                if not before < len(live) < _MOST_COUNTED:
                    break

    return walk(host.program.body)


def _frees(finish: Finish, transfer: Transfer) -> bool:
    """Return whether a finish frees a transfer's descriptor. Awaiting it does, in mlir-aie 1.4."""
    return finish.group == transfer.group and (finish.free or (finish.wait and transfer.wait))


def _deciders(
    design: Design, machine: Machine, node: str, tile: Tile, channel: Channel | None = None
) -> tuple[Site, ...]:
    """Return the sites whose placement puts something of `node`'s on `tile`."""
    owner = design.by_name[node]
    if isinstance(owner, Link):
        return (node,)
    if not isinstance(owner, Fifo):
        return tuple(worker.name for worker in design.users(node))
    sites = sites_of(design, owner)
    if could_share(design, owner):
        return tuple(sites)
    if channel:
        sites = sites[:1] if channel.sends else sites[1:]
    on_shim = kind_of(tile) == "interface"
    return tuple(
        s for s in sites if (machine.placement[s] == tile if isinstance(s, str) else on_shim)
    )
