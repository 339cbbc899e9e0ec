"""The statements of a coprocessor's kernel: queues, tokens, cache barriers and scratch memory."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.tracer.control import Block
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.values import Value, View, as_expr
from tileviz.layout import ArrayType, ShapeLike, as_dtype, as_shape

MAX_ISSUED = 1_000_000  # instructions in a run, and as many syncs


def queue(number: int) -> AbstractContextManager[None]:
    """Issue a `with` block to one of a coprocessor's queues. The host goes on at once.

    Args:
        number: 1, 2 or 3. By custom, 1 loads, 2 computes and 3 stores.

    Example:
        >>> @tv.kernel
        ... def double(a):
        ...     with tv.queue(2):
        ...         a[:] = a * 2
        >>> a = np.arange(3, dtype=np.int32)
        >>> tv.simulate(tv.compile(double, a, target="coproc"), {"a": a})["a"].tolist()
        [0, 2, 4]
    """
    region = n.Region(_queue(number), ())
    return Block("tv.queue(...)", lambda: current().inside(region))


def push(sender: int, receiver: int) -> None:
    """Make one queue give another a token, once its earlier work is done.

    Args:
        sender: The queue that gives the token.
        receiver: The queue that takes it, with `tv.pop`.

    Example:
        >>> def hand_over():
        ...     tv.push(1, 2)
        ...     tv.pop(1, 2)
    """
    current().add(n.Token("push", _queue(sender), _queue(receiver)))


def pop(sender: int, receiver: int) -> None:
    """Make one queue wait for a token from another.

    Args:
        sender: The queue that gives the token, with `tv.push`.
        receiver: The queue that waits.

    Example:
        >>> def compute_once_loaded(a):
        ...     tv.pop(1, 2)
        ...     with tv.queue(2):
        ...         a[0] += 1
    """
    current().add(n.Token("pop", _queue(sender), _queue(receiver)))


def read_barrier(tensor: Any, start: Any = 0, count: Any = None) -> None:
    """Flush elements from the host's cache, because a queue will read them.

    Args:
        tensor: A whole tensor of the kernel.
        start: The first element, counted in the flattened tensor.
        count: The number of elements. By default, the range runs to the end.

    Example:
        >>> def staged(a):
        ...     a[0] = 1
        ...     tv.read_barrier(a, 0, 1)
        ...     with tv.queue(1):
        ...         a[1] = a[0]
    """
    _barrier("read", tensor, start, count)


def write_barrier(tensor: Any, start: Any = 0, count: Any = None) -> None:
    """Drop elements from the host's cache, because a queue has written them.

    Args:
        tensor: A whole tensor of the kernel.
        start: The first element, counted in the flattened tensor.
        count: The number of elements. By default, the range runs to the end.

    Example:
        >>> def staged(a):
        ...     with tv.queue(1):
        ...         a[0] = 1
        ...     tv.sync()
        ...     tv.write_barrier(a, 0, 1)
        ...     a[1] = a[0]
    """
    _barrier("write", tensor, start, count)


def local(shape: ShapeLike, dtype: DTypeLike, name: str = "local") -> Any:
    """Return scratch memory for a kernel. It starts undefined.

    Each step of a `tv.grid` around it gets its own, and so does each of the `tv.threads`.

    Args:
        shape: The shape that each step or thread sees.
        dtype: The type of its elements.
        name: Its name in the printed Program and in findings.

    Example:
        >>> @tv.kernel
        ... def reverse(a):
        ...     held = tv.local(a.shape, a.dtype)
        ...     held[:] = a
        ...     for i in tv.grid(len(a)):
        ...         a[i] = held[len(a) - 1 - i]
        >>> a = np.arange(3, dtype=np.int32)
        >>> tv.simulate(tv.compile(reverse, a, target="mesh"), {"a": a})["a"].tolist()
        [2, 1, 0]
    """
    recorder = current()
    loops = [loop for loop in recorder.open_loops if loop.threads]
    copies = [int(loop.stop.number) for loop in loops if isinstance(loop.stop, n.Const)]
    type = ArrayType((*copies, *as_shape(shape)), as_dtype(dtype))
    index = tuple(n.Var(loop.var) for loop in loops)
    return View(n.Ref(recorder.declare(name, "buffer", type), index))


def _barrier(kind: Literal["read", "write"], tensor: Any, start: Any, count: Any) -> None:
    if not isinstance(tensor, View) or tensor.expr.index or not isinstance(tensor.expr.base, str):
        raise refusal(
            f"tv.{kind}_barrier takes a whole tensor, and then a start and a count in its "
            "flattened elements."
        )
    bounds = (start, tensor.size - start if count is None else count)
    first, length = (as_expr(int(b) if isinstance(b, np.integer) else b) for b in bounds)
    current().add(n.CacheBarrier(kind, tensor.expr.base, first, length))


def _queue(number: object) -> int:
    if isinstance(number, Value):
        raise refusal("A queue is chosen before the run. Loop over queues with Python's range.")
    if not isinstance(number, int | np.integer) or number not in n.QUEUES:
        raise refusal(f"There is no queue {number!r}. Use 1, 2 or 3.")
    return int(number)
