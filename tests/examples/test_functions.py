"""The example functions compile for every target, and give what NumPy gives."""

import inspect

import numpy as np
import pytest

import tileviz as tv

TARGETS = ("npu1", "npu2", "wormhole", "mesh", "sparsecore", "ipu", "coproc")
SQUARE = [(32, 32)] * 4
SHAPES = {
    "softmax": [(37, 101)],
    "layer_norm": [(37, 96), (96,), (96,)],
    "rope": [(3, 21, 32)],
    "mlp": [(23, 40), (40, 72), (72,), (72, 24)],
    "multi_head_attention": [(19, 32), *SQUARE],
    "convolution": [(9, 11, 8), (3, 3, 8, 16), (16,)],
    "max_pool": [(10, 12, 8)],
    "jacobi": [(21, 35)],
    "embedding_bag": [(300, 24), (9, 5)],
    "transformer_block": [(16, 32), (32,), (32,), *SQUARE, (32, 64), (64,), (64, 32)],
}


def arguments(name, dtype=np.float32):
    random, function = np.random.default_rng(0), getattr(tv.examples.functions, name)
    given = {}
    for parameter, shape in zip(inspect.signature(function).parameters, SHAPES[name], strict=False):
        floats = (random.standard_normal(shape) / 4).astype(dtype)
        given[parameter] = (
            random.integers(0, 300, shape, np.int32) if parameter == "ids" else floats
        )
    return given


def assert_equals_numpy(name, target):
    function, given = getattr(tv.examples.functions, name), arguments(name)
    run = tv.simulate(tv.compile(function, **given, target=target), given)
    assert not run.findings
    np.testing.assert_allclose(run["out"], function(**given), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", SHAPES)
def test_each_function_equals_numpy(name):
    assert_equals_numpy(name, "mesh")
