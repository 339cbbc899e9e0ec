"""Puts the parts of a design in columns, so that all but feedback flows to the right."""

from collections import defaultdict
from graphlib import TopologicalSorter
from typing import NamedTuple

from tileviz.design import Barrier, Buffer, Design, End, Link, Tensor, Worker
from tileviz.views.chips.cores import copies


class Edge(NamedTuple):
    source: str
    target: str
    backward: bool = False  # it is drawn from right to left
    turns: bool = False  # it leaves its fifo to the right, and comes back underneath

    @property
    def left(self) -> str:
        return self.target if self.backward else self.source

    @property
    def right(self) -> str:
        return self.source if self.backward else self.target


def edges_of(design: Design) -> list[Edge]:
    """With the backward ones turned round, they form no cycle. An end at no node has none."""
    copied = copies(design)
    place = _flow_order(design, copied)
    edges = [Edge(source, target, place[target] <= place[source]) for source, target in copied]
    port = {
        pair: end.port
        for link in design.links
        for fifo, end in (*design.inputs(link.name), *design.outputs(link.name))
        for pair in ((fifo.name, link.name), (link.name, fifo.name))
    }
    for fifo in design.fifos:
        producers = _nodes_at(design, (fifo.producer,))
        consumers = _nodes_at(design, fifo.consumers)
        returns = [any(place[to] <= place[start] for start in producers) for to in consumers]
        # A fifo that only leads back lies between its ends, like any other.
        between = bool(returns) and all(returns) and producers[0] not in consumers
        edges += [Edge(start, fifo.name, between) for start in producers]
        for consumer, back in zip(consumers, returns, strict=True):
            edges.append(Edge(fifo.name, consumer, back, back and not between))
    for worker in design.workers:
        used = (n for n in worker.uses if isinstance(design.by_name.get(n), Buffer | Barrier))
        edges += [Edge(name, worker.name) for name in used]
    return sorted(edges, key=lambda edge: port.get(edge[:2], 0))


def columns_of(names: list[str], edges: list[Edge]) -> dict[str, int]:
    before: dict[str, list[str]] = {name: [] for name in names}
    after = defaultdict(list)
    for edge in edges:
        before[edge.right].append(edge.left)
        after[edge.left].append(edge.right)
    order = list(TopologicalSorter(before).static_order())
    column = dict.fromkeys(names, 0)
    for name in order:
        column[name] = max((column[other] + 1 for other in before[name]), default=0)
    # What feeds a later stage moves up to it, unless that lengthens more wires than it shortens.
    for name in reversed(order):
        if len(after[name]) >= max(len(before[name]), 1):
            column[name] = min(column[other] for other in after[name]) - 1
    return column


def _nodes_at(design: Design, ends: tuple[End | None, ...]) -> list[str]:
    nodes = (design.by_name.get(end.node or "") for end in ends if end)
    return [node.name for node in nodes if isinstance(node, Tensor | Worker | Link)]


def _flow_order(design: Design, copied: list[tuple[str, str]]) -> dict[str, int]:
    """Each node's place in an order that only feedback goes against: reverse depth-first."""
    # A tensor that is updated in place stands with the inputs.
    read = {source for source, _ in copied} & {tensor.name for tensor in design.tensors}

    def fed_by(name: str) -> list[str]:
        return [
            *(n for fifo, _ in design.outputs(name) for n in _nodes_at(design, fifo.consumers)),
            *(target for source, target in copied if source == name and target not in read),
        ]

    def starts_late(name: str) -> tuple[bool, bool]:
        inputs = design.inputs(name)
        return bool(inputs), not any(fifo.initial for fifo, _ in inputs)

    finished: list[str] = []
    seen: set[str] = set()
    stack = [("", iter(sorted((node.name for node in design.nodes), key=starts_late)))]
    while stack:
        name = next((each for each in stack[-1][1] if each not in seen), None)
        if name is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(name)
            stack.append((name, iter(fed_by(name))))
    return {name: -at for at, name in enumerate(finished)}
