"""What IRON has gained since 1.4, MLIR's small helpers, and how all that is lacking is refused."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array, bound, call, one_worker
from tileviz.iron.host.taplib import TensorAccessPattern

X = np.arange(96).reshape(8, 12)


@pytest.mark.parametrize(
    ("walk", "expected"),
    [
        (lambda t: t.T, X.T),
        (lambda t: t[1::3, -2], X[1::3, -2]),
        (lambda t: t[None, ..., 4:8], X[None, ..., 4:8]),
        (lambda t: t.tile((4, 3))[1, 2], X[4:, 6:9]),
        (lambda t: t.tile((4, 3)).permute((1, 0, 2, 3))[1], X[:, 3:6].reshape(2, 4, 3)),
        (lambda t: t.partition(3)[2], X[:, 8:]),
        (lambda t: t.split(0, 2).merge(1), X.reshape(4, 24)),
        (lambda t: t[2:5].split(1, 4).coalesce(), X[2:5].ravel()),
        (lambda t: t[3].repeat(2), np.array([X[3], X[3]])),
    ],
)
def test_patterns_walk_as_numpy_does(walk, expected):
    tap = walk(TensorAccessPattern.full(X.shape))
    assert tuple(tap.sizes) == expected.shape
    assert tap.to_stream(X).tolist() == expected.ravel().tolist()


def test_a_dispatch_time_value_sizes_the_sequence_of_each_call(iron):
    @iron.jit
    def head(a: iron.In, c: iron.Out, *, rows: iron.DispatchTime[np.int32] = 1):
        tiles = TensorAccessPattern.full((4, 8))
        source = iron.ObjectFifo(array(8))
        turned = source.cons().forward(to_stream=TensorAccessPattern.full((2, 4)).T)

        def sequence(a, c, rows, feed, take):
            iron.require(rows <= 4, "too many rows")
            for row, group in iron.TaskGroup.pipelined(rows):
                feed.fill(a, tap=tiles[row], group=group)
                take.drain(c, tap=tiles[row], group=group, wait=True)

        runtime = iron.Runtime(sequence, [a, c, rows, source.prod(), turned.cons()])
        return iron.Program(iron.get_current_device(), runtime).resolve_program()

    a = np.arange(1, 33, dtype=np.int32)
    expected = a.reshape(4, 2, 4).swapaxes(1, 2).ravel()
    for rows in (3, 1):
        head(a, c := np.zeros_like(a), rows=rows)
        assert c.tolist() == [*expected[: 8 * rows], *[0] * (32 - 8 * rows)]
    with pytest.raises(ValueError, match="too many rows"):
        head(a, c, rows=5)


def test_mlirs_helpers_compute(iron):
    from aie import ir
    from aie.dialects import arith, index, memref, scf

    def step(x, out):
        i32 = ir.IntegerType.get_signless(32)
        ten = arith.ConstantOp(i32, ir.IntegerAttr.get(i32, 10)).result
        for at in scf.for_(8):
            back = index.sub(index.constant(7), at)
            scaled = arith.MulIOp(memref.LoadOp(x, [back]).result, ten)
            memref.store(arith.addi(scaled, index.casts(i32, at)), out, [at])
        memref.copy(memref.subview(x, [2], [2]), memref.subview(out, [0], [2]))

    assert call(iron, one_worker(iron, step), range(8)).tolist() == [2, 3, 52, 43, 34, 25, 16, 7]


@pytest.mark.parametrize(("b_by_columns", "c_by_columns"), [(False, False), (True, True)])
def test_the_layouts_of_mm_make_its_kernel_a_plain_product(iron, b_by_columns, c_by_columns):
    mm = iron.kernels.mm(8, 16, 24, b_col_maj=b_by_columns, c_col_maj=c_by_columns)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape, np.int16) for shape in ((8, 16), (16, 24)))

    def sent(matrix, dims):
        return matrix.ravel()[tv.Pattern(*zip(*dims, strict=True)).indices()]

    blocks = sent(a, mm.stream_dims.A), sent(b.T if b_by_columns else b, mm.stream_dims.B)
    out = np.zeros((8, 24), np.int16)
    kernel = bound(iron, mm)
    tv.kernels.STOCK[kernel.stock].function(
        blocks[0].reshape(8, 16), blocks[1].reshape(16, 24), out, **dict(kernel.options)
    )
    assert np.array_equal(
        sent(out, mm.stream_dims.C), ((a @ b).T if c_by_columns else a @ b).ravel()
    )


def test_sized_kernels_work_on_their_count(iron):
    from aie.iron.kernels import eltwise, zero

    def step(x, out, clear, add):
        clear(out)
        add(x, x, out, 6)

    kernels = zero(8, bfloat16), eltwise.add_sized(8)
    design = one_worker(iron, step, array(8, bfloat16), None, *kernels)
    assert call(iron, design, np.arange(8).astype(bfloat16)).tolist() == [0, 2, 4, 6, 8, 10, 0, 0]


def test_a_subview_shares_its_tensors_memory(iron):
    whole = iron.zeros(32, dtype=np.int32)
    with whole.subview(64, (2, 8)).overwrite() as values:
        values[1] = 7
    assert whole.numpy().tolist() == [0] * 24 + [7] * 8


@pytest.mark.parametrize(
    ("code", "name", "kind"),
    [
        ("iron.ObjectFifo(array(8), burst=4)", "burst=", TypeError),
        ("iron.ObjectFifo(array(8)).cons().split([0], bank=1)", "bank=", TypeError),
        ("iron.kernels.mm(prefetch=True)", "prefetch=", TypeError),
        ("iron.zeros(4, pinned=True)", "pinned=", TypeError),
        ("iron.ObjectFifo(array(8)).prod().peek()", "ObjectFifoHandle.peek", AttributeError),
        ("iron.zeros(4).pin_memory()", "Tensor.pin_memory", AttributeError),
        ("iron.Worker.chain([])", "Worker.chain", AttributeError),
        ("iron.T.f8()", "T.f8", AttributeError),
        ("iron.kernels._registry", "aie.iron.kernels._registry", AttributeError),
    ],
)
def test_unknown_keywords_and_attributes_are_unsupported_by_name(iron, code, name, kind):
    with pytest.raises(kind) as refused:
        eval(code, {"iron": iron, "array": array})
    (finding,) = refused.value.findings
    assert finding.code == "unsupported"
    assert name in finding.message
