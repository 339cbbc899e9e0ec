"""Estimates a tiled operation on an NPU, where the host's tasks and DDR's runs matter most."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tileviz.compiler.cycles import program_cycles
from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.cost import TOO_LARGE, CostModel, Estimate
from tileviz.compiler.graph.model import Reduction, TensorOp
from tileviz.compiler.nests import Typed
from tileviz.design import Design
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tensor import Axis, Term
from tileviz.kernels import STOCK
from tileviz.machine.dram import cycles_on
from tileviz.targets.npu import ddr
from tileviz.targets.npu.blocks.dataflow import Dataflow, Port, dataflows
from tileviz.targets.npu.blocks.products import (
    SIDE,
    Product,
    blocked_product,
    is_mixed,
    library_products,
    with_split_factors,
)
from tileviz.targets.npu.blocks.transfers import addresses, needed_padding, walk
from tileviz.targets.npu.blocks.worker import core_program
from tileviz.targets.npu.chip import DEFAULT_STACK, MATMUL_STACK, WORD, NpuArray
from tileviz.targets.npu.patterns import MOST_OUTER_STEPS

_VECTOR = 64  # bytes: a vector register, and a burst of DDR
_ALIGNMENT = 256  # bytes that are left for aligning a core's buffers
_SPLIT_FACTOR_BYTES = 10  # for each element: its three terms, and what the first leaves

# Products with sides this long are searched from these tiles too. The first side's loop is outside.
_LARGE_SIDE = 512
_PRODUCT_TILES = ((32, 32), (32, 64), (64, 32), (48, 48), (48, 64), (64, 64), (32, 128), (64, 128))

# Rough cycles that only steer the search. The simulator prices the Program itself.
_REORDERING = 1.2  # for each byte that a core moves to or from the matrix unit's blocks
_STARTING_A_ROW = 35
_MASKING = 1.0  # for each element
_MARGIN = 0.1  # the share of its arithmetic that a design is charged even where DDR hides it
_SLACK = 0.02  # of two designs with one bottleneck, prefer the one that does less elsewhere


class _Load(NamedTuple):
    """What all the streams of one port take, in a whole launch. Times are in cycles."""

    tasks: int
    nbytes: int
    objects: float  # on each stream
    dram: float
    from_shim: float  # on each stream between a shim and a memory tile
    to_core: float  # on each stream between that and a core
    latency: float  # of one object, between DDR and a core
    exposed: float  # for which a core waits because it has one buffer
    refills: float  # for which it waits because the memory tile has one
    buffered: float  # the share of the whole that can wait in buffers, ahead of a core


class NpuCostModel(CostModel):
    can_multicast = True

    def __init__(self, array: NpuArray) -> None:
        super().__init__(array.chip, array.limits["core"].memory - DEFAULT_STACK - _ALIGNMENT)
        self.array = array
        self._flows = functools.lru_cache(maxsize=64)(functools.partial(dataflows, array=array))

    def granule(self, op: TensorOp, axis: Axis) -> int:
        """Return whole blocks of the matrix unit, or else whole vectors or words."""
        moved = [(op.target, op.value), *((t.detail, t) for t in op.terms if t.op == "load")]
        words = lanes = 1
        # Only the largest tensors need whole vectors. A running sum leaves no room to insist.
        rank = max(len(part.axes) for part, _ in moved)
        rank += any(term.op == "cumsum" and term.detail != axis for term in op.terms)
        for part, term in moved:
            item = numpy_dtype(term.dtype).itemsize
            steps = (step for each, step in part.ranges[-1].steps if each == axis)
            words = max([words, *(WORD // math.gcd(WORD, step * item) for step in steps)])
            # Short rows, such as a pixel's bytes, fill vectors together with their neighbours.
            is_short = part.shape[-1] * item % WORD and part.shape[-1] * item < _VECTOR // 2
            lasts = part.ranges[-2 if is_short else -1 :] if len(part.axes) == rank else ()
            if any(index.axis == axis for index in lasts):
                lanes = max(lanes, _VECTOR // item)
        factors = (op.reductions[term].operands for term in library_products(op))
        if any((axis in left.axes) != (axis in right.axes) for left, right in factors):
            return SIDE if axis.size > SIDE // 4 else min(words, axis.size)
        if any(axis in op.reductions[term].axes for term in library_products(op)):
            return min(SIDE // 2, axis.size)
        return min(max(lanes, words), axis.size)

    def core_counts(self, most: int) -> list[int]:
        rows = range(1, min(self.chip.rows, self.chip.streams) + 1)
        counts = {height * width for height in rows for width in range(1, self.chip.columns + 1)}
        return sorted(count for count in counts if count <= most)

    def suggestions(self, op: TensorOp, cores: int) -> Iterator[Blocking]:
        """Yield blockings of a large product that fill a core's memory, with k as long as fits.

        Each call of the kernel loads and stores its sums, so small changes seldom lead to these.
        """
        products = [op.reductions[term] for term in library_products(op)]
        if len(op.reductions) != 1 or not products or len(op.axes) < 2:
            return
        *batch, rows, columns = op.axes
        (inner,), item = products[0].axes, numpy_dtype(products[0].operands[0].dtype).itemsize
        if min(rows.size, columns.size) < _LARGE_SIDE:
            return
        counts = self.core_counts(cores)
        for (outer, other), fewer, (m, n), depth in itertools.product(
            ((rows, columns), (columns, rows)), {1, 2, 4} & {*counts}, _PRODUCT_TILES, (1, 2)
        ):
            most = max(count for count in counts if count * fewer <= cores)
            k = (self.memory - MATMUL_STACK + DEFAULT_STACK - depth * m * n * WORD) // (
                2 * (m + n) * item
            )
            if k >= min(m, n):
                sides = Split(outer, m, most), Split(other, n, fewer), Split(inner, k)
                yield Blocking(op, (*(Split(axis, 1) for axis in batch), *sides), 2, depth)

    def allows(self, blocking: Blocking) -> bool:
        # One that is plainly too large needs no plan, since the search only shrinks it.
        return self._least_memory(blocking) > self.memory or bool(self._flows(blocking))

    def _least_memory(self, blocking: Blocking) -> int:
        return sum(each.type.nbytes for each in blocking.movements)

    def dataflow(self, blocking: Blocking, outline: Design) -> Dataflow:
        """Return the fastest way to feed a blocking, given a design that has its tensors."""
        widened = [each.name for each in outline.tensors if each.padding and any(each.padding[-1])]
        flows = dataflows(blocking, self.array, widened)
        return self._fastest(flows, self.compute_cycles(blocking))[0]

    def memory_of(self, blocking: Blocking) -> int:
        if (least := self._least_memory(blocking)) > self.memory:
            return least + self.held_bytes(blocking)
        flow = self._flows(blocking)[0]
        held = self.held_bytes(blocking) + sum(p.type.nbytes * p.depth for p in flow.ports)
        for port in flow.ports:
            for each in (access for access in port.accesses if not access.in_place):
                held += each.copy_type.nbytes + (port.copied_bytes(each) if port.block else 0)
        held += sum(_splitting_bytes(each, blocking) for each in blocking.op.products)
        held += MATMUL_STACK - DEFAULT_STACK + flow.product.reordered_bytes if flow.product else 0
        return held - (flow.ports[-1].type.nbytes if flow.sums_in_output else 0)

    def compute_cycles(self, blocking: Blocking, without: tuple[Term, ...] = ()) -> float:
        flow, unit = self._flows(blocking)[0], self.chip.vector_unit
        cycles = self._arithmetic_cycles(blocking, flow.product, without)
        for port in flow.ports:
            for each in (access for access in port.accesses if not access.in_place):
                nbytes = port.copied_bytes(each)
                one = unit.call_cycles + self.chip.costs.release + nbytes / unit.vector_bytes
                one += _REORDERING * nbytes if port.block else 0
                cycles += each.movement.blocks * each.objects * one
        return cycles

    def _arithmetic_cycles(
        self, blocking: Blocking, product: Product | None, without: tuple[Term, ...] = ()
    ) -> float:
        """Return the time for which a core computes, apart from copying blocks off its ports."""
        if product:
            without += (product.term, *blocking.op.reductions[product.term].operands)
        cycles = super().compute_cycles(blocking, without) + _row_cycles(blocking)
        cycles += sum(_masking_cycles(each, blocking) for each in blocking.op.reductions.values())
        if product:
            calls, unit = max(product.left.blocks, product.right.blocks), self.chip.vector_unit
            cycles += blocking.movements[-1].blocks * _REORDERING * product.reordered_bytes
            cycles += calls * STOCK["matmul"].cycles(product.kernel, product.types, unit)
        return cycles

    def least_cycles(self, blocking: Blocking) -> float:
        if self._least_memory(blocking) > self.memory:
            return TOO_LARGE
        compute = self._arithmetic_cycles(blocking, blocked_product(blocking, self.array.family))
        to_core = max(each.type.nbytes * each.blocks for each in blocking.movements)
        steady = max(compute, to_core / self.chip.link_bandwidth)
        return self.launch_cycles + steady + _SLACK * compute

    def program_cycles(self, typed: Typed, vectorize: bool) -> float:
        return super().program_cycles(with_split_factors(typed) if vectorize else typed, vectorize)

    def exact_compute_cycles(self, blocking: Blocking) -> float:
        (program, types), kernels, _ = core_program(self._flows(blocking)[0])
        return program_cycles(
            program, types, self.chip, vectorize=blocking.vectorize, kernels=kernels
        )

    def estimate(self, blocking: Blocking, *, exact: bool = False) -> Estimate:
        compute = (self.exact_compute_cycles if exact else self.compute_cycles)(blocking)
        _, estimate = self._fastest(self._flows(blocking), compute)
        return estimate._replace(memory=self.memory_of(blocking))

    def _fastest(self, flows: list[Dataflow], compute: float) -> tuple[Dataflow, Estimate]:
        ports = {id(port): port for flow in flows for port in flow.ports}  # they share most
        loads = {key: self._load(port, flows[0].blocking) for key, port in ports.items()}
        estimates = (self._estimate(f, [loads[id(p)] for p in f.ports], compute) for f in flows)
        return min(zip(flows, estimates, strict=True), key=lambda pair: pair[1].cycles)

    def _estimate(self, flow: Dataflow, loads: list[_Load], compute: float) -> Estimate:
        costs, buses = self.chip.costs, self.array.buses
        *reads, write = loads
        nbytes = sum(each.nbytes for each in loads)
        per_byte = 1 / buses[ddr.BOTH].bandwidth if buses[ddr.BOTH :] else 0
        dram = max(sum(each.dram for each in reads), write.dram, nbytes * per_byte)
        host = sum(each.tasks for each in loads) * (costs.task + costs.token)
        # The cores and their other streams stand still while a lone panel is refilled.
        refills = sum(each.refills for each in loads)
        to_core = max(each.to_core for each in loads) + refills
        rivals = [*reads, write._replace(dram=write.nbytes * per_byte)]
        # Whatever its buffers, a stream brings nothing while DDR moves larger objects.
        from_shims = (each.from_shim + _starved(each, rivals, 0) for each in reads)
        link = max(to_core, write.from_shim, *from_shims)
        starved = max((_starved(each, rivals, compute) for each in reads), default=0)
        busy = compute + starved + refills + sum(each.exposed for each in loads)
        first = max((each.latency for each in reads), default=0)
        starting = costs.task * sum(port.streams for port in flow.ports if port.is_read)
        trips = max(each.blocks for each in flow.blocking.movements)
        steady = max(
            first + max(busy, link - first, to_core) + write.latency,
            max(dram, link, host - starting) + compute / trips + min(first, write.latency),
        )
        slack = _SLACK * (compute + dram + link + host)
        # Short rows cost more than the rates say, so it pays to have cores to spare.
        slack += 0 if flow.product else _MARGIN * min(compute, dram)
        cycles = self.launch_cycles + starting + steady + slack
        return Estimate(cycles, compute, dram, max(link, host), 0, nbytes)

    def _load(self, port: Port, blocking: Blocking) -> _Load:
        speed, staging = self.chip.link_bandwidth, port.staging
        bus = self.array.buses[ddr.READS if port.is_read else ddr.WRITES]
        tasks = nbytes = on_core = 0
        dram = 0.0
        for access in port.accesses:
            where = addresses(access, blocking, needed_padding(access, blocking))
            route, item = walk(access, port, blocking, where), access.movement.type.itemsize
            sizes, strides = zip(*route.descriptor, strict=True)
            one = (min(sizes[0], MOST_OUTER_STEPS), *sizes[1:])
            total = access.nbytes * access.movement.blocks * port.fanout // staging.repeat
            dram += cycles_on(bus, one, strides, item) * total / math.prod(one) / item
            tasks, nbytes = tasks + route.tasks, nbytes + total
            on_core += access.objects * access.movement.blocks
        objects, to_core = nbytes / port.staged_bytes, port.type.nbytes / speed
        # A memory tile passes an object on only when it has all of it.
        filling = max(port.staged_bytes / speed, dram * port.streams / objects)
        spare = (port.depth - 1) / on_core + port.has_link * (staging.depth - 1) / objects
        refills = filling * (objects - 1) if staging.depth == 1 else 0
        return _Load(
            tasks=tasks * port.streams,
            nbytes=nbytes * port.streams,
            objects=objects,
            dram=dram * port.streams,
            from_shim=nbytes / speed + tasks * self.chip.costs.read_start,
            to_core=on_core * to_core,
            latency=filling + port.has_link * to_core,
            exposed=to_core * (on_core - 1) if port.depth == 1 else 0,
            refills=refills,
            buffered=spare,
        )


def _starved(read: _Load, rivals: list[_Load], compute: float) -> float:
    """Return how long a read's buffers are empty, while DDR moves other ports' larger objects."""
    larger = (each for each in rivals if each.objects < read.objects and not each.refills)
    lasting = compute * read.buffered
    return sum(max(each.dram / each.objects - lasting, 0) * (each.objects - 1) for each in larger)


def _splitting_bytes(product: Reduction, blocking: Blocking) -> int:
    """Return the memory that a product takes to split its float32 factor, if it does."""
    if not is_mixed(factor.dtype for factor in product.operands):
        return 0
    (wide,) = (factor for factor in product.operands if factor.dtype == "float32")
    nbytes = _SPLIT_FACTOR_BYTES * _elements(wide.axes, blocking)
    if all(blocking.by_axis[axis].trips == 1 for axis in product.axes):  # it has no running total
        result = {axis for factor in product.operands for axis in factor.axes} - {*product.axes}
        nbytes += 2 * WORD * _elements(result, blocking)
    return nbytes


def _row_cycles(blocking: Blocking) -> float:
    """Return the cycles to start a vector loop for each row, if the rows do not run on as one."""
    op = blocking.op
    boxes = (each.box for each in blocking.movements)
    if op.products or all(box.part.axes == op.axes and not any(box.margins) for box in boxes):
        return 0
    return _STARTING_A_ROW * _elements(op.axes[:-1], blocking) * blocking.count(op.axes)


def _masking_cycles(reduction: Reduction, blocking: Blocking) -> float:
    """Return the cycles that keep the padding out of a reduction, if it has any."""
    splits = blocking.by_axis
    if all(splits[axis].padded == axis.size for axis in reduction.axes):
        return 0
    masked = (each for each in reduction.operands if each.args and each.op != "cast")
    every = (_elements(each.axes, blocking) * blocking.count((*each.axes,)) for each in masked)
    return _MASKING * sum(every)


def _elements(axes: Iterable[Axis], blocking: Blocking) -> int:
    return math.prod(blocking.by_axis[axis].tile for axis in axes)
