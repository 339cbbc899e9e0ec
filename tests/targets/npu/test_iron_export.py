"""An exported script, imported again, is the same design; and its own check can fail."""

import numpy as np
import pytest
from hypothesis import given, settings

import tileviz as tv
from tests.emit import designs
from tests.emit.programs import EXPRESSIONS, OPERATIONS, operation_samples, same
from tests.strategies.bodies import random_body
from tests.strategies.graphs import random_case, seeds, sort
from tileviz.emit import emit
from tileviz.findings import errors
from tileviz.iron import installed, load
from tileviz.kernels.kernel import External, Kernel
from tileviz.targets.npu.export.lowering import lower

MATRICES = ((16, 8), (8, 16), (16, 16))


def executed(script, name="exported"):
    names = {"__name__": name}
    exec(compile(script, "exported.py", "exec"), names)
    return names


def imported(design):
    with installed():
        names = executed(emit(design, "iron"))
        (jitted,) = (v for v in names.values() if isinstance(v, names["iron"].CallableDesign))
        names["iron"].set_current_device(next(v for k, v in names.items() if k[:3] == "NPU")())
        return load(jitted)


def assert_round_trip(design, inputs):
    again = imported(design)
    names = {old.name: new.name for old, new in zip(design.tensors, again.tensors, strict=True)}

    before = tv.simulate(design, inputs)
    after = tv.simulate(again, {names[name]: values for name, values in inputs.items()})

    assert after.ok == before.ok, after
    # A function such as `exp` is exported as arithmetic, which takes its own time.
    assert after.cycles == before.cycles or not lower(design).is_exact
    for old, new in names.items():
        defined = before.defined(old)
        assert np.array_equal(after.defined(new), defined)
        assert same(after[new][defined], before[old][defined])


def output_of(script, capsys):
    with installed():
        executed(script, "__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "make", [*designs.EXAMPLES, *designs.FEATURES, designs.empty_join, designs.stock_threshold]
)
def test_examples_keep_their_values_and_cycles(make):
    design = make()
    assert_round_trip(design, designs.inputs_for(design))


@pytest.mark.parametrize("target", ["npu1", "npu2"])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("add", [(33, 70)] * 3),
        ("transpose", [(64, 96), (96, 64)]),
        ("row_sum", [(64, 96), (64,)]),
        ("matmul", [(64, 96), (96, 128), (64, 128)]),
        ("windows", [(256,)] * 2),
    ],
)
def test_compiled_kernels_keep_their_values_and_cycles(name, shapes, target):
    arrays = [np.zeros(shape, np.int32) for shape in shapes]
    design = tv.compile(getattr(tv.examples.kernels, name), *arrays, target=target, vectorize=False)
    assert_round_trip(design, designs.inputs_for(design))


@given(seeds)
@settings(max_examples=60)
def test_random_graphs_keep_their_values_and_cycles(seed):
    design, inputs, _ = random_case(seed, models=False)
    run = tv.simulate(design, inputs)
    if any(finding.kind == "no_export" for finding in run.findings):
        with pytest.raises(tv.DesignError, match="mlir-aie"):
            emit(design, "iron")
    elif run.ok:
        assert_round_trip(design, inputs)


@given(seeds)
@settings(max_examples=100)
def test_random_bodies_keep_their_values_and_cycles(seed):
    body = random_body(seed)
    arrays = body.arrays()
    assert_round_trip(body.design(arrays), {name: arrays[name] for name in "ab"})


def assert_sample_round_trip(sample):
    *given, out = sample.arrays.values()
    if {"bool", "uint64"}.isdisjoint(array.dtype.name for array in sample.arrays.values()):
        g = tv.Builder()
        inputs = dict(zip("ab", given, strict=False))
        fifos = [g.input(name, a.shape, a.dtype, chunk=a.shape) for name, a in inputs.items()]
        function = sample.function()

        def body(*objects):
            objects[-1][:] = 1
            function(*objects)

        g.output("c", g.map(body, *fifos, shape=out.shape, dtype=out.dtype), out.shape)
        assert_round_trip(g.build(), inputs)


