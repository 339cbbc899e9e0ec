"""How busy the streams, the links and the memory banks were."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tileviz.analysis.activity import traced
from tileviz.analysis.intervals import Intervals, groups
from tileviz.analysis.remembering import remembered
from tileviz.analysis.work import bytes_touched
from tileviz.design import Design
from tileviz.ir.facts import facts_of
from tileviz.layout import Array
from tileviz.machine import HostChannel, Machine, Tile
from tileviz.machine.model import Hop
from tileviz.sim import PHASES, Run, Trace
from tileviz.sim.trace import HostTransfer, Phase

Medium = Literal["link", "dram"]

_MOVING: dict[Phase, Medium] = {"load": "dram", "store": "dram", "exchange": "link"}


class Carrier(NamedTuple):
    """Something that moves bytes at a limited rate: a fifo's stream, or a bus."""

    name: str
    kind: Medium
    bandwidth: float | None  # bytes per cycle
    hops: tuple[Hop, ...] = ()
    tile: Tile | None = None  # of a bank where that is known, or of a tile's own port
    fifo: str | None = None


class _Route(NamedTuple):
    """Traffic that crosses the same carriers, and the cycles for which a unit of it holds each."""

    traffic: Intervals
    costs: dict[int, float]


class Traffic(NamedTuple):
    carriers: Sequence[Carrier]  # the Machine's streams come first, and then its buses
    routes: Intervals
    costs: Array  # by carrier and route

    def shares(self, start: float, end: float) -> Array:
        """The part of the time for which each carrier was in use."""
        held = self.costs @ self.routes.totals(self.costs.shape[1], start, end)
        return np.asarray((held / (end - start or 1)).clip(0, 1))

    def over_time(self, bins: int, start: float, end: float) -> Array:
        """`shares` of each of `bins` equal stretches, with axes (carrier, bin).

        What is more than a carrier can do in one stretch queues, and shows in the next.
        """
        asked = self.costs @ self.routes.binned(self.costs.shape[1], bins, start, end)
        excess = (asked - 1).cumsum(axis=1)
        queued = excess - np.minimum.accumulate(excess.clip(max=0), axis=1)
        return np.asarray((asked - np.diff(queued, axis=1, prepend=0)).clip(0, 1))


@remembered
def traffic(run: Run) -> Traffic:
    """A copy is taken to load its buses evenly, from when it was issued until it was done."""
    machine, trace = traced(run)
    sent = [bursts(machine, trace, stream) for stream in range(len(machine.streams))]
    routes = [_Route(each, {stream: 1}) for stream, each in enumerate(sent)]
    routes += [*_transfers(machine, trace, sent), *_copies(machine, trace)]
    carriers = list(_carriers(machine))
    for carrier, moving in _movers(machine, trace):
        routes.append(_Route(moving, {len(carriers): 1}))
        carriers.append(carrier)
    costs = np.zeros((len(carriers), len(routes)))
    for at, route in enumerate(routes):
        costs[list(route.costs), at] = list(route.costs.values())
    numbered = (
        route.traffic._replace(lane=route.traffic.lane + at) for at, route in enumerate(routes)
    )
    return Traffic(carriers, Intervals.joined(numbered), costs)


