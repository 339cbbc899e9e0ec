"""MLIR's scalar types. `i32()` and the rest each give tileviz's name for the type."""

import functools

_NAMES = {
    "index": "int",
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
globals().update({name: functools.partial(str, dtype) for name, dtype in _NAMES.items()})

__all__ = list(_NAMES)
