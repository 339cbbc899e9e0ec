"""Each time that a barrier was passed: who came last, and what the others lost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import traced
from tileviz.analysis.barriers import Barrier, token_pairs
from tileviz.analysis.meetings import Meetings, meetings
from tileviz.analysis.remembering import remembered
from tileviz.design import Worker
from tileviz.findings import plural
from tileviz.layout import Array
from tileviz.machine import HOST, Channel, Machine
from tileviz.sim import Run
from tileviz.sim.dependencies import Dependency


class Handoffs(NamedTuple):
    """One row for each token that went from one actor to another."""

    barrier: Array  # a position in the barriers; -1 within a link
    giver: Array
    taker: Array
    given: Array
    wanted: Array
    is_room: Array  # it only hands an empty buffer back
    counts: Array  # towards its barrier's toll

    @property
    def taken(self) -> Array:
        return np.asarray(np.maximum(self.given, self.wanted))

    @property
    def is_telling(self) -> Array:
        """Worth an arrow. An empty buffer that goes back is, only if somebody waited for it."""
        return np.asarray(~self.is_room | (self.wanted < self.given))


class Toll(NamedTuple):
    """What one barrier cost in a whole run."""

    passes: int
    lost: int  # cycles, added up over all who waited
    last: int | None  # the actor that kept the others waiting longest
    tied: int  # others that came just as late, whenever it came last


class Passings(NamedTuple):
    """Barriers are passed in two ways: all meet, or one hands a token to another."""

    barriers: Sequence[Barrier]
    meetings: Meetings
    met_at: Array  # for each meeting, a position in the barriers
    handoffs: Handoffs
    tolls: Sequence[Toll]

    def toll_of(self, meeting: int) -> Toll:
        """If all came at once, nobody came last."""
        held = self.meetings
        lost, last, tied = (int(each[meeting]) for each in (held.lost, held.last, held.tied))
        return Toll(1, lost, last, tied) if lost else Toll(1, 0, None, 0)


@remembered
def passings(run: Run, barriers: tuple[Barrier, ...]) -> Passings:
    machine, _ = traced(run)
    held, handoffs = meetings(run), _handoffs(run, barriers)
    names = {barrier.name: at for at, barrier in enumerate(barriers)}
    # A worker that never waits at its barrier has a flag, and no meetings.
    flags = np.array([*(names.get(name, -1) for name in machine.flags), -1])
    met_at = np.where(held.flag < 0, _owners(barriers, held.statement), flags[held.flag])
    tolls = _tolls(len(barriers), len(machine.actors), held, met_at, handoffs)
    return Passings(barriers, held, met_at, handoffs, tolls)


def late_words(machine: Machine, toll: Toll) -> str | None:
    others = f" and {plural(toll.tied, 'other')}" * bool(toll.tied)
    return None if toll.last is None else machine.actors[toll.last].name + others


def _owners(barriers: Sequence[Barrier], statements: Array) -> Array:
    """The barrier that each of some of the host's statements belongs to."""
    owner = {p.position: at for at, b in enumerate(barriers) for p in b.places if p.worker is None}
    table = [owner.get(position, -1) for position in range(max(owner, default=0) + 1)]
    return np.asarray(np.array(table)[statements])


def _handoffs(run: Run, barriers: Sequence[Barrier]) -> Handoffs:
    machine, trace = traced(run)
    parts = {link.name: -1 for link in run.design.links}
    parts |= {each.name: at for at, each in enumerate(barriers) if each.kind == "handover"}
    about = np.zeros((5, len(trace.dependencies)), np.int32)
    is_drawn = np.zeros(len(trace.dependencies), bool)
    for at, each in enumerate(trace.dependencies):
        if each.node in parts and each.releaser is not None and each.acquirer is not None:
            counts = parts[each.node] >= 0 and _is_at_an_end(machine, each)
            ends = parts[each.node], each.releaser, each.acquirer
            about[:, at], is_drawn[at] = (*ends, each.wait == "blocked", counts), True
    semaphore, posted, asked = trace.handovers
    is_passed = (posted > 0) & (np.maximum(posted, asked) <= trace.end)
    rows = np.flatnonzero(is_drawn[semaphore] & is_passed)
    barrier, giver, taker, is_room, counts = about[:, semaphore[rows]]
    found = [Handoffs(barrier, giver, taker, posted[rows], asked[rows], is_room > 0, counts > 0)]
    spans = trace.spans
    for pushes, pops in token_pairs(run):
        barrier = _owners(barriers, spans.statement[pushes])
        sides = spans.actor[pushes], spans.actor[pops], spans.end[pushes], spans.start[pops]
        found.append(Handoffs(barrier, *sides, np.zeros(len(pops), bool), np.ones(len(pops), bool)))
    return Handoffs(*map(np.concatenate, zip(*found, strict=True)))


def _is_at_an_end(machine: Machine, lock: Dependency) -> bool:
    """An object passes several locks on its way through a fifo, and a delay shows at them all.
    Only the waits of its two ends count. The host's belong to its finishes."""
    if HOST in (lock.acquirer, lock.releaser) or lock.acquirer is None:
        return False
    taker = machine.actors[lock.acquirer]
    end = machine.design.by_name.get(taker.node or "")
    return not (isinstance(taker, Channel) and isinstance(end, Worker))


def _tolls(
    barriers: int, actors: int, held: Meetings, met_at: Array, handoffs: Handoffs
) -> list[Toll]:
    def table(barrier: Array, actor: Array, amounts: Array) -> Array:
        cells = np.bincount(barrier.astype(np.int64) * actors + actor, amounts, barriers * actors)
        return cells.reshape(barriers, actors).astype(np.int64)

    barrier, giver, taker, given, wanted, is_room, _ = (c[handoffs.counts] for c in handoffs)
    caused = table(barrier, giver, (given - wanted).clip(0)) + table(met_at, held.last, held.lost)
    # Where there are many takers, the one that took the most has the count.
    passes = table(barrier, taker, ~is_room).max(axis=1) + np.bincount(met_at, minlength=barriers)
    last, tied = caused.argmax(axis=1), np.full(barriers, actors)
    was_last = (held.last == last[met_at]) & (held.lost > 0)
    np.minimum.at(tied, met_at[was_last], held.tied[was_last])
    columns = (each.tolist() for each in (passes, caused.sum(axis=1), last, tied % actors))
    return [
        Toll(count, lost, late if lost else None, ties)
        for count, lost, late, ties in zip(*columns, strict=True)
    ]
