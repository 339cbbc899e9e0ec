"""Compiled NumPy functions give what NumPy gives."""

import random

import numpy as np
import pytest

import tileviz as tv
from tests.strategies.functions import random_function
from tileviz.compiler.graph.cost import CostModel
from tileviz.targets.block_costs import CopyingCostModel

# Small memories and few lanes make small arrays take several tiles and trips.
CHIPS = ("mesh(rows=2, columns=3, core_memory=6000, lanes=4)", "mesh(rows=2, columns=2)")


def assert_equals_numpy(case, target, **options):
    function, arguments = case.function, case.arguments
    run = tv.simulate(tv.compile(function, **arguments, target=target, **options), arguments)
    assert not run.findings, case.source
    for at, expected in enumerate(function(**arguments)):
        actual, scale = run[f"out{at}"], max(float(np.abs(expected).max()), 1)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case.source
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4 * scale, err_msg=case.source)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_function_equals_numpy(seed):
    options = [{}, {}, {"fuse": False}, {"tile": 2}][seed // 2 % 4]
    assert_equals_numpy(random_function(seed), CHIPS[seed % 2], **options)


@pytest.mark.parametrize("seed", range(100, 116))
def test_any_fusion_and_blocking_equals_numpy(seed, monkeypatch):
    """With costs drawn by lot, the compiler takes choices that it would otherwise avoid."""
    lots, estimate = random.Random(seed), CostModel.estimate

    def by_lot(model, blocking, **options):
        return estimate(model, blocking, **options)._replace(cycles=1 + lots.random())

    monkeypatch.setattr(CostModel, "estimate", by_lot)
    monkeypatch.setattr(CopyingCostModel, "least_cycles", CostModel.least_cycles)
    assert_equals_numpy(random_function(seed), CHIPS[seed % 2])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(keepdims=True),
        lambda x: x - x.max(),
        lambda x: x.cumsum(),
        lambda x: x[None] @ x[::-1, None],
    ],
)
def test_a_long_reduction_is_shared_among_the_cores(function):
    x = np.random.default_rng(0).integers(-99, 0, 5003).astype(np.float32)
    designs = [tv.compile(function, x, target="mesh", cores=cores) for cores in (1, 16)]
    alone, shared = (tv.simulate(design, {"x": x}) for design in designs)
    assert (shared["out"] == function(x)).all()
    assert shared.cycles < alone.cycles


@pytest.mark.parametrize(
    "function",
    [
        lambda x, ids: x[ids].argmax(1),
        lambda x, ids: x[ids].astype(np.uint8).sum(1) // 3,
        lambda x, ids: (x[ids] * 2**20).sum(0).astype(np.int32),
        lambda x, ids: x[ids].astype(np.int16).max(1) + (x > 0).sum(),
    ],
)
def test_a_chip_with_no_64_bit_integers_computes_those_that_fit(function):
    numbers = np.random.default_rng(0)
    x, ids = numbers.integers(-999, 999, (40, 70), np.int32), numbers.integers(0, 40, 9, np.int64)
    design = tv.compile(function, x, ids, target="sparsecore")
    run = tv.simulate(design, {"x": x, "ids": ids})
    np.testing.assert_array_equal(run["out"], function(x, ids), strict=True)
    with pytest.raises(tv.DesignError, match="ids"):
        tv.simulate(design, {"x": x, "ids": ids + 2**32})


def update(x, y):
    before = x.T.copy()
    x += x.T
    y[1:] = y[:-1]
    return {"before": before, "row": x[0]}


def step(x, y):
    x -= y / 2


@pytest.mark.parametrize("function", [update, step, lambda x, y: {"x": y, "y": x, "sum": x + y}])
def test_a_run_has_the_new_values_of_arguments(function):
    x, y = np.random.default_rng(0).standard_normal((2, 37, 37), np.float32)
    design = tv.compile(function, x, y, target=CHIPS[0])
    run = tv.simulate(design, {"x": x, "y": y})
    for name, expected in ({"x": x, "y": y} | (function(x, y) or {})).items():
        np.testing.assert_array_equal(run[name], expected, strict=True)


def test_shapes_in_place_of_arrays_are_refused():
    with pytest.raises(tv.DesignError, match="given no array"):
        tv.compile(lambda x: x * 2, (3, 4))


@pytest.mark.parametrize("label", [-8, 7])
def test_a_label_outside_its_row_is_found(label):
    x, y = np.ones((3, 7), np.float32), np.int32([0, label, -7])
    design = tv.compile(lambda x, y: x[np.arange(3), y], x, y, target=CHIPS[0])
    assert [each.code for each in tv.simulate(design, {"x": x, "y": y}).findings] == ["bounds"]


@pytest.mark.parametrize("target", ["ipu", "coproc"])
def test_blocks_that_leave_their_tensor_in_many_ways(target):
    def rolled(x):
        return np.roll(x, 1, 0) + np.roll(x, -2, 1)

    x = np.random.default_rng(0).standard_normal((13, 7), np.float32)
    run = tv.simulate(tv.compile(rolled, x, target=target, tile=1), {"x": x})
    np.testing.assert_array_equal(run["out"], rolled(x))


def test_a_python_loop_over_rows():
    def normalised(x):
        out = np.zeros_like(x)
        for i, row in enumerate(x):
            out[i] = row / row.sum()
        return out

    x = np.random.default_rng(0).uniform(1, 2, (10, 7)).astype(np.float32)
    run = tv.simulate(tv.compile(normalised, x, target=CHIPS[1]), {"x": x})
    np.testing.assert_allclose(run["out"], normalised(x), 1e-5)


@pytest.mark.parametrize(("scale", "is_wide"), [(np.sqrt(2), True), (2**0.5, False)])
def test_the_schedule_says_where_numpy_widens_to_float64(scale, is_wide):
    design = tv.compile(lambda x: x * scale, np.ones(8, np.float32), target=CHIPS[1])
    assert ("float64" in str(design.schedule)) == is_wide
