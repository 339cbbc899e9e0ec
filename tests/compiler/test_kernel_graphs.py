"""Kernels that are compiled as graphs, judged by the same source run as plain Python."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.compiler.running import numbers
from tests.strategies.kernel_sequences import random_sequence
from tests.strategies.kernels import random_kernel
from tileviz.examples import kernels

TARGETS = ["mesh", "npu1", "coproc", "ipu"]


def simulated(function, *arrays, **options):
    design = tv.compile(function, *arrays, **options)
    pairs = zip(design.tensors, arrays, strict=False)
    run = tv.simulate(design, {t.name: array for t, array in pairs if t.role == "input"})
    assert run.ok, run.findings
    return run


def as_python(function, *arrays):
    """Return the arrays after a kernel's source has run on copies of them."""
    copies = [array.copy() for array in arrays]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tv, "range", range)
        patch.setattr(tv, "grid", lambda *sizes: np.ndindex(sizes) if sizes[1:] else range(*sizes))
        patch.setattr(tv, "local", np.empty)
        function(*copies)
    return copies


def assert_as_python(function, *arrays, **options):
    run = simulated(tv.kernel(function), *arrays, **options)
    for tensor, expected in zip(run.design.tensors, as_python(function, *arrays), strict=False):
        np.testing.assert_allclose(run[tensor.name], expected, rtol=1e-5, atol=1e-5)
    return run


def floats(*shape):
    return numbers(*shape, dtype="float32")


def k_then_i(a, b, out):
    for j in tv.grid(32):
        for i in tv.range(32):
            out[i, j] = 0
        for k in tv.range(32):
            for i in tv.range(32):
                out[i, j] += a[i, k] * b[k, j]


def k_outermost(a, b, out):
    out[:] = 0
    for k in tv.range(32):
        for i, j in tv.grid(32, 32):
            out[i, j] += a[i, k] * b[k, j]


def windows(a, b, out):
    for i, j in tv.grid(4, 2):
        block = out.window((8, 16), (i, j))
        block[:] = 0
        for k in tv.range(8):
            block += a.window((8, 4), (i, k)) @ b.window((4, 16), (k, j))


def rows_by_columns(a, b, out):
    for i, j in tv.grid(32, 32):
        out[i, j] = (a[i] * b[:, j]).sum()


def flat_with_scratch(a, b, out):
    for p in tv.grid(32 * 32):
        total = tv.local(1, a.dtype)
        total[0] = 0
        for first in tv.range(0, 32, 8):
            for k in tv.range(first, first + 8):
                total[0] += a[p // 32, k] * b[k, p % 32]
        out[p // 32, p % 32] = total[0]


@pytest.mark.parametrize(
    "spelling", [k_then_i, k_outermost, windows, rows_by_columns, flat_with_scratch]
)
def test_a_product_takes_as_long_however_it_is_spelled(spelling):
    a, b = floats(32, 32), floats(32, 32).T
    run = simulated(tv.kernel(spelling), a, b, a, target="wormhole", vectorize=True)
    np.testing.assert_array_equal(run["out"], a @ b)
    assert run.cycles == simulated(lambda a, b: a @ b, a, b, target="wormhole").cycles


def test_a_guarded_convolution_is_a_product_of_the_padded_image():
    @tv.kernel
    def convolve(x, w, out):
        for f, i in tv.grid(*out.shape):
            out[f, i] = 0
            for c in tv.range(len(x)):
                for u in tv.range(3):
                    with tv.when((i + u > 0) & (i + u <= x.shape[1])):
                        out[f, i] += x[c, i + u - 1] * w[f, c, u]

    def padded(x, w):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1))), 3, 1)
        return np.einsum("ciu,fcu->fi", windows, w)

    x, w = floats(16, 50), floats(16, 16, 3)
    run = simulated(convolve, x, w, x, target="mesh", vectorize=True)
    np.testing.assert_array_equal(run["out"], padded(x, w))
    assert run.cycles <= 1.2 * simulated(padded, x, w, target="mesh").cycles


@pytest.mark.parametrize("seed", range(16))
def test_random_kernels_equal_plain_python(seed):
    case, target = random_kernel(seed), TARGETS[seed % len(TARGETS)]
    run = simulated(case.kernel, *case.arrays.values(), target=target, vectorize=True)
    for tensor in run.design.tensors[: len(case.arrays)]:
        expected, defined = case.expected()[tensor.name], run.defined(tensor.name)
        np.testing.assert_array_equal(run[tensor.name][defined], expected[defined])
        assert defined[expected != case.arrays[tensor.name]].all()


@pytest.mark.parametrize("seed", range(4))
def test_random_sequences_of_nests_equal_plain_python(seed):
    case = random_sequence(seed)
    run = simulated(case.kernel, *case.arrays.values(), target="mesh")
    for name, expected in case.expected().items():
        np.testing.assert_array_equal(run[name], expected, case.source)


