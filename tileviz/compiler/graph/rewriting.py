"""Rewrites of an operation that keep its values: splitting an axis, and inlining a producer."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from tileviz.compiler.graph.model import TensorOp, before_widening
from tileviz.findings import DesignError
from tileviz.ir.ops import FOLDS
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder, use_counts

Values = Mapping[Axis, AffineIndex]

_LETTERS = "klmnpqrstuvw"


class _Blocked(Exception):
    """A rewrite cannot be expressed with affine indices."""


def fresh_axis(size: int, taken: Iterable[Axis], wish: str = "") -> Axis:
    """Return an axis whose name is none of those taken."""
    names = {axis.name for axis in taken}
    numbered = (f"{wish or 'k'}{number}" for number in itertools.count())
    wishes = itertools.chain([wish] if wish else _LETTERS, numbered)
    return Axis(False, next(name for name in wishes if name not in names), size)


def digits(axes: Sequence[Axis]) -> AffineIndex:
    """Return the index that counts through some axes in row-major order."""
    steps = (math.prod(axis.size for axis in axes[at + 1 :]) for at in range(len(axes)))
    return AffineIndex(0, tuple(zip(axes, steps, strict=True)))


def rewritten(terms: TermBuilder, root: Term, change: Callable[[Term], Term]) -> Term:
    """Apply `change` to every term behind `root`, after its operands."""
    done: dict[Term, Term] = {}
    for term in use_counts([root]):
        args = tuple(done[arg] for arg in term.args)
        terms.source = term.source
        done[term] = change(term if args == term.args else terms.with_operands(term, args))
    return done[root]


def substituted(
    terms: TermBuilder,
    root: Term,
    axis: Axis,
    index: AffineIndex,
    known: Mapping[Term, Term] | None = None,
) -> Term:
    """Return a term with an index in place of an axis. The `known` terms are replaced whole."""

    @functools.cache
    def visit(term: Term) -> Term:
        if known and term in known:
            return known[term]
        if axis not in term.axes:
            return term
        terms.source = term.source
        if term.op == "load":
            return terms.load(term.detail.substituted({axis: index}), term.dtype)
        if term.op == "cast" and term.args[0].op == "index":
            return terms.cast(terms.position(index), term.dtype)
        if term.detail == axis:  # it runs along the axis
            raise _Blocked
        bound = term.args[:1] if term.bound_axis == axis else ()
        return terms.with_operands(term, [*bound, *map(visit, term.args[len(bound) :])])

    return visit(root)


def _sole_axis(index: AffineIndex, size: int) -> Axis | None:
    """Return the axis that an index is, if it is one whole axis of that size."""
    axis = index.axis
    return axis if axis and axis.size == size and index == AffineIndex.along(axis) else None


def split_axis(terms: TermBuilder, op: TensorOp, axis: Axis, inner: int) -> TensorOp:
    """Return an operation in which an axis is two, of which the second has `inner` indices."""
    parts = [fresh_axis(axis.size // inner, op.all_axes, axis.name)]
    parts.append(fresh_axis(inner, (*op.all_axes, *parts), axis.name))
    index = digits(parts)

    def change(term: Term) -> Term:
        if term.bound_axis != axis:
            return term
        if term.op != "reduce":
            raise _Blocked
        fold, body = term.detail[0], substituted(terms, term.args[0], axis, index)
        return terms.reduce(fold, terms.reduce(fold, body, parts[1]), parts[0])

    value = substituted(terms, rewritten(terms, op.value, change), axis, index)
    return replace(op, target=op.target.substituted({axis: index}), value=value)


def unrolled_reductions(op: TensorOp, most: int) -> TensorOp:
    """Return an operation in which reductions of up to `most` loaded elements are written out."""
    terms = TermBuilder(has_float64=True)

    def unrolled(term: Term) -> Term | None:
        reduction = op.reductions.get(term)
        if not reduction or reduction.op not in FOLDS.values() or reduction.running_max:
            return None
        load, sizes = before_widening(*reduction.operands), [a.size for a in reduction.axes]
        if load.op != "load" or math.prod(sizes) > most:
            return None
        terms.source, places = term.source, itertools.product(*map(range, sizes))
        values = (dict(zip(reduction.axes, map(AffineIndex, at), strict=True)) for at in places)
        loads = (terms.load(load.detail.substituted(each), load.dtype) for each in values)
        parts = (terms.cast(each, term.dtype) for each in loads)
        return functools.reduce(functools.partial(terms.apply, reduction.op), parts)

    done: dict[Term, Term] = {}
    for term in op.terms:
        args = tuple(done[arg] for arg in term.args)
        done[term] = unrolled(term) or (
            term if args == term.args else terms.with_operands(term, args)
        )
    return op if done[op.value] is op.value else replace(op, value=done[op.value])


def inlined(terms: TermBuilder, producer: TensorOp, consumer: TensorOp) -> TensorOp | None:
    """Return a consumer that computes what it read from a producer, or None if it cannot."""
    try:
        while split := _needed_split(producer, consumer):
            consumer = split_axis(terms, consumer, *split)
        taken = list(consumer.all_axes)

        def change(term: Term) -> Term:
            if term.op != "load" or term.detail.tensor != producer.name:
                return term
            value = _Substitution(terms, producer, consumer, taken).at(term.detail)
            for index, size in zip(term.detail.ranges, term.detail.shape, strict=True):
                value = terms.guarded(value, index, size, terms.const(0, value.dtype))
            return value

        value = rewritten(terms, consumer.value, change)
    except (_Blocked, DesignError):  # the second is for a term that grew too deep
        return None
    parts = tuple(dict.fromkeys((*producer.parts, *consumer.parts)))
    source = consumer.source if consumer.parts else producer.source
    return replace(consumer, value=value, parts=parts, source=source)


def _needed_split(producer: TensorOp, consumer: TensorOp) -> tuple[Axis, int] | None:
    """Return an axis of a consumer that runs across a producer's digits, and where to split it."""
    for load in (each for each in consumer.loads if each.tensor == producer.name):
        for written, read in zip(producer.target.ranges, load.ranges, strict=True):
            for (_, unit), (axis, step) in itertools.product(written.steps[:-1], read.steps):
                if 0 < step < unit < step * axis.size:
                    if unit % step or axis.size % (unit // step):
                        raise _Blocked
                    return axis, unit // step
    return None


def _solved(written: AffineIndex, read: AffineIndex) -> dict[Axis, AffineIndex]:
    """Return the value of each of a dimension's digits at an index."""
    if len(written.steps) < 2:
        return {axis: read for axis, _ in written.steps}
    values = {}
    for axis, unit in written.steps:
        own = tuple((each, step // unit) for each, step in read.steps if step % unit == 0)
        values[axis] = digit = AffineIndex(read.start // unit, own)
        if any(digit.overhang(axis.size)):  # it would carry into the next digit
            raise _Blocked
        read = read.plus(digit, -unit)
    return values


class _Substitution:
    """Rewrites a producer's term in the axes of a consumer.

    A reduction takes one of the consumer's axes where that lets the two share a load.
    """

    def __init__(
        self, terms: TermBuilder, producer: TensorOp, consumer: TensorOp, taken: list[Axis]
    ) -> None:
        self.terms, self.producer, self.consumer, self.taken = terms, producer, consumer, taken
        self._fresh: dict[Axis, Axis] = {}
        self._visit = functools.cache(self._rewritten)

    def at(self, load: TensorSlice) -> Term:
        """Return the producer's value at the indices of a load."""
        pairs = zip(self.producer.target.ranges, load.ranges, strict=True)
        values = {axis: value for pair in pairs for axis, value in _solved(*pair).items()}
        return self._visit(self.producer.value, frozenset(values.items()))

    def _rewritten(self, term: Term, known: frozenset[tuple[Axis, AffineIndex]]) -> Term:
        terms, values, axis = self.terms, dict(known), None
        terms.source = term.source
        if term.op == "load":
            return terms.load(term.detail.substituted(values), term.dtype)
        if term.op == "cast" and term.args[0].op == "index":
            return terms.cast(terms.position(values[term.args[0].detail]), term.dtype)
        scopes = [known] * len(term.args)
        if bound := term.bound_axis:
            axis = self._binder(term, bound, values)
            inside = frozenset({**values, bound: AffineIndex.along(axis)}.items())
            scopes = [inside, known if term.op == "take" else inside][: len(term.args)]
        elif term.op in ("cumsum", "running_max"):
            axis = _sole_axis(values[term.detail], term.detail.size)
            others = (values[each] for each in term.axes - {term.detail})
            if not axis or any(axis in dict(each.steps) for each in others):
                raise _Blocked
        return terms.with_operands(term, list(map(self._visit, term.args, scopes)), axis)

    def _binder(self, term: Term, bound: Axis, values: Values) -> Axis:
        """Return the axis that a reduction is to run over."""
        free = {axis for each in term.axes for axis, _ in values[each].steps}
        same = _sole_axis(values[bound], bound.size) if bound in values else None
        for axis in (same, *self._sharing(term, bound, values)):
            if axis and axis not in free:
                return axis
        if bound not in self._fresh:
            self._fresh[bound] = fresh_axis(bound.size, self.taken)
            self.taken.append(self._fresh[bound])
        return self._fresh[bound]

    def _sharing(self, term: Term, bound: Axis, values: Values) -> list[Axis]:
        """Return the consumer's axes that make one of a reduction's loads one of its own."""
        loads = [each.detail for each in use_counts([term]) if each.op == "load"]
        # A product is worth more on many cores, which an axis that is reduced cannot be dealt to.
        reduction = self.producer.reductions[term]
        spared = self.consumer.axes if reduction.op == "matmul" else ()
        return [
            axis
            for axis in self.consumer.all_axes
            if axis.size == bound.size
            and axis not in spared
            and any(
                load.substituted({**values, bound: AffineIndex.along(axis)}) in self.consumer.loads
                for load in loads
                if bound in load.axes and {*load.axes} <= {*values, bound}
            )
        ]
