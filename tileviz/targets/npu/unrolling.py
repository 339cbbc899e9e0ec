"""Warns of workers whose loops, once unrolled over their fifos' buffers, overflow a core."""

import math
from collections.abc import Iterator, Mapping

from tileviz.design import Design, Worker
from tileviz.findings import Finding, warning
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.walk import blocks, size_of
from tileviz.machine import Machine, Processor
from tileviz.targets.npu.release import fifo_accesses

_PROGRAM_MEMORY = 16_384  # bytes (AM020)
_STATEMENT_BYTES = 16  # an estimate: one instruction of the widest format


def check_unrolling(design: Design, machine: Machine) -> Iterator[Finding]:
    """Yield a warning for each worker that fits program memory only while its loops stay rolled."""
    for core in (actor for actor in machine.actors if isinstance(actor, Processor)):
        worker = design.by_name.get(core.node or "")
        if not isinstance(worker, Worker) or worker.dynamic_lowering:
            continue
        depths = {
            param.name: machine.pools[binding.pool].depth
            for param, binding in zip(worker.program.params, core.bindings, strict=True)
            if binding.pool is not None
        }
        count = _unrolled_size(worker.program.body, depths)
        if size_of(worker.program.body) <= _PROGRAM_MEMORY // _STATEMENT_BYTES < count:
            need = count * _STATEMENT_BYTES
            message = (
                f"Unrolling the loops of worker '{worker.name}' over its fifos' buffers gives "
                f"{count:,} statements, or about {need:,} bytes, and a core's program memory has "
                f"{_PROGRAM_MEMORY:,}. Older compilers unroll by default, and 1.4 when asked to. "
                "Give the fifos equal depths, or use dynamic fifo lowering "
                "(dynamic_objfifo_lowering=True in IRON)."
            )
            finding = warning("memory", message, [worker.name], worker.source)
            yield finding.over_limit("bytes of program", need, _PROGRAM_MEMORY, core.tile)


def _unrolled_size(block: n.Block, depths: Mapping[str, int]) -> int:
    """Return the number of statements in a block after unrolling."""
    return sum(
        1 + _copies(step, depths) * sum(_unrolled_size(inner, depths) for inner in blocks(step))
        for step in block
    )


def _copies(step: n.Stmt, depths: Mapping[str, int]) -> int:
    """Return the copies made of a loop's body: one period of its buffers, and the remainder."""
    if not isinstance(step, n.For | n.Forever):
        return 1
    ports = (access.port for access, is_nested in fifo_accesses(step.body) if not is_nested)
    period = math.lcm(*(depths[port] for port in ports))
    trips = steps(step) if isinstance(step, n.For) else None
    if trips is None:
        return period
    count = (trips[-1] - trips[0]) // trips.step + 1 if trips else 0  # len() stops at 2**63
    return min(count, period + count % period)
