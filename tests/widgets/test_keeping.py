import os
import time
from pathlib import Path

import numpy as np
import pytest

import tileviz as tv
from tests.widgets.driving import Driver
from tileviz.widgets.storage.drafts import DAYS_KEPT, MOST_KEPT, new_draft

FILE = Path("x.tileviz.json")


def drafts():
    return [tv.load(file) for file in Path("tileviz-drafts").glob("*.json")]


def test_looking_writes_nothing(browser, tmp_path):
    browser.do("example", title="A pipeline of four stages")
    assert browser.studio.run.ok and not list(tmp_path.iterdir())


def test_a_new_studio_offers_the_last_drawing(browser):
    browser.do("add", kind="forward")
    again = Driver(tv.examples.split_join())
    assert again.studio.design == tv.examples.split_join()
    again.do("restore", draft=again.files["banner"]["draft"])
    assert again.studio.design == browser.studio.design
    assert Driver(tv.examples.posterise()).files["banner"] is None


def earlier_drafts(count, days_old):
    """The newest first."""
    (folder := Path("tileviz-drafts")).mkdir(exist_ok=True)
    paths = [new_draft(folder, f"other{at}", tv.Design()) for at in range(count)]
    for at, path in enumerate(paths):
        path.touch()
        os.utime(path, (0, time.time() - days_old * 24 * 3600 - at))
    return paths


@pytest.mark.parametrize(("recent", "old_kept"), [(5, MOST_KEPT - 5), (MOST_KEPT + 5, 0)])
def test_a_draft_is_deleted_only_if_it_is_old_and_many_are_newer(browser, recent, old_kept):
    young = earlier_drafts(recent, DAYS_KEPT - 1)
    *old, last = earlier_drafts(MOST_KEPT + 1, DAYS_KEPT + 1)
    renamed = last.rename(last.with_name("thesis.tileviz.json"))
    browser.do("add", kind="forward")
    own = renamed.with_name(browser.files["savedIn"])
    assert set(own.parent.iterdir()) == {own, renamed, *young, *old[:old_kept]}


def test_a_drawing_is_offered_however_many_others_came_after_it(browser):
    browser.do("add", kind="forward")
    earlier_drafts(20, days_old=-1)
    again = Driver(tv.examples.split_join())
    again.do("restore", draft=again.files["banner"]["draft"])
    assert again.studio.design == browser.studio.design


@pytest.mark.parametrize("path", [None, FILE])
def test_opening_an_example_leaves_the_drawing_in_a_draft(path):
    browser = Driver(path=path)
    browser.do("add", kind="worker")
    drawing = browser.studio.design
    browser.do("example", title="A pipeline of four stages")
    browser.do("add", kind="join")
    assert drawing in drafts()


def test_the_menu_names_a_draft_for_the_design_in_it(browser):
    browser.do("example", title="A pipeline of four stages")
    browser.do("add", kind="join")
    again = Driver(tv.examples.split_join())
    ((draft, title),) = again.files["drafts"]
    assert title.startswith("pipeline, ") and again.files["banner"]["draft"] == draft


def test_assigning_again_and_again_leaves_one_draft():
    studio = tv.Studio(tv.examples.split_join(), path=FILE)
    for stages in range(1, 4):
        studio.design = tv.examples.pipeline(stages, 4)
    assert (tv.load(FILE), drafts()) == (studio.design, [tv.examples.split_join()])


def test_the_file_gets_every_edit_and_wins_over_the_cell():
    browser = Driver(tv.examples.split_join(), path=FILE)
    browser.set("a_in", "Depth", "4")
    assert tv.load(FILE) == browser.studio.design and browser.files["savedIn"] == FILE.name
    again = Driver(tv.examples.split_join(), path=FILE)
    assert again.studio.design == browser.studio.design
    assert "differs from the design in the cell" in again.files["banner"]["text"]


@pytest.mark.parametrize("how", ["load", "overwrite"])
def test_a_file_that_changed_is_never_overwritten_unasked(how):
    first, second = Driver(path=FILE), Driver(path=FILE)
    first.do("add", kind="input")
    second.do("add", kind="worker")
    theirs, ours = first.studio.design, second.studio.design
    assert (tv.load(FILE), drafts(), second.files["banner"]["kind"]) == (theirs, [ours], "conflict")
    second.do("settle", how=how)
    assert tv.load(FILE) == second.studio.design == (theirs if how == "load" else ours)
    assert (ours if how == "load" else theirs) in drafts()
    second.do("add", kind="join")
    assert tv.load(FILE) == second.studio.design and second.files["banner"] is None


