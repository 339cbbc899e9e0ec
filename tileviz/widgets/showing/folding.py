"""Folds the parts of a design that repeat, so that sixteen cores can be drawn as one."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from msgspec.structs import replace

from tileviz.design import Buffer, Design, End, Fifo, Link, Worker
from tileviz.design.model import Element

MANY = 8  # copies of a worker, above which a design starts folded

Groups = Mapping[str, list[str]]  # the members of each, by the name of the first


def repeats(design: Design) -> Groups:
    """Parts repeat each other if they are alike, and so are their neighbours, however far off."""
    neighbours = _neighbours(design)
    kinds = _numbered({name: _looks(part, neighbours) for name, part in design.by_name.items()})
    while True:
        finer = _numbered(
            {
                name: (kind, *sorted((port, kinds[other]) for port, other in neighbours[name]))
                for name, kind in kinds.items()
            }
        )
        if finer == kinds:
            break
        kinds = finer
    members = defaultdict(list)
    for name, kind in kinds.items():
        members[kind].append(name)
    return {names[0]: names for names in members.values() if len(names) > 1}


def most_copies(design: Design, groups: Groups) -> int:
    return max((len(groups.get(worker.name, ())) for worker in design.workers), default=0)


def folded(design: Design, groups: Groups) -> Design:
    """For drawing only: the first of each group stands for all of it."""
    first = {member: name for name, members in groups.items() for member in members}

    def standing_in(end: End) -> End:
        return replace(end, node=first.get(end.node or "", end.node))

    def merged(fifo: Fifo) -> Fifo:
        consumers = {end.node: end for end in map(standing_in, fifo.consumers)}
        producer = fifo.producer and standing_in(fifo.producer)
        return replace(fifo, producer=producer, consumers=tuple(consumers.values()))

    kept = {
        shelf: tuple(p for p in getattr(design, shelf) if first.get(p.name, p.name) == p.name)
        for shelf in ("workers", "links", "fifos", "buffers", "barriers")
    }
    kept["fifos"] = tuple(map(merged, kept["fifos"]))
    kept["workers"] = tuple(
        replace(worker, uses=tuple(first.get(name, name) for name in worker.uses))
        for worker in kept["workers"]
    )
    return replace(design, **kept)


def _neighbours(design: Design) -> dict[str, list[tuple[int, str]]]:
    """Each with a number for how it is attached. The branches of a link are all the same."""
    found: dict[str, list[tuple[int, str]]] = {name: [] for name in design.by_name}

    def attach(part: str, other: str | None, port: int) -> None:
        if other in found:
            found[part].append((port, other))
            found[other].append((port, part))

    for fifo in design.fifos:
        for end in fifo.ends:
            port = end.port if isinstance(design.by_name.get(end.node or ""), Worker) else 0
            attach(fifo.name, end.node, 2 * port + (end is fifo.producer))
    for worker in design.workers:
        for at, name in enumerate(worker.uses):
            attach(worker.name, name, at)
    return found


def _looks(part: Element, neighbours: Mapping[str, list[tuple[int, str]]]) -> Hashable:
    """A tensor is like nothing else, and nor is a part that is not connected yet."""
    match part:
        case _ if not neighbours[part.name]:
            return part.name
        case Worker():
            return part.program
        case Link():
            return Link, part.kind
        case Fifo():
            return Fifo, part.type, part.depth, part.repeat, part.initial
        case Buffer():
            return Buffer, part.type
    return part.name


def _numbered(looks: Mapping[str, Hashable]) -> dict[str, int]:
    numbers: dict[Hashable, int] = {}
    return {name: numbers.setdefault(look, len(numbers)) for name, look in looks.items()}
