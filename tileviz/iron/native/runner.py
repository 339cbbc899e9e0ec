"""Calls a library's functions in the process of `server`, on arrays in shared memory.

Each array lies between two margins, which a kernel can reach, and then two guards, where it
crashes. The margins hold a known byte, so that a write there shows after the call.
"""

import marshal
import mmap
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tileviz.iron.native import server
from tileviz.iron.native.sections import variable_sections

Access = Literal["none", "read", "write"]  # what a guard lets a kernel do

_MARGIN_BYTES = 4096  # at the least
_GUARD_BYTES = 2**19  # more than a core can address, and it takes no memory
_MAX_FRAMES = 128  # each keeps a file open
_INVALID_POINTER = 64


class CrashError(Exception):
    """The process ended during a request. The argument is the last line that it printed."""


class LinkError(Exception):
    """A library does not load or lacks a function. The argument is the loader's reason, if any."""


class MemoryRegion(NamedTuple):
    """The memory of one array, or of several that overlap."""

    misalignment: int
    size: int
    access: Access = "none"  # of its guards


class Signature(NamedTuple):
    """A function, with the sizes and the places of its arguments."""

    library: str
    symbol: str
    regions: tuple[MemoryRegion, ...]
    # For an array, its region and its offset there. For a number, the name of its C type.
    parameters: tuple[tuple[int, int] | str, ...]


class Library(NamedTuple):
    """A library in one process."""

    base: int
    sections: list[server.Range]
    initial: bytes  # its variables, which are those sections end to end
    counts: slice  # among its variables
    modes: slice

    def relocated(self, variables: bytes, former: "Library") -> bytes:
        """Return the variables that the library had in a former process, with valid pointers."""
        span = max(start + size for start, size in self.sections)
        old, old_initial, initial = (
            np.frombuffer(each, np.uint64) for each in (variables, former.initial, self.initial)
        )
        offsets = old - np.uint64(former.base)
        moved = np.where(offsets <= span, offsets + np.uint64(self.base), old)
        return np.where(old == old_initial, initial, moved).tobytes()


class Frame:
    """The memory that both processes share for calls of one Signature, with the variables first."""

    def __init__(
        self, signature: Signature, library: Library, slot: int, ask: Callable[..., Any]
    ) -> None:
        self.library, self.slot = library, slot
        self.margins: list[tuple[slice, slice]] = []  # of each region
        guards: list[tuple[int, int, Access]] = []
        end = _whole_pages(len(library.initial))
        for misalignment, size, access in signature.regions:
            low = end + _GUARD_BYTES
            start = low + _MARGIN_BYTES + misalignment
            high = _whole_pages(start + size + _MARGIN_BYTES)
            self.margins.append((slice(low, start), slice(start + size, high)))
            guards += (end, _GUARD_BYTES, access), (high, _GUARD_BYTES, access)
            end = high + _GUARD_BYTES
        parameters = [
            each if isinstance(each, str) else self.margins[each[0]][0].stop + each[1]
            for each in signature.parameters
        ]
        self.starts = [each for each in parameters if isinstance(each, int)]  # of the arrays
        sections, at = [], 0
        for start, size in library.sections:
            sections.append((library.base + start, at, size))
            at += size
        with tempfile.NamedTemporaryFile(prefix="tileviz-") as file:
            file.truncate(end)
            self.memory = mmap.mmap(file.fileno(), end)
            function = signature.library, signature.symbol
            self._address = ask("prepare", slot, *function, file.name, sections, guards, parameters)
        if self._address is None:
            raise LinkError

    def without_pointers(self, variables: bytes) -> bytes:
        """Return variables whose pointers to this memory are invalid, as other calls reuse it."""
        words = np.frombuffer(variables, np.uint64)
        is_pointer = words - np.uint64(self._address) < len(self.memory)
        return np.where(is_pointer, _INVALID_POINTER, words).tobytes()


class Runner:
    """A process that starts at the first request, and again after a crash.

    Hold `lock` to use it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._libraries: dict[str, Library] = {}
        self._frames: dict[Signature, Frame] = {}

    def frame(self, signature: Signature) -> Frame:
        if frame := self._frames.get(signature):
            return frame
        # The newest gives way, so that a design with more frames still keeps most of them.
        slot = min(len(self._frames), _MAX_FRAMES - 1)
        frame = Frame(signature, self._library(signature.library), slot, self.ask)
        if len(self._frames) == _MAX_FRAMES:
            self._frames.popitem()
        self._frames[signature] = frame
        return frame

    def ask(self, *request: Any, echo: bool = False) -> Any:
        """Return the answer of a method of `Server`. With `echo`, print what a kernel prints."""
        process, message, last = self._process or self._start(), marshal.dumps(request), b""
        assert process.stdin and process.stdout
        try:
            with suppress(OSError):  # it has ended, which the read will find
                os.write(process.stdin.fileno(), len(message).to_bytes(4) + message)
            while line := process.stdout.readline():
                printed, _, answer = line.partition(server.ANSWER)
                if printed and echo:
                    print(printed.decode(errors="replace"), end="")
                if answer.strip():
                    return marshal.loads(bytes.fromhex(answer.decode()))
                last = printed.strip() or last
            raise CrashError(last.decode(errors="replace"))
        except BaseException:  # an interrupt too, as the kernel may never return
            self._stop()
            raise

    def _library(self, path: str) -> Library:
        if path not in self._libraries:
            sections = list(map(_whole_words, variable_sections(Path(path).read_bytes())))
            answer = self.ask("load", path, sections)
            if isinstance(answer, str):
                raise LinkError(answer)
            base, initial, (counts, counts_size, modes, modes_size) = answer
            self._libraries[path] = Library(
                base,
                sections,
                initial,
                _among(sections, counts - base, counts_size),
                _among(sections, modes - base, modes_size),
            )
        return self._libraries[path]

    def _start(self) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-I", "-S", "-u", server.__file__]  # -u unbuffers printf too
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._end = weakref.finalize(self, _end, self._process, os.getpid())
        return self._process

    def _stop(self) -> None:
        self._end()
        self._process, self._libraries, self._frames = None, {}, {}


_RUNNERS: dict[int, Runner] = {}


def shared_runner() -> Runner:
    """Return the Runner of this process. One that is forked from it gets its own."""
    pid = os.getpid()
    return _RUNNERS.get(pid) or _RUNNERS.setdefault(pid, Runner())


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if owner == os.getpid():
        with process:
            process.kill()


def _whole_pages(size: int) -> int:
    return size + -size % mmap.PAGESIZE


def _whole_words(section: server.Range) -> server.Range:
    start, end = section[0], sum(section)
    return start - start % 8, end + -end % 8 - (start - start % 8)


def _among(sections: list[server.Range], offset: int, size: int) -> slice:
    """Return where the bytes at an offset in a library are, once its sections are end to end."""
    start = sum(min(max(offset - at, 0), length) for at, length in sections)
    return slice(start, start + size)
