"""Makes the fifos and outputs that are marked `inferred` follow their neighbours."""

import itertools
import math
from collections.abc import Sequence

from msgspec.structs import replace

from tileviz.design.inference import WORD, collected_type, default_chunk, joined, part_of
from tileviz.design.model import Design, End, Fifo, Link, Tensor, Worker
from tileviz.layout import ArrayType


def refit(design: Design) -> Design:
    """Types flow downstream from the inputs. One that nothing decides yet stays as it is."""
    flow = _Flow(design)
    design = replace(design, fifos=tuple(replace(f, type=flow.type_of(f)) for f in design.fifos))
    return replace(design, tensors=tuple(_fitted(design, tensor) for tensor in design.tensors))


def shares(whole: ArrayType, size: int, count: int) -> list[ArrayType]:
    """`size` elements of an object in `count` parts, as even as whole words allow."""
    word = max(WORD // whole.itemsize, 1)
    unit = word if size % word == 0 and size >= count * word else 1
    each, spare = divmod(size // unit, count)
    return [part_of(whole, max((each + (at < spare)) * unit, 1)) for at in range(count)]


def _fitted(design: Design, tensor: Tensor) -> Tensor:
    feeds = design.inputs(tensor.name)
    if not tensor.inferred or not feeds:
        return tensor
    fifo, _ = feeds[0]
    unknown = ArrayType(tensor.type.shape, fifo.type.dtype)
    return replace(tensor, type=collected_type(design, fifo) or unknown)


class _Flow:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.types: dict[str, ArrayType | None] = {}

    def type_of(self, fifo: Fifo) -> ArrayType:
        return self._decided(fifo) or fifo.type

    def _decided(self, fifo: Fifo) -> ArrayType | None:
        if not fifo.inferred or not fifo.producer:
            return fifo.type
        if fifo.name not in self.types:
            self.types[fifo.name] = None  # a feedback loop cannot decide its own type
            if type := self._made(fifo, fifo.producer):
                self.types[fifo.name] = type
        return self.types[fifo.name]

    def _made(self, fifo: Fifo, end: End) -> ArrayType | None:
        node = self.design.by_name.get(end.node or "")
        if isinstance(node, Tensor):
            if end.layout:
                return default_chunk(ArrayType(end.layout.sizes, node.type.dtype))
            return _chunk(node.type, self._ways(fifo))
        if not isinstance(node, Worker | Link):
            return None
        given = [
            ArrayType(into.shape or type.shape, type.dtype)
            for source, into in self.design.inputs(node.name)
            if (type := self._decided(source))
        ]
        if not given:
            return None
        if isinstance(node, Link) and node.kind == "split":
            return self._branch(node, given[0], fifo)
        return joined(given) if isinstance(node, Link) and node.kind == "join" else given[0]

    def _ways(self, fifo: Fifo) -> int:
        """The number of equal parts that the splits at a fifo's ends want of each object."""
        nodes = (self.design.by_name.get(end.node or "") for end in fifo.consumers)
        splits = (self.design.outputs(node.name) for node in nodes if isinstance(node, Link))
        return math.lcm(*(len(outs) for outs in splits if any(f.inferred for f, _ in outs)))

    def _branch(self, split: Link, whole: ArrayType, fifo: Fifo) -> ArrayType:
        """Offsets cut the object. Without them, inferred branches share what the others leave."""
        branches = [branch for branch, _ in self.design.outputs(split.name)]
        sizes = _gaps((*(split.offsets or ()), whole.size))
        if len(sizes) == len(branches) and min(sizes) > 0:
            return part_of(whole, sizes[branches.index(fifo)])
        free = [branch for branch in branches if branch.inferred]
        left = whole.size - sum(branch.type.size for branch in branches if not branch.inferred)
        return shares(whole, left, len(free))[free.index(fifo)]


def _chunk(tensor: ArrayType, ways: int) -> ArrayType:
    """A tensor that only cuts into crumbs travels whole, and is split unevenly."""
    chunk = default_chunk(tensor, ways)
    return tensor if chunk.nbytes < ways * WORD else chunk


def _gaps(marks: Sequence[int]) -> list[int]:
    return [stop - start for start, stop in itertools.pairwise(marks)]
