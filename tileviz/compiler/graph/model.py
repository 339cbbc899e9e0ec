"""The kernel graph: operations that each compute one tensor, joined by those tensors.

    scores[i, j] = reduce(add, k, multiply(load q[i, k], load k[j, k]))

A load outside its tensor gives 0. Fusing two operations gives one operation with a larger term.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tileviz.design.schedule import SplitReduction
from tileviz.findings import Source
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tensor import Axis, TensorSlice, Term, TermBuilder, use_counts
from tileviz.layout import Array, ArrayType, DType, as_dtype


class Reduction(NamedTuple):
    """Directly nested reductions of one kind, taken as one. A `take` counts as a reduction."""

    op: str
    axes: tuple[Axis, ...]  # the outermost first
    operands: tuple[Term, ...]  # of a product, the two factors before they were widened
    running_max: Term | None = None

    @classmethod
    def of(cls, term: Term) -> "Reduction":
        (op, axis), (body, *rest) = term.detail, term.args
        if op == "take":
            return cls(op, (axis,), term.args)
        axes = [axis]
        while body.op == "reduce" and body.detail[0] == op and not (rest or body.args[1:]):
            axes.append(body.detail[1])
            (body,) = body.args
        factors = tuple(map(before_widening, body.args))
        if (op, body.op) == ("add", "multiply") and _is_product(axes, *factors):
            return cls("matmul", tuple(axes), factors, *rest)
        return cls(op, tuple(axes), (body,), *rest)


def before_widening(term: Term) -> Term:
    """Return a term without the conversions that keep its values."""
    if term.op == "cast" and np.can_cast(numpy_dtype(term.args[0].dtype), numpy_dtype(term.dtype)):
        return before_widening(term.args[0])
    return term


def _is_product(axes: list[Axis], left: Term, right: Term) -> bool:
    """Return whether a sum of products reuses a factor, as a matrix product does."""
    return left.axes != right.axes and {*axes} <= left.axes & right.axes


class Gather(NamedTuple):
    """The parts of a table that another tensor's elements name, on one of its dimensions."""

    table: TensorSlice
    dimension: int
    indices: TensorSlice
    dtype: DType
    index_dtype: DType

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes that take the place of that dimension."""
        return tuple(dict.fromkeys(self.indices.axes))

    @property
    def table_type(self) -> ArrayType:
        return ArrayType(self.table.shape, self.dtype)


@dataclass(frozen=True, eq=False)
class TensorOp:
    """An operation that computes every element of one tensor.

    Each dimension of `target` is one axis, or several whose indices follow on as digits do.
    """

    target: TensorSlice
    value: Term
    parts: tuple[str, ...]  # the names of the user's operations that it does
    source: Source
    # A cost model sets these, in the forms that it gives an operation.
    gathers: Mapping[str, Gather] = field(default_factory=dict)  # by the name that loads use
    row_major: frozenset[str] = frozenset()  # tensors, on a chip that keeps the others in tiles

    @property
    def name(self) -> str:
        return self.target.tensor

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of its result."""
        return self.target.axes

    @cached_property
    def terms(self) -> dict[Term, int]:
        """Every term, each after its operands, with the number of its uses."""
        return use_counts([self.value])

    @cached_property
    def loads(self) -> list[TensorSlice]:
        return [term.detail for term in self.terms if term.op == "load"]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        parts = [load for load in self.loads if load.tensor not in self.gathers]
        parts += [part for each in self.gathers.values() for part in (each.table, each.indices)]
        return tuple(dict.fromkeys(part.tensor for part in parts))

    @cached_property
    def reductions(self) -> dict[Term, Reduction]:
        return {term: Reduction.of(term) for term in self.terms if term.bound_axis}

    @cached_property
    def products(self) -> list[Reduction]:
        return [each for each in self.reductions.values() if each.op == "matmul"]

    @cached_property
    def all_axes(self) -> tuple[Axis, ...]:
        """The axes of its result, and then those that only its reductions have."""
        bound = (term.detail[1] for term in reversed(self.reductions))
        return tuple(dict.fromkeys((*self.axes, *bound)))

    @cached_property
    def structure(self) -> Hashable:
        """All that its cost depends on. Operations that differ only in their tensors share it."""
        numbers = {name: at for at, name in enumerate(self.inputs)}
        places = {term: at for at, term in enumerate(self.terms)}

        def described(term: Term) -> Hashable:
            is_load = term.op == "load"
            detail = (
                (numbers[term.detail.tensor], *term.detail[1:]) if is_load else repr(term.detail)
            )
            return term.op, term.dtype, detail, *(places[arg] for arg in term.args)

        return self.target[1:], *map(described, self.terms)

    @property
    def is_elementwise(self) -> bool:
        return not self.reductions and all(term.op != "cumsum" for term in self.terms)

    @property
    def has_online_softmax(self) -> bool:
        return any(term.op == "running_max" for term in self.terms)

    @property
    def is_copy(self) -> bool:
        """Whether it only moves or widens elements."""
        return before_widening(self.value).op in ("load", "const")


@dataclass(frozen=True, eq=False)
class KernelGraph:
    """A function as operations on tensors. A tensor that is none of its own is scratch."""

    name: str
    inputs: Mapping[str, ArrayType]
    constants: Mapping[str, Array]
    outputs: tuple[str, ...]
    ops: tuple[TensorOp, ...]  # each after those that it reads
    terms: TermBuilder
    source: Source
    # The rewrites that it has been through, in order, so that a schedule can repeat them.
    splits: tuple[SplitReduction, ...] = ()
    fused: tuple[str, ...] = ()
    # For each output that is the new value of an input, that input.
    updates: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def types(self) -> dict[str, ArrayType]:
        """The type of every tensor."""
        constants = {k: ArrayType(v.shape, as_dtype(v.dtype)) for k, v in self.constants.items()}
        made = {op.name: ArrayType(op.target.shape, as_dtype(op.value.dtype)) for op in self.ops}
        return {**self.inputs, **constants, **made}

    def consumers(self, op: TensorOp) -> list[TensorOp]:
        return self._readers.get(op.name, [])

    @cached_property
    def _readers(self) -> dict[str, list[TensorOp]]:
        readers: dict[str, list[TensorOp]] = {}
        for op in self.ops:
            for name in op.inputs:
                readers.setdefault(name, []).append(op)
        return readers

    def with_ops(self, changed: Mapping[TensorOp, TensorOp]) -> "KernelGraph":
        """Return it with some operations replaced, and without those that nothing then needs."""
        needed, kept = set(self.outputs), list[TensorOp]()
        for op in (changed.get(each, each) for each in reversed(self.ops)):
            if op.name in needed:
                needed.update(op.inputs)
                kept.append(op)
        constants = {name: array for name, array in self.constants.items() if name in needed}
        return replace(self, ops=tuple(reversed(kept)), constants=constants)
