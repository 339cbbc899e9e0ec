"""One launch of a compiled design, as a `ttl.operation` and the host's lines that call it."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.model import TensorOp
from tileviz.design.model import WorkerRole
from tileviz.findings import unsupported
from tileviz.ir.python_source import Code, Names, call, function, indented
from tileviz.ir.tensor import TermBuilder
from tileviz.targets.kernel_export import HostTensors, gathered
from tileviz.targets.rectangles import core_grid
from tileviz.targets.wormhole import WORMHOLE
from tileviz.targets.wormhole.ttlang.blocks import (
    BlockCopy,
    ComputeKernel,
    CopyLoop,
    in_tiles,
    with_sums,
)
from tileviz.targets.wormhole.ttlang.dataflow import Pipe, SharedBuffer
from tileviz.targets.wormhole.ttlang.layouts import SIDE, Geometry
from tileviz.targets.wormhole.ttlang.loops import Node, rectangle
from tileviz.targets.wormhole.ttlang.operation import (
    Hold,
    buffer_line,
    bytes_of,
    holding,
    net_line,
    operation_lines,
    require_room,
)
from tileviz.targets.wormhole.ttlang.tensors import DeviceTensors, to_tiles
from tileviz.targets.wormhole.ttlang.vocabulary import FLOATS


class LaunchOperation:
    """The operation of a blocking. Launches write the tensors in `computed`, padding and all."""

    def __init__(
        self, name: str, given: Blocking, host: HostTensors, computed: Container[str], names: Names
    ) -> None:
        self.name, self.gathers = name, given.op.gathers
        self.arrays = host.arrays | {rows: names(rows) for rows in self.gathers}
        self.kernel = self._fitted(given, computed, names)
        self.blocking, self.names = self.kernel.blocking, self.kernel.names
        self.width, self.nets = WORMHOLE.chip.columns, dict[SharedBuffer, tuple[str, list[Pipe]]]()
        if self.blocking.multicast:
            self._plan_multicasts()
        self.loads, self.stores = (
            {copy.access.array: copy.access for copy in self.kernel.copies if copy.writes == writes}
            for writes in (False, True)
        )
        self._parameters: dict[tuple[str, bool], str] = {}  # by array, and whether it is written
        self._templates: dict[bool, tuple[str, tuple[int, ...]]] = {}  # by whether it is 16-bit

    def _fitted(self, given: Blocking, computed: Container[str], names: Names) -> ComputeKernel:
        """Return the compute kernel. Its blocks shrink only if whole tiles overfill a core."""
        terms = TermBuilder(has_float64=True)
        op = with_sums(given.op, terms)
        _require_floats(op)
        sides = {a: given.by_axis[a].tile if a in given.by_axis else SIDE for a in op.all_axes}
        geometry = Geometry.of(op, sides)
        while True:
            blocking, own = in_tiles(given, op, geometry), Names(names.taken)
            kernel = ComputeKernel(blocking, geometry, terms, self.arrays, computed, own)
            axis, tiles = max(geometry.tiles.items(), key=lambda item: item[1], default=(None, 1))
            if not axis or tiles == 1 or bytes_of(kernel.buffers) <= WORMHOLE.rule.memory:
                break
            geometry = geometry._replace(tiles={**geometry.tiles, axis: -(-tiles // 2)})
        remedy = "Each shifted read takes a buffer. Compile with fuse=False, or use fewer."
        require_room([*kernel.buffers], remedy, op.source)
        return kernel

    # Multicast

    def _plan_multicasts(self) -> None:
        """Have the first of the cores that share a block read it, and send it to the others."""
        blocking, chip = self.blocking, WORMHOLE.chip
        grid = core_grid(blocking, chip.columns, chip.rows)
        self.width = grid.width
        shared: dict[SharedBuffer, tuple[str, list[list[Node]]]] = {}
        for access, buffer, writes, _ in self.kernel.copies:
            # Indices go to the same cores as the blocks of a tensor that has their axis.
            pairs = zip(blocking.movements, grid.rectangles, strict=True)
            ways = (own for moved, own in pairs if {*access.part.axes} <= {*moved.box.part.axes})
            teams = [team for team in min(ways, key=len, default=()) if team[1:]]
            if teams and not writes and (access.part.tensor or access.part.axes):
                shared[buffer] = access.name, [[*map(self._node, team)] for team in teams]
        # tt-lang-sim 1.1.6 fails if one receiver of a multicast gets ahead of another. So cores
        # that do different work, or get their other blocks from such cores, have different pipes.
        paces = defaultdict[Node, int](int)
        for _ in range(len(shared) + 1):
            before, paces = paces, defaultdict(int)
            for at, (_, own) in enumerate(shared.values()):
                for sender, *others in own:
                    paces[sender] = hash((paces[sender], at, *sorted(before[n] for n in others)))
                    for node in others:
                        paces[node] = hash((paces[node], -1 - at, before[sender]))
        for buffer, (tensor, own) in shared.items():
            pipes = [
                Pipe(tensor, sender, sinks, is_readers=True)
                for sender, *others in own
                for pace in dict.fromkeys(paces[node] for node in others)
                for sinks in _rectangles(sorted(node for node in others if paces[node] == pace))
            ]
            self.nets[buffer] = self.names(f"{tensor}_net"), pipes

    def _node(self, core: int) -> Node:
        return core % self.width, core // self.width

    # The operation

    def lines(self, device: DeviceTensors, names: Names) -> list[Code]:
        """Return the operation, given the tensors of all launches."""
        for array in self.loads:
            self._parameters[array, False] = device.names[array]
        for array in self.stores:
            name = device.names[array]
            self._parameters[array, True] = names(f"new_{name}") if array in self.loads else name
        likes = self._likes(names)
        declarations = [buffer_line(buffer, like) for buffer, like in likes.items()]
        declarations += [net_line(*net) for net in self.nets.values()]
        cores, root = self.blocking.cores, self.kernel.root
        grid = min(cores, self.width), -(-cores // self.width)
        kernels: dict[WorkerRole, list[Code]] = {
            "reader": self._on_cores(self._copies(root.copies, device, writes=False)),
            "compute": self._on_cores(root.lines),
            "writer": self._on_cores(self._copies(root.copies, device, writes=True)),
        }
        piped = {n for _, pipes in self.nets.values() for p in pipes for n in (p.source, *p.sinks)}
        if 0 < len(piped) < cores:
            whole = Pipe("", (0, 0), tuple(itertools.product(range(grid[0]), range(grid[1]))))
            declarations.append("# Where there are pipes, only the cores on one are started.")
            declarations.append(net_line("every_core", [whole]))
            kernels["reader"] = ["if every_core.is_active():", *indented(kernels["reader"])]
        return operation_lines(self.name, grid, self._arguments(), declarations, kernels)

    def _likes(self, names: Names) -> dict[SharedBuffer, str]:
        """Return for each buffer a tensor of its type that holds its block."""
        copied = {c.buffer: self._parameters[c.access.array, c.writes] for c in self.kernel.copies}
        likes = {}
        for buffer in self.kernel.buffers:
            fitting = (
                like
                for other, like in copied.items()
                if other.is_short == buffer.is_short
                and all(a >= b for a, b in zip(other.tiles, buffer.tiles, strict=True))
            )
            if not (like := copied.get(buffer) or next(fitting, None)):
                like, tiles = self._templates.get(buffer.is_short) or (names("like_tiles"), (1, 1))
                self._templates[buffer.is_short] = like, tuple(map(max, tiles, buffer.tiles))
            likes[buffer] = like
        return likes

    def _arguments(self) -> list[str]:
        return [*self._parameters.values(), *(name for name, _ in self._templates.values())]

    def _on_cores(self, work: list[Code]) -> list[Code]:
        """Return a kernel that finds its core's first block of each axis, and does some work."""
        cores, spread, text = self.blocking.cores, self.blocking.spread, " ".join(map(str, work))
        if cores == 1 or not work:
            return work
        lines: list[Code] = []
        for at, split in enumerate(spread):
            later = math.prod(each.cores for each in spread[at + 1 :])
            digit = (f"core // {later}" if later > 1 else "core") + (
                f" % {split.cores}" if at else ""
            )
            name = self.kernel.first_blocks[split.axis]
            lines += [f"{name} = {digit}"] if name in re.findall(r"\w+", text) else []
        lines += work
        if cores > self.width and cores % self.width:
            lines = [f"if core < {cores}:", *indented(lines)]
        elif len(lines) == len(work):
            return work
        return [
            "node_x, node_y = ttl.node(dims=2)",
            f"core = node_y * {self.width} + node_x",
            *lines,
        ]

    def _copies(
        self, items: Sequence[BlockCopy | CopyLoop], device: DeviceTensors, *, writes: bool
    ) -> list[Code]:
        lines: list[Code] = []
        for item in items:
            if isinstance(item, CopyLoop):
                body = self._copies(item.body, device, writes=writes)
                lines += [item.header, *indented(body)] if body else []
            elif item.writes == writes:
                lines += self._copy(item, device)
        return lines

    def _copy(self, copy: BlockCopy, device: DeviceTensors) -> list[Code]:
        (access, buffer, writes, indices), block = copy, copy.buffer.block
        there = self._parameters[access.array, writes]
        there += access.subscript(device.shapes[access.array], self.kernel.geometry, indices)
        source, destination = (block, there) if writes else (there, block)
        lines: list[Code] = [f"ttl.copy({source}, {destination}).wait()"]
        if buffer in self.nets:
            net, _ = self.nets[buffer]
            lines = [
                *function("send", ["pipe"], [f"ttl.copy({block}, pipe).wait()"]),
                *function("receive", ["pipe"], [f"ttl.copy(pipe, {block}).wait()"]),
                *(f"if {net}.is_dst():", *indented([f"{net}.if_dst(receive)"])),
                *("else:", *indented([*lines, f"{net}.if_src(send)"])),
            ]
        return holding([Hold(buffer.name, "wait" if writes else "reserve", block)], lines)

    # The host

    def launch(self, device: DeviceTensors) -> None:
        """Add the host's lines that run the operation once."""
        for rows, gather in self.gathers.items():
            device.to_host(gather.table.tensor)
            device.to_host(gather.indices.tensor)
            device.forget(rows)
            device.lines.append("# TT-Lang has no indexed copies, so the host gathers these rows.")
            device.lines.append(f"{self.arrays[rows]} = {gathered(gather, self.arrays, 'np')}")
        device.to_device(self.loads.values())
        for array, store in self.stores.items():
            name, shape = self._parameters[array, True], device.shapes[array]
            device.lines.append(to_tiles(name, None, shape, is_short=store.is_short))
        for is_short, (name, tiles) in self._templates.items():
            shape = tuple(SIDE * side for side in tiles)
            device.lines.append(to_tiles(name, None, shape, is_short=is_short))
        device.lines.append(call(self.name, *self._arguments()))
        for array, store in self.stores.items():
            if array in self.loads:
                device.lines.append(f"{device.names[array]} = {self._parameters[array, True]}")
            device.stored(store)


def _require_floats(op: TensorOp) -> None:
    for term in op.terms:
        if term.op == "load" and term.dtype not in (*FLOATS, "bool"):
            raise unsupported(
                f"'{term.detail.tensor}' holds {term.dtype}, and TT-Lang computes on float32 or "
                "bfloat16. Give it one of those types.",
                term.detail.tensor,
                term.source,
            )


def _rectangles(nodes: list[Node]) -> Iterator[tuple[Node, ...]]:
    """Yield rectangles that together are some nodes, which are in order."""
    while nodes:
        count = next(n for n in range(len(nodes), 0, -1) if rectangle(nodes[:n]))
        yield tuple(nodes[:count])
        nodes = nodes[count:]
