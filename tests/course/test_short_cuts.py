"""An answer that gets the right values by dodging the point of its exercise does not pass."""

import pytest

import tileviz as tv
from tileviz.course.exercises import barriers, windows


@tv.kernel
def one_at_a_time(x, out):
    for t in tv.grid(8):
        for k in tv.range(12):
            out.window(12, t)[k] = x.window(12, t)[k] * 2


@tv.kernel
def no_barrier_needed(a, b, out):
    a[:] = a + 1
    b[:] = a * a
    out[:] = b - a


@tv.kernel
def no_token_needed(x, out):
    out[:] = x * x


@pytest.mark.parametrize(
    ("exercise", "answer", "missed"),
    [
        (windows.all_twelve, one_at_a_time, "Every store must be of whole registers."),
        (barriers.by_hand, no_barrier_needed, "The work must stay on the coprocessor."),
        (barriers.primed, no_token_needed, "The work must stay on the coprocessor."),
    ],
)
def test_a_short_cut_misses_its_rule(exercise, answer, missed):
    assert [result.text for result in exercise.mark(answer).results if not result.met] == [missed]
