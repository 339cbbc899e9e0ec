"""Fuses the operations of a graph, so that the tensors between them never leave the cores."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.online_softmax import with_online_softmax
from tileviz.compiler.graph.rewriting import inlined
from tileviz.compiler.graph.search import Candidate
from tileviz.findings import refusal
from tileviz.ir.tensor import TermBuilder

# Fusing stencils repeats their terms for each shift. Past this many, the code would be too long.
_MOST_TERMS = 80

Judge = Callable[[TensorOp], Candidate | None]  # the best blocking, if the chip has any
Merge = Callable[[TermBuilder, TensorOp, TensorOp], TensorOp | None]

_STEPS_AHEAD = 4
_MOST_TRIED = 8  # of the producers of one operation


def total_cycles(judge: Judge, ops: Iterable[TensorOp | None]) -> float:
    """Return the estimate for some operations, which is infinite if one cannot be run."""
    return sum(best.estimate.cycles if (best := op and judge(op)) else math.inf for op in ops)


def without_copies(graph: KernelGraph) -> KernelGraph:
    """Fold each operation that only moves elements into the one before it, or those after it."""
    for name in [op.name for op in graph.ops if op.is_copy]:
        ops = {op.name: op for op in graph.ops}
        if not (copy := ops.get(name)) or not copy.is_copy:
            continue
        producer = ops.get(copy.inputs[0]) if copy.value.op == "load" else None
        is_store = producer and _is_sole_use(graph, producer) and _reads_each_once(copy, producer)
        if producer and is_store and (both := inlined(graph.terms, producer, copy)):
            graph = graph.with_ops({copy: both})
            continue
        folded = {each: inlined(graph.terms, copy, each) for each in graph.consumers(copy)}
        graph = graph.with_ops({old: new for old, new in folded.items() if new})
    return graph


def merged(terms: TermBuilder, producer: TensorOp, consumer: TensorOp) -> TensorOp | None:
    """Return an operation that does the work of two, or None if there is none."""
    op = inlined(terms, producer, consumer)
    return op and with_online_softmax(terms, op)


def fused(graph: KernelGraph, judge: Judge, wishes: Mapping[str, bool]) -> KernelGraph:
    """Fuse operations into their consumers for as long as that saves time.

    `wishes` names those that are to be fused whatever that costs, and those that are not to be.
    """
    fusion = _Fusion(graph, judge, {name for name in wishes if not wishes[name]})
    # Chains of elementwise operations nearly always gain, so they need no estimates on the way.
    if total_cycles(judge, fusion.run(trusts_chains=True).ops) == math.inf:
        fusion.graph = graph
        fusion.run(trusts_chains=False)
    if left := [op.name for op in fusion.graph.ops if wishes.get(op.name)]:
        fusion.graph = with_fused(fusion.graph, left)
        fusion.run(trusts_chains=False)
    return fusion.graph


def with_fused(graph: KernelGraph, names: Iterable[str], merge: Merge = merged) -> KernelGraph:
    """Fuse some operations into their consumers, in order. Refuse one that cannot be."""
    for name in names:
        inner = {op.name: op for op in graph.ops if op.name not in graph.outputs}
        if name not in inner:
            raise refusal(
                f"The schedule fuses '{name}', which is no intermediate tensor of {graph.name}. "
                "Use a schedule of this function, or leave schedule= out."
            )
        graph = _inlined(graph, inner[name], functools.partial(merge, graph.terms))
        if left := graph.consumers(inner[name]):
            raise refusal(
                f"'{name}' cannot be fused, because '{left[0].name}' cannot compute the elements "
                "that it needs block by block. Leave it out of fuse=."
            )
    return graph


def _inlined(
    graph: KernelGraph, producer: TensorOp, merge: Callable[[TensorOp, TensorOp], TensorOp | None]
) -> KernelGraph:
    """Return a graph with an operation fused into all its consumers, if it can be into all."""
    changed = {op: both for op in graph.consumers(producer) if (both := merge(producer, op))}
    if len(changed) < len(graph.consumers(producer)):
        return graph
    return replace(graph.with_ops(changed), fused=(*graph.fused, producer.name))


class _Fusion:
    def __init__(self, graph: KernelGraph, judge: Judge, stored: set[str]) -> None:
        self.graph, self.judge, self.stored = graph, judge, stored | {*graph.outputs}
        self.merged = functools.cache(functools.partial(merged, graph.terms))

    def run(self, *, trusts_chains: bool) -> KernelGraph:
        """Take the best step again and again. Repeating an operation comes after all others."""
        while True:
            for name in [op.name for op in reversed(self.graph.ops)] if trusts_chains else ():
                # A constant that was inlined may have folded away the only use of another.
                producer = next((op for op in self.graph.ops if op.name == name), None)
                if (
                    producer
                    and name not in self.stored
                    and _is_elementwise_chain(self.graph, producer)
                ):
                    self._inline(producer)
            inner = self._candidates()
            single = [op for op in inner if _is_sole_use(self.graph, op)]
            repeated = [op for op in inner if op.is_elementwise and op not in single]
            bests = (max(ops, key=self._gain) for ops in (single, repeated) if ops)
            if best := next((op for op in bests if self._gain(op) > 0), None):
                self._inline(best)
            elif further := next(filter(None, map(self._after_a_loss, self.graph.ops)), None):
                self.graph = further
            else:
                return self.graph

    def _candidates(self) -> list[TensorOp]:
        """Return the operations that may be fused next.

        Where one reads very many, as after a Python loop, each estimate is slow and they are much
        alike. Only the last of those is tried.
        """
        inner = [op for op in self.graph.ops if op.name not in self.stored]
        producers = defaultdict[tuple[TensorOp, ...], list[TensorOp]](list)
        for op in inner:
            producers[tuple(self.graph.consumers(op))].append(op)
        skipped = {op for ops in producers.values() if len(ops) > _MOST_TRIED for op in ops[:-1]}
        return [op for op in inner if op not in skipped]

    def _after_a_loss(self, consumer: TensorOp) -> KernelGraph | None:
        """Return a faster graph with several producers in one operation, or None.

        The steps of a softmax may each lose time, until the last lets a product take one pass. So
        may the parts of a concatenation, until they share what they read.
        """
        graph, before = self.graph, total_cycles(self.judge, self.graph.ops)
        joins = consumer.is_elementwise and sum(op.name in consumer.inputs for op in graph.ops) > 1
        for step in range(_STEPS_AHEAD if consumer.products else 2 if joins else 0):
            inner = (op for op in reversed(graph.ops) if op.name not in self.stored)
            own = (op for op in inner if [c.name for c in graph.consumers(op)] == [consumer.name])
            if not (producer := next(own, None)) or (producer.products and not step):
                return None
            graph = _inlined(graph, producer, self.merged)
            if total_cycles(self.judge, graph.ops) < before:
                return graph
        return None

    def _gain(self, producer: TensorOp) -> float:
        consumers = self.graph.consumers(producer)
        results = [self.merged(producer, each) for each in consumers]
        for before, op in zip(consumers, results, strict=True):
            if op and len(op.terms) > max(_MOST_TERMS, len(before.terms) + len(producer.terms)):
                return 0
        after = total_cycles(self.judge, results)
        return total_cycles(self.judge, (producer, *consumers)) - after if after < math.inf else 0

    def _inline(self, producer: TensorOp) -> None:
        self.graph = _inlined(self.graph, producer, self.merged)


def _is_sole_use(graph: KernelGraph, op: TensorOp) -> bool:
    return op.name not in graph.outputs and len(graph.consumers(op)) == 1


def _reads_each_once(consumer: TensorOp, producer: TensorOp) -> bool:
    """Return whether a consumer reads a tensor at one index, and no element twice."""
    load, *others = (each for each in consumer.loads if each.tensor == producer.name)
    size = math.prod(axis.size for axis in {*load.axes, *consumer.axes})
    return not others and size <= math.prod(load.shape)


def _is_elementwise_chain(graph: KernelGraph, producer: TensorOp) -> bool:
    if not (producer.is_elementwise and _is_sole_use(graph, producer)):
        return False
    (consumer,) = graph.consumers(producer)
    return not consumer.products and _reads_each_once(consumer, producer)
