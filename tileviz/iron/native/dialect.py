"""Rewrites preprocessed C++ where the chip's compiler differs from this machine's."""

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
_STRING_OR_TYPE = re.compile(
    rb'"(?:\\.|[^"\\\n])*"|(?:\b(?:long|int|signed|unsigned|double|const|volatile)\b[ \t]*)+'
)
_STRING_OR_HALF = re.compile(rb'"(?:\\.|[^"\\\n])*"|\(1 *<< *\((?P<bits>[A-Za-z_]\w*) *- *1\)\)')
_AS_FLOAT = b" ::tileviz::Widened() = "


def without_loop_pragmas(code: bytes) -> bytes:
    """Return code without its hints about loops, some of which only the chip's clang knows."""
    return _LOOP_PRAGMA.sub(b"", code)


def with_narrow_long(code: bytes) -> bytes:
    """Return code with `long` as `int`, since both have 32 bits on the chip."""

    def narrowed(found: re.Match[bytes]) -> bytes:
        words = found[0].split()
        if found[0].startswith(b'"') or words.count(b"long") != 1 or b"double" in words:
            return found[0]
        return found[0].replace(b"long", b"    " if b"int" in words else b"int ")

    return _STRING_OR_TYPE.sub(narrowed, code) if b"long" in code else code


def with_defined_halves(code: bytes) -> bytes:
    """Return code in which `(1 << (bits - 1))`, the half that rounds a shift, is 0 for no bits.

    C++ leaves that undefined. mlir-aie's kernels count on 0, and this machine would give -2**31.
    """

    def defined(found: re.Match[bytes]) -> bytes:
        return b"(%s ? %s : 0)" % (found["bits"], found[0]) if found["bits"] else found[0]

    return _STRING_OR_HALF.sub(defined, code)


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
