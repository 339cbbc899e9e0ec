"""The C++ compilers of this machine, and how each one links a shared library."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

NO_COMPILER = (
    "there is no compiler for C++20. Get one with `pip install ziglang`, which is what the extra "
    "tileviz[cpp] installs, or name one in the environment variable CXX"
)

# By system. They export every symbol, and bind a kernel's own names before those of the C library.
_LINK_FLAGS = {"win32": ("-Wl,--export-all-symbols",), "darwin": ()}
_ELF_LINK_FLAGS = ("-Wl,-Bsymbolic",)
# zig would first build its own run-time libraries. Python has already loaded the system's.
_ZIG_LINK_FLAGS = {"win32": (), "darwin": ("-nostdlib", "-Wl,-undefined,dynamic_lookup")}
_ZIG_ELF_LINK_FLAGS = ("-nostdlib",)
_ZIG_FLAGS = (
    *("-mcpu=baseline", "-g0", "-fno-sanitize=undefined"),
    "-D_LIBCPP_VERBOSE_ABORT(...)=__builtin_trap()",
)

_PROBE = "#include <bit>\nint f(auto x) { return std::bit_cast<int>(x); }\nint g = f(1.0f);\n"


class CompilerError(Exception):
    """A compiler failed. The argument is what it printed."""


class Compiler(NamedTuple):
    compile: tuple[str, ...]
    link: tuple[str, ...]

    def fault(self) -> str | None:
        """Return why it cannot build any library from C++20, or None if it can."""
        with tempfile.TemporaryDirectory() as folder:
            source, code, library = (Path(folder, name) for name in ("a.cc", "a.o", "a.so"))
            source.write_text(_PROBE)
            try:
                run(*self.compile, "-c", source, "-o", code)
                run(*self.link, code, "-o", library)
            except CompilerError as problem:
                reason = str(problem).split("error: ")[:2][-1].partition("\n")[0].strip()
                return f"{Path(self.compile[0]).name} fails: {reason or 'it gives no reason'}."
        return None


def compiler() -> Compiler | None:
    """Return the first compiler to try, or None if this machine has none."""
    return next(iter(compilers()), None)


def compilers(system: str = sys.platform) -> list[Compiler]:
    """Return the compilers to try in turn: the one that CXX names, or the system's and then zig."""
    if stated := os.environ.get("CXX", "").strip():
        commands = [split_command(stated, system)]
    else:
        commands = [["c++"], ["g++"], ["clang++"], _installed_zig()]
    found = ((shutil.which(words[0]), words[1:]) for words in commands if words)
    return [_described(program, options, system) for program, options in found if program]


def split_command(command: str, system: str) -> list[str]:
    """Return the words of a command. A path may have spaces, and on Windows backslashes."""
    if shutil.which(command):
        return [command]
    return shlex.split(command.replace("\\", "\\\\") if system == "win32" else command)


def _installed_zig() -> list[str]:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        return []
    return [str(Path(package.origin).with_name("zig.exe" if os.name == "nt" else "zig")), "c++"]


def _described(program: str, options: list[str], system: str) -> Compiler:
    compile = [program, *options, "-std=c++20", "-fPIC"]
    link = [program, *options, "-shared", *_LINK_FLAGS.get(system, _ELF_LINK_FLAGS)]
    if Path(program).stem == "zig" and options:
        compile += _ZIG_FLAGS
        link[1] = "cc"  # which leaves out libc++
        link += _ZIG_LINK_FLAGS.get(system, _ZIG_ELF_LINK_FLAGS)
    elif system == "win32":
        link.append("-static")  # as Python would not find MinGW's own libraries
    return Compiler(tuple(compile), tuple(link))


def run(*command: str | Path) -> bytes:
    """Return what a compiler writes to stdout."""
    in_english = os.environ | {"LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=in_english
        )
    except OSError as problem:
        raise CompilerError(str(problem)) from problem
    if done.returncode:
        raise CompilerError(done.stderr.decode(errors="replace"))
    return done.stdout
