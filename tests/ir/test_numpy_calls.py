"""Whatever NumPy offers either gives NumPy's result on traced values, or is refused by name."""

import inspect
import warnings

import numpy as np
import pytest

import tileviz as tv
from tileviz.ir import Slot, trace
from tileviz.ir.interpreter import evaluate
from tileviz.layout import ArrayType

A = np.array([[2, 1], [0, 3]], "float32")
# These take no array, or change the state of the process.
NOT_ON_ARRAYS = (
    *("set", "get", "save", "load", "from", "gen", "show", "print", "info", "test"),
    *("dump", "tofile", "errstate", "memmap", "is_busday", "busday", "datetime", "timedelta"),
)
ARGUMENTS = [
    lambda x, out: ((x,), {}),
    lambda x, out: ((x * 2,), {}),
    lambda x, out: ((x[0, 0],), {}),
    lambda x, out: ((x, 1), {}),
    lambda x, out: ((x, x), {}),
    lambda x, out: ((x, 0, 1), {}),
    lambda x, out: ((x > 1, x, x), {}),
    lambda x, out: (([x, x],), {}),
    lambda x, out: ((x, "int32"), {}),
    lambda x, out: ((x,), {"out": out}),
    lambda x, out: ((x, x), {"out": out}),
    lambda x, out: ((x, x), {"where": x > 1, "out": out}),
    lambda x, out: ((x, x), {"dtype": "float64"}),
    lambda x, out: ((x,), {"axis": 1, "keepdims": True}),
    lambda x, out: ((x,), {"axis": -1, "out": out[0]}),
    lambda x, out: ((x,), {"dtype": "int8"}),
    lambda x, out: ((x,), {"initial": 9}),
]


def functions():
    for module in (np, np.linalg, np.fft):
        for name in module.__all__:
            thing = getattr(module, name)
            if (
                callable(thing)
                and not inspect.isclass(thing)
                and not name.startswith(NOT_ON_ARRAYS)
            ):
                yield name, thing


def methods():
    def call(name):
        return lambda x, *args, **options: getattr(x, name)(*args, **options)

    names = [name for name in dir(np.ndarray) if not name.startswith(("_", *NOT_ON_ARRAYS))]
    return [(f".{name}", call(name)) for name in names]


def outcome(function, arguments):
    """Return what is wrong with one call on traced values, if NumPy accepts it and anything is."""

    def body(x, out, result):
        args, options = arguments(x, out)
        value = function(*args, **options)
        if is_array:
            assert (np.shape(value), value.dtype) == (np.shape(expected), expected.dtype)
            result[:] = value

    x, out = A.copy(), np.zeros_like(A)
    try:
        args, options = arguments(x, out)
        expected = function(*args, **options)
    except Exception:
        return None
    is_array = isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind in "biuf"
    wanted = np.zeros(np.shape(expected) or 1) if is_array and expected.size else np.zeros(1)
    wanted[...] = expected if is_array and expected.size else 0
    arrays = {"x": A.copy(), "out": np.zeros_like(A), "result": np.zeros_like(wanted)}
    types = tuple(ArrayType(array.shape, array.dtype.name) for array in arrays.values())
    try:
        program = trace(body, [Slot("buffer", type) for type in types]).program
    except tv.DesignError:
        return None
    except Exception as problem:
        return repr(problem)
    evaluate(program, types, arrays)
    pairs = zip(arrays.values(), (x, out, wanted), strict=True)
    return None if all(np.allclose(*pair, equal_nan=True) for pair in pairs) else "differs"


@pytest.mark.parametrize("callables", [functions, methods])
def test_no_call_ends_in_a_bare_exception_or_another_result(callables):
    with warnings.catch_warnings(action="ignore"):
        wrong = {
            (name, at): problem
            for name, function in callables()
            for at, arguments in enumerate(ARGUMENTS)
            if name != "empty_like" and (problem := outcome(function, arguments))
        }
    assert wrong == {}
