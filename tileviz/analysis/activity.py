"""What each actor was doing: busy, starved of input, blocked on output, or idle."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from tileviz.findings import DesignError, errors
from tileviz.layout import Array
from tileviz.machine import Machine
from tileviz.sim import Run, Trace

State = Literal["busy", "starved", "blocked", "idle"]
STATES: tuple[State, ...] = get_args(State)
BUSY, STARVED, BLOCKED, IDLE = range(len(STATES))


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


def over_time(run: Run, bins: int, start: float = 0, end: float | None = None) -> Array:
    """The share of each of `bins` equal stretches that each actor spent in each state.

    The result has axes (actor, state, bin).
    """
    machine, trace = traced(run)
    width = ((trace.end if end is None else end) - start) / bins or 1
    actor, state, first, last = pauses(run)
    lane = (actor.astype(np.int64) * len(STATES) + state) * (bins + 2)
    # A pause is a step up at its start and a step down at its end, each spread over two bins.
    steps = np.zeros(len(machine.actors) * len(STATES) * (bins + 2))
    for times, sign in ((first, 1), (last, -1)):
        part, whole = np.modf(np.clip((times - start) / width, 0, bins))
        at = lane + whole.astype(np.int64)
        steps += sign * np.bincount(at, 1 - part, steps.size)
        steps += sign * np.bincount(at + 1, part, steps.size)
    shares = steps.reshape(len(machine.actors), len(STATES), -1).cumsum(axis=2)[:, :, :bins]
    shares[:, BUSY] = 1 - shares.sum(axis=1)
    return np.asarray(shares.clip(0, 1))
