"""The costs of IRON's kernels and of scalar routines, as a design meets them."""

import pytest

import tileviz as tv
from tileviz.analysis import breakdown
from tileviz.ir.types import Type
from tileviz.kernels import STOCK
from tileviz.targets.npu.timings import NPU1_TIMINGS, NPU2_TIMINGS
from tileviz.trace import STATES


def cost(kernel, chip, dtype, *sizes):
    types = [Type((size,), dtype) for size in sizes]
    return STOCK[kernel.stock].cycles(kernel, types, chip.vector_unit)


def busy(body, dtype, target="npu1"):
    g = tv.Builder(target)
    g.output("c", g.map(body, g.input("a", 64, dtype, chunk=64), name="w"))
    run = tv.simulate(g.build(), data=False)
    return breakdown(run)[run.machine.core_of("w"), STATES.index("busy")]


@pytest.mark.parametrize("timings", [NPU1_TIMINGS, NPU2_TIMINGS])
def test_every_library_kernel_is_timed_and_no_case_is_out_of_reach(timings):
    untimed = {name for name in STOCK if name.startswith("aie.")} - timings.keys()
    assert all(name.startswith("aie.cascade_") for name in untimed)  # none of those was traced
    for name in timings.keys() & STOCK.keys():
        cases = [set(case.split()) for case in timings[name]]
        assert not any(a <= b for at, a in enumerate(cases) for b in cases[at + 1 :]), name
        options = {word.split("=")[0] for case in cases for word in case if "=" in word}
        assert options <= dict(STOCK[name].kernel.options).keys(), name


def test_rates_follow_a_changed_chip():
    def copying(**changes):
        return cost(tv.kernels.copy, tv.chip("npu2", **changes), "int32", 8192, 8192)

    def multiplying(**changes):
        return cost(tv.kernels.matmul, tv.chip("npu2", **changes), "int8", 32768, 32768, 1024)

    assert copying() / copying(lanes=32) == pytest.approx(2, rel=0.05)
    assert multiplying() / multiplying(macs=1024) == pytest.approx(2, rel=0.1)


def test_block_floats_make_a_bfloat16_product_several_times_faster_on_npu2():
    native, emulated = (
        cost(tv.kernels.matmul.using(r=r, s=8, t=8), tv.chip("npu2"), "bfloat16", *[4096] * 3)
        for r in (4, 8)
    )
    assert 5 < native / emulated < 10


def test_scalar_floats_and_divisions_are_library_calls_on_the_npus_alone():
    def product(x, out):
        out[:] = x * 3

    def third(x, out):
        out[:] = x // 3

    def quarter(x, out):
        out[:] = x // 4

    plain = busy(product, "int32")
    assert busy(product, "float32") > 5 * plain and busy(third, "uint32") > 4 * plain
    assert busy(quarter, "uint32") == plain < busy(quarter, "int32")
    assert busy(product, "float32", "mesh") == busy(third, "int32", "mesh")
