import re

from playwright.sync_api import expect

from tests.browser.studio_page import StudioPage

HEAD = "import tileviz as tv\nfrom tileviz.examples import ipu, queues\n"


def window(root):
    """The cycles that Python drew."""
    plot = root.locator("[data-plot]")
    return [float(plot.get_attribute(f"data-{edge}")) for edge in ("start", "end")]


def settled(root):
    expect(root).to_have_attribute("aria-busy", "false")
    return window(root)


def test_the_timeline_zooms_pans_opens_a_band_and_keeps_its_keys(notebook):
    lesson = notebook(HEAD + "viewer = tv.PhaseViewer(ipu.halo_stencil())\nviewer")
    page, length = lesson.page, lesson.python("viewer.run.cycles")
    root = page.get_by_role("group", name="Phase viewer")
    lanes, told = root.get_by_role("application", name="Timeline"), root.locator(".tv-status")
    root.get_by_role("button", name="Zoom in").click()
    assert settled(root) == [length / 4, length * 3 / 4]

    box = root.locator("[data-plot]").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 60
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + box["width"] / 4, y, steps=4)
    page.mouse.up()
    start, end = settled(root)
    assert abs(start - length / 8) < length / 200 and round(end - start) == length / 2
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(root.locator("[data-plot]")).not_to_have_attribute("data-start", repr(start))
    assert start < window(root)[0] < window(root)[1] < end

    lanes.focus()
    for key in ("d", "d", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(told).to_contain_text(re.compile(r"tile \d+…\d+ \d+% compute"))
    page.keyboard.press("Enter")
    expect(root.locator("[data-lane]")).to_have_count(47)
    page.mouse.move(x, y)
    expect(told).to_contain_text(re.compile(r"tile \d+ .+, from cycle"))
    root.get_by_role("checkbox", name="Critical path").check()
    root.get_by_role("button", name="All lanes").click()
    root.get_by_role("button", name="Show the whole run").click()
    assert settled(root) == [0, length]
    expect(root.locator("[data-critical] path").first).to_be_attached()

    root.locator("[data-barrier='sync 2']").first.locator("text").click()
    about = root.get_by_role("region", name="About sync 2")
    expect(about.locator("mark")).to_have_text("tv.sync()")
    expect(about).to_contain_text("which may still be writing it")
    assert lesson.python("(viewer.barrier, viewer.off)") == ("sync 2", ())


def test_switching_off_a_barrier_in_the_studio_shows_the_race(notebook):
    studio = StudioPage(notebook, "tv.examples.queued_matmul()")
    studio.role("tab", "Phases").click()
    token = studio.role("switch", "token 3")
    token.click()
    expect(token).not_to_be_checked()
    expect(studio.role("region", "About token 3")).to_contain_text("Nothing orders two accesses")
    expect(studio.root.locator(".tv-length")).to_contain_text("Failed after")
    assert studio.python("{finding.code for finding in studio.run.findings}") == {"race"}
    token.click()
    expect(token).to_be_checked()
    assert studio.python("studio.design == tv.examples.queued_matmul()")


def test_the_studios_phases_layout_and_passes_share_its_selection_and_clock(notebook):
    matrix = "__import__('numpy').ones((64, 64), 'float32')"
    arguments = f"tv.compile(tv.examples.kernels.matmul, *[{matrix}] * 3, target='wormhole')"
    studio = StudioPage(notebook, arguments)
    studio.role("tab", "Phases").click()
    root = studio.role("group", "Phase viewer")
    root.get_by_role("button", name="b_in").click()
    expect(studio.field("Name")).to_have_value("b_in")
    root.locator("[data-node='writer']").first.click()
    expect(studio.field("Name")).to_have_value("writer")
    expect(root.locator(".tv-now")).to_be_hidden()
    plot = root.locator("[data-plot]").bounding_box()
    studio.page.mouse.click(plot["x"] + plot["width"] / 3, plot["y"] + 8)
    expect(root.locator(".tv-now")).to_be_visible()
    assert abs(root.locator(".tv-now").bounding_box()["x"] + 1 - plot["x"] - plot["width"] / 3) < 2

    studio.role("tab", "Layout").click()
    studio.role("combobox", "Layout of").select_option("out")
    expect(studio.role("group", "Layout viewer")).to_contain_text("written in boxes")
    studio.role("tab", "Kernel").click()
    studio.role("tab", "distribute").click()
    expect(studio.role("tabpanel", "Pass")).to_contain_text("4 groups go to 4 cores")
