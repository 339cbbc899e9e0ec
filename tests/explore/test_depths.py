import itertools

import numpy as np
import pytest

import tileviz as tv
from tileviz.explore import smallest_depths
from tileviz.explore.sweep_points import memory_of


def copy(x, out):
    out[:] = x


def bursty(depth, burst=4):
    """The first worker pauses and then sends a burst; the second takes objects at an even pace."""

    def sender(x, out):
        tv.kernels.copy.taking(burst * 2000)(x.acquire(), out.acquire())
        x.release(), out.release()
        for _ in tv.range(burst - 1):
            out.acquire()[:] = x.acquire()
            x.release(), out.release()

    g = tv.Builder()
    a = g.input("a", 4 * 160, "int32", chunk=4)
    between = g.fifo(4, "int32", name="between", depth=depth)
    g.worker(sender, a.reader(), between.writer())
    g.output("c", g.map(tv.kernels.copy.taking(2000), between))
    return g.build()


@pytest.mark.parametrize("start", [1, 12])
def test_it_finds_the_depth_that_trying_each_finds_from_above_and_below(start):
    cycles = {d: tv.simulate(bursty(d), data=False).cycles for d in range(1, 9)}
    least = next(d for d in cycles if cycles[d] <= 1.01 * min(cycles.values()))
    found = smallest_depths(bursty(start))
    assert found.design.by_name["between"].depth == least > 2
    assert f"Give 'between' {least} buffers, not {start}." in repr(found)
    a = np.arange(640, dtype="int32")
    run = tv.simulate(found.design, {"a": a})
    assert (run["c"] == a).all()
    assert run.cycles == found.run.cycles <= 1.01 * found.full_speed


def test_a_wider_tolerance_trades_time_for_memory():
    tight, loose = (smallest_depths(bursty(2), tolerance=t).run for t in (0.01, 0.5))
    assert memory_of(loose.machine) < memory_of(tight.machine)
    assert tight.cycles < loose.cycles <= 1.5 * tight.cycles


def test_a_hang_for_want_of_buffers_is_cured():
    def threes(x, out):
        out.acquire()[:] = x.acquire(3)[2]
        x.release(3), out.release()

    g = tv.Builder()
    between, out = g.fifo(4, "int32", name="between", depth=2), g.fifo(4, "int32")
    g.map(copy, g.input("a", 24, "int32", chunk=4), into=between)
    g.worker(threes, between.reader(), out.writer())
    g.output("c", out, 8)
    found = smallest_depths(g.build())
    assert (found.before.ok, found.run.ok) == (False, True)
    assert found.design.by_name["between"].depth == 3


def test_the_gemm_keeps_its_cores_alike_and_gains_no_pins():
    design = tv.examples.whole_array_gemm(256, 128, 256, m=32, k=32)
    found = smallest_depths(design, most=4)
    assert found.design.workers == design.workers
    assert {len(change.nodes) for change in found.changes} <= {4, 16}
    assert found.run.cycles <= 1.01 * found.full_speed <= 1.01 * found.before.cycles
    assert smallest_depths(found.design, most=4).run.cycles <= 1.01 * found.full_speed


def test_single_buffers_on_wormhole_are_doubled():
    a = np.ones((256, 256), "float32")
    design = tv.compile(
        tv.examples.kernels.matmul, a, a, a, target="wormhole", cores=4, depth=1, vectorize=False
    )
    found = smallest_depths(design)
    assert sorted(itertools.chain(*(c.fifos for c in found.changes))) == ["a_in", "b_in"]
    assert found.run.cycles < found.before.cycles


def test_a_design_that_no_depth_mends_is_refused_with_its_own_fault():
    design = tv.edits.update(tv.examples.split_join(), "w0", stack=2**20)
    with pytest.raises(tv.DesignError, match=r"(?s)No depths up to 16.*\[memory\]"):
        smallest_depths(design)


def test_a_design_with_no_fifos_has_no_depths():
    with pytest.raises(tv.DesignError, match="has no fifos"):
        smallest_depths(tv.examples.taking_turns(3))
