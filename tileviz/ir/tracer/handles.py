"""What a traced function is given for each fifo end, barrier and host tensor."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.subscript import box_of
from tileviz.ir.tracer.values import View, as_expr, as_value
from tileviz.layout import DTYPES, ArrayType, Pattern, Shape

Window = Sequence[tuple[int, int]]

MAX_HELD = 63  # a lock counts no higher


class ParameterHandle:
    """A parameter of the Program being traced."""

    def __init__(self, name: str) -> None:
        self.name = name


class TypedHandle(ParameterHandle, NDArrayOperatorsMixin, ABC):
    """A parameter with the shape and type of an array, whose elements cannot be reached."""

    def __init__(self, name: str, type: ArrayType) -> None:
        super().__init__(name)
        self._type, self._recorder = type, current()

    @property
    def shape(self) -> tuple[int, ...]:
        self._recorder.assume_shape(n.Ref(self.name))
        return self._type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        self._recorder.assume_dtype(n.Ref(self.name))
        return DTYPES[self._type.dtype]

    @abstractmethod
    def refuse_as_array(self) -> NoReturn:
        """Say how to get at the elements."""

    def _as_array(self, *args: Any, **options: Any) -> NoReturn:
        self.refuse_as_array()

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self.refuse_as_array()
        raise AttributeError(f"{type(self).__name__} has no attribute '{name}'.")

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    # The mixin sends every operator to __array_ufunc__.
    __getitem__ = __setitem__ = __array__ = __array_ufunc__ = __array_function__ = _as_array
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__


class Port(TypedHandle):
    """A worker's end of a fifo."""

    def acquire(self, count: int = 1) -> Any:
        """Wait until `count` objects are held in all, and return one, or a list, oldest first."""
        recorder = current()
        objects = tuple(recorder.variable() for _ in range(_count(count, "acquire")))
        recorder.add(n.Acquire(self.name, objects))
        views = [View(n.Ref(var)) for var in objects]
        return views[0] if count == 1 else views

    def release(self, count: int = 1) -> None:
        """Give up the `count` oldest objects held."""
        current().add(n.Release(self.name, _count(count, "release")))

    def refuse_as_array(self) -> NoReturn:
        raise refusal(
            f"'{self.name}' is the end of a fifo, not an array. "
            f"Use the object that {self.name}.acquire() gives."
        )


class RemotePort(TypedHandle):
    """The buffers of a fifo on another core, which successive multicasts write in turn."""

    def refuse_as_array(self) -> NoReturn:
        raise refusal(
            f"'{self.name}' is on another core, and can only be copied to: "
            f"tv.copy(x, [{self.name}])."
        )


class BarrierHandle(ParameterHandle):
    """A barrier or a semaphore: a number that some set or add to, and others wait for."""

    def acquire(self, value: int = 1) -> None:
        """Wait until it is at least `value`, and subtract that."""
        current().add(n.Signal(self.name, "acquire", operator.index(value)))

    def wait(self, value: int) -> None:
        current().add(n.Signal(self.name, "wait", operator.index(value)))

    def set(self, value: int) -> None:
        current().add(n.Signal(self.name, "set", operator.index(value)))

    def add(self, value: int) -> None:
        current().add(n.Signal(self.name, "add", operator.index(value)))


class TensorHandle(TypedHandle):
    """A tensor in host memory, which only fills, drains and copies can reach."""

    def refuse_as_array(self) -> NoReturn:
        raise refusal(
            f"'{self.name}' is in the host's memory, where a traced function cannot compute with "
            "it. Move it through a fifo, with fill or drain, or in a worker with tv.copy."
        )

    def __getitem__(self, key: Any) -> "TensorBox":  # type: ignore[override]
        spans = box_of(key if isinstance(key, tuple) else (key,), self.shape, as_expr)
        return TensorBox(self, tuple(s.start for s in spans), tuple(s.size or 1 for s in spans))

    def read(self, local: View, start: Sequence[Any], within: Window, **options: Any) -> None:
        """Copy the box of `local`'s shape at `start` into `local`. See `nodes.Copy`."""
        self._copy("read", local, start, within, **options)

    def write(self, local: View, start: Sequence[Any], within: Window, **options: Any) -> None:
        self._copy("write", local, start, within, **options)

    def _copy(
        self,
        direction: Literal["read", "write"],
        local: View,
        start: Sequence[Any],
        within: Window,
        *,
        zeros: bool = True,
        shape: Shape | None = None,
        clip: bool = True,
        indexed: Sequence[int] = (),
    ) -> None:
        fields = self.name, local.expr, tuple(map(as_expr, start)), tuple(within)
        current().add(n.Copy(direction, *fields, zeros, shape, clip, tuple(indexed)))


class TensorBox(TypedHandle):
    """A box of a tensor, for `tv.copy`. It has all of the tensor's axes."""

    def __init__(self, tensor: TensorHandle, start: tuple[n.Expr, ...], shape: Shape) -> None:
        super().__init__(tensor.name, ArrayType(shape, tensor._type.dtype))
        self.tensor, self.start = tensor, start

    def refuse_as_array(self) -> NoReturn:
        self.tensor.refuse_as_array()


