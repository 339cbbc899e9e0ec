"""Work at and past each limit. `python -m tests.sturdiness.oversized [CASE ...]` measures it."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import tileviz as tv
from tileviz.design import Barrier
from tileviz.sim import ramps

MEMORY, SECONDS = 2 * 2**30, 60
examples = tv.examples


def dry(design):
    return tv.simulate(design, data=False)


def wet(design):
    return tv.simulate(design, dict(ramps(design)))


def mapped(body, objects=1):
    g = tv.Builder()
    g.output("c", g.map(body, g.input("a", 4 * objects, chunk=4)))
    return g.build()


def relay(size):
    g = tv.Builder()
    g.output("c", g.forward(g.input("a", size, "int8", chunk=2**16)))
    return g.build()


def unrolled(count):
    def body(x, out):
        for _ in range(count):
            out[0] = 1

    return mapped(body)


def nested(levels):
    def body(out, levels):
        for _ in tv.range(2):
            body(out, levels - 1) if levels else out.__setitem__(0, 1)

    return mapped(lambda x, out: body(out, levels))


def product(side, target):
    a = np.broadcast_to(np.float32(0), (side, side))
    return tv.compile(examples.kernels.matmul, a, a, a, target=target, vectorize=False)


def crowded(count):
    return replace(examples.split_join(), barriers=tuple(Barrier(f"b{n}") for n in range(count)))


def opened(content=b"", size=None):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "design.json")).write_bytes(content)
        os.truncate(path, size or len(content))
        return tv.load(path)


def steered(x, out):
    """Its counts depend on data, so its length cannot be foreseen."""
    with tv.when(x.acquire()[0] >= 0):
        out.acquire()[:] = 1
        out.release()
    x.release()


def unforeseen(objects):
    g = tv.Builder()
    between = g.fifo(4)
    g.worker(steered, g.input("a", 4 * objects, chunk=4).reader(), between.writer())
    g.output("c", between, 4 * objects)
    return g.build()


# Each with some words of its finding.
PAST = {
    "nodes": (lambda: dry(crowded(10**5)), "10,000 nodes"),
    "branches": (lambda: examples.split_join(10**9), "10,000 nodes"),
    "events of a pipeline": (lambda: wet(examples.pipeline(16, 10**6)), "12,000,000"),
    "events on npu1": (lambda: dry(product(2**14, "npu1")), "12,000,000"),
    "events on wormhole": (lambda: dry(product(2**14, "wormhole")), "12,000,000"),
    "instructions on coproc": (lambda: dry(product(2**14, "coproc")), "1,000,000 instructions"),
    "tensor bytes": (lambda: wet(relay(2**34)), "536,870,912"),
    "unrolling": (lambda: unrolled(10**9), "100,000 operations"),
    "nesting": (lambda: nested(10**6), "nest 14 deep"),
    "file size": (lambda: opened(size=2**33), "64 MiB"),
    "nesting in a file": (lambda: opened(b'{"tileviz": 1, "design": ' + b"[" * 10**7), "brackets"),
}
# Those that are past a limit are found to be so only by reaching it.
SLOW = {
    "the largest GEMM": lambda: dry(examples.whole_array_gemm(2048, 4096, 4096)),
    "tensors at the limit": lambda: wet(relay(tv.limits.TENSOR_BYTES // 2)),
    "events at the limit": lambda: wet(unforeseen(tv.limits.EVENTS // 8 - 100)),
    "unrolling at the limit": lambda: wet(unrolled(99_000)),
    "events that depend on data": lambda: wet(unforeseen(tv.limits.EVENTS // 5)),
    "nodes, one step at a time": lambda: examples.pipeline(10**9, 1),
}
CASES = {name: work for name, (work, _) in PAST.items()} | SLOW


def measure(case):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    try:
        findings = CASES[case]().findings
    except tv.DesignError as refusal:
        findings = refusal.findings
    outcome = {
        "case": case,
        "seconds": round(time.process_time(), 1),
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "codes": [finding.code for finding in findings],
        "message": " ".join(finding.message for finding in findings),
    }
    print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    import multiprocessing

    for name in sys.argv[1:] or CASES:
        child = multiprocessing.get_context("fork").Process(target=measure, args=[name])
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"'{name}' ended with {child.exitcode}.")
