"""What `tv.compile` makes is an ordinary Design, which remembers its passes."""

import numpy as np
import pytest

import tileviz as tv
from tests.compiler.running import numbers, ran
from tileviz.examples import kernels

A, B = numbers(64, 96), numbers(96, 128)


def matmul(target, **options):
    return tv.compile(kernels.matmul, A, B, A @ B, target=target, vectorize=False, **options)


def test_it_is_saved_with_its_passes(target, tmp_path):
    design = matmul(target)
    tv.save(design, tmp_path / "matmul.tileviz.json")
    loaded = tv.load(tmp_path / "matmul.tileviz.json")
    assert loaded == design
    assert list(map(repr, tv.passes(loaded))) == list(map(repr, tv.passes(design)))


def test_each_pass_says_what_it_changed():
    stages = tv.passes(matmul("wormhole"))
    names = "kernel pad split stage mask group serialise hoist distribute"
    assert [stage.name for stage in stages] == names.split()
    assert len({stage.change for stage in stages}) == len(stages)


def test_an_edited_design_runs_but_has_no_passes(target):
    design = matmul(target)
    edited = tv.edits.update(design, design.fifos[0].name, depth=1)
    np.testing.assert_array_equal(tv.simulate(edited, {"a": A, "b": B})["out"], A @ B)
    with pytest.raises(tv.DesignError, match="edited"):
        tv.passes(edited)


def test_more_cores_and_double_buffering_each_save_time(target):
    def cycles(**options):
        return tv.simulate(matmul(target, tile=32, **options), data=False).cycles

    assert cycles(cores=4) < cycles(cores=1) < cycles(cores=1, depth=1)


def test_the_npu_shares_work_through_memory_tiles():
    design = matmul("npu1", tile=32, cores=4)
    assert len(design.workers) == 4
    assert sorted(link.kind for link in design.links) == ["forward", "join", "split"]


def test_an_input_is_required_and_a_device_runs_again(target):
    device = tv.Device(matmul(target))
    with pytest.raises(tv.DesignError, match="'b'"):
        device.run({"a": A})
    for scale in (1, 2):
        run = device.run({"a": scale * A, "b": B})
        assert run.findings == ()
        np.testing.assert_array_equal(run["out"], scale * A @ B)


def test_an_int_is_a_constant_and_a_kernel_can_be_called():
    @tv.kernel
    def scale(a, factor, out):
        for i in tv.grid(len(a)):
            out[i] = a[i] * factor

    a, out = numbers(2, 50)
    run = tv.simulate(tv.compile(scale, a, 3, out), {"a": a})
    scale(a, 3, out)
    assert run["out"].tolist() == out.tolist() == (3 * a).tolist()


def test_what_a_kernel_does_not_write_stays_undefined(target):
    @tv.kernel
    def positives(a, out):
        for i in tv.grid(len(a)):
            with tv.when(a[i] > 0):
                out[i] = a[i]

    a = numbers(100)
    np.testing.assert_array_equal(ran(positives, a, a, target=target).defined("out"), a > 0)


def test_arguments_may_be_named_and_one_array_may_be_given_twice():
    @tv.kernel
    def scale(out, a, *, factor=1):
        for i in tv.grid(len(a)):
            out[i] = a[i] * factor

    a = np.arange(4)
    assert tv.simulate(tv.compile(scale, a, a=a, factor=3), {"a": a})["out"][3] == 9
    scale(a, a, factor=2)
    assert a.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("first", [0, 32, 40])
def test_only_the_tiles_that_are_written_are_defined(first, target):
    @tv.kernel
    def lower_rows(out):
        for i, j in tv.grid(96 - first, 64):
            out[first + i, j] = 1

    defined = ran(lower_rows, numbers(96, 64), target=target).defined("out")
    assert defined.sum(1).tolist() == [0] * first + [64] * (96 - first)