class ChannelHandle(ParameterHandle):
    """The host's end of a fifo. A transfer is queued, and the sequence goes on at once."""

    def fill(
        self,
        tensor: TensorHandle,
        pattern: Pattern | None = None,
        *,
        offset: Any = 0,
        wait: bool = False,
        group: int = 0,
    ) -> None:
        """Send `pattern` of `tensor`, or all of it. `offset` may be a traced value."""
        self._transfer("fill", tensor, pattern, offset, wait, group)

    def drain(
        self,
        tensor: TensorHandle,
        pattern: Pattern | None = None,
        *,
        offset: Any = 0,
        wait: bool = True,
        group: int = 0,
    ) -> None:
        """Receive into `pattern` of `tensor`, or all of it. `tv.finish(group)` awaits it."""
        self._transfer("drain", tensor, pattern, offset, wait, group)

    def _transfer(
        self,
        direction: Literal["fill", "drain"],
        tensor: TensorHandle,
        pattern: Pattern | None,
        offset: Any,
        wait: bool,
        group: int,
    ) -> None:
        if not isinstance(tensor, TensorHandle):
            raise refusal(f"{direction} takes a tensor that was passed to the sequence.")
        if not isinstance(pattern, Pattern | None):
            raise refusal(
                f"{direction} takes a tv.Pattern of the tensor, and offset= for its start."
            )
        wait, group = bool(wait), operator.index(group)
        walk = pattern or Pattern.linear(tensor.size)
        start = as_expr(offset + walk.offset if walk.offset else offset)
        current().add(
            n.Transfer(
                direction, self.name, tensor.name, start, walk.sizes, walk.strides, wait, group
            )
        )


def finish(group: int = 0, *, wait: bool = True, free: bool = True) -> None:
    """Wait for a group of the host's transfers, and then free their descriptors.

    Args:
        group: The number that the transfers were given as `group=`.
        wait: Whether to wait for those that were started with `wait=True`.
        free: Whether later transfers may reuse the descriptors.

    Example:
        >>> def host(a, c, into, back):
        ...     into.fill(a)
        ...     back.drain(c)
        ...     tv.finish()
    """
    current().add(n.Finish(operator.index(group), bool(wait), bool(free)))


def launch(name: str) -> None:
    """Wait until the launch before has ended, and give the chip to the workers of this one.

    Args:
        name: What its workers and links were given as `launch=`.

    Example:
        >>> def host():
        ...     tv.launch("first")
        ...     tv.launch("second")
        >>> g = tv.Builder("mesh")
        >>> g.sequence(host)
        >>> g.build().launches
        ('first', 'second')
    """
    if not (isinstance(name, str) and name and name.isprintable()):
        raise refusal(f"A launch needs a name, as in tv.launch('first'), not {name!r}.")
    current().add(n.Launch(name))


def sync() -> None:
    """End one phase of a kernel before the next begins. A coprocessor's host waits for its queues.

    Example:
        >>> @tv.kernel
        ... def staged(a):
        ...     with tv.queue(1):
        ...         a[0] = 1
        ...     tv.sync()
        ...     a[1] = a[0]
    """
    current().add(n.Sync())


def call(kernel: str, args: Sequence[Any], cycles: int | None = None) -> None:
    """Call one of the design's kernels by its name, as a printed Program does.

    Args:
        kernel: The kernel's name in the design.
        args: The objects, buffers and numbers to pass.
        cycles: The cost of this call, in place of the kernel's own.

    Example:
        >>> def body(sink):
        ...     tv.call("zero", [sink.acquire()])
        ...     sink.release()
    """
    cycles = None if cycles is None else operator.index(cycles)
    current().add(n.Call(kernel, tuple(map(as_expr, args)), cycles))


def constant(array: ArrayLike) -> Any:
    """Return an array as a traced value, as a printed Program does.

    What is computed from it is then computed on the chip, and not once by NumPy.

    Args:
        array: Its values.

    Example:
        >>> def squares(sink):
        ...     sink.acquire()[:] = tv.constant(np.arange(16, dtype="int32")) ** 2
        ...     sink.release()
        >>> g = tv.Builder()
        >>> worker = g.worker(squares, g.fifo(16).writer())
    """
    return as_value(np.asarray(array))


def parameter(wish: str, role: n.Role, type: ArrayType | None) -> Any:
    """Add a parameter to the Program being traced, and return its stand-in."""
    name = current().declare(wish, role, type)
    if role == "buffer":
        return View(n.Ref(name))
    if role == "barrier":
        return BarrierHandle(name)
    if role == "channel" or type is None:
        return ChannelHandle(name)
    if role == "remote":
        return RemotePort(name, type)
    return TensorHandle(name, type) if role == "tensor" else Port(name, type)


def _count(count: int, action: str) -> int:
    if not 1 <= operator.index(count) <= MAX_HELD:
        raise refusal(f"Cannot {action} {count} objects. Use 1 to {MAX_HELD}.", "protocol")
    return int(count)
