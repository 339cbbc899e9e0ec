"""Cuts the distributed Program at its two barriers, into a reader, a compute worker and a writer.

Each local buffer becomes a fifo, whose acquires and releases then do what the barriers did.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.compiler.nests import Typed, copy_direction
from tileviz.compiler.schedule import LoopSchedule
from tileviz.design import Design
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.walk import map_blocks, map_operands, refs, rewrite, statements


class Workers(NamedTuple):
    """The Programs of one core's three workers. A kernel that reads nothing has no reader."""

    reader: Program | None
    compute: Program
    writer: Program


def cut(typed: Typed, *, has_trips: bool, local: Collection[str] = ()) -> Workers:
    """Cut a Program at its barriers. With `has_trips`, they are in the tiled loop.

    The buffers that are `local` stay buffers, of the compute worker.
    """
    copies = [statement for statement in statements(typed.body) if isinstance(statement, n.Copy)]
    sources = {_port(copy): copy.source for copy in copies}
    for param in typed.program.params:
        # The indices that go on to a scatter have no copy of their own.
        if param.role == "buffer" and param.name not in local:
            sources.setdefault(param.name, copies[-1].source)
    incoming = [_port(copy) for copy in copies if copy.direction == "read"]
    outgoing = [port for port in sources if port not in incoming]
    objects = dict(zip(sources, typed.fresh_variables(), strict=False))

    def acquires(ports: list[str]) -> n.Block:
        return tuple(n.Acquire(port, (objects[port],), source=sources[port]) for port in ports)

    def releases(ports: list[str]) -> n.Block:
        return tuple(n.Release(port, source=sources[port]) for port in ports)

    def moving(phase: n.Block) -> n.Block:
        """Hold the objects of a block's copies while they are under way."""
        direct = [part for part in phase if not isinstance(part, n.If)]
        nested = tuple(map_blocks(part, moving) for part in phase if isinstance(part, n.If))
        ports = outgoing if direct and copy_direction(direct[0]) == "write" else _filled(direct)
        return nested + acquires(ports) + tuple(_awaiting_indices(direct)) + releases(ports)

    def computing(loop: n.For) -> n.Block:
        reader, arithmetic, _ = phases(loop.body)
        on_each_trip = _filled([part for part in reader if not isinstance(part, n.If)])
        streamed = on_each_trip if has_trips else list(sources)
        held = [port for port in sources if port not in streamed]
        body = group_indices(loop.body) + acquires(streamed) + arithmetic + releases(streamed)
        return (*acquires(held), replace(loop, body=body), *releases(held))

    def mover(at: int) -> Callable[[n.For], n.Block]:
        return lambda loop: (
            replace(loop, body=group_indices(loop.body) + moving(phases(loop.body)[at])),
        )

    def in_object(node: Any) -> Any:
        moved = map_operands(node, in_object)
        is_object = isinstance(node, n.Ref) and node.base not in local
        return replace(moved, base=objects[node.base]) if is_object else moved

    def program(
        name: str, params: Iterator[n.Param], change: Callable[[n.For], n.Block]
    ) -> Program:
        body = rewrite(at_barriers(typed.body, change), lambda statement: [in_object(statement)])
        return Program(name, tuple(dict.fromkeys(params)), renumber(without_unused(body)))

    def moved(direction: str, ports: list[str], role: n.Role) -> Iterator[n.Param]:
        yield from (n.Param(c.tensor, "tensor") for c in copies if c.direction == direction)
        yield from (n.Param(port, role) for port in ports)

    ports = (n.Param(port, "reader" if port in incoming else "writer") for port in sources)
    buffers = (n.Param(name, "buffer") for name in local)
    return Workers(
        program("reader", moved("read", incoming, "writer"), mover(0)) if incoming else None,
        program(typed.program.name, itertools.chain(ports, buffers), computing),
        program("writer", moved("write", outgoing, "reader"), mover(2)),
    )


def outline(schedule: LoopSchedule, target: str) -> Design:
    """Return a design that has only the kernel's tensors."""
    kernel = schedule.kernel
    return Design(kernel.program.name, target, kernel.declared())


def _port(copy: n.Copy) -> str:
    return str(copy.local.base)


def _filled(parts: Sequence[n.Stmt]) -> list[str]:
    inside = statements(tuple(parts))
    return [_port(s) for s in inside if isinstance(s, n.Copy) and s.direction == "read"]


def _awaiting_indices(parts: Sequence[n.Stmt]) -> Iterator[n.Stmt]:
    """Yield copies, which are under way together, with a wait before one that needs another."""
    under_way: set[str | int] = set()
    for part in parts:
        if any(ref.base in under_way for s in statements((part,)) for ref in refs(s)):
            yield n.Sync(source=part.source)
            under_way.clear()
        under_way.update(_filled([part]))
        yield part


def group_indices(block: n.Block) -> n.Block:
    """Return the definitions of the group's indices, which every phase may need."""
    return tuple(part for part in block[: _barriers(block)[0]] if isinstance(part, n.Let))


def _barriers(block: n.Block) -> list[int]:
    return [at for at, part in enumerate(block) if isinstance(part, n.Sync)]


def phases(block: n.Block) -> tuple[n.Block, n.Block, n.Block]:
    first, second = _barriers(block)
    return block[len(group_indices(block)) : first], block[first + 1 : second], block[second + 1 :]


def at_barriers(block: n.Block, change: Callable[[n.For], n.Block]) -> n.Block:
    """Rewrite the loop whose body has the barriers."""
    return rewrite(
        block, lambda s: change(s) if isinstance(s, n.For) and _barriers(s.body) else [s]
    )
