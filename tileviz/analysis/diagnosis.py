"""Diagnosis: all that the log of a run shows to be wrong with it.

It gathers the findings of `deadlock` and `races`, and adds warnings about undefined values.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from tileviz.analysis.deadlock import explain_hang, hang_of
from tileviz.analysis.races import race_findings, unfinished_drains
from tileviz.findings import Finding, Source, errors, listed, plural, warning
from tileviz.ir.nodes import Acquire, Release
from tileviz.ir.walk import statements
from tileviz.sim import Run, logged
from tileviz.sim.liveness import written_tensors


def diagnose(run: Run, more: Iterable[Finding] = ()) -> tuple[Finding, ...]:
    """Return the findings for a run of workers and fifos that no fault stopped, and `more`."""
    machine, log = logged(run)
    chain = hang_of(run)
    ending = [explain_hang(run, chain)] if chain else unfinished_drains(machine, log)
    return with_value_warnings(run, (*ending, *race_findings(run), *more))


def with_value_warnings(run: Run, found: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Add the warnings about undefined values. After an error, most would only repeat it."""
    if not errors(found):
        found += (*undefined_outputs(run), *unread_inputs(run))
    return (*found, *undefined_branches(run))


def undefined_outputs(run: Run) -> Iterator[Finding]:
    """Yield a warning for each output with elements that nothing wrote, and where they begin."""
    machine, log = logged(run)
    written = written_tensors(machine) - {t.name for t in machine.tensors if t.role == "scratch"}
    for name, cell in (run.tensors or {}).items():
        if name in written and (count := int(np.count_nonzero(cell.mask()))):
            amount = f"'{name}' has {plural(count, 'element')} (of {cell.flat.size:,})"
            first = f"The first is element {cell.mask().argmax():,}."
            culprits = log.stale or log.undefined_sources
            if log.stale:
                cause = (
                    f"this run did not write, and the previous run left values in "
                    f"{listed(culprits)}. Initial values are set only once, so reset that state at "
                    "the top of the worker"
                )
            elif culprits:
                cause = (
                    f"nothing wrote. They begin in the output of {listed(culprits)}: write all of "
                    "each object (`out[:] = ...`, not `out = ...`), and give buffers initial values"
                )
            else:
                cause = (
                    "nothing wrote. Write all of the tensor, or pass it in with its other values"
                )
            source = run.design.by_name[next(iter(culprits), name)].source
            message = f"{amount} from memory that {cause}. {first}"
            yield warning("undefined", message, [name, *culprits], source)


def undefined_branches(run: Run) -> Iterator[Finding]:
    """Yield a warning for each line that an undefined value, or an earlier run, steered."""
    machine, log = logged(run)
    lines: dict[tuple[str | None, int | None], list[str]] = {}
    for at, source in log.undefined_branches:
        actor = machine.actors[at]
        lines.setdefault((source.file, source.line), []).append(actor.node or actor.name)
    for place, names in lines.items():
        message = (
            f"In {listed(dict.fromkeys(names))}, a condition, bound or index comes from memory "
            "that this run did not write. Give that buffer an initial value, or write it first."
        )
        yield warning("undefined", message, names, Source(*place))
    if log.mid_loop:
        message = (
            f"The previous run left {listed(log.mid_loop)} partway through a loop, and this run "
            "went on from that index. Send as many objects as the loop has trips."
        )
        source = run.design.by_name[log.mid_loop[0]].source
        yield warning("undefined", message, log.mid_loop, source)


def unread_inputs(run: Run) -> Iterator[Finding]:
    """Yield a warning for each input that a worker never releases, while more objects wait."""
    machine, log = logged(run)
    for core in (each for each in machine.processors.values() if not each.instance):
        body = list(statements(core.program.body))
        released = {step.port for step in body if isinstance(step, Release)}
        unreleased = {s.port: s for s in body if isinstance(s, Acquire) and s.port not in released}
        for param, binding in zip(core.program.params, core.bindings, strict=True):
            if param.role != "reader" or param.name not in unreleased or binding.pool is None:
                continue
            full = machine.pools[binding.pool].full or 0
            if log.given(full) > max(log.tokens[full].wanted, log.dependencies[full].initial):
                message = (
                    f"Worker '{core.node}' never releases '{binding.node}', so it goes on using "
                    f"its first object while others wait. Call {param.name}.release() after use."
                )
                nodes = [core.node or "", binding.node]
                yield warning("protocol", message, nodes, unreleased[param.name].source)
