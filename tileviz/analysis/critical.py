"""The critical path: the chain of work, each piece waiting for the last, that ends the run."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import part_of, traced
from tileviz.analysis.causes import (
    CAUSES,
    DDR,
    KERNEL,
    LAUNCH,
    STREAM,
    SYNC,
    Cause,
    Wakings,
    receptions,
    rows_of,
    wakings,
)
from tileviz.analysis.intervals import groups, overlap
from tileviz.analysis.remembering import remembered
from tileviz.analysis.traffic import bursts
from tileviz.layout import Array
from tileviz.machine import HOST, HostChannel, Machine, Processor
from tileviz.sim import NEVER, PHASES, Run, Trace

_PHASE_CAUSES = {"compute": KERNEL, "load": DDR, "store": DDR, "exchange": STREAM, "issue": LAUNCH}


class CriticalPath(NamedTuple):
    """One row for each step, in the order of time. A step begins where the one before it ends."""

    actor: Array
    start: Array
    end: Array
    semaphore: Array  # on which the actor was waiting for the step before; -1 for the first
    cycles: Array  # by step and by position in CAUSES

    @property
    def length(self) -> int:
        return int(self.cycles.sum())

    @property
    def by_cause(self) -> dict[Cause, int]:
        return dict(zip(CAUSES, self.cycles.sum(axis=0).tolist(), strict=True))

    def by_actor(self, machine: Machine) -> Array:
        """Cycles by actor and by position in CAUSES."""
        columns = [np.bincount(self.actor, each, len(machine.actors)) for each in self.cycles.T]
        return np.stack(columns, axis=1).astype(np.int64)

    def by_part(self, machine: Machine) -> dict[str, int]:
        """Cycles by worker, by fifo or else by actor, the most first."""
        parts: Counter[str] = Counter()
        for actor, cycles in zip(machine.actors, self.by_actor(machine).sum(axis=1), strict=True):
            parts[part_of(machine, actor) or actor.name] += int(cycles)
        return dict((+parts).most_common())

    def __repr__(self) -> str:
        causes = ", ".join(
            f"{cycles:,} {cause}" for cause, cycles in self.by_cause.items() if cycles
        )
        return f"<CriticalPath of {self.length:,} cycles in {len(self.actor):,} steps: {causes}>"


@remembered
def critical_path(run: Run) -> CriticalPath:
    """Goes back from the host's end, at each wait to whoever ended it. The run must be ok.

    Time in a queue for a shared bus belongs to the transfer that queued, not to those ahead of it.
    """
    finish = run.cycles
    machine, trace = traced(run)
    woken = wakings(machine, trace)
    # The host's end is asked about last, with all the moments at which something was given.
    before = _last_waking(woken, np.append(woken.giver, HOST), np.append(woken.given, finish))
    chain, row = [], before[-1]
    while row >= 0:
        chain.append(row)
        row = before[row]
    _, semaphore, _, resumed, giver, given, cause = (each[chain[::-1]] for each in woken)
    actor, start, end = np.append(giver, HOST), np.append(0, given), np.append(given, finish)
    resumed = np.append(0, resumed).clip(max=end)
    cycles = np.zeros((len(actor), len(CAUSES)), np.int64)
    cycles[np.arange(1, len(actor)), cause] = (resumed - start)[1:]
    for at, steps in groups(actor):
        first, last = resumed[steps], end[steps]
        rest = last - first
        for kind, starts, ends in _doings(machine, trace, at):
            cycles[steps, kind] += (part := overlap(starts, ends, first, last).clip(max=rest))
            rest -= part
        cycles[steps, _usual_cause(machine, at)] += rest
    return CriticalPath(actor, start, end, np.append(-1, semaphore), cycles)


def buffer_waits(run: Run) -> Array:
    """The steps of the path that begin because a buffer came free, or a token that says so."""
    machine, _ = traced(run)
    tokens = (at for queue in machine.command_queues.values() for at in queue.tokens.values())
    free = [at for at in tokens if machine.semaphores[at].wait == "blocked"]
    free += [pool.free for pool in machine.pools if pool.free is not None]
    return np.flatnonzero(np.isin(critical_path(run).semaphore, free))


def _last_waking(woken: Wakings, actors: Array, times: Array) -> list[int]:
    """For each actor and time, the row of the actor's last wait to have ended by then, or -1."""
    found, waits = np.full(len(actors), -1), dict(groups(woken.actor))
    for actor, asked in groups(actors):
        if actor in waits:
            rows = waits[actor][np.argsort(woken.end[waits[actor]], kind="stable")]
            ended = np.searchsorted(woken.end[rows], times[asked], "right")
            found[asked] = np.append(-1, rows)[ended]
    return list(found.tolist())


def _usual_cause(machine: Machine, at: int) -> int:
    """What an actor's busy time goes on, where `_doings` says nothing else."""
    actor = machine.actors[at]
    if at == HOST and not machine.command_queues:
        return SYNC if machine.design.is_one_program else LAUNCH
    if isinstance(actor, Processor):
        return LAUNCH if actor.paths else KERNEL
    return DDR if isinstance(actor, HostChannel) else STREAM


def _doings(machine: Machine, trace: Trace, at: int) -> Iterator[tuple[int, Array, Array]]:
    """Causes, each with the starts and the ends of the actor's time that went on it."""
    actor, spans = machine.actors[at], trace.spans
    if isinstance(actor, HostChannel):
        yield from _shim_doings(machine, trace, at, actor)
    if at == HOST and trace.meetings:
        meetings = [(each.arrived.max(), each.released) for each in trace.meetings]
        starts, ends = np.array(meetings, np.int64).T
        yield SYNC, starts, ends
    mine = np.flatnonzero(spans.actor == at)
    for phase, rows in groups(spans.phase[mine]):
        yield _PHASE_CAUSES.get(PHASES[phase], SYNC), spans.start[mine[rows]], spans.end[mine[rows]]


def _shim_doings(
    machine: Machine, trace: Trace, at: int, shim: HostChannel
) -> Iterator[tuple[int, Array, Array]]:
    _, posted, asked = trace.handovers
    costs = machine.chip.costs
    if shim.sends:
        _, starts, ends, _ = bursts(machine, trace, shim.stream)
        yield STREAM, starts, ends
        tasks = rows_of(trace, shim.tasks)
        begun = np.maximum(posted[tasks], asked[tasks]).clip(max=trace.end)
        yield LAUNCH, begun, begun + costs.read_start
        return
    for semaphore, rows, lengths in receptions(machine, trace, shim.stream):
        if trace.dependencies[semaphore].acquirer == at:
            begun = np.maximum(posted[rows], asked[rows]).clip(max=trace.end)
            yield STREAM, begun, begun + lengths
    done = np.array([job.done_at for job in trace.transfers if job.channel == at], np.int64)
    yield LAUNCH, done[done < NEVER] - costs.write_end, done[done < NEVER]
