"""What `vectorize=True` does to a worker's cycles."""

import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.strategies.bodies import random_body
from tileviz.analysis import breakdown
from tileviz.compiler.cycles import program_cycles
from tileviz.kernels.aie import floats
from tileviz.trace import STATES

NPUS = pytest.mark.parametrize("target", ["npu1", "npu2"])


def mapped(body, inputs=1, dtype="bfloat16", target="npu1", shape=1024, out=None, vectorize=True):
    g = tv.Builder(target)
    given = [g.input(name, shape, dtype, chunk=shape) for name in "ab"[:inputs]]
    g.output("c", g.map(body, *given, dtype=out, vectorize=vectorize))
    return g.build()


def busy(design):
    run = tv.simulate(design, data=False)
    return breakdown(run)[run.machine.core_of("w0"), STATES.index("busy")]


def add(a, b, out):
    out[:] = a + b


def relu(x, out):
    out[:] = np.maximum(x, 0)


def softmax(x, out):
    powers = np.exp(x - x.max())
    out[:] = powers / powers.sum()


def layer_norm(x, out):
    centred = x - x.sum() / 1024
    out[:] = centred / np.sqrt((centred * centred).sum() / 1024 + 1e-5)


@NPUS
@pytest.mark.parametrize(
    ("body", "inputs", "library"),
    [
        (add, 2, tv.kernels.add),
        (relu, 1, tv.kernels.relu),
        (softmax, 1, lambda x, out: floats.softmax(x, out, 1024)),
        (layer_norm, 1, lambda x, out: floats.normalise(x, out, 1024)),
    ],
)
def test_a_vectorised_body_is_near_the_measured_library_kernel(target, body, inputs, library):
    ours, theirs = (busy(mapped(each, inputs, target=target)) for each in (body, library))
    assert 0.8 < ours / theirs < 1.6


def test_an_independent_loop_costs_what_the_array_statement_does():
    def loop(a, b, out):
        for i in tv.range(1024):
            out[i] = a[i] + b[i]

    assert busy(mapped(loop, 2)) == busy(mapped(add, 2))


def test_a_loop_that_depends_on_its_last_trip_stays_scalar():
    def running(x, out):
        out[0] = x[0]
        for i in tv.range(1, 1024):
            out[i] = out[i - 1] + x[i]

    assert busy(mapped(running, 1, "int32")) == busy(mapped(running, 1, "int32", vectorize=False))


@pytest.mark.parametrize("dtype", ["int64", "float64", "float16"])
def test_a_type_that_vectors_cannot_hold_stays_scalar(dtype):
    assert busy(mapped(add, 2, dtype)) == busy(mapped(add, 2, dtype, vectorize=False))


def test_the_widest_type_sets_the_lanes():
    def widened(a, b, out):
        out[:] = (a.astype(np.int32) + b) >> 1

    def narrow(a, b, out):
        out[:] = (a + b) >> 1

    assert busy(mapped(widened, 2, "int8")) > 1.3 * busy(mapped(narrow, 2, "int8"))


@NPUS
def test_float32_products_are_emulated(target):
    def squared(x, out):
        out[:] = x * x

    slow, fast = (busy(mapped(squared, 1, dtype, target)) for dtype in ("float32", "bfloat16"))
    assert slow > 8 * fast


@NPUS
@pytest.mark.parametrize(("dtype", "wide"), [("int8", "int32"), ("bfloat16", "float32")])
def test_a_product_costs_the_stock_kernel_and_its_shuffles(target, dtype, wide):
    def product(a, b, out):
        out[:] += a.astype(wide) @ b.astype(wide)

    bodies = product, tv.kernels.matmul
    ours, stock = (busy(mapped(body, 2, dtype, target, (32, 32), wide)) for body in bodies)
    assert stock < ours < 2 * stock


def test_its_times_are_labelled():
    assert "on vectorised bodies" in tv.simulate(mapped(softmax), data=False).accuracy
    assert "uncalibrated" in tv.simulate(mapped(softmax, 1, "float32"), data=False).accuracy


def test_wider_vectors_are_faster():
    assert busy(mapped(softmax, target=tv.chip("npu1", lanes=16))) < 0.7 * busy(mapped(softmax))


@pytest.mark.parametrize("target", ["npu1", "mesh", "wormhole"])
@pytest.mark.parametrize("vectorize", [False, True])
def test_the_compilers_figure_is_the_simulators(target, vectorize):
    design = mapped(softmax, target=target, vectorize=vectorize)
    worker = design.by_name["w0"]
    code = worker.program, design.parameter_types(worker), tv.chip(target)
    assert program_cycles(*code, vectorize=vectorize) == busy(design)


def test_the_switch_is_saved_and_exported(tmp_path):
    tv.save(design := mapped(relu), tmp_path / "relu.tileviz.json")
    assert tv.load(tmp_path / "relu.tileviz.json").by_name["w0"].vectorize
    assert "vectorize=True" in tv.emit(design, "python")


def test_random_bodies_keep_their_values_and_get_no_slower():
    for seed in range(30):
        body = random_body(seed)
        arrays = body.arrays()
        design, inputs = body.design(arrays), {name: arrays[name] for name in "ab"}
        switched = replace(design, workers=(replace(design.workers[0], vectorize=True),))
        scalar, vector = tv.simulate(design, inputs), tv.simulate(switched, inputs)
        np.testing.assert_array_equal(vector["out"], scalar["out"])
        assert vector.cycles <= scalar.cycles, body.source
