"""AMD's NPUs: npu1 (Phoenix, Hawk Point) and npu2 (Strix), whole or a few columns wide."""

from dataclasses import dataclass

from tileviz.compiler import TileRule, Tiling
from tileviz.design import Design
from tileviz.findings import errors
from tileviz.machine import Chip, Lowering
from tileviz.targets.npu.hardware import DEFAULT_STACK, FAMILIES, LIMITS, WORD, Array
from tileviz.targets.npu.mapping import mapped
from tileviz.targets.npu.patterns import check_patterns
from tileviz.targets.npu.placement import place
from tileviz.targets.npu.rules import check_pins, check_rules
from tileviz.targets.tiled import TiledTarget


@dataclass(frozen=True)
class Npu(TiledTarget):
    array: Array

    @property
    def chip(self) -> Chip:
        return self.array.chip

    @property
    def rule(self) -> TileRule:
        return TileRule((32, 32), LIMITS["core"].memory - DEFAULT_STACK, pads=False, word=WORD)

    def spread(self, tiling: Tiling, cores: int | None, depth: int) -> Design:
        return mapped(tiling, cores, depth, self.array)

    def lower_graph(self, design: Design) -> Lowering:
        found = (*check_rules(design), *check_patterns(design))
        unplaceable = tuple(check_pins(design, self.array))
        if errors(unplaceable):
            return Lowering(None, found + unplaceable)
        machine, overruns = place(design, self.array)
        return Lowering(machine, found + unplaceable + overruns)


NPUS = {
    array.chip.name: Npu(array)
    for array in (
        *(Array(family, family.columns) for family in FAMILIES),
        *(Array(family, width) for family in FAMILIES for width in range(1, family.columns)),
    )
}
