"""A kernel as compute sets: grids, with only syncs and fixed control flow between them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import LoopSchedule
from tileviz.compiler.grid import Grid
from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.nests import Typed, counting, substituted, wrap
from tileviz.findings import DesignError, error, plural
from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts
from tileviz.ir.interpreter import value_of
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.types import type_of
from tileviz.ir.walk import (
    blocks,
    map_blocks,
    map_operands,
    refs,
    rewrite,
    size_of,
    statements,
    substitute,
    variables,
)

_MOST_OCCURRENCES = 4096  # of syncs and compute sets, in one run
_MOST_TRIPS = 2**16  # of the loops around them, which may pass neither
_FEWER_TRIPS = "Use fewer trips."
FEWER_BLOCKS = (
    "Blocks are small where the tensors nearly fill the tiles. Use smaller tensors or fewer "
    "operations, and leave out tile=."
)


class Occurrence(NamedTuple):
    """One time that a run reaches a sync or a compute set. Equal ones share their Grid."""

    position: int
    grid: Grid | None


def is_set(statement: n.Stmt) -> bool:
    return isinstance(statement, n.For) and statement.parallel


def has_blocks(kernel: TracedKernel) -> bool:
    """Return whether step `k` of each grid works on blocks, in the buffers of tile `k`."""
    return bool(kernel.scratch)


def outline(typed: Typed, _: LoopSchedule) -> Typed:
    """Make the code between the grids into grids of one step."""
    fresh = typed.fresh_variables()

    def outlined(block: n.Block) -> Iterator[n.Stmt]:
        for is_chipwide, run in itertools.groupby(block, _is_chipwide):
            parts = tuple(run)
            if not is_chipwide:
                _require_no_escape(parts, block)
                parts = wrap([counting(next(fresh), 1, parts[0].source, parallel=True)], parts)
            for part in filter(_has_effect, parts):
                if is_set(part):
                    _require_no_sync(part)
                    yield part
                else:
                    yield map_blocks(part, lambda inner: tuple(outlined(inner)))

    return typed.with_body(tuple(outlined(_without_shared_variables(typed))))


def decide(typed: Typed, schedule: LoopSchedule) -> list[Occurrence]:
    return occurrences(schedule.kernel._replace(program=typed.program))


def describe(schedule: LoopSchedule) -> str:
    count = len({position for position, grid in schedule.decisions["outline"] if grid})
    rule = "Code outside the grids becomes a grid of one step."
    if has_blocks(schedule.kernel):
        rule = "Each has a step for each tile, and the loops over blocks go around them."
    return f"Makes {plural(count, 'compute set')}. {rule}"


def occurrences(kernel: TracedKernel) -> list[Occurrence]:
    """Return all that a run of an outlined kernel does, in order."""
    facts = kernel.typed.facts
    grids: dict[tuple[int, ...], Grid] = {}
    found: list[Occurrence] = []
    trips = itertools.count(1)
    with np.errstate(all="ignore"):
        for position, statement, indices in _unrolled(kernel.program.body, 0, {}, facts, trips):
            key = (position, *indices.values())
            if is_set(statement) and key not in grids:
                grids[key] = _grid(kernel, statement, indices)
            found.append(Occurrence(position, grids.get(key)))
            if len(found) > _MOST_OCCURRENCES:
                raise _too_long(statement, FEWER_BLOCKS if has_blocks(kernel) else _FEWER_TRIPS)
    return found


def grids_of(passed: Sequence[Occurrence]) -> list[Grid]:
    """Return the distinct grids of some occurrences."""
    return list({id(grid): grid for _, grid in passed if grid}.values())


def _has_effect(statement: n.Stmt) -> bool:
    return not all(isinstance(each, n.Let | n.For | n.If) for each in statements((statement,)))


def _require_no_sync(grid: n.Stmt) -> None:
    for each in statements((grid,)):
        if isinstance(each, n.Sync):
            message = (
                "All tiles meet at a sync, so it cannot be inside a tv.grid. End the grid before "
                "it, and begin another after it."
            )
            raise DesignError(error("unsupported", message, at=each.source))


def _is_chipwide(statement: n.Stmt) -> bool:
    return any(is_set(each) or isinstance(each, n.Sync) for each in statements((statement,)))


def _without_shared_variables(typed: Typed) -> n.Block:
    """Replace each unchanging variable outside the grids by its definition."""
    written = {s.target.base for s in statements(typed.body) if isinstance(s, n.Store)}
    kept: set[int] = set()
    values: dict[int, n.Expr] = {}

    def visit(block: n.Block) -> None:
        for part in block:
            if isinstance(part, n.Let):
                changes = written & {ref.base for ref in refs(part)} or kept & {*variables(part)}
                if changes or typed.facts.type_of(part.value).shape:
                    kept.add(part.var)
                else:
                    values[part.var] = substitute(part.value, values)
            elif _is_chipwide(part) and not is_set(part):
                for inner in blocks(part):
                    visit(inner)

    visit(typed.body)
    return without_unused(substituted(typed.body, values))


def _require_no_escape(parts: n.Block, block: n.Block) -> None:
    elsewhere = statements(tuple(s for s in block if all(s is not part for part in parts)))
    used = {var for statement in elsewhere for var in variables(statement)}
    for part in parts:
        if isinstance(part, n.Let) and part.var in used:
            message = (
                "This value is held in a variable while the tiles run a tv.grid, and no tile has "
                "it. Store it in a tensor, or work it out inside the grid."
            )
            raise DesignError(error("unsupported", message, at=part.source))


def _unrolled(
    block: n.Block, position: int, indices: Mapping[int, int], facts: Facts, trips: Iterator[int]
) -> Iterator[tuple[int, n.Stmt, dict[int, int]]]:
    """Yield each sync and compute set, with the indices that it uses of the loops around it."""

    def value(expr: n.Expr, statement: n.Stmt) -> Any:
        if facts.reads_memory(expr):
            message = (
                "Whether or how often a tv.grid runs cannot depend on data, because every exchange "
                "is planned in advance. Move the condition inside the grid."
            )
            raise DesignError(error("unsupported", message, at=statement.source))
        return value_of(expr, facts.scope, indices)

    for part in block:
        match part:
            case n.Sync() | n.For(parallel=True):
                used = {var for inner in statements((part,)) for var in variables(inner)}
                yield position, part, {var: at for var, at in indices.items() if var in used}
            case n.For():
                start, stop = (int(value(bound, part)) for bound in (part.start, part.stop))
                for index in range(start, stop, part.step):
                    if next(trips) > _MOST_TRIPS:
                        raise _too_long(part, _FEWER_TRIPS)
                    inner = {**indices, part.var: index}
                    yield from _unrolled(part.body, position + 1, inner, facts, trips)
            case n.If():
                holds = value(part.condition, part)
                chosen, skipped = (part.body, 0) if holds else (part.otherwise, size_of(part.body))
                yield from _unrolled(chosen, position + 1 + skipped, indices, facts, trips)
            case _:
                message = "This is outside every tv.grid, so no tile runs it. Compile it again."
                raise DesignError(error("unsupported", message, at=part.source))
        position += size_of((part,))


def _grid(kernel: TracedKernel, loop: n.Stmt, indices: Mapping[int, int]) -> Grid:
    body = substituted((loop,), {var: n.Const(index) for var, index in indices.items()})
    body = rewrite(body, lambda statement: [_folded(statement)]) if indices else body
    program = replace(kernel.program, body=renumber(body))
    own = kernel._replace(program=program, source=loop.source)
    return Grid(own, own.typed) if has_blocks(own) else Grid.of(own)


def _folded(node: Any) -> Any:
    """Fold integer constants such as `1 << 3`, which index analysis cannot see through."""
    node = map_operands(node, _folded)
    is_constant = isinstance(node, n.Apply) and all(isinstance(a, n.Const) for a in node.args)
    if is_constant and type_of(node, {}).dtype == "int":
        return n.Const(int(value_of(node, {}, {})))
    return node


def _too_long(statement: n.Stmt, remedy: str) -> DesignError:
    message = f"A run may pass {_MOST_OCCURRENCES:,} grids and syncs in all. {remedy}"
    return DesignError(error("limit", message, at=statement.source))
