"""Folding a graph: parts that are alike are drawn once, and the first stands for them all."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from msgspec.structs import replace

from tileviz.design import Buffer, Design, End, Fifo, Link, Tensor, Worker
from tileviz.design.model import Element
from tileviz.ir.naming import fresh_name
from tileviz.ir.nodes import Copy, Param
from tileviz.ir.walk import statements

Groups = Mapping[str, list[str]]  # the members of each, by the name of the first

_MOST_BODIES = 9  # Programs of one name that are drawn apart, in a graph that is too large
_MOST_PARTS = 200  # more take seconds to lay out, and are too small to read
_MOST_IN_LAUNCH = 16


def must_fold(design: Design) -> bool:
    """Return whether a design has too many parts to draw each one."""
    return len(design.by_name) > _MOST_PARTS


def repeats(design: Design, *, is_launch: bool = False) -> Groups:
    """Group the parts that are alike, and whose neighbours are too, however far off.

    Where that leaves too many to draw, as in a systolic array, a node's neighbours do not count.
    A launch is one of many to look at, so it has less room.
    """
    most_parts, most_bodies = (_MOST_IN_LAUNCH, 1) if is_launch else (_MOST_PARTS, _MOST_BODIES)
    neighbours = _neighbours(design)
    looks = _numbered({name: _looks(part, neighbours) for name, part in design.by_name.items()})

    def among(kinds: Mapping[str, int], name: str) -> Hashable:
        return kinds[name], *sorted((port, kinds[other]) for port, other in neighbours[name])

    kinds, coarser = looks, None
    while kinds != coarser and len(set(kinds.values())) <= most_parts:
        kinds, coarser = _numbered({name: among(kinds, name) for name in kinds}), kinds
    if len(set(kinds.values())) > most_parts:
        nodes = _numbered({**looks, **_by_function(design, looks, most_bodies)})
        kinds = _numbered(
            {**nodes, **{each.name: among(nodes, each.name) for each in design.fifos}}
        )
    members = defaultdict(list)
    for name, kind in kinds.items():
        members[kind].append(name)
    return {names[0]: names for names in members.values() if len(names) > 1}


def _by_function(design: Design, looks: Mapping[str, int], most: int) -> dict[str, Hashable]:
    """Return one key for all the workers of a function that was traced to many Programs."""
    functions = {worker.name: (worker.program.name, worker.role) for worker in design.workers}
    programs = Counter(function for function, _ in {(f, looks[n]) for n, f in functions.items()})
    return {name: each for name, each in functions.items() if programs[each] > most}


def most_copies(design: Design, groups: Groups) -> int:
    return max((len(groups.get(worker.name, ())) for worker in design.workers), default=0)


def firsts(groups: Groups) -> dict[str, str]:
    """Return the part that stands for each member of a group."""
    return {member: name for name, members in groups.items() for member in members}


def folded(design: Design, groups: Groups) -> Design:
    """Return a design for drawing only, in which the first of each group stands for it all."""
    first = firsts(groups)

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
    workers = (_with_copies_of(design, w, groups.get(w.name, ())) for w in kept["workers"])
    kept["workers"] = tuple(
        replace(worker, uses=tuple(first.get(name, name) for name in worker.uses))
        for worker in workers
    )
    return replace(design, **kept)


def _with_copies_of(design: Design, worker: Worker, members: Iterable[str]) -> Worker:
    """Return a worker that also copies the tensors which only others of its group do."""
    program, uses = worker.program, worker.uses
    for other in (design.by_name[name] for name in members):
        assert isinstance(other, Worker)
        if not any(
            isinstance(design.by_name.get(name), Tensor) for name in {*other.uses} - {*uses}
        ):
            continue
        bound = design.bound(other)
        for step in (each for each in statements(other.program.body) if isinstance(each, Copy)):
            if (tensor := bound[step.tensor]) and tensor.name not in uses:
                param = Param(fresh_name(step.tensor, [p.name for p in program.params]), "tensor")
                body = (*program.body, replace(step, tensor=param.name))
                program = replace(program, params=(*program.params, param), body=body)
                uses += (tensor.name,)
    return replace(worker, program=program, uses=uses)


def _neighbours(design: Design) -> dict[str, list[tuple[int, str]]]:
    """Return each part's neighbours, with numbers for their ports. A link's are all alike."""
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
    """Return a key that like parts share. Tensors and unconnected parts share none."""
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
