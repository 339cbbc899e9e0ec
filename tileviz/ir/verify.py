"""Checks that a Program makes sense for the types that its parameters are given."""

from collections.abc import Mapping
from functools import lru_cache

from tileviz.findings import DesignError, error
from tileviz.ir import nodes as n
from tileviz.ir.types import (
    INDEX,
    IllTyped,
    Scope,
    Type,
    require_integer,
    require_storable,
    type_of,
)
from tileviz.ir.walk import blocks, operands, statements, subtree
from tileviz.layout import ArrayType

# Generated code nests once for each level, twice for an endless loop, and Python allows twenty.
MAX_NESTING = 14
MAX_EXPRESSION_DEPTH = 40
TOO_DEEP = (
    f"Loops and conditions may nest {MAX_NESTING} deep, and expressions {MAX_EXPRESSION_DEPTH}."
)

ParamTypes = tuple[ArrayType | None, ...]


def verify(program: n.Program, types: ParamTypes) -> Scope:
    """Return the type of every parameter and variable, or refuse the first bad statement."""
    try:
        return _verified(program, types)
    except _Fault as fault:
        position, message, code = fault.args
        # Equal Programs share a cache entry, so the line is looked up in this one.
        source = list(statements(program.body))[position].source
        raise DesignError(error(code, message, at=source)) from None


def check_statement(
    statement: n.Stmt, scope: Scope, params: Mapping[str, tuple[n.Role, Type | None]]
) -> dict[str | int, Type]:
    """Return the variables that a statement defines, or raise IllTyped if it is not sound."""

    def param(name: str, *roles: n.Role) -> Type:
        role, type = params.get(name, (None, None))
        if role not in roles:
            raise IllTyped(f"'{name}' is not a {' or '.join(roles)} of this program.")
        return type or INDEX

    match statement:
        case n.Let():
            return {statement.var: type_of(statement.value, scope)}
        case n.Store():
            require_storable(statement.target, statement.value, scope)
        case n.Call():
            for arg in statement.args:
                type_of(arg, scope)
        case n.For():
            require_integer(statement.start, scope, "A loop's start")
            require_integer(statement.stop, scope, "A loop's stop")
            if statement.step == 0:
                raise IllTyped("A loop's step must not be 0.")
            return {statement.var: INDEX}
        case n.If():
            if type_of(statement.condition, scope).shape:
                raise IllTyped("A condition must be one value. For arrays, use np.where.")
        case n.Acquire():
            return dict.fromkeys(statement.objects, param(statement.port, "reader", "writer"))
        case n.Release():
            param(statement.port, "reader", "writer")
        case n.Signal():
            param(statement.barrier, "barrier")
        case n.Token() if statement.sender == statement.receiver:
            raise IllTyped("A queue runs in order, and needs no token from itself.")
        case n.CacheBarrier():
            param(statement.buffer, "buffer")
            require_integer(statement.start, scope, "A barrier's start")
            require_integer(statement.count, scope, "A barrier's count")
        case n.Copy():
            tensor, local = param(statement.tensor, "tensor"), type_of(statement.local, scope)
            for start in statement.start:
                require_integer(start, scope, "A box's start")
            box = Type(statement.shape or local.shape, tensor.dtype)
            if statement.shape and box != local:
                raise IllTyped(
                    f"This copies between {box.dtype} of shape {box.shape} in '{statement.tensor}' "
                    f"and {local.dtype} of shape {local.shape}. Give both one shape and one type."
                )
            ranks = {
                len(tensor.shape),
                len(local.shape),
                len(statement.start),
                len(statement.within),
            }
            is_box = all(isinstance(i, n.Slice) and i.step == 1 for i in statement.local.index)
            if len(ranks) > 1 or tensor.dtype != local.dtype or not is_box:
                raise IllTyped(
                    "A copy needs a buffer, or a box of one, with its tensor's type and number of "
                    "axes."
                )
            if not set(statement.indexed) <= set(range(len(tensor.shape))):
                raise IllTyped(f"A copy may index only its tensor's {len(tensor.shape)} axes.")
            if any(
                stop > size for (_, stop), size in zip(statement.within, tensor.shape, strict=True)
            ):
                raise IllTyped(f"A copy must stay within its tensor, of shape {tensor.shape}.")
        case n.Multicast():
            local = type_of(statement.local, scope)
            for target in statement.targets:
                param(str(target.base), "buffer", "remote")
                if (type := type_of(target, scope)) != local:
                    raise IllTyped(
                        f"This copies {local.dtype} of shape {local.shape} into {type.dtype} of "
                        f"shape {type.shape} in '{target.base}'. Give both one shape and one type."
                    )
        case n.Transfer():
            param(statement.channel, "channel")
            param(statement.tensor, "tensor")
            require_integer(statement.offset, scope, "An offset")
            if not 0 < len(statement.sizes) == len(statement.strides):
                raise IllTyped("A transfer needs one stride for each size.")
    return {}


def depth(node: n.Node) -> int:
    return 1 + max(map(depth, operands(node)), default=0)


class _Fault(Exception):
    """The position of a bad statement, what is wrong with it, and the finding's code."""


@lru_cache(maxsize=2048)  # each core of each launch may have Programs of its own
def _verified(program: n.Program, types: ParamTypes) -> Scope:
    params = {
        param.name: (param.role, Type.of(type) if type else None)
        for param, type in zip(program.params, types, strict=True)
    }
    known: dict[str | int, Type] = {name: type for name, (_, type) in params.items() if type}
    objects: set[str | int] = {
        name for name, (role, type) in params.items() if type and role in ("buffer", "remote")
    }
    position = -1

    def check_block(block: n.Block, scope: dict[str | int, Type], level: int) -> None:
        nonlocal position
        for statement in block:
            position += 1
            if level > MAX_NESTING or depth(statement) > MAX_EXPRESSION_DEPTH:
                raise _Fault(position, TOO_DEEP, "limit")
            defined = check_statement(statement, scope, params)
            if defined.keys() & known.keys() or not all(map(well_used, subtree(statement))):
                raise IllTyped("This statement mixes up its variables; the program is damaged.")
            known.update(defined)
            if isinstance(statement, n.Acquire):
                objects.update(defined)
            for inner in blocks(statement):
                check_block(inner, scope | defined, level + 1 + isinstance(statement, n.Forever))
            if not isinstance(statement, n.For):
                scope.update(defined)

    def well_used(node: n.Node) -> bool:
        if isinstance(node, n.Var):
            return node.id not in objects
        return not isinstance(node, n.Ref) or node.base in objects

    try:
        check_block(program.body, {name: known[name] for name in objects}, 0)
    except IllTyped as fault:
        raise _Fault(position, str(fault), "structure") from None
    return known
