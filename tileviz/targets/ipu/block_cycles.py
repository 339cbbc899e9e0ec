"""What statements on whole blocks cost on a tile, at the rates that single elements have."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from tileviz.compiler import Grid, cycles
from tileviz.compiler.nests import Typed, extent
from tileviz.compiler.vectorize import unconverted
from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import refs, subtree
from tileviz.layout import Array
from tileviz.machine import Chip, Costs
from tileviz.targets.ipu.boxes import buffers_of, is_own_row, on_each_tile
from tileviz.targets.ipu.chip import DATA_PATH_BYTES, MATRIX_SHARES

_OPERATIONS_TO_WIDEN = 2  # a load and a store


def matrix_share(dtypes: Iterable[str]) -> float | None:
    """Return the share of the matrix unit's rate that some factors get, if it takes them."""
    widened = {"float32" if dtype == "bfloat16" else dtype for dtype in dtypes}
    if not widened or not widened.issubset(MATRIX_SHARES):
        return None
    return min(MATRIX_SHARES[dtype] for dtype in widened)


def widening_cycles(chip: Chip, dtype: str) -> float:
    """Return the time to copy an element of a factor to float32, as the unit has no bfloat16."""
    return _OPERATIONS_TO_WIDEN / chip.lanes if dtype == "bfloat16" else 0


def block_program_cycles(chip: Chip, typed: Typed) -> float:
    """Return the cycles of all the steps of a block program, without its exchanges."""
    prices, positions = _Prices(typed, chip), itertools.count()

    def spent(block: n.Block) -> float:
        total = 0.0
        for statement, position in zip(block, positions, strict=False):
            if isinstance(statement, n.For):
                total += extent(statement) * spent(statement.body)
            else:
                is_copy = isinstance(statement, n.Copy)
                total += chip.costs.task if is_copy else prices.cycles(position)
        return total

    return spent(typed.body)


def block_set_cycles(chip: Chip, grid: Grid) -> Array:
    """Return each tile's cycles in a compute set of blocks."""
    prices, positions = _Prices(grid.typed, chip), itertools.count(1)
    buffers = buffers_of(grid)

    def is_exchanged(statement: n.Stmt) -> bool:
        """Return whether a statement only names a box, which the tile fetches or else holds."""
        if not (isinstance(statement, n.Store) and isinstance(statement.value, n.Ref)):
            return False
        return sum(ref.base in buffers or is_own_row(grid, ref) for ref in refs(statement)) == 1

    def spent(block: n.Block) -> Array:
        total = np.zeros([*grid.axes.values()])
        for statement, position in zip(block, positions, strict=False):
            total += 0 if is_exchanged(statement) else prices.cycles(position)
            if isinstance(statement, n.If):
                is_taken = on_each_tile(grid, statement.condition)
                total += np.where(is_taken, spent(statement.body), spent(statement.otherwise))
        return total

    busy: Array = np.ceil(spent(grid.step)).astype(np.int64) + chip.costs.task
    return np.pad(busy, (0, chip.cores - len(busy)))


class _Prices:
    """Prices the statements of one Program, by their positions."""

    def __init__(self, typed: Typed, chip: Chip) -> None:
        self.facts, self.chip = typed.facts, chip
        self._on = functools.cache(lambda costs: cycles.CostModel(*typed, costs, (), ()))

    def cycles(self, position: int) -> float:
        facts, chip = self.facts, self.chip
        statement = facts.statements[position]
        width = _vector_width(statement, facts)
        costs = Costs(operation=1, lanes=width * chip.lanes)
        factors = [facts.type_of(factor) for factor in _factors(statement)]
        if share := matrix_share(type.dtype for type in factors):
            own = self._on(costs._replace(macs=chip.macs * share)).own_cycles(position)
            widening = sum(type.size * widening_cycles(chip, type.dtype) for type in factors)
            return float(own / costs.lanes + widening)
        # The six threads share the elements, and some of them idle if there are too few.
        elements = max((facts.type_of(each).size for each in _operands(statement)), default=1)
        operations = self._on(costs).own_cycles(position) / chip.lanes
        return float(operations / min(width, elements / chip.threads))


def _operands(statement: n.Stmt) -> list[n.Expr]:
    return [part for part in subtree(statement) if isinstance(part, n.Ref | n.Var)]


def _factors(statement: n.Stmt) -> Iterator[n.Expr]:
    """Yield the factors of a statement's matrix products, before they are widened to float32."""
    for part in subtree(statement):
        for factor in part.args if isinstance(part, n.Apply) and part.op == "matmul" else ():
            yield unconverted(factor)


def _vector_width(statement: n.Stmt, facts: Facts) -> int:
    """Return the elements that a tile does at once: several if it maps floats or fills, or 1."""
    if isinstance(statement, n.Store) and isinstance(statement.value, n.Const):
        return DATA_PATH_BYTES // numpy_dtype(facts.type_of(statement.target).dtype).itemsize
    parts = list(subtree(statement))
    arrays = [type for type in map(facts.type_of, _operands(statement)) if type.shape]
    dtypes = {type.dtype for type in arrays} | {p.dtype for p in parts if isinstance(p, n.Cast)}
    if (
        not arrays
        or not dtypes.issubset(MATRIX_SHARES)
        or any(_mixes_lanes(p, facts) for p in parts)
    ):
        return 1
    return DATA_PATH_BYTES // max(numpy_dtype(dtype).itemsize for dtype in dtypes)


def _mixes_lanes(node: n.Node, facts: Facts) -> bool:
    """Return whether an operation combines or reorders adjacent elements."""
    match node:
        case n.Rearrange("transpose", _, order):
            return order[-1] != len(order) - 1
        case n.Rearrange("slice", _, numbers):
            return numbers[-1] != 1
        case n.Reduce(_, value, axes):
            return len(facts.type_of(value).shape) - 1 in axes
    return isinstance(node, n.Take | n.CumulativeSum)
