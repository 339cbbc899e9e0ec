"""AMD's own verifiers, placer, allocators, router and instruction lowering accept the exports."""

import pytest

import tileviz as tv
from tests.conftest import NO_MLIR_AIE
from tests.emit import designs
from tests.strategies.npu_designs import add_one, random_design
from tests.targets.npu import amd
from tileviz.findings import errors


@pytest.fixture(params=["mlir", "iron"])
def objections(request):
    """A function from designs to what AMD says against each one's export."""
    if not amd.AIE_OPT:
        pytest.skip(f"{NO_MLIR_AIE}: there is no aie-opt on PATH")
    if request.param == "iron" and not amd.PYTHON:
        pytest.skip(f"{NO_MLIR_AIE}: MLIR_AIE_PYTHON is not set")
    return lambda *designs, **options: amd.objections(
        request.param, [tv.emit(design, request.param, **options) for design in designs]
    )


def is_exportable(design):
    findings = tv.check(design)
    return not errors(findings) and all(finding.kind != "no_export" for finding in findings)


def test_the_gallery_builds(objections):
    gallery = {make.__name__: make() for make in (*designs.EXAMPLES, *designs.FEATURES)}
    sound = {name: each for name, each in gallery.items() if not errors(tv.check(each))}

    assert dict(zip(sound, objections(*sound.values()), strict=True)) == dict.fromkeys(sound)


def test_random_designs_that_pass_the_check_build(objections):
    drawn = filter(None, map(random_design, range(24)))
    sound = [design for design in drawn if is_exportable(design)]

    assert len(sound) >= 8
    assert objections(*sound) == [None] * len(sound)


def test_our_placement_builds_where_amds_own_does_not(objections):
    g = tv.Builder("npu1")
    parts = g.split(g.input("a", 128, chunk=64, depth=3), 4, depth=3)
    g.output("c", g.join([g.map(add_one, part) for part in parts], depth=3))

    assert objections(g.build()) == [None]
    assert objections(g.build(), pin=False) != [None]


def test_a_design_that_does_not_fit_does_not_build(objections):
    (objection,) = objections(designs.mapped(add_one, size=4096))

    assert "memory" in objection or "allocat" in objection
