"""Who waits for whom on each semaphore of a running Machine."""

from typing import NamedTuple

from tileviz.machine import (
    HOST,
    Channel,
    CommandQueue,
    HostChannel,
    Machine,
    Processor,
    TileChannel,
    Wait,
)


class Dependency(NamedTuple):
    node: str  # the fifo, link or barrier that a wait for it is about
    wait: Wait
    acquirer: int | None  # actors
    releaser: int | None
    initial: int = 0
    carries_order: bool = True  # False where the log is only for the trace


def dependencies_of(machine: Machine) -> list[Dependency]:
    """The Machine's semaphores, then its flags, then one for each worker that copies, then two
    for each receiver of a stream."""
    acquirers: dict[int | None, int] = {}
    releasers: dict[int | None, int] = {}
    owners: dict[int, int] = {}
    for at, actor in enumerate(machine.actors):
        if isinstance(actor, CommandQueue):
            senders = {queue.number: other for other, queue in machine.command_queues.items()}
            acquirers.update({actor.tasks: at, actor.drained: HOST})
            releasers.update({actor.tasks: HOST, actor.drained: at})
            for number, tokens in actor.tokens.items():
                acquirers[tokens], releasers[tokens] = at, senders[number]
        elif isinstance(actor, Processor):
            acquirers[actor.done], releasers[actor.done] = HOST, at
            for param, binding in zip(actor.program.params, actor.bindings, strict=True):
                owners.update(dict.fromkeys(binding.flags, at))
                if binding.pool is not None:
                    pool = machine.pools[binding.pool]
                    reads = param.role == "reader"
                    acquirers[pool.full if reads else pool.free] = at
                    releasers[pool.free if reads else pool.full] = at
        elif isinstance(actor, TileChannel):
            acquirers.update({step.acquire: at for step in actor.descriptors})
            releasers.update({step.release: at for step in actor.descriptors})
        elif isinstance(actor, HostChannel):
            acquirers.update({actor.tasks: at, actor.places: HOST, actor.tokens: HOST})
            releasers.update({actor.tasks: HOST, actor.places: at, actor.tokens: at})
    found = [
        Dependency(node, wait, acquirers.get(at), releasers.get(at), initial)
        for at, (node, wait, initial) in enumerate(machine.semaphores)
    ]
    found += [
        Dependency(barrier, "idle", owners[at], HOST, carries_order=False)
        for at, barrier in enumerate(machine.flags)
    ]
    found += [
        Dependency(actor.bindings[0].node, "starved" if _reads(actor) else "blocked", at, None)
        for at, actor in enumerate(machine.actors)
        if isinstance(actor, Processor) and actor.paths
    ]
    channels = {at: actor for at, actor in enumerate(machine.actors) if isinstance(actor, Channel)}
    senders = {channel.stream: at for at, channel in channels.items() if channel.sends}
    for at, channel in channels.items():
        if not channel.sends:
            fifo, sender = machine.streams[channel.stream].fifo, senders[channel.stream]
            found.append(Dependency(fifo, "blocked", sender, at))
            found.append(Dependency(fifo, "starved", at, sender, carries_order=False))
    return found


def _reads(mover: Processor) -> bool:
    """A worker that reads tensors passes what it reads on."""
    return any(param.role == "writer" for param in mover.program.params)
