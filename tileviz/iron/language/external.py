"""Kernel and ExternalFunction: routines that are compiled apart from the design."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.tracer.values import View
from tileviz.iron.errors import Partial, misuse
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.iron.language.types import (
    np_ndarray_type_get_dtype,
    np_ndarray_type_get_shape,
    read_type,
)
from tileviz.iron.language.values import Memory, passed
from tileviz.iron.models import ObjectSource, bound_kernel
from tileviz.iron.sources.project import running_script
from tileviz.iron.sources.search import Search
from tileviz.kernels.kernel import External
from tileviz.layout import ArrayType

__all__ = ["ExternalFunction", "Kernel"]


class Kernel(Partial):
    """A symbol in an object file: a prebuilt one, or one that an ExternalFunction makes."""

    def __init__(
        self, name: str, object_file_name: str, arg_types: Sequence[Any] | None = None
    ) -> None:
        if not name:
            raise misuse("A kernel needs the name of its symbol.")
        self.name, self.object_file_name = name, os.fspath(object_file_name)
        self._types = list(arg_types or ())
        self.external = External(
            name, self.object_file_name, parameters=tuple(map(read_type, self._types))
        )
        self.code = ExternalFunction._instances.get(self.object_file_name)
        self._script = running_script()

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(map(str, self.external.parameters))})>"

    def arg_types(self) -> list[Any]:
        return list(self._types)

    def arg_shape(self, arg_index: int = 0) -> tuple[int, ...]:
        return np_ndarray_type_get_shape(self._type(arg_index))

    def arg_dtype(self, arg_index: int = 0) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(np_ndarray_type_get_dtype(self._type(arg_index)))
        return dtype

    def tile_size(self, arg_index: int = 0) -> int:
        return self.arg_shape(arg_index)[0]

    def _type(self, index: int) -> Any:
        if index >= len(self._types):
            raise misuse(f"Kernel '{self.name}' has no argument {index}.")
        return self._types[index]

    def __call__(self, *args: Any) -> None:
        declared = self.external.parameters
        if len(args) != len(declared):
            raise misuse(
                f"Kernel '{self.name}' expects {len(declared)} arguments, and is given {len(args)}."
            )
        titles = [f"Argument {at + 1} of '{self.name}'" for at in range(len(args))]
        operands = list(zip(args, declared, titles, strict=True))
        # Numbers come first, so that a wrong one is reported even outside a Worker.
        numbers = {t: passed(arg, type.dtype, t) for arg, type, t in operands if not type.shape}
        values = [_array(arg, type, t) if type.shape else numbers[t] for arg, type, t in operands]
        self.code = self.code or ExternalFunction._instances.get(self.object_file_name)
        linker = _linker.get(_Linker())
        linker.declare(self)
        bound_kernel(self.external, self.code, linker.search(self._script))(*values)


class _Linker:
    """What is known about the kernels of the design that is being built."""

    def __init__(self) -> None:
        self._declared: dict[str, Kernel] = {}
        self.search = functools.cache(lambda script: Search(script, resolve_target_arch()))

    def declare(self, kernel: Kernel) -> None:
        """Raise if a Kernel has the symbol of an earlier one, and is another function."""
        if not isinstance(kernel, ExternalFunction):
            earlier = self._declared.setdefault(kernel.name, kernel)
            first, second = (f"{k} in {k.object_file_name}" for k in (earlier, kernel))
            if first != second:
                raise misuse(
                    f"The design declares both {first} and {second}, and a symbol can be declared "
                    "only once. Make one an ExternalFunction with a symbol_prefix=."
                )


_linker: ContextVar[_Linker] = ContextVar("linker")


@contextmanager
def linking() -> Iterator[None]:
    """Treat the kernels that are called in a `with` block as those of one design."""
    token = _linker.set(_Linker())
    try:
        yield
    finally:
        _linker.reset(token)
    ExternalFunction._instances.clear()


def _array(arg: Any, declared: ArrayType, title: str) -> View:
    if not isinstance(arg, Memory):
        raise misuse(f"{title} must be an object or a Buffer of {declared}, not {arg!r}.")
    view = arg.view
    fits = declared.shape in (view.shape, (view.size,)) and view.type.dtype == declared.dtype
    if not fits:
        given = f"{'×'.join(map(str, view.shape))} {view.type.dtype}"
        raise misuse(f"{title} is declared as {declared}, and is given {given}.")
    *outer, last = view.expr.index or (n.Const(0),)
    if any(isinstance(index, n.Slice) for index in outer) or getattr(last, "step", 1) != 1:
        raise misuse(f"{title} is passed as a pointer, so its elements must be contiguous.")
    return view


class ExternalFunction(Kernel):
    """A symbol with its C++ source."""

    mac_dims: tuple[int, int, int]  # only the library's matrix kernel has these
    # The sources of the design that is being built, by object file, for Kernels that name one.
    _instances: ClassVar[dict[str, ObjectSource]] = {}

    def __init__(
        self,
        name: str,
        object_file_name: str | None = None,
        source_file: str | os.PathLike[str] | None = None,
        source_string: str | None = None,
        arg_types: Sequence[Any] | None = None,
        include_dirs: Sequence[str | os.PathLike[str]] | None = None,
        compile_flags: Sequence[str] | None = None,
        *,
        symbol_prefix: str | None = None,
        use_chess: bool = False,
        inline: bool = False,
    ) -> None:
        if source_file is None and source_string is None:
            raise misuse(f"ExternalFunction '{name}' needs a source_file or a source_string.")
        prefixed = f"{symbol_prefix}_{name}" if symbol_prefix else name
        super().__init__(name, object_file_name or f"{prefixed}.o", arg_types)
        self.code = ExternalFunction._instances[self.object_file_name] = ObjectSource(
            None if source_file is None else Path(source_file).absolute(),
            source_string or "",
            tuple(compile_flags or ()),
            tuple(Path(folder).absolute() for folder in include_dirs or ()),
            f"{symbol_prefix}_" if symbol_prefix else "",
            is_for_chess=use_chess,
        )
