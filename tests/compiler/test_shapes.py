"""Any length, and one to four axes."""

import ml_dtypes
import numpy as np
import pytest

import tileviz as tv
from tests.compiler.running import assert_gives, numbers, ran
from tileviz.examples import kernels

SHAPES = [(1,), (1000,), (1025,), (5000,), (5120,), (7168,), (33, 70), (4, 33, 70), (2, 3, 33, 40)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_shape_is_tiled(shape, target):
    a, b = numbers(2, *shape)
    assert_gives(a + b, kernels.add, a, b, target=target)


@pytest.mark.parametrize(
    ("shape", "tile", "groups"),
    [
        ((1,), (1,), 1),
        ((1000,), (1024,), 1),
        ((1025,), (1024,), 2),
        ((5000,), (1024,), 5),
        ((33, 70), (32, 32), 6),
        ((4, 33, 70), (1, 32, 32), 24),
    ],
)
def test_wormhole_tiles_the_last_two_axes_and_a_vector_in_runs(shape, tile, groups):
    design = tv.compile(kernels.add, *numbers(3, *shape), target="wormhole")
    assert (design.origin.tile, design.origin.cores) == (tile, groups)


def test_a_serial_loop_may_open_inside_the_grid(target):
    @tv.kernel
    def running_total(a, out):
        for i, j in tv.grid(4, 33):
            out[i, j, 0] = a[i, j, 0]
            for k in tv.range(1, 70):
                out[i, j, k] = out[i, j, k - 1] + a[i, j, k]

    a = numbers(4, 33, 70)
    assert_gives(a.cumsum(2, dtype=a.dtype), running_total, a, target=target)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", ml_dtypes.bfloat16])
def test_an_element_type_is_kept(dtype, target):
    a, b = numbers(2, 40, 72, dtype=dtype)
    assert_gives(a + b, kernels.add, a, b, target=target)


def test_float_reductions_match_the_reference_within_the_stated_tolerance(target):
    a, b = np.random.default_rng(0).standard_normal((2, 12, 100), np.float32)
    expected = np.zeros((12, 12), np.float32)
    kernels.matmul(a, b.T, expected)
    run = ran(kernels.matmul, a, b.T, expected, target=target)
    allowed = 100 * np.finfo(np.float32).eps * (abs(a) @ abs(b.T))
    assert (abs(run["out"] - expected) <= allowed).all()


def test_the_other_examples_compute_what_they_say(target):
    a = numbers(40, 72, dtype="float32")
    weights = np.exp(a - a.max(1, keepdims=True))
    run = ran(kernels.softmax, a, a, target=target)
    np.testing.assert_allclose(run["out"], weights / weights.sum(1, keepdims=True), rtol=1e-5)
    smooth = a.copy()
    smooth[1:-1, 1:-1] = (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) / 4
    assert_gives(smooth, kernels.stencil, a, target=target)


def test_prime_extents_still_get_a_tile_on_the_npu():
    a, b = numbers(97, 101), numbers(101, 103)
    assert assert_gives(a @ b, kernels.matmul, a, b).design.origin.tile == (1, 103)
