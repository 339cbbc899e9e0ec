"""Compiles a kernel graph for any target that has a cost model and can map a blocked operation."""

import functools
import math
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.fusion import fused, without_copies
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.raising import kernel_graph
from tileviz.compiler.graph.search import Candidate, Constraints, candidates
from tileviz.design import Design, Tensor
from tileviz.findings import DesignError, error, errors
from tileviz.layout import as_shape

if TYPE_CHECKING:
    from tileviz.targets.target import Target

_BUDGET_TO_FUSE, _BUDGET_TO_CHOOSE = 150, 600  # blockings to estimate, for each operation
_PRICED_EXACTLY, _MAPPED = 3, 6


def compile_graph(target: "Target", kernel: TracedKernel, options: Options) -> list[Design]:
    """Return a design for each launch of a function, in order."""
    graph = fused_graph(target, kernel, options)
    return [_launch(target, graph, op, options) for op in graph.ops]


def fused_graph(target: "Target", kernel: TracedKernel, options: Options) -> KernelGraph:
    @functools.cache
    def cycles(op: TensorOp) -> float:
        found = candidates(op, target.cost_model, _constraints(op, options), _BUDGET_TO_FUSE)
        return found[0].estimate.cycles if found else math.inf

    graph = without_copies(kernel_graph(kernel))
    return graph if options.fuse is False else fused(graph, cycles)


def _constraints(op: TensorOp, options: Options) -> Constraints:
    sides = () if options.tile is None else as_shape(options.tile)
    sides *= len(op.axes[-2:]) if len(sides) == 1 else 1
    tiles = {axis.name: side for axis, side in zip(op.axes[::-1], sides[::-1], strict=False)}
    fields = options.stationary, options.multicast, options.vectorize is not False
    return Constraints(tiles, options.cores, None if options.depth == 2 else options.depth, *fields)


def _launch(target: "Target", graph: KernelGraph, op: TensorOp, options: Options) -> Design:
    """Return the design of the best blocking that the chip's rules accept."""
    model = target.cost_model
    found = candidates(op, model, _constraints(op, options), _BUDGET_TO_CHOOSE)
    priced = (
        Candidate(each.blocking, model.estimate(each.blocking, exact=True))
        for each in found[:_PRICED_EXACTLY]
    )
    found[:_PRICED_EXACTLY] = sorted(priced, key=lambda each: each.estimate.cycles)
    refusals = []
    for blocking, _ in found[:_MAPPED]:
        design = target.map_blocks(blocking, outline(graph, blocking, target.chip.name))
        refusals.append(errors(target.load(design).findings))
        if not refusals[-1]:
            return design
    message = f"No tiles of '{op.name}' fit in the {model.memory:,} bytes of a core."
    raise DesignError(*(refusals[0] if refusals else [error("memory", message, at=op.source)]))


def outline(graph: KernelGraph, blocking: Blocking, target: str) -> Design:
    """Return a design that has only the tensors of one operation."""
    op = blocking.op
    tensors = [Tensor(name, graph.types[name], "input", source=graph.source) for name in op.inputs]
    tensors.append(Tensor(op.name, graph.types[op.name], "output", source=op.source))
    return replace(Design(graph.name, target), tensors=tuple(tensors))
