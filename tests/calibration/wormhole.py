"""Wormhole's products, operators and writes, each paired with the nearest design.

Rows for which there is no such design are left out, by rules that read no measured value.
"""

import functools
import math
import re

import numpy as np
from ml_dtypes import bfloat16

import tileviz as tv
from tests.calibration.fitting import Case
from tests.calibration.measured import rows
from tileviz.examples.functions import layer_norm, softmax


def _case(name, measured, design_on, quantity="cycles", **fixed):
    """A case whose constants are a dictionary of changes to the chip."""

    def predict(changes):
        chip = tv.chip("wormhole", **changes, **fixed)
        return getattr(tv.simulate(design_on(chip), data=False), quantity)

    return Case(name, measured, predict)


def products(shared, held_out):
    """Traced calls with all three tensors in DRAM, timed on the host."""
    cases = []
    for row in rows(shared, "wormhole products", held_out):
        shape, fidelity = [int(row[side]) for side in "mkn"], row.get("fidelity", "HiFi2")
        if row.get("in0", "DRAM") == "DRAM":
            name = f"{shape} {fidelity} {'tuned' if 'ns' in row else 'default'}"
            seconds = float(row.get("ns") or row["ns_trace"]) * 1e-9
            design_on = functools.partial(tv.examples.multicast_matmul, *shape)
            cases.append(_case(name, seconds, design_on, "seconds", fidelity=int(fidelity[-1])))
    return cases


def add(a, b):
    return a + b


def scale(a):
    return a * 2


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7979 * (x + 0.044715 * x * x * x)))


def _function_for(row):
    """Return a row's function and its arguments' ranks, or None.

    Plain arithmetic on tensors in L1 measures L1, and the heading distrusts SegFormer's softmax.
    """
    op, is_in_dram = row["op"], row["in0_memory"].startswith("DRAM")
    if op.startswith("Binary") and is_in_dram:
        return (add, (2, 2)) if row["in1"] else (scale, (2,))
    if op.startswith("Softmax") and is_in_dram:
        return softmax, (2,)
    if op.startswith("LayerNorm"):
        return layer_norm, (2, 1, 1)
    return (gelu, (2,)) if op.startswith("Unary") else None


def operators(shared, held_out):
    """Kernels' durations on the device. Each is simulated in bfloat16, from DRAM."""

    def compiled(function, arrays, cores, chip):
        return tv.compile(function, *arrays, target=chip, cores=cores)

    cases = []
    for row in rows(shared, "wormhole operators", held_out):
        if found := _function_for(row):
            (function, ranks), (*outer, width) = found, map(int, row["in0"].split("x"))
            shape = math.prod(outer), width
            arrays = [np.empty(shape[-rank:], bfloat16) for rank in ranks]
            design_on = functools.partial(compiled, function, arrays, int(row["cores"]))
            name = f"{row['op']} {row['detail']} {shape}"
            cases.append(_case(name, float(row["median_ns"]), design_on))
    return cases


def _writing(tiles, cores, noc, chip):
    """Return a design whose cores each write some tiles to DRAM, with one wait at the end."""

    def write(tensor, local, core):
        tv.copy(local, tensor[32 * core : 32 * core + 32, :])

    g = tv.Builder(chip)
    tensor = g.tensor("dram", (32 * cores, 32 * tiles), "bfloat16")
    for core in range(cores):
        local, tile = g.buffer((32, 32 * tiles), "bfloat16"), chip.core(core % 8, core // 8)
        g.worker(write, tensor, local, core, role="writer", tile=tile, noc=noc)
    return g.build()


def _multicasting(size, count, is_row, chip):
    """Return a design whose first core sends blocks to the rest of its row or its column."""

    def send(block, places, tensor):
        for _ in tv.range(count):
            tv.copy(block, places)

    g = tv.Builder(chip)
    tiles = [chip.core(at, 0) if is_row else chip.core(0, at) for at in range(8)]
    block, *places = (g.buffer(size // 2, "bfloat16", tile=tile) for tile in tiles)
    unused = g.tensor("unused", 32, "bfloat16")  # a run awaits only workers that have a tensor
    g.worker(send, block, places, unused, role="writer", tile=tiles[0])
    return g.build()


def transfers(shared, held_out):
    """Writes of tiles to DRAM, and multicasts of a tile or more. Each is timed inside a kernel."""
    cases = []
    for row in rows(shared, "wormhole transfers", held_out):
        test, size, count = row["test"], int(row["bytes"]), int(row["transactions"])
        is_multicast = (row["mechanism"], row["loopback"]) == ("multicast", "False")
        if re.fullmatch(r"DRAM Interleaved \w+ to All", test) and size == 2048:
            cores = int(row["number_of_cores"] or 1)
            design_on = functools.partial(_writing, count, cores, int(row["noc"]))
        elif re.fullmatch("L1 One to (Row|Column)", test) and is_multicast and size >= 2048:
            design_on = functools.partial(_multicasting, size, count, test.endswith("Row"))
        else:
            continue
        name = f"{test}: {count} of {size} on NoC {row['noc']}"
        cases.append(_case(name, float(row["cycles"]), design_on, start_cycles=0))
    return cases


KINDS = {
    "multicast products": products,
    "memory-bound operators": operators,
    "writes and multicasts": transfers,
}
