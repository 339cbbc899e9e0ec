"""A host with a cache, and a coprocessor with three in-order queues, after Apache TVM's VTA."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from tileviz.compiler import (
    Grid,
    LoopSchedule,
    Options,
    Stage,
    TileRule,
    TracedKernel,
    check_kernel,
    outline,
    run_passes,
    tilings,
)
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.nests import Typed, peel
from tileviz.design import Buffer, Design, Sequence
from tileviz.findings import DesignError, Finding, errors
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.walk import rewrite, statements
from tileviz.machine import Lowering
from tileviz.machine.parameters import Parameters
from tileviz.sim import Run
from tileviz.targets.coproc import lowering
from tileviz.targets.coproc.blocks import QueueCostModel, queued_blocks
from tileviz.targets.coproc.chip import PARAMETERS, make_chip
from tileviz.targets.coproc.diagnosis import diagnose
from tileviz.targets.coproc.passes import OFFLOADING, PASSES
from tileviz.targets.coproc.rules import check_no_tokens, check_queued, check_threads, check_windows
from tileviz.targets.one_program import as_kernel, joined_programs, program_design, with_program
from tileviz.targets.target import Export, Proposal, Target, lazy, program_text

_EXPORTS = {
    "program": Export("Synchronised program", "_program.py", program_text, is_vendors=False)
}
_WHY_NOT = {"cores": "only one of its queues computes"}
_OFFLOADED = (
    "Queue 1 loads the blocks, queue 2 computes and queue 3 stores. Virtual threads share the "
    "blocks, each with its own copy of the buffers."
)
_PICTURES = dict.fromkeys(("graph", "array"), lazy("tileviz.targets.coproc.picture:queue_graph"))


class Coprocessor(Target):
    passes = PASSES
    options = ("tile", "depth", "sync")
    why_not = _WHY_NOT
    exports, pictures = _EXPORTS, _PICTURES

    def __init__(self, parameters: Parameters) -> None:
        self.chip = make_chip(parameters)
        self.rule = TileRule((32, 32), parameters.shared_memory, pads=False)

    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        """Compile a kernel. A `tv.grid` that names no queue is tiled, and put on all three."""
        body, manual = kernel.program.body, options.sync == "manual"
        _require(check_queued(kernel.typed), check_windows(kernel))
        if manual or not peel(body)[0] or any(isinstance(s, n.Region) for s in statements(body)):
            schedule = LoopSchedule(kernel, options._replace(tile=None, cores=1))
            if not manual:
                _require(check_no_tokens(kernel), check_threads(kernel.typed))
        else:
            schedule = self._tiled(kernel, options)
        program, types = run_passes(self.passes, schedule)[-1].typed
        names, buffers = list(kernel.tensors), []
        for param, type in list(zip(program.params, types, strict=True))[len(names) :]:
            names.append(fresh_name(param.name, names))
            buffers.append(Buffer(names[-1], type, source=kernel.source))
        sequence = Sequence(program, tuple(names), kernel.source)
        parts = {"buffers": tuple(buffers), "sequence": sequence, "origin": schedule.origin}
        return self.require_fit(replace(outline(schedule, self.chip.name), **parts))

    def _tiled(self, kernel: TracedKernel, options: Options) -> LoopSchedule:
        _require(check_kernel(grid := Grid.of(kernel)))
        tiling = next(tilings(grid, self.rule, options.tile, options.loop_depth))
        return LoopSchedule.tiled(tiling, 1, options.loop_depth, range(tiling.rank))

    def map_loops(self, kernel: TracedKernel, outline: Design, options: Options) -> Design:
        _require(check_windows(kernel))
        typed = run_passes(OFFLOADING, self._tiled(kernel, options))[-1].typed
        names = dict(zip((p.name for p in typed.program.params), kernel.tensors, strict=False))
        # A private tensor has become a buffer, and nothing uses its parameter.
        kept = {
            p: t
            for p, t in zip(typed.program.params, typed.types, strict=True)
            if names.get(p.name) not in kernel.private
        }
        typed = Typed(replace(typed.program, params=tuple(kept)), tuple(kept.values()))
        return program_design(outline, kernel.program.name, typed, names)

    @cached_property
    def cost_model(self) -> QueueCostModel:
        return QueueCostModel(self.chip)

    def map_blocks(self, blocking: Blocking, outline: Design) -> Design:
        return queued_blocks(blocking, outline)

    def join(self, outline: Design, launches: Mapping[str, Design], options: Options) -> Design:
        """Return one Program. Each launch ends in a sync, which frees its buffers for the next."""
        finals = [stages[-1] for stages in self._synchronised(launches, options)]
        return self.require_fit(_joined(outline, launches, finals))

    def join_stages(
        self, outline: Design, launches: Mapping[str, Design], options: Options
    ) -> list[Stage]:
        by_pass = list(zip(*self._synchronised(launches, options), strict=True))
        first = as_kernel(_joined(outline, launches, by_pass[0])).typed
        stages = [Stage("offload", _OFFLOADED, first)]
        for before, after in itertools.pairwise(by_pass):
            changed = (
                new for old, new in zip(before, after, strict=True) if new.typed != old.typed
            )
            typed = as_kernel(_joined(outline, launches, after)).typed
            stages.append(next(changed, after[0])._replace(typed=typed))
        return stages

    def _synchronised(self, launches: Mapping[str, Design], options: Options) -> list[list[Stage]]:
        """Return the stages of each launch. One that is repeated goes through the passes once."""
        distinct = {
            id(launch): LoopSchedule(as_kernel(launch), options) for launch in launches.values()
        }
        stages = {key: run_passes(self.passes, schedule) for key, schedule in distinct.items()}
        return [stages[id(launch)] for launch in launches.values()]

    def lower(self, design: Design) -> Lowering:
        return lowering.lower(design, self.chip)

    def diagnose(self, run: Run) -> tuple[Finding, ...]:
        return diagnose(run)

    def repairs(self, run: Run, finding: Finding) -> Iterator[Proposal]:
        """Propose the compiler's synchronisation, once, since it mends every error together."""
        origin = run.design.origin
        if not (origin and origin.manual and finding == errors(run.findings)[0]):
            return
        kernel = TracedKernel.of(run.design)
        body = rewrite(kernel.program.body, lambda s: [] if isinstance(s, n.Token) else [s])
        change = 'compile without `sync="manual"`'
        if body != kernel.program.body:
            change = f"remove the pushes and pops, and {change}"
        kernel = kernel._replace(program=replace(kernel.program, body=body))
        design = self.compile(kernel, Options())
        yield Proposal("Let the compiler insert what is missing.", design, kernel.source, change)


def _joined(outline: Design, launches: Mapping[str, Design], stages: Iterable[Stage]) -> Design:
    """Return the design that runs some launches, each as it is at one of its stages."""
    pairs = zip(launches.values(), stages, strict=True)
    return joined_programs(
        outline, [with_program(one, stage.typed.program) for one, stage in pairs]
    )


def _require(*checks: Iterable[Finding]) -> None:
    if found := errors(itertools.chain(*checks)):
        raise DesignError(*found)


TARGETS = [Coprocessor(PARAMETERS)]
