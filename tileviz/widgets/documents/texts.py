"""Runs Python that the user has typed into the Studio. No other text is ever run."""

import ast
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import tileviz
from tileviz.findings import DesignError, Source, error, refusal

FILE_NAME = "<typed text>"

Scope = Mapping[str, Any]


def last_function(tree: ast.Module, scope: Scope) -> Callable[..., object]:
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not names:
        raise refusal("This must be a function, such as: def double(x, out): out[:] = x * 2")
    defined = _names(scope)
    exec(compile(tree, FILE_NAME, "exec"), defined)
    function: Callable[..., object] = defined[names[-1]]
    return function


def evaluated(expression: str, scope: Scope) -> object:
    return eval(compile(expression, FILE_NAME, "eval"), _names(scope))


@contextmanager
def blaming_the_text() -> Iterator[None]:
    """However the user's code fails, that becomes a refusal with the line at fault."""
    try:
        yield
    except (Exception, SystemExit, KeyboardInterrupt) as problem:
        frames = traceback.extract_tb(problem.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == FILE_NAME]
        message = f"{type(problem).__name__}: {problem}"
        if isinstance(problem, SyntaxError):
            lines, message = [problem.lineno, *lines], f"{type(problem).__name__}: {problem.msg}"
        elif isinstance(problem, DesignError):
            message = problem.findings[0].message
        at = Source(FILE_NAME, [None, *lines][-1])
        raise DesignError(error("structure", message, at=at)) from None


def _names(scope: Scope) -> dict[str, Any]:
    return {"np": np, "tv": tileviz, **scope, "__name__": "typed"}
