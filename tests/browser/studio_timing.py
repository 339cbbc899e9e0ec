"""Times an edit in real JupyterLab: pytest -s tests/browser/studio_timing.py"""

import statistics

import pytest

from tests.browser.studio_page import StudioPage

# From a key press to the frame after the graph changes, and to the frame after the heatmap does.
TIMED_KEY = """async ([root, shiftKey]) => {
    const start = performance.now();
    const painted = (selector, read) => new Promise((resolve) => {
        const element = root.querySelector(selector), before = read(element);
        const observer = new MutationObserver(() => {
            if (read(element) === before) return;
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        });
        observer.observe(element, {subtree: true, childList: true, attributes: true});
    });
    const times = [
        painted(".react-flow__nodes", (nodes) => nodes.textContent),
        painted(".tv-rows", (rows) => rows.querySelector("img").src),
    ];
    const key = {key: "z", ctrlKey: true, shiftKey, bubbles: true};
    root.dispatchEvent(new KeyboardEvent("keydown", key));
    return Promise.all(times);
}"""


@pytest.mark.parametrize(
    ("design", "fifo"),
    [("split_join()", "w2_out"), ("pipeline(16, 32)", "w0_out"), ("whole_array_gemm()", "A0")],
)
def test_edit_to_repaint(notebook, design, fifo):
    s = StudioPage(notebook, f"tv.examples.{design}")
    s.expect_run()
    before = s.status.inner_text()
    s.button(f"fifo {fifo}").click()
    s.enter("Depth", "1")
    s.until(f"studio.run.ok and f'{{studio.run.cycles:,}} cycles' != {before!r}", True)
    times = []
    for turn in range(20):
        s.page.wait_for_timeout(300)
        times.append(s.page.evaluate(TIMED_KEY, [s.root.element_handle(), turn % 2 == 1]))
    graph, heatmap = map(statistics.median, zip(*times, strict=True))
    print(f"\n{design}: graph after {graph:.0f} ms, heatmap after {heatmap:.0f} ms (medians)")
