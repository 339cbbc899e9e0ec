"""Python expressions that get the brackets they need."""

from typing import NamedTuple

from tileviz.emit.source import Names
from tileviz.ir.ops import COMPARISONS, OPS

_ATOM = 9
_LONGEST = 48  # characters of an operand that stays in line


class Text(NamedTuple):
    code: str
    precedence: int = _ATOM

    def __str__(self) -> str:
        return self.code

    def within(self, precedence: int = _ATOM) -> str:
        return f"({self.code})" if self.precedence < precedence else self.code


def operator(op: str, *args: Text) -> Text:
    _, symbol, precedence = OPS[op]
    right = args[-1].within(precedence + 1)
    if len(args) == 1:
        return Text(f"{symbol}{right}", precedence)
    return Text(f"{args[0].within(precedence + (op in COMPARISONS))} {symbol} {right}", precedence)


def called(function: str, *args: object) -> Text:
    return Text(f"{function}({', '.join(map(str, args))})")


def bound(text: Text, lines: list[str], names: Names, *, is_shared: bool) -> Text:
    """A value that is used twice, or is long, gets a line and a name."""
    if text.code.isidentifier() or not (is_shared or len(text.code) > _LONGEST):
        return text
    lines.append(f"{(name := names('value'))} = {text}")
    return Text(name)
