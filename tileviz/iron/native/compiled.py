"""A kernel that runs its own C++, and the checks that keep it inside its arguments."""

import functools
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tileviz.findings import Code, DesignError, refusal
from tileviz.iron.native.build import NoCompilerError, Sources, library_of
from tileviz.iron.native.compilers import NO_COMPILER, CompilerError
from tileviz.iron.native.diagnostics import explained
from tileviz.iron.native.runner import (
    Access,
    CrashError,
    Frame,
    LinkError,
    MemoryRegion,
    Signature,
    shared_runner,
)
from tileviz.kernels.compiled import CompiledModel, CoreFunctions
from tileviz.layout import DTYPES, Array, ArrayType

_ALIGNMENT = 64  # of a whole object on the chip
# The bytes that fill the margins. As numbers of any type they are small, large and negative.
_SMALL, _LARGE, _NEGATIVE = 0x01, 0x5B, 0xDB
_MAX_CHECKED = 256  # sets of numbers, for each call in a core's program
_SIZE_CLASSES = 32  # of tileviz/counts.h
# Elsewhere each integer takes 64 bits of the stack, which then suit a `size_t` parameter too.
_PACKS_ARGUMENTS = (sys.platform, platform.machine()) == ("darwin", "arm64")


@dataclass(frozen=True)
class Compiled(CompiledModel):
    """A model that compiles its source when it is first called."""

    symbol: str
    text: str
    flags: tuple[str, ...]
    parameters: tuple[ArrayType, ...]
    file: Path | None = None  # that `text` was read from
    others: tuple[Path, ...] = ()  # further sources of its object file
    object_file: str = ""
    is_counting: bool = False  # as in Sources

    def __call__(self, *args: Any) -> None:
        self.on_core({}).call(*args)

    def on_core(self, statics: dict[object, Any]) -> CoreFunctions:
        caller = _Caller(self, statics)
        return CoreFunctions(caller.call, caller.trial)

    def counts(self, *args: Any) -> NDArray[np.uint64]:
        """Return `tileviz::counts` after one call on a new core. The arrays stay as they are."""
        caller = _Caller(self, {})
        result = caller.checked_run(caller.prepared(args))
        counts = np.frombuffer(result.variables[result.frame.library.counts], np.uint64)
        return counts.reshape(-1, _SIZE_CLASSES)

    def library(self) -> str:
        """Return the path of the kernel's shared library, or raise why there is none."""
        if isinstance(self._built, str):
            return self._built
        raise self.failure(*self._built)

    @functools.cached_property
    def _built(self) -> str | tuple[Code, str]:
        try:
            return str(
                library_of(Sources(self.text, self.flags, self.file, self.others, self.is_counting))
            )
        except NoCompilerError as problem:
            return "unmodelled", " ".join([f"cannot run, as {NO_COMPILER}.", *problem.args])
        except CompilerError as problem:
            return explained(str(problem))

    def failure(self, code: Code, text: str) -> DesignError:
        return refusal(
            f"Kernel '{self.symbol}' {text} You can also give it a model with "
            f'tv.iron.model("{self.symbol}", function), or run without data.',
            code,
        )


class _Call(NamedTuple):
    signature: Signature
    arrays: list[bytes]
    numbers: tuple[float, ...]


class _Result(NamedTuple):
    arrays: list[bytes]
    frame: Frame
    variables: bytes
    overrun: int | None  # a region whose margin was written


