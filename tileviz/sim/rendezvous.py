"""Times the calls that pass an object word by word, and so start together and keep in step.

The reader of a rendezvous frees its buffer only when it asks for the object. The writer's call then
hands the whole object over at its start, and both calls take as long as the slower.
"""

from tileviz.compiler.cycles import KnownCycles, call_cycles
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.walk import refs
from tileviz.machine import Machine, Processor
from tileviz.sim.codegen import Plan


def with_rendezvous(plan: Plan, machine: Machine, actor: Processor) -> Plan:
    """Return an actor's Plan with its rendezvous, and the cycles of the calls that use them."""
    if not (slots := _rendezvous_of(machine, actor)):
        return plan
    # Which of another core's calls one of these meets is not known, so its cheapest counts.
    peers = _joined(machine, actor)
    pace = max(min(_streaming_calls(machine, peer).values(), default=0) for peer in peers)
    facts, cycles = facts_of(actor.program, actor.types), dict(plan.call_cycles)
    late: KnownCycles = ()
    for at in _streaming_calls(machine, actor):
        cycles[at] = max(cycles[at], pace)
        for step in facts.statements[at + 1 : at + 2]:
            if isinstance(step, n.Release) and facts.slots[step.port] in slots:
                first_word = min(cycles[at], 1)
                late, cycles[at] = (*late, (at + 1, cycles[at] - first_word)), first_word
    return plan._replace(
        call_cycles=tuple(cycles.items()), rendezvous=frozenset(slots), cycles_after=late
    )


def _rendezvous_of(machine: Machine, actor: Processor) -> dict[int, int]:
    """Return the pool behind each of an actor's ports that is a rendezvous, by its slot."""
    pools = {slot: b.pool for slot, b in enumerate(actor.bindings) if b.pool is not None}
    return {slot: pool for slot, pool in pools.items() if machine.pools[pool].is_rendezvous}


def _joined(machine: Machine, actor: Processor) -> list[Processor]:
    """Return an actor, and all that a chain of rendezvous joins to it."""
    cores = machine.processors.values()
    pools = {core.name: set(_rendezvous_of(machine, core).values()) for core in cores}
    found = [actor]
    for member in found:
        known = {each.name for each in found}
        found += [c for c in cores if c.name not in known and pools[c.name] & pools[member.name]]
    return found


def _streaming_calls(machine: Machine, actor: Processor) -> dict[int, int]:
    """Return the cycles of each call that is given an object of a rendezvous, by its position."""
    facts, slots = facts_of(actor.program, actor.types), _rendezvous_of(machine, actor)
    return {
        at: call_cycles(step, facts, machine.kernels, machine.chip)
        for at, step in enumerate(facts.statements)
        if isinstance(step, n.Call) and any(facts.slot_of(ref) in slots for ref in refs(step))
    }
