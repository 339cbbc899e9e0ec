"""Holds the simulator to the measurements in ../shared/data.

Each fold here is refitted by one step from the shipped constants, which is quick, and close to the
whole refit that `python -m tests.calibration` does.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import tileviz as tv
from tests.calibration import estimates, kernels, noc, npu, operators, wormhole
from tests.calibration.fitting import Case, cross_validate, errors, fit, percentiles, spearman
from tileviz.ir.types import Type
from tileviz.kernels import STOCK
from tileviz.targets import TARGETS

MANUAL = (Path(__file__).parents[2] / "docs/accuracy.md").read_text("utf-8")


def tabled(measured):
    """The median error that the manual gives for some of the rows behind the fit."""
    return float(re.search(rf"{measured}[^|]*\| \d+ \| ([\d.]+)%", MANUAL)[1]) / 100


def test_the_manuals_table_has_exactly_the_rows_that_the_chips_state():
    expected = {
        f"| {name} | {row.work} | {row.error:.1%} | {row.rows} | {row.basis} |"
        for name in TARGETS
        if not name.endswith("col")
        for row in TARGETS[name].chip.calibrations
        if row.error is not None
    }
    _heading, _rule, *rows = re.search(r"(?m)^\|.*?(?=\n\n)", MANUAL, re.DOTALL)[0].splitlines()
    assert set(rows) == expected


def stated(target, work):
    """The median error and the number of rows that a chip states."""
    row = next(row for row in tv.chip(target).calibrations if row.work == work)
    return pytest.approx(row.error, abs=0.002), row.rows


@pytest.mark.parametrize("target", ["npu1", "npu2"])
def test_library_kernels_are_as_close_to_their_traces_as_stated(shared, target):
    fitted, held_out = (kernels.errors(shared, target, side) for side in (False, True))
    assert len(fitted) > 60 and percentiles(fitted.values())[1] < 0.05
    assert (percentiles(held_out.values())[0], len(held_out)) == stated(target, "library kernels")


def test_vectorised_bodies_are_as_close_to_the_librarys_traces_as_stated(shared):
    found = estimates.vectorised_errors(shared)
    assert (percentiles(found)[0], len(found)) == stated("npu1", "vectorised bodies")


@pytest.mark.parametrize("work", operators.KINDS)
def test_npu2s_whole_runs_are_as_close_on_held_out_rows_as_stated(shared, work):
    cases = operators.KINDS[work](shared, "npu2", held_out=True)
    median, *_ = percentiles(errors(cases, operators.Constants.shipped("npu2")))
    assert (median, len(cases)) == stated("npu2", work)


@pytest.mark.parametrize("work", wormhole.KINDS)
def test_wormhole_is_as_close_as_stated(shared, work):
    (basis,) = (row.basis for row in tv.chip("wormhole").calibrations if row.work == work)
    sides = [True] if basis == "held-out" else [False, True]
    cases = [case for side in sides for case in wormhole.KINDS[work](shared, held_out=side)]
    median, *_ = percentiles(errors(cases, {}))
    assert (median, len(cases)) == stated("wormhole", work)


def test_a_fit_finds_known_constants_and_a_fold_does_not_see_itself():
    def case(size, measured):
        return Case(str(size), measured, lambda given: given.read_start + size / given.port)

    cases = [case(size, 90 + size / 25) for size in (100, 1000, 10_000)]
    assert fit(cases, noc.ROUGH_READS, 12) == pytest.approx((25, 90), rel=1e-3)
    outlier = case(250, 200)
    found = cross_validate([*cases, outlier], [[outlier]], noc.ROUGH_READS, 12)
    assert found == {"250": pytest.approx(-0.5, rel=1e-3)}


def test_matrix_products_are_predicted_by_constants_fitted_to_other_problem_sizes(shared):
    products = npu.products(shared)
    folds = npu.by_problem(products)
    found = cross_validate(products + npu.copies(shared), folds, npu.SHIPPED_NPU1, steps=1)
    median, ninetieth, _ = percentiles(found.values())
    assert len(found) == 27 and median <= 0.10 and ninetieth <= 0.25
    assert median == pytest.approx(tabled("`whole_array_gemm`"), abs=0.01)
    times = [(case.measured, case.measured * (1 + found[case.name])) for case in products]
    assert spearman(*zip(*times, strict=True)) >= 0.95


def test_the_shipped_constants_are_the_fitted_ones_and_reach_run_seconds(shared):
    first, *_ = cases = npu.products(shared) + npu.copies(shared)
    assert fit(cases, npu.SHIPPED_NPU1, steps=1) == pytest.approx(npu.SHIPPED_NPU1, rel=0.02)
    run = tv.simulate(tv.examples.whole_array_gemm(**npu.gemm_arguments(first.name)), data=False)
    assert run.seconds == pytest.approx(first.predict(npu.SHIPPED_NPU1))


def test_a_sweep_picks_a_fast_design_from_seven_left_out_of_the_constants_fit(shared):
    contestants = npu.contest(npu.products(shared))
    others = [case for case in npu.products(shared) + npu.copies(shared) if case not in contestants]
    picked = npu.pick(contestants, fit(others, npu.SHIPPED_NPU1, steps=1))
    assert len(contestants) == 7
    assert picked.measured <= 1.15 * min(case.measured for case in contestants)


def test_copies_are_within_10_percent(shared):
    assert np.abs(errors(npu.copies(shared), npu.SHIPPED_NPU1)).max() <= 0.10


def test_npu2s_bandwidths_are_as_close_as_its_label_says(shared):
    median, _, worst = percentiles(errors(npu.bandwidths(shared), npu.SHIPPED_NPU2))
    assert median == pytest.approx(tv.chip("npu2").calibrations[-1].error, abs=0.002)
    assert worst <= 0.20


def test_the_matrix_kernel_is_within_4_percent(shared):
    calls = list(npu.kernel_calls(shared))
    assert len(calls) == 8
    for dtype, (m, k, n), cycles in calls:
        types = [Type((m, k), dtype), Type((k, n), dtype), Type((m, n), "int32")]
        estimate = STOCK["matmul"].cost(types, TARGETS["npu1"].chip.vector_unit)
        assert estimate == pytest.approx(cycles, rel=0.04)


def test_wormholes_traces_replay_within_a_median_15_percent(shared):
    probe, issue = noc.gaps(shared)
    assert issue == TARGETS["wormhole"].chip.costs.task
    cases = noc.replays(shared, probe)
    median, *_ = percentiles(errors(cases, noc.SHIPPED_READS))
    assert len(cases) == 27 and median <= 0.15
    assert median == pytest.approx(tabled("Traces of NoC reads"), abs=0.01)
