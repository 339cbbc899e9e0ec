"""The choices that decide a compiled design: the user's Options, and the whole LoopSchedule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tileviz.compiler.grid import Grid
from tileviz.compiler.kernel import DAMAGED, TracedKernel
from tileviz.compiler.tiling import Tiling
from tileviz.design import Design, Origin
from tileviz.findings import refusal
from tileviz.layout import ShapeLike, as_shape

Synchronisation = Literal["auto", "manual"]


class Options(NamedTuple):
    """The choices that a user may make. None leaves a choice to the target."""

    tile: ShapeLike | None = None
    cores: int | None = None  # the most to use
    depth: int = 2  # copies of each local buffer
    sync: Synchronisation = "auto"
    mapping: Mapping[str, Any] | None = None  # where each tensor lies, by its name
    stationary: str | None = None  # the tensor whose blocks each core fetches only once
    multicast: bool | None = None
    fuse: bool | None = None
    vectorize: bool | None = None

    @classmethod
    def of(cls, origin: Origin) -> "Options":
        """Return the options that an origin records. `Target.options_of` adds the mapping."""
        sync: Synchronisation = "manual" if origin.manual else "auto"
        return cls(origin.tile or origin.blocks or None, origin.cores, origin.depth, sync)


@dataclass(frozen=True)
class LoopSchedule:
    """A kernel, and every choice that its passes follow."""

    kernel: TracedKernel
    options: Options
    chosen_tiling: Tiling | None = None
    order: Sequence[int] = ()  # the grid's axes as the cores go through them, the fastest last
    decisions: Mapping[str, Any] = field(default_factory=dict)  # by the pass that made each

    @classmethod
    def tiled(cls, tiling: Tiling, cores: int, depth: int, order: Sequence[int]) -> "LoopSchedule":
        return cls(tiling.grid.kernel, Options(tiling.tile, cores, depth), tiling, order)

    @classmethod
    def of(cls, design: Design) -> "LoopSchedule":
        """Return the schedule that a compiled design records."""
        kernel, origin = TracedKernel.of(design), design.origin
        assert origin
        if not origin.tile:
            return cls(kernel, Options.of(origin))
        grid = Grid.of(kernel)
        if not sorted(origin.order) == [*range(len(origin.tile))] == [*range(len(grid.axes))]:
            raise refusal(DAMAGED)
        tiling = Tiling(grid, origin.tile, origin.trips, origin.clips, origin.indexed)
        return cls(kernel, Options.of(origin), tiling, origin.order)

    @property
    def is_tiled(self) -> bool:
        return self.chosen_tiling is not None

    @property
    def tiling(self) -> Tiling:
        if self.chosen_tiling is None:
            message = f"'{self.kernel.program.name}' was not cut into tiles when it was compiled."
            raise refusal(f"{message} Compile a tv.grid kernel for another target.", "unsupported")
        return self.chosen_tiling

    @property
    def cores(self) -> int:
        return self.options.cores or 1

    @property
    def depth(self) -> int:
        return self.options.depth

    @property
    def is_manual(self) -> bool:
        """Whether the kernel's own synchronisation is all that it gets."""
        return self.options.sync == "manual"

    @property
    def origin(self) -> Origin:
        """The schedule as a design records it."""
        kernel, tiling, tile = self.kernel, self.chosen_tiling, self.options.tile
        return Origin(
            kernel.program,
            tuple(kernel.windows.items()),
            *((tiling.tile, tiling.trips, tiling.clips) if tiling else ((), None, False)),
            self.cores,
            self.depth,
            tuple(self.order),
            manual=self.is_manual,
            scratch=kernel.scratch,
            mapped=tuple(self.options.mapping or ()),
            blocks=() if tiling or tile is None else as_shape(tile),
            indexed=tiling.indexed if tiling else (),
        )
