"""Tuning and sweeping the schedule of a NumPy function."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import tileviz as tv
from tileviz.cli import main
from tileviz.compiler.graph.cost import CostModel
from tileviz.explore import executors, tune

CHIP = "mesh(rows=2, columns=2)"
A = np.random.default_rng(0).standard_normal((64, 64), np.float32)


def layers(x, w):
    hidden = np.maximum(x @ w, 0)
    return hidden @ w


@pytest.fixture
def ticking(monkeypatch):
    """A clock that each simulation moves on by a second, so that a search is repeatable."""
    now, measure = [0.0], executors.measure

    def measuring(*args):
        now[0] += 1
        return measure(*pickle.loads(pickle.dumps(args)))  # as on its way to another process

    monkeypatch.setattr(tune, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(executors, "measure", measuring)


@pytest.fixture
def misled(monkeypatch):
    """A cost model that slightly prefers few cores, so that the default can be beaten."""
    estimate = CostModel.estimate

    def wrong(model, blocking, **options):
        right = estimate(model, blocking, **options)
        return right._replace(cycles=right.cycles * blocking.cores**1.2)

    monkeypatch.setattr(CostModel, "estimate", wrong)


@pytest.mark.parametrize("fuse", [None, False])
def test_the_simulator_corrects_the_cost_model(ticking, misled, fuse):
    tuned = tv.tune(layers, A, A, target=CHIP, seconds=25, fuse=fuse, depth=2)
    assert tuned[0].design == tv.compile(layers, A, A, target=CHIP, fuse=fuse, depth=2)
    run = tv.simulate(design := tuned.best.design, {"x": A, "w": A})
    assert run.cycles == tuned.best.cycles < 0.8 * tuned[0].cycles
    np.testing.assert_allclose(run["out"], layers(A, A), atol=1e-3)
    assert {group.depth for group in design.schedule} == {2}
    assert fuse is None or len(design.schedule.groups) == 3
    assert tv.compile(layers, A, A, target=CHIP, schedule=design.schedule) == design


def test_tuning_for_energy_on_an_executor(ticking):
    with ThreadPoolExecutor(1) as pool:
        tuned = tv.tune(layers, A, A, target=CHIP, seconds=12, cost="energy", executor=pool)
    assert tuned.trials > 5 and tuned.best.energy == min(point.energy for point in tuned)


def test_an_interrupt_keeps_the_best_so_far(ticking, misled, monkeypatch):
    counts, measure = itertools.count(), executors.measure

    def interrupted(*args):
        if next(counts) == 12:
            raise KeyboardInterrupt
        return measure(*args)

    monkeypatch.setattr(executors, "measure", interrupted)
    tuned = tv.tune(lambda x, w: x @ w, A, A, target=CHIP, seconds=1000)
    assert tuned.interrupted and tuned.best.cycles < tuned[0].cycles


def test_a_loop_kernel_keeps_the_given_tile(ticking):
    add = tv.examples.kernels.add
    tuned = tv.tune(add, A, A, A, target="npu1", tile=16, seconds=4)
    assert tuned.trials > 1 and tuned.best.design.schedule["add"].tile == {"i": 16, "j": 16}


def test_a_gather_is_timed_on_its_indices():
    ids = np.arange(8, dtype=np.int32)
    assert tv.tune(lambda table, ids: table[ids], A, ids, target=CHIP, seconds=0).best.ok


def test_bad_settings_are_refused():
    with pytest.raises(tv.DesignError, match="Use 'seconds' or 'energy'"):
        tv.tune(layers, A, A, cost="power")
    with pytest.raises(tv.DesignError, match="Give the time to search for"):
        tv.tune(layers, A, A, seconds=[1, 2])


def test_a_function_is_swept_over_options_and_chips():
    sweep = tv.sweep(
        layers, A, A, target="mesh", rows=[1, 2], columns=1, fuse=[{"hidden": True}, False]
    )
    assert [len(point.design.schedule.groups) for point in sweep] == [1, 3, 1, 3]
    assert [point.target for point in tv.sweep(layers, A, A, target="mesh", rows=[2])] == [
        "mesh(rows=2)"
    ]
    with pytest.raises(tv.DesignError, match=r"'fuze'.*'fuse'"):
        tv.sweep(layers, A, A, fuze=[True, False])


def test_a_function_of_arrays_that_makes_a_design_is_called():
    def make(a, depth):
        return tv.compile(tv.examples.kernels.add, a, a, a, depth=depth)

    assert [point.design.origin.depth for point in tv.sweep(make, A, depth=[1, 3])] == [1, 3]


def test_the_command_line_takes_a_function(tmp_path):
    (script := tmp_path / "net.py").write_text(
        "def square(x, scale=1):\n    return x @ x * scale\n"
    )
    subject = [f"{script}:square", "--device", CHIP, "--set", "x=float32[32,32]"]

    def said(*words):
        result = CliRunner().invoke(main, [words[0], *subject, *words[1:]])
        assert result.exit_code == 0, result.output
        return result.output

    assert "out_matmul: 1 core" in said("schedule", "--set", "fuse=False", "--set", "cores=1")
    assert "mesh(rows=2, columns=2)" in said("run", "--set", "scale=3")
    assert "4 accepted" in said("sweep", "--vary", "fuse=True,False", "--vary", "tile=8,16")
