"""Emitted TT-Lang, run by Tenstorrent's simulator."""

import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.examples.test_functions import SHAPES, arguments
from tests.strategies.functions import random_function
from tests.targets.judging.cases import (
    ELEMENTWISE,
    TILED,
    Case,
    assert_numpys_values,
    assert_our_values,
    causal_attention,
    each_operation,
    emitted,
    flash_attention,
    inputs_of,
    random_cases,
)

LACKED = ("floor_divide", "remainder", "fmod", "power", "rint")


def judge(load, design, arrays, text=None, **options):
    run = load(text or tv.emit(design, "ttlang"))
    given = inputs_of(run, arrays)
    assert_our_values(design, arrays, given, run(**given), **options)


@pytest.mark.parametrize("name", TILED)
def test_the_simulator_gives_our_values(load, name):
    judge(load, *TILED[name].compiled("wormhole"))


@pytest.mark.parametrize(
    "options", [{"tile": 64}, {"tile": (32, 64), "depth": 1}, {"cores": 1, "depth": 3}], ids=str
)
@pytest.mark.parametrize("name", ["two outputs", "in place", "column range", "softmax", "dense"])
def test_other_tiles_cores_and_depths(load, name, options):
    if len(TILED[name].shapes[-1]) == 1 or name == "softmax":
        options = {**options, "tile": np.max(options.get("tile", 32))}
    judge(load, *TILED[name].compiled("wormhole", **options))


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_each_operation_is_right_or_refused(load, op):
    case = each_operation(op)
    design, arrays = case.compiled("wormhole")
    text = emitted(design, "ttlang")

    assert bool(text) == (case.dtype == "float32" and op not in LACKED)
    if text:
        judge(load, design, arrays, text)


def test_cores_that_do_not_fill_a_row_of_the_grid(load):
    judge(load, *TILED["add batch"].compiled("wormhole", cores=11))


def test_bfloat16_is_close(load):
    case = TILED["activation"]._replace(dtype="bfloat16")
    judge(load, *case.compiled("wormhole"), tolerance=0.02)


def test_bfloat16_matrices_multiply_into_float32(load):
    a, b, out = TILED["matmul odd"].arrays()
    arrays = {"a": a.astype("bfloat16"), "b": b.astype("bfloat16"), "out": out}
    design = tv.compile(
        TILED["matmul odd"].kernel, *arrays.values(), target="wormhole", vectorize=False
    )

    judge(load, design, arrays, tolerance=0.02)


@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (tv.examples.kernels.matmul, [(40, 300), (300, 70), (40, 70)]),
        (tv.examples.kernels.row_sum, [(40, 300), (40,)]),
    ],
)
def test_bfloat16_sums_accumulate_in_float32(load, kernel, shapes):
    arrays = [np.ones(shape, bfloat16) for shape in shapes]
    arrays[0][:, 0], arrays[0][:, 1::32] = 2**14, 3
    arrays[0][:, -1] = -(2**14)
    run = load(tv.emit(tv.compile(kernel, *arrays, target="wormhole", tile=64), "ttlang"))

    assert (run(*arrays[:-1])["out"] == 318).all()


def test_run_takes_torch_tensors_and_leaves_them_alone(load):
    design, arrays = TILED["in place"].compiled("wormhole")
    run, torch = load(tv.emit(design, "ttlang")), sys.modules["torch"]
    x, y = torch.tensor(arrays["x"]), torch.tensor(arrays["y"])

    assert_our_values(design, arrays, arrays, run(x, y))
    assert (y.numpy() == arrays["y"]).all()


def test_random_kernels_are_right_or_refused(load):
    cases = [
        case
        for case in random_cases(120)
        if all(array.dtype == "float32" for array in case.arrays.values())
    ]
    judged = 0
    for case in cases:
        design = tv.compile(case.kernel, *case.arrays.values(), target="wormhole", vectorize=False)
        if text := emitted(design, "ttlang"):
            judge(load, design, case.arrays, text)
            judged += 1
    assert judged >= 20


def judge_function(load, function, given, design=None, **options):
    text = tv.emit(design or tv.compile(function, **given, target="wormhole", **options), "ttlang")
    run = load(text)
    assert_numpys_values(function, given, run(*given.values()))
    return text


@pytest.mark.parametrize("name", SHAPES)
def test_an_example_function_equals_numpy(load, name):
    judge_function(load, getattr(tv.examples.functions, name), arguments(name), cores=4)


def test_attention_keeps_its_running_softmax(load):
    design, given = flash_attention("wormhole")

    assert "largest_dfb" in judge_function(load, causal_attention, given, design)


def test_indices_divide_by_a_constant(load):
    @tv.kernel
    def striped(x, out):
        for i, j in tv.grid(*out.shape):
            out[i, j] = np.where(((i - 9) % 3 == 1) | ((j - i) // 7 == -2), x[i, j], 0)

    judge(load, *Case(striped, [(70, 40)] * 2).compiled("wormhole"))


def test_a_running_sum_of_a_running_sum(load):
    x = np.arange(35 * 3, dtype=np.float32).reshape(35, 3)
    judge_function(load, lambda x: x.cumsum(0).cumsum(0), {"x": x}, fuse=True)


def test_random_functions_equal_numpy(load):
    for case in random_cases(8, random_function):
        judge_function(load, case.function, case.arguments, cores=3)


def test_the_judge_notices_wrong_padding(load):
    design, arrays = TILED["column range"].compiled("wormhole")
    text = tv.emit(design, "ttlang").replace('float("-inf")', "0.0")

    with pytest.raises(AssertionError, match="high"):
        judge(load, design, arrays, text)


def test_the_judge_notices_a_reader_that_stops_early(load, capsys):
    design, arrays = TILED["matmul"].compiled("wormhole")
    text = tv.emit(design, "ttlang").replace("in range(8):", "in range(7):", 1)

    # Its report of a deadlock ends by looking for a file that its wheel lacks.
    with pytest.raises((RuntimeError, FileNotFoundError)):
        judge(load, design, arrays, text)
    assert "Deadlock detected" in capsys.readouterr().out
