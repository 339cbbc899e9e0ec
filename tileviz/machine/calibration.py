"""How closely a chip's times match measurements, for each kind of work."""

from collections.abc import Callable
from typing import NamedTuple

from tileviz.design import Design

TRACED = "traced"  # what a traced body or a compiled kernel stores
TRACED_MATMUL = "traced matmul"  # the same, where it is a matrix product
VECTORISED = "vectorised"  # either of those, in a worker that has `vectorize`


class Calibration(NamedTuple):
    """One row of the table in docs/accuracy.md, and the designs that it applies to.

    With `ops`, it applies if the design does one of them, on one of `dtypes` if those are given.
    With `when`, it applies if that holds of the design. A row with no `error` is only a remark.
    """

    work: str  # such as "matrix products"
    error: float | None = None  # the median, as a fraction of the measured time
    rows: int = 0
    basis: str = "held-out"  # what kind of rows they are; "fitted" if the model has seen them
    ops: tuple[str, ...] = ()  # stock kernels, COUNTED, or one of the names above
    dtypes: tuple[str, ...] = ()
    when: Callable[[Design], bool] | None = None

    def covers(self, op: str, dtype: str) -> bool:
        return op in self.ops and (not self.dtypes or dtype in self.dtypes)

    def __str__(self) -> str:
        if self.error is None:
            return self.work
        return f"median error {self.error:.1%} on {self.work} ({self.rows} {self.basis} rows)"
