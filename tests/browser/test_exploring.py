from playwright.sync_api import expect


def test_a_sweeps_points_open_in_the_studio_and_sliders_rerun_a_design(notebook):
    lesson = notebook(
        "import tileviz as tv\nmake = tv.examples.split_join\n"
        "viewer = tv.SweepViewer(tv.sweep(make, workers=[1, 2, 4, 8]))\nviewer",
        "sliders = tv.Sliders(make, workers=range(1, 9))\nsliders",
        size=(1280, 2400),
    )
    page = lesson.page
    viewer = page.get_by_role("group", name="Sweep", exact=True)
    viewer.locator("[data-point='2']").click()
    expect(page.locator(".tileviz-studio")).to_be_visible()
    assert lesson.python("len(viewer.studio.design.workers)") == 4
    viewer.get_by_role("tab", name="Table").click()
    expect(viewer.locator("tr[aria-current='true'] td").first).to_have_text("4")
    viewer.get_by_role("tabpanel").focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(viewer.get_by_role("status")).to_have_text("Open below: workers=2")

    sliders = page.get_by_role("group", name="Sliders")
    slider = sliders.get_by_role("slider", name="workers")
    slider.focus()
    for _ in range(5):
        page.keyboard.press("ArrowRight")
    expect(sliders).to_have_attribute("aria-busy", "false")
    expect(sliders.get_by_role("status")).to_contain_text("Refused")
    assert lesson.python("sliders.settings") == {"workers": 8}
    lesson.python("sliders.set(workers=2)")
    expect(slider).to_have_attribute("aria-valuetext", "2")
    expect(sliders.get_by_role("status")).to_contain_text(
        f"{lesson.python('sliders.run.cycles'):,}"
    )
    sliders.get_by_role("button", name="Open in Studio").click()
    expect(page.locator(".tileviz-studio")).to_have_count(2)
