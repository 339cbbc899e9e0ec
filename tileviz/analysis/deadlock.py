"""The deadlock analysis: why the host of a graph of workers and fifos never finished.

It follows the chain of waits from the host until that closes in a cycle, or ends at an actor that
will never act again. Then it counts what each node on the chain needs and gets, and puts the root
cause into words. `hang_of` finds the chain, `shortfalls` counts, and `explain_hang` explains.

An actor is a part of the Machine, such as a core or a DMA channel, and is known by its number. A
node is a part of the Design, such as a worker or a link (a split, join or forward), and is known by
its name. The simulator logs the waits of actors, and the user is told of the waits of nodes.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.analysis.pools import occupancy
from tileviz.design import Barrier, Design, Fifo, Link, Tensor, Worker
from tileviz.design.edits import find
from tileviz.design.links import link_pool
from tileviz.findings import (
    NOWHERE,
    Finding,
    Note,
    Source,
    capitalised,
    error,
    figure,
    listed,
    plural,
)
from tileviz.ir import nodes as n
from tileviz.ir.rates import objects_needed
from tileviz.ir.walk import statements
from tileviz.machine import HOST, Channel, HostChannel, Machine, Processor
from tileviz.sim import EventLog, Run, logged
from tileviz.sim.scheduler import LockWait
from tileviz.trace import Phase

_Explanation = tuple[str, Source]


class WaitStep(NamedTuple):
    """One edge of the wait-for graph: `node` waits for `peer` to act on `fifo`.

    None stands for the host, and a tensor for the host's channel that sends it.
    """

    node: str | None
    fifo: str  # or a barrier
    wait: Phase  # starved: for an object; blocked: for room; or at a barrier
    peer: str | None
    source: Source
    actors: tuple[int, ...]  # those that wait on its behalf, itself first


class WaitChain(NamedTuple):
    """A path in the wait-for graph, from the host to a cycle or to an actor that never acts."""

    steps: tuple[WaitStep, ...]
    cycle: int | None  # the step at which the cycle begins
    last: int | None  # with no cycle, the actor that never acts, such as an idle host channel


class Shortfall(NamedTuple):
    """What one step of a chain needs of its fifo and what it gets, in bytes."""

    needs: int | None  # for the host to get past its wait; None if that is not fixed
    gets: int
    unit: int  # what the waiting node takes at a time


class UnreleasedPort(NamedTuple):
    """A port of a worker whose body has no release for it."""

    worker: Worker
    port: str
    acquires: list[n.Acquire]


def hang_of(run: Run) -> WaitChain | None:
    """Return the waits that hold up the host, if a run of workers and fifos hung."""
    design = run.design
    is_hung = run.log and HOST in run.log.blocked and (design.workers or design.fifos)
    return _wait_chain(run) if is_hung else None


def explain_hang(run: Run, chain: WaitChain) -> Finding:
    """Return the finding for a hang: its root cause and a remedy, with a note for each wait."""
    return _Hang(run, chain).finding()


def _wait_chain(run: Run) -> WaitChain:
    """Follow the waits from the host, and merge those of DMAs into the node that they serve."""
    design, (machine, log) = run.design, logged(run)
    steps: list[WaitStep] = []
    visited: dict[int | None, int] = {}
    actor: int | None = HOST
    while actor is not None and actor in log.blocked and actor not in visited:
        waiter, blocked = machine.actors[actor], log.blocked[actor]
        dependency = log.dependencies[blocked.dependency]
        if isinstance(waiter, HostChannel) and blocked.dependency == waiter.tasks:
            break
        node = design.by_name.get(waiter.node or "")
        # The log numbers the semaphores first, and then all other waits, such as a stream's.
        on_stream = blocked.dependency >= len(machine.semaphores)
        # A DMA's wait is a step of its own only where it crosses to another fifo.
        is_new = on_stream and steps and steps[-1][1:3] != (dependency.node, dependency.wait)
        if isinstance(waiter, Processor) or is_new:
            wait = dependency.wait
            if actor == HOST:
                channel = machine.actors[dependency.releaser or HOST]
                wait = "blocked" if isinstance(channel, Channel) and channel.sends else "starved"
            source = blocked.source if blocked.source.file else node.source if node else NOWHERE
            steps.append(WaitStep(waiter.node, dependency.node, wait, None, source, (actor,)))
        else:
            steps[-1] = steps[-1]._replace(actors=(*steps[-1].actors, actor))
        visited[actor] = len(steps) - 1
        actor = dependency.releaser
        if lock := semaphore_wait(run, steps[-1]):
            actor = next(iter(lock.givers), None)
    cycle = visited.get(actor)
    if cycle is not None and steps[cycle].actors[0] != actor:
        # The loop closes at a DMA between two steps, so it begins with the later one.
        cycle = min(cycle + 1, len(steps) - 1)
    end = steps[cycle].node if cycle is not None else _node_of(design, machine, actor, steps[-1])
    peers = [*(step.node for step in steps[1:]), end]
    linked = tuple(step._replace(peer=peer) for step, peer in zip(steps, peers, strict=True))
    for at, step in enumerate(linked):
        # A worker that never releases the fifo is the root cause, so the chain ends there.
        if unreleased := unreleased_port(design, step):
            return WaitChain(linked[: at + 1], None, machine.core_of(unreleased.worker.name))
    return WaitChain(linked, cycle, None if cycle is not None else actor)


def semaphore_wait(run: Run, step: WaitStep) -> LockWait | None:
    """Return what a step wants of its semaphore, or None if it waits for something else."""
    part = run.design.by_name.get(step.fifo)
    is_semaphore = isinstance(part, Barrier) and part.is_semaphore
    return logged(run)[1].blocked[step.actors[0]].lock if is_semaphore else None


def _node_of(design: Design, machine: Machine, actor: int | None, step: WaitStep) -> str | None:
    """Return the worker or link at which a chain ends, or None for the host.

    If no actor gives what is awaited, as with a table that nothing refills, the chain ends at the
    node of its last waiter.
    """
    name = machine.actors[step.actors[-1] if actor is None else actor].node
    return name if isinstance(design.by_name.get(name or ""), Worker | Link) else None


def unreleased_port(design: Design, step: WaitStep) -> UnreleasedPort | None:
    """Return the peer's end of a step's fifo, if that is a worker's and is never released."""
    worker = design.by_name.get(step.peer or "")
    if not isinstance(worker, Worker):
        return None
    ends = design.outputs(worker.name) if step.wait == "starved" else design.inputs(worker.name)
    body = list(statements(worker.program.body))
    for port in (worker.program.params[e.port].name for fifo, e in ends if fifo.name == step.fifo):
        if not any(isinstance(s, n.Release) and s.port == port for s in body):
            acquires = [s for s in body if isinstance(s, n.Acquire) and s.port == port]
            return UnreleasedPort(worker, port, acquires)
    return None


