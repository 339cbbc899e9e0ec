"""What no builder or edit can get wrong, and a damaged file can. Even printing relies on it."""

import math
from collections import Counter
from collections.abc import Iterator

from tileviz.design.model import Design
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.ops import OPS
from tileviz.ir.walk import statements, subtree

_PARAMETER_FIELDS = ("port", "barrier", "channel", "tensor", "buffer")


def damage_in(design: Design) -> Iterator[str]:
    """Each fault with its place in the file."""
    for name, count in Counter(element.name for element in design.elements).items():
        if count > 1:
            yield f"{count} parts are named '{name}'"
    for at, tensor in enumerate(design.tensors):
        if (blocks := tensor.mapping) and (
            len(blocks.tiles) not in (0, math.prod(map(len, blocks.edges)))
            or [ends[-1:] for ends in blocks.edges] != [(side,) for side in tensor.type.shape]
        ):
            yield f"design.tensors[{at}].mapping does not give each element one tile"
    owners = {f"workers[{at}]": worker for at, worker in enumerate(design.workers)}
    for place, owner in {**owners, "sequence": design.sequence, "origin": design.origin}.items():
        for lack in _lacks(owner.program) if owner else ():
            yield f"design.{place}.program uses {lack}, which it does not have"


def _lacks(program: Program) -> Iterator[str]:
    known: set[str | int] = {param.name for param in program.params}
    for statement in statements(program.body):
        for node in subtree(statement):
            used = [getattr(node, field) for field in _PARAMETER_FIELDS if hasattr(node, field)]
            match node:
                case n.Var(id=name) | n.Ref(base=name):
                    used.append(name)
                case n.Apply(op, args) if op not in OPS or OPS[op].arity != len(args):
                    yield f"an operation {op!r} on {len(args)} operands"
            for name in used:
                if name not in known:
                    yield f"a {'variable' if isinstance(name, int) else 'parameter'} {name!r}"
        if isinstance(statement, n.Let | n.For):
            known.add(statement.var)
        elif isinstance(statement, n.Acquire):
            known.update(statement.objects)
