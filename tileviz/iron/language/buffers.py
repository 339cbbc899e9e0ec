"""Buffers and barriers: what a worker shares with the host or its neighbours outside any fifo."""

import itertools
from typing import Any

import numpy as np

from tileviz.findings import here
from tileviz.ir.tracer.handles import BarrierHandle
from tileviz.ir.tracer.values import View
from tileviz.iron.errors import Partial, misuse, tell
from tileviz.iron.language.devices import Tile
from tileviz.iron.language.scope import scope
from tileviz.iron.language.types import ArrayHolder, spelled
from tileviz.iron.language.values import Memory
from tileviz.layout import convert

__all__ = ["Buffer", "GlobalBuffer", "LocalBuffer", "WorkerRuntimeBarrier"]

_numbers = itertools.count()


class Buffer(Memory):
    def __init__(
        self,
        type: Any = None,
        initial_value: Any = None,
        name: str | None = None,
        tile: Tile | None = None,
        use_write_rtp: bool = False,
        address: int | None = None,
    ) -> None:
        if type is None and initial_value is None:
            raise misuse("A Buffer needs a type or an initial value.")
        values = np.asarray(initial_value)
        self.held = ArrayHolder(type or spelled(values.shape, values.dtype.type))
        self.number, self.source = next(_numbers), here()
        self.name, self.tile = name or f"buf_{self.number}", tile
        self.is_parameter, self.has_worker = use_write_rtp, False
        self.initial = b"" if initial_value is None else initial_bytes(initial_value, self.held)

    @property
    def view(self) -> View:
        view: View = scope().stand_in(self, self.name, "buffer", self.held.type)
        return view

    @property
    def shape(self) -> tuple[int, ...]:
        return self.held.shape

    @property
    def dtype(self) -> Any:
        return self.held.dtype

    @property
    def op(self) -> "Buffer":
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        if scope().is_host and not self.is_parameter:
            raise misuse(f"The host cannot write '{self.name}'. Make it with use_write_rtp=True.")
        super().__setitem__(key, value)


class GlobalBuffer(Buffer):
    """The name of 2025. It tells which rule for `wait=True` a script was written for."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if scope().is_host and not self.has_worker:
            tell(f"no worker has '{self.name}', so this write is left out, as it was in IRON.")
        else:
            super().__setitem__(key, value)


LocalBuffer = GlobalBuffer


def initial_bytes(values: Any, holder: ArrayHolder) -> bytes:
    """Return the bytes of an array's initial values. One value fills the whole array."""
    if np.size(values) not in (1, holder.type.size):
        raise misuse(f"There are {np.size(values)} initial values for an array of {holder.type}.")
    content = convert(values, holder.type.dtype, "An initial value").tobytes()
    return content * (holder.type.nbytes // len(content))


class WorkerRuntimeBarrier(Partial):
    def __init__(self, initial_value: int = 0) -> None:
        """Make a barrier that starts at 0. IRON ignores `initial_value` too."""
        self.number, self.source = next(_numbers), here()
        self.name = "barrier"

    def stand_in(self) -> BarrierHandle:
        handle: BarrierHandle = scope().stand_in(self, self.name, "barrier")
        return handle

    def wait_for_value(self, value: int) -> None:
        self.stand_in().wait(value)

    def release_with_value(self, value: int) -> None:
        self.stand_in().add(value)

    def set(self, value: int) -> None:
        self.stand_in().set(value)
