"""Times an edit in real JupyterLab: pytest -s tests/browser/studio_timing.py"""

import statistics

import pytest

from tests.browser.studio_page import StudioPage

# From a key press to the frame after the graph changes, and to the frame after the heatmap does.
TIMED_KEY = """async ([root, shiftKey]) => {
    const start = performance.now();
    const painted = (selector) => new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(root.querySelector(selector), {subtree: true, childList: true});
    });
    const times = [painted(".react-flow__nodes"), painted(".tv-strip")];
    const key = {key: "z", ctrlKey: true, shiftKey, bubbles: true};
    root.dispatchEvent(new KeyboardEvent("keydown", key));
    return Promise.all(times);
}"""


@pytest.mark.parametrize(
    ("arguments", "fifo"),
    [
        ("pipeline(18, 32, 'npu2')", "w0_out"),
        ("whole_array_gemm(512, 512, 512), data=False", "A0"),
    ],
)
def test_edit_to_repaint(notebook, arguments, fifo):
    s = StudioPage(notebook, f"tv.examples.{arguments}")
    s.expect_run()
    if s.button("Fold repeated workers").get_attribute("aria-pressed") == "true":
        s.button("Fold repeated workers").click()
    s.button(f"fifo {fifo}").click()
    s.enter("Depth", "1")
    s.until(f"studio.design.by_name['{fifo}'].depth", 1)
    s.expect_run()
    times = []
    for turn in range(20):
        s.page.wait_for_timeout(300)
        times.append(s.page.evaluate(TIMED_KEY, [s.root.element_handle(), turn % 2 == 1]))
    graph, heatmap = map(statistics.median, zip(*times, strict=True))
    print(f"\n{arguments}: graph after {graph:.0f} ms, heatmap after {heatmap:.0f} ms (medians)")
