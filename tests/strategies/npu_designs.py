"""Random NPU designs that use every option of a graph, up to the chips' limits and past them.

`random_design(seed)` is a pure function of its seed. Every stream is read as often as it is
written, so most of the designs that `tv.check` refuses are refused for a resource or a pattern.
"""

import math
import random
from typing import NamedTuple

import numpy as np

import tileviz as tv
from tileviz.layout import DTYPES

TARGETS = ["npu1"] * 4 + ["npu2"] * 4 + ["npu1_1col", "npu1_2col", "npu2_1col", "npu2_4col"]
TYPES = ["int32", "int32", "int16", "int8", "uint8", "bfloat16", "float32", "uint16", "int64"]
SIZES = [3, 6, 12, 20, 24, 48, 64, 96, 100, 256, 480, 1024, 1200, 2048, 4032, 4096, 8000, 30_000]
PADS = [(0, 0), (4, 4), (0, 8), (2, 2), (128, 0), (0, 300)]
# Some are symbols that AMD's compiler makes from the others.
NAMES = ["x", "x_cons", "x_0", "x_0_cons", "x_buff_0", "x_shim_alloc", "main", "a b", "Z", "é"]


class Stream(NamedTuple):
    fifo: object
    count: int  # of its objects
    size: int
    is_linked: bool = False  # whether a link writes it


def add_one(x, out):
    out[:] = x + 1


def first(x, out):
    out[:] = x[0]


def centred(x, out):
    doubled = x * 2
    out[:] = doubled - doubled.max()


def exponential(x, out):
    out[:] = np.exp(x.astype(np.float32) / 1000)


def halves(x, out):
    half = len(out) // 2
    out[:] = x
    tv.kernels.offset(x[half : 2 * half], out[:half])


def total(*objects):
    objects[-1][:] = sum(each[0] for each in objects[:-1])


def swap(a, b, c, d):
    c.acquire()[:], d.acquire()[:] = b.acquire(), a.acquire()
    for port in (a, b, c, d):
        port.release()


def gated(x, out, factor, go):
    go.wait(1)
    given, made = x.acquire(), out.acquire()
    made[:] = given * factor[0]
    x.release()
    out.release()


def random_design(seed):
    """Return a design, or None if its builder or the kernel compiler refuses it."""
    chance = random.Random(seed)
    make = chance.choices([_grown, _compiled, _full_core, _full_links, _crossed], [9, 2, 2, 1, 1])
    try:
        return make[0](chance)
    except tv.DesignError:
        return None


def _grown(chance):
    return _Grower(chance).design()


def _full_core(chance):
    """Return one core whose fifos, table and stack come within a few bytes of its memory."""
    g, stack = tv.Builder(chance.choice(TARGETS)), chance.choice([1024, 1040, 3000])
    sizes = [chance.randint(1, 3800) for _ in range(2)]
    spare = 16_384 - stack // 4 - 2 * sum(sizes) + chance.randint(-48, 8)
    table = g.buffer(spare, initial=np.zeros(spare))
    a = g.input("a", 2 * sizes[0], chunk=sizes[0])
    g.output("c", g.map(total, a, table, shape=sizes[1], stack=stack))
    return g.build()


def _full_links(chance):
    """Return forwards whose buffers fill their memory tiles, and spill into those beside them."""
    target = chance.choice(TARGETS)
    g, columns = tv.Builder(target), tv.chip(target).columns
    for at in range(chance.randint(1, min(2 * columns, 7))):
        size = chance.choice([10_000, 16_384, 21_845, 32_768, 43_691, 65_536])
        a = g.input(f"a{at}", 2 * size, chunk=size, depth=chance.randint(1, 4))
        tile = (chance.randrange(columns), 1) if chance.random() < 0.5 else (None, None)
        g.output(f"c{at}", g.forward(a, tile=tile))
    return g.build()


def _crossed(chance):
    """Return chains of workers on scattered cores, whose streams compete for the routes."""
    target = chance.choice(TARGETS)
    g, columns = tv.Builder(target), tv.chip(target).columns
    cores = [(column, row) for column in range(columns) for row in range(2, 6)]
    chance.shuffle(cores)
    streams = [g.input(f"a{at}", 16, chunk=8) for at in range(chance.randint(2, 2 * columns))]
    for tile in cores:
        pair = [streams.pop(chance.randrange(len(streams))) for _ in range(2)]
        streams += [g.fifo(8), g.fifo(8)]
        writers = (fifo.writer() for fifo in streams[-2:])
        g.worker(swap, *(fifo.reader() for fifo in pair), *writers, tile=tile)
    for at, fifo in enumerate(streams):
        g.output(f"c{at}", fifo, 16)
    return g.build()


