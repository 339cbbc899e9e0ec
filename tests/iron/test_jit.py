from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array, call, one_worker
from tileviz.iron.host.verify import assert_pass, run_iters
from tileviz.iron.library import algorithms
from tileviz.scripting import ScriptContext

RAMP = np.arange(128, dtype=np.int32)


@pytest.fixture
def scaled(iron):
    @iron.jit
    def scaled(a: iron.In, c: "iron.Out", *, factor: "iron.CompileTime[int]" = 2):
        assert iron.get_compile_arg("factor", 2) == factor
        return algorithms.transform(lambda x: x * factor, array(128))

    return scaled


def test_each_constant_builds_its_own_design_once(iron, scaled):
    with ScriptContext().applied() as context:
        results = [call(iron, scaled.specialize(factor=f), RAMP)[1] for f in (3, 4, 3)]
    assert (results, len(context.designs), len(context.runs)) == ([3, 4, 3], 2, 3)


def test_one_tensor_can_be_passed_twice(iron, scaled):
    both = iron.tensor(RAMP)
    result = scaled(both, both)
    assert both.numpy().tolist() == (2 * RAMP).tolist()
    assert [tensor.name for tensor in result.run.design.tensors] == ["a"]
    assert result.npu_time == round(result.run.seconds * 1e9)


def test_without_data_the_tensors_are_left_alone(iron, scaled):
    with ScriptContext(data=False).applied():
        assert not call(iron, scaled, RAMP).any()
    assert call(iron, scaled, RAMP).any()


def test_wrong_calls_are_explained(iron, scaled):
    a = iron.tensor(RAMP)
    with pytest.raises(RuntimeError, match=r"'c' has 5 elements of float32.*built for 128 int32"):
        scaled(a, iron.zeros(5))
    with pytest.raises(RuntimeError, match="needs a tensor for 'c'"):
        scaled(a)
    with pytest.raises(TypeError, match=r"no CompileTime parameter 'facter'. It has factor"):
        scaled(a, a, facter=3)
    with pytest.raises(TypeError, match="CompileTime values by keyword"):
        scaled(a, a, 3)


def test_the_body_cannot_look_at_a_tensor(iron):
    @iron.jit
    def nosy(a: iron.In):
        return a.shape

    with pytest.raises(tv.DesignError, match=r"'a\.shape' is not known"):
        nosy(iron.zeros(4))


def test_a_call_that_hangs_raises_its_findings(iron):
    design = one_worker(
        iron,
        lambda x, out, barrier: barrier.wait_for_value(1),
        None,
        None,
        iron.WorkerRuntimeBarrier(),
    )
    with pytest.raises(tv.DesignError) as refused:
        call(iron, design, RAMP[:8])
    assert [finding.code for finding in refused.value.findings] == ["deadlock"]


def test_a_2025_function_is_given_the_tensors(iron):
    add = iron.jit(is_placed=False)(algorithms.transform_binary)
    a, c = iron.tensor(RAMP), iron.zeros(128, dtype=np.int32)
    add(lambda x, y: x + y, a, iron.full(128, 5, dtype=np.int32), c)
    assert c.numpy().tolist() == (RAMP + 5).tolist()


def run(module, *given):
    design = module.design
    inputs = dict(zip((tensor.name for tensor in design.tensors), given, strict=False))
    return design, tv.simulate(design, inputs)


def test_parallel_algorithms_use_every_column_and_channel(iron):
    module = algorithms.transform_parallel(lambda x: x + 1, array(128), num_channels=2)
    design, done = run(module, RAMP)
    assert (len(design.workers), done["c"].tolist()) == (8, (RAMP + 1).tolist())
    module = algorithms.transform_parallel_binary(lambda x, y: x - y, array(128), 8)
    design, done = run(module, 3 * RAMP, RAMP)
    assert (design.fifos[0].type.size, done["c"].tolist()) == (8, (2 * RAMP).tolist())


def test_algorithms_with_kernels(iron):
    module = algorithms.transform(iron.kernels.scale(16), array(128), array(1))
    assert run(module, RAMP, RAMP, [7])[1]["c"].tolist() == (7 * RAMP).tolist()
    module = algorithms.reduce(iron.kernels.reduce_add(128), array(128), array(1))
    assert run(module, RAMP)[1]["c"].tolist() == [RAMP.sum()]
    module = algorithms.for_each(lambda x: -x, array(128))
    assert run(module, RAMP)[1]["a"].tolist() == (-RAMP).tolist()
    with pytest.raises(ValueError, match="100 elements do not make whole tiles of 16"):
        algorithms.for_each(lambda x: x, array(100))