class _Caller:
    """Calls a kernel on one core. `statics` holds its modes, and its libraries' variables."""

    def __init__(self, kernel: Compiled, statics: dict[object, Any]) -> None:
        self._kernel, self._statics = kernel, statics
        self._arrays_at = [at for at, type in enumerate(kernel.parameters) if type.shape]
        self._by_value = {
            at: DTYPES[type.dtype] for at, type in enumerate(kernel.parameters) if not type.shape
        }
        self._signatures: dict[object, Signature] = {}
        self._calls, self._checked = 0, set[object]()
        self._keeps_pointers = False  # to its arguments, in static variables

    def call(self, *args: Any) -> None:
        call = self.prepared(args)
        result = self.checked_run(call, echo=True)
        library, variables = result.frame.library, result.variables
        if self._is_due_for_check(call):
            self._require_own_data(call, result)
            self._keeps_pointers |= result.frame.without_pointers(variables) != variables
        if self._keeps_pointers:
            variables = result.frame.without_pointers(variables)
        self._statics[self._key(call)] = library, variables
        self._statics["modes"] = variables[library.modes]
        self._store(args, call, result)

    def trial(self, args: Sequence[Any], copies: Sequence[Any], high: bool) -> None:
        call = self.prepared(args, copies)
        self._store(copies, call, self._run(call, _LARGE if high else _NEGATIVE))

    def prepared(self, args: Sequence[Any], values: Sequence[Any] | None = None) -> _Call:
        """Return a call on `values`, which are aligned and overlap as `args` do."""
        values = values or args
        places = _places([args[at] for at in self._arrays_at])
        if places not in self._signatures:
            self._signatures[places] = self._signature(places)
        arrays = [values[at].tobytes() for at in self._arrays_at]
        numbers = tuple(_number(values[at], dtype) for at, dtype in self._by_value.items())
        return _Call(self._signatures[places], arrays, numbers)

    def checked_run(self, call: _Call, *, echo: bool = False) -> _Result:
        try:
            result = self._run(call, _SMALL, echo=echo)
        except LinkError as problem:
            raise self._kernel.failure("unmodelled", _link_failure(problem)) from None
        except CrashError as problem:
            raise self._crash(call, str(problem)) from None
        if result.overrun is not None:
            raise self._outside("writes", call, result.overrun)
        return result

    def _signature(self, places: "_Places") -> Signature:
        regions, positions = _regions(places)
        parameters: dict[int, tuple[int, int] | str] = {
            **dict(zip(self._arrays_at, positions, strict=True)),
            **{at: _c_type(dtype) for at, dtype in self._by_value.items()},
        }
        in_order = tuple(parameters[at] for at in sorted(parameters))
        return Signature(self._kernel.library(), self._kernel.symbol, regions, in_order)

    def _key(self, call: _Call) -> object:
        return call.signature.library, self._kernel.object_file

    def _run(
        self, call: _Call, fill: int, only: int | None = None, *, echo: bool = False
    ) -> _Result:
        """Run a call, and keep nothing of it. `fill` is for all margins, or those of one region."""
        runner = shared_runner()
        with runner.lock:
            frame = runner.frame(call.signature)
            library, memory = frame.library, frame.memory
            former, variables = self._statics.get(self._key(call), (library, library.initial))
            if former is not library:
                variables = library.relocated(variables, former)
            memory[: len(variables)] = variables
            memory[library.modes] = self._statics.get("modes") or library.initial[library.modes]
            # Each region has its own byte, or a copy from one margin to another would not show.
            margins = [
                (region, part, _filled((fill if only in (None, region) else _SMALL) + region, part))
                for region, parts in enumerate(frame.margins)
                for part in parts
            ]
            for _, part, content in margins:
                memory[part] = content
            parts = [
                slice(at, at + len(a)) for at, a in zip(frame.starts, call.arrays, strict=True)
            ]
            for part, content in zip(parts, call.arrays, strict=True):
                memory[part] = content
            runner.ask("call", frame.slot, call.numbers, echo=echo)
            overrun = next((at for at, part, content in margins if memory[part] != content), None)
            arrays = [memory[part] for part in parts]
            return _Result(arrays, frame, memory[: len(variables)], overrun)

    def _store(self, args: Sequence[Any], call: _Call, result: _Result) -> None:
        for at, old, new in zip(self._arrays_at, call.arrays, result.arrays, strict=True):
            if new != old:
                args[at][...] = np.ndarray(args[at].shape, args[at].dtype, new)

    def _is_due_for_check(self, call: _Call) -> bool:
        """Return whether a call has new numbers or places, or its count is a power of two."""
        self._calls += 1
        if (
            len(self._checked) < _MAX_CHECKED
            and (call.signature, call.numbers) not in self._checked
        ):
            self._checked.add((call.signature, call.numbers))
            return True
        return self._calls.bit_count() == 1

    def _require_own_data(self, call: _Call, result: _Result) -> None:
        """Refuse a call whose results depend on the margins. Other reads of them are harmless."""

        def differs(fill: int, only: int | None = None) -> bool:
            try:
                other = self._run(call, fill, only)
            except CrashError:
                return True
            if other.overrun is not None and only is None:
                raise self._outside("writes", call, other.overrun)
            return other.arrays != result.arrays

        for fill in (_LARGE, _NEGATIVE):
            if differs(fill) and not differs(_SMALL):
                regions = range(len(call.signature.regions))
                raise self._outside(
                    "reads", call, next((r for r in regions if differs(fill, r)), 0)
                )

    def _crash(self, call: _Call, printed: str) -> DesignError:
        """Repeat a call with one region guarded at a time, to find which it leaves, and how."""

        def crashes(region: int | None, access: Access) -> bool:
            regions = tuple(
                each._replace(access=access if at == region else "write")
                for at, each in enumerate(call.signature.regions)
            )
            try:
                self._run(call._replace(signature=call.signature._replace(regions=regions)), _SMALL)
            except CrashError:
                return True
            return False

        if not crashes(None, "write"):
            trials: dict[str, Access] = {"writes": "read", "reads": "none"}
            for verb, access in trials.items():
                for region in range(len(call.signature.regions)):
                    if crashes(region, access):
                        return self._outside(verb, call, region)
        after = f' after it printed "{printed}"' if printed else ""
        return refusal(
            f"Kernel '{self._kernel.symbol}' crashed{after}. Look for an index outside its array, "
            "an integer division by zero, or a pointer that is kept in an int or between calls.",
            "bounds",
        )

    def _outside(self, verb: str, call: _Call, region: int) -> DesignError:
        at = next(at for at in self._arrays_at if call.signature.parameters[at][0] == region)
        type = self._kernel.parameters[at]
        return refusal(
            f"Kernel '{self._kernel.symbol}' {verb} outside its argument {at + 1}, which has "
            f"{type.size:,} elements of {type.dtype}. Check its counts and indices, and the "
            "element type that it is compiled for.",
            "bounds",
        )


