"""The views and the Studio show one launch at a time, or each core across all of them."""

import re

import numpy as np
import pytest

import tileviz as tv
from tests.design.launches import W, X, by_hand, compiled, compiled_run, hanging, layer
from tests.widgets.driving import Driver
from tileviz.analysis import breakdown, over_time
from tileviz.trace import BUSY
from tileviz.views.gauges import gauge
from tileviz.views.rows import heatmap_rows, state_shares


@pytest.mark.parametrize("view", [tv.views.graph, tv.views.array, tv.views.memory])
def test_a_view_of_one_launch(view):
    svg = view(by_hand(), launch="second").svg
    assert "Launch 2 of 2" in svg and "multiplier" in svg and "doubler" not in svg
    assert "Launch 2 of 2" in view(tv.simulate(hanging(), data=False)).svg
    with pytest.raises(tv.DesignError, match="It has 'first' and 'second'"):
        view(by_hand(), launch="third")


def test_playback_finds_the_buffers_of_a_later_launch():
    run = tv.simulate(by_hand(), data=False)
    pools = re.findall(r'data-buffer="(\d+)', tv.views.memory(run, "forward").svg)
    assert {run.machine.pools[int(at)].node for at in pools} == {"forward"}


@pytest.mark.parametrize("target", ["mesh", "npu1"])
def test_a_core_has_one_row_for_all_its_launches(target):
    run = compiled_run(target)
    rows = [row for row in heatmap_rows(run.trace) if "core" in row.group]
    assert len({(row.tiles, row.group) for row in rows}) == len(rows) <= 6
    shares, busy = state_shares(run.trace, rows), breakdown(run)[:, BUSY]
    assert np.allclose(shares[:, BUSY] * run.cycles, [busy[[*row.actors]].sum() for row in rows])
    assert np.allclose(over_time(run, 9, sets=[row.actors for row in rows]).mean(2), shares)
    held = gauge(run, "memory").over_time(50, 0, run.cycles)
    assert held.min() >= -1e-9 and 0 < held.max() <= 1
    assert f"{run.design.launches[0]}: " in tv.views.phases(run).svg


def test_the_studio_shows_and_edits_one_launch():
    browser = Driver(by_hand())
    assert browser.scene["launches"] == ["first", "second"] and browser.figure("doubler")
    browser.do("launch", launch="second")
    assert {"multiplier", "middle"} < {part["name"] for part in browser.scene["parts"]}
    assert "doubler" not in browser.do("draw", view="array")
    assert [look["label"] for look in browser.part("middle")["fields"]] == ["Name"]
    browser.set("multiplier", "Vectorize", "on")
    assert browser.studio.design.by_name["multiplier"].vectorize
    assert browser.studio.run.ok and browser.results["outputs"] == ["c"]
    (added,) = browser.do("add", kind="worker")
    assert browser.studio.design.by_name[added].launch == "second" and browser.figure(added)
    assert "third" in browser.refusal("launch", launch="third")["message"]


def test_the_studio_opens_at_the_launch_that_hangs():
    browser = Driver(hanging())
    assert not browser.studio.run.ok and browser.scene["launch"] == "second"


def test_a_compiled_function_has_a_text_that_compiles():
    browser = Driver(compiled("mesh"), {"x": X, "w": W})
    browser.set(None, "Kernel", browser.text(None, "Kernel"))
    np.testing.assert_allclose(browser.values("out"), layer(X, W), rtol=1e-5)
    fused = browser.scene["launches"]
    browser.set(None, "Fuse", "off")
    assert len(browser.scene["launches"]) > len(fused)


def test_the_kernel_tab_takes_a_plain_function():
    browser = Driver(tv.chip("mesh"))
    browser.do("pick", kernel=None)
    browser.set(None, "Kernel", "def centred(a):\n    return a - a.mean(0)\n")
    a = browser.studio.inputs["a"]
    np.testing.assert_allclose(browser.values("out"), a - a.mean(0), rtol=1e-4, atol=1e-4)


def test_a_large_constant_stays_out_of_the_text():
    table = np.random.default_rng(0).random((80, 80), np.float32)
    browser = Driver(tv.compile(lambda x: x + table, table, target="mesh", cores=1))
    assert len(browser.text(None, "Kernel")) < 200
    browser.set(None, "Cores", "2")
    np.testing.assert_allclose(browser.values("out"), browser.studio.inputs["x"] + table)
