"""Other options with which a compiled design's kernel might run faster."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.design import Design, Origin
from tileviz.explore.proposals import Proposal
from tileviz.targets import TARGETS, compiled

_NUMBERS = ("tile", "cores", "depth")


def recompilations(design: Design, origin: Origin) -> Iterator[list[Callable[[], Proposal]]]:
    """For each option, ways to make the design with other values of it."""
    target, kernel, options = TARGETS[design.target], TracedKernel.of(design), Options.of(origin)

    def made(**changes: Any) -> Design:
        again = compiled(kernel, design.target, options._replace(**changes))
        return replace(again, name=design.name)

    # An origin does not remember a mapping, so every recompilation loses it.
    is_mapped = "mapping" in target.options and made() != design

    def proposal(**changes: Any) -> Proposal:
        changed = made(**changes)
        old, new = _spelled(design), _spelled(changed)
        gained = [each for each in new if each not in old] + ["the default mapping"] * is_mapped
        lost = [each for each in old if each not in new] + ["this one"] * is_mapped
        text = f"Compile with {' and '.join(gained)}, not {' and '.join(lost)}."
        change = f"pass `{', '.join(new)}`{' and no mapping' * is_mapped} to tv.compile"
        return Proposal(text, changed, kernel.source, change, change)

    available = sum(kind == "core" for kind in target.chip.tiles.values())
    counts = (origin.cores + 1) // 2, min(2 * origin.cores, available), None, available
    ladders: dict[str, list[dict[str, Any]]] = {
        "mapping": [{}] * is_mapped,
        "depth": [{"depth": depth} for depth in (origin.depth + 1, 2 * origin.depth + 2)],
        "cores": [{"cores": count} for count in dict.fromkeys(counts) if count != origin.cores],
        "tile": [{"tile": tile} for tile in _other_tiles(origin.tile)],
    }
    for option in (option for option in ladders if option in target.options):
        yield [partial(proposal, **changes) for changes in ladders[option]]


def _other_tiles(tile: tuple[int, ...]) -> list[tuple[int, ...]]:
    def scaled(factor: float, axes: int = 2) -> tuple[int, ...]:
        return (*tile[:-axes], *(math.ceil(factor * side) for side in tile[-axes:]))

    return [scaled(2), scaled(4), scaled(4, axes=1), scaled(1 / 2)] if tile else []


def _spelled(design: Design) -> list[str]:
    names = (name for name in _NUMBERS if name in TARGETS[design.target].options)
    return [f"{name}={value}" for name in names if (value := getattr(design.origin, name))]
