"""The layout viewer. Python draws each frame; hovering and playback stay in the browser."""

from typing import Any

import anywidget
import msgspec
import numpy as np
import traitlets

from tileviz.design import Design
from tileviz.findings import DesignError
from tileviz.layout import Pattern, ShapeLike
from tileviz.sim import Run
from tileviz.views.cells import WHOLE, Cells, plane_of
from tileviz.views.layout_colours import Show
from tileviz.views.layout_picture import drawn, shows_of
from tileviz.views.picture import Picture
from tileviz.views.surveys import Survey, survey, touched_tensors
from tileviz.widgets.assets import as_json, script, sheet, synced
from tileviz.widgets.sliders import sliders_of, with_numbers


class Wish(msgspec.Struct, frozen=True):
    """What the controls say. `widgets/src/small/frame.ts` is the other side."""

    numbers: tuple[int, ...]
    tensor: str | None
    show: Show
    region: tuple[tuple[int, int], tuple[int, int]] | None = None


class LayoutViewer(anywidget.AnyWidget):
    """`tv.views.layout`, with sliders, zoom, playback, and facts under the pointer."""

    _esm = script("viewer")
    _css = sheet("small")

    _controls = synced()
    _frame = synced()
    _cells = traitlets.Bytes().tag(sync=True)
    _reply = synced()

    def __init__(
        self,
        subject: Pattern | Design | Run | ShapeLike,
        of: ShapeLike | str | None = None,
        *,
        tile: ShapeLike | None = None,
        face: ShapeLike | None = None,
        show: Show = "order",
    ) -> None:
        self._survey = found = survey(subject, of, tile, face)
        self._design = subject.design if isinstance(subject, Run) else subject
        tensors = touched_tensors(self._design) if isinstance(self._design, Design) else []
        sliders = sliders_of(found)
        self._face = found.tiles.face if found.tiles.has_faces else None
        self._wish = Wish(tuple(s.value for s in sliders), found.title if tensors else None, show)
        controls = {"sliders": sliders, "tensors": tensors, "shows": shows_of(found)}
        super().__init__(_controls=as_json(controls))
        self._show(found, self._wish)
        self.on_msg(self._receive)

    @property
    def pattern(self) -> Pattern | None:
        """As the sliders have left it."""
        return self._survey.pattern

    @property
    def picture(self) -> Picture:
        """What it shows now, in a form that survives in a saved notebook."""
        return self._picture

    def _receive(self, _: object, message: dict[str, Any], __: object) -> None:
        reply = {"id": message["id"], "refusal": ""}
        with self.hold_sync():
            try:
                wish = msgspec.convert(message["wish"], Wish)
                self._show(self._surveyed(wish), wish)
            except DesignError as refusal:
                reply["refusal"] = refusal.findings[0].message
            except Exception as fault:
                # A handler's traceback shows nowhere in a notebook.
                reply["refusal"] = f"That failed with {fault!r}."
                raise
            finally:
                self._reply = as_json(reply)

    def _surveyed(self, wish: Wish) -> Survey:
        if wish.tensor != self._wish.tensor:
            return survey(self._design, wish.tensor)
        if wish.numbers != self._wish.numbers:
            return with_numbers(self._survey, wish.numbers, self._face)
        return self._survey

    def _show(self, found: Survey, wish: Wish) -> None:
        """A refusal changes nothing."""
        if found.tiles.padded != self._survey.tiles.padded:
            wish = msgspec.structs.replace(wish, region=None)
        region = (slice(*wish.region[0]), slice(*wish.region[1])) if wish.region else WHOLE
        cells, tiles = Cells.of(found, region), found.tiles
        self._picture = drawn(cells, [wish.show])
        self._survey, self._wish = found, wish
        facts = {
            "element": cells.element,
            "address": cells.address,
            "tile": tiles.number(cells.index),
            "lane": tiles.lane(cells.index),
            "first": cells.first,
            "visits": cells.visits,
            "core": cells.core,
        }
        self._cells = np.array(list(facts.values()), "<i4").tobytes()
        self._frame = as_json(
            {
                "wish": wish,
                "svg": self._picture.svg,
                "facts": list(facts),
                "rows": (cells.rows.start, cells.rows.stop, cells.rows.step),
                "columns": (cells.columns.start, cells.columns.stop, cells.columns.step),
                "plane": plane_of(found),
                "shape": tiles.shape,
                "padded": tiles.padded,
                "isTiled": tiles.tile != tiles.shape or tiles.has_faces,
                "steps": found.steps,
                "pattern": found.pattern,
            }
        )

    def __repr__(self) -> str:
        return f"<LayoutViewer of {self._survey.title}>"
