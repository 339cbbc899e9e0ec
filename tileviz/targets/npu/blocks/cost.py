"""Estimates a tiled operation on an NPU, where the host's tasks and DDR's runs matter most."""

import functools
import math
from collections.abc import Iterable

from tileviz.compiler.cycles import program_cycles
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.cost import CostModel, Estimate
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.nests import apply
from tileviz.ir import nodes as n
from tileviz.ir.tensor import Axis
from tileviz.ir.types import Type
from tileviz.kernels import STOCK
from tileviz.layout import ArrayType, DType, as_dtype
from tileviz.machine.dram import cycles_on
from tileviz.targets.npu import ddr
from tileviz.targets.npu.blocks.dataflow import Dataflow, Port, dataflows
from tileviz.targets.npu.blocks.products import SIDE, Product, library_products
from tileviz.targets.npu.blocks.transfers import addresses, needed_padding, walk
from tileviz.targets.npu.blocks.worker import core_program
from tileviz.targets.npu.chip import DEFAULT_STACK, MATMUL_STACK, WORD, NpuArray
from tileviz.targets.npu.patterns import MOST_OUTER_STEPS

_VECTOR = 64  # bytes: a vector register, and a burst of DDR
_ALIGNMENT = 256  # bytes that are left for aligning a core's buffers
_SLACK = 0.03  # of two designs with one bottleneck, prefer the one that does less elsewhere
_PROBE = 64


