"""Prints how compiled functions do on the NPUs: `python -m tests.benchmarks npu_compiler [PART]`.

The parts are `products`, `rows` and `attention`. Every time is simulated, so none is noisy.
"""

import itertools
import statistics

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tests.benchmarks.timing import heading
from tileviz.examples import functions
from tileviz.targets import target_named

NPUS = ("npu1", "npu2")
PRODUCTS = [(1024, 1024, 1024), (1536, 2560, 1280), (3072, 2048, 2560), (4096, 4096, 4096)]
SIDES = (32, 64, 128)


def zeros(*shape, dtype=bfloat16):
    return np.broadcast_to(np.zeros((), dtype), shape)


def timed(design):
    run = tv.simulate(design, data=False)
    assert not run.findings, run.findings
    return run


def matmul(a, b):
    return a @ b if a.dtype == bfloat16 else np.matmul(a, b, dtype=np.int32)


def swept_gemms(sizes, dtype, target):
    """Yield the seconds of each `whole_array_gemm` that fits, over tiles, depths and columns."""
    columns = tv.chip(target).columns
    choices = itertools.product(SIDES, (*SIDES, 256), SIDES, (1, 2), (columns, columns // 2))
    for m, k, n, c_depth, width in choices:
        try:
            design = tv.examples.whole_array_gemm(
                *sizes, m, k, n, dtype, c_depth, target=target, columns=width
            )
        except tv.DesignError:
            continue
        if (run := tv.simulate(design, data=False)).ok:
            yield run.seconds


def products(sweeps=True):
    heading("Products", "Chip", "Type", "M × K × N", "TOPS", "Times the default", "Times the best")
    for target in NPUS:
        gains = []
        for dtype, (m, k, n) in itertools.product((bfloat16, np.int8), PRODUCTS):
            factors = zeros(m, k, dtype=dtype), zeros(k, n, dtype=dtype)
            seconds = timed(tv.compile(matmul, *factors, target=target)).seconds
            default = tv.examples.whole_array_gemm(m, k, n, dtype=dtype, target=target)
            gains.append(tv.simulate(default, data=False).seconds / seconds)
            best = min(swept_gemms((m, k, n), dtype, target)) / seconds if sweeps else np.nan
            figures = f"{2e-12 * m * k * n / seconds:.2f} | {gains[-1]:.2f} | {best:.2f}"
            print(f"| {target} | {np.dtype(dtype)} | {m} × {k} × {n} | {figures} |", flush=True)
        print(f"| {target} | | geometric mean | | {statistics.geometric_mean(gains):.2f} | |")


def add(a, b):
    return a + b


def multiply_add(a, b, c):
    return a * b + c


def relu(x):
    return np.maximum(x, 0)


def row_max(x):
    return x.max(-1)


def row_cases(rows, columns):
    x, row = zeros(rows, columns), zeros(columns)
    yield from ((f, x) for f in (relu, row_max, functions.softmax))
    yield add, x, x
    yield multiply_add, x, x, x
    yield functions.layer_norm, x, row, row
    yield functions.rope, zeros(columns // 128, rows, 128)


def dram_roofline(design):
    """Return the cycles in which DDR could move the inputs and outputs once, at its peak."""
    writes, reads, *both = target_named(design.target).array.buses
    read, written = (
        sum(tensor.type.nbytes for tensor in design.tensors if tensor.role == role)
        for role in ("input", "output")
    )
    shared = ((read + written) / bus.bandwidth for bus in both)
    return max(read / reads.bandwidth, written / writes.bandwidth, *shared)


def rows():
    columns = "Of the roofline", "With the launch", "Time for 6,007 × 2,557"
    heading("Rows of 6,144 × 2,560", "Chip", "Function", *columns)
    for target in NPUS:
        for even, prime in zip(row_cases(6144, 2560), row_cases(6007, 2557), strict=True):
            run, other = (timed(tv.compile(*case, target=target)) for case in (even, prime))
            least = dram_roofline(run.design)
            shares = least / run.cycles, least / (run.seconds * tv.chip(target).clock_hz)
            figures = f"{shares[0]:.0%} | {shares[1]:.0%} | {other.cycles / run.cycles:.2f}"
            print(f"| {target} | `{even[0].__name__}` | {figures} |", flush=True)


def float32_attention(q, k, v):
    return functions.softmax(q @ k.T / 8) @ v


def attention():
    heading("Attention on 2,048 tokens", "Function", "Fused", "Unfused", "Gain", "DRAM bytes")
    for function in (functions.attention, float32_attention):
        fused, apart = (
            timed(tv.compile(function, *[zeros(2048, 64)] * 3, target="npu2", fuse=fuse))
            for fuse in (None, False)
        )
        times = " | ".join(f"{run.seconds * 1e3:.2f} ms" for run in (fused, apart))
        share = fused.traffic("dram") / apart.traffic("dram")
        gains = f"{apart.seconds / fused.seconds:.1f} | {share:.1%}"
        print(f"| `{function.__name__}` | {times} | {gains} |", flush=True)


def main(word=""):
    for part in (products, rows, attention):
        if word in part.__name__:
            part()
