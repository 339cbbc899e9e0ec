"""Work outlives its kernel and its page, and two Studios never overwrite each other."""

import os
import signal

from playwright.sync_api import expect

import tileviz as tv
from tests.browser.studio_page import StudioPage

BODY = "def double(x, out):  # mine\n    out[:] = x * 2"


def test_a_drawing_outlives_its_page_and_its_kernel_and_travels_as_a_file(notebook):
    s = StudioPage(notebook)
    s.button("Worker").click()
    s.field("Body").fill(BODY)
    s.press("Shift+Enter")
    expect(s.button("worker w0")).to_contain_text("double")
    expect(s.root).to_contain_text("Draft saved")
    s.notebook.command("docmanager:save")
    s.page.reload()
    s.button("Forward").click()
    expect(s.button("forward forward")).to_be_visible()

    os.kill(s.python("__import__('os').getpid()"), signal.SIGTERM)
    s.page.locator(".jp-Dialog").get_by_role("button").last.click()
    s.button("Worker").click()
    expect(s.root).to_contain_text("run the cell again")
    s.notebook.run_all()
    s.button("Restore it").click()
    expect(s.button("forward forward")).to_be_visible()
    s.button("worker w0").click()
    expect(s.field("Body")).to_have_value(BODY)

    file = s.download("File", "Download this design")
    assert [link.name for link in tv.load(file).links] == ["forward"]
    s.choose("Examples", "Posterise a photograph")
    expect(s.role("region", "Values").locator("image")).to_be_visible()
    with s.picking(file):
        s.choose("File", "Open a design file…")
    expect(s.button("forward forward")).to_be_visible()


def test_two_studios_on_one_file(notebook):
    s = StudioPage(notebook, "path='ours.json'", "tv.Studio(path='ours.json')")
    other = s.page.locator(".tileviz-studio").last
    s.button("Split").click()
    expect(s.root).to_contain_text("Saved")
    other.get_by_role("button", name="Join", exact=True).click()
    expect(other).to_contain_text("ours.json has changed on disk")
    assert [link.kind for link in tv.load(s.notebook.folder / "ours.json").links] == ["split"]
    other.get_by_role("button", name="Load the file").click()
    expect(other.get_by_role("button", name="split split")).to_be_visible()
    (draft,) = (s.notebook.folder / "tileviz-drafts").glob("*.json")
    assert [link.kind for link in tv.load(draft).links] == ["join"]