class NpuCostModel(CostModel):
    can_multicast = True

    def __init__(self, array: NpuArray) -> None:
        super().__init__(array.chip, array.limits["core"].memory - DEFAULT_STACK - _ALIGNMENT)
        self.array = array
        self._flows = functools.lru_cache(maxsize=64)(functools.partial(dataflows, array=array))
        self._shuffling = functools.cache(self._shuffle_cycles)

    def granule(self, op: TensorOp, axis: Axis) -> int:
        """Return whole blocks of the matrix unit, or else whole vectors or words."""
        moved = [(op.target, op.value.dtype)]
        moved += [(term.detail, term.dtype) for term in op.terms if term.op == "load"]
        lasts = [(part.ranges[-1], ArrayType((1,), as_dtype(t)).itemsize) for part, t in moved]
        steps = [step * item for index, item in lasts for a, step in index.steps if a == axis]
        words = max((WORD // math.gcd(WORD, step) for step in steps), default=1)
        factors = (op.reductions[term].operands for term in library_products(op))
        if any((axis in left.axes) != (axis in right.axes) for left, right in factors):
            return SIDE if axis.size > SIDE // 4 else min(words, axis.size)
        if any(axis in op.reductions[term].axes for term in library_products(op)):
            return min(SIDE // 2, axis.size)
        lanes = (_VECTOR // item for index, item in lasts if index.axis == axis)
        return min(max(lanes, default=words), axis.size)

    def core_counts(self, most: int) -> Iterable[int]:
        rows = range(1, min(self.chip.rows, self.chip.streams) + 1)
        counts = {height * width for height in rows for width in range(1, self.chip.columns + 1)}
        return sorted(count for count in counts if count <= most)

    def allows(self, blocking: Blocking) -> bool:
        return bool(self._flows(blocking))

    def dataflow(self, blocking: Blocking) -> Dataflow:
        """Return the fastest way to feed a blocking that the model allows."""
        flows = self._flows(blocking)
        compute = self.compute_cycles(blocking)
        return min(flows, key=lambda flow: self._estimate(flow, compute).cycles)

    def memory_of(self, blocking: Blocking) -> int:
        flow = self._flows(blocking)[0]
        held = self.held_bytes(blocking) + sum(p.type.nbytes * p.depth for p in flow.ports)
        held += sum(each.nbytes for each in flow.accesses if not each.in_place)
        held += MATMUL_STACK - DEFAULT_STACK if flow.product else 0
        return held - (flow.ports[-1].type.nbytes if flow.sums_in_output else 0)

    def compute_cycles(self, blocking: Blocking) -> float:
        flow, unit = self._flows(blocking)[0], self.chip.vector_unit
        cycles = super().compute_cycles(blocking)
        for each in (access for access in flow.accesses if not access.in_place):
            calls = each.objects * (unit.call_cycles + self.chip.costs.release)
            cycles += each.movement.blocks * (calls + each.nbytes / unit.vector_bytes)
        if product := flow.product:
            calls = max(product.left.blocks, product.right.blocks)
            cycles += calls * (self._kernel_cycles(product) - self._plain_cycles(product))
        return cycles

    def exact_compute_cycles(self, blocking: Blocking) -> float:
        (program, types), kernels, _ = core_program(self._flows(blocking)[0])
        return program_cycles(
            program, types, self.chip, vectorize=blocking.vectorize, kernels=kernels
        )

    def estimate(self, blocking: Blocking, *, exact: bool = False) -> Estimate:
        compute = (self.exact_compute_cycles if exact else self.compute_cycles)(blocking)
        each = (self._estimate(flow, compute) for flow in self._flows(blocking))
        return min(each, key=lambda one: one.cycles)._replace(memory=self.memory_of(blocking))

    def _estimate(self, flow: Dataflow, compute: float) -> Estimate:
        costs, speed, buses = self.chip.costs, self.chip.link_bandwidth, self.array.buses
        busy, nbytes = [0.0, 0.0], 0.0  # of DDR's writes and reads
        link = host = exposed = first = last = 0.0
        for port in flow.ports:
            tasks, in_ddr, on_stream = self._moved(port, flow.blocking)
            busy[port.is_read] += in_ddr * port.streams
            nbytes += on_stream * port.streams
            host += tasks * port.streams * (costs.task + costs.token)
            objects = sum(each.objects * each.movement.blocks for each in port.accesses)
            to_core = port.type.nbytes / speed
            link = max(link, on_stream / speed + tasks * costs.read_start, objects * to_core)
            # A memory tile passes an object on only when it has all of it.
            staged = on_stream / port.staged_bytes
            filling = max(port.staged_bytes / speed, in_ddr * port.streams / staged)
            exposed += to_core * (objects - 1) if port.depth == 1 else 0
            exposed += filling * (staged - 1) if port.staging.depth == 1 else 0
            latency = filling + (to_core if port.has_link else 0)
            if port.is_read:
                first = max(first, latency)
            else:
                last = latency
        both = nbytes / buses[ddr.BOTH].bandwidth if buses[ddr.BOTH :] else 0
        dram, trips = max(*busy, both), max(each.blocks for each in flow.blocking.movements)
        starting = costs.task * sum(port.streams for port in flow.ports if port.is_read)
        moving = max(dram, link, host - starting)
        steady = max(first + compute + exposed + last, moving + compute / trips + min(first, last))
        slack = _SLACK * (compute + dram + link + host)
        cycles = self.launch_cycles + starting + steady + slack
        return Estimate(cycles, compute, dram, max(link, host), 0, nbytes)

    def _moved(self, port: Port, blocking: Blocking) -> tuple[int, float, int]:
        """Return the tasks of one stream of a port, their cycles on DDR's bus, and their bytes."""
        tasks, cycles, nbytes = 0, 0.0, 0
        bus = self.array.buses[ddr.READS if port.is_read else ddr.WRITES]
        for access in port.accesses:
            where = addresses(access, blocking, needed_padding(access, blocking))
            route, item = walk(access, port, blocking, where), access.movement.type.itemsize
            sizes, strides = zip(*route.descriptor, strict=True)
            one = (min(sizes[0], MOST_OUTER_STEPS), *sizes[1:])
            total = access.nbytes * access.movement.blocks * port.fanout // port.staging.repeat
            cycles += cycles_on(bus, one, strides, item) * total / (math.prod(one) * item)
            tasks, nbytes = tasks + route.tasks, nbytes + total
        return tasks, cycles, nbytes

    def _kernel_cycles(self, product: Product) -> float:
        types = _product_types(product.sizes, product.left.type.dtype, as_dtype(product.term.dtype))
        unit = self.chip.vector_unit
        return STOCK["matmul"].cycles(product.kernel, list(map(Type.of, types)), unit)

    def _plain_cycles(self, product: Product) -> float:
        """Return what the base model charges for a product, which is written with `@`."""
        m, k, n = product.sizes
        rates = self._shuffling(product.left.type.dtype, as_dtype(product.term.dtype))
        return sum(map(float.__mul__, rates, (1.0, m * n, m * k, k * n, m * k * n)))

    def _shuffle_cycles(self, factors: DType, total: DType) -> list[float]:
        product = apply("matmul", *(n.Cast(n.Ref(name), total) for name in "ab"))
        return self._rates(product, (factors, factors), True)


def _product_types(sizes: tuple[int, int, int], factors: DType, total: DType) -> list[ArrayType]:
    m, k, columns = sizes
    return [
        ArrayType((m, k), factors),
        ArrayType((k, columns), factors),
        ArrayType((m, columns), total),
    ]
