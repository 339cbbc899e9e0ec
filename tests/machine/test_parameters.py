import copy
import math
import pickle
import random

import numpy as np
import pytest

import tileviz as tv
from tileviz.targets import TARGETS


def relay(target):
    g = tv.Builder(target)
    g.output("c", g.forward(g.input("a", 4096, chunk=1024)))
    return g.build()


@pytest.mark.parametrize("name", [name for name in TARGETS if "_" not in name])
def test_any_value_of_any_parameter_reads_back_through_the_name(name):
    chance, stock = random.Random(name), tv.chip(name)
    for key, parameter in stock.parameters.items():
        assert parameter.source and parameter.least <= parameter.value <= parameter.most
        value = min(parameter.most, (parameter.value or 1) * chance.uniform(1.5, 2))
        value = math.ceil(value) if isinstance(parameter.least, int) else value
        if value != parameter.value and key != "link_bandwidth":
            chip = tv.chip(tv.chip(name, **{key: value}).name)
            assert getattr(chip, key) == value
            assert "not calibrated" in chip.calibration


def test_a_chip_is_saved_with_its_design(tmp_path):
    chip = tv.chip("mesh", rows=8, dram_bandwidth=np.float32(2e9))
    tv.save(relay(chip), tmp_path / "relay.json")
    run = tv.simulate(tv.load(tmp_path / "relay.json"), data=False)
    assert run.machine.chip == chip
    assert run.cycles == pytest.approx(2 * 4096 * 4 / 2, rel=0.02)


def test_a_chip_changed_back_is_the_stock_one():
    assert tv.chip(tv.chip("mesh", rows=8), rows=4) is tv.chip("mesh")


def test_a_chip_can_be_copied_and_sent_to_another_process():
    chip = tv.chip("wormhole", rows=2)
    assert pickle.loads(pickle.dumps(chip)) == copy.deepcopy(chip) == chip


@pytest.mark.parametrize("value", [0, -1, 2.5, 65, True, "4", None, math.nan, math.inf, [4]])
def test_a_senseless_value_is_refused_with_the_range(value):
    with pytest.raises(tv.DesignError, match="whole number from 1 to 64"):
        tv.chip("mesh", rows=value)


def test_an_unknown_parameter_is_refused_with_the_nearest():
    with pytest.raises(tv.DesignError, match="Did you mean dram_bandwidth"):
        tv.chip("mesh", dram_bandwith=1e9)


def test_a_bad_name_in_a_design_is_a_finding():
    (finding,) = tv.check(relay("mesh(rows=many)"))
    assert "cannot be 'many'" in finding.message


def test_an_export_is_refused_only_if_the_real_chip_could_not_take_it():
    def wide(workers):
        g = tv.Builder(tv.chip("npu1", columns=6))
        fifo = g.input("a", 64, chunk=64)
        for _ in range(workers):
            fifo = g.map(tv.kernels.copy, fifo)
        g.output("c", fifo)
        return g.build()

    assert "aie.device(npu1)" in tv.emit(wide(2), "mlir")
    assert not tv.check(wide(18))
    with pytest.raises(tv.DesignError, match="a real npu1 could not take it"):
        tv.emit(wide(18), "mlir")


@pytest.mark.parametrize("name", ["mesh", "coproc"])
def test_the_python_export_makes_the_changed_chip(name):
    chip, a = tv.chip(name, dram_bandwidth=2e9), np.ones((32, 32), np.float32)
    text = tv.emit(tv.compile(tv.examples.kernels.add, a, a, a, target=chip), "python")
    assert f'tv.chip("{name}", dram_bandwidth=2e9)' in text
    exec(text, names := {})
    assert names["design"].target == chip.name


def test_an_exercise_may_be_for_a_changed_chip():
    chip = tv.chip("mesh", rows=2)
    exercise = tv.course.Exercise(
        "Copy",
        inputs=lambda rng: {"a": rng.integers(0, 9, 4096, np.int32)},
        expect=lambda a: {"c": a},
        target=chip,
    )
    assert exercise.mark(relay(chip)).passed
    assert not exercise.mark(relay("mesh")).passed


@pytest.mark.parametrize("name", ["wormhole", "sparsecore", "coproc", "npu1"])
def test_a_chip_lists_the_energies_of_just_the_levels_that_it_uses(name):
    a = np.ones((64, 64), np.float32)
    run = tv.simulate(
        tv.compile(tv.examples.kernels.add, a, a, a, target=name, vectorize=False), data=False
    )
    for level in "dram", "shared", "network", "local":
        assert (f"{level}_energy" in tv.chip(name).parameters) == (run.traffic(level) > 0), level
