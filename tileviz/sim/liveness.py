"""Works out the least that must be computed to know a run's cycles.

That is nothing, unless a condition, a bound or an address depends on data.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.walk import operands, refs, statements, variables
from tileviz.kernels import STOCK, Kernel
from tileviz.machine import Channel, Machine, Processor, TileChannel
from tileviz.sim.calls import Use


@dataclass(frozen=True)
class Liveness:
    pools: set[int]
    tensors: set[str]
    channels: set[int]  # actors that move values
    kept: dict[int, frozenset[int]]  # for each processor, the statements that it computes


def uses_of(call: n.Call, kernel: Kernel, facts: Facts) -> tuple[Use, ...]:
    """A stock kernel says what it writes. Another is taken to leave its input objects alone."""

    def use(at: int, arg: n.Expr) -> Use:
        if not isinstance(arg, n.Ref) or not facts.type_of(arg).shape:
            return "reads"
        if kernel.stock:
            stock = STOCK[kernel.stock]
            return (
                "reads" if at not in stock.writes else "updates" if at in stock.reads else "writes"
            )
        role = facts.program.params[facts.slot_of(arg)].role
        return "reads" if role == "reader" else "writes" if role == "writer" else "scratch"

    return tuple(use(at, arg) for at, arg in enumerate(call.args))


def transfers(machine: Machine) -> list[tuple[n.Transfer, int, str]]:
    """Each fill and drain in the host's Program, with its channel and its tensor."""
    host = machine.host
    steps = (step for step in statements(host.program.body) if isinstance(step, n.Transfer))
    return [(step, host.channel_of(step), host.bound[step.tensor].node) for step in steps]


def written_refs(statement: n.Stmt, kernels: Mapping[str, Kernel], facts: Facts) -> list[n.Ref]:
    if isinstance(statement, n.Copy):
        return [statement.local] if statement.direction == "read" else []
    if not isinstance(statement, n.Call):
        return [statement.target] if isinstance(statement, n.Store) else []
    uses = uses_of(statement, kernels[statement.kernel], facts)
    pairs = zip(statement.args, uses, strict=True)
    return [arg for arg, use in pairs if use in ("writes", "updates") and isinstance(arg, n.Ref)]


def shared_pools(machine: Machine) -> set[int]:
    """The buffers that more than one actor uses, with no lock between them."""
    processors = (actor for actor in machine.actors if isinstance(actor, Processor))
    users = Counter(b.pool for actor in processors for b in actor.bindings)
    return {at for at, pool in enumerate(machine.pools) if pool.free is None and users[at] > 1}


def written_tensors(machine: Machine) -> set[str]:
    drained = {tensor for step, _, tensor in transfers(machine) if step.direction == "drain"}
    facts = facts_of(machine.host.program, machine.host.types)
    stored = {machine.host.bindings[slot].node for slot in facts.stored_slots}
    drained |= stored.intersection(tensor.name for tensor in machine.design.tensors)
    return drained.union(*(w.uses for w in machine.design.workers if w.role == "writer"))


def two_way_tensors(machine: Machine) -> list[str]:
    ways = {(tensor, step.direction) for step, _, tensor in transfers(machine)}
    return sorted(tensor for tensor, way in ways if way == "fill" and (tensor, "drain") in ways)


def watched_slots(
    actor: Processor, machine: Machine, shared: set[int], journal: bool
) -> frozenset[int]:
    """The parameters whose every access is reported. With queues, any that is written may race."""
    written = facts_of(actor.program, actor.types).stored_slots if machine.command_queues else ()
    slots = enumerate(actor.bindings)
    return frozenset(s for s, binding in slots if journal or binding.pool in shared or s in written)


