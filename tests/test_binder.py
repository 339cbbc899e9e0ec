"""Builds what Binder would, in a fresh environment, and teaches a class in it."""

import csv
import os
import shutil
import subprocess
import sys
import tomllib

import nbformat
import pytest
from packaging.requirements import Requirement

from tests.course.lessons import LESSONS, ROOT, SOLUTIONS

in_ci = pytest.mark.skipif("CI" not in os.environ, reason="it downloads packages; set CI=true")

RUN_THE_LESSON = """
import resource, sys, time, nbclient, nbformat
start = time.monotonic()
nbclient.execute(nbformat.read(sys.argv[1], 4))
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = (ROOT / "binder" / "requirements.txt").read_text().split()
    pins = dict(line.split("==") for line in lines if line != ".")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for need in map(Requirement, project["dependencies"]):
        assert pins[need.name] in need.specifier


@in_ci
def test_binder_runs_every_lesson_and_nbgrader_marks_them(tmp_path):
    home, scripts = tmp_path / "home", tmp_path / "env" / "bin"
    environment = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}

    def run(*command, cwd=home, **variables):
        done = subprocess.run(
            command, cwd=cwd, env=environment | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("git", "clone", ROOT, home, cwd=tmp_path)
    run(sys.executable, "-m", "venv", scripts.parent)
    run("pip", "install", "-r", "binder/requirements.txt")
    run("binder/postBuild", HOME=str(home))
    assert list(home.glob(".cache/matplotlib/fontlist*"))
    assert sorted(os.listdir(home / "lessons")) == [lesson.name for lesson in LESSONS]
    for lesson in LESSONS:
        said = run("python", "-c", RUN_THE_LESSON, lesson.name, cwd=home / "lessons")
        seconds, peak = map(float, said.split())
        print(f"{lesson.name}: {seconds:.1f} s, {peak / 1e6:.0f} MB")
        assert 5e7 < peak < 1e9

    run("pip", "install", "jupyter-repo2docker==2026.4.0", "nbgrader==0.9.6")
    recipe = run("repo2docker", "--no-build", "--user-id=1000", "--user-name=jovyan", ".")
    assert "binder/requirements.txt" in recipe and "binder/postBuild" in recipe
    assert marks_of_a_class(tmp_path / "class", run) == {"ada": 3, "bob": 0}


def marks_of_a_class(folder, run):
    """By the steps of docs/teaching.md. Ada pastes in the solutions, and Bob does nothing."""

    def nbgrader(*arguments):
        run("nbgrader", *arguments, cwd=folder)

    (folder / "source" / "lab").mkdir(parents=True)
    shutil.copy(ROOT / "notebooks" / "05-hangs.ipynb", folder / "source" / "lab")
    (folder / "nbgrader_config.py").write_text("c.ClearSolutions.enabled = False\n")
    nbgrader("generate_assignment", "lab")
    for student in ("ada", "bob"):
        shutil.copytree(folder / "release", folder / "submitted" / student)
    answers = folder / "submitted" / "ada" / "lab" / "05-hangs.ipynb"
    notebook = nbformat.read(answers, 4)
    for cell in notebook.cells:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            cell.source = (SOLUTIONS / "hangs.py").read_text()
    nbformat.write(notebook, answers)
    nbgrader("autograde", "lab")
    nbgrader("export")
    with (folder / "grades.csv").open() as grades:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(grades)}
