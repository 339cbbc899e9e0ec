"""Builds the sources of an object file into a shared library, which is kept in a cache."""

import codecs
import hashlib
import os
import platform
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import platformdirs

from tileviz.iron.native import dialect, instrumentation
from tileviz.iron.native.compilers import Compiler, CompilerError, compilers, run

INCLUDE = Path(__file__).parent.parent / "include"
SOURCE_STRING = "source_string"  # the file name of a source that has no file
_RULES = (__file__, dialect.__file__, instrumentation.__file__, INCLUDE / instrumentation.HEADER)

_FLAGS = (
    *("-O2", "-w", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    # These make this machine's arithmetic that of the chip's scalar unit.
    *("-fwrapv", "-fsigned-char", "-ffp-contract=off", "-fno-strict-aliasing"),
)
_CHIP_MACROS = {
    "aie2": "__AIE2__ __AIE_ARCH__=20 __AIEARCH__=20",
    "aie2p": "__AIE2P__ __AIE_ARCH__=21 __AIEARCH__=21 __AIE_HAS_BFP16__ __AIE_HAS_ACC2048__",
}
# How g++ and clang refuse to cast a pointer to an int, and the flag with which each allows it.
_POINTER_CASTS = {"loses precision": "-fpermissive", "loses information": "-fms-extensions"}
_OWN_MACRO = re.compile(r"-[DU](?!TILEVIZ_|AIE_API_|NDEBUG)[A-Za-z]")
_GCC_MARK = b'"<command-line>"'  # which clang's preprocessor spells with a space

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# The preprocessor's note of the file that follows. The flag 3 marks a header of the system.
_LINE_MARKER = re.compile(rb'\n# \d+ "(.*)"([ \d]*)')


class NoCompilerError(Exception):
    """No compiler works. The arguments say how each one fails."""


class Sources(NamedTuple):
    """What an object file is built from."""

    text: str
    flags: tuple[str, ...]
    file: Path | None  # that `text` was read from
    others: tuple[Path, ...]
    is_counting: bool = False  # whether it counts the operations of each loop


class _Entry(msgspec.Struct):
    """A library in the cache, which is valid while these files have these digests."""

    library: str
    files: list[tuple[bytes, str | None]]


def chip_flags(arch: str, is_for_chess: bool = False) -> list[str]:
    """Return the macros that the chip's compiler defines for "aie2" or "aie2p"."""
    compiler = "__chess__" if is_for_chess else "__PEANO__"
    common = f"__aie__ __AIENGINE__ __AIECC__ {compiler} NDEBUG"
    return [f"-D{macro}" for macro in f"{common} {_CHIP_MACROS[arch]}".split()]


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def library_of(sources: Sources) -> Path:
    """Return the library of an object file, and build it unless the cache has it."""
    candidates = compilers()
    versions = [os.stat(candidate.compile[0]).st_mtime_ns for candidate in candidates]
    rules = [_file_digest(file) for file in _RULES]
    key = sources, candidates, versions, platform.machine(), INCLUDE, rules
    cache = platformdirs.user_cache_path("tileviz", ensure_exists=True)
    index = cache / f"{_digest(repr(key).encode())}.json"
    with suppress(FileNotFoundError, msgspec.DecodeError):
        entry = msgspec.json.decode(index.read_bytes(), type=_Entry)
        if all(_file_digest(file) == digest for file, digest in entry.files):
            return cache / entry.library
    faults = []
    for candidate in candidates:
        try:
            return _build_allowing_casts(sources, candidate, index)
        except CompilerError:
            if not (fault := candidate.fault()):
                raise
            faults.append(fault)
    raise NoCompilerError(*faults)


def _build_allowing_casts(sources: Sources, compiler: Compiler, index: Path) -> Path:
    """Build a library. Relax the language only if it casts a pointer to an int, as the chip may."""
    try:
        return _build(sources, compiler, index)
    except CompilerError as problem:
        allowing = [flag for words, flag in _POINTER_CASTS.items() if words in str(problem)]
        if not allowing:
            raise
    return _build(sources._replace(flags=(*sources.flags, *allowing)), compiler, index)


def _build(sources: Sources, compiler: Compiler, index: Path) -> Path:
    """Build a library and add it to the cache. Other processes see each file whole or not yet."""
    # As a header of the system, one that -isystem finds would be taken never to change.
    flags = [*_FLAGS, *(re.sub("^-isystem", "-I", flag) for flag in sources.flags)]
    flags += instrumentation.FLAGS if sources.is_counting else ()
    with tempfile.TemporaryDirectory(dir=index.parent) as folder:
        files: dict[bytes, str | None] = {}
        objects = []
        for at, text in enumerate(_units(sources)):
            unit = Path(folder, f"unit{at}.cc")
            unit.write_text(text, "utf-8", newline="")
            code, headers = _preprocessed(compiler, unit, flags)
            files |= {os.fsencode(file): _file_digest(file) for file in _searched(headers, flags)}
            objects.append(_compiled(compiler, unit, code, flags, sources.is_counting))
        if sources.is_counting:
            objects = _counting(compiler, objects, sources)
        linked = Path(folder, "kernel.so")
        run(*compiler.link, *objects, "-o", linked)
        # A library is named by all that it is built from, so only its equal ever replaces it.
        inputs = repr((index.name, sorted(files.items())))
        library = index.with_name(f"{_digest(inputs.encode())}.so")
        files[os.fsencode(library)] = _file_digest(linked)
        written = Path(folder, index.name)
        written.write_bytes(msgspec.json.encode(_Entry(library.name, list(files.items()))))
        with suppress(PermissionError):  # Windows, while another process has the same file open
            linked.replace(library)
            written.replace(index)
    return library


def _units(sources: Sources) -> Iterator[str]:
    """Yield the text of each translation unit."""
    name = sources.file.as_posix() if sources.file else SOURCE_STRING
    text = sources.text.removeprefix("\N{BYTE ORDER MARK}")
    yield _with_linkage(f'#include "tileviz/exports.h"\n#line 1 "{name}"\n{text}', name)
    for other in sources.others:
        yield _with_linkage(f'#include "{other.as_posix()}"', other.name)


def _with_linkage(text: str, name: str) -> str:
    return f'extern "C" {{\n{text}\n}}\n' if name.endswith(".c") else f"{text}\n"


def _preprocessed(compiler: Compiler, unit: Path, flags: list[str]) -> tuple[bytes, set[Path]]:
    """Return a unit's code with the chip's `long`, and the files that it is made of."""
    # A project's macro such as N comes after the prelude, whose templates use such names.
    macros = unit.with_name("macros.h")
    macros.write_text("".join(map(_directive, filter(_OWN_MACRO.match, flags))), "utf-8")
    prelude = ("-include", INCLUDE / "scalar_core.h", "-include", macros)
    others = [flag for flag in flags if not _OWN_MACRO.match(flag)]
    output = run(*compiler.compile, *prelude, *others, f"-I{INCLUDE}", "-E", unit)
    first, *parts = _LINE_MARKER.split(output)
    pieces, files = [first], set()
    markers = (marker[0] for marker in _LINE_MARKER.finditer(output))
    for marker, name, kinds, code in zip(markers, *(parts[at::3] for at in range(3)), strict=True):
        if b"3" not in kinds:
            file = Path(os.fsdecode(codecs.escape_decode(name)[0]))
            files.add(file)
            if not file.is_relative_to(INCLUDE):
                code = dialect.with_defined_halves(dialect.with_narrow_long(code))
        pieces += marker, code
    return b"".join(pieces), {file for file in files if file.parent != unit.parent}


def _directive(flag: str) -> str:
    name, equals, value = flag[2:].partition("=")
    definition = f"#define {name} {value if equals else 1}\n" if flag.startswith("-D") else ""
    return f"#undef {name.partition('(')[0]}\n{definition}"


def _searched(files: set[Path], flags: list[str]) -> Iterable[Path]:
    """Return the files of a unit, and the places where a new header would hide one of them."""
    folders = [Path(flag[2:] or after) for flag, after in _with_next(flags) if flag[:2] == "-I"]
    names = {
        file.relative_to(folder)
        for file in files
        for folder in folders
        if file.is_relative_to(folder)
    }
    return files | {folder / name for folder in folders for name in names}


def _with_next(flags: list[str]) -> Iterable[tuple[str, str]]:
    return zip(flags, [*flags[1:], ""], strict=True)


def _compiled(
    compiler: Compiler, unit: Path, code: bytes, flags: list[str], is_counting: bool
) -> Path:
    """Return a unit's object file or, for a library that counts, its assembly."""
    # Not as a .ii file, for which zig ignores its own options.
    unit.write_bytes(dialect.without_loop_pragmas(code))
    options = [flag for flag in flags if flag.startswith(("-f", "-O", "-w"))]
    if is_gcc := _GCC_MARK in code:
        options.append("-fno-gnu-unique")  # or all libraries would share their inline variables
        options.append("-fno-semantic-interposition")  # which `always_inline` alone needs
    else:
        options.append("-Wno-missing-template-arg-list-after-template-kw")  # as in older clangs
    made = unit.with_suffix(".s" if is_counting else ".o")
    options += instrumentation.assembly_flags(is_gcc) if is_counting else ["-c"]
    command = (*compiler.compile, *options, str(unit), "-o", str(made))
    try:
        run(*command)
    except CompilerError as problem:
        if (mended := dialect.with_float_conditionals(code, str(problem))) != code:
            return _compiled(compiler, unit, mended, flags, is_counting)
        raise
    return made


def _counting(compiler: Compiler, units: list[Path], sources: Sources) -> list[Path]:
    """Return the object files for some units of assembly, with the code that counts their work."""

    def read(file: Path) -> str:
        is_main = file.name == (sources.file.name if sources.file else SOURCE_STRING)
        text = sources.text if is_main or not file.is_file() else file.read_text("utf-8", "replace")
        return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)

    texts = [unit.read_text("utf-8", "surrogateescape") for unit in units]
    texts, counters = instrumentation.instrumented(texts, INCLUDE, read)
    files = [*units, units[0].with_name("counters.cc")]
    for file, text in zip(files, [*texts, counters], strict=True):
        file.write_text(text, "utf-8", "surrogateescape")
        run(*compiler.compile, "-w", "-O1", "-c", file, "-o", file.with_suffix(".o"))
    return [file.with_suffix(".o") for file in files]


def _file_digest(file: str | bytes | Path) -> str | None:
    try:
        with open(file, "rb") as opened:
            return _digest(opened.read())
    except OSError:
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
