import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array, call, one_worker
from tileviz.ir import nodes as n
from tileviz.iron.language import arith
from tileviz.iron.language import mlir_types as T
from tileviz.iron.language.control import else_, func, if_, range_, yield_
from tileviz.iron.language.memref import view

X = [-7, -4, -1, 0, 1, 5, 100, 2**31 - 1]


def elementwise(iron, function, values):
    def step(x, out):
        for i in range_(len(x)):
            out[i] = function(x[i], i)

    values = np.asarray(values, getattr(values, "dtype", np.int32))
    return call(
        iron, one_worker(iron, step, array(len(values), values.dtype.type)), values
    ).tolist()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, i: x % 3, [-1, -1, -1, 0, 1, 2, 1, 1]),
        (lambda x, i: x / 3, [-2, -1, 0, 0, 0, 1, 33, 715827882]),
        (lambda x, i: x // 3, [-3, -2, -1, 0, 0, 1, 33, 715827882]),
        (lambda x, i: np.int64(1) + x, [-6, -3, 0, 1, 2, 6, 101, -(2**31)]),
        (lambda x, i: x - i, [-7, -5, -3, -3, -3, 0, 94, 2**31 - 8]),
        (lambda x, i: arith.index_cast(i * 2, to=T.i32()), [0, 2, 4, 6, 8, 10, 12, 14]),
        (lambda x, i: arith.shrui(x, 28), [15, 15, 15, 0, 0, 0, 0, 7]),
        (lambda x, i: arith.extsi(T.i32(), arith.trunci(T.i8(), x)), [*X[:-1], -1]),
        (lambda x, i: arith.extui(T.i32(), arith.trunci(T.i8(), x)), [249, 252, 255, *X[3:7], 255]),
        (lambda x, i: arith.select(arith.cmpi("ult", x, 5), x, 9), [9, 9, 9, 0, 1, 9, 9, 9]),
        (lambda x, i: arith.maxsi(x, arith.constant(1)), [1, 1, 1, 1, 1, *X[5:]]),
    ],
)
def test_arithmetic_follows_mlir(iron, function, expected):
    assert elementwise(iron, function, X) == expected


def test_a_sum_of_bfloat16_is_rounded_on_every_trip(iron):
    def step(x, out):
        out[0] = 0
        for i in range_(len(x)):
            out[0] = out[0] + x[i]
        out[1] = out[0]

    values, total = np.ones(300, bfloat16), bfloat16(0)
    for value in values:
        total += value
    design = one_worker(iron, step, array(300, bfloat16), array(2, bfloat16))
    assert call(iron, design, values, 2).tolist() == [total, total] == [256, 256]


def test_a_python_number_is_a_bit_pattern(iron):
    assert elementwise(iron, lambda x, i: x & 0xF0, np.int8([-1, 17, 0, 127])) == [-16, 16, 0, 112]


@pytest.mark.parametrize(
    ("function", "dtype", "words"),
    [
        (lambda x, i: i + x, np.int32, "must be int32, and this is index"),
        (lambda x, i: x + arith.constant(1, T.i8()), np.int32, "must be int32, and this is int8"),
        (lambda x, i: x * 0.5, np.int32, "expected scalar int32, not 0.5"),
        (lambda x, i: x + 256, np.int8, "256 does not fit in int8"),
        (lambda x, i: x % 3, np.uint8, "no /, // or % for unsigned"),
        (lambda x, i: x if x > 0 else -x, np.int32, "with if_"),
    ],
)
def test_what_iron_would_refuse_is_refused(iron, function, dtype, words):
    with pytest.raises(tv.DesignError, match=words):
        elementwise(iron, function, np.ones(4, dtype))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda x: arith.addf(x[0], x[0]), "addf takes floats, and this is int32"),
        (lambda x: arith.negf(x[0]), "negf takes floats"),
        (lambda x: arith.extsi(T.i8(), x[0]), "to wider integers, not int32 to int8"),
        (lambda x: arith.trunci(T.i32(), x[0]), "to narrower integers"),
        (lambda x: arith.sitofp(T.i32(), x[0]), "converts integers to floats"),
        (lambda x: arith.sitofp(T.f32(), x[0]) // 2, "no // for floats"),
        (lambda x: arith.select(x[0], x[0], x[0]), "must be bool"),
        (lambda x: x[0] % 0, "divides an integer by 0"),
        (lambda x: x[0] ** 2, r"no \*\*"),
        (lambda x: x + 1, "no arithmetic on whole arrays"),
        (lambda x: x[-1], "negative index is outside"),
        (lambda x: list(range_(7, -1, -1)), "counts upward"),
        (lambda x: list(range_(0, 8, x[0])), "whose step is known only"),
        (lambda x: yield_([x[0]]), "values that a block yields"),
    ],
)
def test_what_works_in_numpy_and_not_on_the_chip_is_refused(iron, step, words):
    with pytest.raises(tv.DesignError, match=words) as refused:
        tv.iron.load(one_worker(iron, lambda x, out: step(x)))
    assert refused.value.findings[0].file == __file__