def shortfalls(run: Run, chain: WaitChain) -> list[Shortfall]:
    """Return how many bytes each step of a chain needs of its fifo, and how many it gets.

    The host needs what it queued. Each later step needs enough input to supply the step before it,
    which is known only while every step so far waits for input.
    """
    design, (machine, log) = run.design, logged(run)
    found: list[Shortfall] = []
    for at, step in enumerate(chain.steps):
        fifo = design.by_name[step.fifo]
        if not isinstance(fifo, Fifo):  # a barrier, or a worker that the host awaits
            found.append(Shortfall(None, 0, 1))
            continue
        needs = None
        if step.wait == "starved" and step.node is None:
            needs = queued_bytes(log, step.actors[1])
        elif step.wait == "starved" and (downstream := found[-1].needs):
            needs = _upstream_need(run, step, chain.steps[at - 1].fifo, downstream)
        found.append(Shortfall(needs, _carried(machine, log, step, fifo), _unit(run, step, fifo)))
    return found


def queued_bytes(log: EventLog, channel: int) -> int:
    """Return the bytes of all the transfers that the host queued on a channel."""
    return sum(transfer.nbytes for transfer in log.transfers if transfer.channel == channel)


def _waited_pool(machine: Machine, log: EventLog, actor: int) -> int | None:
    """Return the pool whose semaphore a blocked actor waits for, or None."""
    semaphore = log.blocked[actor].dependency
    return next((at for at, p in enumerate(machine.pools) if semaphore in (p.free, p.full)), None)


