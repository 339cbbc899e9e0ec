"""Each actor's time, cut into stretches of one phase of work or one kind of waiting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import IDLE, STATES, pauses, traced
from tileviz.analysis.barriers import numbered_lines
from tileviz.analysis.meetings import Meetings, meetings
from tileviz.analysis.remembering import remembered
from tileviz.design import Worker
from tileviz.findings import refusal
from tileviz.layout import Array
from tileviz.machine import HOST, Actor, HostChannel, Machine, Processor, TileChannel
from tileviz.sim import Run
from tileviz.sim.trace import PHASES

WAITS = ("barrier", *STATES[1:])
KINDS: tuple[str, ...] = (*PHASES, *WAITS)
_BARRIER = KINDS.index("barrier")
_PHASE_OF_ROLE = {"reader": "load", "compute": "compute", "writer": "store"}


class Stretches(NamedTuple):
    """By actor and then in order. Each actor's rows cover the run, with no gap or overlap."""

    actor: Array
    kind: Array  # a position in KINDS
    start: Array
    end: Array
    semaphore: Array  # what a wait was for, or -1
    statement: Array  # the position in the host's Program, where the trace tells; or -1


@remembered
def stretches(run: Run) -> Stretches:
    """A reader or writer whose copies are under way is loading or storing, not waiting."""
    machine, trace = traced(run)
    count, spans, paused = len(machine.actors), trace.spans, pauses(run)
    axis = _Axis(count, trace.end)
    layers = [
        axis.intervals(spans.actor, spans.start, spans.end),
        axis.intervals(paused.actor, paused.start, paused.end),
        axis.intervals(*_attendances(meetings(run))),
    ]
    actor, start, end, (span, pause, meeting) = axis.cut(layers)

    usual = np.array([KINDS.index(_usual_phase(machine, a)) for a in machine.actors], np.int8)
    kind = np.where(span < 0, usual[actor], _at(spans.phase, span))
    # The pauses begin with the trace's waits. The rest are those of actors that have ended.
    wait = np.where(pause < trace.waits.start.size, pause, -1)
    semaphore, state = _at(trace.waits.semaphore, wait), _at(paused.state, pause)
    is_copy = [each.releaser is None and bool(machine.banking) for each in trace.dependencies]
    waits = (pause >= 0) & ~_at(np.array(is_copy, bool), semaphore, False)
    kind = np.where(waits, _BARRIER + state, kind).astype(np.int8)
    if not run.ok:  # a wait for a flag that never came
        is_flag = np.array([each.node in machine.flags for each in trace.dependencies], bool)
        kind[_at(is_flag, semaphore, False)] = _BARRIER
    # A DMA that has come to a finish is free to go on with its next transfer.
    is_held = waits | np.array([isinstance(each, Processor) for each in machine.actors])[actor]
    kind[(meeting >= 0) & (span < 0) & is_held] = _BARRIER
    semaphore[kind == _BARRIER + IDLE] = -1
    return Stretches(actor, kind, start, end, semaphore, _at(spans.statement, span))


def subjects(run: Run, some: Stretches) -> tuple[list[str], Array]:
    """Texts, and the place among them of what each stretch is about: the code that it runs, or
    else what it waits for. The first text is empty."""
    first_code = len(traced(run)[1].dependencies)
    about = np.where(some.statement < 0, some.semaphore, first_code + some.statement)
    return _texts(run), about + 1


@remembered
def _texts(run: Run) -> list[str]:
    machine, trace = traced(run)
    lines, places = numbered_lines(machine.host.program) if trace.spans.actor.size else ([], [])
    return ["", *(each.node for each in trace.dependencies), *(lines[at].strip() for at in places)]


def _usual_phase(machine: Machine, actor: Actor) -> str:
    """What an actor's busy time is, where the trace does not say."""
    if isinstance(actor, HostChannel):
        return "load" if actor.sends else "store"
    if isinstance(actor, TileChannel):
        return "exchange"
    if isinstance(worker := machine.design.by_name.get(actor.node or ""), Worker):
        return _PHASE_OF_ROLE[worker.role]
    return "compute" if machine.design.is_one_program else "issue"


def _attendances(held: Meetings) -> tuple[Array, ...]:
    """Who stood at a barrier, from when to when. A host that does not come to a sync is the sync
    itself, and has stood there since the last."""
    has_host = np.logical_or.reduceat(held.actor == HOST, held.first)
    ends = held.released[~has_host & (held.flag < 0)]
    hosts = np.full(len(ends), HOST), np.append(0, ends)[:-1], ends
    comers = held.actor, held.arrived, held.released.repeat(held.size)
    # The host that sets a flag goes straight on.
    stays = ((held.flag < 0).repeat(held.size)) | (held.actor != HOST)
    return tuple(np.append(each[stays], host) for each, host in zip(comers, hosts, strict=True))


def _at(column: Array, rows: Array, missing: int = -1) -> Array:
    """`column[rows]`, where row -1 is `missing`."""
    return np.asarray(np.append(column, np.array(missing, column.dtype))[rows])


class _Intervals(NamedTuple):
    first: Array  # places on the axis, in order
    last: Array
    row: Array  # where each came from


class _Axis(NamedTuple):
    """The actors' lives laid end to end, so that one sort and one search serve them all."""

    actors: int
    length: int

    def intervals(self, actor: Array, start: Array, end: Array) -> _Intervals:
        if self.actors * self.length >= 2**63:
            raise refusal(f"A run of {self.length:,} cycles is too long to draw.", "limit")
        origin = actor.astype(np.int64) * self.length
        first, last = (origin + t.astype(np.int64).clip(0, self.length) for t in (start, end))
        rows = np.flatnonzero(first < last)
        rows = rows[np.argsort(first[rows], kind="stable")]
        return _Intervals(first[rows], last[rows], rows)

    def cut(self, layers: Sequence[_Intervals]) -> tuple[Array, Array, Array, list[Array]]:
        """Actor, start and end of each piece, and the row of each layer that covers it, or -1."""
        lives = np.arange(self.actors + 1) * self.length
        edges = np.concatenate([lives, *(edge for layer in layers for edge in layer[:2])])
        edges.sort(kind="stable")
        edges = edges[np.diff(edges, prepend=-1) > 0]
        places = edges[:-1]
        covers = []
        for first, last, row in layers:
            latest = np.searchsorted(first, places, "right") - 1
            covers.append(np.where(places < _at(last, latest), _at(row, latest), -1))
        actor, start = np.divmod(places, max(self.length, 1))
        return actor, start, start + np.diff(edges), covers
