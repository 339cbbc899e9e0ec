"""Tensors, which a call of a design reads and writes in place."""

import importlib
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from tileviz.iron.errors import Partial, misuse, tell
from tileviz.iron.host.pyxrt import bo
from tileviz.iron.language.types import v8bfp16ebs8
from tileviz.layout import DTYPES, Array, as_shape

__all__ = [
    *(
        "CPUOnlyTensor",
        "DEFAULT_TENSOR_CLASS",
        "NpuTensor",
        "Tensor",
        "XRTTensor",
        "set_tensor_class",
        "arange",
        "full",
        "ones",
    ),
    *("rand", "randint", "tensor", "zeros", "zeros_like"),
]


def _usual_type(shape_or_data: Any) -> Any:
    """Return uint32, unless that would cut off fractions: until 2026 the default was float32."""
    if isinstance(shape_or_data, np.ndarray):
        return shape_or_data.dtype.type
    return np.float32 if np.asarray(shape_or_data).dtype.kind == "f" else np.uint32


class Tensor(Partial):
    """There is one copy of the data, so moving it between "cpu" and "npu" changes only a label."""

    def __init__(self, shape_or_data: Any, dtype: Any = None, device: str | None = None) -> None:
        dtype = _usual_type(shape_or_data) if dtype is None else dtype
        stored = DTYPES["bfp16"] if dtype is v8bfp16ebs8 else dtype
        make: Any = np.zeros if isinstance(shape_or_data, tuple) else np.array
        self.data: Array = make(shape_or_data, stored, order="C")
        is_cast = isinstance(shape_or_data, np.ndarray) and shape_or_data.dtype != stored
        if is_cast and self.data.dtype.kind in "iu" and (self.data != shape_or_data).any():
            tell(
                f"casting this {shape_or_data.dtype} array to {self.data.dtype} changes its "
                "values. IRON 1.4 refuses the cast, so make it yourself with astype."
            )
        self.dtype, self.element_size = dtype, self.data.itemsize
        self.shape, self.nbytes, self.size = self.data.shape, self.data.nbytes, self.data.size
        self.base: Tensor | None = None
        self.storage_offset = 0
        self.to(device or "npu")

    @classmethod
    def from_torch(cls, torch_tensor: Any, device: str | None = None) -> Self:
        torch, values = importlib.import_module("torch"), torch_tensor.detach().contiguous()
        if values.dtype == torch.bfloat16:
            return cls(values.view(torch.int16).numpy().view(DTYPES["bfloat16"]), device=device)
        return cls(values.numpy(), device=device)

    def subview(self, offset: int, shape: Any, dtype: Any = None) -> Self:
        """Return a tensor that shares this one's memory, from the byte `offset` on."""
        part = type(self)(as_shape(shape), dtype or self.dtype, self.device)
        if not 0 <= offset <= self.nbytes - part.nbytes:
            message = f"{part.nbytes:,} bytes from byte {offset:,} do not fit in {self.nbytes:,}."
            raise misuse(message, "bounds")
        part.data = np.ndarray(part.shape, part.data.dtype, self.data, offset)
        part.base = self if self.base is None else self.base
        part.storage_offset = self.storage_offset + offset
        return part

    @property
    def is_view(self) -> bool:
        return self.base is not None

    def mutate(self) -> AbstractContextManager[Array]:
        return nullcontext(self.data)

    overwrite = mutate

    def buffer_object(self) -> bo:
        return bo.over(self.data)

    def _sync_to_device(self) -> None:
        """Do nothing, as there is one copy."""

    _sync_from_device = _sync_to_device

    def to(self, target_device: str) -> Self:
        if target_device not in ("cpu", "npu"):
            raise misuse(f'A tensor is on "cpu" or "npu", not {target_device!r}.')
        self.device = target_device
        return self

    def numpy(self) -> Array:
        return self.data

    numpy_view = numpy

    def numel(self) -> int:
        return self.data.size

    def fill_(self, value: Any) -> None:
        self.data.fill(value)

    def to_torch(self) -> Any:
        torch = importlib.import_module("torch")
        if self.data.dtype.name == "bfloat16":
            return torch.from_numpy(self.data.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(self.data)

    torch_view = to_torch

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[index] = value

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"Tensor({np.array2string(self.data, separator=', ')}, device={self.device!r})"


tensor = DEFAULT_TENSOR_CLASS = NpuTensor = CPUOnlyTensor = XRTTensor = Tensor


def set_tensor_class(cls: type) -> None:
    """Do nothing, as all of IRON's tensor classes are the same here."""


def _made(values: Array, dtype: Any, device: str | None, out: Tensor | None) -> Tensor:
    if out is None:
        return Tensor(values, dtype, device)
    if out.shape != values.shape:
        raise misuse(f"out= has shape {out.shape}, and {values.shape} is needed.")
    out[...] = values
    return out


def _shape(size: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(size[0]) if len(size) == 1 and np.ndim(size[0]) else size


def full(
    size: Any, fill_value: Any, *, out: Any = None, dtype: Any = None, device: str | None = None
) -> Tensor:
    return _made(np.full(size, fill_value), dtype or np.float32, device, out)


def zeros(*size: Any, out: Any = None, dtype: Any = None, device: str | None = None) -> Tensor:
    blank = Tensor(_shape(size), dtype or np.float32, device)
    return blank if out is None else _made(blank.data, dtype, device, out)


def ones(*size: Any, out: Any = None, dtype: Any = None, device: str | None = None) -> Tensor:
    return full(_shape(size), 1, out=out, dtype=dtype, device=device)


def zeros_like(other: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    return zeros(other.shape, dtype=dtype or other.dtype, device=device or other.device)


def rand(
    *size: Any, out: Any = None, dtype: Any = None, device: str | None = None, generator: Any = None
) -> Tensor:
    dtype = dtype or np.float32
    values = (generator or np.random).uniform(size=_shape(size)).astype(dtype)
    below_one = np.nextafter(*np.array([1, 0], dtype))
    return _made(np.minimum(values, below_one), dtype, device, out)


def randint(
    low: int,
    high: int,
    size: Any,
    *,
    out: Any = None,
    dtype: Any = None,
    device: str | None = None,
    generator: Any = None,
) -> Tensor:
    draw, dtype = generator.integers if generator else np.random.randint, dtype or np.int64
    whole = dtype if np.issubdtype(dtype, np.integer) else np.int64
    return _made(draw(low, high, size, whole), dtype, device, out)


def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    shape: Any = None,
    out: Any = None,
    dtype: Any = None,
    device: str | None = None,
) -> Tensor:
    bounds = (0, start, step) if end is None else (start, end, step)
    dtype = dtype or (np.float32 if any(isinstance(b, float) for b in bounds) else np.int64)
    values = np.arange(*bounds, dtype=dtype)
    return _made(values.reshape(shape or -1), dtype, device, out)


for _name in ("arange", "full", "ones", "rand", "randint", "zeros", "zeros_like"):
    setattr(Tensor, _name, staticmethod(globals()[_name]))
