"""The base of the small widgets that answer the browser. `widgets/src/small/line.ts` asks."""

import threading
from typing import Any

import anywidget
import msgspec

from tileviz.findings import DesignError
from tileviz.widgets.assets import as_json, sheet, synced


class Answering(anywidget.AnyWidget):
    """Every message gets a reply, together with whatever state it changed."""

    _css = sheet("small")
    _reply = synced()

    def __init__(self, **state: Any) -> None:
        super().__init__(**state)
        self._turn = threading.RLock()  # the browser's messages come on a thread of their own
        self.on_msg(self._receive)

    def _answer(self, message: object) -> object:
        raise NotImplementedError

    def _receive(self, _: object, content: dict[str, Any], __: object) -> None:
        reply = {"id": content["id"], "answer": None, "refusal": ""}
        with self._turn, self.hold_sync():
            try:
                reply["answer"] = self._answer(content["message"])
            except DesignError as refusal:
                reply["refusal"] = refusal.findings[0].message
            except msgspec.ValidationError as problem:
                reply["refusal"] = f"That cannot be done: {problem}."
            except Exception as fault:
                # A handler's traceback shows nowhere in a notebook.
                reply["refusal"] = f"That failed with {fault!r}."
                raise
            finally:
                self._reply = as_json(reply)
