"""The cost models of cores with a matrix unit, and of those with a reader and a writer too."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tileviz.compiler import IndexRule
from tileviz.compiler.graph import gathers
from tileviz.compiler.graph.blocking import Blocking, Movement, Split
from tileviz.compiler.graph.cost import CostModel, Estimate
from tileviz.compiler.graph.loop_tree import operands_of
from tileviz.compiler.graph.model import Reduction, TensorOp
from tileviz.ir.tensor import Axis, Term
from tileviz.machine import Chip
from tileviz.targets.block_workers import compute_program, needs_tilizing
from tileviz.targets.rectangles import core_grid

# Of two designs with one bottleneck, the one that does less elsewhere has more slack.
_SLACK = 0.01
# On an ideal chip tiny blocks cost nothing, but they are slow to simulate.
_CYCLES_TO_PREFER_FEWER_BLOCKS = 16
# A multicast takes workers for each core, which are slower to simulate and harder to read.
# So it must save one of these shares, of the time or else of the bytes.
_LEAST_GAIN, _LEAST_SAVING = 0.02, 0.25
# What a core keeps in all its buffers, for each element of a row, and of a product's result.
_BYTES_IN_A_ROW, _BYTES_IN_A_RESULT = 64, 16
_TO_SCALE = 3  # operations: a load, a multiplication and a store
_TO_COPY = 2


class Requests(NamedTuple):
    """What a core asks of DRAM to move one block."""

    number: float
    size: int  # of each, in bytes


class _Timing(NamedTuple):
    """The cycles that one block of a movement takes at each stage."""

    movement: Movement
    dram: float  # for the blocks of all the cores, on the banks
    network: float  # the same, on the links to and from the banks
    copying: float  # of its reader or writer, without the latency
    sending: float  # of its multicast, or 0


class MatrixCostModel(CostModel):
    """The costs of a chip whose matrix unit loads its own factors, and stores its own sums."""

    def matrix_rate(self, product: Reduction) -> float | None:
        """Return a product's multiply-adds in a cycle, or None if the unit cannot take it."""
        return self.chip.costs.macs

    def copy_cycles(self, factor: Term) -> float:
        """Return the time for each element of a factor that is first copied, as windows are."""
        is_windows = factor.op == "load" and any(i.overlaps_itself for i in factor.detail.ranges)
        return 2 / self.chip.costs.lanes if is_windows else 0

    def compute_cycles(self, blocking: Blocking, without: tuple[Term, ...] = ()) -> float:
        op = blocking.op
        if not (op.products and all(map(self.matrix_rate, op.products))):
            return super().compute_cycles(blocking, without)
        cycles = super().compute_cycles(blocking, (*without, *_left_to_the_matrix_unit(op)))
        for step, loops in blocking.tree.steps():
            product = op.reductions.get(step.term)
            if product and product.op == "matmul" and step.kind in ("compute", "update"):
                cycles += blocking.count(loops) * self._product_cycles(blocking, product)
                if product.running_max and step.kind == "update":  # its sums are scaled each time
                    sums = math.prod([blocking.by_axis[axis].tile for axis in step.term.axes])
                    cycles += blocking.count(loops) * _TO_SCALE * sums / self.chip.costs.lanes
        return cycles

    def _product_cycles(self, blocking: Blocking, product: Reduction) -> float:
        """Return the time to multiply two blocks."""
        tiles, rate = blocking.by_axis, self.matrix_rate(product)
        assert rate
        left, right = (factor.axes for factor in product.operands)
        groups = left - right, product.axes, right - left, (left & right) - {*product.axes}
        *sides, batch = (math.prod([tiles[axis].tile for axis in each]) for each in groups)
        macs = batch * math.prod([side + -side % self.chip.costs.matrix_side for side in sides])
        return macs / rate + sum(
            self.copy_cycles(factor) * math.prod([tiles[axis].tile for axis in factor.axes])
            for factor in product.operands
        )


