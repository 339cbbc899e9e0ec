"""The lessons and their exercises; running a lesson, and storing its outputs."""

import base64
import importlib
import pkgutil
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tileviz.course import Exercise, exercises

ROOT = Path(__file__).parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SOLUTIONS = ROOT / "notebooks" / "solutions"
EXERCISES = {
    (module.name, name): value
    for module in pkgutil.iter_modules(exercises.__path__)
    for name, value in vars(importlib.import_module(f"{exercises.__name__}.{module.name}")).items()
    if isinstance(value, Exercise)
}
WIDGET = "application/vnd.jupyter.widget-view+json"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def executed(lesson):
    """Run in an empty folder. A widget is dead without its kernel, so it is left out, and the
    expression under "still" in its cell's metadata draws a picture to stand in for it."""
    notebook = nbformat.read(lesson, 4)
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as folder, client.setup_kernel(cwd=folder):
        for at, cell in enumerate(notebook.cells):
            if cell.cell_type != "code":
                continue
            client.execute_cell(cell, at, execution_count=client.code_cells_executed + 1)
            cell.outputs = [out for out in cell.outputs if WIDGET not in out.get("data", {})]
            if still := cell.metadata.get("still"):
                cell.outputs += _unrecorded(client, f"display({still})", at)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def _unrecorded(client, source, at):
    """The outputs of code that leaves no mark on the notebook or on the numbers of its cells."""
    cell, count = client.nb.cells[at], client.code_cells_executed
    extra = client.execute_cell(nbformat.v4.new_code_cell(source), at, store_history=False)
    client.nb.cells[at], client.code_cells_executed = cell, count
    return extra.outputs


def store(lesson):
    """A cell with "image" in its metadata holds a copy of the manual's drawing of that name."""
    notebook = executed(lesson)
    for cell in notebook.cells:
        if name := cell.metadata.get("image"):
            drawing = base64.b64encode((ROOT / "docs" / "images" / name).read_bytes()).decode()
            link = f"(data:image/svg+xml;base64,{drawing})"
            cell.source = re.sub(r"\(data:.*\)", link, cell.source)
    nbformat.write(notebook, lesson)
