"""Partitions an operation among the tiles, and makes compute sets of it.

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
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.cost import Estimate
from tileviz.compiler.graph.model import KernelGraph, Reduction, TensorOp
from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.nests import Typed, peel
from tileviz.design import Design
from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.tensor import Axis, Term
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.machine import MEMORY
from tileviz.targets.ipu.block_cycles import block_program_cycles, matrix_share, widening_cycles
from tileviz.targets.ipu.chip import TILES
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
from tileviz.targets.one_program_costs import OneProgramCostModel, shareable_axes

_STEPS_TO_DOUBLE = 2000  # a run may have only so many compute sets, so each is counted dearer
_MOST_FILLED = 0.99  # of a tile, by the tensors
_FOR_BLOCKS = 0.8  # of the rest, so that tensors need not be spread quite evenly
_CROWDING = 1 / 3  # of the chip, for one tensor
_PENALTY = 1000  # cycles for each byte that such a tensor has on a tile
_SUGGESTED = 2  # partitions that the search starts from
_STEPS = (1, 4, 16, 64)  # in which each of those does its reductions


class ExchangeCostModel(OneProgramCostModel):
    """The costs of tiles that fetch their blocks from each other, and then compute."""

    _has_room = False  # whether all the tensors are known to fit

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
        model._has_room = True
        return model

    def program_cycles(self, typed: Typed, vectorize: bool) -> float:
        return block_program_cycles(self.chip, typed)

    def matrix_rate(self, product: Reduction) -> float | None:
        share = matrix_share(factor.dtype for factor in product.operands)
        return share and self.chip.macs * share

    def copy_cycles(self, factor: Term) -> float:
        return super().copy_cycles(factor) + widening_cycles(self.chip, factor.dtype)

    def suggestions(self, op: TensorOp, cores: int) -> Iterator[Blocking]:
        """Yield the best partitions of an operation, with its reductions in one step or more."""
        whole = Blocking(op, tuple(Split(axis, axis.size) for axis in op.all_axes))
        counts = _partitions(op, cores)
        shares = {axis: -(-axis.size // counts[axis]) / axis.size for axis in counts}
        cycles = self.compute_cycles(whole) * math.prod(shares.values())
        for read in (each for each in whole.movements if each.is_read):
            share = math.prod(shares[axis] for axis in shares if axis in read.box.part.axes)
            cycles = cycles + read.type.nbytes * share / self.chip.link_bandwidth
        best = np.argsort(cycles, kind="stable")[:_SUGGESTED] if counts else ()
        for at, steps in itertools.product(best, _STEPS):
            splits = (
                Split(axis, axis.size, int(counts[axis][at]))
                if axis in counts
                else Split(axis, -(-axis.size // steps))
                for axis in op.all_axes
            )
            yield Blocking(op, tuple(splits))

    def may_gain_by_splitting(self, best: Blocking, estimate: Estimate, cores: int) -> bool:
        """Return whether tiles idle, or a product's exchange is long beside its arithmetic."""
        is_exchanging = bool(best.op.products) and estimate.links > estimate.compute / 4
        # A split would keep fusion from removing a tensor that crowds the chip.
        is_exchanging &= not self._crowding(best)
        return is_exchanging or super().may_gain_by_splitting(best, estimate, cores)

    def with_depths(self, blocking: Blocking) -> Blocking:
        """Return it with one copy of each block, as a tile never computes while it exchanges."""
        if blocking.depth == blocking.outer_depth == 1:
            return blocking
        return dataclasses.replace(blocking, depth=1, outer_depth=1)

    def overlapped(self, blocking: Blocking, compute: float) -> Estimate:
        """Estimate a run. Nothing overlaps: a tile fetches all that it reads, and then computes."""
        chip, reads = self.chip, [each for each in blocking.movements if each.is_read]
        steps = sum(map(blocking.count, {each.loops for each in blocking.movements}))
        exchange = sum(each.type.nbytes * each.blocks for each in reads) / chip.link_bandwidth
        exchange += steps * (chip.sync_cycles + receiving_cycles(TILES // 2))
        compute += steps * chip.costs.task
        total = (compute + exchange) * (1 + steps / _STEPS_TO_DOUBLE)
        total += 0 if self._has_room else self._crowding(blocking)
        return Estimate(total, compute, 0, exchange, self.memory_of(blocking), 0)

    def _crowding(self, blocking: Blocking) -> float:
        """Return a penalty for tensors that would crowd the chip, so that fusion removes them."""
        chip, moved = self.chip, {each.box.part.tensor: each for each in blocking.movements}
        sizes = (math.prod(each.box.part.shape) * each.type.itemsize for each in moved.values())
        shares = (size / chip.cores for size in sizes)
        return sum(_PENALTY * share for share in shares if share > _CROWDING * chip.core_memory)


def _partitions(op: TensorOp, most: int) -> dict[Axis, Array]:
    """Return the cores along each axis, in every way that leaves no core without a block.

    The longest axis takes as many as the others leave room for.
    """
    digits = [[axis for axis, _ in index.steps] for index in op.target.ranges]
    axes = sorted(shareable_axes(op), key=lambda axis: axis.size)
    cores, used = dict[Axis, Array](), np.ones(1, np.int64)
    for at, axis in enumerate(axes, 1):
        sides = -(-axis.size // np.arange(1, min(axis.size, most) + 1))
        counts = np.unique(-(-axis.size // sides))
        if any(axis in each[1:] for each in digits):  # its blocks must not run on into the next
            counts = counts[axis.size % counts == 0]
        fits = used[:, None] * counts <= most
        ways, picks = (
            np.nonzero(fits) if at < len(axes) else (np.arange(len(used)), fits.sum(1) - 1)
        )
        cores = {other: each[ways] for other, each in cores.items()} | {axis: counts[picks]}
        used = used[ways] * counts[picks]
    # A block that is written has no gaps.
    is_sound = np.ones(len(used), bool)
    for outer, inner in (pair for each in digits for pair in itertools.combinations(each, 2)):
        is_sound &= (cores.get(outer, 1) == outer.size) | (cores.get(inner, 1) == 1)
    return {axis: each[is_sound] for axis, each in cores.items()}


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
