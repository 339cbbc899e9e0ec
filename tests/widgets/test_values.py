"""Where inputs come from, and how outputs are compared."""

import base64

import numpy as np
import pytest

import tileviz as tv
from tests.widgets.driving import Driver


def complaints(driver):
    driver.settle()
    return [problem["message"] for problem in driver.status["problems"]]


def test_an_image_feeds_an_input_and_the_types_follow():
    driver = Driver(tv.examples.posterise())
    image = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    pixels = base64.b64encode(image.tobytes()).decode()
    driver.do("picture", tensor="photo", file="cat.png", size=[32, 48], pixels=pixels)
    assert driver.text("photo", "Values") == "Image: cat.png"
    assert np.array_equal(driver.studio.run["poster"], image // 64 * 85)
    refusal = driver.refusal("picture", tensor="photo", file="x", size=[9, 9], pixels=pixels)
    assert "whole" in refusal["message"]


def test_a_variable_is_copied_when_it_is_taken(browser, variables):
    variables.update(x=np.arange(24, dtype="int32") * 2, words=np.array(["a"]), n=3)
    assert browser.do("variables")["arrays"] == [["x", "24 int32"]]
    browser.do("take", tensor="a", variable="x")
    variables["x"][:] = 7
    assert browser.values("c") == list(range(1, 48, 2))
    browser.do("take", tensor="a", variable="x")
    assert browser.values("c") == [8] * 24
    assert "no array" in browser.refusal("take", tensor="a", variable="words")["message"]


def test_a_few_numbers_are_typed_in():
    driver = Driver(tv.examples.pipeline(1, 1))
    driver.set("a", "Shape", "4")
    driver.set("a", "Numbers", "3, -1, 4 1")
    assert driver.studio.inputs["a"].tolist() == [3, -1, 4, 1]
    for text in ("1, 2", "1, 2, 3, 0.5", "1, 2, 3, 99999999999"):
        driver.refusal("set", name="a", field="Numbers", text=text)


@pytest.mark.parametrize(
    "reference", [lambda a: a + 1, lambda x: (x + 1,), lambda a: {"c": list(a + 1)}]
)
def test_a_reference_is_matched_until_a_body_changes(reference):
    driver = Driver(tv.examples.split_join(), reference=reference)
    assert not complaints(driver) and driver.status["compared"] == [["c", True]]
    driver.set("w1", "Body", "def f(x, out):\n    out[:] = x")
    assert complaints(driver) == [
        "'c' differs from its reference in 16 of 48 elements. The first, [8], is 8 and should be 9."
    ]
    assert ">-1<" in driver.do("show", tensor="c", size=[400, 300], aspect="difference")
    assert ">48<" in driver.do("show", tensor="c", size=[400, 300], aspect="reference")
    driver.set("c", "Should be", "")
    assert not complaints(driver) and driver.status["compared"] == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("step(a)", None), ("b + 1", "NameError"), ("a[:5]", "shape"), ("'x'", "failed")],
)
def test_a_typed_reference_may_use_the_notebook(browser, variables, text, complaint):
    variables["step"] = lambda values: values.__iadd__(1)
    browser.set("c", "Should be", text)
    found = complaints(browser)
    browser.set("c", "Name", "d")
    assert browser.text("d", "Should be") == text
    browser.do("undo")
    assert complaint in found[0] if complaint else browser.status["compared"] == [["c", True]]
    assert browser.studio.inputs["a"].tolist() == list(range(48))


def test_floats_may_differ_by_rounding_and_no_more():
    a = np.zeros((64, 64), "float32")
    design = tv.compile(tv.examples.kernels.matmul, a, a, a, target="wormhole", vectorize=False)
    assert not complaints(Driver(design, reference=lambda a, b: a.astype(float) @ b))
    assert complaints(Driver(design, reference=lambda a, b: a @ b * 1.001))


def test_times_only_gives_the_same_cycles_and_no_values(browser):
    cycles = browser.studio.run.cycles
    browser.set(None, "Computes", "times only, faster")
    assert browser.studio.run.cycles == cycles and browser.results["outputs"] == []


def test_prompts_are_ticked_off_in_order():
    prompts = [("Break it.", lambda run: not run.ok), ("Mend it.", lambda run: run.cycles > 0)]
    driver = Driver(tv.examples.split_join(), prompts=prompts)
    done = [driver.status["prompted"]]
    for shape in ("96", "120", "48"):
        driver.set("c", "Shape", shape)
        driver.settle()
        done.append(driver.status["prompted"])
    assert done == [0, 1, 1, 2]
    with pytest.raises(tv.DesignError, match="a text and a test"):
        tv.Studio(prompts=["Mend it."])
