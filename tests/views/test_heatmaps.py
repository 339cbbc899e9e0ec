import io
import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import tileviz as tv
from tests.views.gallery import HOSTILE, RUNNABLE, run_of, texts
from tileviz.analysis import STATES, breakdown
from tileviz.views.heatmap_rows import heatmap_rows
from tileviz.views.palette import STATE_COLOURS

HEATMAPS = [tv.views.heatmap, tv.views.array_heatmap]


@pytest.mark.parametrize("name", RUNNABLE)
def test_the_area_of_each_colour_is_the_time_in_that_state(name):
    run = run_of(name)
    figure = tv.views.heatmap(run)
    pixels = np.asarray(figure.axes[0].images[0].get_array()).reshape(-1, 4)
    painted = pixels[pixels[:, 3] > 0, :3] / 255
    areas = [np.isclose(painted, to_rgb(STATE_COLOURS[s])).all(axis=1).mean() for s in STATES]
    cycles = breakdown(run)[[row.actors[0] for row in heatmap_rows(run.machine)]].sum(axis=0)
    assert areas == pytest.approx(cycles / cycles.sum(), abs=0.01)
    assert figure.axes[0].get_xlim() == (0, run.trace.end)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", HEATMAPS)
def test_a_heatmap_is_a_figure_that_states_its_clock_and_shows_names_as_typed(view):
    run = run_of("hostile_names")
    figure = view(run)
    assert isinstance(figure, Figure) and figure.canvas.manager is None
    words = texts(figure.picture())
    assert any("1.8 GHz" in line and run.machine.chip.calibration in line for line in words)
    assert any(line.startswith(HOSTILE[:4]) and line.endswith("\\n") for line in words)


@pytest.mark.parametrize("view", HEATMAPS)
def test_a_heatmap_saves_like_any_figure_even_after_a_hang(view):
    figure = view(run_of("unstarted_loop"))
    figure.savefig(file := io.BytesIO(), format="png")
    assert file.getvalue().startswith(b"\x89PNG")
    assert any(line.startswith("Failed after") for line in texts(figure.picture()))


def test_two_pictures_of_one_heatmap_share_no_id():
    figure = tv.views.heatmap(run_of("split_join"))
    first, second = (set(re.findall(' id="(.*?)"', figure.picture().svg)) for _ in range(2))
    assert not first & second


def test_rows_are_the_workers_then_the_channels_then_the_host():
    machine = run_of("vertical_edges").machine
    labels = ["grey", "contrast", "receive contrast_out", "send photo_in", "sequence"]
    assert [row.label for row in heatmap_rows(machine)] == labels
    assert len(heatmap_rows(machine, channels=False)) == 3


def test_a_window_has_its_own_shares():
    figure = tv.views.heatmap(run_of("split_join"), start=100, end=300, channels=False)
    assert figure.axes[0].get_xlim() == (100, 300)
    assert texts(figure.picture()).count("0%") == 3  # no data has reached a worker yet


@pytest.mark.parametrize("state", STATES)
def test_the_array_heatmap_gives_each_workers_share(state):
    run = run_of("split_join")
    words = texts(tv.views.array_heatmap(run, state).picture())
    share = breakdown(run)[2, STATES.index(state)] / run.cycles
    assert words[words.index("w1") - 1] == f"{share:.0%}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tv.views.heatmap(run_of("overfull")), "bytes of memory"),
        (lambda: tv.views.heatmap(run_of("split_join"), start=10**9), "start before the end"),
        (lambda: tv.views.heatmap(run_of("split_join"), width=8), "480 pixels or more"),
        (lambda: tv.views.array_heatmap(run_of("split_join"), "stalled"), "Use one of busy"),
    ],
)
def test_what_cannot_be_drawn_is_refused_with_the_reason(call, message):
    with pytest.raises(tv.DesignError, match=message):
        call()
