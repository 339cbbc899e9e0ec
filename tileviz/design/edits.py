"""Edits: functions from a Design to a changed Design. The builder and the Studio both use them."""

import functools
import re
from collections.abc import Callable, Iterable
from copy import copy as copy_of
from typing import Any, TypeVar

import msgspec
from msgspec.structs import FieldInfo, fields, replace

from tileviz.design.bodies import adopt, each_object, with_costs_updated
from tileviz.design.model import (
    Barrier,
    Buffer,
    Design,
    Element,
    End,
    Fifo,
    Link,
    Node,
    Part,
    Tensor,
    Worker,
)
from tileviz.findings import Remark, refusal
from tileviz.ir import Program, Slot
from tileviz.ir.naming import fresh_name
from tileviz.ir.nodes import Call
from tileviz.ir.tracer import Traced
from tileviz.ir.walk import statements
from tileviz.kernels import Kernel, Model, copy

__all__ = ["add", "attach", "bind", "remove", "rename", "set_body", "update", "update_end"]

E = TypeVar("E", bound=Element)

_FIELD_FOR_KIND: dict[type, str] = {
    Tensor: "tensors",
    Worker: "workers",
    Link: "links",
    Fifo: "fifos",
    Buffer: "buffers",
    Barrier: "barriers",
}
P = TypeVar("P", bound=Part)


class Draft:
    """A design that is being built, in which an edit costs the same however large it has grown.

    An edit is made to an excerpt that holds only the elements that it touches, and is merged back.
    """

    def __init__(self, design: Design) -> None:
        self.by_name = dict(design.by_name)
        self._latest = design  # for all that is not an element
        self._whole: Design | None = design

    @property
    def design(self) -> Design:
        """The whole design."""
        self._whole = self._whole or _with_elements(self._latest, self.by_name.values())
        return self._whole

    def excerpt(self, *names: str) -> Design:
        """Return the design with only those of its elements that have one of these names."""
        present = (self.by_name[name] for name in dict.fromkeys(names) if name in self.by_name)
        return _with_elements(self._latest, present)

    def merge(self, excerpt: Design) -> None:
        """Take in an excerpt whose elements were changed or added to."""
        self.by_name.update(excerpt.by_name)
        self._latest, self._whole = excerpt, None

    def copy(self) -> "Draft":
        """Return a draft that later edits to this one leave as it is."""
        other = copy_of(self)
        other.by_name = self.by_name.copy()
        return other


def _with_elements(design: Design, elements: Iterable[Element]) -> Design:
    """Return a design that has these elements in place of its own."""
    groups: dict[type, list[Element]] = {kind: [] for kind in _FIELD_FOR_KIND}
    for element in elements:
        groups[type(element)].append(element)
    return replace(design, **{_FIELD_FOR_KIND[kind]: tuple(each) for kind, each in groups.items()})


def find(design: Design | Draft, name: str, kind: type[E]) -> E:
    """Return the element that has a name, or raise an error if it is not of that kind."""
    element = design.by_name.get(name)
    if not isinstance(element, kind):
        raise refusal(f"The design has no {kind.__name__.lower()} named '{name}'.")
    return element


def add(design: Design, element: Element) -> Design:
    """Return a design with one more element.

    Args:
        design: The design to start from.
        element: A tensor, worker, link, fifo, buffer or barrier whose name is free.

    Example:
        >>> tensor = tv.examples.split_join().by_name["a"]
        >>> list(tv.edits.add(tv.Design(), tensor).by_name)
        ['a']
    """
    _require_free(design, element.name)
    field = _FIELD_FOR_KIND[type(element)]
    return replace(design, origin=None, **{field: (*getattr(design, field), checked(element))})


def update(design: Design, name: str, /, **changes: Any) -> Design:
    """Return a design with other values in some fields of one element.

    Args:
        design: The design to start from.
        name: The element's name.
        **changes: The new value of each field.

    Example:
        >>> tv.edits.update(tv.examples.split_join(), "w0_out", depth=4).by_name["w0_out"].depth
        4
    """
    element = named(design, name)
    if "name" in changes:
        raise refusal("Use rename to change a name, so that what refers to it follows.")
    return _swap(design, element, changed(element, **changes))


def update_end(design: Design, fifo: str, consumer: int | None, /, **changes: Any) -> Design:
    """Return a design with other values in some fields of one end of a fifo.

    Args:
        design: The design to start from.
        fifo: The fifo's name.
        consumer: The position of one of its consumers, or None for its producer.
        **changes: The new value of each field.

    Example:
        >>> design = tv.edits.update_end(tv.examples.split_join(), "w0_out", None, depth=1)
        >>> design.by_name["w0_out"].producer.depth
        1
    """
    old = find(design, fifo, Fifo)
    if consumer is None and old.producer:
        return _swap(design, old, replace(old, producer=changed(old.producer, **changes)))
    if consumer is None or not 0 <= consumer < len(old.consumers):
        raise refusal(f"Fifo '{fifo}' has no such end.", nodes=[fifo])
    ends = list(old.consumers)
    ends[consumer] = changed(ends[consumer], **changes)
    return _swap(design, old, replace(old, consumers=tuple(ends)))


