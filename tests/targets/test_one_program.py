"""NumPy functions on the two chips that run one Program: coproc and ipu."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tileviz as tv
from tests.compiler.test_functions import assert_equals_numpy
from tests.strategies.functions import random_function
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.targets import target_named
from tileviz.targets.ipu.boxes import Boxes, remote_boxes
from tileviz.targets.ipu.passes.map_tensors import tile_map
from tileviz.targets.ipu.tensor_mapping import owners

# Small memories make small arrays take several tiles and trips.
CHIPS = ("coproc(shared_memory=6000, lanes=4)", "ipu(cores=12, core_memory=20000)")


def product(a, b):
    return np.matmul(a, b, dtype=np.int32) if a.dtype == np.int8 else a @ b


def add(a, b):
    return a + b


def layers(x, w):
    for _ in range(5):
        x = x @ w
    return x


def zeros(dtype, *shapes):
    return [np.broadcast_to(np.zeros((), dtype), shape) for shape in shapes]


def cycles(function, *arguments, **options):
    run = tv.simulate(tv.compile(function, *arguments, **options), data=False)
    assert not run.findings
    return run.cycles


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("seed", range(200, 203))
def test_any_fusion_and_blocking_equals_numpy(seed, target, monkeypatch):
    model = type(target_named(target).cost_model)
    lots, estimate = random.Random(seed), model.estimate

    def by_lot(*arguments, **options):
        true = estimate(*arguments, **options)
        return true._replace(cycles=true.cycles * 10 ** lots.random())

    monkeypatch.setattr(model, "estimate", by_lot)
    assert_equals_numpy(random_function(seed), target)


@pytest.mark.parametrize(
    "target", ["coproc(shared_memory=3000)", "ipu(cores=6, core_memory=12000)"]
)
def test_a_product_of_prime_sizes_goes_through_a_small_memory_in_steps(target):
    numbers = np.random.default_rng(0)
    a, b = (numbers.integers(-128, 128, shape, np.int8) for shape in ((37, 401), (401, 43)))
    design = tv.compile(product, a, b, target=target)
    run = tv.simulate(design, {"a": a, "b": b})
    assert not run.findings
    assert np.array_equal(run["out"], product(a, b))
    loops = (s for s in statements(design.sequence.program.body) if isinstance(s, n.For))
    assert not all(loop.parallel for loop in loops)


@pytest.mark.parametrize(("target", "last"), [("coproc", "interleave"), ("ipu", "synchronise")])
def test_the_chips_own_passes_end_in_the_designs_program(target, last):
    design = tv.compile(add, *zeros("f4", 1000, 1000), target=target)
    stage = tv.passes(design)[-1]
    assert (stage.name, stage.typed.program) == (last, design.sequence.program)


@pytest.mark.parametrize("target", ["coproc", "ipu"])
def test_a_prime_size_costs_little_more_than_the_next_convenient_one(target):
    prime, even = (cycles(add, *zeros("f4", n, n), target=target) for n in (100_003, 102_400))
    assert prime < 1.3 * even


@pytest.mark.parametrize("dtype", [np.int8, bfloat16])
def test_coproc_multiplies_near_its_peak(dtype):
    taken = cycles(product, *zeros(dtype, (1031, 1024), (1024, 1100)), target="coproc")
    assert 0.8 < 1031 * 1024 * 1100 / tv.chip("coproc").macs / taken < 1


def test_coproc_overlaps_its_queues_unless_the_depth_is_one():
    arguments = zeros("f4", 100_000, 100_000)
    alone = cycles(add, *arguments, target="coproc", depth=1)
    assert cycles(add, *arguments, target="coproc") < 0.5 * alone


def test_coproc_loads_only_the_rows_that_it_gathers():
    numbers = np.random.default_rng(0)
    inputs = {
        "table": numbers.random((5000, 37), "f4"),
        "ids": numbers.integers(-5000, 5000, (23, 7)),
    }
    bag = tv.examples.functions.embedding_bag
    run = tv.simulate(tv.compile(bag, **inputs, target="coproc(shared_memory=9000)"), inputs)
    np.testing.assert_allclose(run["out"], bag(**inputs), 1e-5)
    assert not run.findings
    assert run.traffic("dram", "table") == 23 * 7 * 37 * 4


def test_coproc_gives_each_operation_all_its_memory():
    chip = tv.chip("coproc", shared_memory=8000)
    design = tv.compile(layers, *zeros("f4", (64, 32), (32, 32)), target=chip, fuse=False)
    assert sum(buffer.type.nbytes for buffer in design.buffers) > 8000
    assert not tv.check(design)


def test_coproc_frees_the_buffers_of_a_grid_between_time_steps():
    @tv.kernel
    def steps(a, b):
        for _ in tv.range(20):
            for i in tv.grid(a.shape[0]):
                b[i] = a[i] + 1
            for i in tv.grid(a.shape[0]):
                a[i] = b[i] * 2

    chip = tv.chip("coproc", shared_memory=4000)
    design = tv.compile(steps, *zeros("f4", 2000, 2000), target=chip, fuse=False)
    assert len(design.origin.schedule.groups) == 2
    assert not tv.check(design)


def test_the_ipu_reuses_the_memory_of_dead_tensors():
    chip = tv.chip("ipu", cores=16, core_memory=46_000)
    design = tv.compile(layers, *zeros("f4", (1024, 32), (32, 32)), target=chip, fuse=False)
    assert sum(tensor.type.nbytes for tensor in design.tensors) > 16 * 46_000
    assert not tv.check(design)


def test_the_ipu_fuses_away_a_tensor_that_it_could_not_hold():
    chip, attention = tv.chip("ipu", cores=16, core_memory=60_000), tv.examples.functions.attention
    # Its scores would take 1 MiB.
    assert not tv.check(tv.compile(attention, *zeros("f4", *[(512, 4)] * 3), target=chip))


def test_the_ipu_refuses_tensors_that_fill_it():
    with pytest.raises(tv.DesignError, match="The tensors take 1,080,000,000 bytes at once"):
        tv.compile(add, *zeros("f4", 90_000_000, 90_000_000), target="ipu")


def test_the_ipu_maps_tensors_to_the_tiles_that_use_them():
    a = np.ones((300, 400), np.float32)
    assert not tv.simulate(tv.compile(add, a, a, target="ipu"), data=False).traffic("network")
    design = tv.compile(add, a, a, target="ipu", cores=4, mapping={"a": 1400})
    assert (tv.ipu.tiles(design, "a") == 1400).all()
    assert tv.simulate(design, data=False).traffic("network") == a.nbytes


def test_the_ipu_has_a_matrix_unit_for_floats_alone():
    types = (np.float16, np.float32, bfloat16, np.int8)
    taken = [cycles(product, *zeros(t, (64, 64), (64, 64)), target="ipu", cores=4) for t in types]
    assert 64**3 / 4 / 27 < taken[0] < taken[1] < taken[2] < taken[3]


@pytest.mark.parametrize("seed", range(10))
def test_the_exchange_of_boxes_is_that_of_their_elements(seed):
    numbers, shape, tiles = np.random.default_rng(seed), (12, 9), 5
    edges = [(*sorted({*numbers.integers(1, size, 3).tolist()}), size) for size in shape]
    mapping = tile_map("a", edges, numbers.integers(0, tiles, [*map(len, edges)]))
    starts = numbers.integers(0, 3, (tiles, 2)) * (4, 3)
    boxes, holders = (
        Boxes(np.arange(tiles), starts, np.add(starts, (4, 3))),
        np.ix_(range(12), range(9)),
    )
    holders, is_sent, used = owners(mapping, holders), np.zeros(shape, bool), []
    for tile, (row, column) in enumerate(starts):
        box = np.s_[row : row + 4, column : column + 3]
        is_sent[box] |= holders[box] != tile
        used.append(np.sum(holders[box] != tile))
    remote = remote_boxes(boxes, mapping, tiles)
    assert remote.used.tolist() == used
    assert remote.held.tolist() == np.bincount(holders[is_sent], minlength=tiles).tolist()
