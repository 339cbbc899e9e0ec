"""The builder: a design as a few lines of dataflow, or part by part."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from msgspec.structs import replace
from numpy.typing import ArrayLike, DTypeLike

from tileviz.design import chunking, edits, model
from tileviz.design.announce import announce
from tileviz.design.bodies import each_object, whole_body
from tileviz.design.edits import changed, checked
from tileviz.design.inference import (
    Chunks,
    collected_type,
    default_chunk,
    joined,
    part_of,
    with_chunks,
)
from tileviz.design.launches import steps_by_launch
from tileviz.design.model import (
    ANYWHERE,
    Barrier,
    Buffer,
    Design,
    End,
    Fifo,
    Link,
    Pin,
    Tensor,
    Worker,
)
from tileviz.design.regrouping import Dependence, independence_of
from tileviz.design.sequence import copy_directions
from tileviz.design.structure import too_many
from tileviz.findings import DesignError, here, refusal
from tileviz.ir import Slot, trace
from tileviz.ir.independence import is_same_for_more_rows
from tileviz.ir.naming import fresh_name, numbered_name
from tileviz.ir.nodes import Block, Finish, Role, Transfer
from tileviz.ir.tracer import Traced
from tileviz.ir.walk import statements
from tileviz.kernels import Kernel
from tileviz.layout import ArrayType, Pattern, ShapeLike, as_dtype, as_shape, convert

if TYPE_CHECKING:
    from tileviz.machine import Chip

Step = TypeVar("Step", bound=Callable[..., Any])
Side = Literal["reader", "writer"]


@dataclass(frozen=True)
class Handle:
    """A reference to a tensor, buffer, barrier, worker or link of a Builder."""

    name: str
    builder: object


@dataclass(frozen=True)
class RemoteFifo(Handle):
    """A fifo's buffers at its producer, as a worker on another core copies into them."""


@dataclass(frozen=True)
class FifoEnd:
    """One side of a fifo with its options, not yet attached to a node."""

    fifo: "FifoHandle"
    role: Literal["reader", "writer"]
    end: End


@dataclass(frozen=True)
class FifoHandle(Handle):
    """A reference to a fifo of a Builder."""

    def reader(
        self,
        *,
        depth: int | None = None,
        layout: Pattern | None = None,
        shape: ShapeLike | None = None,
        channel: int | None = None,
        tile: Pin = ANYWHERE,
    ) -> FifoEnd:
        """Return a consumer's end of this fifo. Several of them make a broadcast.

        Args:
            depth: The number of buffers at this end, if it differs from the fifo's.
            layout: Where each arriving element goes in an object.
            shape: This end's own object shape, if it regroups the stream.
            channel: The DMA channel to pin it to.
            tile: For an end at the host, the column and row to pin it to.

        Example:
            >>> g = tv.Builder()
            >>> a = g.input("a", 64, chunk=16)
            >>> b = g.map(tv.kernels.copy, a.reader(depth=4))
        """
        own = None if shape is None else as_shape(shape)
        return FifoEnd(self, "reader", End(None, 0, depth, layout, own, channel=channel, tile=tile))

    def writer(
        self,
        *,
        depth: int | None = None,
        layout: Pattern | None = None,
        padding: tuple[tuple[int, int], ...] = (),
        pad_value: int = 0,
        channel: int | None = None,
        tile: Pin = ANYWHERE,
    ) -> FifoEnd:
        """Return the producer's end of this fifo.

        Args:
            depth: The number of buffers at this end, if it differs from the fifo's.
            layout: The order in which an object's elements are sent.
            padding: The elements to add before and after each dimension of `layout`.
            pad_value: The value of those elements.
            channel: The DMA channel to pin it to.
            tile: For an end at the host, the column and row to pin it to.

        Example:
            >>> g = tv.Builder()
            >>> a = g.input("a", 64, into=g.fifo(16).writer(channel=1))
        """
        end = End(None, 0, depth, layout, None, padding, pad_value, channel, tile)
        return FifoEnd(self, "writer", end)

    def remote(self) -> RemoteFifo:
        """Return this fifo's buffers, for a worker on another core to `tv.copy` into.

        Successive copies fill the producer's buffers in turn, whether or not it has acquired them.

        Example:
            >>> tv.Builder("wormhole").fifo(16, name="blocks").remote().name
            'blocks'
        """
        return RemoteFifo(self.name, self.builder)


Connection = FifoHandle | FifoEnd
SlotOf = Callable[[Handle | FifoEnd], Slot]


def _require_room(elements: int) -> None:
    if excess := too_many(elements):
        raise DesignError(excess)


def _all_or_nothing(step: Step) -> Step:
    """Make a step undo itself if it fails, as a notebook's builder outlives a failed cell."""

    @functools.wraps(step)
    def guarded(self: "Builder", *args: Any, **options: Any) -> Any:
        before = self._draft.copy(), self._unstated, self._confirmed
        try:
            made = step(self, *args, **options)
            _require_room(len(self._draft.by_name))
            return made
        except BaseException:
            self._draft, self._unstated, self._confirmed = before
            raise

    return cast(Step, guarded)


