"""What the browser's layout viewer asks for, in a widget or in the Studio."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from tileviz.design import Design, Tensor
from tileviz.design.sequence import host_sequence
from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import Pattern, Shape
from tileviz.views.layouts.cells import WHOLE, Cells, plane_of
from tileviz.views.layouts.layout_colours import Show
from tileviz.views.layouts.layout_picture import drawn, shows_of
from tileviz.views.layouts.surveys import Survey, survey, touched_tensors
from tileviz.widgets.layout_sliders import sliders_of, with_numbers


class Wish(msgspec.Struct, frozen=True):
    """What the controls say. `widgets/src/small/frame.ts` is the other side."""

    numbers: tuple[int, ...]
    tensor: str | None
    show: Show
    region: tuple[tuple[int, int], tuple[int, int]] | None = None


class Layouts:
    """A layout, as the controls have left it. With a design, they offer its other tensors."""

    def __init__(self, found: Survey, show: Show = "order", design: Design | None = None) -> None:
        self.survey, self._design, sliders = found, design, sliders_of(found)
        self._face = found.tiles.face if found.tiles.has_faces else None
        tensor = None if found.cores is None else found.title
        self.wish = Wish(tuple(slider.value for slider in sliders), tensor, show)
        tensors = touched_tensors(design) if design else []
        self.controls = {"sliders": sliders, "tensors": tensors, "shows": shows_of(found)}

    def frame(self, wish: Wish) -> dict[str, Any]:
        """A refusal changes nothing."""
        found = self._surveyed(wish)
        if self.survey.tiles.padded != found.tiles.padded:
            wish = msgspec.structs.replace(wish, region=None)
        region = (slice(*wish.region[0]), slice(*wish.region[1])) if wish.region else WHOLE
        cells, tiles = Cells.of(found, region), found.tiles
        self.picture = drawn(cells, [wish.show])
        self.survey, self.wish = found, wish
        facts = {
            "element": cells.element,
            "address": cells.address,
            "tile": tiles.number(cells.index),
            "lane": tiles.lane(cells.index),
            "first": cells.first,
            "visits": cells.visits,
            "core": cells.core,
        }
        return {
            "wish": wish,
            "svg": self.picture.svg,
            "facts": list(facts),
            "cells": np.array(list(facts.values()), "<i4").tobytes(),
            "rows": (cells.rows.start, cells.rows.stop, cells.rows.step),
            "columns": (cells.columns.start, cells.columns.stop, cells.columns.step),
            "plane": plane_of(found),
            "shape": tiles.shape,
            "padded": tiles.padded,
            "isTiled": tiles.tile != tiles.shape or tiles.has_faces,
            "steps": found.steps,
            "pattern": found.pattern,
        }

    def _surveyed(self, wish: Wish) -> Survey:
        if self._design and wish.tensor != self.wish.tensor:
            return survey(self._design, wish.tensor)
        if len(wish.numbers) != len(self.wish.numbers):
            raise refusal("This layout needs one number for each of its sliders.")
        if wish.numbers != self.wish.numbers:
            return with_numbers(self.survey, wish.numbers, self._face)
        return self.survey


def layouts_in(design: Design) -> dict[str, Callable[[], Survey]]:
    """The tensors of a tiled kernel; or else each tensor and fifo that a DMA walks, by the first
    pattern that it has."""
    if design.origin and design.origin.tile:
        return {name: functools.partial(survey, design, name) for name in touched_tensors(design)}
    found: dict[str, Callable[[], Survey]] = {}
    for name, pattern, shape in _walks(design):
        found.setdefault(name, functools.partial(survey, pattern, shape))
    return found


def _walks(design: Design) -> Iterator[tuple[str, Pattern, Shape]]:
    sequence = host_sequence(design)
    bound = design.bound(sequence)
    for step in statements(sequence.program.body):
        if isinstance(step, n.Transfer) and isinstance(tensor := bound[step.tensor], Tensor):
            # An offset that a loop works out differs from trip to trip.
            offset = int(step.offset.number) if isinstance(step.offset, n.Const) else 0
            yield tensor.name, Pattern(step.sizes, step.strides, offset), tensor.type.shape
    for fifo in design.fifos:
        for end in (end for end in fifo.ends if not design.is_host(end)):
            if end.layout:
                yield fifo.name, end.layout, fifo.type_at(end).shape
