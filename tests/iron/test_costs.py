"""The estimated costs of C++ kernels."""

import subprocess

import numpy as np
import pytest

import tileviz as tv
from tests.iron.designs import array, one_worker
from tileviz.ir.nodes import Call
from tileviz.ir.walk import statements
from tileviz.iron import costs, native
from tileviz.iron.native import instrumentation
from tileviz.layout import ArrayType

pytestmark = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")

SIZE = 256
TYPES = [array(SIZE), array(SIZE), np.int32]
SOURCE = """
#include <aie_api/aie.hpp>
static int third(int x, int n) { return x / n; }
extern "C" {
void scalar(int *x, int *out, int n) {
  for (int i = 0; i < n; i++) out[i] = 77 * x[i];
}
void rows(int *x, int *out, int n) {
  for (int row = 0; row < 4; row++) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += x[row * n + i];
    out[row] = third(sum, n);
  }
}
void floats(int *x, int *out, int n) {
  for (int i = 0; i < n; i++) ((float *)out)[i] = ((float *)x)[i] * 1.5f + 2;
}
void vector(int *x, int *out, int n) {
  for (int i = 0; i < n; i += 16) aie::store_v(out + i, aie::abs(aie::load_v<16>(x + i)));
}
void hinted(int *__restrict x, int *__restrict out, int n) {
  _Pragma("clang loop min_iteration_count(4)")
  for (int i = 0; i < n; i += 16) aie::store_v(out + i, aie::abs(aie::load_v<16>(x + i)));
}
void counts_down(int *x, int *out, int n) {
  for (int i = 0; i < n; i++)
    for (int left = x[i]; left > 0; left--) out[i] += x[left];
}
void crashes(int *x, int *out, int n) { out[n << 20] = 0; }
}
"""


@pytest.fixture(autouse=True)
def cache(shared_cache, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: shared_cache)


def designed(iron, symbol, step=lambda kernel, x, out: kernel(x, out, SIZE)):
    kernel = iron.ExternalFunction(symbol, source_string=SOURCE, arg_types=TYPES)
    return tv.iron.load(one_worker(iron, lambda x, out: step(kernel, x, out), array(SIZE)))


def cycles(design):
    steps = statements(design.workers[0].program.body)
    return [step.cycles for step in steps if isinstance(step, Call)]


def loops(iron, symbol, n):
    kernel = costs.counting(designed(iron, symbol).kernels[0].model.function)
    return costs.counted_loops(kernel, [np.ones(SIZE, np.int32), np.ones(SIZE, np.int32), n])


def test_each_loop_is_counted_with_the_functions_that_it_calls(iron):
    _, outer, inner = loops(iron, "rows", 50)
    assert (outer.trips, outer.entries, inner.trips, inner.entries) == (4, 1, 200, 4)
    assert outer.operations["scalar_divide", 1] == outer.operations["scalar_store", 1] == 4
    assert inner.operations["scalar_load", 1] == 200


def test_a_vector_operation_counts_once_and_its_lanes_do_not(iron):
    _, loop = loops(iron, "vector", 64)
    assert [loop.operations[kind, 512] for kind in ("load", "alu", "store")] == [4, 4, 4]
    assert ("scalar_load", 1) not in loop.operations


def test_a_loop_that_only_copies_stays_a_loop(each_compiler):
    text = """extern "C" void copy(int *__restrict x, int *__restrict out) {
      for (int i = 0; i < 256; i++) out[i] = x[i];
    }"""
    types = (ArrayType((SIZE,), "int32"),) * 2
    kernel = costs.counting(native.Compiled("copy", text, (*native.chip_flags("aie2"),), types))
    _, loop = costs.counted_loops(kernel, [np.ones(SIZE, np.int32), np.ones(SIZE, np.int32)])
    assert loop.operations["scalar_store", 1] == loop.trips == SIZE


def test_scalar_loops_floats_and_hints_cost_what_the_guide_says(iron):
    scalar, floats, vector, hinted = (
        cycles(designed(iron, symbol))[0] for symbol in ("scalar", "floats", "vector", "hinted")
    )
    assert scalar == pytest.approx(12 * SIZE, rel=0.25)
    assert floats == pytest.approx((80 + 60) * SIZE, rel=0.1)
    assert scalar > 8 * vector > 8 * 3 * hinted


