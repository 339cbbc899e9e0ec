"""What statements cost on a core. The simulator and the compiler's choices both go by this."""

import math
from collections.abc import Iterable, Sequence

from tileviz.compiler.vector_cycles import vector_cycles
from tileviz.compiler.vectorize import matrix_product
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import widened
from tileviz.ir.affine import steps
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.scalar import operation_counts
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, size_of, subtree
from tileviz.kernels import STOCK, Kernel
from tileviz.machine import Chip, Costs

KnownCycles = tuple[tuple[int, int], ...]  # by the position of a statement


def program_cycles(
    program: n.Program,
    types: ParamTypes,
    chip: Chip,
    *,
    vectorize: bool = False,
    kernels: Sequence[Kernel] = (),
) -> int:
    """Return the cycles that a core is busy for in one pass of a Program, without any waits.

    A loop whose trips are not constant counts as one trip, and a condition as its dearer side.
    """
    program, types = widened(program, types)
    known = known_cycles(program, types, chip, vectorize, kernels)
    prices = CostModel(program, types, chip.costs, *known)

    def busy(block: n.Block, position: int) -> int:
        total = 0
        for statement in block:
            if (cycles := prices.fixed_cycles(statement, position)) is not None:
                total += prices.on_all_lanes(cycles)
            else:
                total += prices.on_all_lanes(prices.own_cycles(position))
                total += inside(statement, position + 1)
            position += size_of((statement,))
        return total

    def inside(statement: n.Stmt, position: int) -> int:
        match statement:
            case n.If(body=body, otherwise=otherwise):
                return max(busy(body, position), busy(otherwise, position + size_of(body)))
            case n.For() if (trips := steps(statement)) is not None:
                return len(trips[: 2**62]) * busy(statement.body, position)
            case n.Release():
                return chip.costs.release
            case n.Copy() | n.Multicast():
                return chip.costs.task
        return sum(busy(block, position) for block in blocks(statement))

    return busy(program.body, 0)


def call_cycles(call: n.Call, facts: Facts, kernels: Iterable[Kernel], chip: Chip) -> int:
    """Return a call's stated cost, or else its stock kernel's estimate, or else 0."""
    kernel = next(kernel for kernel in kernels if kernel.name == call.kernel)
    stated, types = call.cycles, list(map(facts.type_of, call.args))
    if stated is None:
        stated = kernel.model.cycles_for([type.shape for type in types])
    if stated is None and kernel.stock:
        return STOCK[kernel.stock].cycles(kernel, types, chip.vector_unit)
    return stated or 0


def known_cycles(
    program: n.Program, types: ParamTypes, chip: Chip, vectorize: bool, kernels: Sequence[Kernel]
) -> tuple[KnownCycles, KnownCycles]:
    """Return the cycles of a Program's calls, and of its statements that are vectorised."""
    facts = facts_of(program, types)
    calls = ((at, s) for at, s in enumerate(facts.statements) if isinstance(s, n.Call))
    called = tuple((at, call_cycles(call, facts, kernels, chip)) for at, call in calls)
    return called, vector_cycles(program, types, chip) if vectorize else ()


class CostModel:
    """Prices statements for one unit. Its cycles are those that a single lane would take."""

    def __init__(
        self,
        program: n.Program,
        types: ParamTypes,
        costs: Costs,
        calls: KnownCycles,
        vectorised: KnownCycles,
    ) -> None:
        self.facts, self.costs = facts_of(program, types), costs
        self._operations = operation_counts(
            program, types, costs.routines, has_matrix_unit=bool(costs.macs)
        )
        self._call_cycles, self._vectorised = dict(calls), dict(vectorised)

    def on_all_lanes(self, cycles: int) -> int:
        return -(-cycles // self.costs.lanes)

    def own_cycles(self, position: int) -> int:
        """Return what a statement itself costs, without its blocks."""
        costs = self.costs
        if position in self._vectorised:
            return self._vectorised[position] * costs.lanes
        scalar = self._operations[position] * costs.operation
        if costs.macs or costs.reduction or costs.reciprocal or costs.gather:
            scalar += sum(map(self._surcharge, subtree(self.facts.statements[position])))
        return scalar + self._call_cycles.get(position, 0) * costs.lanes

    def _surcharge(self, node: n.Node) -> int:
        """Return what a node costs on top of the scalar operations that were counted for it."""
        costs, type_of = self.costs, self.facts.type_of
        match node:
            case n.Apply("matmul", (left, right)) if costs.macs:
                *_, rows, inner = (1, *type_of(left).shape)
                columns = type_of(right).shape[-1] if type_of(right).shape[1:] else 1
                batch = type_of(node).size // (rows * columns)
                return batch * self._product_cycles(rows, inner, columns)
            case n.Reduce():
                return costs.reduction * type_of(node).size
            case n.Apply("divide", (_, divisor)) if not isinstance(divisor, n.Const):
                return costs.reciprocal * type_of(divisor).size
            case n.Take() if math.prod(type_of(node.value).shape[node.axis + 1 :]) == 1:
                return costs.gather * type_of(node).size
        return 0

    def _product_cycles(self, *sides: int) -> int:
        """Return what a product of two matrices costs on the matrix unit."""
        costs = self.costs
        assert costs.macs
        macs = math.prod(side + -side % costs.matrix_side for side in sides)
        return -(-macs * costs.lanes // costs.macs)

    def fixed_cycles(self, statement: n.Stmt, position: int) -> int | None:
        """Return what a whole statement costs, or None if it waits or its cost can vary."""
        if isinstance(statement, n.Let | n.Store | n.Call) or position in self._vectorised:
            return self.own_cycles(position)
        if not isinstance(statement, n.For) or (trips := steps(statement)) is None:
            return None
        if self.costs.macs and (product := matrix_product(statement, self.facts)):
            return self._product_cycles(*map(len, product.lanes.values()))
        each = self.block_cycles(statement.body, position + 1)
        return None if each is None or trips[2**62 :] else each * len(trips)

    def block_cycles(self, block: n.Block, position: int) -> int | None:
        total = 0
        for statement in block:
            if (cycles := self.fixed_cycles(statement, position)) is None:
                return None
            total, position = total + cycles, position + size_of((statement,))
        return total
