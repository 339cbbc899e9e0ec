"""Installs tileviz the way a user would, away from the checkout, and runs the first lesson."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUN_THE_LESSON = """
import shutil, sys, pathlib, nbclient, nbformat, tileviz
from tileviz.cli.lessons import copy_lessons
assert pathlib.Path(tileviz.__file__).is_relative_to(sys.prefix)
assert not shutil.which("node") and not shutil.which("dot")
assert not list(pathlib.Path(tileviz.__file__).parent.rglob("solutions"))
first, *_ = copy_lessons(pathlib.Path("lessons"))
lesson = nbclient.execute(nbformat.read(first, 4), cwd="lessons")
outputs = [out for cell in lesson.cells for out in cell.get("outputs", ())]
print(sum("image/svg+xml" in out.get("data", ()) for out in outputs))
"""


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


def test_every_subpackage_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("tileviz/**/*.py")}
    assert found == {name for name in listed if "._" not in name}


@pytest.mark.skipif("CI" not in os.environ, reason="it downloads every dependency; set CI=true")
def test_a_wheel_and_a_git_url_both_offer_the_lessons_and_run_the_first(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("git", "clone", str(ROOT), "clone")
    run(sys.executable, "-m", "build", "clone", "--outdir", "dist")
    run(sys.executable, "-m", "venv", "env")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    (scripts / Path(shutil.which("git")).name).symlink_to(shutil.which("git"))
    bare = {"env": os.environ | {"PATH": str(scripts)}}
    python, (wheel,) = str(scripts / "python"), tmp_path.glob("dist/*.whl")
    for source in (str(wheel), f"git+{(tmp_path / 'clone').as_uri()}"):
        run(python, "-m", "pip", "uninstall", "--yes", "tileviz", **bare)
        run(python, "-m", "pip", "install", "--no-compile", source, **bare)
        assert int(run(python, "-c", RUN_THE_LESSON, **bare)) >= 2
        shutil.rmtree(tmp_path / "lessons")
        run(str(scripts / "tileviz"), "lab", "--copy-only", **bare)
        assert contents(tmp_path.glob("lessons/*")) == contents(
            tmp_path.glob("clone/notebooks/*.ipynb")
        )
