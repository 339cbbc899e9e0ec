"""When each tile computes, waits and exchanges. No value has a say in that."""

import numpy as np

from tileviz.layout import Array
from tileviz.machine import HOST
from tileviz.machine.supersteps import SYNC, ComputeSet, Supersteps
from tileviz.sim.dependencies import Dependency
from tileviz.sim.trace import NO_SPANS, PHASES, History, Log, Meeting, Phase, Spans, Trace


def trace_of(steps: Supersteps) -> Trace:
    tiles = steps.tiles
    actors, clocks = np.arange(1, len(tiles) + 1), np.zeros(len(tiles), np.int64)
    spans: list[Array] = [np.array(NO_SPANS)]
    meetings: list[Meeting] = []
    undelivered: list[ComputeSet] = []

    def spend(phase: Phase, statement: int, cycles: Array) -> None:
        at = np.flatnonzero(cycles := cycles[tiles])
        row = (actors[at], PHASES.index(phase), statement, clocks[at], clocks[at] + cycles[at])
        spans.append(np.array(np.broadcast_arrays(*row)))
        clocks[at] += cycles[at]

    def deliver() -> None:
        for each in undelivered:
            spend("exchange", each.statement, each.delivery.cycles)
        undelivered.clear()

    for each in steps.course:
        if isinstance(each, int):
            released = int(clocks.max()) + steps.sync_cycles
            meetings.append(Meeting(each, actors, clocks.copy(), released))
            clocks[:] = released
            deliver()
        else:
            deliver()
            spend("exchange", each.statement, each.fetch.cycles)
            spend("compute", each.statement, each.cycles)
            undelivered.append(each)
    deliver()
    end = int(clocks.max())
    return Trace(
        end=end,
        dependencies=[
            Dependency(SYNC, "starved", *pair)
            for actor in actors.tolist()
            for pair in ((HOST, actor), (actor, HOST))
        ],
        finished={HOST: end} | dict(zip(actors.tolist(), clocks.tolist(), strict=True)),
        stuck={},
        transfers=(),
        sent=(),
        races=(),
        blind=(),
        careless=(),
        leftovers=(),
        midway=(),
        journals={},
        logs=_logs(meetings, len(tiles)),
        origin=0,
        spans=Spans(*np.concatenate(spans, axis=1)),
        meetings=meetings,
    )


def _logs(meetings: list[Meeting], tiles: int) -> list[Log]:
    """The host stands for the sync: it waits for each tile in turn, and then releases all."""
    count, released = len(meetings), [meeting.released for meeting in meetings]
    arrived = np.array([meeting.arrived for meeting in meetings], np.int64).reshape(count, tiles).T
    awaited = np.maximum.accumulate(np.vstack([[0, *released][:count], arrived[:-1]]), axis=0)
    return [
        Log(history, 0, count, count)
        for arrivals, asks in zip(arrived.tolist(), awaited.astype(int).tolist(), strict=True)
        for history in (History(arrivals, asks), History(released, arrivals))
    ]
