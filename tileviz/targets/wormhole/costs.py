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
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice
from tileviz.layout import ArrayType
from tileviz.machine import Chip
from tileviz.targets.block_costs import NocCostModel, Requests, copies_of
from tileviz.targets.wormhole.chip import INTERLEAVING, MOST_BUFFERS, TILE

# A reduction costs far more than an addition, so one over a window this small is written out.
_MOST_UNROLLED = 16
# These are fitted to simulated runs.
_ONE_TORUS, _BOTH_TORI = 6.4, 7.9  # carry as much as this many links, to or from the banks
_HOPS_FOR_A_COPY = 0.42  # for as long as even a short copy keeps a torus from the others
_MANY_CORES, _LARGE = 32, 2**20  # and elements, from which the second torus is worth its while
_MOST_SCALARS = 256  # in a result that has a page for each, so that any core can write one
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
        sent = max(map(len, self.sent_together(blocking)))
        return len(blocking.movements) + sent <= MOST_BUFFERS

    def granule(self, op: TensorOp, axis: Axis) -> int:
        return _granule(op, axis)

    def extent(self, op: TensorOp, axis: Axis) -> int:
        return axis.size + -axis.size % _granule(op, axis)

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

    def network_cycles(self, blocking: Blocking, movement: Movement, size: float) -> float:
        chip, links = self.chip, _BOTH_TORI if reads_on_both_tori(blocking) else _ONE_TORUS
        # In a last trip that leaves many cores idle, the others cannot fill the links.
        links *= math.sqrt(self.inside(blocking, movement))
        copies = self.readers(blocking, movement) * copies_of(blocking.op, movement)
        bounds = size / (links * chip.link_bandwidth), copies * _HOPS_FOR_A_COPY * chip.hop_cycles
        return float(max(super().network_cycles(blocking, movement, size), *bounds))

    def queueing(self, *stages: float, depth: int = 2) -> float:
        # A worker that waits for one bank asks nothing of the others. More buffers hide more.
        longest = max(*stages, 1)
        return float(longest * sum((each / longest) ** depth for each in stages) ** (1 / depth))


@functools.lru_cache(maxsize=4096)
def _granule(op: TensorOp, axis: Axis) -> int:
    sides = [1]
    loads = ((term.detail, term.dtype) for term in op.terms if term.op == "load")
    for part, dtype in ((op.target, op.value.dtype), *loads):
        if part.tensor not in op.row_major:
            page = zip(part.ranges, INTERLEAVING.page_shape(part.shape), strict=True)
            sides += [min(side, TILE[0]) for index, side in page if index.axis == axis]
        elif part.shape[1:] and (part.ranges[-1].axis, part.ranges[-1].step) == (axis, 1):
            # DRAM is read and written at aligned addresses.
            sides.append(min(INTERLEAVING.granule // numpy_dtype(dtype).itemsize, axis.size))
    return max(sides)


def reads_on_both_tori(blocking: Blocking) -> bool:
    """Return whether an operation does little but read one large tensor, as a row's sum does.

    One torus cannot carry all that DRAM gives, and the other then has next to nothing to write.
    """
    return blocking.cores >= _MANY_CORES and _mostly_reads(blocking.op)


@functools.lru_cache(maxsize=256)
def _mostly_reads(op: TensorOp) -> bool:
    sizes = {part: math.prod(a.size for a in set(part.axes)) for part in (op.target, *op.loads)}
    largest = max(sizes, key=lambda part: sizes[part])
    is_read_once = {*op.axes} <= {*largest.axes} and largest.tensor not in op.row_major
    others = sum(sizes.values()) - sizes[largest]
    return largest != op.target and is_read_once and sizes[largest] >= max(_LARGE, 16 * others)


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
    if not op.target.shape[1:] and op.target.shape[0] <= _MOST_SCALARS:
        tied = {part.ranges[at].axis for part in op.loads for at in range(len(part.shape))[-2:]}
        yield from [op.name] if op.axes and tied.isdisjoint(op.axes) else []


def _uneven_axes(part: TensorSlice) -> Iterator[Axis]:
    """Yield the axes of the windows, strides and short runs on a part's last two dimensions."""
    for index, side in zip(part.ranges[-2:], TILE, strict=True):
        if not _is_in_whole_tiles(index, side):
            yield from (axis for axis, _ in index.steps)


def _is_in_whole_tiles(index: AffineIndex, side: int) -> bool:
    return not index.steps or (index.step == 1 and all(s % side == 0 for _, s in index.steps[:-1]))
