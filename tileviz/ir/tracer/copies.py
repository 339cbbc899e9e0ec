"""`tv.copy`, with which a worker moves data for itself."""

from typing import Any

from msgspec.structs import replace

from tileviz.findings import refusal
from tileviz.ir import nodes as n
from tileviz.ir.tracer.handles import Port, RemotePort, TensorBox, TensorHandle
from tileviz.ir.tracer.recorder import current
from tileviz.ir.tracer.values import View, as_expr

_USAGE = (
    "tv.copy moves between a tensor and an object or a buffer, as in tv.copy(a[0:32, 0:32], "
    "port.acquire()), or from one of those to buffers and `fifo.remote()`s on other cores. Within "
    "a core, store: out[:] = x."
)


def copy(source: Any, destination: Any, *, clip: bool = False, indexed: int | None = None) -> None:
    """Copy a box of a tensor to or from a worker's core, or multicast from there to other cores.

    Copies are under way together, until the worker releases an object, uses a semaphore or touches
    their memory. Nothing guards a multicast: the cores must agree on it through semaphores.

    Args:
        source: A tensor, a box such as `a[i : i + 32, 0:32]`, an object or a buffer.
        destination: The same, with the source's shape and element type. For a multicast, a list
            of buffers and of `fifo.remote()`s.
        clip: Whether the box may leave its tensor. The part outside is read as zeros, and is not
            written.
        indexed: The axis on which data chooses the box, as in a gather. It is never clipped there.

    Example:
        >>> def read(a, port):
        ...     for i in tv.range(0, 64, 32):
        ...         tv.copy(a[i : i + 32, :], port.acquire())
        ...         port.release()
        >>> g = tv.Builder("wormhole")
        >>> a, tiles = g.tensor("a", (64, 32)), g.fifo((32, 32))
        >>> reader = g.worker(read, a, tiles.writer(), role="reader")
    """
    recorder = current()
    reads = isinstance(source, TensorHandle | TensorBox)
    far, near = (source, destination) if reads else (destination, source)
    far, local = far[...] if isinstance(far, TensorHandle) else far, _memory(near)
    if isinstance(far, TensorBox):
        within = tuple((0, size) for size in far.tensor.shape)
        fields = far.tensor.name, local, far.start, within
        if indexed not in (None, *range(len(within))):
            raise refusal(
                f"`indexed` must be the number of one of the tensor's {len(within)} axes."
            )
        step = n.Copy("read" if reads else "write", *fields, shape=far.shape, clips=bool(clip))
        recorder.add(step if indexed is None else replace(step, indexed=(int(indexed),)))
    elif targets := tuple(map(_target, far if isinstance(far, list | tuple) else [far])):
        recorder.add(n.Multicast(targets, local))


def _memory(view: Any) -> n.Ref:
    if isinstance(view, Port | RemotePort):
        view.refuse_as_array()
    if not isinstance(view, View):
        raise refusal(_USAGE)
    as_expr(view)  # refuses one whose loop has ended
    return view.expr


def _target(view: Any) -> n.Ref:
    target = n.Ref(view.name) if isinstance(view, RemotePort) else _memory(view)
    if not isinstance(target.base, str):
        raise refusal(_USAGE)
    return target
