"""Explains why the host never finished."""

from tileviz.findings import NOWHERE, Finding, error
from tileviz.machine import Machine
from tileviz.sim import Trace


def explain_hang(machine: Machine, trace: Trace) -> Finding:
    actor: int | None = 0
    hops, nodes, seen = [], [], set()
    while actor in trace.stuck and actor not in seen:
        seen.add(actor)
        dependency = trace.dependencies[trace.stuck[actor].semaphore]
        hops.append(f"{machine.actors[actor].name} waits for {dependency.node}")
        nodes += [dependency.node, *filter(None, [machine.actors[actor].node])]
        actor = dependency.releaser
    return error("deadlock", "; ".join(hops), nodes, NOWHERE)
