"""What a chip must provide to be a target."""

from typing import Protocol

from tileviz.compiler import Options, Stage, TracedKernel
from tileviz.design import Design
from tileviz.design.structure import check_structure
from tileviz.findings import errors
from tileviz.machine import Chip, Lowering


class Target(Protocol):
    @property
    def chip(self) -> Chip: ...

    @property
    def options(self) -> tuple[str, ...]:
        """The fields of Options that mean something here."""

    @property
    def formats(self) -> tuple[str, ...]:
        """The languages that its designs are written out in, the usual one first."""

    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        """Raises DesignError for a kernel that it refuses."""

    def stages(self, design: Design) -> list[Stage]:
        """The kernel of a design that it compiled, and then the Program after each pass."""

    def lower(self, design: Design) -> Lowering:
        """Checks, places and routes a design whose structure is sound."""


def lower_on(target: Target, design: Design) -> Lowering:
    found = tuple(check_structure(design))
    if errors(found):
        return Lowering(None, found)
    machine, more = target.lower(design)
    return Lowering(machine, found + more)
