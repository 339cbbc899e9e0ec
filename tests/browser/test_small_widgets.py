from playwright.sync_api import expect

MATMUL = """import numpy as np, tileviz as tv
a, b = np.ones((33, 70), "float32"), np.ones((70, 70), "float32")
design = tv.compile(tv.examples.kernels.matmul, a, b, a, target="wormhole")
"""


def point_at(page, row, column, of):
    """Returns what the viewer then says of that cell."""
    cells = page.get_by_role("application", name="Elements")
    box = cells.bounding_box()
    x, y = (column + 0.5) * box["width"] / of[1], (row + 0.5) * box["height"] / of[0]
    page.mouse.move(box["x"] + x, box["y"] + y)
    return page.locator(".tv-told p")


def test_the_stepper_follows_clicks_keys_and_python(notebook):
    lesson = notebook(MATMUL + "stepper = tv.PassStepper(design)\nstepper")
    stepper = lesson.page.get_by_role("group", name="Pass stepper")
    picture = stepper.get_by_role("tabpanel")
    expect(picture).to_contain_text("The kernel as it was written")
    stepper.get_by_role("button", name="Next pass").click()
    expect(picture).to_contain_text("steps become 64×96×96")
    stepper.get_by_role("tab", name="mask").click()
    expect(picture.locator("[data-role]")).to_have_count(0)
    lesson.page.keyboard.press("ArrowRight")
    expect(picture.locator("[data-role]")).to_have_count(3)
    assert lesson.python("stepper.step") == 5
    lesson.python("setattr(stepper, 'step', 'distribute')")
    expect(picture).to_contain_text("6 groups go to 6 cores")
    expect(stepper.get_by_role("button", name="Next pass")).to_be_disabled()


def test_the_viewer_tells_of_an_element_and_plays_with_no_kernel(notebook):
    lesson = notebook(MATMUL + "viewer = tv.LayoutViewer(design, 'out')\nviewer")
    page = lesson.page
    page.get_by_role("tab", name="core").click()
    expect(page.locator(".tv-picture")).to_contain_text("Owning core")
    lesson.python("viewer.on_msg(viewer._receive, remove=True)")
    facts = ["Element [17, 33]", "Address 1,553", "Tile 1", "Lane 529"]
    expect(point_at(page, 17, 33, (64, 96))).to_have_text(
        [*facts, "Visits 1", "First box 1", "Core 1"]
    )
    expect(point_at(page, 40, 3, (64, 96)).first).to_have_text("Padding [40, 3]")
    page.get_by_role("slider", name="Step").fill("3")
    # Boxes 4 and 5 are still to come: one row, of 38 elements.
    veiled = """canvas => canvas.getContext("2d").getImageData(0, 0, 96, 64).data
        .filter((alpha, at) => at % 4 == 3 && alpha).length"""
    assert page.locator(".tv-cells canvas").evaluate(veiled) == 38
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator(".tv-playback output")).to_have_text("box 0 to 5")
    assert page.locator(".tv-cells canvas").evaluate(veiled) == 0


def test_sliders_change_a_pattern_and_a_refusal_takes_the_change_back(notebook):
    lesson = notebook(
        "import tileviz as tv\nviewer = tv.LayoutViewer(tv.Pattern((4, 3), (8, 1)), (8, 8))\nviewer"
    )
    page = lesson.page
    page.get_by_role("slider", name="stride 0").fill("9")
    expect(page.locator(".tv-picture")).to_contain_text("strides [9, 1]")
    assert lesson.python("viewer.pattern.strides") == (9, 1)
    expect(point_at(page, 2, 3, (8, 8)).last).to_have_text("First visit 7")
    page.get_by_role("slider", name="Step").fill("7")
    assert page.locator(".tv-visit").evaluate("e => [e.style.top, e.style.left]") == [
        "25%",
        "37.5%",
    ]
    size = page.get_by_role("spinbutton", name="size 0")
    size.fill("999999999")
    size.press("Enter")
    expect(page.locator(".tv-refusal")).to_contain_text("Draw a smaller case")
    expect(size).to_have_value("4")


def test_a_large_layout_zooms_to_its_elements(notebook):
    page = notebook("import tileviz as tv\ntv.LayoutViewer((4096, 4096), tile=32, face=16)").page
    picture, cells = page.locator(".tv-picture"), page.get_by_role("application", name="Elements")
    for side in (32, 8, 2):
        expect(picture).to_contain_text(f"Each cell is {side}×{side}")
        cells.click(position={"x": 1, "y": 1})
    expect(picture).not_to_contain_text("Each cell is")
    facts = ["Element [33, 16]", "Address 131,344", "Tile 128", "Lane 272"]
    expect(point_at(page, 33, 16, (64, 64))).to_have_text(facts)
    page.get_by_role("button", name="Show all").click()
    expect(picture).to_contain_text("Each cell is 32×32")
