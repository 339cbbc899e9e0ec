"""Matrix products beside `kernels.matmul`, which is the model of IRON's `mm`."""

from collections.abc import Sequence

from tileviz.ir.types import Type
from tileviz.kernels.aie.common import aie_stock, span
from tileviz.kernels.kernel import VectorUnit, Work
from tileviz.kernels.linear import multiply_accumulate
from tileviz.kernels.stock import per_vector, vector_work
from tileviz.layout import Array

# The r×s by s×t product that one instruction does, which sets the blocks of the operands.
MAC_DIMS = {
    "aie2": {"int8": (4, 8, 8), "int16": (4, 4, 4), "bfloat16": (4, 8, 4)},
    "aie2p": {"int8": (8, 8, 8), "int16": (4, 4, 8), "bfloat16": (4, 8, 8)},
}
# The blocks of the result, down and across, that one trip of `mm` computes. Others have 2 by 2.
UNROLLED_BLOCKS = {("aie2", "int8"): (4, 2), ("aie2", "bfloat16"): (4, 4)}
EMULATED_MAC_DIMS = (8, 8, 8)  # bfloat16 through block floats, on aie2p
# The types that `mm` can give for each type that it takes.
PRODUCT_TYPES = {
    "int8": ("int8", "int16", "int32"),
    "int16": ("int16", "int32"),
    "bfloat16": ("bfloat16", "float32"),
}


def _matvec_work(types: Sequence[Type], unit: VectorUnit) -> Work:
    return vector_work(types, unit)._replace(outputs=types[2].size)


@aie_stock(per_vector(2), _matvec_work, accumulates=True)
def matvec(a: Array, x: Array, out: Array, *, unit: int = 2) -> None:
    """out += a @ x, with a transposed in units of 2 elements; 0 for a plain matrix"""
    rows, columns = out.size, x.size
    run = unit or columns
    matrix = span(a, columns // run, rows, run).swapaxes(0, 1).reshape(rows, columns)
    multiply_accumulate(matrix, x.reshape(-1), out.reshape(-1))
