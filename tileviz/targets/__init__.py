"""The chips that a design can name as its target."""

import itertools

from tileviz.compiler import Grid, check_kernel, tilings
from tileviz.compiler.kernel import TracedKernel
from tileviz.design import Design
from tileviz.design.structure import check_structure
from tileviz.findings import DesignError, Finding, error, errors
from tileviz.layout import ShapeLike
from tileviz.machine import Lowering
from tileviz.targets.npu import NPUS
from tileviz.targets.sparsecore import SPARSECORE
from tileviz.targets.target import Target
from tileviz.targets.wormhole import WORMHOLE

_TILINGS_TRIED = 12
_CROWDING = ("channels", "routing")

TARGETS: dict[str, Target] = {**NPUS, "wormhole": WORMHOLE, "sparsecore": SPARSECORE}


def lower(design: Design) -> Lowering:
    """Checks, places and routes a design on its target."""
    if design.target not in TARGETS:
        return Lowering(None, (_unknown(design.target),))
    found = tuple(check_structure(design))
    if errors(found):
        return Lowering(None, found)
    machine, more = TARGETS[design.target].lower(design)
    return Lowering(machine, found + more)


def compiled(
    kernel: TracedKernel, name: str, tile: ShapeLike | None, cores: int | None, depth: int
) -> Design:
    """The design for the best tiling that the target accepts. Raises with why the best was not."""
    if name not in TARGETS:
        raise DesignError(_unknown(name))
    target, grid = TARGETS[name], Grid.of(kernel)
    if found := check_kernel(grid):
        raise DesignError(*found)
    refusals = []
    for tiling in itertools.islice(tilings(grid, target.rule, tile, depth), _TILINGS_TRIED):
        design = target.compile(tiling, cores, depth)
        refusals.append(errors(lower(design).findings))
        if not refusals[-1]:
            return design
        if refusals[-1][0].code in _CROWDING and design.origin:
            # Another tile would need as many fifos.
            if design.origin.cores > 1:
                return compiled(kernel, name, tile, design.origin.cores // 2, depth)
            break
        # A tile that was asked for changes only where the chip cannot move it.
        if tile is not None and (target.rule.pads or refusals[0][0].code == "memory"):
            break
    raise DesignError(*refusals[0])


def _unknown(name: str) -> Finding:
    return error("unsupported", f"There is no target '{name}'. Use one of {', '.join(TARGETS)}.")
