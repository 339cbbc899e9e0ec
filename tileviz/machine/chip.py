"""A Chip: the grid, the clock and the costs of one accelerator, as data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from tileviz.findings import refusal
from tileviz.ir.scalar import LibraryRoutine
from tileviz.kernels import VectorUnit
from tileviz.machine.calibration import Calibration
from tileviz.machine.omissions import Omission
from tileviz.machine.parameters import Parameters
from tileviz.tables import as_html, as_text

Tile = tuple[int, int]  # column, row
Hop = tuple[Tile, Tile]
TileKind = Literal["core", "memory", "interface"]


class Costs(NamedTuple):
    """What a core's primitives cost, in cycles."""

    operation: int = 0  # one scalar load, store or arithmetic operation
    release: int = 0  # an acquire and its release, charged at the release
    task: int = 0  # a transfer or a copy is queued
    token: int = 0  # the host learns that what it awaits is done
    read_start: int = 0  # from the start of a fill or a read to its first word
    write_end: int = 0  # from the last word of a drain or a write to its completion
    lanes: int = 1  # operations done at once, where traced bodies run on a vector unit
    macs: int | None = None  # in a cycle, where a matrix unit does their matrix products
    line: int = 64  # bytes that a cache barrier covers in one operation
    routines: tuple[LibraryRoutine, ...] = ()  # for the scalar arithmetic that takes a library call
    reduction: int = 0  # each result of a sum, a maximum or a minimum, on one lane
    reciprocal: int = 0  # each element of a divisor that is not a constant, on one lane
    start: int = 0  # from a launch to a core's first statement
    matrix_side: int = 1  # the matrix unit pads each side of a product to a multiple of this
    gather: int = 0  # each single element that a `take` picks out of a row, on one lane


@dataclass(frozen=True, repr=False)
class Chip:
    """The facts about a chip that do not depend on the design that it runs.

    Each parameter is an attribute, and a notebook shows them all as a table.

    Example:
        >>> tv.chip("mesh", rows=8).rows
        8
    """

    parameters: Parameters
    tiles: Mapping[Tile, TileKind]
    titles: Mapping[TileKind, str]  # what its makers call each kind of tile
    costs: Costs
    vector_unit: VectorUnit
    stock_calibrations: tuple[Calibration, ...]  # of the unchanged chip, the most specific first
    omissions: tuple[Omission, ...] = ()
    dispatch_seconds: float = 0  # the host's time to issue a call, which overlaps the call before

    @cached_property
    def name(self) -> str:
        """The name of its target, with any changes, as in "mesh(rows=8)"."""
        return self.parameters.name

    @property
    def clock_hz(self) -> float:
        """The frequency of its clock."""
        return self.parameters["clock_hz"].value

    @property
    def launch_seconds(self) -> float:
        """What the host takes for a launch, on top of the cycles."""
        return self.parameters["launch_seconds"].value

    def launch_of(self, cycles: int) -> float:
        """Return the seconds that a call of some cycles takes on top of them.

        Args:
            cycles: How long the call runs on the chip.

        Example:
            >>> round(tv.chip("wormhole", traced=0).launch_of(9000) * 1e6)
            40
        """
        return max(self.launch_seconds, self.dispatch_seconds - cycles / self.clock_hz)

    @property
    def calibrations(self) -> tuple[Calibration, ...]:
        """How far its times can be trusted, for each kind of work."""
        if self.parameters.changes:
            return (Calibration("not calibrated, as the chip was changed"),)
        return self.stock_calibrations

    @property
    def calibration(self) -> str:
        """The first of its calibrations, in words. `run.accuracy` gives the one for a run."""
        return str(self.calibrations[0])

    @cached_property
    def cores(self) -> int:
        """The number of its cores."""
        return sum(kind == "core" for kind in self.tiles.values())

    @cached_property
    def width(self) -> int:
        """The columns of tiles, of whatever kind."""
        return 1 + max(column for column, _ in self.tiles)

    @cached_property
    def height(self) -> int:
        """The rows of tiles, of whatever kind."""
        return 1 + max(row for _, row in self.tiles)

    def core(self, column: int, row: int) -> Tile:
        """Return the tile of a core, given its place in the grid of cores alone.

        Args:
            column: Its column, from 0.
            row: Its row, from 0.

        Example:
            >>> tv.chip("wormhole").core(4, 0)
            (6, 1)
        """
        columns, rows = self._core_axes
        if column not in range(len(columns)) or row not in range(len(rows)):
            raise refusal(
                f"{self.name} has no core ({column}, {row}). Its cores go from (0, 0) to "
                f"({len(columns) - 1}, {len(rows) - 1})."
            )
        return columns[column], rows[row]

    @cached_property
    def _core_axes(self) -> list[list[int]]:
        cores = (tile for tile, kind in self.tiles.items() if kind == "core")
        return [sorted(set(axis)) for axis in zip(*cores, strict=True)]

    def title_of(self, tile: Tile) -> str:
        """Return what the chip's makers call a tile, such as "memory tile"."""
        return self.titles[self.tiles[tile]]

    def __getattr__(self, name: str) -> Any:
        if name == "parameters":  # not yet set, in a copy that is being made
            raise AttributeError(name)
        return getattr(self.parameters, name)

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self.parameters]

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Chip {self.name}: {self.calibration}>\n{as_text(self.parameters.table(), [1])}"

    def _repr_html_(self) -> str:
        return as_html(self.parameters.table(), [1], f"{self.name}: {self.calibration}")
