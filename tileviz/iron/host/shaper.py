"""DataShaper, which scripts use to lay tensors out for the convolution kernels."""

import re

import numpy as np

from tileviz.iron.faults import misuse, unsupported
from tileviz.layout import Array

__all__ = ["DataShaper"]


class DataShaper:
    def __init__(self, defOrder: str = "RC", print_info: bool = False) -> None:
        self.defOrder = defOrder

    def reorder_mat(
        self, mat: Array, order: str, defOrder: str | None = None, inverse: bool = False
    ) -> Array:
        """A flat copy of `mat`, whose axes `defOrder` names, with its axes in `order`.

        In "YCXC8", C is cut into groups of 8, padded with zeros: first the group, last the place.
        """
        axes = defOrder or self.defOrder
        parts = re.findall(r"([A-Z])(\d*)", order)
        inner = {axis: int(size) for axis, size in parts if size}
        wanted = [(a, within) for a in axes for within in (False, True) if a in inner or not within]
        given = [(axis, bool(size)) for axis, size in parts]
        if inverse or "".join(map("".join, parts)) != order or sorted(given) != sorted(wanted):
            raise unsupported(f"the DataShaper order '{order}'{' in reverse' if inverse else ''}")
        if np.ndim(mat) != len(axes):
            raise misuse(f"'{axes}' names {len(axes)} axes, and the array has {np.ndim(mat)}.")
        extents = dict(zip(axes, np.shape(mat), strict=True))
        padded = np.pad(mat, [(0, -extents[axis] % inner.get(axis, 1)) for axis in axes])
        groups = {axis: -(-extents[axis] // inner.get(axis, 1)) for axis in axes}
        shape = [inner[axis] if within else groups[axis] for axis, within in wanted]
        return padded.reshape(shape).transpose(list(map(wanted.index, given))).reshape(-1)
