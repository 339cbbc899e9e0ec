"""IRON lists no design's fifos or links. They are whatever its workers and its host can reach."""

import operator
from collections.abc import Iterable
from typing import Any

from tileviz.iron.language.fifos import ObjectFifo, ObjectFifoHandle
from tileviz.iron.language.links import ObjectFifoLink


def handles_of(fifo: ObjectFifo) -> list[ObjectFifoHandle]:
    return [fifo.producer, *fifo.consumers] if fifo.producer else fifo.consumers


def connected(parts: Iterable[Any]) -> list[ObjectFifo]:
    """The fifos among `parts`, and all that links join to them."""
    waiting = [part.fifo if isinstance(part, ObjectFifoHandle) else part for part in parts]
    found: set[ObjectFifo] = set()
    while waiting:
        if isinstance(fifo := waiting.pop(), ObjectFifo) and fifo not in found:
            found.add(fifo)
            for link in (handle.endpoint for handle in handles_of(fifo)):
                if isinstance(link, ObjectFifoLink):
                    waiting += [handle.fifo for handle in (*link.inputs, *link.outputs)]
    return in_order(found, ObjectFifo)


def in_order(parts: Iterable[Any], kind: type[Any]) -> list[Any]:
    """Those of one kind, as the script made them."""
    return sorted({p for p in parts if isinstance(p, kind)}, key=operator.attrgetter("number"))
