"""The numbers and arrays of a core body. They follow MLIR's rules, which are not NumPy's."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import SHORT_FLOATS
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tracer.values import Value, View, apply, as_expr, is_read_by_user
from tileviz.iron.errors import Partial, misuse
from tileviz.layout import is_float

Operator = Callable[["TracedNumber", Any], "TracedNumber"]

_DIVISIONS = ("divide", "floor_divide", "fmod")


def _method(op: str, *, reflected: bool = False) -> Operator:
    return lambda self, other: binary(op, other, self) if reflected else binary(op, self, other)


def _both_ways(op: str) -> tuple[Operator, Operator]:
    return _method(op), _method(op, reflected=True)


def _lacking(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **options: Any) -> NoReturn:
        raise misuse(f"IRON has no {what}. {remedy}")

    return refuse


class TracedNumber(Partial):
    """One number that is known only when the design runs."""

    __array_ufunc__ = None  # so that `np.int32(2) * number` comes here

    def __init__(self, value: Value) -> None:
        self.value = value
        self.type = self.dtype = value.type.dtype

    @property
    def result(self) -> "TracedNumber":
        """Itself, as a number also stands for the operation that gives it."""
        return self

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("fmod")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]

    __pow__ = __rpow__ = _lacking("**", "Multiply, or use math.powf.")
    __abs__ = _lacking("abs()", "Use math.absi or math.absf.")
    __invert__ = _lacking("~", "Use arith.xori.")

    def __repr__(self) -> str:
        return f"<{_title(self.type)}, known only when the design runs>"

    def __neg__(self) -> "TracedNumber":
        return TracedNumber(-self.value)

    def __bool__(self) -> NoReturn:
        raise refusal(
            "Python needs this value now, but it is known only when the design runs. "
            "Use `with if_(condition):` in place of `if`, and & and | in place of `and` and `or`.",
            "unsupported",
        )

    def __index__(self) -> int:
        if isinstance(self.value.expr, n.Const) and isinstance(self.value.expr.value, int):
            return self.value.expr.value
        raise refusal(
            "Python needs this number now, but it is known only when the design runs. "
            "Loop with range_, and keep tables in a Buffer.",
            "unsupported",
        )


def _title(dtype: str) -> str:
    return "index" if dtype == "int" else dtype


def converted(value: Value, dtype: n.Scalar) -> Value:
    return value if value.type.dtype == dtype else value.astype(_title(dtype))


def typed(operand: Any, dtype: n.Scalar, what: str) -> Value:
    """Return an operand as `dtype`. A Python number is converted, but a traced one is not."""
    if isinstance(operand, TracedNumber):
        if operand.type != dtype:
            raise misuse(
                f"{what} must be {_title(dtype)}, and this is {_title(operand.type)}. IRON "
                "converts nothing by itself: use arith.index_cast, arith.extsi or arith.trunci."
            )
        return operand.value
    number = operand.item() if isinstance(operand, np.generic) else operand
    if not isinstance(number, int | float) or not (is_float(dtype) or number % 1 == 0):
        raise misuse(f"{what}: expected scalar {_title(dtype)}, not {operand!r}.")
    if dtype == "int":
        return Value(as_expr(int(number)))
    # MLIR's integers are bit patterns, so 255 is a valid int8.
    patterns = 256 ** numpy_dtype(dtype).itemsize
    if not is_float(dtype) and not -patterns // 2 <= number < patterns:
        raise misuse(f"{what}: {number} does not fit in {dtype}.")
    return Value(as_expr(np.asarray(number).astype(numpy_dtype(dtype))[()]))


def passed(arg: Any, dtype: n.Scalar, what: str) -> Value:
    """Return a number as a function's argument. An index becomes the declared integer type."""
    if isinstance(arg, TracedNumber) and arg.type == "int" and not is_float(dtype):
        return converted(arg.value, dtype)
    return typed(arg, dtype, what)


def operands(left: Any, right: Any) -> tuple[Value, Value]:
    """Return two operands as one type. Beside an index, the right one takes the left's type."""
    types = [operand.type for operand in (left, right) if isinstance(operand, TracedNumber)]
    if not types:
        raise misuse("One of these operands must be a value of the design. See arith.constant.")
    if len(types) == 2 and "int" in types:
        return left.value, converted(right.value, left.type)
    return typed(left, types[0], "An operand"), typed(right, types[0], "The other operand")


def binary(op: str, left: Any, right: Any) -> TracedNumber:
    a, b = operands(left, right)
    if op in _DIVISIONS and a.type.dtype.startswith("uint"):
        raise misuse("IRON has no /, // or % for unsigned numbers. Use arith.divui or arith.remui.")
    if is_float(a.type.dtype):
        if op == "floor_divide":
            raise misuse("IRON has no // for floats. Divide with /, and use math.floor.")
    elif op in _DIVISIONS and getattr(b.expr, "value", None) == 0:
        raise misuse("This divides an integer by 0.")
    elif op == "divide":
        return TracedNumber((a - apply("fmod", a, b)) // b)
    result = apply(op, a, b)
    # IRON rounds after every operation. The cast keeps a sum from being accumulated in float32.
    return TracedNumber(
        result.astype(result.dtype) if result.type.dtype in SHORT_FLOATS else result
    )


def as_index(number: Any) -> Any:
    if isinstance(number, slice):
        return slice(*map(as_index, (number.start, number.stop, number.step)))
    if not isinstance(number, TracedNumber):
        return number
    return operator.index(number) if isinstance(number.value.expr, n.Const) else number.value


class Memory(Partial):
    """An acquired object, a buffer, or part of one."""

    __add__ = __sub__ = __mul__ = __radd__ = __rsub__ = __rmul__ = __matmul__ = _lacking(
        "arithmetic on whole arrays", "Loop over the elements with range_, or call a kernel."
    )

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def view(self) -> View:
        return self._view

    @property
    def shape(self) -> tuple[int, ...]:
        if is_read_by_user():
            self.view.recorder.assume_shape(self.view.expr)
        return self.view.shape

    @property
    def dtype(self) -> Any:
        return self.view.dtype.type

    def __getitem__(self, key: Any) -> "TracedNumber | Memory":
        part = self.view[_subscript(key)]
        return Memory(part) if isinstance(part, View) else TracedNumber(part)

    def __setitem__(self, key: Any, value: Any) -> None:
        view = self.view
        dtype = view.type.dtype
        source = value.view if isinstance(value, Memory) else typed(value, dtype, "A stored value")
        view[_subscript(key)] = source

    def __len__(self) -> int:
        return len(self.view)

    def __iter__(self) -> Iterator["TracedNumber | Memory"]:
        return (self[index] for index in range(len(self)))


def _subscript(key: Any) -> tuple[Any, ...]:
    indices = tuple(map(as_index, key if isinstance(key, tuple) else (key,)))
    if any(isinstance(index, int | np.integer) and index < 0 for index in indices):
        raise misuse("In IRON a negative index is outside the array. Count from 0.", "bounds")
    return indices
