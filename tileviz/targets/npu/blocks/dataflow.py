"""Plans how the blocks of a tiled operation travel between DDR and the cores.

A core has a port for each of its DMA channels. Reads that share a port take turns on it. A port is
fed by a stream or more from the shims. The memory tile splits each stream into branches, and each
branch is broadcast to the cores that need the same block. Writes are joined, a column at a time.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.loop_tree import Loop
from tileviz.ir.tensor import AffineIndex, Axis
from tileviz.layout import ArrayType, Shape
from tileviz.targets.npu.blocks.products import Product, blocked_product
from tileviz.targets.npu.chip import LARGEST_LAYOUT, LARGEST_LOCK_VALUE, WORD, NpuArray

_LONG_RUN = 512  # bytes; DDR is no faster for longer runs
_LONGEST_TURNS = 200_000  # bytes of a memory tile's buffer that holds several tensors
_DEEP = 4  # buffers
_MOST_DOUBLE_REPEATS = 4  # of two buffers, each repeat of which takes a descriptor

Path = tuple[int, ...]  # the position of each loop around a step within its own loop, and its own


class Access(NamedTuple):
    """A movement, with its block enlarged to whole words and whole objects of its port."""

    movement: Movement
    path: Path
    shape: Shape
    chunk: Shape  # the part of `shape` that is one object
    word_axis: int  # the dimension along which blocks begin and end at whole words
    lead: int  # indices of that dimension, from the start of a word to the block
    shared_loops: int = 0  # how many of its loops also move another block through its port
    in_place: bool = True  # whether the core uses the object itself, and not a copy

    @property
    def objects(self) -> int:
        """The objects in one block."""
        return math.prod(self.shape) // math.prod(self.chunk)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.movement.type.itemsize

    @property
    def leads(self) -> Shape:
        return tuple(self.lead * (at == self.word_axis) for at in range(len(self.shape)))

    @property
    def copy_type(self) -> ArrayType:
        """The type of a core's copy. It leaves out the end of an object that the block leaves."""
        type = self.movement.type
        first = next((at for at, size in enumerate(self.shape) if size > 1), 0)
        if self.objects > 1:
            return ArrayType(self.shape, type.dtype)
        size = self.leads[first] + type.shape[first]
        size += -size % per_word(self.movement, first) if first == self.word_axis else 0
        return ArrayType((*self.shape[:first], size, *self.shape[first + 1 :]), type.dtype)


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

    def copied_bytes(self, access: Access) -> int:
        """Return how much a core copies of each object: whole rows of any blocks that it is in."""
        unit = self.block[0] * self.type.shape[-1] * self.type.itemsize if self.block else WORD
        nbytes = access.copy_type.nbytes // access.objects
        return nbytes + -nbytes % unit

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
        turns = len(self.accesses) if self.staging.trips else 1
        return self.fanout * turns * self.staging.blocks * self.type.nbytes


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


def dataflows(blocking: Blocking, array: NpuArray, widened: Collection[str] = ()) -> list[Dataflow]:
    """Return the ways to feed a blocking that are worth comparing. There may be none.

    They differ only outside the cores. `widened` are tensors whose rows are known to be padded.
    """
    layouts = _heights(tuple(split.cores for split in blocking.spread), array)
    movements, axes = blocking.movements, [split.axis for split in blocking.spread]
    if not layouts or not all(_moves_by_words(each, -1, blocking) for each in movements):
        return []
    count = sum(each.is_read for each in movements)
    most = min(array.limits["core"].channels, array.limits["interface"].channels, count)
    product = blocked_product(blocking, array.family)
    packable = _packed_tensors(blocking) - {*widened}
    for ports in range(most, 0, -1) if count else [0]:
        packed = packable if ports == count else set()
        accesses = [
            _access(each, path, blocking, each.box.part.tensor in packed)
            for each, path in zip(movements, _paths(blocking.tree), strict=True)
        ]
        reads = [each for each in accesses if each.movement.is_read]
        groups = _grouped(reads, ports, blocking), [[a for a in accesses if a not in reads]]
        found: list[Dataflow] = []
        for layout in layouts if product else layouts[:1]:
            heights = dict(zip(axes, layout, strict=True))
            each = tuple(_port(group, blocking, heights) for group in itertools.chain(*groups))
            found += _staged(_with_product(Dataflow(blocking, heights, each, None), product), array)
        if found:
            return found
    return []


