"""mlir-aie's traces of IRON's kernels, each paired with the cost that an IRON script gets."""

import numpy as np

from tests.calibration.measured import rows
from tileviz.ir.types import Type
from tileviz.iron.language import devices
from tileviz.iron.language.types import spelled, v8bfp16ebs8
from tileviz.iron.library import kernels as library
from tileviz.iron.models import bound_kernel
from tileviz.kernels import STOCK
from tileviz.kernels.aie import matrices
from tileviz.targets import TARGETS

_LINES = {"threshold": 1, "filter2d": 1, "gray2rgba": 1, "rgba2gray": 4, "rgba2hue": 4}
_LINES |= dict.fromkeys(["add_weighted", "bitwise_and", "bitwise_or"], 1)  # bytes in a pixel
# The kernels that have no factory in release 1.4: each one's symbol, file and number of arrays.
_SOURCES = {
    "layer_norm": ("layer_norm", "layer_norm.cc", 2),
    "layer_norm_f32": ("layer_norm_f32", "layer_norm.cc", 2),
    "rms_norm": ("rms_norm", "rms_norm.cc", 2),
    "rope": ("rope", "rope.cc", 3),
    "mul_add": ("eltwise_mul_add_bf16_vector", "scale_shift.cc", 3),
}


def declared(row):
    """Return the kernel as an IRON script declares it, or None if release 1.4 has no such thing."""
    name, (dtype, *made) = row["kernel"].removesuffix("_sized"), row["dtype"].split("_")
    sizes = [int(size) for size in row["size"].split("x")]
    options = dict(word.split("=") for word in row["options"].split() if "=" in word)
    if "use_lut" in options or "two_halves" in options:
        return None
    if name == "mm_bfp":
        m, k, n = sizes
        blocks = [spelled((size // 8,), v8bfp16ebs8) for size in (m * k, k * n, m * n)]
        if not options:
            return library.library_kernel("matmul_vectorized_bfp16", "mm_bfp.cc", blocks)
        types = [library.vector(m * k, dtype), blocks[1], library.vector(m * n, dtype)]
        symbol = "matmul_vectorized_different_datatypes"
        return library.library_kernel(symbol, "mm_bfp_mixed.cc", types)
    if name in _SOURCES:
        symbol, file, arrays = _SOURCES[name]
        types = [library.vector(sizes[0], dtype)] * arrays + [np.int32]
        return library.library_kernel(symbol, file, types)
    if not (factory := getattr(library, name, None)):
        return None
    if name == "mm":
        return factory(*sizes, dtype, *made or [dtype], **dict.fromkeys(options, True))
    if name in _LINES:
        return factory(sizes[0] // _LINES[name])
    if name in ("passthrough", "scale") or name.startswith("reduce"):
        return factory(sizes[0], dtype)
    if name == "compute_max":
        return factory(dtype)
    if name in ("conv2dk1", "conv2dk3"):
        return factory(act_dtype=dtype)
    return factory(**{key: int(text) if text.isdigit() else text for key, text in options.items()})


def call_of(row):
    """Return the Kernel of a row and the types of its arguments, or None."""
    if (row["kernel"], row["dtype"]) == ("mv", "bfloat16"):
        m, k = map(int, row["size"].split("x")) if "x" in row["size"] else (4, 2048)
        return matrices.matvec, [Type((size,), "bfloat16") for size in (m * k, k, m)]
    before = devices.get_current_device()
    devices.set_current_device(devices.from_name(row["device"]))
    try:
        kernel = declared(row)
    finally:
        devices.set_current_device(before)
    if kernel is None:
        return None
    types = [Type.of(type) for type in kernel.external.parameters]
    if row["kernel"].endswith("_sized") or row["kernel"] == "softmax":
        types = [Type((int(row["size"]),), t.dtype) if t.shape else t for t in types]
    return bound_kernel(kernel.external, kernel.code, search=None), types


def errors(shared, target, held_out):
    """Return the relative error on each row. npu1's `mm` is newer than the one that is modelled."""
    unit, found = TARGETS[target].chip.vector_unit, {}
    for row in rows(shared, "kernels", held_out):
        is_modelled = row["device"] == target and (target, row["kernel"]) != ("npu1", "mm")
        if is_modelled and (call := call_of(row)):
            kernel, types = call
            cycles = kernel.model.cycles or STOCK[kernel.stock].cycles(kernel, types, unit)
            name = " ".join(row[key] for key in ("kernel", "size", "dtype", "options"))
            found[name] = cycles / int(row["median_cycles"]) - 1
    return found
