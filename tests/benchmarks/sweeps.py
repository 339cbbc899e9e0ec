"""Times sweeps of the 512×512×512 GEMM. Run it as `python tests/benchmarks/sweeps.py`."""

import time

import tileviz as tv

SIDES = [32, 64, 128]
GEMM = tv.examples.whole_array_gemm
GRID = {"m": SIDES, "k": [*SIDES, 256], "n": SIDES, "c_depth": [1, 2], "dtype": ["int8", "int16"]}


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


if __name__ == "__main__":
    sweep, seconds = timed(lambda: tv.sweep(GEMM, **GRID, b_col_major=[False, True]))
    print(f"{seconds:5.1f} s  {sweep.outcome}")
    smallest = sorted(sweep.accepted, key=lambda point: point["m"] * point["k"] * point["n"])
    again, seconds = timed(lambda: tv.sweep(GEMM, points=[p.settings for p in smallest[:100]]))
    print(f"{seconds:5.1f} s  the smallest tiles, which take longest. {again.outcome}")
    print(f"{timed(lambda: tv.smallest_depths(GEMM()))[1]:5.1f} s  the smallest depths")
