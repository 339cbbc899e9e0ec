"""The lessons run, and are stored with pictures that need no kernel.

`python -m tests.test_notebooks [NOTEBOOK ...]` runs them and stores their outputs afresh.
"""

import re
import sys

import nbformat
import pytest

from tests.course.lessons import EXERCISES, LESSONS, code_cells, executed, store

MACHINE_PATH = re.compile(r"[\s\"'(]/(home|Users|tmp|work|usr|opt|var)/|[A-Z]:\\\\|ipykernel_\d")

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def outline(notebook):
    """What kinds of output each cell has."""
    return [
        [(output.output_type, sorted(output.get("data", {}))) for output in cell.outputs]
        for cell in code_cells(notebook)
    ]


def checks(notebook):
    return [cell for cell in notebook.cells if cell.metadata.get("nbgrader", {}).get("grade")]


def links(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return set(re.findall(r"\]\((?!https:|data:)([^)#]+)", prose))


@each_lesson
def test_a_lesson_runs_to_its_end_and_no_exercise_passes_unsolved(lesson):
    fresh = executed(lesson)
    outputs = [output for cell in code_cells(fresh) for output in cell.outputs]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert outline(fresh) == outline(nbformat.read(lesson, 4))
    assert not MACHINE_PATH.search(nbformat.writes(fresh))
    for cell in checks(fresh):
        (verdict,) = cell.outputs
        assert verdict.data["text/plain"].startswith(("Your turn", "Not yet"))
        assert "does not make a design" not in verdict.data["text/plain"]
        assert "<img" in verdict.data["text/html"] and "A hint" in verdict.data["text/html"]


@each_lesson
def test_a_stored_lesson_is_small_static_and_from_no_machine(lesson):
    notebook, text = nbformat.read(lesson, 4), lesson.read_text("utf-8")
    nbformat.validate(notebook)
    assert lesson.stat().st_size < 1_000_000
    assert "vnd.jupyter.widget" not in text
    assert not MACHINE_PATH.search(text)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert links(notebook) <= {path.name for path in LESSONS}


def test_the_index_leads_to_twelve_lessons_which_set_every_exercise_and_keep_the_work():
    *lessons, index = (nbformat.read(path, 4) for path in LESSONS)
    assert len(lessons) == 12 and links(index) == {path.name for path in LESSONS[:-1]}
    set_ = [[cell.source.split(".")[1] for cell in checks(lesson)] for lesson in lessons]
    assert min(map(len, set_)) >= 2
    assert sorted(name for names in set_ for name in names) == sorted(name for _, name in EXERCISES)
    assert all(lesson.cells[-1].source.endswith("keep_my_work()") for lesson in lessons)


if __name__ == "__main__":
    for path in sys.argv[1:] or LESSONS:
        store(path)
