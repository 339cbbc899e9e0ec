"""Chooses how a kernel is compiled: as a graph of operations, or by the loop passes.

The loop passes keep the kernel's own loops, and are the ones that the lessons follow. The graph is
taken where it gives a faster design, and each is tried where the other refuses.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from tileviz.compiler import LoopSchedule, Options, TracedKernel
from tileviz.compiler.nests import peel
from tileviz.compiler.partition import Part, partition
from tileviz.design import Design
from tileviz.findings import DesignError, refusal
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.tensor import Axis
from tileviz.ir.walk import statements
from tileviz.machine import Chip
from tileviz.targets.blocks import compile_graph
from tileviz.targets.target import Target

_ELEMENTS_FOR_ONE_CORE = 1024  # of a result, past which a kernel with no grid is spread
_SMALL_PRODUCT = 2**19  # multiply-accumulates
_TINY_TILE = 256  # bytes at most, and tiles at least


def compile_kernel(target: Target, kernel: TracedKernel, options: Options) -> Design:
    """Return the design of a kernel or a function."""
    if options.schedule or options.named:
        return _as_named(target, kernel, options)
    loops_suffice = _is_one_grid(kernel) or target.takes_several_grids
    keeps_loops = _asks_for_loops(kernel, options)
    needs_loops = _is_by_hand(kernel, options) or not target.maps_blocks
    if not kernel.is_function and (needs_loops or (keeps_loops and loops_suffice)):
        return target.compile(kernel, options)
    try:
        parts = partition(kernel)
    except DesignError:
        if not loops_suffice:
            raise
        return target.compile(kernel, options)
    if loops_suffice and not all(part.graph for part in parts):
        return target.compile(kernel, options)
    by_graph = functools.partial(compile_graph, target, kernel, options, parts)
    if kernel.is_function or not loops_suffice or _asks_for_graph(options):
        return by_graph()
    if _suits_graph(target.chip, kernel, parts):
        with suppress(DesignError):
            return by_graph()
        return target.compile(kernel, options)
    return _by_loops_or_else(target, kernel, options, by_graph)


def _as_named(target: Target, kernel: TracedKernel, options: Options) -> Design:
    """Compile with a schedule, or with options that name operations, which only a graph has."""
    if options.schedule and options.schedule.form != "blocks":
        if kernel.is_function:
            raise refusal("This is the schedule of a kernel. Use one of this function, or none.")
        return target.compile(kernel, options)
    if options.named and _is_by_hand(kernel, options) and not kernel.is_function:
        raise refusal(
            f"This kernel places or synchronises its own work, so {min(options.named)}= has no "
            "operations to name. Give it one value."
        )
    return compile_graph(target, kernel, options, partition(kernel))


def _by_loops_or_else(
    target: Target, kernel: TracedKernel, options: Options, by_graph: Callable[[], Design]
) -> Design:
    """Return the design of the loop passes, unless they refuse it or find only tiny tiles."""
    try:
        design = target.compile(kernel, options)
    except DesignError as refused:
        # The user chose how windows and gathered rows move, so the chip's rules for that stand.
        if refused.findings[0].code != "pattern":
            with suppress(DesignError):
                return by_graph()
        raise
    if _has_tiny_tiles(design):
        with suppress(DesignError):
            return by_graph()
    return design


def _asks_for_graph(options: Options) -> bool:
    choices = options.stationary, options.multicast, options.fuse
    return bool(options.vectorize) or any(choice is not None for choice in choices)


def _asks_for_loops(kernel: TracedKernel, options: Options) -> bool:
    """Return whether vectorising is off, or a tile is all that is given for a kernel's loops."""
    has_loop = any(isinstance(s, n.For) for s in statements(kernel.program.body))
    is_tiled = has_loop and options.tile is not None and not _asks_for_graph(options)
    return options.vectorize is False or is_tiled


def _is_by_hand(kernel: TracedKernel, options: Options) -> bool:
    """Return whether the user placed or synchronised a kernel's work."""
    return bool(options.sync == "manual" or options.mapping) or any(
        not isinstance(s, n.Let | n.Store | n.If | n.For) or (isinstance(s, n.For) and s.threads)
        for s in statements(kernel.program.body)
    )


def _is_one_grid(kernel: TracedKernel) -> bool:
    """Return whether a kernel is one grid or has none, and needs no scratch memory."""
    body = kernel.program.body
    has_grid = any(isinstance(s, n.For) and s.parallel for s in statements(body))
    return not (kernel.is_function or kernel.scratch) and (bool(peel(body)[0]) or not has_grid)


def _suits_graph(chip: Chip, kernel: TracedKernel, parts: Sequence[Part]) -> bool:
    """Return whether a kernel that was raised is faster as a graph."""
    ops = [op for part in parts if part.graph for op in part.graph.ops]
    if chip.costs.lanes == 1 and chip.vector_unit.issue:
        return True  # only a vectorised worker uses the vector unit, and the loop passes make none
    if any(each.op == "take" for op in ops for each in op.reductions.values()):
        return False  # the loop passes may fetch only the rows that are needed
    grids = (s for s in statements(kernel.program.body) if isinstance(s, n.For) and s.parallel)
    step_count = math.prod(len(steps(loop) or ()) for loop in grids)
    if products := [op for op in ops if op.products]:
        # The loop passes find a product that has a step for each element, and do a small one well.
        is_found = chip.costs.macs and all(_size(op.axes) == step_count for op in products)
        return not is_found or sum(_size(op.all_axes) for op in products) > _SMALL_PRODUCT
    return step_count == 1 and any(_size(op.axes) > _ELEMENTS_FOR_ONE_CORE for op in ops)


def _size(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def _has_tiny_tiles(design: Design) -> bool:
    """Return whether tiles that must divide their grid are so small that they mostly wait."""
    if not (design.origin and design.origin.tile) or design.origin.clips or design.origin.windows:
        return False
    tiling = LoopSchedule.of(design).tiling
    return tiling.local_bytes < _TINY_TILE < tiling.group_count
