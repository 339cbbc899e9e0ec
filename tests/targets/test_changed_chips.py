"""Each parameter of the NPUs, the IPU and the coprocessor changes what it says that it does."""

import functools

import numpy as np
import pytest

import tileviz as tv
from tileviz.examples import kernels
from tileviz.machine import MEMORY
from tileviz.targets.npu import placement

A = np.random.default_rng(0).integers(-4, 5, (64, 64)).astype(np.float32)


def product(chip, **options):
    return tv.compile(kernels.matmul, A, A, A, target=chip, **options)


def addition(chip, **options):
    return tv.compile(kernels.add, A, A, A, target=chip, **options)


def gemm(chip):
    return tv.examples.whole_array_gemm(256, 256, 256, dtype="int8", target=chip)


def relay(chip, streams=1, size=2**14):
    g = tv.Builder(chip)
    for at in range(streams):
        g.output(f"c{at}", g.forward(g.input(f"a{at}", 4 * size, chunk=size)))
    return g.build()


def vector_sum(chip):
    g = tv.Builder(chip)
    a, b = (g.input(name, 4096, chunk=1024) for name in "ab")
    g.output("c", g.map(tv.kernels.add, a, b))
    return g.build()


def halo(chip):
    return tv.compile(tv.examples.ipu.relax, A, A, 2, target=chip)


@functools.cache
def timed(make, chip):
    run = tv.simulate(make(chip), data=False)
    assert run.ok, run.findings
    return run


RATES = {
    "npu2": dict.fromkeys(("dram_bandwidth", "link_bandwidth"), relay)
    | dict.fromkeys(("macs", "clock_hz", "rows", "columns"), gemm)
    | {"lanes": vector_sum},
    "ipu": dict.fromkeys(("cores", "link_bandwidth", "clock_hz"), product),
    "coproc": {"dram_bandwidth": addition, "lanes": addition, "macs": product, "clock_hz": product},
}
DELAYS = {
    "npu2": (relay, "hop_cycles task_cycles read_cycles write_cycles launch_seconds"),
    "ipu": (halo, "threads sync_cycles task_cycles launch_seconds"),
    "coproc": (addition, "task_cycles start_cycles sync_cycles launch_seconds"),
}


