"""The Graphcore Mk2 IPU: 1,472 tiles that hold the tensors, and work in supersteps."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from tileviz.analysis.diagnosis import with_value_warnings
from tileviz.compiler import LoopSchedule, Options, Stage, TracedKernel, run_passes
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.scratch import all_tensors, with_scratch_tensors
from tileviz.design import Design, Sequence, Tensor
from tileviz.design.edits import find
from tileviz.findings import Finding
from tileviz.ir.nodes import Expr, Ref
from tileviz.machine import Lowering, Machine
from tileviz.machine.parameters import Parameters
from tileviz.sim import Run
from tileviz.targets import placed
from tileviz.targets.ipu import lowering
from tileviz.targets.ipu.blocks import ExchangeCostModel, compute_sets_of
from tileviz.targets.ipu.chip import PARAMETERS, Capacity, make_chip
from tileviz.targets.ipu.exchange_program import row_lines
from tileviz.targets.ipu.passes import passes_for
from tileviz.targets.ipu.supersteps import selected_senders, supersteps_of
from tileviz.targets.ipu.tensor_mapping import element_tiles, is_temporary, mapping_of
from tileviz.targets.one_program import as_kernel, joined_programs, with_program
from tileviz.targets.target import Export, InputControl, Target, lazy, program_text

_WHY_NOT = {"depth": "its tiles never compute and exchange at the same time"}
_PICTURES = {
    "graph": lazy("tileviz.targets.ipu.pictures.graph:superstep_graph"),
    "array": lazy("tileviz.targets.ipu.pictures.die:die"),
    "memory": lazy("tileviz.targets.ipu.pictures.die:tile_memory"),
    "layout": lazy("tileviz.targets.ipu.pictures.mapping:mapping"),
    "die": lazy("tileviz.targets.ipu.pictures.die:die"),
    "mapping": lazy("tileviz.targets.ipu.pictures.mapping:mapping"),
    "lookup": lazy("tileviz.targets.ipu.pictures.lookup:lookup"),
}


def _write_program(design: Design) -> str:
    """Return a design's Program, and then the plan rows of its lookups as comments."""
    text, steps = program_text(design), supersteps_of(placed(design).machine)
    for lookup in dict.fromkeys(
        each.lookup for each in (steps.sets if steps else ()) if each.lookup
    ):
        lines = ["The plan rows of a dynamic lookup:", *row_lines(lookup.rows, lookup.receiver)]
        text += "\n" + "".join(f"# {line}\n" for line in lines)
    return text


_EXPORTS = {
    "program": Export("Synchronised program", "_program.py", _write_program, is_vendors=False)
}


class Ipu(Target):
    options = ("tile", "cores", "sync", "mapping")
    why_not = _WHY_NOT
    takes_several_grids = True
    exports, pictures = _EXPORTS, _PICTURES

    def __init__(self, parameters: Parameters) -> None:
        self.chip = make_chip(parameters)
        self.passes = passes_for(Capacity.of(self.chip))

    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        most = self.chip.cores
        schedule = LoopSchedule(kernel, options._replace(cores=min(options.cores or most, most)))
        whole = with_scratch_tensors(kernel)
        stages = run_passes(self.passes, dataclasses.replace(schedule, kernel=whole))
        maps = next(stage.decision for stage in stages if stage.name == "map")
        tensors = tuple(
            replace(each, mapping=maps[each.name]) for each in all_tensors(kernel, whole)
        )
        sequence = Sequence(stages[-1].typed.program, (*whole.tensors,), kernel.source)
        design = Design(kernel.program.name, self.chip.name, tensors, sequence=sequence)
        return self.require_fit(replace(design, origin=schedule.origin))

    @cached_property
    def cost_model(self) -> ExchangeCostModel:
        return ExchangeCostModel(self.chip, self.chip.core_memory)

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        return compute_sets_of(blocking, outline)

    def launch_errors(self, launch: Design) -> tuple[Finding, ...]:
        """Return nothing: whether an operation fits is known only once all tensors are mapped."""
        return ()

    def join(self, outline: Design, launches: Mapping[str, Design], options: Options) -> Design:
        """Return one Program with its syncs, and with a mapping for each tensor."""
        design = joined_programs(outline, launches.values())
        stages = self._mapped(design, options)
        maps = next(stage.decision for stage in stages if stage.name == "map")
        tensors = tuple(replace(each, mapping=maps[each.name]) for each in design.tensors)
        design = with_program(replace(design, tensors=tensors), stages[-1].typed.program)
        return self.require_fit(design)

    def join_stages(
        self, outline: Design, launches: Mapping[str, Design], options: Options
    ) -> list[Stage]:
        return self._mapped(joined_programs(outline, launches.values()), options)[1:]

    def _mapped(self, design: Design, options: Options) -> list[Stage]:
        """Return the stages of a program of blocks."""
        temporary = [tensor.name for tensor in design.tensors if is_temporary(tensor)]
        cores = min(options.cores or self.chip.cores, self.chip.cores)
        schedule = LoopSchedule(as_kernel(design), options._replace(cores=cores))
        return run_passes(passes_for(Capacity.of(self.chip), temporary), schedule)

    def schedule_of(self, design: Design) -> LoopSchedule:
        schedule = LoopSchedule.of(design)
        maps = {tensor.name: mapping_of(tensor) for tensor in design.tensors}
        return dataclasses.replace(
            schedule, kernel=with_scratch_tensors(schedule.kernel), decisions={"map": maps}
        )

    def lower(self, design: Design) -> Lowering:
        return lowering.lower(design, self.chip)

    def options_of(self, design: Design) -> Options:
        mapped = design.origin.mapped if design.origin else ()
        mapping = {name: element_tiles(find(design, name, Tensor)) for name in mapped}
        return super().options_of(design)._replace(mapping=mapping or None)

    def further_pictures(self, run: Run) -> tuple[str, ...]:
        steps = supersteps_of(run.machine)
        return ("lookup",) if steps and steps.lookup else ()

    def input_controls(self, design: Design, machine: Machine) -> tuple[InputControl, ...]:
        """Return a lookup's row, as the tile that holds it, and its offset."""
        steps = supersteps_of(machine)
        if not (steps and (lookup := steps.lookup)):
            return ()
        offsets = range(steps.types[lookup.table].shape[-1] - lookup.count + 1)
        controls = []
        if row := _sole_input(design, lookup.row):
            holders, receiver = lookup.holders.tolist(), {lookup.receiver: "the receiver"}
            controls.append(InputControl("Lookup", "Sender tile", row, holders, receiver))
        if start := _sole_input(design, lookup.start):
            controls.append(InputControl("Lookup", "Offset", start, offsets))
        return tuple(controls)

    def marked_lines(self, run: Run) -> tuple[str, ...]:
        return tuple(f"# sender {tile}:" for tile in selected_senders(run))

    def diagnose(self, run: Run) -> tuple[Finding, ...]:
        """Return the races that missing syncs cause, which are known before the run."""
        steps = supersteps_of(run.machine)
        assert steps
        return steps.races or with_value_warnings(run, ())


def _sole_input(design: Design, selector: Expr) -> str | None:
    """Return the input of one element that an expression reads, if it does no more than that."""
    if isinstance(selector, Ref) and design.sequence:
        part = design.bound(design.sequence).get(str(selector.base))
        if isinstance(part, Tensor) and part.role == "input" and part.type.size == 1:
            return part.name
    return None


TARGETS = [Ipu(PARAMETERS)]
