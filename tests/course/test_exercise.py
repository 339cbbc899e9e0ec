from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import tileviz as tv
from tileviz import course

TRIPLE = course.Exercise(
    "Triple <it>",
    inputs=lambda rng: {"a": rng.integers(1, 1000, 32, "int32")},
    expect=lambda a: {"c": 3 * a},
    hints=["Try `x * 3`, if <b>stuck</b>."],
)


def triple(x, out):
    out[...] = 3 * x


def one_worker(body=triple, target="npu1", size=32, returned=32, output="c"):
    g = tv.Builder(target)
    g.output(output, g.map(body, g.input("a", size, chunk=8)), returned)
    return g.build()


def shown(verdict):
    """The words of its picture, which must be well formed."""
    return " ".join(ElementTree.fromstring(verdict.picture.svg).itertext())


def test_a_design_a_function_and_a_kernel_are_all_answers():
    @tv.kernel
    def kernel(a, c):
        for i in tv.grid(32):
            c[i] = 3 * a[i]

    for answer in (one_worker(), one_worker, kernel):
        verdict = TRIPLE.check(answer)
        assert verdict and repr(verdict) == "Passed: Triple <it>\n✓ Every value is right."
        assert "hint" not in verdict._repr_mimebundle_()["text/html"]


def test_an_answer_that_has_learnt_the_shown_values_fails_on_fresh_ones():
    def memorised():
        g = tv.Builder()
        known = g.buffer(32, initial=3 * TRIPLE.inputs(np.random.default_rng(0))["a"])
        a = g.input("a", 32, chunk=32)
        g.output("c", g.map(lambda _, known, out: out.__setitem__(slice(None), known), a, known))
        return g.build()

    sample = TRIPLE.inputs(np.random.default_rng(0))
    assert replace(TRIPLE, inputs=lambda _: sample).mark(memorised)
    assert "'c' is wrong" in repr(TRIPLE.mark(memorised))


def test_wrong_values_are_drawn_beside_the_right_ones_with_the_hint_as_text():
    def nearly(x, out):
        out[:7] = 3 * x[:7]

    verdict = TRIPLE.check(one_worker(nearly))
    assert not verdict
    for words in ("wrong in 4 of 32", "c[7] is never written", "your c", "wanted c", "Triple <it>"):
        assert words in shown(verdict)
    html = verdict._repr_mimebundle_()["text/html"]
    assert "Try <code>x * 3</code>, if &lt;b&gt;stuck&lt;/b&gt;." in html


def with_a_gap():
    return one_worker(...)


def with_a_typo():
    return one_wroker()  # noqa: F821


def without_a_return():
    one_worker()


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (with_a_gap, "Your turn"),
        (with_a_typo, "NameError: name 'one_wroker' is not defined"),
        (with_a_typo, "return one_wroker()"),
        (without_a_return, "Your answer gives nothing"),
        (tv.Builder, "gives a Builder"),
        (one_worker(target="npu2"), "for npu1, not npu2"),
        (one_worker(returned=40), "It hangs"),
        (one_worker(size=16, returned=16), "not the ones asked for"),
        (one_worker(returned=24), "not the ones asked for"),
        (one_worker(output="out"), "There is no tensor 'c'"),
        (tv.edits.remove(one_worker(), ["w0"]), "cannot run as it is"),
    ],
)
def test_a_bad_answer_is_explained_and_raises_nothing(answer, words):
    verdict = TRIPLE.check(answer)
    assert not verdict and words in shown(verdict)


def test_a_wrong_shape_is_not_blamed_on_the_line_that_marks_it():
    words = shown(TRIPLE.check(one_worker(returned=24)))
    assert "'c' has shape (24,)" in words and "TRIPLE.check" not in words


def test_an_output_that_is_added_to_needs_a_first_value():
    @tv.kernel
    def kernel(a, c):
        for i in tv.grid(32):
            c[i] += 3 * a[i]

    assert "'c' is read before it is written" in repr(TRIPLE.check(kernel))


def test_a_wrong_float_is_quoted_no_longer_than_its_type_needs():
    tenths = replace(TRIPLE, expect=lambda a: {"c": np.full(32, 0.1, "float32")})
    assert "should be 0.1." in shown(tenths.check(one_worker))


def test_each_goal_is_met_exactly_at_its_limit():
    def met(*goals):
        return [result.met for result in replace(TRIPLE, goals=goals).mark(one_worker).results[1:]]

    cycles, size = tv.simulate(one_worker(), data=False).cycles, 1024 + 4 * 8 * 4
    assert met(course.cycles(cycles), course.memory(size), course.cores(1)) == [True] * 3
    assert met(course.cycles(cycles - 1), course.memory(size - 1), course.cores(0)) == [False] * 3
    assert met(course.rule("Use a link.", lambda run: run.design.links)) == [False]


def test_a_missed_budget_shows_its_view():
    assert "time (cycles)" in shown(replace(TRIPLE, goals=[course.cycles(1)]).mark(one_worker))


def test_a_kernel_cannot_meet_a_budget_by_stating_its_own_cost():
    def calling_for_free(x, out):
        tv.kernels.scale.using(factor=3).taking(0)(x, out)

    timed = replace(TRIPLE, goals=[course.cycles(10**6)])
    assert timed.mark(one_worker(tv.kernels.scale.using(factor=3)))
    for body in (tv.model(cycles=0)(triple), calling_for_free):
        assert "own cost" in repr(timed.mark(one_worker(body)))


def test_under_nbgrader_a_wrong_answer_raises(monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    assert TRIPLE.check(one_worker)
    with pytest.raises(AssertionError, match="It hangs"):
        TRIPLE.check(one_worker(returned=40))
