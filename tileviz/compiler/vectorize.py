"""Vectorisation analysis: finds the loops whose trips can run at once, as the lanes of a vector.

The simulator turns a whole nest into the axes of NumPy arrays (`is_vectorisable`). A vector unit
takes one loop of a nest (`is_vector_loop`), and a matrix unit takes three (`matrix_product`).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, linear, steps
from tileviz.ir.dependence import are_apart, trips_of
from tileviz.ir.facts import Facts, accumulation, address
from tileviz.ir.footprint import Access, Footprint, accesses_in, spans
from tileviz.ir.walk import blocks, refs, statements, subtree, variables

_MOST_LANES = 2**20
_FEWEST_LANES = 4  # below this, Python's loop is faster

_ARRAY_SOURCES = (n.Ref, n.Var, n.Rearrange, n.Arange, n.Table)

Lanes = dict[int, range]  # by loop variable, outermost first


class MatrixProduct(NamedTuple):
    """A nest of `target[row, column] += left[row, inner] * right[inner, column]`."""

    store: n.Store
    left: n.Ref
    right: n.Ref
    lanes: Lanes  # of the row, the column and the inner index, in that order
    is_float: bool  # and computed in one type that BLAS takes

    @property
    def macs(self) -> int:
        return math.prod(map(len, self.lanes.values()))


def is_vectorisable(nest: n.For, facts: Facts) -> bool:
    """Return whether each statement of a nest can run for all its trips before the next does."""
    if not all(_is_elementwise(statement, facts) for statement in statements((nest,))):
        return False
    if not _FEWEST_LANES <= _lane_count(nest) <= _MOST_LANES:
        return False
    accesses = accesses_in((nest,))
    return all(_is_independent(write, accesses, facts) for write in accesses if write.writes)


def is_vector_loop(loop: n.For, facts: Facts) -> bool:
    """Return whether a loop should run on a vector unit, with any loops inside it left serial.

    The innermost parallel loop is best, as it runs along the last axis.
    """

    def has_store_left(block: n.Block) -> bool:
        rest = (s for s in block if not (isinstance(s, n.For) and _has_own_slices(s, facts)))
        return any(isinstance(s, n.Store) or any(map(has_store_left, blocks(s))) for s in rest)

    return _has_own_slices(loop, facts) and has_store_left(loop.body)


def matrix_product(loop: n.For, facts: Facts) -> MatrixProduct | None:
    """Return the matrix product that a nest of three loops computes, at any strides, or None."""
    match loop:
        case n.For(body=(n.For(body=(n.For(body=(n.Store() as store,)) as third,)) as second,)):
            loops = {each.var: steps(each) or range(0) for each in (loop, second, third)}
        case _:
            return None
    match store.value:
        case n.Apply("add", (total, n.Apply("multiply", factors))):
            left, right = (unconverted(factor) for factor in factors)
        case _:
            return None
    if not (isinstance(left, n.Ref) and isinstance(right, n.Ref)):
        return None
    forms = [address(ref, facts).terms for ref in (store.target, left, right)]
    target, one, other = ({var for var in loops if n.Var(var) in terms} for terms in forms)
    atoms = [term for terms in forms for term in terms if not isinstance(term, n.Var)]
    roles = [target & one - other, target & other - one, one & other - target]
    if total != store.target or atoms or any(len(role) != 1 for role in roles):
        return None
    dtypes = {facts.type_of(expr).dtype for expr in (store.target, *factors)}
    is_float = dtypes in ({"float32"}, {"float64"}) and is_vectorisable(loop, facts)
    return MatrixProduct(store, left, right, {var: loops[var] for (var,) in roles}, is_float)


def unconverted(factor: n.Expr) -> n.Expr:
    """Return a factor without its cast to float32, which a matrix unit does by itself."""
    return factor.value if isinstance(factor, n.Cast) and factor.dtype == "float32" else factor


def _is_elementwise(statement: n.Stmt, facts: Facts) -> bool:
    """Return whether a statement computes on single numbers, or is a loop of a fixed length."""
    if isinstance(statement, n.For):
        values = steps(statement) or range(0)
        return bool(values) and not values[_MOST_LANES:]
    loads = (part for part in subtree(statement) if isinstance(part, _ARRAY_SOURCES))
    return isinstance(statement, n.Let | n.Store) and not any(facts.type_of(x).shape for x in loads)


def _lane_count(loop: n.For) -> int:
    inner = (_lane_count(s) for s in loop.body if isinstance(s, n.For))
    return len(steps(loop) or ()) * max(inner, default=1)


def _are_lanes_apart(
    indices: Sequence[Linear], lanes: Sequence[n.For], nest: n.For, facts: Facts
) -> bool:
    """Return whether no two trips of `lanes` meet, among some indices of one axis or flat buffer.

    Every lane must move the indices by a stride, and nothing else in `nest` may move them.
    """
    terms, own = indices[0].terms, {n.Var(loop.var) for loop in lanes}
    if any(index.terms != terms for index in indices) or own - terms.keys():
        return False
    varying = {s.var for s in statements((nest,)) if isinstance(s, n.Let | n.For)}
    if any(refs(term) or not varying.isdisjoint(variables(term)) for term in terms.keys() - own):
        return False
    strides = {loop.var: terms[n.Var(loop.var)] * loop.step for loop in lanes}
    offsets = [index.constant for index in indices]
    counts = {loop.var: len(trips_of(loop, facts)) for loop in lanes}
    return are_apart([Footprint.strided(strides, min(offsets), max(offsets))], counts)


def _has_own_slices(loop: n.For, facts: Facts) -> bool:
    """Return whether each trip keeps to one index, on some axis, of every buffer that it writes."""
    accesses = accesses_in(loop.body)
    for base in {access.ref.base for access in accesses if access.writes}:
        axes = zip(*(spans(a.ref, facts) for a in accesses if a.ref.base == base), strict=True)
        shared = (
            linear(axis[0].start) for axis in axes if set(axis) == {n.Slice(axis[0].start, 1)}
        )
        if not any(_are_lanes_apart([index], [loop], loop, facts) for index in shared):
            return False
    return loop.step == 1


def _is_independent(write: Access, accesses: Sequence[Access], facts: Facts) -> bool:
    """Return whether each lane owns the elements that it writes, or only accumulates into them."""
    sharing = [a for a in accesses if facts.slot_of(a.ref) == facts.slot_of(write.ref)]
    if any(access.ref.base != write.ref.base for access in sharing):
        return False
    terms = address(write.ref, facts).terms
    own = [loop for loop in write.loops if n.Var(loop.var) in terms]
    if not _are_lanes_apart([address(a.ref, facts) for a in sharing], own, write.loops[0], facts):
        return False
    reduced = {loop.var for loop in write.loops if n.Var(loop.var) not in terms}
    if not reduced:
        return True
    assert isinstance(write.statement, n.Store)
    within = [a.statement for a in sharing if any(loop.var in reduced for loop in a.loops)]
    return within == [write.statement] * 2 and accumulation(write.statement, facts) is not None
