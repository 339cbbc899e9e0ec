"""The factories of `aie.iron.kernels` that declare matrix products."""

from typing import Any

import numpy as np

from tileviz.iron.catalogue import EMULATION_FLAG, mac_dims
from tileviz.iron.faults import unsupported
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.iron.language.external import ExternalFunction as Made
from tileviz.iron.language.types import SHORT_NAMES
from tileviz.iron.library.making import add_sibling, factory, library_kernel, one_of, vector
from tileviz.kernels.aie.matrices import PRODUCT_TYPES

__all__ = ["cascade_mm", "mm", "mv"]


def _product(
    stem: str,
    zero: str,
    file: str,
    dims: tuple[int, int, int],
    dtypes: tuple[Any, Any],
    *flags: str,
) -> Made:
    m, k, n = dims
    given = one_of(dtypes[0], PRODUCT_TYPES)
    made = one_of(dtypes[1], PRODUCT_TYPES[given])
    suffix = f"{SHORT_NAMES[given]}_{SHORT_NAMES[made]}"
    types = [vector(m * k, given), vector(k * n, given), vector(m * n, made)]
    sizes = (f"-DDIM_{axis}={size}" for axis, size in zip("MKN", dims, strict=True))
    kernel = library_kernel(f"{stem}_{suffix}", file, types, *sizes, f"-D{suffix}_ONLY", *flags)
    add_sibling(kernel, "zero", f"{zero}_{SHORT_NAMES[made]}", types[2:])
    return kernel


@factory
def mm(
    dim_m: int = 64,
    dim_k: int = 64,
    dim_n: int = 64,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int16,
    vectorized: bool = True,
    b_col_maj: bool = False,
    c_col_maj: bool = False,
    use_chess: bool = False,
    emulate_bf16_mmul_with_bfp16: bool = False,
) -> Made:
    emulated = emulate_bf16_mmul_with_bfp16
    switches = {"-DB_COL_MAJ": b_col_maj, "-DC_COL_MAJ": c_col_maj, EMULATION_FLAG: emulated}
    flags = (flag for flag, wanted in switches.items() if wanted)
    scalar = "" if vectorized else "_scalar"
    dims, dtypes = (dim_m, dim_k, dim_n), (input_dtype, output_dtype)
    kernel = _product(f"matmul{scalar}", f"zero{scalar}", "mm.cc", dims, dtypes, *flags)
    kernel.mac_dims = mac_dims(resolve_target_arch(), one_of(input_dtype, PRODUCT_TYPES), emulated)
    return kernel


@factory
def mv(
    dim_m: int = 32,
    dim_k: int = 32,
    input_dtype: Any = np.int16,
    output_dtype: Any = np.int32,
    vectorized: bool = True,
    use_chess: bool = False,
) -> Made:
    dtypes = one_of(input_dtype, ["int16"]), one_of(output_dtype, ["int32"])
    variant = "vectorized" if vectorized else "scalar"
    return _product(f"matvec_{variant}", f"zero_{variant}", "mv.cc", (dim_m, dim_k, 1), dtypes)


def cascade_mm(*args: Any, **options: Any) -> Made:
    raise unsupported("cascade_mm, whose cores pass sums along the cascade")
