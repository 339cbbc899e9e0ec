"""Each widget in real JupyterLab, from running its cell to the frame that shows its picture."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.benchmarks.timing import SIZES, TRIES, scaling_heading, scaling_row
from tests.browser.lab import Notebook, serve

SETUP = f"""import sys, tracemalloc
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.benchmarks.subjects import *
from tests.benchmarks.timing import forget
"""
PICTURE = "svg.tileviz-picture"
STUDIO = "[studio := tv.Studio(it), studio.run][0]"  # a large design would wait to be run
RAN = ".tv-strip img"  # the Studio's heatmap
# What to prepare, the widget, and what is on the page once it has been painted.
WIDGETS = {
    "Studio: check, run and draw `chain`": ("chain(size)", STUDIO, RAN),
    "the same for `stream`": ("stream(size)", STUDIO, RAN),
    "the same for `dense` on wormhole": ("layer(size)", STUDIO, RAN),
    "the same for `tiles`": ("tiles(size)", STUDIO, RAN),
    "Player of `stream`": ("run(stream(size))", "tv.Player(it)", PICTURE),
    "PhaseViewer of `stream`": ("run(stream(size))", "tv.PhaseViewer(it)", PICTURE),
    "PhaseViewer of `tiles`": ("run(tiles(size))", "tv.PhaseViewer(it)", PICTURE),
    "PassStepper of `dense`": ("layer(size)", "tv.PassStepper(it)", PICTURE),
    "LayoutViewer of `dense`": ("layer(size)", "tv.LayoutViewer(it)", PICTURE),
    "Sliders over the depth of `dense`": (
        "arrays(size)",
        "tv.Sliders(dense, *it, target='wormhole', depth=[2, 3])",
        f"img, {PICTURE}",
    ),
}
PAINTED = """async (selector) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.activeCellIndex = 1;
    const cell = notebook.activeCell;
    cell.model.outputs.clear();
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    await frame();
    const start = performance.now();
    jupyterapp.commands.execute("notebook:run-cell");
    while (!cell.outputArea.node.querySelector(selector)) {
        if (performance.now() - start > 20_000) throw new Error("Nothing was painted.");
        await frame();
    }
    await frame();
    return (performance.now() - start) / 1000;
}"""


def _measured(notebook, prepare, widget, selector, size):
    def ready():
        code = f"size = {size}; it = {prepare}; forget(); widget = lambda: {widget}"
        notebook.python(f"exec({code!r}, globals())")

    def once():
        ready()
        return notebook.page.evaluate(PAINTED, selector)

    seconds = min(once() for _ in range(TRIES))
    ready()
    traced = "tracemalloc.start(), widget(), tracemalloc.get_traced_memory()[1], tracemalloc.stop()"
    return seconds, notebook.python(f"({traced})[2]")


def main(only=""):
    scaling_heading("In a widget")
    with (
        tempfile.TemporaryDirectory() as home,
        serve(Path(home)) as lab,
        sync_playwright() as driver,
    ):
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for work, case in WIDGETS.items():
            if only in work:
                notebook = Notebook(browser, lab, [SETUP + "widget = int", "widget()"])
                notebook.run_all()
                scaling_row(work, [_measured(notebook, *case, size) for size in SIZES])
                notebook.close()
