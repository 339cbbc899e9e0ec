"""Prints how compiled functions do on the NPUs: `python -m tests.benchmarks npu_compiler [PART]`.

The parts are `products`, `rows` and `attention`. Every time is simulated, so none is noisy.
"""

import contextlib
import itertools
import math
import statistics

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tests.benchmarks.timing import heading
from tileviz.examples import functions
from tileviz.ir.types import Type
from tileviz.kernels import STOCK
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


def least_seconds(sizes, dtype, chip, m, k, n, width):
    """Return a bound on `whole_array_gemm`'s time, from its kernel's calls and its reads."""
    calls = math.prod(sizes) / (m * k * n)
    types = [Type(shape, np.dtype(dtype).name) for shape in ((m, k), (k, n), (m, n))]
    each = STOCK["matmul"].cycles(tv.kernels.matmul, types, chip.vector_unit)
    read = calls * k * (m / width + n / chip.rows) * np.dtype(dtype).itemsize
    computing = calls * each / (chip.rows * width) / chip.clock_hz
    return chip.launch_seconds + max(computing, read / chip.dram_bandwidth)


def best_gemm(sizes, dtype, target):
    """Return the least seconds of `whole_array_gemm`, over its tiles, depths and columns."""
    chip, best = tv.chip(target), math.inf
    choices = itertools.product(SIDES, (*SIDES, 256), SIDES, (chip.columns, chip.columns // 2))
    bounds = sorted((least_seconds(sizes, dtype, chip, *each), *each) for each in choices)
    for (least, m, k, n, width), c_depth in itertools.product(bounds, (2, 1)):
        nbytes = 2 * (m + n) * k * np.dtype(dtype).itemsize + c_depth * m * n * 4
        if least >= best or nbytes >= chip.core_memory:
            continue
        with contextlib.suppress(tv.DesignError):  # the tiles may not divide the sizes
            options = {"c_depth": c_depth, "target": target, "columns": width}
            design = tv.examples.whole_array_gemm(*sizes, m, k, n, dtype, **options)
            if (run := tv.simulate(design, data=False)).ok:
                best = min(best, run.seconds)
    return best


def products():
    heading("Products", "Chip", "Type", "M × K × N", "TOPS", "Times the default", "Times the best")
    for target in NPUS:
        gains = []
        for dtype, (m, k, n) in itertools.product((bfloat16, np.int8), PRODUCTS):
            factors = zeros(m, k, dtype=dtype), zeros(k, n, dtype=dtype)
            seconds = timed(tv.compile(matmul, *factors, target=target)).seconds
            default = tv.examples.whole_array_gemm(m, k, n, dtype=dtype, target=target)
            gains.append(tv.simulate(default, data=False).seconds / seconds)
            best = best_gemm((m, k, n), dtype, target) / seconds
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
