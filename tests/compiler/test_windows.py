import numpy as np
import pytest

import tileviz as tv
from tests.compiler.running import assert_gives, numbers, ran
from tileviz.examples import kernels


def test_a_vector_load_at_a_computed_offset_leaves_half_of_each_window_undefined(target):
    x, step = np.arange(1024, dtype=np.int32), np.arange(64)[:, None]
    run = ran(kernels.windows, x, x, target=target)
    values, defined = run["out"].reshape(64, 16), run.defined("out").reshape(64, 16)
    np.testing.assert_array_equal(values[:, :8], 2 * (16 * step + step % 8 + np.arange(8)))
    assert defined[:, :8].all()
    assert not defined[:, 8:].any()
    assert [(f.code, f.severity) for f in run.findings] == [("undefined", "warning")]


@tv.kernel
def negate(x, out):
    for t in tv.grid(7):
        out.window(16, t)[:] = -x.window(16, t)


@pytest.mark.parametrize("chip", ["wormhole", "sparsecore"])
def test_the_last_window_may_overhang(chip):
    x = numbers(100)
    assert_gives(-x, negate, x, target=chip)


def test_the_npu_cannot_clip_a_window():
    with pytest.raises(tv.DesignError, match="overhangs"):
        tv.compile(negate, *numbers(2, 100), target="npu1", vectorize=False)


def test_an_overhang_reads_as_undefined():
    @tv.kernel
    def halves(x, out):
        for t in tv.grid(7):
            out.window(8, t)[:] = x.window(16, t)[8:]

    run = ran(halves, numbers(100), numbers(56), target="sparsecore")
    assert run.defined("out").tolist() == [True] * 48 + [False] * 8


def test_an_ordered_axis_accumulates_in_one_window(target):
    @tv.kernel
    def block_sums(x, out):
        for row in tv.grid(4):
            total = out.window((8, 16), (row, 0))
            total[:] = 0
            for column in tv.range(3):
                total[:] += x.window((8, 16), (row, column))

    x = numbers(32, 48)
    assert_gives(x.reshape(32, 3, 16).sum(1, np.int32), block_sums, x, target=target)


def test_an_index_map_may_permute_the_blocks(target):
    @tv.kernel
    def backwards(x, out):
        for t in tv.grid(8):
            out.window(16, t)[:] = x.window(16, 7 - t)

    x = numbers(128)
    assert_gives(x.reshape(8, 16)[::-1].ravel(), backwards, x, target=target)
