"""The chips that a design can name as its target."""

from tileviz.compiler import Options, Stage, TracedKernel
from tileviz.design import Design
from tileviz.findings import DesignError, error, refusal
from tileviz.machine import Lowering
from tileviz.targets.coproc import COPROC
from tileviz.targets.ipu import IPU
from tileviz.targets.npu import NPUS
from tileviz.targets.sparsecore import SPARSECORE
from tileviz.targets.target import Target, lower_on
from tileviz.targets.wormhole import WORMHOLE

TARGETS: dict[str, Target] = {
    **NPUS,
    "wormhole": WORMHOLE,
    "sparsecore": SPARSECORE,
    "coproc": COPROC,
    "ipu": IPU,
}


def lower(design: Design) -> Lowering:
    """Checks, places and routes a design on its target."""
    try:
        target = _named(design.target)
    except DesignError as unknown:
        return Lowering(None, unknown.findings)
    return lower_on(target, design)


def compiled(kernel: TracedKernel, name: str, options: Options) -> Design:
    """A tile, cores or a depth may go to any target, so that one call can be tried on all."""
    target = _named(name)
    for option in ("sync", "mapping"):
        if option not in target.options and getattr(options, option) != getattr(Options(), option):
            takers = " or ".join(key for key, each in TARGETS.items() if option in each.options)
            raise refusal(f"{option}= is for the target {takers}, not {name}. Leave it out.")
    return target.compile(kernel, options)


def stages(design: Design) -> list[Stage]:
    return _named(design.target).stages(design)


def _named(name: str) -> Target:
    if name not in TARGETS:
        message = f"There is no target '{name}'. Use one of {', '.join(TARGETS)}."
        raise DesignError(error("unsupported", message))
    return TARGETS[name]
