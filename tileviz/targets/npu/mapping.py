"""Puts a compiled kernel on the NPU: teams of workers, and the host sequence that feeds them.

A shim cannot clip a box, so tiles divide the grid exactly. The cores lie side by side along one
axis of the groups, and each object in a memory tile holds one box for each core of a team. The
host loops over rounds of transfers, each as long as the shims can do.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tileviz.compiler import LoopSchedule, StagedBox, Tiling, outline
from tileviz.compiler.nests import counting, peel, substituted, wrap
from tileviz.compiler.transforms.stage import buffers, local_buffers
from tileviz.design import Buffer, Design, End, Fifo, Link, Sequence, Worker, edits
from tileviz.design.model import Element, LinkKind
from tileviz.findings import DesignError, error
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber
from tileviz.layout import ArrayType, Pattern
from tileviz.targets.npu.patterns import Dimension, merged, shim_faults
from tileviz.targets.tiled import TiledTarget

# Task groups. A descriptor is reused only once its transfer is known to be done.
_ROUND, _TRIP, _PIECE = range(3)


class HostFifo(NamedTuple):
    """One fifo at the host. Each object is `boxes` boxes of neighbouring cores."""

    fifo: str
    box: StagedBox
    fills: bool
    first_core: int
    boxes: int


def mapped(target: TiledTarget, tiling: Tiling, cores: int | None, depth: int) -> Design:
    """Return a design that runs a tiled kernel on at most `cores` cores of an array."""
    _require_whole_boxes(tiling)
    chip = target.chip
    # A worker's relays must be its neighbours, which leaves gaps between workers.
    room = max(chip.cores // (1 + 2 * _relays(tiling, chip.core_channels)), 1)
    # Each core of a team has a stream down to its memory tile, which keeps two channels for DDR.
    team = max(min(chip.streams, chip.memory_channels - 2), 1)
    axis, count = _spread(tiling, min(cores or chip.rows, room), team)
    order = [*(each for each in range(tiling.rank) if each != axis), axis]
    schedule = LoopSchedule.tiled(tiling, count, depth, order)
    compute = target.programs(schedule).compute
    mapping = _Mapping(schedule, outline(schedule, chip.name), chip.core_channels)
    width = max(size for size in range(1, team + 1) if count % size == 0)
    teams = (range(first, first + width) for first in range(0, count, width))
    routes = [route for each in teams for route in mapping.team(compute, each)]
    return replace(
        mapping.design, sequence=_host_sequence(schedule, routes), origin=schedule.origin
    )


def _require_whole_boxes(tiling: Tiling) -> None:
    for box in tiling.boxes:
        ends = (reach.across(tiling.groups) for reach in box.reach)
        if any(
            low < first or high >= stop
            for (low, high), (first, stop) in zip(ends, box.within, strict=True)
        ):
            name = tiling.grid.name(box.tensor)
            message = (
                f"The last window of '{name}' overhangs it, and the NPU's shim cannot clip a "
                "window. Use a window whose shape divides the tensor's."
            )
            raise DesignError(
                error("unsupported", message, [name], box.accesses[0].statement.source)
            )


def _relays(tiling: Tiling, channels: int) -> int:
    """Return the number of boxes for which a core has no channel."""
    moved = [box for box in tiling.boxes if not box.is_local]
    reads, writes = sum(box.is_read for box in moved), sum(box.is_written for box in moved)
    return sum(max(count - channels, 0) for count in (reads, writes))


def _spread(tiling: Tiling, most: int, team: int) -> tuple[int, int]:
    """Return the axis whose groups divide among the most cores, and how many that is."""
    options = [
        (count, axis)
        for axis, var in enumerate(tiling.grid.axes)
        for count in range(1, most + 1)
        if tiling.groups[var] % count == 0 and (count <= team or count % team == 0 or count == 6)
    ]
    count, axis = max(options)
    return axis, count


class _Mapping:
    def __init__(self, schedule: LoopSchedule, design: Design, channels: int) -> None:
        self.channels = channels  # of a core, each way
        self.schedule, self.design, self.tiling = schedule, design, schedule.tiling
        self.source = self.tiling.grid.kernel.source

    def team(self, compute: Program, cores: range) -> Iterator[HostFifo]:
        (each_core,), body = peel(compute.body, 1)
        workers = []
        for core in cores:
            own = substituted(body, {each_core.var: n.Const(core)})
            program = replace(compute, body=renumber((n.Forever(own, source=self.source),)))
            local = local_buffers(self.tiling).items()
            uses = tuple(self._add(Buffer(f"{p}_w{core}", t, source=self.source)) for p, t in local)
            workers.append(self._add(Worker(f"w{core}", program, uses, source=self.source)))
        boxes = {name: box for box, *names in buffers(self.tiling) for name in names if name}
        for role in ("reader", "writer"):
            ports = [
                (at, param.name) for at, param in enumerate(compute.params) if param.role == role
            ]
            for number, (at, port) in enumerate(ports):
                ends = [End(worker, at) for worker in workers]
                yield self._route(port, boxes[port], ends, cores, fills=role == "reader")
                if number >= self.channels:
                    self._relay(ends)

    def _route(
        self, port: str, box: StagedBox, ends: list[End], cores: range, *, fills: bool
    ) -> HostFifo:
        """Add the fifos and the link of one port. A box that a whole team shares is broadcast."""
        var = list(self.tiling.grid.axes)[self.schedule.order[-1]]
        is_shared = len(ends) == 1 or all(var not in reach.factors for reach in box.reach)
        kind: LinkKind = "forward" if is_shared else "split" if fills else "join"
        link = self._add(Link(f"{port}_{kind}", kind, source=self.source))
        branches = [ends] if is_shared else [[end] for end in ends]
        for at, branch in enumerate(branches):
            name = f"{port}_{'all' if is_shared else branch[0].node}"
            self._fifo(name, box.type, End(link, at), branch, fills)
        rows, *rest = box.type.shape
        whole = ArrayType((len(branches) * rows, *rest), box.type.dtype)
        fifo = self._fifo(port, whole, End(self.tiling.grid.name(box.tensor)), [End(link)], fills)
        return HostFifo(fifo, box, fills, cores.start, len(branches))

    def _relay(self, ends: list[End]) -> None:
        """Give each end a neighbour that lends it a channel."""
        for end in ends:
            fifo = next(fifo for fifo in self.design.fifos if end in fifo.ends)
            self.design = edits.relay(self.design, fifo.name, end)

    def _fifo(self, wish: str, type: ArrayType, outer: End, inner: list[End], fills: bool) -> str:
        """Add a fifo between `outer`, the end nearer the host, and `inner`. Return its name."""
        producer, consumers = (outer, tuple(inner)) if fills else (inner[0], (outer,))
        return self._add(
            Fifo(wish, type, producer, consumers, self.schedule.depth, source=self.source)
        )

    def _add(self, element: Element) -> str:
        name = fresh_name(element.name, self.design.by_name)
        self.design = edits.add(self.design, replace(element, name=name))
        return name


def _host_sequence(schedule: LoopSchedule, routes: list[HostFifo]) -> Sequence:
    """Return loops over groups and trips. The innermost become dimensions of DMA patterns."""
    tiling, source = schedule.tiling, schedule.tiling.grid.kernel.source
    grid = [list(tiling.grid.axes)[axis] for axis in schedule.order]
    counts = {var: tiling.groups[var] for var in (*grid, *tiling.groups)}
    counts[grid[-1]] //= schedule.cores
    walks = [_Transfers(schedule, route, counts) for route in routes]
    looped = [var for var, count in counts.items() if count > 1]
    while looped and all(walk.fits_with(looped[:-1]) for walk in walks):
        looped.pop()
    trips = [var for var in looped if var not in grid]
    roles: dict[str, n.Role] = {walk.name: "tensor" for walk in walks}
    roles.update({route.fifo: "channel" for route in routes})
    params: dict[str, n.Param] = {}
    for name, role in roles.items():
        params[name] = n.Param(fresh_identifier(name, [p.name for p in params.values()]), role)
    fresh = itertools.count(max(counts) + 1)

    def transfers(fills: bool, streamed: bool) -> n.Block:
        chosen = (
            w for w in walks if (w.route.fills, w.streams and bool(trips)) == (fills, streamed)
        )
        group = _TRIP if streamed else _ROUND
        return tuple(s for walk in chosen for s in walk.statements(looped, group, params, fresh))

    def loops(chosen: list[int]) -> list[n.For]:
        return [counting(var, counts[var], source) for var in chosen]

    each_trip = transfers(fills=True, streamed=True)
    body = transfers(fills=True, streamed=False)
    body += wrap(loops(trips), (*each_trip, n.Finish(_TRIP, source=source))) if each_trip else ()
    body += (*transfers(fills=False, streamed=False), n.Finish(_ROUND, source=source))
    body = renumber(wrap(loops([var for var in looped if var in grid]), body))
    return Sequence(n.Program("sequence", tuple(params.values()), body), tuple(params), source)


class _Transfers:
    """All the elements that one route carries in a run, in order."""

    def __init__(self, schedule: LoopSchedule, route: HostFifo, counts: dict[int, int]) -> None:
        tiling, box = schedule.tiling, route.box
        self.route, self.streams = route, tiling.is_streamed(box)
        self.name = tiling.grid.name(box.tensor)
        tensor = next(each for each in tiling.grid.kernel.declared() if each.name == self.name)
        shape = tensor.stored.shape
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        axes = list(zip(box.reach, strides, strict=True))
        moves = {v: sum(reach.factors.get(v, 0) * stride for reach, stride in axes) for v in counts}
        across = list(tiling.grid.axes)[schedule.order[-1]]
        corner = sum(reach.low * stride for reach, stride in axes)
        corner += sum(before * k for (before, _), k in zip(tensor.padding, strides, strict=False))
        self.offset = corner + route.first_core * moves[across]
        self.object = [(route.boxes, moves[across]), *zip(box.type.shape, strides, strict=True)]
        moves[across] *= schedule.cores
        self.outer = {
            var: (count, moves[var])
            for var, count in counts.items()
            if self.streams or var in tiling.grid.axes
        }

    def fits_with(self, looped: list[int]) -> bool:
        return self._pattern(self._dimensions(looped)) is not None

    def statements(
        self, looped: list[int], group: int, params: dict[str, n.Param], fresh: Iterator[int]
    ) -> n.Block:
        """Return the host's statements for this transfer.

        Dimensions that the shim cannot do become loops of their own, outermost first.
        """
        source, dimensions = self.route.box.accesses[0].statement.source, self._dimensions(looped)
        terms: dict[n.Expr, int] = {
            n.Var(v): k for v, (_, k) in self.outer.items() if v in looped and k
        }
        loops = []
        while not (pattern := self._pattern(dimensions)) and len(dimensions) > 1:
            size, stride = dimensions.pop(0)
            loops.append(counting(next(fresh), size, source))
            terms |= {n.Var(loops[-1].var): stride} if stride else {}
        pattern = pattern or Pattern.linear(dimensions[0][0])
        direction: Literal["fill", "drain"] = "fill" if self.route.fills else "drain"
        group = _PIECE if loops else group
        ends = params[self.route.fifo].name, params[self.name].name
        offset = expression(Linear(self.offset, terms))
        wait = group != _ROUND or not self.route.fills
        transfer = n.Transfer(
            direction, *ends, offset, pattern.sizes, pattern.strides, wait, group, source=source
        )
        return wrap(loops, (transfer, n.Finish(_PIECE, source=source))) if loops else (transfer,)

    def _dimensions(self, looped: list[int]) -> list[Dimension]:
        return [*(each for var, each in self.outer.items() if var not in looped), *self.object]

    def _pattern(self, dimensions: list[Dimension]) -> Pattern | None:
        """Return a pattern that the shim can do, with adjacent dimensions merged if possible."""
        real = [each for each in dimensions if each[0] > 1] or [(1, 1)]
        for chosen in (merged(real), real):
            if min(stride for _, stride in chosen) >= 0 and len(chosen) <= 4:
                # Only the outermost of four dimensions may stand still.
                gap = [(1, 0)] * (4 - len(chosen)) * (chosen[0][1] == 0 and len(chosen) > 1)
                sizes, strides = zip(chosen[0], *gap, *chosen[1:], strict=True)
                pattern = Pattern(sizes, strides)
                if not any(shim_faults(pattern, self.route.box.type.itemsize)):
                    return pattern
        return None