class CopyingCostModel(MatrixCostModel):
    """The costs of a chip whose readers and writers copy boxes of tensors, and rows by index."""

    route_cycles = 0.0  # on the way between a core and DRAM
    sending_latency = 0.0  # of a multicast
    shared_with_writes = 0.0  # the share of the time to write, in which no multicast moves

    def __init__(self, chip: Chip, memory: int, indexing: IndexRule) -> None:
        super().__init__(chip, memory)
        self.granule_bytes, self.can_index = indexing
        self.dram_rate = chip.dram_bandwidth / chip.clock_hz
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

    def granule(self, op: TensorOp, axis: Axis) -> int:
        granule = super().granule(op, axis)
        # A reduction must mask the padding of a row, so one that fits easily is left as it is.
        is_reduced = any(term.bound_axis == axis for term in op.reductions)
        is_short_row = is_reduced and axis.size * _BYTES_IN_A_ROW <= self.memory
        return axis.size if axis.size % granule and is_short_row and not op.products else granule

    def suggestions(self, op: TensorOp, cores: int) -> Iterator[Blocking]:
        """Yield large squares of a product's result, and blocks of whole rows as attention has."""
        if not (op.products and op.axes[1:]):
            return
        *batch, rows, columns = op.axes
        side, across = math.isqrt(self.memory // _BYTES_IN_A_RESULT), math.isqrt(cores)
        by_rows = dict.fromkeys((rows, *batch), cores)
        shapes = [
            (1, side, side, side // 4, {columns: across, rows: cores}),
            (1, side // 8, columns.size, side // 2, by_rows),
        ]
        if batch:  # a convolution's channels may come first
            shapes.append((side // 8, 1, columns.size, side // 2, by_rows))
        for layers, height, width, deep, wanted in shapes:
            tiles = dict.fromkeys(batch, layers) | {rows: height, columns: width}
            shares: dict[Axis, int] = {}
            for axis, most in wanted.items():
                units = -(-axis.size // self.granule(op, axis))
                room = min(most, units, cores // math.prod(shares.values()))
                shares[axis] = max(self.core_counts(room))
            yield Blocking(
                op, tuple(Split(a, tiles.get(a, deep), shares.get(a, 1)) for a in op.all_axes)
            )

    # Memory

    def memory_of(self, blocking: Blocking) -> int:
        needed, op = self.held_bytes(blocking), blocking.op
        if _is_summed_in_place(op):
            needed -= blocking.movements[-1].type.nbytes
        for each in blocking.movements:
            needed += (each.depth + needs_tilizing(op, each)) * each.type.nbytes
            if gather := op.gathers.get(each.box.part.tensor):
                needed += sum(type.nbytes for type in gathers.index_types(gather, each.type.shape))
        # A core that sends blocks on has buffers to send them from as well.
        sending = (
            sum(m.depth * m.type.nbytes for m in own) for own in self.sent_together(blocking)
        )
        return needed + max(sending)

    def sent_together(self, blocking: Blocking) -> list[list[Movement]]:
        """Return, for each kind of core, the movements whose blocks it sends to others."""
        return [[]]

    # Arithmetic

    def compute_cycles(self, blocking: Blocking, without: tuple[Term, ...] = ()) -> float:
        return super().compute_cycles(blocking, without) + self._tilizing_cycles(blocking)

    def exact_compute_cycles(self, blocking: Blocking) -> float:
        typed = compute_program(blocking)
        return self.program_cycles(typed, blocking.vectorize) / blocking.cores

    def _tilizing_cycles(self, blocking: Blocking) -> float:
        """Return the time to load and store each element of the factors that come in rows."""
        moved = (each for each in blocking.movements if needs_tilizing(blocking.op, each))
        size = sum(each.type.size * each.blocks for each in moved)
        return _TO_COPY * size / self.chip.costs.lanes

    # Moving blocks

    def requests(self, op: TensorOp, movement: Movement) -> Requests:
        size = movement.type.nbytes // (rows := copies_of(op, movement))
        return Requests(rows, size + -size % self.granule_bytes)

    def issue_cycles(self, op: TensorOp, movement: Movement) -> float:
        """Return the time that a worker takes to ask for one block."""
        costs = self.chip.costs
        if movement.box.part.tensor not in op.gathers:
            return costs.task
        # It waits for the indices, and with them for any rows that are under way.
        indices = costs.task + costs.read_start + self.route_cycles
        return indices + copies_of(op, movement) * costs.task

    def extent(self, op: TensorOp, axis: Axis) -> int:
        """Return the indices of an axis that lie in DRAM, with any padding there."""
        return axis.size

    def readers(self, blocking: Blocking, movement: Movement) -> int:
        """Return the number of cores that copy a movement's blocks."""
        return blocking.cores

    def network_cycles(self, blocking: Blocking, movement: Movement, size: float) -> float:
        """Return the time for one block of each core, `size` bytes in all, to cross the links."""
        links = self.readers(blocking, movement) * self.chip.link_bandwidth
        return float(size / min(self.dram_rate, links))

    def queueing(self, *stages: float, depth: int = 2) -> float:
        """Return the time to move all blocks, given what each stage would take alone."""
        return max(stages)

    def dram_bytes(self, blocking: Blocking, movement: Movement) -> float:
        number, size = self.requests(blocking.op, movement)
        blocks = movement.blocks * self.readers(blocking, movement)
        return number * size * blocks * self.inside(blocking, movement)

    def inside(self, blocking: Blocking, movement: Movement) -> float:
        """Return the share of a movement's blocks that is in its tensor. The rest does not move."""
        splits = (blocking.by_axis[axis] for axis in set(movement.box.part.axes))
        return math.prod([min(self.extent(blocking.op, s.axis) / s.padded, 1) for s in splits])

    def _is_sent(self, blocking: Blocking, movement: Movement) -> bool:
        return blocking.multicast and movement.sharers > 1

    def _timing(self, blocking: Blocking, movement: Movement) -> _Timing:
        chip, (number, size) = self.chip, self.requests(blocking.op, movement)
        moved = self.dram_bytes(blocking, movement) / movement.blocks
        network = self.network_cycles(blocking, movement, moved)
        flowing = chip.costs.task + number * size / chip.link_bandwidth
        copying = max(flowing, self.issue_cycles(blocking.op, movement))
        sent = movement.type.nbytes if self._is_sent(blocking, movement) else 0
        sending = sent / (chip.link_bandwidth * self.multicast_share)
        return _Timing(movement, moved / self.dram_rate, network, copying, sending)

    def least_cycles(self, blocking: Blocking) -> float:
        compute, links = self.compute_cycles(blocking), [0.0, 0.0]
        for each in blocking.movements:
            number, size = self.requests(blocking.op, each)
            on_link = min(number * size, each.type.nbytes) / self.chip.link_bandwidth
            links[each.is_read] += 0 if self._is_sent(blocking, each) else on_link * each.blocks
        return max(compute, *links) + self.launch_cycles

    def overlapped(self, blocking: Blocking, compute: float) -> Estimate:
        costs, timings = self.chip.costs, [self._timing(blocking, m) for m in blocking.movements]
        # The copies in one loop are under way together.
        batches = defaultdict[tuple[bool, tuple[Axis, ...]], list[_Timing]](list)
        for each in timings:
            batches[each.movement.is_read, each.movement.loops].append(each)
        workers, network, edges = [0.0, 0.0], [0.0, 0.0], [0.0, 0.0]  # to write, and to read
        multicasts = exposed = 0.0
        for (is_read, _), batch in batches.items():
            latency = self.route_cycles + (costs.read_start if is_read else costs.write_end)
            # Blocks that are sent on have different senders.
            sent = max((each.copying for each in batch if each.sending), default=0)
            copying = latency + sent + sum(each.copying for each in batch if not each.sending)
            on_links, sending = sum(each.network for each in batch), self._sending(batch)
            blocks, whole = batch[0].movement.blocks, max(copying, on_links + latency) + sending
            workers[is_read] += blocks * copying
            network[is_read] += blocks * on_links
            multicasts += blocks * sending
            # Nothing overlaps the first block in or the last out, nor any that has one buffer.
            edges[is_read] += whole
            exposed += whole * (blocks - 1) * (batch[0].movement.depth == 1)
        dram = sum(each.dram * each.movement.blocks for each in timings)
        links = max(*workers, multicasts)
        depth = max(blocking.depth, 2) if multicasts else 2  # a reader alone never runs ahead
        reading = self.queueing(network[True], workers[True], multicasts, depth=depth)
        last = compute / max(each.blocks for each in blocking.movements)
        # Cores that begin one after another also write one after another.
        staggered = 0 if multicasts else min(edges) / 2
        if multicasts:  # the cores keep in step, so all write at once
            ahead = (blocking.movements[-1].blocks - 1) * (depth - 1) * last
            blocked = network[False] * self.shared_with_writes - ahead
            edges[False] = max(edges[False], blocked)
        steady = max(
            compute + exposed + sum(edges) - staggered,
            reading + last + edges[False] - staggered,
            self.queueing(network[False], workers[False]) + last + edges[True] - staggered,
            self.queueing(dram, links),
        )
        cycles = steady + _SLACK * (compute + dram + links) + costs.start
        cycles += _CYCLES_TO_PREFER_FEWER_BLOCKS * sum(each.blocks for each in blocking.movements)
        if multicasts and self._saved_by_multicast(blocking, timings) < _LEAST_SAVING * dram:
            cycles *= 1 + _LEAST_GAIN
        fields = compute, dram, max(links, *network), self.memory_of(blocking)
        return Estimate(cycles + self.launch_cycles, *fields, dram * self.dram_rate)

    def _saved_by_multicast(self, blocking: Blocking, timings: Sequence[_Timing]) -> float:
        """Return the further time that DRAM would take if each core read for itself."""
        return sum(
            dram * moved.blocks * (blocking.cores / self.readers(blocking, moved) - 1)
            for moved, dram, *_ in timings
        )

    def _sending(self, batch: Sequence[_Timing]) -> float:
        """Return the time for the multicasts of some blocks, which may have links in common."""
        sent = [each.sending for each in batch if each.sending]
        if not sent:
            return 0
        return self.sending_latency + max(*sent, sum(sent) * self.multicast_share)


class NocCostModel(CopyingCostModel):
    """The costs of such a chip where one core can send a block on to a rectangle of others."""

    can_multicast = True

    def __init__(self, chip: Chip, memory: int, indexing: IndexRule) -> None:
        super().__init__(chip, memory, indexing)
        self.route_cycles = chip.hop_cycles * (chip.width + chip.height) / 2
        grid = functools.partial(core_grid, columns=chip.columns, rows=chip.rows)
        self._grid = functools.lru_cache(maxsize=1)(grid)

    def sent_together(self, blocking: Blocking) -> list[list[Movement]]:
        if not any(self._is_sent(blocking, each) for each in blocking.movements):
            return [[]]
        return [[blocking.movements[at] for at in own] for own in set(self._grid(blocking).sends)]

    def readers(self, blocking: Blocking, movement: Movement) -> int:
        if not self._is_sent(blocking, movement):
            return blocking.cores
        return len(self._grid(blocking).rectangles[blocking.movements.index(movement)])


def copies_of(op: TensorOp, movement: Movement) -> int:
    """Return the copies that one block takes, which is more than one only in a gather."""
    gather = op.gathers.get(movement.box.part.tensor)
    return math.prod(gathers.row_counts(gather, movement.type.shape)) if gather else 1


def _is_summed_in_place(op: TensorOp) -> bool:
    """Return whether an operation is a plain product, whose sums are the block that it writes."""
    product = op.reductions.get(op.value)
    if not (product and product.op == "matmul" and len(op.axes) == len(op.target.shape) == 2):
        return False
    return all(len(factor.axes.intersection(op.axes)) == 1 for factor in product.operands)


@functools.lru_cache(maxsize=256)
def _left_to_the_matrix_unit(op: TensorOp) -> tuple[Term, ...]:
    """Return the products of an operation, and the loads that nothing but those uses."""
    products, uses, pending = list[Term](), Counter[Term](), [op.value]
    for term in pending:
        is_product = term in op.reductions and op.reductions[term].op == "matmul"
        products += [term] if is_product else []
        for operand in operands_of(op, term):
            uses[operand] += not is_product
            pending += [] if operand in pending else [operand]
    return *products, *(term for term in uses if term.op == "load" and not uses[term])
