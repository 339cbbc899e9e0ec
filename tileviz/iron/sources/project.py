"""The files of the project that holds a script, and the symbols that its C++ defines."""

import functools
import os
import re
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from tileviz.findings import here
from tileviz.iron.native import without_comments

_MOST_ENTRIES = 20_000
_MOST_BYTES = 1_000_000
_REPOSITORY_MARKS = (".git", ".hg", ".svn")
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "CMakeLists.txt", "Makefile", "LICENSE")
_SKIPPED = re.compile(r"\..*|_?build|.*\.prj|node_modules|site-packages|__pycache__")
_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


def running_script() -> Path:
    """Return the user's file that is running. A notebook's cell counts as one in its folder."""
    file = here().file or ""
    return Path(file if os.path.isfile(file) else "cell").resolve()


class Project:
    """The repository around a folder, or else the nearest folder that looks like a project."""

    def __init__(self, folder: Path) -> None:
        # A folder that holds many unrelated things is never part of a project.
        home, temporary = Path.home(), Path(tempfile.gettempdir()).resolve()
        shared = {home, *home.parents, temporary, *temporary.parents}
        inside = [f for f in (folder, *folder.parents) if f not in shared]
        roots = (
            candidate
            for marks, near in ((_REPOSITORY_MARKS, inside), (_PROJECT_MARKS, inside[1:4]))
            for candidate in near
            if any(os.path.exists(candidate / mark) for mark in marks)
        )
        self.folder, self.root, self._is_shared = folder, next(roots, folder), not inside

    @property
    def folders(self) -> list[Path]:
        """The script's folder and those above it, as far as the root."""
        return [f for f in (self.folder, *self.folder.parents) if f.is_relative_to(self.root)]

    @functools.cached_property
    def files(self) -> list[Path]:
        """The project's files, from the script outwards. Of a huge project, only the nearest."""
        entries = islice(self._entries(), _MOST_ENTRIES)
        return [Path(entry.path) for entry in entries if entry.is_file(follow_symlinks=False)]

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        starts = [str(folder) for folder in self.folders]
        for start in starts:
            waiting = deque([start])
            while waiting:
                entries = _listing(waiting.popleft())
                yield from entries
                if self._is_shared or any(entry.name == "pyvenv.cfg" for entry in entries):
                    continue
                for entry in entries:
                    is_skipped = _SKIPPED.fullmatch(entry.name) or entry.path in starts
                    if entry.is_dir(follow_symlinks=False) and not is_skipped:
                        waiting.append(entry.path)

    def nearest(self, files: Iterable[Path], arch: str) -> list[Path]:
        """Return the files closest to the script, without copies or those for another chip."""
        files = list(files)
        others = {"aie", "aie1", "aie2", "aie2p"} - {arch}
        files = [file for file in files if file.parent.name.lower() not in others] or files
        beside = [file for file in files if file.parent == self.folder]
        within = ([file for file in files if file.is_relative_to(f)] for f in self.folders)
        closest = beside or next(filter(None, within), [])
        return [*{read(file): file for file in reversed(closest)}.values()][::-1]


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(islice(entries, _MOST_ENTRIES), key=lambda entry: entry.name)
    except OSError:
        return []


def read(file: Path) -> str:
    """Return the start of a file's text, or nothing if it cannot be read."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(_MOST_BYTES)


def code_of(file: Path) -> str:
    """Return a source with the files beside it that it includes, and without comments."""
    text = without_comments(read(file))
    included = (read(file.parent / name) for name in _LOCAL_INCLUDE.findall(text))
    return "\n".join([text, *map(without_comments, included)])


def defines(code: str, symbol: str) -> bool:
    """Return whether some C++ has the body of a function of that name."""
    parameters = r"\((?:[^;{}()]|\([^;{}()]*\))*\)"
    return bool(re.search(rf"\b{re.escape(symbol)}\s*{parameters}[\w\s\\]*\{{", code))


def may_define(code: str, symbol: str) -> bool:
    """Return whether some C++ names a symbol, or has a macro that could put its name together."""
    pieces = re.findall(r"\b(\w+)\s*##", code) + re.findall(r"##\s*(\w+)", code)
    is_named = re.search(rf"\b{re.escape(symbol)}\b", code)
    return bool(is_named) or any(piece in symbol for piece in pieces)
