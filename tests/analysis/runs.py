"""Seeded runs that ended well, on every kind of target."""

import contextlib
import functools
import random

import numpy as np

import tileviz as tv
from tests.strategies.graphs import random_case
from tests.strategies.kernels import random_kernel
from tileviz.examples import ipu, queues
from tileviz.targets import target_named

TARGETS = ["graphs", "npu1", "wormhole", "sparsecore", "coproc", "ipu"]
_CASES = {"graphs": 80}


def _compiled(target, seed):
    case, chance = random_kernel(seed), random.Random(seed)
    options = {"tile": case.tile, "cores": chance.randint(1, 6), "depth": chance.randint(1, 3)}
    options = {name: options[name] for name in options if name in target_named(target).options}
    return tv.compile(
        case.kernel, *case.arrays.values(), target=target, vectorize=False, **options
    ), case.arrays


def _written_for(target):
    if target == "coproc":
        return [queues.taking_turns(5), *(queues.queued_matmul(64, 16, ways) for ways in (1, 2))]
    if target == "ipu":
        return [ipu.unbalanced(96, 8), ipu.tree_reduction()]
    return [tv.examples.whole_array_gemm(256, 128, 256)] if target == "graphs" else []


@functools.cache
def runs_on(target):
    """ "graphs" are random graphs on the NPUs. The others are random kernels, and some examples."""
    runs = [tv.simulate(design, data=False) for design in _written_for(target)]
    for seed in range(count := _CASES.get(target, 16)):
        with contextlib.suppress(tv.DesignError):
            design, inputs = (
                random_case(seed)[:2] if target == "graphs" else _compiled(target, seed)
            )
            runs.append(tv.simulate(design, inputs, data=False))
    runs = [run for run in runs if run.ok]
    assert len(runs) >= 0.75 * count
    return runs


def times(log, origin=0):
    return np.array(list(log), np.int64) - origin
