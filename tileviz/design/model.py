"""A Design: an immutable graph of tensors, workers and links, joined by fifos.

It may be unfinished or wrong. `structure.check_structure` says how; nothing here raises.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from msgspec.structs import force_setattr

from tileviz.design.annotations import (
    DEFAULT_SETTINGS,
    NO_BODY,
    NO_RECIPE,
    NO_VALUES,
    NOT_EXPECTED,
    Annotation,
    Body,
    Expected,
    Recipe,
    Settings,
    Values,
)
from tileviz.design.schedule import Schedule, loop_schedule
from tileviz.findings import NOWHERE, Source, plural
from tileviz.ir import Program
from tileviz.ir.nodes import Launch
from tileviz.ir.verify import ParamTypes
from tileviz.kernels import Kernel
from tileviz.layout import ArrayType, DType, Pattern, Positive, Shape

# No control characters: XML cannot hold them.
_PRINTABLE = r"^[^\x00-\x1f\x7f\ufffe\uffff]*\Z"
Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=_PRINTABLE)]
# It holds a chip's changes too, as in "mesh(rows=8)".
TargetName = Annotated[str, Meta(min_length=1, max_length=2000, pattern=_PRINTABLE)]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Pin = tuple[int | None, int | None]  # column and row; None leaves the choice to the placer
Padding = tuple[tuple[Count, Count], ...]  # the elements before and after each dimension
Position = tuple[float, float]  # where a node was dragged to in the Studio
LinkKind = Literal["split", "join", "forward"]
WorkerRole = Literal["reader", "compute", "writer"]

ANYWHERE: Pin = (None, None)


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A piece of a design: immutable, and saved without the fields that have their defaults."""


class End(Part, frozen=True):
    """Where a fifo begins or ends: at a worker, at a link, or at the host.

    A host end names the tensor that it carries, or None if there is none.
    """

    node: Name | None
    port: Count = 0  # the worker's parameter, or the link's branch
    depth: Positive | None = None  # objects at this end, if it differs from the fifo's depth
    layout: Pattern | None = None  # the order in which this end's DMA walks an object
    shape: Shape | None = None  # a consumer's own object shape, if it regroups the stream
    padding: Padding = ()  # of each dimension of `layout`
    pad_value: int = 0
    channel: Count | None = None
    tile: Pin = ANYWHERE  # for a host end


class Fifo(Part, frozen=True):
    """A queue of objects of one type, from one producer to one or more consumers."""

    name: Name
    type: ArrayType
    producer: End | None = None
    consumers: tuple[End, ...] = ()
    depth: Positive = 2
    initial: bytes = b""  # the objects that fill the producer's pool at the start
    repeat: Positive = 1  # times that each object is sent
    iterations: Positive | None = None  # rounds of its pool after which a link's DMA stops
    via_dma: bool = False  # never use shared memory
    home: Pin = ANYWHERE  # the tile that holds its shared pool
    inferred: bool = False  # its type follows from its neighbours
    source: Source = NOWHERE
    cascade: bool = False  # it is the direct wire from a core to its neighbour, and has no buffers

    @property
    def ends(self) -> tuple[End, ...]:
        return (self.producer, *self.consumers) if self.producer else self.consumers

    def type_at(self, end: End) -> ArrayType:
        return ArrayType(end.shape, self.type.dtype) if end.shape else self.type


class TileMap(Part, frozen=True):
    """A tensor cut into blocks, each of which lies in the memory of one tile."""

    edges: tuple[tuple[Positive, ...], ...]  # for each axis, where each block ends
    tiles: tuple[Count, ...] = ()  # of the blocks, row by row; none given means 0, 1, 2, ...


class PlanRow(Part, frozen=True):
    """Words that one tile runs in a dynamic lookup, in place of those planned for it."""

    tile: Count
    words: tuple[Annotated[int, Meta(ge=0, lt=2**32)], ...]


