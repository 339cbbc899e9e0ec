"""Kernels for the block languages, and what tileviz makes of them."""

import os
from typing import NamedTuple

import numpy as np
import pytest

import tileviz as tv
from tests.strategies.kernels import random_kernel
from tileviz.examples import kernels
from tileviz.ir.ops import OPS

ELEMENTWISE = [op for op in OPS if op != "matmul"]


class Case(NamedTuple):
    kernel: object
    shapes: tuple
    dtype: str = "float32"

    def arrays(self):
        chance = np.random.default_rng(0)
        spread = 40 if "int" in self.dtype else 1
        return [(chance.normal(0, spread, shape)).astype(self.dtype) for shape in self.shapes]

    def compiled(self, target, **options):
        """The design, and an array for each of its tensors."""
        arrays = self.arrays()
        design = tv.compile(self.kernel, *arrays, target=target, **{"vectorize": False} | options)
        return design, {t.name: array for t, array in zip(design.tensors, arrays, strict=False)}


def assert_our_values(design, arrays, given, results, tolerance=2e-5):
    """`results` has each tensor that the kernel changes. One not `given` starts undefined."""
    run = tv.simulate(design, {k: v for k, v in arrays.items() if k in given or k not in results})
    for name in arrays.keys() - results.keys():
        np.testing.assert_array_equal(run[name], arrays[name], f"{name} is missing")
    for name, result in results.items():
        ours, defined = run[name], run.defined(name)
        assert result.shape == ours.shape
        theirs, ours = np.asarray(result)[defined].astype(float), ours[defined].astype(float)
        scale = 0 if "int" in run[name].dtype.name else tolerance
        np.testing.assert_allclose(theirs, ours, rtol=scale, atol=scale * 5, err_msg=name)


def assert_numpys_values(function, arguments, results, tolerance=1e-4):
    """`results` is what the export of a function gave."""
    expected = function(**arguments)
    expected = expected if isinstance(expected, tuple) else [expected]
    for actual, each in zip(results.values(), expected, strict=True):
        actual, each = np.asarray(actual, float), np.asarray(each, float)
        scale = max(np.abs(each).max(), 1)
        np.testing.assert_allclose(actual, each, tolerance, tolerance * scale, strict=True)


def causal_attention(q, k, v):
    return tv.examples.functions.attention(q, k, v, causal=True)


def flash_attention(target):
    """A design that keeps a running softmax over three blocks of keys, and its arguments."""
    random = np.random.default_rng(0)
    arguments = {name: random.standard_normal((2, 83, 20), np.float32) for name in "qkv"}
    design = tv.compile(
        causal_attention, **arguments, target=target, cores=4, fuse=True, tile={"k": 32}
    )
    return design, arguments


def random_cases(count, make=random_kernel):
    """JUDGED_SEEDS=first:stop tries others."""
    first, stop = map(int, os.environ.get("JUDGED_SEEDS", f"0:{count}").split(":"))
    return map(make, range(first, stop))


def refusal_of(design, format):
    with pytest.raises(tv.DesignError) as caught:
        tv.emit(design, format)
    (finding,) = caught.value.findings
    assert finding.code == "unsupported"
    return finding


def emitted(design, format):
    """The text, or None after a refusal that says where."""
    try:
        return tv.emit(design, format)
    except tv.DesignError:
        assert refusal_of(design, format).line
        return None


def import_text(text, folder):
    """TT-Lang reads its kernels' source, so that has to be in a file."""
    file = folder / f"emitted{len(list(folder.iterdir()))}.py"
    file.write_text(text, encoding="utf-8")
    names = {"__name__": file.stem}
    exec(compile(text, str(file), "exec"), names)
    return names


def inputs_of(run, arrays):
    """The arrays that an emitted `run` takes."""
    code = run.__code__
    return {name: arrays[name] for name in code.co_varnames[: code.co_argcount] if name in arrays}


@tv.kernel
def activation(x, bias, scale, out):
    for i, j in tv.grid(*out.shape):
        shifted = x[i, j] * 0.1 + bias[j]
        out[i, j] = (
            np.maximum(shifted, 0) * scale[i] - np.tanh(shifted) / 3 + np.sqrt(abs(-shifted))
        )


@tv.kernel
def symmetric(a, b, total, gap):
    for i, j in tv.grid(*total.shape):
        total[i, j] = a[i, j] + b[j, i]
        gap[j, i] = a[i, j] - b[j, i]


@tv.kernel
def axpy(x, y):
    for i in tv.grid(y.shape[0]):
        y[i] += 3 * x[i]