def everything(machine: Machine) -> Liveness:
    kept = {
        at: frozenset(range(len(facts_of(actor.program, actor.types).statements)))
        for at, actor in enumerate(machine.actors)
        if isinstance(actor, Processor)
    }
    channels = set(range(len(machine.actors))) - kept.keys()
    tensors = {tensor.name for tensor in machine.design.tensors}
    return Liveness(set(range(len(machine.pools))), tensors, channels, kept)


def needed_for_timing(machine: Machine, journal: bool) -> Liveness:
    """Starts from what steers each Program, and goes upstream until nothing is added."""
    shared = shared_pools(machine)
    parameters = {binding.pool for binding in machine.host.bindings if binding.pool is not None}
    live = Liveness(set() if machine.design.is_one_program else parameters, set(), set(), {})
    channels = {at: a for at, a in enumerate(machine.actors) if isinstance(a, Channel)}
    senders = {channel.stream: at for at, channel in channels.items() if channel.sends}
    processors = {at: a for at, a in enumerate(machine.actors) if isinstance(a, Processor)}
    moves, firsts = transfers(machine), dict[str, int]()
    size = -1
    while size < (size := len(live.pools) + len(live.tensors) + len(live.channels)):
        for at, actor in processors.items():
            if (first := firsts.setdefault(actor.node or actor.name, at)) == at:
                live.kept[at] = _kept(
                    actor, machine, live, watched_slots(actor, machine, shared, journal)
                )
            else:  # another instance of the same worker
                live.kept[at] = live.kept[first]
                pairs = zip(actor.bindings, processors[first].bindings, strict=True)
                live.pools.update([own.pool or 0 for own, its in pairs if its.pool in live.pools])
        for at, channel in channels.items():
            pools = (
                {d.pool for d in channel.descriptors} if isinstance(channel, TileChannel) else set()
            )
            tensors = {tensor for _, mover, tensor in moves if mover == at}
            if not channel.sends and (pools & live.pools or tensors & live.tensors):
                live.channels.update([at, senders[channel.stream]])
            if at in live.channels:
                live.pools.update(pools)
                live.tensors.update(tensors)
    in_place = {machine.pools[at].node for at in live.pools}
    live.tensors.update(tensor.name for tensor in machine.design.tensors if tensor.name in in_place)
    return live


def _kept(
    actor: Processor, machine: Machine, live: Liveness, watched: frozenset[int]
) -> frozenset[int]:
    """The statements that feed `pools` or steer the actor. Adds the pools that they touch."""
    facts = facts_of(actor.program, actor.types)
    kernels = {kernel.name: kernel for kernel in machine.design.kernels}
    from_host = {binding.pool for binding in machine.host.bindings}
    wanted: set[int] = set()
    pools, kept = live.pools, set()

    def tensor_of(copy: n.Copy) -> str:
        return actor.bindings[facts.slots[copy.tensor]].node

    def pool_of(ref: n.Ref) -> int:
        pool = actor.bindings[facts.slot_of(ref)].pool
        assert pool is not None
        return pool

    def is_needed(statement: n.Stmt) -> bool:
        match statement:
            case n.Let():
                return statement.var in wanted
            case n.Store():
                return pool_of(statement.target) in pools
            case n.Copy("read"):
                return pool_of(statement.local) in pools
            case n.Copy():
                return tensor_of(statement) in live.tensors
            case n.Call():
                uses = uses_of(statement, kernels[statement.kernel], facts)
                written = (a for a, use in zip(statement.args, uses, strict=True) if use != "reads")
                return any(pool_of(refs(arg)[0]) in pools - from_host for arg in written)
        return any(True for _ in operands(statement))

    for at, statement in reversed(list(enumerate(facts.statements))):
        reads: list[n.Node] = [*facts.needed_indices(statement, watched)]
        if is_needed(statement):
            kept.add(at)
            reads.append(statement)
            live.tensors.update([tensor_of(statement)] if isinstance(statement, n.Copy) else [])
        for node in reads:
            wanted.update(variables(node))
            pools.update(map(pool_of, refs(node)))
    return frozenset(kept)