@pytest.mark.parametrize("op", OPERATIONS)
def test_each_operation(op):
    for sample in list(operation_samples(op))[::5]:
        out = sample.arrays["out"]
        widened = out.astype(np.int8) if out.dtype == bool else out
        assert_sample_round_trip(sample._replace(arrays=sample.arrays | {"out": widened}))


@pytest.mark.parametrize("sample", EXPRESSIONS)
def test_array_statements(sample):
    assert_sample_round_trip(sample)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bfloat16"])
@pytest.mark.parametrize(
    "name", [name for name, stock in tv.kernels.STOCK.items() if stock.simple and name != "matmul"]
)
def test_stock_kernels_become_cpp(name, dtype):
    design = designs.stock(tv.kernels.STOCK[name].kernel, dtype)

    assert f'extern "C" void {name}_{dtype}(' in emit(design, "iron")
    assert_round_trip(design, designs.inputs_for(design))


@pytest.mark.parametrize(
    ("kernel", "dtype", "shapes", "result", "target", "spelling"),
    [
        (
            tv.kernels.copy,
            "uint8",
            [(512,)] * 2,
            None,
            "npu1",
            "kernels.passthrough(512, np.uint8)",
        ),
        (tv.kernels.multiply, "bfloat16", [(1024,)] * 3, None, "npu1", "kernels.mul()"),
        (tv.kernels.matmul.using(r=4, s=8, t=8), "int8", MATRICES, "int32", "npu1", "kernels.mm("),
        (tv.kernels.matmul.using(r=4, s=8, t=8), "int8", MATRICES, "int32", "npu2", "void matmul"),
        (tv.kernels.matmul, "bfloat16", MATRICES, None, "npu1", "void matmul"),
        (
            tv.kernels.matmul.using(r=2, s=4, t=8, b_col_major=True, c_col_major=True),
            "int16",
            MATRICES,
            "int32",
            "npu1",
            "void matmul",
        ),
    ],
)
def test_a_library_kernel_is_used_only_where_it_matches(
    kernel, dtype, shapes, result, target, spelling
):
    design = designs.stock(kernel, dtype, shapes, result, target)

    assert spelling in emit(design, "iron")
    assert_round_trip(design, designs.inputs_for(design))


def test_an_imported_design_exports_again():
    library = designs.stock(tv.kernels.matmul.using(r=4, s=8, t=8), "int8", MATRICES, "int32")
    for design in (library, designs.stock(tv.kernels.offset), designs.parameters()):
        assert_round_trip(imported(design), designs.inputs_for(design))


def test_a_kernel_that_has_only_a_model_needs_it_again():
    again = imported(designs.mapped(sort))
    inputs = {"a": np.arange(8)[::-1]}

    (finding,) = errors(tv.simulate(again, inputs).findings)
    assert finding.code == "unmodelled"
    assert tv.simulate(tv.bind(again, sort=sort), inputs)["c"].tolist() == list(range(8))


def test_two_sources_may_define_one_symbol():
    def setting(name, value):
        source = f'extern "C" void mark(int *out) {{ out[{value}] = {value}; }}'
        return Kernel(name, external=External("mark", source_text=source))

    def body(x, out):
        out[:] = x
        setting("first", 1)(out)
        setting("second", 2)(out)

    run = tv.simulate(imported(designs.mapped(body, size=4)), {"a": [9] * 4})

    assert run["c"].tolist() == [9, 1, 2, 9]


def test_a_kernel_gets_a_slice_through_a_copy():
    def halves(x, out):
        tv.kernels.scale(x[4:], out[:4])
        tv.kernels.offset(out[:4], out[4:])

    run = tv.simulate(imported(designs.mapped(halves)), {"a": np.arange(8)})

    assert run["c"].tolist() == [8, 10, 12, 14, 9, 11, 13, 15]


def test_a_run_of_bytes_needs_no_copy():
    def halves(x, table, out):
        for i in tv.range(2):
            tv.kernels.add(x[i * 4 : i * 4 + 4], table[4:], out[4 - i * 4 : 8 - i * 4])

    g = tv.Builder()
    table = g.buffer(8, "int8", initial=range(8))
    g.output("c", g.map(halves, g.input("a", 8, "int8", chunk=8), table), 8)

    assert_round_trip(g.build(), {"a": np.arange(8) * 10})


