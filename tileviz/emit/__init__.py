"""Writes a design out in another language."""

from msgspec.structs import replace

from tileviz.design import Design
from tileviz.design.structure import text_errors
from tileviz.findings import DesignError, error, errors, not_a, refusal
from tileviz.targets import TARGETS, Export, lazy, placed

# The languages that belong to no target.
GENERAL = {
    "python": Export("tileviz Python", "_tileviz.py", lazy("tileviz.emit.python:write")),
    "dot": Export("Graphviz", ".dot", lazy("tileviz.emit.dot:write")),
}

__all__ = ["GENERAL", "emit", "formats"]


def formats() -> dict[str, Export]:
    """Return every language, by the name that `emit` takes. This loads every target."""
    return {
        name: each for target in TARGETS.values() for name, each in target.exports.items()
    } | GENERAL


def emit(design: Design, format: str, *, pin: bool = True) -> str:
    """Return a design as text in another language.

    Raises DesignError if the language cannot express it, or if its typed text does not compile.

    Args:
        design: The design to write out.
        format: "python", "dot", or one of its target's languages, such as "iron" or "mlir".
        pin: Whether "iron" and "mlir" put everything on the tile that tileviz chose. With False
            they keep only the design's own pins, and AMD's placer chooses the other tiles.

    Example:
        >>> tv.emit(tv.examples.split_join(), "python").splitlines()[-1]
        'design = g.build()'
    """
    if not isinstance(design, Design):
        raise refusal(f"This needs a Design, {not_a(design)}")
    if found := errors(text_errors(design)):
        raise DesignError(*found)
    own = TARGETS[design.target].exports if design.target in TARGETS else {}
    if export := own.get(format) or GENERAL.get(format) or formats().get(format):
        design = _for_real_chip(design) if own.get(format) and export.is_vendors else design
        return export.write(design, pin=pin) if export.can_pin else export.write(design)
    raise refusal(f"There is no format {format!r}. Use {', '.join(formats())}.", "unsupported")


def _for_real_chip(design: Design) -> Design:
    """Return a design for a changed chip as one for the stock chip, if that could take it."""
    parameters = TARGETS[design.target].chip.parameters
    real = replace(design, target=parameters.stock_name)
    if parameters.changes and (found := errors(placed(real).findings)):
        cause = f"This is for {design.target}, and a real {real.target} could not take it."
        remedy = f"Build it for target={real.target!r} to export it."
        raise DesignError(error("unsupported", f"{cause} {remedy}"), *found)
    return real
