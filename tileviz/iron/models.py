"""Kernel models: each symbol runs the user's function, its own C++, or a stock model."""

import os
import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.atomic import expanded
from tileviz.findings import refusal
from tileviz.iron import native
from tileviz.iron.catalogue import (
    LibrarySource,
    library_cost,
    source_name,
    stock_kernel,
    unmodelled_cycles,
)
from tileviz.iron.language.devices import resolve_target_arch
from tileviz.iron.sources.installation import LIBRARY_FOLDER, header_folders, installation
from tileviz.iron.sources.search import NoSource, Search, Wanted
from tileviz.iron.sources.shell import source_flags
from tileviz.kernels.kernel import Cycles, External, Kernel, Model


class Given(NamedTuple):
    function: Callable[..., object] | Kernel | None = None
    cycles: Cycles | None = None
    stack: int | None = None
    source: Path | None = None
    flags: tuple[str, ...] | None = None


GIVEN: dict[str, Given] = {}


def model(
    symbol: str,
    function: Callable[..., object] | Kernel | None = None,
    *,
    cycles: Cycles | None = None,
    stack: int | None = None,
    source: str | os.PathLike[str] | None = None,
    flags: str | Sequence[str] | None = None,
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
        flags: The compiler's flags for its source, such as ["-DN=64"], in place of those that
            its Makefile or its script gives.

    Example:
        >>> tv.iron.model("copy_line", tv.kernels.copy, cycles=90)
    """
    if not isinstance(symbol, str) or not (function is None or callable(function)):
        raise refusal('Give the symbol and then its function: model("scale", function, cycles=90).')
    if not (cycles is None or callable(cycles) or isinstance(cycles, Real)):
        raise refusal(f"The cycles of '{symbol}' must be a number or a function, not {cycles!r}.")
    if not (stack is None or (isinstance(stack, Integral) and stack >= 0)):
        raise refusal(f"The stack of '{symbol}' must be a number of bytes, not {stack!r}.")
    if function is not None and (source is not None or flags is not None):
        raise refusal(f"Give '{symbol}' either a function, or a source file and flags, not both.")
    if source is not None and not expanded(source).is_file():
        raise refusal(f"There is no source file {os.fspath(source)!r} for '{symbol}'.")
    file = expanded(source).resolve() if source else None
    GIVEN[symbol] = Given(function, cycles, stack, file, _stated_flags(symbol, flags))


def _stated_flags(symbol: str, flags: str | Sequence[str] | None) -> tuple[str, ...] | None:
    if flags is None:
        return None
    words = flags.split() if isinstance(flags, str) else flags
    is_list = isinstance(words, Sequence) and all(isinstance(word, str) for word in words)
    if not is_list or (words and not words[0].startswith("-")):
        raise refusal(f"The flags of '{symbol}' must be a list like [\"-DN=64\"], not {flags!r}.")
    return source_flags(words, Path.cwd())


class ObjectSource(NamedTuple):
    """The source of an object file."""

    file: Path | None
    text: str = ""  # if there is no file
    flags: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()  # to search for headers
    prefix: str = ""  # of the symbols in the object file
    linked: tuple[Path, ...] = ()  # other sources that it needs
    is_for_chess: bool = False  # AMD's other compiler, in which some types have other sizes
    is_library: bool = False  # whether a function of `aie.iron.kernels` declared it

    def read(self) -> str:
        if self.file is None:
            return self.text
        return self.file.read_text("utf-8-sig", "replace") if self.file.is_file() else ""


def bound_kernel(external: External, code: ObjectSource | None, search: Search) -> Kernel:
    """Return a kernel with its model and cost. Without `code`, its object file is prebuilt."""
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
    if isinstance(given.function, Kernel):
        kernel = given.function
    elif given.function:
        kernel = Kernel(external.symbol, model=Model(given.function))
    elif code:
        code = code._replace(file=given.source, is_library=False) if given.source else code
        code = code if given.flags is None else code._replace(flags=given.flags)
        kernel = _from_source(external, code)
        if isinstance(kernel.model.function, native.Compiled) and not kernel.stock:
            external = replace(external, source_text=kernel.model.function.text, flags=code.flags)
    else:
        kernel, code = _prebuilt(external, given, search)
        if code and given.source:
            external = replace(external, source_text=code.read(), flags=code.flags)
    choices = (given.cycles, _cycles_in(code, external.symbol), kernel.model.cycles)
    cycles = next((choice for choice in choices if choice is not None), None)
    return replace(
        kernel,
        name=external.symbol,
        stack=given.stack or kernel.stack,
        external=external,
        model=Model(kernel.model.function, cycles, kernel.model.origin),
        costed_as=kernel.costed_as if choices[:2] == (None, None) else "",
    )


def _prebuilt(
    external: External, given: Given, search: Search
) -> tuple[Kernel, ObjectSource | None]:
    """Return the kernel for a symbol of an object file, and the source that was found for it."""
    library_source = source_name(external)
    wanted = Wanted(
        external.symbol, Path(external.object_file).name, given.source, given.flags, library_source
    )
    try:
        found = search.find(wanted)
    except NoSource as problem:
        obstacle = f"Its source is in doubt, as {problem}. State source= and flags= for it"
        return _unmodelled(external, f"{obstacle} in tv.iron.model"), None
    if found is None:
        obstacle = f"No source under {search.project.root} defines it"
        if library_source:
            obstacle = (
                "No Makefile gives its flags. If it is the library's kernel, state them, as in "
                f'tv.iron.model("{external.symbol}", flags=["-DDIM_M=32", ...])'
            )
        return stock_kernel(external, None) or _unmodelled(external, obstacle), None
    flags = (*(flag for unit in found.linked for flag in unit.flags), *found.unit.flags)
    code = ObjectSource(found.unit.file, flags=flags, linked=tuple(u.file for u in found.linked))
    kernel = _from_source(replace(external, symbol=found.symbol), code)
    function, cycles = kernel.model.function, kernel.model.cycles
    return replace(kernel, model=Model(function, cycles, kernel.model.origin or found.origin)), code


def _from_source(external: External, code: ObjectSource) -> Kernel:
    """Return a kernel that runs its source, or else the stock model if it may be the library's."""
    external, text = replace(external, flags=code.flags), code.read()
    source = LibrarySource(code.file, text) if code.file else None
    if text and native.compiler():
        compiled = _compiled(external, code, text)
        stock = stock_kernel(external, source) if code.is_library else None
        if stock and stock.model.cycles is None:  # as a scalar variant was not measured
            # The stock kernel still gives the measured cost, and the values once it is saved.
            return replace(stock, model=Model(compiled))
        cycles, costed_as = library_cost(external, source) if source else (None, "")
        return Kernel(external.symbol, model=Model(compiled, cycles), costed_as=costed_as)
    if source and (stock := stock_kernel(external, source)):
        return stock
    if text:
        obstacle = f"Its C++ cannot run, as {native.NO_COMPILER}"
    elif code.file and LIBRARY_FOLDER in code.file.parts and not installation():
        obstacle = f"Its source is mlir-aie's {code.file.name}. Set MLIR_AIE_DIR to a checkout"
    else:
        obstacle = f"There is no source file {code.file}"
    return _unmodelled(external, obstacle, unmodelled_cycles(external, source) if source else None)


def _unmodelled(external: External, obstacle: str, cycles: int | None = None) -> Kernel:
    return Kernel(external.symbol, model=Model(None, cycles, f"{obstacle}."))


def _compiled(external: External, code: ObjectSource, text: str) -> native.Compiled:
    arch = resolve_target_arch()
    beside = [file.parent for file in (code.file, *code.linked) if file]
    stated = (
        *(f"-I{folder}" for folder in beside),
        *code.flags,
        *(f"-I{folder}" for folder in (*code.folders, *header_folders(arch))),
    )
    meant = source_flags(stated, Path.cwd())
    chip = native.chip_flags(arch, code.is_for_chess)
    flags = (*chip, *(flag for flag in meant if not _finds_real_api(flag)))
    return native.Compiled(
        external.symbol,
        text,
        flags,
        external.parameters,
        code.file,
        code.linked,
        external.object_file,
    )


def _finds_real_api(flag: str) -> bool:
    """Return whether a flag names a folder with AMD's aie_api, which would hide ours."""
    folder = re.fullmatch("(?:-I|-isystem|-iquote)(.+)", flag)
    return bool(folder and Path(folder[1], "aie_api", "aie.hpp").exists())


def _cycles_in(code: ObjectSource | None, symbol: str) -> int | None:
    comment = rf"// *tileviz: *{re.escape(symbol)} takes (\d+) cycles?"
    found = re.search(comment, code.read()) if code else None
    return int(found[1]) if found else None
