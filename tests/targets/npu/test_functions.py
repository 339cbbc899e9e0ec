"""NumPy functions on the NPUs: their values, their padding, and how they use the array."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from msgspec.structs import replace

import tileviz as tv
from tests.compiler.test_functions import assert_equals_numpy
from tests.strategies.functions import random_function
from tileviz.examples import functions
from tileviz.ir import nodes as n
from tileviz.ir.walk import rewrite, statements

# With cheap tasks and small memories, small arrays take many cores, trips and transfers.
SMALL = "npu1(core_memory=6144, task_cycles=10, read_cycles=10)"
CHIPS = (SMALL, "npu2_3col", "npu1_1col(core_channels=1, core_memory=8192)")


def integers(*shape, dtype="int8"):
    return np.random.default_rng(sum(shape)).integers(-8, 8, shape).astype(dtype)


def checked(function, *arrays, target=SMALL, **options):
    """Return the design of a function, having held its result to NumPy's exactly."""
    design = tv.compile(function, *arrays, target=target, **options)
    run = tv.simulate(design, {t.name: a for t, a in zip(design.tensors, arrays, strict=False)})
    assert not run.findings
    np.testing.assert_array_equal(run["out"], function(*arrays), strict=True)
    return design


def product(a, b):
    return np.matmul(a, b, dtype=np.int32)


def uses_matrix_kernel(design):
    return "matmul" in [kernel.stock for kernel in design.kernels]


@pytest.mark.parametrize("seed", range(200, 206))
def test_a_random_function_equals_numpy(seed):
    assert_equals_numpy(random_function(seed), CHIPS[seed % 3], fuse=seed % 4 > 0)


@pytest.mark.parametrize("target", [SMALL, "npu2(task_cycles=10)"])
def test_a_product_of_prime_sizes_is_padded_for_the_matrix_kernel(target):
    design = checked(product, integers(131, 211), integers(211, 97), target=target)
    assert uses_matrix_kernel(design)
    assert [tensor.type.shape for tensor in design.tensors] == [(131, 211), (211, 97), (131, 97)]
    assert all(tensor.stored.size > tensor.type.size for tensor in design.tensors)
    assert len({worker.program for worker in design.workers}) == 1 < len(design.workers)


def test_a_transposed_factor_is_blocked_as_it_lies():
    design = checked(lambda a, b: product(a, b.T), integers(128, 192), integers(96, 192))
    assert ("b_col_major", True) in design.kernels[0].options


def test_vectors_of_other_types_share_a_port_with_a_blocked_factor():
    def layer(x, w, bias, scale):
        return np.maximum(product(x, w) + bias, 0) * scale[:, None]

    vectors = integers(96, dtype="int32"), integers(128, dtype="int16")
    design = checked(layer, integers(128, 512), integers(512, 96), *vectors, target="npu1_2col")
    assert uses_matrix_kernel(design) and not design.launches


def test_padding_that_an_earlier_launch_wrote_counts_as_zero():
    def chain(a, b):
        hidden = a + np.int8(1)
        return product(hidden, b + np.int8(1)) + np.pad(hidden, 1)[2:, 2:].astype("int32")

    assert uses_matrix_kernel(checked(chain, integers(99, 99), integers(99, 99), fuse=False))


def test_a_float32_factor_loses_nothing_beside_bfloat16():
    a = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    a[0], a[1, 1] = 0, 3.4e38
    order = np.eye(64, dtype=bfloat16)[::-1].copy()
    mixed = checked(lambda a, b: a @ b, a, order, target="npu2_1col")
    wide = tv.compile(lambda a, b: a @ b, a, a, target="npu2_1col")
    assert tv.simulate(mixed, data=False).cycles < tv.simulate(wide, data=False).cycles


def test_pixels_of_three_bytes_are_stored_as_they_are():
    image = integers(37, 256, 3)
    design = checked(lambda x: x[1:, :-3] + x[:-1, 3:], image)
    assert [tensor.stored.shape[-1] for tensor in design.tensors] == [3, 3]
    checked(lambda x: (x + x).sum(0, dtype="int32")[:, ::2], image, fuse=False)


def test_three_streams_are_interleaved_by_the_memory_tile():
    arrays = [integers(512, 1024 + at)[:, :1024].copy() for at in range(3)]
    design = checked(lambda a, b, c: a * b + c, *arrays, target="npu2_1col(core_memory=8192)")
    run = tv.simulate(design, data=False)
    assert len(run.log.transfers) < 100


def test_a_long_sequence_is_rolled_into_loops_and_keeps_its_queues():
    x = np.zeros((2048, 2048), bfloat16)
    design = tv.compile(lambda a, b: a @ b, x, x, target="npu1")
    run = tv.simulate(design, data=False)
    written = sum(isinstance(s, n.Transfer) for s in statements(design.sequence.program.body))
    assert not run.findings
    assert written < len(run.log.transfers)
    by_hand = tv.examples.whole_array_gemm(2048, 2048, 2048, dtype=bfloat16)
    assert run.seconds < tv.simulate(by_hand, data=False).seconds / 1.5


def test_a_padded_design_is_saved_with_its_padding(tmp_path):
    x = np.random.default_rng(0).standard_normal((37, 101), np.float32)
    tv.save(tv.compile(functions.softmax, x, target=SMALL), path := tmp_path / "softmax.json")
    run = tv.simulate(tv.load(path), {"x": x})
    assert not run.findings and run.defined("out").shape == x.shape
    np.testing.assert_allclose(run["out"], functions.softmax(x), rtol=1e-5)


def test_a_shim_fault_is_found_in_a_later_launch():
    def twice(x):
        return functions.softmax(functions.softmax(x).T)

    design = tv.compile(twice, np.zeros((1024, 512), np.float32), target=SMALL)
    program, last = design.sequence.program, design.launches[-1]
    start = max(at for at, step in enumerate(program.body) if isinstance(step, n.Launch))

    def unawaited(step):
        is_fill = isinstance(step, n.Transfer) and step.direction == "fill"
        return [replace(step, wait=False) if is_fill else step]

    body = (*program.body[:start], *rewrite(program.body[start:], unawaited))
    broken = replace(design, sequence=replace(design.sequence, program=replace(program, body=body)))
    found = tv.simulate(broken, data=False).findings
    assert not tv.simulate(design, data=False).findings
    assert "race" in [each.code for each in found]
    assert all(each.nodes[0].startswith(last) for each in found)


def test_both_halves_of_a_rotation_are_fused():
    x = np.zeros((16, 4096, 128), bfloat16)
    assert not tv.compile(functions.rope, x, target="npu2").launches