def tile_origins(index: AffineIndex, blocking: Blocking) -> tuple[int, list[tuple[int, int]]]:
    """Return where an index's first block starts, and the (count, step) of the others."""
    first, moves = index.start, []
    for axis, step in index.steps:
        split = blocking.by_axis[axis]
        first += min(step, 0) * (split.tile - 1)
        if (count := split.trips * split.cores) > 1:
            moves.append((count, step * split.tile))
    return first, moves


def per_word(movement: Movement, at: int) -> int:
    """Return the fewest indices of a tensor's dimension that take up whole words."""
    nbytes = math.prod(movement.box.part.shape[at:][1:]) * movement.type.itemsize
    return WORD // math.gcd(WORD, nbytes)


def _moves_by_words(movement: Movement, at: int, blocking: Blocking) -> bool:
    if (unit := per_word(movement, at)) == 1:
        return True
    _, moves = tile_origins(movement.box.part.ranges[at], blocking)
    return all(step % unit == 0 for _, step in moves)


def _packed_tensors(blocking: Blocking) -> set[str]:
    """Return the tensors whose rows, such as pixels of three bytes, need no padding to words.

    Every block has their whole rows, and some number of those that does fill whole words.
    """

    def is_packed(movement: Movement) -> bool:
        part = movement.box.part
        return (
            len(part.shape) > 1
            and movement.type.shape[-1] == part.shape[-1]
            and part.shape[-1] * movement.type.itemsize % WORD > 0
            and tile_origins(part.ranges[-1], blocking) == (0, [])
            and _moves_by_words(movement, -2, blocking)
        )

    tensors = {each.box.part.tensor for each in blocking.movements}
    return tensors - {each.box.part.tensor for each in blocking.movements if not is_packed(each)}


@lru_cache(maxsize=1024)
def _heights(cores: tuple[int, ...], array: NpuArray) -> list[tuple[int, ...]]:
    """Return the factor of each axis's cores that lies within a column, for the most columns.

    Where there is a choice, the first result stacks the first axes, and the second the last.
    """
    chip = array.chip
    tallest = min(chip.rows, chip.streams)
    factors = ([part for part in range(count, 0, -1) if count % part == 0] for count in cores)
    fitting = [
        each
        for each in itertools.product(*factors)
        if math.prod(cores) / chip.columns <= math.prod(each) <= tallest
    ]
    return [*dict.fromkeys(min(each, key=math.prod) for each in (fitting, fitting[::-1]) if each)]


@lru_cache(maxsize=1024)
def _paths(loop: Loop) -> list[Path]:
    """Return the path of each step that moves a block, in order."""
    paths: list[Path] = []
    for at, item in enumerate(loop.body):
        inner = _paths(item) if isinstance(item, Loop) else [()] if item.box else []
        paths += [(at, *path) for path in inner]
    return paths


def _access(movement: Movement, path: Path, blocking: Blocking, is_packed: bool) -> Access:
    shape, at = list(movement.type.shape), len(movement.type.shape) - 1 - is_packed
    unit = per_word(movement, at)
    lead = tile_origins(movement.box.part.ranges[at], blocking)[0] % unit
    shape[at] += lead + -(lead + shape[at]) % unit
    return Access(movement, path, tuple(shape), tuple(shape), at, lead)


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

    volumes = {read.path: _volume(read) for read in reads}
    owners = {read.path: _owners([read], blocking) for read in reads}

    def traffic(group: list[Access]) -> int:
        cores = {axis: count for each in group for axis, count in owners[each.path].items()}
        return sum([volumes[each.path] for each in group]) * math.prod(cores.values())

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
    # An enlarged block of a tensor that is updated in place would reach into other cores' blocks.
    updated = [each for each in group if each.movement.box.part.tensor == blocking.op.name]
    main, owners = max(updated or group, key=_volume), _owners(group, blocking)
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


