import numpy as np
import pytest

import tileviz as tv
from tests.strategies.graphs import random_case
from tileviz.analysis import breakdown, occupancy
from tileviz.analysis.step_functions import (
    DOINGS,
    NO_WORK,
    pool_counts,
    states_over_time,
    work_over_time,
)
from tileviz.examples.ipu import unbalanced
from tileviz.examples.queues import queued_matmul
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.sim import Probes, complete, rerun
from tileviz.trace import STATES

SQUARE = np.zeros((64, 64), "float32")


def runs():
    yield from (tv.simulate(random_case(seed).design, data=False) for seed in range(40))
    for target in ("wormhole", "sparsecore"):
        design = tv.compile(
            tv.examples.kernels.matmul, SQUARE, SQUARE, SQUARE, target=target, vectorize=False
        )
        yield tv.simulate(design, data=False)
    yield from (tv.simulate(each(), data=False) for each in (queued_matmul, unbalanced))
    device = tv.Device(tv.examples.running_total(), data=False)
    device.run()
    yield device.run()


@pytest.fixture(scope="module")
def traced_runs():
    return [run for run in runs() if run.trace]


def test_the_states_add_up_to_the_breakdown(traced_runs):
    for run in traced_runs:
        for track, cycles in zip(states_over_time(run.trace), breakdown(run), strict=True):
            lengths = np.diff([*track.times, run.trace.end])
            assert np.bincount(track.values, lengths, len(STATES)).tolist() == cycles.tolist()


def test_objects_pass_their_stages_in_order_and_fit_their_pool(traced_runs):
    for run in traced_runs:
        counts = pool_counts(run, states_over_time(run.trace))
        for cycle in np.linspace(0, run.trace.end, 25).astype(int).tolist():
            levels = occupancy(run, cycle)
            for at, tracks in counts.items():
                begun, filled, taken, freed = (track.at(cycle) for track in tracks)
                assert freed + run.machine.pools[at].depth >= begun >= filled >= taken >= freed
                assert filled - freed == levels[at]


def test_a_buffer_is_not_begun_while_its_dma_waits_for_data():
    run = tv.simulate(tv.examples.split_join(), data=False)
    pool = [pool.node for pool in run.machine.pools].index("split_out0")
    begun, filled, *_ = pool_counts(run, states_over_time(run.trace))[pool]
    bandwidth = run.machine.streams[0].bandwidth
    assert filled.times[1] - begun.times[1] == run.machine.pools[pool].type.nbytes // bandwidth


def test_a_hung_worker_is_still_starved_at_its_acquire_on_the_last_cycle():
    design = tv.edits.update(
        tv.examples.split_join(), "c", type=tv.layout.ArrayType((72,), "int32")
    )
    run = tv.simulate(design, data=False)
    visited = complete(rerun(run, Probes(visits=True)))
    core, end = run.machine.core_of("w0"), run.trace.end
    position = work_over_time(visited)[core].at(end) // len(DOINGS)
    assert position == run.log.blocked[core].statement
    assert STATES[states_over_time(run.trace)[core].at(end)] == "starved"


def test_a_quick_tile_stands_at_the_sync_while_a_slow_one_computes():
    run = tv.simulate(unbalanced(), data=False)
    written = list(statements(run.machine.host.program.body))
    host, quick, *_, slow = (track.at(run.cycles // 2) for track in work_over_time(run))
    assert host == NO_WORK and isinstance(written[quick // len(DOINGS)], n.Sync)
    assert DOINGS[slow % len(DOINGS)] == "compute"
