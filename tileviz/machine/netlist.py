"""A Machine: the netlist of actors, memories, locks and links that the simulator runs.

A target lowers a Design to a Machine, which then stands alone. Its parts refer to each other by
position. A `node` is the name of the part of the design that something was made for.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from tileviz.design import Tensor
from tileviz.findings import NOWHERE, Finding, Source
from tileviz.ir import Program
from tileviz.ir.nodes import Transfer
from tileviz.ir.verify import ParamTypes
from tileviz.kernels import Kernel
from tileviz.layout import Array, ArrayType, Pattern
from tileviz.machine.chip import Chip, Costs, Hop, Tile

# What an actor does while it is busy, and what it lacks while it waits.
Work = Literal["compute", "load", "store", "exchange", "issue", "cache", "push", "pop"]
Wait = Literal["barrier", "starved", "blocked", "idle"]

HOST = 0  # the first actor of every Machine
# Resources that every target counts, as Usage names them.
MEMORY, INPUTS, OUTPUTS = "bytes of memory", "input channels", "output channels"


class Semaphore(NamedTuple):
    """A count of tokens that one actor gives and one actor takes. For more, use a Lock."""

    node: str  # what a wait for it is about
    wait: Wait
    initial: int = 0


class Lock(NamedTuple):
    """A number that any actors set, add to and wait for, in the order of time."""

    node: str
    initial: int = 0


class SyncGroup(NamedTuple):
    """A hardware barrier. At a `Sync`, each of its actors waits until all have come.

    If the host's Program has Syncs too, the actors' Programs are that one, statement for statement.
    """

    node: str
    actors: tuple[int, ...]
    cycles: int  # from the last arrival until all go on


class Pool(NamedTuple):
    """Buffers that are used in rotation, guarded by two semaphores. A plain buffer has neither.

    A pool whose node is a tensor holds that tensor in place, and may be larger than it.
    """

    node: str
    tile: Tile
    type: ArrayType
    depth: int = 1
    free: int | None = None  # semaphores
    full: int | None = None
    initial: bytes = b""
    offset: int = 0  # in elements, if it holds one slice of each of its node's objects
    is_distributed: bool = False  # over many tiles, of which `tile` is the first
    is_rendezvous: bool = False  # its one buffer is free only while the reader waits for it


class Stream(NamedTuple):
    """A route from one DMA channel to one or more others. It carries bytes, not objects."""

    fifo: str
    hops: tuple[Hop, ...]
    bandwidth: int  # bytes per cycle
    capacity: int  # bytes that the route holds while a receiver has no room
    latency: int  # cycles
    buses: tuple[int, ...] = ()  # the links that it crosses, where those are not its own
    contended: tuple[int, ...] = ()  # those of them at which it may have to wait


class Bus(NamedTuple):
    """A link or a memory port, whose bandwidth several transfers compete for."""

    name: str
    bandwidth: float  # bytes per cycle
    latency: int = 0  # cycles to cross it
    hop: Hop | None = None  # if it is a link, and not a memory; a tile's own port is (tile, tile)
    burst: int = 1  # bytes; each contiguous run takes a multiple of it
    run_cycles: float = 0  # the least that a contiguous run takes
    page_cycles: float = 0  # to open a page that was not visited lately
    within: int | None = None  # a wider bus that its bytes cross too
    tile: Tile | None = None  # of a memory, where that is known


class Leg(NamedTuple):
    """A bus on a copy's path, at which the copy may have to wait."""

    bus: int
    bandwidth: float
    latency: int  # cycles from here to the next leg, or to the end
    onward: tuple[int, ...] = ()  # the buses on the way there, at which nothing waits


Path = tuple[Leg, ...]


