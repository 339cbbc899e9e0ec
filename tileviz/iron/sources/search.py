"""Finds the source of a symbol in a prebuilt object file, in the project of the running script."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tileviz.iron.errors import tell
from tileviz.iron.sources.builds import Build, Request, makefile_builds, script_builds
from tileviz.iron.sources.installation import (
    LIBRARY_FOLDER,
    installation,
    library_file,
    runtime_file,
)
from tileviz.iron.sources.invocation import Invocation
from tileviz.iron.sources.make_variables import MakeError
from tileviz.iron.sources.project import Project, code_of, defines, may_define, read
from tileviz.iron.sources.shell import SOURCE_SUFFIXES, UNKNOWN, Unit

_MAKEFILE = re.compile(r"(GNUm|[Mm])akefile(?![-_.]common|.*(~|\.am|\.in|\.bak|\.orig)$).*|.*\.mk")
_COMMON = Path(__file__).with_name("makefile-common")
_DEFAULT = re.compile(r"#\s*ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]+(\S+)")
_TESTED = re.compile(r"#\s*(?:el)?if(?:def)?\s+(?:defined\W*)?([A-Za-z]\w*)")
_MOST_SOURCES = 2000


class NoSource(Exception):
    """The search cannot tell a kernel's source or flags. The message is a clause that says why."""


class Wanted(NamedTuple):
    symbol: str
    object_name: str
    file: Path | None = None  # the user may state this, or the flags, in place of the project's
    flags: tuple[str, ...] | None = None
    library_source: str = ""  # the file of IRON's library that has such a symbol


class Found(NamedTuple):
    unit: Unit
    symbol: str  # as the source spells it
    linked: tuple[Unit, ...]  # the members of its archive that it needs
    origin: str = ""  # a sentence that names the file and the flags


