"""Plans how the blocks of a tiled operation travel between DDR and the cores.

A core has a port for each of its DMA channels. Reads that share a port take turns on it. A port is
fed by a stream or more from the shims. The memory tile splits each stream into branches, and each
branch is broadcast to the cores that need the same block. Writes are joined, a column at a time.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import Loop
from tileviz.ir.tensor import AffineIndex, Axis
from tileviz.layout import ArrayType, Shape
from tileviz.targets.npu.blocks.products import Product, blocked_product
from tileviz.targets.npu.chip import LARGEST_LAYOUT, LARGEST_LOCK_VALUE, WORD, NpuArray

_LONG_RUN = 512  # bytes; DDR is no faster for longer runs
_DEEP = 4
_MOST_DOUBLE_REPEATS = 4  # of two buffers, each repeat of which takes a descriptor

Path = tuple[int, ...]  # the position of each loop around a step within its own loop, and its own


class Access(NamedTuple):
    """A movement, with its block enlarged to whole words and whole objects of its port."""

    movement: Movement
    path: Path
    shape: Shape
    chunk: Shape  # the part of `shape` that is one object
    lead: int  # elements before the block on its last dimension, from the start of their word
    shared_loops: int = 0  # how many of its loops also move another block through its port
    in_place: bool = True  # whether the core uses the object itself, and not a copy

    @property
    def objects(self) -> int:
        """The objects in one block."""
        return math.prod(self.shape) // math.prod(self.chunk)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.movement.type.itemsize


class Staging(NamedTuple):
    """What one buffer of the memory tile holds for each branch."""

    trips: tuple[int, ...] = ()  # of the innermost loops
    repeat: int = 1  # times that it is sent, on trips of the loop around those
    depth: int = 2

    @property
    def blocks(self) -> int:
        return math.prod(self.trips)


class Port(NamedTuple):
    accesses: tuple[Access, ...]
    type: ArrayType  # of an object on a core
    depth: int  # on a core
    branches: Mapping[Axis, int]  # of a stream, along each axis whose cores get different blocks
    streams: int
    block: tuple[int, int] | None = None  # the matrix unit's, if a core's objects are in those
    staging: Staging = Staging()

    @property
    def is_read(self) -> bool:
        return self.accesses[0].movement.is_read

    @property
    def fanout(self) -> int:
        return math.prod(self.branches.values())

    @property
    def has_link(self) -> bool:
        """Whether it passes through a memory tile."""
        return self.fanout > 1 or bool(self.block) or bool(self.staging.trips)

    @property
    def staged_bytes(self) -> int:
        """The size of one object of a stream."""
        return self.fanout * self.staging.blocks * self.type.nbytes


class Dataflow(NamedTuple):
    blocking: Blocking
    heights: Mapping[Axis, int]  # how many of each axis's cores are above one another
    ports: tuple[Port, ...]  # the last is written
    product: Product | None

    @property
    def accesses(self) -> list[Access]:
        """Those of all the ports, in the order of the movements."""
        return sorted((each for port in self.ports for each in port.accesses), key=lambda a: a.path)

    @property
    def sums_in_output(self) -> bool:
        """Whether the product is added up in the object that leaves the core."""
        product = self.product
        return bool(product and product.leaves_blocked and product.term is self.blocking.op.value)


def dataflows(blocking: Blocking, array: NpuArray) -> list[Dataflow]:
    """Return the ways to feed a blocking that are worth comparing. There may be none."""
    heights = _heights(tuple(split.cores for split in blocking.spread), array)
    if heights is None or not all(_moves_by_words(each, blocking) for each in blocking.movements):
        return []
    steps = zip(blocking.movements, _paths(blocking.tree), strict=True)
    accesses = [_access(movement, path, blocking) for movement, path in steps]
    by_axis = {split.axis: height for split, height in zip(blocking.spread, heights, strict=True)}
    reads = [each for each in accesses if each.movement.is_read]
    writes = [each for each in accesses if not each.movement.is_read]
    most = min(array.limits["core"].channels, array.limits["interface"].channels, len(reads))
    for count in range(most, 0, -1) if reads else [0]:
        groups = (*_grouped(reads, count, blocking), writes)
        ports = tuple(_port(group, blocking, by_axis) for group in groups)
        choices = _staged(_with_product(Dataflow(blocking, by_axis, ports, None), array), array)
        if fitting := list(choices):
            return fitting
    return []


def tile_origins(index: AffineIndex, blocking: Blocking) -> tuple[int, list[tuple[int, int]]]:
    """Return where an index's first block starts, and the (count, step) of the others."""
    splits = [(blocking.by_axis[axis], step) for axis, step in index.steps]
    first = index.start + sum(step * (split.tile - 1) for split, step in splits if step < 0)
    moving = [(split.trips * split.cores, step * split.tile) for split, step in splits]
    return first, [(count, step) for count, step in moving if count > 1]


