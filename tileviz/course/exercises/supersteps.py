"""Lesson 10: IPU supersteps and dynamic lookup."""

import numpy as np

from tileviz import views
from tileviz.course import Exercise, cores, cycles

dealt = Exercise(
    "Deal the rows",
    target="ipu",
    inputs=lambda rng: {"a": rng.integers(100, size=(768, 768))},
    expect=lambda a: {"out": np.tril(a).sum(axis=1)},
    goals=[cycles(42_000, views.summary), cores(32)],
    hints=["Deal them like cards: row 0 to tile 0, row 1 to tile 1, and row 32 to tile 0 again."],
)

widest = Exercise(
    "How wide a tree?",
    target="ipu",
    inputs=lambda rng: {"a": rng.integers(100, size=(1472, 64))},
    expect=lambda a: {"total": [a.sum()]},
    goals=[cycles(3_400, views.summary)],
    hints=["A width of w needs about log(1472) / log(w) supersteps. Which is the least for three?"],
)

fetch = Exercise(
    "A lookup of your own",
    target="ipu",
    options={"mapping": {"data": np.arange(64), "row": 64, "offset": 64, "bias": 64, "result": 64}},
    inputs=lambda rng: {
        "data": rng.integers(100, size=(64, 16), dtype="int32"),
        "row": rng.integers(64, size=1, dtype="int32"),
        "offset": rng.integers(13, size=1, dtype="int32"),
        "bias": 1000 * rng.integers(9, size=4, dtype="int32"),
    },
    expect=lambda data, row, offset, bias: {"result": data[row[0], offset[0] :][:4] + bias},
    hints=["It is one line, which begins `result[i] = data[row[0], `."],
)
