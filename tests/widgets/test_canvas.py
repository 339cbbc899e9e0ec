"""Folding, pasting and pinning."""

import tileviz as tv
from tests.widgets.driving import Driver

ADD_TEN = "def f(x, out):\n    out[:] = x + 10  # ten"


def groups(driver):
    return {f["name"]: len(f["members"]) for f in driver.scene["figures"] if f["members"][1:]}


def test_sixteen_cores_start_folded_with_their_links():
    driver = Driver(tv.examples.whole_array_gemm(), data=False)
    nodes = {node.name for node in driver.studio.design.nodes}
    folded = {name: count for name, count in groups(driver).items() if name in nodes}
    assert folded == {"core0_0": 16, "row0": 4, "column0": 4, "join0": 4}
    members = [name for figure in driver.scene["figures"] for name in figure["members"]]
    assert sorted(members) == sorted(driver.studio.design.by_name)
    driver.do("fold", folded=False)
    assert not groups(driver) and not driver.status["undo"]


def test_a_worker_that_differs_leaves_its_group_and_a_chain_never_folds(browser):
    browser.do("fold", folded=True)
    assert groups(browser) == {"w0": 3, "split_out0": 3, "w0_out": 3}
    browser.set("w0", "Body", ADD_TEN)
    assert groups(browser) == {"w1": 2, "split_out1": 2, "w1_out": 2}
    assert Driver(tv.examples.pipeline(12, 2)).scene["folded"] is None


def test_one_edit_changes_many_and_is_one_step(browser):
    browser.do("set", name="w0", also=["w1", "w2"], field="Body", text=ADD_TEN)
    assert browser.values("c") == list(range(10, 58))
    browser.do("undo")
    assert browser.studio.design == tv.examples.split_join()
    browser.refusal("set", name="w0", also=["a"], field="Body", text=ADD_TEN)


def test_a_pasted_copy_runs_beside_its_original_and_in_another_studio(browser):
    browser.set("w1", "Body", ADD_TEN)
    browser.set("w1", "Tile", "1, 3")
    browser.set("a", "Values", "Random")
    browser.do("copy", names=[node.name for node in browser.studio.design.nodes])
    other = Driver()
    other.do("paste")
    assert other.values("c") == browser.values("c")
    assert "w4" in browser.do("paste")
    assert browser.text("w4", "Body") == ADD_TEN and browser.text("w4", "Tile") == ""
    assert browser.text("a_2", "Values") == "Random"
    assert (browser.studio.run["c_2"] - browser.studio.inputs["a_2"]).tolist()[7:9] == [1, 10]


def test_a_copy_brings_its_kernel_and_no_loose_fifo(browser):
    browser.set("w0", "Runs", "scale")
    browser.do("copy", names=["w0"])
    other = Driver()
    assert other.do("paste") == ["w0"] and other.text("w0", "Runs") == "scale"
    assert "Select the nodes" in browser.refusal("copy", names=["a_in"])["message"]


def test_a_node_is_offered_the_tiles_that_could_take_it(browser):
    browser.set("w0", "Tile", "2, 4")
    sites = {tuple(tile): objection for tile, objection in browser.do("sites", node="w1")}
    assert sites[2, 4] == "'w0' is pinned there." and "needs a core" in sites[0, 1]
    assert list(sites.values()).count(None) == 15
    assert [tile for tile, no in browser.do("sites", node="join") if not no] == [
        [column, 1] for column in range(4)
    ]
    assert ">pinned<" in browser.do("draw", view="array")


def test_loose_ends_are_no_faults_but_a_bad_pin_is():
    driver = Driver()
    for kind in ("input", "split", "worker", "join", "forward", "output"):
        driver.do("add", kind=kind)
        assert driver.status["unfinished"] and not driver.badges
    for pair in (["a", "split"], ["split", "w0"], ["w0", "join"], ["join", "forward"]):
        driver.do("connect", pairs=[pair])
        assert driver.status["unfinished"]
    driver.do("connect", pairs=[["forward", "c"]])
    driver.set("w0", "Tile", "0, 0")
    assert not driver.status["unfinished"] and ["w0", "error"] in driver.badges
