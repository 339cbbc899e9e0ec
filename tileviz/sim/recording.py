"""Cuts one run's EventLog out of the logs that a chip keeps for its whole life."""

from collections.abc import Iterator
from itertools import chain, repeat

from tileviz.findings import NOWHERE
from tileviz.ir.walk import statements
from tileviz.machine import HOST
from tileviz.sim.log import Blocked, EventLog, HostTransfer, StreamLog, TokenLog
from tileviz.sim.scheduler import Tokens
from tileviz.sim.stale_state import StaleState
from tileviz.sim.state import SimState
from tileviz.trace import NEVER


class Recording:
    """Marks where a chip's logs stand at the start of a run."""

    def __init__(self, state: SimState, stale: StaleState) -> None:
        self.state, self.stale = state, stale
        self.origin = self._latest()
        times = state.fast_forward.times
        self._given = [len(times(tokens.posted)) for tokens in state.semaphores]
        self._wanted = [len(times(tokens.asked)) for tokens in state.semaphores]
        self._sent = list(map(state.fast_forward.sent, state.streams))

    def log(self, *, faulted: bool) -> EventLog:
        state, origin, finished = self.state, self.origin, self.state.scheduler.finished
        dependencies = list(state.dependencies)
        for at, earlier in enumerate(map(min, self._given, self._wanted)):
            if earlier:
                dependencies[at] = dependencies[at]._replace(earlier=earlier)
        given = chain(self._given, repeat(0))  # starting a run adds semaphores
        unfinished = state.queues.unfinished() if HOST in finished else ()
        pools = zip(state.machine.pools, state.cells, strict=True)
        return EventLog(
            end=finished.get(HOST, self._latest()) - origin,
            origin=origin,
            finished={actor: max(time - origin, 0) for actor, time in finished.items()},
            blocked={} if faulted else dict(self._blocked()),
            dependencies=dependencies,
            tokens=list(map(self._token_log, state.semaphores, given)),
            streams=list(self._stream_logs()),
            copies=state.copies.logs,
            transfers=list(self._transfers()),
            launched=[time - origin for time in state.host.launched],
            barriers=state.scheduler.barriers,
            instructions=[*state.queues.instructions(), *state.lockstep.instructions],
            races=(*(state.races.races.values() if state.races else ()), *unfinished),
            undefined_branches=[
                *state.undefined_branches,
                *(
                    (actor, core.statement(position).source)
                    for actor, core in sorted(state.cores.items())
                    for position in sorted(core.undefined_branches)
                ),
            ],
            undefined_sources=list(dict.fromkeys(self._undefined_sources())),
            stale=self.stale.holders,
            mid_loop=self.stale.mid_loop,
            buffers={
                pool.node: cells[0].data
                for pool, cells in pools
                if cells and pool.is_distributed and pool.node not in state.tensors
            },
            journals=state.journals,
            visits=state.visits,
        )

    def _transfers(self) -> Iterator[HostTransfer]:
        queued = self.state.host.transfers
        written = list(statements(self.state.machine.host.program.body)) if queued else []
        for each in queued:
            yield HostTransfer(
                each.actor,
                each.tensor.name,
                each.pattern,
                each.nbytes,
                each.statement,
                written[each.statement].source,
                NEVER if each.done_at is None else each.done_at - self.origin,
                each.awaited_after,
                each.forgotten_after,
                each.bus_cycles,
            )

    def _blocked(self) -> Iterator[tuple[int, Blocked]]:
        for actor, dependency in self.state.waiting().items():
            core = self.state.cores.get(actor)
            if core and core.saved:
                position = core.saved[0]
                waits = (lock.wait_of(actor) for lock in self.state.locks)
                source, lock = core.statement(position).source, next(filter(None, waits), None)
                yield actor, Blocked(dependency, position, source, lock)
            else:
                yield actor, Blocked(dependency, None, NOWHERE)

    def _undefined_sources(self) -> Iterator[str]:
        """Yield workers whose last output had undefined elements, though their inputs had none."""
        state = self.state

        def is_spoilt(at: int | None) -> bool:
            if at is None or (full := state.machine.pools[at].full) is None:
                return False
            cells, count = state.cells[at], len(state.semaphores[full].posted)
            return bool(cells and count and cells[(count - 1) % len(cells)].undefined is not None)

        for core in state.machine.processors.values():
            ports = zip(core.program.params, core.bindings, strict=True)
            if {param.role for param, binding in ports if is_spoilt(binding.pool)} == {"writer"}:
                yield core.node or core.name

    def _stream_logs(self) -> Iterator[StreamLog]:
        state, skipped = self.state, self.state.fast_forward
        numbers = {id(tokens): at for at, tokens in enumerate(state.semaphores)}
        for stream, before in zip(state.streams, self._sent, strict=True):
            ends = {numbers[id(r.arrivals)]: skipped.positions(r.ends) for r in stream.receivers}
            positions, times = skipped.positions(stream.positions), skipped.times(stream.times)
            yield StreamLog(positions, times, ends, skipped.sent(stream) - before)

    def _token_log(self, tokens: Tokens, given_before: int) -> TokenLog:
        times = self.state.fast_forward.times
        posted, asked = times(tokens.posted), times(tokens.asked)
        return TokenLog(posted, asked, tokens.givers, len(posted), len(asked), given_before)

    def _latest(self) -> int:
        logs = (log for tokens in self.state.semaphores for log in (tokens.posted, tokens.asked))
        return max((*(log[-1] for log in logs if log), *self.state.scheduler.finished.values(), 0))
