"""The Code tab, and files in and out."""

import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.widgets.driving import Driver
from tileviz.emit import formats


def lines_about(listing, name):
    lines = zip(listing["text"].split("\n"), listing["about"], strict=True)
    return [line.strip() for line, names in lines if name in names]


def test_lines_of_code_know_their_parts(browser):
    listing = browser.do("code", language="iron")
    assert listing["text"] == tv.emit(browser.studio.design, "iron").rstrip()
    about = lines_about(listing, "w1")
    assert about[0] == "def add_one(x, out):"
    assert [line for line in about if "Worker" in line] == [
        "Worker(add_one, [split_out1.cons(), w1_out.prod()], tile=Tile(0, 3)),"
    ]
    assert any("a_in.cons().split(" in line for line in lines_about(listing, "split"))


def test_a_download_is_named_by_its_exports_suffix():
    browser = Driver(tv.examples.split_join())
    for name, title in browser.scene["languages"]:
        assert title == formats()[name].title
        assert browser.do("download", what=name)["file"].endswith(formats()[name].suffix)


@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "coproc", "ipu"])
@pytest.mark.parametrize("loose", [False, True])
def test_a_graph_is_offered_only_in_languages_that_can_hold_it(target, loose):
    design = tv.examples.split_join()
    browser = Driver(replace(design, target=target, fifos=design.fifos[loose:]))
    offered = [name for name, _ in browser.scene["languages"]]
    assert browser.scene["extensible"] == (target in ("npu1", "wormhole"))
    own = {"npu1": ["iron", "mlir"], "wormhole": ["ttlang"]}.get(target, [])
    assert offered == [*([] if loose else own), "python", "dot"]
    assert all(browser.do("download", what=name)["text"] for name in offered if name != "ttlang")


def test_a_graph_on_wormhole_shows_as_tt_lang_or_says_why_not():
    browser = Driver(replace(tv.examples.split_join(), target="wormhole"))
    assert "'a' holds int32" in browser.refusal("code", language="ttlang")["message"]
    browser.set("a", "Type", "float32")
    assert "@ttl.operation" in browser.do("code", language="ttlang")["text"]


def test_a_graph_that_does_not_fit_its_chip_is_still_offered_as_code(browser):
    browser.set("a_in", "Depth", "9999")
    assert browser.studio.run.machine is None and ["iron", "IRON"] in browser.scene["languages"]


def test_downloads_hold_what_python_gives(browser):
    design = browser.studio.design
    assert browser.do("download", what="mlir") == {
        "file": "split_join.mlir",
        "text": tv.emit(design, "mlir"),
    }
    assert browser.do("download", what="array")["text"] == tv.views.array(design).svg
    assert browser.do("download", what="report")["file"].endswith(".html")
    assert "kernel" in browser.refusal("download", what="ttlang")["message"]


def test_an_iron_script_opens_only_when_it_is_asked_to_run(browser):
    script, other = browser.do("download", what="iron"), Driver()
    assert "not a whole tileviz design" in other.refusal("open", **script)["message"]
    other.do("open", **script, script=True)
    assert other.values("c") == browser.values("c")
    for text, why in (("1 / 0", "ZeroDivisionError"), ("exit(3)", "exited"), ("", "0 designs")):
        assert why in other.refusal("open", file="x.py", text=text, script=True)["message"]
