"""The variables of the notebook that a Studio is in."""

from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from tileviz.findings import refusal
from tileviz.layout import DTYPES, Array, ArrayType


def variables() -> dict[str, Any]:
    """Outside a notebook there are none."""
    shell = get_ipython()
    everything = shell.user_ns.copy() if shell else {}
    return {name: value for name, value in everything.items() if not name.startswith("_")}


def array_types() -> dict[str, ArrayType]:
    """Of the arrays that could be an input."""
    return {
        name: ArrayType(value.shape, value.dtype.name)
        for name, value in variables().items()
        if isinstance(value, np.ndarray) and value.ndim and value.size
        if value.dtype.name in DTYPES
    }


def array_named(name: str) -> Array:
    """A copy, so that a later cell cannot change what the Studio shows."""
    if name not in array_types():
        raise refusal(f"The notebook has no array of numbers named '{name}'. Run its cell first.")
    return np.array(variables()[name])
