"""Emitted Pallas, run by JAX's interpreters and lowered for a TPU v5p."""

import os

import numpy as np
import pytest

import tileviz as tv
from tests.examples.test_functions import arguments
from tests.strategies.functions import random_function
from tests.strategies.kernels import random_kernel
from tests.targets.judging.cases import (
    ELEMENTWISE,
    TILED,
    WINDOWED,
    Case,
    assert_numpys_values,
    assert_our_values,
    causal_attention,
    each_operation,
    emitted,
    flash_attention,
    import_text,
    inputs_of,
    random_cases,
)
from tests.targets.judging.windows import random_windows

CASES = TILED | WINDOWED
FOR_THE_TENSORCORE = {
    *("activation", "transpose", "transpose odd", "two outputs", "row sum", "row sum odd"),
    "centred",
    *("column range", "batch sum", "softmax", "matmul", "matmul odd", "dense", "batch matmul"),
}


@pytest.fixture
def load(tmp_path):
    os.environ["JAX_PLATFORMS"] = "cpu"
    pytest.importorskip("jax", reason="JAX is not installed")
    return lambda text: import_text(text, tmp_path)


def on_a_v5p(module):
    sharding = module["jax"].sharding
    device = sharding.AbstractDevice(device_kind="TPU v5p", num_cores=1, platform="tpu")
    return sharding.use_abstract_mesh(sharding.AbstractMesh((), (), abstract_device=device))


def judge(module, design, arrays, launch=None):
    given = inputs_of(module["run"], arrays)
    launch = launch or module["portable"](interpret=True)
    results = module["jax"].jit(lambda given: module["run"](**given, launch=launch))(given)
    assert all(result.dtype == arrays[name].dtype for name, result in results.items())
    assert_our_values(design, arrays, given, results)


def lowered(module, arrays):
    jax, given = module["jax"], inputs_of(module["run"], arrays)
    with on_a_v5p(module):
        function = jax.jit(lambda given: module["run"](**given))
        return jax.export.export(function, platforms=["tpu"])(given).mlir_module()


@pytest.mark.parametrize("name", CASES)
def test_the_interpreter_gives_our_values(load, name):
    design, arrays = CASES[name].compiled("sparsecore")
    judge(load(tv.emit(design, "pallas")), design, arrays)


@pytest.mark.parametrize("name", [*WINDOWED, "add odd", "two outputs", "matmul odd"])
def test_the_tpu_interpreter_finds_no_bad_bounds_or_revisits(load, name):
    design, arrays = CASES[name].compiled("sparsecore")
    module = load(tv.emit(design, "pallas"))
    judge(module, design, arrays, module["portable"](module["pltpu"].InterpretParams()))


@pytest.mark.parametrize("name", ["offsets", "ordered", "overhang", "stencil"])
def test_one_subcore_gives_our_values_through_the_real_pipeline(load, name):
    design, arrays = CASES[name].compiled("sparsecore")
    module = load(tv.emit(design, "pallas"))
    with on_a_v5p(module):
        judge(module, design, arrays, module["sparsecore"](1, 1, module["pltpu"].InterpretParams()))


@pytest.mark.parametrize("name", CASES)
def test_it_lowers_for_a_v5p(load, name):
    design, arrays = CASES[name].compiled("sparsecore")
    text = lowered(load(tv.emit(design, "pallas")), arrays)

    assert "tpu_custom_call" in text
    assert ("sparse_core_config" in text) == (name not in FOR_THE_TENSORCORE)


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_each_operation_gives_our_values_and_lowers(load, op):
    design, arrays = each_operation(op).compiled("sparsecore")
    module = load(tv.emit(design, "pallas"))

    judge(module, design, arrays)
    assert "tpu_custom_call" in lowered(module, arrays)


