import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array, bound, call, one_worker, refusal
from tileviz.analysis import breakdown
from tileviz.iron import native
from tileviz.iron.library import kernels
from tileviz.layout import Pattern
from tileviz.trace import STATES

RAMP = np.arange(8, dtype=np.int32)
TYPES = [array(8), array(8), np.int32]
SHIFT = """
    #include <aie_api/aie.hpp>
    extern "C" void shift(int32_t *restrict x, int32_t *out, int n) {
      event0();
      for (int i = 0; i < n; i++) out[i] = x[i] + AMOUNT;
    }
"""
needs_compiler = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")


def calling(iron, kernel, count=8):
    return one_worker(iron, lambda x, out: kernel(x, out, count))


def shift(iron, text=SHIFT, **options):
    options.setdefault("compile_flags", ["-DAMOUNT=3", "--target=aie2"])
    return iron.ExternalFunction("shift", source_string=text, arg_types=TYPES, **options)


def test_a_model_and_a_cost_apply_from_the_next_call(iron):
    design = calling(iron, iron.Kernel("mine", "mine.o", TYPES))
    assert refusal(iron, design).code == "unmodelled"
    bare = tv.simulate(tv.iron.load(design), data=False)
    tv.iron.model("mine", lambda x, out, n: np.add(x, n, out=out), cycles=lambda x, *_: 100 * x[0])
    assert call(iron, design, RAMP).tolist() == (RAMP + 8).tolist()
    costed = tv.simulate(tv.iron.load(design), data=False)
    core = costed.machine.core_of(costed.design.workers[0].name)
    added = (breakdown(costed) - breakdown(bare))[core, STATES.index("busy")]
    assert (bare.uncosted, costed.uncosted, added) == (["mine"], [], 800)


def test_no_limit_is_named_and_no_advice_given_until_every_kernel_has_a_cost(iron):
    design = calling(iron, iron.Kernel("mine", "mine.o", TYPES))
    bare = tv.profile(tv.iron.load(design))
    assert (bare.limit.kind, bare.limit.of_cycles.kind, bare.advice) == ("unknown", "unknown", [])
    assert "'mine' has no cost" in repr(bare) and "Limited by" not in repr(bare)
    tv.iron.model("mine", cycles=10**6)
    assert tv.profile(tv.iron.load(design)).limit.kind == "kernel"


def test_a_cost_alone_keeps_a_stock_model(iron):
    design = calling(iron, iron.kernels.passthrough(8))
    tv.iron.model("passThroughLine", cycles=10_000)
    run = tv.simulate(tv.iron.load(design), {"a": RAMP})
    assert run["c"].tolist() == RAMP.tolist()
    assert run.cycles > 10_000


@pytest.mark.parametrize(
    "options",
    [{"function": 3}, {"cycles": "many"}, {"source": "absent.cc"}, {"stack": "4k"}],
    ids=str,
)
def test_a_bad_model_is_refused_at_once(options):
    with pytest.raises(tv.DesignError):
        tv.iron.model("mine", **options)


@needs_compiler
def test_scalar_cpp_is_compiled_only_for_values_and_only_once(iron, cache, monkeypatch):
    text = "// tileviz: shift takes 70 cycles" + SHIFT
    design = tv.iron.load(calling(iron, shift(iron, text)))
    assert tv.simulate(design, data=False).uncosted == []
    assert not list(cache.iterdir())
    assert tv.simulate(design, {"a": RAMP})["c"].tolist() == (RAMP + 3).tolist()
    monkeypatch.delattr(subprocess, "run")
    assert call(iron, calling(iron, shift(iron, text)), RAMP).tolist() == (RAMP + 3).tolist()


@needs_compiler
def test_a_saved_design_never_compiles_its_source(iron, cache, tmp_path):
    tv.save(tv.iron.load(calling(iron, shift(iron))), tmp_path / "design.json")
    for file in cache.iterdir():
        file.unlink()
    run = tv.simulate(tv.load(tmp_path / "design.json"), {"a": RAMP})
    assert [finding.code for finding in run.findings] == ["unmodelled"]
    assert not list(cache.iterdir())


@needs_compiler
def test_a_changed_header_is_noticed(iron, tmp_path):
    source = tmp_path / "shift.cc"
    source.write_text('#include "amount.h"' + SHIFT)
    for amount in (1, 2):
        (tmp_path / "amount.h").write_text(f"#define AMOUNT {amount}")
        kernel = iron.ExternalFunction("shift", source_file=source, arg_types=TYPES)
        assert call(iron, calling(iron, kernel), RAMP)[0] == amount
    assert tv.iron.load(calling(iron, kernel)).kernels[0].external.source_text == source.read_text()


@needs_compiler
def test_a_kernel_shares_the_source_of_its_object_file_within_one_design(iron):
    shift(iron, object_file_name="both.o", symbol_prefix="p")
    assert call(iron, calling(iron, iron.Kernel("p_shift", "both.o", TYPES)), RAMP)[0] == 3
    next_design = calling(iron, iron.Kernel("p_shift", "both.o", TYPES))
    assert refusal(iron, next_design).code == "unmodelled"


@needs_compiler
def test_a_prebuilt_kernel_can_be_given_its_source(iron, tmp_path):
    (tmp_path / "half.cc").write_text(
        'extern "C" void half(bfloat16 *x, bfloat16 *out, float by) { *out = *x * by; out[1] = 1; }'
    )
    tv.iron.model("half", source=tmp_path / "half.cc")
    pair = array(2, bfloat16)
    kernel = iron.Kernel("half", "half.o", [pair, pair, np.float32])
    design = one_worker(iron, lambda x, out: kernel(x, out, 0.5), pair)
    assert call(iron, design, np.array([7, 0], bfloat16)).tolist() == [3.5, 1]


