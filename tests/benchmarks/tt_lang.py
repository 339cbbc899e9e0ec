"""Times tv.simulate beside tt-lang-sim.

It needs the `judges` extra. Both sides work on float32 in 32x32 tiles, on 8x8 cores. Ours gives
values, cycles and a trace. Theirs runs without its trace, on one torch thread, and only the
operation's call is timed. They take turns, and each figure is the best of several tries.
"""

import runpy
import tempfile
from pathlib import Path

import numpy as np
import torch
from ttl.sim.ttlang_sim import setup_simulator_imports

import tileviz as tv
from tests.benchmarks.timing import best
from tileviz.examples import kernels

PEER = Path(__file__).resolve().parents[3] / "shared" / "peers" / "ttl_kernels.py"
CASES = (("add", 2048, np.add), ("matmul", 512, np.matmul))


def operation(name, design, folder):
    """The peer's own kernel where there is one, and else ours as TT-Lang."""
    if PEER.exists():
        return runpy.run_path(str(PEER))[name]
    file = Path(folder) / f"{name}.py"
    file.write_text(tv.emit(design, "ttlang"), encoding="utf-8")
    return runpy.run_path(str(file))[name]


def compare(name, size, reference, folder):
    import ttnn

    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    out = np.zeros_like(a)

    design = tv.compile(getattr(kernels, name), a, b, out, target="wormhole", tile=32, cores=64)
    theirs = operation(name, design, folder)
    tensors = [ttnn.from_torch(torch.tensor(x), dtype=ttnn.float32) for x in (a, b, out)]
    inputs, runs = dict(zip((t.name for t in design.tensors), (a, b), strict=False)), []

    def simulate():
        runs[:] = [tv.simulate(design, inputs)]

    ours, peer = best(simulate, lambda: theirs(*tensors), tries=7)
    for result in (runs[0][design.tensors[-1].name], ttnn.to_torch(tensors[-1]).numpy()):
        np.testing.assert_allclose(result, reference(a, b), atol=1e-3)
    return f"`{name}` of {size} × {size} on wormhole", ours, peer


def times():
    torch.set_num_threads(1)
    setup_simulator_imports()
    with tempfile.TemporaryDirectory() as folder:
        return [compare(*case, folder) for case in CASES]
