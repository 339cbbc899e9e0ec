"""Runs a script as `python` would, and takes the Design out of a script or a jit function."""

import io
import os
import re
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from tileviz.atomic import expanded
from tileviz.design import Design, files
from tileviz.design.announce import listening
from tileviz.explore.sweep_points import NotTaken
from tileviz.findings import DesignError, error, here, plural, refusal
from tileviz.iron.host.jit import CallableDesign
from tileviz.iron.host.loading import built_files
from tileviz.iron.language.devices import attach, bench
from tileviz.iron.modules import installed, is_installed
from tileviz.iron.overrides import Overrides
from tileviz.machine import Chip
from tileviz.machine.parameters import parse_name
from tileviz.scripting import as_script, execute, script_context
from tileviz.targets import is_parameter

_ONE_SCRIPT = threading.RLock()  # its arguments, modules and output are the whole process's


class _Found(BaseException):
    """Ends a script that has built the design that was wanted."""


def load(
    source: Any, /, *args: Any, device: str | Chip | None = None, index: int = 0, **constants: Any
) -> Design:
    """Return the Design of a script, a jit function or a resolved Program. Nothing is simulated.

    Args:
        source: The path of a script, an `@iron.jit` function, or what `resolve_program` returns.
        *args: A script's command-line arguments, or a jit function's tensors.
        device: The NPU that seems to be attached.
        index: Which of a script's designs to take, from 0. The script runs until it is built.
        **constants: A jit function's CompileTime values.

    Example:
        >>> with tv.iron.installed():
        ...     from aie.iron import algorithms
        ...     vector = np.ndarray[(64,), np.dtype[np.int32]]
        ...     module = algorithms.transform(lambda x: x + 1, vector)
        >>> len(tv.iron.load(module).workers)
        1
    """
    if isinstance(source, str | os.PathLike):
        if constants:
            raise refusal('A script takes command-line arguments, as in load(path, "-n", 64).')
        return _from_script(_script_path(source), [str(arg) for arg in args], device, index)
    if index != 0:
        raise refusal(
            "index= chooses among the designs of a script, and this has only one. Leave it out. "
            "To set a CompileTime parameter of that name, pass function.specialize(index=...)."
        )
    if isinstance(source, CallableDesign):
        with installed(device) if device else nullcontext():
            source = source.generate_mlir(*args, **constants)
    if not isinstance(design := getattr(source, "design", None), Design):
        raise refusal(
            "This needs the path of a script, an @iron.jit function or what resolve_program() "
            f"returns, not a {type(source).__name__}."
        )
    return design


@contextmanager
def loaded(design: Design, xclbin: str = "*") -> Iterator[None]:
    """Give a design to host code that loads an xclbin through `aie.utils` or `pyxrt`, for a block.

    No xclbin or instruction file need exist. Nest the blocks for a host that loads several.

    Args:
        design: What the xclbin would have been compiled from, as `tv.iron.load` returns it.
        xclbin: The file that it stands for, with `*` for any text. By default it stands for all.

    Example:
        >>> with tv.iron.loaded(tv.examples.split_join()):
        ...     from aie import iron, utils
        ...     a, c = iron.arange(48, dtype=np.int32), iron.zeros(48, dtype=np.int32)
        ...     _ = utils.NPUKernel("final.xclbin", "insts.bin")(a, c)
        >>> c[:3].tolist()
        [1, 2, 3]
    """
    if not isinstance(design, Design):
        raise refusal(f"This needs a Design, not a {type(design).__name__}. See tv.iron.load.")
    with nullcontext() if is_installed() else installed(), built_files():
        before = vars(bench).copy()
        try:
            if not script_context().target:
                attach(parse_name(design.target)[0].partition("_")[0])
            bench.xclbins = (*bench.xclbins, (xclbin, design))
            yield
        finally:
            vars(bench).update(before)


