"""The phase viewer: the phase view with zoom, and a switch for each barrier.

The browser gets the picture of one window at a time, never the trace.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tileviz.analysis.barriers import BarrierSite, analyse_barriers, barriers_of, program_of
from tileviz.analysis.cache import cached_per_run
from tileviz.analysis.units import percent
from tileviz.design import Design
from tileviz.drawing.picture import Picture
from tileviz.drawing.text import length_of
from tileviz.explore.barriers import (
    BarrierCost,
    Switchboard,
    again,
    as_run,
    costs_of,
    hazard,
    named,
    obstacle,
)
from tileviz.findings import Finding, Source, errors, refusal
from tileviz.ir.printer import numbered_lines
from tileviz.machine import Tile
from tileviz.sim import Inputs, Run, logged, traced
from tileviz.trace import PHASES
from tileviz.views.timeline import MEANINGS, Scene, report, timeline
from tileviz.widgets.messages import GuardRequest, PhasesRequest, PhaseWindow, SwitchRequest
from tileviz.widgets.rpc import RpcWidget, as_json, script, synced

_CONTEXT = 4  # lines of code on each side of a barrier's own
_MOST_LINES = 60
_MOST_LISTED = 200
# A run within both is made again, to find a hazard, without being asked.
_QUICK_EVENTS, _QUICK_BYTES = 100_000, 8 * 2**20


class FindingCard(Struct):
    code: str
    message: str
    place: str
    notes: Sequence[str]

    @classmethod
    def of(cls, finding: Finding) -> "FindingCard":
        place = str(Source(finding.file, finding.line))
        return cls(finding.code, finding.message, place, list(map(str, finding.notes[:4])))


class LaneView(Struct):
    """What to say of a lane that is under the pointer."""

    label: str
    node: str | None
    tiles: Sequence[Tile] | None  # those to open, if it is a band of several actors
    summary: str
    edges: Sequence[int] = ()  # where its spans are drawn singly: their boundaries
    words: Sequence[str] = ()  # and what to say of each


class BarrierRow(Struct):
    name: str
    detail: str
    node: str | None
    on: bool
    obstacle: str  # why it cannot be switched off
    place: str
    line: str
    summary: str
    lost: int
    share: float  # of what the costliest barrier lost


class PhaseFrame(Struct, rename="camel"):
    window: PhaseWindow
    length: int
    caption: str
    is_long: bool  # finding a hazard would hold up the kernel, so it waits to be asked for
    findings: Sequence[FindingCard]
    svg: str
    lanes: Sequence[LaneView]
    barriers: Sequence[BarrierRow]
    unlisted: int
    code: Sequence[Sequence[tuple[str, bool]]]  # excerpts, whose lines say if they are the barrier


class HazardView(Struct):
    summary: str
    findings: Sequence[FindingCard]


def fitted(window: PhaseWindow, board: Switchboard, run: Run) -> PhaseWindow:
    """Return a window without the cycles, tiles and barrier that this run does not have."""
    machine, trace = traced(run)
    end = window.end if window.end and window.end < trace.end else None
    tiles = {actor.tile for actor in machine.actors}.intersection(window.tiles or ())
    return replace(
        window,
        start=window.start if window.start < (end or trace.end) else 0,
        end=end,
        tiles=window.tiles if tiles else None,
        barrier=window.barrier if window.barrier in _by_name(board) else None,
    )


def scene_of(window: PhaseWindow, board: Switchboard, run: Run) -> Scene:
    """Lay out a fitted window of `run`, which is a run of the board's design."""
    span, passed = (window.start, window.end), analyse_barriers(run, board.kept)
    return Scene.of(run, passed, window.barrier, window.tiles, span, window.width)


def phase_frame(window: PhaseWindow, board: Switchboard, run: Run) -> PhaseFrame:
    window = fitted(window, board, run)
    scene = scene_of(window, board, run)
    barrier = _by_name(board).get(window.barrier or "")
    rows = _barrier_rows(board, run, scene, window.barrier)
    return PhaseFrame(
        window,
        length=max(traced(run)[1].end, 1),
        caption=length_of(run),
        is_long=_is_long(board.base),
        findings=list(map(FindingCard.of, errors(run.findings))),
        svg=timeline(scene, window.critical and run.ok).svg,
        lanes=list(_lanes(scene)),
        barriers=rows,
        unlisted=len(barriers_of(board.base)) - len(rows),
        code=list(_excerpts(board.base.design, barrier)) if barrier else [],
    )


@cached_per_run
def guarded(run: Run, barrier: str) -> HazardView:
    """Return what really happens without a barrier."""
    found = hazard(run, barrier)
    return HazardView(found.summary, list(map(FindingCard.of, found.findings)))


def _is_long(run: Run) -> bool:
    _, log = logged(run)
    values = sum(cell.data.nbytes for cell in (run.tensors or {}).values())
    return log.events > _QUICK_EVENTS or values > _QUICK_BYTES


def _by_name(board: Switchboard) -> dict[str, BarrierSite]:
    return {barrier.name: barrier for barrier in barriers_of(board.base)}


def _lanes(scene: Scene) -> Iterator[LaneView]:
    """Yield each lane's summary, and the words for each span where those are drawn singly."""
    for at, (lane, shares) in enumerate(zip(scene.lanes, scene.shares, strict=True)):
        largest = (kind for kind in np.argsort(-shares)[:3] if shares[kind])
        told = LaneView(
            lane.label,
            lane.node,
            lane.tiles if len(lane.tiles) > 1 or lane.size > 1 else None,
            ", ".join(f"{percent(shares[k])} {MEANINGS[PHASES[k]]}" for k in largest),
        )
        if each := scene.exact.get(at):
            texts, about = scene.trace.subjects(each)
            told.edges = [*each.start.tolist(), *each.end[-1:].tolist()]
            told.words = [
                MEANINGS[PHASES[kind]] + (f": {texts[subject]}" if subject else "")
                for kind, subject in zip(each.phase.tolist(), about.tolist(), strict=True)
            ]
        yield told


