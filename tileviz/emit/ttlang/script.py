"""The text of a TT-Lang module: the operation with its three kernels, and `run` for the host."""

import math
from collections.abc import Callable, Iterable

from tileviz.compiler import Schedule
from tileviz.design import Design
from tileviz.emit.blocks import schedule_for
from tileviz.emit.blocks.raising import Blocks
from tileviz.emit.blocks.terms import Axis, ancestry
from tileviz.emit.refusals import unsupported
from tileviz.emit.source import (
    Code,
    Group,
    Names,
    assign,
    call,
    function,
    indented,
    literal,
    names_in,
    paragraphs,
    render,
    unless,
)
from tileviz.emit.ttlang.layouts import SIDE, WRAP, Geometry
from tileviz.emit.ttlang.phases import FLOATS, Phase, Plan, Stream
from tileviz.findings import DesignError
from tileviz.targets.wormhole import WORMHOLE

_GRID_WIDTH, _MOST_BUFFERS = 8, 32
_HEAD = '''\
"""TT-Lang 1.1.6, written by tileviz. Import it under `tt-lang-sim`, and call `run`."""

import numpy as np
import torch
import ttl
import ttnn
'''
_HOST = '''\
def floats(array):
    return np.array(array.float().numpy(force=True) if torch.is_tensor(array) else array, np.float32)


def to_tiles(array, block, device, dtype=ttnn.float32, padding=0.0):
    """Pads to whole blocks. A vector is cut into rows, and a batch of matrices is stacked."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    pads = [(0, -size % side) for size, side in zip(array.shape, sides)]
    array = np.pad(array, pads, constant_values=padding)
    matrix = torch.tensor(array.reshape(-1, array.shape[-1] if array.ndim > 1 else 32))
    return ttnn.from_torch(matrix, dtype=dtype, layout=ttnn.TILE_LAYOUT, device=device)


def from_tiles(tensor, block, array):
    """The reverse of `to_tiles`, into `array`."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    padded = floats(ttnn.to_torch(tensor)).reshape([n + -n % s for n, s in zip(array.shape, sides)])
    array[...] = padded[tuple(map(slice, array.shape))]
'''
_RESERVED = {
    "range",
    *names_in(_HOST),
    *("ttl", "to_tiles", "from_tiles", "run", "reader", "compute", "writer", "grid"),
    *("node_x", "node_y", "core", "group", "before", "after", "copies", "copy"),
}


def write(design: Design) -> str:
    schedule = schedule_for(design, "TT-Lang", "wormhole")
    grid = schedule.tiling.grid
    for access in grid.accesses:
        name = grid.name(access.tensor)
        if (dtype := grid.kernel.tensors[name].dtype) not in FLOATS:
            message = f"'{name}' holds {dtype}, and TT-Lang computes on float32 and bfloat16."
            raise unsupported(message, name, access.statement.source)
    blocks = Blocks.of(grid)
    try:
        return _Script(design.name, schedule, blocks, 2).text()
    except DesignError:
        # A tile may have to hold one axis of the grid and one of a loop.
        return _Script(design.name, schedule, blocks, 1).text()


