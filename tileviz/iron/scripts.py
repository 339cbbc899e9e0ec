"""Runs a script as `python` would, and takes the Design out of a script or a jit function."""

import io
import os
import runpy
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from tileviz.api import Watch
from tileviz.design import Design
from tileviz.design.announce import listening
from tileviz.findings import plural, refusal
from tileviz.iron.modules import installed


def run_script(path: str | os.PathLike[str], arguments: Sequence[str] = ()) -> None:
    """Afterwards it forgets the script's neighbours, whose names another script may also use."""
    folder = Path(path).resolve().parent
    argv, search, known = sys.argv, sys.path, set(sys.modules)
    sys.argv, sys.path = [os.fspath(path), *arguments], [str(folder), *search]
    try:
        runpy.run_path(os.fspath(path), run_name="__main__")
    finally:
        sys.argv, sys.path = argv, search
        for name in set(sys.modules) - known:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file.is_relative_to(top) or file == top.with_suffix(".py"):
                del sys.modules[name]


class _Found(BaseException):
    """Ends a script that has built the design that was wanted."""


def load(
    source: Any, /, *args: Any, device: str | None = None, index: int = 0, **constants: Any
) -> Design:
    """The Design of a script, a jit function or a resolved Program. Nothing is simulated.

    A script takes its command-line arguments, and runs until it has built design number `index`.
    A jit function takes its compile-time values by keyword.
    """
    if isinstance(source, str | os.PathLike):
        if constants:
            raise refusal('A script takes command-line arguments, as in load(path, "-n", 64).')
        return _from_script(source, [str(arg) for arg in args], device, index)
    if hasattr(source, "generate_mlir"):
        with installed(device) if device else nullcontext():
            source = source.generate_mlir(*args, **constants)
    if not isinstance(design := getattr(source, "design", None), Design):
        raise refusal(
            "This needs the path of a script, an @iron.jit function or what resolve_program() "
            f"returns, not a {type(source).__name__}."
        )
    return design


def _from_script(
    path: str | os.PathLike[str], arguments: list[str], device: str | None, index: int
) -> Design:
    if not Path(path).is_file():
        raise refusal(f"There is no script {os.fspath(path)!r}.")
    designs: list[Design] = []

    def hear(design: Design) -> None:
        designs.append(design)
        if len(designs) > index:
            raise _Found

    ending = ""
    with installed(device), Watch(data=False).applied(), listening(hear):
        try:
            with redirect_stdout(io.StringIO()):
                run_script(path, arguments)
        except _Found:
            return designs[-1]
        except SystemExit as end:
            ending = f" It exited with: {end.code}." if end.code else ""
    built = plural(len(designs), "design")
    raise refusal(f"{Path(path).name} built {built}, so it has no number {index}.{ending}")