def _with_product(flow: Dataflow, product: Product | None) -> Dataflow:
    """Return a dataflow with a product in the matrix unit's blocks, if its ports allow that."""
    if not product:
        return flow
    ports = []
    for port in flow.ports:
        main = next((a for a in port.accesses if a.in_place and product.block_of(a.movement)), None)
        if main and max(port.type.shape) <= 4 * LARGEST_LAYOUT:
            # The layout reorders the port's other blocks too, so the core must copy them back.
            accesses = tuple(each._replace(in_place=each is main) for each in port.accesses)
            port = port._replace(accesses=accesses, block=product.block_of(main.movement))
        ports.append(port)
    is_whole = sum(bool(port.block) for port in ports) == 2 + product.leaves_blocked
    return flow._replace(ports=tuple(ports), product=product) if is_whole else flow


def _staged(flow: Dataflow, array: NpuArray) -> Iterator[Dataflow]:
    """Yield a dataflow with no panel kept in the memory tiles, and then with each that could be."""
    lengthen = [_interleaved if port.accesses[1:] else _stretched for port in flow.ports]
    stretched = [each(port, flow.blocking) for each, port in zip(lengthen, flow.ports, strict=True)]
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


def continues_rows(port: Port, blocking: Blocking) -> bool:
    """Return whether each trip of the innermost loop reads on along the same rows."""
    access, movement = port.accesses[0], port.accesses[0].movement
    if (
        port.accesses[1:]
        or not (movement.loops and movement.is_read)
        or math.prod(access.shape[:-1]) == 1
    ):
        return False
    split, part = blocking.by_axis[movement.loops[-1]], movement.box.part
    step = dict(part.ranges[-1].steps).get(split.axis, 0) * split.tile * split.cores
    is_small = max(math.prod(access.shape[:-1]), access.shape[-1]) <= LARGEST_LAYOUT
    return step == access.shape[-1] and part.axes.count(split.axis) == 1 and is_small


def _stretched(port: Port, blocking: Blocking) -> Port:
    """Return a port that reads the blocks of several trips at once, if they share their rows."""
    access = port.accesses[0]
    run = access.shape[-1] * port.type.itemsize
    if run >= _LONG_RUN or not continues_rows(port, blocking):
        return port
    trips = blocking.by_axis[access.movement.loops[-1]].trips
    counts = [count for count in range(1, 4 * _LONG_RUN // run + 1) if trips % count == 0]
    count = next((count for count in counts if count * run >= _LONG_RUN), counts[-1])
    return port._replace(staging=Staging((count,))) if count > 1 else port


def _interleaved(port: Port, blocking: Blocking) -> Port:
    """Return a shared port that reads each tensor for several trips, which saves the host's tasks.

    The memory tile then sends a block of each in turn. That needs them all in one loop.
    """
    loops, turns = port.accesses[0].movement.loops, len(port.accesses)
    is_regular = all(
        a.objects == 1 and a.path[:-1] == port.accesses[0].path[:-1] for a in port.accesses
    )
    if not (loops and is_regular and block_factors(port.type)) or port.block or port.fanout > 1:
        return port
    trips, blocks = blocking.by_axis[loops[-1]].trips, port.accesses[0].movement.blocks
    most = min(_LONGEST_TURNS // (turns * port.type.nbytes), blocks // 8, LARGEST_LAYOUT)
    count = max((count for count in range(2, most + 1) if trips % count == 0), default=0)
    return port._replace(staging=Staging((count,))) if count else port


@lru_cache(maxsize=1024)
def block_factors(type: ArrayType) -> tuple[int, int] | None:
    """Return two sizes by which a layout can count through an object, or None."""
    runs = range(LARGEST_LAYOUT, -(-type.size // LARGEST_LAYOUT) - 1, -1)
    fitting = (run for run in runs if type.size % run == 0 and run * type.itemsize % WORD == 0)
    return next(((type.size // run, run) for run in fitting), None)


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
        (_, repeat, depth), fanout, is_read = port.staging, port.fanout, port.is_read
        nbytes += depth * port.staged_bytes
        if nbytes >= limits.memory:
            return False
        sides[not is_read].append(depth * fanout)
        sides[is_read].extend([depth * repeat if depth > 1 else 1] * fanout)
    # Even and odd channels have half the descriptors each, and either may get the longest chains.
    descriptors = sum(sum(sorted(side)[len(side) // 2 :]) for side in sides)
    has_channels = max(map(len, sides)) <= limits.channels
    return has_channels and descriptors <= limits.descriptors // 2
