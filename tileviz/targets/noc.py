"""Targets whose cores are joined by a network on chip, and so run any graph of workers.

A fifo between two tiles crosses the network, and one with several consumers is a multicast. A
reader, a compute worker and a writer may share a core, and a fifo between them is one pool there.
"""

import functools
import itertools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tileviz.compiler.graph.cost import CostModel
from tileviz.design import Barrier, Buffer, Design, Fifo, Tensor, Worker
from tileviz.design import Sequence as HostSequence
from tileviz.design.edits import find
from tileviz.design.model import ANYWHERE, Element, WorkerRole
from tileviz.findings import Finding, error, errors, plural
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.walk import statements
from tileviz.machine import (
    Binding,
    Bus,
    Hop,
    Leg,
    Lowering,
    Machine,
    Path,
    Pool,
    Processor,
    Stream,
    Tile,
    TileKind,
)
from tileviz.machine.graph_rules import (
    Demand,
    check_graph,
    check_layouts,
    demands,
    layout_faults,
    spelled_pin,
)
from tileviz.machine.network import Network, Route
from tileviz.machine.routing import Net
from tileviz.machine.wiring import Placement, Site, Terminal, Wiring, could_share, sites_of
from tileviz.targets import remote
from tileviz.targets.block_costs import NocCostModel
from tileviz.targets.spmd import WORK_OF_ROLE, SpmdTarget, copies, instances

_ROLES: tuple[WorkerRole, ...] = ("reader", "writer")


class NocTarget(SpmdTarget):
    """A chip with a network on chip, which runs drawn graphs as well as compiled kernels."""

    takes_graphs = True
    ports: Mapping[Tile, int]  # where DRAM joins the network, and which of `memories` is there
    link_tiles: tuple[Tile, ...]  # in whose memory a split, a join or a forward may lie
    multicast_share = 1.0  # of the bandwidth that data for one core would have

    @abstractmethod
    def route(self, source: Tile, sink: Tile, role: WorkerRole) -> Iterator[Bus]:
        """Yield the buses between two tiles, by the way that a reader's or a writer's data goes."""

    @abstractmethod
    def stream_timing(self, hops: int, bandwidth: int) -> tuple[int, int]:
        """Return the bytes that a fifo's route can hold, and its latency in cycles."""

    def routes_on(self, core: Tile, role: WorkerRole, noc: int | None) -> Iterable[Iterable[Bus]]:
        """Return `copy_routes` for a worker that may choose its network, if there are several."""
        return self.copy_routes(core, role)

    @functools.cached_property
    def cost_model(self) -> CostModel:
        return NocCostModel(self.chip, self.rule.memory, self.indexing)

    def lower_graph(self, design: Design) -> Lowering:
        if design.workers and all(map(instances, design.workers)):
            return super().lower_graph(design)
        needs = demands(design)
        found = (*check_graph(design), *check_layouts(design, layout_faults), *self.check(design))
        if unplaceable := (
            *self._check_pins(design, needs),
            *_check_workers(design, self),
            *remote.check_remote_fifos(design),
            *remote.check_shards(design, self.chip),
        ):
            return Lowering(None, found + unplaceable)
        try:
            placement = _Placer(design, self, needs).placement()
        except _NoCore as problem:
            return Lowering(None, (*found, problem.args[0]))
        wiring = _NocWiring(design, self, placement)
        machine = wiring.machine()
        # Shards take room, but a run keeps a tensor's values in one piece.
        pools = (*machine.pools, *itertools.chain(*wiring.shards.values()))
        held, overruns = self.accounted(design, replace(machine, pools=pools))
        if not errors(found):
            found += (
                *remote.check_reach(design, machine.placement),
                *_check_homes(design, machine),
            )
        return Lowering(replace(machine, usage=held.usage), found + overruns)

    def tiles_for(self, kind: TileKind) -> Sequence[Tile]:
        """Return where a worker, a link or a host end may be, as `demands` names the three."""
        return {"core": self.cores, "memory": self.link_tiles, "interface": [*self.ports]}[kind]

    def _check_pins(self, design: Design, needs: Mapping[Site, Demand]) -> Iterator[Finding]:
        homes = [Demand(b.name, "core", b.tile, b.source) for b in design.buffers]
        homes += [Demand(b.name, "core", b.tile, b.source) for b in design.barriers]
        homes += [Demand(f.name, "core", f.home, f.source) for f in design.fifos]
        allowed = {kind: set(self.tiles_for(kind)) for kind in ("core", "memory", "interface")}
        for demand in (*needs.values(), *homes):
            tiles = allowed[demand.kind]
            if demand.pin != ANYWHERE and demand.pin not in tiles and not demand.choices(tiles):
                message = (
                    f"'{demand.node}' is pinned to {spelled_pin(demand.pin)}, but it needs a "
                    f"{self.chip.title_of(min(tiles))}: on {self.chip.name}, {_described(tiles)}."
                )
                yield error("structure", message, [demand.node], demand.source)


