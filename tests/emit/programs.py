"""Small bodies over buffers, with what the reference evaluator makes of them."""

import itertools
from typing import NamedTuple

import numpy as np

import tileviz as tv
from tileviz.ir import Slot, trace
from tileviz.ir.interpreter import evaluate
from tileviz.ir.ops import OPS
from tileviz.ir.types import type_of
from tileviz.ir.verify import verify
from tileviz.layout import DTYPES, ArrayType, as_dtype, is_float

TYPES = [name for name in DTYPES if name != "bfp16"]
OPERATIONS = [*(op for op in OPS if op != "matmul"), "astype"]
MIXED = [("int8", "uint8"), ("int64", "uint64"), ("int16", "float32"), ("bfloat16", "float32")]
TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "float32": 1e-4, "float64": 1e-6}


class Sample(NamedTuple):
    source: str  # defines `body`, which takes `arrays`
    arrays: dict

    def function(self):
        names = {"np": np, "tv": tv}
        exec(self.source, names)
        return names["body"]

    def traced(self):
        types = tuple(ArrayType(a.shape, as_dtype(a.dtype)) for a in self.arrays.values())
        return trace(self.function(), [Slot("buffer", type) for type in types]).program, types

    def copies(self):
        return {name: array.copy() for name, array in self.arrays.items()}

    def results(self):
        arrays, (program, types) = self.copies(), self.traced()
        kernels = trace(self.function(), [Slot("buffer", type) for type in types]).kernels
        evaluate(program, types, arrays, kernels)
        return arrays


def same(actual, expected):
    if not is_float(dtype := as_dtype(expected.dtype)):
        return np.array_equal(actual, expected)
    wide, tolerance = expected.astype(float), TOLERANCES[dtype]
    return np.allclose(actual.astype(float), wide, tolerance, tolerance, equal_nan=True)


def sample(statements, **arrays):
    body = "".join(f"    {line}\n" for line in statements.split("\n"))
    return Sample(f"def body({', '.join(arrays)}):\n{body}", arrays)


def values(dtype, given):
    return np.array(given).astype(DTYPES[dtype])


def left(dtype):
    return values(
        dtype,
        [-100.5, -7.25, -1, 0, 1, 2.5, 7, 127]
        if is_float(dtype)
        else [-127, -7, -1, 0, 1, 6, 7, 127],
    )


def operation_samples(op):
    """On each type and some mixtures, with operands for which a chip's instruction is defined."""
    pairs = [(dtype, dtype) for dtype in TYPES] + MIXED
    if op == "astype":
        for old, new in itertools.product(TYPES, TYPES):
            source = abs(left(old)) if is_float(old) and new[0] == "u" else left(old)
            yield sample("out[:] = a", a=source, out=values(new, [0] * 8))
        return
    small = op in ("left_shift", "right_shift", "power")
    right = [1, 2, 3, 4, 5, 6, 7, 1] if small else [3, -2, 5, -4, 1, -3, 7, 2]
    forms = {
        1: ["a"],
        2: ["a, b", "a, 3", "a, 4", "a, 0", "a, 70", "5, b"],
        3: ["a, a, b", "a, 1, b"],
    }
    for (first, second), form in itertools.product(pairs, forms[OPS[op].arity]):
        arrays = {"a": left(first), "b": values(second, right)}
        if op in ("sin", "cos") and first == "uint64":  # exports give NaN for a vast angle
            arrays["a"] = arrays["a"] % 1000
        try:
            probe = sample(f"out[:] = np.{op}({form})", **arrays, out=values("float64", [0] * 8))
            _, dtype = _result_type(*probe.traced())
        except tv.DesignError:
            continue
        if op != "power" or is_float(dtype) or not form.endswith("b"):
            yield probe._replace(arrays=arrays | {"out": values(dtype, [0] * 8)})


def _result_type(program, types):

    return type_of(program.body[-1].value, verify(program, types))


def _matrices(statements, dtype="int32", out=None):
    chance = np.random.default_rng(0)
    a, b, c = (chance.integers(-9, 10, (10, 10)) for _ in range(3))
    return sample(statements, a=values(dtype, a), b=values(dtype, b), out=values(out or dtype, c))


EXPRESSIONS = [
    _matrices("out[:] = a + b[0] * b[:, 1:2]"),
    _matrices("out[:] = a - a.max(axis=0)"),
    _matrices("out[0] = a.min(axis=1) + b.sum()", "uint8", "int32"),
    _matrices("out[0] = (a > b).sum(axis=0) + (a > 8).max(axis=1)"),
    _matrices("out[:] = a @ b @ out", "int16"),
    _matrices("out[:] = out @ out", "int8"),
    _matrices("out[0] = a[0] @ b + a @ b[:, 0] + a[1] @ b[2]"),
    _matrices("out[:] += a @ b", "bfloat16", "float32"),
    _matrices("out[0] = a.sum(axis=0) / b.max(axis=1)", "float16"),
    _matrices("out[1:] = out[:-1]"),
    _matrices("out[:] = out[::-1, ::-1] + out[3]"),
    _matrices("out[:, 0] = out.sum(axis=0)"),
    _matrices("out[0:1] = out[0, ::-1] * out[0, 0]"),
    _matrices("out[:] = out[0, 0:1] + 1"),
    _matrices("out[abs(out[0, 0]), :] = 3\nout[0, :] = a[abs(out[0, 1])]"),
    _matrices(
        "old = a + out\nout[:] = 0\nfor i in tv.range(3):\n    out[:] += old * i\n    a[:] = b"
    ),
    _matrices("above = a > 0\nout[:] = np.where(above, a, b)\nb[:] = above"),
    _matrices("for i in tv.range(9, 0, -2):\n    out[i, (i - 5) % 3] = (i - 5) // 2 + (i - 5) % 4"),
    _matrices(
        "for i in tv.range(10):\n    out[i] = np.where((i - 5 < 0) & (i != 2), a[i], i * 0.5)"
    ),
    _matrices("for i in tv.range(abs(a[0, 0]), -1, -1):\n    out[i] = i\n    a[0, 0] = 0"),
    _matrices("for i in tv.range(10):\n    out[i] = abs(i - 5) + (i - 5) % (i + 1) * np.sign(i)"),
    _matrices("for i in tv.range(10):\n    out[i] = np.where(i > 4, 255, np.maximum(i, 3) ** 2)"),
    _matrices("with tv.when(a[0, 0]):\n    out[:] = 1\nwith tv.otherwise():\n    out[:] = 2"),
    _matrices("x = a[0, 0]\nout[:] = (x == x) + (a < 300) + a // -1", "int8"),
    _matrices("out[:] = np.exp(a - a.max()) / np.exp(a - a.max()).sum()", "float32"),
    _matrices("out[:] = a // 0.1 + a % -0.7 + np.maximum(b, -np.inf)", "float32"),
]