@tv.kernel
def inner_update(x):
    for i, j in tv.grid(x.shape[0] - 2, x.shape[1] // 2):
        x[i + 1, 2 * j] *= 2


@tv.kernel
def triangle(a, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = np.where((j <= i) & (a[i, j] != 0), a[i, j], -1)


@tv.kernel
def column_range(a, high, low):
    for j in tv.grid(a.shape[1]):
        high[j], low[j] = -np.inf, np.inf
        for k in tv.range(a.shape[0]):
            high[j] = np.maximum(high[j], a[k, j] - 9)
            low[j] = np.minimum(low[j], a[k, j])


@tv.kernel
def batch_sum(a, out):
    for b, i in tv.grid(*out.shape):
        out[b, i] = np.exp(a[b, i]).sum()


@tv.kernel
def dot(a, b, out):
    out[0] = a[:] @ b[:]


@tv.kernel
def dense(x, weights, bias, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = bias[j]
        for k in tv.range(x.shape[0]):
            out[i, j] += np.cos(x[k, i]) * (weights[j, k] + 1)
        out[i, j] = np.maximum(out[i, j], 0)


@tv.kernel
def batch_matmul(a, b, out):
    for p, i, j in tv.grid(*out.shape):
        out[p, i, j] = 0
        for k in tv.range(a.shape[2]):
            out[p, i, j] += a[p, i, k] * b[k, j]


@tv.kernel
def filter3(x, taps, out):
    for i in tv.grid(out.shape[0]):
        out[i] = 0
        for k in tv.range(3):
            out[i] += x[i + k] * taps[k]


@tv.kernel
def centred(a, mean, out):
    for i in tv.grid(a.shape[0]):
        mean[i] = 0
        for k in tv.range(a.shape[1]):
            out[i, k] = a[i, k] ** 2
            mean[i] += out[i, k]
        mean[i] /= a.shape[1]
        for k in tv.range(a.shape[1]):
            out[i, k] -= mean[i]


TILED = {
    "centred": Case(centred, [(33, 70), (33,), (33, 70)]),
    "add": Case(kernels.add, [(64, 256)] * 3),
    "add odd": Case(kernels.add, [(33, 170)] * 3),
    "add vector": Case(kernels.add, [(5000,)] * 3),
    "add one": Case(kernels.add, [(1,)] * 3),
    "add batch": Case(kernels.add, [(2, 3, 33, 40)] * 3),
    "activation": Case(activation, [(40, 70), (70,), (40,), (40, 70)]),
    "transpose": Case(kernels.transpose, [(64, 96), (96, 64)]),
    "transpose odd": Case(kernels.transpose, [(133, 70), (70, 133)]),
    "two outputs": Case(symmetric, [(33, 70), (70, 33), (33, 70), (70, 33)]),
    "in place": Case(axpy, [(1025,), (1025,)]),
    "part in place": Case(inner_update, [(40, 70)]),
    "triangle": Case(triangle, [(40, 70)] * 2),
    "stencil": Case(kernels.stencil, [(34, 40)] * 2),
    "filter": Case(filter3, [(1102,), (3,), (1100,)]),
    "row sum": Case(kernels.row_sum, [(64, 256), (64,)]),
    "row sum odd": Case(kernels.row_sum, [(33, 170), (33,)]),
    "column range": Case(column_range, [(170, 33), (33,), (33,)]),
    "batch sum": Case(batch_sum, [(3, 33, 40), (3, 33)]),
    "softmax": Case(kernels.softmax, [(33, 72)] * 2),
    "dot": Case(dot, [(104,), (104,), (1,)]),
    "matmul": Case(kernels.matmul, [(32, 256), (256, 128), (32, 128)]),
    "matmul odd": Case(kernels.matmul, [(33, 170), (170, 45), (33, 45)]),
    "dense": Case(dense, [(150, 33), (40, 150), (40,), (33, 40)]),
    "batch matmul": Case(batch_matmul, [(2, 33, 40), (40, 35), (2, 33, 35)]),
}


def each_operation(op):
    """One NumPy function, on numbers that suit it."""
    on_bits = op.startswith("bitwise") or op.endswith("shift") or op == "invert"

    @tv.kernel
    def single(a, b, out):
        for i, j in tv.grid(*out.shape):
            out[i, j] = getattr(np, op)(*[a[i, j], np.maximum(b[i, j], 0), 3][: OPS[op].arity])

    return Case(single, [(8, 16)] * 3, "int32" if on_bits else "float32")


@tv.kernel
def window_sums(x, out):
    for t in tv.grid(x.shape[0] // 8):
        total = out.window((8, 16), (t, 0))
        total[:] = 1
        for k in tv.range(x.shape[1] // 16):
            total[:] += x.window((8, 16), (t, k))
        total[:] *= 2


@tv.kernel
def reversed_windows(x, out):
    count = -(-x.shape[0] // 16)
    for t in tv.grid(count):
        source, target = x.window(16, count - 1 - t), out.window(16, t)
        for half in tv.range(2):
            with tv.when((t + half) % 2 == 0):
                target[8 * half : 8 * half + 8] = source[:8] // 3
            with tv.otherwise():
                target[8 * half : 8 * half + 8] = np.maximum(source[8:], t)


@tv.kernel
def half_updated(x):
    for t in tv.grid(x.shape[0] // 16):
        window = x.window(16, t)
        window[4:12] = window[:8] % 5 - window[8:]


@tv.kernel
def unnamed_windows(x, out):
    for t in tv.grid(x.shape[0] // 8):
        out[8 * t : 8 * t + 8] = x[8 * t : 8 * t + 8] - t


WINDOWED = {
    "offsets": Case(kernels.windows, [(1024,)] * 2, "int32"),
    "ordered": Case(window_sums, [(24, 48), (24, 16)]),
    "overhang": Case(reversed_windows, [(75,), (75,)], "int32"),
    "in place windows": Case(half_updated, [(64,)], "int32"),
    "unnamed windows": Case(unnamed_windows, [(64,), (64,)], "int32"),
}
