"""Splits long reductions and running sums, so that many cores can share them.

    sum(x[k] for k)  →  partial[p] = sum(x[p * n + k] for k);  sum(partial[p] for p)

The partial results pass through memory, as a tensor of their own.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.fusion import Judge, total_cycles
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.rewriting import digits, fresh_axis, rewritten, substituted
from tileviz.design.schedule import SplitReduction
from tileviz.findings import refusal
from tileviz.ir.naming import fresh_name
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice, Term, TermBuilder, use_counts

_SHORTEST_PART = 32  # a part is a multiple of this, which suits every chip's tiles
_PARTS = (2, 8, 64, 2048)  # the numbers of parts that are tried


def with_split_reductions(
    graph: KernelGraph, judge: Judge, model: CostModel, cores: int
) -> KernelGraph:
    """Split reductions wherever the model sees a chance on some cores, if that is faster."""
    at = 0
    while at < len(graph.ops):
        op = graph.ops[at]
        ways = dict(_splits(graph, op))
        if ways and (not (best := judge(op)) or model.may_gain_by_splitting(*best, cores)):
            cycles = {split: total_cycles(judge, ops) for split, ops in ways.items()}
            split = min(cycles, key=cycles.__getitem__)
            if cycles[split] < total_cycles(judge, [op]):
                graph = _with_split(graph, split, ways[split])
                at += len(ways[split]) - 1  # what is left of it may be split again
                continue
        at += 1
    return graph


def with_splits(graph: KernelGraph, splits: Iterable[SplitReduction]) -> KernelGraph:
    """Split the reductions that a schedule names, or refuse it."""
    for split in splits:
        ops = (op for op in graph.ops if op.name == split.operation)
        ways = dict(way for op in ops for way in _splits(graph, op, split.length))
        if split not in ways:
            raise refusal(
                f"The schedule splits a sum in '{split.operation}', which {graph.name} does not "
                "have. Use a schedule of this function, or leave schedule= out."
            )
        graph = _with_split(graph, split, ways[split])
    return graph


def _with_split(graph: KernelGraph, split: SplitReduction, ops: list[TensorOp]) -> KernelGraph:
    spliced = (new for op in graph.ops for new in (ops if op.name == split.operation else [op]))
    return replace(graph, ops=tuple(spliced), splits=(*graph.splits, split))


def _splits(
    graph: KernelGraph, op: TensorOp, length: int | None = None
) -> Iterator[tuple[SplitReduction, list[TensorOp]]]:
    """Yield each way to split a long sum, with the operations that then do the work of one."""
    scans = (term for term in op.terms if term.op == "cumsum")
    nested = {term.args[0] for term, each in op.reductions.items() if len(each.axes) > 1}
    sums = (term for term in op.reductions if term.op == "reduce" and term not in nested)
    for term in (*scans, *sums):
        scanned = {each.detail for each in use_counts(term.args) if each.args}
        axes = op.reductions[term].axes if term in op.reductions else [term.detail]
        long = [axis for axis in axes if axis.size >= 4 * _SHORTEST_PART and axis not in scanned]
        for axis in long:
            units = {math.ceil(axis.size / count / _SHORTEST_PART) for count in _PARTS}
            for each in [length] if length else sorted(_SHORTEST_PART * count for count in units):
                splitter = _Splitter(graph.terms, op, axis, each, {*graph.types})
                ways = splitter.scan(term) if term.op == "cumsum" else splitter.reduction(term)
                yield from ((SplitReduction(op.name, axis.name, each), ops) for ops in ways)
        if long:
            return


class _Splitter:
    """Cuts an axis of an operation into parts of some length. The last may be shorter."""

    def __init__(
        self, terms: TermBuilder, op: TensorOp, axis: Axis, length: int, taken: set[str]
    ) -> None:
        self.terms, self.op, self.axis, self.taken = terms, op, axis, set(taken)
        self.part = fresh_axis(math.ceil(axis.size / length), op.all_axes, "part")
        self.within = fresh_axis(length, (*op.all_axes, self.part), axis.name)
        self.index = digits([self.part, self.within])

    def reduction(self, term: Term) -> Iterator[list[TensorOp]]:
        terms, reduction, fold = self.terms, self.op.reductions[term], term.detail[0]
        neutral = "add" if reduction.op == "matmul" else fold
        operands = (
            terms.cast(self._moved(each, self.index, neutral), term.dtype)
            for each in reduction.operands
        )
        value = functools.reduce(functools.partial(terms.apply, "multiply"), operands)
        for axis in reversed(reduction.axes):
            value = terms.reduce(fold, value, self.within if axis == self.axis else axis)
        partial, load = self._stored("partial", value)
        total = terms.reduce(fold, load, self.part)
        value = rewritten(terms, self.op.value, lambda each: total if each is term else each)
        yield [partial, replace(self.op, value=value)]

    def scan(self, term: Term) -> Iterator[list[TensorOp]]:
        """Add to each part's running sum the total of the parts before it."""
        terms, op, (operand,) = self.terms, self.op, term.args
        uses = (
            each for each in op.terms if each.args and self.axis in (each.detail, each.bound_axis)
        )
        if [*uses] != [term] or AffineIndex.along(self.axis) not in op.target.ranges:
            return
        before = self._moved(operand, self.index._replace(start=-self.within.size), "add")
        totals, load = self._stored("totals", terms.reduce("add", before, self.within))
        offsets, load = self._stored("offsets", terms.scan("cumsum", load, self.part))
        own = terms.scan("cumsum", self._moved(operand, self.index, "add"), self.within)
        value = substituted(
            terms, op.value, self.axis, self.index, {term: terms.apply("add", own, load)}
        )
        target = op.target.substituted({self.axis: self.index})
        yield [totals, offsets, replace(op, target=target, value=value)]

    def _moved(self, term: Term, index: AffineIndex, fold: str) -> Term:
        """Return a term at an index of the axis, and a neutral value past the ends of that."""
        terms = self.terms
        value = substituted(terms, term, self.axis, index)
        return terms.guarded(value, index, self.axis.size, terms.initial(fold, term.dtype))

    def _stored(self, wish: str, value: Term) -> tuple[TensorOp, Term]:
        """Return an operation that stores a term for each part, and a load of its result."""
        axes = (self.part, *(axis for axis in self.op.all_axes if axis in value.axes))
        self.taken.add(name := fresh_name(f"{self.op.name}_{wish}", self.taken))
        shape, ranges = tuple(axis.size for axis in axes), tuple(map(AffineIndex.along, axes))
        target = TensorSlice(name, shape, ranges)
        return replace(self.op, target=target, value=value), self.terms.load(target, value.dtype)
