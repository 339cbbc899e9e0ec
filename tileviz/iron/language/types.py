"""IRON's spellings of types."""

import typing
from typing import Any, NoReturn, cast

import numpy as np

from tileviz.ir.nodes import Scalar
from tileviz.iron.errors import Missing, Partial, misuse
from tileviz.iron.language import mlir_types
from tileviz.layout import DTYPES, ArrayType, as_dtype, as_shape

__all__ = [
    *("PadDims", "StreamDims", "T", "ceildiv", "dtype_to_str", "np_dtype_to_mlir_type"),
    *("np_ndarray_type_get_dtype", "np_ndarray_type_get_shape", "str_to_dtype", "v8bfp16ebs8"),
]

T = mlir_types
StreamDims = PadDims = list[typing.Sequence[int]]

SHORT_NAMES = {"int8": "i8", "int16": "i16", "int32": "i32", "bfloat16": "bf16", "float32": "f32"}


class v8bfp16ebs8(np.generic):
    """Eight block floats in nine bytes."""


def element_type(spelling: Any) -> Scalar:
    """Return the dtype of a NumPy type, or of what `T.i32()` and the like return."""
    if isinstance(spelling, Missing):
        spelling()  # refuses it by its own name
    if spelling is v8bfp16ebs8:
        return "bfp16"
    return "int" if isinstance(spelling, str) and spelling == "int" else as_dtype(spelling)


class TensorParameter:
    """What a jit function gets for a tensor. It serves only as the tensor's type."""

    def __init__(self, name: str, array_type: Any = None) -> None:
        self._name, self._array_type = name, array_type

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        raise misuse(
            f"'{self._name}.{attribute}' is not known while the design is built. "
            "Pass it as a CompileTime parameter."
        )


class Dispatched(int):
    """The value of a DispatchTime parameter, which stays a Python number in the sequence."""


def _array_type(spelling: Any) -> Any:
    if not isinstance(spelling, TensorParameter):
        return spelling
    if spelling._array_type is None:
        name = spelling._name
        raise misuse(
            f"The type of '{name}' is not known. Pass a tensor, or specialize({name}=type)."
        )
    return spelling._array_type


def is_array_type(spelling: Any) -> bool:
    return typing.get_origin(_array_type(spelling)) is np.ndarray


def is_number_type(spelling: Any) -> bool:
    return isinstance(spelling, type) and issubclass(spelling, np.generic)


def np_ndarray_type_get_shape(array_type: Any) -> tuple[int, ...]:
    return as_shape(_parts(array_type)[0])


def np_ndarray_type_get_dtype(array_type: Any) -> Any:
    dtype = _parts(array_type)[1]
    return next(iter(typing.get_args(dtype)), dtype)


def _parts(array_type: Any) -> tuple[Any, ...]:
    array_type = _array_type(array_type)
    if not is_array_type(array_type) or len(typing.get_args(array_type)) != 2:
        raise misuse(
            f"{array_type!r} is not an array type. Write np.ndarray[(16,), np.dtype[np.int32]]."
        )
    return typing.get_args(array_type)


def spelled(shape: Any, dtype: Any) -> Any:
    """Return `np.ndarray[shape, np.dtype[dtype]]`."""
    return cast(Any, np.ndarray)[tuple(shape), cast(Any, np.dtype)[dtype]]


def read_type(spelling: Any) -> ArrayType:
    """Return the ArrayType of one of IRON's types. A scalar type has the shape ()."""
    shape: tuple[int, ...] = ()
    if is_array_type(spelling):
        shape, spelling = np_ndarray_type_get_shape(spelling), np_ndarray_type_get_dtype(spelling)
    dtype = element_type(spelling)
    return ArrayType(shape, "int32" if dtype == "int" else as_dtype(dtype))


class ArrayHolder(Partial):
    """Something that holds arrays of one type."""

    def __init__(self, array_type: Any) -> None:
        self.obj_type = self.arr_type = _array_type(array_type)
        self.shape = np_ndarray_type_get_shape(array_type)
        self.dtype = np_ndarray_type_get_dtype(array_type)
        self.type = read_type(array_type)


np_dtype_to_mlir_type = element_type


def str_to_dtype(dtype_str: str) -> Any:
    for name, short in SHORT_NAMES.items():
        if short == dtype_str:
            return DTYPES[name].type
    raise misuse(f"'{dtype_str}' is not a type. Use {', '.join(SHORT_NAMES.values())}.")


def dtype_to_str(dtype: Any) -> str:
    if (name := as_dtype(dtype)) not in SHORT_NAMES:
        raise misuse(f"{name} has no short name. Those that do: {', '.join(SHORT_NAMES)}.")
    return SHORT_NAMES[name]


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)
