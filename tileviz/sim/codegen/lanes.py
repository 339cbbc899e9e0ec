"""Finds the loops whose trips can all run at once, as the lanes of NumPy arrays."""

import math
from typing import NamedTuple

from tileviz.ir import nodes as n
from tileviz.ir.indexing import ZERO, Linear, is_injective, linear, steps
from tileviz.ir.ops import signature
from tileviz.ir.walk import refs, subtree, variables
from tileviz.layout import is_float
from tileviz.sim.codegen.facts import Facts

MAX_LANES = 2**20
_FEWEST_LANES = 4  # below this, Python's loop is faster

Lanes = dict[int, range]  # by loop variable, outermost first


class _Access(NamedTuple):
    ref: n.Ref
    statement: n.Stmt
    lanes: Lanes
    writes: bool


def address(ref: n.Ref, facts: Facts) -> Linear:
    """Where a reference starts in its flat buffer."""
    shape, total = facts.scope[ref.base].shape, ZERO
    for axis, index in enumerate(ref.index):
        start = index.start if isinstance(index, n.Slice) else index
        total = total.plus(linear(start, facts.scope), math.prod(shape[axis + 1 :]))
    return total


def accumulation(store: n.Store, facts: Facts) -> tuple[str, n.Expr] | None:
    """The operation and the operand of `x[i] = x[i] + operand`, if its order hardly matters."""
    value, dtype = store.value, facts.type_of(store.target).dtype
    if not isinstance(value, n.Apply) or store.target not in value.args:
        return None
    operand = value.args[value.args[0] == store.target] if len(value.args) == 2 else None
    if operand is None or value.op not in ("add", "maximum", "minimum"):
        return None
    _, result = signature(value.op, (dtype, facts.type_of(operand).dtype))
    wraps_alike = value.op == "add" and "int" in dtype and "int" in result
    # A sum of short floats rounds so coarsely that its order shows.
    coarse = value.op == "add" and is_float(dtype) and dtype.endswith("16")
    return (value.op, operand) if (result == dtype or wraps_alike) and not coarse else None


def is_vectorisable(loop: n.For, facts: Facts) -> bool:
    """Whether running each statement for all trips, in turn, equals running the trips in turn."""
    accesses: list[_Access] = []
    defined: set[int] = set()
    widest = 0

    def collect(statement: n.Stmt, lanes: Lanes) -> bool:
        nonlocal widest
        if isinstance(statement, n.For):
            values = steps(statement)
            if not values or values[MAX_LANES:]:
                return False
            inner = lanes | {statement.var: values}
            widest = max(widest, math.prod(map(len, inner.values())))
            return all(collect(each, inner) for each in statement.body)
        if not isinstance(statement, n.Let | n.Store) or _has_arrays(statement, facts):
            return False
        if isinstance(statement, n.Let):
            defined.add(statement.var)
        found = refs(statement)
        stores = isinstance(statement, n.Store)
        accesses.extend(
            _Access(r, statement, lanes, stores and at == 0) for at, r in enumerate(found)
        )
        return True

    if not collect(loop, {}) or not _FEWEST_LANES <= widest <= MAX_LANES:
        return False
    writes = (access for access in accesses if access.writes)
    return all(_is_independent(write, accesses, defined, facts) for write in writes)


def _has_arrays(statement: n.Stmt, facts: Facts) -> bool:
    loads = (part for part in subtree(statement) if isinstance(part, n.Ref | n.Var))
    return any(facts.type_of(load).shape for load in loads)


def _is_independent(
    write: _Access, accesses: list[_Access], defined: set[int], facts: Facts
) -> bool:
    """Each trip must own the elements that it writes, or only accumulate into them."""
    form, lanes = address(write.ref, facts), write.lanes
    own = {var: form.terms[n.Var(var)] for var in lanes if n.Var(var) in form.terms}
    rest = [term for term in form.terms if not (isinstance(term, n.Var) and term.id in own)]
    if any(refs(term) or not (defined | lanes.keys()).isdisjoint(variables(term)) for term in rest):
        return False
    if not is_injective([(len(lanes[var]), step * lanes[var].step) for var, step in own.items()]):
        return False
    others = [
        access
        for access in accesses
        if access is not write and facts.slot_of(access.ref) == facts.slot_of(write.ref)
    ]
    if any(a.ref.base != write.ref.base or address(a.ref, facts) != form for a in others):
        return False
    shared = lanes.keys() - own.keys()
    if not shared:
        return True
    assert isinstance(write.statement, n.Store)
    inside = [access for access in others if not shared.isdisjoint(access.lanes)]
    alone = [access.statement for access in inside] == [write.statement]
    return alone and accumulation(write.statement, facts) is not None
