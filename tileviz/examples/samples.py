"""Made-up values for a design's inputs."""

from collections.abc import Callable, Mapping

import numpy as np

from tileviz.design import Design
from tileviz.layout import DTYPES, Array, ArrayType, is_float

# Quoted, because naming np.random loads it, and that would slow down `import tileviz`.
Sampler = Callable[["np.random.Generator", ArrayType], Array]


def noise(chance: "np.random.Generator", type: ArrayType) -> Array:
    """Floats from 0 to 1, any bytes, and signed integers that are small enough to multiply."""
    dtype = DTYPES[type.dtype]
    if is_float(type.dtype):
        return chance.random(type.shape).astype(dtype)
    reach = 1000 if dtype.itemsize > 2 else 100
    low, high = {"i": (-reach, reach), "b": (0, 2)}.get(dtype.kind, (0, 256))
    return chance.integers(low, high, type.shape).astype(dtype)


def below(limit: int) -> Sampler:
    """Indices into an axis of that length."""
    return lambda chance, type: chance.integers(limit, size=type.shape).astype(DTYPES[type.dtype])


def random_inputs(
    design: Design, chance: "np.random.Generator", samplers: Mapping[str, Sampler]
) -> dict[str, Array]:
    """Noise for each input that has no sampler of its own."""
    return {
        tensor.name: samplers.get(tensor.name, noise)(chance, tensor.type)
        for tensor in design.tensors
        if tensor.role == "input"
    }
