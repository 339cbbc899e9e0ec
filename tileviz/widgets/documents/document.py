"""One step of the Studio's history: a design, and what the Studio knows beside it."""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from tileviz.design import Design
from tileviz.explore.switching import Switchboard
from tileviz.findings import Finding
from tileviz.ir import Program, Slot
from tileviz.widgets.documents.feeds import Feeds
from tileviz.widgets.documents.recipe import Recipe
from tileviz.widgets.documents.reference import Reference


class Typed(NamedTuple):
    """A body as the user typed it, with its comments, and what tracing it gave."""

    text: str
    slots: tuple[Slot, ...]
    program: Program
    was_run: bool = True  # False for text from a file, which only an edit may run


@dataclass(frozen=True, eq=False)
class Document:
    design: Design
    feeds: Feeds = field(default_factory=Feeds)
    typed: tuple[Typed, ...] = ()
    recipe: Recipe | None = None
    reference: Reference = field(default_factory=Reference)
    data: bool = True  # whether its runs compute values
    switchboard: Switchboard | None = None  # so that a barrier can be switched on again

    def holding(self, design: Design) -> "Document":
        return replace(self, design=design, feeds=self.feeds.within(design))

    @property
    def faults(self) -> tuple[Finding, ...]:
        """Why its kernel does not compile. The design is then the last that did."""
        return self.recipe.faults if self.recipe else ()

    def same_as(self, other: "Document") -> bool:
        return all(getattr(self, each.name) == getattr(other, each.name) for each in fields(self))
