from collections import Counter

import numpy as np
import pytest

import tileviz as tv
from tests.strategies.kernels import random_kernel
from tileviz.ir.interpreter import evaluate
from tileviz.layout import DTYPES

CASES = 24


def evaluated(stage, arrays):
    program, types = stage.typed
    # Local buffers start with rubbish, which must never reach a tensor.
    local = {
        p.name: np.full(t.shape, 1, DTYPES[t.dtype])
        for p, t in zip(program.params, types, strict=True)
    }
    memory = local | {name: array.copy() for name, array in arrays.items()}
    evaluate(program, types, memory)
    return memory


def check_case(seed, target):
    """Returns the codes that it was refused with, if it was."""
    case = random_kernel(seed)
    try:
        design = tv.compile(
            case.kernel, *case.arrays.values(), target=target, tile=case.tile, cores=3
        )
    except tv.DesignError as refusal:
        return {finding.code for finding in refusal.findings}
    expected, run = case.expected(), tv.simulate(design, case.arrays)
    assert run.findings == (), case.source
    for title, result in (
        *((s.name, evaluated(s, case.arrays)) for s in tv.passes(design)),
        ("run", run),
    ):
        for name, values in expected.items():
            np.testing.assert_array_equal(
                result[name], values, f"{title}, seed {seed}\n{case.source}"
            )
    assert tv.simulate(design, case.arrays, data=False).cycles == run.cycles
    return set()


@pytest.mark.parametrize(
    ("target", "share"),
    [("mesh", 1), ("wormhole", 1), ("sparsecore", 1), ("npu1", 0.9), ("npu2", 0.9)],
)
def test_every_pass_and_the_design_keep_the_values(target, share):
    first = 1000 * len(target)
    refused = Counter(
        code
        for seed in range(first, first + CASES)
        for code in sorted(check_case(seed, target))[:1]
    )
    assert refused.total() <= (1 - share) * CASES, refused