def bursts(machine: Machine, trace: Trace, stream: int) -> Intervals:
    """When a stream's sender was sending."""
    positions, times, _ = trace.flows[stream]
    ends = np.array(times[1:], np.int64) - trace.origin
    lengths = np.diff(np.array(positions, np.int64) // machine.streams[stream].bandwidth)
    return Intervals.of(0, ends - lengths, ends)


def bytes_of(jobs: Sequence[HostTransfer], design: Design) -> Array:
    """What each fill or drain moves."""
    sizes = {tensor.name: tensor.type.itemsize for tensor in design.tensors}
    return np.array([job.pattern.length * sizes[job.tensor] for job in jobs])


def dram_bytes(run: Run) -> Counter[Tile]:
    """All that was read from the host's tensors and written to them, by the tile that did it."""
    machine, trace = traced(run)
    moved = Counter[Tile]()
    for actor in machine.actors:
        if isinstance(actor, HostChannel):
            moved[actor.tile] += trace.sent[actor.stream]
    for core, page_bytes, entries in trace.copies:
        assert core.tile
        moved[core.tile] += page_bytes * sum(map(len, entries[2::3]))
    for slot, binding in enumerate(machine.host.bindings):
        tile = None if binding.pool is None else machine.pools[binding.pool].tile
        if tile and machine.chip.tiles[tile] == "interface":
            moved[tile] += bytes_touched(facts_of(machine.host.program, machine.host.types), [slot])
    return moved


def _carriers(machine: Machine) -> Iterator[Carrier]:
    for stream in machine.streams:
        yield Carrier(stream.fifo, "link", stream.bandwidth, stream.hops, fifo=stream.fifo)
    sites = iter(machine.banking.sites if machine.banking else ())
    for bus in machine.buses:
        if bus.hop and bus.hop[0] == bus.hop[1]:
            yield Carrier(bus.name, "link", bus.bandwidth, tile=bus.hop[0])
        elif bus.hop:
            yield Carrier(bus.name, "link", bus.bandwidth, (bus.hop,))
        else:
            yield Carrier(bus.name, "dram", bus.bandwidth, tile=next(sites, None))


def _movers(machine: Machine, trace: Trace) -> Iterator[tuple[Carrier, Intervals]]:
    """In a one-program design, an actor that loads, stores or exchanges is its own carrier."""
    spans = trace.spans
    for phase, kind in _MOVING.items():
        rows = np.flatnonzero(spans.phase == PHASES.index(phase))
        for at, mine in groups(spans.actor[rows]):
            actor, mine = machine.actors[at], rows[mine]
            carrier = Carrier(f"{phase} by {actor.name}", kind, None, tile=actor.tile)
            yield carrier, Intervals.of(0, spans.start[mine], spans.end[mine])


def _transfers(machine: Machine, trace: Trace, sent: list[Intervals]) -> Iterator[_Route]:
    """A fill or a drain is taken to hold its bus while its bytes are on the stream."""
    for at, rows in groups(np.array([job.channel for job in trace.transfers], np.int64)):
        shim, jobs = machine.actors[at], [trace.transfers[row] for row in rows]
        assert isinstance(shim, HostChannel)
        bandwidth, moving = machine.streams[shim.stream].bandwidth, sent[shim.stream]
        per_byte = np.array([job.bus_cycles for job in jobs]) / bytes_of(jobs, machine.design)
        owners = np.searchsorted([job.done_at for job in jobs[:-1]], moving.end)
        first, bus = len(machine.streams), jobs[0].bus
        yield _Route(moving._replace(rate=per_byte[owners]), {first + bus: bandwidth})
        if (wider := machine.buses[bus].within) is not None:
            yield _Route(moving, {first + wider: bandwidth / machine.buses[wider].bandwidth})


def _copies(machine: Machine, trace: Trace) -> Iterator[_Route]:
    for core, page_bytes, entries in trace.copies:
        issued, done = (np.array(entries[column::3], np.int64) for column in (0, 1))
        boxes = entries[2::3]
        copies = np.repeat(np.arange(len(boxes)), list(map(len, boxes)))
        for bank, pages in groups(np.frombuffer(b"".join(map(bytes, boxes)), np.uint8)):
            rows, counts = np.unique(copies[pages], return_counts=True)
            rates = counts * page_bytes / (done - issued).clip(1)[rows]
            crossed = (bus for leg in core.paths[bank] for bus in (leg.bus, *leg.onward))
            costs = {
                len(machine.streams) + bus: 1 / machine.buses[bus].bandwidth for bus in crossed
            }
            yield _Route(Intervals.of(0, issued[rows], done[rows], rates), costs)
