"""The grammar of a Program.

Nodes carry no types: those follow from the parameters (see `types`), so `out[:] = x + 1` is one
Program whatever the size of its objects. One whose function read a type says so, in `assumes`.
Variables are numbered in the order of definition.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tileviz.findings import NOWHERE, Remark, Source
from tileviz.layout import ArrayType, DType, Positive, Shape

Role = Literal["reader", "writer", "buffer", "barrier", "tensor", "channel", "remote"]
Identifier = Annotated[str, Meta(pattern=r"^[^\W\d]\w*\Z")]
# "int" and "float" are Python's numbers: they take the type of the operand beside them.
Scalar = DType | Literal["int", "float"]
QUEUES = (1, 2, 3)
Queue = Annotated[int, Meta(ge=min(QUEUES), le=max(QUEUES))]


class Node(
    Struct,
    frozen=True,
    tag_field="is",
    tag=str.lower,
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    pass


class Const(Node, frozen=True):
    """A number. A float is kept as text, as JSON has no infinity and NaN equals nothing."""

    value: int | Annotated[str, Meta(pattern=r"^-?(inf|nan|\d+(\.\d+)?(e[-+]\d+)?)\Z")]
    dtype: Scalar = "int"

    @property
    def number(self) -> int | float:
        return float(self.value) if isinstance(self.value, str) else self.value


class Var(Node, frozen=True):
    id: int


class Slice(Node, frozen=True):
    """`size` elements of one axis; the whole axis when `size` is None."""

    start: "Expr" = Const(0)
    size: Positive | None = None
    step: int = 1


class Ref(Node, frozen=True):
    """Part of a buffer (by parameter name) or of an acquired object (by variable).

    As an expression it is a load. Axes past the end of `index` are taken whole.
    """

    base: str | int
    index: "tuple[Expr | Slice, ...]" = ()

    def full_index(self, rank: int) -> "tuple[Expr | Slice, ...]":
        """Return the index with an entry for each of `rank` axes."""
        return (*self.index, *[Slice()] * (rank - len(self.index)))


class Apply(Node, frozen=True):
    """A NumPy function from `ops.OPS`."""

    op: str
    args: "tuple[Expr, ...]"


class Cast(Node, frozen=True):
    value: "Expr"
    dtype: Scalar


class Reduce(Node, frozen=True):
    op: Literal["sum", "max", "min"]
    value: "Expr"
    axes: tuple[int, ...]


class Rearrange(Node, frozen=True):
    """The elements of `value` in another arrangement. Its `numbers` depend on its `op`:

    - `transpose` has the order of the axes, and `reshape` and `broadcast_to` the new shape.
    - `slice` has a start, a size and a step for each axis.
    - `windows` has an axis and a side, as `sliding_window_view` takes them.
    """

    op: Literal["transpose", "reshape", "broadcast_to", "slice", "windows"]
    value: "Expr"
    numbers: tuple[int, ...]


class Concatenate(Node, frozen=True):
    """Arrays of one element type, joined along an axis."""

    values: Annotated["tuple[Expr, ...]", Meta(min_length=1)]
    axis: int


class Take(Node, frozen=True):
    """The parts of `value` at some `indices` of an axis, as `np.take` gives them."""

    value: "Expr"
    indices: "Expr"
    axis: int


class CumulativeSum(Node, frozen=True):
    """The running totals along an axis, in the type of `value`."""

    value: "Expr"
    axis: int


class Arange(Node, frozen=True):
    """The numbers 0, 1, 2, ..."""

    size: Positive
    dtype: DType


class Table(Node, frozen=True):
    """A constant array."""

    shape: Shape
    dtype: DType
    data: bytes


ArrayOperation = Rearrange | Concatenate | Take | CumulativeSum | Arange | Table
Expr = Const | Var | Ref | Apply | Cast | Reduce | ArrayOperation


class Statement(Node, frozen=True, kw_only=True):
    source: Source = NOWHERE


class Label(Remark, frozen=True, array_like=True):
    """What to call a variable in print."""

    name: str = ""


UNNAMED = Label()


class Let(Statement, frozen=True):
    var: int
    value: Expr
    label: Label = UNNAMED


class Store(Statement, frozen=True):
    target: Ref
    value: Expr


class Call(Statement, frozen=True):
    """A call of a kernel. Arrays pass by reference, and `cycles` overrides the kernel's cost."""

    kernel: str
    args: tuple[Expr, ...]
    cycles: Annotated[int, Meta(ge=0, le=2**40)] | None = None


class For(Statement, frozen=True):
    """The steps of a `parallel` loop do not depend on each other. Nor do those of a loop of
    `threads`, which take turns on a coprocessor."""

    var: int
    start: Expr
    stop: Expr
    step: int
    body: "Block"
    parallel: bool = False
    label: Label = UNNAMED
    threads: bool = False


class Forever(Statement, frozen=True):
    body: "Block"


class If(Statement, frozen=True):
    condition: Expr
    body: "Block"
    otherwise: "Block" = ()


class Acquire(Statement, frozen=True):
    """Waits until `len(objects)` objects are held in all, and names them, oldest first."""

    port: str
    objects: Annotated[tuple[int, ...], Meta(min_length=1)]


