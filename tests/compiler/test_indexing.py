"""Gathers and scatters, which move only the rows that they name."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.compiler.running import assert_gives, numbers, ran
from tileviz.examples.kernels import embedding, embedding_bag, transpose
from tileviz.layout import ArrayType
from tileviz.views.layout_data import layouts_in

TARGETS = ("sparsecore", "wormhole", "mesh")
TABLE, IDS = numbers(3000, 40, high=99), numbers(50, low=0, high=3000)
HUGE = ArrayType((1_000_000, 128), "float32")


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@tv.kernel
def scatter(rows, ids, out):
    for i, j in tv.grid(*rows.shape):
        out[ids[i], j] = rows[i, j]


@tv.kernel
def scatter_add(rows, ids, out):
    for i, j in tv.grid(*rows.shape):
        out[ids[i], j] += rows[i, j]


def refusal(kernel, *arrays, **options):
    with pytest.raises(tv.DesignError) as raised:
        tv.compile(kernel, *arrays, **options)
    return raised.value.findings[0]


def line_of(kernel, offset):
    return kernel.function.__code__.co_firstlineno + offset


def as_python(step, shape, *arrays):
    """Run a step on NumPy's arrays, in order."""
    for index in np.ndindex(shape):
        step(range, lambda test, body: test and body(), *arrays, *index)


def traced_when(test, body):
    with tv.when(test):
        body()


# Each is a step of a grid over (i, j). `ids` has distinct rows of `table`, three for each i.
def rows(loop, when, table, ids, x, out, i, j):
    out[i, j] = table[ids[i, 0], j] * 2 + x[i, j]