def _carried(machine: Machine, log: EventLog, step: WaitStep, fifo: Fifo) -> int:
    """Return the bytes that a fifo carried in this run."""
    for stream, progress in zip(machine.streams, log.streams, strict=True):
        if stream.fifo == fifo.name:
            return progress.sent
    pool = machine.pools[_waited_pool(machine, log, step.actors[-1]) or 0]
    assert pool.full is not None
    return (log.given(pool.full) - log.dependencies[pool.full].earlier) * pool.type.nbytes


def _unit(run: Run, step: WaitStep, fifo: Fifo) -> int:
    """Return the bytes of a fifo that the waiting node takes at a time."""
    design, (machine, log) = run.design, logged(run)
    node = design.by_name.get(step.node or "")
    if isinstance(node, Link) and node.kind == "forward":
        return link_pool(design, node).owner.type.nbytes
    pool = _waited_pool(machine, log, step.actors[0])
    return (fifo if pool is None else machine.pools[pool]).type.nbytes


def _upstream_need(run: Run, step: WaitStep, made: str, wanted: int) -> int | None:
    """Return the bytes of input that a node needs, to put `wanted` bytes on the fifo `made`."""
    design, (machine, log) = run.design, logged(run)
    node, output = design.by_name[step.node or ""], find(design, made, Fifo)
    wanted = math.ceil(wanted / output.repeat) - len(output.initial)
    if isinstance(node, Worker):
        actor, pool = machine.actors[step.actors[0]], _waited_pool(machine, log, step.actors[0])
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
        sum(s.size for s in shares if s.input and s.input[0].name == step.fifo)
        * owner.type.itemsize
    )
    padded = output.producer and output.producer.padding
    return math.ceil(wanted / (output.type.nbytes if padded else going)) * coming


