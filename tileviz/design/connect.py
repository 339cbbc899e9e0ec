"""Edits in the terms of a drawing: add a node, connect two nodes, spread a worker, paste.

They state no types. The fifos that they make are `inferred`, and `refit` sizes them.
"""

import math
import re
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from tileviz.design import edits
from tileviz.design.bodies import each_object
from tileviz.design.chunking import refit
from tileviz.design.inference import WORD, part_of
from tileviz.design.model import ANYWHERE, Design, End, Fifo, Link, Node, Position, Tensor, Worker
from tileviz.design.regrouping import independence_of, is_exact, keeps_values
from tileviz.findings import plural, refusal
from tileviz.ir import Slot
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.ir.tracer import Traced
from tileviz.ir.tracer.values import View
from tileviz.ir.walk import largest_acquires
from tileviz.layout import ArrayType

Kind = Literal["input", "output", "worker", "split", "join", "forward"]

FIRST_TYPE = ArrayType((48,), "int32")
MAX_SPREAD = 32
_LETTERS = {"input": "ab", "output": "cd"}
_ASIDE = 24  # pixels from a dragged node to its copy


def kind_of(node: Node) -> Kind:
    if isinstance(node, Worker):
        return "worker"
    if isinstance(node, Tensor):
        return "input" if node.role == "input" else "output"
    return node.kind


def free_name(design: Design, kind: Kind) -> str:
    if kind == "worker":
        return numbered_name("w", design.by_name)
    letters = (letter for letter in _LETTERS.get(kind, "") if letter not in design.by_name)
    return next(letters, fresh_name(kind, design.by_name))


def add_node(design: Design, kind: Kind, name: str, position: Position | None = None) -> Design:
    """Add a node. A new input is like the last one, and a new worker adds one to each element."""

    def add_one(x: View, out: View) -> None:
        out[:] = x + 1

    if kind == "worker":
        body = each_object(add_one, [Slot("reader", FIRST_TYPE), Slot("writer", FIRST_TYPE)])
        return edits.add_worker(design, name, body, position=position)
    if kind == "input" or kind == "output":
        like = [FIRST_TYPE, *(tensor.type for tensor in design.tensors if tensor.role == "input")]
        return edits.add(design, Tensor(name, like[-1], kind, kind == "output", position))
    return edits.add(design, Link(name, kind, position=position))


def with_new_nodes_in(launch: str, old: Design, new: Design) -> Design:
    """Return `new`, with the workers and links that `old` lacks in a launch."""
    for node in new.nodes:
        if not isinstance(node, Tensor) and node.name not in old.by_name and node.launch != launch:
            new = edits.update(new, node.name, launch=launch)
    return new


def why_not(design: Design, source: str, target: str) -> str | None:
    """Return why `connect` would refuse, or None if it would not."""
    start, stop = find_node(design, source), find_node(design, target)
    if start is stop:
        return "A node cannot feed itself. Send the data round through a forward."
    if len({node.launch for node in (start, stop) if not isinstance(node, Tensor)}) > 1:
        return f"'{source}' and '{target}' are in different launches, which share only tensors."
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
    """Connect two nodes. A second connection is a new branch of a split, or else a broadcast."""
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
    """Detach one consumer from a fifo. The fifo is removed with its last."""
    kept = tuple(end for end in edits.find(design, fifo, Fifo).consumers if end.node != target)
    if not kept:
        return remove(design, [fifo])
    return refit(_repacked(design, edits.update(design, fifo, consumers=kept)))


def remove(design: Design, names: Sequence[str]) -> Design:
    """Remove elements, and share each object among the branches that are left."""
    return refit(_repacked(design, edits.remove(design, names)))


def reorder(design: Design, link: str, order: Sequence[int]) -> Design:
    """Put the branches of a split or a join in another order, given by their present positions."""
    joins = edits.find(design, link, Link).kind == "join"
    branches = design.inputs(link) if joins else design.outputs(link)
    if sorted(order) != list(range(len(branches))):
        raise refusal(f"Name each of the {len(branches)} branches of '{link}' once.", nodes=[link])
    for port, (fifo, end) in enumerate(branches[at] for at in order):
        consumer = fifo.consumers.index(end) if joins else None
        design = edits.update_end(design, fifo.name, consumer, port=port)
    return design


