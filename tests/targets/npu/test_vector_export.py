"""Vectorised workers and designs of several launches, exported and run as C++."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view

import tileviz as tv
from tests.targets.npu.scripts import run_export
from tileviz.examples import functions

SHAPE = 16, 40  # its rows do not fill whole vectors


def worker_design(body, x, shape, dtype, target):
    g = tv.Builder(target)
    given = g.input("x", x.shape, x.dtype, chunk=x.shape, depth=1)
    g.output("out", g.map(body, given, shape=shape, dtype=dtype, depth=1, vectorize=True))
    return g.build()


def exported(expressions, x, dtype, target):
    """Return the results of some expressions from the exported C++, and from NumPy."""
    with np.errstate(all="ignore"):
        expected = [np.asarray(each).astype(dtype).ravel() for each in expressions(x)]
    stops = np.cumsum([each.size for each in expected]).tolist()

    def body(x, out):
        for value, stop in zip(expressions(x), stops, strict=True):
            out[stop - value.size : stop] = value.astype(dtype).reshape(-1)

    design = worker_design(body, x, (stops[-1] + -stops[-1] % 32,), dtype, target)
    (out,), cycles = run_export(design, tv.emit(design, "iron"), [x])
    assert 0.5 < cycles < 1.25  # the design is often the dearer: see docs/export.md
    return zip(np.split(out, stops), expected, strict=False)


@pytest.mark.parametrize(("dtype", "target"), [(np.float32, "npu1"), (bfloat16, "npu2")])
def test_functions_are_within_a_few_units_in_the_last_place(dtype, target):
    def expressions(x):
        yield from (np.exp(x), np.tanh(x), np.sqrt(x), x / x[::-1], x / x[:, 9:10], x / 3)
        yield from (np.floor(x), np.rint(x), np.sign(x) * abs(x) - x * x)

    random = np.random.default_rng(0)
    x = (random.standard_normal(SHAPE) * 10 ** random.uniform(-3, 1.3, SHAPE)).astype(dtype)
    x[0, :7] = 0, np.inf, -np.inf, np.nan, 88, -200, 200
    x[1, 9], x[2, 9] = 0, np.inf
    unit = 2.0**-7 if dtype is bfloat16 else 2.0**-23
    for at, (actual, expected) in enumerate(exported(expressions, x, dtype, target)):
        ours, numpys = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(ours, numpys, rtol=5 * unit * (at < 6), err_msg=str(at))


def test_integers_views_and_reductions_equal_numpy():
    def expressions(x):
        wide, real = x.astype(np.int32), x.astype(bfloat16)
        yield from ((x * x + 3) >> 2, x[:, 1::2] // 4 ^ x[:, ::-2] % 8, x.T[::3], x[:2] // 7)
        yield np.where((x > 5) & (np.arange(40, dtype=np.int32) < 33), wide * wide << 3, -wide)
        yield from (wide.sum(0), x.max(1), wide.min(), (real * real).astype("f4").max(0) / 4)
        yield from (wide[:4].cumsum(0, np.int32), x[wide[0, :3] % 16 - 8], x[0][wide[1] & 31])
        yield np.concatenate([sliding_window_view(x[:2], 3, 1).max(-1), x[:2, :5]], 1)
        yield from (wide[:5] @ wide[:9].T, wide[:, :16].T @ wide[:, 3:19], wide @ wide[0])
        yield real[:8, :32].astype("f4") @ real[:, 8:].T.astype("f4")
        yield x[:3].astype("f4") @ x[:7].T.astype("f4")

    x = np.random.default_rng(0).integers(-128, 128, SHAPE, np.int8)
    for at, (actual, expected) in enumerate(exported(expressions, x, np.int32, "npu2")):
        np.testing.assert_array_equal(actual, expected, str(at))


def test_launches_run_in_order_on_padded_and_constant_tensors():
    def scaled(x):
        powers = x * np.cos(np.arange(37, dtype=np.float32))
        return powers - powers.max(0)

    x = np.random.default_rng(0).standard_normal((29, 37), np.float32)
    design = tv.compile(scaled, x, target="npu1_1col", fuse=False)
    assert design.launches and any(t.padding for t in design.tensors)
    assert any(tensor.initial for tensor in design.tensors)
    (out,), _ = run_export(design, tv.emit(design, "iron"), [x])
    np.testing.assert_allclose(out, scaled(x), 1e-6, 1e-6)
    assert tv.emit(design, "mlir").count("aie.device(") == len(design.launches)


def test_equal_workers_share_a_body_that_only_calls_kernels():
    design = tv.compile(functions.softmax, np.zeros((256, 512), bfloat16), target="npu2")
    script = tv.emit(design, "iron")
    assert script.count(" Worker(") == len(design.workers) > 1
    assert script.count("ExternalFunction(") == 1 == len(re.findall(r"def out\w*\(", script))
    assert "arith." not in script and "// tileviz:" not in script


def test_check_counts_the_scratch_memory_of_the_export():
    def body(x, out):
        powers = np.exp(x)
        out[:] = powers / powers.sum()

    def design(size):
        return worker_design(body, np.zeros(size, np.float32), (size,), "float32", "npu1")

    assert not tv.check(design(5120))
    assert "np.ndarray[(5152,), np.dtype[np.int32]]" in tv.emit(design(5120), "iron")
    (finding,) = tv.check(design(5632))
    assert finding.code == "memory" and "intermediate arrays" in finding.message
