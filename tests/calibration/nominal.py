"""The IPU against Poplibs' own model, and SparseCore against the two timings in JAX's manual.

The IPU's products with 1,000 rows chose its matrix rate, and those with 200 are held out.
"""

import numpy as np

import tileviz as tv
from tests.calibration.measured import read_table
from tileviz.layout import ArrayType

_ROWS_TIMED = 2**15  # of a gather, whose time then grows in proportion


def product_errors(shared, held_out):
    """Yield the relative error of each product."""
    for row in read_table(shared, "ipu-poplibs-gemm"):
        m, k, n = (int(row[side] or 0) for side in "mkn")
        if m == (200 if held_out else 1000):
            types = (ArrayType(shape, "float16") for shape in ((m, k), (k, n), (m, n)))
            design = tv.compile(tv.examples.kernels.matmul, *types, target="ipu", vectorize=False)
            yield tv.simulate(design, data=False).cycles / int(row["cycles"]) - 1


def gather_error(shared):
    """The timing is of a TPU 7x, which has two SparseCores of 16 lanes."""
    chip = tv.chip("sparsecore", rows=2, lanes=16)

    def seconds(rows):
        ids = np.random.default_rng(0).integers(0, 4096, rows, np.int32)
        table, out = (ArrayType((count, 128), "int32") for count in (4096, rows))
        kernel = tv.examples.kernels.embedding
        design = tv.compile(kernel, table, ids, out, target=chip, tile=(128, 128))
        return tv.simulate(design, {"ids": ids}, data=False).seconds

    short, long = seconds(_ROWS_TIMED), seconds(2 * _ROWS_TIMED)
    predicted = short + (long - short) * (4_194_304 / _ROWS_TIMED - 1)
    (measured,) = (
        row["us"] for row in read_table(shared, "sparsecore-gather") if "gather" in row["kernel"]
    )
    return predicted / (float(measured) * 1e-6) - 1