class _Script:
    def __init__(self, name: str, schedule: Schedule, blocks: Blocks, tiled: int) -> None:
        """The grid's last `tiled` axes lie in tiles."""
        self.blocks, self.depth, self.names = blocks, schedule.depth, Names(_RESERVED)
        self.tensors = blocks.grid.kernel.tensors
        self.arrays = {tensor: self.names(tensor) for tensor in self.tensors}
        self.name, self.axes = self.names(name), list(blocks.axes.values())
        used = [
            *(t.axes for t in ancestry(blocks.results.values())),
            *(v.axes for v in blocks.results),
        ]
        inner = sorted({axis for axes in used for axis in axes if axis.is_inner})
        tiling, wraps = schedule.tiling, len(self.axes) == 1 and not inner
        tiles = dict.fromkeys(inner, -(-(tiling.trips or 1) // SIDE)) | (
            {WRAP: 1} if wraps else {}
        )
        for var, axis in list(blocks.axes.items())[-tiled:]:
            tiles[axis] = -(-tiling.sides[var] // SIDE ** (1 + wraps))
        self.geometry = Geometry(tiles, {axis: self.names(axis.name) for axis in self.axes + inner})
        self.groups = math.prod(map(self.geometry.blocks, self.axes))
        self.cores = min(schedule.cores, self.groups)
        self.plan = Plan(blocks, self.geometry, self.names)
        self.streams = [*self.plan.inputs.values(), *self.plan.outputs.values()]
        self._require_room()

    def text(self) -> str:
        return "\n\n".join([_HEAD, render(self._operation()), _HOST, render(self._run())])

    def _require_room(self) -> None:
        depths = dict.fromkeys(self.streams, self.depth) | dict.fromkeys(
            self.plan.totals.values(), 2
        )
        need = sum(
            depth
            * math.prod(self.geometry.shape(s.layout))
            * SIDE**2
            * (2 if self._is_short(s) else 4)
            for s, depth in depths.items()
        )
        if len(depths) > _MOST_BUFFERS or need > WORMHOLE.rule.memory:
            raise unsupported(
                f"In TT-Lang this needs {len(depths)} buffers of {need:,} bytes in all, and a core "
                f"has {_MOST_BUFFERS} and {WORMHOLE.rule.memory:,}. Each shifted read takes its own.",
                at=self.blocks.grid.kernel.source,
            )

    def _is_short(self, stream: Stream) -> bool:
        return stream.term.dtype == "bfloat16"

    def _operation(self) -> list[Code]:
        def buffer(stream: Stream, like: Stream, depth: int) -> Code:
            shape = literal(self.geometry.shape(stream.layout))
            made = call(
                "ttl.make_dataflow_buffer_like", like.tensor, shape=shape, block_count=str(depth)
            )
            return assign(stream.buffer, made)

        buffers = [buffer(stream, stream, self.depth) for stream in self.streams]
        buffers += [buffer(total, self._model(total), 2) for total in self.plan.totals.values()]
        kernels = (
            self._kernel("datamovement", "reader", lambda: self._moves(reads=True), indexes=True),
            self._kernel(
                "compute", "compute", lambda: self._computes(self.plan.phases), indexes=False
            ),
            self._kernel("datamovement", "writer", lambda: self._moves(reads=False), indexes=True),
        )
        grid = min(self.cores, _GRID_WIDTH), -(-self.cores // _GRID_WIDTH)
        tensors = [stream.tensor for stream in self.streams]
        return [
            f"@ttl.operation(grid={grid})",
            *function(self.name, tensors, paragraphs(buffers, *kernels)),
        ]

    def _model(self, total: Stream) -> Stream:
        """A tensor that a running total's buffer can be like: as large, and as precise as any."""
        shape = self.geometry.shape
        large = (
            stream
            for stream in self.streams[::-1]
            if all(a >= b for a, b in zip(shape(stream.layout), shape(total.layout), strict=True))
        )
        if model := next(
            (s for s in large if self._is_short(total) or not self._is_short(s)), None
        ):
            return model
        message = (
            "TT-Lang types a buffer after a tensor, and no float32 tensor suits this reduction."
        )
        raise unsupported(message, at=total.term.source)

    def _kernel(
        self, kind: str, name: str, work: Callable[[], list[Code]], *, indexes: bool
    ) -> list[Code]:
        if not (body := work()):
            return [f"@ttl.{kind}()", *function(name, [], [])]
        counts, indices = [self.geometry.blocks(axis) for axis in self.axes], []
        for at, axis in enumerate(self.axes if indexes else []):
            faster, slower = math.prod(counts[at + 1 :]), math.prod(counts[:at])
            value = "group" + f" // {faster}" * (faster > 1) + f" % {counts[at]}" * (slower > 1)
            indices.append(f"{self.geometry.names[axis]} = {value}")
        loop = [
            f"for group in range(core, {self.groups}, {self.cores}):",
            *indented([*indices, *body]),
        ]
        if self.cores > _GRID_WIDTH and self.cores % _GRID_WIDTH:
            loop = [f"if core < {self.cores}:", *indented(loop)]
        start = ["node_x, node_y = ttl.node(dims=2)", f"core = node_y * {_GRID_WIDTH} + node_x"]
        return [f"@ttl.{kind}()", *function(name, [], [*start, *loop])]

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
                held = f"{s.buffer}.{'reserve' if reads else 'wait'}() as {s.block}"
                body += _holding([held], [f"ttl.copy({', '.join(ends)}).wait()"])
            lines += self._repeated(phase.loops, body) if body else []
        return lines

    def _computes(self, phases: list[Phase]) -> list[Code]:
        """A reduction's result is held for all the phases after it."""
        if not phases:
            return []
        phase, rest = phases[0], self._computes(phases[1:])
        held = [f"{s.buffer}.wait() as {s.block}" for s in phase.reads]
        held += [f"{s.buffer}.reserve() as {s.block}" for s in phase.writes]
        if not (total := phase.total):
            return [*self._repeated(phase.loops, _holding(held, phase.lines)), *rest]
        start = f"after.store({self.plan.fill(total.padding, total.layout)})"
        before, after = f"{total.buffer}.wait() as before", f"{total.buffer}.reserve() as after"
        return [
            *_holding([after], [start]),
            *self._repeated(phase.loops, _holding(held, _holding([before, after], phase.lines))),
            *_holding([f"{total.buffer}.wait() as {total.block}"], rest),
        ]

    def _run(self) -> list[Code]:
        read = {view.tensor for view in self.blocks.loads}
        written = [t for t in self.tensors if any(view.tensor == t for view in self.plan.outputs)]
        given = [self.arrays[tensor] for tensor in self.tensors if tensor in read]
        body: list[Code] = [
            '"""Takes NumPy or torch arrays. Gives each output by name, as float32."""'
        ]
        for tensor, array in self.arrays.items():
            shape = self.tensors[tensor].shape
            if tensor in read:
                body.append(f"{array} = floats({array}).reshape({shape})")
            elif tensor in written:
                body.append(f"{array} = np.zeros({shape}, np.float32)")
        sources = {stream: self._source(stream) for stream in self.plan.inputs.values()}
        sinks = {
            s: view.text(self.arrays[view.tensor], "np") for view, s in self.plan.outputs.items()
        }
        work: list[Code] = []
        back: list[Code] = []
        for stream, array in (sources | sinks).items():
            array = self.geometry.arranged(array, stream.axes, stream.layout)
            sides = (
                self.geometry.side(axis) if axis else SIDE for axis in stream.layout if axis != WRAP
            )
            block, dtype = (
                literal(tuple(sides)),
                "ttnn.bfloat16" if self._is_short(stream) else None,
            )
            made = call(
                "to_tiles", array, block, "device", dtype=dtype, padding=unless(stream.padding, 0)
            )
            work.append(assign(stream.tensor, made))
            back += [call("from_tiles", stream.tensor, block, array)] * (stream in sinks)
        work += [call(self.name, *(stream.tensor for stream in self.streams)), *back]
        results = tuple(f"{literal(tensor)}: {self.arrays[tensor]}" for tensor in written)
        body += ["device = ttnn.open_device(device_id=0)", "try:", *indented(work)]
        body += [
            "finally:",
            *indented(["ttnn.close_device(device)"]),
            Group("return {", results, "}"),
        ]
        return function("run", given, body)

    def _source(self, stream: Stream) -> str:
        leaf = stream.term
        if leaf.op == "load":
            return str(leaf.detail.text(self.arrays[leaf.detail.tensor], "np"))
        if leaf.op == "const":
            return f"floats({literal(float(leaf.detail))})"
        # The indices run on through the padding, so that they can mask it.
        count = self.geometry.blocks(leaf.detail) * self.geometry.side(leaf.detail)
        return f"floats(range({count}))"


def _holding(blocks: list[str], body: Iterable[Code]) -> list[Code]:
    if not blocks:
        return list(body)
    line = f"with {', '.join(blocks)}:"
    return [line if len(line) <= 80 else Group("with (", tuple(blocks), "):"), *indented(body)]
