"""What the cost models of the chips that run one Program have in common."""

import math
from collections.abc import Iterable, Iterator

from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tensor import Axis, Term
from tileviz.targets.block_costs import MatrixCostModel

_OPERATIONS_TO_MASK = 4  # an index, its offset, a comparison and a selection


class OneProgramCostModel(MatrixCostModel):
    """A model for any number of cores, which counts the masks on a reduction's padding."""

    def core_counts(self, most: int) -> Iterable[int]:
        return range(1, most + 1)

    def memory_of(self, blocking: Blocking) -> int:
        copies = (size * itemsize for size, _, itemsize in _masked(blocking))
        return super().memory_of(blocking) + sum(copies)

    def compute_cycles(self, blocking: Blocking, without: tuple[Term, ...] = ()) -> float:
        elements = sum(size * times for size, times, _ in _masked(blocking))
        masking = _OPERATIONS_TO_MASK * elements / self.chip.costs.lanes
        return super().compute_cycles(blocking, without) + masking


def _masked(blocking: Blocking) -> Iterator[tuple[int, int, int]]:
    """Yield each masked block's elements, how often it is masked, and the bytes kept of each."""
    splits, reductions = blocking.by_axis, blocking.op.reductions
    for step, loops in blocking.tree.steps():
        reduction = reductions.get(step.term) if step.kind in ("compute", "update") else None
        if reduction and any(splits[axis].padded > axis.size for axis in reduction.axes):
            for term in reduction.operands:
                # A load's padding is 0, which a sum ignores. Only a factor is copied.
                if term.op != "load" or reduction.op in ("maximum", "minimum"):
                    kept = numpy_dtype(term.dtype).itemsize if reduction.op == "matmul" else 0
                    size = math.prod([splits[axis].tile for axis in term.axes])
                    yield size, blocking.count(loops), kept


def shareable_axes(op: TensorOp) -> list[Axis]:
    """Return the axes of a result that cores may share, as no reduction or scan runs along them."""
    whole = {term.detail if term.op == "cumsum" else term.bound_axis for term in op.terms}
    return [axis for axis in op.axes if axis not in whole]
