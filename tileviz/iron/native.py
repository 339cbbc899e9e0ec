"""Compiles a C++ kernel for this machine, and calls it on NumPy arrays."""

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
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from tileviz.findings import DesignError, refusal
from tileviz.iron.native_runner import Access, NativeCall, Runner
from tileviz.kernels.compiled import CompiledModel, CoreFunctions
from tileviz.layout import DTYPES, Array, ArrayType

INCLUDE = Path(__file__).parent / "include"

# These make this machine's arithmetic that of the chip's scalar unit.
_FLAGS = ("-std=c++20", "-O1", "-fwrapv", "-fsigned-char", "-ffp-contract=off", "-w")
_LANGUAGE = ("-fno-strict-aliasing", "-fPIC", "-x", "c++")
_PRELUDE = ("-include", str(INCLUDE / "scalar_core.h"), f"-I{INCLUDE}")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CHIP_MACROS = {
    "aie2": "__AIE2__ __AIE_ARCH__=20 __AIEARCH__=20",
    "aie2p": "__AIE2P__ __AIE_ARCH__=21 __AIEARCH__=21 __AIE_HAS_BFP16__ __AIE_HAS_ACC2048__",
}
# The assembler's directives that make room for a variable that can change.
_WRITABLE_DATA = re.compile(
    r"^\s*\.(section\s+(\.|__DATA,__))?(t?bss|t?data(?!\.rel\.ro)|l?comm|zerofill)\b", re.MULTILINE
)

_SHARED_RUNNER = Runner()  # for all code that has no static variable


def compiler() -> list[str]:
    """Return the command that compiles C++, or nothing if this machine has none."""
    command = shlex.split(os.environ.get("CXX", "c++"))
    return command if command and shutil.which(command[0]) else []


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def chip_flags(arch: str) -> list[str]:
    """Return the macros that the chip's compiler defines for "aie2" or "aie2p"."""
    common = "__aie__ __AIENGINE__ __AIECC__ __PEANO__ NDEBUG"
    return [f"-D{macro}" for macro in f"{common} {_CHIP_MACROS[arch]}".split()]


class _Library(NamedTuple):
    path: Path
    has_statics: bool


@dataclass(frozen=True)
class Compiled(CompiledModel):
    """A model that compiles its source when it is first called."""

    symbol: str
    text: str
    flags: tuple[str, ...]
    parameters: tuple[ArrayType, ...]

    def __call__(self, *args: Any) -> None:
        self._call({}, False, *args)

    def on_core(self, statics: dict[object, Any]) -> CoreFunctions:
        call, trial = (functools.partial(self._call, statics, flag) for flag in (False, True))
        return CoreFunctions(call, trial)

    def _call(self, statics: dict[object, Any], is_trial: bool, *args: Any) -> None:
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
        before, (path, has_statics) = [array.tobytes() for array in arrays], self._library
        guards: list[Access] = ["none"] * len(arrays)
        call = NativeCall(str(path), self.symbol, before, passed, guards, is_trial and has_statics)
        match self._runner(statics).ask(call):
            case list(results):
                for array, old, new in zip(arrays, before, results, strict=True):
                    if new != old:
                        array.flat[:] = np.frombuffer(new, array.dtype)
            case AttributeError():
                raise self._failure('its source defines no extern "C" function of that name')
            case OSError() as problem:
                raise self._failure(f"its source does not link ({problem})")
            case _:
                cause = "crashed." if is_trial else _cause_of_crash(call, arrays)
                raise refusal(f"Kernel '{self.symbol}' {cause}", "bounds")

    def _runner(self, statics: dict[object, Any]) -> Runner:
        """Return the processes for a call. Those of a core's own hold its static variables."""
        if not self._library.has_statics:
            return _SHARED_RUNNER
        if not hasattr(os, "fork"):
            raise self._failure("its source has static variables, which need Linux or macOS")
        if self._library not in statics:
            statics[self._library] = Runner()
        runner: Runner = statics[self._library]
        return runner

    @functools.cached_property
    def _library(self) -> _Library:
        # The cache goes by the preprocessed text, so that it notices a changed header.
        whole = self._output(_compile([*self.flags, *_PRELUDE, "-E", "-P"], self.text))
        flags = [flag for flag in self.flags if flag.startswith("-f")]
        key = repr((compiler(), _FLAGS, _LANGUAGE, flags, platform.machine(), whole))
        cache = platformdirs.user_cache_path("tileviz", ensure_exists=True)
        library = cache / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
        assembly = library.with_suffix(".s")
        if not (library.exists() and assembly.exists()):
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                code, linked = Path(folder, assembly.name), Path(folder, library.name)
                self._output(_compile([*flags, "-S", "-o", str(code)], whole))
                self._output(_run([*compiler(), "-shared", "-o", str(linked), str(code)]))
                code.replace(assembly)
                linked.replace(library)
        return _Library(library, bool(_WRITABLE_DATA.search(assembly.read_text("latin-1"))))

    def _output(self, done: subprocess.CompletedProcess[str]) -> str:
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


def _compile(flags: list[str], text: str) -> subprocess.CompletedProcess[str]:
    return _run([*compiler(), *_FLAGS, *_LANGUAGE, *flags, "-"], text)


def _run(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8")


def _cause_of_crash(call: NativeCall, arrays: list[Array]) -> str:
    """Repeat a call with one array guarded at a time, to find which it overruns, and how."""
    runner = Runner(quiet=True)

    def crashes(position: int | None, access: Access) -> bool:
        guards: list[Access] = [access if at == position else "write" for at in range(len(arrays))]
        return runner.ask(call._replace(guards=guards)) is None

    trials: dict[str, Access] = (
        {} if crashes(None, "write") else {"writes": "read", "reads": "none"}
    )
    for verb, access in trials.items():
        for at, array in enumerate(arrays):
            if crashes(at, access):
                return (
                    f"{verb} outside its argument {call.args.index(at) + 1}, which has "
                    f"{array.size:,} elements of {array.dtype}. Check its counts and indices, and "
                    "the element type that it is compiled for."
                )
    return "crashed. Look for an index outside its array, or an integer division by zero."


def _place(array: Array) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes


def _by_value(number: Any, type: ArrayType) -> tuple[str, object]:
    value = np.asarray(number).astype(DTYPES[type.dtype])
    if type.dtype in ("bfloat16", "float16"):
        value = value.view(np.uint16)
    return np.ctypeslib.as_ctypes_type(value.dtype).__name__, value.item()
