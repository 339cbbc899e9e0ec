import numpy as np
import pytest

import tileviz as tv
from tests.analysis.runs import TARGETS, runs_on
from tileviz.analysis import breakdown, occupancy, over_time
from tileviz.machine import CommandQueue, TileChannel
from tileviz.targets.ipu.supersteps import supersteps_of
from tileviz.targets.wormhole import BANKS, WORMHOLE
from tileviz.trace import BUSY, PHASES, STATE_OF_PHASE, STATES
from tileviz.trace.intervals import Intervals, overlap


@pytest.mark.parametrize("target", TARGETS)
def test_the_timeline_covers_every_track_exactly_once(target):
    for run in runs_on(target):
        track, _, start, end, *_ = run.trace.timeline
        is_first = np.diff(track, prepend=-1) != 0
        assert track[is_first].tolist() == list(range(len(run.machine.actors)))
        assert (start < end).all() and (start == np.where(is_first, 0, np.roll(end, 1))).all()
        assert (end[np.roll(is_first, -1)] == run.cycles).all()


@pytest.mark.parametrize("target", TARGETS)
def test_the_breakdown_and_the_shares_over_time_agree_with_the_timeline(target):
    for run in runs_on(target):
        track, phase, start, end, *_ = run.trace.timeline
        edges = np.linspace(0, run.cycles, 8)
        inside = np.diff(edges.clip(start[:, None], end[:, None]))
        cycles = np.zeros((len(run.machine.actors), len(STATES), 7))
        np.add.at(cycles, (track, STATE_OF_PHASE[phase]), inside)
        np.testing.assert_array_equal(breakdown(run), cycles.sum(axis=2).round())
        np.testing.assert_allclose(over_time(run, 7) * run.cycles / 7, cycles, atol=1e-5)


def work_of(run, at):
    """An actor's busy cycles from what it did, not from its waits. None if that is unknown."""
    machine, streams = run.machine, run.log.streams
    actor, done = machine.actors[at], run.trace.instructions
    if (steps := supersteps_of(machine)) and at:
        tile, sets = steps.tiles[at - 1], steps.sets
        return sum(s.cycles[tile] + s.fetch.cycles[tile] + s.delivery.cycles[tile] for s in sets)
    if isinstance(actor, CommandQueue):
        mine, pops = done.track == at, done.phase == PHASES.index("pop")
        return (done.end - done.start)[mine & ~pops].sum() + (
            mine & pops
        ).sum() * actor.costs.release
    if (
        isinstance(actor, TileChannel)
        and actor.sends
        and streams[actor.stream].times[-1] <= run.cycles
    ):
        return streams[actor.stream].sent // machine.streams[actor.stream].bandwidth
    return None


@pytest.mark.parametrize("target", ["graphs", "npu1", "coproc", "ipu"])
def test_what_the_waits_leave_is_the_work_that_was_done(target):
    checked = 0
    for run in runs_on(target):
        for at, busy in enumerate(breakdown(run)[:, BUSY]):
            if (work := work_of(run, at)) is not None:
                checked += 1
                assert busy == work, run.machine.actors[at].name
    assert checked > 30


@pytest.mark.parametrize("target", ["wormhole", "sparsecore"])
def test_a_cores_busy_time_does_not_depend_on_how_long_it_waits(target):
    """A core is also busy while its own copies are under way, which contention can prolong."""

    def working(run):
        trace, cycles = run.trace, breakdown(run)[:, BUSY]
        track, phase, start, end, dependency, _ = trace.spans
        copying = (STATE_OF_PHASE[phase] == BUSY) & (dependency >= 0)
        assert all(trace.dependencies[at].releaser is None for at in set(dependency[copying]))
        return cycles - np.bincount(track[copying], (end - start)[copying], len(cycles))

    differences = 0
    for run in runs_on(target):
        deeper = run.design
        for fifo in deeper.fifos:
            deeper = tv.edits.update(deeper, fifo.name, depth=fifo.depth + 2)
        if (other := tv.simulate(deeper, run.inputs, data=False)).ok:
            differences += other.cycles != run.cycles
            assert (working(other) == working(run)).all()
    assert differences