def _compiled(chance):
    m, k, n = (chance.choice([4, 16, 33, 64, 70, 96, 128, 256, 512]) for _ in range(3))
    rows = chance.choice([64, 1000, 16_384])
    name, shapes = chance.choice(
        [
            ("add", [(m, n)] * 3),
            ("add", [(m, 4, n)] * 3),
            ("transpose", [(m, n), (n, m)]),
            ("row_sum", [(m, n), (m,)]),
            ("matmul", [(m, k), (k, n), (m, n)]),
            ("softmax", [(m, n)] * 2),
            ("stencil", [(m, n)] * 2),
            ("windows", [(m * 16,)] * 2),
            ("embedding", [(64, 32), (rows,), (rows, 32)]),
        ]
    )
    dtype = chance.choice(["float32", "bfloat16"] if name in ("softmax", "stencil") else TYPES)
    arrays = [np.zeros(shape, DTYPES[dtype]) for shape in shapes]
    if name == "embedding":
        arrays[1] = np.zeros(rows, np.int32)
    options = {"cores": chance.choice([None, None, 1, 2, 4]), "depth": chance.choice([1, 2, 2, 3])}
    kernel = getattr(tv.examples.kernels, name)
    return tv.compile(kernel, *arrays, target=chance.choice(TARGETS), vectorize=False, **options)


