"""Which parameters of a new body are inputs and which are outputs, and what types they get."""

import ast
import inspect
from collections.abc import Callable, Sequence

from tileviz.design import Design, Worker
from tileviz.design.connect import FIRST_TYPE
from tileviz.findings import refusal
from tileviz.ir import Param, Slot

PORTS = ("reader", "writer")


def parameters_of(worker: Worker, function: Callable[..., object], text: ast.Module) -> list[Param]:
    """Inputs and memories keep their roles. For the rest, what the text does comes first."""
    known = {param.name: param.role for param in worker.program.params}
    written, read = _uses(text, function.__name__)

    def param(name: str) -> Param:
        if known.get(name, "writer") != "writer":
            return Param(name, known[name])
        if name in written or name in read:
            return Param(name, "writer" if name in written else "reader")
        return Param(name, "writer" if name in known or name.startswith("out") else "reader")

    taken = inspect.signature(function).parameters.values()
    params = [param(each.name) for each in taken if each.default is each.empty]
    if params and "writer" in known.values() and all(p.role != "writer" for p in params):
        params[-1] = Param(params[-1].name, "writer")
    memories = [name for name, role in known.items() if role not in PORTS]
    if memories != [param.name for param in params if param.role not in PORTS]:
        raise refusal(f"Keep these parameters, which are not fifos: {', '.join(memories)}.")
    return params


def slots_of(design: Design, worker: Worker, params: Sequence[Param]) -> tuple[Slot, ...]:
    """Each role's types go to its new parameters in order. The rest are like the first."""
    types = design.parameter_types(worker)
    usual = next(filter(None, types), FIRST_TYPE)
    waiting = {
        role: iter([t for p, t in zip(worker.program.params, types, strict=True) if p.role == role])
        for role in {param.role for param in params}
    }
    return tuple(Slot(param.role, next(waiting[param.role], None) or usual) for param in params)


def _uses(text: ast.Module, function: str) -> tuple[set[str], set[str]]:
    """The names on the left of a function's `name[...] = ...` lines, and those on the right."""
    written, read = set(), set()
    for definition in text.body:
        if isinstance(definition, ast.FunctionDef) and definition.name == function:
            for node in ast.walk(definition):
                match node:
                    case ast.Assign([ast.Subscript(ast.Name(name))], value):
                        written.add(name)
                        read |= {each.id for each in ast.walk(value) if isinstance(each, ast.Name)}
    return written, read
