"""What each actor was doing: busy, starved of input, blocked on output, or idle."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.analysis.intervals import Intervals
from tileviz.findings import DesignError, errors
from tileviz.layout import Array
from tileviz.machine import Actor, Channel, Machine
from tileviz.sim import PHASES, Run, Trace

State = Literal["busy", "starved", "blocked", "idle"]
STATES: tuple[State, ...] = get_args(State)
BUSY, IDLE = STATES.index("busy"), STATES.index("idle")


class Pauses(NamedTuple):
    """One row for each stretch in which an actor was not busy. An actor's rows never overlap."""

    actor: Array
    state: Array  # a position in STATES
    start: Array
    end: Array


def traced(run: Run) -> tuple[Machine, Trace]:
    """Raises for a design that was refused before it ran. A run that hung has a trace."""
    if run.machine is None or run.trace is None:
        raise DesignError(*errors(run.findings))
    return run.machine, run.trace


def part_of(machine: Machine, actor: Actor) -> str | None:
    """The fifo that a DMA channel moves, or the worker that a core runs."""
    return machine.streams[actor.stream].fifo if isinstance(actor, Channel) else actor.node


def pauses(run: Run) -> Pauses:
    """In a run that ends well, a wait that is never answered is idleness: the work is done."""
    _, trace = traced(run)
    waits = trace.waits
    meaning = np.array([STATES.index(each.wait) for each in trace.dependencies], np.int8)
    state = meaning[waits.semaphore]
    if run.ok:
        state[~waits.answered] = IDLE
    done = {actor: time for actor, time in trace.finished.items() if time < trace.end}
    tails = (list(done), [IDLE] * len(done), list(done.values()), [trace.end] * len(done))
    columns = zip((waits.actor, state, waits.start, waits.end), tails, strict=True)
    return Pauses(*(np.append(column, np.array(tail, column.dtype)) for column, tail in columns))


def breakdown(run: Run) -> Array:
    """Cycles by actor and state. Each row adds up to the run's length."""
    machine, trace = traced(run)
    actor, state, start, end = pauses(run)
    cycles = np.zeros((len(machine.actors), len(STATES)), np.int64)
    np.add.at(cycles, (actor, state), end - start)
    cycles[:, BUSY] = trace.end - cycles.sum(axis=1)
    return cycles


def computing(run: Run) -> Array:
    """For each actor, its cycles in the phase "compute", or if it has no phases its busy ones."""
    cycles, spans = breakdown(run)[:, BUSY], traced(run)[1].spans
    lengths = (spans.end - spans.start) * (spans.phase == PHASES.index("compute"))
    cycles[spans.actor] = np.bincount(spans.actor, lengths, len(cycles))[spans.actor]
    return cycles


def occupied(run: Run, start: int, end: int) -> Array:
    """The share of a stretch in which each actor was busy, or waiting for its own copies."""
    machine, trace = traced(run)
    waits, resting = trace.waits, np.zeros(len(machine.actors))
    for_others = np.array([each.releaser is not None for each in trace.dependencies], bool)
    waiting = Intervals(waits.actor, waits.start, waits.end, for_others[waits.semaphore])
    resting[list(trace.finished)] = end - np.clip(list(trace.finished.values()), start, end)
    return 1 - (resting + waiting.totals(len(resting), start, end)) / (end - start)


def over_time(
    run: Run,
    bins: int,
    start: float = 0,
    end: float | None = None,
    sets: Sequence[Sequence[int]] | None = None,
) -> Array:
    """The share of each of `bins` equal stretches that each actor spent in each state.

    The result has axes (actor, state, bin). With `sets` of actors, it has the mean of each set.
    """
    machine, trace = traced(run)
    actor, state, first, last = pauses(run)
    sets = [(at,) for at in range(len(machine.actors))] if sets is None else sets
    lane, weight = np.zeros(len(machine.actors), np.int64), np.zeros(len(machine.actors))
    for at, members in enumerate(map(list, sets)):
        lane[members], weight[members] = at * len(STATES), 1 / len(members)
    paused = Intervals(lane[actor] + state, first, last, weight[actor])
    shares = paused.binned(len(sets) * len(STATES), bins, start, trace.end if end is None else end)
    shares = shares.reshape(-1, len(STATES), bins)
    shares[:, BUSY if trace.end else IDLE] = 1 - shares.sum(axis=1)
    return np.asarray(shares.clip(0, 1))
