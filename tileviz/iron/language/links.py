"""What a fifo's handle can be attached to, other than a worker."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tileviz.findings import here
from tileviz.iron.faults import Partial, misuse
from tileviz.iron.language.devices import AnyMemTile, Tile, pin_of
from tileviz.iron.language.renamed import old_keywords
from tileviz.iron.language.scope import flattened

if TYPE_CHECKING:
    from tileviz.iron.language.fifos import ObjectFifoHandle

    Handles = ObjectFifoHandle | Sequence[ObjectFifoHandle]

__all__ = ["ObjectFifoEndpoint", "ObjectFifoLink", "RuntimeEndpoint"]

_numbers = itertools.count()


class ObjectFifoEndpoint(Partial):
    """On its own, it is a tile that only sends a fifo's initial values."""

    kind = "forward"
    offsets: tuple[int, ...] = ()

    @old_keywords
    def __init__(self, tile: Tile | None) -> None:
        self.tile, self.pin = tile, pin_of(tile)
        self.number, self.source = next(_numbers), here()


class RuntimeEndpoint(ObjectFifoEndpoint):
    def __init__(self, tile: Tile | None = None) -> None:
        super().__init__(tile)


class ObjectFifoLink(ObjectFifoEndpoint):
    @old_keywords
    def __init__(
        self,
        srcs: "Handles",
        dsts: "Handles",
        tile: Tile | None = AnyMemTile,
        src_offsets: Sequence[int] | None = None,
        dst_offsets: Sequence[int] | None = None,
    ) -> None:
        super().__init__(tile)
        self.inputs: list[ObjectFifoHandle] = list(flattened([srcs]))
        self.outputs: list[ObjectFifoHandle] = list(flattened([dsts]))
        if min(len(self.inputs), len(self.outputs)) != 1:
            raise misuse("A link joins many fifos into one, or splits one into many.")
        if any(h.is_producer for h in self.inputs) or not all(h.is_producer for h in self.outputs):
            raise misuse("A link reads .cons() handles and writes .prod() handles.")
        offsets = src_offsets if len(self.inputs) > 1 or dst_offsets is None else dst_offsets
        self.offsets = () if offsets is None else tuple(offsets)
        if len(self.inputs) > 1:
            self.kind = "join"
        elif len(self.outputs) > 1 or any(self.offsets):
            self.kind = "split"
        for handle in (*self.inputs, *self.outputs):
            handle.endpoint = self
