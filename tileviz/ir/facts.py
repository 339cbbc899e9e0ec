"""What can be known about one typed Program without running it."""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.affine import ZERO, Interval, Linear, interval, linear, loop_interval, steps
from tileviz.ir.ops import signature
from tileviz.ir.types import Type, type_of
from tileviz.ir.verify import ParamTypes, verify
from tileviz.ir.walk import blocks, ports_of_objects, refs, statements, variables
from tileviz.layout import Array

QUEUEING = (n.Region, n.Token, n.CacheBarrier)
COPYING = (n.Copy, n.Multicast)
SYNCHRONISING = (
    *(n.Acquire, n.Release, n.Signal, n.Transfer, n.Finish, n.Launch, n.Forever),
    *COPYING,
    *QUEUEING,
)


class Facts:
    """The types and index ranges of a Program. A statement is known by its position."""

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
                if self.reads_memory(statement):
                    self.loaded.add(statement.var)
            elif isinstance(statement, n.For):
                self.ranges[statement.var] = loop_interval(statement, self.scope, self.ranges)

    def type_of(self, expr: n.Expr) -> Type:
        return type_of(expr, self.scope)

    def interval(self, expr: n.Expr) -> Interval:
        return interval(expr, self.scope, self.ranges)

    def reads_memory(self, node: n.Node) -> bool:
        return bool(refs(node)) or not self.loaded.isdisjoint(variables(node))

    def slot_of(self, ref: n.Ref) -> int:
        """Return the position of the parameter that a reference belongs to."""
        return self.slots[ref.base if isinstance(ref.base, str) else self._ports[ref.base]]

    def doubtful_indices(self, statement: n.Stmt) -> Iterator[tuple[n.Ref, n.Expr, int, int, int]]:
        """Yield each index that may be out of bounds, its least and most offset, and its axis.

        Inner ones come first, because an index that is itself a load must be checked before use.
        """
        boxes = [statement.box] if isinstance(statement, n.Copy) and not statement.clips else []
        for ref in (*reversed(refs(statement)), *boxes):
            for index, extent in zip(ref.index, self.scope[ref.base].shape, strict=False):
                span = index if isinstance(index, n.Slice) else n.Slice(index, 1)
                low, high = sorted((0, ((span.size or extent) - 1) * span.step))
                least, most = self.interval(span.start)
                if least + low < 0 or most + high >= extent:
                    yield ref, span.start, low, high, extent

    def reach(self, copy: n.Copy) -> list[Interval]:
        """Return bounds on the indices of each axis of a tensor that a copy's box may cover."""
        spans = zip(map(self.interval, copy.start), self.type_of(copy.local).shape, strict=True)
        return [(low, high + size - 1) for (low, high), size in spans]

    def needed_indices(
        self, statement: n.Stmt, watched: frozenset[int]
    ) -> Iterator[n.Expr | n.Slice]:
        """Return the indices that are worked out even when the statement's values are not."""
        yield from (index for _, index, *_ in self.doubtful_indices(statement))
        yield from statement.start if isinstance(statement, n.Copy) else ()
        yield from (i for ref in refs(statement) if self.slot_of(ref) in watched for i in ref.index)

    def dimensions(self, ref: n.Ref) -> list[tuple[int, int]]:
        """Return the size and stride, in its flat buffer, of each axis of a reference."""
        shape = self.scope[ref.base].shape
        return [
            (item.size or shape[axis], item.step * math.prod(shape[axis + 1 :]))
            for axis, item in enumerate(ref.full_index(len(shape)))
            if isinstance(item, n.Slice)
        ]

    def offsets(self, ref: n.Ref) -> Array:
        """Return how far each element of a reference is from its start."""
        axes = np.ix_(*(np.arange(size) * stride for size, stride in self.dimensions(ref)))
        return np.asarray(sum(axes, 0))

    @cached_property
    def stored_slots(self) -> list[int]:
        stores = (statement for statement in self.statements if isinstance(statement, n.Store))
        return sorted({self.slot_of(store.target) for store in stores})


facts_of = lru_cache(maxsize=2048)(Facts)


def synchronises(block: n.Block, unless: type | None = None) -> bool:
    return any(isinstance(s, SYNCHRONISING) and type(s) is not unless for s in statements(block))


def needs_host(statement: n.Stmt) -> bool:
    """Return whether a statement in a queue's region cannot be part of a single instruction."""
    return any(isinstance(s, n.Sync | n.Token | n.CacheBarrier) for s in statements((statement,)))


def queued_statements(facts: Facts) -> Iterator[n.Stmt]:
    """Return the statements inside the Program's regions, which its queues execute."""
    regions = (s for s in facts.statements if isinstance(s, n.Region))
    return (s for region in regions for s in statements(region.body))


def times_issued(block: n.Block) -> int:
    """Estimate the instructions that a host issues. A loop with no constant count runs once."""
    return sum(
        isinstance(s, QUEUEING)
        + sum(map(times_issued, blocks(s))) * (_trips(s) if isinstance(s, n.For) else 1)
        for s in block
    )


def _trips(loop: n.For) -> int:
    values = steps(loop)
    return 1 if values is None else len(values[: 2**62])


def address(ref: n.Ref, facts: Facts) -> Linear:
    """Return where a reference starts in its flat buffer."""
    shape, total = facts.scope[ref.base].shape, ZERO
    for axis, index in enumerate(ref.index):
        start = index.start if isinstance(index, n.Slice) else index
        total = total.plus(linear(start, facts.scope), math.prod(shape[axis + 1 :]))
    return total


def accumulation(store: n.Store, facts: Facts) -> tuple[str, n.Expr] | None:
    """Return the operation and operand of a store such as `x[i] += operand`, or None."""
    value, dtype = store.value, facts.type_of(store.target).dtype
    if not isinstance(value, n.Apply) or store.target not in value.args:
        return None
    operand = value.args[value.args[0] == store.target] if len(value.args) == 2 else None
    if operand is None or value.op not in ("add", "maximum", "minimum"):
        return None
    _, result = signature(value.op, (dtype, facts.type_of(operand).dtype))
    wraps_alike = value.op == "add" and "int" in dtype and "int" in result
    return (value.op, operand) if result == dtype or wraps_alike else None
