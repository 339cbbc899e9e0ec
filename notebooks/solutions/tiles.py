"""Solutions to lesson 7."""

import numpy as np

import tileviz as tv


@tv.kernel
def layer(x, w, bias, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = bias[j]
        for k in tv.range(x.shape[1]):
            out[i, j] += x[i, k] * w[j, k]


def address(i, j):
    tile = i // 32 * 3 + j // 32
    face = i % 32 // 16 * 2 + j % 32 // 16
    within_face = i % 16 * 16 + j % 16
    return 1024 * tile + 256 * face + within_face


def tuned():
    """A side of 256 would leave work for only four cores, and its buffers do not fit."""
    matmul, square = tv.examples.kernels.matmul, np.empty((512, 512), "float32")
    return tv.compile(matmul, square, square, square, target="wormhole", tile=128, cores=16)
