"""The choices that decide a compiled design: the user's Options, and the whole LoopSchedule."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from tileviz.compiler.grid import Grid
from tileviz.compiler.kernel import DAMAGED, TracedKernel
from tileviz.compiler.tiling import Tiling
from tileviz.design import Design, Origin
from tileviz.design.schedule import Schedule, as_count, as_switch
from tileviz.findings import not_a, refusal
from tileviz.layout import ShapeLike, as_shape

Synchronisation = Literal["auto", "manual"]

# The options that say how a program is scheduled. Each may be a dict, by the names of operations.
CHOICES = ("tile", "cores", "depth", "stationary", "multicast", "fuse", "vectorize")
_DOUBLE_BUFFERED = 2


class Options(NamedTuple):
    """The choices that a user may make. None leaves a choice to the compiler."""

    tile: ShapeLike | None = None
    cores: int | None = None  # the most to use
    depth: int | None = None  # copies of each local buffer
    sync: Synchronisation = "auto"
    mapping: Mapping[str, Any] | None = None  # where each tensor lies, by its name
    stationary: str | None = None  # the tensor whose blocks each core fetches only once
    multicast: bool | None = None
    fuse: bool | None = None
    vectorize: bool | None = None
    grid: tuple[int, ...] | None = None  # the rows and columns that make up `cores`
    named: Mapping[str, Mapping[str, Any]] = {}  # the choices that were given as dicts
    schedule: Schedule | None = None  # which makes all the choices

    @classmethod
    def parsed(
        cls, sync: Synchronisation = "auto", mapping: Any = None, schedule: Any = None, **given: Any
    ) -> "Options":
        """Return the options of a call of `tv.compile`, or refuse a value of the wrong kind."""
        if sync not in get_args(Synchronisation):
            raise refusal(f"sync is {sync!r}. Use 'auto' or 'manual'.")
        values = {key: _checked(key, value) for key, value in given.items() if value is not None}
        named = {key: value for key, value in values.items() if isinstance(value, Mapping)}
        plain = {key: value for key, value in values.items() if key not in named}
        if isinstance(grid := plain.get("cores"), tuple):
            plain |= {"cores": math.prod(grid), "grid": grid}
        options = cls(**plain, sync=sync, mapping=mapping, named=named)
        if schedule is None:
            return options
        if not isinstance(schedule, Schedule):
            raise refusal(f"schedule takes a design's .schedule, {not_a(schedule)}")
        if values:
            raise refusal(
                f"Both schedule= and {min(values)}= are given. Leave one out, or make the change "
                "with schedule.edited."
            )
        return options.following(schedule)

    @classmethod
    def of(cls, origin: Origin) -> "Options":
        """Return the options that an origin records. `Target.options_of` adds the mapping."""
        sync: Synchronisation = "manual" if origin.manual else "auto"
        depth = None if origin.schedule or origin.depth == _DOUBLE_BUFFERED else origin.depth
        return cls(origin.tile or origin.blocks or None, origin.cores, depth, sync)

    def following(self, schedule: Schedule) -> "Options":
        """Return the options that follow a schedule, with these ones' `sync` and `mapping`."""
        options = Options(sync=self.sync, mapping=self.mapping, schedule=schedule)
        if schedule.form == "blocks":
            return options._replace(cores=schedule.cores)
        (nest,) = schedule.groups
        return options._replace(
            tile=(*nest.tile.values(),) or None, cores=nest.cores, depth=nest.depth
        )

    def without(self, options: Collection[str]) -> "Options":
        """Return it with some choices left to the compiler."""
        dropped: dict[str, Any] = dict.fromkeys(key for key in CHOICES if key in options)
        dropped |= {"grid": None} if "cores" in options else {}
        named = {key: value for key, value in self.named.items() if key not in options}
        return self._replace(**dropped, named=named)

    @property
    def loop_depth(self) -> int:
        """The depth of a loop nest's buffers, for which there is no search."""
        return self.depth or _DOUBLE_BUFFERED


def _checked(option: str, value: Any, levels: int = 2) -> Any:
    """Return a choice in plain Python types. Dicts name operations, and within those, axes."""
    if isinstance(value, Mapping) and levels > (option not in ("tile", "cores")):
        return {str(key): _checked(option, each, levels - 1) for key, each in value.items()}
    if option in ("multicast", "fuse", "vectorize"):
        return as_switch(option, value)
    if option == "stationary":
        if not isinstance(value, str):
            raise refusal(f'stationary takes the name of a tensor, such as "a", {not_a(value)}')
        return value
    if option != "depth" and levels and isinstance(value, tuple | list | np.ndarray):
        sides = tuple(as_count(f"A side of {option}", side) for side in value)
        if sides:
            return sides[0] if option == "cores" and len(sides) == 1 else sides
    return as_count(option, value)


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
        return self.options.loop_depth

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
