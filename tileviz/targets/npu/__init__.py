"""AMD's NPUs: npu1 (Phoenix, Hawk Point) and npu2 (Strix), whole or a few columns wide."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from tileviz.analysis import diagnose
from tileviz.compiler import TileRule, Tiling
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.model import TensorOp
from tileviz.design import Design
from tileviz.findings import NOWHERE, Finding, errors
from tileviz.machine import Lowering
from tileviz.machine.parameters import Parameters
from tileviz.sim import Run, logged
from tileviz.targets.npu.blocks.cost import NpuCostModel
from tileviz.targets.npu.blocks.graph import mapped_blocks
from tileviz.targets.npu.chip import (
    DEFAULT_STACK,
    FAMILIES,
    WORD,
    Family,
    NpuArray,
    stock_parameters,
)
from tileviz.targets.npu.mapping import mapped
from tileviz.targets.npu.patterns import check_patterns
from tileviz.targets.npu.placement import place
from tileviz.targets.npu.release import check_release, unbalanced_loops
from tileviz.targets.npu.rules import check_pins, check_rules
from tileviz.targets.npu.shim_faults import overfull_queues, reused_descriptors
from tileviz.targets.npu.unrolling import check_unrolling
from tileviz.targets.target import Export, Proposal, lazy
from tileviz.targets.tiled import TiledTarget
from tileviz.trace.measured import TraceFormat

_EXPORTS = {
    "iron": Export("IRON", "_iron.py", lazy("tileviz.targets.npu.export.iron:write"), can_pin=True),
    "mlir": Export(
        "MLIR-AIE", ".mlir", lazy("tileviz.targets.npu.export.mlir:write"), can_pin=True
    ),
}
_TRACE_FORMATS = (
    TraceFormat(
        "mlir-aie's trace JSON",
        r"_trace for tile|\A\s*(?:(?:0x)?[0-9a-fA-F]{8}\s+){2}",  # or its raw packets
        lazy("tileviz.targets.npu.traces:read"),
    ),
)


class Npu(TiledTarget):
    """One of AMD's NPUs, or its first few columns."""

    takes_graphs = True
    exports = _EXPORTS
    trace_formats = _TRACE_FORMATS

    def __init__(self, parameters: Parameters, family: Family | None = None) -> None:
        named = (each for each in FAMILIES if parameters.stock_name.startswith(each.name))
        self.array = NpuArray(family or next(named), parameters)
        self.chip = self.array.chip
        # The driver never starts a design in npu1's column 0, which has no DMA to the host.
        self.first_columns = (int(self.array.family.name == "npu1"), 0, *range(7, 0, -1))
        room = parameters.core_memory - DEFAULT_STACK
        self.rule = TileRule((32, 32), room, pads=False, word=WORD)

    def diagnose(self, run: Run) -> tuple[Finding, ...]:
        machine, log = logged(run)
        found = (*diagnose(run, reused_descriptors(machine, log)), *overfull_queues(machine, log))
        # A loop that does release too much has its error already.
        return found if errors(found) else (*found, *unbalanced_loops(run.design))

    def repairs(self, run: Run, finding: Finding) -> Iterator[Proposal]:
        """Propose all the chip's columns, for a design that was refused on a few of them."""
        family = self.array.family
        if not run.log and self.chip.width < family.columns and not self.chip.parameters.changes:
            name = family.name
            yield Proposal(
                f"Use the whole of {name}.",
                replace(run.design, target=name),
                NOWHERE,
                f"write `{name!r}` for the target, and for any `--device`",
                f"write `{name.upper()}()`, and `{name}` for any `--device`",
            )

    def spread(self, tiling: Tiling, cores: int | None, depth: int) -> Design:
        return mapped(self, tiling, cores, depth)

    @cached_property
    def cost_model(self) -> NpuCostModel:
        return NpuCostModel(self.array)

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        return mapped_blocks(self.cost_model.dataflow(blocking, outline), outline)

    def may_overwrite(self, op: TensorOp) -> bool:
        """Return False if a block may share a channel with one that goes to several cores."""
        return len(op.loads) <= self.chip.core_channels or all(
            {*op.axes} <= {*load.axes} for load in op.loads
        )

    def lower_graph(self, design: Design) -> Lowering:
        found = (*check_rules(design, self.array), *check_patterns(design, self.array))
        found += _without_refused(check_release(design), found)
        unplaceable = tuple(check_pins(design, self.array))
        if errors(unplaceable):
            return Lowering(None, found + unplaceable)
        machine, overruns = place(design, self.array)
        found += tuple(check_unrolling(design, machine)) if machine else ()
        return Lowering(machine, found + unplaceable + overruns)


def _without_refused(
    warnings: Iterator[Finding], found: tuple[Finding, ...]
) -> tuple[Finding, ...]:
    """Return the warnings, less those about something that has an error of the same code."""
    refused = {(each.code, each.nodes) for each in errors(found)}
    return tuple(each for each in warnings if (each.code, each.nodes) not in refused)


TARGETS = [
    *(Npu(stock_parameters(family, family.columns)) for family in FAMILIES),
    *(Npu(stock_parameters(each, width)) for each in FAMILIES for width in range(1, each.columns)),
]
NPUS = {npu.chip.name: npu for npu in TARGETS}
