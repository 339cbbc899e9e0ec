"""The chips that a design can name as its target."""

from tileviz.design import Design
from tileviz.design.structure import check_structure
from tileviz.findings import error, errors
from tileviz.machine import Lowering, Target
from tileviz.targets.npu import NPUS

TARGETS: dict[str, Target] = {**NPUS}


def lower(design: Design) -> Lowering:
    """Checks, places and routes a design on its target."""
    if design.target not in TARGETS:
        message = f"There is no target '{design.target}'. Use one of {', '.join(TARGETS)}."
        return Lowering(None, (error("unsupported", message),))
    found = tuple(check_structure(design))
    if errors(found):
        return Lowering(None, found)
    machine, more = TARGETS[design.target].lower(design)
    return Lowering(machine, found + more)
