"""Cuts one run's Trace out of the logs that a chip keeps for its whole life."""

from collections.abc import Iterator

import numpy as np

from tileviz.ir.walk import statements
from tileviz.machine import HOST, Processor
from tileviz.sim.assembly import Assembly
from tileviz.sim.leftovers import Leftovers
from tileviz.sim.locating import stopped_at
from tileviz.sim.scheduler import Tokens
from tileviz.sim.streams import Wire
from tileviz.sim.trace import (
    NEVER,
    NO_SPANS,
    Flow,
    History,
    HostTransfer,
    Log,
    Meeting,
    Stuck,
    Trace,
)


class Recording:
    def __init__(self, assembly: Assembly, leftovers: Leftovers) -> None:
        self.assembly, self.leftovers = assembly, leftovers
        self.origin = self._latest()
        self._firsts = [min(map(len, self._history(tokens))) for tokens in assembly.semaphores]
        self._numbers = {id(tokens): at for at, tokens in enumerate(assembly.semaphores)}
        self._sent_before = list(map(assembly.leaper.sent, assembly.wires))

    def trace(self, *, faulted: bool) -> Trace:
        assembly, origin = self.assembly, self.origin
        finished, wires = assembly.scheduler.finished, assembly.wires
        written = list(statements(assembly.machine.host.program.body))
        queues, races = assembly.coprocessor, assembly.ordering.races if assembly.ordering else {}
        unfinished = queues.unfinished() if queues and HOST in finished else ()
        return Trace(
            end=finished.get(HOST, self._latest()) - origin,
            dependencies=assembly.dependencies,
            finished={actor: max(time - origin, 0) for actor, time in finished.items()},
            stuck={} if faulted else {a: self._stuck(a, s) for a, s in assembly.waiting().items()},
            transfers=[
                HostTransfer(
                    job.actor,
                    job.tensor.name,
                    job.pattern,
                    job.statement,
                    written[job.statement].source,
                    NEVER if job.done_at is None else job.done_at - origin,
                    job.awaited_after,
                    job.forgotten_after,
                    job.bus,
                    job.bus_cycles,
                )
                for job in assembly.host.jobs
            ],
            sent=[
                assembly.leaper.sent(w) - n for w, n in zip(wires, self._sent_before, strict=True)
            ],
            races=(*races.values(), *unfinished),
            blind=sorted(assembly.blind),
            careless=list(dict.fromkeys(self._careless_writers())),
            leftovers=self.leftovers.holders,
            midway=self.leftovers.midway,
            journals=assembly.journals,
            logs=[
                Log(history, first, *map(len, history))
                for history, first in zip(
                    map(self._history, assembly.semaphores), self._firsts, strict=True
                )
            ],
            origin=origin,
            spans=queues.spans() if queues else NO_SPANS,
            meetings=queues.meetings if queues else (),
            finishes=[
                Meeting(at, np.array([*came]), np.array([*came.values()]) - origin, went - origin)
                for at, came, went in assembly.host.finishes
            ],
            flows=[self._flow(wire) for wire in wires],
            copies=assembly.traffic.logs,
            visits=assembly.visits or {},
        )

    def _careless_writers(self) -> Iterator[str]:
        """Workers whose last output had undefined elements although their inputs had none."""
        assembly, machine = self.assembly, self.assembly.machine

        def is_spoilt(at: int | None) -> bool:
            if at is None or (full := machine.pools[at].full) is None:
                return False
            cells, count = assembly.cells[at], len(assembly.semaphores[full].posted)
            return bool(cells and count and cells[(count - 1) % len(cells)].unset is not None)

        for core in (actor for actor in machine.actors if isinstance(actor, Processor)):
            ports = zip(core.program.params, core.bindings, strict=True)
            if {param.role for param, binding in ports if is_spoilt(binding.pool)} == {"writer"}:
                yield core.node or core.name

    def _flow(self, wire: Wire) -> Flow:
        leaper = self.assembly.leaper
        ends = {self._numbers[id(tap.arrivals)]: leaper.positions(tap.ends) for tap in wire.taps}
        return Flow(leaper.positions(wire.positions), leaper.times(wire.times), ends)

    def _history(self, tokens: Tokens) -> History:
        return History(*map(self.assembly.leaper.times, (tokens.posted, tokens.asked)))

    def _latest(self) -> int:
        logs = (log for tokens in self.assembly.semaphores for log in (tokens.posted, tokens.asked))
        ends = self.assembly.scheduler.finished.values()
        return max((*(log[-1] for log in logs if log), *ends, 0))

    def _stuck(self, actor: int, semaphore: int) -> Stuck:
        return Stuck(semaphore, *stopped_at(self.assembly, actor))
