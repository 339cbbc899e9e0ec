"""What is inserted, and where."""

import numpy as np
import pytest
from msgspec.structs import replace

import tileviz as tv
from tests.targets.coproc.programs import outline
from tileviz.analysis import breakdown
from tileviz.examples import kernels
from tileviz.examples.queues import queued_matmul, staged

A = np.arange(128, dtype=np.float32)


def words(function, *args):
    design = tv.compile(tv.kernel(function), *args, target="coproc")
    assert tv.check(design) == ()
    return " ".join(outline(design))


def test_a_host_write_before_queued_loops_is_flushed_over_all_that_they_read():
    def kernel(a, n):
        for i in tv.range(n):
            a[i] += 1
            for k in tv.range(8):
                for j in tv.range(10):
                    with tv.queue(1):
                        a[j] = a[j + k * 10] + 2

    expected = "for store read(0,80) for for q1 store end end end sync write(0,10) end"
    assert [words(kernel, A, n) for n in (0, 5)] == [expected] * 2


def test_each_virtual_thread_gets_its_own_tokens():
    def kernel(a, n):
        for t in tv.threads(2):
            with tv.queue(2):
                a[t] = 0
            for _ in tv.range(n):
                with tv.queue(1):
                    a[t] = 1
                with tv.queue(2):
                    a[t] = 1

    first = "q2 store push(2,1) end "
    load, compute = "q1 pop(2,1) store push(1,2) end ", "q2 pop(1,2) store push(2,1) end "
    assert words(kernel, A, 3) == f"{first * 2}for {load * 2}{compute * 2}end {'pop(2,1) ' * 2}sync"
    stages = {
        s.name: repr(s) for s in tv.passes(tv.compile(tv.kernel(kernel), A, 3, target="coproc"))
    }
    assert (stages["finish"].count("tv.push"), stages["finish"].count("tv.pop")) == (3, 3)


def test_a_loop_has_a_prologue_and_an_epilogue_and_hands_over_to_a_third_queue():
    def kernel(a, n):
        for i in tv.range(n):
            for _ in tv.range(n):
                with tv.queue(1):
                    a[i] = 1
                with tv.queue(2):
                    a[i] = 1
        with tv.queue(3):
            a[0] = 0

    assert words(kernel, A, 3) == (
        "push(2,1) for for q1 pop(2,1) store push(1,2) end q2 pop(1,2) store push(2,1) end end end "
        "push(2,3) pop(2,1) q3 pop(2,3) store end sync"
    )


def test_a_host_access_inside_a_loop_is_awaited_once_before_it():
    def kernel(a, b):
        with tv.queue(1):
            a[0] = 1
        for i in tv.range(4):
            b[i] = a[0]

    assert words(kernel, A, A) == "q1 store end sync write(0,1) for store end"


def test_a_loop_that_runs_no_trip_does_not_break_the_chain():
    def kernel(a, n, last):
        with tv.queue(1):
            a[0] = 1
        for _ in tv.range(n):
            with tv.queue(1):
                a[1] = 1
            with tv.queue(2):
                a[1] = 2
        with tv.queue(last):
            a[0] = 2

    assert "push(1,2) pop(1,2) push(2,1) for" in words(kernel, A, 0, 3)
    assert "store end push(2,1) for" in words(kernel, A, 0, 1), "no bridge where none is needed"


def test_a_range_keeps_the_indices_of_the_loops_around_it():
    text = tv.emit(tv.compile(staged, A, 4, target="coproc"), "program")
    assert "tv.read_barrier(a, i, 1)" in text and "tv.write_barrier(a, i + 1, 1)" in text


def test_an_index_that_is_data_takes_in_the_buffer():
    def kernel(a, at):
        a[3] = 1
        with tv.queue(1):
            a[0] = a[at[0]]

    design = tv.compile(tv.kernel(kernel), A, np.zeros(1, np.int32), target="coproc")
    assert "read(0,128)" in outline(design)
    assert tv.simulate(design, {"a": A, "at": [3]})["a"][0] == 1


def test_two_threads_overlap_the_queues_and_one_does_not():
    a = np.random.default_rng(0).integers(-9, 9, (256, 256))
    one, two = (tv.simulate(queued_matmul(256, 64, t), {"a": a, "b": a}) for t in (1, 2))
    assert (one["out"] == a @ a).all() and (two["out"] == a @ a).all()
    assert breakdown(one)[1:, 0].sum() < 1.01 * one.cycles
    assert breakdown(two)[1:, 0].sum() > 1.5 * two.cycles


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (kernels.add, [(70, 33)] * 3),
        (kernels.transpose, [(64, 96), (96, 64)]),
        (kernels.matmul, [(96, 64), (64, 4), (96, 4)]),
        (kernels.row_sum, [(40, 64), (40,)]),
        (kernels.softmax, [(6, 20)] * 2),
        (kernels.stencil, [(12, 40)] * 2),
        (kernels.windows, [(160,)] * 2),
    ],
)
def test_a_grid_kernel_is_tiled_over_the_three_queues(kernel, shapes, depth):
    arrays = [np.random.default_rng(0).random(shape, np.float32) for shape in shapes]
    design = tv.compile(kernel, *arrays, target="coproc", depth=depth, vectorize=False)
    run = tv.simulate(design, {t.name: a for t, a in zip(design.tensors, arrays, strict=True)})
    kernel(*arrays)
    assert run.findings == () and {"q1", "q2", "q3"} <= set(outline(design))
    np.testing.assert_allclose(run["out"], arrays[-1], rtol=1e-5)
    assert tv.passes(design)[-1].typed.program == design.sequence.program
    assert all(tv.views.passes(design, stage.name).svg for stage in tv.passes(design))


