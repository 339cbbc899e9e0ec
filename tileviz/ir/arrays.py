"""What the whole-array operations of a Program compute, in NumPy's terms."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tileviz.ir import nodes as n
from tileviz.layout import DTYPES, Shape


def spans(node: n.Rearrange) -> list[range]:
    """Return the indices that a "slice" takes from each axis."""
    triples = zip(*[iter(node.numbers)] * 3, strict=True)
    return [range(start, start + size * step, step) for start, size, step in triples]


def sliced(value: n.Expr, chosen: list[range]) -> n.Rearrange:
    """Return the node that takes some indices from each axis of a value."""
    numbers = (number for span in chosen for number in (span.start, len(span), span.step))
    return n.Rearrange("slice", value, tuple(numbers))


def as_slice(span: range) -> slice:
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step)


def rearranged_shape(node: n.Rearrange, shape: Shape) -> Shape:
    """Return the shape that an array is rearranged to. Raises ValueError if it cannot be."""
    result: Shape = array_result(node, np.broadcast_to(np.False_, shape)).shape
    if 0 in result or (node.op == "slice" and result != node.numbers[1::3]):
        raise ValueError("it leaves the array")
    return result


def matching_axes(one: Shape, other: Shape) -> list[tuple[range, range]]:
    """Pair the shortest runs of axes that hold the same elements, in two shapes of one size."""
    pairs, first, second = [], 0, 0
    while first < len(one) or second < len(other):
        stop, end = first + (first < len(one)), second + (second < len(other))
        if one[first:stop] != other[second:end] and (1,) in (one[first:stop], other[second:end]):
            stop, end = (stop, second) if one[first:stop] == (1,) else (first, end)
        while (gap := math.prod(one[first:stop]) - math.prod(other[second:end])) != 0:
            stop, end = (stop + 1, end) if gap < 0 else (stop, end + 1)
        pairs.append((range(first, stop), range(second, end)))
        first, second = stop, end
    return pairs


def array_result(node: n.ArrayOperation, *operands: Any) -> Any:
    """Return an operation's result, given the values of its operands in order."""
    match node:
        case n.Arange():
            return np.arange(node.size).astype(DTYPES[node.dtype])
        case n.Table():
            return np.frombuffer(node.data, DTYPES[node.dtype]).reshape(node.shape)
        case n.Concatenate():
            return np.concatenate(operands, node.axis)
        case n.Take():
            return np.take(operands[0], operands[1], node.axis)
        case n.CumulativeSum():
            return np.cumsum(operands[0], node.axis, operands[0].dtype)
        case n.Rearrange("slice"):
            return np.asarray(*operands)[tuple(map(as_slice, spans(node)))]
        case n.Rearrange("windows", _, (axis, side)):
            return sliding_window_view(operands[0], side, axis)
    return getattr(np, node.op)(*operands, node.numbers)