def halve(x, out):
    out[:] = x / 3


def partly(x, out):
    out[::2] = x[::2]


def gather(x, out):
    for i in tv.range(8):
        out[i] = x[x[i]] + i


def plus_one(x, out):
    out[:] = x + 1


@pytest.mark.parametrize(
    ("function", "dtype", "size"),
    [
        (plus_one, "int32", 8),
        (plus_one, "uint8", 400),
        (plus_one, "bfloat16", 400),
        (halve, "float32", 8),
        (halve, "bfloat16", 400),
        (partly, "int32", 400),
        (gather, "int32", 8),
    ],
)
def test_the_check_passes_and_one_wrong_element_fails_it(function, dtype, size, capsys):
    script = emit(designs.mapped(function, dtype, size), "iron")
    corrupted = script.replace("    mapped(a, c)\n", "    mapped(a, c)\n    c.numpy()[6] += 1\n")

    assert output_of(script, capsys) == "PASS!\n"
    with pytest.raises(SystemExit, match="FAIL! c is not what tileviz simulated"):
        output_of(corrupted, capsys)


def test_block_floats_are_checked_as_bytes(capsys):
    g = tv.Builder("npu2")
    g.output("c", g.forward(g.input("a", 8, "bfp16", chunk=4)), 8)
    script = emit(g.build(), "iron")
    spoil = "    design(a, c)\n    c.numpy().view(np.uint8)[70] ^= 1\n"

    assert "np.dtype[v8bfp16ebs8]" in script
    assert output_of(script, capsys) == "PASS!\n"
    with pytest.raises(SystemExit, match="FAIL!"):
        output_of(script.replace("    design(a, c)\n", spoil), capsys)


@pytest.mark.parametrize(
    ("kernel", "dtype", "expected"),
    [
        (tv.kernels.invert, "int8", [-1, -2, -101, -128]),
        (tv.kernels.offset.using(amount=-1), "uint8", [255, 0, 99, 126]),
        (tv.kernels.scale.using(factor=258), "int8", [0, 2, -56, -2]),
        (tv.kernels.threshold.using(level=-1), "int8", [-1] * 4),
    ],
)
def test_an_option_that_the_type_cannot_hold_wraps(kernel, dtype, expected):
    design, inputs = designs.mapped(kernel, dtype, 4), {"a": [0, 1, 100, 127]}

    assert tv.simulate(design, inputs)["c"].tolist() == expected
    assert_round_trip(design, inputs)


def test_a_script_with_nothing_to_compare_does_not_pass(capsys):
    stuck = tv.edits.update(designs.mapped(plus_one), "c", type={"shape": [16], "dtype": "int32"})

    assert output_of(emit(designs.empty_join(), "iron"), capsys).startswith("NOT CHECKED")
    assert "NOT CHECKED: tileviz could not simulate this design (deadlock)" in emit(stuck, "iron")
    assert "PASS" not in emit(stuck, "iron")


def test_tensors_too_large_to_simulate_still_export():
    script = emit(tv.examples.pipeline(stages=1, objects=2**30), "iron")

    assert "NOT CHECKED: tileviz could not simulate this design (" in script


def test_equal_workers_share_a_function_and_nothing_needs_tileviz():
    script = emit(tv.examples.split_join(), "iron")

    assert script.count("def add_one") == 1
    assert script.count("Worker(add_one,") == 3
    assert "import tileviz" not in script


@pytest.mark.parametrize(
    "name", [designs.HOSTILE, "iron", "class", "1", "Worker", "random", "main", "__name__", "float"]
)
def test_any_name_is_safe(name, capsys):
    for make in (designs.parameters, designs.tables):
        assert output_of(emit(designs.renamed(make(), name), "iron"), capsys) == "PASS!\n"


def test_a_tensor_of_three_dimensions_states_its_pattern():
    script = emit(designs.mapped(plus_one, size=(2, 4, 4)), "iron")

    assert "fill(a, TensorAccessPattern((2, 4, 4), 0, [32], [1]))" in script
