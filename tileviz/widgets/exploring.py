"""What the sliders and the sweep viewer share: they take wishes, and open points in a Studio."""

import threading
from typing import Annotated, Any

import anywidget
import ipywidgets
import msgspec

from tileviz.explore import Point
from tileviz.findings import DesignError
from tileviz.widgets.assets import ASSETS, as_json, sheet, synced
from tileviz.widgets.studio import Studio

Position = Annotated[int, msgspec.Meta(ge=0)]


class Wish(msgspec.Struct, frozen=True):
    """A place along each slider, or the number of a point. See `widgets/src/small/asking.ts`."""

    id: int
    at: tuple[Position, ...]
    open: bool = False  # in the Studio


class Panel(anywidget.AnyWidget):
    _css = sheet("small") + (ASSETS / "exploring.css").read_text("utf-8")

    _content = synced()
    _state = synced()
    _reply = synced()


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """A panel, and below it a Studio from the first time that a point is opened."""

    def __init__(self, panel: Panel) -> None:
        super().__init__([panel])
        self.studio: Studio | None = None
        self._panel, self._turn = panel, threading.RLock()
        panel.on_msg(self._receive)

    def _open(self, point: Point) -> None:
        design = point.design
        inputs = point.maker.inputs_for(design)
        if self.studio and not inputs:
            self.studio.design = design
        else:
            # Inputs are given once, and may have another shape at each point.
            self.studio = Studio(design, inputs, data=False)
            self.children = (self._panel, self.studio)

    def _grant(self, wish: Wish) -> None:
        raise NotImplementedError

    def _receive(self, _: object, message: object, __: object) -> None:
        reply: dict[str, Any] = {"id": isinstance(message, dict) and message.get("id")}
        with self._turn:
            try:
                self._grant(msgspec.convert(message, Wish))
            except msgspec.ValidationError as problem:
                reply["refusal"] = f"That message is not understood: {problem}."
            except DesignError as refused:
                reply["refusal"] = refused.findings[0].message
            except BaseException as fault:
                # A handler's traceback shows nowhere in a notebook.
                reply["refusal"] = f"That failed with {fault!r}."
                raise
            finally:
                self._panel._reply = as_json(reply)
