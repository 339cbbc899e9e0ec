"""Fuses the operations of a graph, so that the tensors between them never leave the cores."""

import functools
import math
from collections.abc import Callable, Iterable

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.online_softmax import with_online_softmax
from tileviz.compiler.graph.rewriting import inlined
from tileviz.compiler.graph.search import Candidate

Judge = Callable[[TensorOp], Candidate | None]  # the best blocking, if the chip has any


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


def fused(graph: KernelGraph, judge: Judge) -> KernelGraph:
    """Fuse operations into their consumers for as long as that saves time."""
    fusion = _Fusion(graph, judge)
    # Chains of elementwise operations nearly always gain, so they need no estimates on the way.
    if total_cycles(judge, (result := fusion.run(trusts_chains=True)).ops) < math.inf:
        return result
    fusion.graph = graph
    return fusion.run(trusts_chains=False)


class _Fusion:
    def __init__(self, graph: KernelGraph, judge: Judge) -> None:
        self.graph, self.judge, self.merged = graph, judge, functools.cache(self._merged)

    def run(self, *, trusts_chains: bool) -> KernelGraph:
        """Take the best step again and again. Repeating an operation comes after all others."""
        while True:
            for name in [op.name for op in reversed(self.graph.ops)] if trusts_chains else ():
                producer = next(op for op in self.graph.ops if op.name == name)
                if _is_elementwise_chain(self.graph, producer):
                    self._inline(producer)
            inner = [op for op in self.graph.ops if op.name not in self.graph.outputs]
            single = [op for op in inner if _is_sole_use(self.graph, op)]
            repeated = [op for op in inner if op.is_elementwise and op not in single]
            bests = (max(ops, key=self._gain) for ops in (single, repeated) if ops)
            if not (best := next((op for op in bests if self._gain(op) > 0), None)):
                return self.graph
            self._inline(best)

    def _merged(self, producer: TensorOp, consumer: TensorOp) -> TensorOp | None:
        op = inlined(self.graph.terms, producer, consumer)
        return op and with_online_softmax(self.graph.terms, op)

    def _gain(self, producer: TensorOp) -> float:
        consumers = self.graph.consumers(producer)
        after = total_cycles(self.judge, (self.merged(producer, each) for each in consumers))
        return total_cycles(self.judge, (producer, *consumers)) - after if after < math.inf else 0

    def _inline(self, producer: TensorOp) -> None:
        consumers = self.graph.consumers(producer)
        self.graph = self.graph.with_ops({op: self.merged(producer, op) or op for op in consumers})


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
