"""Inputs in any form give the same result on every target, or an error that names the tensor."""

import numpy as np
import pytest

import tileviz as tv
from tests.sturdiness.subjects import design_named

TARGETS = ["npu1 compiled", "wormhole", "sparsecore", "coproc tiled", "ipu"]
VALUES = np.random.default_rng(0).integers(-9, 9, (64, 64)).astype("float32")


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = [
    read_only,
    unaligned,
    np.asfortranarray,
    np.ndarray.tolist,
    np.ravel,
    lambda array: array.astype(">f4"),
    lambda array: array.astype("int8"),
    lambda array: array[::-1].copy()[::-1],
    lambda array: np.repeat(array, 2, axis=1)[:, ::2],
]


def inputs_of(design):
    wanted = (tensor for tensor in design.tensors if tensor.role == "input")
    return {tensor.name: VALUES[: tensor.type.shape[0]].copy() for tensor in wanted}


@pytest.mark.parametrize("name", TARGETS)
def test_the_form_of_an_array_changes_nothing(name):
    design = design_named(name)
    plain = tv.simulate(design, inputs := inputs_of(design))["out"]
    assert plain.any()
    for form in FORMS:
        run = tv.simulate(design, {tensor: form(array) for tensor, array in inputs.items()})
        assert np.array_equal(run["out"], plain)


@pytest.mark.parametrize("name", TARGETS)
def test_a_bad_array_is_refused_by_its_name(name):
    design, a = design_named(name), VALUES[:40]
    days, ragged = a.astype(int).astype("datetime64[D]"), [[1, 2], [3]]
    for bad in (a.T, a[1:], a + 1j, a.astype(float) * 1e300, a.astype(str), days, ragged, 1, None):
        with pytest.raises(tv.DesignError, match="Input 'a'"):
            tv.simulate(design, inputs_of(design) | {"a": bad})
