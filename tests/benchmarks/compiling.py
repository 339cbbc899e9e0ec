"""Prints the CPU time that compiling a NumPy function takes on each target."""

import time

import tileviz as tv
from tests.benchmarks.npu_compiler import matmul, zeros
from tests.benchmarks.timing import forget, heading
from tileviz.examples import functions

TARGETS = ("npu1", "npu2", "wormhole", "mesh", "sparsecore", "ipu", "coproc")
TOKENS, WIDTH = 1024, 768


def cases():
    x, row, square = zeros(TOKENS, WIDTH), zeros(WIDTH), zeros(WIDTH, WIDTH)
    layers = zeros(WIDTH, 4 * WIDTH), zeros(4 * WIDTH), zeros(4 * WIDTH, WIDTH)
    yield matmul, (x, square), {}
    yield functions.softmax, (x,), {}
    yield functions.layer_norm, (x, row, row), {}
    yield functions.attention, [zeros(2048, 64)] * 3, {}
    yield functions.transformer_block, (x, row, row, *[square] * 4, *layers), {"heads": 12}


def seconds(target, function, arrays, constants):
    forget()
    start = time.process_time()
    tv.compile(function, *arrays, **constants, target=target)
    return time.process_time() - start


def main(word=""):
    heading("Compiling", "Target", *(f"`{function.__name__}`" for function, *_ in cases()))
    for target in (each for each in TARGETS if word in each):
        tv.chip(target)  # so that its modules are imported
        times = " | ".join(f"{seconds(target, *case):.2f} s" for case in cases())
        print(f"| `{target}` | {times} |", flush=True)
