"""Says why the host never finished: the root cause first, then each wait that leads to it."""

import math

from msgspec.structs import replace

from tileviz.analysis.activity import traced
from tileviz.analysis.faults.shortfall import Shortfall, queued_bytes, shortfalls, waited_pool
from tileviz.analysis.faults.waiting import Hop, WaitChain, hoarded
from tileviz.analysis.pools import occupancy
from tileviz.analysis.units import capitalised
from tileviz.design import Fifo, Link, Tensor, Worker
from tileviz.design.edits import find
from tileviz.findings import Finding, Note, Source, error, figure, plural
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.machine import HOST, HostChannel
from tileviz.sim import Run

Cause = tuple[str, Source]


def explain_hang(run: Run, chain: WaitChain) -> Finding:
    return _Hang(run, chain).finding()


class _Hang:
    def __init__(self, run: Run, chain: WaitChain) -> None:
        self.design, (self.machine, self.trace) = run.design, traced(run)
        self.chain, self.hops = chain, chain.hops
        self.nodes = [self.design.by_name.get(hop.node or "") for hop in self.hops]
        self.counts = shortfalls(self.machine, self.trace, self.chain)
        self.full = occupancy(run)

    def finding(self) -> Finding:
        message, source = self._unreleased() or self._cycle() or self._at_shim() or self._ended()
        notes = tuple(
            Note(f"{capitalised(self._waits(at))}.", hop.source.file, hop.source.line)
            for at, hop in enumerate(self.hops)
        )
        waiting = [name for hop in reversed(self.hops) for name in (hop.peer, hop.fifo, hop.node)]
        channels = {self.chain.last, *(actor for hop in self.hops for actor in hop.actors)}
        tensors = [
            transfer.tensor for transfer in self.trace.transfers if transfer.channel in channels
        ]
        owners = [self.machine.actors[at].node for at in channels if at is not None]
        nodes = filter(None, (*waiting, *tensors, *owners))
        return replace(error("deadlock", capitalised(message), nodes, source), notes=notes)

    def _who(self, name: str | None) -> str:
        node = self.design.by_name.get(name or "")
        if isinstance(node, Link):
            return f"the {node.kind} '{name}'"
        if isinstance(node, Tensor):
            return f"the broadcast of '{name}'"
        return f"worker '{name}'" if isinstance(node, Worker) else "the host"

    def _waits(self, at: int) -> str:
        hop, (needs, gets, unit) = self.hops[at], self.counts[at]
        who = self._who(hop.node)
        if hop.wait == "idle":
            return f"{who} waits at barrier '{hop.fifo}'"
        if hop.wait == "blocked":
            return f"{who} waits for room in '{hop.fifo}'{self._fullness(hop)}"
        if hop.node is None and hop.fifo not in {fifo.name for fifo in self.design.fifos}:
            return f"the host waits for {self._who(hop.peer)} to finish"
        if hop.node is None:
            item = find(self.design, hop.fifo, Fifo).type.itemsize
            expected = plural((needs or 0) // item, "element")
            return f"the host awaits {expected} of '{hop.fifo}' and gets {gets // item:,}"
        if needs is None or needs <= gets:
            return f"{who} waits for object {gets // unit + 1:,} of '{hop.fifo}'"
        wanted = plural(math.ceil(needs / unit), "object")
        got = gets / unit if self.chain.cycle is None else gets // unit
        return f"{who} needs {wanted} of '{hop.fifo}' and gets {figure(got)}"

    def _fullness(self, hop: Hop) -> str:
        pools = (waited_pool(self.machine, self.trace, actor) for actor in reversed(hop.actors))
        at = next((pool for pool in pools if pool is not None), None)
        if at is None or hop.peer is None:
            return ""
        depth = self.machine.pools[at].depth
        return f": {self.full[at]} of {plural(depth, 'buffer')} at '{hop.peer}' are full"

    def _unreleased(self) -> Cause | None:
        hop = self.hops[-1]
        if not (hoard := hoarded(self.design, hop)):
            return None
        worker, port, acquires = hoard
        deed = "acquires but never releases" if acquires else "never acquires"
        message = (
            f"worker '{worker.name}' {deed} '{hop.fifo}', so {self._who(hop.node)} waits for "
            f"ever. Call {port}.release() when it is done with an object."
        )
        return message, acquires[0].source if acquires else worker.source

    def _cycle(self) -> Cause | None:
        if self.chain.cycle is None:
            return None
        places = range(self.chain.cycle, len(self.hops))
        loop = [self.hops[at] for at in places]
        blocked = [hop for hop in loop if hop.wait == "blocked"]
        joins = [
            each
            for each in self.nodes[places.start :]
            if isinstance(each, Link) and each.kind == "join"
        ]
        if barrier := next((hop for hop in loop if hop.wait == "idle"), None):
            remedy = "Have the host set the barrier to that value before it waits."
            if self.counts[0].gets:
                remedy = (
                    f"If worker '{barrier.node}' should go round only once, it gives too little "
                    "each time: check its loop's count. Otherwise set the barrier again first."
                )
        elif blocked:
            remedy = (
                f"Give '{blocked[0].fifo}' more buffers at '{blocked[0].peer}', "
                "by a depth for that end alone, or take the inputs in another order."
            )
        elif joins:
            remedy = (
                "A join needs a slice from every input for each object; it does not take whichever "
                "is ready. Keep the running value in the worker, or give a fifo initial values."
            )
        else:
            remedy = "Nothing starts the loop: give one of its fifos initial values."
        waits = "; ".join(map(self._waits, places))
        return f"these wait for each other: {waits}. {remedy}", (barrier or loop[0]).source

    def _at_shim(self) -> Cause | None:
        """The chain ends at a shim channel that has nothing left to do."""
        last, hop = self.chain.last, self.hops[-1]
        channel = None if last is None else self.machine.actors[last]
        if last is None or not isinstance(channel, HostChannel):
            return None
        fifo, verb = find(self.design, hop.fifo, Fifo), "fill" if channel.sends else "drain"
        done = [transfer for transfer in self.trace.transfers if transfer.channel == last]
        if later := self._queued_later(last):
            message = (
                f"{self._waits(0)}, before it queues the {verb} of '{fifo.name}' that "
                f"{self._who(hop.node)} is waiting for. Queue that {verb} before the wait."
            )
            return message, later.source
        if not done:
            side = "starts" if channel.sends else "ends"
            message = (
                f"nothing {verb}s '{fifo.name}', which {side} at the host, so "
                f"{self._who(hop.node)} waits for ever. Add a {verb} for it."
            )
            return message, fifo.source
        elements = queued_bytes(self.machine, self.trace, last) // fifo.type.itemsize
        if channel.sends:
            return self._ran_dry(fifo, elements), done[-1].source
        message = (
            f"the host drains only {plural(elements, 'element')} of '{fifo.name}', so "
            f"{self._who(hop.node)} has no room for more. Drain all that it carries."
        )
        return message, done[-1].source

    def _ran_dry(self, fifo: Fifo, elements: int) -> str:
        hop, (needs, gets, unit) = self.hops[-1], self.counts[-1]
        item, who = fifo.type.itemsize, self._who(hop.node)
        whole, spare = divmod(gets, unit)
        if spare:
            enough = (needs or (whole + 1) * unit) // item
            less = f" (or {whole * unit // item:,}, and drain less)" * bool(whole)
            return (
                f"the host sends {plural(gets / unit, 'object')} of '{fifo.name}' ({elements:,} "
                f"elements), so {who} holds {spare // item:,} of {unit // item:,} for ever, and "
                f"{self._waits(0)}. Send {enough:,} elements{less}, "
                f"or use {math.gcd(gets, unit) // item:,}-element objects."
            )
        workers = (at for at, node in enumerate(self.nodes) if isinstance(node, Worker))
        at = max((at for at in workers if self.hops[at].wait == "starved"), default=-1)
        more = "more" if needs is None else f"{needs // item:,}"
        return (
            f"{self._waits(at)}, because the host sends only {plural(elements, 'element')} of "
            f"'{fifo.name}'.{self._windows()} Send {more}, or drain less; to use an object again, "
            "keep it acquired or set a repeat count."
        )

    def _windows(self) -> str:
        """Says how a sliding window on the chain gives fewer objects than it takes."""
        for at, (hop, worker) in enumerate(zip(self.hops, self.nodes, strict=True)):
            stuck = self.trace.stuck[hop.actors[0]].statement
            if isinstance(worker, Worker) and stuck is not None and hop.wait == "starved":
                acquire = list(statements(worker.program.body))[stuck]
                if isinstance(acquire, n.Acquire) and len(acquire.objects) > 1:
                    taken, given = self.counts[at], self.counts[at - 1]
                    releases = (
                        s for s in statements(worker.program.body) if isinstance(s, n.Release)
                    )
                    step = max((s.count for s in releases if s.port == acquire.port), default=1)
                    moving = f", releasing {step} at a time," * (step > 1)
                    return (
                        f" A window of {len(acquire.objects)} over {_objects(taken)}{moving} gives "
                        f"{_objects(given)}."
                    )
        return ""

    def _queued_later(self, channel: int) -> n.Transfer | None:
        """A transfer on this channel that the host would reach if it were not stuck."""
        host, position = self.machine.host, self.trace.stuck[HOST].statement or 0
        for step in list(statements(host.program.body))[position:]:
            if isinstance(step, n.Transfer) and host.channel_of(step) == channel:
                return step
        return None

    def _ended(self) -> Cause:
        """The chain ends at a worker whose body is over, or at a DMA that has done its rounds."""
        hop, waits = self.hops[-1], self._waits(len(self.hops) - 1)
        peer = self.design.by_name.get(hop.peer or "") or self.design.by_name[hop.fifo]
        if isinstance(peer, Worker):
            remedy = "Let its body repeat for ever, or run its loop more often."
            return f"{waits}, because worker '{peer.name}' has finished. {remedy}", peer.source
        remedy = "Raise the fifo's iteration count, or take fewer objects."
        return f"{waits}, because {self._who(hop.peer)} has no more to give. {remedy}", peer.source


def _objects(shortfall: Shortfall) -> str:
    return plural(shortfall.gets // shortfall.unit, "object")
