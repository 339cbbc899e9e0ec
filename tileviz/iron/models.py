"""The models and costs that the user has given to kernel symbols."""

import os
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from tileviz.findings import refusal
from tileviz.kernels.kernel import Cycles, Kernel


class Given(NamedTuple):
    function: Callable[..., object] | Kernel | None = None
    cycles: Cycles | None = None
    stack: int | None = None
    source: Path | None = None


GIVEN: dict[str, Given] = {}


def model(
    symbol: str,
    function: Callable[..., object] | Kernel | None = None,
    *,
    cycles: Cycles | None = None,
    stack: int | None = None,
    source: str | os.PathLike[str] | None = None,
) -> None:
    """Says what a kernel symbol does and costs, in every design built from now on.

    `function` takes the call's arrays and numbers and writes its results in place; it may also be
    a stock kernel. `source` names a file of scalar C++ instead. `cycles` is a number, or a function
    of the arguments' shapes. Each call replaces the last one for that symbol.
    """
    if not isinstance(symbol, str) or not (function is None or callable(function)):
        raise refusal('Give the symbol and then its function: model("scale", function, cycles=90).')
    if not (cycles is None or callable(cycles) or isinstance(cycles, Real)):
        raise refusal(f"The cycles of '{symbol}' must be a number or a function, not {cycles!r}.")
    if not (stack is None or (isinstance(stack, Integral) and stack >= 0)):
        raise refusal(f"The stack of '{symbol}' must be a number of bytes, not {stack!r}.")
    if function is not None and source is not None:
        raise refusal(f"Give '{symbol}' either a function or a source file, not both.")
    if source is not None and not Path(source).is_file():
        raise refusal(f"There is no source file {os.fspath(source)!r} for '{symbol}'.")
    GIVEN[symbol] = Given(function, cycles, stack, Path(source).resolve() if source else None)
