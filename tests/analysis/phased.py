"""Small runs with barriers of every kind."""

import functools

import numpy as np

import tileviz as tv
from tileviz.examples import ipu, queues
from tileviz.examples.kernels import matmul

ODD = "=<b>\"&'</b> $x$"


def product(target, **options):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 64, 128)).astype("float32")
    design = tv.compile(matmul, a, b.T, a[:, :64], target=target, tile=32, **options)
    return tv.simulate(design, {"a": a, "b": b.T})


def scaled(name="scale"):
    """The host writes a parameter, and a barrier keeps the worker from reading it too soon."""

    def scale(x, out, factor, ready):
        ready.wait(1)
        by = factor[0]
        out.acquire()[:] = x.acquire() * by
        x.release()
        out.release()

    def host(a, c, x, out, factor, ready):
        x.fill(a)
        factor[0] = 3
        ready.set(1)
        out.drain(c)

    g = tv.Builder(name="scaled")
    x, out = g.fifo(16, "int32", name="x"), g.fifo(16, "int32", name="out")
    factor, ready = g.buffer(1, "int32", name="factor"), g.barrier(name="ready")
    g.worker(scale, x.reader(), out.writer(), factor, ready, forever=False, name=name)
    a, c = g.tensor("a", 16, "int32"), g.tensor("c", 16, "int32")
    g.sequence(host, a, c, x, out, factor, ready)
    return tv.simulate(g.build(), {"a": np.arange(16, dtype="int32")})


def dry(design):
    return tv.simulate(design, data=False)


RUNS = {
    name: functools.cache(make)
    for name, make in {
        "npu1": lambda: dry(tv.examples.split_join()),
        "pipeline": lambda: dry(tv.examples.pipeline(3, 8)),
        "scaled": scaled,
        "wormhole": lambda: product("wormhole", cores=2),
        "sparsecore": lambda: product("sparsecore", cores=2),
        "coproc": lambda: product("coproc"),
        "turns": lambda: dry(queues.taking_turns(3)),
        "ipu": lambda: dry(ipu.unbalanced()),
        "stencil": lambda: dry(ipu.halo_stencil()),
    }.items()
}


def hung():
    @tv.kernel
    def waiting(a):
        with tv.queue(2):
            tv.pop(1, 2)
            a[0] = 1
        tv.sync()

    return dry(tv.compile(waiting, np.zeros(4, "int32"), target="coproc", sync="manual"))
