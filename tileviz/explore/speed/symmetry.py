"""Finds the pools of a design that play the same part, by refining colours over its graph."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tileviz.design import Design, End, Fifo, Worker


class Place(NamedTuple):
    """A pool: a fifo's end by its position, or with None the one pool that both ends share."""

    fifo: str
    end: int | None


def alike(design: Design, counts: Mapping[Place, int]) -> list[list[Place]]:
    """In the order given. Pools are alike if their depths and all that surrounds them are."""
    colours, groups = _colours(design), dict[Hashable, list[Place]]()
    fifos = {fifo.name: fifo for fifo in design.fifos}
    for place, count in counts.items():
        fifo = fifos[place.fifo]
        end = None if place.end is None else fifo.ends[place.end]
        side = end and (_role(design, fifo, end), colours.get(end.node))
        groups.setdefault((colours[fifo.name], side, count), []).append(place)
    return list(groups.values())


def _colours(design: Design) -> dict[str | None, int]:
    kinds: dict[str | None, Hashable] = {
        **{tensor.name: tensor.type for tensor in design.tensors},
        **{worker.name: (worker.program.body, worker.role) for worker in design.workers},
        **{link.name: link.kind for link in design.links},
        **{fifo.name: (fifo.type, fifo.repeat) for fifo in design.fifos},
    }
    touching: dict[str | None, list[tuple[Hashable, str | None]]] = {name: [] for name in kinds}
    for fifo in design.fifos:
        for end in (end for end in fifo.ends if end.node):
            touching[fifo.name].append((_role(design, fifo, end), end.node))
            touching[end.node].append((_role(design, fifo, end), fifo.name))
    colours, distinct = _numbered(kinds), 0
    while distinct < (distinct := len(set(colours.values()))):
        around = {
            name: Counter((role, colours[other]) for role, other in others)
            for name, others in touching.items()
        }
        colours = _numbered({n: (colours[n], frozenset(around[n].items())) for n in colours})
    return colours


def _role(design: Design, fifo: Fifo, end: End) -> Hashable:
    """A worker's ports differ, but a link's branches do not."""
    is_worker = isinstance(design.by_name.get(end.node or ""), Worker)
    return end is fifo.producer, end.port if is_worker else None


def _numbered(kinds: Mapping[str | None, Hashable]) -> dict[str | None, int]:
    numbers: dict[Hashable, int] = {}
    return {name: numbers.setdefault(kind, len(numbers)) for name, kind in kinds.items()}