def _moves_by_words(movement: Movement, blocking: Blocking) -> bool:
    _, moves = tile_origins(movement.box.part.ranges[-1], blocking)
    return all(step * movement.type.itemsize % WORD == 0 for _, step in moves)


@lru_cache(maxsize=1024)
def _heights(cores: tuple[int, ...], array: NpuArray) -> tuple[int, ...] | None:
    """Return the factor of each axis's cores that lies within a column. Most columns is best."""
    chip = array.chip
    tallest = min(chip.rows, chip.streams)
    factors = ([part for part in range(count, 0, -1) if count % part == 0] for count in cores)
    fitting = (
        each
        for each in itertools.product(*factors)
        if math.prod(cores) / chip.columns <= math.prod(each) <= tallest
    )
    return min(fitting, key=math.prod, default=None)


@lru_cache(maxsize=1024)
def _paths(loop: Loop) -> list[Path]:
    """Return the path of each step that moves a block, in order."""
    paths: list[Path] = []
    for at, item in enumerate(loop.body):
        inner = _paths(item) if isinstance(item, Loop) else [()] if item.box else []
        paths += [(at, *path) for path in inner]
    return paths


def _access(movement: Movement, path: Path, blocking: Blocking) -> Access:
    per_word = max(WORD // movement.type.itemsize, 1)
    lead = tile_origins(movement.box.part.ranges[-1], blocking)[0] % per_word
    *outer, width = movement.type.shape
    shape = (*outer, lead + width + -(lead + width) % per_word)
    return Access(movement, path, shape, shape, lead)


def _owners(accesses: Sequence[Access], blocking: Blocking) -> dict[Axis, int]:
    """Return the cores along each axis on which some of the accesses differ from core to core."""
    axes = {axis for each in accesses for axis in each.movement.box.part.axes}
    differing = (s for s in blocking.spread if s.axis in axes or not blocking.multicast)
    return {split.axis: split.cores for split in differing}


def _volume(access: Access) -> int:
    return access.nbytes * access.movement.blocks


def _grouped(reads: list[Access], count: int, blocking: Blocking) -> list[list[Access]]:
    """Deal the reads to some ports, so that few blocks are read again for cores that share them."""
    if len(reads) == count:
        return [[each] for each in reads]

    def traffic(group: list[Access]) -> int:
        return sum(map(_volume, group)) * math.prod(_owners(group, blocking).values())

    def waste(group: list[Access], read: Access) -> int:
        return traffic([*group, read]) - traffic(group) - traffic([read])

    waiting = sorted(reads, key=_volume, reverse=True)
    groups = [[waiting.pop(0)]]
    while len(groups) < count:
        odd = max(waiting, key=lambda read: min(waste(group, read) for group in groups))
        waiting.remove(odd)
        groups.append([odd])
    for read in waiting:
        min(groups, key=lambda group: (waste(group, read), traffic(group))).append(read)
    return groups


def _port(group: list[Access], blocking: Blocking, heights: Mapping[Axis, int]) -> Port:
    """Return the port of some accesses. Its objects are the blocks of the one that moves most."""
    main, owners = max(group, key=_volume), _owners(group, blocking)
    type = ArrayType(main.shape, main.movement.type.dtype)
    branches = {axis: heights[axis] for axis in owners}
    # Where a branch would be broadcast across columns, each of those can bring in a stream.
    spare = math.prod(s.cores // heights[s.axis] for s in blocking.spread if s.axis not in owners)
    for axis, height in branches.items():
        more = max(part for part in range(1, spare + 1) if height % part == 0)
        branches[axis], spare = height // more, spare // more
    streams = math.prod(owners.values()) // math.prod(branches.values())
    if len(group) == 1:
        return Port((main,), type, main.movement.depth, branches, streams)
    accesses = tuple(_in_turn(each, group, type) for each in sorted(group, key=lambda a: a.path))
    return Port(accesses, type, blocking.depth, branches, streams)


def _in_turn(access: Access, group: list[Access], type: ArrayType) -> Access:
    """Return an access that shares a port with others. A core cannot hold it while those pass."""
    path, item = access.path, access.movement.type.itemsize
    others = [each.path for each in group if each is not access]
    shared = max(
        sum(1 for _ in itertools.takewhile(bool, map(int.__eq__, path[:-1], other)))
        for other in others
    )
    is_last = not any(other > path and other[: len(path) - 1] == path[:-1] for other in others)
    in_place = is_last and (access.shape, access.movement.type.dtype) == (type.shape, type.dtype)
    shape, chunk = _in_chunks(access.shape, type.nbytes // item, max(WORD // item, 1))
    return access._replace(shape=shape, chunk=chunk, shared_loops=shared, in_place=in_place)


@lru_cache(maxsize=4096)
def _in_chunks(shape: Shape, size: int, unit: int) -> tuple[Shape, Shape]:
    """Enlarge a shape until it is made of contiguous parts of `size`. Return it, and one part."""
    *outer, last = shape
    if last >= size or math.prod(outer) == 1:
        return (*outer, last + -last % size), (*[1] * len(outer), size)
    wider = next(width for width in range(last, size + 1, unit) if size % width == 0)
    rest, chunk = _in_chunks(tuple(outer), size // wider, 1)
    return (*rest, wider), (*chunk, wider)


def _with_product(flow: Dataflow, array: NpuArray) -> Dataflow:
    """Return a dataflow with its product in the matrix unit's blocks, or else as it is."""
    product = blocked_product(flow.blocking, array.family)
    ports = [
        port._replace(block=product.block_of(port.accesses[0].movement))
        if product and len(port.accesses) == 1
        else port
        for port in flow.ports
    ]
    blocked = [port for port in ports if port.block]
    is_possible = all(max(port.type.shape) <= 4 * LARGEST_LAYOUT for port in blocked)
    if is_possible and sum(port.is_read for port in blocked) == 2:
        return flow._replace(ports=tuple(ports), product=product)
    return flow


def _staged(flow: Dataflow, array: NpuArray) -> Iterator[Dataflow]:
    """Yield a dataflow with no panel kept in the memory tiles, and then with each that could be."""
    stretched = [_stretched(port, flow.blocking) for port in flow.ports]
    deep = [_deepened(port) for port in stretched] if flow.product else stretched
    panels = (
        {at: port._replace(staging=staging)}
        for at, port in enumerate(flow.ports)
        for staging in _panels(port, flow.blocking)
    )
    for kept in ({}, *panels):
        for others in (deep, stretched, flow.ports):
            ports = tuple(kept.get(at, port) for at, port in enumerate(others))
            if _fits_memory_tile(ports, array):
                yield flow._replace(ports=ports)
                break


def _deepened(port: Port) -> Port:
    """Return a port with more buffers for a read, to last while DDR serves the other ports."""
    is_streamed = port.is_read and port.has_link and port.fanout == 1
    return port._replace(staging=port.staging._replace(depth=_DEEP)) if is_streamed else port


def continues_rows(access: Access, blocking: Blocking) -> bool:
    """Return whether each trip of the innermost loop reads on along the same rows."""
    movement = access.movement
    if not (movement.loops and movement.is_read) or math.prod(access.shape[:-1]) == 1:
        return False
    split, part = blocking.by_axis[movement.loops[-1]], movement.box.part
    step = dict(part.ranges[-1].steps).get(split.axis, 0) * split.tile * split.cores
    is_small = max(math.prod(access.shape[:-1]), access.shape[-1]) <= LARGEST_LAYOUT
    return step == access.shape[-1] and part.axes.count(split.axis) == 1 and is_small


def _stretched(port: Port, blocking: Blocking) -> Port:
    """Return a port that reads the blocks of several trips at once, if they share their rows."""
    access = port.accesses[0]
    run = access.shape[-1] * port.type.itemsize
    if len(port.accesses) > 1 or run >= _LONG_RUN or not continues_rows(access, blocking):
        return port
    trips = blocking.by_axis[access.movement.loops[-1]].trips
    counts = [count for count in range(1, 4 * _LONG_RUN // run + 1) if trips % count == 0]
    count = next((count for count in counts if count * run >= _LONG_RUN), counts[-1])
    return port._replace(staging=Staging((count,))) if count > 1 else port


def _panels(port: Port, blocking: Blocking) -> Iterator[Staging]:
    """Yield ways to keep the blocks that a loop reads again on each of its trips."""
    movement = port.accesses[0].movement
    again = [at for at, axis in enumerate(movement.loops) if axis not in movement.box.part.axes]
    if not again or len(port.accesses) > 1 or not port.is_read:
        return
    times, *trips = (blocking.by_axis[axis].trips for axis in movement.loops[again[-1] :])
    for most, depth in ((_MOST_DOUBLE_REPEATS, 2), (LARGEST_LOCK_VALUE, 1)):
        repeat = max(count for count in range(1, most + 1) if times % count == 0)
        if repeat > 1 and 0 < max(trips, default=0) <= LARGEST_LAYOUT and len(trips) <= 2:
            yield Staging(tuple(trips), repeat, depth)


def _fits_memory_tile(ports: Sequence[Port], array: NpuArray) -> bool:
    """Return whether one memory tile could hold a stream of every port."""
    limits, nbytes = array.limits["memory"], 0
    sides: tuple[list[int], list[int]] = [], []  # the descriptors of each input, and each output
    for port in (each for each in ports if each.has_link):
        _, repeat, depth = port.staging
        nbytes += depth * port.staged_bytes
        sides[not port.is_read].append(depth * port.fanout)
        sides[port.is_read].extend([depth * repeat if depth > 1 else 1] * port.fanout)
    # Even and odd channels have half the descriptors each, and either may get the longest chains.
    descriptors = sum(sum(sorted(side)[len(side) // 2 :]) for side in sides)
    has_channels = max(map(len, sides)) <= limits.channels
    return has_channels and nbytes < limits.memory and descriptors <= limits.descriptors // 2
