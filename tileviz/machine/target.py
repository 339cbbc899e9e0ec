"""What a chip must provide to be a target."""

from typing import Protocol

from tileviz.design import Design
from tileviz.machine.model import Chip, Lowering


class Target(Protocol):
    @property
    def chip(self) -> Chip: ...

    def lower(self, design: Design) -> Lowering:
        """Checks, places and routes a design whose structure is sound."""
