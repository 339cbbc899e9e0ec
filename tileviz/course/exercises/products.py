"""Lesson 12: tune a matrix product."""

import numpy as np

from tileviz import views
from tileviz.course import Exercise, cycles
from tileviz.course.exercises.formulas import CASES, on_rows
from tileviz.examples.references import product
from tileviz.layout import Array


def _bytes(settings: Array) -> dict[str, Array]:
    m, k, n, c_depth = np.hsplit(settings, 4)
    return {"bytes": 2 * k * (m + n) + 4 * c_depth * m * n + 3328}


core_bytes = Exercise(
    "Will it fit?",
    inputs=lambda rng: {"settings": rng.integers(1, (9, 9, 9, 3), (CASES, 4)) * (16, 16, 16, 1)},
    expect=_bytes,
    build=on_rows("settings", 4, "bytes"),
    hints=["A tile of A has `m * k` elements, one of B has `k * n`, and one of C has `m * n`."],
)

fastest = Exercise(
    "Beat the sweep",
    inputs=lambda rng: {
        "A": rng.integers(-128, 128, (512, 1024), "int8"),
        "B": rng.integers(-128, 128, (1024, 512), "int8"),
    },
    expect=lambda A, B: {"C": product(A, B)},
    goals=[cycles(245_000, views.summary)],
    hints=[
        "With `c_depth=1`, which settings fit that did not before? Ask `core_bytes`.",
        "Or sweep again, with `c_depth=[1, 2]`.",
    ],
)