def _barrier_rows(
    board: Switchboard, run: Run, scene: Scene, chosen: str | None
) -> list[BarrierRow]:
    """Return every barrier in order, or of very many, those that are off, chosen or costly."""
    costs = {cost.name: cost for cost in costs_of(run, scene.passed)}
    every = barriers_of(board.base)
    ranked = sorted(costs, key=lambda name: -costs[name].lost)
    wanted = {chosen, *board.off, *ranked[:_MOST_LISTED]}
    most = max((cost.lost for cost in costs.values()), default=0) or 1
    return [
        BarrierRow(
            name=barrier.name,
            detail=barrier.detail,
            node=barrier.node,
            on=bool(cost),
            obstacle=obstacle(board.base, barrier),
            place=str(barrier.source),
            line=barrier.source.text,
            summary=cost.summary if cost else "switched off",
            lost=cost.lost if cost else 0,
            share=cost.lost / most if cost else 0,
        )
        for barrier in every
        if barrier.name in wanted
        for cost in [costs.get(barrier.name)]
    ]


def _excerpts(design: Design, barrier: BarrierSite) -> Iterator[list[tuple[str, bool]]]:
    """Yield the lines around a barrier in each of its Programs, and which are its own."""
    for worker in dict.fromkeys(place.worker for place in barrier.places):
        lines, places = numbered_lines(program_of(design, worker))
        own = {places[place.position] for place in barrier.places if place.worker == worker}
        near = {0, *(at + step for at in own for step in range(-_CONTEXT, _CONTEXT + 1))}
        shown = [
            (line if at in near else "    …", at in own)
            for at, line in enumerate(lines)
            if at in near or at - 1 in near
        ]
        yield shown[:_MOST_LINES]


class PhaseViewer(RpcWidget):
    """A widget for `tv.views.phases`, with zoom and a switch for each barrier.

    Args:
        subject: A run, or a design, which is run first.
        inputs: The arrays for a design's run. Without them, it runs without data.
        barrier: The barrier that is selected at the start.
        off: The barriers that are switched off at the start.
        critical: Whether to draw the critical path.

    Example:
        >>> tv.PhaseViewer(tv.examples.queued_matmul(), off="token 3").off
        ('token 3',)
    """

    _esm = script("phases")
    _requests = PhasesRequest | GuardRequest | SwitchRequest
    _frame = synced()

    def __init__(
        self,
        subject: Run | Design,
        inputs: Inputs | None = None,
        *,
        barrier: str | BarrierCost | None = None,
        off: Iterable[str | BarrierCost] | BarrierCost = (),
        critical: bool = False,
    ) -> None:
        if isinstance(subject, Run) and inputs is not None:
            raise refusal("A Run has its own inputs. Pass run.design to give it others.")
        self._run = base = as_run(subject, inputs)
        found = barriers_of(base)
        chosen = None if barrier is None else named(found, barrier).name
        self._window, self._board = (
            PhaseWindow(barrier=chosen, critical=critical),
            Switchboard(base),
        )
        wanted = [off] if isinstance(off, str | BarrierCost) else off
        names = (named(found, each).name for each in wanted)
        board = Switchboard(base, tuple(dict.fromkeys(names)))
        super().__init__(_frame=self._switch(board))

    @property
    def run(self) -> Run:
        """The run on show. Its design lacks the barriers that are switched off."""
        return self._run

    @property
    def off(self) -> tuple[str, ...]:
        """The names of the barriers that are switched off."""
        return self._board.off

    @property
    def barrier(self) -> str | None:
        """The name of the selected barrier, or None."""
        return self._window.barrier

    @property
    def picture(self) -> Picture:
        """What it shows now, in a form that survives in a saved notebook."""
        window = self._window
        return report(scene_of(window, self._board, self._run), window.critical and self._run.ok)

    def switch(self, barrier: str | BarrierCost, *, on: bool) -> None:
        """Run the design again with or without a barrier, as its switch does.

        Args:
            barrier: The barrier's name, or its entry in `tv.barriers`.
            on: Whether the design keeps it.

        Example:
            >>> viewer = tv.PhaseViewer(tv.examples.queued_matmul())
            >>> viewer.switch("token 3", on=False)
            >>> viewer.run.ok
            False
        """
        name = named(barriers_of(self._board.base), barrier).name
        with self._lock:
            self._frame = self._switch(self._board.switched(name, on=on))

    def _switch(self, board: Switchboard) -> str:
        """Run a board's design, and return its frame. A refusal changes nothing."""
        run = again(board.base, board.design) if board.off else board.base
        traced(run)
        self._board, self._run = board, run
        return self._look(self._window)

    def _look(self, window: PhaseWindow) -> str:
        self._window = fitted(window, self._board, self._run)
        return as_json(phase_frame(self._window, self._board, self._run))

    def _answer(self, request: PhasesRequest | GuardRequest | SwitchRequest) -> object:
        match request:
            case PhasesRequest(window):
                self._frame = self._look(window)
            case SwitchRequest(barrier, on):
                self.switch(barrier, on=on)
            case GuardRequest(barrier):
                return guarded(self._board.base, barrier)
        return None

    def __repr__(self) -> str:
        return f"<PhaseViewer of {self._run.design!r}>"
