"""Listens to the memory accesses of generated code, to find races or to keep a journal."""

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
    steps = np.ix_(*(np.arange(size) * stride for size, stride in facts.dimensions(ref)))
    return np.asarray(sum(steps, start))


def race_watcher(
    at: int, actor: Processor, kernels: Mapping[str, Kernel], shadows: Mapping[int | None, Shadow]
) -> Callable[[Entry], None]:
    facts, written = facts_of(actor.program, actor.types), list(statements(actor.program.body))

    def watch(entry: Entry) -> None:
        position, _, places = entry
        statement = written[position]
        targets = written_refs(statement, kernels, facts)
        for ref, place in reversed(list(zip(refs(statement), places, strict=True))):
            shadow = shadows.get(actor.bindings[facts.slot_of(ref)].pool)
            if place and shadow:
                access = Access(at, any(ref is target for target in targets), statement.source)
                shadow.touch(access, elements_of(ref, place[1], facts).ravel())

    return watch
