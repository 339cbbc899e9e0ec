"""Puts a blocked operation on the three queues, with virtual threads in the place of cores.

for core in tv.grid(2):               for t in tv.threads(2):
    tv.copy(a[...], a_block)      →       with tv.queue(1): a_block[t] = a[...]
    out_block[:] = a_block * 2            with tv.queue(2): out_block[t] = a_block[t] * 2
    tv.copy(out_block, out[...])          with tv.queue(3): out[...] = out_block[t]

The passes that follow a kernel's own threads then add the tokens, and let the threads take turns.
"""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tileviz.compiler.graph import gathers
from tileviz.compiler.graph.blocking import Blocking, Movement, Split
from tileviz.compiler.graph.cost import Estimate
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.nests import Typed, copy_direction, peel, with_refs
from tileviz.design import Design
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.simplify import renumber
from tileviz.ir.tracer.queues import MAX_ISSUED
from tileviz.ir.walk import rewrite, statements
from tileviz.layout import ArrayType
from tileviz.machine import Chip
from tileviz.targets.coproc.chip import COMPUTE_QUEUE, LOAD_QUEUE, STORE_QUEUE, queue_costs
from tileviz.targets.one_program import (
    copies_as_stores,
    program_design,
    replicated,
    with_spills,
)
from tileviz.targets.one_program_costs import OneProgramCostModel, shareable_axes

_OPERATIONS_TO_COPY = 2  # a load and a store
_TO_ISSUE = 3  # instructions for a queue's block: a pop, the block and a push
_MOST_INSTRUCTIONS = 0.9 * MAX_ISSUED  # past these, fewer are worth more than speed
_SIDES = (8, 32, 96, 128, 192)  # of the blocks that the search starts from
_RESULT_BYTES = 8  # for an element of a product: its sum, and its copy on the way out
_WHOLE = sys.maxsize
_SLACK = 0.02  # of two designs with one bottleneck, the one that does less elsewhere is better


