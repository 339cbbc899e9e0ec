"""How long traced arithmetic takes. It runs on a core's scalar unit, one element at a time."""

from tileviz.ir import nodes as n
from tileviz.ir.walk import operands
from tileviz.sim.codegen.facts import Facts


def operations(statement: n.Stmt, facts: Facts) -> int:
    """The loads, stores and operations on data in a statement itself, not in its blocks."""
    parts = list(operands(statement))
    if isinstance(statement, n.Call):
        passed = [arg for arg in parts if isinstance(arg, n.Ref) and facts.type_of(arg).shape]
        parts = [arg for arg in parts if arg not in passed] + [i for r in passed for i in r.index]
    return sum(_count(part, facts) for part in parts)


def _count(node: n.Expr | n.Slice, facts: Facts) -> int:
    inner = sum(_count(operand, facts) for operand in operands(node))
    match node:
        case n.Ref():
            return inner + facts.type_of(node).size
        case n.Reduce():
            return inner + facts.type_of(node.value).size
        case n.Apply("matmul", (left, _)):
            return inner + 2 * facts.type_of(node).size * facts.type_of(left).shape[-1]
        # Arithmetic on indices is left to the address generators, and is free.
        case n.Apply() if facts.type_of(node).dtype != "int":
            return inner + facts.type_of(node).size
    return inner
