"""Wires a placed graph into a Machine: fifos become pools, streams and DMA channels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from tileviz.design import Barrier, Buffer, Design, End, Fifo, Link, Sequence, Worker
from tileviz.design.links import link_pool
from tileviz.design.model import Element
from tileviz.design.sequence import host_sequence
from tileviz.layout import ArrayType, Pattern
from tileviz.machine.builder import MachineBuilder
from tileviz.machine.chip import Chip, Tile
from tileviz.machine.netlist import (
    Actor,
    Binding,
    Descriptor,
    HostChannel,
    Machine,
    Processor,
    Stream,
    TileChannel,
)
from tileviz.machine.routing import Net

# Something that needs a tile: a node's name, or a fifo's name and the position of its host end.
Site = str | tuple[str, int]
Placement = dict[Site, Tile]


class Terminal(NamedTuple):
    """One end of a fifo that travels by DMA."""

    fifo: Fifo
    end: End
    site: Site
    tile: Tile
    sends: bool
    stream: int


def sites_of(design: Design, fifo: Fifo) -> list[Site]:
    """Return the site of each end of a fifo, the producer's first."""
    return [
        (fifo.name, at) if end.node is None or design.is_host(end) else end.node
        for at, end in enumerate(fifo.ends)
    ]


class Wiring(ABC):
    """Builds the Machine of a placed graph, whether or not that fits the chip.

    A subclass says which fifos need no DMA, routes the others, and connects the host to DRAM.
    """

    queue_depth: int  # of the transfers that the host may queue on one channel
    word = 1  # bytes; the host's transfers start at a multiple

    def __init__(self, design: Design, chip: Chip, placement: Placement) -> None:
        self.design, self.chip, self.placement = design, chip, placement
        self.parts = MachineBuilder(design, chip)
        self._ports: dict[tuple[str | None, int], int] = {}  # the pool behind a worker's port
        self._slices: dict[tuple[str, bool, str], list[int]] = {}  # by link, sending, and fifo
        self._buffers: dict[str, int] = {}
        self._queues: dict[tuple[str, bool], int] = {}  # the host's channels, by fifo and sending

    @abstractmethod
    def shared_home(self, fifo: Fifo, tiles: list[Tile]) -> Tile | None:
        """Return the tile of the one pool that a fifo's ends use, or None if it needs a DMA."""

    @abstractmethod
    def streams(self, nets: Mapping[str, Net]) -> list[Stream]:
        """Route the fifos that travel by DMA, which are given by name."""

    @abstractmethod
    def dram_bus(self, terminal: Terminal) -> tuple[int, bool]:
        """Return the bus that serves a host end, and whether its channels compete for it."""

    @abstractmethod
    def build(self, **parts: Any) -> Machine:
        """Return the Machine, given its actors, its streams and its placement."""

    def add_shared_pool(self, fifo: Fifo, home: Tile) -> int:
        """Add the one pool of a fifo that needs no DMA."""
        return self.parts.add_pool(fifo.name, home, fifo.type, shared_depth(fifo), fifo.initial)

    def depth_at(self, fifo: Fifo, end: End, worker: Worker) -> int:
        """Return the number of buffers at a worker's end of a fifo that travels by DMA."""
        return declared_depth(fifo, end)

    def layout_at(self, fifo: Fifo, end: End) -> Pattern | None:
        """Return the order in which a tile's DMA walks an object."""
        return end.layout

    def numbering_order(self, terminals: list[Terminal]) -> list[Terminal]:
        """Return the terminals in the order in which they take their tiles' free channels."""
        return terminals

    def home_of(self, buffer: Buffer | Barrier) -> Tile:
        """Return a buffer's pin, completed from the tile of its first user."""
        user = next(self.design.users(buffer.name), None)
        cores = (tile for tile, kind in self.chip.tiles.items() if kind == "core")
        column, row = self.placement[user.name] if user else next(cores)
        pinned_column, pinned_row = buffer.tile
        return (
            column if pinned_column is None else pinned_column,
            row if pinned_row is None else pinned_row,
        )

    def machine(self) -> Machine:
        design, parts = self.design, self.parts
        for link in design.links:
            self._add_link(link)
        terminals: list[Terminal] = []
        nets: dict[str, Net] = {}
        for fifo in design.fifos:
            sites = sites_of(design, fifo)
            source, *sinks = tiles = [self.placement[site] for site in sites]
            if home := self.shared_home(fifo, tiles):
                pool = self.add_shared_pool(fifo, home)
                self._ports.update({(end.node, end.port): pool for end in fifo.ends})
                continue
            for at, place in enumerate(zip(fifo.ends, sites, tiles, strict=True)):
                terminals.append(Terminal(fifo, *place, at == 0, len(nets)))
            nets[fifo.name] = source, tuple(sinks)
        streams = self.streams(nets)
        channels = self._channels(terminals)
        homes = {buffer.name: self.home_of(buffer) for buffer in design.buffers}
        for each in design.buffers:
            pool = parts.add_buffer(each.name, homes[each.name], each.type, each.initial)
            self._buffers[each.name] = pool
        workers = [self.processor(worker) for worker in design.workers]
        for at, channel in enumerate(channels, 1 + len(workers)):
            if isinstance(channel, HostChannel):
                self._queues[streams[channel.stream].fifo, channel.sends] = at
        placed = {site: tile for site, tile in self.placement.items() if isinstance(site, str)}
        return self.build(
            actors=(self.processor(host_sequence(design)), *workers, *channels),
            streams=tuple(streams),
            placement=placed | homes,
        )

    def processor(self, owner: Worker | Sequence) -> Processor:
        """Return the actor that runs a worker, or the host's sequence."""
        node = owner.name if isinstance(owner, Worker) else None
        parts = enumerate(filter(None, self.design.arguments(owner)))
        bindings = [self.binding(owner, port, part) for port, part in parts]
        return Processor(
            *(node or "host", node, self.placement[node] if node else None),
            *(owner.program, self.design.parameter_types(owner), tuple(bindings)),
            work="compute" if node else "issue",
            source=owner.source,
            vectorize=isinstance(owner, Worker) and owner.vectorize,
        )

    def binding(self, owner: Worker | Sequence, port: int, part: Element) -> Binding:
        """Return what one parameter of a worker or of the sequence stands for."""
        node = owner.name if isinstance(owner, Worker) else None
        name, locks = part.name, tuple[int, ...]()
        if isinstance(part, Barrier):
            # Each worker has a lock of its own, and the host sets them all.
            every = (at for at, lock in enumerate(self.parts.locks) if lock.node == name)
            locks = (self.parts.add_lock(name),) if node else tuple(every)
        pool = self._ports.get((node, port), self._buffers.get(name))
        fill, drain = self._queues.get((name, True)), self._queues.get((name, False))
        return Binding(name, pool, locks, fill, drain)

    def _add_link(self, link: Link) -> None:
        owner, depth, shares = link_pool(self.design, link)
        initial = owner.initial if owner.producer and owner.producer.node == link.name else b""
        whole, item, tile = owner.type.nbytes, owner.type.itemsize, self.placement[link.name]
        for share in shares:
            firsts = range(share.offset * item, len(initial), whole)
            values = b"".join(initial[first : first + share.size * item] for first in firsts)
            type = ArrayType((share.size,), owner.type.dtype)
            pool = self.parts.add_pool(link.name, tile, type, depth, values, share.offset)
            for sends, side in ((False, share.input), (True, share.output)):
                if side:
                    self._slices.setdefault((link.name, sends, side[0].name), []).append(pool)

    def _channel_numbers(self, terminals: list[Terminal]) -> dict[int, int]:
        """Number each tile's channels around any that are pinned, by the id of each terminal."""
        taken = {(each.tile, each.sends, each.end.channel) for each in terminals}
        numbers = {}
        for each in self.numbering_order(terminals):
            free = (n for n in range(len(terminals)) if (each.tile, each.sends, n) not in taken)
            numbers[id(each)] = next(free) if each.end.channel is None else each.end.channel
            taken.add((each.tile, each.sends, numbers[id(each)]))
        return numbers

    def _channels(self, terminals: list[Terminal]) -> list[Actor]:
        numbers = self._channel_numbers(terminals)
        channels: list[Actor] = []
        for terminal in terminals:
            fifo, end, site, tile, sends, stream = terminal
            name = f"{fifo.name} {'out of' if sends else 'into'} {end.node or 'the host'}"
            common = (name, end.node, tile, numbers[id(terminal)], sends, stream)
            if isinstance(site, str):
                node = self.design.by_name[site]
                layout = (self.layout_at(fifo, end), end.padding, end.pad_value)
                rounds = fifo.iterations if isinstance(node, Link) and not node.on_core else None
                channels.append(TileChannel(*common, self._chain(terminal), *layout, rounds))
            else:
                channels.append(self._host_channel(common, terminal))
        return channels

    def _host_channel(self, common: tuple[Any, ...], terminal: Terminal) -> HostChannel:
        name, add = terminal.fifo.name, self.parts.add_semaphore
        queue = add(name, "idle"), add(name, "blocked", self.queue_depth), add(name, "barrier")
        grain = math.lcm(terminal.fifo.type.nbytes, self.word)
        fields: tuple[Any, ...] = (
            *common,
            *queue,
            self.queue_depth,
            self.word,
            *self.dram_bus(terminal),
            grain,
        )
        return HostChannel(*fields)

    def _chain(self, terminal: Terminal) -> tuple[Descriptor, ...]:
        """Return one descriptor for each buffer, slice and repeat, in the order visited."""
        fifo, end, _, tile, sends, _ = terminal
        node, pools = self.design.by_name[end.node or ""], self.parts.pools
        if isinstance(node, Worker):
            depth, initial = self.depth_at(fifo, end, node), fifo.initial if sends else b""
            visited = [self.parts.add_pool(fifo.name, tile, fifo.type_at(end), depth, initial)]
            self._ports[end.node, end.port] = visited[0]
        else:
            visited = self._slices[node.name, sends, fifo.name]
        # A table of constants has nothing to wait for, and is sent once in each round.
        replays = fifo.iterations and isinstance(node, Link) and not self.design.inputs(node.name)
        repeat = fifo.repeat if sends else 1
        chain = []
        for slot in range(pools[visited[0]].depth):
            for turn in range(repeat):
                first, last = turn == 0 and not replays, turn == repeat - 1 and not replays
                for at in visited:
                    free, full = pools[at].free, pools[at].full
                    take, give = (full, free) if sends else (free, full)
                    chain.append(
                        Descriptor(at, slot, take if first else None, give if last else None)
                    )
        return tuple(chain)


def could_share(design: Design, fifo: Fifo) -> bool:
    """Return whether a fifo's two ends could use one pool, with no DMA, if both reached it."""
    return (
        len(fifo.consumers) == 1
        and not fifo.via_dma
        and fifo.repeat == 1
        and all(
            isinstance(design.by_name.get(end.node or ""), Worker)
            and not end.layout
            and not end.shape
            for end in fifo.ends
        )
    )


def declared_depth(fifo: Fifo, end: End) -> int:
    """Return the depth of one end: its own, or else its fifo's."""
    return end.depth or fifo.depth


def shared_depth(fifo: Fifo) -> int:
    """Return the buffers in a pool that both ends use. Initial values fill it exactly."""
    return len(fifo.initial) // fifo.type.nbytes or max(declared_depth(fifo, e) for e in fifo.ends)
