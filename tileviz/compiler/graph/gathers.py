"""Gathers: a `take` that copies only the rows that it needs, and not its whole table.

The `take` becomes a load from an array of those rows, which is in no memory. It is tiled as any
other load is, and then each copy from that array becomes a copy of indices and one for each row.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from tileviz.compiler.graph.model import Gather, TensorOp, before_widening
from tileviz.compiler.graph.rewriting import rewritten
from tileviz.compiler.nests import all_of, apply, counting, wrap
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.tensor import AffineIndex, TensorSlice, Term, TermBuilder
from tileviz.layout import ArrayType, Shape, as_dtype

# Whether a chip can copy rows of a tensor, at indices of some types.
CanIndex = Callable[[ArrayType, set[str]], bool]


def with_gathers(op: TensorOp, can_index: CanIndex) -> TensorOp:
    """Return an operation with a gather for each `take` that can be one."""
    terms, gathers = TermBuilder(has_float64=True), dict[str, Gather]()

    def change(term: Term) -> Term:
        gather = _gather_of(term)
        if not gather or not can_index(gather.table_type, {_row_dtype(gather)}):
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


def _row_dtype(gather: Gather) -> n.Scalar:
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


def index_type(gather: Gather, block: Shape) -> ArrayType:
    """Return the type of the box of indices that a block of rows needs."""
    counts = dict(zip(gather.axes, row_counts(gather, block), strict=True))
    reaches = ([(counts[a] - 1) * abs(s) for a, s in each.steps] for each in gather.indices.ranges)
    return ArrayType(tuple(1 + sum(reach) for reach in reaches), gather.index_dtype)


def row_copies(
    gather: Gather, whole: n.Copy, params: Sequence[str], variables: Iterator[int]
) -> n.Block:
    """Return what stands for the copy of a block of rows.

    `params` name the table, the tensor of indices, and a buffer for some of those.
    """
    (table, indices, buffer), at, source = params, gather.dimension, whole.source
    assert whole.shape
    counts = dict(zip(gather.axes, row_counts(gather, whole.shape), strict=True))
    origins = dict(zip(gather.axes, map(linear, whole.start[at:]), strict=False))
    loops = {
        axis: counting(next(variables), count, source, axis.name)
        for axis, count in counts.items()
        if count > 1
    }
    offsets = {a: Linear(0, {n.Var(loops[a].var): 1} if a in loops else {}) for a in counts}

    corner, place = [], []
    for index in gather.indices.ranges:
        back = sum((counts[axis] - 1) * step for axis, step in index.steps if step < 0)
        first, within = Linear(index.start + back, {}), Linear(-back, {})
        for axis, step in index.steps:
            first, within = first.plus(origins[axis], step), within.plus(offsets[axis], step)
        corner.append(expression(first))
        place.append(expression(within))
    fetch = n.Copy(
        *("read", indices, n.Ref(buffer), tuple(corner), _bounds(gather.indices.shape)),
        shape=index_type(gather, whole.shape).shape,
        source=source,
    )

    slot = Linear(0, {})
    for axis, count in counts.items():
        slot = offsets[axis].plus(slot, count)
    local = n.Ref(whole.local.base, (*[n.Slice()] * at, n.Slice(expression(slot), 1)))
    given = n.Let(next(variables), n.Ref(buffer, tuple(place)), source=source)
    after = slice(at + len(counts), None)
    copy = structs.replace(
        whole,
        tensor=table,
        local=local,
        start=(*whole.start[:at], _row(gather, n.Var(given.var)), *whole.start[after]),
        within=_bounds(gather.table.shape),
        shape=(*whole.shape[:at], 1, *whole.shape[after]),
        indexed=(at,),
    )
    body: n.Block = (given, copy)
    # Past the end of an axis, what lies in the buffer is not an index of this gather.
    inside = [apply("less", expression(origins[a].plus(offsets[a])), a.size) for a in counts]
    zeros = n.Store(local, n.Const(0), source=source)
    body = (n.If(all_of(inside), body, (zeros,), source=source),)
    return fetch, *wrap([*loops.values()], body)


def _row(gather: Gather, index: n.Expr) -> n.Expr:
    """Return the row that an index names. One outside the table stays as it is, to be reported."""
    size, dtype = gather.table.shape[gather.dimension], _row_dtype(gather)
    index = index if dtype == gather.index_dtype else n.Cast(index, dtype)
    if gather.index_dtype.startswith("uint"):
        return index
    from_the_end = all_of([apply("less", index, 0), apply("greater_equal", index, -size)])
    return apply("where", from_the_end, apply("add", index, size), index)


def _bounds(shape: Shape) -> tuple[tuple[int, int], ...]:
    return tuple((0, size) for size in shape)
