"""A matrix product that is written by hand in readers, compute workers and writers."""

from typing import Any, Literal, NamedTuple

from numpy.typing import DTypeLike

from tileviz.design import Builder, Design
from tileviz.findings import refusal
from tileviz.ir.tracer.control import steps
from tileviz.ir.tracer.copies import copy
from tileviz.ir.tracer.handles import Port, TensorHandle
from tileviz.layout import DTYPES, DType, as_dtype, as_shape, is_float
from tileviz.machine import Chip
from tileviz.targets import target_named

TILE = 32
_LONGEST = 32  # tiles on a side of a block of C


class _Cut(NamedTuple):
    """One axis of the product, in `blocks` of `side` elements for each of some cores."""

    cores: int
    blocks: int
    side: int

    @classmethod
    def of(cls, size: int, cores: int, longest: int) -> "_Cut":
        """Share an axis out in whole tiles, as evenly as blocks of `longest` tiles allow."""
        share = -(-size // (TILE * cores))
        blocks = -(-share // longest)
        side = TILE * -(-share // blocks)
        return cls(-(-size // (blocks * side)), blocks, side)

    def starts(self, core: int) -> Any:
        """Loop over where each of a core's blocks starts."""
        share = self.blocks * self.side
        return steps(core * share, (core + 1) * share, self.side)


def _cuts(M: int, K: int, N: int, chip: Chip, sizes: tuple[int, int]) -> tuple[_Cut, _Cut, _Cut]:
    """Return the cuts with the largest blocks of C that fit, and the least padding along K.

    `sizes` are the bytes in an element of A or B, and in one of C.
    """
    deepest = -(-K // (TILE * chip.columns))

    def cuts(longest: int, depth: int) -> tuple[_Cut, _Cut, _Cut]:
        return (
            _Cut.of(M, chip.rows, longest),
            _Cut.of(K, 1, depth),
            _Cut.of(N, chip.columns, longest),
        )

    def fits(choice: tuple[_Cut, _Cut, _Cut]) -> bool:
        # The first core has three blocks of A and of B, and one of C in each of two types.
        m, k, n = (cut.side for cut in choice)
        return bool(3 * sizes[0] * (m + n) * k + (4 + sizes[1]) * m * n <= chip.core_memory)

    for longest in range(_LONGEST, 0, -1):
        side = max(cut.side for cut in cuts(longest, 1)) // TILE
        depths = range(deepest, min(deepest, side) - 1, -1)
        if fitting := [choice for depth in depths if fits(choice := cuts(longest, depth))]:
            return min(fitting, key=lambda choice: choice[1].blocks * choice[1].side)
    return cuts(1, 1)


def multicast_matmul(
    M: int = 512,
    K: int = 512,
    N: int = 512,
    target: str | Chip = "wormhole",
    *,
    dtype: DTypeLike = "bfloat16",
) -> Design:
    """C = A @ B, where each core of a grid makes one part of C, block by block.

    The first column reads A's blocks and multicasts them along the rows, and the first row does
    so with B's along the columns. This is ttnn's 2-D multicast product. Floats are summed in
    float32 and then rounded to `dtype`. Integers are summed in int32, which is the type of C.
    """
    (M, K, N), found = as_shape((M, K, N)), target_named(str(target))
    if not (found.workers_copy and found.takes_graphs):
        raise refusal(
            f"These workers copy from tensors, which tileviz does not support on {target}. "
            "Use 'wormhole' or 'mesh'."
        )
    chip = found.chip
    factor = as_dtype(dtype)
    wide: DType = "float32" if is_float(factor) else "int32"
    result = factor if is_float(factor) else wide
    sizes = DTYPES[factor].itemsize, DTYPES[result].itemsize
    down, deep, across = _cuts(M, K, N, chip, sizes)
    m, k, n = down.side, deep.side, across.side

    def read(
        A: TensorHandle, a: Port | None, B: TensorHandle, b: Port | None, row: int, column: int
    ) -> None:
        for i in down.starts(row):
            for j in across.starts(column):
                for p in deep.starts(0):
                    if a:
                        copy(A[i : i + m, p : p + k], a.acquire(), clip=True)
                    if b:
                        copy(B[p : p + k, j : j + n], b.acquire(), clip=True)
                    for port in filter(None, (a, b)):
                        port.release()

    def multiply(a: Port, b: Port, c: Port, total: Any) -> None:
        total[:] = 0
        for _ in steps(deep.blocks):
            left, right = a.acquire(), b.acquire()
            total += left.astype(wide) @ right.astype(wide)
            a.release()
            b.release()
        c.acquire()[:] = total
        c.release()

    def write(c: Port, C: TensorHandle, row: int, column: int) -> None:
        for i in down.starts(row):
            for j in across.starts(column):
                copy(c.acquire(), C[i : i + m, j : j + n], clip=True)
                c.release()

    g = Builder(target, name="multicast_matmul")
    A, B = g.tensor("A", (M, K), factor), g.tensor("B", (K, N), factor)
    C = g.tensor("C", (M, N), result)
    rows = [g.fifo((m, k), factor, name=f"A{row}") for row in range(down.cores)]
    columns = [g.fifo((k, n), factor, name=f"B{column}") for column in range(across.cores)]
    for row, a in enumerate(rows):
        for column, b in enumerate(columns):
            at, tile = f"{row}_{column}", chip.core(column, row)
            if row == 0 or column == 0:
                # With a depth of 1, a sender multicasts each block before it reads the next.
                of_a = (A, a.writer(depth=1)) if column == 0 else (None, None)
                of_b = (B, b.writer(depth=1)) if row == 0 else (None, None)
                # On NoC 0, all the reads of A would share one column's links.
                noc: Literal[0, 1] = 0 if row == 0 else 1
                reading = *of_a, *of_b, row, column
                g.worker(read, *reading, name=f"reader{at}", role="reader", tile=tile, noc=noc)
            c = g.fifo((m, n), result, name=f"C{at}", depth=1)
            total = g.buffer((m, n), wide, name=f"total{at}")
            ends = a.reader(), b.reader(), c.writer()
            g.worker(multiply, *ends, total, name=f"compute{at}", tile=tile)
            # ttnn writes on the NoC that brings B, but for the receivers in the right half.
            noc = 1 if row > 0 and column > across.cores // 2 else 0
            writing = c.reader(), C, row, column
            g.worker(write, *writing, name=f"writer{at}", role="writer", tile=tile, noc=noc)
    return g.build()
