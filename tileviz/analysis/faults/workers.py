"""Warnings about what workers did, in a run whose values may therefore be wrong."""

from collections.abc import Iterator

from tileviz.findings import Finding, Source, listed, warning
from tileviz.ir.nodes import Acquire, Release
from tileviz.ir.walk import statements
from tileviz.machine import Machine, Processor
from tileviz.sim import Run, Trace


def blind_steering(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """One for each line, however many workers run it."""
    lines: dict[tuple[str | None, int | None], list[str]] = {}
    for at, position in trace.blind:
        actor = machine.actors[at]
        assert isinstance(actor, Processor)
        source = list(statements(actor.program.body))[position].source
        lines.setdefault((source.file, source.line), []).append(actor.node or actor.name)
    for place, names in lines.items():
        message = (
            f"In {listed(dict.fromkeys(names))}, a condition, bound or index comes from memory "
            "that this run did not write. Give that buffer an initial value, or write it first."
        )
        yield warning("undefined", message, names, Source(*place))


def stopped_midway(run: Run, trace: Trace) -> Iterator[Finding]:
    if trace.midway:
        message = (
            f"The previous run left {listed(trace.midway)} partway through a loop, and this run "
            "went on from that index. Send as many objects as the loop has trips."
        )
        source = run.design.by_name[trace.midway[0]].source
        yield warning("undefined", message, trace.midway, source)


def unread_inputs(machine: Machine, trace: Trace) -> Iterator[Finding]:
    """A worker that never releases an input sees its first object again and again."""
    for core in (a for a in machine.actors if isinstance(a, Processor) and not a.instance):
        body = list(statements(core.program.body))
        released = {step.port for step in body if isinstance(step, Release)}
        hoarding = {s.port: s for s in body if isinstance(s, Acquire) and s.port not in released}
        for param, binding in zip(core.program.params, core.bindings, strict=True):
            if param.role != "reader" or param.name not in hoarding or binding.pool is None:
                continue
            full = machine.pools[binding.pool].full or 0
            if trace.given(full) > max(trace.wanted(full), trace.dependencies[full].initial):
                message = (
                    f"Worker '{core.node}' never releases '{binding.node}', so it goes on using "
                    f"its first object while others wait. Call {param.name}.release() after use."
                )
                nodes = [core.node or "", binding.node]
                yield warning("protocol", message, nodes, hoarding[param.name].source)
