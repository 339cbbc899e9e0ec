"""Virtual threads: `align` gives them one loop to share, and `interleave` lets them take turns.

Where each thread has its own bounds, they are aligned first:

for i in tv.range(t, 7, 2):     →     for i in tv.range(4):
    with tv.queue(1): load(i)             with tv.queue(1):
                                              with tv.when(t + i * 2 < 7): load(t + i * 2)

The guard goes inside the queues' blocks, so a thread that has no work left still passes its tokens.
Interleaving then queues one thread's load while another computes:

for t in tv.threads(2):             for i in tv.range(n):
    for i in tv.range(n):     →         load(0, i); load(1, i)
        load(t, i)                      compute(0, i); compute(1, i)
        compute(t, i)

Tokens are repeated with the rest, in the same order, so each thread pops what it pushed.
"""

import math
from typing import Any

from msgspec.structs import replace

from tileviz.compiler import LoopSchedule
from tileviz.compiler.nests import Typed, apply, extent, index_definitions, substituted
from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.interpreter import value_of
from tileviz.ir.tracer.recorder import MAX_STATEMENTS
from tileviz.ir.types import INDEX
from tileviz.ir.walk import (
    map_blocks,
    map_operands,
    refs,
    rewrite,
    size_of,
    statements,
    substitute,
    variables,
)

Values = dict[int, n.Expr]  # one thread's index, and its own names for the variables


def can_align(typed: Typed, _: LoopSchedule) -> bool:
    return _with_one_shared(typed) is not None


def align(typed: Typed, _: LoopSchedule) -> Typed:
    """Share one loop at a time, outermost first, as each changes the bounds inside it."""
    while (aligned := _with_one_shared(typed)) is not None:
        typed = aligned
    return typed


def _with_one_shared(typed: Typed) -> Typed | None:
    threads = {loop.var for loop in thread_loops(typed.body)}
    for loop in statements(typed.body) if threads else ():
        if isinstance(loop, n.For) and (shared := _shared(loop, threads, typed)):
            return typed.with_body(_replaced(typed.body, loop, shared))
    return None


def _replaced(block: n.Block, old: n.Stmt, new: n.Stmt) -> n.Block:
    return rewrite(block, lambda statement: [new if statement is old else statement])


def _shared(loop: n.For, threads: set[int], typed: Typed) -> n.For | None:
    facts = typed.facts
    if not (variables(loop) and queues_work(loop)) or facts.reads_memory(loop):
        return None
    definitions = index_definitions(typed)
    start, stop = (substitute(bound, definitions) for bound in (loop.start, loop.stop))
    first = linear(start, facts.scope)
    span = linear(stop, facts.scope).plus(first, -1)
    is_own = not threads.isdisjoint({*variables(start), *variables(stop)})
    if not is_own or not threads.issuperset(variables(expression(span))):
        return None
    index = expression(first.plus(Linear(0, {n.Var(loop.var): loop.step})))
    body = substituted(loop.body, {loop.var: index})
    if span.terms:
        if any(map(_loads_on_host, body)):
            return None
        body = _guarded(body, apply("less" if loop.step > 0 else "greater", index, stop))
    trips = max(math.ceil(end / loop.step) for end in facts.interval(expression(span)))
    return replace(loop, start=n.Const(0), stop=n.Const(max(trips, 0)), step=1, body=body)


def _loads_on_host(statement: n.Stmt) -> bool:
    """Return whether a statement loads a variable, which a guard would put out of scope."""
    if isinstance(statement, n.For):
        return any(map(_loads_on_host, statement.body))
    return isinstance(statement, n.Let) and bool(refs(statement))


def _guarded(block: n.Block, condition: n.Expr) -> n.Block:
    def within(part: n.Stmt) -> n.Stmt:
        if isinstance(part, n.Region):
            return replace(part, body=(n.If(condition, part.body, (), source=part.source),))
        if isinstance(part, n.For) and queues_work(part) and not refs(part):
            return replace(part, body=_guarded(part.body, condition))
        return part if isinstance(part, n.Let) else n.If(condition, (part,), (), source=part.source)

    return tuple(map(within, block))


def thread_loops(block: n.Block) -> list[n.For]:
    return [s for s in statements(block) if isinstance(s, n.For) and s.threads]


def varying_loops(typed: Typed) -> set[int]:
    """Return the variables that may differ from thread to thread."""
    return set[int]().union(*map(_private_variables, thread_loops(typed.body)))


def _private_variables(threads: n.For) -> set[int]:
    private = {threads.var}
    for s in statements(threads.body):
        if isinstance(s, n.Let | n.For) and (refs(s) or private.intersection(variables(s))):
            private.add(s.var)
    return private


def interleave(typed: Typed, _: LoopSchedule) -> Typed:
    """Expand each loop of threads, the inner ones first, so that the outer ones repeat them."""
    while loops := thread_loops(typed.body):
        loop = loops[-1]
        if size_of(typed.body) + size_of(loop.body) * extent(loop) > MAX_STATEMENTS:
            message = f"These threads make over {MAX_STATEMENTS:,} statements. Use fewer."
            raise DesignError(error("limit", message, at=loop.source))
        typed = typed.with_body(_Threads(typed, loop).expanded())
    return typed


class _Threads:
    def __init__(self, typed: Typed, loop: n.For) -> None:
        self.typed, self.loop, self.fresh = typed, loop, typed.fresh_variables()
        self.private = _private_variables(loop)
        self.threads: list[Values] = [{loop.var: n.Const(t)} for t in range(extent(loop))]

    def expanded(self) -> n.Block:
        turns = self._in_turn(self.loop.body)
        return rewrite(self.typed.body, lambda s: turns if s is self.loop else [s])

    def _in_turn(self, block: n.Block) -> n.Block:
        done: list[n.Stmt] = []
        for s in block:
            is_shared = isinstance(s, n.Let | n.For) and s.var not in self.private
            if isinstance(s, n.For) and is_shared and queues_work(s):
                done.append(replace(s, body=self._in_turn(s.body)))
            elif isinstance(s, n.Sync) or (isinstance(s, n.Let) and is_shared):
                done.append(s)
            else:
                done += [self._copy(s, values) for values in self.threads]
        return tuple(done)

    def _copy(self, statement: n.Stmt, values: Values) -> n.Stmt:
        (copy,) = rewrite((statement,), lambda s: [self._filled(s, values)])
        if not isinstance(copy, n.Let):
            return map_blocks(copy, _without_dead_branches)
        values[copy.var] = n.Var(own := next(self.fresh))
        return replace(copy, var=own)

    def _filled(self, node: Any, values: Values) -> Any:
        """Return a node with one thread's values put in, and the sums on its index folded."""
        if isinstance(node, n.Var) or values.keys().isdisjoint(variables(node)):
            return substitute(node, values)
        filled = map_operands(node, lambda operand: self._filled(operand, values))
        is_index = isinstance(node, n.Apply) and self.typed.facts.type_of(node) == INDEX
        return expression(linear(filled)) if is_index else filled


def _without_dead_branches(block: n.Block) -> n.Block:
    """Return a block without the conditions that a thread's index alone has decided."""

    def decided(statement: n.Stmt) -> n.Block:
        if not isinstance(statement, n.If) or refs(statement) or variables(statement):
            return (statement,)
        taken = statement.body if value_of(statement.condition, {}, {}) else statement.otherwise
        return _without_dead_branches(taken)

    return rewrite(block, decided)


def queues_work(loop: n.For) -> bool:
    return any(isinstance(s, n.Region | n.Token) for s in statements(loop.body))
