"""The files that a command reads and writes. No output may be an input or another output."""

import functools
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from tileviz.atomic import expanded, is_stream, require_writable, write_bytes
from tileviz.explore.sweep_points import BadName
from tileviz.findings import error
from tileviz.layout import Array
from tileviz.sim import Run

# Python's cache and the C++ compiler use these without this process opening them.
_SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ipynb")
_PATH_ARGUMENTS = {"open": 1, "os.rename": 2}  # of each audit event


class ArrayFile(NamedTuple):
    """A .npy file, or one array of an .npz file."""

    path: Path
    member: str = ""

    @classmethod
    def parse(cls, text: str) -> "ArrayFile":
        """Split `out.npz:c` into a file and the name of an array in it."""
        file, _, member = text.rpartition(":")
        return cls(expanded(file), member) if file.lower().endswith(".npz") else cls(expanded(text))

    def read(self, tensor: str) -> Array:
        """Return the array. Of several, the default is the one that has the tensor's name."""
        try:
            with self.path.open("rb") as file:
                loaded = np.load(file)
                if not isinstance(loaded, np.ndarray):
                    return np.asarray(loaded[self._chosen(loaded.files, tensor)])
                if file.read(1):
                    raise ValueError("more follows the first array")
                return loaded
        except OSError as problem:
            message = f"Cannot read {self.path}: {problem.strerror or problem}."
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            message = (
                f"{self.path} is not an array written by numpy.save. Load its numbers in Python, "
                'as with np.loadtxt, and write them with np.save("a.npy", values).'
            )
        raise click.BadParameter(message, param_hint="--input")

    def _chosen(self, names: list[str], tensor: str) -> str:
        name = self.member or (names[0] if len(names) == 1 else tensor)
        if name not in names:
            message = (
                f"{self.path} has no array '{name}'. It holds {', '.join(names) or 'none'}. "
                f"Choose one as {tensor}={self.path}:NAME."
            )
            raise click.BadParameter(message, param_hint="--input")
        return name


def as_npz(run: Run) -> bytes:
    """Return a run's tensors as an .npz file. That has no bfloat16, which float32 holds exactly."""
    # np.savez takes names as keywords, and a tensor may be called "file".
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for tensor in (each for each in run.design.tensors if each.role != "scratch"):
            values = run[tensor.name]
            with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as member:
                np.save(member, values.astype("f4") if tensor.type.dtype == "bfloat16" else values)
    return content.getvalue()


class BadOption(BadName):
    """An option that turns out, once FILE has been read, to be harmful or to have no effect."""

    @classmethod
    def saying(cls, message: str) -> "BadOption":
        return cls(error("structure", message))


@dataclass(frozen=True)
class Outputs:
    """The absolute path that each output option names, by the option's flag."""

    paths: Mapping[str, Path] = field(default_factory=dict)

    def check(self, inputs: Mapping[str, Path]) -> None:
        """Refuse an output that is unwritable, or that would replace an input or another output.

        The keys of `inputs` describe them in the refusal.
        """
        taken = dict(inputs)
        for flag, path in self.paths.items():
            if is_stream(path) and not path.is_file():
                continue
            for role, other in taken.items():
                if _is_same(path, other):
                    raise click.UsageError(_overwrites(flag, path, role))
            if path.exists() and path.resolve().suffix.lower() in _SOURCE_SUFFIXES:
                raise click.UsageError(_overwrites(flag, path, "source code"))
            with writing(path):
                require_writable(path)
            if not is_stream(path):
                taken[f"the output of {flag}"] = path

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Stop a script that reads or writes an output, which no command line can foretell."""
        guard = _Guard({flag: path for flag, path in self.paths.items() if not is_stream(path)})
        if guard.paths:
            _install_audit_hook()
        _guards.append(guard)
        try:
            yield
        finally:
            _guards.pop()
            if guard.conflict:  # even if the script caught the PermissionError
                raise BadOption.saying(guard.conflict)


@dataclass
class _Guard:
    paths: Mapping[str, Path]
    conflict: str = ""

    def using(self, file: str) -> None:
        for flag, path in self.paths.items():
            if _is_same(path, file):
                self.conflict = _overwrites(flag, path, "a file that the script uses")
                raise PermissionError(self.conflict)


_guards: list[_Guard] = []


@functools.cache  # a hook cannot be removed, so there is only ever one
def _install_audit_hook() -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _PATH_ARGUMENTS and _guards:
            for file in args[: _PATH_ARGUMENTS[event]]:
                if not isinstance(file, int):
                    _guards[-1].using(os.fsdecode(file))

    sys.addaudithook(hook)


def _is_same(path: Path, other: str | Path) -> bool:
    try:
        return path.samefile(other)
    except (OSError, ValueError):
        is_new = not path.exists() and "\0" not in str(other)
        return is_new and os.path.realpath(path) == os.path.realpath(other)


def _overwrites(flag: str, path: Path, role: str) -> str:
    return f"{flag} would overwrite {path.name}, which is {role}. Give {flag} another name."


def write(path: Path, content: bytes) -> None:
    with writing(path):
        write_bytes(path, content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a usage error."""
    try:
        yield
    except OSError as problem:
        message = f"Cannot write {path.name} in {path.parent}: {problem.strerror}."
        raise click.UsageError(message) from None
