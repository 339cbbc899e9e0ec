"""`aie.utils.ml`: the layouts of convolutions, and their test against a PyTorch model."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tileviz.iron.errors import Partial, misuse, tell, unsupported
from tileviz.iron.host.loading import load_xclbin
from tileviz.iron.host.runtimes import verdict
from tileviz.iron.language.runtime import NO_TRACE
from tileviz.layout import Array

__all__ = ["DataShaper", "run_conv_torch_test"]


class DataShaper(Partial):
    def __init__(self, defOrder: str = "RC", print_info: bool = False) -> None:
        self.defOrder = defOrder

    def reorder_mat(
        self, mat: Array, order: str, defOrder: str | None = None, inverse: bool = False
    ) -> Array:
        """Return a flat copy of `mat`, whose axes `defOrder` names, with its axes in `order`.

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


def run_conv_torch_test(
    *,
    xclbin_path: str,
    insts_path: str,
    golden_model: Any,
    int_inp: Any,
    int_weights: Sequence[Any],
    out_shape_in_layout: Sequence[int],
    out_shape_final: Sequence[int],
    out_scale: float,
    atol: float,
    kernel_name: str | None = None,
    in_layout: tuple[str, str] = ("YCXC8", "CYX"),
    wts_layout: tuple[str, str] = ("OIYXI8O8", "OIYX"),
    out_reorder: tuple[str, str] = ("CDYX", "YCXD"),
    dtype_in: Any = np.int8,
    dtype_wts: Any = np.int8,
    dtype_out: Any = np.int8,
    trace_size: int = 0,
    trace_file: str | None = None,
    log_dir: str | None = None,
) -> bool:
    """Return whether a design on an image and weights agrees with a model. No log is written."""
    if trace_size:
        tell(NO_TRACE)
    reorder = DataShaper().reorder_mat

    def laid_out(tensor: Any, dtype: Any, layout: tuple[str, str]) -> Array:
        return reorder(tensor.detach().numpy().astype(dtype), *layout)

    image = laid_out(int_inp.squeeze(), dtype_in, in_layout)
    weights = np.concatenate([laid_out(each, dtype_wts, wts_layout) for each in int_weights])
    output = np.zeros(out_shape_in_layout, dtype_out)
    load_xclbin(xclbin_path)([image, weights, output])
    actual = reorder(output * out_scale, *out_reorder).reshape(out_shape_final)
    expected = golden_model.eval()(int_inp).detach().numpy()
    wrong = np.count_nonzero(~np.isclose(actual, expected, rtol=0, atol=atol))
    return not verdict(int(wrong), "elements", announce=True)
