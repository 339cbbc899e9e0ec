"""Holds the IRON exports of compiled functions to NumPy, and to the cycles of their designs.

python -m tests.benchmarks.vector_exports npu1,npu2 [CASE or SEED ...]

AMD's passes judge both formats too, if they are installed.
"""

import sys
import time

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tests.strategies.functions import random_function
from tests.targets.npu import amd
from tests.targets.npu.scripts import run_export
from tileviz.examples import functions


def int8_product(a, b):
    return np.matmul(a, b, dtype=np.int32)


def layers(dtype):
    """Return each of the example functions with its arguments."""
    random = np.random.default_rng(0)

    def data(*shape):
        return (random.standard_normal(shape) / 2).astype(dtype)

    def weights(*shape):
        return (data(*shape) / 8).astype(dtype)

    heads = [weights(128, 128) for _ in range(4)]
    hidden = weights(128, 256), data(256), weights(256, 128)
    ids = random.integers(0, 500, (100, 7), np.int32)
    return {
        "softmax": (functions.softmax, data(301, 500)),
        "layer_norm": (functions.layer_norm, data(256, 384), data(384), data(384)),
        "rope": (functions.rope, data(300, 64)),
        "mlp": (functions.mlp, data(96, 128), *hidden),
        "attention": (functions.multi_head_attention, data(96, 128), *heads),
        "convolution": (functions.convolution, data(28, 28, 16), weights(3, 3, 16, 32), data(32)),
        "pool": (functions.max_pool, data(56, 56, 32)),
        "jacobi": (functions.jacobi, data(100, 130)),
        "bag": (functions.embedding_bag, data(500, 64), ids),
        "block": (
            functions.transformer_block,
            data(64, 128),
            data(128),
            data(128),
            *heads,
            *hidden,
        ),
    }


def named_cases():
    random = np.random.default_rng(0)
    found = {
        f"{name}_{np.dtype(dtype).name}": case
        for dtype in (np.float32, bfloat16)
        for name, case in layers(dtype).items()
    }
    for m, k, n in ((100, 130, 70), (256, 512, 384)):
        factors = (random.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n)))
        found[f"int8_{m}"] = int8_product, *factors
    return found


def judge(target, function, *arrays):
    design = tv.compile(function, *arrays, target=target)
    start = time.process_time()
    texts = {"iron": tv.emit(design, "iron")}
    seconds = time.process_time() - start
    texts["mlir"] = tv.emit(design, "mlir")
    outputs, cycles = run_export(design, texts["iron"], arrays)
    # NumPy adds bfloat16 in bfloat16, so its float32 result is the one to meet.
    results, error = function(*(a.astype("f4") if a.dtype == bfloat16 else a for a in arrays)), 0
    for actual, expected in zip(
        outputs, results if isinstance(results, tuple) else [results], strict=True
    ):
        expected = np.asarray(expected, float)
        error = np.max([error, np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-9)])
    is_judged = amd.AIE_OPT and amd.PYTHON
    said = [amd.objections(format, [text])[0] for format, text in texts.items() if is_judged]
    verdict = next(filter(None, said), "accepts") if said else "is absent"
    return f"error {error:.0e}, busy cycles {cycles:.2f}, export {seconds:.1f} s, AMD {verdict}"


def main(targets, *names):
    cases = named_cases()
    for target in targets.split(","):
        for name in names or cases:
            drawn = name.isdigit() and random_function(int(name))
            case = (drawn.function, *drawn.arguments.values()) if drawn else cases[name]
            try:
                print(target, name, judge(target, *case), flush=True)
            except (tv.DesignError, SystemExit) as problem:
                print(target, name, "FAILED", problem, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