class Interleaving(NamedTuple):
    """How tensors lie in the memory that cores copy from: pages go to the banks in turn."""

    banks: int = 1
    page: tuple[int, int] | None = None  # rows and columns, moved whole; None moves what is asked
    granule: int = 1  # bytes; a copy moves a multiple of it
    face: tuple[int, int] | None = None  # the blocks in which a page lies in memory
    row_major: frozenset[str] = frozenset()  # the tensors that have a row to a page instead
    longest_page: int = 0  # bytes, up to which such a page has several whole dimensions

    def is_tiled(self, tensor: str) -> bool:
        return bool(self.page) and tensor not in self.row_major

    def page_shape(self, tensor: tuple[int, ...]) -> tuple[int, ...]:
        """Return a page's side on each axis of a tensor. A vector's page is one run."""
        assert self.page
        return (math.prod(self.page),) if len(tensor) == 1 else (1,) * len(tensor[2:]) + self.page

    def row_page_shape(self, tensor: ArrayType) -> tuple[int, ...]:
        """Return the shape of a row-major tensor's pages. A vector has one for each element."""
        shape = tensor.shape
        sizes = (math.prod(shape[at:]) * tensor.itemsize for at in range(len(shape) - 1))
        outer = sum(size > self.longest_page for size in sizes) if shape[1:] else 1
        return (1,) * outer + shape[outer:]

    def run_shape(self, tensor: ArrayType, box: tuple[int, ...]) -> tuple[int, ...]:
        """Return the largest part of a box that is contiguous in a row-major tensor's page."""
        cut = max((at for at, size in enumerate(tensor.shape) if box[at] < size), default=0)
        return (1,) * cut + tuple(map(min, box, self.row_page_shape(tensor)))[cut:]


class Descriptor(NamedTuple):
    """One step in a DMA channel's chain, which moves one buffer of a pool."""

    pool: int
    slot: int
    acquire: int | None  # semaphores
    release: int | None


class Binding(NamedTuple):
    """What one parameter of a Program stands for."""

    node: str
    pool: int | None = None  # for a port or a buffer
    locks: tuple[int, ...] = ()  # for a barrier; a signal goes to them all
    fill: int | None = None  # for a channel: the actors
    drain: int | None = None
    latency: int = 0  # for a semaphore on another core: the cycles that a signal takes


class Routine(NamedTuple):
    """A Program with its parameters bound. A buffer that is bound to no pool is scratch."""

    program: Program
    types: ParamTypes
    bindings: tuple[Binding, ...]

    @property
    def bound(self) -> dict[str, Binding]:
        """The bindings, by the parameters' names."""
        return dict(zip((param.name for param in self.program.params), self.bindings, strict=True))


@dataclass(frozen=True)
class Actor:
    """Something on a chip that has a clock of its own. The host has no tile."""

    name: str
    node: str | None
    tile: Tile | None


@dataclass(frozen=True, kw_only=True)
class Core(Actor):
    """An actor that executes instructions. A plain Core takes them from the Machine's LockStep."""

    work: Work = "compute"
    instance: int | None = None  # its number, among cores that run the same code


@dataclass(frozen=True)
class Processor(Core):
    """A core that runs a Program of its own. An instance does one step of the Program's grid.

    It runs from when the chip is configured. If it has `done`, each run starts it instead, and
    the host waits for it to end.
    """

    program: Program
    types: ParamTypes
    bindings: tuple[Binding, ...]
    done: int | None = field(default=None, kw_only=True)  # a semaphore
    start: int | None = field(default=None, kw_only=True)  # a semaphore, if a Launch starts it
    paths: tuple[Path, ...] = field(default=(), kw_only=True)  # of its copies, to each bank
    write_paths: tuple[Path, ...] = field(default=(), kw_only=True)  # if it reads as well
    # Of its copies that stay on the chip: by their position, and then by the tensor's shard.
    on_chip_paths: Mapping[int, Mapping[int, Path]] = field(
        default_factory=dict, kw_only=True, hash=False
    )
    source: Source = field(default=NOWHERE, kw_only=True)
    vectorize: bool = field(default=False, kw_only=True)  # as in Worker

    @property
    def routine(self) -> Routine:
        return Routine(self.program, self.types, self.bindings)

    @cached_property
    def bound(self) -> dict[str, Binding]:
        return self.routine.bound

    def paths_of(self, is_read: bool) -> tuple[Path, ...]:
        """Return the path between it and each bank, for its reads or for its writes."""
        return self.paths if is_read else self.write_paths or self.paths

    def channel_of(self, transfer: Transfer) -> int:
        """Return the actor that does one of its fills or drains."""
        channel: int = getattr(self.bound[transfer.channel], transfer.direction)
        return channel


@dataclass(frozen=True, kw_only=True)
class CommandQueue(Core):
    """A core that executes, in order, the instructions that the host's Program issues to it."""

    number: int
    costs: Costs
    tasks: int  # semaphores: instructions issued, and its answers to a sync
    drained: int
    tokens: Mapping[int, int]  # the semaphore from each other queue, by that one's number


