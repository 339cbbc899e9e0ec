"""Passes a token wherever work moves from one queue to another.

for i in tv.range(n):               tv.push(2, 1)
    with tv.queue(1): ...     →     for i in tv.range(n):
    with tv.queue(2): ...               with tv.queue(1): tv.pop(2, 1); ...; tv.push(1, 2)
                                        with tv.queue(2): tv.pop(1, 2); ...; tv.push(2, 1)
                                    tv.pop(2, 1)

A loop that ends on another queue than it begins on carries a token from trip to trip. If it runs no
trip, its last queue hears nothing of what came before. A bridge tells it, where that matters.
"""

import itertools
from collections.abc import Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from tileviz.compiler import LoopSchedule
from tileviz.compiler.nests import Typed
from tileviz.findings import NOWHERE, Source
from tileviz.ir import nodes as n
from tileviz.ir.walk import blocks, statements, with_blocks
from tileviz.targets.coproc.passes.threads import varying_loops

Pair = tuple[int, int]  # the sender and the receiver
# The queues that come after all work so far, and the tokens under way that would tell of it.
State = frozenset[int | tuple[int, int]]

_AT_REST: State = frozenset(n.QUEUES)


@dataclass
class _Unit:
    """A statement that queues work, and the tokens that go around it."""

    entry: int
    exit: int
    source: Source = NOWHERE
    carried: Pair | None = None  # the token that it takes at its start, and leaves at its end
    before: list[n.Stmt] = field(default_factory=list)
    after: list[n.Stmt] = field(default_factory=list)


def pass_tokens(typed: Typed, _: LoopSchedule) -> Typed:
    def attempt(bridges: Set[int]) -> tuple[n.Block, int]:
        linker = _Linker(varying_loops(typed), bridges)
        return linker.closed(typed.body)[0], next(linker.offers)

    body, offered = attempt(set())
    if not is_one_chain(body):
        bridges = set(range(offered))
        for bridge in range(offered):
            if is_one_chain(attempt(bridges - {bridge})[0]):
                bridges.remove(bridge)
        body = attempt(bridges)[0]
    return typed.with_body(body)


class _Linker:
    def __init__(self, varying: Set[int], bridges: Set[int]) -> None:
        self.varying, self.bridges, self.offers = varying, bridges, itertools.count()

    def closed(self, block: n.Block, hub: int | None = None) -> tuple[n.Block, list[_Unit]]:
        """Link a block so that no token outlives it. With a `hub`, it begins and ends there."""
        parts, units = self._chain(block)
        if units:
            start, end = hub or units[0].entry, hub or units[-1].exit
            opening, closing = _Unit(start, start), _Unit(end, end)
            self._link(opening, units[0])
            self._link(units[-1], closing)
            first, last = units[0].source, units[-1].source
            return (*_at(first, opening.after), *_joined(parts), *_at(last, closing.before)), units
        return block, units

    def _chain(self, block: n.Block) -> tuple[list[tuple[n.Stmt, _Unit | None]], list[_Unit]]:
        parts = [self._unit(statement) for statement in block]
        units = [unit for _, unit in parts if unit]
        for earlier, later in itertools.pairwise(units):
            self._link(earlier, later)
        return parts, units

    def _unit(self, statement: n.Stmt) -> tuple[n.Stmt, _Unit | None]:
        queues = (s.queue for s in statements((statement,)) if isinstance(s, n.Region))
        hub, source = next(queues, None), statement.source
        if hub is None:
            return statement, None
        if isinstance(statement, n.Region):
            return statement, _Unit(hub, hub, source)
        if isinstance(statement, n.For) and statement.threads:
            body, units = self.closed(statement.body)
            return replace(statement, body=body), _Unit(hub, units[-1].exit, source)
        if isinstance(statement, n.For) and statement.var not in self.varying:
            parts, units = self._chain(statement.body)
            carried = self._link(units[-1], units[0])
            loop = replace(statement, body=_joined(parts))
            return loop, _Unit(hub, units[-1].exit, source, carried)
        # Threads may take different paths through it, and must not take each other's tokens.
        arms = [self.closed(block, hub)[0] for block in blocks(statement)]
        return with_blocks(statement, arms), _Unit(hub, hub, source)

    def _link(self, earlier: _Unit, later: _Unit) -> Pair | None:
        """Add the tokens between two units, and return the one that passes between them."""
        passed = (earlier.exit, later.entry) if earlier.exit != later.entry else None
        if earlier.carried != passed:
            earlier.after += [n.Token("push", *passed)] if passed else []
            earlier.after += [n.Token("pop", *earlier.carried)] if earlier.carried else []
        if later.carried != passed:
            later.before += [n.Token("pop", *passed)] if passed else []
            if later.carried:
                if earlier.exit != later.exit and next(self.offers) in self.bridges:
                    bridge = earlier.exit, later.exit
                    later.before += [n.Token("push", *bridge), n.Token("pop", *bridge)]
                later.before.append(n.Token("push", *later.carried))
        return passed


def _joined(parts: list[tuple[n.Stmt, _Unit | None]]) -> n.Block:
    """Return the statements with their tokens, which go inside a region and around any other."""
    done: list[n.Stmt] = []
    for statement, unit in parts:
        if unit is None:
            done.append(statement)
            continue
        before, after = _at(unit.source, unit.before), _at(unit.source, unit.after)
        if isinstance(statement, n.Region):
            done.append(replace(statement, body=(*before, *statement.body, *after)))
        else:
            done += [*before, statement, *after]
    return tuple(done)


def _at(source: Source, tokens: list[n.Stmt]) -> n.Block:
    return tuple(replace(token, source=source) for token in tokens)


class _Unordered(Exception):
    pass


def is_one_chain(block: n.Block) -> bool:
    """Return whether tokens and syncs put all the queues' work in one order, along every path."""
    try:
        _through(block, {_AT_REST})
    except _Unordered:
        return False
    return True


def _through(block: n.Block, states: set[State], queue: int | None = None) -> set[State]:
    for statement in block:
        match statement:
            case n.Token():
                states = {_after_token(statement, state) for state in states}
            case n.Sync():
                states = {_AT_REST}
            case _ if queue:
                if any(queue not in state for state in states):
                    raise _Unordered
                states = {frozenset([queue])}
            case n.Region():
                states = _through(statement.body, states, statement.queue)
            case n.If():
                states = _through(statement.body, states) | _through(statement.otherwise, states)
            case n.For(threads=True):
                states = _through(statement.body, states)
            case n.For():
                fresh = states
                while fresh := _through(statement.body, fresh) - states:
                    states = states | fresh
    return states


def _after_token(token: n.Token, state: State) -> State:
    pair = token.sender, token.receiver
    if token.action == "push":
        return state | {pair} if token.sender in state else state - {pair}
    return state - {pair} | {token.receiver} if pair in state else state
