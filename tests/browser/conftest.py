"""Fixtures for tests in a real JupyterLab. `notebook(cell, ...)` opens a notebook and runs it."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.lab import Notebook, serve

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def chromium():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Browser tests need one of {', '.join(BROWSERS)} on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def lab(chromium, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def notebook(chromium, lab):
    """A test that uses this fails on a console error, or on a request that leaves the machine."""
    opened = []

    def open_notebook(*cells, **options):
        opened.append(Notebook(chromium, lab, cells, **options))
        opened[-1].run_all()
        return opened[-1]

    yield open_notebook
    complaints = [complaint for each in opened for complaint in each.complaints]
    for each in opened:
        each.close()
    assert not complaints