class _Hang:
    """The explanation of one hang, which is built from its chain of waits."""

    def __init__(self, run: Run, chain: WaitChain) -> None:
        self.design, (self.machine, self.log) = run.design, logged(run)
        self.chain, self.steps = chain, chain.steps
        self.nodes = [self.design.by_name.get(step.node or "") for step in self.steps]
        self.counts = shortfalls(run, chain)
        self.full = occupancy(run)
        self.locks = [semaphore_wait(run, step) for step in self.steps]

    def finding(self) -> Finding:
        kind, (message, source) = self._cause()
        notes = tuple(
            Note(f"{capitalised(self._waits(at))}.", step.source.file, step.source.line)
            for at, step in enumerate(self.steps)
        )
        waiting = [
            name for step in reversed(self.steps) for name in (step.peer, step.fifo, step.node)
        ]
        channels = {self.chain.last, *(actor for step in self.steps for actor in step.actors)}
        tensors = [
            transfer.tensor for transfer in self.log.transfers if transfer.channel in channels
        ]
        owners = [self.machine.actors[at].node for at in channels if at is not None]
        nodes = filter(None, (*waiting, *tensors, *owners))
        finding = replace(error("deadlock", capitalised(message), nodes, source), notes=notes)
        barrier = next((step.fifo for step in self.steps if step.wait == "barrier"), None)
        last = self.design.by_name.get(self.steps[-1].fifo)
        fifo = last.name if isinstance(last, Fifo) else None
        return finding.of_kind(kind, fifo=fifo, barrier=barrier)

    def _cause(self) -> tuple[str, _Explanation]:
        """Return the kind of the hang, with its explanation."""
        if found := self._unreleased():
            return "never_released", found
        if found := self._semaphore():
            return "semaphore", found
        if found := self._cycle():
            return "circular_wait", found
        if found := self._at_host_channel():
            return "host_transfer", found
        return "peer_finished", self._ended()

    def _who(self, name: str | None) -> str:
        node = self.design.by_name.get(name or "")
        if isinstance(node, Link):
            return f"the {node.kind} '{name}'"
        if isinstance(node, Tensor):
            return f"the broadcast of '{name}'"
        return f"worker '{name}'" if isinstance(node, Worker) else "the host"

    def _waits(self, at: int) -> str:
        """Say what one step of the chain waits for."""
        step, (needs, gets, unit) = self.steps[at], self.counts[at]
        who = self._who(step.node)
        if lock := self.locks[at]:
            wanted = f"{'at least ' if lock.subtracts else ''}{lock.wanted:,}"
            return (
                f"{who} waits for semaphore '{step.fifo}' to be {wanted}, and it is {lock.value:,}"
            )
        if step.wait == "barrier":
            return f"{who} waits at barrier '{step.fifo}'"
        if self._is_cascade(step):
            verb = "write to" if step.wait == "blocked" else "read from"
            carried = plural(gets, "byte")
            return f"{who} waits to {verb} cascade '{step.fifo}', which has carried {carried}"
        if step.wait == "blocked":
            return f"{who} waits for room in '{step.fifo}'{self._fullness(step)}"
        if step.node is None and step.fifo not in {fifo.name for fifo in self.design.fifos}:
            return f"the host waits for {self._who(step.peer)} to finish"
        if step.node is None:
            item = find(self.design, step.fifo, Fifo).type.itemsize
            expected = plural((needs or 0) // item, "element")
            return f"the host awaits {expected} of '{step.fifo}' and gets {gets // item:,}"
        if needs is None or needs <= gets:
            return f"{who} waits for object {gets // unit + 1:,} of '{step.fifo}'"
        wanted = plural(math.ceil(needs / unit), "object")
        got = gets / unit if self.chain.cycle is None else gets // unit
        return f"{who} needs {wanted} of '{step.fifo}' and gets {figure(got)}"

    def _is_cascade(self, step: WaitStep) -> bool:
        part = self.design.by_name.get(step.fifo)
        return isinstance(part, Fifo) and part.cascade

    def _fullness(self, step: WaitStep) -> str:
        pools = (_waited_pool(self.machine, self.log, actor) for actor in reversed(step.actors))
        at = next((pool for pool in pools if pool is not None), None)
        if at is None or step.peer is None:
            return ""
        depth = self.machine.pools[at].depth
        return f": {self.full[at]} of {plural(depth, 'buffer')} at '{step.peer}' are full"

    def _unreleased(self) -> _Explanation | None:
        """Explain a chain that ends at a worker which never releases the fifo."""
        step = self.steps[-1]
        if not (unreleased := unreleased_port(self.design, step)):
            return None
        worker, port, acquires = unreleased
        if self._is_cascade(step) and not acquires:
            verb = "reads" if step.wait == "blocked" else "writes"
            message = (
                f"{self._waits(len(self.steps) - 1)}, and no kernel of worker '{worker.name}' "
                f"{verb} it. Call one that does, or connect the cascade to another worker."
            )
            return message, worker.source
        deed = "acquires but never releases" if acquires else "never acquires"
        message = (
            f"worker '{worker.name}' {deed} '{step.fifo}', so {self._who(step.node)} waits for "
            f"ever. Call {port}.release() when it is done with an object."
        )
        return message, acquires[0].source if acquires else worker.source

    def _semaphore(self) -> _Explanation | None:
        """Explain a chain that ends at a semaphore, or whose cycle has one."""
        cycle = self.chain.cycle
        places = range(len(self.steps) - 1 if cycle is None else cycle, len(self.steps))
        waits = [(at, lock) for at in places if (lock := self.locks[at])]
        if not waits:
            return None
        # A count that is partly there says more than a flag that nobody has raised.
        at, lock = max(waits, key=lambda pair: (pair[1].value > pair[1].wanted, pair[1].value > 0))
        step, givers = self.steps[at], [self.machine.actors[each].name for each in lock.givers]
        names = listed(givers) if givers else None
        if not names:
            cause = "Nothing else sets it or adds to it. Pass it to the worker that should."
        elif lock.value > lock.wanted:
            cause = (
                "It has gone past that value. Set it back to 0 after each wait, or use "
                f"acquire({lock.wanted}), which subtracts."
            )
        elif cycle is None:
            cause = (
                f"Only {names} can change it, and {self._who(step.peer)} has finished. Wait for "
                "what they give, or have them signal as often as this worker waits."
            )
        else:
            cause = (
                f"Only {names} can change '{step.fifo}'. Check the value that is awaited, and that "
                "each worker signals before it waits."
            )
        opening = "these wait for each other: " if places[1:] else ""
        return f"{opening}{'; '.join(map(self._waits, places))}. {cause}", step.source

    def _cycle(self) -> _Explanation | None:
        """Explain a circular wait."""
        if self.chain.cycle is None:
            return None
        places = range(self.chain.cycle, len(self.steps))
        loop = [self.steps[at] for at in places]
        blocked = [step for step in loop if step.wait == "blocked"]
        links = (each for each in self.nodes[places.start :] if isinstance(each, Link))
        if barrier := next((step for step in loop if step.wait == "barrier"), None):
            remedy = "Have the host set the barrier to that value before it waits."
            if self.counts[0].gets:
                remedy = (
                    f"If worker '{barrier.node}' should go round only once, it gives too little "
                    "each time: check its loop's count. Otherwise set the barrier again first."
                )
        elif cascade := next(filter(self._is_cascade, loop), None):
            remedy = (
                f"Cascade '{cascade.fifo}' holds only a few words, so the calls at its ends must "
                "run at the same time. Do not let one of them wait for the other to end."
            )
        elif blocked:
            remedy = (
                f"Give '{blocked[0].fifo}' more buffers at '{blocked[0].peer}', "
                "by a depth for that end alone, or take the inputs in another order."
            )
        elif any(link.kind == "join" for link in links):
            remedy = (
                "A join needs a slice from every input for each object; it does not take whichever "
                "is ready. Keep the running value in the worker, or give a fifo initial values."
            )
        else:
            remedy = "Nothing starts the loop: give one of its fifos initial values."
        waits = "; ".join(map(self._waits, places))
        return f"these wait for each other: {waits}. {remedy}", (barrier or loop[0]).source

    def _at_host_channel(self) -> _Explanation | None:
        """Explain a chain that ends at one of the host's channels, which has nothing to do."""
        last, step = self.chain.last, self.steps[-1]
        channel = None if last is None else self.machine.actors[last]
        if last is None or not isinstance(channel, HostChannel):
            return None
        fifo, verb = find(self.design, step.fifo, Fifo), "fill" if channel.sends else "drain"
        done = [transfer for transfer in self.log.transfers if transfer.channel == last]
        if later := self._queued_later(last):
            message = (
                f"{self._waits(0)}, before it queues the {verb} of '{fifo.name}' that "
                f"{self._who(step.node)} is waiting for. Queue that {verb} before the wait."
            )
            return message, later.source
        if not done:
            side = "starts" if channel.sends else "ends"
            message = (
                f"nothing {verb}s '{fifo.name}', which {side} at the host, so "
                f"{self._who(step.node)} waits for ever. Add a {verb} for it."
            )
            return message, fifo.source
        elements = queued_bytes(self.log, last) // fifo.type.itemsize
        if channel.sends:
            return self._too_little_sent(fifo, elements), done[-1].source
        message = (
            f"the host drains only {plural(elements, 'element')} of '{fifo.name}', so "
            f"{self._who(step.node)} has no room for more. Drain all that it carries."
        )
        return message, done[-1].source

    def _too_little_sent(self, fifo: Fifo, elements: int) -> str:
        """Say that the host sends too few elements of a fifo, and how many would do."""
        step, (needs, gets, unit) = self.steps[-1], self.counts[-1]
        item, who = fifo.type.itemsize, self._who(step.node)
        whole, spare = divmod(gets, unit)
        if spare:
            enough = (needs or (whole + 1) * unit) // item
            less = f" (or {whole * unit // item:,}, and drain less)" if whole else ""
            return (
                f"the host sends {plural(gets / unit, 'object')} of '{fifo.name}' ({elements:,} "
                f"elements), so {who} holds {spare // item:,} of {unit // item:,} for ever, and "
                f"{self._waits(0)}. Send {enough:,} elements{less}, "
                f"or use {math.gcd(gets, unit) // item:,}-element objects."
            )
        workers = (at for at, node in enumerate(self.nodes) if isinstance(node, Worker))
        at = max((at for at in workers if self.steps[at].wait == "starved"), default=-1)
        is_draining = isinstance(self.design.by_name[self.steps[0].fifo], Fifo)
        less = "drain less" if is_draining else f"have {self._who(self.steps[0].peer)} take fewer"
        more = "more" if needs is None else f"{needs // item:,}"
        return (
            f"{self._waits(at)}, because the host sends only {plural(elements, 'element')} of "
            f"'{fifo.name}'.{self._windows()} Send {more}, or {less}; to use an object again, "
            "keep it acquired or set a repeat count."
        )

    def _windows(self) -> str:
        """Say how a sliding window on the chain gives fewer objects than it takes, if any."""
        for at, (step, worker) in enumerate(zip(self.steps, self.nodes, strict=True)):
            position = self.log.blocked[step.actors[0]].statement
            if not isinstance(worker, Worker) or position is None or step.wait != "starved":
                continue
            body = list(statements(worker.program.body))
            if isinstance(acquire := body[position], n.Acquire) and len(acquire.objects) > 1:
                taken, given = _objects(self.counts[at]), _objects(self.counts[at - 1])
                releases = (s for s in body if isinstance(s, n.Release) and s.port == acquire.port)
                stride = max((release.count for release in releases), default=1)
                moving = f", releasing {stride} at a time," if stride > 1 else ""
                return f" A window of {len(acquire.objects)} over {taken}{moving} gives {given}."
        return ""

    def _queued_later(self, channel: int) -> n.Transfer | None:
        """Return a transfer on a channel that the host would reach if it were not stuck."""
        host, position = self.machine.host, self.log.blocked[HOST].statement
        if position is None:  # its sequence has ended, and it waits for the workers
            return None
        for step in list(statements(host.program.body))[position:]:
            if isinstance(step, n.Transfer) and host.channel_of(step) == channel:
                return step
        return None

    def _ended(self) -> _Explanation:
        """Explain a chain that ends at a worker that has finished, or a DMA that has."""
        step, waits = self.steps[-1], self._waits(len(self.steps) - 1)
        peer = self.design.by_name.get(step.peer or "") or self.design.by_name[step.fifo]
        if isinstance(peer, Worker):
            remedy = "Let its body repeat for ever, or run its loop more often."
            if self.machine.processors[self.machine.core_of(peer.name)].done is not None:
                remedy = f"Make the loops at both ends of '{step.fifo}' move equally many objects."
            return f"{waits}, because worker '{peer.name}' has finished. {remedy}", peer.source
        remedy = "Raise the fifo's iteration count, or take fewer objects."
        return f"{waits}, because {self._who(step.peer)} has no more to give. {remedy}", peer.source


def _objects(shortfall: Shortfall) -> str:
    return plural(shortfall.gets // shortfall.unit, "object")
