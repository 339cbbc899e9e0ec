"""Types that follow from their neighbours, so that a user states few numbers."""

import math
from collections.abc import Sequence
from fractions import Fraction

from tileviz.design.model import Design, Fifo, Link, Tensor, Worker
from tileviz.ir import nodes as n
from tileviz.ir.rates import releases
from tileviz.ir.walk import largest_acquires
from tileviz.layout import ArrayType

_COMFORTABLE_BYTES = 4096  # of one worker's object
WORD = 4  # bytes; a DMA moves nothing smaller

Carried = dict[str, int]  # elements, for each fifo whose count is known


def default_chunk(tensor: ArrayType, branches: int = 1) -> ArrayType:
    """An object type that cuts a tensor evenly, and splits evenly into whole words.

    It keeps rows whole if it can, and prefers two objects or more, so that transfers overlap.
    """
    for rows, *rest in (tensor.shape, (tensor.size,)):
        row_bytes = math.prod(rest) * tensor.itemsize
        fitting = [
            count
            for count in range(branches, min(rows, _COMFORTABLE_BYTES * branches) + 1, branches)
            if rows % count == 0
            and count // branches * row_bytes <= _COMFORTABLE_BYTES
            and count // branches * row_bytes % WORD == 0
        ]
        if fitting:
            best = max(fitting, key=lambda count: (count < rows, count))
            return ArrayType((best, *rest), tensor.dtype)
    return tensor if branches == 1 else default_chunk(tensor)


def part_of(whole: ArrayType, size: int) -> ArrayType:
    """`size` elements of an object, as whole rows if they are."""
    rows, spare = divmod(size, math.prod(whole.shape[1:]))
    return ArrayType((size,) if spare or not rows else (rows, *whole.shape[1:]), whole.dtype)


def joined(parts: Sequence[ArrayType]) -> ArrayType:
    return part_of(parts[0], sum(part.size for part in parts))


def collected_type(design: Design, fifo: Fifo) -> ArrayType | None:
    """The tensor that holds all that a fifo carries in a run, if the graph shows how much."""
    size = elements_carried(design, fifo)
    if not size:
        return None
    alike = (t.type.shape for t in design.tensors if t.role == "input" and t.type.size == size)
    stacked = part_of(fifo.type, size)
    fits = (shape for shape in alike if len(stacked.shape) == 1 or shape[1:] == stacked.shape[1:])
    return ArrayType(next(fits, stacked.shape), fifo.type.dtype)


def elements_carried(design: Design, fifo: Fifo) -> int | None:
    """How many elements a fifo carries under the derived sequence. None: unknown or unbounded."""
    return all_carried(design).get(fifo.name)


def all_carried(design: Design) -> Carried:
    known: Carried = {}
    # Each pass carries the bounds further downstream. A feedback loop sets none on itself.
    for _ in design.fifos:
        before = dict(known)
        for each in design.fifos:
            if (made := _produced(design, each, known)) is not None:
                known[each.name] = (made + len(each.initial) // each.type.itemsize) * each.repeat
        if known == before:
            break
    return known


def _produced(design: Design, fifo: Fifo, known: Carried) -> int | None:
    end = fifo.producer
    if end is None:
        return None
    match design.by_name.get(end.node or ""):
        case Tensor() as tensor:
            return end.layout.length if end.layout else tensor.type.size
        case Link() as link:
            inputs = [source for source, _ in design.inputs(link.name) if source.name in known]
            rounds = [Fraction(known[source.name], source.type.size) for source in inputs]
            regroups = link.kind == "forward" and not end.padding
            return (
                int(min(rounds) * (inputs[0] if regroups else fifo).type.size) if inputs else None
            )
        case Worker() as worker:
            objects = _objects_made(design, worker, end.port, known)
            return None if objects is None else objects * fifo.type.size
    return None


def _objects_made(design: Design, worker: Worker, port: int, known: Carried) -> int | None:
    match worker.program.body:
        case (n.Forever(body),) if (released := releases(body)) is not None:
            pass
        case _:
            return None
    params, windows, firings = worker.program.params, largest_acquires(body), []
    for fifo, end in design.inputs(worker.name):
        name, size = params[end.port].name, known.get(fifo.name)
        if size is not None and released[name]:
            overlap = max(windows.get(name, 0) - released[name], 0)
            firings.append((size // fifo.type_at(end).size - overlap) // released[name])
    return max(min(firings), 0) * released[params[port].name] if firings else None