def attach(design: Design, fifo: str, end: End, *, producer: bool) -> Design:
    """Return a design in which a fifo has its producer, or one more consumer.

    Args:
        design: The design to start from.
        fifo: The fifo's name.
        end: The new end, which names a node and one of its ports.
        producer: Whether it is the producer.

    Example:
        >>> end = tv.design.End("c")
        >>> design = tv.edits.attach(tv.examples.split_join(), "w0_out", end, producer=False)
        >>> len(design.by_name["w0_out"].consumers)
        2
    """
    old, end = find(design, fifo, Fifo), checked(end)
    if not producer:
        return _swap(design, old, replace(old, consumers=(*old.consumers, end)))
    if old.producer:
        raise refusal(
            f"Fifo '{fifo}' already has a producer, '{old.producer.node}'. To merge two streams, "
            "give each its own fifo and join them.",
            nodes=[fifo],
        )
    return _swap(design, old, replace(old, producer=end))


def add_worker(design: Design, name: str, body: Traced, **options: Any) -> Design:
    """Return a design with one more worker, and with the kernels that its body calls."""
    program, kernels = adopt(body, design.kernels)
    return add(replace(design, kernels=kernels), Worker(name, program, **options))


def relay(design: Design, fifo: str, end: End) -> Design:
    """Return a design with a worker that copies between a fifo and one of its workers.

    The new worker takes the fifo's DMA channel, and can hand objects over in shared memory.
    """
    far = find(design, fifo, Fifo)
    type, reads = far.type_at(end), end in far.consumers
    name = fresh_name(f"{fifo}_relay", design.by_name)
    body = each_object(copy, [Slot("reader", type), Slot("writer", type)])
    launch = find(design, end.node or "", Worker).launch
    design = add_worker(design, name, body, source=far.source, launch=launch)
    moved = far.consumers.index(end) if reads else None
    design = update_end(design, fifo, moved, node=name, port=int(not reads))
    inner, outer = End(end.node, end.port), End(name, int(reads))
    producer, consumer = (outer, inner) if reads else (inner, outer)
    near = fresh_name(f"{fifo}_near", design.by_name)
    depth = end.depth or far.depth
    return add(design, Fifo(near, type, producer, (consumer,), depth, source=far.source))


def set_body(design: Design, worker: str, body: Traced) -> Design:
    """Return a design in which a worker has another Program.

    The worker's fifos move to the new ports in order. Those left with no port are removed.

    Args:
        design: The design to start from.
        worker: The worker's name.
        body: A Program, and the kernels that it calls.

    Example:
        >>> design = tv.examples.split_join()
        >>> body = tv.ir.tracer.Traced(tv.examples.pipeline(1).workers[0].program, {})
        >>> tv.check(tv.edits.set_body(design, "w0", body))
        ()
    """
    old = find(design, worker, Worker)
    program, kernels = adopt(body, design.kernels)
    moves: dict[int, int] = {}
    for role in ("reader", "writer"):
        before, after = (
            [at for at, param in enumerate(params) if param.role == role]
            for params in (old.program.params, program.params)
        )
        moves.update(zip(before, after, strict=False))

    def move(end: End) -> End | None:
        if end.node != worker:
            return end
        return replace(end, port=moves[end.port]) if end.port in moves else None

    design = _swap(replace(design, kernels=kernels), old, replace(old, program=program))
    return _without_unused_kernels(_map_ends(design, move))


def remove(design: Design, names: str | Iterable[str]) -> Design:
    """Return a design without some elements, or any fifo that loses all of one side with them.

    Args:
        design: The design to start from.
        names: The name of an element, or several.

    Example:
        >>> tv.edits.remove(tv.examples.split_join(), "w2")
        <Design 'split_join' for npu1: 2 workers, 2 links, 6 fifos>
    """
    gone = {named(design, name).name for name in ([names] if isinstance(names, str) else names)}
    kept = (element for element in design.elements if element.name not in gone)
    design = _with_elements(replace(design, origin=None), kept)
    design = _map_ends(design, lambda end: None if end.node in gone else end)
    return _without_unused_kernels(design)


