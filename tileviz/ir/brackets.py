"""Python expressions that get the brackets they need."""

from typing import NamedTuple

from tileviz.ir.ops import COMPARISONS, OPS

_ATOM = 9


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
