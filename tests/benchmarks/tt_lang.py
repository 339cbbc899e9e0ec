"""Times tv.simulate beside tt-lang-sim: `python tests/benchmarks/tt_lang.py`.

It needs the `judges` extra. Both sides work on float32 in 32x32 tiles, on 8x8 cores. Ours gives
values, cycles and a trace. Theirs runs without its trace, on one torch thread, and only the
operation's call is timed. They take turns, and each figure is the best of several tries.
"""

import importlib.metadata
import platform
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from speed import best
from ttl.sim.ttlang_sim import setup_simulator_imports

import tileviz as tv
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

    def compiled():
        return tv.compile(getattr(kernels, name), a, b, out, target="wormhole", tile=32, cores=64)

    start = time.perf_counter()
    design = compiled()
    first = time.perf_counter() - start
    theirs = operation(name, design, folder)
    tensors = [ttnn.from_torch(torch.tensor(x), dtype=ttnn.float32) for x in (a, b, out)]
    inputs, runs = dict(zip((t.name for t in design.tensors), (a, b), strict=False)), []

    def simulate():
        runs[:] = [tv.simulate(design, inputs)]

    ours, peer, again = best(simulate, lambda: theirs(*tensors), compiled, tries=7)
    for result in (runs[0][design.tensors[-1].name], ttnn.to_torch(tensors[-1]).numpy()):
        np.testing.assert_allclose(result, reference(a, b), atol=1e-3)
    print(
        f"{name} {size}: tileviz {ours * 1e3:.1f} ms for {runs[0].cycles:,.0f} cycles, "
        f"tt-lang-sim {peer * 1e3:.0f} ms, ratio {peer / ours:.1f}; "
        f"compiling {first * 1e3:.0f} ms at first, then {again * 1e3:.0f} ms"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    setup_simulator_imports()
    version = importlib.metadata.version("tt-lang-sim")
    source = "the kernels in ../shared/peers" if PEER.exists() else "the TT-Lang that tileviz emits"
    print(f"Python {platform.python_version()}; tt-lang-sim {version} runs {source}")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            compare(*case, folder)