@dataclass(frozen=True)
class Channel(Actor):
    """A DMA channel, which sends into a stream or receives from one."""

    tile: Tile
    number: int
    sends: bool
    stream: int


@dataclass(frozen=True)
class TileChannel(Channel):
    """A channel that loops over its descriptors, `rounds` times or forever."""

    descriptors: tuple[Descriptor, ...]
    layout: Pattern | None = None
    padding: tuple[tuple[int, int], ...] = ()
    pad_value: int = 0
    rounds: int | None = None

    def order(self, size: int) -> Array:
        """Return which element of a buffer of `size` each one on the stream is; -1 for padding."""
        if self.layout is None:
            return np.arange(size)
        order = self.layout.indices().reshape(self.layout.sizes)
        return np.pad(order, self.padding or 0, constant_values=-1).ravel()

    def length(self, size: int) -> int:
        """Return the length of `order(size)`, without making it."""
        if self.layout is None:
            return size
        pairs = zip(
            self.layout.sizes, self.padding or [(0, 0)] * len(self.layout.sizes), strict=True
        )
        return math.prod(side + sum(pads) for side, pads in pairs)


@dataclass(frozen=True)
class HostChannel(Channel):
    """A channel that does the fills or drains that the host queues."""

    tasks: int  # semaphores: transfers queued, places in the queue, completion tokens
    places: int
    tokens: int
    queue_depth: int
    alignment: int  # bytes, of where a transfer starts
    bus: int  # to the host's memory
    is_contended: bool  # False if that bus could serve all its channels at once
    grain: int  # bytes moved in one turn on the bus


class GroupStep(NamedTuple):
    """One primitive that every core of a LockStep executes, each in its own time."""

    phase: Literal["compute", "exchange", "barrier"]
    statement: int  # what it stands for, in the host's Program
    cycles: Array | int  # for each core; of a barrier, from the last arrival until all go on
    routine: Routine | None = None  # what all the cores compute together
    moved: tuple[tuple[str, int], ...] = ()  # the bytes of each tensor that they receive


class LockStep(NamedTuple):
    """Cores that all go through one fixed list of steps, so that arrays can time them at once.

    The host's Program only lists those steps: the host itself waits for `done`.
    """

    actors: range
    steps: tuple[GroupStep, ...]
    done: int  # a semaphore


class Usage(NamedTuple):
    """How much of one resource of one tile a design takes, and who takes it."""

    tile: Tile
    resource: str
    limit: int
    users: tuple[tuple[str, int], ...]

    @property
    def need(self) -> int:
        return sum(amount for _, amount in self.users)

    @property
    def is_over(self) -> bool:
        return self.need > self.limit


class LaunchGroup(NamedTuple):
    """Actors that have the chip to themselves, from one of the host's `Launch`es to the next."""

    name: str
    actors: range
    cycles: int  # that the host takes to start it
    pools: range
    machine: "Machine"  # of this launch alone