def nested(a):
    with tv.queue(1), tv.queue(2):
        a[0] = 1


def own_token(a):
    tv.push(1, 2)


def clashing(a):
    for t in tv.threads(2):
        for i in tv.range(4):
            with tv.queue(1):
                a[t + i] = 1


def unseen(a):
    with tv.queue(1), tv.when(a[0] > 0):
        tv.sync()


def hoarding(a):
    scratch = tv.local(2**20, "int8")
    with tv.queue(1):
        scratch[0] = 1
        a[0] = scratch[0]


def endless(a):
    for _ in tv.range(10**9):
        with tv.queue(1):
            a[0] = 1


@pytest.mark.parametrize(
    ("function", "code", "text"),
    [
        (nested, "protocol", "already on queue 1"),
        (own_token, "protocol", "sync='manual'"),
        (clashing, "race", "Threads 0 and 1 may both use element 1 of 'a'"),
        (unseen, "unsupported", "cannot see what queue 1 reads"),
        (hoarding, "memory", "needs 1,048,576 bytes"),
        (endless, "limit", "over 1,000,000 instructions"),
        (lambda a: tv.push(1, 1), "structure", "no token from itself"),
        (lambda a: tv.pop(0, 1), "structure", "no queue 0"),
        (lambda a: tv.read_barrier(a[:4]), "structure", "a whole tensor"),
        (lambda a: list(tv.threads(0)) and None, "structure", "from 1 to 16"),
    ],
)
def test_refusals(function, code, text):
    with pytest.raises(tv.DesignError) as refusal:
        tv.compile(tv.kernel(function), A, target="coproc")
    (finding,) = refusal.value.findings
    assert finding.code == code and text in finding.message and finding.file == __file__


def test_queues_are_refused_elsewhere_with_the_way_back():
    with pytest.raises(tv.DesignError, match="target='coproc'"):
        tv.compile(staged, A, 4, target="npu1")
    with pytest.raises(tv.DesignError, match="sync= is for the target coproc"):
        tv.compile(kernels.add, A, A, A, target="wormhole", sync="manual")
    design = tv.compile(staged, A, 4, target="coproc")
    assert [f.code for f in tv.check(replace(design, target="npu1"))] == ["unsupported"]
    graph = replace(tv.examples.split_join(), target="coproc")
    assert [f.code for f in tv.check(graph)] == ["unsupported"]


@pytest.mark.parametrize(
    "bounds",
    [
        lambda t: (t, 12, 2),
        lambda t: (t, 11, 2),
        lambda t: (6 * t, 6 * t + 6),
        lambda t: (11 - t, 0, -2),
    ],
)
def test_threads_overlap_though_each_has_its_own_bounds(bounds):
    def squares(x, out, shares):
        for t in tv.threads(2):
            row = tv.local(1024, "int32", "row")
            for i in tv.range(*shares(t)):
                with tv.queue(1):
                    row[:] = x[i]
                with tv.queue(2):
                    row[:] = row * row
                with tv.queue(3):
                    out[i] = row

    def run_of(shares):
        design = tv.compile(
            tv.kernel(lambda x, out: squares(x, out, shares)), x, x, target="coproc"
        )
        return tv.simulate(design, {"x": x, "out": x * 0})

    x = np.arange(12 * 1024, dtype=np.int32).reshape(12, 1024)
    run, alone = run_of(bounds), run_of(lambda t: (12 - 12 * t,))
    expected, done = x * 0, [i for t in (0, 1) for i in range(*bounds(t))]
    expected[done] = x[done] ** 2
    assert run.findings == () and (run["out"] == expected).all()
    assert run.cycles < 0.7 * alone.cycles


def test_nested_loops_with_a_threads_own_bounds_keep_their_indices():
    @tv.kernel
    def counting(out):
        for t in tv.threads(2):
            for i in tv.range(t, 5, 2):
                first = i * 2 + 1
                for j in tv.range(first, first + 2 - t):
                    with tv.queue(1):
                        out[t, j] += first
                    out[t, 0] += j

    out, expected = np.zeros((2, 2, 12), np.int32)
    for i in range(5):
        for j in range(i * 2 + 1, i * 2 + 3 - i % 2):
            expected[i % 2, [j, 0]] += [i * 2 + 1, j]
    run = tv.simulate(tv.compile(counting, out, target="coproc"), {"out": out})
    assert run.findings == () and run["out"].tolist() == expected.tolist()
