"""Edits in the terms of a drawing: add a node, connect two nodes, spread a worker.

They state no types. The fifos that they make are `inferred`, and `refit` sizes them.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from tileviz.design import edits
from tileviz.design.bodies import each_object
from tileviz.design.model import ANYWHERE, Design, End, Fifo, Link, Node, Position, Tensor, Worker
from tileviz.design.refit import refit, shares
from tileviz.findings import refusal
from tileviz.ir import Slot
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.ir.values import View
from tileviz.ir.walk import largest_acquires
from tileviz.layout import ArrayType

Kind = Literal["input", "output", "worker", "split", "join", "forward"]

FIRST_TYPE = ArrayType((48,), "int32")
MAX_SPREAD = 32
_LETTERS = {"input": "ab", "output": "cd"}


def kind_of(node: Node) -> Kind:
    if isinstance(node, Worker):
        return "worker"
    return node.role if isinstance(node, Tensor) else node.kind


def free_name(design: Design, kind: Kind) -> str:
    if kind == "worker":
        return numbered_name("w", design.by_name)
    letters = (letter for letter in _LETTERS.get(kind, "") if letter not in design.by_name)
    return next(letters, fresh_name(kind, design.by_name))


def add_node(design: Design, kind: Kind, name: str, position: Position | None = None) -> Design:
    """A new input is like the last one, and a new worker adds one to each element."""

    def add_one(x: View, out: View) -> None:
        out[:] = x + 1

    if kind == "worker":
        body = each_object(add_one, [Slot("reader", FIRST_TYPE), Slot("writer", FIRST_TYPE)])
        return edits.add_worker(design, name, body, position=position)
    if kind == "input" or kind == "output":
        like = [FIRST_TYPE, *(tensor.type for tensor in design.tensors if tensor.role == "input")]
        return edits.add(design, Tensor(name, like[-1], kind, kind == "output", position))
    return edits.add(design, Link(name, kind, position=position))


def why_not(design: Design, source: str, target: str) -> str | None:
    """Why `connect` would refuse, or None if it would not."""
    start, stop = find_node(design, source), find_node(design, target)
    if start is stop:
        return "A node cannot feed itself. Send the data round through a forward."
    if design.sequence and (isinstance(start, Tensor) or isinstance(stop, Tensor)):
        return "This design's own host sequence fills and drains its tensors. Change it in Python."
    for tensor in (node for node in (start, stop) if isinstance(node, Tensor)):
        if copier := next(design.users(tensor.name), None):
            return f"'{copier.name}' copies '{tensor.name}' itself. Change the kernel in Python."
    if kind_of(start) == "output":
        return f"'{source}' is an output, so nothing leaves it."
    if kind_of(stop) == "input":
        return f"'{target}' is an input, so nothing enters it."
    if _free_port(design, start, "writer") is None:
        if not design.outputs(source):
            return f"'{source}' has no output. Add a parameter named out to its body."
        ends = design.outputs(source)[0][0].consumers
        if any(end.node == target for end in ends):
            return f"'{source}' already feeds '{target}'."
        if isinstance(stop, Tensor) and any(map(design.is_host, ends)):
            return f"'{source}' already feeds an output. Put a forward before the second."
    if _free_port(design, stop, "reader") is None:
        more = ", or add a parameter to its body" if isinstance(stop, Worker) else ""
        return f"'{target}' has no free input. Merge the streams in a join{more}."
    return None


def connect(design: Design, source: str, target: str) -> Design:
    """A second connection from a split is a new branch; from anything else, a broadcast."""
    if reason := why_not(design, source, target):
        raise refusal(reason, nodes=[source, target])
    start, stop, before = find_node(design, source), find_node(design, target), design
    port = _free_port(design, start, "writer")
    if port is None:
        name = design.outputs(source)[0][0].name
    else:
        ending = {"input": "in", "split": f"out{port}"}.get(kind_of(start), "out")
        name = fresh_name(f"{source[:180]}_{ending}", design.by_name)
        design = edits.add(design, Fifo(name, FIRST_TYPE, End(source, port), inferred=True))
    end = End(target, _free_port(design, stop, "reader") or 0)
    design = edits.attach(design, name, end, producer=False)
    return refit(_in_split_order(before, _repacked(before, design)))


def disconnect(design: Design, fifo: str, target: str) -> Design:
    """Detaches one consumer. The fifo goes with its last."""
    kept = tuple(end for end in edits.find(design, fifo, Fifo).consumers if end.node != target)
    if not kept:
        return remove(design, [fifo])
    return refit(_repacked(design, edits.update(design, fifo, consumers=kept)))


def remove(design: Design, names: Sequence[str]) -> Design:
    """`edits.remove`, after which the remaining branches close ranks."""
    return refit(_repacked(design, edits.remove(design, names)))


def reorder(design: Design, link: str, order: Sequence[int]) -> Design:
    """Puts the branches of a split or join in another order, given by their present positions."""
    joins = edits.find(design, link, Link).kind == "join"
    branches = design.inputs(link) if joins else design.outputs(link)
    if sorted(order) != list(range(len(branches))):
        raise refusal(f"Name each of the {len(branches)} branches of '{link}' once.", nodes=[link])
    for port, (fifo, end) in enumerate(branches[at] for at in order):
        consumer = fifo.consumers.index(end) if joins else None
        design = edits.update_end(design, fifo.name, consumer, port=port)
    return design


def spread(design: Design, name: str, count: int) -> Design:
    """Puts `count` copies of a worker between a split of each input and a join of each output.

    The results stay the same if the body treats each element, or each row, on its own.
    """
    worker = edits.find(design, name, Worker)
    ports = design.ports(worker)
    if not 2 <= count <= MAX_SPREAD:
        raise refusal(f"A worker can be spread over 2 to {MAX_SPREAD} tiles.", nodes=[name])
    if any(each.role != "compute" for each in design.workers):
        message = f"'{name}' already runs on every core in use. Pass cores= to tv.compile."
        raise refusal(message, nodes=[name])
    if worker.uses or max(largest_acquires(worker.program.body).values(), default=0) > 1:
        message = f"'{name}' keeps a buffer or a window of objects, which its copies cannot share."
        raise refusal(message, nodes=[name])
    if len(ports) < len(worker.program.params):
        raise refusal(f"Connect the inputs and outputs of '{name}' first.", nodes=[name])
    workers = [name]
    design = edits.update(design, name, tile=ANYWHERE, position=None)
    for _ in range(1, count):
        workers.append(free_name(design, "worker"))
        design = edits.add(design, replace(edits.find(design, name, Worker), name=workers[-1]))
    for fifo, end in ports.values():
        design = _fan_out(design, fifo, end, workers)
    return refit(design)


def find_node(design: Design, name: str) -> Node:
    node = design.by_name.get(name)
    if not isinstance(node, Node):
        raise refusal(f"The design has no node named '{name}'.")
    return node


def _fan_out(design: Design, fifo: Fifo, end: End, workers: Sequence[str]) -> Design:
    """Moves one end of a fifo to a new link, which has a branch for each worker."""
    writes = end is fifo.producer
    link = free_name(design, "join" if writes else "split")
    design = add_node(design, "join" if writes else "split", link)
    consumer = None if writes else fifo.consumers.index(end)
    design = edits.update_end(design, fifo.name, consumer, node=link, port=0)
    if writes and fifo.name == f"{workers[0]}_out":
        design = edits.rename(design, fifo.name, fresh_name(f"{link}_out", design.by_name))
    parts = shares(fifo.type, fifo.type.size, len(workers))
    for at, (worker, type) in enumerate(zip(workers, parts, strict=True)):
        at_link, at_worker = End(link, at), End(worker, end.port)
        if writes:
            name = fresh_name(f"{worker[:180]}_out", design.by_name)
            branch = Fifo(name, type, at_worker, (at_link,), inferred=fifo.inferred)
        else:
            name = fresh_name(f"{link}_out{at}", design.by_name)
            branch = Fifo(name, type, at_link, (at_worker,), inferred=True)
        design = edits.add(design, branch)
    return design


def _free_port(design: Design, node: Node, role: Literal["reader", "writer"]) -> int | None:
    attached = design.inputs(node.name) if role == "reader" else design.outputs(node.name)
    taken = {end.port for _, end in attached}
    if isinstance(node, Worker):
        ports = (at for at, param in enumerate(node.program.params) if param.role == role)
        return next((port for port in ports if port not in taken), None)
    if kind_of(node) == ("join" if role == "reader" else "split"):
        return max(taken, default=-1) + 1
    return None if taken else 0


def _repacked(before: Design, design: Design) -> Design:
    """Offsets that were stated for another number of branches mean nothing now."""
    for link in design.links:
        branches = Design.inputs if link.kind == "join" else Design.outputs
        if link.offsets and len(branches(design, link.name)) != len(branches(before, link.name)):
            design = edits.update(design, link.name, offsets=None)
    return design


def _in_split_order(before: Design, design: Design) -> Design:
    """A join takes the branches of a split in the split's order, however they were drawn."""
    for link in design.links:
        if link.kind == "join" and not link.offsets:
            origins = _origins(design, link)
            if origins != _origins(before, link) and all(origins):
                order = sorted(range(len(origins)), key=lambda at: origins[at])
                if len({origin[0][0] for origin in origins}) == 1:
                    design = reorder(design, link.name, order)
    return design


def _origins(design: Design, join: Link) -> list[list[tuple[str, int]]]:
    """For each branch of a join, the splits that lead to it and their ports, outermost first."""
    origins = []
    for fifo, _ in design.inputs(join.name):
        route: list[tuple[str, int]] = []
        end, seen = fifo.producer, set()
        while end and end.node and end.node not in seen:
            seen.add(end.node)
            node = design.by_name.get(end.node)
            if isinstance(node, Link) and node.kind == "split":
                route.insert(0, (node.name, end.port))
            end = next((source.producer for source, _ in design.inputs(end.node)), None)
        origins.append(route)
    return origins
