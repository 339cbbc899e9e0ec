from types import SimpleNamespace

import pytest

import tileviz as tv
from tests.widgets.driving import Driver


@pytest.fixture(autouse=True)
def _drafts_go_to_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def browser():
    return Driver(tv.examples.split_join())


@pytest.fixture
def variables(monkeypatch):
    """Those of the notebook."""
    shell = SimpleNamespace(user_ns={})
    monkeypatch.setattr("tileviz.widgets.documents.notebook.get_ipython", lambda: shell)
    return shell.user_ns
