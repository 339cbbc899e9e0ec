"""The chain of waits that holds up the host, told in the design's terms."""

from typing import NamedTuple

from tileviz.design import Design, Link, Worker
from tileviz.findings import NOWHERE, Source
from tileviz.ir.nodes import Acquire, Release
from tileviz.ir.walk import statements
from tileviz.machine import HOST, Channel, HostChannel, Machine, Processor, Wait
from tileviz.sim import Trace


class Hop(NamedTuple):
    """`node` waits for `peer` to act on `fifo`. None stands for the host.

    A tensor stands for the shim channel that sends it.
    """

    node: str | None
    fifo: str  # or a barrier
    wait: Wait  # starved: for an object; blocked: for room; idle: at a barrier
    peer: str | None
    source: Source
    actors: tuple[int, ...]  # those that wait on its behalf, itself first


class WaitChain(NamedTuple):
    """It ends in a loop back to `hops[cycle]`, or else at an actor that will never act again."""

    hops: tuple[Hop, ...]
    cycle: int | None
    last: int | None  # that actor, or the shim channel that has no work


class Hoard(NamedTuple):
    worker: Worker
    port: str
    acquires: list[Acquire]


def hoarded(design: Design, hop: Hop) -> Hoard | None:
    """The peer's end of the fifo, if that is a worker's which never releases."""
    worker = design.by_name.get(hop.peer or "")
    if not isinstance(worker, Worker):
        return None
    ends = design.outputs(worker.name) if hop.wait == "starved" else design.inputs(worker.name)
    body = list(statements(worker.program.body))
    for port in (worker.program.params[e.port].name for fifo, e in ends if fifo.name == hop.fifo):
        if not any(isinstance(step, Release) and step.port == port for step in body):
            return Hoard(
                worker, port, [s for s in body if isinstance(s, Acquire) and s.port == port]
            )
    return None


def wait_chain(machine: Machine, trace: Trace) -> WaitChain:
    hops: list[Hop] = []
    visited: dict[int | None, int] = {}
    actor: int | None = HOST
    while actor is not None and actor in trace.stuck and actor not in visited:
        waiter, stuck = machine.actors[actor], trace.stuck[actor]
        dependency = trace.dependencies[stuck.semaphore]
        if isinstance(waiter, HostChannel) and stuck.semaphore == waiter.tasks:
            break
        node = machine.design.by_name.get(waiter.node or "")
        on_stream = stuck.semaphore >= len(machine.semaphores)
        is_news = on_stream and hops and hops[-1][1:3] != (dependency.node, dependency.wait)
        if isinstance(waiter, Processor) or is_news:
            wait = dependency.wait
            if actor == HOST:
                channel = machine.actors[dependency.releaser or HOST]
                wait = "blocked" if isinstance(channel, Channel) and channel.sends else "starved"
            source = stuck.source if stuck.source.file else node.source if node else NOWHERE
            hops.append(Hop(waiter.node, dependency.node, wait, None, source, (actor,)))
        else:
            hops[-1] = hops[-1]._replace(actors=(*hops[-1].actors, actor))
        visited[actor] = len(hops) - 1
        actor = dependency.releaser
    cycle = visited.get(actor)
    if cycle is not None and hops[cycle].actors[0] != actor:
        # The loop closes at a DMA between two hops, so it begins with the later one.
        cycle = min(cycle + 1, len(hops) - 1)
    end = hops[cycle].node if cycle is not None else _node_of(machine, actor, hops[-1])
    peers = [*(hop.node for hop in hops[1:]), end]
    linked = tuple(hop._replace(peer=peer) for hop, peer in zip(hops, peers, strict=True))
    for at, hop in enumerate(linked):
        # Whatever a hoarder waits for is only a consequence.
        if hoard := hoarded(machine.design, hop):
            return WaitChain(linked[: at + 1], None, machine.core_of(hoard.worker.name))
    return WaitChain(linked, cycle, None if cycle is not None else actor)


def _node_of(machine: Machine, actor: int | None, hop: Hop) -> str | None:
    """With no actor to act, it is the last that waited: a table, which nothing refills."""
    name = machine.actors[hop.actors[-1] if actor is None else actor].node
    return name if isinstance(machine.design.by_name.get(name or ""), Worker | Link) else None
