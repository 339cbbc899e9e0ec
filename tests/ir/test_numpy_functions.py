"""NumPy's whole-array functions mean the same in a function, a kernel and a worker's body."""

import numpy as np
import pytest

import tileviz as tv
from tileviz.ir import Slot, trace
from tileviz.ir.interpreter import evaluate
from tileviz.ir.scalar import scalar_form
from tileviz.layout import ArrayType

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")

X = np.random.default_rng(0).uniform(0.1, 2, (6, 8)).astype(np.float32)
TABLE = np.float32([3, 1, 4, 1, 5, 9, 2, 6])
EXPRESSIONS = """
x.T @ x
x[:, None, ::2] * x[None, ::-1, 1::2]
x.reshape(4, 12)[1:, -3:]
x.reshape(2, 3, 8).swapaxes(0, 2).ravel()
np.moveaxis(x.reshape(2, 3, 8), 0, -1).squeeze()
x.var(0, ddof=1) + x.std(1, keepdims=True)
x.argmax(1) + x.argmin()
(x * 9).astype(np.uint8).sum(0) // 3
x.cumsum(1)
np.einsum("ij,kj,kl->li", x, x, x)
np.einsum("ij->j", x)
np.tensordot(x, x, (0, 0))
np.dot(x.reshape(2, 3, 8), x.T)
np.outer(x[0], x[:, 0]) + np.inner(x[0], x[1])
np.matmul((x * 50).astype(np.int8), (x * 50).astype(np.int8).T, dtype=np.int32)
np.hstack([x, x[:, :3]])[:2] + np.vstack([x.T, x.T[:3]]).T[:2]
np.stack(np.split(x, 2, 1), -1)
np.pad(x, (1, 2), constant_values=7) + np.pad(x, (2, 1), "reflect")
np.lib.stride_tricks.sliding_window_view(x, (2, 3)).max((2, 3))
x * TABLE + np.arange(8, dtype=np.float32)
x[[4, 0, -1]][:, np.array([[1, 2], [7, 7]])]
x[np.arange(6), x.argmax(1)]
np.take_along_axis(x, x.argmin(0, keepdims=True), 0)
np.tril(x) - np.triu(x, 2)
np.roll(x, 3, 1) + np.roll(x, -1, 0) + np.flip(x)
np.repeat(x, 2, 0) + np.tile(x, (2, 1))
np.diff(x, axis=0)
np.linalg.norm(x, axis=1, keepdims=True)
np.where((x > 1).any(0) & ~(x > 1).all(0), x, 0)
np.count_nonzero(x > 1, axis=1)
np.add.reduce(x, 1) + np.maximum.reduce(x.T)
np.reciprocal(x) + np.exp2(x) + np.log2(x) + np.log10(x) + np.positive(x)
np.log1p(x * 1e-6) * 1e6 + np.expm1(x * 1e-6) * 1e6
np.logaddexp(x, x[::-1]) + np.hypot(x, 2) + np.fabs(-x) + np.trunc(1 - x * 2)
np.isfinite(x / (x > 1)) ^ np.isinf(x)
np.convolve(x[0], x[1, :3], "valid")
changed(x)
changed_here_and_there(x)
changed_through_views(x)
x[np.arange(6), -1 - x.argmin(1)] + (x * 1)[np.arange(6), x.argmax(1)]
np.take_along_axis((x * -9).astype(np.int8), x.argmax(1)[:, None], 1)
np.take_along_axis(x > 1, x.argmin(0)[None], 0)
np.nan_to_num(np.log(np.floor(x * 2) - 1), neginf=-7) + np.nan_to_num(1 / (x > 1) / 2).astype(bool)
np.nanmax(np.log(x - 1.6), 0) + np.nanmin(np.log(x - 1), 0)
np.nansum(np.log(x - 1), 1) + np.nanmean(np.log(x - 1), 1)
np.fmax(np.log(x - 1), -1) + np.fmin(0, np.log(x - 1))
np.diag(x) + x.diagonal(1) + np.trace(x, -2) + np.diag(x[:, 0])
np.ptp(x, 1) + np.vecdot(x, x) + np.vdot(x, x) + np.linalg.norm(x, 1, 1) + np.linalg.norm(x[0], 2)
np.column_stack(np.array_split(x, 3, 1)[::-1]) + np.append(x[0, 1:], x[1, :1])
np.dstack([x, np.atleast_2d(x[0]) * x])
np.tan(x / 2) + x.round(1) + x.itemsize
""".strip().splitlines()


def changed(x):
    y = x.copy()
    view = y.T
    y[1:-1, 2] = 5
    y[:, ::2] += x[:, 1::2]
    y[0] *= 2
    y[y > 3] = -1
    return view


def changed_here_and_there(x):
    y = x.copy()
    y[1:-1:2, ::3] = x[:2, :3]
    y[0, 6:0:-4] = -x[1, :2]
    y[np.triu_indices(6, 4)] = x.max()
    return y


def changed_through_views(x):
    y = x * 2
    copies = y.T.reshape(-1), y[:, :4].reshape(-1), y[:, ::2].ravel()
    view = y.reshape(2, 3, 8).transpose(2, 0, 1)
    view += x[0, :, None, None]
    y.T[1] = 0
    copies[0][:5] += 1
    return np.concatenate([y.ravel(), *copies])


def as_function(text):
    return eval(f"lambda x: ({text})")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_a_function(text):
    design = tv.compile(as_function(text), X, target="mesh(rows=1, columns=2)")
    with np.errstate(all="ignore"):
        assert_close(tv.simulate(design, {"x": X})["out"], as_function(text)(X))


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_a_body_and_its_scalar_form(text):
    with np.errstate(all="ignore"):
        expected = as_function(text)(X)

    def body(x, out):
        out[...] = as_function(text)(x)

    types = tuple(ArrayType(each.shape, each.dtype.name) for each in (X, expected))
    program = trace(body, [Slot("buffer", type) for type in types]).program
    scalar = scalar_form(program, types)
    for each, scratch in ((program, {}), (scalar.program, scalar.scratch)):
        memory = {name: np.zeros(type.shape, type.dtype) for name, type in scratch.items()}
        memory |= {"x": X.copy(), "out": np.zeros_like(expected)}
        evaluate(each, (*types, *scratch.values()), memory)
        assert_close(memory["out"], expected)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("np.sort(x)", "np.sort"),
        ("x.prod()", ".prod"),
        ("np.fft.fft(x)", "np.fft.fft"),
        ("x[x > 1]", "np.where"),
        ("np.arctan(x)", "np.arctan"),
        ("np.asarray(x)", "np.asarray"),
        ("TABLE[x.argmax(1)]", "as arguments"),
        ("x[: len(x) / 2]", "//"),
        ("np.pad(x, (1, 2, 3))", "a pair for each of 2 axes"),
        ("np.linalg.norm(x, 2)", "ord=2"),
        ("x, (x, x)", "'out1' is a tuple"),
        ("{'x': x.T}", "'x' is the name of an argument"),
        ("None", "computes nothing"),
    ],
)
def test_anything_else_is_refused_by_name(text, name):
    with pytest.raises(tv.DesignError, match=name):
        tv.compile(as_function(text), X, target="mesh")
