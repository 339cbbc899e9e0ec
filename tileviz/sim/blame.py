"""Findings for a run that was stopped, each at the user's line."""

import traceback

from msgspec.structs import replace

from tileviz.findings import (
    NOWHERE,
    DesignError,
    Finding,
    error,
    is_users_file,
    listed,
    running,
    warning,
)
from tileviz.ir.nodes import Call
from tileviz.ir.walk import statements
from tileviz.machine import HOST
from tileviz.sim.assembly import Assembly
from tileviz.sim.codegen.actor import FILE_NAME
from tileviz.sim.faults import Fault
from tileviz.sim.locating import program_of, statement_at


def blame(problem: Exception, assembly: Assembly) -> tuple[Finding, ...]:
    """For an exception in an actor: a Fault, or whatever a kernel's model raised."""
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(problem.__traceback__)]
    entry = next((at for at, (file, _) in enumerate(frames) if file == FILE_NAME), None)
    if entry is None:
        raise problem
    actor = next(at for at, task in assembly.tasks.items() if task is assembly.scheduler.current)
    node, name = assembly.machine.actors[actor].node, assembly.machine.actors[actor].name
    position, source = statement_at(assembly, actor, frames[entry][1])
    who, nodes = (
        (f"Worker '{node}'", (node,))
        if node
        else ("The host" if actor == HOST else name.capitalize(), ())
    )
    if isinstance(problem, Fault):
        return (error(problem.code, f"{who} {problem.text}", (*nodes, *problem.nodes), source),)
    if isinstance(problem, DesignError):
        return tuple(
            replace(finding, nodes=nodes + finding.nodes, file=source.file, line=source.line)
            for finding in problem.findings
        )
    inside = (running(file, line) for file, line in frames[entry + 1 :] if is_users_file(file))
    assert position is not None
    statement = list(statements(program_of(assembly, actor).body))[position]
    where = f" in kernel '{statement.kernel}'" if isinstance(statement, Call) else ""
    message = f"{who} stopped{where} with {type(problem).__name__}: {problem}"
    return (error("structure", message, nodes, next(inside, source)),)


def too_long(assembly: Assembly, limit: int | None) -> Finding:
    """With no `limit`, it was stopped for looping without any effect."""
    design, finished = assembly.machine.design, assembly.scheduler.finished
    resting = {*finished, *assembly.waiting()}
    moving = (at for at in assembly.tasks if at not in resting)
    active = list(dict.fromkeys(filter(None, (assembly.machine.actors[at].node for at in moving))))
    source = design.by_name[active[0]].source if active else NOWHERE
    if HOST in finished:
        message = (
            f"The array never comes to rest after the run: {', '.join(active)} kept going. "
            "The outputs are complete, but the next run starts afresh."
        )
        return warning("limit", message, active, source)
    if limit is None:
        message = (
            f"The run cannot end: {listed(active or ['host'])} went round and round without "
            "taking or giving an object. Check the conditions around its releases."
        )
        return error("limit", message, active, source)
    message = (
        f"The run passed {limit:,} events without ending. Use less data or larger objects, "
        "look for a loop that never ends, or raise tv.limits.EVENTS if you have the memory."
    )
    return error("limit", message, active, source)