def _described(tiles: set[Tile]) -> str:
    """Say which tiles those are, by their columns and rows if they make up a grid."""

    def ranges(noun: str, numbers: Iterable[int]) -> str:
        ordered = sorted(set(numbers))
        groups = itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
        runs = ([number for _, number in group] for _, group in groups)
        texts = (f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
        return f"{noun}{'s' if ordered[1:] else ''} {' and '.join(texts)}"

    columns, rows = map(set, zip(*tiles, strict=True))
    if len(tiles) < len(columns) * len(rows):
        return f"one of {', '.join(map(str, sorted(tiles)))}"
    return f"{ranges('row', rows)} of {ranges('column', columns)}"


def _check_workers(design: Design, target: NocTarget) -> Iterator[Finding]:
    chip, cores = target.chip, len(target.cores)
    for role in WORK_OF_ROLE:
        workers = [worker for worker in design.workers if worker.role == role]
        if spare := workers[cores:]:
            message = (
                f"The design has {plural(len(workers), 'worker' if role == 'compute' else role)} "
                f"and {chip.name} has {plural(cores, 'core')}. Use fewer, or a larger chip: "
                f"tv.chip({chip.parameters.stock_name!r}, rows=..., columns=...)."
            )
            yield error("structure", message, [each.name for each in spare], spare[0].source)
    for worker in design.workers:
        if copies(worker) and not _terminates(worker):
            message = (
                f"Worker '{worker.name}' copies from or to a tensor for ever, so no run would "
                "end. Give it forever=False."
            )
            yield error("protocol", message, [worker.name], worker.source)


def _check_homes(design: Design, machine: Machine) -> Iterator[Finding]:
    streamed = {stream.fifo for stream in machine.streams}
    for fifo in design.fifos:
        if None not in fifo.home and fifo.name in streamed:
            message = (
                f"Fifo '{fifo.name}' is to live on {fifo.home}, but it crosses the network, and "
                "so has buffers at each end. Leave out its home."
            )
            yield error("structure", message, [fifo.name], fifo.source)


def _terminates(worker: Worker) -> bool:
    return not any(isinstance(step, n.Forever) for step in statements(worker.program.body))


def _copying_roles(worker: Worker) -> list[WorkerRole]:
    """Return the roles whose routes a worker's copies take, which follow their directions."""
    directions = {s.direction for s in statements(worker.program.body) if isinstance(s, n.Copy)}
    return [role for role, way in zip(_ROLES, ("read", "write"), strict=True) if way in directions]


class _NoCore(Exception):
    """All the cores that a worker's pin allows are taken."""


def _ends_per_port(target: NocTarget, needs: Mapping[Site, Demand]) -> int:
    """Return how many host ends one port can serve, if all have equal shares of DRAM."""
    ends = sum(demand.kind == "interface" for demand in needs.values())
    banks = [bank.bandwidth for bank in target.memories]
    return max(1, int(ends * min(target.chip.link_bandwidth, *banks) / sum(banks)))


class _Placer:
    """Puts each site on the least used tile, and of those on the nearest to its partners.

    A port to DRAM counts as unused for as long as it has bandwidth to spare.
    """

    def __init__(self, design: Design, target: NocTarget, needs: Mapping[Site, Demand]) -> None:
        self.design, self.needs, self.placed = design, needs, Placement()
        self.tiles = {
            kind: np.array(target.tiles_for(kind)) for kind in ("core", "memory", "interface")
        }
        # How many sites each tile has. Workers are counted by role, as each role has a processor.
        self.loads: defaultdict[str, Any] = defaultdict(
            lambda: np.zeros((target.chip.width, target.chip.height), np.int64)
        )
        self.ends_per_port = _ends_per_port(target, needs)
        self.partners: defaultdict[Site, list[Site]] = defaultdict(list)
        for fifo in design.fifos:
            source, *sinks = sites_of(design, fifo)
            self.partners[source] += sinks
            for sink in sinks:
                self.partners[sink].append(source)
        for buffer in design.buffers:
            users = [worker.name for worker in design.users(buffer.name)]
            for one, other in itertools.pairwise(users):
                self.partners[one].append(other)
                self.partners[other].append(one)

    def placement(self) -> Placement:
        roles = {worker.name: worker.role for worker in self.design.workers}
        for site in sorted(self.needs, key=lambda site: self.needs[site].pin.count(None)):
            demand, role = self.needs[site], roles.get(site) if isinstance(site, str) else None
            tiles = self.tiles[demand.kind]
            for axis, pinned in enumerate(demand.pin):
                tiles = tiles if pinned is None else tiles[tiles[:, axis] == pinned]
            near = [self.placed[each] for each in self.partners[site] if each in self.placed]
            distances = np.abs(tiles[:, None] - np.reshape(near, (-1, 2))).sum(axis=(1, 2))
            loads = self.loads[role or "any"][tuple(tiles.T)]
            if demand.kind == "interface":
                loads //= self.ends_per_port
            best = np.lexsort((distances, loads))[0]
            if role and loads[best]:
                raise _NoCore(self._clash(demand, role))
            self.placed[site] = tile = int(tiles[best, 0]), int(tiles[best, 1])
            self.loads["any"][tile] += 1
            if role:
                self.loads[role][tile] += 1
        return self.placed

    def _clash(self, demand: Demand, role: WorkerRole) -> Finding:
        others = (w.name for w in self.design.workers if w.role == role and w.name in self.placed)
        rival = next(name for name in others if demand.choices([self.placed[name]]))
        message = (
            f"'{demand.node}' is pinned to {spelled_pin(demand.pin)}, where '{rival}' already is. "
            f"A core runs one {'compute worker' if role == 'compute' else role}, so move one."
        )
        return error("structure", message, [demand.node, rival], demand.source)


class _NocWiring(Wiring):
    """Routes a graph's fifos, and its workers' copies and signals, over one network."""

    queue_depth = 2**10

    def __init__(self, design: Design, target: NocTarget, placement: Placement) -> None:
        super().__init__(design, target.chip, placement)
        self.target, self.network = target, Network(target.memories)
        self.copy_routes: dict[str, list[list[Route]]] = {
            w.name: [
                list(map(self.network.add_route, target.routes_on(placement[w.name], role, w.noc)))
                for role in _copying_roles(w)
            ]
            for w in filter(copies, design.workers)
        }
        self.contended: set[int] = set()
        self._owners = remote.owners(design)
        self.shards: dict[str, list[Pool]] = {
            tensor.name: remote.shard_pools(tensor, target.cores, self.chip.columns)
            for tensor in design.tensors
            if tensor.mapping
        }
        self._semaphores = {
            each.name: (self.parts.add_lock(each.name, each.initial), self.home_of(each))
            for each in design.barriers
            if each.is_semaphore
        }
        self._on_chip = {w.name: dict(self._on_chip_routes(w)) for w in design.workers if w.uses}

    def home_of(self, buffer: Buffer | Barrier) -> Tile:
        if buffer.tile == ANYWHERE and buffer.name in self._owners:
            return self.placement[self._owners[buffer.name]]
        return super().home_of(buffer)

    def _on_chip_routes(self, worker: Worker) -> Iterator[tuple[int, dict[int, Route]]]:
        """Yield the position of each copy that avoids DRAM, with a route to each shard or core."""
        facts = facts_of(worker.program, self.design.parameter_types(worker))
        bound = {name: part for name, part in self.design.bound(worker).items() if part}
        here = self.placement[worker.name]
        for position, step in enumerate(facts.statements):
            if isinstance(step, n.Multicast):
                sinks = [self._tile_of(bound[str(target.base)]) for target in step.targets]
                yield position, dict(enumerate(self._tree(here, sinks)))
            elif isinstance(step, n.Copy) and (shards := self.shards.get(bound[step.tensor].name)):
                tensor = find(self.design, shards[0].node, Tensor)
                reached = remote.shards_reached(tensor, facts.reach(step))
                yield (
                    position,
                    {at: self._shard_route(step, here, shards[at].tile) for at in reached},
                )

    def _shard_route(self, copy: n.Copy, core: Tile, shard: Tile) -> Route:
        if copy.direction == "read":
            return self.network.add_route(self.target.route(shard, core, "reader"))
        return self.network.add_route(self.target.route(core, shard, "writer"))

    def _tile_of(self, part: Element) -> Tile:
        """Return where a multicast's target lies: a buffer, or a fifo's buffers at its producer."""
        if isinstance(part, Buffer):
            return self.home_of(part)
        assert isinstance(part, Fifo) and part.producer and part.producer.node
        return self.placement[part.producer.node]

    def _paths(self, step: n.Stmt, routes: Mapping[int, Route]) -> dict[int, Path]:
        if not isinstance(step, n.Multicast):
            return {shard: self.network.path(route) for shard, route in routes.items()}
        # A multicast needs every link of its tree, and takes as long as its longest branch.
        buses, longest = self.network.buses, max(routes.values(), key=len)
        crossed = dict.fromkeys(itertools.chain(*routes.values()))
        latencies = {at: buses[at].latency for at in longest}
        share = self.target.multicast_share if len(routes) > 1 else 1
        legs = (Leg(at, buses[at].bandwidth * share, latencies.get(at, 0)) for at in crossed)
        return {0: tuple(legs)}

    def binding(self, owner: Worker | HostSequence, port: int, part: Element) -> Binding:
        here = self.placement[owner.name] if isinstance(owner, Worker) else None
        if part.name in self._semaphores:
            lock, home = self._semaphores[part.name]
            if here is None or here == home:
                return Binding(part.name, locks=(lock,))
            ways = (self.target.route(here, home, role) for role in _ROLES)
            latency = min(sum(bus.latency for bus in way) for way in ways)
            return Binding(part.name, locks=(lock,), latency=latency + self.chip.costs.write_end)
        if isinstance(part, Fifo) and owner.program.params[port].role == "remote":
            assert part.producer
            return Binding(part.name, self._ports[part.producer.node, part.producer.port])
        return super().binding(owner, port, part)

    def shared_home(self, fifo: Fifo, tiles: list[Tile]) -> Tile | None:
        return tiles[0] if len(set(tiles)) == 1 and could_share(self.design, fifo) else None

    def streams(self, nets: Mapping[str, Net]) -> list[Stream]:
        trees = {name: self._tree(*net, self._network_of(name)) for name, net in nets.items()}
        buses, memories = self.network.buses, len(self.target.memories)
        streams, demand = [], Counter[int]()
        for name, routes in trees.items():
            fifo, crossed = self.design.by_name[name], dict.fromkeys(itertools.chain(*routes))
            assert isinstance(fifo, Fifo)
            width = min([self.chip.link_bandwidth, *(buses[at].bandwidth for at in crossed)])
            width *= self.target.multicast_share if len(routes) > 1 else 1
            # An object takes a cycle at least, however wide the links are.
            bandwidth = max(1, int(min(fifo.type.nbytes, width)))
            demand.update(dict.fromkeys(crossed, bandwidth))
            longest = max(len(_hops(buses, route)) for route in routes)
            timing = self.target.stream_timing(longest, bandwidth)
            links = tuple(at for at in crossed if at >= memories)
            streams.append(Stream(name, _hops(buses, crossed), bandwidth, *timing, links))
        self.contended = {at for at, total in demand.items() if total > buses[at].bandwidth}
        for routes in itertools.chain(*self.copy_routes.values()):
            self.contended.update(*routes)
        for by_position in self._on_chip.values():
            self.contended.update(*(r for each in by_position.values() for r in each.values()))
        return [
            each._replace(contended=tuple(at for at in each.buses if at in self.contended))
            for each in streams
        ]

    def dram_bus(self, terminal: Terminal) -> tuple[int, bool]:
        bus = self.target.ports[terminal.tile]
        return bus, bus in self.contended

    def processor(self, owner: Worker | HostSequence) -> Processor:
        processor = super().processor(owner)
        if not isinstance(owner, Worker):
            return processor
        # Once workers copy for themselves, a run is a launch of them all, as on a real chip.
        is_awaited = self.copy_routes and _terminates(owner)
        paths = [tuple(map(self.network.path, way)) for way in self.copy_routes.get(owner.name, ())]
        steps, on_chip = list(statements(owner.program.body)), self._on_chip.get(owner.name, {})
        return replace(
            processor,
            on_chip_paths={at: self._paths(steps[at], routes) for at, routes in on_chip.items()},
            work=WORK_OF_ROLE[owner.role],
            done=self.parts.add_semaphore(owner.name, "starved") if is_awaited else None,
            paths=paths[0] if paths else (),
            write_paths=paths[1] if paths[1:] else (),
        )

    def build(self, **parts: Any) -> Machine:
        parts["placement"] |= {name: home for name, (_, home) in self._semaphores.items()}
        return self.parts.build(
            buses=self.network.buses,
            interleaving=self.target.interleaving_of(self.design),
            keeps_state=not self.copy_routes,
            **parts,
        )

    def _network_of(self, fifo: str) -> int | None:
        """Return the network that a fifo's producer asks for, by the number of its channel."""
        producer = find(self.design, fifo, Fifo).producer
        return producer.channel if producer else None

    def _tree(self, source: Tile, sinks: Sequence[Tile], noc: int | None = None) -> list[Route]:
        """Add a route to each sink. All go the same way round, so that they share their links."""
        target, roles = self.target, _ROLES
        if noc is not None:
            roles = (_ROLES[noc % len(_ROLES)],)
        elif source in target.ports:
            roles = ("reader",)
        elif any(sink in target.ports for sink in sinks):
            roles = ("writer",)
        ways = ([list(target.route(source, sink, role)) for sink in sinks] for role in roles)
        shortest = min(ways, key=lambda routes: len(set(itertools.chain(*routes))))
        return [self.network.add_route(route) for route in shortest]


def _hops(buses: Sequence[Bus], route: Iterable[int]) -> tuple[Hop, ...]:
    return tuple(hop for at in route if (hop := buses[at].hop) and hop[0] != hop[1])
