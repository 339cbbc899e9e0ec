"""Each target says what its chip enforces or rounds and the simulator does not."""

import pickle

import msgspec
import numpy as np
import pytest

import tileviz as tv


@tv.kernel
def copy(a, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = a[i, j]


@tv.kernel
def double(a, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = a[i, j] + a[i, j]


@tv.kernel
def root(a, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = np.sqrt(a[i, j])


@tv.kernel
def square(a, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = 0
        for k in tv.range(a.shape[1]):
            out[i, j] += a[i, k] * a[k, j]


def run_of(target, kernel, dtype):
    x = np.ones((32, 32), dtype)
    return tv.simulate(tv.compile(kernel, x, x, target=target, vectorize=False), data=False)


def says(run, words):
    return any(words in item for item in run.unchecked)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("npu1", "timeout"),
        ("npu2_1col", "timeout"),
        ("wormhole", "destination register"),
        ("sparsecore", "granule"),
        ("coproc", "token fifos"),
        ("ipu", "host streams"),
    ],
)
def test_every_target_has_a_list_of_its_own_which_the_summary_shows(target, words):
    run = run_of(target, copy, "int32")
    assert says(run, words)
    assert words.split()[-1] in tv.views.summary(run).svg
    assert pickle.loads(pickle.dumps(run.machine.chip)).omissions == run.machine.chip.omissions


@pytest.mark.parametrize(
    ("target", "words", "applies", "does_not"),
    [
        ("npu1", "rounding of floats", (double, "float32"), (copy, "float32")),
        ("npu1", "math function", (root, "float32"), (double, "float32")),
        ("wormhole", "matrix unit's precision", (double, "float32"), (double, "int32")),
        ("wormhole", "HiFi4", (square, "float32"), (double, "float32")),
        ("sparsecore", "narrow elements", (copy, "int16"), (copy, "int32")),
        ("coproc", "back-to-back accumulation", (square, "int32"), (double, "int32")),
        ("coproc", "element types", (double, "float32"), (double, "int8")),
        ("ipu", "stochastic rounding", (double, "float16"), (double, "float32")),
        ("ipu", "32-bit words", (copy, "int8"), (copy, "float32")),
    ],
)
def test_an_entry_appears_only_where_it_applies(target, words, applies, does_not):
    assert says(run_of(target, *applies), words)
    assert not says(run_of(target, *does_not), words)


@pytest.mark.parametrize(("target", "listed"), [("npu1", False), ("npu2", True)])
def test_a_stock_kernel_counts_as_its_operation(target, listed):
    design = tv.examples.whole_array_gemm(256, 64, 256, dtype="bfloat16")
    design = msgspec.structs.replace(design, target=target)
    run = tv.simulate(design, data=False)
    assert says(run, "rounding of floats") and says(run, "bfp16") == listed


@pytest.mark.parametrize(("second", "listed"), [(2, False), (3, True)])
def test_tokens_that_vta_refuses_are_listed(second, listed):
    @tv.kernel
    def staged(a):
        with tv.queue(1):
            a[0] = 1
        with tv.queue(second):
            a[1] = a[0]

    run = tv.simulate(tv.compile(staged, np.zeros(2, np.int8), target="coproc"), data=False)
    assert says(run, "queues 1 and 3") == listed


def test_placement_is_listed_until_everything_is_pinned():
    design = tv.examples.split_join()
    run = tv.simulate(design, data=False)
    assert says(run, "placement")
    for node in (*design.workers, *design.links):
        design = tv.edits.update(design, node.name, tile=run.machine.placement[node.name])
    assert not says(tv.simulate(design, data=False), "placement")