class Tensor(Part, frozen=True):
    """An array of the host, which a run reads or writes."""

    name: Name
    type: ArrayType
    role: Literal["input", "output", "scratch"]  # the last is neither given nor asked for
    inferred: bool = False  # its type follows from the fifo that feeds it
    position: Position | None = None
    source: Source = NOWHERE
    mapping: TileMap | None = None  # on a chip that keeps its tensors in its tiles
    values: Values = NO_VALUES
    expected: Expected = NOT_EXPECTED
    initial: bytes = b""  # of a scratch tensor that is a constant
    padding: Padding = ()  # that the host stores it with, and fills with 0 before a run
    host_dtype: DType | None = None  # NumPy's wider type, where the chip needs only this one
    row_major: bool = False  # on a chip that otherwise keeps its tensors in tiles

    @property
    def kind(self) -> str:
        """What to call it in a message."""
        return {"scratch": "constant" if self.initial else "scratch tensor"}.get(
            self.role, self.role
        )

    @property
    def stored(self) -> ArrayType:
        """Its type in the host's memory, which is what transfers address."""
        pairs = zip(self.type.shape, self.padding, strict=False)
        shape = tuple(size + sum(pair) for size, pair in pairs)
        return ArrayType(shape, self.type.dtype) if shape else self.type

    @property
    def interior(self) -> tuple[slice, ...]:
        """The index of its own elements, among those that are stored."""
        pairs = zip(self.type.shape, self.padding, strict=False)
        return tuple(slice(before, before + size) for size, (before, _) in pairs)

    def with_padding(self, padding: Padding) -> "Tensor":
        """Return it with at least some padding."""
        if not any(map(any, padding)):
            return self
        pairs = zip(self.padding or padding, padding, strict=True)
        return structs.replace(
            self, padding=tuple((max(a, c), max(b, d)) for (a, b), (c, d) in pairs)
        )


class Worker(Part, frozen=True):
    """A Program that runs on a core. Fifo ends name its ports, and `uses` its other parameters.

    On a target whose cores copy for themselves, a reader, a compute worker and a writer share each
    core. A body that is one `tv.grid` loop then runs each step on a core of its own.
    """

    name: Name
    program: Program
    uses: tuple[Name, ...] = ()
    tile: Pin = ANYWHERE
    stack: Count | None = None  # bytes; None takes the target's default
    role: WorkerRole = "compute"
    noc: Literal[0, 1] | None = None  # for its copies from and to DRAM; None takes the usual one
    position: Position | None = None
    source: Source = NOWHERE
    body: Body = NO_BODY
    launch: str = ""  # in a design that has several
    vectorize: bool = False  # on a chip whose traced bodies are otherwise scalar
    dynamic_lowering: bool = False  # a compiler is told not to unroll its loops over fifos' buffers


class Link(Part, frozen=True):
    """One pool that passes objects from its input fifos to its output fifos."""

    name: Name
    kind: LinkKind
    offsets: tuple[Count, ...] | None = None  # in elements; None packs the branches in order
    tile: Pin = ANYWHERE
    on_core: bool = False  # a forward through a compute tile's memory
    position: Position | None = None
    source: Source = NOWHERE
    launch: str = ""  # in a design that has several


class Buffer(Part, frozen=True):
    """Memory that no lock guards. It lives with the first worker that uses it, unless pinned."""

    name: Name
    type: ArrayType
    initial: bytes = b""
    tile: Pin = ANYWHERE
    source: Source = NOWHERE


class Barrier(Part, frozen=True):
    """A value that the host sets and workers wait for. Each worker has its own copy.

    A semaphore is instead one value in one core's memory, which any worker can set or add to.
    """

    name: Name
    source: Source = NOWHERE
    is_semaphore: bool = False
    initial: Count = 0  # of a semaphore
    tile: Pin = ANYWHERE  # of a semaphore; by default that of the worker that waits for it

    @property
    def kind(self) -> str:
        return "semaphore" if self.is_semaphore else "barrier"


class Sequence(Part, frozen=True):
    """What the host does in one run. `uses` names each parameter of the Program."""

    program: Program
    uses: tuple[Name, ...]
    source: Source = NOWHERE


class Origin(Part, frozen=True):
    """The kernel that a design was compiled from. Its parameters are the design's tensors."""

    program: Program
    windows: tuple[tuple[str, Shape], ...]  # for each parameter that is cut into windows
    tile: tuple[Positive, ...]  # steps to a group, for each axis of the grid
    trips: Positive | None  # of the loop that is done a tile at a time, if one is
    clips: bool  # whether boxes may leave their tensors
    cores: Positive
    depth: Positive
    order: tuple[Count, ...]  # the grid's axes as the cores go through them, the fastest last
    manual: bool = False  # whether the kernel's own synchronisation is all that it gets
    scratch: tuple[ArrayType, ...] = ()  # of the Program's parameters after the tensors
    mapped: tuple[Name, ...] = ()  # the tensors whose tiles the user chose
    blocks: tuple[Positive, ...] = ()  # the sides that the user asked of the other tensors' blocks
    indexed: tuple[str, ...] = ()  # the parameters that are gathered or scattered row by row
    is_function: bool = False  # whether it was traced from a NumPy function
    schedule: Schedule | None = None  # if it was compiled as a graph of operations