def _link_failure(problem: LinkError) -> str:
    if not problem.args:
        return 'is not in its source, which defines no extern "C" function of that name.'
    return f"does not link ({problem}). Add the source that defines that to its object file."


# For each array: the first array of the same object, its offset in that object, and its size.
_Places = tuple[tuple[int, int, int], ...]


def _places(arrays: list[Array]) -> _Places:
    places, firsts = [], dict[int, int]()
    for at, array in enumerate(arrays):
        whole = array.base if isinstance(array.base, np.ndarray) else array
        offset = 0 if whole.nbytes == array.nbytes else array.ctypes.data - whole.ctypes.data
        places.append((firsts.setdefault(id(whole), at), offset, array.nbytes))
    return tuple(places)


def _regions(places: _Places) -> tuple[tuple[MemoryRegion, ...], list[tuple[int, int]]]:
    """Return the regions that hold some arrays, and each array's region and its offset there."""
    spans: list[tuple[int, int, int]] = []  # each an object, a start and an end
    positions = {}
    for place in sorted(places):
        whole, start, end = place[0], place[1], place[1] + place[2]
        if spans and spans[-1][0] == whole and start < spans[-1][2]:
            _, start, former_end = spans.pop()
            end = max(end, former_end)
        spans.append((whole, start, end))
        positions[place] = len(spans) - 1, place[1] - start
    regions = tuple(MemoryRegion(start % _ALIGNMENT, end - start) for _, start, end in spans)
    return regions, [positions[place] for place in places]


def _filled(byte: int, part: slice) -> bytes:
    return bytes([byte % 256]) * int(part.stop - part.start)


def _number(number: Any, dtype: np.dtype[Any]) -> Any:
    value = np.asarray(number).astype(dtype)
    return (value.view(np.uint16) if _is_narrow_float(dtype) else value).item()


def _c_type(dtype: np.dtype[Any]) -> str:
    dtype = np.dtype(np.uint16) if _is_narrow_float(dtype) else dtype
    if dtype.kind in "iu" and not _PACKS_ARGUMENTS:
        return "c_int64"
    return str(np.ctypeslib.as_ctypes_type(dtype).__name__)


def _is_narrow_float(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"
