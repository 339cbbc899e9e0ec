"""Solutions to lesson 10."""

import numpy as np

import tileviz as tv


def dealt():
    """In the lesson, this is just `return mapped(rows % 32)`."""

    @tv.kernel
    def lower_sums(a, out):
        for i in tv.grid(768):
            out[i] = 0
            for k in tv.range(i + 1):
                out[i] += a[i, k]

    a, out, tiles = np.empty((768, 768), "int32"), np.empty(768, "int32"), np.arange(768) % 32
    return tv.compile(lower_sums, a, out, target="ipu", mapping={"a": tiles, "out": tiles})


def widest():
    """12 is the narrowest that takes three supersteps."""
    return tv.examples.tree_reduction(fan_in=12)


@tv.kernel
def fetch(data, row, offset, bias, result):
    for i in tv.grid(4):
        result[i] = data[row[0], offset[0] + i] + bias[i]
