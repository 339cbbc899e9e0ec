import pickle

import numpy as np
import pytest

import tileviz as tv
from tileviz.design import edits
from tileviz.layout import ArrayType


def copy(x, out):
    out[:] = x


def test_object_sizes_and_the_output_follow_from_the_input():
    design = tv.examples.posterise()
    types = {element.name: element.type.shape for element in (*design.fifos, *design.tensors)}
    assert types["photo_in"] == types["join_out"] == (8, 512, 3)
    assert types["split_out0"] == types["w3_out"] == (2, 512, 3)
    assert types["poster"] == (600, 512, 3)


@pytest.mark.parametrize(("shape", "ways"), [(7, 1), (60, 5), ((9, 14), 2), ((101, 3), 3)])
def test_awkward_shapes_get_objects_that_work(shape, ways):
    g = tv.Builder()
    g.output("c", g.join([g.map(copy, part) for part in g.split(g.input("a", shape), ways)]))
    a = np.arange(np.prod(shape)).reshape(shape)
    np.testing.assert_array_equal(tv.simulate(g.build(), {"a": a})["c"], a)


def test_every_part_remembers_the_users_line():
    g = tv.Builder()
    g.output("c", g.map(copy, g.input("a", 8)))
    line = test_every_part_remembers_the_users_line.__code__.co_firstlineno + 2
    assert {(part.source.file, part.source.line) for part in g.build().elements} == {
        (__file__, line)
    }


def test_two_models_of_one_name_stay_apart():
    def adding(amount):
        @tv.model(cycles=1)
        def shift(x, out):
            out[:] = x + amount

        return shift

    g = tv.Builder()
    stock = tv.kernels.scale
    stream = g.map(adding(10), g.map(adding(1), g.input("a", 4)))
    g.output("c", g.map(stock.using(factor=3), g.map(stock, stream)))
    assert tv.simulate(g.build(), {"a": [0, 1, 2, 3]})["c"].tolist() == [66, 72, 78, 84]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda g, a: g.split(a, 5), "do not split evenly 5 ways"),
        (lambda g, a: g.map(lambda x: x + 1, a), "cannot take the 2 arguments"),
        (lambda g, a: g.map(lambda x, out: x + 1, a), "returns a value"),
        (lambda g, a: tv.model(copy), r"@tv.model\(cycles=100\)"),
        (lambda g, a: g.map(copy, a, name="a"), "'a' is taken by a tensor"),
        (lambda g, a: g.map(copy, a, depth=0), "0 is not a valid depth"),
        (lambda g, a: g.map(copy, a, tile="corner"), "not a valid tile"),
        (lambda g, a: g.map(copy, a, into=a), "already has a producer"),
        (lambda g, a: g.map(copy, [a]), "needs a fifo"),
        (lambda g, a: g.worker(copy, a, a), r"pass .reader\(\) or .writer\(\)"),
        (lambda g, a: g.map(copy, tv.Builder().input("a", 48)), "another builder"),
        (lambda g, a: g.input("b\n", 4), "not a valid name"),
        (lambda g, a: g.input("b", 4, depth=0), "not a valid depth"),
        (lambda g, a: g.split(a, 2, tile=(0,)), "not a valid tile"),
        (lambda g, a: g.forward(a, tile=(0,)), "not a valid tile"),
        (lambda g, a: g.join([a], tile=(0,)), "not a valid tile"),
    ],
)
def test_a_bad_step_is_refused_and_changes_nothing(step, words):
    g = tv.Builder()
    a = g.input("a", 48)
    before = g.build()
    with pytest.raises(tv.DesignError, match=words):
        step(g, a)
    assert g.build() == before


def test_renaming_carries_every_reference_along():
    design = tv.examples.whole_array_gemm(256, 64, 128)
    for old in ("A", "A0", "core0_0", "join0"):
        design = edits.rename(design, old, f"<{old}>")
    a, b = np.ones((256, 64)), np.ones((64, 128))
    assert (tv.simulate(design, {"<A>": a, "B": b})["C"] == 64).all()


def test_removing_a_worker_removes_its_fifos():
    design = edits.remove(tv.examples.split_join(), ["w1"])
    assert {"w1", "w1_out", "split_out1"}.isdisjoint(design.by_name)
    assert len(design.fifos) == 6


def test_an_edit_leaves_the_original_alone():
    design = tv.examples.split_join()
    edited = edits.update(design, "a_in", depth=np.int64(3))
    assert (design.by_name["a_in"].depth, edited.by_name["a_in"].depth) == (2, 3)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda d: edits.remove(d, ["w0_out"]), "nothing connected to its output 'out'"),
        (lambda d: edits.remove(d, ["join_out"]), "'c' is not connected"),
        (lambda d: edits.update(d, "join", offsets=[0, 8]), "2 offsets for 3 branches"),
        (
            lambda d: edits.update(d, "join", offsets=[0, 16, 8]),
            r"Did you mean offsets \[0, 8, 16\]",
        ),
        (lambda d: edits.update(d, "join", kind="forward"), "Only a join takes more than one"),
        (lambda d: edits.update(d, "a", type=ArrayType((48,), "float32")), "converts nothing"),
        (lambda d: edits.update(d, "w0_out", type=ArrayType((8,), "int16")), "converts nothing"),
        (lambda d: edits.update(d, "w0_out", type=ArrayType((2, 4), "int32")), "do not match"),
        (lambda d: edits.update(d, "w0_out", initial=bytes(32)), "1 object of 8 int32"),
    ],
)
def test_a_wrong_design_gives_findings_and_no_exception(edit, words):
    run = tv.simulate(edit(tv.examples.split_join()), data=False)
    assert {finding.code for finding in run.findings} == {"structure"}
    with pytest.raises(tv.DesignError, match=words):
        _ = run.cycles


def test_a_chain_far_too_long_for_the_chip_builds_and_is_refused():
    (finding,) = tv.check(tv.examples.pipeline(400, 2))
    assert "400 workers" in finding.message


def test_a_design_with_stock_kernels_can_be_pickled():
    design = tv.examples.whole_array_gemm(256, 64, 128)
    assert pickle.loads(pickle.dumps(design)) == design