class _NewWorker(NamedTuple):
    """A new worker's name, its arguments, and a way to trace its function again on other types."""

    worker: str
    parts: Sequence[Handle | FifoEnd]
    trace: Callable[[SlotOf], Traced]


def _attempt(add: Callable[[], _NewWorker]) -> _NewWorker | Exception:
    try:
        return add()
    except Exception as problem:  # the function may assert, or index, for another shape
        if isinstance(problem, DesignError) and not _may_be_about_shapes(problem):
            raise
        return problem


class Builder:
    """Builds a Design step by step.

    A step that reads a fifo also takes `fifo.reader(...)`. One that makes a fifo can write
    `into=` a fifo of your own, or its `.writer(...)`.

    Args:
        target: The chip that the design is for.
        name: The design's name.

    Example:
        >>> def add_one(x, out):
        ...     out[:] = x + 1
        >>> g = tv.Builder("npu1")
        >>> parts = g.split(g.input("a", 48, "int32"), 3)
        >>> c = g.output("c", g.join([g.map(add_one, part) for part in parts]))
        >>> g.build()
        <Design 'design' for npu1: 3 workers, 2 links, 8 fifos>
    """

    def __init__(self, target: "str | Chip" = "npu1", *, name: str = "design") -> None:
        self._draft = edits.Draft(checked(Design(name, str(target))))
        self._numbers = Counter[str]()  # for each stem, the number below which all names are taken
        self._has_open_input = False  # whether the objects of any input were left to the Builder
        self._unstated: frozenset[str] = frozenset()  # the fifos whose shape the user left open
        # The workers that read their number of rows, and do the same for any number.
        self._confirmed: frozenset[str] = frozenset()

    @property
    def _design(self) -> Design:
        return self._draft.design

    @_design.setter
    def _design(self, design: Design) -> None:
        self._draft = edits.Draft(design)

    def build(self) -> Design:
        """Return the design as it stands. Building may go on afterwards.

        Example:
            >>> tv.Builder("npu2").build().target
            'npu2'
        """
        # A worker may have been added before the fifos that lead to it were joined up.
        design, unsafe = self._design, self._unsafe_workers()
        if unsafe and chunking.is_well_typed(design, list(design.fifos)):
            raise chunking.request_for_chunks(design, unsafe[0])
        return announce(design)

    # Steps of dataflow, each of which makes its own output fifo.

    @_all_or_nothing
    def input(
        self,
        name: str,
        shape: ShapeLike,
        dtype: DTypeLike = "int32",
        *,
        chunk: ShapeLike | None = None,
        pattern: Pattern | None = None,
        into: Connection | None = None,
        depth: int = 2,
        tile: Pin = ANYWHERE,
    ) -> FifoHandle:
        """Add a host tensor, and return the fifo that carries it.

        Without `chunk`, every body computes what it would on the whole tensor: it is cut only for
        bodies that treat each element or each row on its own. A later step asks for `chunk` if
        no objects will do.

        Args:
            name: The tensor's name.
            shape: Its shape.
            dtype: Its element type.
            chunk: The shape of each object that it is sent in.
            pattern: The elements to send, in their order. By default all go, row by row.
            into: A fifo of your own to send it through.
            depth: The number of buffers of the new fifo.
            tile: The column and row of the tile through which it enters the chip.

        Example:
            >>> rows = tv.Builder().input("a", (8, 64), "int16", chunk=64)
        """
        type = array_type(shape, dtype)
        if not isinstance(pattern, Pattern | None):
            raise refusal("A pattern is made with tv.Pattern(sizes, strides, offset).")
        self._add(Tensor(name, type, "input", source=here()))
        if into is None:
            sent = ArrayType(pattern.sizes, type.dtype) if pattern else type
            each = default_chunk(sent) if chunk is None else array_type(chunk, dtype)
            into = self._new_fifo(f"{name}_in", each, depth, inferred=chunk is None)
            self._has_open_input |= chunk is None
        if isinstance(into, FifoHandle):
            into = into.writer(layout=pattern, tile=tile)
        self._attach(name, [(0, self._end(into, "writer"))])
        return into.fifo

    @_all_or_nothing
    def output(
        self,
        name: str,
        source: Connection,
        shape: ShapeLike | None = None,
        *,
        pattern: Pattern | None = None,
        tile: Pin = ANYWHERE,
    ) -> Handle:
        """Add a host tensor that collects all that a fifo carries.

        Args:
            name: The tensor's name.
            source: The fifo.
            shape: The tensor's shape. By default it follows from the inputs.
            pattern: Where each arriving element goes in the tensor.
            tile: The column and row of the tile through which it leaves the chip.

        Example:
            >>> g = tv.Builder()
            >>> c = g.output("c", g.forward(g.input("a", 64)), (8, 8))
        """
        if isinstance(source, FifoHandle):
            source = source.reader(layout=pattern, tile=tile)
        side = self._end(source, "reader")
        fifo = edits.find(self._draft, side.fifo.name, Fifo)
        type = array_type(shape, fifo.type.dtype) if shape else collected_type(self._design, fifo)
        if type is None:
            raise refusal(
                f"The graph does not show how much '{fifo.name}' carries. "
                f"Give the output's shape: output({name!r}, fifo, shape)."
            )
        self._add(Tensor(name, type, "output", not shape, source=here()))
        self._attach(name, [(0, side)])
        return Handle(name, self)

    @_all_or_nothing
    def map(
        self,
        function: Callable[..., object],
        *inputs: Connection | Handle,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        window: int = 1,
        into: Connection | None = None,
        depth: int = 2,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        stack: int | None = None,
        vectorize: bool = False,
        launch: str = "",
    ) -> FifoHandle:
        """Add a worker that calls `function(*inputs, out)` on each object, and return its output.

        Args:
            function: It is traced, unless it is a stock kernel or marked `@tv.model`.
            *inputs: The fifos to read, and any buffers.
            shape: The shape of an output object. By default it is the first input's.
            dtype: Its element type. By default it is the first input's.
            window: The number of successive objects of each input that `function` gets.
            into: A fifo of your own to write.
            depth: The number of buffers of the new fifo.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            stack: The bytes of its stack, in place of the target's default.
            vectorize: Whether an NPU runs its array statements and independent loops on the
                vector unit. Other chips always do.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> g = tv.Builder()
            >>> sums = g.map(tv.kernels.add, g.input("a", 64), g.input("b", 64))
        """
        given: list[Any] = [p if type(p) is Handle else self._end(p, "reader") for p in inputs]
        worker = name or self._numbered("w")
        for source in inputs:
            if isinstance(source, FifoHandle) and window > 1:
                self._deepen(source.name, window + 1)

        def output() -> FifoHandle:
            first = next((self._type_of(p) for p in given if isinstance(p, FifoEnd)), None)
            if first is None and shape is None:
                raise refusal("A worker with no input needs the shape of its output: shape=...")
            like = first or ArrayType((1,), "int32")
            made = array_type(shape or like.shape, dtype or like.dtype)
            fifo = self._new_fifo(
                f"{worker}_out", made, depth, inferred=made == first and not shape
            )
            if not shape:
                self._unstated |= {fifo.name}
            return fifo

        parts: list[Any] = []

        def add() -> _NewWorker:
            parts[:] = [*given, self._end(into or output(), "writer")]

            def trace(slot_of: SlotOf) -> Traced:
                return each_object(function, [slot_of(part) for part in parts], window)

            traced = trace(self._worker_slot)
            options = {"stack": stack, "vectorize": vectorize, "launch": launch}
            self._add_worker(traced, parts, worker, tile=tile, **options)
            return _NewWorker(worker, parts, trace)

        self._add_safely(add, given)
        return FifoHandle(_name_of(parts[-1]), self)

    @_all_or_nothing
    def worker(
        self,
        body: Callable[..., object],
        *args: Any,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        forever: bool | None = None,
        stack: int | None = None,
        role: model.WorkerRole = "compute",
        noc: Literal[0, 1] | None = None,
        vectorize: bool = False,
        launch: str = "",
    ) -> Handle:
        """Add a worker whose body does its own acquiring and releasing.

        Args:
            body: The function to trace.
            *args: Its arguments: fifo ends, buffers, barriers, semaphores, and tensors and
                remote fifos for `tv.copy`. Anything else is a constant.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            forever: Whether it runs `body` again and again. By default a compute worker does,
                unless it is given a tensor.
            stack: The bytes of its stack, in place of the target's default.
            role: "reader", "compute" or "writer". On Wormhole and the mesh a core runs one of each.
            noc: Which of Wormhole's two networks its copies from and to DRAM take. By default
                reads take 0, and writes 1.
            vectorize: Whether an NPU runs its array statements and independent loops on the
                vector unit. Other chips always do.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> def zeros(port):
            ...     port.acquire()[:] = 0
            ...     port.release()
            >>> g = tv.Builder()
            >>> source = g.worker(zeros, g.fifo(16).writer())
        """
        parts: list[Handle | FifoEnd] = []
        self._slots(args, parts, self._worker_slot)
        worker = name or self._numbered("w")
        tensors = [_name_of(part) for part in parts if self._worker_slot(part).role == "tensor"]
        repeats = role == "compute" and not tensors if forever is None else forever

        def trace(slot_of: SlotOf) -> Traced:
            return whole_body(body, self._slots(args, [], slot_of), repeats)

        def add() -> _NewWorker:
            options = {"stack": stack, "role": role, "noc": noc, "vectorize": vectorize}
            traced = trace(self._worker_slot)
            self._add_worker(traced, parts, worker, tile=tile, launch=launch, **options)
            for tensor in tensors:
                self._set_role(tensor, self._draft.excerpt(worker))
            return _NewWorker(worker, parts, trace)

        self._add_safely(add, parts)
        return Handle(worker, self)

    @_all_or_nothing
    def split(
        self,
        source: Connection,
        parts: int | Sequence[int],
        *,
        depth: int = 2,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        launch: str = "",
    ) -> list[FifoHandle]:
        """Add a link that cuts each object into slices, and return a fifo for each slice.

        Args:
            source: The fifo to read.
            parts: The number of equal slices, or the size of each slice in elements.
            depth: The number of buffers of each new fifo.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> g = tv.Builder()
            >>> small, large = g.split(g.input("a", 48), [16, 32])
        """
        side = self._end(source, "reader")
        if isinstance(parts, Sequence):
            sizes = tuple(as_shape(size)[0] for size in parts)
            self._rechunk_for_slices(side.fifo.name, sum(sizes))
        else:
            (count,) = as_shape(parts)
            _require_room(count)
            self._rechunk(side.fifo.name, count)
            size = self._type_of(side).size
            if size % count:
                raise refusal(
                    f"The {size}-element objects of '{side.fifo.name}' do not split evenly "
                    f"{count} ways. Change their size, or list the slices' sizes.",
                    nodes=[side.fifo.name],
                )
            sizes = (size // count,) * count
        name, whole = name or fresh_name("split", self._draft.by_name), self._type_of(side)
        even = not isinstance(parts, Sequence)
        outputs = [
            self._new_fifo(f"{name}_out{at}", part_of(whole, size), depth, inferred=even)
            for at, size in enumerate(sizes)
        ]
        self.link("split", [side], outputs, name=name, tile=tile, launch=launch)
        return outputs

    @_all_or_nothing
    def join(
        self,
        sources: Sequence[Connection],
        *,
        into: Connection | None = None,
        depth: int = 2,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        launch: str = "",
    ) -> FifoHandle:
        """Add a link that puts one object of each source side by side, and return its output.

        Args:
            sources: The fifos to read, in the order of their slices.
            into: A fifo of your own to write.
            depth: The number of buffers of the new fifo.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> g = tv.Builder()
            >>> both = g.join([g.input("a", 16), g.input("b", 16)])
        """
        sides = self._ends(sources, "reader")
        if not sides:
            raise refusal("A join needs at least one fifo.")
        name = name or fresh_name("join", self._draft.by_name)
        type = joined([self._type_of(side) for side in sides])
        into = into or self._new_fifo(f"{name}_out", type, depth, inferred=True)
        self.link("join", sides, [into], name=name, tile=tile, launch=launch)
        return self._end(into, "writer").fifo

    @_all_or_nothing
    def forward(
        self,
        source: Connection,
        *,
        shape: ShapeLike | None = None,
        layout: Pattern | None = None,
        repeat: int = 1,
        depth: int = 2,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        launch: str = "",
    ) -> FifoHandle:
        """Add a link that passes objects through a memory tile, and return its output.

        Args:
            source: The fifo to read.
            shape: The shape of an output object, if it differs.
            layout: The order in which each object's elements are sent on.
            repeat: The number of times that each object is sent.
            depth: The number of buffers of the new fifo.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> g = tv.Builder()
            >>> twice = g.forward(g.input("a", 16, chunk=16), repeat=2)
        """
        side = self._end(source, "reader")
        name, given = name or fresh_name("forward", self._draft.by_name), self._type_of(side)
        type = array_type(shape, given.dtype) if shape else given
        output = self._new_fifo(f"{name}_out", type, depth, inferred=not shape, repeat=repeat)
        self.link(
            "forward", [side], [output.writer(layout=layout)], name=name, tile=tile, launch=launch
        )
        return output

    # Single parts, for what the steps cannot say.

    def update(self, name: str, /, **changes: Any) -> None:
        """Change fields of a part that is already there.

        Args:
            name: The part's name.
            **changes: The new value of each field.

        Example:
            >>> g = tv.Builder()
            >>> g.update(g.input("a", 16).name, depth=4)
        """
        self._design = edits.update(self._design, name, **changes)
        if "type" in changes:
            self._unstated -= {name}

    def kernel(self, kernel: Kernel, name: str | None = None) -> None:
        """Add a kernel for bodies that call it by name, with `tv.call`.

        Args:
            kernel: A stock kernel, or a function that is marked `@tv.model`.
            name: The name to call it by, in place of its own.

        Example:
            >>> tv.Builder().kernel(tv.kernels.copy, "move")
        """
        kernels = (*self._design.kernels, replace(kernel, name=name or kernel.name))
        self._design = replace(self._design, kernels=kernels)

    def tensor(
        self,
        name: str,
        shape: ShapeLike,
        dtype: DTypeLike = "int32",
        *,
        shards: ShapeLike | None = None,
        row_major: bool = False,
        scratch: bool = False,
        initial: ArrayLike | None = None,
        padding: model.Padding = (),
    ) -> Handle:
        """Add a host tensor, for workers to copy or for a sequence of your own to fill or drain.

        Args:
            name: Its name.
            shape: Its shape.
            dtype: Its element type.
            shards: The number of parts along each axis, to keep it in the cores' memories and not
                in DRAM. Parts along one axis go to the cores row by row, and along two to a grid.
            row_major: Whether it lies in DRAM row by row, on a chip that otherwise uses tiles.
            scratch: Whether it only passes values between launches, and is no input or output.
            initial: Its values, if it is a constant. It is then a scratch tensor.
            padding: The zeros that the host stores before and after each axis.

        Example:
            >>> a = tv.Builder().tensor("a", (8, 8), "float32")
        """
        type = array_type(shape, dtype)
        mapping = None if shards is None else even_shards(type.shape, as_shape(shards))
        start = _filled(initial, type, name)
        tensor = Tensor(name, type, "scratch" if scratch or start else "output", source=here())
        layout = {"mapping": mapping, "padding": padding, "row_major": bool(row_major)}
        self._add(replace(tensor, initial=start, **layout))
        return Handle(name, self)

    def fifo(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "int32",
        *,
        name: str | None = None,
        depth: int | None = None,
        initial: ArrayLike | None = None,
        repeat: int = 1,
        iterations: int | None = None,
        via_dma: bool = False,
        home: Pin = ANYWHERE,
    ) -> FifoHandle:
        """Add a fifo that has no ends yet.

        Args:
            shape: The shape of each object.
            dtype: Its element type.
            name: Its name. By default it gets a fresh one.
            depth: The number of buffers. By default it is 2, or the number of objects in `initial`.
            initial: The objects that it holds at the start.
            repeat: The number of times that each object is sent.
            iterations: The rounds of its buffers after which a link's DMA stops.
            via_dma: Whether to use a DMA even between neighbours that share memory.
            home: The column and row of the tile that holds its shared buffers.

        Example:
            >>> previous = tv.Builder().fifo(4, initial=[0, 0, 0, 0])
        """
        type = array_type(shape, dtype)
        name = name or self._numbered("fifo")
        start = _bytes_of(initial, type, name)
        if depth is None:
            depth = len(start) // type.nbytes or 2
        options = (depth, start, repeat, iterations, via_dma, home)
        self._add(Fifo(name, type, None, (), *options, source=here()))
        return FifoHandle(name, self)

    def buffer(
        self,
        shape: ShapeLike,
        dtype: DTypeLike = "int32",
        *,
        name: str | None = None,
        initial: ArrayLike | None = None,
        tile: Pin = ANYWHERE,
    ) -> Handle:
        """Add memory that a worker keeps from one object to the next.

        Args:
            shape: Its shape.
            dtype: Its element type.
            name: Its name. By default it gets a fresh one.
            initial: Its values at the start. One number fills all of it.
            tile: The column and row to pin it to. None in either leaves that to the placer.

        Example:
            >>> total = tv.Builder().buffer(16, initial=0)
        """
        type = array_type(shape, dtype)
        name = name or self._numbered("buffer")
        self._add(Buffer(name, type, _filled(initial, type, name), tile, here()))
        return Handle(name, self)

    def barrier(self, name: str | None = None) -> Handle:
        """Add a barrier, which the host sets and a worker waits at.

        Args:
            name: Its name. By default it gets a fresh one.

        Example:
            >>> tv.Builder().barrier("go").name
            'go'
        """
        name = name or self._numbered("barrier")
        self._add(Barrier(name, here()))
        return Handle(name, self)

    @_all_or_nothing
    def semaphore(
        self, name: str | None = None, *, initial: int = 0, tile: Pin = ANYWHERE
    ) -> Handle:
        """Add a number in one core's memory, which that core can wait for and any core can change.

        A body calls `set(n)`, `add(n)`, `wait(n)`, which waits until it equals `n`, and
        `acquire(n)`, which waits until it is at least `n` and subtracts that.

        Args:
            name: Its name. By default it gets a fresh one.
            initial: Its value at the start.
            tile: The column and row to pin it to. By default it is with the worker that waits.

        Example:
            >>> tv.Builder("wormhole").semaphore("ready").name
            'ready'
        """
        name = name or numbered_name("semaphore", self._design.by_name)
        self._add(Barrier(name, here(), True, initial, tile))
        return Handle(name, self)

    def link(
        self,
        kind: model.LinkKind,
        inputs: Sequence[Connection],
        outputs: Sequence[Connection],
        *,
        offsets: Sequence[int] | None = None,
        name: str | None = None,
        tile: Pin = ANYWHERE,
        on_core: bool = False,
        launch: str = "",
    ) -> Handle:
        """Add a split, a join or a forward between fifos that already exist.

        Args:
            kind: "split", "join" or "forward".
            inputs: The fifos to read.
            outputs: The fifos to write.
            offsets: Where each branch's slice starts, in elements. By default they are packed.
            name: Its name. By default it gets a fresh one.
            tile: The column and row to pin it to. None in either leaves that to the placer.
            on_core: Whether a forward goes through a core's memory.
            launch: The launch that it is part of, in a design that has several.

        Example:
            >>> g = tv.Builder()
            >>> halves = g.link("split", [g.fifo(32)], [g.fifo(16), g.fifo(16)])
        """
        name = name or fresh_name(kind, self._draft.by_name)
        places = None if offsets is None else tuple(offsets)
        self._add(Link(name, kind, places, tile, on_core, source=here(), launch=launch))
        self._attach(name, enumerate(self._ends(inputs, "reader")))
        self._attach(name, enumerate(self._ends(outputs, "writer")))
        return Handle(name, self)

    @_all_or_nothing
    def sequence(self, body: Callable[..., object], *args: Any) -> None:
        """Trace all that the host does, in place of filling each input and draining each output.

        Args:
            body: The function to trace.
            *args: Its arguments: tensors, the fifos to fill and drain, buffers and barriers.

        Example:
            >>> def host(a, port):
            ...     port.fill(a)
            >>> g = tv.Builder()
            >>> g.sequence(host, g.tensor("a", 64), g.fifo(16))
        """
        parts: list[Handle | FifoEnd] = []
        program = trace(body, self._slots(args, parts, self._host_slot)).program
        whole = (step for own in steps_by_launch(program.body) for step in _finished(own))
        program = replace(program, body=tuple(whole))
        bound = {param.name: part for param, part in zip(program.params, parts, strict=True)}
        seen = {tensor.name for tensor in self._design.tensors if tensor.role == "scratch"}
        for step in statements(program.body):
            if isinstance(step, Transfer):
                tensor = _name_of(bound[step.tensor])
                self._add_host_end(bound[step.channel], step, tensor)
                if tensor not in seen and step.direction == "fill":
                    self._draft.merge(
                        edits.update(self._draft.excerpt(tensor), tensor, role="input")
                    )
                seen.add(tensor)
        for part in parts:
            self._add_idle_host_end(part)
        uses = tuple(map(_name_of, parts))
        self._design = replace(self._design, sequence=model.Sequence(program, uses, here()))

    def _add_host_end(self, channel: Handle | FifoEnd, transfer: Transfer, tensor: str) -> None:
        fifo, fills = edits.find(self._draft, _name_of(channel), Fifo), transfer.direction == "fill"
        if not self._has_host(fifo.ends[: bool(fifo.producer)] if fills else fifo.consumers):
            self._attach(tensor, [(0, self._end(channel, "writer" if fills else "reader"))])

    def _add_idle_host_end(self, part: Handle | FifoEnd) -> None:
        """Put the host at the open end of a fifo that the sequence is given, but never uses."""
        fifo = self._draft.by_name[_name_of(part)]
        if not isinstance(fifo, Fifo) or bool(fifo.producer) == bool(fifo.consumers):
            return
        if not self._has_host(fifo.ends):
            self._attach(None, [(0, self._end(part, "reader" if fifo.producer else "writer"))])

    def _has_host(self, ends: Sequence[End]) -> bool:
        nodes = self._draft.excerpt(*(end.node or "" for end in ends))
        return any(map(nodes.is_host, ends))

    def _numbered(self, stem: str) -> str:
        name = numbered_name(stem, self._draft.by_name, self._numbers[stem])
        self._numbers[stem] = int(name.removeprefix(stem))
        return name

    def _add(self, element: model.Element) -> None:
        self._draft.merge(edits.add(self._draft.excerpt(element.name), element))

    def _set_role(self, name: str, latest: Design | None = None) -> None:
        """Make a tensor an input if workers only read it, and an output if any writes it.

        `latest` holds the newest worker. If that agrees with the role, the others are not asked.
        """
        present = edits.find(self._draft, name, Tensor).role
        if present == "scratch" or (latest and _role_of(latest, name) in (None, present)):
            return
        if (role := _role_of(self._design, name)) not in (None, present):
            self.update(name, role=role)

    def _add_worker(
        self, body: Traced, parts: Sequence[Handle | FifoEnd], name: str, **options: Any
    ) -> None:
        uses = tuple(part.name for part in parts if isinstance(part, Handle))
        excerpt = self._draft.excerpt(name)
        self._draft.merge(
            edits.add_worker(excerpt, name, body, uses=uses, source=here(), **options)
        )
        self._attach(
            name, [(at, part) for at, part in enumerate(parts) if isinstance(part, FifoEnd)]
        )

    def _attach(self, node: str | None, ends: Iterable[tuple[int, FifoEnd]]) -> None:
        for port, side in ends:
            name, end = side.fifo.name, changed(side.end, node=node, port=port)
            excerpt = self._draft.excerpt(name)
            self._draft.merge(edits.attach(excerpt, name, end, producer=side.role == "writer"))

    def _slots(
        self, args: Sequence[Any], parts: list[Any], slot: Callable[[Any], Slot]
    ) -> list[Any]:
        """Return `args` with a Slot for each handle, and add each handle to `parts`."""

        def swap(arg: Any) -> Any:
            if isinstance(arg, Handle | FifoEnd):
                parts.append(arg)
                return slot(arg)
            return list(map(swap, arg)) if isinstance(arg, list) else arg

        return list(map(swap, args))

    def _worker_slot(self, part: Handle | FifoEnd) -> Slot:
        if isinstance(part, FifoEnd):
            return Slot(part.role, self._type_of(part))
        slot = self._host_slot(part)
        if isinstance(part, RemoteFifo):
            return slot._replace(role="remote")
        if slot.role == "channel":
            raise refusal(f"Say which end of '{part.name}' this is: pass .reader() or .writer().")
        return slot

    def _host_slot(self, part: Handle | FifoEnd) -> Slot:
        element = self._element(part.fifo if isinstance(part, FifoEnd) else part)
        roles: dict[type, Role] = {Tensor: "tensor", Fifo: "channel", Buffer: "buffer"}
        if isinstance(element, Tensor | Fifo | Buffer):
            return Slot(roles[type(element)], element.type)
        if isinstance(element, Barrier):
            return Slot("barrier")
        raise refusal(f"'{element.name}' cannot be an argument. Pass one of its fifos.")

    def _element(self, handle: Handle) -> model.Element:
        if handle.builder is not self:
            raise refusal(
                f"'{handle.name}' belongs to another builder. Make it again with this one."
            )
        return self._draft.by_name[handle.name]

    def _type_of(self, side: FifoEnd) -> ArrayType:
        return edits.find(self._draft, self._element(side.fifo).name, Fifo).type_at(side.end)

    def _ends(self, connections: Iterable[object], role: Side) -> list[FifoEnd]:
        return [self._end(connection, role) for connection in connections]

    def _end(self, connection: object, role: Side) -> FifoEnd:
        if isinstance(connection, FifoHandle):
            connection = connection.reader() if role == "reader" else connection.writer()
        if not isinstance(connection, FifoEnd) or connection.role != role:
            given = type(connection).__name__
            raise refusal(f"This needs a fifo, or its .{role}() end, but was given a {given}.")
        self._element(connection.fifo)
        return connection

    def _deepen(self, name: str, depth: int) -> None:
        """Give a fifo room for a window, and for one more object to arrive meanwhile."""
        fifo = edits.find(self._draft, name, Fifo)
        if fifo.depth < depth and not fifo.initial:
            self._draft.merge(edits.update(self._draft.excerpt(name), name, depth=depth))

    def _new_fifo(self, wish: str, type: ArrayType, depth: int, **options: Any) -> FifoHandle:
        name = fresh_name(wish, self._draft.by_name)
        self._add(Fifo(name, type, depth=depth, source=here(), **options))
        self._unstated = self._unstated | {name} if options["inferred"] else self._unstated - {name}
        return FifoHandle(name, self)

    # Choosing the objects of inputs that have no `chunk`.

    def _add_safely(self, add: Callable[[], _NewWorker], parts: Sequence[Handle | FifoEnd]) -> None:
        """Call `add` with the first objects that are safe for its worker, or raise."""
        if not self._has_open_input:
            add()
            return
        draft, unstated = self._draft.copy(), self._unstated
        added = _attempt(add)
        if isinstance(added, _NewWorker):
            own = self._draft.excerpt(added.worker, *map(_name_of, added.parts))
            if chunking.suits_any_objects(own, added.worker):
                return
        before = draft.design
        names = [part.fifo.name for part in parts if isinstance(part, FifoEnd)]
        sent = chunking.wholes(before, chunking.connected(before, names), unstated)
        if all(default_chunk(whole) == whole for whole in sent.values()):
            if isinstance(added, Exception):
                raise added
            return
        is_cut = any(edits.find(before, name, Fifo).type != whole for name, whole in sent.items())
        failure: Exception | None = None
        request: DesignError | None = None
        for design in self._designs_to_try(before, unstated, names, sent):
            if design is not before:
                self._design, self._unstated = design, unstated
                added = _attempt(add)
            if isinstance(added, Exception):
                failure = failure or added
                continue
            self._confirm(added, sent)
            if unsafe := self._unsafe_workers():
                request = request or chunking.request_for_chunks(self._design, unsafe[0])
            elif (design is before and is_cut) or chunking.is_sound(
                self._design, added.worker, before
            ):
                return
            elif not request:
                reason = "cannot take its inputs whole, nor cut as usual"
                request = chunking.request_for_chunks(
                    self._design, Dependence(added.worker, reason, frozenset(sent))
                )
            self._confirmed -= {added.worker}
        raise request or chunking.with_chunks_noted(failure, before, sent)

    def _designs_to_try(
        self, before: Design, unstated: frozenset[str], names: list[str], sent: Chunks
    ) -> Iterator[Design]:
        """Yield the design as it is, then with other cuts of the inputs, and then with none."""
        yield before
        fifos = chunking.connected(before, names)
        following = unstated & {fifo.name for fifo in fifos}
        # The first try may have left the worker's output, whose shape suggests a number of rows.
        made = self._design.fifos[len(before.fifos) :]
        cuts = list(chunking.other_cuts(before, [*fifos, *made], sent))
        # A pattern's own shape is not one that a body was written for.
        has_pattern = any(f.producer and f.producer.layout for f in fifos if f.name in sent)
        for chunks in cuts if has_pattern else [*cuts, sent]:
            design = with_chunks(before, chunks, following)
            sizes = [edits.find(design, name, Fifo).type.nbytes for name in names]
            if design != before and sum(sizes) <= chunking.CORE_BYTES:
                yield design

    def _confirm(self, added: _NewWorker, sent: Chunks) -> None:
        """Note a worker that reads its number of rows, if all rows would give the same trace."""
        design = self._design
        worker = edits.find(design, added.worker, Worker)
        count = max(
            whole.size // edits.find(design, n, Fifo).type.size for n, whole in sent.items()
        )
        if count == 1 or independence_of(design, worker).unit != "object":
            return
        unit, _, loops = independence_of(design, chunking.for_any_rows(worker))
        if unit == "object":
            return

        def enlarged(part: Handle | FifoEnd) -> Slot:
            slot = self._worker_slot(part)
            if not isinstance(part, FifoEnd) or not slot.type:
                return slot
            rows, *rest = slot.type.shape
            return Slot(slot.role, ArrayType((rows * count, *rest), slot.type.dtype))

        try:
            few, many = added.trace(self._worker_slot), added.trace(enlarged)
        except Exception:  # then it does depend on the number of rows
            return
        rows = count * min(fifo.type_at(end).shape[0] for fifo, end in design.inputs(worker.name))
        if is_same_for_more_rows(few.program, many.program, rows, loops):
            self._confirmed |= {worker.name}
            # The Program alone no longer shows that this cut is safe, so an edit must keep it.
            for name in sent:
                self._design = edits.update(self._design, name, inferred=False)

    def _unsafe_workers(self) -> list[Dependence]:
        return chunking.unsafe_workers(self._design, self._unstated, self._confirmed)

    def _rechunk(self, name: str, branches: int) -> None:
        """Cut an input that has no consumer yet so that its objects split evenly."""
        if whole := self._untouched_input(name):
            self._design = edits.update(self._design, name, type=default_chunk(whole, branches))

    def _rechunk_for_slices(self, name: str, size: int) -> None:
        """Give an input that has no consumer yet the objects that a split's slices add up to."""
        whole = self._untouched_input(name)
        if whole and size and whole.size % size == 0:
            if size != edits.find(self._draft, name, Fifo).type.size:
                self.update(name, type=part_of(whole, size), inferred=False)
            self._unstated -= {name}

    def _untouched_input(self, name: str) -> ArrayType | None:
        fifo = edits.find(self._draft, name, Fifo)
        is_free = name in self._unstated and not fifo.consumers
        if is_free and fifo.producer and not fifo.producer.layout:
            return chunking.sent_by_input(self._draft.excerpt(fifo.producer.node or ""), fifo)
        return None


def array_type(shape: ShapeLike, dtype: DTypeLike) -> ArrayType:
    return ArrayType(as_shape(shape), as_dtype(dtype))


def _finished(block: Block) -> Block:
    """Return a host's statements, and then a Finish if they have transfers and none."""
    steps = [step for step in statements(block) if isinstance(step, Transfer | Finish)]
    if steps and not any(isinstance(step, Finish) for step in steps):
        return (*block, Finish(source=steps[-1].source))
    return block


def _role_of(design: Design, tensor: str) -> str | None:
    directions = copy_directions(design, tensor)
    return "output" if "write" in directions else "input" if directions else None


def even_shards(shape: tuple[int, ...], counts: tuple[int, ...]) -> model.TileMap:
    """Cut each axis into equal parts. The last may be shorter, and there may then be fewer."""
    if len(counts) != len(shape) or any(map(int.__gt__, counts, shape)):
        raise refusal(f"Shape {shape} cannot have {counts} shards. Give a count for each axis.")
    _require_room(sum(counts))
    sides = (-(-size // count) for size, count in zip(shape, counts, strict=True))
    pairs = zip(shape, sides, strict=True)
    return model.TileMap(tuple((*range(side, size, side), size) for size, side in pairs))


def _name_of(part: Handle | FifoEnd) -> str:
    return part.fifo.name if isinstance(part, FifoEnd) else part.name


def _bytes_of(values: ArrayLike | None, type: ArrayType, name: str) -> bytes:
    if values is None:
        return b""
    return convert(values, type.dtype, f"The initial value of '{name}'").tobytes()


def _filled(values: ArrayLike | None, type: ArrayType, name: str) -> bytes:
    """Return the bytes of some values, of which a single one stands for all."""
    start = _bytes_of(values, type, name)
    return start * type.size if len(start) == type.itemsize else start


def _may_be_about_shapes(problem: DesignError) -> bool:
    return problem.findings[0].code in ("structure", "bounds")
