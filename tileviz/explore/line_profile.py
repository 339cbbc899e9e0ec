"""The cycles spent on each line of the user's source."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tileviz.analysis.cache import cached_per_run
from tileviz.analysis.critical_path import critical_path
from tileviz.compiler.cycles import CostModel, known_cycles
from tileviz.findings import Source
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.machine import HOST, Actor, Machine, Processor
from tileviz.sim import Engine, Probes, Run, complete, logged, traced
from tileviz.sim.work import unrolled
from tileviz.trace import BUSY, IDLE, STATE_OF_PHASE
from tileviz.trace.intervals import groups, overlap


class Line(NamedTuple):
    """The cycles of one line of source, summed over the actors of one kind that ran it."""

    source: Source
    who: str  # a worker on many cores, the body that some workers share, a queue or the host
    actors: int
    busy: int
    waiting: int  # for something that came; a wait for work that never comes is left out
    critical: int  # on the critical path


class Visits(NamedTuple):
    """One actor's time, by statement. A visit to a plain loop or to a region covers its body."""

    statement: Array  # positions in `processor.program`
    start: Array
    end: Array
    actor: int
    processor: Processor  # whose Program it is: the actor, or the host


@cached_per_run
def replayed(run: Run) -> Run:
    """Repeat a run without data, and log when each statement begins.

    A second run stands for any later run of a Device.
    """
    machine, log = logged(run)
    engine = Engine(machine, data=False, probes=Probes(visits=True))
    if log.origin:
        complete(engine.call(run.inputs))
    return Run.of(run.design, machine, complete(engine.call(run.inputs)))


def visits(run: Run) -> Iterator[Visits]:
    """Yield the visits of a `replayed` run. A core with no Program does parts of the host's."""
    (machine, trace), (_, log) = traced(run), logged(run)
    for actor, entries in log.visits.items():
        statement, start = np.array(entries, np.int64).reshape(-1, 2).T
        start = start - log.origin
        end = np.append(start[1:], log.finished.get(actor, log.end))[: len(start)]
        ran = (start < log.end) & ((start >= 0) | (end > 0))
        start, end = (times[ran].clip(0, log.end) for times in (start, end))
        yield Visits(statement[ran], start, end, actor, machine.processors[actor])
    done, spans = trace.instructions, trace.spans
    at_barrier = np.flatnonzero((spans.statement >= 0) & (STATE_OF_PHASE[spans.phase] != BUSY))
    who, statement, start, end = (
        np.append(getattr(done, column), getattr(spans, column)[at_barrier])
        for column in ("track", "statement", "start", "end")
    )
    for actor, rows in groups(who):
        if actor not in machine.processors:
            yield Visits(statement[rows], start[rows], end[rows], actor, machine.host)


def line_cycles(run: Run) -> list[Line]:
    """Return the cycles of each line, in the order of the source. It runs the design again."""
    critical_path(run)  # which refuses a run that is not ok
    again = replayed(run)
    machine, _ = traced(again)
    sums: dict[tuple[str, int, str], Array] = defaultdict(lambda: np.zeros(3))
    actors, shares = defaultdict(set), _Shares(machine)
    for visit, cycles in _timed(again):
        who = _kind(machine.actors[visit.actor])
        for position in np.flatnonzero(cycles.any(axis=1)).tolist():
            for source, share in shares.of(visit, position):
                key = source.file or "", source.line or 0, who
                sums[key] += share * cycles[position]
                actors[key].add(visit.actor)
    return [
        Line(
            Source(file or None, line or None),
            who,
            len(actors[file, line, who]),
            *map(round, cycles.tolist()),
        )
        for (file, line, who), cycles in sorted(sums.items())
    ]


def _kind(actor: Actor) -> str:
    if isinstance(actor, Processor) and actor.node and actor.instance is None:
        return actor.program.name
    return actor.node or actor.name


def _timed(run: Run) -> Iterator[tuple[Visits, Array]]:
    """Yield each actor's visits, with its busy, waiting and critical cycles by statement."""
    path, spans = critical_path(run), traced(run)[1].spans
    state, times = STATE_OF_PHASE[spans.phase], (spans.track, spans.start, spans.end)
    stretches = [
        _by_actor(*(each[state != BUSY] for each in times)),
        _by_actor(*(each[(state != BUSY) & (state != IDLE)] for each in times)),
        _by_actor(path.track, path.start, path.end),
    ]
    for visit in visits(run):
        still, waiting, critical = (
            overlap(*each.get(visit.actor, (np.zeros(0), np.zeros(0))), visit.start, visit.end)
            for each in stretches
        )
        columns = (visit.end - visit.start - still, waiting, critical)
        yield visit, np.stack([np.bincount(visit.statement, each) for each in columns], axis=1)


def _by_actor(actor: Array, start: Array, end: Array) -> dict[int, tuple[Array, Array]]:
    return {at: (np.sort(start[rows]), np.sort(end[rows])) for at, rows in groups(actor)}


class _Shares:
    """How the cycles of a visit divide among the statements that it covers."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._known: dict[tuple[str | None, bool, int], list[tuple[Source, float]]] = {}

    def of(self, visit: Visits, position: int) -> list[tuple[Source, float]]:
        key = visit.processor.node, visit.actor == HOST, position
        if key not in self._known:
            self._known[key] = self._divided(visit, position)
        return self._known[key]

    def _divided(self, visit: Visits, position: int) -> list[tuple[Source, float]]:
        core, chip = visit.processor, self.machine.chip
        known = known_cycles(core.program, core.types, chip, core.vectorize, self.machine.kernels)
        prices = CostModel(core.program, core.types, chip.costs, *known)
        steps = covered(visit, position)
        weights = [(step.source, times * prices.own_cycles(at)) for at, step, times in steps]
        total = sum(weight for _, weight in weights)
        shares = [(source, weight / total) for source, weight in weights if weight]
        return shares or [(weights[0][0], 1)]


def covered(visit: Visits, position: int) -> list[tuple[int, n.Stmt, int]]:
    """Return the statements that one visit stands for, with their positions and counts."""
    # Not from its Facts, which equal Programs share whatever their lines.
    statement = next(itertools.islice(statements(visit.processor.program.body), position, None))
    whole = list(unrolled((statement,), position))
    if visit.actor != HOST and visit.processor.tile is None:
        return whole
    is_entered = np.any((visit.statement > position) & (visit.statement < position + len(whole)))
    return whole[:1] if is_entered or isinstance(statement, n.If | n.Region) else whole
