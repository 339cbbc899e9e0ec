"""Compiles and runs a kernel whose last array is its output, by the loop passes."""

import numpy as np

import tileviz as tv


def numbers(*shape, dtype="int32", low=-9, high=9):
    return np.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


def ran(kernel, *arrays, **options):
    """Only the tensors that the design takes as inputs are given."""
    design = tv.compile(kernel, *arrays, **{"vectorize": False} | options)
    pairs = zip((t for t in design.tensors if t.role != "scratch"), arrays, strict=True)
    return tv.simulate(design, {t.name: array for t, array in pairs if t.role == "input"})


def assert_gives(expected, kernel, *inputs, **options):
    run = ran(kernel, *inputs, np.zeros_like(expected), **options)
    assert run.findings == ()
    assert run.defined("out").all()
    np.testing.assert_array_equal(run["out"], expected, strict=True)
    return run
