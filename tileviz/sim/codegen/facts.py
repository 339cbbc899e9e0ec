"""What can be known about one typed Program without running it."""

import math
from collections.abc import Iterator
from functools import lru_cache

from tileviz.ir import nodes as n
from tileviz.ir.indexing import Interval, interval, steps
from tileviz.ir.types import Type, type_of
from tileviz.ir.verify import ParamTypes, verify
from tileviz.ir.walk import ports_of_objects, refs, statements, variables

SYNCHRONISING = (n.Acquire, n.Release, n.Signal, n.Transfer, n.Finish, n.Forever)


class Facts:
    """Statements are known by their position in `statements`, which equal Programs share."""

    def __init__(self, program: n.Program, types: ParamTypes) -> None:
        self.program, self.scope = program, verify(program, types)
        self.statements = list(statements(program.body))
        self.slots = {param.name: at for at, param in enumerate(program.params)}
        self._ports = ports_of_objects(program.body)
        self.ranges: dict[int, Interval] = {}
        self.loaded: set[int] = set()  # variables that hold something read from memory
        for statement in self.statements:
            if isinstance(statement, n.Let):
                self.ranges[statement.var] = self.interval(statement.value)
                if refs(statement) or not self.loaded.isdisjoint(variables(statement)):
                    self.loaded.add(statement.var)
            elif isinstance(statement, n.For):
                self.ranges[statement.var] = self._loop_range(statement)

    def type_of(self, expr: n.Expr) -> Type:
        return type_of(expr, self.scope)

    def interval(self, expr: n.Expr) -> Interval:
        return interval(expr, self.scope, self.ranges)

    def slot_of(self, ref: n.Ref) -> int:
        """The parameter that a reference belongs to."""
        return self.slots[ref.base if isinstance(ref.base, str) else self._ports[ref.base]]

    def doubtful_indices(self, statement: n.Stmt) -> Iterator[tuple[n.Ref, n.Expr, int, int, int]]:
        """Each index that may be out of bounds, with the least and most added to it, and its axis.

        Inner ones come first, because an index that is itself a load must be checked before use.
        """
        for ref in reversed(refs(statement)):
            for index, extent in zip(ref.index, self.scope[ref.base].shape, strict=False):
                span = index if isinstance(index, n.Slice) else n.Slice(index, 1)
                low, high = sorted((0, ((span.size or extent) - 1) * span.step))
                least, most = self.interval(span.start)
                if least + low < 0 or most + high >= extent:
                    yield ref, span.start, low, high, extent

    def needed_indices(
        self, statement: n.Stmt, watched: frozenset[int]
    ) -> Iterator[n.Expr | n.Slice]:
        """The indices that are worked out even when the statement's values are not."""
        yield from (index for _, index, *_ in self.doubtful_indices(statement))
        yield from (i for ref in refs(statement) if self.slot_of(ref) in watched for i in ref.index)

    def dimensions(self, ref: n.Ref) -> list[tuple[int, int]]:
        """The size and stride, in its flat buffer, of each axis of a reference's value."""
        shape = self.scope[ref.base].shape
        index = (*ref.index, *[n.Slice()] * (len(shape) - len(ref.index)))
        return [
            (item.size or shape[axis], item.step * math.prod(shape[axis + 1 :]))
            for axis, item in enumerate(index)
            if isinstance(item, n.Slice)
        ]

    def _loop_range(self, loop: n.For) -> Interval:
        if values := steps(loop):
            return min(values[0], values[-1]), max(values[0], values[-1])
        start, stop = self.interval(loop.start), self.interval(loop.stop)
        return (start[0], stop[1] - 1) if loop.step > 0 else (stop[0] + 1, start[1])


facts_of = lru_cache(maxsize=256)(Facts)


def synchronises(block: n.Block) -> bool:
    return any(isinstance(statement, SYNCHRONISING) for statement in statements(block))