@dataclass(frozen=True, kw_only=True)
class Machine:
    """All that a chip is configured with. The first actor is the host."""

    name: str
    chip: Chip
    actors: tuple[Actor, ...]
    tensors: tuple[Tensor, ...] = ()  # a run must be given those whose role is "input"
    kernels: tuple[Kernel, ...] = ()
    pools: tuple[Pool, ...] = ()
    semaphores: tuple[Semaphore, ...] = ()
    locks: tuple[Lock, ...] = ()
    sync_groups: tuple[SyncGroup, ...] = ()
    streams: tuple[Stream, ...] = ()
    buses: tuple[Bus, ...] = ()
    interleaving: Interleaving = field(default_factory=Interleaving)
    lockstep: LockStep | None = None
    keeps_state: bool = False  # whether a run goes on from where the last one left off
    placement: Mapping[str, Tile] = field(default_factory=dict)  # of workers, links and buffers
    usage: tuple[Usage, ...] = ()  # with several launches, the most that any takes
    launches: tuple[LaunchGroup, ...] = ()

    @property
    def host(self) -> Processor:
        host = self.actors[HOST]
        assert isinstance(host, Processor)
        return host

    @cached_property
    def processors(self) -> dict[int, Processor]:
        """The actors that have a Program, by their positions."""
        return {at: each for at, each in enumerate(self.actors) if isinstance(each, Processor)}

    @cached_property
    def instances(self) -> dict[str, list[int]]:
        """The actors of each worker that runs on a grid of cores."""
        found: dict[str, list[int]] = {}
        for at, actor in enumerate(self.actors):
            if isinstance(actor, Core) and actor.node and actor.instance is not None:
                found.setdefault(actor.node, []).append(at)
        return found

    @cached_property
    def queues(self) -> dict[int, CommandQueue]:
        """The command queues, by their positions among the actors."""
        return {at: each for at, each in enumerate(self.actors) if isinstance(each, CommandQueue)}

    @cached_property
    def channels(self) -> dict[int, Channel]:
        """The DMA channels, by their positions among the actors."""
        return {at: each for at, each in enumerate(self.actors) if isinstance(each, Channel)}

    def launch_of(self, actor: int) -> str:
        """Return the name of an actor's launch, or "" if there is only one."""
        return next((each.name for each in self.launches if actor in each.actors), "")

    def core_of(self, worker: str) -> int:
        """Return the first actor that runs a worker."""
        return next(at for at, core in self.processors.items() if core.node == worker)

    def pool_at(self, worker: str, port: int) -> Pool:
        pool = self.processors[self.core_of(worker)].bindings[port].pool
        assert pool is not None
        return self.pools[pool]

    def part_of(self, actor: Actor) -> str | None:
        """Return the fifo that a DMA channel moves, or the worker that a core runs."""
        return self.streams[actor.stream].fifo if isinstance(actor, Channel) else actor.node

    def bytes_per_round(self, channel: TileChannel) -> int:
        """Return the bytes that a channel moves on one pass through its descriptors."""
        types = (self.pools[descriptor.pool].type for descriptor in channel.descriptors)
        return sum(channel.length(type.size) * type.itemsize for type in types)

    def endpoints(self) -> tuple[dict[int, int], dict[int, int]]:
        """Return the actor that takes from each semaphore, and the actor that gives to it.

        Raises ValueError for a semaphore with two of either, which no engine could time.
        """
        takers, givers = ends = dict[int, int](), dict[int, int]()
        for actor, *semaphores in self._semaphore_uses():
            for end, semaphore in zip(ends, semaphores, strict=True):
                if semaphore is not None and end.setdefault(semaphore, actor) != actor:
                    one, other = (self.actors[at].name for at in (end[semaphore], actor))
                    raise ValueError(
                        f"'{one}' and '{other}' share an end of the semaphore of "
                        f"'{self.semaphores[semaphore].node}'. Give them a Lock."
                    )
        return takers, givers

    def _semaphore_uses(self) -> Iterator[tuple[int, int | None, int | None]]:
        """Yield an actor, a semaphore that it takes from and one that it gives to."""
        senders = {queue.number: at for at, queue in self.queues.items()}
        if self.lockstep:
            yield HOST, self.lockstep.done, None
            yield self.lockstep.actors[0], None, self.lockstep.done
        for at, actor in enumerate(self.actors):
            if isinstance(actor, Processor):
                yield from ((HOST, actor.done, None), (at, None, actor.done))
                yield from ((at, actor.start, None), (HOST, None, actor.start))
                for param, binding in zip(actor.program.params, actor.bindings, strict=True):
                    if binding.pool is not None and param.role != "remote":
                        free, full = self.pools[binding.pool][4:6]
                        yield (at, full, free) if param.role == "reader" else (at, free, full)
            elif isinstance(actor, CommandQueue):
                yield from ((at, actor.tasks, actor.drained), (HOST, actor.drained, actor.tasks))
                for number, tokens in actor.tokens.items():
                    yield from ((at, tokens, None), (senders[number], None, tokens))
            elif isinstance(actor, TileChannel):
                yield from ((at, step.acquire, step.release) for step in actor.descriptors)
            elif isinstance(actor, HostChannel):
                yield from ((at, actor.tasks, actor.places), (HOST, actor.places, actor.tasks))
                yield from ((at, None, actor.tokens), (HOST, actor.tokens, None))

    def __repr__(self) -> str:
        return f"<Machine for {self.name!r} on {self.chip.name}: {len(self.actors)} actors>"


class Lowering(NamedTuple):
    """A target's answer for a design. With an error, the Machine is missing or cannot run."""

    machine: Machine | None
    findings: tuple[Finding, ...] = ()
