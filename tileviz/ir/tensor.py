"""Whole-array terms: a graph of operations on arrays whose axes have names.

    out[i] = sum(a[i, k] * b[k] for k)    is    reduce(add, k, multiply(load a[i, k], load b[k]))

Operands line up by axis, not by position, so transposes, broadcasts and `keepdims` need no terms,
and any einsum is a product under reductions. Every conversion that NumPy makes is spelled out.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tileviz.findings import NOWHERE, DesignError, Source, unsupported
from tileviz.ir import nodes as n
from tileviz.ir.affine import UNBOUNDED, Interval, linear, result_interval, wrapped
from tileviz.ir.constants import const_of, fold_apply, fold_cast, neutral_element
from tileviz.ir.ops import WEAK, signature

_MAX_DEPTH = 128


class Axis(NamedTuple):
    """An axis of the grid, or an inner one: a loop or a slice within a step."""

    is_inner: bool
    name: str
    size: int


class AffineIndex(NamedTuple):
    """The indices `start + step * axis + ...`. With no axis it is the one index `start`."""

    start: int = 0
    steps: tuple[tuple[Axis, int], ...] = ()  # the longest first

    @classmethod
    def along(cls, axis: Axis) -> "AffineIndex":
        return cls(0, ((axis, 1),))

    def plus(self, other: "AffineIndex", times: int = 1) -> "AffineIndex":
        steps = dict(self.steps)
        for axis, step in other.steps:
            steps[axis] = steps.get(axis, 0) + step * times
        kept = sorted((s for s in steps.items() if s[1]), key=lambda s: (-abs(s[1]), s[0]))
        return AffineIndex(self.start + other.start * times, tuple(kept))

    def substituted(self, values: "Mapping[Axis, AffineIndex]") -> "AffineIndex":
        total = AffineIndex(self.start)
        for axis, step in self.steps:
            total = total.plus(values[axis] if axis in values else self.along(axis), step)
        return total

    @property
    def axis(self) -> Axis | None:
        """The axis with the shortest step."""
        return self.steps[-1][0] if self.steps else None

    @property
    def step(self) -> int:
        return self.steps[-1][1] if self.steps else 0

    @property
    def bounds(self) -> tuple[int, int]:
        """Its least and its greatest index."""
        reaches = [step * (axis.size - 1) for axis, step in self.steps]
        back = sum(reach for reach in reaches if reach < 0)
        return self.start + back, self.start + sum(reaches) - back

    @property
    def overlaps_itself(self) -> bool:
        """Whether it names some index twice, as sliding windows do."""
        pairs = itertools.pairwise(self.steps)
        return any(abs(outer) < axis.size * abs(step) for (_, outer), (axis, step) in pairs)

    @property
    def elements(self) -> range:
        """Its indices, if it has one axis at most."""
        count, step = self.axis.size if self.axis else 1, self.step or 1
        return range(self.start, self.start + count * step, step)

    def overhang(self, size: int) -> tuple[int, int]:
        """Return how far the indices reach before and after a dimension of `size`."""
        low, high = self.bounds
        return max(-low, 0), max(high + 1 - size, 0)


class TensorSlice(NamedTuple):
    """The part of a tensor that one reference sweeps, with a range for each dimension."""

    tensor: str
    shape: tuple[int, ...]  # of the tensor
    ranges: tuple[AffineIndex, ...]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(axis for each in self.ranges for axis, _ in each.steps)

    @property
    def overhangs(self) -> list[tuple[int, int]]:
        """How far it reaches past each end of the tensor, as a read under a condition may."""
        return [each.overhang(size) for each, size in zip(self.ranges, self.shape, strict=True)]

    def substituted(self, values: Mapping[Axis, AffineIndex]) -> "TensorSlice":
        return self._replace(ranges=tuple(each.substituted(values) for each in self.ranges))

    def overlaps(self, other: "TensorSlice") -> bool:
        pairs = zip(self.ranges, other.ranges, strict=False)
        return self.tensor == other.tensor and not any(
            set(one.elements).isdisjoint(two.elements) for one, two in pairs
        )


@dataclass(frozen=True, eq=False)
class Term:
    """One operation, and the array that it gives. Its `detail` depends on its `op`:

    - `const` has a number, `index` an Axis, and `load` a TensorSlice.
    - `opaque` has whatever its maker uses to name a value that was computed elsewhere.
    - `reduce` has its operation (`add`, `maximum` or `minimum`) and the Axis that it removes.
    - `take` has "take" and the Axis of its first operand, of which its second chooses one index.
    - `cumsum` has the Axis that it runs along.
    - `running_max` has an Axis. It is the maximum over the tiles of that axis so far. A `reduce`
      with one as its second operand is a sum of multiples of exp(-running_max).
    - `cast` and the NumPy functions of `ops.OPS` have none.
    """

    op: str
    args: "tuple[Term, ...]"
    dtype: n.Scalar
    detail: Any
    axes: frozenset[Axis]
    interval: Interval  # of its values, if they are integers
    depth: int
    source: Source

    @property
    def bound_axis(self) -> Axis | None:
        """The axis that it removes. Outside this term, the same Axis may have another use."""
        axis: Axis | None = self.detail[1] if self.op in ("reduce", "take") else None
        return axis

    def is_within(self, least: float, most: float) -> bool:
        return least <= self.interval[0] and self.interval[1] <= most


class TermBuilder:
    """Makes terms, and folds constants. Equal terms are one object, and so are computed once."""

    def __init__(self, *, has_float64: bool = False) -> None:
        self.source, self.has_float64 = NOWHERE, has_float64
        self._made: dict[object, Term] = {}

    def refusal(self, message: str) -> DesignError:
        return unsupported(message, at=self.source)

    def const(self, number: object, dtype: n.Scalar) -> Term:
        return self._const(const_of(number, dtype))

    def initial(self, op: str, dtype: n.Scalar) -> Term:
        """Return what a reduction starts from: its neutral element, or 0.0 as in NumPy's sum."""
        return self.const(neutral_element(op, dtype).number or 0, dtype)

    def index(self, axis: Axis) -> Term:
        # It runs on into the padding, so it may reach the size.
        return self._term("index", (), "int", axis, (0, axis.size), [axis])

    def inside(self, axis: Axis) -> Term:
        """Return a mask that is False in the padding past the end of `axis`."""
        return self.apply("less", self.index(axis), self.const(axis.size, "int"))

    def load(self, part: TensorSlice, dtype: n.Scalar, interval: Interval = UNBOUNDED) -> Term:
        return self._term("load", (), dtype, part, interval, part.axes)

    def opaque(self, detail: Any, dtype: n.Scalar, interval: Interval = UNBOUNDED) -> Term:
        return self._term("opaque", (), dtype, detail, interval)

    def cast(self, term: Term, dtype: n.Scalar) -> Term:
        if term.dtype == dtype:
            return term
        if term.op == "const":
            return self._const(fold_cast(const_of(term.detail, term.dtype), dtype))
        return self._term("cast", (term,), dtype, None, term.interval, term.axes)

    def apply(self, op: str, *given: Term) -> Term:
        dtypes, dtype = signature(op, tuple(arg.dtype for arg in given))
        args = tuple(map(self.cast, given, dtypes))
        if all(arg.op == "const" for arg in args):
            return self._const(fold_apply(op, [const_of(a.detail, a.dtype) for a in args], dtype))
        if op == "where" and args[0].op == "const":
            return args[1 if args[0].detail else 2]
        interval = result_interval(op, [arg.interval for arg in args], dtype)
        return self._term(op, args, dtype, None, interval, (a for arg in args for a in arg.axes))

    def reduce(self, op: str, term: Term, axis: Axis, *running_max: Term) -> Term:
        """Return `term` with `axis` reduced away by `add`, `maximum` or `minimum`."""
        if axis not in term.axes:
            times = self.const(axis.size, term.dtype)
            return self.apply("multiply", term, times) if op == "add" else term
        interval = reduced_interval(op, term, axis.size)
        args = (term, *running_max)
        return self._term("reduce", args, term.dtype, (op, axis), interval, term.axes - {axis})

    def take(self, term: Term, index: Term, axis: Axis) -> Term:
        """Return `term` at one index of `axis`, which may be data."""
        axes = term.axes - {axis} | index.axes
        return self._term("take", (term, index), term.dtype, ("take", axis), term.interval, axes)

    def scan(self, op: str, term: Term, axis: Axis) -> Term:
        """Return a `cumsum` or a `running_max` along an axis."""
        return self._term(op, (term,), term.dtype, axis, UNBOUNDED, term.axes | {axis})

    def with_operands(self, term: Term, args: Sequence[Term], axis: Axis | None = None) -> Term:
        """Return the same operation on other operands. `axis` replaces the one in its detail."""
        self.source = term.source
        match term.op:
            case "cast":
                return self.cast(args[0], term.dtype)
            case "reduce":
                return self.reduce(term.detail[0], args[0], axis or term.detail[1], *args[1:])
            case "take":
                return self.take(args[0], args[1], axis or term.detail[1])
            case "cumsum" | "running_max":
                return self.scan(term.op, args[0], axis or term.detail)
        return self.apply(term.op, *args) if args else term

    def position(self, index: AffineIndex) -> Term:
        """Return the value of an index, as int32."""
        parts = [self.const(index.start, "int32")] if index.start or not index.steps else []
        for axis, step in index.steps:
            part = self.cast(self.index(axis), "int32")
            parts += [part if step == 1 else self.apply("multiply", part, self.const(step, "int"))]
        return functools.reduce(functools.partial(self.apply, "add"), parts)

    def guarded(self, term: Term, index: AffineIndex, size: int, otherwise: Term) -> Term:
        """Return `term` where an index is from 0 to `size`, and `otherwise` elsewhere."""
        before, after = index.overhang(size)
        if otherwise is self.const(0, term.dtype) and is_zero_outside(term, index, size):
            return term
        for is_needed, op, limit in ((before, "greater_equal", 0), (after, "less", size)):
            if is_needed:
                moving = self.position(index._replace(start=0))
                inside = self.apply(op, moving, self.const(limit - index.start, "int32"))
                term = self.apply("where", inside, term, otherwise)
        return term

    def _const(self, const: n.Const) -> Term:
        number = bool(const.number) if const.dtype == "bool" else const.number
        return self._term("const", (), const.dtype, number, (number, number))

    def _term(
        self,
        op: str,
        args: tuple[Term, ...],
        dtype: n.Scalar,
        detail: Any,
        interval: Interval,
        axes: Iterable[Axis] = (),
    ) -> Term:
        if op != "const" and WEAK.get(dtype, dtype) == "float64" and not self.has_float64:
            raise self.refusal(
                "NumPy computes this in float64, which the chip lacks. Convert the operands with "
                ".astype('float32')."
            )
        depth = 1 + max((arg.depth for arg in args), default=0)
        if depth > _MAX_DEPTH:
            raise self.refusal(
                f"This ends a chain of over {_MAX_DEPTH} operations. "
                "Write it as a sum in a tv.range."
            )
        # By its text, -0.0 differs from 0.0 and NaN equals itself.
        key = op, args, dtype, repr(detail) if op in ("const", "opaque") else detail
        if key not in self._made:
            fields = detail, frozenset(axes), wrapped(interval, dtype), depth, self.source
            self._made[key] = Term(op, args, dtype, *fields)
        return self._made[key]


