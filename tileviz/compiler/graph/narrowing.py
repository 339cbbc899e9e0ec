"""Computes with 32-bit integers wherever NumPy's 64-bit ones surely give the same values.

NumPy counts, sums and indexes in 64 bits, which these chips lack or emulate.
"""

from dataclasses import replace

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.rewriting import rewritten
from tileviz.findings import Source
from tileviz.ir.affine import Interval, type_interval
from tileviz.ir.tensor import Term, TermBuilder
from tileviz.layout import ArrayType

_WIDE = ("int64", "uint64")
_INT32 = type_interval("int32")
# The low bits of their results depend only on the low bits of their operands.
_MODULAR = ("add", "subtract", "multiply", "negative", "square", "bitwise_and", "bitwise_or")


def narrowed(graph: KernelGraph, *, is_alone: bool) -> KernelGraph:
    """Return a graph in which tensors and terms are int32 wherever their values fit.

    So are inputs that serve only as indices. A run refuses a value of those that does not fit.
    Unless the graph `is_alone` in its design, its inputs and outputs keep their types.
    """
    kept = {*graph.updates, *graph.updates.values()}
    kept.update(() if is_alone else (*graph.inputs, *graph.outputs))
    indices = [name for name in _only_indices(graph) - kept if name in graph.inputs]
    known = {name: _INT32 for name in indices if graph.inputs[name].dtype in _WIDE}
    inputs = {name: ArrayType(graph.inputs[name].shape, "int32") for name in known}
    ops = []
    for op in graph.ops:
        value = op.value
        if any(term.dtype in _WIDE for term in op.terms):
            value = rewritten(graph.terms, value, lambda term: _narrowed(graph.terms, term, known))
        if (
            value.dtype in _WIDE
            and op.name not in kept
            and (narrow := _as_int32(graph.terms, value))
        ):
            value, known[op.name] = narrow, narrow.interval
        ops.append(op if value is op.value else replace(op, value=value))
    return replace(graph, inputs={**graph.inputs, **inputs}, ops=tuple(ops))


def first_wide_source(graph: KernelGraph) -> Source:
    """Return the line at which 64-bit values first appear, which is the one to change."""
    terms = (term for op in graph.ops for term in op.terms if term.args)
    return next((t.source for t in terms if t.dtype in (*_WIDE, "float64")), graph.source)


def _only_indices(graph: KernelGraph) -> set[str]:
    """Return the tensors whose values go into nothing but the indices of a `take`."""
    data = set(graph.outputs)
    for op in reversed(graph.ops):
        data.update(_data_tensors(op) if op.name in data else ())
    return graph.types.keys() - data


def _data_tensors(op: TensorOp) -> set[str]:
    needed = {op.value}
    for term in reversed(op.terms):
        needed.update(term.args[: 1 if term.op == "take" else None] if term in needed else ())
    return {term.detail.tensor for term in needed if term.op == "load"}


def _as_int32(terms: TermBuilder, term: Term) -> Term | None:
    """Return a wide term as int32, if it is only a narrower one that was widened."""
    source = term.args[0] if term.op == "cast" else term
    is_narrow = source.op == "const" or source.dtype not in _WIDE
    return terms.cast(source, "int32") if is_narrow and source.is_within(*_INT32) else None


def _narrowed(terms: TermBuilder, term: Term, known: dict[str, Interval]) -> Term:
    """Return a term that works in int32 if it can, given that its operands already do."""
    if term.op == "load" and term.detail.tensor in known:
        return terms.cast(terms.load(term.detail, "int32", known[term.detail.tensor]), term.dtype)
    if not any(arg.dtype in _WIDE for arg in term.args):
        return term
    if term.op == "cast" and "int" in term.dtype and term.dtype not in _WIDE:
        return terms.cast(_low_bits(terms, term.args[0]), term.dtype)
    args = [_as_int32(terms, arg) if arg.dtype in _WIDE else arg for arg in term.args]
    narrow = [arg for arg in args if arg]
    fits = term.dtype not in _WIDE or term.op == "cast" or term.is_within(*_INT32)
    if fits and len(narrow) == len(args):
        return terms.cast(terms.with_operands(term, narrow), term.dtype)
    return term


def _low_bits(terms: TermBuilder, term: Term) -> Term:
    """Return the low 32 bits of a wide integer, computing no others if it can."""
    if term.op == "cast" and ("int" in term.args[0].dtype or term.args[0].dtype == "bool"):
        return _low_bits(terms, term.args[0])
    is_sum = term.op == "cumsum" or (term.op == "reduce" and term.detail[0] == "add")
    if term.dtype in _WIDE and (is_sum or term.op in _MODULAR):
        return terms.with_operands(term, [_low_bits(terms, arg) for arg in term.args])
    return terms.cast(term, "int32")
