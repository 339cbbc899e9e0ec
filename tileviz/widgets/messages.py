"""The requests that the browser may send to a widget."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tileviz.design.connect import Kind
from tileviz.machine import Tile
from tileviz.views.layout import Show as Colouring
from tileviz.views.tensors import Form
from tileviz.views.timeline import LEAST_WIDTH, MOST_WIDTH
from tileviz.widgets.rpc import Request

Coordinate = Annotated[float, Meta(ge=-1e7, le=1e7)]
Pixels = Annotated[int, Meta(ge=80, le=4000)]
Side = Annotated[int, Meta(ge=1, le=4096)]
Point = tuple[Coordinate, Coordinate]
Index = Annotated[int, Meta(ge=0)]
Cycle = Annotated[float, Meta(ge=0, le=2.0**62)]
Aspect = Literal["values", "reference", "difference"]


class LayoutSettings(msgspec.Struct, frozen=True):
    """What the layout viewer's controls are set to."""

    numbers: tuple[int, ...]
    tensor: str | None
    show: Colouring
    region: tuple[tuple[int, int], tuple[int, int]] | None = None


class PhaseWindow(Struct, frozen=True):
    start: Cycle = 0
    end: Cycle | None = None  # None follows the run's end
    tiles: tuple[Tile, ...] | None = None
    barrier: str | None = None
    critical: bool = False
    width: Annotated[int, Meta(ge=LEAST_WIDTH, le=MOST_WIDTH)] = 660


class AddRequest(Request, frozen=True):
    kind: Kind
    position: Point | None = None


class ConnectRequest(Request, frozen=True):
    """Connect each pair of a source and a target."""

    pairs: list[tuple[str, str]]


class DisconnectRequest(Request, frozen=True):
    fifo: str
    target: str


class RemoveRequest(Request, frozen=True):
    names: list[str]


class MoveRequest(Request, frozen=True):
    """Move nodes. A position of None hands a node back to the automatic layout."""

    positions: dict[str, Point | None]


class ReorderRequest(Request, frozen=True):
    link: str
    order: list[int]


class SpreadRequest(Request, frozen=True):
    worker: str
    count: int


class SetRequest(Request, frozen=True):
    """What was typed into a field of an element, or with no name, of the design."""

    name: str | None
    field: str
    text: str
    also: tuple[str, ...] = ()  # further elements, which get the same


class TypeRequest(Request, frozen=True):
    """Code that is in a field and not applied yet, to be saved. None withdraws it."""

    name: str | None
    field: str
    text: str | None
    also: tuple[str, ...] = ()


class SaveRequest(Request, frozen=True):
    """Save now, whether or not anything has changed."""


class TrustRequest(Request, frozen=True):
    """Answer the question whether text from someone else's file may run."""

    given: bool


class TakeRequest(Request, frozen=True):
    """Feed an input with a variable of the notebook."""

    tensor: str
    variable: str


class PictureRequest(Request, frozen=True):
    """Feed an input with an image, which the browser has read."""

    tensor: str
    file: str
    size: tuple[Side, Side]  # rows and columns
    pixels: bytes  # red, green and blue


class PasteRequest(Request, frozen=True):
    pass


class CopyRequest(Request, frozen=True):
    names: list[str]


class FoldRequest(Request, frozen=True):
    folded: bool


class LaunchRequest(Request, frozen=True):
    """Show another of the design's launches."""

    launch: str


class PickRequest(Request, frozen=True):
    """Start from a kernel, or with None from one to write over."""

    kernel: str | None


class UndoRequest(Request, frozen=True):
    pass


class RedoRequest(Request, frozen=True):
    pass


class RepairRequest(Request, frozen=True):
    description: str


class ExampleRequest(Request, frozen=True):
    title: str


class PieceRequest(Request, frozen=True):
    """A part of a file that is too long for one message. An Open brings its end."""

    text: str
    first: bool


class OpenRequest(Request, frozen=True):
    file: str
    text: str
    script: bool = False  # it is Python, which the user has asked to run
    pieces: int = 0  # that came before `text`


