"""Kernels that a naive tiler gets wrong without a word."""

import numpy as np
import pytest

import tileviz as tv
from tests.compiler.running import assert_gives, numbers, ran
from tileviz.examples import kernels
from tileviz.layout import ArrayType

A, B, ROW = numbers(33, 70), numbers(70, 33, high=99), numbers(70)


def each(formula):
    """The kernel `out[i, j] = formula(inputs, i, j)`."""

    def elementwise(a, b, out):
        for index in tv.grid(*out.shape):
            out[index] = formula(a, b, *(index if out.shape[1:] else [index]))

    return tv.kernel(elementwise)


def test_a_transposed_read(target):
    assert_gives(A + B.T, each(lambda a, b, i, j: a[i, j] + b[j, i]), A, B, target=target)


def test_a_broadcast_read(target):
    assert_gives(A * ROW, each(lambda a, b, i, j: a[i, j] * b[j]), A, ROW, target=target)


def test_a_shifted_read(target):
    a = numbers(2050)
    assert_gives(a[:-1] + a[1:], each(lambda a, b, i: a[i] + a[i + 1]), a, a, target=target)


def test_a_reversed_and_a_strided_read(target):
    a, b = numbers(1100), numbers(2200)
    kernel = each(lambda a, b, i: a[1099 - i] - b[2 * i])
    assert_gives(a[::-1] - b[::2], kernel, a, b, target=target)


def test_a_gather(target):
    where = numbers(1500, low=0, high=70)
    assert_gives(ROW[where], each(lambda a, b, i: a[b[i]]), ROW, where, target=target)


def test_a_gather_past_the_end_is_found_when_it_runs(target):
    where = np.full(40, 70, np.int32)
    run = ran(each(lambda a, b, i: a[b[i]]), ROW, where, where, target=target)
    assert [finding.code for finding in run.findings] == ["bounds"]


def test_indices_as_data(target):
    kernel = each(lambda a, b, i, j: np.where(j <= i, a[i, j], 100 * i + j))
    i, j = np.indices(A.shape, np.int32)
    assert_gives(np.where(j <= i, A, 100 * i + j), kernel, A, B, target=target)


def test_a_kernel_that_reads_nothing(target):
    @tv.kernel
    def iota(out):
        for i in tv.grid(1500):
            out[i] = i

    @tv.kernel
    def fill(out):
        for i, j in tv.grid(33, 70):
            out[i, j] = 7

    assert_gives(np.arange(1500, dtype=np.int32), iota, target=target)
    assert_gives(np.full((33, 70), 7, np.int32), fill, target=target)


def test_several_stores_to_one_output(target):
    @tv.kernel
    def interleave(a, out):
        for i in tv.grid(1100):
            out[2 * i], out[2 * i + 1] = a[i], -a[i]

    a = numbers(1100)
    assert_gives(np.stack([a, -a], 1).ravel(), interleave, a, target=target)


def test_reading_back_what_was_written_and_several_outputs(target):
    @tv.kernel
    def twice(a, first, out):
        for i, j in tv.grid(*a.shape):
            first[i, j] = a[i, j] + 1
            out[i, j] = first[i, j] * 2
            first[i, j] -= out[i, j]

    run = assert_gives(2 * A + 2, twice, A, A, target=target)
    np.testing.assert_array_equal(run["first"], -A - 1)
    assert [tensor.role for tensor in run.design.tensors] == ["input", "output", "output"]


def test_an_update_in_place_leaves_the_rest_and_the_callers_array(target):
    @tv.kernel
    def inside(a):
        for i, j in tv.grid(31, 68):
            a[i + 1, j + 1] *= 3

    given, expected = A.copy(), A.copy()
    expected[1:-1, 1:-1] *= 3
    np.testing.assert_array_equal(ran(inside, given, target=target)["a"], expected)
    np.testing.assert_array_equal(given, A)


@pytest.mark.parametrize(
    ("combine", "values"),
    [(np.add, A), (np.maximum, -abs(A) - 1), (np.minimum, abs(A) + 1), (np.multiply, A | 1)],
)
def test_padding_is_neutral_in_a_row_reduction(combine, values, target):
    @tv.kernel
    def reduce(a, out):
        for i in tv.grid(33):
            out[i] = a[i, 0]
            for k in tv.range(1, 70):
                out[i] = combine(out[i], a[i, k])

    assert_gives(combine.reduce(values, 1, np.int32), reduce, values, target=target)


def test_padding_is_neutral_in_a_matmul(target):
    assert_gives(A @ B, kernels.matmul, A, B, target=target)


def test_an_infinity_does_not_meet_the_padding(target):
    a, b = np.full((33, 70), np.inf, np.float32), np.ones((70, 33), np.float32)
    assert_gives(np.full((33, 33), np.inf, np.float32), kernels.matmul, a, b, target=target)


def test_a_grid_inside_a_step(target):
    @tv.kernel
    def centre(a, out):
        for i in tv.grid(33):
            out[i, 0] = 0
            for j in tv.grid(69):
                out[i, j + 1] = a[i, j + 1] - a[i].max()

    expected = A - A.max(1, keepdims=True)
    expected[:, 0] = 0
    assert_gives(expected, centre, A, target=target)


@pytest.mark.parametrize("size", [100, 10**7])
def test_a_guard_is_understood_at_any_size(size):
    def differences(limit):
        def kernel(a, out):
            for i in tv.grid(size):
                with tv.when((i < limit) | (i >= size - 1)):
                    out[i] = 0
                with tv.otherwise():
                    out[i] = a[i + 1] - a[i - 2]

        return tv.compile(tv.kernel(kernel), *[ArrayType((size,), "int32")] * 2, target="wormhole")

    assert differences(2).origin
    with pytest.raises(tv.DesignError, match="uses index -1 "):
        differences(1)


def test_six_inputs_find_room(target):
    @tv.kernel
    def total(a, b, c, d, e, f, out):
        for i in tv.grid(4096):
            out[i] = a[i] + b[i] + c[i] + d[i] + e[i] + f[i]

    terms = numbers(6, 4096)
    assert_gives(terms.sum(0, np.int32), total, *terms, target=target)


def test_dot_and_isnan_are_traced():
    @tv.kernel
    def norms(a, out):
        for i in tv.grid(2):
            square = np.dot(a[i], a[i])
            out[i] = np.where(np.isnan(square), -1, square)

    assert_gives(np.float32([25, -1]), norms, np.float32([[3, 4], [1, np.nan]]))
