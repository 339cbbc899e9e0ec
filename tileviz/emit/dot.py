"""The design's graph, for Graphviz. It draws whatever is there, finished or not."""

import html

import graphviz

from tileviz.design import Barrier, Buffer, Design, Fifo, Link, Tensor, Worker
from tileviz.design.launches import launch_of
from tileviz.design.model import ANYWHERE, Element

_SHAPES = {Tensor: "cylinder", Worker: "box", Link: "hexagon", Buffer: "note", Barrier: "octagon"}


def write(design: Design) -> str:
    """Return DOT text. Nodes are numbered, so that a name is only ever a label."""
    title = _label(design.name, design.target)
    graph = graphviz.Digraph(graph_attr={"rankdir": "LR", "fontname": "sans-serif", "label": title})
    graph.attr("node", fontname="sans-serif")
    graph.attr("edge", fontname="sans-serif", fontsize="10")
    drawn: list[Element] = [*design.nodes, *design.buffers, *design.barriers]
    ids: dict[str | None, str] = {part.name: f"n{at}" for at, part in enumerate(drawn)}
    homes = launch_of(design)
    clusters = {
        name: graphviz.Digraph(f"cluster{at}", graph_attr={"label": _label(f"launch {name}")})
        for at, name in enumerate(design.launches)
    }
    for at, part in enumerate(drawn):
        owner = clusters.get(min(homes.get(part.name) or {""}), graph)
        owner.node(f"n{at}", _label(part.name, *_facts(part)), shape=_SHAPES[type(part)])
    for cluster in clusters.values():
        graph.subgraph(cluster)
    for at, fifo in enumerate(design.fifos):
        _draw_fifo(graph, fifo, f"f{at}", ids)
    for worker in design.workers:
        for name in worker.uses:
            if name in ids:
                graph.edge(ids[name], ids[worker.name], style="dashed", dir="none")
    source: str = graph.source
    return source


def _draw_fifo(graph: graphviz.Digraph, fifo: Fifo, id: str, ids: dict[str | None, str]) -> None:
    """Draw a fifo. A broadcast forks at a dot, and an end that reaches no node is a small ring."""
    ends = []
    for at, end in enumerate((fifo.producer, *(fifo.consumers or [None]))):
        node = end.node if end else None
        ends.append(ids.get(node, f"{id}_{at}"))
        if node not in ids:
            graph.node(ends[-1], "", shape="circle", width="0.12")
    source, *sinks = ends
    label = _label(fifo.name, *_facts(fifo))
    if len(sinks) == 1:
        graph.edge(source, sinks[0], label)
        return
    graph.node(id, shape="point")
    graph.edge(source, id, label, arrowhead="none")
    graph.edges((id, sink) for sink in sinks)


def _facts(part: Element) -> list[str]:
    match part:
        case Fifo(cascade=True):
            return [f"cascade of {part.type}"]
        case Fifo():
            depths = [str(end.depth or part.depth) for end in part.ends] or [str(part.depth)]
            depth = "/".join(depths) if len(set(depths)) > 1 else depths[0]
            facts = [f"{part.type}, depth {depth}"]
            return [*facts, f"sent {part.repeat} times"] if part.repeat > 1 else facts
        case Tensor(role="scratch"):
            return [f"{part.kind}, {part.type}"]
        case Tensor():
            return [str(part.type)]
        case Barrier():
            return []
        case Worker():
            what = f"{part.program.name}()"
        case Link():
            what = part.kind
        case Buffer():
            what = str(part.type)
    place = ", ".join("any" if at is None else str(at) for at in part.tile)
    facts = [] if what == part.name else [what]
    return facts if part.tile == ANYWHERE else [*facts, f"on ({place})"]


def _label(*lines: str) -> str:
    """Return lines as a label in which Graphviz reads no markup."""
    text: str = graphviz.nohtml(r"\n".join(graphviz.escape(html.escape(line)) for line in lines))
    return text
