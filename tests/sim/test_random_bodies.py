"""NumPy, the reference evaluator and the simulator agree on what a body computes."""

import numpy as np
from hypothesis import given, settings

import tileviz as tv
from tests.strategies.bodies import random_body
from tests.strategies.graphs import seeds
from tileviz.ir.interpreter import evaluate


def assert_same(actual, expected, body):
    np.testing.assert_allclose(
        actual, expected, 1e-4 * (actual.dtype.kind == "f"), err_msg=body.source
    )


@given(seeds)
@settings(max_examples=250)
def test_numpy_the_evaluator_and_the_simulator_agree(seed):
    body = random_body(seed)
    arrays = body.arrays()
    design = body.design(arrays)
    (worker,) = design.workers
    inputs = {name: arrays[name] for name in "ab"}

    run = tv.simulate(design, inputs)
    given = {"a": [arrays["a"]], "b": [arrays["b"]], "scratch": arrays["scratch"].copy()}
    (reference,) = evaluate(worker.program, design.parameter_types(worker), given)["out"]
    with np.errstate(all="ignore"):
        body.on_arrays()(**arrays)

    assert not run.findings
    assert_same(reference, arrays["out"], body)
    assert_same(run["out"], reference, body)
    assert tv.simulate(design, inputs, data=False).cycles == run.cycles


@given(seeds.map(random_body).filter(lambda body: "when" not in body.source))
@settings(max_examples=120)
def test_a_defined_element_never_depends_on_unwritten_memory(body):
    inputs = {name: body.arrays()[name] for name in "ab"}
    run = tv.simulate(body.design({"scratch": None}), inputs)
    defined = run.defined("out")
    assert defined.all() or "scratch" in body.source
    for garbage in (1, 2):
        other = tv.simulate(body.design(body.arrays(garbage)), inputs)
        assert_same(other["out"][defined], run["out"][defined], body)
