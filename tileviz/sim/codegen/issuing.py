"""Writes the instructions that a host puts on a coprocessor's queues.

Each is a function `work`, which holds the host's variables as they were when it was issued. A
queue's own variables are nonlocal, so that they last from one of its instructions to the next.
"""

import itertools
from collections.abc import Iterator, Set

from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, needs_host
from tileviz.ir.walk import statements, variables
from tileviz.sim.codegen.expressions import Expressions


def pieces(block: n.Block, facts: Facts) -> Iterator[tuple[bool, n.Block]]:
    """Part of a region as runs of statements, with whether the host does each itself."""
    is_divided = any(map(needs_host, block))

    def is_hosts(statement: n.Stmt) -> bool:
        is_index = isinstance(statement, n.Let) and statement.var not in facts.loaded
        return needs_host(statement) or (is_divided and is_index)

    yield from ((on_host, tuple(run)) for on_host, run in itertools.groupby(block, is_hosts))


def queued_statements(facts: Facts) -> Iterator[n.Stmt]:
    regions = (s for s in facts.statements if isinstance(s, n.Region))
    return (s for region in regions for s in statements(region.body))


def queue_variables(facts: Facts) -> set[int]:
    """Those that a queue reads from memory."""
    inside = queued_statements(facts)
    return {s.var for s in inside if isinstance(s, n.Let) and s.var in facts.loaded}


def opening(block: n.Block, facts: Facts, kept: Set[int]) -> tuple[str, list[str]]:
    """The header of an instruction's function, and its first lines."""
    inside, queued = list(statements(block)), queue_variables(facts)
    own = {s.var for s in inside if isinstance(s, n.Let | n.For)}
    skipped = {
        s.var for at, s in enumerate(facts.statements) if isinstance(s, n.Let) and at not in kept
    }
    held = sorted({var for s in inside for var in variables(s)} - own - queued - skipped)
    masked = [var for var in held if var in facts.loaded]
    defaults = [f", v{var}=v{var}" for var in held] + [f", m{var}=m.get({var})" for var in masked]
    lines = [f"nonlocal v{var}" for var in sorted(own & queued)]
    lines += [f"m[{var}] = m{var}" for var in masked]
    return f"def work(t, watch, m{''.join(defaults)}):", lines


def host_action(statement: n.Stmt, position: int, code: Expressions) -> str:
    callee = f"callees[{position}]"
    if isinstance(statement, n.CacheBarrier):
        start, count = code.integer(statement.start), code.integer(statement.count)
        return f"t = {callee}(int({start}), int({count}), t)"
    if isinstance(statement, n.Sync):
        return f"t = yield from {callee}(t, me)"
    return f"t = {callee}(t)"
