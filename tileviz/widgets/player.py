"""The Player widget: one run, to play, step through and scrub."""

from numbers import Integral
from typing import Any

import traitlets

from tileviz.findings import refusal
from tileviz.sim import Run, traced
from tileviz.views.subjects import require_run
from tileviz.widgets import messages as m
from tileviz.widgets.playback.page import page_of, program_listing, svg_of
from tileviz.widgets.playback.server import PlaybackServer
from tileviz.widgets.rpc import RpcWidget, as_json, script, sheet, synced


class Player(RpcWidget):
    """A widget that plays a run, to step through and scrub.

    Args:
        run: The run to play.
        views: Any of "graph", "array", "memory", "phases", "traffic", "code" and the
            target's own views.
            With none, it has all of them.
        cycle: Where it is paused, or None to show the still pictures. Assign `cycle` to seek.
        play: Whether it starts by itself, and loops.

    Example:
        >>> player = tv.Player(tv.simulate(tv.examples.split_join(), data=False), "graph")
        >>> player.cycle = 100
    """

    _esm = script("player")
    _css = sheet("player")

    _requests = m.PlaybackRequest | m.DrawRequest | m.CodeRequest
    _page = synced()
    _play = synced()
    cycle: Any = traitlets.Any(None).tag(sync=True)

    def __init__(self, run: Run, *views: str, cycle: int | None = None, play: bool = False) -> None:
        require_run(run)
        self._playback, self._end = PlaybackServer(run), traced(run)[1].end
        page = as_json(page_of(run, views, whole=False))
        super().__init__(cycle=self._checked(cycle), _page=page, _play=as_json(bool(play)))

    @traitlets.validate("cycle")
    def _validate(self, proposal: Any) -> int | None:
        return self._checked(proposal["value"])

    def _checked(self, cycle: object) -> int | None:
        if cycle is None:
            return None
        if isinstance(cycle, Integral) and 0 <= int(cycle) <= self._end:
            return int(cycle)
        raise refusal(f"The cycle is {cycle!r}. Give a whole number from 0 to {self._end:,}.")

    def _answer(self, request: m.PlaybackRequest | m.DrawRequest | m.CodeRequest) -> object:
        match request:
            case m.DrawRequest(view, launch):
                return svg_of(self._playback.run, view, launch)
            case m.CodeRequest():
                return program_listing(self._playback.run.design)
        return self._playback.answer(request)

    def __repr__(self) -> str:
        return f"<Player of {self._playback.run.design!r}>"
