"""Answers playback's questions about one run. `widgets/src/playback/protocol.ts` is the other side."""

from functools import cached_property
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tileviz.analysis import traced
from tileviz.explore.contents import Contents, Place, contents, witnessed
from tileviz.findings import refusal
from tileviz.layout import ArrayType, as_dtype
from tileviz.sim import Run
from tileviz.sim.witness import Witness
from tileviz.views.tensor_picture import values_panel
from tileviz.widgets.film import Film

Index = Annotated[int, Meta(ge=0)]

_PANEL = (230, 170)
_WITNESSES_KEPT = 4


class Query(Struct, tag_field="want", tag=str.lower, forbid_unknown_fields=True):
    pass


class Opening(Query):
    pass


class Chapter(Query):
    number: Index


class Values(Query):
    pool: Index
    slot: Index
    cycle: Index


class Held(Struct):
    since: int
    until: int | None
    svg: str


class Projector:
    """It does no work until it is asked."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._witnesses: dict[Place, Witness] = {}

    @cached_property
    def film(self) -> Film:
        return Film(self.run)

    def answer(self, query: object) -> object:
        try:
            wanted = msgspec.convert(query, Opening | Chapter | Values)
        except msgspec.ValidationError as problem:
            raise refusal(f"Playback cannot do that: {problem}.") from None
        machine, trace = traced(self.run)
        pools = machine.pools
        match wanted:
            case Opening():
                return self.film.opening()
            case Chapter(number) if number < len(self.film.chapters):
                return self.film.chapter(number)
            case Values(pool, slot, cycle) if pool < len(pools) and slot < pools[pool].depth:
                cycle = min(cycle, trace.end)
                return held(contents(self.run, self._witness((pool, slot), cycle), cycle))
        raise refusal("This run has no such chapter or buffer.")

    def _witness(self, place: Place, cycle: int) -> Witness:
        kept = self._witnesses
        witness = kept.pop(place, None)
        if not (witness and witness.since <= cycle < witness.until):
            (witness,) = witnessed(self.run, [place], cycle)
        kept[place] = witness
        if len(kept) > _WITNESSES_KEPT:
            del kept[next(iter(kept))]
        return witness


def held(now: Contents) -> Held:
    type = ArrayType(now.values.shape, as_dtype(now.values.dtype))
    picture = values_panel(f"buffer {now.buffer}", type, now.values, ~now.defined, size=_PANEL)
    return Held(now.since, now.until, picture.svg)
