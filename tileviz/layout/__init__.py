"""How arrays lie in memory: element types, shapes and access patterns."""

from tileviz.layout.arrays import (
    DTYPES,
    Array,
    ArrayType,
    DType,
    Positive,
    Shape,
    ShapeLike,
    as_dtype,
    as_shape,
    convert,
    is_float,
)
from tileviz.layout.pattern import Pattern, clipped

__all__ = [
    "DTYPES",
    "Array",
    "ArrayType",
    "DType",
    "Pattern",
    "Positive",
    "Shape",
    "ShapeLike",
    "as_dtype",
    "as_shape",
    "clipped",
    "convert",
    "is_float",
]