def test_a_block_may_end_with_an_empty_yield(iron):
    def step(x, out):
        for i in range_(8, insert_yield=False):
            out[i] = x[i]
            yield_([])

    assert call(iron, one_worker(iron, step), X).tolist() == X


def test_a_buffer_may_outlive_a_build_but_two_workers_need_its_tile(iron):
    table = iron.Buffer(array(8))
    design = one_worker(iron, lambda x, out, table: None, None, None, table)
    assert tv.iron.load(design).buffers == tv.iron.load(design).buffers

    workers = [iron.Worker(None, [table]) for _ in range(2)]
    with pytest.raises(ValueError, match="Two workers share"):
        iron.Program(iron.NPU1(), iron.Runtime(), workers).resolve_program()


def test_conditions(iron):
    def step(x, out):
        for i in range_(8):
            with if_((x[i] > 0) & (i < 6)) as branch:
                out[i] = x[i]
            with else_(branch):
                out[i] = 0

    assert call(iron, one_worker(iron, step), X).tolist() == [0, 0, 0, 0, 1, 5, 0, 0]


def test_a_func_takes_typed_arguments(iron):
    @func
    def put(out: array(8), at: np.int32):
        out[at] = at * at

    def step(x, out, put):
        for i in range_(8):
            put(out, i)

    assert call(iron, one_worker(iron, step, None, None, put), X).tolist() == [
        i * i for i in range(8)
    ]


def test_a_buffer_keeps_its_contents_between_calls(iron):
    total = iron.Buffer(initial_value=np.full(8, 10, np.int32))

    def step(x, out):
        for i in range_(8):
            total[i] += x[i]  # met first inside a loop, and not passed to the worker
        for i in range_(8):
            out[i] = total[i]

    design = one_worker(iron, step)
    assert [call(iron, design, [1] * 8)[0] for _ in range(3)] == [11, 12, 13]
    fresh = design.specialize(use_cache=False)
    assert [call(iron, fresh, [1] * 8)[0] for _ in range(2)] == [11, 11]


def test_a_view_is_part_of_a_buffer(iron):
    table = iron.Buffer(initial_value=np.arange(20, dtype=np.int32))
    copy = iron.kernels.passthrough(8)
    design = one_worker(iron, lambda x, out: copy(view(table.op, [8], shift=5), out, 8))
    assert call(iron, design, X).tolist() == list(range(5, 13))


def test_a_constant_bound_is_a_plain_number(iron):
    def step(x, out):
        for i in range_(arith.constant(8)):
            out[i] = x[i]

    (forever,) = tv.iron.load(one_worker(iron, step)).workers[0].program.body
    assert [s.stop for s in forever.body if isinstance(s, n.For)] == [n.Const(8)]


def test_a_loop_of_maxsize_trips_is_endless(iron):
    def idle():
        for _ in range_(sys.maxsize):
            pass

    workers = [iron.Worker(idle), iron.Worker(None, while_true=False)]
    program = iron.Program(iron.get_current_device(), iron.Runtime(), workers)
    bodies = [worker.program.body for worker in program.resolve_program().design.workers]
    assert bodies == [(n.Forever(()),), ()]
