"""What the builder hands out: light references to parts of the design in the making."""

from dataclasses import dataclass
from typing import Literal

from tileviz.design.model import ANYWHERE, End, Pin
from tileviz.layout import Pattern, ShapeLike, as_shape


@dataclass(frozen=True)
class Handle:
    """A tensor, buffer, barrier, worker or link."""

    name: str
    builder: object


@dataclass(frozen=True)
class FifoEnd:
    """One side of a fifo with its options, not yet attached to a node."""

    fifo: "FifoHandle"
    role: Literal["reader", "writer"]
    end: End


@dataclass(frozen=True)
class FifoHandle(Handle):
    def reader(
        self,
        *,
        depth: int | None = None,
        layout: Pattern | None = None,
        shape: ShapeLike | None = None,
        channel: int | None = None,
        tile: Pin = ANYWHERE,
    ) -> FifoEnd:
        """A consumer's end; several make a broadcast. `layout` is where arriving elements go."""
        own = None if shape is None else as_shape(shape)
        return FifoEnd(self, "reader", End(None, 0, depth, layout, own, channel=channel, tile=tile))

    def writer(
        self,
        *,
        depth: int | None = None,
        layout: Pattern | None = None,
        padding: tuple[tuple[int, int], ...] = (),
        pad_value: int = 0,
        channel: int | None = None,
        tile: Pin = ANYWHERE,
    ) -> FifoEnd:
        """The producer's end. `layout` is the order in which an object's elements are sent."""
        end = End(None, 0, depth, layout, None, padding, pad_value, channel, tile)
        return FifoEnd(self, "writer", end)
