"""The process in which compiled kernels run, so that a crash there costs the user nothing.

`ask` starts this file as a script, which reads pickled calls from stdin and answers on stdout.
It imports neither NumPy nor tileviz, and so starts at once.
"""

import atexit
import ctypes
import functools
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

_MARGIN = b"\xa5" * 16_384  # on each side of an array, to catch a kernel that writes outside it
_ONE_CALL_AT_A_TIME = threading.Lock()


@functools.cache
def _runner() -> subprocess.Popen[bytes]:
    atexit.register(_stop_runner)
    command = [sys.executable, "-I", "-S", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _stop_runner() -> None:
    runner = _runner()
    _runner.cache_clear()
    atexit.unregister(_stop_runner)
    runner.kill()
    runner.communicate()


def ask(*call: object) -> object:
    """What `_call` gives or raises there, or None if it crashed. The next call starts afresh."""
    with _ONE_CALL_AT_A_TIME:
        runner, answer = _runner(), None
        assert runner.stdin
        assert runner.stdout
        try:
            with suppress(EOFError, BrokenPipeError):
                pickle.dump(call, runner.stdin)
                runner.stdin.flush()
                answer = pickle.load(runner.stdout)
        finally:
            if answer is None:
                _stop_runner()
        return answer


@functools.cache
def _function(library: str, symbol: str) -> Any:
    function = ctypes.CDLL(library)[symbol]
    function.restype = None
    return function


def _call(library: str, symbol: str, arrays: list[bytes], args: list[Any]) -> list[bytes | None]:
    """An argument is a position in `arrays`, or a number after the name of its C type.

    Gives what each array then holds, or None for one whose margins were written.
    """
    memories = [ctypes.create_string_buffer(_MARGIN + array + _MARGIN) for array in arrays]

    def in_c(arg: Any) -> Any:
        if isinstance(arg, int):
            return ctypes.byref(memories[arg], len(_MARGIN))
        type, number = arg
        return getattr(ctypes, type)(number)

    _function(library, symbol)(*map(in_c, args))
    return [_inside(memory.raw[:-1]) for memory in memories]


def _inside(memory: bytes) -> bytes | None:
    is_intact = memory.startswith(_MARGIN) and memory.endswith(_MARGIN)
    return memory[len(_MARGIN) : -len(_MARGIN)] if is_intact else None


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with open(0, "rb") as calls, open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # a kernel may print
        while calls.peek():
            try:
                answer: object = _call(*pickle.load(calls))
            except (AttributeError, OSError) as problem:
                answer = problem
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