def test_line_loops(iron):
    source, middle, result = (iron.ObjectFifo(array(1), depth=4) for _ in range(3))

    def window(above, here, below, out, weights, place):
        out[0] = above[0] * 1000 + here[0] * 100 + below[0] * 10 + place

    def negate(x, out, weights):
        out[0] = -x[0]

    def sequence(a, c):
        source.prod().fill(a)
        result.cons().drain(c, wait=True)

    def first(x, out):
        algorithms.sliding_3row(x, out, n_out_rows=4, do_kernel=window)

    def second(x, out):
        algorithms.row_at_a_time_tiled(x, out, n_rows=2, n_tiles_per_row=2, do_kernel=negate)

    workers = [
        iron.Worker(first, [source.cons(), middle.prod()]),
        iron.Worker(second, [middle.cons(), result.prod()]),
    ]
    runtime = iron.Runtime(sequence, [array(4)] * 2)
    module = iron.Program(iron.get_current_device(), runtime, workers).resolve_program()
    assert run(module, [1, 2, 3, 4])[1]["c"].tolist() == [-1120, -1231, -2341, -3442]


def test_tensor_factories(iron):
    made = [iron.tensor((2,)), iron.ones(2), iron.arange(2), iron.arange(2.0), iron.tensor(RAMP)]
    assert [t.dtype for t in made] == [np.uint32, np.float32, np.int64, np.float32, np.int32]
    assert iron.arange(6, shape=(2, 3))[1].tolist() == [3, 4, 5]
    assert iron.zeros_like(iron.ones((2, 3), device="cpu")).device == "cpu"
    generator = np.random.default_rng(0)
    assert 0.99 < iron.rand(4096, dtype=bfloat16, generator=generator).numpy().max() < 1
    assert set(iron.randint(2, 4, (64,), generator=generator)) == {2, 3}
    made[1].numpy()[0] = 7
    assert np.asarray(made[1]).tolist() == [7, 1]


def test_comparisons(iron, capsys):
    from aie.utils.verify import assert_pass, count_mismatches, nearly_equal

    assert nearly_equal([1, 1, 0], [1.2, 1.4, 0.1]).tolist() == [True, False, False]
    assert count_mismatches([1, 9, np.inf, 9], [1, 1, 1, 1]) == (1, 2)
    assert count_mismatches([1, 9, np.nan, 9], [1, 1, 1, 1], stop_at_nonfinite=False) == (3, 4)
    assert_pass([1.0], [1.01], atol=0.1)
    assert capsys.readouterr().out == "PASS!\n"
    with pytest.raises(SystemExit, match="FAIL!"):
        assert_pass([1.0], [1.01])


def test_data_shaper(iron):
    from aie.utils.ml import DataShaper

    image = np.arange(6).reshape(3, 2)
    assert DataShaper().reorder_mat(image, "CXC2", "CX").tolist() == [0, 2, 1, 3, 4, 0, 5, 0]
    with pytest.raises(tv.DesignError, match="DataShaper order"):
        DataShaper().reorder_mat(image, "(CX)4", "CX")


def test_compile_time_values_must_be_annotated_and_given(iron):
    def unannotated(a: iron.In, count=3): ...

    def needy(a: iron.In, *, count: iron.CompileTime[int]): ...

    with pytest.raises(TypeError, match="annotate it as CompileTime"):
        iron.jit(unannotated)
    with pytest.raises(tv.DesignError, match="--set count=VALUE"):
        tv.iron.load(iron.jit(needy))


def test_the_typed_names_of_the_algorithms(iron):
    design = iron.jit(lambda a, c: iron.algorithms.transform_typed(lambda x: x + 1, array(128)))
    assert call(iron, design, RAMP).tolist() == (RAMP + 1).tolist()
    with pytest.raises(TypeError, match="no option 'tile'"):
        algorithms.transform(abs, array(128), tile=8)


def test_fractions_are_not_cut_off_by_default(iron):
    assert iron.tensor([1.5]).numpy().tolist() == [1.5]
    assert iron.tensor([1]).dtype is np.uint32
    assert iron.randint(3, 4, (2,), dtype=bfloat16).numpy().tolist() == [3, 3]


def test_a_benchmark_reads_the_time_from_a_result_or_a_pair():
    times = iter([9000, 1000, 3000])
    assert run_iters(lambda: SimpleNamespace(npu_time=next(times)), warmup=1, iters=2).npu == (
        2,
        1,
        3,
    )
    assert run_iters(lambda: (None, SimpleNamespace(npu_time=5000))).npu == (5, 5, 5)
    assert run_iters(lambda: None).npu is None


def test_a_comparison_that_ends_early_says_so():
    with pytest.warns(UserWarning, match="ends at element 1"):
        assert_pass([1, np.nan, 0], [1, 2, 3], rtol=0.1)


def test_a_cast_that_changes_a_tensors_values_is_pointed_out(iron):
    assert iron.tensor(np.array([2.0]), dtype=np.int8).numpy().tolist() == [2]
    with pytest.warns(UserWarning, match="int64 array to int8 changes its values"):
        iron.tensor(np.array([300], np.int64), dtype=np.int8)


def test_a_script_from_before_size_checks_may_pass_longer_tensors(iron):
    @iron.jit(is_placed=False)
    def doubled(a, c):
        return algorithms.transform(lambda x: 2 * x, array(64))

    a, c = iron.tensor(RAMP), iron.zeros(128, dtype=np.int32)
    with pytest.warns(UserWarning, match="uses only the first 64 int32"):
        doubled(a, c)
    assert c.numpy().tolist() == [*range(0, 128, 2), *[0] * 64]
