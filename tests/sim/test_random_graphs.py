import numpy as np

import tileviz as tv
from tests.strategies.graphs import random_case
from tileviz.analysis import breakdown

CASES = 200


def test_every_run_that_completes_equals_numpy():
    completed = 0
    for seed in range(CASES):
        design, inputs, expected = random_case(seed)
        run, timing = tv.simulate(design, inputs), tv.simulate(design, data=False)
        assert timing.findings == run.findings, seed
        if run.ok:
            completed += 1
            for name, values in expected.items():
                np.testing.assert_array_equal(run[name], values, f"seed {seed}", strict=True)
                assert run.defined(name).all(), seed
            assert timing.cycles == run.cycles, seed
            assert (breakdown(run) >= 0).all(), seed
    assert completed >= 0.8 * CASES
