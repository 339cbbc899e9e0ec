"""Every exercise of the lessons has a solution, and it passes."""

import runpy

import pytest

import tileviz as tv
from tests.course.lessons import EXERCISES, SOLUTIONS


@pytest.mark.parametrize(("topic", "name"), EXERCISES)
def test_a_solution_passes(topic, name):
    with tv.iron.installed():
        solution = runpy.run_path(str(SOLUTIONS / f"{topic}.py"))[name]
        assert EXERCISES[topic, name].mark(solution)


@pytest.mark.parametrize(
    ("exercise", "answer", "words"),
    [
        (("links", "fair_share"), [3, 1], "add up to 240"),
        (("links", "fair_share"), [240, 0], "each 1 or more"),
        (("links", "fair_share"), 180, "two sizes"),
        (("layouts", "thumbnail"), None, "return tv.Pattern"),
    ],
)
def test_an_answer_of_the_wrong_form_is_told_the_right_one(exercise, answer, words):
    verdict = EXERCISES[exercise].mark(lambda: answer)
    assert not verdict and words in verdict.picture.svg
