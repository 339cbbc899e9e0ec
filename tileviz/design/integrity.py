"""What no builder or edit can get wrong, and a damaged file can. Even printing relies on it."""

import math
from collections.abc import Iterator

from tileviz.design.model import Design
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.ops import OPS
from tileviz.ir.walk import statements, subtree

_PARAMETER_FIELDS = ("port", "barrier", "channel", "tensor", "buffer")


def damage_in(design: Design) -> Iterator[str]:
    """Each fault with its place in the file."""
    for at, tensor in enumerate(design.tensors):
        blocks = tensor.mapping
        if blocks and len(blocks.tiles) not in (0, math.prod(map(len, blocks.edges))):
            yield f"design.tensors[{at}].mapping does not give each block one tile"
    owners = {f"workers[{at}]": worker for at, worker in enumerate(design.workers)}
    for place, owner in {**owners, "sequence": design.sequence, "origin": design.origin}.items():
        for fault in _faults(owner.program) if owner else ():
            yield f"design.{place}.program uses {fault}"


def _faults(program: Program) -> Iterator[str]:
    known: set[str | int] = {param.name for param in program.params}
    for statement in statements(program.body):
        for node in subtree(statement):
            used = [getattr(node, field) for field in _PARAMETER_FIELDS if hasattr(node, field)]
            match node:
                case n.Var(id=name) | n.Ref(base=name):
                    used.append(name)
                case n.Apply(op, args) if op not in OPS or OPS[op].arity != len(args):
                    yield f"an unknown operation, {op!r} on {len(args)} operands"
                case n.For(step=step) | n.Slice(step=step) if abs(step) >= 2**63:
                    yield "a step of more than 64 bits"
            for name in used:
                if name not in known:
                    kind = "variable" if isinstance(name, int) else "parameter"
                    yield f"an unknown {kind}, {name!r}"
        if isinstance(statement, n.Let | n.For):
            known.add(statement.var)
        elif isinstance(statement, n.Acquire):
            known.update(statement.objects)
