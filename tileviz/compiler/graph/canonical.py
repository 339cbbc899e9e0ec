"""Gives an operation the same axes, however its loops were ordered, tiled or named.

out[32 * I + i] = reduce(add, K, reduce(add, k, load a[32 * I + i, 32 * K + k]))
    →    out[i] = reduce(add, k, load a[i, k])
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.graph.raising import AXIS_NAMES
from tileviz.compiler.graph.rewriting import fresh_axis
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder, use_counts


def canonical(terms: TermBuilder, op: TensorOp) -> TensorOp:
    """Return an operation of one reduction at most, with its tiles merged and its axes renamed."""
    while pair := next(_tiled_pairs(op), None):
        outer, inner = pair
        merged = inner._replace(size=outer.size * inner.size)
        op = _with_axes(terms, op, {outer: None, inner: merged})
    names = zip(reversed(op.axes), reversed(AXIS_NAMES), strict=False)
    renamed = {axis: axis._replace(name=name) for axis, name in names}
    for axis in op.all_axes[len(op.axes) :]:
        renamed[axis] = fresh_axis(axis.size, renamed.values())
    return _with_axes(terms, op, renamed)


def count_together(
    outer: Axis, inner: Axis, value: Term, targets: Iterable[TensorSlice] = ()
) -> bool:
    """Return whether two axes are only ever used as the tile and the place within it."""
    used = use_counts([value])
    if any(term.op in ("index", "cumsum") and term.detail in (outer, inner) for term in used):
        return False
    parts = (*targets, *(term.detail for term in used if term.op == "load"))
    steps = [dict(index.steps) for part in parts for index in part.ranges]
    return any(outer in each for each in steps) and all(
        each.get(outer, 0) == each.get(inner, 0) * inner.size for each in steps
    )


def _tiled_pairs(op: TensorOp) -> Iterator[tuple[Axis, Axis]]:
    for axes in (op.axes, *(each.axes for each in op.reductions.values())):
        for outer, inner in itertools.permutations(axes, 2):
            if count_together(outer, inner, op.value, [op.target]):
                yield outer, inner


def _with_axes(terms: TermBuilder, op: TensorOp, new: Mapping[Axis, Axis | None]) -> TensorOp:
    """Return an operation with other axes. One that becomes None is dropped."""
    values = {old: AffineIndex.along(axis) if axis else AffineIndex() for old, axis in new.items()}

    def moved(part: TensorSlice) -> TensorSlice:
        return part._replace(ranges=tuple(each.substituted(values) for each in part.ranges))

    done: dict[Term, Term] = {}
    for term in op.terms:
        args, terms.source = [done[arg] for arg in term.args], term.source
        own = term.detail if isinstance(term.detail, Axis) else term.bound_axis
        axis = own and new.get(own, own)
        if term.op == "load":
            done[term] = terms.load(moved(term.detail), term.dtype)
        elif term.op == "index" and axis:
            done[term] = terms.index(axis)
        else:
            done[term] = args[0] if own and not axis else terms.with_operands(term, args, axis)
    return replace(op, target=moved(op.target), value=done[op.value])
