"""Puts a blocked operation on the tiles, and says what its statements cost there.

Tiles exchange only between compute sets, so the loops of a block program go outside its grid:

for core in tv.grid(1444):                 for k in tv.range(2):
    for k in tv.range(2):              →       for core in tv.grid(1444):
        tv.copy(a[...], a_block)                   a_block[:] = a[...]
        total += a_block @ b_block                 total[core] += a_block @ b_block

Each tile has its own copy of a buffer, which lasts for one compute set. What must last longer is a
scratch tensor with a row on each tile.
"""

import copy
import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import Grid, cycles
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.cost import CostModel, Estimate
from tileviz.compiler.graph.model import KernelGraph
from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.nests import Typed, extent, peel
from tileviz.compiler.vectorize import unconverted
from tileviz.design import Design
from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import refs, statements, subtree
from tileviz.layout import Array
from tileviz.machine import MEMORY, Chip, Costs
from tileviz.targets.ipu.boxes import buffers_of, is_own_row, on_each_tile
from tileviz.targets.ipu.chip import DATA_PATH_BYTES, MATRIX_SHARES, TILES
from tileviz.targets.ipu.exchange_program import receiving_cycles
from tileviz.targets.ipu.passes.map_blocks import even_share
from tileviz.targets.one_program import (
    copies_as_stores,
    live_ranges,
    parameters_in,
    program_design,
    replicated,
    with_spills,
)

_STEPS_TO_DOUBLE = 2000  # a run may have only so many compute sets, so each is counted dearer
_MOST_FILLED = 0.99  # of a tile, by the tensors
_FOR_BLOCKS = 0.8  # of the rest, so that tensors need not be spread quite evenly
_OPERATIONS_TO_WIDEN = 2  # a load and a store


class ExchangeCostModel(CostModel):
    """The costs of tiles that fetch their blocks from each other, and then compute."""

    def for_graph(self, graph: KernelGraph, cores: int | None) -> "ExchangeCostModel":
        """Return a model with the memory that the tensors leave. Refuse them if that is little."""
        tiles, memory = min(cores or self.chip.cores, self.chip.cores), self.chip.core_memory
        lives = live_ranges([op.name, *op.inputs] for op in graph.ops)
        lives |= dict.fromkeys((*graph.inputs, *graph.constants, *graph.outputs), slice(None))
        shares, totals = np.zeros((2, len(graph.ops)), np.int64)
        for name, life in lives.items():
            shares[life] += even_share(graph.types[name], tiles)
            totals[life] += graph.types[name].nbytes
        if shares.max() > memory * _MOST_FILLED:
            message = (
                f"The tensors take {totals.max():,} bytes at once, which leaves too little room "
                f"to work in the {tiles * memory:,} that the tiles have. Use smaller tensors."
            )
            finding = error("memory", message, graph.inputs, graph.source)
            raise DesignError(
                finding.over_limit(MEMORY, int(shares.max()), int(memory * _MOST_FILLED))
            )
        model = copy.copy(self)
        model.memory = int((memory - shares.max()) * _FOR_BLOCKS)
        return model

    def core_counts(self, most: int) -> Iterable[int]:
        return range(1, most + 1)

    def program_cycles(self, typed: Typed, vectorize: bool) -> float:
        prices, positions = _Prices(typed, self.chip), itertools.count()

        def spent(block: n.Block) -> float:
            total = 0.0
            for statement, position in zip(block, positions, strict=False):
                if isinstance(statement, n.For):
                    total += extent(statement) * spent(statement.body)
                else:
                    is_copy = isinstance(statement, n.Copy)
                    total += self.chip.costs.task if is_copy else prices.cycles(position)
            return total

        return spent(typed.body)

    def with_depths(self, blocking: Blocking) -> Blocking:
        """Return it with one copy of each block, as a tile never computes while it exchanges."""
        if blocking.depth == blocking.outer_depth == 1:
            return blocking
        return dataclasses.replace(blocking, depth=1, outer_depth=1)

    def memory_of(self, blocking: Blocking) -> int:
        """Return each tile's bytes, with a copy of each computed factor whose padding is masked."""
        splits, masked = blocking.by_axis, 0
        for product in blocking.op.products:
            if any(splits[axis].padded > axis.size for axis in product.axes):
                for factor in (each for each in product.operands if each.op != "load"):
                    elements = math.prod(splits[axis].tile for axis in factor.axes)
                    masked += elements * numpy_dtype(factor.dtype).itemsize
        return super().memory_of(blocking) + masked

    def overlapped(self, blocking: Blocking, compute: float) -> Estimate:
        """Estimate a run. Nothing overlaps: a tile fetches all that it reads, and then computes."""
        chip, reads = self.chip, [each for each in blocking.movements if each.is_read]
        steps = sum(map(blocking.count, {each.loops for each in blocking.movements}))
        exchange = sum(each.type.nbytes * each.blocks for each in reads) / chip.link_bandwidth
        exchange += steps * (chip.sync_cycles + receiving_cycles(TILES // 2))
        compute += steps * chip.costs.task
        total = (compute + exchange) * (1 + steps / _STEPS_TO_DOUBLE)
        return Estimate(total, compute, 0, exchange, self.memory_of(blocking), 0)


def compute_sets_of(blocking: Blocking, outline: Design) -> Design:
    """Return the design of a blocked operation, before its tensors are mapped."""
    blocks = block_program(blocking)
    typed = copies_as_stores(with_spills(blocks.typed, _is_loop))
    (cores,), body = peel(typed.body, 1)

    def in_sets(block: n.Block) -> Iterator[n.Stmt]:
        for is_loop, run in itertools.groupby(block, _is_loop):
            part = tuple(run)
            if not is_loop:
                yield replace(cores, body=part, source=part[0].source)
            loops = (loop for loop in part if isinstance(loop, n.For))
            yield from (replace(loop, body=tuple(in_sets(loop.body))) for loop in loops)

    sets = [s for s in statements(tuple(in_sets(body))) if isinstance(s, n.For) and s.parallel]
    uses = Counter(name for each in sets for name in set(parameters_in(each.body)))
    lasting = [name for name, count in uses.items() if count > 1 and name not in blocks.tensors]
    typed = replicated(typed, lasting, n.Var(cores.var), blocking.cores)
    typed = typed.with_body(tuple(in_sets(peel(typed.body, 1)[1])))
    return program_design(outline, blocking.op.name, typed, blocks.tensors, lasting)


def _is_loop(statement: n.Stmt) -> bool:
    return isinstance(statement, n.For)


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
    """Prices statements on whole blocks, at the rates that a grid of single elements has."""

    def __init__(self, typed: Typed, chip: Chip) -> None:
        self.facts, self.chip = typed.facts, chip
        self._on = functools.cache(lambda costs: cycles.CostModel(*typed, costs, (), ()))

    def cycles(self, position: int) -> float:
        facts, chip = self.facts, self.chip
        statement = facts.statements[position]
        width = _vector_width(statement, facts)
        costs = Costs(operation=1, lanes=width * chip.lanes)
        factors = [facts.type_of(factor) for factor in _factors(statement)]
        if factors and all(type.dtype in (*MATRIX_SHARES, "bfloat16") for type in factors):
            # The matrix unit has no bfloat16, so that is first copied to float32.
            widened = sum(type.size for type in factors if type.dtype == "bfloat16")
            share = min(MATRIX_SHARES.get(type.dtype, MATRIX_SHARES["float32"]) for type in factors)
            own = self._on(costs._replace(macs=chip.macs * share)).own_cycles(position)
            return (own + _OPERATIONS_TO_WIDEN * widened) / costs.lanes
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