def test_a_damaged_file_is_left_alone(browser):
    FILE.write_text("{")
    with pytest.raises(tv.DesignError, match="not a whole tileviz design"):
        tv.Studio(path=FILE)
    assert FILE.read_text() == "{"
    assert "notes.txt is not" in browser.refusal("open", file="notes.txt", text="hello")["message"]


def test_drafts_that_cannot_be_written_are_reported(browser):
    Path("tileviz-drafts").write_text("in the way")
    browser.do("add", kind="join")
    assert browser.files["banner"]["kind"] == "failure" and browser.files["savedIn"] is None
    filed = Driver(browser.studio.design, path=FILE)
    assert (
        "no draft of it can be kept"
        in filed.refusal("example", title="A pipeline of four stages")["message"]
    )


def test_only_listed_drafts_are_restored(browser):
    tv.save(tv.Design(), FILE)
    assert "no draft" in browser.refusal("restore", draft=f"../{FILE}")["message"]


def test_models_from_the_cell_are_bound_to_the_file():
    @tv.model(cycles=10)
    def negate(x, out):
        out[:] = -x

    g = tv.Builder()
    g.output("c", g.map(negate, g.input("a", 4)))
    tv.save(g.build(), FILE)
    assert Driver(g.build(), path=FILE).values("c") == [0, -1, -2, -3]


KERNEL = """\
def f(a, out, n):  # mine
    seen.append(1)
    for i in tv.grid(n):
        out[i] = a[i]"""


def test_typed_text_comes_back_from_a_file_and_is_not_run_unasked(variables):
    variables["seen"] = seen = []
    first = Driver(path=FILE)
    first.do("pick", kernel=None)
    first.set(None, "Kernel", KERNEL)
    first.set(None, "n:", "64")
    first.set("a", "Values", "Ramp")
    first.set(None, "Kernel", KERNEL + " +")
    seen.clear()
    again = Driver(path=FILE)
    again.set(None, "Depth", "3")
    assert again.text(None, "Kernel") == KERNEL + " +" and not seen
    again.set(None, "Kernel", KERNEL)
    assert seen and again.text(None, "n:") == "64"


def test_a_typed_body_comes_back_until_its_types_or_its_file_change(capsys):
    body = "def f(x, out):  # mine\n    print('run')\n    out[:] = x * 2"
    first = Driver(tv.examples.split_join(), path=FILE)
    first.set("w0", "Body", body)
    first.set("a", "Values", "Random")
    capsys.readouterr()
    again = Driver(path=FILE)
    assert again.text("w0", "Body") == body and again.values("c") == first.values("c")
    again.set("a", "Type", "int16")
    assert "x * 2" in again.text("w0", "Body") and not capsys.readouterr().out

    first.do("settle", how="overwrite")
    tv.save(tv.examples.split_join(), FILE)
    assert "mine" not in Driver(path=FILE).text("w0", "Body")


BODY = "def f(x, out):  # mine\n    out[:] = x * 2"


def texts_in_drafts(name, label):
    files = Path("tileviz-drafts").glob("*.json")
    return [Driver(path=file).text(name, label) for file in files]


@pytest.mark.parametrize("constant", [True, np.float64(0.5), np.int32(3), float("inf")])
def test_typed_text_comes_back_whatever_a_kernels_constants(variables, constant):
    @tv.kernel
    def at_most(a, out, limit):
        for i in tv.grid(8):
            out[i] = a[i] + 1 if limit > 2 else a[i]

    variables["at_most"], a = at_most, np.zeros(8, "float32")
    first = Driver(tv.compile(at_most, a, a.copy(), constant, target="npu1"), path=FILE)
    first.set(None, "Kernel", text := first.text(None, "Kernel") + "# mine")
    assert Driver(path=FILE).text(None, "Kernel") == text


def test_a_file_that_is_overwritten_takes_its_typed_text_to_its_draft():
    first, second = (Driver(tv.examples.split_join(), path=FILE) for _ in range(2))
    first.set("w0", "Body", BODY)
    second.set("a_in", "Depth", "4")
    second.do("settle", how="overwrite")
    assert BODY in texts_in_drafts("w0", "Body")


def test_opening_the_same_design_again_leaves_its_typed_text_in_a_draft():
    browser = Driver(tv.Design(target="npu1"))
    browser.do("pick", kernel=None)
    browser.set(None, "Kernel", text := browser.text(None, "Kernel") + "    unfinished(")
    browser.do("pick", kernel=None)
    browser.set(None, "Depth", "3")
    assert text in texts_in_drafts(None, "Kernel")
