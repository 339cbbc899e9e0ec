"""A design's barriers: the statements at which one actor waits for others."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from tileviz.analysis.remembering import remembered
from tileviz.design import Design, Worker
from tileviz.design.sequence import host_sequence
from tileviz.findings import Source
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.printing import printed_lines
from tileviz.ir.walk import statements
from tileviz.layout import Array
from tileviz.sim import Run
from tileviz.sim.trace import NO_SPANS, PHASES

BarrierKind = Literal[
    "sync", "read barrier", "write barrier", "token", "finish", "wait", "handover"
]


class Place(NamedTuple):
    worker: str | None  # None is the host
    position: int  # of a statement, in its Program


class Barrier(NamedTuple):
    """A token is a push with every pop that takes from it. A handover is a fifo's locks."""

    name: str
    kind: BarrierKind
    places: tuple[Place, ...]
    source: Source
    detail: str = ""  # a token's queues, or a cache barrier's buffer

    @property
    def node(self) -> str | None:
        """The part of the design that it is, if it is one."""
        return self.name if self.kind in ("wait", "handover") else None

    def __repr__(self) -> str:
        return f"<Barrier {self.name!r}{f' at {self.source}' * bool(self.source.file)}>"


@remembered
def barriers_of(run: Run) -> tuple[Barrier, ...]:
    """Those in the host's Program in their order, then the workers' waits, then the fifos."""
    design, found = run.design, []
    written, counts = list(statements(program_of(design, None).body)), Counter[str]()
    chains = _token_chains(run, written)
    # Where the workers copy for themselves, the host has no part to play.
    written = [] if run.machine and run.machine.banking else written
    for position, statement in enumerate(written):
        positions = chains.get(position, (position,))
        if (kind := _kind_of(statement)) and position == positions[0]:
            counts[kind] += 1
            name = fresh_name(f"{kind} {counts[kind]}", design.by_name)
            places = tuple(Place(None, at) for at in positions)
            found.append(Barrier(name, kind, places, statement.source, _detail(statement)))
    uses: dict[str, dict[Place, Source]] = {}
    for node, place, source in (use for w in design.workers for use in _uses(design, w)):
        uses.setdefault(node, {})[place] = source
    for name in (each.name for each in design.barriers if each.name in uses):
        found.append(Barrier(name, "wait", tuple(uses[name]), next(iter(uses[name].values()))))
    for fifo in design.fifos:
        found.append(Barrier(fifo.name, "handover", tuple(uses.get(fifo.name, ())), fifo.source))
    return tuple(found)


def program_of(design: Design, worker: str | None) -> Program:
    owner = design.by_name.get(worker or "")
    return owner.program if isinstance(owner, Worker) else host_sequence(design).program


def numbered_lines(program: Program) -> tuple[list[str], list[int]]:
    """A Program in print, and the line of each of its statements."""
    printed = printed_lines(program)
    is_statement = (s is not None and not text.endswith("tv.otherwise():") for text, s in printed)
    return [text for text, _ in printed], list(itertools.compress(itertools.count(), is_statement))


def token_pairs(run: Run) -> Iterator[tuple[Array, Array]]:
    """For each two queues, the spans of the pushes and of the pops that took them, in step."""
    spans = run.trace.spans if run.trace else NO_SPANS
    ways: dict[tuple[int, int], list[int]] = {}
    for position, step in enumerate(statements(program_of(run.design, None).body)):
        if isinstance(step, n.Token):
            ways.setdefault((step.sender, step.receiver), []).append(position)
    for positions in ways.values():
        rows = np.flatnonzero(np.isin(spans.statement, positions))
        pushes, pops = (rows[spans.phase[rows] == PHASES.index(p)] for p in ("push", "pop"))
        yield pushes[: len(pops)], pops[: len(pushes)]


def _token_chains(run: Run, written: list[n.Stmt]) -> dict[int, tuple[int, ...]]:
    """For each push or pop, all those that go if it goes, so that no token is left over.

    In a loop that is four: the prologue's push feeds the loop's pop, as the loop's push does, and
    that one also feeds the epilogue's.
    """
    chains: dict[int, tuple[int, ...]] = {
        at: (at,) for at, step in enumerate(written) if isinstance(step, n.Token)
    }
    made = (run.trace.spans if run.trace else NO_SPANS).statement
    for pushes, pops in token_pairs(run):
        for push, pop in set(zip(made[pushes].tolist(), made[pops].tolist(), strict=True)):
            joined = tuple(sorted({*chains[push], *chains[pop]}))
            chains.update(dict.fromkeys(joined, joined))
    return chains


def _kind_of(statement: n.Stmt) -> BarrierKind | None:
    match statement:
        case n.Sync():
            return "sync"
        case n.CacheBarrier():
            return "read barrier" if statement.kind == "read" else "write barrier"
        case n.Token():
            return "token"
        case n.Finish(wait=True):
            return "finish"
    return None


def _detail(statement: n.Stmt) -> str:
    if isinstance(statement, n.Token):
        return f"{statement.sender}→{statement.receiver}"
    return statement.buffer if isinstance(statement, n.CacheBarrier) else ""


def _uses(design: Design, worker: Worker) -> Iterator[tuple[str, Place, Source]]:
    """The barrier or fifo of each of a worker's waits, acquires and releases."""
    bound = design.bound(worker)
    for position, statement in enumerate(statements(worker.program.body)):
        match statement:
            case n.Signal(name, "wait") | n.Acquire(name) | n.Release(name) if part := bound[name]:
                yield part.name, Place(worker.name, position), statement.source