@contextmanager
def loaded_from(options: Sequence[str]) -> Iterator[None]:
    """Do as `loaded` for each `--design` option, which reads `[XCLBIN=]FILE [ARGS]`."""
    with ExitStack() as stack:
        for option in options:
            named = re.fullmatch(r"(\S+?\.(?:xclbin|elf))=(.*)", option, re.DOTALL)
            xclbin, command = named.groups() if named else ("*", option)
            if xclbin in dict(bench.xclbins):
                raise refusal('Say which file each design is for: --design "a.xclbin=a.py".')
            stack.enter_context(loaded(_design_of(command), xclbin))
        yield


def _design_of(command: str) -> Design:
    """Return the design of a file's path, or of a script's path with its arguments."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # as in Windows' paths
    try:
        path, *args = [command] if os.path.isfile(command) else list(words)
    except ValueError:
        raise refusal(
            f'Write --design as "FILE ARGS", with paired quotes, not {command!r}.'
        ) from None
    if path.lower().endswith(".py"):
        return load(path, *args)
    if args:
        raise refusal(f"{path} is not a script, so it takes no arguments.")
    return files.load(path)


class Script:
    """A script as a function that returns a Design, for a sweep.

    A keyword of the call names an argparse argument, or else a CompileTime parameter. For a script
    that reads its arguments another way, write `{name}` among them.

    Args:
        path: The script's file.
        *args: Its command-line arguments.
        index: Which of its designs to take, from 0.

    Example:
        >>> design = tv.iron.Script("gemm.py", "-M", 512)(m=32)  # doctest: +SKIP
    """

    def __init__(self, path: str | os.PathLike[str], /, *args: Any, index: int = 0) -> None:
        self.path, self.args, self.index = _script_path(path).resolve(), list(map(str, args)), index
        self.name = self.path.name

    def __call__(self, /, **settings: Any) -> Design:
        args, rest = self.args, {}
        for name, value in settings.items():
            if any(f"{{{name}}}" in arg for arg in self.args):
                args = [arg.replace(f"{{{name}}}", str(value)) for arg in args]
            else:
                rest[name] = value
        overrides = Overrides(rest)
        with _ONE_SCRIPT, overrides.applied():
            try:
                design = _from_script(_script_path(self.path), args, None, self.index)
            except DesignError as refused:
                # It may fit once the chip is changed.
                if changes := list(filter(is_parameter, overrides.unused)):
                    raise NotTaken(*refused.findings, names=changes) from refused
                raise
        if unknown := overrides.unused:
            name = min(unknown, key=lambda name: (is_parameter(name), name))
            known = f" It has {', '.join(overrides.offered)}." if overrides.offered else ""
            message = (
                f"{self.name} has no argument or CompileTime parameter '{name}'.{known} "
                f"To put a value on its command line, write {{{name}}} there."
            )
            raise NotTaken(error("structure", message, at=here()), names=unknown)
        return design

    def __repr__(self) -> str:
        return f"<Script {' '.join([self.name, *self.args])}>"


def _script_path(path: str | os.PathLike[str]) -> Path:
    if not (file := expanded(path)).is_file():
        raise refusal(f"There is no script {os.fspath(path)!r}.")
    return file


def _from_script(
    path: str | os.PathLike[str], arguments: list[str], device: str | Chip | None, index: int
) -> Design:
    if not isinstance(index, Integral) or index < 0:
        raise refusal(f"index is {index!r}. Count the script's designs from 0.")
    designs: list[Design] = []

    def hear(design: Design) -> None:
        designs.append(design)
        if len(designs) > index:
            raise _Found

    ending = ""
    context = replace(script_context().for_trial(), data=False)
    with installed(device), context.applied(), listening(hear):
        try:
            with redirect_stdout(io.StringIO()), as_script(path, arguments):
                execute(path)
        except _Found:
            return designs[-1]
        except SystemExit as end:
            ending = f" It exited with: {end.code}." if end.code else ""
    built = plural(len(designs), "design")
    raise refusal(f"{Path(path).name} built {built}, so it has no number {index}.{ending}")
