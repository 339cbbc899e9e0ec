"""Writes a design out in another language."""

import importlib

from tileviz.design import Design
from tileviz.findings import not_a, refusal

# Each is a module of this package with a function `write`, and loads on first use.
FORMATS = ("iron", "mlir", "ttlang", "pallas", "mosaic", "program", "python", "dot")

__all__ = ["FORMATS", "emit"]


def emit(design: Design, format: str) -> str:
    """The design as text in one of `FORMATS`. Raises DesignError for what that cannot express."""
    if not isinstance(design, Design):
        raise refusal(f"This needs a Design, {not_a(design)}")
    if format not in FORMATS:
        raise refusal(f"There is no format {format!r}. Use {', '.join(FORMATS)}.", "unsupported")
    text: str = importlib.import_module(f"tileviz.emit.{format}").write(design)
    return text
