import pytest

import tileviz as tv
from tests.calibration import nominal
from tileviz.layout import ArrayType


def test_sparsecores_gather_is_the_one_that_it_was_fitted_to(shared):
    assert abs(nominal.gather_error(shared)) < 0.03


@pytest.mark.parametrize(
    ("dtype", "cycles"),
    [("float16", 1 + 54 / 27), ("float32", 1 + 54 * 4 / 27), ("int32", 1 + 54 * 6)],
)
def test_only_float_products_run_on_an_ipus_matrix_unit(dtype, cycles):
    types = (ArrayType(shape, dtype) for shape in ((6, 54), (54, 10), (6, 10)))
    design = tv.compile(tv.examples.kernels.matmul, *types, target="ipu", cores=1, vectorize=False)
    run = tv.simulate(design, data=False)
    syncs, start = 2 * 30, 20
    # A float16 sum is held in float32, so each result is converted and stored once more.
    assert run.cycles - syncs - start == pytest.approx(60 * cycles, abs=60 * 2)
    assert ("Poplibs" in run.accuracy) == (dtype != "int32")


@pytest.mark.parametrize(
    ("kernel", "dtype", "width"),
    [
        ("add", "float16", 4),
        ("add", "float32", 2),
        ("add", "int32", 1),
        ("transpose", "float32", 1),
    ],
)
def test_an_ipu_maps_adjacent_floats_64_bits_at_a_time(kernel, dtype, width):
    arguments, operations = (3, 4) if kernel == "add" else (2, 2)
    types = [ArrayType((32, 32), dtype)] * arguments
    design = tv.compile(
        getattr(tv.examples.kernels, kernel), *types, target="ipu", cores=1, vectorize=False
    )
    steps = tv.simulate(design, data=False).machine.lockstep.steps
    (compute,) = (step.cycles for step in steps if step.phase == "compute")
    assert compute.tolist() == [20 + 32 * 32 * operations // width]
