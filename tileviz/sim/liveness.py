"""Works out the least that must be computed to know a run's cycles.

That is nothing, unless a condition, a bound or an address depends on data.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.affine import Interval
from tileviz.ir.facts import facts_of
from tileviz.ir.walk import blocks, operands, refs, statements, variables
from tileviz.layout import Shape
from tileviz.machine import Machine, Processor, Routine, TileChannel
from tileviz.sim.calls import uses_of


@dataclass(frozen=True)
class Liveness:
    pools: set[int]
    tensors: set[str]
    channels: set[int]  # actors that move values
    kept: dict[int, frozenset[int]]  # for each processor, the statements that it computes
    runs_routines: bool = False  # whether the values of a LockStep are computed


def transfers(machine: Machine) -> list[tuple[n.Transfer, int, str]]:
    """Return each fill and drain in the host's Program, with its channel and its tensor."""
    host = machine.host
    steps = (step for step in statements(host.program.body) if isinstance(step, n.Transfer))
    return [(step, host.channel_of(step), host.bound[step.tensor].node) for step in steps]


def shared_pools(machine: Machine) -> set[int]:
    """Return the pools that more than one actor uses, with no lock between them."""
    users = Counter(b.pool for actor in machine.processors.values() for b in actor.bindings)
    remote = {
        binding.pool
        for core in machine.processors.values()
        for param, binding in zip(core.program.params, core.bindings, strict=True)
        if param.role == "remote"
    }
    pools = enumerate(machine.pools)
    return {at for at, pool in pools if at in remote or (pool.free is None and users[at] > 1)}


def written_tensors(machine: Machine) -> set[str]:
    """Return the tensors that the host drains into, or that a core stores or copies to."""
    written = {tensor for step, _, tensor in transfers(machine) if step.direction == "drain"}
    for core in (each for each in machine.processors.values() if not each.instance):
        facts = facts_of(core.program, core.types)
        copies = (s for s in facts.statements if isinstance(s, n.Copy) and s.direction == "write")
        written.update(core.bound[copy.tensor].node for copy in copies)
        written.update(core.bindings[slot].node for slot in facts.stored_slots)
    return written.intersection(tensor.name for tensor in machine.tensors)


def two_way_tensors(machine: Machine) -> list[str]:
    """Return the tensors that the host moves, while something else moves them the other way."""
    ways = set[tuple[tuple[str, str], str]](
        ((tensor, machine.launch_of(at)), step.direction) for step, at, tensor in transfers(machine)
    )
    moved = {use for use, _ in ways}
    for each in _user_copies(machine):
        ways.add(((each.tensor, machine.launch_of(each.actor)), each.copy.direction))
    clashes = (("fill", "drain"), ("fill", "write"), ("read", "drain"), ("write", "drain"))
    return sorted({u[0] for u in moved if any({(u, a), (u, b)} <= ways for a, b in clashes)})


class _UserCopy(NamedTuple):
    actor: int
    tensor: str
    copy: n.Copy
    bounds: list[Interval]  # the first and the last index that it may reach on each axis


def _user_copies(machine: Machine) -> Iterator[_UserCopy]:
    for at, core in machine.processors.items():
        facts = facts_of(core.program, core.types)
        for copy in facts.statements if core.paths or core.on_chip_paths else ():
            if isinstance(copy, n.Copy) and copy.shape:
                yield _UserCopy(at, core.bound[copy.tensor].node, copy, facts.reach(copy))


def contested_tensors(machine: Machine) -> dict[str, Shape]:
    """Return the tensors of which one worker may write a part that another copies too.

    With each comes the longest side, on each axis, of the boxes that are copied.
    """
    by_tensor, found = defaultdict[tuple[str, str], list[_UserCopy]](list), {}
    for each in _user_copies(machine):
        by_tensor[each.tensor, machine.launch_of(each.actor)].append(each)
    for (tensor, _), copies in by_tensor.items():
        actors, bounds = np.array([c.actor for c in copies]), np.array([c.bounds for c in copies])
        for write in (each for each in copies if each.copy.direction == "write"):
            first, last = np.transpose(write.bounds)
            overlaps = ((bounds[..., 0] <= last) & (first <= bounds[..., 1])).all(axis=1)
            if (overlaps & (actors != write.actor)).any():
                sides = zip(*(each.copy.shape or () for each in copies), strict=True)
                found[tensor] = tuple(map(max, sides))
                break
    return found


def watched_slots(
    actor: Processor, machine: Machine, shared: set[int], journal: bool
) -> frozenset[int]:
    """Return the parameters whose every access is reported to the race detector or a journal."""
    written = facts_of(actor.program, actor.types).stored_slots if machine.queues else ()
    slots = enumerate(actor.bindings)
    return frozenset(s for s, binding in slots if journal or binding.pool in shared or s in written)


def everything(machine: Machine) -> Liveness:
    kept = {
        at: frozenset(range(len(facts_of(actor.program, actor.types).statements)))
        for at, actor in machine.processors.items()
    }
    tensors = {tensor.name for tensor in machine.tensors}
    return Liveness(set(range(len(machine.pools))), tensors, set(machine.channels), kept, True)


def needed_for_timing(machine: Machine, journal: bool) -> Liveness:
    """Return what must be computed for timing: what steers each Program, and all upstream of it."""
    if machine.lockstep:  # its steps are fixed, and only a journal needs their addresses
        routines = (step.routine for step in machine.lockstep.steps if step.routine)
        if journal and any(map(_is_steered_by_data, routines)):
            return everything(machine)
        return Liveness(set(), set(), set(), {}, runs_routines=journal)
    shared, channels, processors = shared_pools(machine), machine.channels, machine.processors
    names = {tensor.name for tensor in machine.tensors}
    parameters = {b.pool for b in machine.host.bindings if b.node not in names}
    live = Liveness(shared & parameters, set(), set(), {})
    senders = {channel.stream: at for at, channel in channels.items() if channel.sends}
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
    live.tensors.update(tensor.name for tensor in machine.tensors if tensor.name in in_place)
    return live


def _is_steered_by_data(routine: Routine) -> bool:
    """Return whether a condition, a bound or an address of a routine depends on memory."""
    facts = facts_of(routine.program, routine.types)
    steering = [index for s in facts.statements for ref in refs(s) for index in ref.index]
    return any(map(facts.reads_memory, [*steering, *filter(blocks, facts.statements)]))


def _kept(
    actor: Processor, machine: Machine, live: Liveness, watched: frozenset[int]
) -> frozenset[int]:
    """Return the statements that feed a live pool or steer the actor, and make their pools live."""
    facts = facts_of(actor.program, actor.types)
    kernels = {kernel.name: kernel for kernel in machine.kernels}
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
            case n.Multicast():
                return any(pool_of(target) in pools for target in statement.targets)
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
