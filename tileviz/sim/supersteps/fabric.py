"""Runs the rows of a lookup. A word has no address: it is heard if it comes on the right cycle."""

from typing import NamedTuple

import numpy as np

from tileviz.layout import Array
from tileviz.machine.rows import NOBODY, Instruction, decoded, patched
from tileviz.machine.supersteps import Lookup

NOTHING = -1


class Burst(NamedTuple):
    """Words that one instruction of a sender puts on the exchange, one in each cycle."""

    leaves: int  # the cycle of the first, by the sender's clock
    arrives: int | None  # at the receiver's multiplexer; None if it is sent the other way
    first: int  # in words from the sender's base address
    words: int


class Window(NamedTuple):
    """Cycles for which the receiver keeps one source, or one start for its pointer."""

    value: int
    opens: int
    closes: int


def bursts(lookup: Lookup, sender: int) -> list[Burst]:
    route, found, position = lookup.routes[sender], [], 0
    for step in decoded(lookup.rows[sender], receives=False):
        if step.name in ("send", "more"):
            position = step.offset if step.name == "send" else position
            arrives = step.start + route.skew if step.operand & route.direction else None
            found.append(Burst(step.start, arrives, position, step.cycles))
            position += step.cycles
    return found


def listening(lookup: Lookup, selected: int) -> list[Window]:
    """Whom the receiver hears and when, once the sender `selected` is patched into its row."""
    steps = _receiver_steps(lookup, selected)
    switches = (step for step in steps if step.name in ("mux", "both"))
    return _windows([(s.operand if s.name == "mux" else NOBODY, s) for s in switches], steps[-1])


def exchanged(lookup: Lookup, selected: int) -> tuple[Array, Array]:
    """For each word of the receiver's buffer, its sender, and its distance from that one's base.

    Both are NOTHING where no word was stored.
    """
    senders, words = np.full((2, lookup.count), NOTHING)
    steps = _receiver_steps(lookup, selected)
    pointers = _windows([(s.operand, s) for s in steps if s.name in ("pointer", "both")], steps[-1])
    tiles = {route.source: tile for tile, route in lookup.routes.items()}
    for source, opens, closes in listening(lookup, selected):
        for burst in bursts(lookup, tiles[source]) if source in tiles else ():
            if burst.arrives is None:
                continue
            heard = np.arange(max(opens, burst.arrives), min(closes, burst.arrives + burst.words))
            for base, since, until in pointers:
                stored = heard + lookup.latency
                places = base + stored - since
                kept = (since <= stored) & (stored < until) & (places < lookup.count)
                senders[places[kept]] = tiles[source]
                words[places[kept]] = burst.first + heard[kept] - burst.arrives
    return senders, words


def _receiver_steps(lookup: Lookup, selected: int) -> tuple[Instruction, ...]:
    row = patched(lookup.rows[lookup.receiver], lookup.routes[selected].source)
    return decoded(row, receives=True)


def _windows(settings: list[tuple[int, Instruction]], last: Instruction) -> list[Window]:
    """Each takes effect on its instruction's last cycle, and holds until the next."""
    cycles = [*(step.end - 1 for _, step in settings), last.end]
    return [Window(value, cycles[at], cycles[at + 1]) for at, (value, _) in enumerate(settings)]
