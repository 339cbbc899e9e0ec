"""Counts what each node on a chain of waits needs, and what it gets."""

import math
from typing import NamedTuple

from tileviz.analysis.faults.waiting import Hop, WaitChain
from tileviz.analysis.traffic import bytes_of
from tileviz.design import Fifo, Link, Worker
from tileviz.design.edits import find
from tileviz.design.links import link_pool
from tileviz.ir.rates import objects_needed
from tileviz.machine import Machine, Processor
from tileviz.sim import Trace


class Shortfall(NamedTuple):
    """In bytes of the hop's fifo."""

    needs: int | None  # for the host to get past its wait; None if that is not fixed
    gets: int
    unit: int  # what the waiting node takes at a time


def shortfalls(machine: Machine, trace: Trace, chain: WaitChain) -> list[Shortfall]:
    """One for each hop. Needs are carried upstream for as long as each hop waits for input."""
    found: list[Shortfall] = []
    for at, hop in enumerate(chain.hops):
        fifo = machine.design.by_name[hop.fifo]
        if not isinstance(fifo, Fifo):  # a barrier, or a worker that the host awaits
            found.append(Shortfall(None, 0, 1))
            continue
        needs = None
        if hop.wait == "starved" and hop.node is None:
            needs = queued_bytes(machine, trace, hop.actors[1])
        elif hop.wait == "starved" and (downstream := found[-1].needs):
            needs = _upstream_need(machine, trace, hop, chain.hops[at - 1].fifo, downstream)
        found.append(
            Shortfall(needs, _carried(machine, trace, hop, fifo), _unit(machine, trace, hop, fifo))
        )
    return found


def queued_bytes(machine: Machine, trace: Trace, channel: int) -> int:
    mine = [transfer for transfer in trace.transfers if transfer.channel == channel]
    return int(bytes_of(mine, machine.design).sum())


def waited_pool(machine: Machine, trace: Trace, actor: int) -> int | None:
    """The pool whose lock an actor is stuck on."""
    semaphore = trace.stuck[actor].semaphore
    return next((at for at, p in enumerate(machine.pools) if semaphore in (p.free, p.full)), None)


def _carried(machine: Machine, trace: Trace, hop: Hop, fifo: Fifo) -> int:
    for stream, sent in zip(machine.streams, trace.sent, strict=True):
        if stream.fifo == fifo.name:
            return sent
    pool = machine.pools[waited_pool(machine, trace, hop.actors[-1]) or 0]
    assert pool.full is not None
    return (trace.logs[pool.full].posted - trace.logs[pool.full].first) * pool.type.nbytes


def _unit(machine: Machine, trace: Trace, hop: Hop, fifo: Fifo) -> int:
    node = machine.design.by_name.get(hop.node or "")
    if isinstance(node, Link) and node.kind == "forward":
        return link_pool(machine.design, node).owner.type.nbytes
    pool = waited_pool(machine, trace, hop.actors[0])
    return (fifo if pool is None else machine.pools[pool]).type.nbytes


def _upstream_need(machine: Machine, trace: Trace, hop: Hop, made: str, wanted: int) -> int | None:
    """The bytes of its input that a node needs, to put `wanted` bytes on the fifo `made`."""
    design = machine.design
    node, output = design.by_name[hop.node or ""], find(design, made, Fifo)
    wanted = math.ceil(wanted / output.repeat) - len(output.initial)
    if isinstance(node, Worker):
        actor, pool = machine.actors[hop.actors[0]], waited_pool(machine, trace, hop.actors[0])
        assert isinstance(actor, Processor) and output.producer and pool is not None
        params, objects = node.program.params, math.ceil(wanted / output.type.nbytes)
        needed = objects_needed(node.program, params[output.producer.port].name, objects) or {}
        pairs = zip(params, actor.bindings, strict=True)
        port = next(p.name for p, binding in pairs if binding.pool == pool and p.role == "reader")
        return needed[port] * machine.pools[pool].type.nbytes if port in needed else None
    assert isinstance(node, Link)
    owner, _, shares = link_pool(design, node)
    going = sum(share.size for share in shares if share.output[0] is output) * owner.type.itemsize
    coming = (
        sum(s.size for s in shares if s.input and s.input[0].name == hop.fifo) * owner.type.itemsize
    )
    padded = output.producer and output.producer.padding
    return math.ceil(wanted / (output.type.nbytes if padded else going)) * coming
