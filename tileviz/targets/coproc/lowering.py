"""From a design of one Program to a Machine with a host and three command queues."""

import itertools
from collections.abc import Iterator

from tileviz.compiler.nests import Typed
from tileviz.design import Buffer, Design, Sequence
from tileviz.findings import NOWHERE, Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.facts import times_issued
from tileviz.ir.tracer.queues import MAX_ISSUED
from tileviz.machine import (
    MEMORY,
    Actor,
    Binding,
    Chip,
    CommandQueue,
    Lowering,
    Machine,
    MachineBuilder,
    Processor,
    Usage,
)
from tileviz.targets.coproc.chip import DRAM, QUEUE_TILES, QUEUE_WORK, SCRATCH, queue_costs
from tileviz.targets.coproc.rules import check_queued
from tileviz.targets.one_program import live_ranges, parameters_in


def lower(design: Design, chip: Chip) -> Lowering:
    sequence = design.sequence
    graph = design.workers or design.fifos or design.links or design.barriers
    if graph or not sequence or {p.role for p in sequence.program.params} != {"buffer"}:
        message = (
            "coproc runs one program on a host and three queues, with no workers or fifos. "
            "Write the work as a @tv.kernel and compile it with target='coproc'."
        )
        source = design.elements[0].source if design.elements else NOWHERE
        return Lowering(None, (error("unsupported", message, at=source),))
    types = tuple(filter(None, design.parameter_types(sequence)))
    if found := tuple(check_queued(Typed(sequence.program, types))):
        return Lowering(None, found)
    usage = _peak_usage(design, chip, sequence)
    return Lowering(_machine(design, chip, sequence, usage), tuple(_overruns(sequence, usage)))


def _peak_usage(design: Design, chip: Chip, sequence: Sequence) -> Usage:
    """Return the scratch memory at its fullest. A sync frees the buffers that are done with."""
    runs = itertools.groupby(sequence.program.body, lambda step: isinstance(step, n.Sync))
    phases = [tuple(run) for _, run in runs] or [()]
    lives, users = (
        live_ranges(map(parameters_in, phases)),
        [list[tuple[str, int]]() for _ in phases],
    )
    for param, buffer in design.bound(sequence).items():
        if isinstance(buffer, Buffer):
            for each in users if buffer.initial else users[lives.get(param, slice(None))]:
                each.append((buffer.name, buffer.type.nbytes))
    usages = (Usage(SCRATCH, MEMORY, chip.shared_memory, tuple(each)) for each in users)
    return max(usages, key=lambda usage: usage.need)


def _overruns(sequence: Sequence, usage: Usage) -> Iterator[Finding]:
    if usage.is_over:
        each = ", ".join(f"{name} {size:,}" for name, size in usage.users)
        message = (
            f"The scratch memory needs {usage.need:,} bytes and has {usage.limit:,}: {each}. "
            "Use smaller tiles, or fewer threads."
        )
        finding = error("memory", message, dict(usage.users), sequence.source)
        yield finding.over_limit(usage.resource, usage.need, usage.limit, usage.tile)
    if (issued := times_issued(sequence.program.body)) > MAX_ISSUED:
        message = (
            f"The host would issue over {MAX_ISSUED:,} instructions. Put the inner loops inside "
            "`with tv.queue`, or use larger tiles or smaller tensors."
        )
        finding = error("limit", message, at=sequence.source)
        yield finding.over_limit("instructions", issued, MAX_ISSUED)


def _machine(design: Design, chip: Chip, sequence: Sequence, usage: Usage) -> Machine:
    parts, types = MachineBuilder(design, chip), design.parameter_types(sequence)
    buffers, bindings = {buffer.name: buffer for buffer in design.buffers}, []
    for name, type in zip(sequence.uses, filter(None, types), strict=False):
        tile, initial = (SCRATCH, buffers[name].initial) if name in buffers else (DRAM, b"")
        bindings.append(Binding(name, parts.add_buffer(name, tile, type, initial)))
    code = sequence.program, types, tuple(bindings)
    actors: list[Actor] = [Processor("host", None, None, *code, source=sequence.source)]
    for number, tile in QUEUE_TILES.items():
        name = f"queue {number}"
        # A token that comes back down the line frees a buffer, so to wait for it is to lack room.
        tokens = {
            other: parts.add_semaphore(f"queue {other}", "starved" if other < number else "blocked")
            for other in n.QUEUES
            if other != number
        }
        queue = CommandQueue(
            *(name, None, tile),
            work=QUEUE_WORK[number],
            number=number,
            costs=queue_costs(chip, number),
            tasks=parts.add_semaphore("host", "idle"),
            drained=parts.add_semaphore(name, "barrier"),
            tokens=tokens,
        )
        actors.append(queue)
    placement = dict.fromkeys(buffers, SCRATCH)
    return parts.build(actors=tuple(actors), placement=placement, usage=(usage,))
