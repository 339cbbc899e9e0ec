"""Inputs that would show it if an edit changed what a design computes."""

from collections.abc import Iterator

import numpy as np

from tileviz.layout import DTYPES, Array, ArrayType, is_float
from tileviz.sim import Inputs, Run, ramp, ramps


def probes(run: Run) -> Iterator[Inputs]:
    """Ramps show a change of order. Noise reaches the signs and sizes that they do not, and the
    run's own inputs the cases that its author had in mind."""
    rising = dict(ramps(run.design))
    yield rising
    generator, tensors = np.random.default_rng(0), run.design.tensors
    yield {each.name: _noise(each.type, generator) for each in tensors if each.name in rising}
    if run.inputs:
        yield {**rising, **run.inputs}


def same_values(first: Run, second: Run) -> bool:
    """Bit for bit, and with the same elements undefined. Raises for a run that is not ok."""
    return all(
        first[tensor.name].tobytes() == second[tensor.name].tobytes()
        and np.array_equal(first.defined(tensor.name), second.defined(tensor.name))
        for tensor in first.design.tensors
    )


def _noise(type: ArrayType, generator: "np.random.Generator") -> Array:
    """Of both signs and any power of two, where the examples' noise keeps to tame values."""
    if type.dtype == "bfp16":
        return ramp(type)
    if type.dtype == "bool":
        return generator.integers(2, size=type.shape, dtype=bool)
    if is_float(type.dtype):
        signs = generator.choice(np.array([-1, 1], np.int8), type.shape)
        powers = 24 * generator.random(type.shape, np.float32) - 12
        return np.asarray(signs * np.exp2(powers), DTYPES[type.dtype])
    bits = np.frombuffer(generator.bytes(type.nbytes), DTYPES[type.dtype]).reshape(type.shape)
    shifts = generator.integers(8 * type.itemsize, size=type.shape, dtype=bits.dtype)
    return np.asarray(bits >> shifts)