class Search:
    """Looks for the kernels of one script and one chip, and reads nothing twice."""

    def __init__(self, script: Path, arch: str) -> None:
        self.script, self.arch = script, arch
        self._builds: dict[tuple[str, Path | None], list[Build]] = {}
        self._told: set[Unit] = set()

    @cached_property
    def project(self) -> Project:
        return Project(self.script.parent)

    @cached_property
    def invocation(self) -> Invocation:
        return Invocation(self.script)

    def find(self, wanted: Wanted) -> Found | None:
        """Return the source of a symbol, or None if the project has none. Raise if in doubt."""
        if wanted.file and wanted.flags is not None:
            return Found(Unit(wanted.file, wanted.flags), wanted.symbol, ())
        ways = self._ways(wanted, wanted.file)
        if not ways:
            for file in [wanted.file] if wanted.file else self._definitions(wanted):
                ways |= self._ways(wanted, file, any_name=True) or {Unit(file): Build(())}
        if wanted.flags is not None:
            if wanted.library_source and not ways:
                ways = {Unit(library_file(wanted.library_source, self.arch)): Build(())}
            ways = {u._replace(flags=wanted.flags): Build(b.units) for u, b in ways.items()}
        if len(ways) > 1:
            choices = " or from ".join(self._described(*way) for way in list(ways.items())[:4])
            raise NoSource(f"{wanted.object_name} could be built from {choices}")
        return self._accepted(wanted, *ways.popitem()) if ways else None

    def _ways(self, wanted: Wanted, file: Path | None, any_name: bool = False) -> dict[Unit, Build]:
        """Return the builds of a symbol, from a certain file if one is given.

        With `any_name` the file counts whatever its object file is called.
        """
        key = wanted.object_name, file if any_name else None
        if key not in self._builds:
            self._builds[key] = self._stated_builds(*key)
        return {
            unit._replace(file=file or unit.file): build
            for build in self._builds[key]
            for unit in _members(build.units, wanted.symbol)
            if not file or file.name == unit.file.name
        }

    def _accepted(self, wanted: Wanted, unit: Unit, build: Build) -> Found:
        symbol, name = wanted.symbol, wanted.object_name
        if doubtful := [flag for flag in unit.flags if UNKNOWN in flag]:
            what = doubtful[0].partition(UNKNOWN)[0].rstrip("=") or "a flag"
            raise NoSource(
                f"{what} for {self._shown(unit.file)} depends on a command in "
                f"{self._shown(build.origin)}, which tileviz does not run"
            )
        origin = f"{name} comes from {self._described(unit, build)}."
        if unit not in self._told and (cautions := _cautions(unit, build)):
            self._told.add(unit)
            tell(" ".join([origin, *cautions]))
        return Found(unit, unit.original(symbol) or symbol, _needed(unit, build.units), origin)

    def _stated_builds(self, name: str, source: Path | None) -> list[Build]:
        """Return the builds of an object file that the nearest Makefiles or shell scripts state."""
        environment = {"MLIR_AIE_DIR": (installation() or Path("/mlir-aie")).as_posix()}
        environment |= {**os.environ, "NPU2": str(int(self.arch == "aie2p"))}
        request = Request(
            name, self.invocation, environment, self._locate, source.name if source else ""
        )
        files = (*self.invocation.files, *([source] if source else []))
        folders = (f for file in files for f in file.parents if f.is_relative_to(self.project.root))
        for folder in dict.fromkeys(folders):
            texts = {
                file: read(file)
                for file in sorted(folder.iterdir() if os.access(folder, os.R_OK) else ())
                if _MAKEFILE.fullmatch(file.name) or file.suffix == ".sh"
            }
            if builds := self._builds_in(texts, request):
                return [b._replace(units=tuple(map(self._located, b.units))) for b in builds]
        return []

    def _builds_in(self, texts: dict[Path, str], request: Request) -> list[Build]:
        scripts = [file for file in texts if file.suffix == ".sh"]
        parts = {f for f in texts for t in texts.values() if re.search(_including(f), t)}
        makefiles = [file for file in texts if file not in (*scripts, *parts)]
        for names in (self.invocation.names, [Path(n).stem for n in self.invocation.names], [""]):
            naming = re.compile(rf"^[^#\n]*\b({'|'.join(map(re.escape, names))})\b", re.MULTILINE)
            chosen = [file for file in makefiles if naming.search(texts[file])]
            makefiles = [file for file in makefiles if file not in chosen]
            follow = any(names) or len(chosen) == 1
            if builds := [b for f in chosen for b in self._makefile_builds(f, request, follow)]:
                fewest = min(len(build.differences) for build in builds)
                return [build for build in builds if len(build.differences) == fewest]
        return [b for file in scripts for b in script_builds(file, texts[file], request)]

    def _makefile_builds(self, file: Path, request: Request, follow: bool) -> list[Build]:
        try:
            return makefile_builds(file, request, follow=follow)
        except MakeError as problem:
            names = (request.object_name, request.source_name, *self.invocation.names)
            if not any(name in read(file) for name in filter(None, names)):
                return []  # it seems to be about something else
            raise NoSource(f"{self._shown(file)} cannot be read, as {problem}") from None

    def _locate(self, path: Path) -> Path | None:
        """Return a file for one that a Makefile expects elsewhere, such as inside mlir-aie."""
        if path.name == _COMMON.name:
            return _COMMON
        if path.suffix not in (*SOURCE_SUFFIXES, ".mk"):
            return None
        if (runtime := runtime_file(path.name, self.arch)).is_file():
            return runtime
        if alike := self.project.nearest(self._by_name.get(path.name, ()), self.arch):
            if len(alike) > 1:
                shown = " or ".join(map(self._shown, alike[:4]))
                raise NoSource(f"its Makefile needs a missing {path.name}, which may be {shown}")
            return alike[0]
        is_library = LIBRARY_FOLDER in path.parts and path.suffix != ".mk"
        return library_file(path.name, self.arch) if is_library else None

    def _located(self, unit: Unit) -> Unit:
        is_there = os.path.isfile(unit.file)
        return unit if is_there else unit._replace(file=self._locate(unit.file) or unit.file)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for file in self.project.files:
            files.setdefault(file.name, []).append(file)
        return files

    @cached_property
    def _sources(self) -> dict[Path, str]:
        files = [file for file in self.project.files if file.suffix in SOURCE_SUFFIXES]
        return {file: read(file) for file in files[:_MOST_SOURCES]}

    def _definitions(self, wanted: Wanted) -> list[Path]:
        """Return the sources that define a symbol, by their text alone.

        For a symbol of the library, a source elsewhere in the project is mostly another design's
        variant, and the library's own needs flags.
        """
        symbol, name = wanted.symbol, wanted.object_name
        sources = {
            file: text
            for file, text in self._sources.items()
            if not wanted.library_source or file.is_relative_to(self.project.folder)
        }
        alike = [file for file in sources if file.stem == name.partition(".")[0]]
        naming = [file for file, text in sources.items() if symbol in text]
        for files, test in ((alike, may_define), (naming, defines)):
            if found := [file for file in files if test(code_of(file), symbol)]:
                return self.project.nearest(found, self.arch)
        return []

    def _described(self, unit: Unit, build: Build) -> str:
        flags = [
            f"-I{self._shown(Path(flag[2:]))}" if flag.startswith("-I") else flag
            for flag in unit.flags
        ]
        text = f"{self._shown(unit.file)} with {shlex.join(flags) or 'no flags'}"
        if not build.origin:
            return text
        settings = f" and {' '.join(build.overrides)}" if build.overrides else ""
        return f"{text} (by {self._shown(build.origin)}{settings})"

    def _shown(self, path: Path | None) -> str:
        if path and path.is_relative_to(self.project.root):
            return os.path.relpath(path, self.project.folder)
        if path and LIBRARY_FOLDER in path.parts and not path.exists():
            return f"the library's {path.name}"
        return str(path)