def rename(design: Design, old: str, new: str) -> Design:
    """Return a design in which an element has another name, wherever it is referred to.

    Args:
        design: The design to start from.
        old: The element's name.
        new: A name that is free.

    Example:
        >>> tv.edits.rename(tv.examples.split_join(), "w0", "first").workers[0].name
        'first'
    """
    element = named(design, old)
    if new == old:
        return design
    _require_free(design, new)

    def follow(owner: Any) -> Any:
        return replace(owner, uses=tuple(new if name == old else name for name in owner.uses))

    design = _swap(design, element, changed(element, name=new))
    design = _map_ends(design, lambda end: replace(end, node=new) if end.node == old else end)
    sequence = design.sequence and follow(design.sequence)
    return replace(design, workers=tuple(map(follow, design.workers)), sequence=sequence)


def bind(design: Design, **models: Kernel | Callable[..., object]) -> Design:
    """Return a design whose kernels have NumPy models, which a design file does not hold.

    Args:
        design: The design to start from.
        **models: For each kernel's name, a plain function or one that is marked `@tv.model`.

    Example:
        >>> g = tv.Builder()
        >>> g.kernel(tv.kernels.Kernel("double"))
        >>> design = tv.bind(g.build(), double=lambda x, out: np.add(x, x, out))
    """
    own = [kernel.name for kernel in design.kernels if not kernel.stock]
    if unknown := models.keys() - set(own):
        raise refusal(
            f"The design has no kernel '{min(unknown)}' that takes a model. "
            f"Those that do: {', '.join(own) or 'none'}."
        )

    def bound(kernel: Kernel) -> Kernel:
        given = models.get(kernel.name, kernel)
        return replace(kernel, model=given.model if isinstance(given, Kernel) else Model(given))

    return replace(design, kernels=tuple(map(bound, design.kernels)))


def named(design: Design, name: str) -> Element:
    """Return the element that has a name, or raise an error."""
    if name not in design.by_name:
        raise refusal(f"The design has nothing named '{name}'.")
    return design.by_name[name]


def _require_free(design: Design, name: str) -> None:
    if name in design.by_name:
        kind = type(design.by_name[name]).__name__.lower()
        raise refusal(f"The name '{name}' is taken by a {kind}. Choose another.", nodes=[name])


def _swap(design: Design, old: Element, new: Element) -> Design:
    field = _FIELD_FOR_KIND[type(old)]
    only_moved = isinstance(old, Node) and replace(new, position=old.position) == old
    design = design if only_moved or new == old else replace(design, origin=None)
    parts = tuple(new if each is old else each for each in getattr(design, field))
    return with_costs_updated(design, replace(design, **{field: parts}))


def _map_ends(design: Design, change: Callable[[End], End | None]) -> Design:
    """Apply `change` to every end. An end for which it returns None is detached."""
    fifos = []
    for fifo in design.fifos:
        producer = fifo.producer and change(fifo.producer)
        consumers = tuple(filter(None, map(change, fifo.consumers)))
        if bool(producer) == bool(fifo.producer) and bool(consumers) == bool(fifo.consumers):
            fifos.append(replace(fifo, producer=producer, consumers=consumers))
    return replace(design, fifos=tuple(fifos))


def _without_unused_kernels(design: Design) -> Design:
    bodies = (statements(worker.program.body) for worker in design.workers)
    called = {s.kernel for body in bodies for s in body if isinstance(s, Call)}
    return replace(design, kernels=tuple(k for k in design.kernels if k.name in called))


def changed(part: P, /, **changes: Any) -> P:
    """Return `part` with new values, which are held to the rules of the file format.

    Lists become tuples, and NumPy's numbers become Python's, so that what is saved reopens.
    """
    known = _fields(type(part))
    sound = {}
    for name, value in changes.items():
        if name not in known:
            kind = type(part).__name__.lower()
            raise refusal(f"A {kind} has no '{name}'. It has {', '.join(known)}.")
        if isinstance(value, Program | Remark | bytes) and known[name].type is type(value):
            sound[name] = value
            continue
        try:
            text = msgspec.json.encode(value, enc_hook=_plain)
            sound[name] = _decoder(type(part), name).decode(text)
        except (msgspec.ValidationError, TypeError, UnicodeError) as problem:
            hint = " Give a tv.Pattern(sizes, strides)." if name == "layout" else ""
            raise refusal(f"{value!r} is not a valid {name}: {in_words(problem)}.{hint}") from None
    return replace(part, **sound)


def checked(part: P) -> P:
    """Return `part` with all its values held to the rules of the file format."""
    values = {name: getattr(part, name) for name in part.__struct_fields__}
    known = _fields(type(part))
    return changed(part, **{k: v for k, v in values.items() if v is not known[k].default})


def in_words(problem: Exception) -> str:
    """Return what msgspec objects to, in words. Its only regular expression is that of a name."""
    return re.sub(
        r"Expected `str` matching regex '.*'", "it cannot hold control characters", str(problem)
    )


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


@functools.cache
def _fields(kind: type[Part]) -> dict[str, FieldInfo]:
    return {field.name: field for field in fields(kind)}


@functools.cache
def _decoder(kind: type[Part], name: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_fields(kind)[name].type)
