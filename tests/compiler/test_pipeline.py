import warnings

import numpy as np
import pytest

import tileviz as tv
from tileviz.compiler import LoopSchedule, Options, Pass, run_passes
from tileviz.ir import nodes as n
from tileviz.targets import TARGETS, compiled

A = np.ones((64, 64), np.int32)


@tv.kernel
def scale(a, out, factor=3):
    for i, j in tv.grid(*a.shape):
        out[i, j] = a[i, j] * factor


@tv.kernel
def whole(a, out):
    out[:] = a + 1


@pytest.mark.parametrize("target", ["npu1", "wormhole", "coproc", "ipu"])
def test_the_stages_are_the_targets_passes_in_order(target):
    design = tv.compile(scale, A, A, target=target, vectorize=False)
    names = [stage.name for stage in tv.passes(design)]
    assert names == ["kernel", *(p.name for p in TARGETS[target].passes if p.name != "align")]


def test_a_pass_that_breaks_the_program_is_named():
    store = n.Store(n.Ref("nowhere"), n.Const(1))
    broken = Pass("break", "Breaks it.", lambda typed, _: typed.with_body((store,)))
    with pytest.raises(tv.DesignError) as caught:
        run_passes([broken], LoopSchedule(scale.trace(A, A), Options()))
    assert "'break'" in caught.value.__notes__[0]


def test_later_passes_see_a_decision_and_one_that_is_given_is_kept():
    passes = [
        Pass("count", "Counts.", decide=lambda typed, _: len(typed.types)),
        Pass("tell", lambda schedule: f"There are {schedule.decisions['count']}."),
    ]
    kernel = scale.trace(A, A)
    _, counted, told = run_passes(passes, LoopSchedule(kernel, Options()))
    assert (counted.decision, told.change) == (2, "There are 2.")
    given = LoopSchedule(kernel, Options(), decisions={"count": 7})
    assert run_passes(passes, given)[-1].change == "There are 7."


def test_the_ipus_map_stage_holds_the_mappings_of_its_design():
    design = tv.compile(scale, A, A, target="ipu", mapping={"a": [5, 6]})
    (stage,) = (each for each in tv.passes(design) if each.name == "map")
    assert stage.decision == {tensor.name: tensor.mapping for tensor in design.tensors}


def test_each_trace_has_its_own_constants():
    first, second = scale.trace(A, A, 4), scale.trace(A, A, factor=5)
    assert (first.constants, second.constants) == ({"factor": 4}, {"factor": 5})


@pytest.mark.parametrize(
    ("kernel", "target", "option", "reason"),
    [
        (scale, "coproc", "cores", "only one of its queues computes"),
        (scale, "ipu", "depth", "never compute and exchange"),
        (whole, "coproc", "depth", "not cut into tiles"),
        (whole, "coproc", "tile", "not one tv.grid"),
        (whole, "wormhole", "tile", "not one tv.grid"),
    ],
)
def test_an_option_with_no_effect_warns_at_the_users_line(kernel, target, option, reason):
    with pytest.warns(UserWarning, match=f"{option}= has no effect on {target}.*{reason}") as seen:
        design = tv.compile(kernel, A, A, target=target, vectorize=False, **{option: 4})
    assert [each.filename for each in seen] == [__file__]
    with warnings.catch_warnings(action="error"):
        plain = tv.compile(kernel, A, A, target=target, vectorize=False)
        compiled(kernel.trace(A, A), target, Options(**{option: 4}))  # as advice and repair do
    assert (design.sequence, design.workers) == (plain.sequence, plain.workers)


@pytest.mark.parametrize("target", TARGETS)
def test_an_option_with_an_effect_is_silent(target):
    given = {
        option: 3 for option in ("tile", "cores", "depth") if option in TARGETS[target].options
    }
    with warnings.catch_warnings(action="error"):
        tv.compile(scale, A, A, target=target, **given)