def slices(loop, when, table, ids, x, out, i, j):
    out[i, j] = table[ids[i, 1], :].sum() + table[ids[i, 0] // 2 : ids[i, 0] // 2 + 3, j].max()


def elements(loop, when, table, ids, x, out, i, j):
    out[i, j] = table[(ids[i, 0] + x[i, j]) % len(table), ids[i, 2] % table.shape[1]]


def columns(loop, when, table, ids, x, out, i, j):
    out[i, j] = table[i + 1, x[0, j] % table.shape[1]] + table[ids[i, 0], j]


def bag(loop, when, table, ids, x, out, i, j):
    out[i, j] = 0
    for k in loop(3):
        out[i, j] += table[ids[i, k], j] * x[i, 0]


def ragged_bag(loop, when, table, ids, x, out, i, j):
    out[i, j] = 1
    for k in loop(x[i, 0].clip(0, 3)):
        out[i, j] += table[ids[i, k], j]


def product(loop, when, table, ids, x, out, i, j):
    out[i, j] = 0
    for k in loop(x.shape[1]):
        out[i, j] += table[ids[i, 0], k] * x[0, j]


def nested(loop, when, table, ids, x, out, i, j):
    row = table[ids[i, 0], 0] % len(table)
    out[i, j] = table[row, j] + row


def guarded(loop, when, table, ids, x, out, i, j):
    def load():
        out[i, j] = table[row, j]

    out[i, j], row = -1, ids[i, 0] - len(table) // 2
    when(row >= 0, load)


def scattered_rows(loop, when, table, ids, x, out, i, j):
    table[ids[i, 0], j] = x[i, j] + 1


def scattered_sums(loop, when, table, ids, x, out, i, j):
    for k in loop(3):
        table[ids[i, k], j] += x[i, j] * k


def scattered_elements(loop, when, table, ids, x, out, i, j):
    def store():
        table[len(table) - 1 - ids[i, 1], (j + ids[i, 0]) % table.shape[1]] = i

    when(x[i, j] > 0, store)


GATHERS = (rows, slices, elements, columns, bag, ragged_bag, product, nested, guarded)
STEPS = (*GATHERS, scattered_rows, scattered_sums, scattered_elements)


@pytest.mark.parametrize("seed", range(3 * len(STEPS)))
def test_random_gathers_and_scatters_equal_numpy(seed):
    pick, rng = random.Random(seed), np.random.default_rng(seed)
    step, target = STEPS[seed // 3 % len(STEPS)], TARGETS[seed % 3]
    count, width = pick.randint(2, 19), pick.randint(1, 12)
    table = rng.integers(-99, 99, (pick.randint(2000, 5000), width + pick.randint(0, 2)), np.int32)
    ids = rng.choice(len(table), (count, 3), replace=False).astype(np.int32)
    x = rng.integers(-4, 5, (count, width), np.int32)
    arrays = {"table": table, "ids": ids, "x": x, "out": np.zeros_like(x)}
    options = {
        "tile": pick.choice([None, (pick.randint(1, 8), pick.randint(1, 8))]),
        "cores": pick.randint(1, 5),
        "depth": pick.randint(1, 3),
    }

    @tv.kernel
    def kernel(table, ids, x, out):
        for i, j in tv.grid(count, width):
            step(tv.range, traced_when, table, ids, x, out, i, j)

    design = tv.compile(kernel, **arrays, target=target, **options)
    run = tv.simulate(design, arrays)
    as_python(step, x.shape, *arrays.values())
    assert design.origin.indexed == ("table",) and run.findings == ()
    result = "out" if step in GATHERS else "table"
    assert run.defined(result).all()
    np.testing.assert_array_equal(run[result], arrays[result])


def test_a_gather_from_a_million_rows_moves_what_it_returns_and_needs_only_its_indices():
    ids, out = numbers(8192, low=0, high=10**6), ArrayType((8192, 128), "float32")
    design = tv.compile(embedding, HUGE, ids, out, target="sparsecore")
    run = tv.simulate(design, {"ids": ids}, data=False)
    assert run.findings == () and run.traffic("dram", "table") == out.nbytes
    [missing] = tv.simulate(design, data=False).findings
    assert missing.nodes == ("ids",) and "{'ids': values}" in missing.message


def test_only_the_rows_move_and_on_wormhole_each_is_a_page(target):
    run = assert_gives(TABLE[IDS], embedding, TABLE, IDS, target=target, tile=(8, 40))
    assert run.traffic("dram", "table") == TABLE[IDS].nbytes
    banks = [b for log in run.log.copies if log.tensor == "table" for b in log.entries[2::3]]
    assert sorted(b"".join(banks)) == sorted(IDS % run.machine.interleaving.banks)


def test_rows_wait_for_their_indices_and_not_for_each_other():
    run = ran(embedding, TABLE, IDS[:8], TABLE[:8], target="sparsecore")
    entries = {log.tensor: log.entries for log in run.log.copies}
    issued, done = entries["table"][::3], entries["table"][1::3]
    assert entries["ids"][1] <= min(issued) and max(issued) < min(done)


def test_a_small_table_is_held_whole_whatever_its_type(target):
    table, ids = numbers(4, 16, dtype=bfloat16), numbers(64, low=0, high=4, dtype="int16")
    run = assert_gives(table[ids], embedding, table, ids, target=target)
    assert run.design.origin.indexed == ()


def test_a_bag_is_summed_in_float32():
    table, ids = np.ones((9000, 32), bfloat16), numbers(2, 300, low=0, high=9000)
    assert_gives(np.full((2, 32), 300, bfloat16), embedding_bag, table, ids, target="wormhole")


@pytest.mark.parametrize("index", [-1, 3000])
def test_an_index_out_of_range_is_found_at_its_line(target, index):
    ids = np.append(IDS[:4], np.int32(index))
    for kernel, line, arrays in (
        (embedding, 4, (TABLE, ids, TABLE[:5])),
        (scatter, 3, (TABLE[:5], ids, TABLE)),
    ):
        [finding] = ran(kernel, *arrays, target=target).findings
        assert (finding.code, finding.line) == ("bounds", line_of(kernel, line))
        assert f"index {index:,} " in finding.message


@pytest.mark.parametrize("kernel", [scatter, scatter_add])
@pytest.mark.parametrize("again", [1, 39])
def test_a_repeated_index_in_a_scatter_is_a_race_even_without_data(target, kernel, again):
    ids = np.arange(40, dtype=np.int32) * 7
    ids[again] = ids[0]
    design = tv.compile(kernel, TABLE[:40], ids, TABLE, target=target)
    [finding] = tv.simulate(design, {"ids": ids}, data=False).findings
    assert (finding.code, finding.line) == ("race", line_of(kernel, 3))
    assert "out[0, " in finding.message


def test_a_device_may_scatter_to_the_same_rows_in_its_next_run(target):
    device = tv.Device(tv.compile(scatter, TABLE[:9], IDS[:9], TABLE, target=target))
    for _ in range(2):
        assert device.run({"rows": TABLE[:9], "ids": np.arange(9), "out": TABLE}).findings == ()


def test_the_layout_of_a_run_has_the_rows_that_it_gathered(target):
    run = ran(embedding, TABLE, IDS, TABLE[:50], target=target)
    visits = layouts_in(run)["table"]().visits
    np.testing.assert_array_equal(visits.T, np.tile(np.bincount(IDS, minlength=3000), (40, 1)))


def test_an_ordered_scatter_that_fits_may_repeat_an_index(target):
    @tv.kernel
    def totals(rows, ids, out):
        for j in tv.grid(rows.shape[1]):
            for i in tv.range(len(ids)):
                out[ids[i], j] += rows[i, j]

    expected = TABLE.copy()
    np.add.at(expected, IDS % 7, TABLE[:50])
    run = ran(totals, TABLE[:50], IDS % 7, TABLE, target=target)
    np.testing.assert_array_equal(run["out"], expected)
    assert refusal(totals, TABLE[:50], IDS, HUGE, target=target).code == "limit"


@pytest.mark.parametrize(
    ("table", "ids", "remedy"),
    [
        ("bfloat16", "int32", "np.float32"),
        ("int8", "int32", "np.int32"),
        ("int32", "int16", "np.int32"),
    ],
)
def test_sparsecore_indexes_only_in_32_bits(table, ids, remedy):
    types = ArrayType((30_000, 128), table), ArrayType((16,), ids), ArrayType((16, 128), table)
    finding = refusal(embedding, *types, target="sparsecore")
    assert finding.code == "pattern" and f".astype({remedy})" in finding.message
    assert tv.compile(embedding, *types, target="wormhole").origin.indexed == ("table",)


def test_a_clipped_box_moves_only_what_is_inside_its_tensor():
    a = numbers(64, 64)
    run = assert_gives(a.T, transpose, a, target="sparsecore")
    assert run.traffic("dram", "a") == run.traffic("dram", "out") == a.nbytes


@tv.kernel
def halves(a, ids, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = a[(i * 977) % len(a), j]


@tv.kernel
def two_loops(a, ids, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = 0
        for _ in range(2):
            for k in tv.range(len(a)):
                out[i, j] += a[k, j]


@tv.kernel
def column_sum(a, ids, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = a[:, j].sum()


@tv.kernel
def chase(a, ids, out):
    for i, j in tv.grid(*out.shape):
        out[i, j] = ids[i]
        out[i, j] = a[out[i, j].astype(np.int32), j]


@pytest.mark.parametrize(
    ("kernel", "target", "cause"),
    [
        (embedding, "npu2", "is data"),
        (embedding, "coproc", "is data"),
        (chase, "mesh", "does not write"),
        (halves, "sparsecore", "not linear"),
        (two_loops, "wormhole", "one tv.range"),
        (column_sum, "npu1", "A slice"),
    ],
)
def test_a_limit_of_tileviz_is_not_blamed_on_the_chip(kernel, target, cause):
    out = ArrayType((32, 128), "float32")
    finding = refusal(kernel, HUGE, IDS[:32], out, target=target, vectorize=False)
    assert finding.code == "limit" and "limit of tileviz" in finding.message
    assert cause in finding.message


@pytest.mark.parametrize("language", ["pallas", "mosaic", "ttlang"])
def test_no_export_writes_a_scatter(language):
    target = "wormhole" if language == "ttlang" else "sparsecore"
    design = tv.compile(scatter, TABLE[:50], IDS, TABLE, target=target)
    with pytest.raises(tv.DesignError, match="tileviz does not write indexed copies"):
        tv.emit(design, language)


def test_a_scatter_for_a_target_with_no_indexed_copies_is_unsupported():
    assert refusal(scatter, TABLE[:50], IDS, TABLE, target="npu1").code == "unsupported"
