"""Finds Python in a traced block that would not mean on the chip what it seems to say.

A traced block runs once, whatever its trips or its condition. So it must not change a Python
variable for later, nor leave early.
"""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from types import FrameType
from typing import Any


def rebound(before: dict[str, Any], frame: FrameType) -> set[str]:
    after = frame.f_locals
    return {name for name, value in before.items() if after.get(name) is not value}


def read_before_written(frame: FrameType, start: int, names: set[str]) -> str | None:
    """The first of `names` whose value the code after offset `start` goes on to use."""
    for instruction in dis.get_instructions(frame.f_code) if names else ():
        if instruction.offset > start and instruction.opcode in dis.haslocal + dis.hasfree:
            # Newer Pythons fuse two accesses into one instruction, such as STORE_FAST_LOAD_FAST.
            actions = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
            used = instruction.argval
            for action, name in zip(actions, used if len(actions) > 1 else [used], strict=False):
                if action == "LOAD" and name in names:
                    return str(name)
                names = names - {name}
    return None


def early_exit(frame: FrameType) -> str | None:
    """The keyword by which the `with` block on the frame's line is left early, if it is."""
    return _early_exits("".join(linecache.getlines(frame.f_code.co_filename))).get(frame.f_lineno)


@functools.lru_cache(maxsize=16)
def _early_exits(source: str) -> dict[int, str]:
    try:
        blocks = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With)]
    except SyntaxError:  # the file has changed since it was run
        return {}
    return {block.lineno: keyword for block in blocks for keyword in _exits(block, in_loop=False)}


def _exits(node: ast.AST, *, in_loop: bool) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) or (
            isinstance(child, ast.Break | ast.Continue) and not in_loop
        ):
            yield type(child).__name__.lower()
        elif not isinstance(child, ast.FunctionDef):
            yield from _exits(child, in_loop=in_loop or isinstance(child, ast.For | ast.While))
