"""The table in docs/profiling.md: `python -m tests.benchmarks.profiles`."""

import time

import numpy as np

import tileviz as tv
from tileviz.analysis import limit
from tileviz.examples import ipu, kernels

SQUARE = np.zeros((2048, 2048), "float32")
DESIGNS = {
    "`whole_array_gemm()`": tv.examples.whole_array_gemm,
    "`pipeline(16, 30_000)`": lambda: tv.examples.pipeline(16, 30_000),
    "`running_total(60_000, 16)`": lambda: tv.examples.running_total(60_000, 16),
    "`matmul` of 2048×2048 on `wormhole`": lambda: tv.compile(
        kernels.matmul, SQUARE, SQUARE, SQUARE, target="wormhole", vectorize=False
    ),
    "`halo_stencil()` on 1,472 tiles": ipu.halo_stencil,
}
# In this order on a fresh run, so that each finds done what a profile would have done by then.
TASKS = {
    "path and limit": limit,
    "timeline": lambda run: tv.views.heatmap(run, path=True).picture().svg,
    "links": lambda run: tv.views.heatmap(run, "links").picture().svg,
    "lines": lambda run: tv.views.source(run).svg,
    "advice": lambda run: tv.profile(run).advice,
}


def milliseconds(task, run):
    start = time.process_time()
    task(run)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    print(f"| Design | Events | {' | '.join(TASKS)} |\n{'|---' * (len(TASKS) + 2)}|")
    for name, make in DESIGNS.items():
        design, rounds = make(), []
        for _ in range(3):
            run = tv.simulate(design, data=False)
            rounds.append([milliseconds(task, run) for task in TASKS.values()])
        figures = len(run.trace.tokens.given), *np.min(rounds, axis=0)
        print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")
