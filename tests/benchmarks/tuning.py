"""Sets default schedules against ten CPU seconds of tuning. An estimate includes the first launch.

Run it as `python tests/benchmarks/tuning.py [TARGET...]`.
"""

import sys
import time
from unittest import mock

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tileviz.examples import functions

TARGETS = ("npu1", "npu2", "wormhole", "mesh", "sparsecore", "ipu", "coproc")


def matmul(a, b):
    return a @ b


CASES = {
    matmul: [(1152, 896), (896, 1280)],
    functions.softmax: [(1500, 1000)],
    functions.attention: [(1024, 64)] * 3,
    functions.mlp: [(384, 256), (256, 768), (768,), (768, 256)],
}

if __name__ == "__main__":
    print("target      function      estimate     default       tuned  slower  trials")
    for target in sys.argv[1:] or TARGETS:
        for function, shapes in CASES.items():
            dtype = np.float32 if function is functions.softmax else bfloat16
            arrays = [np.zeros(shape, dtype) for shape in shapes]
            # By the CPU's clock, a busy machine gets as many trials as an idle one.
            with mock.patch("tileviz.explore.tune.time", monotonic=time.process_time):
                tuned = tv.tune(function, *arrays, target=target, progress=False)
            default, best = tuned[0], tuned.best
            estimate = sum(group.explanation.cycles for group in default.design.schedule)
            figures = "".join(f"{each:12,}" for each in (estimate, default.cycles, best.cycles))
            slower = f"{default.seconds / best.seconds - 1:8.1%}{tuned.trials:8}"
            print(f"{target:12}{function.__name__:10}{figures}{slower}", flush=True)
            if default.seconds > 1.15 * best.seconds:
                for point in (default, best):
                    groups = ((g.name, g.tile, g.cores, g.depth) for g in point.design.schedule)
                    print("   ", *groups)
