import numpy as np
import pytest
from hypothesis import given, settings

import tileviz as tv
from tests.strategies.bodies import random_body
from tests.strategies.graphs import random_case, seeds


def test_the_path_runs_through_join_worker_and_split():
    path = tv.provenance(tv.simulate(tv.examples.split_join(), data=False), "c", 34)
    assert [(step.node, step.text) for step in path.steps] == [
        ("c", "element 34 of 'c', drained from 'join_out'"),
        ("join", "element 10 of object 1 in the join 'join', slice 1 at offset 8"),
        ("w1", "element 2 of object 1 of 'w1_out', computed in worker 'w1'"),
        ("split", "element 10 of object 1 in the split 'split', slice 1 at offset 8"),
        ("a", "element 34 of the input 'a'"),
    ]
    assert path.steps[2].source.text == "out[:] = x + 1"


def test_a_product_comes_from_its_tiles_rows_and_columns():
    run = tv.simulate(tv.examples.whole_array_gemm(256, 128, 256), data=False)
    inputs = tv.provenance(run, "C", (70, 200)).inputs
    assert inputs["A"].tolist() == list(range(64 * 128, 128 * 128))
    assert set(inputs["B"] % 256) == set(range(192, 224))


def assert_sufficient(design, inputs, output, seed):
    """Changing every input element that is not on the path leaves the value as it was."""
    run, chance = tv.simulate(design, inputs), np.random.default_rng(seed)
    if run.ok:
        at = int(chance.integers(run[output].size))
        path = tv.provenance(run, output, at)
        scrambled = {
            name: chance.integers(0, 100, v.shape).astype(v.dtype) for name, v in inputs.items()
        }
        for name, elements in path.inputs.items():
            scrambled[name].flat[elements] = inputs[name].flat[elements]
        assert path.complete
        assert tv.simulate(design, scrambled)[output].flat[at] == run[output].flat[at]


@given(seeds)
@settings(max_examples=80)
def test_a_path_through_any_graph_misses_no_input(seed):
    design, inputs, expected = random_case(seed)
    assert_sufficient(design, inputs, list(expected)[-1], seed)


@given(
    seeds.map(random_body).filter(lambda b: "when" not in b.source and "1] % 4" not in b.source),
    seeds,
)
@settings(max_examples=150)
def test_a_path_through_any_body_misses_no_input(body, seed):
    arrays = body.arrays()
    assert_sufficient(body.design(arrays), {name: arrays[name] for name in "ab"}, "out", seed)


def test_a_path_names_only_what_was_read():
    def mirror(x, out):
        for i in tv.range(8):
            out[i] = x[7 - i]
        out[2] = out[2] + x[0]

    g = tv.Builder()
    g.output("c", g.map(mirror, g.input("a", 16, chunk=8)))
    run = tv.simulate(g.build(), data=False)
    assert [tv.provenance(run, "c", at).inputs["a"].tolist() for at in (1, 10)] == [[6], [8, 13]]


def test_the_first_wrong_element_is_traced():
    a = np.arange(48)
    run = tv.simulate(tv.examples.split_join(), {"a": a})
    assert tv.first_wrong(run, {"c": a + 1}) is None
    path = tv.first_wrong(run, {"c": a + 1 + (a >= 11)})
    assert repr(path).startswith("c[11] is 12, not 13 (37 of 48 are wrong). It comes from\n")
    with pytest.raises(tv.DesignError, match="not an index of 'c'"):
        tv.provenance(run, "c", 48)
