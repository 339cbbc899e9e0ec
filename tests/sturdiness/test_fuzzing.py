"""Any input gives a design or a clear error. `fuzzing.py` says how to run more seeds."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tileviz as tv
from tests.strategies.graphs import seeds
from tests.sturdiness import fuzzing
from tests.sturdiness.subjects import design_named, may_be_refused, run_of
from tileviz.course import bundles
from tileviz.course.keeper import Keeper


@pytest.fixture(scope="module")
def widgets():
    design = design_named("wormhole")
    return (tv.PassStepper(design), "step"), (tv.Player(run_of(design), "graph"), "cycle")


@given(seeds)
@settings(max_examples=120)
def test_a_damaged_file_of_any_target(seed):
    fuzzing.damaged_file(seed)


@given(seeds)
@settings(max_examples=25)
def test_any_edits(seed):
    fuzzing.some_edits(seed)


@given(seeds)
@settings(max_examples=20)
def test_any_messages_to_any_widget(seed):
    fuzzing.some_messages(seed)


@given(st.sampled_from([*fuzzing.ODD, "group"]))
def test_a_widget_outlives_any_state_that_the_browser_sets(widgets, value):
    for widget, trait in widgets:
        with may_be_refused():
            widget.set_state({trait: value})
        widget.set_state({trait: 1})
        assert getattr(widget, trait) == 1


@given(st.randoms(use_true_random=True))
@settings(max_examples=300)
def test_a_damaged_upload_of_a_students_work(tmp_path, chance):
    with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
        Path(folder, "mine.py").write_text("print('hello')\n" * 9)
        packed, keeper, said = bytearray(bundles.pack(Path(folder))), Keeper(Path(folder)), []
        for _ in range(chance.randint(1, 3)):
            packed[chance.randrange(len(packed))] = chance.randrange(256)
        keeper.send = said.append
        keeper._answer(keeper, {"ask": "upload", "first": True, "last": True}, [packed])
        assert said[0]["say"] and Path(folder, "mine.py").read_text().count("hello") == 9
        keeper.close()
