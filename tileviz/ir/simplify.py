"""Turns a raw trace, which has a variable for every operation, into the Program as written."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tileviz.ir import nodes as n
from tileviz.ir.verify import depth
from tileviz.ir.walk import map_blocks, map_operands, substitute, variables

_INLINE_DEPTH = 16


def tidy(body: n.Block) -> n.Block:
    uses: Counter[int] = Counter()
    return renumber(_inline(_drop_unused(body, uses), uses))


def without_unused(body: n.Block) -> n.Block:
    return _drop_unused(body, Counter())


def _drop_unused(block: n.Block, uses: Counter[int]) -> n.Block:
    """Remove the variables that nothing reads, and count the uses of the others."""
    kept = []
    for statement in reversed(block):
        if not isinstance(statement, n.Let) or uses[statement.var]:
            uses.update(variables(statement))
            kept.append(map_blocks(statement, lambda inner: _drop_unused(inner, uses)))
    return tuple(reversed(kept))


def _inline(block: n.Block, uses: Counter[int]) -> n.Block:
    """Fold an unnamed value into its only use, when nothing with an effect lies between the two."""
    done: list[n.Stmt] = []
    pending: dict[int, n.Let] = {}
    for statement in block:
        folded = {
            var: pending.pop(var).value
            for var in variables(statement)
            if uses[var] == 1 and var in pending and depth(pending[var].value) < _INLINE_DEPTH
        }
        statement = substitute(statement, folded)
        if isinstance(statement, n.Let) and not statement.label.name:
            pending[statement.var] = statement
        else:
            done += [*pending.values(), map_blocks(statement, lambda inner: _inline(inner, uses))]
            pending = {}
    return (*done, *pending.values())


def renumber(body: n.Block) -> n.Block:
    """Number the variables in order. A copied block gets variables of its own."""
    return _renumber(body, {}, itertools.count())


def _renumber(block: n.Block, numbers: dict[int, int], fresh: Iterator[int]) -> n.Block:
    def define(var: int) -> int:
        numbers[var] = next(fresh)
        return numbers[var]

    def rename(node: Any) -> Any:
        match node:
            case n.Var():
                return n.Var(numbers[node.id])
            case n.Ref(base=int(base)):
                node = replace(node, base=numbers[base])
            case n.Let() | n.For():
                node = replace(node, var=define(node.var))
            case n.Acquire():
                node = replace(node, objects=tuple(map(define, node.objects)))
        return map_operands(node, rename)

    return tuple(
        map_blocks(rename(s), lambda inner: _renumber(inner, numbers, fresh)) for s in block
    )
