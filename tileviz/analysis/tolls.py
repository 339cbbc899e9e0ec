"""Each time that a barrier was passed: who came last, and what the others lost."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tileviz.analysis.activity import traced
from tileviz.analysis.barriers import Barrier, token_pairs
from tileviz.analysis.remembering import remembered
from tileviz.design import Worker
from tileviz.findings import plural
from tileviz.layout import Array
from tileviz.machine import HOST, Channel, Machine
from tileviz.sim import Run
from tileviz.sim.dependencies import Dependency
from tileviz.sim.trace import PHASES, Meeting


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
    meetings: Sequence[Sequence[Meeting]]  # for each barrier
    handoffs: Handoffs
    tolls: Sequence[Toll]


@remembered
def passings(run: Run, barriers: tuple[Barrier, ...]) -> Passings:
    meetings, handoffs = _meetings(run, barriers), _handoffs(run, barriers)
    return Passings(barriers, meetings, handoffs, _tolls(run, barriers, meetings, handoffs))


def latecomer(meeting: Meeting) -> Toll:
    """The toll of one meeting. If all came at once, nobody came last."""
    delays = meeting.arrived.max() - meeting.arrived
    last, *tied = meeting.actors[delays == 0].tolist()
    lost = int(delays.sum())
    return Toll(1, lost, last, len(tied)) if lost else Toll(1, 0, None, 0)


def late_words(machine: Machine, toll: Toll) -> str | None:
    others = f" and {plural(toll.tied, 'other')}" * bool(toll.tied)
    return None if toll.last is None else machine.actors[toll.last].name + others


def _in_host(barriers: Sequence[Barrier]) -> dict[int, int]:
    """The barrier that each of the host's statements belongs to."""
    return {p.position: at for at, b in enumerate(barriers) for p in b.places if p.worker is None}


def _meetings(run: Run, barriers: Sequence[Barrier]) -> list[list[Meeting]]:
    machine, trace = traced(run)
    found: list[list[Meeting]] = [[] for _ in barriers]
    spans, owner = trace.spans, _in_host(barriers)
    cached = np.flatnonzero(spans.phase == PHASES.index("cache"))
    alone = [
        Meeting(int(spans.statement[r]), spans.actor[[r]], spans.start[[r]], int(spans.end[r]))
        for r in cached
    ]
    for meeting in (*trace.meetings, *trace.finishes, *alone):
        if meeting.statement in owner:
            found[owner[meeting.statement]].append(meeting)
    waits = {barrier.name: at for at, barrier in enumerate(barriers) if barrier.kind == "wait"}
    for at, name in enumerate(machine.flags, len(machine.semaphores)):
        if name in waits:
            found[waits[name]] += _at_flag(run, at)
    return found


def _at_flag(run: Run, flag: int) -> list[Meeting]:
    """A worker that finds the flag already set meets nobody."""
    _, trace = traced(run)
    semaphore, posted, asked = trace.handovers
    rows = slice(*np.searchsorted(semaphore, [flag, flag + 1]))
    pair = np.array([trace.dependencies[flag].acquirer, HOST])
    times = np.stack([asked[rows], posted[rows]], axis=1)
    return [
        Meeting(-1, pair[:count], arrived[:count], int(arrived.max()))
        for arrived in times[times.max(axis=1) <= trace.end]
        for count in [1 + (arrived[1] > arrived[0])]
    ]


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
    spans, owner = trace.spans, _in_host(barriers)
    for pushes, pops in token_pairs(run):
        barrier = np.array([owner[at] for at in spans.statement[pushes].tolist()], np.int32)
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
    run: Run, barriers: Sequence[Barrier], meetings: list[list[Meeting]], handoffs: Handoffs
) -> list[Toll]:
    count = len(traced(run)[0].actors)
    barrier, giver, taker, given, wanted, is_room, _ = (c[handoffs.counts] for c in handoffs)
    first, size = barrier.astype(np.int64) * count, len(barriers) * count
    blame = np.bincount(first + giver, (given - wanted).clip(0), size).reshape(-1, count)
    # Where there are many takers, the one that took the most has the count.
    taken = np.bincount(first + taker, ~is_room, size).reshape(-1, count).max(axis=1)
    tolls = []
    for held, owed, took in zip(meetings, blame, taken, strict=True):
        caused = Counter[int | None](
            {int(actor): int(owed[actor]) for actor in np.flatnonzero(owed)}
        )
        each = list(map(latecomer, held))
        for toll in each:
            caused[toll.last] += toll.lost
        last = max(+caused, key=caused.__getitem__, default=None)
        tied = min((toll.tied for toll in each if toll.last == last), default=0)
        tolls.append(Toll(len(held) + int(took), caused.total(), last, tied))
    return tolls