def is_zero_outside(term: Term, index: AffineIndex, size: int) -> bool:
    """Return whether a term is 0 wherever an index is not from 0 to `size`.

    That is so if it is a load which then leaves its tensor.
    """
    if term.op == "cast":
        return is_zero_outside(term.args[0], index, size)
    return term.op == "load" and (index, size) in zip(
        term.detail.ranges, term.detail.shape, strict=True
    )


def reduced_interval(op: str, term: Term, count: int) -> Interval:
    """Return bounds on a reduction of up to `count` elements of a term."""
    (low, high), times = term.interval, count if op == "add" else 1
    return min(low, low * times), max(high, high * times)


def use_counts(roots: Iterable[Term]) -> dict[Term, int]:
    """Return every term behind `roots`, each after its operands, with the number of its uses."""
    uses: dict[Term, int] = {}

    def visit(term: Term) -> None:
        if term not in uses:
            for arg in term.args:
                visit(arg)
        uses[term] = uses.get(term, 0) + 1

    for root in roots:
        visit(root)
    return uses


def as_range(index: Term) -> AffineIndex | None:
    """Return the indices that a term sweeps, or None unless it moves evenly along one axis."""
    axes = sorted(index.axes)

    def expression(term: Term) -> n.Expr:
        if term.op == "const":
            return n.Const(int(term.detail))
        if term.op == "index":
            return n.Var(axes.index(term.detail))
        if term.op in ("load", "reduce") or term.dtype not in ("int", "int64"):
            return n.Ref(id(term))  # an unknown, which is no linear function of the axes
        args = tuple(map(expression, term.args))
        return args[0] if term.op == "cast" else n.Apply(term.op, args)

    start, terms = linear(expression(index))
    match list(terms.items()):
        case []:
            return AffineIndex(start)
        case [(n.Var(at), step)]:
            return AffineIndex(start, ((axes[at], step),))
    return None