def test_each_call_is_costed_for_its_own_numbers(iron):
    def step(kernel, x, out):
        kernel(x, out, 50)
        kernel(x, out, 200)

    short, long = cycles(designed(iron, "scalar", step))
    assert long == pytest.approx(4 * short, rel=0.05)


def test_a_count_that_the_host_writes_is_followed(iron):
    kernel = iron.ExternalFunction("scalar", source_string=SOURCE, arg_types=TYPES)
    count, mine = iron.Buffer(array(2), use_write_rtp=True), iron.Buffer(array(SIZE))

    def sequence():
        count[1] = SIZE

    worker = iron.Worker(lambda count, mine: kernel(mine, mine, count[1]), [count, mine])
    program = iron.Program(iron.get_current_device(), iron.Runtime(sequence, []), [worker])
    design = program.resolve_program().design
    assert cycles(design) == cycles(designed(iron, "scalar")) and not design.kernels[0].doubts


def test_the_estimate_is_labelled_saved_and_the_same_without_data(iron, tmp_path):
    design = designed(iron, "scalar")
    run = tv.simulate(design, {"a": np.arange(SIZE)})
    assert run["c"][2] == 154 and not run.uncosted
    assert "% on C++ kernels" in run.accuracy and run.accuracy.endswith("estimated cost for scalar")
    tv.save(design, tmp_path / "design.json")
    exported = {}
    exec(tv.emit(design, "python"), exported)
    for again in (design, tv.load(tmp_path / "design.json"), exported["design"]):
        bare = tv.simulate(again, data=False)
        assert (bare.cycles, bare.accuracy) == (run.cycles, run.accuracy)


@pytest.mark.parametrize(
    ("symbol", "step", "doubt"),
    [
        ("counts_down", lambda kernel, x, out: kernel(x, out, SIZE), "varies"),
        ("scalar", lambda kernel, x, out: kernel(x, out, x[0]), "varies"),
        ("floats", lambda kernel, x, out: kernel(x, out, SIZE), "emulated"),
    ],
)
def test_a_doubtful_estimate_says_why(iron, symbol, step, doubt):
    assert doubt in tv.simulate(designed(iron, symbol, step), data=False).accuracy


def test_a_stated_cost_wins(iron):
    tv.iron.model("scalar", cycles=7)
    design = designed(iron, "scalar")
    assert cycles(design) == [7] and "estimated" not in tv.simulate(design, data=False).accuracy


def test_a_kernel_that_finishes_no_trial_has_no_cost(iron):
    assert tv.simulate(designed(iron, "crashes"), data=False).uncosted == ["crashes"]


def test_a_second_estimate_comes_from_the_cache(iron, monkeypatch):
    first = cycles(designed(iron, "vector"))
    monkeypatch.delattr(subprocess, "run")
    monkeypatch.delattr(native.Compiled, "counts")
    assert cycles(designed(iron, "vector")) == first


def test_arms_assembly_is_read_too(tmp_path):
    assembly = """
_sum:
	.file	1 "/project" "sum.cc"
	.loc	1 1 0
	bl	___sanitizer_cov_trace_pc
LBB0_1:                                 ; =>This Inner Loop Header: Depth=1
	bl	___sanitizer_cov_trace_pc
	ldr	s0, [x20], #4
	ldr	s1, [sp, #12]                   ; 4-byte Folded Reload
	fadd	s0, s1, s0
	subs	x21, x21, #1
	b.ne	LBB0_1
	ret
"""
    (rewritten,), counters = instrumentation.instrumented([assembly], tmp_path, lambda file: "")
    assert "bl\t_tileviz_block_1" in rewritten and "sanitizer" not in rewritten
    once = ("scalar_load", "branch", "float_add")
    counts = ", ".join(str(int(kind in once)) for kind in instrumentation.COUNTED_KINDS)
    assert f"block{{0, 1, 0, 1, 0, 0, {{{counts}}}}}" in counters