def jacobi(u, steps):
    new = tv.local(len(u), u.dtype)
    for _ in tv.range(steps):
        for i in tv.grid(len(u) - 2):
            new[i + 1] = (u[i] + u[i + 2]) / 2
        for i in tv.grid(len(u) - 2):
            u[i + 1] = new[i + 1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("steps", [2, 17])
def test_time_steps_update_a_tensor_in_place(target, steps):
    run = assert_as_python(lambda u: jacobi(u, steps), floats(37), target=target)
    assert [tensor.name for tensor in run.design.tensors if tensor.role != "scratch"] == ["u"]


def test_too_many_time_steps_are_refused():
    with pytest.raises(tv.DesignError, match="over 1,024 launches"):
        tv.compile(tv.kernel(jacobi), floats(37), 10**9, target="mesh")


def decay(a, out):
    for i, j in tv.grid(*a.shape):
        out[i, j] = a[i, j] * 2
    for i in tv.grid(len(a)):
        state = tv.local(1, a.dtype)
        state[0] = 0
        for k in tv.range(a.shape[1]):
            state[0] = state[0] / 2 + out[i, k]
            out[i, k] = state[0]
    out[:] = out - out.max()


@pytest.mark.parametrize("target", TARGETS)
def test_a_recurrence_runs_between_two_graphs(target):
    assert_as_python(decay, floats(21, 37), floats(21, 37), target=target)


def test_the_scratch_of_a_step_stays_in_its_core():
    design = tv.compile(tv.kernel(decay), floats(21, 37), floats(21, 37), target="wormhole")
    assert "local" not in [tensor.name for tensor in design.tensors]
    assert any("local" in buffer.name for buffer in design.buffers)


def test_a_scatter_follows_a_fill():
    def scatter(rows, ids, out):
        out[:] = 0
        for i, j in tv.grid(*rows.shape):
            out[ids[i], j] = rows[i, j]

    assert_as_python(scatter, floats(3, 16), np.int32([7, 0, 4]), floats(9, 16), target="mesh")


def swap_pairs(a):
    for i, j in tv.grid(len(a), a.shape[1] // 2):
        a[i, 2 * j], a[i, 2 * j + 1] = -a[i, 2 * j + 1], a[i, 2 * j]


def centre(a):
    for i in tv.grid(len(a)):
        a[i] = a[i] - a[i].max()


def add_outer(a):
    for i, j in tv.grid(len(a) - 1, a.shape[1] - 1):
        a[i + 1, j + 1] -= a[0, j + 1] * a[i + 1, 0]


@pytest.mark.parametrize("target", ["wormhole", "npu1"])
@pytest.mark.parametrize("update", [swap_pairs, centre, add_outer])
def test_an_update_reads_the_old_values(update, target):
    assert_as_python(update, floats(40, 71), target=target, vectorize=True)


@pytest.mark.parametrize("target", TARGETS)
def test_elements_that_nothing_writes_stay_undefined(target):
    @tv.kernel
    def halves(x, out):
        for t in tv.grid(7):
            out.window(16, t)[:8] = x.window(16, t)[:8] * 2

    x, written = floats(110), np.arange(110) % 16 < 8
    run = simulated(halves, x, x, target=target, vectorize=True)
    assert run.design.origin.schedule
    assert (run.defined("out") == written).all() and (run["out"] == x * 2)[written].all()


def test_a_sum_of_short_floats_is_rounded_once_across_launches():
    @tv.kernel
    def count(ones, total):
        for _ in tv.range(20):
            for i in tv.grid(len(total)):
                total[i] += ones[i]
            for i in tv.grid(len(total)):
                ones[i] = total[len(total) - 1 - i] > 0

    run = simulated(count, np.ones(8, bfloat16), np.full(8, 256, bfloat16), target="mesh")
    assert (run["total"] == 276).all()


@pytest.mark.parametrize(("offset", "code"), [(0, "race"), (1, "bounds")])
def test_a_later_grid_is_checked_too(offset, code):
    @tv.kernel
    def twice(a, out):
        out[:] = a
        for i in tv.grid(len(a)):
            out[0] += a[i + offset]

    with pytest.raises(tv.DesignError) as raised:
        tv.compile(twice, floats(40), floats(40), target="mesh")
    assert raised.value.findings[0].code == code


@pytest.mark.parametrize("target", TARGETS)
def test_a_function_calls_kernels(target):
    def layer(a, b):
        product, out = np.empty_like(a), np.empty_like(a)
        kernels.matmul(a + 1, b, product)
        tv.kernel(decay)(product, out)
        return out + a

    a, b = floats(8, 20), floats(20, 20)
    expected = as_python(decay, (a + 1) @ b, a)[1] + a
    np.testing.assert_allclose(simulated(layer, a, b, target=target)["out"], expected, atol=1e-3)


def test_a_kernel_that_a_function_calls_may_have_a_window_that_overhangs():
    @tv.kernel
    def negate(x):
        for t in tv.grid(3):
            x.window(16, t)[:] = -x.window(16, t)

    def plus_negated(x):
        negate(y := x * 3)
        return x + y

    assert (simulated(plus_negated, x := floats(40), target="mesh")["out"] == -2 * x).all()


def test_a_function_cannot_give_a_kernel_a_numpy_array_to_write():
    def turned(a):
        out = np.empty((4, 4), "float32")
        kernels.transpose(a, out)
        return out

    with pytest.raises(tv.DesignError, match=r"transpose writes 'out'.*np.empty_like\(x\)"):
        tv.compile(turned, floats(4, 4), target="mesh")


def test_what_the_loop_passes_refuse_is_compiled_as_a_graph():
    image = floats(256, 256)
    assert tv.compile(kernels.stencil, image, image, target="npu1").origin.schedule
    with pytest.raises(tv.DesignError, match="limit of tileviz"):
        tv.compile(kernels.stencil, image, image, target="npu1", vectorize=False)
