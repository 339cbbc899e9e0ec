"""Taking loop nests apart, and putting them together again."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.findings import Source
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import widened
from tileviz.ir.affine import Linear, bounds_of, expression, linear
from tileviz.ir.dependence import trips_of
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.walk import map_blocks, map_operands, rewrite, statements, substitute
from tileviz.layout import ArrayType


class Typed(NamedTuple):
    """A Program and the types of its parameters, which is what a pass takes and gives."""

    program: Program
    types: tuple[ArrayType, ...]

    @property
    def body(self) -> n.Block:
        return self.program.body

    @property
    def facts(self) -> Facts:
        return facts_of(self.program, self.types)

    def widened(self) -> "Typed":
        """Return it with its sums in float32. A 16-bit buffer that accumulates becomes float32."""
        program, types = widened(*self)
        return Typed(program, tuple(filter(None, types)))

    def with_body(self, body: n.Block) -> "Typed":
        return self._replace(program=replace(self.program, body=renumber(body)))

    def fresh_variables(self) -> Iterator[int]:
        defined = [s.var for s in statements(self.body) if isinstance(s, n.Let | n.For)]
        return itertools.count(max(defined, default=0) + 1)


def peel(block: n.Block, count: int | None = None) -> tuple[list[n.For], n.Block]:
    """Return the first `count` loops of a nest, or else its parallel ones, and their body."""
    loops: list[n.For] = []
    while len(loops) != count and len(block) == 1 and isinstance(loop := block[0], n.For):
        if count is None and not loop.parallel:
            break
        loops.append(loop)
        block = loop.body
    return loops, block


def wrap(loops: Sequence[n.For], block: n.Block) -> n.Block:
    for loop in reversed(loops):
        block = (replace(loop, body=block),)
    return block


def extent(loop: n.For) -> int:
    """Return the trips of a loop from 0 to a constant."""
    assert isinstance(loop.stop, n.Const)
    return int(loop.stop.number)


def counting(
    var: int, count: int, source: Source, name: str = "", *, parallel: bool = False
) -> n.For:
    return n.For(var, n.Const(0), n.Const(count), 1, (), parallel, n.Label(name), source=source)


def inside_groups(typed: Typed, rank: int, change: Callable[[n.Block], n.Block]) -> n.Block:
    groups, body = peel(typed.body, rank)
    return wrap(groups, change(body))


def copy_direction(statement: n.Stmt) -> str | None:
    """Return the direction of a Copy, or of a nest that does nothing but copy rows."""
    match statement:
        case n.Copy():
            return statement.direction
        case n.For(body=(inner,)) | n.If(body=(inner,), otherwise=()):
            return copy_direction(inner)
    return None


def is_tiled_loop(part: n.Stmt) -> bool:
    """Return whether one part of a group is the loop over its trips."""
    return isinstance(part, n.For) and not part.parallel and not copy_direction(part)


def substituted(block: n.Block, values: Mapping[int, n.Expr]) -> n.Block:
    return rewrite(block, lambda statement: [substitute(statement, dict(values))])


def with_refs(block: n.Block, change: Callable[[n.Ref], n.Expr]) -> n.Block:
    """Return a block with every load and store changed."""

    def changed(node: Any) -> Any:
        node = map_operands(node, changed)
        return change(node) if isinstance(node, n.Ref) else node

    return rewrite(block, lambda statement: [changed(statement)])


def counting_from_zero(typed: Typed) -> Typed:
    """Return a Program whose loops count from 0 to a constant, unless their bounds are data.

    A loop whose length varies runs over all that its variable could be, under a condition.
    """
    facts = typed.facts

    def counted(loop: n.Stmt) -> list[n.Stmt]:
        if not isinstance(loop, n.For) or any(map(facts.reads_memory, (loop.start, loop.stop))):
            return [loop]
        first, body, step = linear(loop.start, facts.scope), loop.body, loop.step
        length = linear(loop.stop, facts.scope).plus(first, -1)
        trips = range(0, length.constant, step)
        if length.terms:
            trips, step = trips_of(loop, facts), 1 if step > 0 else -1
            first = Linear(trips[::step][0] if trips else 0, {})
            body = (n.If(all_of(bounds_of(loop)), body, source=loop.source),)
        value = expression(first.plus(Linear(0, {n.Var(loop.var): step})))
        body = substituted(body, {loop.var: value})
        return [replace(loop, start=n.Const(0), stop=n.Const(len(trips)), step=1, body=body)]

    def inside_out(block: n.Block) -> n.Block:
        return tuple(new for s in block for new in counted(map_blocks(s, inside_out)))

    return typed.with_body(inside_out(typed.body))


def index_definitions(typed: Typed) -> dict[int, n.Expr]:
    """Return each variable that depends on no data, in terms of the loops' indices."""
    values: dict[int, n.Expr] = {}
    for let in (s for s in statements(typed.body) if isinstance(s, n.Let)):
        if let.var not in typed.facts.loaded:
            values[let.var] = substitute(let.value, values)
    return values


def spelled_out(typed: Typed) -> n.Block:
    """Return the body, with each variable that depends on no data replaced by its definition."""
    return without_unused(substituted(typed.body, index_definitions(typed)))


def apply(op: str, *args: Any) -> n.Apply:
    return n.Apply(op, tuple(n.Const(arg) if isinstance(arg, int) else arg for arg in args))


def all_of(conditions: Iterable[n.Expr]) -> n.Expr:
    return functools.reduce(lambda left, right: apply("bitwise_and", left, right), conditions)