@tv.kernel
def window_sums(a, out):
    for t in tv.grid(2):
        total = out.window(16, t)
        total[:] = 0
        for k in tv.range(len(a) // 32):
            total[:] += a.window(16, t * (len(a) // 32) + k)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (tv.examples.kernels.matmul, [(8, 300), (300, 16), (8, 16)]),
        (tv.examples.kernels.row_sum, [(8, 300), (8,)]),
        (window_sums, [(32 * 300,), (32,)]),
    ],
)
def test_16_bit_sums_accumulate_in_float32(load, kernel, shapes, dtype):
    arrays = [np.ones(shape, dtype) for shape in shapes]
    arrays[0][:] = 1.03125
    module = load(
        tv.emit(tv.compile(kernel, *arrays, target="sparsecore", vectorize=False), "pallas")
    )
    out = module["run"](*arrays[:-1], launch=module["portable"](interpret=True))["out"]

    assert (np.asarray(out) == np.array(300 * 1.03125, dtype)).all() and out.dtype == dtype


@tv.kernel
def mixed(a, b, quotient, total, small):
    for i in tv.grid(a.shape[0]):
        quotient[i] = a[i, 0] // (b[i] % 3) + (a[i, 1] >> 2) + np.fmod(a[i, 2], 7) + (b[i] > i)
        total[i] = (a[i] * 100).sum()
        small[i] = np.where(b[i] < 0, 1, 2) + (a[i, 3].astype("float32") * 0.37).astype("int32")


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_whole_numbers_wrap_and_divide_as_in_numpy(load, dtype):
    design, arrays = Case(mixed, [(20, 32), *[(20,)] * 4], dtype).compiled("sparsecore")
    judge(load(tv.emit(design, "pallas")), design, arrays)


@pytest.mark.parametrize("make", [random_kernel, random_windows])
def test_random_kernels_are_right_or_refused(make, load):
    judged = 0
    for case in random_cases(24, make):
        design = tv.compile(case.kernel, *case.arrays.values(), target="sparsecore", tile=case.tile)
        if text := emitted(design, "pallas"):
            judge(module := load(text), design, case.arrays)
            assert "tpu_custom_call" in lowered(module, case.arrays)
            judged += 1
    assert judged >= 12


def judge_function(load, function, given, design=None):
    text = tv.emit(design or tv.compile(function, **given, target="sparsecore"), "pallas")
    module = load(text)
    launch = module["portable"](interpret=True)
    results = module["jax"].jit(lambda *given: module["run"](*given, launch))(*given.values())
    assert_numpys_values(function, given, dict(sorted(results.items())))
    return module


@pytest.mark.parametrize("name", ["rope", "convolution", "embedding_bag"])
def test_an_example_function_equals_numpy_and_lowers(load, name):
    module = judge_function(load, getattr(tv.examples.functions, name), arguments(name))

    assert "tpu_custom_call" in lowered(module, arguments(name))


def test_attention_keeps_its_running_softmax(load):
    design, given = flash_attention("sparsecore")

    assert "largest_ref" in tv.emit(design, "pallas")
    judge_function(load, causal_attention, given, design)


def test_random_functions_equal_numpy(load):
    for case in random_cases(3, random_function):
        judge_function(load, case.function, case.arguments)


def test_run_refuses_an_array_of_another_shape(load):
    design, arrays = TILED["transpose"].compiled("sparsecore")

    with pytest.raises(AssertionError):
        load(tv.emit(design, "pallas"))["run"](arrays["a"].T)


def test_the_interpreter_notices_a_wrong_offset(load):
    design, arrays = WINDOWED["offsets"].compiled("sparsecore")
    text = tv.emit(design, "pallas").replace("% 8", "% 7")

    with pytest.raises(AssertionError, match="out"):
        judge(load(text), design, arrays)


def test_lowering_notices_a_slice_outside_its_window(load):
    design, arrays = WINDOWED["offsets"].compiled("sparsecore")
    text = tv.emit(design, "pallas").replace("pl.ds(0, 8)", "pl.ds(12, 8)")

    with pytest.raises((IndexError, ValueError), match=r"(?i)out of bound"):
        lowered(load(text), arrays)
