"""Sliders over a function that returns a Design."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from tileviz.design import Design
from tileviz.drawing.arrange import View
from tileviz.drawing.marks import finding_list
from tileviz.explore import Point
from tileviz.explore.sweep import split
from tileviz.explore.sweep_points import BadName, InputsFor, Maker, Measures, spelled
from tileviz.findings import DesignError, plural, refusal
from tileviz.sim import Run
from tileviz.targets import target_named
from tileviz.views import Picture, heatmap, stacked, summary
from tileviz.views.sweep import costs_of
from tileviz.widgets.explorer import Explorer, ExplorerPanel
from tileviz.widgets.messages import SlideRequest
from tileviz.widgets.rpc import as_json, script

_MOST_VALUES = 10_000  # of a slider
_MOST_ACTORS = 28  # with more, a live heatmap leaves out the DMA channels
_TEXT = 860


class SlidersState(Struct):
    at: Sequence[int]
    svg: str
    opens: bool  # whether there is a design to open in the Studio
    ok: bool = False
    headline: str = ""
    detail: str = ""
    change: str = ""


class _SlidersPanel(ExplorerPanel):
    _esm = script("sliders")
    _requests = SlideRequest


class Sliders(Explorer):
    """A widget with a slider for each setting, and the cycles and heatmap that they give.

    Args:
        source: A design, a kernel, or a function that returns a design, as for `tv.sweep`.
        args: The arguments of that kernel or function.
        inputs: The inputs of each run, as for `tv.sweep`.
        view: A function that draws a run in place of the heatmap.
        settings: A list or a range for each slider. Other values are passed on as they are.

    Example:
        >>> tv.Sliders(tv.examples.split_join(), depth=[2, 3]).settings
        {'depth': 2}
    """

    def __init__(
        self,
        source: Any,
        /,
        *args: Any,
        inputs: InputsFor = None,
        view: Callable[[Run], View] | None = None,
        **settings: Any,
    ) -> None:
        self._axes, fixed = split(settings)
        if not self._axes:
            raise refusal("There is nothing to slide. Give a list or a range, as in depth=[1, 2].")
        if long := [name for name, values in self._axes.items() if len(values) > _MOST_VALUES]:
            raise refusal(f"'{long[0]}' has more than {_MOST_VALUES:,} values.", "limit")
        first = {name: values[0] for name, values in self._axes.items()}
        self._maker = Maker(source, args, fixed, inputs).recognising(first)
        self._view = view or _heatmap
        self._maker.require(self._axes)
        labels = {name: list(map(spelled, values)) for name, values in self._axes.items()}
        super().__init__(_SlidersPanel(list(labels.items()), self._handle))
        usual = {name: spelled(value) for name, value in self._maker.defaults.items()}
        start = [each.index(usual[n]) if usual.get(n) in each else 0 for n, each in labels.items()]
        self._at: tuple[int, ...] = ()
        self._last: Point | None = None
        self._slide(tuple(start))

    @property
    def settings(self) -> dict[str, Any]:
        """Where the sliders are now."""
        return dict(self._point.settings)

    @property
    def design(self) -> Design:
        """The design at these settings."""
        return self.run.design

    @property
    def run(self) -> Run:
        """The run at these settings, without data. It raises if they give no design."""
        if self._run is None:
            raise DesignError(*self._point.findings)
        return self._run

    @property
    def picture(self) -> Picture:
        """What it shows now, in a form that survives in a saved notebook."""
        return self._picture

    def set(self, **settings: Any) -> None:
        """Move some of the sliders.

        Args:
            settings: For each slider to move, one of its values.

        Example:
            >>> sliders = tv.Sliders(tv.examples.split_join(), depth=[1, 2])
            >>> sliders.set(depth=2)
        """
        at = dict(zip(self._axes, self._at, strict=True))
        for name, value in settings.items():
            if value not in self._axes.get(name, ()):
                raise refusal(f"No slider has {name}={spelled(value)}.")
            at[name] = self._axes[name].index(value)
        with self._panel._lock:
            self._slide(tuple(at.values()))

    def _handle(self, request: SlideRequest) -> None:
        counts = list(map(len, self._axes.values()))
        if len(request.at) != len(counts) or any(map(int.__ge__, request.at, counts)):
            raise refusal("The sliders have no such position.")
        if request.at != self._at:
            self._slide(request.at)
        if request.open:
            self._open(self._point)

    def _slide(self, at: tuple[int, ...]) -> None:
        settings = {name: self._axes[name][n] for name, n in zip(self._axes, at, strict=True)}
        run: Run | None
        try:
            measures = Measures.of(run := self._maker.run(settings))
        except BadName:
            raise
        except DesignError as refused:
            run, measures = None, Measures(refused.findings)
        point = Point.measured(settings, self._maker, measures)
        if run and point.ok:
            picture = stacked(self._view(run), finding_list(run.findings, _TEXT))
        elif run and run.trace:
            picture = summary(run)
        else:
            one_of_each = {finding.code: finding for finding in reversed(point.findings)}
            picture = finding_list(list(one_of_each.values())[::-1], _TEXT)
        state = SlidersState(at, picture.svg, bool(run), headline=f"Refused: {point.code}")
        if point.cycles is not None:
            state.ok, state.headline = True, plural(point.cycles, "cycle")
            state.detail, state.change = costs_of(point, " with launch"), _change(point, self._last)
        self._at, self._run, self._point, self._picture = at, run, point, picture
        self._last, self._panel._state = point if point.ok else self._last, as_json(state)

    def __repr__(self) -> str:
        return f"<Sliders over {self._maker.name}: {self._point.label}>"


def _heatmap(run: Run) -> View:
    assert run.machine
    return heatmap(run, channels=len(run.machine.actors) <= _MOST_ACTORS or not run.design.workers)


def _clock(point: Point) -> tuple[str, float]:
    """Return what two points must share for their cycles to compare."""
    chip = target_named(point.target or "").chip
    return chip.parameters.stock_name, chip.clock_hz


def _change(point: Point, last: Point | None) -> str:
    """Return how a point's cycles compare with those of the last setting that ran."""
    if not (point.cycles and last and last.cycles and _clock(last) == _clock(point)):
        return ""
    if not (share := point.cycles / last.cycles - 1):
        return "As many as at the last setting"
    return f"{abs(share):.1%} {'more' if share > 0 else 'fewer'} than at the last setting"
