"""MLIR's scalar types and their constants, as `aie.extras.types` and `aie.ir` spell them.

Each type, such as `i32()` or `IndexType.get()`, is tileviz's name for it.
"""

import functools
from typing import Any

from tileviz.iron.errors import Partial, missing_attribute, unsupported

_WIDTHS = (8, 16, 32, 64)
_NAMES = {
    "index": "int",
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"f{bits}": f"float{bits}" for bits in _WIDTHS[1:]},
    **{f"{prefix}{bits}": f"int{bits}" for bits in _WIDTHS for prefix in ("i", "si")},
    **{f"ui{bits}": f"uint{bits}" for bits in _WIDTHS},
}
_MAKERS = {name: functools.partial(str, dtype) for name, dtype in _NAMES.items()}
_CLASSES = {
    f"{name}Type": type(f"{name}Type", (Partial,), {"get": staticmethod(_MAKERS[name.lower()])})
    for name in ("Index", "BF16", "F16", "F32", "F64")
}
globals().update(_MAKERS | _CLASSES)


class IntegerType(Partial):
    @staticmethod
    def get_signless(width: int) -> str:
        if width not in (1, *_WIDTHS):
            raise unsupported(f"integers of {width} bits")
        return "bool" if width == 1 else f"int{width}"

    get_signed = get_signless

    @staticmethod
    def get_unsigned(width: int) -> str:
        return IntegerType.get_signless(width).replace("int", "uint")


class Attribute(Partial):
    """A number with its type."""

    def __init__(self, type: Any, value: float) -> None:
        self.type, self.value = type, value

    @classmethod
    def get(cls, type: Any, value: float) -> "Attribute":
        return cls(type, value)


IntegerAttr = FloatAttr = Attribute


def __getattr__(name: str) -> Any:
    """Refuse another type by name, for the scripts that have this module as `T`."""
    raise missing_attribute("T", name, _NAMES)


__all__ = ["FloatAttr", "IntegerAttr", "IntegerType", *_MAKERS, *_CLASSES]
