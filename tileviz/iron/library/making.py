"""What the kernel factories have in common."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from tileviz.iron.catalogue import LIBRARY_FOLDER
from tileviz.iron.faults import misuse
from tileviz.iron.host.config import cxx_header_path
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.iron.language.external import ExternalFunction, Kernel
from tileviz.iron.language.types import spelled
from tileviz.layout import DTYPES, as_dtype

__all__ = ["_EXTERN_CACHE", "_default_source_path", "_make_extern"]

F = TypeVar("F", bound=Callable[..., ExternalFunction])
COUNT = np.int32
_EXTERN_CACHE: dict[object, object] = {}  # nothing is kept here, but IRON's test fixtures clear it


def _default_source_path(filename: str, subdir: str | None = None) -> Path:
    return Path(cxx_header_path(), LIBRARY_FOLDER, subdir or resolve_target_arch(), filename)


def _make_extern(
    func_name: str,
    source_path: str | Path,
    arg_types: Sequence[Any],
    *,
    compile_flags: Sequence[str] | None = None,
    use_chess: bool = False,
    shared_object_file_name: str | None = None,
) -> ExternalFunction:
    return ExternalFunction(
        func_name, shared_object_file_name, source_path, None, arg_types, None, compile_flags
    )


def library_kernel(symbol: str, file: str, types: Sequence[Any], *flags: str) -> ExternalFunction:
    return _make_extern(symbol, _default_source_path(file), types, compile_flags=flags)


def add_sibling(kernel: ExternalFunction, member: str, symbol: str, types: Sequence[Any]) -> None:
    """Offers another symbol of the same object file as an attribute."""
    setattr(kernel, member, Kernel(symbol, kernel.object_file_name, types))


def vector(size: int, dtype: Any) -> Any:
    return spelled((size,), DTYPES[as_dtype(dtype)].type)


def one_of(dtype: Any, allowed: Collection[str]) -> str:
    if (name := as_dtype(dtype)) not in allowed:
        raise misuse(f"This kernel takes {', '.join(allowed)}, not {name}.")
    return name


def factory(make: F) -> F:
    """Notes on each kernel the call that made it, so that an exported script can repeat it."""
    signature = inspect.signature(make)

    @functools.wraps(make)
    def noting(*args: Any, **options: Any) -> ExternalFunction:
        kernel = make(*args, **options)
        arguments = tuple(
            (name, _plain(value))
            for name, value in signature.bind(*args, **options).arguments.items()
            if _plain(value) != _plain(signature.parameters[name].default)
        )
        members = {name: v for name, v in vars(kernel).items() if isinstance(v, Kernel)}
        for member, made in (members | {"": kernel}).items():
            made.external = replace(
                made.external, factory=make.__name__, arguments=arguments, member=member
            )
        return kernel

    return cast(F, noting)


def _plain(value: Any) -> Any:
    if isinstance(value, type | np.dtype | str):
        return as_dtype(value)
    return value.item() if isinstance(value, np.generic) else value
