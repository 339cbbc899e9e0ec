"""LLVM's own tools parse, verify and run the standard operations of exported cores.

They know nothing of the `aie` dialect, so each core becomes a function and its buffers globals.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tileviz as tv
from tests.emit.programs import EXPRESSIONS, OPERATIONS, operation_samples, same, sample, values
from tileviz.emit import emit

LLVM = Path("/usr/lib/llvm-22")
PASSES = [
    "--arith-expand=include-bf16=true",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]

pytestmark = pytest.mark.skipif(
    not (LLVM / "bin/mlir-opt").exists(), reason="needs Debian's mlir-22-tools"
)


def as_function(each, number):
    """It runs the core, and writes the bytes of its last buffer to standard output."""
    g = tv.Builder()
    buffers = [
        g.buffer(a.shape, a.dtype, name=f"{n}_{number}", initial=a) for n, a in each.arrays.items()
    ]
    g.worker(each.function(), *buffers, forever=False)
    text = emit(g.build(), "mlir")
    declared = re.findall(r"%(\w+) = aie.buffer.* : (memref<\w+>)( = .*)?", text)
    (core,) = re.findall(r"aie.core\(.*?\) \{\n(.*?) +aie.end", text, re.S)
    routines = "".join(re.findall(r"    func.func .*?\n    \}\n", text, re.S))
    name, type, _ = declared[len(buffers) - 1]
    memory = (
        f"memref.global @{n}_in_{number} : {t}{v or ' = uninitialized'} " for n, t, v in declared
    )
    return f"""
        {"".join(memory)}
        {routines}
        func.func @core{number}() {{
          {"".join(f"%{n} = memref.get_global @{n}_in_{number} : {t} " for n, t, _ in declared)}
          {core}
          %address = memref.extract_aligned_pointer_as_index %{name} : {type} -> index
          %stdout = arith.constant 1 : i32
          %bytes = arith.constant {each.arrays["out"].nbytes} : index
          func.call @write(%stdout, %address, %bytes) : (i32, index, index) -> ()
          return
        }}"""


def tool(name, text, *options):
    done = subprocess.run([LLVM / "bin" / name, *options], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def llvm_results(samples):
    calls = "".join(f"func.call @core{at}() : () -> ()\n" for at in range(len(samples)))
    module = "".join(as_function(each, at) for at, each in enumerate(samples))
    module += f"func.func private @write(i32, index, index)\nfunc.func @main() {{ {calls} return }}"
    runtime = f"--shared-libs={next(LLVM.glob('lib/libmlir_c_runner_utils.so*'))}"

    lowered = tool("mlir-opt", module.encode(), *PASSES)
    output = tool("mlir-runner", lowered, "--entry-point-result=void", runtime)

    for each in samples:
        out = each.arrays["out"]
        yield np.frombuffer(output, out.dtype, out.size).reshape(out.shape)
        output = output[out.nbytes :]


def assert_llvm_agrees(samples):
    for each, actual in zip(samples, llvm_results(samples), strict=True):
        expected = each.results()["out"]
        assert same(actual, expected), (each, actual, expected)


@pytest.mark.parametrize("op", OPERATIONS)
def test_every_operation_on_every_type(op):
    assert_llvm_agrees(list(operation_samples(op)))


@pytest.mark.parametrize(
    ("call", "ulps"),
    [
        *((f"{op}(a)", 0) for op in ("floor", "ceil", "rint")),
        ("sqrt(a)", 1),
        *((f"{op}(a)", 4) for op in ("exp", "log", "tanh", "sin", "cos")),
        ("power(a, 3)", 2),
        *((f"power({operands})", 1000) for operands in ("a, -3", "a, 0.3", "2, a", "a, 0")),
    ],
)
@np.errstate(all="ignore")
def test_a_function_becomes_arithmetic_that_holds_over_the_whole_range(call, ulps):
    samples, chance = [], np.random.default_rng(0)
    for limits in map(np.finfo, (np.float32, np.float64)):
        spread = 2.0 ** chance.uniform(limits.minexp - limits.nmant, limits.maxexp, 300)
        edges = [0, 0.5, 1, 1.5, 2.5, 88.7, 103, 709.7, 744, limits.max, np.inf, np.nan]
        a = np.concatenate([spread, chance.uniform(0, 12, 300), edges]).astype(limits.dtype)
        a = a[a < 1e6] if call[:3] in ("sin", "cos") else a
        a = np.concatenate([a, -a[np.isfinite(a)] if "0.3" in call else -a])
        samples.append(sample(f"out[:] = np.{call}", a=a, out=np.zeros_like(a)))
    assert re.findall(r"math\.(?!absf)", as_function(samples[0], 0)) == []

    for each, actual in zip(samples, llvm_results(samples), strict=True):
        limits = np.finfo(actual.dtype)
        expected = eval(f"np.{call}", {"np": np, "a": each.arrays["a"]})
        floor = limits.eps if call[:3] in ("sin", "cos") else limits.smallest_subnormal
        np.testing.assert_allclose(actual, expected, rtol=ulps * limits.eps, atol=ulps * floor)


def test_the_root_of_a_square_is_exact():
    roots = np.arange(4096, dtype=np.float32)
    (actual,) = llvm_results([sample("out[:] = np.sqrt(a)", a=roots**2, out=roots * 0)])

    assert np.array_equal(actual, roots)


def test_array_statements():
    assert_llvm_agrees(EXPRESSIONS)


def test_slices_reach_a_kernel():
    for dtype in ("int8", "int32"):
        arrays = {"a": values(dtype, range(8)), "out": values(dtype, [1] * 8)}
        assert_llvm_agrees([sample("tv.kernels.scale(a[3:6], out[1:4])", **arrays)])


def test_stock_kernels():
    a, b = (values("int16", np.arange(64).reshape(8, 8) * step % 23) for step in (5, 7))
    for call in ("threshold.using(level=9)(a, out)", "matmul.using(r=2, s=4, t=2)(a, b, out)"):
        assert_llvm_agrees([sample(f"tv.kernels.{call}", a=a, b=b, out=a + b)])
