"""Every step from a function to its design holds a Program that gives what NumPy gives."""

import re

import numpy as np
import pytest

import tileviz as tv
from tests.compiler.test_functions import CHIPS
from tests.strategies.functions import random_function
from tileviz.examples.functions import attention
from tileviz.ir.interpreter import evaluate
from tileviz.layout import DTYPES

Q = np.random.default_rng(0).standard_normal((50, 16), np.float32)


def assert_stages_give(design, arguments, expected, note=""):
    constants = {
        tensor.name: np.frombuffer(tensor.initial, DTYPES[tensor.type.dtype])
        for tensor in design.tensors
        if tensor.initial
    }
    for stage in tv.passes(design):
        program, types = stage.typed
        # Nothing may rely on what a buffer or a result holds at the start.
        arrays = {
            param.name: np.full(type.shape, 77).astype(DTYPES[type.dtype])
            for param, type in zip(program.params, types, strict=True)
        }
        for name in arrays.keys() & {*arguments, *constants}:
            arrays[name][...] = (constants | arguments)[name].reshape(arrays[name].shape)
        evaluate(program, types, arrays)
        for name, values in expected.items():
            tolerance = 1e-4 * max(float(np.abs(values).max()), 1)
            actual, message = arrays[name].reshape(np.shape(values)), f"{stage}\n{note}"
            np.testing.assert_allclose(actual, values, 1e-4, tolerance, err_msg=message)


@pytest.mark.parametrize("seed", range(300, 312))
def test_every_stage_of_a_random_function_equals_numpy(seed):
    case = random_function(seed)
    design = tv.compile(case.function, **case.arguments, target=CHIPS[seed % 2])
    expected = {f"out{at}": each for at, each in enumerate(case.function(**case.arguments))}
    assert_stages_give(design, case.arguments, expected, case.source)


@pytest.fixture(scope="module")
def fused():
    wishes = dict.fromkeys(["scores", "softmax"], True)
    options = {"tile": {"i": 8, "k": 16}, "cores": {"i": 4}, "fuse": wishes, "multicast": True}
    return tv.compile(attention, Q, Q, Q, target="mesh", **options)


def test_the_steps_of_attention(fused, tmp_path):
    tv.save(fused, path := tmp_path / "attention.tileviz.json")
    stages = {stage.name: stage for stage in tv.passes(tv.load(path))}
    assert " ".join(stages) == (
        "function operations fuse online_softmax pad mask split stage distribute multicast group"
    )
    assert "axis i of 'out' grows from 50 to 56" in stages["pad"].change
    assert "np.where" in str(stages["mask"]).partition("\n")[2] and "np.where" not in str(
        stages["pad"]
    )
    assert "tv.copy" in str(stages["stage"]) and "tv.grid(4)" in str(stages["distribute"])
    assert_stages_give(fused, dict.fromkeys("qkv", Q), {"out": attention(Q, Q, Q)})


def test_a_split_reduction_and_a_targets_own_passes():
    x = np.arange(4000, dtype=np.int32)
    design = tv.compile(lambda x: x.max(), x, target="ipu", cores=16)
    names = [stage.name for stage in tv.passes(design)]
    assert "split_reductions" in names and names.index("distribute") < names.index("map")
    assert_stages_give(design, {"x": x}, {"out": x.max()})


def test_a_kernel_with_time_steps():
    @tv.kernel
    def smooth(u):
        new = tv.local(u.shape, u.dtype)
        for _ in tv.range(20):
            for i in tv.grid(len(u) - 2):
                new[i + 1] = (u[i] + u[i + 2]) / 2
            for i in tv.grid(len(u) - 2):
                u[i + 1] = new[i + 1]

    u = Q[:, 0].copy()
    expected = u.copy()
    for _ in range(20):
        expected[1:-1] = (expected[:-2] + expected[2:]) / 2
    assert_stages_give(tv.compile(smooth, u, target=CHIPS[0]), {"u": u}, {"u": expected})


def test_a_block_that_overhangs_in_many_ways():
    x = Q[:, 0].copy()

    def smoothed(x):
        return np.lib.stride_tricks.sliding_window_view(np.pad(x, 20), 41).sum(-1)

    design = tv.compile(smoothed, x, target=CHIPS[1], tile={"j": 1, "k": 41})
    assert_stages_give(design, {"x": x}, {"out": smoothed(x)})


def test_a_long_constant_is_shortened_in_the_picture():
    design = tv.compile(lambda q: q * Q, Q, target=CHIPS[1])
    assert "…" in (svg := tv.views.passes(design, 0).svg) and str(Q[-1, -1])[:6] not in svg


def test_the_pictures(fused):
    def texts(picture):
        return re.findall(r"<text[^>]*>([^<]*)<", picture.svg)

    assert {"scores", "matmul, 50×50", "a result that stays in the cores"} <= {
        *texts(tv.views.groups(fused))
    }
    blocks = " ".join(texts(tv.views.blocks(fused)))
    assert "core 3" in blocks and "A core reads 4 blocks, 2 times over." in blocks
    assert "m = 7" in texts(tv.views.passes(fused, "online_softmax"))
    assert tv.PassStepper(fused, "fuse").step == 2
    with pytest.raises(tv.DesignError, match="compiled as a loop nest"):
        tv.views.groups(tv.compile(tv.examples.kernels.add, Q, Q, Q, tile=8))
