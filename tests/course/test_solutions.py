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
