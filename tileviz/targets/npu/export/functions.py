"""Writes `exp`, `sqrt`, `floor` and the like as arithmetic, which is all that Peano compiles.

Peano, AMD's compiler for the cores, has no rule for these functions of a single number.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.scalar.values import Number, Writer, constant
from tileviz.ir.types import Scope, type_of
from tileviz.ir.walk import map_operands, rewrite
from tileviz.layout import is_float

_LARGEST_PRODUCT = 8  # a power up to this is written as multiplications
_LARGEST_ANGLE = 1e10  # above this, a sine would lose digits, so it is NaN
# Each constant is a short part, whose multiples are exact, and the rest.
_LN_2 = (0.693359375, -2.1219444005469057e-4)
_PI = (3.1415926534682512, 1.2154201013012384e-10)


def without_functions(block: n.Block, scope: Scope) -> n.Block:
    """Return a block in scalar form with arithmetic in place of each elementary function."""
    writer = Writer(scope)

    def expanded(node: Any) -> Any:
        is_function = isinstance(node, n.Apply) and node.op in _FUNCTIONS
        if not is_function or not is_float(dtype := type_of(node, scope).dtype):
            return map_operands(node, expanded)
        given = [expanded(arg) for arg in node.args]
        numbers = (
            Number(a, dtype) if isinstance(a, n.Const) else writer.bind(a, dtype) for a in given
        )
        wide: n.Scalar = "float64" if dtype == "float64" else "float32"
        args = [_Value(writer, number).astype(wide) for number in numbers]
        return _FUNCTIONS[node.op](*args).astype(dtype).number.expr

    def change(statement: n.Stmt) -> list[n.Stmt]:
        with writer.nested() as before:
            writer.source = statement.source
            statement = map_operands(statement, expanded)
        return [*before, statement]

    return rewrite(block, change)


class _Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A number whose Python operators append statements to a Writer."""

    def __init__(self, writer: Writer, number: Number) -> None:
        self.writer, self.number = writer, number

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *args: Any, **options: Any) -> Any:
        return _Value(self.writer, self.writer.apply(ufunc.__name__, *map(self._number, args)))

    def where(self, condition: "_Value", chosen: Any) -> "_Value":
        """Return `chosen` if the condition holds, and otherwise this number."""
        args = condition.number, self._number(chosen), self.number
        return _Value(self.writer, self.writer.apply("where", *args))

    def constant(self, value: float) -> "_Value":
        return _Value(self.writer, self._number(value))

    def astype(self, dtype: n.Scalar) -> "_Value":
        return _Value(self.writer, self.writer.convert(self.number, dtype))

    @property
    def limits(self) -> "np.finfo[Any]":
        return np.finfo(numpy_dtype(self.number.dtype).name)

    @property
    def is_double(self) -> bool:
        return self.number.dtype == "float64"

    def _number(self, value: Any) -> Number:
        return value.number if isinstance(value, _Value) else constant(value, self.number.dtype)


def _polynomial(x: _Value, coefficients: Sequence[float]) -> _Value:
    """Return a polynomial's value. The constant term comes first."""
    total = x.constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _nearest(x: _Value) -> _Value:
    """Round a number that is far below the range in which all floats are whole."""
    shift = 1.5 * 2.0**x.limits.nmant
    rounded: _Value = x + shift - shift
    return rounded


def _rint(x: _Value) -> _Value:
    size, whole = abs(x), 2.0**x.limits.nmant
    rounded = size + whole - whole
    return x.where(size < whole, rounded.where(x < 0, -rounded))


def _floor(x: _Value) -> _Value:
    rounded = _rint(x)
    return rounded.where(rounded > x, rounded - 1)


def _ceil(x: _Value) -> _Value:
    rounded = _rint(x)
    return rounded.where(rounded < x, rounded + 1)


