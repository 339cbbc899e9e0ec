"""Listens to the memory accesses of generated code, to find races or to keep a journal."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tileviz.ir import nodes as n
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.walk import refs, statements
from tileviz.kernels import Kernel
from tileviz.layout import Array
from tileviz.machine import Processor
from tileviz.sim.liveness import written_refs
from tileviz.sim.ordering import Access, Shadow

# An object's number on its port, and where in it an access starts: a number, or one for each lane.
Place = tuple[int, Any]
# One execution of a statement: its position, the shape of its lanes if it is vectorised, and the
# place of each of its references that is watched.
Entry = tuple[int, tuple[int, ...], Sequence[Place | None]]


def elements_of(ref: n.Ref, start: Any, facts: Facts) -> Array:
    """The flat position of each element that a reference names, in the shape of its value."""
    return np.asarray(facts.offsets(ref) + start)


def race_watcher(
    at: int, actor: Processor, kernels: Mapping[str, Kernel], shadows: Mapping[int | None, Shadow]
) -> Callable[[Entry], None]:
    facts, written = facts_of(actor.program, actor.types), list(statements(actor.program.body))

    @functools.cache
    def accesses(position: int) -> list[tuple[int, Callable[[Access, Array], None], Access, Array]]:
        """A statement's reads, and then its writes."""
        statement = written[position]
        targets = written_refs(statement, kernels, facts)
        is_opaque = isinstance(statement, n.Call) and not kernels[statement.kernel].stock
        return [
            (
                number,
                shadow.inspect if is_opaque else shadow.touch,
                Access(at, any(ref is t for t in targets), statement.source),
                facts.offsets(ref).ravel(),
            )
            for number, ref in reversed(list(enumerate(refs(statement))))
            if (shadow := shadows.get(actor.bindings[facts.slot_of(ref)].pool))
        ]

    def watch(entry: Entry) -> None:
        position, _, places = entry
        for number, touch, access, offsets in accesses(position):
            if place := places[number]:
                touch(access, (offsets + place[1]).ravel())

    return watch
