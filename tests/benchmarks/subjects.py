"""Designs that nothing was tuned on. `size` is 0 for small, 1 for usual, 2 for ten times that."""

import numpy as np

import tileviz as tv


def _slope(older, middle, newer, out):
    out[:] = newer - older
    with tv.when(middle[0] > 100):
        out[0] = middle[1]


def _leaky_sum(x, last, out):
    out[:] = x + last / 2


def stream(size, short=0):
    """13, 1,370 or 13,700 objects of six bfloat16: a window, a condition on data, and feedback.

    It hangs if its input is `short` of some objects.
    """
    objects = (13, 1_370, 13_700)[size]
    g = tv.Builder(name="stream")
    a = g.input("a", (objects - short, 6), "bfloat16", chunk=6)
    sums, last = g.fifo(6, "bfloat16"), g.fifo(6, "bfloat16", initial=[0] * 6)
    g.map(_leaky_sum, g.map(_slope, a, window=3), last, into=sums)
    g.link("forward", [sums], [last])
    g.output("c", sums, (objects - 2, 6))
    return g.build()


def _mix(x, out):
    out[:] = x[::-1] * 3 + 1


def chain(size):
    """1, 3 or 30 workers in a row, each on 37 objects of ten int16."""
    g = tv.Builder("npu2", name="chain")
    fifo = g.input("a", (37, 10), "int16", chunk=10)
    for _ in range((1, 3, 30)[size]):
        fifo = g.map(_mix, fifo)
    g.output("c", fifo, (37, 10))
    return g.build()


@tv.kernel
def dense(x, w, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = 1
        for k in tv.range(x.shape[1]):
            out[i, j] += x[i, k] * w[k, j]


def arrays(size):
    """20, 340 or 3,400 rows of x, times a 52 × 76 matrix."""
    rows = (20, 340, 3_400)[size]
    return [np.empty(shape, np.float32) for shape in ((rows, 52), (52, 76), (rows, 76))]


def layer(size, target="wormhole"):
    return tv.compile(dense, *arrays(size), target=target, vectorize=False)


def tiles(size):
    """Four steps of a stencil on 6, 147 or 1,470 of an IPU's tiles, with 7 × 9 elements each."""
    down, across = ((2, 3), (7, 21), (70, 21))[size]
    return tv.examples.halo_stencil(7 * down, 9 * across, 4, down * across)


def inputs(design):
    return dict(tv.sim.ramps(design))


def run(design):
    return tv.simulate(design, inputs(design))
