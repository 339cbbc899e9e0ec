"""Cascades: their values, timing, placement, hangs, pictures, files and exports."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.iron.designs import array
from tileviz.emit import emit
from tileviz.iron import native

needs_compiler = pytest.mark.skipif(not native.compiler(), reason="there is no C++ compiler")
SIDE = 4
SOURCE = """
#include <aie_api/aie.hpp>
static int bias;
extern "C" {
void prime(int value) { bias = value; }
void put(int *x, int words) {
  for (int at = 0; at < words; at++) put_mcd(v16int32(aie::broadcast<int, 16>(x[at] + bias)));
}
void get(int *out, int words) {
  for (int at = 0; at < words; at++) out[at] = aie::vector<int, 16>(get_scd_v16int32())[15];
}
void put_positive(int *x, int) { if (x[0] == 12345) put(x, 1); put(x, 8); }
}
"""


def program(iron, workers, fills, drain):
    def sequence(*args):
        tensors, handles = args[: len(fills) + 1], args[len(fills) + 1 :]
        for tensor, handle in zip(tensors, handles[:-1], strict=False):
            handle.fill(tensor)
        handles[-1].drain(tensors[-1], wait=True)

    ends = [*(fifo.prod() for fifo in fills), drain.cons()]
    runtime = iron.Runtime(sequence, [*(end.obj_type for end in ends), *ends])
    return iron.Program(iron.get_current_device(), runtime, workers).resolve_program().design


def chain(iron, tiles=(None,) * 3, given=np.int16, made=np.int32, flows=((0, 1), (1, 2))):
    """Three cores, of which each multiplies the same two matrices."""
    mm = iron.kernels.cascade_mm(SIDE, SIDE, SIDE, given, made)
    a, b = (iron.ObjectFifo(array(SIDE**2, given), name=name) for name in "ab")
    c = iron.ObjectFifo(array(SIDE**2, made), name="c")

    def partial(a, b, c, kernel):
        kernel(a.acquire(1), b.acquire(1), c)
        a.release(1)
        b.release(1)

    def last(a, b, c, kernel):
        mm.zero(out := c.acquire(1))
        partial(a, b, out, kernel)
        c.release(1)

    bodies = [(partial, iron.Buffer(c.obj_type), k) for k in (mm.put_only, mm.put_get)]
    workers = [
        iron.Worker(body, [a.cons(), b.cons(), out, kernel], tile and iron.Tile(*tile))
        for (body, out, kernel), tile in zip([*bodies, (last, c.prod(), mm)], tiles, strict=True)
    ]
    for writer, reader in flows:
        iron.CascadeFlow(workers[writer], workers[reader])
    return program(iron, workers, [a, b], c)


def product(design, dtype=np.int16):
    a, b = np.random.default_rng(1).integers(-3, 4, (2, SIDE, SIDE))
    names = [tensor.name for tensor in design.tensors]
    run = tv.simulate(
        design, {names[0]: a.ravel().astype(dtype), names[1]: b.ravel().astype(dtype)}
    )
    assert run[names[2]].tolist() == (3 * a @ b).ravel().tolist()
    return run


def pair(iron, writes, reads, put="put", late=False):
    """Two cores that pass 8 numbers, in calls of so many words. `late` makes a circular wait."""
    x, y = (iron.ObjectFifo(array(8), name=name) for name in "xy")
    note = iron.ObjectFifo(array(1), name="note")
    prime = iron.ExternalFunction("prime", "k.o", source_string=SOURCE, arg_types=[np.int32])
    send = iron.Kernel(put, "k.o", [array(writes), np.int32])
    receive = iron.Kernel("get", "k.o", [array(reads), np.int32])

    def writer(x, note):
        prime(100)
        for at in range(0, 8, writes):
            send(x.acquire(1)[at : at + writes], writes)
        x.release(1)
        note.acquire(1)[0] = 1
        note.release(1)

    def reader(y, note):
        if late:
            note.acquire(1)
        for at in range(0, 8, reads):
            receive(y.acquire(1)[at : at + reads], reads)
        note.acquire(1)
        note.release(1)
        y.release(1)

    workers = [
        iron.Worker(writer, [x.cons(), note.prod()]),
        iron.Worker(reader, [y.prod(), note.cons()]),
    ]
    iron.CascadeFlow(*workers)
    return program(iron, workers, [x], y)


@pytest.mark.parametrize(("given", "made"), [(np.int16, np.int32), (bfloat16, np.float32)])
def test_the_librarys_kernels_add_along_a_chain(iron, given, made):
    design = chain(iron, given=given, made=made)
    run = product(design, given)
    assert not run.findings
    assert run.cycles == tv.simulate(design, data=False).cycles
    tiles = [run.machine.placement[worker.name] for worker in design.workers]
    assert {tuple(step) for step in np.diff(tiles, axis=0)} <= {(0, -1), (1, 0)}


@pytest.mark.parametrize("slow", ["put_only", "put_get", "get_only"])
def test_a_chain_takes_as_long_as_its_slowest_call(iron, slow):
    def cycles(others, slowest):
        for variant in ("put_only", "put_get", "get_only"):
            cost = slowest if variant == slow else others
            tv.iron.model(f"matmul_scalar_cascade_{variant}_i16_i32", cycles=cost)
        return tv.simulate(chain(iron), data=False).cycles

    assert cycles(10, 9000) == cycles(9000, 9000) == cycles(10, 5000) + 4000


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"tiles": [(0, 2), (0, 3), (0, 4)]}, "only the next core to the south or the east"),
        ({"tiles": [(0, 5), None, (2, 2)]}, "only the next core to the south or the east"),
        ({"flows": [(0, 1), (1, 2), (0, 2)]}, "second cascade"),
    ],
)
def test_what_the_chip_cannot_wire_is_an_error(iron, options, text):
    assert any(
        text in f.message and f.severity == "error" for f in tv.check(chain(iron, **options))
    )


def test_free_workers_are_placed_between_pinned_ones(iron):
    product(chain(iron, tiles=[None, None, (1, 5)][::-1]))
    product(chain(iron, tiles=[(2, 3), None, (3, 2)]))


def test_a_kernel_that_uses_no_declared_cascade_is_refused(iron):
    with pytest.raises(tv.DesignError, match="writes to the cascade, and its worker has none"):
        chain(iron, flows=[(0, 1)])


@needs_compiler
def test_cpp_kernels_pass_words_in_calls_of_any_size(iron, tmp_path):
    for writes, reads in ((8, 8), (2, 8), (8, 1), (1, 1)):
        design = pair(iron, writes, reads)
        given, made = (tensor.name for tensor in design.tensors)
        run = tv.simulate(design, {given: np.arange(8)})
        assert run[made].tolist() == list(range(100, 108))
        assert run.cycles == tv.simulate(design, data=False).cycles

    (script := tmp_path / "pair.py").write_text(emit(design, "iron"))
    assert tv.simulate(tv.iron.load(script), {given: np.arange(8)})[made][0] == 100

    (hang,) = tv.check(pair(iron, 8, 8, late=True))
    assert hang.code == "deadlock"
    assert "worker 'writer' waits to write to cascade 'cascade0'" in hang.message
    assert "must run at the same time" in hang.message


@needs_compiler
def test_a_count_that_depends_on_data_is_refused(iron):
    design = pair(iron, 8, 8, "put_positive")
    run = tv.simulate(design, {design.tensors[0].name: np.full(8, 12345)})
    assert [finding.code for finding in run.findings] == ["unsupported"]


def test_a_cascade_is_saved_drawn_and_exported(iron, tmp_path):
    design = chain(iron)
    cycles = product(design).cycles
    tv.save(design, tmp_path / "chain.tileviz")
    assert product(tv.load(tmp_path / "chain.tileviz")).cycles == cycles
    exec(emit(design, "python"), names := {})
    assert product(names["design"]).cycles == cycles
    (script := tmp_path / "chain.py").write_text(emit(design, "iron"))
    assert product(tv.iron.load(script)).cycles == cycles
    mlir = emit(design, "mlir")
    assert (mlir.count("aie.cascade_flow("), mlir.count("aie.objectfifo @")) == (2, 3)
    for view in (tv.views.graph, tv.views.array):
        assert ">cascade<" in view(design).svg