class _Grower:
    def __init__(self, chance):
        self.chance, target = chance, chance.choice(TARGETS)
        self.g, self.dtype = tv.Builder(target), chance.choice(TYPES)
        self.columns = tv.chip(target).columns
        self.cores = [(column, row) for column in range(self.columns) for row in range(2, 6)]
        self.names = chance.sample(NAMES, len(NAMES))
        self.pinning = chance.choice([0, 0, 0.3, 0.8])
        self.depths = chance.choice([[2], [1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 6, 8]])
        self.transfers, self.gates = [], []
        # Most designs keep to whole words, so that they get as far as the other limits.
        word = max(4 // np.dtype(DTYPES[self.dtype]).itemsize, 1)
        self.word = word if self.sometimes(0.85) else 1
        self.sizes = [size for size in SIZES if size % self.word == 0]

    def design(self):
        moves = [self.apply, self.forward, self.scatter] * 3
        moves += [self.pad, self.gather, self.broadcast, self.slide, self.gate, self.look_up]
        moves += [self.share, self.replay, self.regroup, self.feed_back]
        for _ in range(self.chance.choice([1, 1, 1, 2, 3])):
            stream = self.source(self.chance.choice([1, 2, 4, 6]), self.chance.choice(self.sizes))
            for _ in range(self.chance.randint(1, 3)):
                stream = self.chance.choice(moves)(stream)
            self.sink(stream)
        self.sequence()
        return self.g.build()

    def sometimes(self, probability):
        return self.chance.random() < probability

    def divides(self, parts, size):
        return size % (parts * self.word) == 0

    def tile(self, row):
        column = self.chance.randrange(self.columns)
        return (column, row) if self.sometimes(self.pinning / 2) else (None, None)

    def core(self):
        if not self.cores or not self.sometimes(self.pinning):
            return None, None
        column, row = self.cores.pop(self.chance.randrange(len(self.cores)))
        return self.chance.choice([(column, row)] * 4 + [(column, None), (None, row)])

    def fifo(self, size, **options):
        name = self.names.pop() if self.names and self.sometimes(0.3) else None
        options = {"depth": self.chance.choice(self.depths), **options}
        return self.g.fifo(size, self.dtype, name=name, **options)

    def layout(self, size, dimensions):
        """Return a walk over `size` elements, with up to so many dimensions."""
        sizes = []
        for _ in range(self.chance.randint(1, dimensions) - 1):
            factors = [n for n in (2, 3, 4, 8, 16, 300, 600, 1024) if self.divides(n, size)] or [1]
            sizes.append(1 if self.sometimes(0.05) else self.chance.choice(factors))
            size //= sizes[-1]
        sizes.append(size)
        walk = [(each, math.prod(sizes[at + 1 :])) for at, each in enumerate(sizes)]
        moved = len(walk) - (self.word > 1 or self.sometimes(0.7))
        walk[:moved] = self.chance.sample(walk[:moved], moved)
        return tv.Pattern(*zip(*walk, strict=True))

    def end(self, size, dimensions, channels):
        has_layout = dimensions and self.sometimes(0.04 * dimensions)
        return {
            "depth": self.chance.choice(self.depths) if self.sometimes(0.1) else None,
            "layout": self.layout(size, dimensions) if has_layout else None,
            "channel": self.chance.randrange(channels) if self.sometimes(0.04) else None,
        }

    def transfer(self, direction, fifo, length, repeats=1):
        """Note a transfer of `length` elements, and make its tensor."""
        pattern, size = tv.Pattern([length], [1]), length
        if repeats > 1:
            step = self.chance.choice([0, length, length + 4])
            pattern = tv.Pattern((repeats, 1, 1, length), (step, 0, 0, 1))
            size += step * (repeats - 1)
        elif self.sometimes(0.3):
            pattern = self.layout(length, 4)
        shape = [2] * self.chance.randrange(4)
        shape = (*shape, size >> len(shape)) if size % 8 == 0 else (size,)
        tensor = self.g.tensor(f"t{len(self.transfers)}", shape, self.dtype)
        end = fifo.writer if direction == "fill" else fifo.reader
        self.transfers.append((direction, tensor, end(tile=self.tile(0)), pattern))

    def source(self, count, size, may_repeat=True):
        fifo = self.fifo(size)
        repeats = self.chance.choice([1] * 16 + [2, 64, 66, 100]) if may_repeat else 1
        self.transfer("fill", fifo, count * size, repeats)
        return Stream(fifo, count * repeats, size)

    def sink(self, stream):
        self.transfer("drain", stream.fifo, stream.count * stream.size)

    def sequence(self):
        transfers, gates = self.transfers, self.gates
        parts = self.chance.choice([1, 1, 1, 2, 4])  # of each linear transfer

        def host(*args):
            pairs = list(zip(args[::2], args[1::2], strict=True))
            for factor, go in pairs[len(transfers) :]:
                factor[0] = 3
                go.set(1)
            for (direction, *_, pattern), (tensor, fifo) in zip(transfers, pairs, strict=False):
                if len(pattern.sizes) > 1 or pattern.length % (4 * parts):
                    getattr(fifo, direction)(tensor, pattern)
                    continue
                part = tv.Pattern([pattern.length // parts], [1])
                for at in tv.range(parts):
                    getattr(fifo, direction)(tensor, part, offset=at * part.length)

        uses = [each[1:3] for each in transfers] + gates
        self.g.sequence(host, *(used for pair in uses for used in pair))

    def map(self, function, streams, *more, size=None, repeat=1, **options):
        size = size or streams[0].size
        out = self.fifo(size, via_dma=self.sometimes(0.1), repeat=repeat)
        readers = [each.fifo.reader(**self.end(each.size, 3, 2)) for each in streams]
        stack = self.chance.choice([None] * 8 + [1040, 2048, 8192])
        options = {"tile": self.core(), "stack": stack, **options}
        self.g.map(function, *readers, *more, into=out.writer(**self.end(size, 3, 2)), **options)
        return Stream(out, streams[0].count * repeat, size)

    def apply(self, stream):
        if stream.size > 8000 or self.sometimes(0.2):
            return self.map(first, [stream], size=self.chance.choice(self.sizes[:-1]))
        functions = [add_one] * 4 + [centred, exponential, halves, tv.kernels.relu, tv.kernels.copy]
        return self.map(self.chance.choice(functions), [stream], repeat=1 + self.sometimes(0.1))

    def link(self, kind, inputs, outputs, on_core=False):
        """Link streams to fifos' ends. A worker usually goes between two links."""
        apart = (
            self.map(first, [each]) if each.is_linked and self.sometimes(0.97) else each
            for each in inputs
        )
        dimensions = 4 * (kind != "split" or self.sometimes(0.2))
        readers = [each.fifo.reader(**self.end(each.size, dimensions, 6)) for each in apart]
        tile = self.core() if on_core else self.tile(1)
        self.g.link(kind, readers, outputs, tile=tile, on_core=on_core)

    def forward(self, stream):
        parts = 2 if stream.size % 8 == 0 and self.sometimes(0.2) else 1
        size, repeat = stream.size // parts, self.chance.choice([1] * 6 + [2, 3, 7])
        out = self.fifo(size, repeat=repeat)
        self.link("forward", [stream], [out.writer(**self.end(size, 4, 6))], self.sometimes(0.1))
        return Stream(out, stream.count * parts * repeat, size, True)

    def pad(self, stream):
        if stream.size % 8:
            return self.forward(stream)
        rows, run = 2, stream.size // 2
        padding = (self.chance.choice([(0, 0), (1, 1), (20, 0)]), self.chance.choice(PADS))
        size = (rows + sum(padding[0])) * (run + sum(padding[1]))
        out, value = self.fifo(size), self.chance.choice([0, 0, 7])
        layout = tv.Pattern((rows, run), (run, 1))
        self.link(
            "forward", [stream], [out.writer(layout=layout, padding=padding, pad_value=value)]
        )
        return Stream(out, stream.count, size, True)

    def scatter(self, stream):
        ways = self.chance.choice(
            [n for n in (1, 2, 3, 4, 5, 6) if self.divides(n, stream.size)] or [1]
        )
        if ways == 1:
            return self.forward(stream)
        size = stream.size // ways
        parts = [Stream(self.fifo(size), stream.count, size, True) for _ in range(ways)]
        self.link("split", [stream], [part.fifo.writer(**self.end(size, 4, 6)) for part in parts])
        done, out = [self.map(add_one, [part]) for part in parts], self.fifo(stream.size)
        self.link("join", done, [out.writer(**self.end(stream.size, int(self.sometimes(0.5)), 6))])
        return Stream(out, stream.count, stream.size, True)

    def gather(self, stream):
        sizes = self.chance.choices(self.sizes[:-3], k=self.chance.randint(1, 2))
        others = [self.source(stream.count, size, may_repeat=False) for size in sizes]
        others[1:] = [self.map(add_one, [each]) for each in others[1:]]
        return self.map(total, [stream, *others])

    def broadcast(self, stream):
        for _ in range(self.chance.randint(1, 3)):
            self.sink(self.chance.choice([self.apply, self.apply, self.forward])(stream))
        return self.apply(stream)

    def slide(self, stream):
        window = 2
        if min(stream.count, *self.depths) < window:
            return self.apply(stream)
        made = self.map(total, [stream], window=window)
        return made._replace(count=stream.count - window + 1)

    def gate(self, stream):
        out = self.fifo(stream.size)
        self.gates.append((self.g.buffer(self.chance.choice([1, 4])), self.g.barrier()))
        self.g.worker(gated, stream.fifo.reader(), out.writer(), *self.gates[-1], tile=self.core())
        return Stream(out, stream.count, stream.size)

    def look_up(self, stream):
        size = self.chance.choice([1, 5, 100, 4001, 12_000])
        initial = np.arange(size) % 7 if self.sometimes(0.7) else None
        table = self.g.buffer(size, self.dtype, initial=initial, tile=self.core())
        for _ in range(self.chance.randint(1, 2)):
            stream = self.map(total, [stream], table)
        return stream

    def share(self, stream):
        """Pass through two neighbours, whose fifo lives with one of them."""
        pairs = [(a, b) for a in self.cores for b in self.cores if b == (a[0], a[1] + 1)]
        if not pairs:
            return self.apply(stream)
        tiles = self.chance.sample(self.chance.choice(pairs), 2)
        self.cores = [core for core in self.cores if core not in tiles]
        middle = self.fifo(stream.size, home=self.chance.choice(tiles))
        self.g.map(add_one, stream.fifo, into=middle, tile=tiles[0])
        out = self.g.map(add_one, middle, tile=tiles[1])
        return Stream(out, stream.count, stream.size)

    def regroup(self, stream):
        """Read each object as two."""
        if not self.divides(2, stream.size):
            return self.apply(stream)
        size = stream.size // 2
        out = self.g.map(add_one, stream.fifo.reader(shape=size), tile=self.core())
        return Stream(out, 2 * stream.count, size)

    def feed_back(self, stream):
        """Add each result to the next object, through a fifo that starts with values."""
        depth = self.chance.choice(self.depths)
        last = self.fifo(8, depth=depth, initial=np.zeros(8 * depth), via_dma=self.sometimes(0.3))
        made = self.map(total, [stream, Stream(last, stream.count, 8)])
        self.g.map(first, made.fifo, into=last, tile=self.core())
        return made

    def replay(self, stream):
        """Add a table of constants that a memory tile sends again and again."""
        size, initial = 8, np.arange(8)
        table = self.fifo(size, depth=1, initial=initial, iterations=stream.count)
        self.g.link("forward", [], [table], tile=self.tile(1))
        return self.map(total, [stream, Stream(table, stream.count, size)])
