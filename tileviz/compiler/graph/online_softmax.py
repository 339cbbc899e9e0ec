"""Lets a product with a softmax be summed in one pass, as FlashAttention does.

    sum(exp(s - max(s)) / sum(exp(s - max(s))) * v)  →  sum(exp(s - m) * v) / sum(exp(s - m))

Here m is the running maximum of s. Whenever it grows, both sums so far are scaled down to match.
"""

from dataclasses import replace

from tileviz.compiler.graph.model import Reduction, TensorOp
from tileviz.compiler.graph.rewriting import rewritten
from tileviz.ir.tensor import Axis, Term, TermBuilder
from tileviz.layout import is_float


def with_online_softmax(terms: TermBuilder, op: TensorOp) -> TensorOp:
    """Return an operation in which each product with a softmax takes one pass."""
    if not op.products:
        return op
    value = rewritten(terms, op.value, lambda term: _in_one_pass(terms, term) or term)
    return op if value is op.value else replace(op, value=value)


def _unconverted(term: Term) -> Term:
    """Return a term without the conversions between floats that were last applied to it."""
    is_converted = term.op == "cast" and is_float(term.dtype) and is_float(term.args[0].dtype)
    return _unconverted(term.args[0]) if is_converted else term


def _softmax(term: Term, axis: Axis) -> tuple[Term, Term] | None:
    """Return the maximum and the sum in a softmax along an axis, or None."""
    if term.op != "divide":
        return None
    power, total = map(_unconverted, term.args)
    if power.op != "exp" or power.args[0].op != "subtract":
        return None
    scores, largest = power.args[0].args
    is_softmax = (
        (largest.detail, largest.args) == (("maximum", axis), (scores,))
        and total.detail == ("add", axis)
        and _unconverted(total.args[0]) is power
    )
    return (largest, total) if is_softmax else None


def _in_one_pass(terms: TermBuilder, product: Term) -> Term | None:
    if product.op != "reduce" or product.args[1:] or Reduction.of(product).op != "matmul":
        return None
    axis, factors = product.detail[1], product.args[0].args
    for weights, values in (factors, factors[::-1]) if product.args[0].op == "multiply" else ():
        quotient = _unconverted(weights)
        if not (found := _softmax(quotient, axis)):
            continue
        largest, total = found
        running = terms.scan("running_max", largest.args[0], axis)
        partial = terms.apply("exp", terms.apply("subtract", largest.args[0], running))
        converted = _converted_like(terms, partial, weights)
        weighted = terms.reduce("add", terms.apply("multiply", converted, values), axis, running)
        divisor = terms.reduce("add", terms.cast(partial, total.dtype), axis, running)
        return terms.apply("divide", weighted, terms.cast(divisor, weighted.dtype))
    return None


def _converted_like(terms: TermBuilder, term: Term, other: Term) -> Term:
    """Return a term after the conversions that another went through."""
    if _unconverted(other) is not other:
        term = _converted_like(terms, term, other.args[0])
    return terms.cast(term, other.dtype)
