"""An interrupt, a full disk or a read-only folder leaves the notebook usable and files whole."""

import errno
import functools
import gc
import inspect
import os
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

import tileviz as tv
from tests.sturdiness.subjects import design_named, run_of
from tests.widgets.driving import Driver
from tileviz.cli import main
from tileviz.sim import ramps

CACHE = type(functools.cache(int))
TARGETS = ["npu1 feedback", "wormhole", "sparsecore", "coproc", "ipu"]


def calls_in(work, stop_at=None):
    """Counts the Python calls that `work` makes, and interrupts it at one of them."""
    count = 0

    def watch(frame, event, _):
        nonlocal count
        count += event == "call"
        # Python ignores an exception in a finaliser, or in a generator that it is discarding.
        if count == stop_at and event == "call":
            if "__del__" in frame.f_code.co_name or frame.f_code.co_flags & inspect.CO_GENERATOR:
                count -= 1
            else:
                raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        work()
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)
    return count


def interrupts_of(work, times=12):
    """Interrupts `work` at moments all through it, and yields after each."""
    work()
    total = calls_in(work)
    stopped = 0
    for moment in np.linspace(1, total, times, endpoint=False, dtype=int):
        stopped += calls_in(work, moment) is None
        yield
    assert stopped > times // 2


@pytest.mark.parametrize("name", TARGETS)
def test_after_an_interrupt_the_next_run_is_right(name):
    design = design_named(name)
    inputs, whole = dict(ramps(design)), run_of(design)
    for _ in interrupts_of(lambda: tv.simulate(design, inputs)):
        run = tv.simulate(design, inputs)
        assert (run.cycles, run.findings) == (whole.cycles, whole.findings)
        assert all(np.array_equal(run[each.name], whole[each.name]) for each in design.tensors)


def test_an_interrupted_device_and_builder_go_on_working():
    device, a = tv.Device(tv.examples.split_join()), np.arange(48)
    for _ in interrupts_of(lambda: device.run({"a": a})):
        assert (device.run({"a": a})["c"] == a + 1).all()
    for _ in interrupts_of(tv.examples.split_join):
        assert tv.examples.split_join() == device.design


def test_an_interrupted_save_leaves_one_whole_design_or_the_other():
    old, new = tv.examples.split_join(2), tv.examples.split_join(3)
    tv.save(old, "design.json")
    for _ in interrupts_of(lambda: tv.save(new, "design.json"), 40):
        assert tv.load("design.json") in (old, new)
        tv.save(old, "design.json")


def test_an_interrupted_studio_keeps_a_design_that_runs():
    browser = Driver(tv.examples.split_join(), path="design.json")
    depths = iter(list("2345") * 20)

    def edit_and_run():
        browser.send({"do": "set", "name": "a_in", "field": "Depth", "text": next(depths)})
        browser.settle()

    for _ in interrupts_of(edit_and_run):
        browser.set("a_in", "Depth", "1")
        browser.settle()
        assert browser.values("c") == (browser.studio.inputs["a"] + 1).tolist()
        assert tv.load("design.json") == browser.studio.design


@contextmanager
def full_disk(_):
    """The system itself refuses to let a file grow past 100 bytes."""
    resource = pytest.importorskip("resource")
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@contextmanager
def read_only_folder(monkeypatch):
    """Permissions would not stop a test that runs as root."""

    def refuse(path, *_, **__):
        raise PermissionError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(path))

    with monkeypatch.context() as patch:
        patch.setattr(os, "mkdir", refuse)
        yield


@pytest.mark.parametrize("mishap", [full_disk, read_only_folder])
def test_a_save_that_fails_names_the_file_and_leaves_the_old_one(mishap, monkeypatch):
    old = tv.examples.split_join(2)
    tv.save(old, "design.json")
    with mishap(monkeypatch), pytest.raises(OSError, match=r"design\.json'$"):
        tv.save(tv.examples.split_join(3), "design.json")
    assert (tv.load("design.json"), os.listdir()) == (old, ["design.json"])


@pytest.mark.parametrize("mishap", [full_disk, read_only_folder])
def test_a_studio_that_cannot_save_says_so_and_saves_once_it_can(mishap, monkeypatch):
    browser = Driver(tv.examples.split_join(), path="design.json")
    browser.set("a_in", "Depth", "3")
    saved = browser.studio.design
    with mishap(monkeypatch):
        browser.set("a_in", "Depth", "4")
    assert "not saved" in browser.files["banner"]["text"]
    assert (tv.load("design.json"), browser.studio.run.ok) == (saved, True)
    browser.set("a_in", "Depth", "5")
    assert (tv.load("design.json"), browser.files["banner"]) == (browser.studio.design, None)


@pytest.mark.parametrize("option", ["--json out.json", "--save out.npz", "--trace out.csv"])
def test_the_command_line_reports_a_full_disk(option):
    tv.save(tv.examples.split_join(), "design.json")
    with full_disk(None):
        done = CliRunner().invoke(main, f"run design.json {option}")
    assert (done.exit_code, "Cannot write out." in done.stderr) == (2, True)


def test_five_hundred_edits_and_runs_in_one_studio_stop_taking_memory():
    def blocks_after(edits):
        for number in edits:
            browser.set("a", "Shape", str(16 + 4 * number))
            assert browser.studio.run.ok
        # A cache with a bound may take thousands of edits to reach it.
        for cache in (each for each in gc.get_objects() if type(each) is CACHE):
            if cache.cache_info().maxsize:
                cache.cache_clear()
        gc.collect()
        return sys.getallocatedblocks()

    browser = Driver(tv.examples.pipeline(1, 1))
    before, after = blocks_after(range(300)), blocks_after(range(300, 500))
    # Keeping just the design of each edit would take 40.
    assert (after - before) / 200 < 10