@pytest.mark.parametrize(("name", "key"), [(name, key) for name in RATES for key in RATES[name]])
def test_less_of_a_rate_takes_longer(name, key):
    make, stock = RATES[name][key], tv.chip(name)
    slow = tv.chip(name, **{key: max(getattr(stock, key) // 16, 1)})
    assert timed(make, slow).design.target == slow.name
    assert timed(make, slow).seconds > timed(make, stock).seconds


@pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name in DELAYS for key in DELAYS[name][1].split()]
)
def test_more_of_a_delay_takes_longer(name, key):
    make, stock = DELAYS[name][0], tv.chip(name)
    slow = tv.chip(name, **{key: 4 * getattr(stock, key) or 1e-3})
    assert timed(make, slow).seconds > timed(make, stock).seconds


@pytest.mark.parametrize("name", ["npu2", "ipu", "coproc", "mesh"])
def test_every_energy_that_a_chip_lists_is_spent(name):
    stock = tv.chip(name)
    makers = (product, relay) if name == "mesh" else (product,)
    for key in (key for key in stock.parameters if key.endswith(("_energy", "_power"))):
        dear = tv.chip(name, **{key: 1e-8})
        assert any(timed(make, dear).energy > timed(make, stock).energy for make in makers), key


@pytest.mark.parametrize(("name", "make"), [("npu1", relay), ("coproc", addition)])
@pytest.mark.parametrize("clock_hz", [1e9, 4e9])
def test_a_slow_dram_sets_the_time_whatever_the_clock(name, make, clock_hz):
    run = timed(make, tv.chip(name, dram_bandwidth=1e7, clock_hz=clock_hz, launch_seconds=0))
    read = sum(each.type.nbytes for each in run.design.tensors if each.role == "input")
    assert read / 1e7 <= run.seconds < 1.6 * read / 1e7


@pytest.mark.parametrize(("make", "rate"), [(addition, "lanes"), (product, "macs")])
def test_a_higher_rate_shortens_an_ipus_compute(make, rate):
    slow, fast = (timed(make, tv.chip("ipu", cores=1, **{rate: value})) for value in (1, 4))
    assert fast.cycles == pytest.approx(slow.cycles / 4, rel=0.02)


@pytest.mark.parametrize(
    ("name", "key", "size"),
    [
        ("npu1", "core_memory", 4096),
        ("npu1", "shared_memory", 8192),
        ("coproc", "shared_memory", 4096),
    ],
)
def test_the_compiler_tiles_for_a_smaller_memory(name, key, size):
    design = addition(tv.chip(name, **{key: size}), vectorize=False)
    assert np.prod(design.origin.tile) < np.prod(addition(name, vectorize=False).origin.tile)
    run = tv.simulate(design, {"a": A, "b": A})
    assert size in {usage.limit for usage in run.machine.usage if usage.resource == MEMORY}
    np.testing.assert_array_equal(run["out"], A + A)


@pytest.mark.parametrize(
    ("make", "changes", "code"),
    [
        (lambda chip: relay(chip, size=2**17), {"shared_memory": 2**21}, "memory"),
        (lambda chip: relay(chip, 3, 64), {"shim_channels": 3}, "channels"),
        (lambda chip: tv.examples.pipeline(6, 4, chip), {"rows": 6}, "structure"),
        (lambda chip: tv.examples.split_join(8, chip), {"memory_channels": 12}, "channels"),
        (lambda chip: tv.examples.split_join(8, chip), {"streams": 9}, "routing"),
    ],
)
def test_a_larger_npu_takes_what_the_real_one_refuses(make, changes, code, monkeypatch):
    monkeypatch.setattr(placement, "_EFFORT", 300)  # no search can mend these
    roomy = {"rows": 8, "memory_channels": 12, "streams": 9}
    large = tv.chip("npu1_1col", **roomy | changes)
    small = tv.chip(large, **{key: getattr(tv.chip("npu1"), key) for key in changes})
    assert tv.check(make(large)) == ()
    assert code in {finding.code for finding in tv.check(make(small))}


def test_an_npu_core_with_more_channels_needs_no_relay():
    @tv.kernel
    def total(a, b, c, out):
        for i, j in tv.grid(*out.shape):
            out[i, j] = a[i, j] + b[i, j] + c[i, j]

    chips = "npu1", tv.chip("npu1", core_channels=3)
    designs = [
        tv.compile(total, A, A, A, A, target=chip, cores=1, vectorize=False) for chip in chips
    ]
    assert [len(each.workers) + len(each.links) for each in designs] == [6, 5]


def test_an_ipu_refuses_what_its_tiles_cannot_hold():
    with pytest.raises(tv.DesignError, match="and has 256"):
        product(tv.chip("ipu", core_memory=256))
    (moved,) = tv.sweep(product("ipu"), **{"chip.cores": [8]})
    assert "the last of ipu(cores=8) is 7" in moved.reason


@pytest.mark.parametrize("cores", [1, 5, 4096])
def test_an_ipu_of_any_size_computes_and_is_drawn(cores):
    run = tv.simulate(product(tv.chip("ipu", cores=cores)), {"a": A, "b": A})
    np.testing.assert_allclose(run["out"], A @ A)
    assert len(run.machine.usage) == cores
    assert f"of {cores:,} tile" in tv.views.array(run).svg


@pytest.mark.parametrize("seed", range(8))
def test_a_product_is_right_on_a_random_npu(seed):
    chance = np.random.default_rng(seed)
    counts = "rows", "columns", "streams", "link_bandwidth", "hop_cycles", "memory_channels"
    changes = {key: chance.integers(3, 10) for key in counts}
    chip = tv.chip("npu1", **changes, core_memory=chance.integers(2**13, 2**17))
    run = tv.simulate(product(chip, cores=16), {"a": A, "b": A})
    np.testing.assert_allclose(run["out"], A @ A)
