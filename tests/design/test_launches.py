"""Designs of several launches are built, checked, edited, saved and exported like any other."""

import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.design.launches import W, X, by_hand, compiled, host, layer
from tileviz.design import connect
from tileviz.design.files import dumps, loads

A = np.arange(64) % 9


def is_right(design, name="a"):
    run = tv.simulate(design, {name: A})
    return run.ok and (run["c"] == 2 * A * np.arange(64)).all()


def message_of(design):
    return tv.check(design)[0].message


@pytest.mark.parametrize("target", ["npu1", "mesh"])
def test_launches_by_hand(target):
    design = by_hand(target=target)
    assert design.launches == ("first", "second") and is_right(design)
    assert [each.role for each in design.tensors] == ["input", "output", "scratch", "scratch"]


def test_a_scratch_tensor_takes_no_values():
    with pytest.raises(tv.DesignError, match="'weights' is a constant"):
        tv.simulate(by_hand(), {"a": A, "weights": A})


def test_a_part_must_be_in_one_launch_that_starts():
    assert "tv.launch('third')" in message_of(by_hand(second="third"))
    assert "is in no launch" in message_of(by_hand(second=""))
    assert "Only tensors" in message_of(tv.edits.update(by_hand(), "forward", launch="first"))
    assert "not its launch" in message_of(by_hand(second="first"))


def test_a_launch_must_await_its_results():
    def hasty(a, middle, weights, c, first_in, first_out, *others):
        tv.launch("first")
        first_in.fill(a)
        tv.finish()
        first_out.drain(middle)
        tv.launch("second")

    assert "Call tv.finish() before" in message_of(by_hand(sequence=hasty))


def test_a_launch_starts_once_and_from_the_host():
    def twice(*parts):
        host(*parts)
        tv.launch("first")

    assert "each launch once" in message_of(by_hand(sequence=twice))
    g = tv.Builder()
    g.worker(lambda: tv.launch("first"))
    assert "only the host" in message_of(g.build())


def test_edits_in_a_later_launch():
    design = by_hand()
    for old, new in (("a", "x"), ("middle", "m"), ("multiplier", "w"), ("second_in", "f")):
        design = tv.edits.rename(design, old, new)
    assert is_right(design, "x") and is_right(tv.edits.update(design, "f", depth=5), "x")
    assert is_right(connect.spread(design, "w", 2), "x")
    assert "different launches" in connect.why_not(design, "doubler", "w")


@pytest.mark.parametrize("design", [by_hand, lambda: compiled("mesh")])
def test_removing_any_part_is_reported_and_drawn(design):
    for name in list(design().by_name)[::3]:
        broken = tv.edits.remove(design(), name)
        assert tv.check(broken) and tv.emit(broken, "dot")
    assert tv.views.graph(broken).svg


@pytest.mark.parametrize("target", ["npu1", "mesh", None])
def test_saving_and_exporting(target):
    design = compiled(target) if target else by_hand()
    assert loads(dumps(design)) == design
    exec(tv.emit(design, "python"), names := {})
    assert names["design"] == replace(design, origin=None)
    assert tv.emit(design, "dot").count("subgraph cluster") == len(design.launches)


def test_the_export_of_a_built_design_needs_no_corrections():
    script = tv.emit(by_hand(), "python")
    assert "g.update" not in script and "scratch=True" in script


def test_a_damaged_constant_is_reported():
    assert "has 2 values" in message_of(tv.edits.update(by_hand(), "weights", initial=bytes(8)))
    padded = tv.edits.update(by_hand(), "middle", padding=((0, 1), (0, 1)))
    assert "one pair for each axis" in message_of(padded)


def test_a_function_that_is_one_program_is_exported_as_a_function():
    design = tv.compile(layer, X, W, target="coproc")
    exec(script := tv.emit(design, "python"), names := {})
    run = tv.simulate(names["design"], {"x": X, "w": W})
    np.testing.assert_allclose(run["out"], layer(X, W), rtol=1e-5)
    assert "@tv.kernel" not in script and run.cycles == tv.simulate(design, data=False).cycles
