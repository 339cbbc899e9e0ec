"""Other options with which a compiled design's kernel might run faster."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.design import Design, Origin
from tileviz.explore.mending.proposals import Proposal
from tileviz.targets import TARGETS, compiled

_NUMBERS = ("tile", "cores", "depth")


def recompilations(
    design: Design, origin: Origin, factors: Sequence[float]
) -> dict[str, list[Callable[[], Proposal]]]:
    """For each option, ways to make the design with other values. `factors` scale its tile."""
    target, kernel, options = TARGETS[design.target], TracedKernel.of(design), Options.of(origin)

    def made(**changes: Any) -> Design:
        again = compiled(kernel, design.target, options._replace(**changes))
        return replace(again, name=design.name)

    def proposal(**changes: Any) -> Proposal:
        changed = made(**changes)
        old, new = _spelled(design), _spelled(changed)
        gained, lost = (
            " and ".join(each for each in a if each not in b) for a, b in ((new, old), (old, new))
        )
        change = f"pass `{', '.join(new)}` when you compile this kernel"
        return Proposal(
            f"Compile with {gained}, not {lost}.", changed, kernel.source, change, change
        )

    # `Options.of` has no mapping, so every recompilation loses the user's.
    if "mapping" in target.options and (plain := made()) != design:
        text = "Let the compiler map the tensors."
        change = "pass no `mapping` or `tile` when you compile this kernel"
        return {"mapping": [lambda: Proposal(text, plain, kernel.source, change, change)]}
    available = target.chip.cores
    ladders: dict[str, list[Any]] = {
        "depth": [origin.depth + 1, 2 * origin.depth + 2],
        "cores": [(origin.cores + 1) // 2, min(2 * origin.cores, available), None, available],
        "tile": _other_tiles(origin.tile, factors) if origin.tile else [],
    }
    ways: dict[str, list[Callable[[], Proposal]]] = {
        option: [
            partial(proposal, **{option: each})
            for each in dict.fromkeys(values)
            if each != getattr(origin, option)
        ]
        for option, values in ladders.items()
        if option in target.options
    }
    # Where there are too few tiles to go round, neither change helps without the other.
    if origin.tile and ways.keys() >= {"tile", "cores"} and origin.cores < available:
        smaller = [_scaled(origin.tile, factor) for factor in factors if factor < 1]
        counts = dict.fromkeys([min(2 * origin.cores, available), available])
        ways["both"] = [partial(proposal, tile=t, cores=n) for t in smaller for n in counts]
    return ways


def _other_tiles(tile: tuple[int, ...], factors: Sequence[float]) -> list[tuple[int, ...]]:
    return [*(_scaled(tile, factor) for factor in factors), _scaled(tile, max(factors), axes=1)]


def _scaled(tile: tuple[int, ...], factor: float, axes: int = 2) -> tuple[int, ...]:
    return (*tile[:-axes], *(math.ceil(factor * side) for side in tile[-axes:]))


def _spelled(design: Design) -> list[str]:
    names = (name for name in _NUMBERS if name in TARGETS[design.target].options)
    return [f"{name}={value}" for name in names if (value := getattr(design.origin, name))]
