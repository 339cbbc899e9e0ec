"""Builds the design of a dataflow, with every worker, link and shim pinned to its tile."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from tileviz.design import Buffer, Design, End, Fifo, Link, Tensor, Worker
from tileviz.design.model import LinkKind
from tileviz.ir.naming import fresh_name
from tileviz.ir.tensor import Axis
from tileviz.layout import ArrayType, Pattern
from tileviz.targets.npu.blocks.dataflow import Dataflow, Port, block_factors, continues_rows
from tileviz.targets.npu.blocks.sequence import Corners, host_sequence
from tileviz.targets.npu.blocks.transfers import needed_padding
from tileviz.targets.npu.blocks.worker import core_program, object_type
from tileviz.targets.npu.chip import FIRST_CORE_ROW, MATMUL_STACK, MEMORY_ROW, SHIM_ROW

Part = TypeVar("Part", Worker, Link, Fifo, Buffer)
Place = Mapping[Axis, int]  # of a core, along each axis that has several


def mapped_blocks(flow: Dataflow, outline: Design) -> Design:
    """Return the design of a dataflow, given one that has only its tensors."""
    tensors = {tensor.name: tensor for tensor in outline.tensors}
    for access in flow.accesses:
        name = access.movement.box.part.tensor
        tensors[name] = tensors[name].with_padding(needed_padding(access, flow.blocking))
    graph = _Graph(flow, tensors)
    fifos = [graph.add_port(at, port) for at, port in enumerate(flow.ports)]
    return replace(
        outline,
        tensors=tuple(tensors.values()),
        workers=graph.all_of(Worker),
        links=graph.all_of(Link),
        fifos=graph.all_of(Fifo),
        buffers=graph.all_of(Buffer),
        kernels=graph.core.kernels,
        sequence=host_sequence(flow, tensors, fifos),
    )


class _Graph:
    def __init__(self, flow: Dataflow, tensors: Mapping[str, Tensor]) -> None:
        self.flow, self.source, spread = flow, flow.blocking.op.source, flow.blocking.spread
        self.parts: dict[str, object] = dict(tensors)
        computed = [t.name for t in tensors.values() if t.role != "input" and not t.initial]
        self.core = core_program(flow, computed)
        self.cores: list[tuple[Place, Worker]] = []
        for number, digits in enumerate(itertools.product(*(range(s.cores) for s in spread))):
            place = {split.axis: digit for split, digit in zip(spread, digits, strict=True)}
            self.cores.append((place, self._add_worker(number, place)))

    def all_of(self, kind: type[Part]) -> tuple[Part, ...]:
        return tuple(part for part in self.parts.values() if isinstance(part, kind))

    def _add(self, part: Part) -> Part:
        name = fresh_name(part.name, self.parts)
        self.parts[name] = part = replace(part, name=name, source=self.source)
        return part

    def _add_worker(self, number: int, place: Place) -> Worker:
        flow, (program, types) = self.flow, self.core.typed
        column = row = 0
        for axis, height in flow.heights.items():
            width = flow.blocking.by_axis[axis].cores // height
            column, row = (
                column * width + place[axis] // height,
                row * height + place[axis] % height,
            )
        uses = []
        for param, type in list(zip(program.params, types, strict=True))[len(flow.ports) :]:
            initial = np.int32(number).tobytes() if param.name == self.core.core_number else b""
            uses.append(self._add(Buffer(f"{param.name}_{column}_{row}", type, initial)).name)
        worker = Worker(
            f"core{column}_{row}",
            program,
            tuple(uses),
            tile=(column, FIRST_CORE_ROW + row),
            stack=MATMUL_STACK if flow.product else None,
            vectorize=flow.blocking.vectorize,
            dynamic_lowering=True,
        )
        return self._add(worker)

    def add_port(self, at: int, port: Port) -> Corners:
        """Add the streams of a port, and return its fifos at the host."""
        streams = defaultdict[tuple[int, ...], dict[tuple[int, ...], list[Worker]]](dict)
        for place, worker in self.cores:
            corner = tuple(place[axis] // count * count for axis, count in port.branches.items())
            branch = tuple(place[axis] for axis in port.branches)
            streams[corner].setdefault(branch, []).append(worker)
        fifos, taken = {}, set[int]()
        for number, (corner, branches) in enumerate(sorted(streams.items())):
            teams = [branches[branch] for branch in sorted(branches)]
            column = min({worker.tile[0] or 0 for team in teams for worker in team} - taken)
            taken.add(column)
            fifo = self._add_stream(at, port, number, column, teams)
            fifos[fifo] = dict(zip(port.branches, corner, strict=True))
        return fifos

    def _add_stream(
        self, at: int, port: Port, number: int, column: int, teams: list[list[Worker]]
    ) -> str:
        """Add the fifos between a shim and some cores, and return the one at the shim."""
        tensors = dict.fromkeys(each.movement.box.part.tensor for each in port.accesses)
        name, type = f"{'_'.join(tensors)[:40]}{number}", object_type(port)
        host = End(next(iter(tensors)), tile=(column, SHIM_ROW))
        depth = None if port.depth == 2 else port.depth
        ends = [[End(worker.name, at, depth) for worker in team] for team in teams]
        if not port.has_link:
            return self._add(_fifo(name, type, host, ends[0], port.is_read)).name
        kind: LinkKind = "forward" if len(teams) == 1 else "split" if port.is_read else "join"
        share = port.staged_bytes // type.itemsize // len(teams)
        offsets = (
            tuple(range(0, share * len(teams), share)) if share > type.size and teams[1:] else None
        )
        link = self._add(Link(f"{name}_{kind}", kind, offsets, (column, MEMORY_ROW))).name
        outer, inner = _layouts(port, self.flow)
        for branch, team in enumerate(ends):
            end = End(link, branch, layout=inner)
            wish = f"{name}_{branch}" if len(teams) > 1 else f"{name}_cores"
            fifo = _fifo(wish, type, end, team, port.is_read)
            self._add(replace(fifo, repeat=port.staging.repeat))
        columns = port.type.shape[-1]
        rows = port.staged_bytes // port.type.itemsize // columns
        whole = ArrayType((rows, columns), type.dtype)
        fifo = _fifo(name, whole, host, [End(link, layout=outer)], port.is_read)
        return self._add(replace(fifo, depth=port.staging.depth)).name


def _fifo(name: str, type: ArrayType, outer: End, inner: Iterable[End], is_read: bool) -> Fifo:
    """Return a fifo between `outer`, which is nearer to the host, and `inner`."""
    first, *rest = (outer, *inner) if is_read else (*inner, outer)
    return Fifo(name, type, first, tuple(rest))


def _layouts(port: Port, flow: Dataflow) -> tuple[Pattern | None, Pattern | None]:
    """Return the layouts of a memory tile's DMAs: that towards DDR, and those towards the cores."""
    size, columns, trips = port.type.size, port.type.shape[-1], port.staging.trips
    rows, outer, inner = size // columns, None, None
    if trips and continues_rows(port, flow.blocking):
        # The rows come whole from DDR, and are stored block by block.
        sizes, strides = (*trips[:-1], rows, trips[-1], columns), (columns, size, 1)
        outer = Pattern(sizes, (*[trips[-1] * size] * len(trips[:-1]), *strides))
    if trips and port.accesses[1:] and (factors := block_factors(port.type)):
        inner = Pattern(
            (*trips, len(port.accesses), *factors), (size, trips[0] * size, factors[1], 1)
        )
    if port.block:
        height, width = port.block
        down, across = rows // height, columns // width
        if port.is_read:
            # The outermost dimension counts on through all the blocks in the buffer.
            inner = Pattern.tiles((rows, columns), port.block)
        else:
            outer = Pattern(
                (down, height, across, width), (height * columns, width, height * width, 1)
            )
    return outer, inner
