"""One step of the Studio's history: a design, and what the Studio knows beside it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tileviz.design import Design
from tileviz.ir import Program, Slot
from tileviz.widgets.feeds import Feeds


class Typed(NamedTuple):
    """A body as the user typed it, with its comments, and what tracing it gave."""

    text: str
    slots: tuple[Slot, ...]
    program: Program


@dataclass(frozen=True, eq=False)
class Document:
    design: Design
    feeds: Feeds = field(default_factory=Feeds)
    typed: tuple[Typed, ...] = ()

    def holding(self, design: Design) -> "Document":
        return replace(self, design=design, feeds=self.feeds.within(design))

    def same_as(self, other: "Document") -> bool:
        mine, theirs = ((each.design, each.feeds.chosen, each.typed) for each in (self, other))
        return mine == theirs
