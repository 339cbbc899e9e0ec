"""Lesson 8: windows and lanes on SparseCore."""

from tileviz import views
from tileviz.course import Exercise, cycles, rule
from tileviz.ir.nodes import Slice, Store
from tileviz.ir.walk import statements
from tileviz.sim import Run


def _stores_slices(run: Run) -> bool:
    steps = (step for worker in run.design.workers for step in statements(worker.program.body))
    targets = (step.target for step in steps if isinstance(step, Store))
    return all(isinstance(target.full_index(1)[-1], Slice) for target in targets)


all_twelve = Exercise(
    "The last four",
    target="sparsecore",
    inputs=lambda rng: {"x": rng.integers(50, size=96, dtype="int32")},
    expect=lambda x: {"out": 2 * x},
    goals=[rule("Every store must be of whole registers.", _stores_slices)],
    hints=["Add a second store of eight lanes, which ends where the window ends."],
)

basket = Exercise(
    "A shopping basket",
    target="sparsecore",
    inputs=lambda rng: {
        "table": rng.integers(30, size=(10, 8), dtype="int32"),
        "baskets": rng.integers(10, size=(4, 3), dtype="int32"),
    },
    expect=lambda table, baskets: {"out": table[baskets].sum(axis=1, dtype="int32")},
    hints=[
        "Set `out[i, j]` to 0, and add to it in a `tv.range(3)`, as `matmul` did in lesson 7.",
        "The k-th product in basket `i` is `baskets[i, k]`. That is the row of `table` to add.",
    ],
)

right_size = Exercise(
    "The right size",
    target="sparsecore",
    inputs=lambda rng: {"x": rng.integers(1000, size=65_536)},
    expect=lambda x: {"out": 2 * x},
    goals=[cycles(2_100, views.array_heatmap)],
    hints=["There are 64 subcores and 65,536 elements. How few copies can keep them all at work?"],
)