@pytest.mark.parametrize("target", ["graphs", "wormhole"])
def test_the_traces_occupancy_is_the_logs_at_every_cycle(target):
    for run in runs_on(target)[:12]:
        for cycle in np.linspace(0, run.cycles - 1, 9, dtype=int).tolist():
            levels = run.trace.occupancy.objects.totals(len(run.machine.pools), cycle, cycle + 1)
            assert levels.tolist() == occupancy(run, cycle)


def test_occupancy_goes_on_from_where_the_last_run_left_off():
    device = tv.Device(tv.examples.running_total(), data=False)
    run = [device.run() for _ in range(3)][-1]
    for cycle in (0, run.cycles // 2, run.cycles - 1):
        levels = run.trace.occupancy.objects.totals(len(run.machine.pools), cycle, cycle + 1)
        assert levels.tolist() == occupancy(run, cycle)


@pytest.mark.parametrize("target", ["npu1", "wormhole", "sparsecore", "coproc"])
def test_an_add_moves_each_tensor_through_dram_once(target):
    a = np.zeros((256, 256), np.float32)
    run = tv.simulate(
        tv.compile(tv.examples.kernels.add, a, a, a, target=target, vectorize=False), data=False
    )
    assert run.traffic("dram") == 3 * a.nbytes


def test_a_noc_link_carries_the_pages_whose_routes_cross_it():
    a = np.zeros((32, 32 * len(BANKS)), np.float32)
    design = tv.compile(tv.examples.kernels.add, a, a, a, target="wormhole", cores=1)
    run = tv.simulate(design, data=False)
    route, core = WORMHOLE.noc.hops, WORMHOLE.cores[0]
    page, found = a.nbytes / len(BANKS), run.trace.traffic
    expected = {}
    for bank in BANKS:
        for hops, pages in ((route(bank, core, 0), 2), (route(core, bank, 1), 1)):
            for hop in hops:
                expected[hop] = expected.get(hop, 0) + pages * page
    carried = dict(zip(found.carriers, found.shares(0, run.cycles) * run.cycles, strict=True))
    links = {c.hops[0]: held * c.bandwidth for c, held in carried.items() if c.hops and held}
    assert links == pytest.approx(expected)
    banks = {c.tile: held * c.bandwidth for c, held in carried.items() if c.kind == "dram"}
    assert banks == pytest.approx(dict.fromkeys(BANKS, 3 * page))


def test_no_carrier_is_over_full_and_queueing_loses_none_of_its_traffic():
    run = runs_on("graphs")[0]
    found = run.trace.traffic
    shares = found.over_time(2000, 0, run.cycles)
    assert shares.max() == pytest.approx(1)
    assert shares.mean(axis=1) == pytest.approx(found.shares(0, run.cycles), abs=0.01)


def test_interval_arithmetic_agrees_with_counting_cycles():
    chance = np.random.default_rng(0)
    starts, ends = np.sort(chance.choice(200, 40, replace=False)).reshape(-1, 2).T
    covered = np.zeros(200, int)
    for start, end in zip(starts, ends, strict=True):
        covered[start:end] = 1
    first, last = np.sort(chance.integers(0, 200, (2, 50)), axis=0)
    assert overlap(starts, ends, first, last).tolist() == [
        covered[a:b].sum() for a, b in zip(first, last, strict=True)
    ]
    binned = Intervals.of(1, starts, ends, 3).binned(2, 10, 50, 150)
    assert binned[1] == pytest.approx(3 * covered[50:150].reshape(10, -1).mean(axis=1))
    assert not binned[0].any()


def test_intervals_give_the_same_in_batches_as_all_at_once(monkeypatch):
    chance = np.random.default_rng(0)
    starts, ends = np.sort(chance.integers(0, 200, (2, 100)), axis=0)
    some = Intervals(chance.integers(0, 3, 100), starts, ends, chance.random(100))
    totals, binned = some.totals(3, 20, 180), some.binned(3, 9, 20, 180)
    monkeypatch.setattr("tileviz.trace.intervals._BATCH", 7)
    assert some.totals(3, 20, 180) == pytest.approx(totals)
    assert some.binned(3, 9, 20, 180) == pytest.approx(binned)
