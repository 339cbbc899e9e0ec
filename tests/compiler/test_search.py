"""The search's short cuts change none of its choices."""

import gc

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tileviz.compiler.graph.search import Space
from tileviz.examples import functions
from tileviz.targets import target_named


def zeros(*shape):
    return np.broadcast_to(np.zeros((), bfloat16), shape)


@pytest.mark.parametrize("target", ["npu1", "wormhole"])
def test_lower_bounds_leave_the_schedule_as_it_is(target, monkeypatch):
    arrays = zeros(200, 96), zeros(96, 320), zeros(320), zeros(320, 96)
    bounded = tv.compile(functions.mlp, *arrays, target=target).schedule
    monkeypatch.setattr(type(target_named(target).cost_model), "least_cycles", lambda *_: 0)
    assert tv.compile(functions.mlp, *arrays, target=target).schedule == bounded


def test_equal_operations_share_a_search_and_keep_their_own_tensors(monkeypatch):
    searched, starts = set(), Space.starts
    monkeypatch.setattr(Space, "starts", lambda space: searched.add(space) or starts(space))
    x, a, b = np.random.default_rng(0).integers(-8, 8, (3, 24, 24)).astype(np.float32)
    design = tv.compile(lambda x, a, b: (x @ a, x @ b), x, a, b, target="mesh")
    run = tv.simulate(design, {"x": x, "a": a, "b": b})
    np.testing.assert_array_equal([run["out0"], run["out1"]], [x @ a, x @ b])
    assert len(searched) == 1


def test_a_table_that_all_heads_share_is_read_once():
    design = tv.compile(functions.rope, zeros(20, 6144, 128), target="npu1")
    needed = sum(tensor.type.nbytes for tensor in design.tensors)
    assert tv.simulate(design, data=False).traffic("dram") < 1.02 * needed


def test_a_refusal_leaves_the_garbage_collector_running():
    with pytest.raises(tv.DesignError, match="cannot be scheduled"):
        tv.compile(lambda x: x + 1, zeros(4096, 4096), target="mesh", tile=4096)
    assert gc.isenabled()
