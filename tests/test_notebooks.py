"""The lessons run, and are stored with pictures that need no kernel.

`python -m tests.test_notebooks` runs them and stores their outputs afresh.
"""

import re
import tempfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import tileviz as tv
from tileviz.analysis import STATES, breakdown
from tileviz.design import connect

FOLDER = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"
MACHINE_PATH = re.compile(r"/(home|Users|tmp|work|usr|opt|var)/|[A-Z]:\\\\|ipykernel_\d")

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def executed(lesson):
    """Run in an empty folder. A widget is left out, because it is dead without its kernel."""
    notebook = nbformat.read(lesson, 4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(
            notebook,
            store_widget_state=False,
            record_timing=False,
            resources={"metadata": {"path": folder}},
        ).execute()
    for cell in code_cells(notebook):
        cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def outline(notebook):
    """What kinds of output each cell has."""
    return [
        [(output.output_type, sorted(output.get("data", {}))) for output in cell.outputs]
        for cell in code_cells(notebook)
    ]


@each_lesson
def test_a_lesson_runs_without_warnings_and_gives_the_kinds_of_output_stored(lesson):
    fresh = executed(lesson)
    assert not [output for output in outputs(fresh) if output.get("name") == "stderr"]
    assert outline(fresh) == outline(nbformat.read(lesson, 4))
    assert not MACHINE_PATH.search(nbformat.writes(fresh))


@each_lesson
def test_a_stored_lesson_is_small_static_and_from_no_machine(lesson):
    notebook, text = nbformat.read(lesson, 4), lesson.read_text("utf-8")
    nbformat.validate(notebook)
    assert lesson.stat().st_size < 1_000_000
    assert "vnd.jupyter.widget" not in text
    assert not MACHINE_PATH.search(text)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))


def test_the_tour_shows_the_poster_beside_the_join_and_the_heatmap_and_then_a_hang():
    notebook = nbformat.read(FOLDER / "01-tour.ipynb", 4)
    pictures = [output.data.get("image/svg+xml", "") for output in outputs(notebook)]
    together = ('data-node="poster"', "4 lock pairs", "time (cycles)")
    assert any(all(words in picture for words in together) for picture in pictures)
    assert any("never releases" in picture for picture in pictures)
    assert "sink.release" in outputs(notebook)[-1].data["text/plain"]


def test_the_tours_exercises_turn_out_as_it_says():
    def cycles(design):
        return tv.simulate(design, data=False).cycles

    design = tv.examples.posterise()
    assert cycles(tv.edits.update(design, "w0_out", depth=1)) > cycles(design)
    assert cycles(tv.edits.update(design, "photo_in", depth=1)) == cycles(design)
    assert cycles(connect.remove(design, ["w2"])) == pytest.approx(cycles(design) * 4 / 3, rel=0.01)
    broken = connect.remove(design, ["join_out"])
    assert tv.check(broken) and not tv.check(connect.connect(broken, "join", "poster"))


def test_the_kernels_lesson_is_right_about_the_large_product():
    def run(**options):
        arrays = [np.empty((512, 512), "float32")] * 3
        design = tv.compile(tv.examples.kernels.matmul, *arrays, target="wormhole", **options)
        return tv.simulate(design, data=False)

    large = run()
    computing = [actor.node == "compute" for actor in large.machine.actors]
    assert sum(computing) == 64
    assert breakdown(large)[computing, STATES.index("starved")].mean() > large.cycles / 2
    assert run(tile=64).cycles < 0.75 * large.cycles
    assert run(cores=16).cycles < 2 * large.cycles


if __name__ == "__main__":
    for path in LESSONS:
        nbformat.write(executed(path), path)