class Guarded(Annotation, frozen=True):
    """The parts of a design before barriers were switched off, so that they can come back."""

    workers: tuple[Worker, ...] = ()
    fifos: tuple[Fifo, ...] = ()
    buffers: tuple[Buffer, ...] = ()
    sequence: Sequence | None = None
    origin: Origin | None = None


NOT_GUARDED = Guarded()

Node = Tensor | Worker | Link
Element = Node | Fifo | Buffer | Barrier
Attachment = tuple[Fifo, End]


class Design(Part, frozen=True, dict=True):
    """A program for a chip: an immutable graph of tensors, workers and links, joined by fifos.

    `tv.Builder`, `tv.compile` and `tv.load` make one, and `tv.edits` makes changed copies. It may
    be unfinished or wrong, which `tv.check` reports.

    Args:
        name: Its name in pictures and exports.
        target: The chip that it is for.
        tensors: The host's arrays.
        workers: The programs that run on cores.
        links: The splits, joins and forwards.
        fifos: The queues between all of those.
        buffers: The memory that workers keep.
        barriers: The values that workers wait for.
        kernels: The routines that workers call.
        sequence: What the host does. With None it fills every input, then drains every output.
        origin: The kernel that it was compiled from. An edit to the graph drops this.
        rows: Hand-written rows of a dynamic lookup.
        recipe: The kernel's text and options, as typed in the Studio.
        settings: The Studio's other choices.
        guarded: Its parts from before the Studio switched off any barriers.
        measured: The kernels whose costs `tv.calibrate` took from a chip's trace.

    Example:
        >>> design = tv.examples.split_join()
        >>> [worker.name for worker in design.workers], design.by_name["w0_out"].depth
        (['w0', 'w1', 'w2'], 2)
    """

    name: Name = "design"
    target: TargetName = "npu1"
    tensors: tuple[Tensor, ...] = ()
    workers: tuple[Worker, ...] = ()
    links: tuple[Link, ...] = ()
    fifos: tuple[Fifo, ...] = ()
    buffers: tuple[Buffer, ...] = ()
    barriers: tuple[Barrier, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    sequence: Sequence | None = None
    origin: Origin | None = None
    rows: tuple[PlanRow, ...] = ()
    recipe: Recipe = NO_RECIPE
    settings: Settings = DEFAULT_SETTINGS
    guarded: Guarded = NOT_GUARDED
    measured: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "target", str(self.target))  # a Chip is kept as its name

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The tensors, workers and links."""
        return (*self.tensors, *self.workers, *self.links)

    @property
    def elements(self) -> tuple[Element, ...]:
        """Every part that has a name: the nodes, fifos, buffers and barriers."""
        return (*self.nodes, *self.fifos, *self.buffers, *self.barriers)

    @cached_property
    def by_name(self) -> dict[str, Element]:
        """The elements, by their names."""
        return {element.name: element for element in self.elements}

    @property
    def schedule(self) -> Schedule | None:
        """What the compiler chose, and why. A design that was built or edited has None."""
        if not (origin := self.origin):
            return None
        choices = origin.tile or origin.blocks, origin.trips, origin.cores, origin.depth
        return origin.schedule or loop_schedule(origin.program, *choices)

    @property
    def launches(self) -> tuple[str, ...]:
        """The names of its launches in order, if it has several."""
        steps = self.sequence.program.body if self.sequence else ()
        return tuple(step.name for step in steps if isinstance(step, Launch))

    @property
    def is_one_program(self) -> bool:
        """Whether the sequence computes on the tensors itself, so that there is no graph."""
        sequence = self.sequence
        return sequence is not None and any(
            param.role == "buffer" and isinstance(argument, Tensor)
            for param, argument in zip(
                sequence.program.params, self.arguments(sequence), strict=True
            )
        )

    def with_barriers(self) -> "Design":
        """Return the design as it was before the Studio switched off any of its barriers.

        Example:
            >>> design = tv.examples.split_join()
            >>> design.with_barriers() == design
            True
        """
        if not (self.guarded.workers or self.guarded.sequence):
            return self
        return structs.replace(self, guarded=NOT_GUARDED, **structs.asdict(self.guarded))

    def inputs(self, node: str) -> list[Attachment]:
        """Return each fifo that ends at a node, with that end, in the order of the node's ports.

        Args:
            node: The node's name.

        Example:
            >>> [fifo.name for fifo, end in tv.examples.split_join().inputs("join")]
            ['w0_out', 'w1_out', 'w2_out']
        """
        return self._attachments.get((node, "reader"), [])

    def outputs(self, node: str) -> list[Attachment]:
        """Return each fifo that begins at a node, with that end, in the order of the node's ports.

        Args:
            node: The node's name.

        Example:
            >>> [fifo.name for fifo, end in tv.examples.split_join().outputs("a")]
            ['a_in']
        """
        return self._attachments.get((node, "writer"), [])

    def is_host(self, end: End) -> bool:
        """Return whether an end of a fifo is at the host.

        Args:
            end: An end of one of the design's fifos.

        Example:
            >>> design = tv.examples.split_join()
            >>> design.is_host(design.by_name["a_in"].producer)
            True
        """
        return end.node is None or isinstance(self.by_name.get(end.node), Tensor)

    def arguments(self, owner: Worker | Sequence) -> list[Element | None]:
        """Return the element that each parameter of a Program is bound to, or None for none.

        Args:
            owner: The worker or the sequence that runs the Program.

        Example:
            >>> design = tv.examples.split_join()
            >>> [each.name for each in design.arguments(design.workers[0])]
            ['split_out0', 'w0_out']
        """
        uses = iter(owner.uses)
        ports = self.ports(owner) if isinstance(owner, Worker) else {}
        return [
            (ports[at][0] if at in ports else None)
            if param.role in ("reader", "writer")
            else self.by_name.get(next(uses, ""))
            for at, param in enumerate(owner.program.params)
        ]

    def bound(self, owner: Worker | Sequence) -> dict[str, Element | None]:
        """Return the same as `arguments`, by the parameters' names.

        Args:
            owner: The worker or the sequence that runs the Program.

        Example:
            >>> design = tv.examples.split_join()
            >>> design.bound(design.workers[0])["out"].name
            'w0_out'
        """
        names = (param.name for param in owner.program.params)
        return dict(zip(names, self.arguments(owner), strict=True))

    def ports(self, worker: Worker) -> dict[int, Attachment]:
        """Return the fifo and the end at each connected port of a worker, by the port's number.

        Args:
            worker: One of the design's workers.

        Example:
            >>> design = tv.examples.split_join()
            >>> list(design.ports(design.workers[0]))
            [0, 1]
        """
        attached = (*self.inputs(worker.name), *self.outputs(worker.name))
        return {end.port: (fifo, end) for fifo, end in attached}

    def parameter_types(self, owner: Worker | Sequence) -> ParamTypes:
        """Return the type of each parameter of a Program, or None for one that has none.

        Args:
            owner: The worker or the sequence that runs the Program.

        Example:
            >>> design = tv.examples.split_join()
            >>> print(design.parameter_types(design.workers[0])[0])
            8 int32
        """
        ports = self.ports(owner) if isinstance(owner, Worker) else {}
        return tuple(
            ports[at][0].type_at(ports[at][1]) if at in ports else getattr(argument, "type", None)
            for at, argument in enumerate(self.arguments(owner))
        )

    def users(self, name: str) -> Iterator[Worker]:
        """Yield the workers that use a buffer, a barrier or a tensor.

        Args:
            name: Its name.

        Example:
            >>> list(tv.examples.split_join().users("a"))
            []
        """
        return (worker for worker in self.workers if name in worker.uses)

    @cached_property
    def _attachments(self) -> dict[tuple[str | None, str], list[Attachment]]:
        found: dict[tuple[str | None, str], list[Attachment]] = {}
        for fifo in self.fifos:
            if fifo.producer:
                found.setdefault((fifo.producer.node, "writer"), []).append((fifo, fifo.producer))
            for end in fifo.consumers:
                found.setdefault((end.node, "reader"), []).append((fifo, end))
        return {key: sorted(ends, key=lambda pair: pair[1].port) for key, ends in found.items()}

    def __repr__(self) -> str:
        if self.is_one_program:
            tensors = plural(len(self.tensors), "tensor")
            return f"<Design {self.name!r} for {self.target}: one program over {tensors}>"
        return (
            f"<Design {self.name!r} for {self.target}: "
            f"{len(self.workers)} workers, {len(self.links)} links, {len(self.fifos)} fifos>"
        )
