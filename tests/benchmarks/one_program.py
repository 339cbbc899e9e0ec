"""Prints the products of docs/coproc.md and docs/ipu.md: `python -m tests.benchmarks.one_program`.

All are compiled with no options, and simulated without values.
"""

import time
from pathlib import Path

import numpy as np

import tileviz as tv
from tests.calibration.measured import read_table
from tileviz.layout import ArrayType

SHARED = Path(__file__).parents[3] / "shared"
SHAPES = ((1024, 1024, 1024), (1531, 2039, 1279), (1024, 6144, 1536), (4096, 4096, 4096))


def product(a, b):
    return np.matmul(a, b, dtype=np.int32) if a.dtype == np.int8 else a @ b


def measured(target, dtype, m, k, n):
    """Return the cycles of a product, and the seconds that it took to compile."""
    start = time.process_time()
    design = tv.compile(product, ArrayType((m, k), dtype), ArrayType((k, n), dtype), target=target)
    seconds = time.process_time() - start
    run = tv.simulate(design, data=False)
    assert not run.findings
    return run.cycles, seconds


def table(target, dtypes, cell):
    """Print what `cell` makes of each product's multiply-accumulates in a cycle."""
    print(f"| {target} | {' | '.join(dtypes)} |")
    longest = 0
    for shape in SHAPES:
        results = [measured(target, dtype, *shape) for dtype in dtypes]
        cells = (cell(np.prod(shape) / cycles) for cycles, _ in results)
        print(f"| {' × '.join(f'{side:,}' for side in shape)} | {' | '.join(cells)} |", flush=True)
        longest = max(longest, *(seconds for _, seconds in results))
    print(f"The slowest took {longest:.2f} s to compile.")


def beside_poplibs():
    for row in read_table(SHARED, "ipu-poplibs-gemm"):
        cycles, _ = measured("ipu", "float16", *(int(row[side]) for side in "mkn"))
        print(f"{row['name']}: {cycles:,} cycles, {cycles / int(row['cycles']):.2f} times Poplibs'")


def main():
    coproc, ipu = tv.chip("coproc"), tv.chip("ipu")
    table("coproc", ("int8", "bfloat16"), lambda macs: f"{macs / coproc.macs:.0%}")
    dtypes = "float16", "float32", "bfloat16", "int8"
    table("ipu", dtypes, lambda macs: f"{2 * macs * ipu.clock_hz / 1e12:.1f}")
    if SHARED.exists():
        beside_poplibs()


if __name__ == "__main__":
    main()
