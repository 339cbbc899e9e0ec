"""What a chip must provide to be a target."""

from typing import Protocol

from tileviz.compiler import TileRule, Tiling
from tileviz.design import Design
from tileviz.machine import Chip, Lowering


class Target(Protocol):
    @property
    def chip(self) -> Chip: ...

    @property
    def rule(self) -> TileRule: ...

    def compile(self, tiling: Tiling, cores: int | None, depth: int) -> Design:
        """Puts a tiled kernel on at most `cores` cores. None leaves the number to the target."""

    def lower(self, design: Design) -> Lowering:
        """Checks, places and routes a design whose structure is sound."""
