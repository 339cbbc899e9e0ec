"""Gathers: a `take` that copies only the rows that it needs, and not its whole table.

The `take` becomes a load from an array of those rows, which is in no memory. It is tiled as any
other load is, and then each copy from that array becomes a copy of indices and one for each row.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from tileviz.compiler.graph.model import Gather, TensorOp, before_widening
from tileviz.compiler.graph.rewriting import rewritten
from tileviz.compiler.nests import all_of, apply, counting, wrap
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder
from tileviz.layout import ArrayType, DType, Shape, as_dtype

# Whether a chip can copy rows of a tensor, at indices of some types.
CanIndex = Callable[[ArrayType, set[str]], bool]


def with_gathers(op: TensorOp, can_index: CanIndex) -> TensorOp:
    """Return an operation with a gather for each `take` that can be one."""
    terms, gathers = TermBuilder(has_float64=True), dict[str, Gather]()

    def change(term: Term) -> Term:
        gather = _gather_of(term)
        if not gather or not can_index(gather.table_type, {_row_dtype(gather)}):
            return term
        if {gather.table.tensor, gather.indices.tensor} & gathers.keys():  # they are in no memory
            return term
        name = fresh_identifier(f"{gather.table.tensor}_rows", (op.name, *op.inputs, *gathers))
        gathers[name], (_, shape, ranges), at = gather, gather.table, gather.dimension
        rows = TensorSlice(
            name,
            (*shape[:at], *(axis.size for axis in gather.axes), *shape[at + 1 :]),
            (*ranges[:at], *map(AffineIndex.along, gather.axes), *ranges[at + 1 :]),
        )
        return terms.cast(terms.load(rows, gather.table_type.dtype), term.dtype)

    if not any(map(_gather_of, op.terms)):
        return op
    value = rewritten(terms, op.value, change)
    return replace(op, value=value, gathers=gathers) if gathers else op


def _gather_of(term: Term) -> Gather | None:
    """Return the gather of a `take` from one whole dimension of a tensor, by another tensor."""
    if term.op != "take":
        return None
    (table, index), axis = map(before_widening, term.args), term.detail[1]
    if (table.op, index.op) != ("load", "load") or table.axes & index.axes or not index.axes:
        return None
    dimensions = list(zip(table.detail.ranges, table.detail.shape, strict=True))
    whole = AffineIndex.along(axis), axis.size
    if whole not in dimensions or table.detail.axes.count(axis) > 1:
        return None
    dtypes = as_dtype(table.dtype), as_dtype(index.dtype)
    return Gather(table.detail, dimensions.index(whole), index.detail, *dtypes)


def _row_dtype(gather: Gather) -> DType:
    """Return the type in which a row's number is worked out. It has room for the table's size."""
    is_wide = gather.index_dtype in ("uint32", "int64", "uint64")
    return gather.index_dtype if is_wide else "int32"


def row_counts(gather: Gather, block: Shape) -> Shape:
    """Return the dimensions of a block of rows that come from the indices."""
    return block[gather.dimension :][: len(gather.axes)]


def stacked_type(gather: Gather, block: Shape) -> ArrayType:
    """Return the type of the buffer for a block of rows. It has the dimensions of their table."""
    at, counts = gather.dimension, row_counts(gather, block)
    return ArrayType((*block[:at], math.prod(counts), *block[at + len(counts) :]), gather.dtype)


def index_types(gather: Gather, block: Shape) -> tuple[ArrayType, ArrayType]:
    """Return the types of the indices that a block of rows needs, and of the rows' numbers."""
    counts = dict(zip(gather.axes, row_counts(gather, block), strict=True))
    reaches = ([(counts[a] - 1) * abs(s) for a, s in each.steps] for each in gather.indices.ranges)
    shape = tuple(1 + sum(reach) for reach in reaches)
    return ArrayType(shape, gather.index_dtype), ArrayType(shape, _row_dtype(gather))


class GatherNames(NamedTuple):
    """The parameters that a Program has for one gather."""

    table: str
    indices: str
    fetched: str  # a buffer for some of the indices
    rows: str  # one for the numbers of their rows


def row_copies(
    gather: Gather, whole: n.Copy, names: GatherNames, variables: Iterator[int]
) -> n.Block:
    """Return the statements that stand for the copy of a block of rows."""
    assert whole.shape
    at, source = gather.dimension, whole.source
    counts = dict(zip(gather.axes, row_counts(gather, whole.shape), strict=True))
    origins = dict(zip(gather.axes, map(linear, whole.start[at:]), strict=False))
    loops = {
        a: counting(next(variables), counts[a], source, a.name) for a in counts if counts[a] > 1
    }
    offsets = {a: Linear(0, {n.Var(loops[a].var): 1} if a in loops else {}) for a in counts}

    # The box of indices begins at the least of them, which a negative step reaches last.
    firsts = [
        sum((counts[axis] - 1) * step for axis, step in index.steps if step < 0)
        for index in gather.indices.ranges
    ]
    dimensions = list(zip(gather.indices.ranges, firsts, strict=True))
    corner = tuple(_at(index, index.start + first, origins) for index, first in dimensions)
    place = tuple(_at(index, -first, offsets) for index, first in dimensions)
    fetched, box = n.Ref(names.fetched), index_types(gather, whole.shape)[0].shape
    within = _bounds(gather.indices.shape)
    fetch = n.Copy("read", names.indices, fetched, corner, within, shape=box, source=source)
    numbering = n.Store(n.Ref(names.rows), _row(gather, fetched), source=source)

    slot = Linear(0, {})
    for axis, count in counts.items():
        slot = offsets[axis].plus(slot, count)
    local = n.Ref(whole.local.base, (*[n.Slice()] * at, n.Slice(expression(slot), 1)))
    after = slice(at + len(counts), None)
    copy = structs.replace(
        whole,
        tensor=names.table,
        local=local,
        start=(*whole.start[:at], n.Ref(names.rows, place), *whole.start[after]),
        within=_bounds(gather.table.shape),
        shape=(*whole.shape[:at], 1, *whole.shape[after]),
        indexed=(at,),
    )
    # Past the end of an axis, what lies in the buffer is no index of this gather.
    inside = (apply("less", expression(origins[a].plus(offsets[a])), a.size) for a in counts)
    row = n.If(all_of(inside), (copy,), (n.Store(local, n.Const(0), source=source),), source=source)
    return fetch, numbering, *wrap([*loops.values()], (row,))


def _at(index: AffineIndex, start: int, values: Mapping[Axis, Linear]) -> n.Expr:
    """Return an index from another start, at some values of its axes."""
    total = Linear(start, {})
    for axis, step in index.steps:
        total = total.plus(values[axis], step)
    return expression(total)


def _row(gather: Gather, index: n.Expr) -> n.Expr:
    """Return the rows that some indices name. One outside the table stays, to be reported."""
    size, dtype = gather.table.shape[gather.dimension], _row_dtype(gather)
    index = index if dtype == gather.index_dtype else n.Cast(index, dtype)
    if gather.index_dtype.startswith("uint"):
        return index
    from_the_end = all_of([apply("less", index, 0), apply("greater_equal", index, -size)])
    return apply("where", from_the_end, apply("add", index, size), index)


def _bounds(shape: Shape) -> tuple[tuple[int, int], ...]:
    return tuple((0, size) for size in shape)
