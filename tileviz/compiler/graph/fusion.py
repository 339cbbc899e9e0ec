"""Fuses the operations of a graph, so that the tensors between them never leave the cores."""

import functools
import math
from collections.abc import Callable

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.online_softmax import with_online_softmax
from tileviz.compiler.graph.rewriting import inlined

Cycles = Callable[[TensorOp], float]  # infinite for an operation that the chip cannot run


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


def fused(graph: KernelGraph, cycles: Cycles) -> KernelGraph:
    """Fuse operations into their consumers for as long as that saves time, the best first."""

    @functools.cache
    def merged(producer: TensorOp, consumer: TensorOp) -> TensorOp | None:
        op = inlined(graph.terms, producer, consumer)
        return op and with_online_softmax(graph.terms, op)

    def gain(producer: TensorOp) -> float:
        consumers = graph.consumers(producer)
        after = [merged(producer, consumer) for consumer in consumers]
        total = sum(cycles(op) if op else math.inf for op in after)
        return sum(map(cycles, (producer, *consumers))) - total if total < math.inf else 0

    def without(producer: TensorOp) -> KernelGraph:
        changed = {each: merged(producer, each) or each for each in graph.consumers(producer)}
        return graph.with_ops(changed)

    while True:
        # Chains of elementwise operations always gain, so they need no estimates on the way.
        for name in [op.name for op in reversed(graph.ops)]:
            producer = next(op for op in graph.ops if op.name == name)
            if _is_elementwise_chain(graph, producer):
                graph = without(producer)
        candidates = [op for op in graph.ops if _is_candidate(graph, op)]
        best = max(candidates, key=gain, default=None)
        if best is None or gain(best) <= 0:
            return graph
        graph = without(best)


def _is_sole_use(graph: KernelGraph, op: TensorOp) -> bool:
    return op.name not in graph.outputs and len(graph.consumers(op)) == 1


def _is_candidate(graph: KernelGraph, op: TensorOp) -> bool:
    """Return whether an operation has one consumer, or is cheap enough to repeat in several."""
    return _is_sole_use(graph, op) or (op.is_elementwise and op.name not in graph.outputs)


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
