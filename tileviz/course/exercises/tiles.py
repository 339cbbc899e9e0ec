"""Lesson 7: from a scalar kernel to Tenstorrent's tiles."""

import numpy as np

from tileviz.course import Exercise, cores, cycles
from tileviz.course.exercises.formulas import CASES, on_rows
from tileviz.layout import Array

layer = Exercise(
    "A layer of a neural network",
    target="wormhole",
    inputs=lambda rng: {
        name: rng.integers(-9, 10, shape).astype("float32")
        for name, shape in {"x": (40, 50), "w": (36, 50), "bias": (36,)}.items()
    },
    expect=lambda x, w, bias: {"out": x @ w.T + bias},
    hints=[
        "Start from `matmul`. The sum begins at `bias[j]`, and not at 0.",
        "Output `j` takes its weights from row `j`, so the term is `x[i, k] * w[j, k]`.",
    ],
)


def _addresses(indices: Array) -> dict[str, Array]:
    stored = np.arange(6 * 1024).reshape(2, 3, 2, 2, 16, 16)
    by_place = stored.transpose(0, 2, 4, 1, 3, 5).reshape(64, 96)
    return {"addresses": by_place[indices[:, :1], indices[:, 1:]]}


address = Exercise(
    "The address",
    inputs=lambda rng: {"indices": rng.integers((50, 70), size=(CASES, 2))},
    expect=_addresses,
    build=on_rows("indices", 2, "addresses"),
    hints=[
        "All three are `row * width + column`, for a grid of tiles, of faces and of elements.",
        "The tile's row is `i // 32`. The face's row is `i % 32 // 16`. The element's is `i % 16`.",
    ],
)

tuned = Exercise(
    "More speed from fewer cores",
    target="wormhole",
    inputs=lambda rng: {name: rng.random((512, 512), "float32") for name in "ab"},
    expect=lambda a, b: {"out": a @ b},
    goals=[cycles(70_000), cores(16)],
    hints=["Which side cuts a 512×512 result into one block for each of 16 cores?"],
)
