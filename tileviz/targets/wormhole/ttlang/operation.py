"""The `ttl.operation`: its dataflow buffers, and the reader, compute and writer of each core."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tileviz.compiler import LoopSchedule
from tileviz.design.model import WorkerRole
from tileviz.findings import Source, unsupported
from tileviz.ir.python_source import (
    Code,
    Group,
    assign,
    call,
    function,
    indented,
    literal,
    paragraphs,
)
from tileviz.ir.tensor import Axis
from tileviz.layout import Shape
from tileviz.targets.wormhole import WORMHOLE
from tileviz.targets.wormhole.ttlang.layouts import SIDE
from tileviz.targets.wormhole.ttlang.phases import DataflowBuffer, Phase, PhasePlan

_GRID_WIDTH, _MOST_BUFFERS = 8, 32
# Python nests 20 blocks at most, and each item of a `with` is one.
_LONGEST_WITH, _MOST_TOTALS = 6, 8
_LETTING_GO = {"wait": "pop", "reserve": "push"}


class Hold(NamedTuple):
    buffer: str
    action: str
    block: str


class TtlOperation:
    def __init__(self, schedule: LoopSchedule, plan: PhasePlan) -> None:
        self.plan, self.geometry = plan, plan.geometry
        self.counts = {axis: self.geometry.blocks(axis) for axis in plan.blocks.axes.values()}
        self.groups = math.prod(self.counts.values())
        self.cores = min(schedule.cores, self.groups)
        # A running total is read and written at once.
        self.depths = dict.fromkeys(plan.streams, schedule.depth)
        self.depths |= dict.fromkeys(plan.totals.values(), 2)
        self._require_room()

    def lines(self, name: str) -> list[Code]:
        kernels: dict[WorkerRole, list[Code]] = {
            "reader": self._kernel(self._indices(), self._moves(reads=True)),
            "compute": self._kernel([], self._computes(self.plan.phases)),
            "writer": self._kernel(self._indices(), self._moves(reads=False)),
        }
        grid = min(self.cores, _GRID_WIDTH), -(-self.cores // _GRID_WIDTH)
        buffers = [*map(self._buffer, self.depths)]
        return operation_lines(name, grid, self.plan.parameters, buffers, kernels)

    def _require_room(self) -> None:
        buffers = [(self.geometry.shape(s.layout), s.is_short, d) for s, d in self.depths.items()]
        source = self.plan.blocks.grid.kernel.source
        require_room(buffers, "Each shifted read takes a buffer.", source)
        for total in list(self.plan.totals)[_MOST_TOTALS:]:
            message = f"A step can hold {_MOST_TOTALS} reductions, and this is one more."
            raise unsupported(message, at=total.source)

    def _buffer(self, stream: DataflowBuffer) -> Code:
        like = stream if stream in self.plan.streams else self.plan.like(stream)
        tiles = self.geometry.shape(stream.layout)
        return buffer_line(stream.buffer, like.tensor, tiles, self.depths[stream])

    def _kernel(self, indices: list[str], work: list[Code]) -> list[Code]:
        loop = [
            f"for group in range(core, {self.groups}, {self.cores}):",
            *indented([*indices, *work]),
        ]
        if self.cores > _GRID_WIDTH and self.cores % _GRID_WIDTH:
            loop = [f"if core < {self.cores}:", *indented(loop)]
        start = ["node_x, node_y = ttl.node(dims=2)", f"core = node_y * {_GRID_WIDTH} + node_x"]
        return [*start, *loop] if work else []

    def _indices(self) -> list[str]:
        lines, counts = [], list(self.counts.values())
        for at, axis in enumerate(self.counts):
            faster, slower = math.prod(counts[at + 1 :]), math.prod(counts[:at])
            value = f"group // {faster}" if faster > 1 else "group"
            value += f" % {counts[at]}" if slower > 1 else ""
            lines.append(f"{self.geometry.names[axis]} = {value}")
        return lines

    def _repeated(self, loops: list[Axis], body: list[Code]) -> list[Code]:
        for axis in reversed(loops):
            name, count = self.geometry.names[axis], self.geometry.blocks(axis)
            body = [f"for {name} in range({count}):", *indented(body)]
        return body

    def _moves(self, *, reads: bool) -> list[Code]:
        lines: list[Code] = []
        for phase in self.plan.phases:
            body: list[Code] = []
            for s in phase.reads if reads else phase.writes:
                there = s.tensor + self.geometry.subscript(s.axes, s.layout)
                ends = (there, s.block) if reads else (s.block, there)
                hold = Hold(s.buffer, "reserve" if reads else "wait", s.block)
                body += holding([hold], [f"ttl.copy({', '.join(ends)}).wait()"])
            lines += self._repeated(phase.loops, body) if body else []
        return lines

    def _computes(self, phases: list[Phase]) -> list[Code]:
        """Return the compute kernel's work. A total is held for all the phases after it."""
        if not phases:
            return []
        phase, rest = phases[0], self._computes(phases[1:])
        holds = [Hold(s.buffer, "wait", s.block) for s in phase.reads]
        holds += [Hold(s.buffer, "reserve", s.block) for s in phase.writes]
        if not (total := phase.total):
            return [*self._repeated(phase.loops, holding(holds, phase.lines)), *rest]
        before, after = (
            Hold(total.buffer, "wait", "before"),
            Hold(total.buffer, "reserve", "after"),
        )
        return [
            *holding([after], [f"after.store({self.geometry.fill(total.padding, total.layout)})"]),
            *self._repeated(phase.loops, holding(holds, holding([before, after], phase.lines))),
            *holding([Hold(total.buffer, "wait", total.block)], rest),
        ]


def operation_lines(
    name: str,
    grid: tuple[int, int],
    parameters: Sequence[str],
    declarations: Sequence[Code],
    kernels: Mapping[WorkerRole, list[Code]],
) -> list[Code]:
    functions = (
        [f"@ttl.{'compute' if role == 'compute' else 'datamovement'}()", *function(role, [], body)]
        for role, body in kernels.items()
    )
    body = paragraphs(declarations, *functions)
    return [f"@ttl.operation(grid={grid})", *function(name, parameters, body)]


def buffer_line(name: str, like: str, tiles: Shape, depth: int) -> Code:
    made = call("ttl.make_dataflow_buffer_like", like, shape=literal(tiles), block_count=str(depth))
    return assign(name, made)


def require_room(buffers: Sequence[tuple[Shape, bool, int]], remedy: str, source: Source) -> None:
    """Refuse more than a core holds. Each buffer is its tiles, if it is 16-bit, and its depth."""
    need = sum(math.prod(t) * SIDE**2 * (2 if short else 4) * depth for t, short, depth in buffers)
    if len(buffers) > _MOST_BUFFERS or need > WORMHOLE.rule.memory:
        raise unsupported(
            f"In TT-Lang this needs {len(buffers)} buffers of {need:,} bytes in all, and a "
            f"core has {_MOST_BUFFERS} and {WORMHOLE.rule.memory:,}. {remedy}",
            at=source,
        )


def holding(holds: list[Hold], body: Sequence[Code]) -> list[Code]:
    if not 0 < len(holds) <= _LONGEST_WITH:
        return [
            *(f"{block} = {buffer}.{action}()" for buffer, action, block in holds),
            *body,
            *(f"{block}.{_LETTING_GO[action]}()" for _, action, block in holds),
        ]
    items = tuple(f"{buffer}.{action}() as {block}" for buffer, action, block in holds)
    line = f"with {', '.join(items)}:"
    return [line if len(line) <= 80 else Group("with (", items, "):"), *indented(body)]
