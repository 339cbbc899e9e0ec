"""MLIR's `index` operations, which are those of `arith` under other names."""

from typing import Any

from tileviz.iron.language import arith
from tileviz.iron.language.values import TracedNumber


def constant(value: Any) -> TracedNumber:
    return arith.constant(getattr(value, "value", value), index=True)


_IN_ARITH = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "shl", "xor", "cmp")},
    **{
        name + sign: f"{name}{sign}i"
        for name in ("div", "rem", "min", "max", "shr")
        for sign in "su"
    },
    "floordivs": "floordivsi",
    "and_": "andi",
    "or_": "ori",
    "casts": "index_cast",
    "castu": "index_castui",
}
globals().update({name: getattr(arith, twin) for name, twin in _IN_ARITH.items()})

__all__ = ["constant", *_IN_ARITH]
