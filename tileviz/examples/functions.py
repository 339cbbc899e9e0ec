"""Layers of neural networks and other array programs, as plain NumPy for `tv.compile`."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tileviz.layout import Array


def softmax(x: Array) -> Array:
    """Return each row's exponentials, scaled to add up to 1."""
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    """Return each row with a mean of 0 and a variance of 1, and then scaled and shifted."""
    centred = x - x.mean(-1, keepdims=True)
    variance = np.square(centred).mean(-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


def rope(x: Array) -> Array:
    """Return rotary position embeddings. Each row's two halves turn by angles that grow with it."""
    tokens, half = x.shape[-2], x.shape[-1] // 2
    angles = np.arange(tokens)[:, None] * 10_000 ** (-np.arange(half) / half)
    cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first, second = x[..., :half], x[..., half:]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def mlp(x: Array, up: Array, bias: Array, down: Array) -> Array:
    """Return the result of two layers, with a ReLU between them."""
    hidden = np.maximum(x @ up + bias, 0).astype(x.dtype)
    return (hidden @ down).astype(x.dtype)


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    """Return scaled dot-product attention. With `causal`, no token sees a later one."""
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    return (softmax(scores).astype(v.dtype) @ v).astype(v.dtype)


def multi_head_attention(
    x: Array, wq: Array, wk: Array, wv: Array, wo: Array, heads: int = 4
) -> Array:
    """Return causal self-attention with several heads, between its four projections."""
    tokens, width = x.shape
    q, k, v = (
        (x @ weights).astype(x.dtype).reshape(tokens, heads, -1).swapaxes(0, 1)
        for weights in (wq, wk, wv)
    )
    mixed = attention(q, k, v, causal=True).swapaxes(0, 1).reshape(tokens, width)
    return (mixed @ wo).astype(x.dtype)


def transformer_block(
    x: Array,
    gain: Array,
    bias: Array,
    wq: Array,
    wk: Array,
    wv: Array,
    wo: Array,
    up: Array,
    up_bias: Array,
    down: Array,
    heads: int = 4,
) -> Array:
    """Return attention and then an MLP, each after a layer norm and added to its input."""
    x = x + multi_head_attention(layer_norm(x, gain, bias), wq, wk, wv, wo, heads)
    return x + mlp(layer_norm(x, gain, bias), up, up_bias, down)


def convolution(image: Array, filters: Array, bias: Array) -> Array:
    """Return a convolution layer with a ReLU. The image is rows × columns × channels."""
    rows, columns, _, _ = filters.shape
    padded = np.pad(image, [(rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    windows = sliding_window_view(padded, (rows, columns), (0, 1))
    return np.maximum(np.tensordot(windows, filters, ([3, 4, 2], [0, 1, 2])) + bias, 0)


def max_pool(image: Array, side: int = 2) -> Array:
    """Return the greatest of each square of pixels. The image is rows × columns × channels."""
    rows, columns, channels = image.shape
    return image.reshape(rows // side, side, columns // side, side, channels).max((1, 3))


def jacobi(grid: Array, steps: int = 4) -> Array:
    """Return a grid after each inner point has several times become the mean of its neighbours."""
    grid = grid.copy()
    for _ in range(steps):
        grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    return grid


def embedding_bag(table: Array, ids: Array) -> Array:
    """Return, for each row of `ids`, the sum of the table's rows that it names."""
    return table[ids].sum(1)
