"""The work of one group, as phases: one for each reduction, and then those that write.

The reader, the compute kernel and the writer all go through the same phases in the same order.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tileviz.emit.blocks.raising import Blocks
from tileviz.emit.blocks.spelling import Text, bound, called, operator
from tileviz.emit.blocks.terms import Axis, Term, ancestry
from tileviz.emit.blocks.views import View
from tileviz.emit.refusals import unsupported
from tileviz.emit.source import Names, literal
from tileviz.emit.ttlang.layouts import Geometry, Layout
from tileviz.ir.ops import cast, numpy_dtype
from tileviz.layout import is_float

FLOATS = ("float32", "bfloat16")
_EXACT = 2**24  # whole numbers up to this are float32s
_OPERATORS = ("add", "subtract", "multiply", "divide")
_FUNCTIONS = {
    **{op: op for op in ("exp", "log", "sqrt", "square", "tanh", "sin", "cos", "floor", "ceil")},
    "sign": "sign", "absolute": "abs", "negative": "neg", "maximum": "max", "minimum": "min",
    "greater": "gt", "less": "lt", "equal": "eq", "not_equal": "ne",
}
_ON_BOOLS = {
    **dict.fromkeys(["bitwise_and", "logical_and", "multiply", "minimum"], "min"),
    **dict.fromkeys(["bitwise_or", "logical_or", "add", "maximum"], "max"),
    "bitwise_xor": "ne", "not_equal": "ne", "equal": "eq",
}
_STRICT = {"greater_equal": "greater", "less_equal": "less"}
_MIRRORED = {"greater": "less", "less": "greater", "equal": "equal", "not_equal": "not_equal"}


class Stream(NamedTuple):
    """A dataflow buffer, with the tensor that it is filled from or emptied into."""

    term: Term  # a load, an index or a constant; or else the result or the reduction that it holds
    axes: tuple[Axis, ...]
    layout: Layout
    padding: float
    tensor: str
    buffer: str
    block: str


@dataclass
class Phase:
    loops: list[Axis]
    total: Stream | None = None
    reads: list[Stream] = field(default_factory=list)
    writes: list[Stream] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    known: dict[tuple[Term, Layout], Text] = field(default_factory=dict)


class Plan:
    def __init__(self, blocks: Blocks, geometry: Geometry, names: Names) -> None:
        self.geometry, self.names, self.terms = geometry, names, blocks.terms
        self.inputs: dict[tuple[Term, Layout, float], Stream] = {}
        self.totals: dict[Term, Stream] = {}
        self.outputs: dict[View, Stream] = {}
        self.phases: list[Phase] = []
        self._uses = ancestry(blocks.results.values())
        for fold in (term for term in self._uses if term.op == "fold"):
            self._reduce(fold)
        for view, term in blocks.results.items():
            self._write(view, term)

    def fill(self, number: float, layout: Layout) -> Text:
        return called(
            "ttl.block.fill", literal(float(number)), f"shape={self.geometry.shape(layout)}"
        )

    def _stream(
        self, wish: str, term: Term, axes: tuple[Axis, ...], layout: Layout, padding: float = 0
    ) -> Stream:
        names = (self.names(f"{wish}_{kind}") for kind in ("tiles", "dfb", "block"))
        return Stream(term, axes, layout, padding, *names)

    def _tiled(self, term: Term, axes: tuple[Axis, ...]) -> list[Axis]:
        tiled = [axis for axis in axes if axis in self.geometry.tiles]
        if len(tiled) > 2:
            message = "This varies along three axes of a step at once, and a tile has two."
            raise unsupported(message, at=term.source)
        return tiled

    def _write(self, view: View, term: Term) -> None:
        loops = sorted(axis for axis in self._tiled(term, view.axes) if axis.is_inner)
        if not self.phases or self.phases[-1].total or self.phases[-1].loops != loops:
            self.phases.append(Phase(loops))
        layout, phase = self.geometry.layout(view.axes, (None, None)), self.phases[-1]
        self.outputs[view] = stream = self._stream(f"new_{view.tensor}", term, view.axes, layout)
        phase.writes.append(stream)
        value = self._value(term, layout, is_root=True)
        phase.lines.append(f"{stream.block}.store({value})")

    def _reduce(self, fold: Term) -> None:
        (op, axis), (term,), terms = fold.detail, fold.args, self.terms
        terms.source, kept = fold.source, self._tiled(fold, tuple(sorted(fold.axes)))
        if any(each.is_inner for each in kept):
            raise terms.refusal(
                "This reduces inside another loop. Make that one an axis of the grid."
            )
        self._require_exact(fold)
        self.phases.append(phase := Phase([axis]))
        if len(kept) == 2:
            layout: Layout = kept[0], kept[1]
            part = self._product(fold, *kept)
        else:
            other = kept[0] if kept else None
            loads = (each.detail.axes for each in ancestry([term]) if each.op == "load")
            is_down = any(
                self.geometry.layout(axes, (None, None)) == (axis, other) for axes in loads if other
            )
            whole, layout = (
                ((axis, other), (None, other)) if is_down else ((other, axis), (other, None))
            )
            part = self._neutralised(term, op, axis, whole)
            part = called("ttl.math.neg", part) if op == "minimum" else part
            shape = f"shape={self.geometry.shape(layout)}"
            function = f"ttl.math.reduce_{'sum' if op == 'add' else 'max'}"
            part = called(function, part, f"dims=[{int(not is_down)}]", shape)
            part = called("ttl.math.neg", part) if op == "minimum" else part
        wish = "total" if op == "add" else op
        neutral = terms.neutral(op, "float32").detail
        phase.total = self.totals[fold] = self._stream(wish, fold, (), layout, neutral)
        part, before = bound(part, phase.lines, self.names, is_shared=False), Text("before")
        after = (
            operator(op, before, part) if op == "add" else _function(_FUNCTIONS[op], before, part)
        )
        phase.lines.append(f"after.store({after})")

    def _product(self, fold: Term, rows: Axis, columns: Axis) -> Text:
        (op, axis), factors = fold.detail, list(_factors(fold.args[0]))
        sides = [[f for f in factors if (columns in f.axes) == right] for right in (False, True)]
        if op != "add" or any(rows in factor.axes for factor in sides[1]):
            raise self.terms.refusal("This reduction fills a matrix, but is not a matrix product.")
        multiply = functools.partial(self.terms.apply, "multiply")
        left, right = (functools.reduce(multiply, side) for side in sides)
        return operator(
            "matmul",
            self._neutralised(left, op, axis, (rows, axis)),
            self._neutralised(right, op, axis, (axis, columns)),
        )

    def _neutralised(self, term: Term, op: str, axis: Axis, layout: Layout) -> Text:
        """Past the end of `axis` it holds what leaves the reduction unchanged."""
        terms, factors = self.terms, list(_factors(term))
        neutral = terms.neutral(op, "float32")
        are_loads = all(factor.op == "load" and axis in factor.axes for factor in factors)
        if not axis.size % self.geometry.side(axis) or (are_loads and op == "add"):
            return self._value(term, layout)
        if are_loads and len(factors) == 1:
            return self._read(factors[0], layout, neutral.detail)
        index = terms.leaf("index", axis, "int", [axis], axis.size)
        inside = self._value(terms.apply("less", index, terms.const(axis.size, "int")), layout)
        masked = called(
            "ttl.block.where", inside, self._value(term, layout), self._value(neutral, layout)
        )
        return bound(masked, self.phases[-1].lines, self.names, is_shared=True)

    def _value(self, term: Term, layout: Layout, *, is_root: bool = False) -> Text:
        phase = self.phases[-1]
        if (term, layout) not in phase.known:
            text, is_shared = self._computed(term, layout), self._uses.get(term, 0) > 1
            if is_shared or not is_root:
                text = bound(
                    text, phase.lines, self.names, is_shared=is_shared and term.op != "const"
                )
            phase.known[term, layout] = text
        return phase.known[term, layout]

    def _computed(self, term: Term, layout: Layout) -> Text:
        terms = self.terms
        terms.source = term.source
        self._require_exact(term)
        match term.op, term.args:
            case "const", _ if _fills_exactly(term.detail):
                return self.fill(term.detail, layout)
            case "const" | "index" | "load", _:
                return self._read(term, layout)
            case "fold", _:
                total = self.totals[term]
                return self.geometry.turned(Text(total.block), total.layout, layout)
            case "cast", [arg] if term.dtype == "bool":
                return self._value(terms.apply("not_equal", arg, terms.const(0, arg.dtype)), layout)
            case "cast", [arg]:
                return self._value(arg, layout)
            case op, args if op in _STRICT:
                either = terms.apply(_STRICT[op], *args), terms.apply("equal", *args)
                return self._value(terms.apply("logical_or", *either), layout)
            case op, [left, right] if op in _MIRRORED and left.op == "const":
                return self._value(terms.apply(_MIRRORED[op], right, left), layout)
            case "power", [base, exponent] if exponent.op == "const" and exponent.detail == 2:
                return self._value(terms.apply("square", base), layout)
            case "where", [condition, yes, no] if yes.op == no.op == "const":
                blocks = (
                    self._value(condition, layout),
                    self._read(yes, layout),
                    self._value(no, layout),
                )
                return called("ttl.block.where", *blocks)
        return self._applied(term, layout)

    def _applied(self, term: Term, layout: Layout) -> Text:
        op, args = term.op, [self._value(arg, layout) for arg in term.args]
        on_bools = term.args[0].dtype == "bool"
        if op == "where":
            return called("ttl.block.where", *args)
        if op == "logical_not" or (op == "invert" and on_bools):
            return _function("eq", *args, self.fill(0, layout))
        if op in _OPERATORS and not on_bools:
            return operator(op, *args)
        if name := (_ON_BOOLS if on_bools else _FUNCTIONS).get(op):
            return _function(name, *args)
        message = f"TT-Lang has no np.{op} for blocks of {term.args[0].dtype}."
        raise unsupported(message, at=term.source)

    def _read(self, leaf: Term, wanted: Layout, padding: float = 0) -> Text:
        axes = leaf.detail.axes if leaf.op == "load" else tuple(leaf.axes)
        self._tiled(leaf, axes)
        key = leaf, self.geometry.layout(axes, wanted), padding
        if key not in self.inputs:
            wish = leaf.detail.tensor if leaf.op == "load" else leaf.op
            self.inputs[key] = self._stream(wish, leaf, axes, key[1], padding)
        stream, reads = self.inputs[key], self.phases[-1].reads
        reads += [stream] * (stream not in reads)
        return self.geometry.turned(Text(stream.block), stream.layout, wanted)

    def _require_exact(self, term: Term) -> None:
        """Indices and conditions are held as floats."""
        is_small = term.dtype in ("bool", "int", "int32", "int64") and term.bound <= _EXACT
        if not (is_small or term.dtype in FLOATS):
            why = "" if is_float(term.dtype) else f", which hold whole numbers up to {_EXACT:,}"
            message = f"This computes in {term.dtype}, and TT-Lang's blocks are float32s{why}."
            raise unsupported(message, at=term.source)


def _function(name: str, *args: Text) -> Text:
    return called(f"ttl.math.{name}", *args)


def _factors(term: Term) -> Iterator[Term]:
    """Widening a float changes no value, and blocks are computed in float32."""
    if term.op == "multiply" or (term.op == "cast" and term.args[0].dtype == "bfloat16"):
        for arg in term.args:
            yield from _factors(arg)
    else:
        yield term


def _fills_exactly(number: float) -> bool:
    """`ttl.block.fill` rounds to bfloat16, so any other constant comes as a tensor."""
    with np.errstate(all="ignore"):
        return bool(float(cast(float(number), numpy_dtype("bfloat16"))) == number)
