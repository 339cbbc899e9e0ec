"""The terms of a kernel, evaluated with NumPy, give what its source gives as plain Python."""

import functools

import numpy as np

import tileviz as tv
from tests.strategies.kernels import random_kernel
from tileviz.compiler import LoopSchedule
from tileviz.compiler.raise_to_tensors import raise_to_tensors
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.tensor import use_counts


def evaluated(program, arrays):
    """Every array has a dimension for each axis of the program."""
    axes = sorted({*program.axes.values(), *program.inner_axes})
    mesh = dict(zip(axes, np.ix_(*(range(axis.size) for axis in axes)), strict=True))

    def index(part):
        indices = (each.start + each.step * mesh.get(each.axis, 0) for each in part.ranges)
        return tuple(np.clip(at, 0, size - 1) for at, size in zip(indices, part.shape, strict=True))

    @functools.cache
    def value(term):
        args = [value(arg) for arg in term.args]
        match term.op:
            case "const":
                result = term.detail
            case "index":
                result = mesh[term.detail]
            case "load":
                result = arrays[term.detail.tensor][index(term.detail)]
            case "cast":
                result = args[0]
            case "reduce":
                op, axis = term.detail
                result = getattr(np, op).reduce(args[0], axes.index(axis), keepdims=True)
            case op:
                result = getattr(np, op)(*args)
        return np.asarray(result).astype(numpy_dtype(term.dtype))

    results = {name: array.copy() for name, array in arrays.items()}
    for part, term in program.results.items():
        *places, values = np.broadcast_arrays(*index(part), value(term))
        results[part.tensor][tuple(places)] = values
    for term in use_counts(program.results.values()):
        assert term.interval[0] <= value(term).min() <= value(term).max() <= term.interval[1]
    return results


def test_the_terms_of_random_kernels_give_what_python_does():
    raised = 0
    for case in map(random_kernel, range(40)):
        try:
            design = tv.compile(case.kernel, *case.arrays.values(), target="sparsecore")
            program = raise_to_tensors(LoopSchedule.of(design).tiling.grid)
        except tv.DesignError:
            continue
        raised += 1
        results = evaluated(program, case.arrays)
        for name, expected in case.expected().items():
            np.testing.assert_allclose(results[name], expected, 1e-5, err_msg=case.source)
    assert raised >= 15
