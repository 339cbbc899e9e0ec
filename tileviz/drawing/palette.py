"""The colours of every view. None carries meaning alone: a name or a shape goes with it."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tileviz.design import Design, Worker
from tileviz.design.launches import launch_of
from tileviz.layout import Array
from tileviz.trace import Cause, Phase, State


class Theme(NamedTuple):
    """The colours of a page. Pictures are drawn in LIGHT, and a style sheet swaps in DARK."""

    paper: str
    panel: str  # the fill of a node or tile
    rule: str  # outlines and empty tracks
    muted: str  # secondary text
    ink: str
    error: str
    error_wash: str
    warning: str
    success: str


LIGHT = Theme(
    "#ffffff",
    "#f4f6f8",
    "#cfd5dd",
    "#5f6b7a",
    "#1c2430",
    "#c9252d",
    "#fdeeee",
    "#96630a",
    "#17794a",
)
DARK = Theme(
    "#111111",
    "#1f2329",
    "#444c57",
    "#9ba6b4",
    "#e8ebef",
    "#ff7b72",
    "#36191a",
    "#e3b341",
    "#5cc689",
)

# They differ in lightness as well as hue. Idle is a mid grey to be drawn faint, on either paper.
STATE_COLOURS: dict[State, str] = {
    "busy": "#146c80",
    "starved": "#f1d583",
    "blocked": "#ec7d42",
    "idle": "#8b95a1",
}
IDLE_OPACITY = 0.2

PHASE_COLOURS: dict[Phase, str] = {
    "compute": STATE_COLOURS["busy"],
    "load": "#56b4e9",
    "store": "#8a6fd1",
    "exchange": "#62c4a0",
    "issue": "#8b95a1",
    "cache": "#dd88b6",
    "push": "#a08c76",
    "pop": "#a08c76",
    "barrier": "#96709f",
    "starved": "#e6be45",
    "blocked": STATE_COLOURS["blocked"],
    "idle": "#8b95a1",
}
CAUSE_COLOURS: dict[Cause, str] = {
    "kernel": STATE_COLOURS["busy"],
    "stream": "#6cb6e6",
    "DDR": "#7a5cc9",
    "launch": "#aab2bc",
    "sync": "#b5651d",
}
PATH_COLOUR = "#e6007e"

# After Okabe and Ito's set, with a lighter pink, a violet, and a yellow that shows on white.
_HUES = ("#0072b2", "#e69f00", "#009e73", "#dd88b6", "#56b4e9", "#d55e00", "#7a5cc9", "#bdb326")
# For data that is no one worker's: greyer than any worker.
_SHARED = ("#7b8794", "#a08c76", "#6f958f", "#94809f", "#8f9468", "#a88085", "#7289b0", "#7f9f7c")


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _blend(colour: str, other: str, amount: float) -> str:
    pairs = zip(rgb(colour), rgb(other), strict=True)
    return "#" + bytes(round(a + (b - a) * amount) for a, b in pairs).hex()


WORKER_COLOURS = tuple(
    _blend(hue, towards, amount)
    for towards, amount in (("#000000", 0), ("#ffffff", 0.3), ("#000000", 0.22), ("#9a9a9a", 0.42))
    for hue in _HUES
)


def mapped(name: str, shares: ArrayLike) -> Array:
    """Return the RGB bytes of shares from 0 to 1 in a matplotlib colour map. NaN is grey."""
    from matplotlib import colormaps

    shades = colormaps[name].with_extremes(bad=STATE_COLOURS["idle"])
    return np.asarray(shades(np.asarray(shares), bytes=True))[..., :3]


def opacity_of(state: State) -> float:
    return IDLE_OPACITY if state == "idle" else 1


def worker_colour(index: int) -> str:
    """Return the colour of `design.workers[index]`. The colours repeat after 32."""
    return WORKER_COLOURS[index % len(WORKER_COLOURS)]


def colours(design: Design) -> dict[str, str]:
    """Return the colour of each worker and fifo, by name.

    A fifo has the colour of the worker that fills it, or else of the only one that empties it.
    Each launch starts the colours afresh.
    """
    workers, shared = (defaultdict[str, Iterator[int]](itertools.count) for _ in range(2))
    found = {each.name: worker_colour(next(workers[each.launch])) for each in design.workers}
    launches = launch_of(design)
    for fifo in design.fifos:
        ends = (fifo.producer, *(fifo.consumers if len(fifo.consumers) == 1 else ()))
        nodes = (design.by_name.get(end.node or "") for end in ends if end)
        if owner := next((node for node in nodes if isinstance(node, Worker)), None):
            found[fifo.name] = found[owner.name]
        else:
            launch = min(launches[fifo.name], default="")
            found[fifo.name] = _SHARED[next(shared[launch]) % len(_SHARED)]
    return found


def _luminance(colour: str) -> float:
    weights = zip((0.2126, 0.7152, 0.0722), rgb(colour), strict=True)
    return float(sum(weight * (channel / 255) ** 2.2 for weight, channel in weights))


def text_on(colour: str) -> str:
    """Return near black or near white, whichever reads better on a colour in either theme."""
    return "#0b0e12" if _luminance(colour) > 0.19 else "#fefefe"


_TINTED = 0.08  # of the scale, by which the grey has given way to the colour
_SOLID = 0.7  # of the scale, from which the colour and not the paper decides the text's


class Shades(NamedTuple):
    """A scale from faint grey to one colour."""

    colour: str
    low: float = 0  # the shares at the two ends
    top: float = 1

    @classmethod
    def spanning(cls, colour: str, shares: Iterable[float]) -> "Shades":
        """Return shades from the least share to the most, or from 0 if those are close or low."""
        low, top = min(shares := list(shares), default=0), max(shares, default=0)
        return cls(colour, low if 0.1 * top < low < 0.99 * top else 0, top or 1)

    def of(self, shares: ArrayLike) -> Array:
        """Return red, green, blue and opacity from 0 to 1, along a new last axis."""
        depth = self._depth(shares)[..., None]
        grey, colour = (np.array(rgb(each)) / 255 for each in (STATE_COLOURS["idle"], self.colour))
        tint = grey + (colour - grey) * (depth / _TINTED).clip(max=1)
        faintest = 0.75 * IDLE_OPACITY
        return np.concatenate([tint, faintest + (1 - faintest) * depth], axis=-1).clip(0, 1)

    def ink(self, share: float) -> str:
        return text_on(self.colour) if self._depth(share) >= _SOLID else LIGHT.ink

    def _depth(self, shares: ArrayLike) -> Array:
        return np.asarray(((np.asarray(shares) - self.low) / (self.top - self.low)).clip(0, 1))
