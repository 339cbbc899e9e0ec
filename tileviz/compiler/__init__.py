"""From a kernel to the Programs of a design. A target then puts those on its chip."""

from tileviz.compiler.accumulators import with_accumulators
from tileviz.compiler.grid import Grid
from tileviz.compiler.kernel import KernelFunction, TracedKernel, kernel
from tileviz.compiler.legality import check_kernel, unrolled_loops
from tileviz.compiler.limits import with_staging_limit
from tileviz.compiler.pipeline import Pass, Stage, run_passes
from tileviz.compiler.schedule import LoopSchedule, Options, Synchronisation
from tileviz.compiler.tiling import IndexRule, StagedBox, TileRule, Tiling, tilings
from tileviz.compiler.workers import Workers, cut, outline

__all__ = [
    "Grid",
    "IndexRule",
    "KernelFunction",
    "LoopSchedule",
    "Options",
    "Pass",
    "Stage",
    "StagedBox",
    "Synchronisation",
    "TileRule",
    "Tiling",
    "TracedKernel",
    "Workers",
    "check_kernel",
    "cut",
    "kernel",
    "outline",
    "run_passes",
    "tilings",
    "unrolled_loops",
    "with_accumulators",
    "with_staging_limit",
]
