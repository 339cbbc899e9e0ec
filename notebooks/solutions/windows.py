"""Solutions to lesson 8."""

import numpy as np

import tileviz as tv


@tv.kernel
def all_twelve(x, out):
    for t in tv.grid(8):
        source, target = x.window(12, t), out.window(12, t)
        target[:8] = source[:8] * 2
        target[4:] = source[4:] * 2


@tv.kernel
def basket(table, baskets, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = 0
        for k in tv.range(baskets.shape[1]):
            out[i, j] += table[baskets[i, k], j]


def right_size():
    """In the lesson, this is just `return doubler(window=1024)`: one window for each subcore."""

    @tv.kernel
    def double(x, out):
        for t in tv.grid(64):
            out.window(1024, t)[:] = x.window(1024, t) * 2

    x = np.empty(65_536, "int32")
    return tv.compile(double, x, x, target="sparsecore")
