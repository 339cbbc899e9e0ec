"""The passes in their order, with every Program on the way."""

from collections.abc import Sequence
from typing import NamedTuple

from tileviz.compiler.accesses import Grid
from tileviz.compiler.boxes import Tiling
from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.nests import Typed
from tileviz.compiler.passes import distribute, group, hoist, mask, pad, serialise, split, stage
from tileviz.design import Design, Origin
from tileviz.findings import refusal
from tileviz.ir import to_python
from tileviz.ir.verify import verify

_PASSES = (
    (pad.pad, pad.describe),
    (split.split, split.describe),
    (stage.stage, stage.describe),
    (mask.mask, mask.describe),
    (group.group, group.describe),
    (serialise.serialise, serialise.describe),
    (hoist.hoist, hoist.describe),
)
_DAMAGED = "The design's origin does not match its kernel. Compile the kernel again."


class Stage(NamedTuple):
    """The kernel after one pass."""

    name: str
    change: str  # in a sentence or two
    typed: Typed

    def __repr__(self) -> str:
        return f"# {self.name}: {self.change}\n{to_python(self.typed.program)}"


class Schedule(NamedTuple):
    """All the choices that decide a compiled design."""

    tiling: Tiling
    cores: int
    depth: int
    order: Sequence[int]

    @classmethod
    def of(cls, design: Design) -> "Schedule":
        origin = design.origin
        if origin is None:
            raise refusal(
                f"'{design.name}' has no kernel behind it: it was drawn or built, or edited after "
                "it was compiled. Use a design straight from tv.compile.",
                "unsupported",
            )
        tensors = {tensor.name: tensor.type for tensor in design.tensors}
        kernel = TracedKernel(origin.program, tensors, dict(origin.windows))
        if len(origin.program.params) != len(tensors):
            raise refusal(_DAMAGED)
        verify(kernel.program, kernel.types)
        grid = Grid.of(kernel)
        if not sorted(origin.order) == [*range(len(origin.tile))] == [*range(len(grid.axes))]:
            raise refusal(_DAMAGED)
        tiling = Tiling(grid, origin.tile, origin.trips, origin.clips)
        return cls(tiling, origin.cores, origin.depth, origin.order)

    @property
    def origin(self) -> Origin:
        tiling, kernel = self.tiling, self.tiling.grid.kernel
        choices = tiling.tile, tiling.trips, tiling.clips, self.cores, self.depth, tuple(self.order)
        return Origin(kernel.program, tuple(kernel.windows.items()), *choices)

    def stages(self) -> list[Stage]:
        tiling = self.tiling
        done = [Stage("kernel", "The kernel as it was written.", tiling.grid.typed)]
        for rewrite, describe in _PASSES:
            before = done[-1].typed
            after = rewrite(before, tiling)
            is_idle = after == before and rewrite is hoist.hoist
            change = "Nothing is repeated that could be hoisted." if is_idle else describe(tiling)
            done.append(Stage(rewrite.__name__, change, after))
        dealt = distribute.distribute(done[-1].typed, tiling, self.cores, self.order)
        change = distribute.describe(tiling, self.cores, self.depth)
        return [*done, Stage("distribute", change, dealt)]
