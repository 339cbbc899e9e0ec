import numpy as np
import pytest

import tileviz as tv
from tests.analysis.bottlenecks import BOTTLENECKS, chain, forwards, stage
from tests.analysis.runs import TARGETS, runs_on
from tests.strategies.graphs import prefix_sum
from tests.views.gallery import run_of
from tileviz.analysis import breakdown, critical_path, limit, over_time
from tileviz.explore.line_profile import line_cycles
from tileviz.explore.profiler import _change
from tileviz.explore.roofline import roofline
from tileviz.machine import Core
from tileviz.scripting import ScriptContext
from tileviz.sim import ramps
from tileviz.sim.fast_forward import PeriodicLog
from tileviz.trace import BUSY
from tileviz.views.gauges import RESOURCES, gauge


def edits(design):
    """Return the edits on offer, but for the vector unit, which helps nearly every body."""
    offered = tv.profile(design).advice
    return [each for each in offered if each.is_edit and "vectorize=" not in each.change]


@pytest.mark.parametrize(
    ("name", "words", "gain"),
    [
        ("one slow stage", "Spread 'w1' over 4 cores", 0.6),
        ("equal stages", "Spread 'w0', 'w1' and 'w2'", 0.4),
        ("single buffers", "Add 1 buffer", 0.3),
        ("wormhole odd group", "cores=36", 0.4),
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


def mapped(function, dtype="int32"):
    g = tv.Builder("npu1")
    g.output("c", g.map(function, g.input("a", 64 * 256, dtype, chunk=256)))
    return g.build()


def test_a_body_that_needs_its_whole_object_is_never_spread():
    def double(x, out):
        out[:] = x * 2

    assert "Spread" in edits(mapped(double))[0].description
    assert not edits(mapped(prefix_sum))


@pytest.mark.parametrize("dtype", ["int32", "int16", "float32", "bfloat16"])
def test_a_body_that_needs_its_whole_object_only_for_some_values_is_never_spread(dtype):
    def negative(x, out):
        out[:] = np.where(x < 0, x.min(), x)

    def large(x, out):
        out[:] = np.where(x > (1000 if "float" in dtype else 20_000), x.max(), x)

    assert not edits(mapped(negative, dtype)) and not edits(mapped(large, dtype))


def test_no_advice_rests_on_the_inputs_that_were_tried():
    def fill_in(x, out):
        out[:] = np.where(x == 123_456_789, x.min(), x)

    def by_length(x, out):
        out[:] = np.where(x == 123_456_789, len(x), x)

    def by_sorting(x, out):
        out[:] = np.where(x == 123_456_789, np.sort(x), x)

    modelled = tv.model(cycles=lambda x, out: 30 * x[0])
    for body in (fill_in, by_length, *map(modelled, (fill_in, by_length, by_sorting))):
        assert not edits(mapped(body))


def test_advice_for_a_body_that_works_on_rows_keeps_its_rows_whole():
    def mirror(x, out):
        out[:] = x[:, ::-1] * 3

    def built(chunk):
        g = tv.Builder()
        g.output("c", g.map(mirror, g.input("a", a.shape, chunk=chunk)))
        return g.build()

    a = np.arange(48 * 64).reshape(48, 64)
    advice = [each for rows in (1, 6, 24) for each in edits(built((rows, 64)))]
    assert {each.description.split()[0] for each in advice} == {"Spread", "Use"}
    for each in advice:
        designs = [each.design]
        if "chunk=" in each.change:
            designs.append(eval(f"built({each.change.split('`')[1]})", {"built": built}))
        for design in designs:
            np.testing.assert_array_equal(tv.simulate(design, {"a": a})["c"], a[:, ::-1] * 3)


def test_objects_are_not_resized_where_that_would_reorder_the_output():
    g = tv.Builder()
    left, right = g.split(g.input("a", 4096, chunk=8), 2)
    g.output("c", g.join([right, left]))
    assert not any("objects" in each.description for each in edits(g.build()))


def test_too_few_tiles_for_the_cores_are_cut_smaller_and_dealt_to_more():
    a = np.zeros((128, 128), np.float32)
    best = edits(tv.compile(tv.examples.kernels.matmul, a, a, a, target="npu1", vectorize=False))[0]
    assert "tile=(16, 16) and cores=8" in best.description and best.gain > 0.4


def test_a_later_run_on_a_device_has_its_own_lines_and_its_advice_a_true_gain():
    once, each = stage(400, "once"), stage(20, "each")

    def body(x, out, spare):
        once(spare, spare)
        for _ in tv.forever():
            each(x.acquire(), out.acquire())
            x.release()
            out.release()

    g = tv.Builder("npu1")
    x, out = g.input("a", 16 * 256, chunk=256), g.fifo(256)
    g.worker(body, x.reader(), out.writer(), g.buffer(256, initial=np.zeros(256)))
    g.output("c", out, shape=16 * 256)
    device = tv.Device(g.build(), data=False)
    first, second = device.run(), device.run()
    assert second.cycles < first.cycles / 2
    busy = {line.source.text: line.busy for line in line_cycles(second)}
    assert "once(spare, spare)" not in busy
    assert busy["each(x.acquire(), out.acquire())"] == 16 * 20 * 256
    assert roofline(second).operations == 16 * 256 == roofline(first).operations - 256
    profile = tv.profile(second)
    assert f"the design takes {first.cycles:,} cycles" in profile.effort and profile.advice
    assert all(each.gain == 1 - each.cycles / first.cycles for each in profile.advice)


def test_a_run_that_leaps_is_analysed_like_one_that_takes_every_step():
    design = chain(1, 2, objects=800)
    leapt, whole = tv.simulate(design, data=False), tv.simulate(design, dict(ramps(design)))
    assert any(isinstance(stream.times, PeriodicLog) for stream in leapt.log.streams)
    np.testing.assert_equal(tuple(critical_path(leapt)), tuple(critical_path(whole)))
    assert limit(leapt) == limit(whole) and roofline(leapt) == roofline(whole)
    for name in ("starved", *RESOURCES):
        shares = (gauge(run, name).over_time(50, 0, run.cycles) for run in (leapt, whole))
        np.testing.assert_allclose(*shares, atol=1e-9)


def test_a_run_of_no_cycles_has_no_path_and_no_ratio():
    empty = tv.profile(tv.Builder("npu1").build())
    assert str(empty).splitlines() == [empty.heading, str(empty.limit)]
    assert not over_time(empty.run, 1, 0, 1)[:, BUSY].any()
    pair = tv.compare(chain(1), empty, names=("some", "none"))
    assert pair.verdict == "none takes no time on the chip, unlike some."


@pytest.mark.parametrize(
    ("second", "words"),
    [(10_003, "+0.03%"), (30, "-99.7%"), (0, "-100%"), (5000, "-50%"), (10**6, "+9,900%")],
)
def test_a_change_is_never_rounded_to_nothing_or_to_everything(second, words):
    assert _change(10_000, second) == words


def test_a_cost_that_was_stated_for_one_size_is_not_taken_for_another():
    @tv.model(cycles=5000)
    def fixed(x, out):
        out[:] = x

    (what_if,) = tv.profile(mapped(fixed)).advice
    assert not what_if.is_edit and what_if.gain == pytest.approx(0.5, abs=0.05)


def test_trials_are_not_among_a_scripts_runs_and_a_long_run_gets_few(monkeypatch):
    monkeypatch.setattr("tileviz.explore.advice._EVENTS", 1)
    with ScriptContext().applied() as context:
        profile = tv.profile(chain(1, 1, depth=1))
        assert "3 changes simulated" in profile.effort and "too long to try" in profile.effort
    assert not context.runs


def test_a_profile_prints_its_clock_its_limit_its_path_and_its_advice():
    profile = tv.profile(chain(3, 30, 3))
    heading, verdict, *rest = str(profile).splitlines()
    assert f"{profile.run.cycles:,} cycles" in heading and profile.run.accuracy in heading
    assert verdict.startswith("Limited by imbalance: 'w1'")
    assert rest[2].startswith("  by part:  'w1' ")
    assert "to and from DRAM, 1× the compulsory minimum. The energy is an estimated" in rest[3]
    assert rest[5].startswith("  [0] Spread 'w1' over 4 cores.")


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
        # A host that only starts its cores and waits for them runs none of the user's lines.
        only_starts = machine.lockstep or any(core.paths for core in machine.processors.values())
        has_lines = [
            isinstance(actor, Core) and bool(at or not only_starts)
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
        design = tv.compile(tv.examples.kernels.matmul, a, a, a, target=target, vectorize=False)
        terms = 64**3
    found = roofline(tv.simulate(design, data=False))
    assert found.operations == 2 * terms
    assert all(found.rate <= roof.rate for roof in found.compute)
    assert all(found.bytes / found.seconds <= roof.rate for roof in found.bandwidth)
    assert found.compute[0].rate <= found.compute[-1].rate and found.compute[-1].is_peak


def test_a_design_that_only_moves_data_has_no_arithmetic():
    found = roofline(tv.simulate(forwards(1, 10), data=False))
    assert (found.operations, found.bytes) == (0, 2 * 10 * 4096)