def _halvings(x: _Value, least: int) -> Iterator[tuple[_Value, _Value, int]]:
    """Bring a positive number between 1 and `2**least`, by powers of two.

    Each step yields the number so far, whether the step divided it, and the divisor's exponent.
    """
    top = x.limits.maxexp
    descending = (top >> step for step in range(1, (top // least).bit_length()))
    for exponent in (2 - top, 2 - top, *descending):
        is_needed = x < 1 if exponent < 0 else x >= 2.0**exponent
        x = x.where(is_needed, x * 2.0**-exponent)
        yield x, is_needed, exponent


def _sqrt(x: _Value) -> _Value:
    steps, scale = list(_halvings(x, 2)), x.constant(1)
    for _, is_divided, exponent in steps:
        scale = scale.where(is_divided, scale * 2.0 ** (exponent // 2))
    square = steps[-1][0]
    root = (square + 2) / 3
    for _ in range(5 if x.is_double else 4):  # Newton's method
        root = (root + square / root) * 0.5
    return x.where((x > 0) & (x < math.inf), root * scale).where(x < 0, math.nan)


def _log(x: _Value) -> _Value:
    steps, power = list(_halvings(x, 1)), x.constant(0)
    for _, is_divided, exponent in steps:
        power = power.where(is_divided, power + exponent)
    rest = steps[-1][0]
    is_high = rest > math.sqrt(2)
    rest, power = rest.where(is_high, rest * 0.5), power.where(is_high, power + 1)
    ratio = (rest - 1) / (rest + 1)
    series = _polynomial(ratio * ratio, [2 / k for k in range(1, 22 if x.is_double else 10, 2)])
    result = x.where(x < math.inf, power * math.log(2) + ratio * series)
    return result.where(x <= 0, -math.inf).where(x < 0, math.nan)


def _reduced_exp(x: _Value) -> tuple[_Value, _Value]:
    """Return `rest` and a whole `power` such that exp(x) is `(1 + rest) * 2**power`."""
    power = _nearest(x * math.log2(math.e))
    small = x - power * _LN_2[0] - power * _LN_2[1]
    terms = [1 / math.factorial(k) for k in range(1, 14 if x.is_double else 8)]
    return small * _polynomial(small, terms), power


def _ldexp(x: _Value, power: _Value) -> _Value:
    """Return `x * 2**power`, in three factors that neither overflow nor underflow."""
    count, bits = abs(power).astype("int64" if x.is_double else "int32"), 5 if x.is_double else 3
    low, high = (
        (1 << part).astype(x.number.dtype) for part in (count & 2**bits - 1, count >> bits)
    )
    low, high = (factor.where(power < 0, 1 / factor) for factor in (low, high))
    for _ in range(bits - 1):
        high = high * high
    scaled: _Value = x * low * high * high
    return scaled


def _exp(x: _Value) -> _Value:
    is_in_range = abs(x) < 1 - math.log(x.limits.smallest_subnormal)
    rest, power = _reduced_exp(x.constant(0).where(is_in_range, x))
    beyond: _Value = x * math.inf
    return beyond.where(x < 0, 0).where(is_in_range, _ldexp(rest + 1, power))


def _tanh(x: _Value) -> _Value:
    size = abs(x)
    rest, power = _reduced_exp(x.constant(20).where(size < 20, size) * -2)
    expm1 = rest.where(power < 0, _ldexp(rest + 1, power) - 1)
    result = expm1 / (expm1 + 2)
    return x.where(x > 0, -result).where(x < 0, result)


def _sine(x: _Value, phase: float) -> _Value:
    """Return sin(x + phase * pi). It works in float64, where the multiples of pi are precise."""
    wide = x.astype("float64")
    turns = _nearest(wide / math.pi + phase)
    multiple = turns - phase
    angle = wide - multiple * _PI[0] - multiple * _PI[1]
    terms = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11 if x.is_double else 7)]
    parity = turns - 2 * _nearest(turns * 0.5)
    result = angle * _polynomial(angle * angle, terms) * (1 - 2 * parity * parity)
    return x.constant(math.nan).where(abs(x) < _LARGEST_ANGLE, result.astype(x.number.dtype))


def _power(x: _Value, y: _Value) -> _Value:
    if y.number.known in range(1, _LARGEST_PRODUCT + 1):
        return functools.reduce(lambda a, b: a * b, [x] * int(y.number.known or 0))
    size = _exp(y * _log(abs(x))).where((y == 0) | (abs(x) == 1), 1)
    is_negative = (x < 0) | (1 / x < 0)  # the second finds -0.0
    is_odd = abs(y - 2 * _rint(y * 0.5)) == 1
    return size.where(is_negative & is_odd, -size).where((x < 0) & (_rint(y) != y), math.nan)


_FUNCTIONS: dict[str, Callable[..., _Value]] = {
    "rint": _rint,
    "floor": _floor,
    "ceil": _ceil,
    "sqrt": _sqrt,
    "log": _log,
    "exp": _exp,
    "tanh": _tanh,
    "sin": functools.partial(_sine, phase=0),
    "cos": functools.partial(_sine, phase=0.5),
    "power": _power,
}
