"""Designs that are built to have one limit each, by a wide margin."""

import numpy as np

import tileviz as tv
from tileviz.examples import ipu, kernels, queues


def stage(cycles, name):
    """A copy that takes `cycles` for each element."""

    def copy(x, out):
        out[:] = x

    copy.__name__ = name
    return tv.model(cycles=lambda x, out: cycles * x[0])(copy)


def chain(*costs, objects=200, size=1024, depth=2, target="npu1"):
    g = tv.Builder(target, name="chain")
    stream = g.input("a", objects * size, "int32", chunk=size, depth=depth)
    for at, cost in enumerate(costs):
        stream = g.map(stage(cost, f"stage{at}"), stream, depth=depth)
    g.output("c", stream)
    return g.build()


def forwards(count, objects=2000, target="npu1"):
    """Each goes from a shim through a memory tile and straight back."""
    g = tv.Builder(target, name="forwards")
    for at in range(count):
        stream = g.input(f"a{at}", objects * 1024, "int32", chunk=1024)
        g.output(f"c{at}", g.forward(stream))
    return g.build()


def scattered():
    """One stream, which reads 16 bytes from each page."""
    g, rows = tv.Builder("npu1", name="scattered"), 1000
    pattern = tv.Pattern((16, rows, 4), (4, 1024, 1))
    g.output(
        "c", g.forward(g.input("a", (rows, 1024), "int32", chunk=400, pattern=pattern)), 64 * rows
    )
    return g.build()


def many_transfers(count=400):
    g = tv.Builder("npu1", name="many_transfers")
    inlet = g.fifo(16, "int32", name="inlet")
    outlet = g.forward(inlet)

    def host(a, c, into, out_of):
        for at in tv.range(count):
            into.fill(a, tv.Pattern((16,), (1,)), offset=16 * at)
            out_of.drain(c, tv.Pattern((16,), (1,)), offset=16 * at)
            tv.finish()

    g.sequence(
        host, g.tensor("a", 16 * count, "int32"), g.tensor("c", 16 * count, "int32"), inlet, outlet
    )
    return g.build()


@tv.kernel
def polynomial(a, out):
    for i, j in tv.grid(*out.shape):
        x = a[i, j]
        for _ in range(60):
            x = x * x + 1
        out[i, j] = x


@tv.kernel
def ticks(a, count):
    for _ in tv.range(count):
        for i in tv.grid(8):
            a[i] = 1
        for _ in range(4):
            tv.sync()


@tv.kernel
def samples(a, out):
    """It fetches whole windows for the sake of a few elements."""
    for t in tv.grid(a.shape[0] // 32768):
        out.window(8, t)[:] = a.window(32768, t)[::4096]


def compiled(kernel, shape, target, **options):
    arrays = [np.zeros(shape, np.float32)] * (2 if kernel is polynomial else 3)
    return tv.compile(kernel, *arrays, target=target, vectorize=False, **options)


# What limits the cycles, leaving the launch overhead aside.
BOTTLENECKS = {
    "one slow worker": ("kernel", lambda: chain(20)),
    "equal stages": ("kernel", lambda: chain(20, 20, 20)),
    "one slow stage": ("imbalance", lambda: chain(3, 30, 3)),
    "one stream": ("stream", lambda: forwards(1)),
    "one stream on npu2": ("stream", lambda: forwards(1, target="npu2")),
    "a worker that outruns its stream": ("stream", lambda: chain(0.1, objects=1000)),
    "eight streams": ("DDR", lambda: forwards(8, 300)),
    "scattered rows": ("DDR", scattered),
    "single buffers": ("buffering", lambda: chain(1, 1, depth=1)),
    "tiny transfers": ("launch", many_transfers),
    "wormhole arithmetic": (
        "kernel",
        lambda: compiled(polynomial, (512, 512), "wormhole", cores=4),
    ),
    "wormhole add": ("DDR", lambda: compiled(kernels.add, (1024, 1024), "wormhole")),
    "wormhole lone core": (
        "stream",
        lambda: compiled(kernels.add, (512, 512), "wormhole", cores=1, tile=128),
    ),
    "wormhole odd group": (
        "imbalance",
        lambda: compiled(polynomial, (32, 32 * 9), "wormhole", cores=8),
    ),
    "sparsecore arithmetic": (
        "kernel",
        lambda: compiled(polynomial, (256, 256), "sparsecore", cores=4),
    ),
    "sparsecore ports": (
        "stream",
        lambda: tv.compile(
            samples,
            np.zeros(2**20, np.int32),
            np.zeros(256, np.int32),
            target="sparsecore",
            cores=2,
            vectorize=False,
        ),
    ),
    "sparsecore latency": (
        "DDR",
        lambda: compiled(kernels.add, (64, 64), "sparsecore", cores=2, tile=8),
    ),
    "coproc arithmetic": ("kernel", lambda: compiled(polynomial, (128, 128), "coproc")),
    "coproc loads": ("DDR", lambda: queues.queued_matmul(128, 16, 4)),
    "coproc one thread": ("buffering", lambda: queues.queued_matmul(128, 32, 1)),
    "coproc barriers": ("sync", lambda: queues.taking_turns(32)),
    "ipu balanced": ("kernel", lambda: ipu.balanced(256, 8)),
    "ipu unbalanced": ("imbalance", lambda: ipu.unbalanced(256, 8)),
    "ipu barriers": (
        "sync",
        lambda: tv.compile(ticks, np.zeros(8, np.int32), 20, target="ipu", sync="manual"),
    ),
    "ipu transpose": (
        "stream",
        lambda: tv.compile(
            kernels.transpose, *[np.zeros((64, 64), np.float32)] * 2, target="ipu", mapping={"a": 0}
        ),
    ),
}
