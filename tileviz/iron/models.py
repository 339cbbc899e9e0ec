"""Kernel models: each symbol runs the user's function, its own C++, or a stock model."""

import os
import re
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.atomic import expanded
from tileviz.findings import refusal
from tileviz.iron import native
from tileviz.iron.catalogue import LibrarySource, library_cycles, stock_kernel, unmodelled_cycles
from tileviz.iron.errors import tell
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.kernels.kernel import Cycles, External, Kernel, Model

_PREPROCESSOR_FLAGS = ("-D", "-U", "-I", "-include", "-imacros", "-iquote", "-isystem")
_LANGUAGE_FLAGS = ("-funsigned-char", "-fno-signed-char", "-fshort-enums", "-fpack-struct")


class Given(NamedTuple):
    function: Callable[..., object] | Kernel | None = None
    cycles: Cycles | None = None
    stack: int | None = None
    source: Path | None = None


GIVEN: dict[str, Given] = {}


def model(
    symbol: str,
    function: Callable[..., object] | Kernel | None = None,
    *,
    cycles: Cycles | None = None,
    stack: int | None = None,
    source: str | os.PathLike[str] | None = None,
) -> None:
    """Say what a kernel symbol does and costs, in every design built from now on.

    Each call replaces the last one for that symbol.

    Args:
        symbol: The kernel's name in its object file.
        function: A stock kernel, or a function that takes the call's arrays and numbers and writes
            its results in place.
        cycles: The cost of a call: a number, or a function of the arguments' shapes.
        stack: The bytes of stack that it needs.
        source: A file of C++, in place of `function`.

    Example:
        >>> tv.iron.model("copy_line", tv.kernels.copy, cycles=90)
    """
    if not isinstance(symbol, str) or not (function is None or callable(function)):
        raise refusal('Give the symbol and then its function: model("scale", function, cycles=90).')
    if not (cycles is None or callable(cycles) or isinstance(cycles, Real)):
        raise refusal(f"The cycles of '{symbol}' must be a number or a function, not {cycles!r}.")
    if not (stack is None or (isinstance(stack, Integral) and stack >= 0)):
        raise refusal(f"The stack of '{symbol}' must be a number of bytes, not {stack!r}.")
    if function is not None and source is not None:
        raise refusal(f"Give '{symbol}' either a function or a source file, not both.")
    if source is not None and not expanded(source).is_file():
        raise refusal(f"There is no source file {os.fspath(source)!r} for '{symbol}'.")
    GIVEN[symbol] = Given(function, cycles, stack, expanded(source).resolve() if source else None)


class ObjectSource(NamedTuple):
    """The source of an object file."""

    file: Path | None
    text: str = ""  # if there is no file
    flags: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()  # to search for headers
    prefix: str = ""  # of the symbols in the object file

    def read(self) -> str:
        if self.file is None:
            return self.text
        return self.file.read_text("utf-8", "replace") if self.file.is_file() else ""


def bound_kernel(external: External, code: ObjectSource | None) -> Kernel:
    given = GIVEN.get(external.symbol, Given())
    if code:
        external = replace(
            external,
            symbol=external.symbol.removeprefix(code.prefix),
            source_file=code.file.name if code.file else "",
            source_text=code.text,
            flags=code.flags,
        )
        given = GIVEN.get(external.symbol, given)
    code = ObjectSource(given.source) if given.source else code
    kernel = _behaviour(external, code, given)
    if isinstance(kernel.model.function, native.Compiled):
        external = replace(external, source_text=kernel.model.function.text)
    choices = (given.cycles, _cycles_in(code, external.symbol), kernel.model.cycles)
    cycles = next((choice for choice in choices if choice is not None), None)
    return replace(
        kernel,
        name=external.symbol,
        stack=given.stack or kernel.stack,
        external=external,
        model=Model(kernel.model.function, cycles),
    )


def _behaviour(external: External, code: ObjectSource | None, given: Given) -> Kernel:
    if isinstance(given.function, Kernel):
        return given.function
    if given.function:
        return Kernel(external.symbol, model=Model(given.function))
    if code is None:
        return stock_kernel(external, None) or Kernel(external.symbol)
    source = None if given.source or code.file is None else LibrarySource(code.file, code.read())
    if compiled := _compiled(external, code):
        cycles = library_cycles(external, source) if source else None
        return Kernel(external.symbol, model=Model(compiled, cycles))
    if source and (stock := stock_kernel(external, source)):
        return stock
    cycles = unmodelled_cycles(external, source) if source else None
    return Kernel(external.symbol, model=Model(None, cycles))


def _compiled(external: External, code: ObjectSource) -> native.Compiled | None:
    """Return a model that runs the kernel's own source, or None if this machine cannot."""
    if code.file and not code.file.is_file() and not code.file.is_relative_to(native.INCLUDE):
        tell(f"there is no source file {code.file}.")
    folders = (*([code.file.parent] if code.file else []), *code.folders)
    text, flags = code.read(), (*_host_flags(code.flags), *(f"-I{folder}" for folder in folders))
    if not text:
        return None
    if not native.compiler():
        tell(f"a kernel's C++ cannot run, as {native.NO_COMPILER}.")
        return None
    flags = (*native.chip_flags(resolve_target_arch()), *flags)
    return native.Compiled(
        external.symbol,
        text,
        flags,
        external.parameters,
        code.file,
        object_file=external.object_file,
    )


def _host_flags(flags: tuple[str, ...]) -> list[str]:
    """Return the flags that change what a source means. The others tune the chip's compiler."""
    return [
        flag
        for before, flag in zip(("", *flags), flags, strict=False)
        if flag.startswith(_PREPROCESSOR_FLAGS)
        or before in _PREPROCESSOR_FLAGS
        or flag in _LANGUAGE_FLAGS
    ]


def _cycles_in(code: ObjectSource | None, symbol: str) -> int | None:
    comment = rf"// *tileviz: *{re.escape(symbol)} takes (\d+) cycles?"
    found = re.search(comment, code.read()) if code else None
    return int(found[1]) if found else None
