import numpy as np
import pytest

import tileviz as tv
from tests.analysis.bottlenecks import BOTTLENECKS, chain, forwards, stage
from tests.analysis.runs import TARGETS, runs_on
from tests.strategies.graphs import prefix_sum
from tests.views.gallery import run_of
from tileviz.analysis import breakdown
from tileviz.analysis.activity import BUSY
from tileviz.api import Watch
from tileviz.explore import advising
from tileviz.explore.lines import line_cycles
from tileviz.explore.roofline import roofline
from tileviz.machine import Processor
from tileviz.sim import ramps


def edits(design):
    return [advice for advice in tv.profile(design).advice if advice.is_edit]


@pytest.mark.parametrize(
    ("name", "words", "gain"),
    [
        ("one slow stage", "Spread 'w1' over 4 cores", 0.6),
        ("equal stages", "Spread 'w0', 'w1' and 'w2'", 0.4),
        ("single buffers", "Add 1 buffer", 0.3),
        ("wormhole odd group", "cores=9", 0.2),
        ("sparsecore latency", "cores=64", 0.5),
        ("ipu unbalanced", "Let the compiler map", 0.4),
    ],
)
def test_the_best_advice_removes_the_limit_and_keeps_the_values(name, words, gain, tmp_path):
    design = BOTTLENECKS[name][1]()
    best, inputs = edits(design)[0], dict(ramps(design))
    assert words in best.description and best.gain > gain
    before, after = tv.simulate(design, inputs), tv.simulate(best.design, inputs)
    assert after.cycles == best.cycles and best.gain == 1 - after.cycles / before.cycles
    tv.save(best.design, file := tmp_path / "best.tileviz.json")
    assert tv.simulate(tv.load(file), data=False).cycles == best.cycles
    assert best.warning == "".join(finding.message for finding in after.findings[:1])
    for tensor in design.tensors:
        np.testing.assert_array_equal(after[tensor.name], before[tensor.name])


def test_the_options_that_advice_spells_out_give_its_design():
    a, add = np.zeros((256, 256), np.int32), tv.examples.kernels.add
    for target in ("npu1", "wormhole", "coproc"):
        advice = edits(tv.compile(add, a, a, a, target=target, cores=2, depth=1))
        assert advice
        for each in advice:
            options = eval(f"dict({each.change.split('`')[1]})")
            assert tv.compile(add, a, a, a, target=target, **options) == each.design


def mapped(function):
    g = tv.Builder("npu1")
    g.output("c", g.map(function, g.input("a", 64 * 256, "int32", chunk=256)))
    return g.build()


def test_a_body_that_needs_its_whole_object_is_never_spread():
    def double(x, out):
        out[:] = x * 2

    assert "Spread" in edits(mapped(double))[0].description
    assert not edits(mapped(prefix_sum))


def test_a_cost_that_was_stated_for_one_size_is_not_taken_for_another():
    @tv.model(cycles=5000)
    def fixed(x, out):
        out[:] = x

    (what_if,) = tv.profile(mapped(fixed)).advice
    assert not what_if.is_edit and what_if.gain == pytest.approx(0.5, abs=0.05)


def test_trials_are_not_among_a_scripts_runs_and_a_long_run_gets_few(monkeypatch):
    monkeypatch.setattr(advising, "_EVENTS", 1)
    with Watch().applied() as watch:
        profile = tv.profile(chain(1, 1, depth=1))
        assert "3 changes simulated" in profile.effort and "too long to try" in profile.effort
    assert not watch.runs


def test_a_profile_prints_its_clock_its_limit_its_path_and_its_advice():
    profile = tv.profile(chain(3, 30, 3))
    heading, limit, *rest = str(profile).splitlines()
    assert f"{profile.run.cycles:,} cycles" in heading and profile.run.accuracy in heading
    assert limit.startswith("Limited by imbalance: 'w1'")
    assert rest[2].startswith("  by part:  'w1' ")
    assert rest[4].startswith("  [0] Spread 'w1' over 4 cores.")


@pytest.mark.parametrize(
    ("subject", "message"),
    [(lambda: run_of("unstarted_loop"), "deadlock"), (lambda: tv.Builder("npu1"), r"\.build\(\)")],
)
def test_what_has_no_time_has_no_profile(subject, message):
    with pytest.raises(tv.DesignError, match=message):
        tv.profile(subject())


def test_a_comparison_says_which_is_faster_and_why():
    pair = tv.compare(chain(1, 1, depth=1), chain(1, 1), names=("single", "double"))
    first, second = pair.first.run.cycles, pair.second.run.cycles
    assert pair.speedup == pytest.approx(first / second) and pair.speedup > 1.3
    assert str(pair).startswith(f"double is {pair.speedup:.2f}× as fast as single")
    figures = {figure.name: figure for figure in pair.figures}
    assert figures["limit on the chip"].first == "buffering" and figures["memory"].change[0] == "+"
    assert "the same time" in tv.compare(pair.first, pair.first).verdict
    with pytest.raises(tv.DesignError, match="two names"):
        tv.compare(pair.first, pair.second, names="ab")


@pytest.mark.parametrize("target", TARGETS)
def test_the_lines_account_for_all_busy_time(target):
    for run in runs_on(target)[:12]:
        lines, machine = line_cycles(run), run.machine
        has_lines = [
            isinstance(actor, Processor) and bool(at or not (machine.banking or machine.supersteps))
            for at, actor in enumerate(machine.actors)
        ]
        busy = breakdown(run)[has_lines, BUSY].sum()
        assert sum(line.busy for line in lines) == pytest.approx(busy, abs=len(lines))


def test_each_line_of_a_body_has_its_own_cycles():
    cheap, dear = stage(1, "cheap"), stage(9, "dear")

    def body(x, out):
        for _ in tv.range(5):
            cheap(x, out)
            dear(x, out)
        with tv.when(x[0] % 512 == 0):
            cheap(x[:100], out[:100])

    run = tv.simulate(mapped(body), {"a": np.arange(64 * 256)})
    busy = {line.source.text: line.busy for line in line_cycles(run)}
    assert busy["cheap(x, out)"] == 64 * 5 * 256 and busy["dear(x, out)"] == 9 * 64 * 5 * 256
    assert busy["cheap(x[:100], out[:100])"] == 32 * 100


@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "coproc", "ipu", "built"])
def test_a_matrix_product_does_two_operations_for_each_term_and_stays_under_its_roofs(target):
    a = np.zeros((64, 64), np.int32)
    if target == "built":
        design, terms = tv.examples.whole_array_gemm(256, 128, 256), 256 * 128 * 256
    else:
        design, terms = tv.compile(tv.examples.kernels.matmul, a, a, a, target=target), 64**3
    found = roofline(tv.simulate(design, data=False))
    assert found.operations == 2 * terms
    assert all(found.rate <= roof.rate for roof in found.compute)
    assert all(found.bytes / found.seconds <= roof.rate for roof in found.bandwidth)
    assert found.compute[0].rate <= found.compute[-1].rate and found.compute[-1].is_peak


def test_a_design_that_only_moves_data_has_no_arithmetic():
    found = roofline(tv.simulate(forwards(1, 10), data=False))
    assert (found.operations, found.bytes) == (0, 2 * 10 * 4096)
