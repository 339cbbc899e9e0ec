"""Prints the speed figures of docs/speed.md: `python tests/benchmarks/speed.py`.

Each is the best of several tries. The two sides of a ratio take turns, so both see the same load.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time

import numpy as np
import simpy

import tileviz as tv
from tileviz.analysis import breakdown

FIRING = 222  # cycles of one add-one worker on sixteen elements


def best(*actions, tries=5):
    times = [[] for _ in actions]
    for _ in range(tries):
        for action, taken in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def simpy_chain(stages, objects, values=None):
    """The same chain as plainly as SimPy allows: a store of two between stages, and no trace."""
    env = simpy.Environment()
    stores = [simpy.Store(env, capacity=2) for _ in range(stages + 1)]
    results = []

    def source():
        for at in range(objects):
            yield env.timeout(16)
            yield stores[0].put(None if values is None else values[at])

    def stage(inbox, outbox):
        while True:
            item = yield inbox.get()
            yield env.timeout(FIRING)
            yield outbox.put(None if values is None else item + 1)

    def sink():
        for _ in range(objects):
            results.append((yield stores[-1].get()))
            yield env.timeout(16)

    env.process(source())
    for at in range(stages):
        env.process(stage(stores[at], stores[at + 1]))
    env.run(env.process(sink()))
    return env.now, results


def row(work, seconds, peer=None):
    versus = f"{peer * 1e3:,.0f} ms, {peer / seconds:.1f} times as long" if peer else ""
    print(f"| {work} | {seconds * 1e3:,.1f} ms | {versus} |", flush=True)


def against_simpy(stages, objects):
    design = tv.examples.pipeline(stages, objects, "npu1" if stages <= 16 else "npu2")
    a = np.arange(16 * objects, dtype=np.int32)
    run = tv.simulate(design, {"a": a})
    cycles, results = simpy_chain(stages, objects, a.reshape(-1, 16))
    assert np.array_equal(run["c"], np.ravel(results))
    # SimPy's model leaves out the host's start and end.
    assert abs(run.cycles - cycles) < 2500
    del run, results
    ours, analysed, peer = best(
        lambda: tv.simulate(design, data=False),
        lambda: breakdown(tv.simulate(design, data=False)),
        lambda: simpy_chain(stages, objects),
    )
    row(f"`pipeline({stages}, {objects})`, `data=False`", ours, peer)
    row("the same, with its trace turned into arrays and summed", analysed, peer)
    ours, peer = best(
        lambda: tv.simulate(design, {"a": a}),
        lambda: simpy_chain(stages, objects, a.reshape(-1, 16)),
    )
    row("the same, with values", ours, peer)


def place_run_and_draw():
    run = tv.simulate(tv.examples.split_join(), {"a": np.arange(48)})
    return [view(run).svg for view in (tv.views.graph, tv.views.array, tv.views.memory)]


def hang_on_32_cores():
    design = tv.examples.pipeline(32, 1000, "npu2")
    design = tv.edits.update(design, "c", type=tv.layout.ArrayType((16 * 1001,), "int32"))
    assert tv.simulate(design, data=False).findings[0].code == "deadlock"


def single_figures():
    row(
        "`split_join()` built, placed, run, and drawn as graph, array and join",
        *best(place_run_and_draw, tries=20),
    )
    photo = {"photo": tv.examples.photograph()}
    row(
        "`posterise()` on the 600×512 photograph",
        *best(lambda: tv.simulate(tv.examples.posterise(), photo)),
    )
    gemm = tv.examples.whole_array_gemm(dtype="int16")
    inputs = dict(tv.sim.ramps(gemm))
    row(
        "`whole_array_gemm()`, 512×512×512 int16, with values",
        *best(lambda: tv.simulate(gemm, inputs)),
    )
    large = tv.examples.whole_array_gemm(2048, 4096, 4096)
    row(
        "`whole_array_gemm(2048, 4096, 4096)`, `data=False`",
        *best(lambda: tv.simulate(large, data=False), tries=3),
    )
    row(
        "a hang in a 32-core chain of 1,000 objects, built, run and explained",
        *best(hang_on_32_cores),
    )


def whole_commands():
    def python(*args):
        return lambda: subprocess.run([sys.executable, *args], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "join.tileviz.json")
        tv.save(tv.examples.split_join(), path)
        row('`python -c "import tileviz"`', *best(python("-c", "import tileviz")))
        row(
            "`tileviz run` on the saved `split_join()`", *best(python("-m", "tileviz", "run", path))
        )


if __name__ == "__main__":
    print(
        f"Python {platform.python_version()}, NumPy {np.__version__}, SimPy {simpy.__version__}\n"
    )
    print("| Work | tileviz | SimPy |\n|---|---|---|")
    against_simpy(16, 20_000)
    against_simpy(29, 1_237)
    single_figures()
    whole_commands()
