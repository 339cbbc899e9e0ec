"""Rewrites preprocessed C++ where the chip's compiler accepts more than this machine's does."""

import re

_LOOP_PRAGMA = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+clang[ \t]+loop\b.*", re.MULTILINE)
_MIXED_CONDITIONAL = re.compile(
    r"([^/\\\n]*):(\d+):\d+: error: "
    r"(?:operands to .\?:. have|conditional expression is ambiguous).*bfloat16"
)
_TOKEN = re.compile(
    rb"""^\#\ (?P<line>\d+)\ "(?:.*[/\\])?(?P<file>.*)".*\n
    | "(?:\\.|[^"\\\n])*" | (?<![0-9])'(?:\\.|[^'\\\n])*' | :: | [?:\n]""",
    re.MULTILINE | re.VERBOSE,
)
_AS_FLOAT = b" ::tileviz::Widened() = "


def without_loop_pragmas(code: bytes) -> bytes:
    """Return code without its hints about loops, some of which only the chip's clang knows."""
    return _LOOP_PRAGMA.sub(b"", code)


def with_float_conditionals(code: bytes, errors: str) -> bytes:
    """Return code in which each refused `test ? a : b` reads a bfloat16 operand as a float.

    bfloat16 is a class here. It converts both to and from a number, so C++ cannot choose the type
    of `x > 0 ? x : 0`, as it can with the chip's built-in type.
    """
    refused = {(file.encode(), int(line)) for file, line in _MIXED_CONDITIONAL.findall(errors)}
    if not refused:
        return code
    file, line = b"", 1
    awaiting_colon: list[bool] = []  # for each open "?", whether it is rewritten

    def rewritten(token: re.Match[bytes]) -> bytes:
        nonlocal file, line
        text = token[0]
        if token["line"]:
            file, line = token["file"], int(token["line"])
        elif text == b"\n":
            line += 1
        elif text == b"?":
            is_done = code.startswith(_AS_FLOAT, token.end())
            awaiting_colon.append((file, line) in refused and not is_done)
            return text + _AS_FLOAT if awaiting_colon[-1] else text
        elif text == b":" and awaiting_colon and awaiting_colon.pop():
            return text + _AS_FLOAT
        return text

    return _TOKEN.sub(rewritten, code)
