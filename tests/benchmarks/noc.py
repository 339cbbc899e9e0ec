"""Prints how well functions compile for Wormhole and `mesh`: `python -m tests.benchmarks noc`.

All figures are simulated cycles, so they do not depend on the machine that runs this.
"""

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tests.benchmarks.timing import heading
from tileviz.analysis.activity import computing
from tileviz.examples.functions import attention, layer_norm, softmax

TARGETS = ("wormhole", "mesh")
PRODUCTS = [
    (1024, 1024, 1024),
    (1536, 1024, 2560),
    (2048, 2048, 2048),
    (3072, 1280, 1024),
    (1024, 8192, 1024),
    (3000, 3000, 3000),
    (5120, 2304, 1152),
    (4096, 4096, 4096),
    (8192, 2048, 6144),
]


def product(a, b):
    return np.matmul(a, b, dtype=np.int32) if a.dtype == np.int8 else (a @ b).astype(a.dtype)


def add(a, b):
    return a + b


def relu(x):
    return np.maximum(x, 0)


def silu(x):
    return x / (1 + np.exp(-x))


def row_sums(x):
    return x.sum(1)


def brighten(image):
    return np.minimum(image, 205) + 50


def run_of(function, shapes, dtype, target, **options):
    arguments = (np.empty(shape, dtype) for shape in shapes)
    return tv.simulate(tv.compile(function, *arguments, target=target, **options), data=False)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def spelled(shape):
    return " × ".join(f"{side:,}" for side in shape)


def products():
    heading("Times as fast as `multicast_matmul`", "M × K × N", "bfloat16", "int8")

    def speedup(m, k, n, dtype):
        by_hand = tv.simulate(tv.examples.multicast_matmul(m, k, n, dtype=dtype), data=False)
        return by_hand.cycles / run_of(product, [(m, k), (k, n)], dtype, "wormhole").cycles

    for shape in PRODUCTS:
        row(spelled(shape), *(f"{speedup(*shape, dtype):.2f}" for dtype in (bfloat16, np.int8)))


def share_of_roofline(run):
    """The roof is the time to move each argument and result once, or to compute on all cores."""
    chip = tv.chip(run.design.target)
    moved = sum(tensor.type.nbytes for tensor in run.design.tensors if tensor.role != "scratch")
    roofs = moved * chip.clock_hz / chip.dram_bandwidth, computing(run).sum() / chip.cores
    return max(roofs) / run.cycles


def rooflines():
    heading("Share of the roofline", "Function", "Shape", *TARGETS)
    for shape in ((2560, 1536), (16384, 1280)):
        for function, shapes in (
            (add, [shape] * 2),
            *((each, [shape]) for each in (relu, silu, row_sums, softmax)),
            (layer_norm, [shape, shape[1:], shape[1:]]),
        ):
            runs = (run_of(function, shapes, bfloat16, target) for target in TARGETS)
            shares = (f"{share_of_roofline(run):.0%}" for run in runs)
            row(f"`{function.__name__}`", spelled(shape), *shares)


def fusion():
    heading("Attention on 2,048 tokens", "Chip", "Type", "Width", "Times as fast", "DRAM bytes")
    for target in TARGETS:
        for dtype, width in ((np.float32, 64), (bfloat16, 64), (np.float32, 128), (bfloat16, 128)):
            case = attention, [(2048, width)] * 3, dtype, target
            fused, apart = run_of(*case), run_of(*case, fuse=False)
            share = fused.traffic("dram") / apart.traffic("dram")
            figures = f"{apart.cycles / fused.cycles:.1f}", f"{share:.1%}"
            row(target, np.dtype(dtype).name, str(width), *figures)


def awkward_shapes():
    targets = (*TARGETS, "sparsecore")
    heading("Time, over that of the next convenient size", "Function", "Shape", "Next", *targets)
    for function, dtype, awkward, convenient in (
        (add, bfloat16, [(2039, 1021)] * 2, [(2048, 1024)] * 2),
        (add, np.float32, [(1_048_573,)] * 2, [(2**20,)] * 2),
        (softmax, np.float32, [(4093, 509)], [(4096, 512)]),
        (layer_norm, bfloat16, [(2039, 761), (761,), (761,)], [(2048, 768), (768,), (768,)]),
        (product, bfloat16, [(1021, 1019), (1019, 1013)], [(1024, 1024)] * 2),
        (attention, bfloat16, [(1021, 61)] * 3, [(1024, 64)] * 3),
        (brighten, np.uint8, [(1080, 1920)], [(1088, 1920)]),
        (brighten, np.uint8, [(1080, 1920, 3)], [(1088, 1920 * 3)]),
    ):
        pairs = (
            [run_of(function, shapes, dtype, target).cycles for shapes in (awkward, convenient)]
            for target in targets
        )
        names = f"`{function.__name__}`", spelled(awkward[0]), spelled(convenient[0])
        row(*names, *(f"{one / other:.2f}" for one, other in pairs))


def main(word=""):
    for table in (products, rooflines, fusion, awkward_shapes):
        if word in table.__name__:
            table()