def spread(design: Design, name: str, count: int) -> Design:
    """Put `count` copies of a worker between a split of each input and a join of each output.

    The results stay the same. A worker for which that cannot be shown is refused.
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
    if not ports or len(ports) < len(worker.program.params):
        raise refusal(f"Connect the inputs and outputs of '{name}' first.", nodes=[name])
    if any(end.layout or end.shape or fifo.initial for fifo, end in ports.values()):
        message = f"'{name}' has a fifo with a layout, a shape of its own or initial objects"
        raise refusal(f"{message}, which its copies cannot share.", nodes=[name])
    unit, reason, row_loops = independence_of(design, worker)
    if unit == "object" or row_loops:
        raise refusal(
            f"'{name}' {reason}, so copies that each get a slice could give other results. Only a "
            "body of whole-array operations on each element or each row can be spread.",
            nodes=[name],
        )
    if unit == "element" and all(fifo.inferred for fifo, _ in ports.values()):
        parts = {port: [fifo.type] * count for port, (fifo, _) in ports.items()}
        changed = refit(_with_copies(design, worker, parts, inferred=True))
        if _has_equal_slices(design, changed) and _is_same_elsewhere(design, changed):
            return changed
    parts = _stated_parts(design, worker, count, by_rows=unit == "row")
    changed = refit(_with_copies(design, worker, parts, inferred=False))
    if not _is_same_elsewhere(design, changed):
        message = f"Spreading '{name}' would resize objects that another worker depends on."
        raise refusal(f"{message} State the shape of each fifo from an input.", nodes=[name])
    return changed


def excerpt(design: Design, names: Collection[str]) -> Design:
    """Return the named nodes, with what their workers use and the fifos between them."""
    used = {name for worker in design.workers if worker.name in names for name in worker.uses}
    others = (
        part.name
        for part in design.elements
        if not isinstance(part, Fifo) and part.name not in names and part.name not in used
    )
    return edits.remove(replace(design, sequence=None), others)


def paste(design: Design, copied: Design) -> tuple[Design, dict[str, str]]:
    """Return the design with unpinned copies of `copied` in it, and the name of each copy."""
    names: dict[str, str] = {}
    for old in list(copied.by_name):
        taken = design.by_name.keys() | copied.by_name.keys()
        names[old] = _name_like(old, taken) if old in design.by_name else old
        copied = edits.rename(copied, old, names[old])
    kernels = {kernel.name: kernel for kernel in copied.kernels}
    for part in copied.elements:
        if isinstance(part, Node) and part.position:
            part = replace(part, position=(part.position[0] + _ASIDE, part.position[1] + _ASIDE))
        if hasattr(part, "tile"):
            part = replace(part, tile=ANYWHERE)
        design = edits.add(design, part)
        if isinstance(part, Worker):
            design = edits.set_body(design, part.name, Traced(part.program, kernels))
    return design, names


def find_node(design: Design, name: str) -> Node:
    node = design.by_name.get(name)
    if not isinstance(node, Node):
        raise refusal(f"The design has no node named '{name}'.")
    return node


def _has_equal_slices(before: Design, after: Design) -> bool:
    """Return whether the new links of a spread worker all cut their objects at the same places."""
    links = [link for link in after.links if link.name not in before.by_name]
    branches = (after.inputs(k.name) if k.kind == "join" else after.outputs(k.name) for k in links)
    slices = {tuple(fifo.type.shape for fifo, _ in each) for each in branches}
    return len(slices) == 1 and all(is_exact(after, link) for link in links)


def _is_same_elsewhere(before: Design, after: Design) -> bool:
    """Return whether the automatic types that followed a spread worker change no result."""
    # The worker's output may have a new name, but it keeps its place.
    fifos = zip(before.fifos, after.fifos, strict=False)
    renamed = replace(before, fifos=tuple(replace(old, name=new.name) for old, new in fifos))
    return before.tensors == after.tensors and keeps_values(renamed, after)


def _stated_parts(
    design: Design, worker: Worker, count: int, *, by_rows: bool
) -> dict[int, list[ArrayType]]:
    """Return the slices of each port's objects, cut at the same rows or elements in all."""
    types = {port: fifo.type for port, (fifo, _) in design.ports(worker).items()}
    units = min(type.shape[0] if by_rows else type.size for type in types.values())
    step = math.lcm(*(WORD // math.gcd(WORD, type.nbytes // units) for type in types.values()))
    if units % step or units < count * step:
        amount = plural(units, "row" if by_rows else "element")
        raise refusal(
            f"The objects of '{worker.name}' have {amount}, which do not make {count} slices of "
            f"whole {WORD}-byte words. Use fewer copies, or larger objects.",
            nodes=[worker.name],
        )
    each, spare = divmod(units // step, count)
    lengths = [(each + (at < spare)) * step for at in range(count)]
    parts = {
        port: [part_of(type, length * type.size // units) for length in lengths]
        for port, type in types.items()
    }
    # Equal slices of unlike shapes, such as (1, n) and (n,), are paired flat.
    if not by_rows and len({type.shape for type in types.values()}) > 1:
        return {
            port: [ArrayType((n,), type.dtype) for n in lengths] for port, type in types.items()
        }
    return parts


def _with_copies(
    design: Design, worker: Worker, parts: Mapping[int, Sequence[ArrayType]], *, inferred: bool
) -> Design:
    """Return the design with a copy of `worker` for each of the slices that its ports are given."""
    ports, workers, before = design.ports(worker), [worker.name], design
    copy = replace(worker, tile=ANYWHERE, position=None)
    design = edits.update(design, worker.name, tile=ANYWHERE, position=None)
    for _ in range(1, max(map(len, parts.values()))):
        workers.append(free_name(design, "worker"))
        design = edits.add(design, replace(copy, name=workers[-1]))
    for port, (fifo, end) in ports.items():
        design = edits.update(design, fifo.name, inferred=inferred)
        design = _fan_out(design, fifo, end, dict(zip(workers, parts[port], strict=True)), inferred)
    return with_new_nodes_in(worker.launch, before, design)


def _fan_out(
    design: Design, fifo: Fifo, end: End, parts: Mapping[str, ArrayType], inferred: bool
) -> Design:
    """Move one end of a fifo to a new link, which has a branch for each worker in `parts`."""
    writes = end is fifo.producer
    link = free_name(design, "join" if writes else "split")
    design = add_node(design, "join" if writes else "split", link)
    consumer = None if writes else fifo.consumers.index(end)
    design = edits.update_end(design, fifo.name, consumer, node=link, port=0)
    if writes and fifo.name == f"{end.node}_out":
        design = edits.rename(design, fifo.name, fresh_name(f"{link}_out", design.by_name))
    for at, (worker, type) in enumerate(parts.items()):
        at_link, at_worker = End(link, at), End(worker, end.port)
        if writes:
            name = fresh_name(f"{worker[:180]}_out", design.by_name)
            branch = Fifo(name, type, at_worker, (at_link,), inferred=inferred)
        else:
            name = fresh_name(f"{link}_out{at}", design.by_name)
            branch = Fifo(name, type, at_link, (at_worker,), inferred=inferred)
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
    """Drop the offsets that were stated for another number of branches."""
    for link in design.links:
        branches = Design.inputs if link.kind == "join" else Design.outputs
        if link.offsets and len(branches(design, link.name)) != len(branches(before, link.name)):
            design = edits.update(design, link.name, offsets=None)
    return design


def _in_split_order(before: Design, design: Design) -> Design:
    """Put each join's branches in the order of the split that they come from.

    A join whose branches were in another order before was ordered by hand, and stays as it is.
    """
    for link in design.links:
        if link.kind == "join" and not link.offsets:
            was = _split_order(before, link)
            if was == sorted(was) and (order := _split_order(design, link)) != sorted(order):
                design = reorder(design, link.name, order)
    return design


def _split_order(design: Design, join: Link) -> list[int]:
    """Return the positions of a join's branches, with those of each split in that split's order."""
    origins = _origins(design, join)
    order = list(range(len(origins)))
    for split in {origin[0][0] for origin in origins if origin}:
        places = [at for at, origin in enumerate(origins) if origin and origin[0][0] == split]
        for place, branch in zip(places, sorted(places, key=origins.__getitem__), strict=True):
            order[place] = branch
    return order


def _origins(design: Design, join: Link) -> list[list[tuple[str, int]]]:
    """Return the splits and ports that lead to each branch of a join, outermost first."""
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


def _name_like(name: str, taken: Container[str]) -> str:
    stem = re.sub(r"\d+$", "", name[:180])
    return fresh_name(stem, taken) if stem == name else numbered_name(stem, taken)
