import numpy as np
import pytest

import tileviz as tv
from tests.analysis.bottlenecks import chain, forwards
from tests.analysis.runs import runs_on
from tests.views.gallery import HOSTILE, run_of, texts


def words_of(picture):
    return " ".join(texts(picture))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "coproc", "ipu"])
def test_a_profile_shows_its_limit_its_advice_and_its_clock_on_every_target(target):
    profile = tv.profile(runs_on(target)[0])
    words = words_of(tv.views.profile(profile))
    expected = [profile.limit.title, profile.effort, profile.run.accuracy, "critical path"]
    assert all(text in words for text in [*expected, *(f"{a.cycles:,}" for a in profile.advice)])
    assert profile.run.accuracy in words_of(tv.views.source(profile.run))


def test_the_graph_labels_the_worker_that_holds_the_path():
    profile = tv.profile(chain(3, 30, 3, objects=8))
    assert f"{profile.parts['w1']:.0%}" in texts(tv.views.critical_path(profile))


def test_names_show_as_typed():
    run = run_of("hostile_names")
    pair = tv.compare(run, run, names=(HOSTILE, "$x$"))
    assert HOSTILE in texts(tv.views.comparison(pair))
    picture = tv.views.profile(run)
    assert HOSTILE in words_of(picture) and "<b>" not in picture.svg


def test_both_runs_of_a_comparison_have_one_axis():
    pair = tv.compare(chain(1, 1, depth=1, objects=20), chain(1, 1, objects=20))
    words = texts(tv.views.comparison(pair))
    last_tick = max(int(word.replace(",", "")) for word in words if word.endswith("0,000"))
    assert last_tick > pair.second.run.cycles and words.count(f"{last_tick:,}") == 2


def test_a_roofline_needs_arithmetic_and_a_profile_does_without_it():
    run = tv.simulate(forwards(1, 10), data=False)
    with pytest.raises(tv.DesignError, match="does 0 operations"):
        tv.views.roofline(run)
    assert "Roofline" not in words_of(tv.views.profile(run))


@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "coproc", "ipu"])
def test_each_axis_of_a_roofline_has_two_ticks_or_more(target):
    a = np.zeros((64, 64), np.float32)
    run = tv.simulate(
        tv.compile(tv.examples.kernels.matmul, a, a, a, target=target, vectorize=False), data=False
    )
    axes = tv.views.roofline(run).axes[-1]
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        assert sum(low <= tick <= high for tick in axis.get_ticklocs()) >= 2
