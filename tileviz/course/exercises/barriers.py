"""Lesson 9: barriers and queues."""

from tileviz import views
from tileviz.course import Exercise, cycles, rule
from tileviz.ir.nodes import Region
from tileviz.ir.walk import statements
from tileviz.sim import Run


def _uses_a_queue(run: Run) -> bool:
    assert run.design.sequence
    return any(isinstance(step, Region) for step in statements(run.design.sequence.program.body))


_QUEUED = rule("The work must stay on the coprocessor.", _uses_a_queue)

by_hand = Exercise(
    "By hand",
    target="coproc",
    options={"sync": "manual"},
    inputs=lambda rng: {"a": rng.integers(20, size=16, dtype="int32")},
    expect=lambda a: {"b": (a + 1) ** 2, "out": (a + 1) * a},
    goals=[_QUEUED],
    hints=[
        "Before the queue's block, the host must flush what the queue will read.",
        "After the block, the host must wait, and only then drop its stale copy of `b`.",
    ],
)

primed = Exercise(
    "The loop that never starts",
    target="coproc",
    options={"sync": "manual"},
    inputs=lambda rng: {"x": rng.integers(20, size=(4, 8), dtype="int32")},
    expect=lambda x: {"out": x * x},
    goals=[
        _QUEUED,
        rule("No token may be left over.", lambda run: not run.findings, views.summary),
    ],
    hints=[
        "On the first trip, queue 1 waits for a token that queue 2 has had no cause to send.",
        "Push that token once before the loop, and pop the spare one after it.",
    ],
)

overlapped = Exercise(
    "Overlap",
    target="coproc",
    inputs=lambda rng: {"x": rng.integers(1000, size=(12, 1024), dtype="int32")},
    expect=lambda x: {"out": x * x},
    goals=[cycles(4_500, views.phases)],
    hints=[
        "Put everything, the `tv.local` too, inside `for t in tv.threads(2):`.",
        "Thread `t` starts at row `t`, and takes every second row from there.",
    ],
)
