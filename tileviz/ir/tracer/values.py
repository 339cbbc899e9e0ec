"""The stand-ins for numbers and arrays that a traced function computes with."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Literal, NoReturn, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tileviz.findings import DesignError, error, is_users_file, refusal, running, user_frame
from tileviz.ir import nodes as n
from tileviz.ir.arrays import array_result
from tileviz.ir.ops import COMPARISONS, OPS, WEAK, numpy_dtype
from tileviz.ir.tracer import bytecode
from tileviz.ir.tracer.recorder import Recorder, current
from tileviz.ir.tracer.subscript import narrow
from tileviz.ir.tracer.tables import constant_array
from tileviz.ir.walk import subtree
from tileviz.layout import DTYPES, as_dtype, is_float

Axes = int | tuple[int, ...] | None
P = ParamSpec("P")
R = TypeVar("R")
Operator = Callable[..., "Value"]

_LARGEST_INDEX_TREE = 15
_DIVISIONS = ("divide", "floor_divide", "remainder")
_PYTHON_TYPES = {"bool": bool, "int": int, "float": float}
# Modules that test a type on behalf of their caller.
_TYPE_TESTERS = ("abc", "functools", "numpy", "typing")
_NUMPY_MODULES = ("numpy", "numpy.lib.stride_tricks", "numpy.linalg")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
# The size of a result in bits, from the magnitudes of its operands.
_BITS_OF: dict[str, Callable[[float, float], float]] = {
    "multiply": lambda left, right: math.log2(left * right),
    "left_shift": lambda left, right: math.log2(left) + right,
    "power": lambda left, right: math.log2(left) * right,
}
# Keywords of NumPy's that change nothing at these values.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "casting": ("same_kind", "unsafe"),
    "decimals": (0,),
    "dtype": (None,),
    "order": ("K", "A", "C"),
    "subok": (True, False),
    "where": (True,),
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` refuse the arguments that only NumPy's own version of it takes."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> R:
        try:
            signature.bind(*args, **options)
        except TypeError:
            name = getattr(function, "__name__", "This function")
            cannot_trace(f"{name.lstrip('_')} with these arguments")
        return function(*args, **options)

    return call


def _keeping_axes(reduce: Callable[..., "Value"]) -> Callable[..., "Value"]:
    """Give a reduction NumPy's option `keepdims`."""

    @functools.wraps(reduce)
    def call(self: "Value", axis: Axes = None, *args: Any, **options: Any) -> "Value":
        if not options.pop("keepdims", False):
            return reduce(self, axis, *args, **options)
        out = options.pop("out", None)
        total = reduce(self, axis, *args, **options)
        return _deliver(FUNCTIONS["expand_dims"](total, self._axes(axis)).copy(), out)

    return call


def _operator(op: str) -> Operator:
    return lambda *operands: _operate(op, *operands)


def _operators(op: str) -> tuple[Operator, Operator, Operator]:
    """Return the methods for `x + y`, `y + x` and `x += y`."""

    def in_place(self: "Value", other: Any) -> "Value":
        result = _operate(op, self, other)
        return _deliver(result, self) if isinstance(self, Array) else result

    return _operator(op), lambda self, other: _operate(op, other, self), in_place