@needs_compiler
@pytest.mark.parametrize(
    ("text", "count", "code", "words"),
    [
        (SHIFT, 9, "bounds", "writes outside its argument 2"),
        (SHIFT.replace("i++)", "i++"), 8, "unmodelled", "does not compile"),
        (SHIFT.replace('extern "C"', ""), 8, "unmodelled", 'no extern "C" function'),
    ],
)
def test_faults_in_cpp_are_findings(iron, text, count, code, words):
    finding = refusal(iron, calling(iron, shift(iron, text), count))
    assert finding.code == code
    assert words in finding.message


@needs_compiler
@pytest.mark.parametrize("fault", ["out[1LL << 44] = 1", "__builtin_trap()"])
def test_a_crash_in_cpp_is_a_finding_and_the_next_kernel_still_runs(iron, fault):
    finding = refusal(iron, calling(iron, shift(iron, SHIFT.replace("event0()", fault))))
    assert (finding.code, finding.file) == ("bounds", __file__)
    assert "crashed" in finding.message

    printing = "#include <stdio.h>" + SHIFT.replace("event0()", 'puts("hi"); fflush(stdout)')
    assert call(iron, calling(iron, shift(iron, printing)), RAMP).tolist() == (RAMP + 3).tolist()


@needs_compiler
def test_an_array_passed_twice_is_one_array(iron):
    kernel = shift(iron, SHIFT.replace("*restrict x", "*x").replace("x[i] +", "x[0] +"))

    def step(x, out):
        out[:] = x
        kernel(out, out, 8)

    assert call(iron, one_worker(iron, step), RAMP).tolist() == [3] + [6] * 7


@pytest.mark.parametrize(
    ("cycles", "words"), [(lambda x: 1, "one shape for each"), (lambda *_: "a", "cannot take a")]
)
def test_a_faulty_cost_function_is_a_finding(iron, cycles, words):
    tv.iron.model("mine", cycles=cycles)
    assert words in refusal(iron, calling(iron, iron.Kernel("mine", "mine.o", TYPES))).message


def test_without_a_compiler_a_kernel_is_unmodelled(iron, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    finding = refusal(iron, calling(iron, shift(iron)))
    assert (finding.code, "there is no compiler" in finding.message) == ("unmodelled", True)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda k, x, out: k(x, out), "expects 3 arguments, and is given 2"),
        (lambda k, x, out: k(x[:4], out, 8), "declared as 8 int32, and is given 4 int32"),
        (lambda k, x, out: k(x[::-1], out, 8), "must be contiguous"),
        (lambda k, x, out: k(x, out, 32), "work on 32 elements of an array that has 8"),
    ],
)
def test_wrong_arguments(iron, step, words):
    design = one_worker(iron, lambda x, out: step(iron.kernels.passthrough(8), x, out))
    assert words in refusal(iron, design).message


UNMODELLED = {"cascade_mm", "bn_conv2dk1_relu_xy_pool_padded"}
FACTORIES = [name for name in kernels.__all__ if not name.startswith("_")]


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in FACTORIES
        if name not in UNMODELLED
        and "_partial_" not in name
        and not name.endswith(("_ref", "_dims"))
    ],
)
def test_every_factory_gives_a_stock_kernel_that_remembers_it(iron, name):
    kernel = bound(iron, getattr(iron.kernels, name)())
    assert len(tv.kernels.STOCK[kernel.stock].arguments) == len(kernel.external.parameters)
    assert kernel.external.factory == name


def test_a_sibling_remembers_its_factorys_arguments(iron):
    external = bound(iron, iron.kernels.mm(32, output_dtype=np.int32).zero).external
    assert external.arguments == (("dim_m", 32), ("output_dtype", "int32"))
    assert (external.symbol, external.member) == ("zero_i32", "zero")


def test_only_the_librarys_own_kernels_get_its_models(iron):
    def stock(kernel):
        return bound(iron, kernel).stock

    assert stock(iron.Kernel("passThroughLine", "old.o", TYPES)) == "aie.pass_through"
    assert stock(iron.Kernel("passThroughLine", "old.o", TYPES[:2])) is None
    assert stock(iron.ExternalFunction("passThroughLine", None, None, "aie::x", TYPES)) is None
    assert stock(iron.Kernel("matmul_i16_i16", "mm.o", [array(4096, np.int16)] * 3)) is None


@pytest.mark.parametrize(("device", "dims"), [("npu1", (4, 4, 4)), ("npu2", (4, 4, 8))])
def test_mm_takes_its_devices_blocks(iron, device, dims):
    iron.set_current_device(iron.device.from_name(device))
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16), np.int16)
    mm = iron.kernels.mm(16, 16, 16)
    r, s, t = mm.mac_dims

    def blocked(matrix, block):
        return matrix.ravel()[Pattern.tiles((16, 16), block).indices()]

    def step(x, out, weights):
        mm.zero(out)
        mm(x, weights, out)

    weights = iron.Buffer(initial_value=blocked(b, (s, t)))
    design = one_worker(iron, step, array((16, 16), np.int16), None, weights)
    assert mm.mac_dims == dims
    assert call(iron, design, blocked(a, (r, s))).tolist() == blocked(a @ b, (r, t)).tolist()
