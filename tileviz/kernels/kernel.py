"""A kernel: a routine that a worker calls, known to tileviz by a NumPy model and a cost."""

import operator
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from tileviz.findings import refusal
from tileviz.ir.naming import fresh_name
from tileviz.ir.tracer.handles import call
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.values import Value
from tileviz.kernels.estimate import IssueModel
from tileviz.layout import ArrayType

Option = bool | int | float | str
Word = Annotated[str, Meta(pattern=r"^([A-Za-z]\w*)?\Z")]
Cycles = int | Callable[..., float]
# Why an estimate may be worse than usual: the cost varied from one trial call to the next, or most
# of it is library routines.
Doubt = Literal["varying", "emulated"]

COUNTED = "counted"  # a cost that is estimated from the operations of a kernel's C++
LANE_BYTES = 4  # of an ideal vector unit


class Work(NamedTuple):
    """The size of one call of a kernel."""

    steps: float  # vectors of its largest argument, or cycles of multiplying at the peak rate
    outputs: int = 0  # accumulators that it loads and stores
    weights: int = 0


class Timing(NamedTuple):
    """The cycles that a kernel was measured to take, for each part of its Work and for a call."""

    per_step: float
    setup: float
    per_output: float = 0
    per_weight: float = 0

    def cycles(self, work: Work) -> int:
        loops = self.per_step * work.steps + self.per_output * work.outputs
        return round(self.setup + loops + self.per_weight * work.weights)


# For each kernel, its cases in order. A case's words are each the type of the first argument, or
# an option as "name=value".
Timings = Mapping[str, Mapping[str, Timing]]


class VectorUnit(NamedTuple):
    """What a target tells a stock kernel about its cores."""

    vector_bytes: int
    macs: Mapping[str, int]  # multiply-accumulates per cycle, by element type
    call_cycles: int
    # Whether its matrix products run at the peak rate with no set-up, and any type fills a lane.
    is_ideal: bool = False
    timings: Timings | None = None  # they replace the kernels' own estimates
    issue: IssueModel | None = None  # for C++ kernels and vectorised workers

    def width_of(self, itemsize: int) -> int:
        """Return the bytes of a vector that one element takes up."""
        return LANE_BYTES if self.is_ideal else itemsize

    def timing(self, kernel: str, words: Collection[str] = ()) -> Timing | None:
        """Return the first of a kernel's cases whose words are all among `words`, or None."""
        cases = (self.timings or {}).get(kernel, {})
        return next((cases[case] for case in cases if set(case.split()) <= set(words)), None)


class Model:
    """The user's own code for a kernel. It is never saved, and plays no part in equality."""

    def __init__(
        self,
        function: Callable[..., object] | None = None,
        cycles: Cycles | None = None,
        origin: str = "",  # sentences on where its source was found, or on why none runs
    ) -> None:
        self.function, self.cycles, self.origin = function, cycles, origin

    def cycles_for(self, shapes: list[tuple[int, ...]]) -> int | None:
        try:
            stated = self.cycles(*shapes) if callable(self.cycles) else self.cycles
        except (TypeError, IndexError) as problem:
            raise refusal(
                f"A cost function gets one shape for each argument, here {shapes}, and this one "
                f"fails on them: {problem}"
            ) from problem
        if stated is not None and not (isinstance(stated, Real) and 0 <= float(stated) <= 2**40):
            raise refusal(f"A kernel cannot take {stated} cycles. State a cost from 0 to 2**40.")
        return None if stated is None else round(stated)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return f"Model({self.function!r}, {self.cycles!r})"


UNBOUND = Model()


class External(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where a vendor's toolchain finds a kernel's code. It is kept for export, and never run."""

    symbol: str
    object_file: str = ""
    source_file: str = ""  # its name, without folders
    source_text: str = ""
    flags: tuple[str, ...] = ()
    parameters: tuple[ArrayType, ...] = ()  # as declared; a scalar has the shape ()
    # For a kernel of IRON's library, the call `kernels.factory(**arguments).member` that made it.
    factory: Word = ""
    arguments: tuple[tuple[Word, bool | int | Word], ...] = ()  # a word names an element type
    member: Word = ""


class Kernel(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Either one of the stock kernels with its options, or a name for the user's model."""

    name: str
    stock: str | None = None
    options: tuple[tuple[str, Option], ...] = ()
    stack: int | None = None  # bytes of stack that it needs, if known
    external: External | None = None
    model: Model = UNBOUND
    # Where its calls' cycles are from, if the user did not state them: COUNTED, or a stock kernel.
    costed_as: str = ""
    doubts: tuple[Doubt, ...] = ()

    def using(self, **options: Option) -> Self:
        """Return this stock kernel with other options.

        Args:
            **options: The new values, by name.

        Example:
            >>> tv.kernels.scale.using(factor=3).options
            (('factor', 3),)
        """
        known = dict(self.options)
        if unknown := options.keys() - known.keys():
            offered = ", ".join(known) or "none"
            raise refusal(f"{self.name} has no option '{min(unknown)}'. Its options: {offered}.")
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()}
        return replace(self, options=tuple((known | plain).items()))

    def taking(self, cycles: Cycles) -> Self:
        """Return this kernel with a cost that you measured.

        Args:
            cycles: The cost of a call: a number, or a function of the arguments' shapes.

        Example:
            >>> tv.kernels.scale.taking(500).model.cycles
            500
        """
        return replace(self, model=Model(self.model.function, cycles))

    def __call__(self, *args: Any) -> None:
        """Record a call inside a worker, or run the model on NumPy arrays."""
        if self.model.function and any(isinstance(arg, np.ndarray) for arg in args):
            self.model.function(*args, **dict(self.options))
            return
        kernels = current().kernels
        name = next((name for name, known in kernels.items() if self.is_same(known)), None)
        name = name or fresh_name(self.name, kernels)
        kernels[name] = self
        shapes = [arg.shape if isinstance(arg, Value) else () for arg in args]
        call(name, args, self.model.cycles_for(shapes))

    def is_same(self, other: "Kernel") -> bool:
        """Return whether both do the same thing, whatever a design calls them."""
        if self.stock or self.model.function:
            return (
                (self.stock, self.external) == (other.stock, other.external)
                and repr(self.options) == repr(other.options)
                and (bool(self.stock) or self.model.function == other.model.function)
            )
        return self == other and not other.model.function


def model(
    *_bare: object, cycles: Cycles | None = None, stack: int | None = None
) -> Callable[[Callable[..., object]], Kernel]:
    """Make a kernel of any NumPy function that writes its results into its arguments.

    Args:
        cycles: The cost of a call on the chip: a number, or a function of the arguments' shapes.
        stack: The bytes of stack that it needs.

    Example:
        >>> @tv.model(cycles=100)
        ... def ordered(x, out):
        ...     out[:] = np.sort(x)
    """
    if _bare or cycles is None:
        raise refusal("A model needs its cost on the chip, as in @tv.model(cycles=100).")

    def decorate(function: Callable[..., object]) -> Kernel:
        need = None if stack is None else operator.index(stack)
        return Kernel(function.__name__, stack=need, model=Model(function, cycles))

    return decorate