class NewRequest(Request, frozen=True):
    pass


class RestoreRequest(Request, frozen=True):
    draft: str


class SettleRequest(Request, frozen=True):
    """Answer the banner about a file: take the one on disk, write ours over it, or leave it."""

    how: Literal["load", "overwrite", "dismiss"]


class RunRequest(Request, frozen=True):
    action: Literal["start", "advance", "cancel"]


class ReasonsRequest(Request, frozen=True):
    """Why each other node cannot be this one's target, or with `backward`, its source."""

    node: str
    backward: bool = False


class DrawRequest(Request, frozen=True):
    view: str
    launch: str | None = None  # for a view that shows one at a time


class ShowRequest(Request, frozen=True):
    tensor: str
    size: tuple[Pixels, Pixels]
    form: Form | None = None
    aspect: Aspect = "values"


class SitesRequest(Request, frozen=True):
    """Why a node cannot be pinned to each tile."""

    node: str


class CodeRequest(Request, frozen=True):
    language: str


class AdviseRequest(Request, frozen=True):
    """What limits the run, and with `trying`, a few more tries at shortening it."""

    trying: bool


class VariablesRequest(Request, frozen=True):
    """The arrays and kernels that there are to choose from."""


class DraftsRequest(Request, frozen=True):
    """The drafts that there are to restore."""


class OverviewRequest(Request, frozen=True):
    """All that playback needs to start: the whole of a short run, or samples of a long one."""


class ChunkRequest(Request, frozen=True):
    number: Index


class ContentsRequest(Request, frozen=True):
    """What one buffer holds at a cycle."""

    pool: Index
    slot: Index
    cycle: Index


class MovesRequest(Request, frozen=True):
    """When some elements first cross to or from the chip. They index the padded tensor."""

    tensor: str
    padded: list[Annotated[int, Meta(ge=1, lt=2**31)]]
    elements: list[Annotated[int, Meta(ge=-1, lt=2**31)]]


class SlideRequest(Request, frozen=True):
    at: tuple[Index, ...]  # a position along each slider
    open: bool = False  # in the Studio


class ChooseRequest(Request, frozen=True):
    """Open a point of a sweep in the Studio."""

    point: Index


class DownloadRequest(Request, frozen=True):
    what: str = "design"


class PhasesRequest(Request, frozen=True):
    window: PhaseWindow


class GuardRequest(Request, frozen=True):
    """What happens without a barrier."""

    barrier: str


class SwitchRequest(Request, frozen=True):
    barrier: str
    on: bool


class LayRequest(Request, frozen=True):
    """The layout of a tensor or fifo, or else of the first that has one."""

    name: str | None
    settings: LayoutSettings | None = None


class PassesRequest(Request, frozen=True):
    step: Index
    room: int  # pixels across


PlaybackRequest = OverviewRequest | ChunkRequest | ContentsRequest | MovesRequest
Edit = (
    AddRequest
    | ConnectRequest
    | DisconnectRequest
    | RemoveRequest
    | MoveRequest
    | ReorderRequest
    | SpreadRequest
    | SetRequest
    | TakeRequest
    | PictureRequest
    | PasteRequest
)
Command = (
    UndoRequest
    | RedoRequest
    | RepairRequest
    | CopyRequest
    | FoldRequest
    | LaunchRequest
    | NewRequest
    | ExampleRequest
    | PickRequest
    | OpenRequest
    | RestoreRequest
    | SettleRequest
    | RunRequest
    | SwitchRequest
    | TypeRequest
    | SaveRequest
    | TrustRequest
    | PieceRequest
)
Question = (
    PlaybackRequest
    | ReasonsRequest
    | SitesRequest
    | DraftsRequest
    | VariablesRequest
    | AdviseRequest
    | CodeRequest
    | DrawRequest
    | ShowRequest
    | DownloadRequest
    | PhasesRequest
    | GuardRequest
    | LayRequest
    | PassesRequest
)
