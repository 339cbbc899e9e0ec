"""The choices that a user may make when a kernel is compiled."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tileviz.design import Origin
from tileviz.layout import ShapeLike

Synchronisation = Literal["auto", "manual"]


class Options(NamedTuple):
    """None leaves a choice to the target."""

    tile: ShapeLike | None = None
    cores: int | None = None  # the most to use
    depth: int = 2  # copies of each local buffer
    sync: Synchronisation = "auto"
    mapping: Mapping[str, Any] | None = None  # where each tensor lies, by its name

    @classmethod
    def of(cls, origin: Origin) -> "Options":
        """What a design was compiled with, or else what its target chose."""
        sync: Synchronisation = "manual" if origin.manual else "auto"
        return cls(origin.tile or origin.blocks or None, origin.cores, origin.depth, sync)
