"""The functions of the script: their text, and how the builder is given them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from tileviz.design import Design, Worker
from tileviz.design.model import Sequence as HostSequence
from tileviz.findings import DesignError
from tileviz.ir import nodes as n
from tileviz.ir import to_python
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import tidy
from tileviz.ir.verify import verify
from tileviz.ir.walk import map_operands, operands, rewrite, statements, subtree
from tileviz.kernels import STOCK, Kernel


@dataclass(frozen=True)
class PrintedFunction:
    """A function of the script. Tracing this repeats its transfers, and runs no generated code."""

    printed: n.Program

    def __call__(self, *args: Any) -> None:
        given = dict(zip((param.name for param in self.printed.params), args, strict=True))
        for step in statements(self.printed.body):
            if isinstance(step, n.Transfer):
                getattr(given[step.channel], step.direction)(given[step.tensor])

    @property
    def text(self) -> str:
        return to_python(self.printed)


class PerObject(NamedTuple):
    """A worker as `Builder.map` makes it."""

    function: n.Program
    window: int


def is_stock(kernel: Kernel) -> bool:
    """Return whether `tv.kernels` has a kernel, whatever its name and its options' values."""
    stock = STOCK.get(kernel.stock or "")
    if not stock or not stock.simple:
        return False
    if dict(kernel.options).keys() != dict(stock.kernel.options).keys():
        return False
    return replace(stock.kernel.using(**dict(kernel.options)), name=kernel.name) == kernel


def is_traceable(design: Design, owner: Worker | HostSequence) -> bool:
    """Return whether tracing the printed Program gives it back."""
    program = owner.program
    if isinstance(owner, Worker) and any(p.role == "channel" for p in program.params):
        return False  # the builder gives these only to the host
    names = [program.name, *(param.name for param in program.params)]
    if None in design.arguments(owner) or any(fresh_identifier(name, ()) != name for name in names):
        return False
    try:
        verify(program, design.parameter_types(owner))
    except DesignError:
        return False
    if any(map(_python_would_simplify, (p for s in statements(program.body) for p in subtree(s)))):
        return False
    kinds = set(map(type, statements(program.body)))
    is_finished = n.Finish in kinds or n.Transfer not in kinds
    return is_finished and not _has_inlined_variable(
        facts_of(program, design.parameter_types(owner))
    )


def _has_inlined_variable(facts: Facts) -> bool:
    """Return whether tracing would put some variable's value in the places where it is used."""
    values = (step.value for step in facts.statements if isinstance(step, n.Let))
    if any(facts.type_of(each).dtype == "int" and not facts.reads_memory(each) for each in values):
        return True
    body = facts.program.body
    unnamed = rewrite(body, lambda s: [replace(s, label=n.UNNAMED) if isinstance(s, n.Let) else s])
    return tidy(unnamed) != body


def _python_would_simplify(node: n.Node) -> bool:
    """Return whether a node is one that a file may hold, but tracing Python never makes."""
    match node:
        case n.Apply() | n.Cast() | n.Reduce():
            return all(isinstance(operand, n.Const) for operand in operands(node))
        case n.Ref() | n.Slice() | n.For():
            return any(isinstance(o, n.Const) and o.dtype != "int" for o in operands(node))
        case n.Let():
            return isinstance(node.value, n.Const | n.Var | n.Arange | n.Table)
        case n.Store():
            return node.target == node.value
    return False


def one_pass(program: n.Program) -> tuple[n.Program, bool]:
    """Return the function for `Builder.worker`, and whether that is to repeat it."""
    match program.body:
        case (n.Forever(body),) if not (body and isinstance(body[-1], n.Forever)):
            return replace(program, body=body), True
    return program, bool(program.body) and isinstance(program.body[-1], n.Forever)


def per_object(program: n.Program) -> PerObject | None:
    """Return the function for `Builder.map`, or None unless each pass makes one object."""
    ports = [param for param in program.params if param.role in ("reader", "writer")]
    roles = [param.role for param in program.params]
    match program.body:
        case (n.Forever(body),) if roles.count("writer") == 1 and roles[-1] == "writer":
            count = len(ports)
            acquires, middle, releases = body[:count], body[count:-count], body[-count:]
        case _:
            return None
    held = {s.port: s.objects for s in acquires if isinstance(s, n.Acquire)}
    if list(held) != [port.name for port in ports] or releases != tuple(map(n.Release, held)):
        return None
    *windows, made = map(len, held.values())
    synchronises = any(isinstance(s, n.Acquire | n.Release) for s in statements(middle))
    if made > 1 or len(set(windows)) > 1 or synchronises:
        return None
    params, names = _object_parameters(program.params, held)
    function = n.Program(program.name, params, _rebased(middle, names))
    return PerObject(function, window=max(windows, default=1))


def _object_parameters(
    params: Sequence[n.Param], held: dict[str, tuple[int, ...]]
) -> tuple[tuple[n.Param, ...], dict[int, str]]:
    """Return a parameter for each held object, and each object's name. The first has its port's."""
    made, names, taken = [], {}, {param.name for param in params}
    for param in params:
        made += [] if param.name in held else [param]
        for at, var in enumerate(held.get(param.name, ())):
            names[var] = fresh_name(param.name, taken) if at else param.name
            taken.add(names[var])
            made.append(n.Param(names[var], "buffer"))
    return tuple(made), names


def _rebased(block: n.Block, names: dict[int, str]) -> n.Block:
    def rebase(node: Any) -> Any:
        if isinstance(node, n.Ref) and isinstance(node.base, int):
            node = replace(node, base=names[node.base])
        return map_operands(node, rebase)

    return rewrite(block, lambda statement: [rebase(statement)])