class Value:
    """A number that will be known only when the Program runs, and the base class of arrays."""

    def __init__(self, expr: n.Expr) -> None:
        self.recorder: Recorder = current()
        self.expr = expr
        self.type = self.recorder.type_of(expr)
        self._block = self.recorder.block
        self._is_python = self.type.dtype in WEAK  # it acts as Python's number, not as NumPy's
        _refuse_type_test()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Return the type that this stands for, so that the user's `isinstance` is answered."""
        frame = sys._getframe(1)
        while frame.f_back and _package_of(frame) in _TYPE_TESTERS:
            frame = frame.f_back
        return self._real_type() if is_users_file(frame.f_code.co_filename) else type(self)

    def _real_type(self) -> type:
        if isinstance(self, Array):
            return np.ndarray
        if self._is_python:
            return _PYTHON_TYPES[self.type.dtype]
        self.recorder.assume_dtype(self.expr)
        return numpy_dtype(self.type.dtype).type

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __invert__, __abs__ = _operator("negative"), _operator("invert"), _operator("absolute")

    def __pos__(self) -> "Value":
        return self + 0 if self._is_python else self.copy()

    def __divmod__(self, other: Any) -> tuple["Value", "Value"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Value", "Value"]:
        return _operate("floor_divide", other, self), _operate("remainder", other, self)

    def __round__(self, ndigits: int | None = None) -> "Value":
        rounded = self.round(ndigits or 0)
        is_float_kept = ndigits is not None or isinstance(self, Array)
        return rounded if is_float_kept else rounded.astype("index")

    @property
    def shape(self) -> tuple[int, ...]:
        if is_read_by_user():
            self._require_numpy_attribute()
            self.recorder.assume_shape(self.expr)
        return self.type.shape

    @property
    def ndim(self) -> int:
        if is_read_by_user():
            self._require_numpy_attribute()
        self.recorder.assume_shape(self.expr, ())
        return len(self.type.shape)

    @property
    def size(self) -> int:
        if is_read_by_user():
            self._require_numpy_attribute()
        self.recorder.assume_shape(self.expr)
        return self.type.size

    @property
    def dtype(self) -> np.dtype[Any]:
        if is_read_by_user():
            self._require_numpy_attribute()
            self.recorder.assume_dtype(self.expr)
        return numpy_dtype(self.type.dtype)

    def _require_numpy_attribute(self) -> None:
        if self._is_python and not isinstance(self, Array):
            raise AttributeError  # Python then asks __getattr__, which words it

    @property
    def is_in_scope(self) -> bool:
        """Whether it can be used here, and is not from a loop or condition that has ended."""
        return self.recorder.is_in_scope(self.expr)

    @checked
    def astype(
        self, dtype: DTypeLike | Literal["index"], *, copy: bool = True, **options: Any
    ) -> "Value":
        """Convert to `dtype`. "index" is a loop variable's type, which adapts like a Python int."""
        _require_neutral("astype", options)
        to: n.Scalar = "int" if isinstance(dtype, str) and dtype == "index" else as_dtype(dtype)
        if not copy:
            self.recorder.assume_dtype(self.expr)
        return compute(n.Cast(as_expr(self), to)) if copy or to != self.type.dtype else self

    @checked
    def copy(self, order: str = "C") -> "Value":
        expr = as_expr(self)
        if not isinstance(self, Array):
            return self
        return compute(expr) if isinstance(expr, n.Ref | n.Rearrange) else _stand_in(expr)

    def __copy__(self, memo: object = None) -> "Value":
        return self.copy()

    __deepcopy__ = __copy__

    @checked
    def round(self, decimals: int = 0, out: Any = None) -> "Value":
        self.recorder.assume_dtype(self.expr)
        if type(decimals) is int and decimals > 0 and is_float(self.type.dtype):
            return _deliver(apply("rint", self * 10.0**decimals) / 10.0**decimals, out)
        _require_neutral("round", {"decimals": decimals})
        return _deliver(apply("rint", self) if is_float(self.type.dtype) else self.copy(), out)

    @checked
    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> "Value":
        return _clip(self, min, max, out, **options)

    @checked
    def dot(self, b: Any, out: Any = None) -> "Value":
        return _dot(self, b, out)

    @_keeping_axes
    @checked
    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, **options: Any
    ) -> "Value":
        _require_neutral("sum", options)
        if dtype is None:
            return _deliver_total(lambda terms: terms._reduce("sum", axis), self, out)
        return _deliver(self.astype(dtype)._reduce("sum", axis).astype(dtype), out, "unsafe")

    @_keeping_axes
    @checked
    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, **options: Any
    ) -> "Value":
        _require_neutral("mean", options)
        if out is not None:
            _require_same_type("mean", self.mean(axis, dtype), out)
        self.recorder.assume_dtype(self.expr)
        self.recorder.assume_shape(self.expr, self._axes(axis))
        terms = self if dtype is None else self.astype(dtype)
        kind = terms.type.dtype
        # As in NumPy, the sum is wide enough not to overflow where the mean would not.
        is_narrow = dtype is None and kind in ("float16", "bfloat16")
        if is_narrow or (dtype is None and kind in ("int64", "uint64")):
            terms = terms.astype("float32" if is_narrow else "float64")
        total = terms.sum(axis, dtype)
        mean = apply("divide", total, self.type.size // total.type.size)
        return _deliver(mean.astype(kind) if is_narrow or dtype is not None else mean, out)

    @_keeping_axes
    @checked
    def max(self, axis: Axes = None, out: Any = None, **options: Any) -> "Value":
        _require_neutral("max", options)
        return _deliver_total(lambda terms: terms._reduce("max", axis), self, out)

    @_keeping_axes
    @checked
    def min(self, axis: Axes = None, out: Any = None, **options: Any) -> "Value":
        _require_neutral("min", options)
        return _deliver_total(lambda terms: terms._reduce("min", axis), self, out)

    def layout(self) -> NDArray[np.bool_]:
        """Return an array with the strides that NumPy would give this one, in elements."""
        return np.empty(self.type.shape, np.bool_)

    def _reduce(self, op: Literal["sum", "max", "min"], axis: Axes) -> "Value":
        return compute(n.Reduce(op, as_expr(self), self._axes(axis)))

    def _axes(self, axis: Any) -> tuple[int, ...]:
        if axis is None:
            return tuple(range(self.ndim))
        chosen, rank = axis if isinstance(axis, tuple | list) else [axis], len(self.type.shape)
        if not all(isinstance(a, int | np.integer) and -rank <= a < rank for a in chosen):
            raise refusal(f"A value of shape {self.type.shape} has no axis {axis!r}.")
        return tuple(sorted(int(a) + self.ndim if a < 0 else int(a) for a in chosen))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        if name not in OPS:
            return (FUNCTIONS.get(name) or cannot_trace(f"np.{name}"))(*args, **options)
        (out,) = options.pop("out", (None,))
        if (dtype := options.pop("dtype", None)) is not None and name not in COMPARISONS:
            args = tuple(as_value(arg).astype(dtype) for arg in args)
        _require_neutral(f"np.{name}", options)
        return _deliver(_call_ufunc(name, args), out, options.get("casting", "same_kind"))

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if function.__module__ not in _NUMPY_MODULES or name not in FUNCTIONS:
            cannot_trace(f"{function.__module__.replace('numpy', 'np')}.{name}")
        return FUNCTIONS[name](*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in ("acquire", "release"):
            raise AttributeError(f"Call .{name}() on the end of the fifo, not on its object.")
        if name.startswith("_") or not hasattr(self._real_type(), name):
            raise AttributeError(f"A traced value has no attribute '{name}'.")
        if name in ("itemsize", "nbytes"):
            self.recorder.assume_dtype(self.expr)
            return self.dtype.itemsize * (self.size if name == "nbytes" else 1)
        if name in ("T", "mT"):
            return FUNCTIONS["transpose" if name == "T" else "matrix_transpose"](self)
        return functools.partial(FUNCTIONS.get(name) or cannot_trace(f".{name}"), self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "dtype", "flat", "real", "imag", "strides"):
            cannot_trace(f"Setting .{name}")
        super().__setattr__(name, value)

    def __bool__(self) -> bool:
        raise current().refuse(
            "Python needs this value now, but it is known only when the design runs. In place of "
            "if, and, or, min and max, use `with tv.when(...)`, &, |, np.where or np.maximum."
        )

    def __index__(self) -> int:
        raise current().refuse(
            "Python needs this number now, but it is known only when the design runs. "
            "Loop with tv.range, and keep tables in a buffer or pass them as arguments."
        )

    __hash__ = __index__

    def __float__(self, *args: Any, **options: Any) -> NoReturn:
        raise current().refuse(
            "This value is known only when the design runs, so it cannot go into Python's math or "
            "a NumPy array or number. Use NumPy's functions, convert it with .astype(), and store "
            "it in an output, a buffer, or an array from np.zeros_like(x, shape=...)."
        )

    __trunc__ = __float__

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise current().refuse(
            "This value is known only when the design runs, so it cannot go into a NumPy array. "
            "Make the array that takes it with np.zeros_like(x, shape=...), and pass a table that "
            "it indexes as an argument. In place of np.array, np.asarray and np.float32, use "
            "np.stack, .copy() and .astype()."
        )

    def __repr__(self) -> str:
        return f"<traced {self.type.dtype} of shape {self.type.shape}>"

    def __format__(self, spec: str) -> str:
        return repr(self)


class Array(Value):
    """A traced array. Unlike a number, it has elements and can change in place."""

    def __len__(self) -> int:
        if not self.type.shape:
            raise current().refuse("This is one number, which has no length and no elements.")
        self.recorder.assume_shape(self.expr, (0,))
        return self.type.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Value:
        part: Value = FUNCTIONS["__getitem__"](self, key)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        # `x[1:] += 1` changes x through the view, then assigns the view to itself.
        if not (isinstance(value, Rearranged) and value.has_written(self)):
            self._overwrite(FUNCTIONS["__setitem__"](self, key, value))

    def __delitem__(self, key: Any) -> None:
        raise current().refuse("Elements cannot be deleted. Use a slice that leaves them out.")

    def _overwrite(self, result: Value) -> None:
        """Take the elements of `result`, so that every name for this array sees them."""
        if self._block is not self.recorder.block:
            as_expr(self)
            raise current().refuse(
                "This changes an array that was computed outside this loop or condition, whose "
                "body is traced only once. Accumulate in memory, as in `out[i] += ...`, or use "
                "np.where."
            )
        self._require_shape(result)
        self.recorder.assume_dtype(self.expr)
        self.recorder.assume_dtype(result.expr)
        if result.type.dtype != self.type.dtype:
            result = result.astype(self.type.dtype)
        self.expr = result.expr

    def _require_shape(self, result: Value) -> None:
        if result.type.shape != self.type.shape:
            raise refusal(f"A result of shape {result.shape} cannot replace one of {self.shape}.")


class Rearranged(Array):
    """A view of another array, such as its transpose. As in NumPy, it shows later changes to it."""

    def __init__(self, base: Value, make: Callable[[n.Expr], n.Expr], key: Any = None) -> None:
        self.viewed, self._make, self._key = base, make, key  # it is `base[key]`, if there is one
        self._written: n.Expr | None = None
        super().__init__(self.expr)

    @property
    def expr(self) -> n.Expr:
        return self._make(as_expr(self.viewed))

    @expr.setter
    def expr(self, _: n.Expr) -> None:
        pass

    def has_written(self, base: Value) -> bool:
        """Return whether the last change to an array was made through this view, and forget it."""
        written, self._written = self._written, None
        return base is self.viewed and written == base.expr

    def _overwrite(self, result: Value) -> None:
        base = self.viewed
        if isinstance(base, Array) and self._key is not None:
            base[self._key] = result
            self._written = base.expr
            return
        self._require_shape(result)
        match base, self.expr:
            case Array(), n.Rearrange("reshape"):
                base._overwrite(FUNCTIONS["reshape"](result, base.type.shape))
            case Array(), n.Rearrange("transpose", _, order):
                base._overwrite(FUNCTIONS["transpose"](result, np.argsort(order).tolist()))
            case _:
                raise current().refuse("This view cannot be written. Take a .copy() of it first.")

    def layout(self) -> NDArray[np.bool_]:
        whole, node = self.viewed.layout(), self.expr
        assert isinstance(node, n.Rearrange)
        return np.asarray(array_result(node, whole) if self._key is None else whole[self._key])

    def detached(self) -> Value:
        """Return a copy. Unless it is of memory, which may change, it needs no statement."""
        base = self.viewed
        while isinstance(base, Rearranged):
            base = base.viewed
        return self.copy() if isinstance(base, View) else _stand_in(self.expr)


class View(Array):
    """Part of a buffer or object. As in NumPy, a slice shares memory and an element does not."""

    expr: n.Ref

    def __getitem__(self, key: Any) -> Value:
        items = key if isinstance(key, tuple) else (key,)
        arrays = (item for item in items if isinstance(item, list | np.ndarray | Array))
        if any(item is None for item in items) or any(map(np.ndim, arrays)):
            return super().__getitem__(key)
        ref = self._narrowed(key, wraps=is_read_by_user())
        is_view = self.recorder.type_of(ref).shape or any(item is Ellipsis for item in items)
        return View(ref) if is_view else compute(ref)

    def __setitem__(self, key: Any, value: Any) -> None:
        _refuse_type_test()
        if isinstance(key, np.ndarray | Array) and key.dtype == bool:
            key, value = ..., FUNCTIONS["__setitem__"](self, key, value)
        target = self._narrowed(key, wraps=is_read_by_user())
        if is_read_by_user():
            _require_fit(value, self.type.dtype)
        # `x[:] += 1` stores through the view, then assigns the view to itself.
        if not (
            isinstance(value, View) and (value.recorder, value.expr) == (self.recorder, target)
        ):
            self.recorder.add(n.Store(target, as_expr(value)))

    @checked
    def fill(self, value: Any) -> None:
        self[...] = value

    def _overwrite(self, result: Value) -> None:
        self[...] = result

    def layout(self) -> NDArray[np.bool_]:
        whole = np.empty(self.recorder.scope[self.expr.base].shape, np.bool_)
        items = self.expr.full_index(whole.ndim)
        steps = (slice(None, None, i.step) if isinstance(i, n.Slice) else 0 for i in items)
        sizes: list[Any] = [slice(size) for size in self.type.shape]
        return np.asarray(whole[*steps][*sizes])

    def _narrowed(self, key: Any, *, wraps: bool) -> n.Ref:
        _require_own(self)
        return narrow(self.expr, key if isinstance(key, tuple) else (key,), as_expr, wraps=wraps)


def is_read_by_user() -> bool:
    """Return whether the calling method was called by the user's code, and not by tileviz's."""
    return is_users_file(sys._getframe(2).f_code.co_filename)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _refuse_type_test() -> None:
    """Refuse `type(x) is ...` on a traced value, since no stand-in can give the real answer."""
    frame = user_frame()
    for name, line in bytecode.type_tests(frame.f_code) if frame else ():
        if frame and isinstance(frame.f_locals.get(name), Value):
            message = f"type({name}) is not known while tracing. Test it with isinstance."
            at = running(frame.f_code.co_filename, line)
            raise DesignError(error("unsupported", message, at=at))


def as_expr(value: Any) -> n.Expr:
    match value:
        case Value():
            _require_own(value)
            # A view of one element is read now, because it may go into an index or a condition.
            is_element = isinstance(value, View) and not value.type.shape
            return value.recorder.bind(value.expr) if is_element else value.expr
        case np.generic():
            dtype, number = as_dtype(value.dtype), value.item()
            return n.Const(repr(number) if isinstance(number, float) else int(number), dtype)
        case bool():
            return n.Const(int(value), "bool")
        case int():
            return n.Const(int(value))
        case float():
            return n.Const(repr(float(value)), "float")
        case np.ndarray() if value.ndim == 0:
            return as_expr(value[()])
        case np.ndarray() if value.size:
            expr = constant_array(np.asarray(value, DTYPES[as_dtype(value.dtype)]))
            sizes = (math.prod(each.shape) for each in subtree(expr) if isinstance(each, n.Table))
            if sum(sizes) <= current().largest_table:
                return expr
            raise current().refuse(
                f"A constant array may have {current().largest_table:,} elements here. Put it in "
                "a buffer with initial values, or pass it as a tensor."
            )
    if hasattr(type(value), "refuse_as_array"):  # a fifo's end or a tensor, which says what to do
        value.refuse_as_array()
    raise current().refuse(
        f"A traced function cannot compute with a {type(value).__name__}. Use a number, or a "
        "NumPy array with at least one element."
    )


def _require_own(value: Value) -> None:
    if value.recorder is not current():
        raise refusal("This value belongs to another worker. Send it through a fifo.")


def apply(op: str, *args: Any) -> Value:
    return compute(n.Apply(op, tuple(map(as_expr, args))))


def compute(expr: n.Expr) -> Value:
    """Record an operation. Short arithmetic on indices stays a tree, for index analysis to see."""
    recorder = current()
    parts = list(subtree(expr))
    is_index = len(parts) <= _LARGEST_INDEX_TREE and all(
        isinstance(part, n.Apply | n.Const)
        or (isinstance(part, n.Var) and recorder.type_of(part) == ((), "int"))
        for part in parts
    )
    return _stand_in(expr if is_index else recorder.bind(expr))


def _stand_in(expr: n.Expr) -> Value:
    return Array(expr) if current().type_of(expr).shape else Value(expr)


def _operate(op: str, *args: Any) -> Value:
    """Apply one of Python's operators. Among indices and Python's numbers, Python's rules hold."""
    if not all(
        a._is_python if isinstance(a, Value) else type(a) in (bool, int, float) for a in args
    ):
        return _call_ufunc(op, args)
    are_bools = [_dtype_of(arg) == "bool" for arg in args]
    if op == "invert" and all(are_bools):
        raise current().refuse(
            "A comparison of indices is one of Python's bools, and ~ makes those -1 or -2, which "
            "both count as true. Use np.logical_not, or the opposite comparison."
        )
    if op not in COMPARISONS and not (op in _BITWISE and all(are_bools)):
        args = tuple(
            _as_int(a) if is_bool else a for a, is_bool in zip(args, are_bools, strict=True)
        )
    if op == "power" and {*map(_dtype_of, args)} == {"int"} and len(args) == 2:
        may_be_negative = current().interval(as_expr(args[1]))[0] < 0
        args = (args[0] * 1.0, args[1]) if may_be_negative else args
    if op in _BITS_OF and {*map(_dtype_of, args)} == {"int"} and len(args) == 2:
        _require_64_bits(op, args)
    if op in _DIVISIONS and isinstance(args[1], Value):
        _require_no_handler(args[1])
    result = apply(op, *args)
    result._is_python = True
    return result


def _require_no_handler(divisor: Value) -> None:
    """Refuse a division for which Python might run an `except` clause, as the chip cannot."""
    frame = user_frame()
    if frame and bytecode.catches(frame, "ZeroDivisionError", "ArithmeticError"):
        low, high = current().interval(as_expr(divisor))
        if low <= 0 <= high:
            raise current().refuse(
                "The chip has no exceptions, so a division by 0 would not reach the `except` "
                "clause. Test the divisor with tv.when."
            )


def _require_64_bits(op: str, args: tuple[Any, ...]) -> None:
    """Refuse arithmetic on indices that would wrap, where Python's integers would grow."""
    if op == "multiply" and any(type(arg) is int and abs(arg) < 2**16 for arg in args):
        return  # nearly every product in an index, which is not worth the analysis
    left, right = (max(map(abs, current().interval(as_expr(arg)))) for arg in args)
    is_known = min(left, right) > 0 and max(left, right) < 2**62
    if is_known and _BITS_OF[op](left, right) >= 63:
        raise current().refuse(
            "This can outgrow the 64 bits of an index. Take a remainder sooner, or compute with "
            "floats, as in 2.0 ** i."
        )


def _require_fit(operand: Any, dtype: n.Scalar) -> None:
    """Refuse an index that is too large for the integers beside it, as NumPy does."""
    is_index = isinstance(operand, Value) and operand.type == ((), "int")
    is_narrow = "int" in dtype and dtype not in ("int", "int64")
    if is_index and is_narrow and current().surely_overflows(operand.expr, dtype):
        raise current().refuse(
            f"On some trips this index does not fit in {dtype}, which NumPy refuses. Use a wider "
            f"type beside it, or give the index .astype('{dtype}') to let it wrap."
        )


def _as_int(truth: Any) -> Any:
    return truth.astype("index") if isinstance(truth, Value) else int(truth)


def _dtype_of(operand: Any) -> str:
    return operand.type.dtype if isinstance(operand, Value) else type(operand).__name__


def _call_ufunc(op: str, args: tuple[Any, ...]) -> Value:
    """Apply one of NumPy's functions, which give NumPy's numbers even for Python's."""
    if all(
        isinstance(a, Value) and a.type == ((), "bool") and not isinstance(a.expr, n.Var)
        for a in args
    ):
        # Printed as an operator, these would be read back by Python's rules.
        op = {"add": "bitwise_or", "multiply": "bitwise_and", "invert": "logical_not"}.get(op, op)
    result = apply(op, *args)
    for arg in args:
        _require_fit(arg, result.type.dtype)
    # Python has no operator for fmod, so this is also how a Program prints the fmod of indices.
    return result.astype(WEAK[result.type.dtype]) if result._is_python and op != "fmod" else result


def _deliver(result: Value, out: Any, casting: Any = "same_kind") -> Value:
    """Return `result`, or else store it in `out` by NumPy's rules and return that."""
    if out is None:
        return result
    if not isinstance(out, Array):
        raise current().refuse(
            "A traced result cannot go into a NumPy array. In place of np.zeros, use "
            "np.zeros_like(x, shape=...), or write `total = total + x` for `total += x`. Give out= "
            "an object, a buffer, a slice of one, or an array that was computed from them."
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise refusal(
            f"The result is {result.dtype}, and NumPy does not put that into {out.dtype} in place. "
            "Convert it with .astype(), or assign it, as in `x[:] = x / 2`."
        )
    out._overwrite(result)
    return out


def _deliver_total(reduce: Callable[[Value], Value], terms: Value, out: Any) -> Value:
    total = reduce(terms)
    # NumPy accumulates in a type that depends on that of `out`. Among integers it wraps alike.
    if out is not None and not ("int" in total.type.dtype and "int" in _dtype_of(out)):
        _require_same_type("A reduction", total, out)
    return _deliver(total, out, "unsafe")


def _require_same_type(what: str, result: Value, out: Any) -> None:
    if isinstance(out, Value) and out.type.dtype != result.type.dtype:
        raise current().refuse(
            f"{what} gives {result.dtype} here, and out= is {out.dtype}. Assign the result instead."
        )


def _require_neutral(what: str, options: dict[str, Any]) -> None:
    for keyword, value in options.items():
        is_plain = value is None or isinstance(value, bool | int | str)
        if not (is_plain and value in _NEUTRAL.get(keyword, ())):
            cannot_trace(f"{what} with {keyword}=")


def _method(name: str) -> Callable[..., Any]:
    """Return the function that calls a method of its first argument, as `np.sum` does."""

    def call(a: Any, *args: Any, **options: Any) -> Any:
        return getattr(as_value(a), name)(*args, **options)

    return call


def as_value(operand: Any) -> Value:
    if not isinstance(operand, Value):
        return _stand_in(as_expr(np.asarray(operand) if np.isscalar(operand) else operand))
    return operand.astype(WEAK[operand.type.dtype]) if operand.type.dtype in WEAK else operand


@checked
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **options: Any) -> Value:
    low, high = options.pop("min", a_min), options.pop("max", a_max)
    _require_neutral("clip", options)
    result = as_value(a)
    for op, bound in (("maximum", low), ("minimum", high)):
        result = result if bound is None else apply(op, result, bound)
    return _deliver(result.copy(), out, options.get("casting", "same_kind"))


@checked
def _dot(a: Any, b: Any, out: Any = None) -> Value:
    left, right = as_value(a), as_value(b)
    if len(right.type.shape) > 2 and left.type.shape:
        return _deliver(FUNCTIONS["tensordot"](left, right, (-1, -2)), out)
    return _deliver(apply("matmul" if left.shape and right.shape else "multiply", left, right), out)


@checked
def _copyto(dst: Any, src: Any, casting: str = "same_kind") -> None:
    is_number = type(src) is int or (isinstance(src, Value) and src.type.dtype == "int")
    source = src if isinstance(src, Value) else Value(as_expr(src))
    _deliver(
        source if isinstance(dst, View) else source.copy(), dst, "unsafe" if is_number else casting
    )


@checked
def _where(condition: Any, x: Any, y: Any) -> Value:
    return Array(apply("where", condition, x, y).expr)  # NumPy gives an array even for scalars


def _shape(a: Value) -> tuple[int, ...]:
    a.recorder.assume_shape(a.expr)
    return a.type.shape


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _method(name) for name in ("sum", "mean", "max", "min", "round", "copy", "astype")},
    "amax": _method("max"),
    "amin": _method("min"),
    "around": _method("round"),
    "clip": _clip,
    "copyto": _copyto,
    "dot": _dot,
    "ndim": lambda a: a.ndim,
    "shape": _shape,
    "size": lambda a, axis=None: (
        a.size if axis is None else math.prod(_shape(a)[at] for at in a._axes(axis))
    ),
    "where": _where,
}


def cannot_trace(what: str) -> NoReturn:
    raise current().refuse(
        f"{what} cannot be traced. Spell it out with other functions, or with tv.range loops and "
        "indices. A worker can also run any NumPy code, in a function marked @tv.model(cycles=...)."
    )
