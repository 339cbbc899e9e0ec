"""Every run ends, and the next one starts where it left off."""

import numpy as np
import pytest

import tileviz as tv


def copy(x, out):
    out[:] = x


def beside(add_something, size=16):
    """A copy, with something else on the chip. With a larger `size` the copy hangs."""
    g = tv.Builder()
    g.output("c", g.map(copy, g.input("a", 16)), size)
    add_something(g)
    return tv.simulate(g.build(), {"a": range(16)})


def spinner(g):
    def count(total):
        total[0] += 1

    g.worker(count, g.buffer(1, initial=0))


def endless_pair(g):
    def discard(x):
        x.acquire()
        x.release()

    g.worker(discard, g.map(tv.kernels.zero, shape=4).reader())


def self_feeder(g):
    def turn(x, out):
        x.acquire()
        x.release()
        out.acquire()
        out.release()

    loop = g.fifo(1, initial=[0])
    g.worker(turn, loop.reader(), loop.writer())


def poller(g):
    g.worker(lambda flag: flag.wait(0), g.barrier())


def test_a_loop_that_never_synchronises_is_parked():
    assert beside(spinner).findings == ()


@pytest.mark.parametrize("endless", [endless_pair, self_feeder, poller])
def test_endless_activity_neither_spoils_a_run_nor_hides_a_hang(endless):
    run = beside(endless)
    assert [(finding.code, finding.severity) for finding in run.findings] == [("limit", "warning")]
    assert run["c"].tolist() == list(range(16))
    assert [finding.code for finding in beside(endless, size=32).findings] == ["deadlock"]


def test_a_run_that_is_too_long_stops(monkeypatch):
    monkeypatch.setattr(tv.limits, "EVENTS", 10_000)
    design = tv.examples.pipeline()
    run = tv.simulate(design, dict(tv.sim.ramps(design)))
    assert [(finding.code, finding.severity) for finding in run.findings] == [("limit", "error")]


def test_a_billion_scalar_steps_are_refused_but_can_be_timed():
    def grind(x, out):
        out[:] = x
        for _ in tv.range(10**9):
            out[0] = out[0] * 3 + 1

    g = tv.Builder()
    g.output("c", g.map(grind, g.input("a", 4, chunk=4)))
    assert tv.simulate(g.build(), {"a": range(4)}).findings[0].code == "limit"
    assert tv.simulate(g.build(), data=False).cycles > 16 * 10**9


def test_tensors_too_large_for_memory_are_refused_but_can_be_timed():
    g = tv.Builder()
    g.output("c", g.forward(g.input("a", 2**29, chunk=2**16)))
    assert tv.simulate(g.build(), {}).findings[0].code == "limit"
    assert tv.simulate(g.build(), data=False).cycles > 2**29


def test_a_run_can_be_abandoned_between_slices():
    device, a = tv.Device(tv.examples.pipeline(4, 1000)), np.arange(16_000)
    slices = device.slices({"a": a})
    assert next(slices) < next(slices)
    slices.close()
    np.testing.assert_array_equal(device.run({"a": a})["c"], a + 4)


@pytest.mark.parametrize(
    "design", [tv.examples.split_join(), tv.examples.whole_array_gemm(256, 128, 384)]
)
def test_later_runs_of_a_sound_design_are_like_the_first(design):
    device, inputs = tv.Device(design), dict(tv.sim.ramps(design))
    first, *later = (device.run(inputs) for _ in range(3))
    for run in later:
        assert not run.findings
        assert abs(run.cycles - first.cycles) < 0.02 * first.cycles
        np.testing.assert_array_equal(run[design.tensors[-1].name], first[design.tensors[-1].name])


def test_a_feedback_loop_carries_its_total_into_the_next_run():
    device, ones = tv.Device(tv.examples.running_total()), {"a": np.ones((8, 64))}
    device.run(ones)
    for total in (16, 24):
        run = device.run(ones)
        assert run["c"][-1, 0] == total
        assert [finding.code for finding in run.findings] == ["undefined"]
        assert "previous" in run.findings[0].nodes


def test_a_drain_of_a_billion_objects_is_refused_before_it_starts():
    run = tv.simulate(tv.examples.pipeline(2, 10**9), data=False)
    assert [finding.code for finding in run.findings] == ["limit"]
    assert run.trace is None
