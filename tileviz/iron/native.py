"""Compiles a scalar C++ kernel for this machine, and calls it on NumPy arrays."""

import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from tileviz.findings import DesignError, refusal
from tileviz.iron import native_runner
from tileviz.layout import DTYPES, Array, ArrayType

INCLUDE = Path(__file__).parent / "include"

# These make this machine's arithmetic that of the chip's scalar unit.
_FLAGS = ("-std=c++20", "-O1", "-fwrapv", "-fsigned-char", "-ffp-contract=off", "-w")
_LANGUAGE = ("-fno-strict-aliasing", "-x", "c++")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VECTOR_CODE = re.compile(r"\baie::|\bnamespace\s+aie\b|\bv\d+(u?int|float|bfloat|acc|bfp)\w*")


def compiler() -> list[str]:
    """The command that compiles C++, or nothing if this machine has none."""
    command = shlex.split(os.environ.get("CXX", "c++"))
    return command if command and shutil.which(command[0]) else []


def is_scalar(text: str) -> bool:
    return not _VECTOR_CODE.search(_COMMENT.sub("", text))


@dataclass(frozen=True)
class Compiled:
    """A model that compiles its source when it is first called."""

    symbol: str
    text: str
    flags: tuple[str, ...]
    parameters: tuple[ArrayType, ...]

    def __call__(self, *args: Any) -> None:
        # An array that is passed twice is copied once, so that both pointers are equal.
        arrays: list[Array] = []
        passed: list[object] = []
        for arg, type in zip(args, self.parameters, strict=True):
            if not type.shape:
                passed.append(_by_value(arg, type))
                continue
            if _place(arg) not in map(_place, arrays):
                arrays.append(arg)
            passed.append([*map(_place, arrays)].index(_place(arg)))
        before = [array.tobytes() for array in arrays]
        for at, after in enumerate(self._results(before, passed)):
            if after is None:
                raise refusal(
                    f"Kernel '{self.symbol}' writes outside its argument {passed.index(at) + 1}, "
                    f"which has {arrays[at].size:,} elements. Check its counts and element types.",
                    "bounds",
                )
            if after != before[at]:
                arrays[at].flat[:] = np.frombuffer(after, arrays[at].dtype)

    def _results(self, arrays: list[bytes], args: list[object]) -> list[bytes | None]:
        match native_runner.ask(str(self._library), self.symbol, arrays, args):
            case list(results):
                return results
            case AttributeError():
                raise self._failure('its source defines no extern "C" function of that name')
            case OSError() as problem:
                raise self._failure(f"its source does not link ({problem})")
        raise refusal(
            f"Kernel '{self.symbol}' crashed. Look for an index far outside its array, or an "
            "integer division by zero.",
            "bounds",
        )

    @functools.cached_property
    def _library(self) -> Path:
        command = [*compiler(), *_FLAGS, *_LANGUAGE]
        prelude = ("-include", str(INCLUDE / "scalar_core.h"), f"-I{INCLUDE}")
        # The cache goes by the preprocessed text, so that it notices a changed header.
        whole = self._compile([*command, *self.flags, *prelude, "-E", "-P", "-"], self.text)
        digest = hashlib.sha256(repr((command, platform.machine(), whole)).encode()).hexdigest()
        library = platformdirs.user_cache_path("tileviz", ensure_exists=True) / f"{digest[:32]}.so"
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                draft = Path(folder, library.name)
                self._compile([*command, "-shared", "-fPIC", "-o", str(draft), "-"], whole)
                draft.replace(library)
        return library

    def _compile(self, command: list[str], text: str) -> str:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        if done.returncode:
            first = re.search(r"error: (.*)", done.stderr)
            said = first[1] if first else done.stderr.strip()
            raise self._failure(f"its source does not compile on this machine ({said})")
        return done.stdout

    def _failure(self, cause: str) -> DesignError:
        return refusal(
            f"Kernel '{self.symbol}' has no model: {cause}. Give it one with "
            f'tv.iron.model("{self.symbol}", function), or run without data.',
            "unmodelled",
        )


def _place(array: Array) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes


def _by_value(number: Any, type: ArrayType) -> tuple[str, object]:
    value = np.asarray(number).astype(DTYPES[type.dtype])
    if type.dtype in ("bfloat16", "float16"):
        value = value.view(np.uint16)
    return np.ctypeslib.as_ctypes_type(value.dtype).__name__, value.item()
