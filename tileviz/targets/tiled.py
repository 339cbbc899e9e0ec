"""Targets that cut a kernel's grid into tiles, and run those as a graph of workers and fifos."""

import itertools
from abc import abstractmethod

from tileviz.compiler import (
    Grid,
    IndexRule,
    LoopSchedule,
    Options,
    TileRule,
    Tiling,
    TracedKernel,
    Workers,
    check_kernel,
    cut,
    run_passes,
    tilings,
    unrolled_loops,
    with_staging_limit,
)
from tileviz.compiler.transforms import DISTRIBUTE, TILING
from tileviz.compiler.transforms.stage import local_buffers
from tileviz.design import Design
from tileviz.findings import DesignError, error, errors
from tileviz.machine import Lowering
from tileviz.targets.target import Target

_TILINGS_TRIED = 12
_CROWDING = ("channels", "routing")


class TiledTarget(Target):
    options = ("tile", "cores", "depth")
    passes = (*TILING, DISTRIBUTE)
    rule: TileRule

    @property
    def indexing(self) -> IndexRule | None:
        """The rule of its indexed copies, or None if it makes none."""
        return None

    @abstractmethod
    def spread(self, tiling: Tiling, cores: int | None, depth: int) -> Design:
        """Put a tiled kernel on at most `cores` cores. None leaves the number to the target."""

    @abstractmethod
    def lower_graph(self, design: Design) -> Lowering: ...

    def lower(self, design: Design) -> Lowering:
        if not design.is_one_program:
            return self.lower_graph(design)
        message = (
            f"'{design.name}' is one program over whole tensors, and {self.chip.name} runs workers "
            f"and fifos. Compile its kernel with target={self.chip.name!r}."
        )
        return Lowering(None, (error("unsupported", message),))

    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        """Compile with the best tiling that the chip accepts, or raise the errors of the best."""
        grid, tile, depth = Grid.of(kernel), options.tile, options.loop_depth
        if found := check_kernel(grid, scatters=self.indexing is not None):
            raise DesignError(*found)
        refusals, choices = [], tilings(grid, self.rule, tile, depth, self.indexing)
        for tiling in itertools.islice(choices, _TILINGS_TRIED):
            design = self.spread(tiling, options.cores, depth)
            loaded = self.load(design)
            refusals.append(with_staging_limit(tiling, errors(loaded.findings), self.indexing))
            if not refusals[-1]:
                return loaded.design
            if refusals[-1][0].code in _CROWDING and design.origin:
                # Another tile would need as many fifos.
                if design.origin.cores > 1:
                    return self.compile(kernel, options._replace(cores=design.origin.cores // 2))
                break
            # A tile that was asked for changes only where the chip cannot move it.
            if tile is not None and (self.rule.pads or refusals[0][0].code in ("memory", "limit")):
                break
        # Each part that an unrolled loop writes takes a fifo, which may be why nothing fits.
        raise DesignError(*unrolled_loops(grid, most_without_grid=1), *refusals[0])

    def map_loops(self, kernel: TracedKernel, outline: Design, options: Options) -> Design:
        return self.compile(kernel, options)

    def programs(self, schedule: LoopSchedule) -> Workers:
        """Run the passes, and cut the result into a reader, a compute worker and a writer."""
        typed = run_passes(self.passes, schedule)[-1].typed
        return cut(
            typed, has_trips=bool(schedule.tiling.loop), local=local_buffers(schedule.tiling)
        )
