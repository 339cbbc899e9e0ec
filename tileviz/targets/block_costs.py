"""The cost models of chips whose cores each have a reader, a compute worker and a writer."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tileviz.compiler import IndexRule
from tileviz.compiler.graph import gathers
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.model import TensorOp
from tileviz.ir.tensor import Axis
from tileviz.machine import Chip
from tileviz.targets.rectangles import Rectangle, core_grid


class Requests(NamedTuple):
    """What a core asks of DRAM to move one block."""

    number: float
    size: int  # of each, in bytes


class CopyingCostModel(CostModel):
    """The costs of a chip whose readers and writers copy boxes of tensors, and rows by index."""

    def __init__(self, chip: Chip, memory: int, indexing: IndexRule) -> None:
        super().__init__(chip, memory)
        self.granule_bytes, self.can_index = indexing
        self._forms = functools.lru_cache(maxsize=256)(self._made_forms)

    def forms(self, op: TensorOp) -> Sequence[TensorOp]:
        return self._forms(op)

    def _made_forms(self, op: TensorOp) -> Sequence[TensorOp]:
        """Return an operation with gathers, and without them if its tables have few rows."""
        gathering = gathers.with_gathers(op, self.can_index)
        is_sparse = any(
            math.prod(axis.size for axis in each.axes) <= each.table.shape[each.dimension]
            for each in gathering.gathers.values()
        )
        return [gathering] if is_sparse or gathering is op else [gathering, op]

    def rows(self, op: TensorOp, movement: Movement) -> int:
        """Return the copies that one block takes, which is more than one only in a gather."""
        gather = op.gathers.get(movement.box.part.tensor)
        return math.prod(gathers.row_counts(gather, movement.type.shape)) if gather else 1

    def requests(self, op: TensorOp, movement: Movement) -> Requests:
        size = movement.type.nbytes // (rows := self.rows(op, movement))
        return Requests(rows, size + -size % self.granule_bytes)

    def issue_cycles(self, op: TensorOp, movement: Movement) -> float:
        """Return the time that a worker takes to ask for one block."""
        costs = self.chip.costs
        if movement.box.part.tensor not in op.gathers:
            return costs.task
        indices = costs.task + costs.read_start
        return indices + self.rows(op, movement) * (costs.task + 1)

    def transfer_cycles(self, blocking: Blocking, movement: Movement) -> float:
        costs, (number, size) = self.chip.costs, self.requests(blocking.op, movement)
        flowing = costs.task + number * size / self.chip.link_bandwidth
        latency = costs.read_start if movement.is_read else costs.write_end
        return float(max(flowing, self.issue_cycles(blocking.op, movement)) + latency)

    def readers(self, blocking: Blocking, movement: Movement) -> int:
        """Return the number of cores that copy a movement's blocks."""
        return blocking.cores

    def dram_bytes(self, blocking: Blocking, movement: Movement) -> float:
        number, size = self.requests(blocking.op, movement)
        # The padding past the end of an axis does not move.
        splits = (blocking.by_axis[axis] for axis in set(movement.box.part.axes))
        inside = math.prod([self.extent(blocking.op, s.axis) / s.padded for s in splits])
        return number * size * movement.blocks * self.readers(blocking, movement) * min(inside, 1)

    def extent(self, op: TensorOp, axis: Axis) -> int:
        """Return the indices of an axis that lie in DRAM, with any padding there."""
        return axis.size

    def memory_of(self, blocking: Blocking) -> int:
        needed = super().memory_of(blocking)
        for each in blocking.movements:
            if gather := blocking.op.gathers.get(each.box.part.tensor):
                needed += gathers.index_type(gather, each.type.shape).nbytes
            if blocking.multicast and each.sharers > 1:
                needed += (each.depth - 1) * each.type.nbytes
        return needed


class NocCostModel(CopyingCostModel):
    """The costs of such a chip where one core can send a block on to a rectangle of others."""

    can_multicast = True

    def rectangles(self, blocking: Blocking, movement: Movement) -> Sequence[Rectangle]:
        grid = core_grid(blocking, self.chip.columns, self.chip.rows)
        return grid.rectangles[blocking.movements.index(movement)]

    def readers(self, blocking: Blocking, movement: Movement) -> int:
        is_sent = blocking.multicast and movement.sharers > 1
        return len(self.rectangles(blocking, movement)) if is_sent else blocking.cores

    def transfer_cycles(self, blocking: Blocking, movement: Movement) -> float:
        cycles = super().transfer_cycles(blocking, movement)
        if blocking.multicast and movement.sharers > 1:
            cycles += movement.type.nbytes / (self.chip.link_bandwidth * self.multicast_share)
        return cycles
