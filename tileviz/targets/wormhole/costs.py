"""Wormhole's cost model, and its choice of the tensors that lie in rows and not in tiles."""

import copy
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tileviz.compiler import IndexRule
from tileviz.compiler.graph import gathers
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.rewriting import unrolled_reductions
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice
from tileviz.layout import ArrayType
from tileviz.machine import Chip
from tileviz.targets.block_costs import NocCostModel, Requests
from tileviz.targets.wormhole.chip import INTERLEAVING, MOST_BUFFERS, TILE

# A reduction costs far more than an addition, so one over a window this small is written out.
_MOST_UNROLLED = 16
# These two are fitted to simulated runs.
_ONE_WAY_LINKS = 6.4  # as much as one torus carries to or from the banks
_HOPS_FOR_A_COPY = 0.42  # for as long as even a short copy keeps that torus from the others
_MOST_PADDING = 2  # times its own size, that a tensor may take up in tiles


class WormholeCostModel(NocCostModel):
    """The costs of a chip whose tensors lie in pages, each of which is a tile or a row."""

    shared_with_writes = 1.0

    def __init__(self, chip: Chip, memory: int, indexing: IndexRule) -> None:
        super().__init__(chip, memory, indexing)
        self.multicast_share = chip.multicast_share
        self.sending_latency = 2 * self.route_cycles + chip.task_cycles + chip.write_cycles
        self.row_major = frozenset[str]()  # what any operation of the graph wants in rows

    def for_graph(self, graph: KernelGraph, cores: int | None) -> "WormholeCostModel":
        model = copy.copy(self)
        model.row_major = frozenset(
            name for op in graph.ops for name in self.forms(op)[0].row_major
        )
        model._forms = functools.cache(model._made_forms)
        return model

    def _made_forms(self, op: TensorOp) -> Sequence[TensorOp]:
        gathering, *others = super()._made_forms(op)
        in_rows = self.row_major | {*_better_in_rows(gathering)}
        forms = dict.fromkeys((gathering, unrolled_reductions(gathering, _MOST_UNROLLED), *others))
        return [replace(each, row_major=in_rows) for each in forms]

    def allows(self, blocking: Blocking) -> bool:
        # A core that sends a block on has a second circular buffer for it.
        sent = sum(blocking.multicast and each.sharers > 1 for each in blocking.movements)
        return len(blocking.movements) + sent <= MOST_BUFFERS

    def granule(self, op: TensorOp, axis: Axis) -> int:
        sides = [1]
        for part in (each for each in (op.target, *op.loads) if each.tensor not in op.row_major):
            page = INTERLEAVING.page_shape(part.shape)
            sides += [
                side for index, side in zip(part.ranges, page, strict=True) if index.axis == axis
            ]
        return min(max(sides), TILE[0])

    def extent(self, op: TensorOp, axis: Axis) -> int:
        return axis.size + -axis.size % self.granule(op, axis)

    def requests(self, op: TensorOp, movement: Movement) -> Requests:
        part, (block, dtype) = movement.box.part, (movement.type.shape, movement.type.dtype)
        if part.tensor not in op.row_major:
            page = INTERLEAVING.page_shape(part.shape)
            sides = zip(part.ranges, block, page, strict=True)
            pages = (-(-(index.start % side + length) // side) for index, length, side in sides)
            return Requests(math.prod(pages), math.prod(page) * movement.type.itemsize)
        rows, tensor = 1, ArrayType(part.shape, dtype)
        if gather := op.gathers.get(part.tensor):
            at, tensor = gather.dimension, gather.table_type
            stacked = gathers.stacked_type(gather, block).shape
            rows, block = stacked[at], (*stacked[:at], 1, *stacked[at + 1 :])
        block = tuple(map(min, block, tensor.shape))
        run = math.prod(INTERLEAVING.run_shape(tensor, block))
        size = run * tensor.itemsize
        return Requests(rows * math.prod(block) / run, size + -size % self.granule_bytes)

    def issue_cycles(self, op: TensorOp, movement: Movement) -> float:
        cycles = super().issue_cycles(op, movement)
        if movement.box.part.tensor in op.row_major:
            return max(cycles, self.requests(op, movement).number * self.chip.costs.task)
        return cycles

    def network_cycles(self, size: float, cores: int, copies: int) -> float:
        on_torus = size / (_ONE_WAY_LINKS * self.chip.link_bandwidth)
        gaps = cores * copies * _HOPS_FOR_A_COPY * self.chip.hop_cycles
        return float(max(super().network_cycles(size, cores, copies), on_torus, gaps))

    def queueing(self, *stages: float, depth: int = 2) -> float:
        # A worker that waits for one bank asks nothing of the others. More buffers hide more.
        longest = max(*stages, 1)
        return float(longest * sum((each / longest) ** depth for each in stages) ** (1 / depth))


def _better_in_rows(op: TensorOp) -> Iterator[str]:
    """Yield the tensors that an operation indexes, reads across tiles, or would mostly pad."""
    for name, gather in op.gathers.items():
        yield from (name, gather.table.tensor, gather.indices.tensor)
    parts = [part for part in (op.target, *op.loads) if part.shape[1:]]
    uneven = {axis for part in parts for axis in _uneven_axes(part)}
    for part in parts:
        last = list(zip(part.ranges[-2:], part.shape[-2:], TILE, strict=True))
        padding = math.prod((size + -size % side) / size for _, size, side in last)
        is_shifted = any(index.start % side or not index.steps for index, _, side in last)
        is_uneven = any(axis in uneven for index, *_ in last for axis, _ in index.steps)
        if is_shifted or is_uneven or padding > _MOST_PADDING:
            yield part.tensor


def _uneven_axes(part: TensorSlice) -> Iterator[Axis]:
    """Yield the axes of the windows, strides and short runs on a part's last two dimensions."""
    for index, side in zip(part.ranges[-2:], TILE, strict=True):
        if not _is_in_whole_tiles(index, side):
            yield from (axis for axis, _ in index.steps)


def _is_in_whole_tiles(index: AffineIndex, side: int) -> bool:
    return not index.steps or (index.step == 1 and all(s % side == 0 for _, s in index.steps[:-1]))
