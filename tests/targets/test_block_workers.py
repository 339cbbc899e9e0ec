"""NumPy functions on the chips whose cores have a reader, a compute worker and a writer."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from msgspec.structs import replace

import tileviz as tv
from tileviz.examples import functions

TARGETS = (
    "wormhole(rows=2, columns=2)",
    "mesh(rows=2, columns=2)",
    "sparsecore(rows=1, columns=4)",
)
RANDOM = np.random.default_rng(0)


def numbers(*shape):
    return RANDOM.integers(-8, 8, shape).astype(np.float32)


def checked(function, target, options=(), **arguments):
    """Return the run of a compiled function, once it has given what NumPy gives."""
    run = tv.simulate(tv.compile(function, **arguments, target=target, **dict(options)), arguments)
    assert not run.findings
    np.testing.assert_allclose(run["out"], function(**arguments), rtol=1e-5)
    return run


def lookup(table, ids):
    return table[ids]


@pytest.mark.parametrize("target", TARGETS)
def test_an_embedding_bag_moves_only_its_rows(target):
    table, ids = numbers(5000, 64), RANDOM.integers(-5000, 5000, (23, 5), np.int32)
    run = checked(functions.embedding_bag, target, table=table, ids=ids)
    assert run.traffic("dram", "table") == table[ids].nbytes


@pytest.mark.parametrize(
    "function",
    [
        lambda table, ids: table[ids[::-2, 1:]] * 2,
        lambda table, ids: table[:, 3:40][ids.T].max(0),
        lambda table, ids: table.T[:, ids[:, 0]],
        lambda table, ids: np.pad(table[ids[:5, 2]], 1),
        lambda table, ids: table[ids % 7 * 100] @ table[:64],
        lambda table, ids: table[:, 0][ids] + table[:, 1][ids[0]],
    ],
)
@pytest.mark.parametrize("target", TARGETS[:2])
def test_a_gather_equals_numpy_however_it_is_viewed(function, target):
    ids = RANDOM.integers(-128, 128, (11, 3), np.int8)
    checked(function, target, table=numbers(3000, 64), ids=ids)


@pytest.mark.parametrize("rows", [5, 5000])
@pytest.mark.parametrize("target", TARGETS)
def test_an_index_outside_the_table_stops_the_run(target, rows):
    table, ids = numbers(rows, 8), np.zeros(40, np.int32)
    design = tv.compile(lookup, table, ids, target=target)
    for ids[-1] in (rows, -rows - 1):
        (finding,) = tv.simulate(design, {"table": table, "ids": ids}).findings
        assert finding.code == "bounds" and str(ids[-1]) in finding.message.replace(",", "")


def test_a_sparsecore_streams_a_table_that_its_indexed_dma_cannot_move():
    table, ids = numbers(300, 8).astype(np.int16), np.array([7, -1], np.int32)
    run = checked(lookup, TARGETS[2], table=table, ids=ids)
    assert run.traffic("dram", "table") >= table.nbytes


@pytest.mark.parametrize("target", TARGETS)
def test_an_edited_design_still_runs(target):
    arguments = {"table": numbers(500, 8), "ids": np.array([7, -1], np.int32)}
    design = replace(tv.compile(lookup, **arguments, target=target), origin=None)
    script = {}
    exec(tv.emit(design, "python"), script)
    for each in (design, script["design"]):
        assert (tv.simulate(each, arguments)["out"] == lookup(**arguments)).all()
    assert [w.program for w in script["design"].workers] == [w.program for w in design.workers]


def test_wormhole_keeps_what_windows_cross_in_rows_and_a_plain_product_in_tiles():
    arguments = {"image": numbers(9, 20, 8), "filters": numbers(3, 3, 8, 64), "bias": numbers(64)}
    run = checked(functions.convolution, TARGETS[0], **arguments)
    assert {t.name for t in run.design.tensors if t.row_major} == {"image", "filters", "out"}
    assert run.traffic("dram", "out") == run["out"].nbytes
    run = checked(lambda a, b: a @ b, TARGETS[0], a=numbers(64, 64), b=numbers(64, 64))
    assert not any(tensor.row_major for tensor in run.design.tensors)


def test_wormhole_asks_for_rows_one_at_a_time():
    def cycles(rows):
        def read(a, block):
            tv.copy(a[:rows, :8], block)

        g = tv.Builder("wormhole")
        a = g.tensor("a", (240, 64), "float32", row_major=True)
        g.worker(read, a, g.buffer((rows, 8), "float32"), role="reader")
        return tv.simulate(g.build(), data=False).cycles

    assert cycles(240) - cycles(120) == 120 * tv.chip("wormhole").task_cycles


@pytest.mark.parametrize("cores", [6, 10, 12])
def test_each_multicast_goes_to_a_whole_rectangle(cores):
    options = {"cores": cores, "multicast": True, "tile": 32}
    arguments = {"a": numbers(160, 32), "b": numbers(32, 192)}
    design = checked(lambda a, b: a @ b, "mesh(rows=3)", options, **arguments).design
    sent = [fifo for fifo in design.fifos if fifo.consumers[1:]]
    assert sent
    for fifo in sent:
        columns, rows = zip(*(design.by_name[end.node].tile for end in fifo.consumers), strict=True)
        assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)


def product(a, b):
    return (a @ b).astype(a.dtype)


def add(a, b):
    return a + b


def timed(function, shapes, target, **options):
    arguments = (np.empty(shape, bfloat16) for shape in shapes)
    return tv.simulate(tv.compile(function, *arguments, target=target, **options), data=False)


def test_a_compiled_product_beats_the_hand_written_one():
    by_hand = tv.simulate(tv.examples.multicast_matmul(1024, 1280, 1536), data=False)
    assert timed(product, [(1024, 1280), (1280, 1536)], "wormhole").cycles < by_hand.cycles


@pytest.mark.parametrize("target", ["wormhole", "mesh", "sparsecore"])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [(add, [(1500, 700)] * 2), (functions.softmax, [(2048, 300)]), (product, [(256, 256)] * 2)],
)
def test_the_estimate_is_near_the_simulated_time(function, shapes, target):
    run = timed(function, shapes, tv.chip(target, launch_seconds=0))
    (group,) = run.design.origin.schedule.groups
    assert group.explanation.cycles == pytest.approx(run.cycles, rel=0.2)


def test_the_hand_written_product_sums_int8_in_int32():
    a, b = (RANDOM.integers(-128, 128, shape, np.int8) for shape in ((64, 96), (96, 64)))
    run = tv.simulate(tv.examples.multicast_matmul(64, 96, 64, dtype=np.int8), {"A": a, "B": b})
    assert (run["C"] == np.matmul(a, b, dtype=np.int32)).all()
