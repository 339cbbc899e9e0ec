"""Whole commands, from the start of Python to its end. Memory is the process's."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tileviz as tv
from tests.benchmarks import subjects
from tests.benchmarks.timing import SIZES, TRIES, scaling_heading, scaling_row


def process(*args, folder=None):
    """The best time of a Python process, and its peak resident memory."""

    def once():
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        child = subprocess.Popen([sys.executable, *args], cwd=folder, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode == ("short=1" in args), args
        return time.perf_counter() - start, usage.ru_maxrss * 1024

    return min(once() for _ in range(TRIES))


def _commands(size):
    def script(function, *settings):
        pairs = (word for each in (f"size={size}", *settings) for word in ("--set", each))
        return [f"{subjects.__file__}:{function}", *pairs]

    yield "`run` a saved `chain`", ["run", f"{size}.json"]
    yield "`check` it", ["check", f"{size}.json"]
    yield "`emit` it as IRON", ["emit", f"{size}.json", "--to", "iron"]
    yield "build and `run` `stream`", ["run", *script("stream")]
    yield "the same, explaining and repairing a hang", ["run", *script("stream", "short=1")]
    yield "the same with `--profile`", ["run", *script("stream"), "--profile"]
    yield "the same with `--trace`", ["run", *script("stream"), "--trace", "trace.json"]
    yield (
        "the same with `--html`, which draws every view",
        ["run", *script("stream"), "--html", "r.html"],
    )
    yield "compile and `run` `dense` on wormhole", ["run", *script("layer")]
    yield "compile and `emit` it as TT-Lang", ["emit", *script("layer"), "--to", "ttlang"]
    yield "compile and `run` `tiles`", ["run", *script("tiles")]
    yield (
        "`sweep` `dense` over two targets",
        ["sweep", *script("layer"), "--vary", "target=wormhole,coproc"],
    )
    yield "`plan` for 3, 400 or 4,000 words", ["plan", "7", *[("3", "400", "4000")[size]] * 2]


def main(only=""):
    scaling_heading("From the command line")
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            tv.save(subjects.chain(size), Path(folder, f"{size}.json"))
        for sized in zip(*map(_commands, SIZES), strict=True):
            if only in (work := sized[0][0]):
                scaling_row(work, [process("-m", "tileviz", *a, folder=folder) for _, a in sized])
