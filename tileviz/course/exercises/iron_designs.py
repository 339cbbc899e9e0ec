"""Lesson 11: bring your own IRON design."""

from tileviz import iron
from tileviz.course import Exercise, rule

four_ways = Exercise(
    "From two workers to four",
    inputs=lambda rng: {"a": rng.integers(-99, 99, 1024)},
    expect=lambda a: {"c": a * a},
    build=iron.load,
    goals=[rule("There must be four workers.", lambda run: len(run.design.workers) == 4)],
    hints=[
        "Make a type for 16 elements. Then change the offsets, the lists of types, the number of "
        "workers, and the loop in the body."
    ],
)

impatient = Exercise(
    "A hang on the host",
    inputs=lambda rng: {"a": rng.integers(-99, 99, 1024)},
    expect=lambda a: {"c": -a},
    build=iron.load,
    hints=[
        "The fill cannot finish until the worker has taken nearly all of `a`. Where are the "
        "worker's results to go in the meantime?",
        "Queue the drain before the first `finish()`.",
    ],
)
