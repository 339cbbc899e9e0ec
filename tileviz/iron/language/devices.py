"""Devices and tiles, and which device a script is building for."""

import enum
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, ClassVar, Self

from tileviz.design.model import ANYWHERE, Design, Pin
from tileviz.iron.errors import Missing, Partial, misuse, unsupported
from tileviz.machine.parameters import parse_name
from tileviz.targets import chip
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.chip import TILE_TYPES


class AIETileType(enum.IntEnum):
    CoreTile = 0
    MemTile = 1
    ShimNOCTile = 2
    ShimPLTile = 3


class AIEArch(enum.IntEnum):
    AIE1 = 1
    AIE2 = 2
    AIE2p = 3


class Tile(Partial):
    """A place on the array. What is left out is the placer's choice."""

    def __init__(
        self,
        col: int | None = None,
        row: int | None = None,
        *,
        tile_type: AIETileType | None = None,
        allocation_scheme: str | None = None,
    ) -> None:
        self.col, self.row, self.tile_type = col, row, tile_type
        self.allocation_scheme = allocation_scheme

    def copy(self) -> "Tile":
        return Tile(self.col, self.row, tile_type=self.tile_type)

    def __repr__(self) -> str:
        return f"Tile({self.col}, {self.row})"


AnyShimTile = Tile(tile_type=AIETileType.ShimNOCTile)
AnyMemTile = Tile(tile_type=AIETileType.MemTile)
AnyComputeTile = Tile(tile_type=AIETileType.CoreTile)


def pin_of(tile: Tile | None) -> Pin:
    if tile is not None and not isinstance(tile, Tile):
        raise misuse(f"This needs a Tile, such as Tile(0, 2), not {tile!r}.")
    return (tile.col, tile.row) if tile else ANYWHERE


def is_core(tile: Tile | None) -> bool:
    return tile is not None and (tile.tile_type is AIETileType.CoreTile or (tile.row or 0) > 1)


class Device(Partial):
    target: ClassVar[str]

    def __new__(cls) -> Self:
        if cls.target not in NPUS:
            raise unsupported(f"the Versal device {cls.__name__}", "Use NPU1 or NPU2.")
        return super().__new__(cls)

    def __init__(self) -> None:
        self._tiles = NPUS[self.target].chip.tiles
        self.cols, self.rows = (last + 1 for last in max(self._tiles))
        self.arch = AIEArch.AIE2p if self.target.startswith("npu2") else AIEArch.AIE2

    def get_tile_type(self, col: int, row: int) -> AIETileType:
        if (col, row) not in self._tiles:
            raise misuse(f"{self.target} has no tile ({col}, {row}).")
        return AIETileType[TILE_TYPES[self._tiles[col, row]]]

    def tile_iterator(self) -> Iterator[Tile]:
        return (Tile(*place, tile_type=self.get_tile_type(*place)) for place in sorted(self._tiles))

    def _tiles_of(self, type: AIETileType) -> list[Tile]:
        return [tile for tile in self.tile_iterator() if tile.tile_type is type]

    get_compute_tiles = partialmethod(_tiles_of, AIETileType.CoreTile)
    get_mem_tiles = partialmethod(_tiles_of, AIETileType.MemTile)
    get_shim_tiles = partialmethod(_tiles_of, AIETileType.ShimNOCTile)

    def resolve(self) -> str:
        return self.target

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _device_class(target: str) -> type[Device]:
    """Return the class of a target: npu1_2col is NPU1Col2."""
    name = re.sub(r"_(\d)COL", r"Col\1", target.upper())
    return type(name, (Device,), {"target": target})


_CLASSES = {name: _device_class(name) for name in (*NPUS, "xcvc1902", "xcve2302", "xcve2802")}
globals().update({kind.__name__: kind for kind in _CLASSES.values()})


def from_name(name: str, *, n_cols: int | None = 1) -> Device:
    family = "npu1" if name.lower() == "npu" else name.lower()
    if family not in _CLASSES:
        raise misuse(f"There is no device '{name}'. Use npu, npu1 or npu2.")
    whole = _CLASSES[family]()
    if n_cols in (None, whole.cols):
        return whole
    if (narrow := f"{family}_{n_cols}col") not in _CLASSES:
        raise misuse(f"{family} has 1 to {whole.cols} columns, not {n_cols}.")
    return _CLASSES[narrow]()


@dataclass
class Bench:
    attached: str = "npu1"  # the NPU that this machine pretends to have
    chosen: Device | None = None
    changes: tuple[tuple[str, Any], ...] = ()  # to its parameters, which a script does not see
    xclbins: tuple[tuple[str, Design], ...] = ()  # each after the pattern of the paths that load it

    def target_of(self, device: Device) -> str:
        """Return the target of a design that is built for a device."""
        return chip(device.target, **dict(self.changes)).name


bench = Bench()


def attach(name: str) -> None:
    stock, changes = parse_name(name)
    bench.attached, bench.changes = from_name(stock, n_cols=None).target, tuple(changes.items())


def get_current_device(*, probe_runtime: bool = True) -> Device:
    return bench.chosen or _CLASSES[bench.attached]()


def require_device(device: Any) -> Device:
    if isinstance(device, Missing):
        device()  # refuses it by its own name
    if not isinstance(device, Device):
        raise misuse(f"This needs a device, such as NPU1() or from_name(...), not {device!r}.")
    return device


def set_current_device(device: Device | None) -> None:
    bench.chosen = None if device is None else require_device(device)


@contextmanager
def building_for(device: Device) -> Iterator[None]:
    """Make a Program's device the current one, so that its kernels are compiled for that."""
    before, bench.chosen = bench.chosen, device
    try:
        yield
    finally:
        bench.chosen = before


def resolve_target_arch(device: Device | None = None) -> str:
    return (device or get_current_device()).arch.name.lower()


ensure_current_device = detect_npu_device = get_current_device

__all__ = [
    "AIEArch",
    "AIETileType",
    "AnyComputeTile",
    "AnyMemTile",
    "AnyShimTile",
    "Device",
    "Tile",
    "detect_npu_device",
    "ensure_current_device",
    "from_name",
    "get_current_device",
    "resolve_target_arch",
    "set_current_device",
]
__all__ += [kind.__name__ for kind in _CLASSES.values()]
