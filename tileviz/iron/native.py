"""Compiles a scalar C++ kernel for this machine, and calls it on NumPy arrays."""

import ctypes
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
from tileviz.layout import DTYPES, Array, ArrayType

INCLUDE = Path(__file__).parent / "include"

# These make this machine's arithmetic that of the chip's scalar unit.
_FLAGS = ("-std=c++20", "-O1", "-fwrapv", "-fsigned-char", "-ffp-contract=off", "-w")
_LANGUAGE = ("-fno-strict-aliasing", "-x", "c++")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VECTOR_CODE = re.compile(r"\baie::|\bnamespace\s+aie\b|\bv\d+(u?int|float|bfloat|acc|bfp)\w*")
_MARGIN = 16_384  # bytes on each side of an argument, to catch a kernel that writes outside it
_MARK = 0xA5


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
        copies: dict[tuple[int, int], _Guarded] = {}
        passed = []
        for position, (arg, type) in enumerate(zip(args, self.parameters, strict=True)):
            if type.shape:
                key = arg.ctypes.data, arg.nbytes
                copies[key] = copies.get(key) or _Guarded(arg, position)
                passed.append(copies[key].pointer)
            else:
                passed.append(_by_value(arg, type))
        self._function(*passed)
        for copy in copies.values():
            copy.write_back(self.symbol)

    @functools.cached_property
    def _function(self) -> Any:
        command = [*compiler(), *_FLAGS, *_LANGUAGE]
        prelude = ("-include", str(INCLUDE / "scalar_core.h"), f"-I{INCLUDE}")
        # The cache goes by the preprocessed text, so that it notices a changed header.
        whole = self._run([*command, *self.flags, *prelude, "-E", "-P", "-"], self.text)
        digest = hashlib.sha256(repr((command, platform.machine(), whole)).encode()).hexdigest()
        library = platformdirs.user_cache_path("tileviz", ensure_exists=True) / f"{digest[:32]}.so"
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                draft = Path(folder, library.name)
                self._run([*command, "-shared", "-fPIC", "-o", str(draft), "-"], whole)
                draft.replace(library)
        try:
            function = ctypes.CDLL(str(library))[self.symbol]
        except AttributeError:
            raise self._failure('its source defines no extern "C" function of that name') from None
        except OSError as problem:
            raise self._failure(f"its source does not link ({problem})") from None
        function.restype = None
        return function

    def _run(self, command: list[str], text: str) -> str:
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


class _Guarded:
    """A copy of an argument between two margins, where a stray write harms nothing."""

    def __init__(self, array: Array, position: int) -> None:
        self._array, self._position = array, position
        self._before = array.tobytes()
        self._margin = bytes([_MARK]) * _MARGIN
        self._memory = ctypes.create_string_buffer(self._margin + self._before + self._margin)
        self.pointer = ctypes.byref(self._memory, _MARGIN)

    def write_back(self, symbol: str) -> None:
        after = self._memory.raw[:-1]
        if not (after.startswith(self._margin) and after.endswith(self._margin)):
            raise refusal(
                f"Kernel '{symbol}' writes outside its argument {self._position + 1}, which has "
                f"{self._array.size:,} elements. Check its counts and its element types.",
                "bounds",
            )
        if (content := after[_MARGIN:-_MARGIN]) != self._before:
            self._array.flat[:] = np.frombuffer(content, self._array.dtype)


def _by_value(number: Any, type: ArrayType) -> Any:
    value = np.asarray(number).astype(DTYPES[type.dtype])
    if type.dtype in ("bfloat16", "float16"):
        value = value.view(np.uint16)
    return np.ctypeslib.as_ctypes_type(value.dtype)(value.item())
