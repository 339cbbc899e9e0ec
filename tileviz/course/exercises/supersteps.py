"""Lesson 10: IPU supersteps and dynamic lookup."""

import numpy as np

from tileviz import views
from tileviz.course import Exercise, cores, cycles
from tileviz.examples.references import lower_sums

dealt = Exercise(
    "Deal the rows",
    target="ipu",
    inputs=lambda rng: {"a": rng.integers(100, size=(768, 768))},
    expect=lower_sums,
    goals=[cycles(42_000, views.phases), cores(32)],
    hints=["Deal them like cards: row 0 to tile 0, row 1 to tile 1, and row 32 to tile 0 again."],
)

widest = Exercise(
    "How wide a tree?",
    target="ipu",
    inputs=lambda rng: {"a": rng.integers(100, size=(1472, 64))},
    expect=lambda a: {"total": [a.sum()]},
    goals=[cycles(3_400, views.phases)],
    hints=[
        "Each superstep divides the number of sums by `fan_in`. What is the smallest `fan_in` that "
        "turns 1,472 sums into one in three supersteps?"
    ],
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
    hints=[
        "It is one line. An index must be a number, so write `row[0]`, and not `row`.",
        "Element `i` comes from column `offset[0] + i`, and gains `bias[i]`.",
    ],
)
