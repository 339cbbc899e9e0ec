"""A run of several launches is timed, counted, profiled and explained truly."""

import json

import numpy as np
import pytest

import tileviz as tv
from tests.design.launches import W, X, by_hand, compiled, compiled_run, hanging, layer
from tests.sim.test_fast_forward import assert_same, both_ways, has_skipped
from tileviz.analysis import breakdown, limit
from tileviz.trace import IDLE

TARGETS = ["mesh", "npu1"]


@pytest.mark.parametrize("target", TARGETS)
def test_every_way_to_run_agrees(target):
    run, device = compiled_run(target), tv.Device(compiled(target))
    _, second = (device.run({"x": X * scale, "w": W}) for scale in (2, 1))
    np.testing.assert_allclose(second["out"], layer(X, W), rtol=1e-5)
    assert second.cycles == run.cycles == tv.simulate(run.design, data=False).cycles


def test_fast_forwarding_equals_stepping(monkeypatch):
    for skipping, stepping in both_ways(by_hand(16 * 600), monkeypatch, runs=2):
        assert has_skipped(skipping) and skipping.trace.launches == stepping.trace.launches
        assert_same(skipping, stepping)


@pytest.mark.parametrize("target", TARGETS)
def test_the_launches_divide_the_time(target):
    run = compiled_run(target)
    shares, states = tv.profile(run).launches, breakdown(run)
    assert tuple(shares) == run.design.launches and sum(shares.values()) == pytest.approx(1)
    assert (states.sum(axis=1) == run.cycles).all() and (states >= 0).all()
    for launch in run.trace.launches:
        assert (states[launch.tracks, IDLE] >= run.cycles - (launch.end - launch.ready)).all()


def test_the_limit_is_the_launches_or_that_of_the_longest():
    assert limit(compiled_run("npu1")).of_cycles.kind == "launches"
    assert "the longest launch" in limit(compiled_run("mesh")).reason


def test_only_a_constant_is_compulsory_among_scratch_tensors():
    run = tv.simulate(by_hand(), data=False)
    assert run.traffic().compulsory == {"a": 256, "c": 256, "middle": 0, "weights": 256}
    assert run.traffic("dram", "middle") == 512 and run.operations == 128


@pytest.mark.parametrize("target", TARGETS)
def test_provenance_passes_through_scratch_tensors_and_padding(target):
    found = tv.provenance(compiled_run(target), "out", (20, 5))
    assert found.complete and found.inputs.keys() == {"x", "w"} and "the constant" in repr(found)
    assert found.inputs["x"].tolist() == list(range(4 * 20))
    assert found.inputs["w"].tolist() == list(range(5, W.size, 18))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T[::-1].reshape(4, 6),
        lambda x: np.concatenate([x[2:], x[:2] + 1]),
        lambda x: x.cumsum(1),
        lambda x: (x.reshape(2, 2, 6)[..., :3] @ x.reshape(2, 6, 2)[:, :3]).reshape(4, 2),
    ],
)
def test_provenance_finds_the_inputs_that_change_a_result(function):
    x = np.arange(1, 25, dtype=np.int32).reshape(4, 6)

    def body(x, out):
        out[:] = function(x)

    g = tv.Builder()
    g.output("c", g.map(body, g.input("a", x.shape, chunk=x.shape), shape=function(x).shape))
    changes = [function(x + step.reshape(x.shape)) != function(x) for step in np.eye(24, dtype=int)]
    found = tv.provenance(tv.simulate(g.build(), data=False), "c", 7)
    assert found.inputs["a"].tolist() == [at for at, each in enumerate(changes) if each.flat[7]]


def test_a_hang_in_a_later_launch_names_only_its_parts():
    run = tv.simulate(hanging(), data=False)
    (finding,) = (each for each in run.findings if each.code == "deadlock")
    assert "weights_in" in finding.nodes and "doubler" not in str(finding)
    assert run.trace.launches[0].end < run.trace.end


def test_advice_offers_the_vector_unit():
    def body(x, out):
        out[:] = x * 3 + 1

    def built(**options):
        g = tv.Builder()
        g.output("c", g.map(body, g.input("a", 4096, "int16", chunk=1024), **options))
        return g.build()

    best = tv.profile(built()).advice[0]
    assert "vectorize=True" in best.instruction and best.design == built(vectorize=True)


def test_the_advice_for_a_function_can_be_followed():
    design = compiled("mesh")
    advice = tv.profile(compiled_run("mesh")).advice
    assert any("no options" in each.change for each in advice)
    for each in advice:
        options = eval(f"dict({''.join(each.change.split('`')[1:2])})", {"design": design})
        again = tv.compile(layer, X, W, target="mesh", **options)
        assert tv.simulate(again, data=False).cycles == each.cycles


def test_perfetto_gets_the_launches(tmp_path):
    tv.save_trace(run := compiled_run("mesh"), tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    launches = [each for each in events if each.get("cat") == "launch"]
    assert tuple(each["name"] for each in launches) == run.design.launches
    assert sum(each["args"]["cycles"] for each in launches) == run.cycles
