"""Repairs a placement by local search, for any target that can say what is wrong with one."""

import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from tileviz.machine.model import Tile
from tileviz.machine.routing import distance

Site = TypeVar("Site", bound=Hashable)  # something that needs a tile
Result = TypeVar("Result")


class Verdict(NamedTuple, Generic[Site, Result]):
    excess: float  # 0 for a legal placement
    suspects: Sequence[Site]  # whose moving might help
    result: Result


def repair(
    start: dict[Site, Tile],
    choices: Mapping[Site, Sequence[Tile]],
    judge: Callable[[dict[Site, Tile]], Verdict[Site, Result]],
    budget: int,
) -> Result:
    """The result for the best placement found within `budget` judgements.

    It takes any move that helps. When none does, it takes one that does no harm, at random.
    """
    chance = random.Random(0)
    placement, verdict = start, judge(start)
    best, seen = verdict, {tuple(start.values())}
    while verdict.excess:
        level = []
        for moved in _moves(placement, verdict.suspects, choices):
            if tuple(moved.values()) in seen:
                continue
            if len(seen) > budget:
                return best.result
            seen.add(tuple(moved.values()))
            outcome = judge(moved)
            if outcome.excess < verdict.excess:
                placement, verdict, best = moved, outcome, outcome
                break
            if outcome.excess == verdict.excess:
                level.append((moved, outcome))
        else:
            if not level:
                break
            placement, verdict = chance.choice(level)
    return best.result


def _moves(
    placement: dict[Site, Tile], suspects: Sequence[Site], choices: Mapping[Site, Sequence[Tile]]
) -> Iterator[dict[Site, Tile]]:
    """Short moves first. A site may join the others on a tile, or swap with one of them."""
    moves = [(site, tile) for site in suspects for tile in choices[site] if tile != placement[site]]
    for site, tile in sorted(moves, key=lambda move: distance(placement[move[0]], move[1])):
        for other, there in placement.items():
            if there == tile and placement[site] in choices[other]:
                yield placement | {site: tile, other: placement[site]}
        yield placement | {site: tile}