def _including(file: Path) -> str:
    return rf"(?m)^\s*-?include\s(.*[\s/)}}])?{re.escape(file.name)}\s*$"


def _members(units: Sequence[Unit], symbol: str) -> list[Unit]:
    """Return the members of an object file that define a symbol, by the best evidence there is."""

    def spellings(unit: Unit) -> Iterator[str]:
        renamed = dict(re.findall(r"(?m)^-D(\w+)=(\w+)$", "\n".join(unit.flags)))
        if (name := unit.original(symbol)) and name not in renamed:
            yield name
        yield from (macro for macro, value in renamed.items() if value == name)

    for test in (defines, may_define):
        if members := [u for u in units if any(test(code_of(u.file), s) for s in spellings(u))]:
            return members
    # What is left are the sources that this machine lacks, or a symbol that is well hidden.
    absent = [unit for unit in units if not unit.file.exists() and unit.original(symbol)]
    absent.sort(key=lambda unit: LIBRARY_FOLDER not in unit.file.parts)
    return absent[:1] or [unit for unit in units if len(units) == 1 and unit.original(symbol)]


def _needed(unit: Unit, units: Sequence[Unit]) -> tuple[Unit, ...]:
    """Return the other members of an archive that a member declares or calls something of."""
    code = code_of(unit.file)
    used = set(re.findall(r"\b(\w+)\s*\([^;{}]*\)\s*;", code))
    lacking = [name for name in used if not defines(code, name)] if len(units) > 1 else []

    def is_needed(other: Unit) -> bool:
        has_header = re.search(rf'[</"]{re.escape(other.file.stem)}\.h', code)
        own = read(other.file)
        return bool(own and has_header) or any(defines(own, name) for name in lacking)

    return tuple(other for other in units if other.file != unit.file and is_needed(other))


def _cautions(unit: Unit, build: Build) -> list[str]:
    """Return sentences on whatever may make a kernel's flags wrong for this run."""
    sentences = [f"That includes a missing {Path(name).name}." for name in build.missing]
    if any(re.fullmatch(r"-D\w+=\d+", flag) for flag in unit.flags):
        sentences += [
            f"That is for {name} = {stated}, and this run has {actual}: check the flags."
            for name, stated, actual in build.differences
            if stated.isdecimal() and int(stated) > 1
        ]
    code = "" if build.origin or unit.flags else code_of(unit.file)
    unset = set(_TESTED.findall(code)) - set(re.findall(r"#\s*define\s+(\w+)", code))
    if defaults := [*map("=".join, _DEFAULT.findall(code)), *(f"no {m}" for m in sorted(unset))]:
        listed = ", ".join(defaults)
        sentences.append(f"No Makefile builds it, so check that its defaults fit: {listed}.")
    return sentences