class Release(Statement, frozen=True):
    """Gives up the `count` oldest objects held."""

    port: str
    count: Positive = 1


class Signal(Statement, frozen=True):
    """Waits until a barrier equals `value`, sets it to `value`, or adds `value` to it.

    To acquire is to wait until the barrier is at least `value`, and then subtract that.
    """

    barrier: str
    action: Literal["wait", "set", "add", "acquire"]
    value: int


class Transfer(Statement, frozen=True):
    """The host queues a fill or a drain and goes on. `wait` takes effect when `group` finishes."""

    direction: Literal["fill", "drain"]
    channel: str
    tensor: str
    offset: Expr
    sizes: Shape
    strides: tuple[Annotated[int, Meta(ge=0)], ...]
    wait: bool = False
    group: int = 0


class Finish(Statement, frozen=True):
    """The host awaits a group's waited transfers, then frees the descriptors of all of them."""

    group: int = 0
    wait: bool = True
    free: bool = True


class Launch(Statement, frozen=True):
    """The host waits for the launch before to end, and gives the chip to this one's workers."""

    name: str


class Copy(Statement, frozen=True):
    """Moves a box of a tensor, from `start` and of the shape of `local`, to or from `local`.

    Only elements `within` each axis's (first, stop) move. A read gives the rest of `local` zeros,
    or with `zeros=False` leaves them undefined. Unless it `clips`, the box must lie in the tensor.

    One row of a gather or a scatter has `indexed` axes. It must lie in the tensor on those, and no
    two such copies may write one element.
    """

    direction: Literal["read", "write"]
    tensor: str
    local: Ref
    start: tuple[Expr, ...]
    within: tuple[tuple[Annotated[int, Meta(ge=0)], int], ...]
    zeros: bool = True
    shape: Shape | None = None  # of the box, if a user wrote it with `tv.copy`
    clips: bool = True
    indexed: tuple[Annotated[int, Meta(ge=0)], ...] = ()

    @property
    def box(self) -> Ref:
        """The part of the tensor that a user wrote."""
        return Ref(self.tensor, tuple(map(Slice, self.start, self.shape or ())))


class Multicast(Statement, frozen=True):
    """Copies `local` across the network to each of `targets`, whatever they are being used for.

    A target is part of a buffer, or a "remote" parameter: each buffer of a fifo in turn.
    """

    targets: Annotated[tuple[Ref, ...], Meta(min_length=1)]
    local: Ref


class Sync(Statement, frozen=True):
    """A barrier between two phases: all that is before it ends before anything after it begins."""


class Region(Statement, frozen=True):
    """The host puts `body` on a coprocessor's queue, and goes on."""

    queue: Queue
    body: "Block"


class Token(Statement, frozen=True):
    """A push runs on the sender's queue and gives a token. A pop waits for it on the receiver's."""

    action: Literal["push", "pop"]
    sender: Queue
    receiver: Queue


class CacheBarrier(Statement, frozen=True):
    """Before the queues read a range of a flat buffer, the host flushes it from its cache. After
    they write one, it invalidates it."""

    kind: Literal["read", "write"]
    buffer: str
    start: Expr
    count: Expr


Stmt = (
    Let
    | Store
    | Call
    | For
    | Forever
    | If
    | Acquire
    | Release
    | Signal
    | Transfer
    | Finish
    | Launch
    | Copy
    | Multicast
    | Sync
    | Region
    | Token
    | CacheBarrier
)
Block = tuple[Stmt, ...]


class Param(Struct, frozen=True, array_like=True):
    name: Identifier
    role: Role


class Assumption(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a function read of one parameter's type while it was traced. None means not read."""

    param: Identifier
    shape: tuple[Positive | None, ...] | None = None
    dtype: DType | None = None

    def holds_for(self, type: ArrayType) -> bool:
        shape = type.shape if self.shape is None else self.shape
        return (
            self.dtype in (None, type.dtype)
            and len(shape) == len(type.shape)
            and all(read in (None, size) for read, size in zip(shape, type.shape, strict=True))
        )


class Assumptions(Remark, frozen=True, array_like=True):
    """A Program's assumptions. Programs that do the same are equal, however they were traced."""

    each: tuple[Assumption, ...] = ()


NO_ASSUMPTIONS = Assumptions()


class Program(Struct, frozen=True, cache_hash=True, omit_defaults=True, forbid_unknown_fields=True):
    name: Identifier
    params: tuple[Param, ...]
    body: Block
    assumes: Assumptions = NO_ASSUMPTIONS

    def fits(self, types: Sequence[ArrayType | None]) -> bool:
        """Return whether the Program still means what its function does, on parameters of `types`.

        It may not if the function read a shape or an element type, as `len(x)` and `x[-1]` do.
        """
        return not self.broken_assumptions(types)

    def broken_assumptions(
        self, types: Sequence[ArrayType | None]
    ) -> list[tuple[Assumption, ArrayType]]:
        """Return each assumption that `types` contradict, with the type that does."""
        given = {param.name: type for param, type in zip(self.params, types, strict=False)}
        return [
            (assumption, type)
            for assumption in self.assumes.each
            if (type := given.get(assumption.param)) and not assumption.holds_for(type)
        ]