class QueueCostModel(OneProgramCostModel):
    """The costs of three queues, on which each core of a blocking is a virtual thread."""

    def __init__(self, chip: Chip) -> None:
        computing = dataclasses.replace(chip, costs=queue_costs(chip, COMPUTE_QUEUE))
        super().__init__(computing, chip.shared_memory)
        self._copying = queue_costs(chip, LOAD_QUEUE)
        self._gathering = functools.lru_cache(maxsize=256)(
            functools.partial(gathers.with_gathers, can_index=lambda *_: True)
        )

    def forms(self, op: TensorOp) -> Sequence[TensorOp]:
        """Return an operation that loads only the rows that it takes from a table."""
        return [self._gathering(op)]

    def suggestions(self, op: TensorOp, cores: int) -> Iterator[Blocking]:
        """Yield square blocks whose reductions are whole, or else as long as a product's may be."""
        reduced = {term.bound_axis for term in op.reductions}
        longest = sorted(shareable_axes(op), key=lambda axis: -axis.size)[:2]
        factors = sum(numpy_dtype(f.dtype).itemsize for each in op.products for f in each.operands)
        for shared, threads, side in itertools.product(longest, range(1, cores + 1), _SIDES):
            room = self.memory // threads - side * side * _RESULT_BYTES
            for length in (room // (side * factors) if factors else side, _WHOLE):
                splits = (
                    Split(
                        axis, length if axis in reduced else side, threads if axis == shared else 1
                    )
                    for axis in op.all_axes
                )
                yield Blocking(op, tuple(splits))

    def may_gain_by_splitting(self, best: Blocking, estimate: Estimate, cores: int) -> bool:
        """Return whether a result is too small for two threads to share."""
        return all(axis.size == 1 for axis in shareable_axes(best.op))

    def with_depths(self, blocking: Blocking) -> Blocking:
        return dataclasses.replace(blocking, depth=blocking.cores, outer_depth=blocking.cores)

    def memory_of(self, blocking: Blocking) -> int:
        """Return the bytes that all the threads need. Each has one copy of every buffer."""
        spare = sum(each.type.nbytes * (each.depth - 1) for each in blocking.movements)
        indices = sum(
            type.nbytes
            for each in blocking.movements
            if (gather := blocking.op.gathers.get(each.box.part.tensor))
            for type in gathers.index_types(gather, each.type.shape)
        )
        return blocking.cores * (super().memory_of(blocking) - spare + indices)

    def transfer_cycles(self, blocking: Blocking, movement: Movement) -> float:
        costs = self._copying
        operations = _OPERATIONS_TO_COPY * movement.type.size
        return costs.task + operations * costs.operation / costs.lanes

    def overlapped(self, blocking: Blocking, compute: float) -> Estimate:
        """Estimate a run. Threads overlap within an innermost loop, and wait together outside."""
        threads, moves = blocking.cores, blocking.movements
        trips = max(each.blocks for each in moves)
        compute = threads * (compute + trips * self.chip.costs.task)
        overlapped, exposed = [0.0, 0.0], 0.0
        for each in moves:
            one, loops = self.transfer_cycles(blocking, each), each.loops
            if any(other.loops[: len(loops)] == loops != other.loops for other in moves):
                exposed += one * each.blocks * threads
            else:
                overlapped[each.is_read] += one * each.blocks * threads
                exposed += one * blocking.count(loops[:-1]) * (threads > 1)
        work, moving = compute + sum(overlapped), max(overlapped)
        cycles = max(compute, moving, work / threads) + exposed + _SLACK * work
        copies = {(each.loops, each.is_read) for each in moves}
        blocks = [*(loops for loops, _ in copies), *{each.loops for each in moves}]
        issued = _TO_ISSUE * threads * sum(map(blocking.count, blocks))
        cycles *= max(issued / _MOST_INSTRUCTIONS, 1) ** 4
        moved = threads * sum(each.type.nbytes * each.blocks for each in moves)
        return Estimate(cycles, compute, moving, 0, self.memory_of(blocking), moved)


def queued_blocks(blocking: Blocking, outline: Design) -> Design:
    """Return the design of a blocked operation, before it is synchronised."""
    blocks = block_program(blocking)
    typed = with_spills(blocks.typed, lambda statement: _queue_of(statement) != COMPUTE_QUEUE)
    (cores,), body = peel(typed.body, 1)
    threads = replace(cores, parallel=False, threads=True, label=n.Label("t"))
    typed = typed.with_body((replace(threads, body=tuple(_on_queues(body))),))
    typed, tensors = _with_rows(blocking.op, typed, blocks.tensors)
    buffers = [param.name for param in typed.program.params if param.name not in tensors]
    typed = replicated(copies_as_stores(typed), buffers, n.Var(threads.var), blocking.cores)
    return program_design(outline, blocking.op.name, typed, tensors)


def _with_rows(
    op: TensorOp, typed: Typed, tensors: Mapping[str, str]
) -> tuple[Typed, Mapping[str, str]]:
    """Return a Program that loads each gather row by row, and the tensor of each parameter."""
    types = dict(zip((param.name for param in typed.program.params), typed.types, strict=True))
    params = {tensor: param for param, tensor in tensors.items()}
    body, variables = typed.body, typed.fresh_variables()

    def declared(wish: str, type: ArrayType) -> str:
        types[name := fresh_identifier(wish, types)] = type
        return name

    for name, gather in op.gathers.items():
        table, indices = gather.table.tensor, gather.indices.tensor
        index_type = ArrayType(gather.indices.shape, gather.index_dtype)
        params[table] = params.get(table) or declared(table, gather.table_type)
        params[indices] = params.get(indices) or declared(indices, index_type)
        copies = (step for step in statements(body) if isinstance(step, n.Copy))
        for copy in [each for each in copies if each.tensor == params[name]]:
            shape = types[str(copy.local.base)].shape
            types[str(copy.local.base)] = gathers.stacked_type(gather, shape)
            fetched, rows = gathers.index_types(gather, shape)
            buffers = declared(f"{indices}_block", fetched), declared("rows", rows)
            names = gathers.GatherNames(params[table], params[indices], *buffers)
            body = _replaced(body, copy, gathers.row_copies(gather, copy, names, variables))
        del types[params[name]], params[name]
    roles = (n.Param(name, "tensor" if name in params.values() else "buffer") for name in types)
    program = replace(typed.program, params=tuple(roles), body=renumber(body))
    return Typed(program, (*types.values(),)), {param: tensor for tensor, param in params.items()}


def _replaced(body: n.Block, copy: n.Copy, rows: n.Block) -> n.Block:
    """Return a body with the copies of some rows in place of one, whose buffer now stacks them."""
    assert copy.shape
    block = n.Rearrange("reshape", copy.local, copy.shape)
    body = rewrite(body, lambda step: rows if step == copy else [step])
    return with_refs(body, lambda ref: block if ref == copy.local else ref)


def _on_queues(block: n.Block) -> Iterator[n.Stmt]:
    for queue, run in itertools.groupby(block, _queue_of):
        part = tuple(run)
        if queue:
            yield n.Region(queue, part, source=part[0].source)
        else:
            loops = (loop for loop in part if isinstance(loop, n.For))
            yield from (replace(loop, body=tuple(_on_queues(loop.body))) for loop in loops)


def _queue_of(statement: n.Stmt) -> int | None:
    """Return the queue that does a statement of a block program, or None for the host's loops."""
    if isinstance(statement, n.For):
        return None
    return {"read": LOAD_QUEUE, "write": STORE_QUEUE, None: COMPUTE_QUEUE}[
        copy_direction(statement)
    ]
