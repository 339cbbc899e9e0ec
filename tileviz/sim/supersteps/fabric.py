"""Runs the rows of a lookup. A word has no address: it is heard if it comes on the right cycle."""

from typing import NamedTuple

import numpy as np

from tileviz.layout import Array
from tileviz.machine.rows import NOBODY, decoded, patched
from tileviz.machine.supersteps import Lookup

NOTHING = -1


class Burst(NamedTuple):
    """Words that one instruction of a sender puts on the exchange, one in each cycle."""

    leaves: int  # the cycle of the first, by the sender's clock
    arrives: int | None  # at the receiver's multiplexer; None if it is sent the other way
    first: int  # in words from the sender's base address
    count: int


def bursts(lookup: Lookup, sender: int) -> list[Burst]:
    route, found, position = lookup.routes[sender], [], 0
    for step in decoded(lookup.rows[sender], receives=False):
        if step.name in ("send", "more"):
            position = step.offset if step.name == "send" else position
            arrives = step.start + route.skew if step.operand & route.direction else None
            found.append(Burst(step.start, arrives, position, step.cycles))
            position += step.cycles
    return found


def exchanged(lookup: Lookup, selected: int) -> tuple[Array, Array]:
    """For each word of the receiver's buffer, its sender, and its distance from that one's base.

    `selected` is patched into the receiver's row. Both are NOTHING where no word was stored.
    """
    senders, words = np.full((2, lookup.count), NOTHING)
    row = patched(lookup.rows[lookup.receiver], lookup.routes[selected].source)
    steps = decoded(row, receives=True)
    # Each takes effect on its instruction's last cycle, and holds until the next of its kind.
    switches = (step for step in steps if step.name in ("mux", "both"))
    sources = [(s.end - 1, s.operand if s.name == "mux" else NOBODY) for s in switches]
    pointers = [(s.end - 1, s.operand) for s in steps if s.name in ("pointer", "both")]
    tiles, end = {route.source: tile for tile, route in lookup.routes.items()}, steps[-1].end
    for (opens, source), closes in zip(sources, _next_cycles(sources, end), strict=True):
        for burst in bursts(lookup, tiles[source]) if source in tiles else ():
            if burst.arrives is None:
                continue
            heard = np.arange(max(opens, burst.arrives), min(closes, burst.arrives + burst.count))
            for (since, base), until in zip(pointers, _next_cycles(pointers, end), strict=True):
                stored = heard + lookup.latency
                places = base + stored - since
                kept = (since <= stored) & (stored < until) & (places < lookup.count)
                senders[places[kept]] = tiles[source]
                words[places[kept]] = burst.first + heard[kept] - burst.arrives
    return senders, words


def _next_cycles(events: list[tuple[int, int]], end: int) -> list[int]:
    return [*(cycle for cycle, _ in events), end][1:]
