"""The process in which compiled kernels run, so that a crash there costs the user nothing.

A `Runner` starts this file as a script. It imports neither NumPy nor tileviz, and so starts at
once. Requests come on stdin. Answers go to stdout after `ANSWER`, among what the kernels print.

It keeps no state: each call takes its static variables from shared memory, and leaves them there.
"""

import ctypes
import marshal
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

ANSWER = b"\0\1"
_HEARTBEAT_SECONDS = 0.2

Range = tuple[int, int]  # a start and a size, in bytes


class Server:
    def __init__(self) -> None:
        self.libraries: dict[str, ctypes.CDLL] = {}
        self.calls: dict[int, Callable[[list[float]], None]] = {}
        self.is_busy = False

    def load(self, path: str, sections: list[Range]) -> tuple[int, bytes, list[int]] | str:
        """Return a library's address, its variables and `tileviz_variables`, or else the error."""
        try:
            library = self.libraries[path] = ctypes.CDLL(path)
        except OSError as problem:
            return str(problem).removeprefix(f"{path}: ")
        base, found = _base_of(library, library.tileviz_variables), (ctypes.c_uint64 * 4)()
        library.tileviz_variables(found)
        variables = b"".join(ctypes.string_at(base + start, size) for start, size in sections)
        return base, variables, list(found)

    def prepare(
        self,
        slot: int,
        path: str,
        symbol: str,
        file: str,
        variables: list[tuple[int, int, int]],
        guards: list[tuple[int, int, str]],
        parameters: list[int | str],
    ) -> int | None:
        """Make a function ready to call. Return the memory's address, or None if it is missing.

        Args:
            slot: The number by which to call it, in place of any other function.
            path: The library.
            symbol: The function.
            file: The shared memory. The offsets below count from its start.
            variables: The address of each section of variables, its offset and its size.
            guards: The offset and the size of each guard, and the access that it allows.
            parameters: The offset of each array, and the name of each number's C type.
        """
        library = self.libraries[path]
        try:
            function = library[symbol]
        except AttributeError:
            return None
        if _base_of(library, function) != _base_of(library, library.tileviz_variables):
            return None  # it is one of the C library's
        function.restype = None
        with open(os.open(file, os.O_RDWR | getattr(os, "O_TEMPORARY", 0)), "r+b") as opened:
            mapped = mmap.mmap(opened.fileno(), 0)
        memory = ctypes.c_char.from_buffer(mapped)
        start = ctypes.addressof(memory)
        for offset, size, access in guards:
            _protect(start + offset, size, access)
        args = [
            ctypes.c_void_p(start + each) if isinstance(each, int) else getattr(ctypes, each)()
            for each in parameters
        ]
        by_value = [arg for arg in args if not isinstance(arg, ctypes.c_void_p)]
        copies = [(address, ctypes.byref(memory, at), size) for address, at, size in variables]
        whole = ctypes.byref(memory), ctypes.c_size_t(len(mapped))

        def call(numbers: list[float]) -> None:
            for arg, number in zip(by_value, numbers, strict=True):
                arg.value = number
            for own, shared, size in copies:
                ctypes.memmove(own, shared, size)
            library.tileviz_set_arguments(*whole)
            function(*args)
            library.tileviz_set_arguments(None, ctypes.c_size_t())  # so no variable points there
            for own, shared, size in copies:
                ctypes.memmove(shared, own, size)

        self.calls[slot] = call
        return start

    def call(self, slot: int, numbers: list[float]) -> None:
        self.calls[slot](numbers)

    def serve(self) -> None:
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        requests = sys.stdin.buffer
        while length := int.from_bytes(requests.read(4)):
            method, *args = marshal.loads(requests.read(length))
            self.is_busy = True
            answer = getattr(self, method)(*args)
            self.is_busy = False
            os.write(1, b"%s%s\n" % (ANSWER, marshal.dumps(answer).hex().encode()))

    def _send_heartbeats(self) -> None:
        """Send empty answers during a long call, and end the process if nobody reads them.

        On Windows, Python notices an interrupt only when its read of a pipe returns.
        """
        with suppress(OSError):
            while True:
                time.sleep(_HEARTBEAT_SECONDS)
                if self.is_busy:
                    os.write(1, ANSWER + b"\n")
        os._exit(1)


def _base_of(library: ctypes.CDLL, function: object) -> int:
    """Return the address of the library that holds a function."""
    if sys.platform == "win32":
        return library._handle
    info = (ctypes.c_size_t * 4)()
    ctypes.CDLL(None).dladdr(function, info)
    return int(info[1])


def _protect(address: int, size: int, access: str) -> None:
    region = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        mode = {"none": 1, "read": 2, "write": 4}[access]
        done = ctypes.windll.kernel32.VirtualProtect(*region, mode, ctypes.byref(ctypes.c_ulong()))
    else:
        modes = {"none": 0, "read": mmap.PROT_READ, "write": mmap.PROT_READ | mmap.PROT_WRITE}
        done = ctypes.CDLL(None).mprotect(*region, modes[access]) == 0
    if not done:
        raise MemoryError("the memory around an array cannot be protected")


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the Runner ends an interrupted call
    # A crash here is an answer, and needs no dialog and no core dump.
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(3)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # as which Windows reports a crash
        Server().serve()
    os._exit(0)


if __name__ == "__main__":
    _main()
