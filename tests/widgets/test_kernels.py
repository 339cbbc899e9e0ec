"""Writing, picking and tuning kernels in the Studio."""

import numpy as np
import pytest

import tileviz as tv
from tests.widgets.driving import Driver
from tileviz.targets.ipu.supersteps import selected_senders
from tileviz.widgets.documents.notebook import stock_kernels

TRIPLE = """\
@tv.kernel
def triple(x, out):  # typed
    for i in tv.grid(x.shape[0]):
        out[i] = 3 * x[i]
"""


@pytest.fixture
def writer():
    driver = Driver()
    driver.do("pick", kernel=None)
    driver.set(None, "Kernel", TRIPLE)
    return driver


def triples(driver):
    return np.array_equal(driver.studio.run["out"], 3 * driver.studio.inputs["x"])


@pytest.mark.parametrize("target", ["npu1", "npu2", "wormhole", "sparsecore", "coproc", "ipu"])
def test_a_typed_kernel_runs_on_every_target_and_every_tab_answers(writer, target):
    writer.set(None, "Target", target)
    assert writer.studio.design.target == target and triples(writer)
    assert writer.text(None, "Kernel") == TRIPLE
    for view in ("graph", "array", "memory"):
        assert writer.do("draw", view=view).startswith("<svg")
    for language, _ in writer.scene["languages"]:
        assert writer.do("code", language=language)["text"]


@pytest.mark.parametrize("name", stock_kernels())
def test_a_picked_kernel_reads_as_a_user_writes_it_and_runs(name):
    driver = Driver(tv.Design(target="wormhole"), data=False)
    driver.do("pick", kernel=name)
    text = driver.text(None, "Kernel")
    assert text.startswith(f"@tv.kernel\ndef {name}(") and "Any" not in text
    assert not driver.status["uncompiled"] and driver.studio.run.ok


def test_the_controls_give_what_compile_gives():
    driver = Driver(tv.Design(target="wormhole"))
    driver.do("pick", kernel="matmul")
    assert driver.look(None, "Tile")["hint"] == "automatic"
    driver.set(None, "Tile", driver.look(None, "Tile")["steps"][1])
    driver.set(None, "Cores", "2")
    driver.set(None, "Depth", "3")
    a, kernel = np.zeros((128, 128), "float32"), tv.examples.kernels.matmul
    wanted = tv.compile(kernel, a, a, a, target="wormhole", tile=64, cores=2, depth=3)
    assert driver.studio.design == wanted


def test_shapes_that_must_agree_change_together(writer):
    writer.set(None, "x:", "96×32 float32")
    assert writer.studio.run["out"].shape == (96, 32) and triples(writer)
    writer.set("x", "Shape", "256 64")
    assert writer.studio.run["out"].shape == (256, 64) and triples(writer)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("3 * x[i]", "3 * y[i]", 4, "NameError"),
        ("[0]):", "[0])", 3, "SyntaxError"),
        ("out[i] =", "out[0] =", 4, "out"),
    ],
)
def test_a_kernel_with_a_fault_is_kept_beside_the_last_design(writer, old, new, line, message):
    before, text = writer.studio.design, TRIPLE.replace(old, new)
    writer.set(None, "Kernel", text)
    problem = writer.status["problems"][0]
    assert message in problem["message"] and problem["lines"] == [[None, line]]
    assert writer.status["stale"] and writer.status["uncompiled"]
    assert (writer.text(None, "Kernel"), writer.studio.design) == (text, before)
    writer.do("undo")
    assert not writer.status["problems"] and triples(writer)


def test_a_kernel_for_another_target_compiles_once_that_is_chosen(writer):
    text = (
        "def f(a, n):\n    for i in tv.range(n):\n        with tv.queue(1):\n            a[i] += 1"
    )
    writer.set(None, "Kernel", text + "\n        a[i + 1] = a[i]")
    assert writer.status["uncompiled"] and writer.text(None, "n:") == "4"
    writer.set(None, "Target", "coproc")
    assert writer.studio.run.ok and not writer.status["uncompiled"]
    writer.set(None, "Sync", "manual")
    assert "race" in [finding.code for finding in writer.studio.run.findings]


def test_a_design_compiled_in_python_shows_its_own_source_and_constants():
    driver = Driver(tv.examples.queued_matmul(64, 32, 2))
    assert "tv.threads(ways)" in driver.text(None, "Kernel")
    driver.set(None, "ways:", "1")
    assert driver.studio.design == tv.examples.queued_matmul(64, 32, 1)


def test_a_kernel_of_the_notebook_is_picked_with_its_arrays(variables):
    offset = 5

    @tv.kernel
    def shifted(x, out):
        for i in tv.grid(x.shape[0]):
            out[i] = x[i] + offset

    variables.update(shifted=shifted, x=np.arange(64, dtype="int32")[::-1])
    driver = Driver()
    assert driver.do("variables")["own"] == ["shifted"]
    driver.do("pick", kernel="shifted")
    assert driver.values("out") == (variables["x"] + 5).tolist()


def test_a_lookup_changes_its_sender():
    driver = Driver(tv.examples.dynamic_lookup(receiver=7))
    driver.set(None, "Sender tile", "900")
    driver.set(None, "Offset", "2")
    assert list(selected_senders(driver.studio.run)) == [900]
    assert driver.values("result") == driver.studio.inputs["data"][899, 2:5].tolist()
    listing = driver.do("code", language="program")
    (line,) = listing["focus"]
    row = tv.ipu.lookup(driver.studio.design).rows[900]
    assert listing["text"].split("\n")[line - 1].endswith(" ".join(map(hex, row)))
    assert "receiver" in driver.refusal("set", name=None, field="Sender tile", text="7")["message"]
    driver.set(None, "Sync", "manual")
    driver.set(None, "Sync", "auto")
    assert driver.studio.design == tv.examples.dynamic_lookup(receiver=7)


@pytest.mark.parametrize("target", ["npu2", "wormhole", "sparsecore", "coproc", "ipu"])
def test_a_drawn_graph_is_lowered_for_another_target_or_told_why_not(browser, target):
    browser.set(None, "Target", target)
    problems = browser.status["problems"]
    assert not problems if target in ("npu2", "wormhole") else "kernel" in problems[0]["message"]
    assert browser.do("draw", view="array")


def test_a_speed_up_is_tried_and_applied():
    driver = Driver(tv.Design(target="wormhole"))
    driver.do("pick", kernel="matmul")
    driver.set(None, "Cores", "1")
    before = driver.studio.run.cycles
    while not (view := driver.do("advise", trying=True))["finished"]:
        pass
    tip = next(tip for tip in view["tips"] if tip["applies"])
    driver.do("repair", description=tip["description"])
    after = driver.studio.run.cycles
    assert after < before and tip["outcome"].startswith(f"{after:,} cycles")
    assert driver.text(None, "Cores") == str(driver.studio.design.origin.cores)


def test_options_stay_behind_when_a_broken_kernel_changes_target(writer):
    writer.set(None, "Target", "coproc")
    writer.set(None, "Sync", "manual")
    writer.set(None, "Kernel", TRIPLE + "(")
    writer.set(None, "Target", "wormhole")
    writer.set(None, "Kernel", TRIPLE)
    assert writer.studio.design.target == "wormhole" and triples(writer)
