"""Puts a blocked operation on cores that each have a reader, a compute worker and a writer."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tileviz.compiler.graph import gathers
from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.graph.workers import computing, copying, on_core, without_last_copy
from tileviz.compiler.nests import Typed
from tileviz.design import Buffer, Design, End, Fifo, Worker
from tileviz.design.model import ANYWHERE, Pin, WorkerRole
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import map_operands, ports_of_objects, rewrite, statements
from tileviz.layout import ArrayType
from tileviz.machine import Tile
from tileviz.targets.rectangles import CoreGrid, Rectangle, core_grid

_SENDING_NOC = 1  # where there are two, the reads from DRAM have the other to themselves


def mapped_blocks(
    blocking: Blocking, outline: Design, cores: Sequence[Tile], columns: int, *, pins: bool = False
) -> Design:
    """Return the design of a blocked operation, given one that has only its tensors.

    Each core has workers of its own if any multicasts, or with `pins`. Otherwise they are grids.
    """
    graph = _Graph(outline, blocking)
    if pins or (blocking.multicast and any(each.sharers > 1 for each in blocking.movements)):
        grid = core_grid(blocking, columns, len(cores) // columns)
        places = (divmod(core, grid.width) for core in range(blocking.cores))
        graph.add_each_core(grid, [cores[row * columns + column] for row, column in places])
    else:
        graph.add_core([name for name, moved in graph.blocks.items() if moved.is_read])
    return graph.design()


def compute_program(blocking: Blocking) -> Typed:
    """Return the Program of a blocked operation's compute worker, as a grid over the cores."""
    programs = _Programs(blocking)
    program = programs.compute()
    return Typed(program, tuple(programs.types[param.name] for param in program.params))


def needs_tilizing(op: TensorOp, movement: Movement) -> bool:
    """Return whether a block arrives in rows, and a matrix unit that wants tiles reads it as it is.

    The windows of a convolution are copied in any case.
    """
    part = movement.box.part
    factors = (term for product in op.products for term in product.operands if term.op == "load")
    is_factor = any(term.detail == part for term in factors)
    is_in_rows = part.tensor in op.row_major
    return is_factor and is_in_rows and not any(each.overlaps_itself for each in part.ranges)


class _Programs:
    """Writes the Programs of a blocking's workers, and knows what their parameters stand for."""

    def __init__(self, blocking: Blocking) -> None:
        self.op, self.whole = blocking.op, without_last_copy(block_program(blocking))
        params, types = self.whole.typed.program.params, self.whole.typed.types
        self.types = {param.name: type for param, type in zip(params, types, strict=True)}
        self.tensors = dict(self.whole.tensors)  # by parameter
        for name, moved in self.whole.blocks.items():
            if gather := self.op.gathers.get(moved.box.part.tensor):
                self.types[name] = gathers.stacked_type(gather, moved.type.shape)

    def compute(self) -> n.Program:
        """Return the compute worker's Program, which sees each block in its own shape."""
        program, blocks = computing(self.whole), self.whole.blocks
        variables, values = _fresh_variables(program), dict[str | int, n.Expr]()
        first: dict[int, n.Let] = {}  # what to do with an object as soon as it is acquired
        for var, port in ports_of_objects(program.body).items():
            value: n.Expr = n.Ref(var)
            if self.types[port] != blocks[port].type:
                values[var] = value = n.Rearrange("reshape", value, blocks[port].type.shape)
            if needs_tilizing(self.op, blocks[port]):
                first[var] = n.Let(next(variables), value, source=self.op.source)
                values[var] = n.Var(first[var].var)

        def seen(node: Any) -> Any:
            is_changed = isinstance(node, n.Ref) and node.base in values
            return values[node.base] if is_changed else map_operands(node, seen)

        def changed(step: n.Stmt) -> list[n.Stmt]:
            objects = step.objects if isinstance(step, n.Acquire) else ()
            return [seen(step), *(first[var] for var in objects if var in first)]

        return replace(program, body=renumber(rewrite(program.body, changed)))

    def copier(self, role: WorkerRole, buffers: Sequence[str]) -> n.Program:
        """Return the Program that moves some blocks, and those of a gather row by row."""
        program = copying(self.whole, role, buffers)
        variables, params = _fresh_variables(program), dict.fromkeys(program.params)

        def by_rows(step: n.Stmt) -> Sequence[n.Stmt]:
            if not isinstance(step, n.Copy):
                return [step]
            if not (gather := self.op.gathers.get(self.tensors[step.tensor])):
                return [step]
            assert step.shape
            table, indices = gather.table, gather.indices
            fetched, rows = gathers.index_types(gather, step.shape)
            own = (
                self._tensor(table.tensor, gather.table_type),
                self._tensor(indices.tensor, ArrayType(indices.shape, gather.index_dtype)),
                self._buffer(f"{indices.tensor}_block", fetched),
                self._buffer("rows", rows),
            )
            params.pop(n.Param(step.tensor, "tensor"), None)
            params.update(dict.fromkeys(own))
            names = gathers.GatherNames(*(each.name for each in own))
            return gathers.row_copies(gather, step, names, variables)

        body = renumber(rewrite(program.body, by_rows))
        return replace(program, params=tuple(params), body=body)

    def _tensor(self, tensor: str, type: ArrayType) -> n.Param:
        known = (param for param, name in self.tensors.items() if name == tensor)
        self.tensors[name := next(known, None) or self._buffer(tensor, type).name] = tensor
        return n.Param(name, "tensor")

    def _buffer(self, wish: str, type: ArrayType) -> n.Param:
        self.types[name := fresh_identifier(wish, self.types)] = type
        return n.Param(name, "buffer")


def _fresh_variables(program: n.Program) -> "itertools.count[int]":
    return itertools.count(sum(1 for _ in statements(program.body)))


class _Graph:
    """The workers and fifos so far. A fifo is known by its block, and the cores that share it."""

    def __init__(self, outline: Design, blocking: Blocking) -> None:
        self.outline, self.blocking, self.source = outline, blocking, blocking.op.source
        self.programs = _Programs(blocking)
        self.blocks = self.programs.whole.blocks
        self.taken = set(outline.by_name)
        self.workers: list[Worker] = []
        self.buffers: list[Buffer] = []
        self.fifos: dict[tuple[str, Rectangle], Fifo] = {}
        self._compute = self.programs.compute()
        self._copiers: dict[tuple[str, ...], n.Program] = {}  # by the blocks that they move

    def design(self) -> Design:
        in_rows = self.blocking.op.row_major
        parts: dict[str, Any] = {
            "tensors": (replace(t, row_major=t.name in in_rows) for t in self.outline.tensors),
            "workers": self.workers,
            "buffers": self.buffers,
            "fifos": self.fifos.values(),
        }
        return replace(self.outline, **{field: tuple(each) for field, each in parts.items()})

    def add_each_core(self, grid: CoreGrid, tiles: Sequence[Tile]) -> None:
        """Add workers for each core. One of the cores that share a block reads it for them all."""
        teams = [dict[str, Rectangle]() for _ in tiles]
        for name, rectangles in zip(self.blocks, grid.rectangles, strict=True):
            for rectangle in rectangles:
                for core in rectangle:
                    teams[core][name] = rectangle
        for core, (tile, own) in enumerate(zip(tiles, teams, strict=True)):
            reads = [
                name
                for at, (name, moved) in enumerate(self.blocks.items())
                if moved.is_read and (at in grid.sends[core] or own[name] == (core,))
            ]
            self.add_core(reads, core, tile, own)

    def add_core(
        self,
        reads: list[str],
        core: int | None = None,
        tile: Pin = ANYWHERE,
        teams: Mapping[str, Rectangle] = {},
    ) -> None:
        """Add the workers of one core. With no `core`, they run on every core, as a grid."""
        writes = [name for name, moved in self.blocks.items() if not moved.is_read]
        programs: dict[WorkerRole, n.Program] = {}
        programs |= {"reader": self._copier("reader", reads)} if reads else {}
        programs |= {"compute": self._compute, "writer": self._copier("writer", writes)}
        suffix, types = "" if core is None else str(core), self.programs.types
        for role, program in programs.items():
            name, uses = self._name(role + suffix), []
            for port, param in enumerate(program.params):
                if param.role == "tensor":
                    uses.append(self.programs.tensors[param.name])
                elif param.role == "buffer":
                    uses.append(self._name(param.name + suffix))
                    self.buffers.append(Buffer(uses[-1], types[param.name], source=self.source))
                else:
                    self._attach(param, teams.get(param.name, ()), End(name, port))
            own = program if core is None else on_core(program, core)
            self.workers.append(Worker(name, own, tuple(uses), tile, role=role, source=self.source))

    def _copier(self, role: WorkerRole, blocks: Sequence[str]) -> n.Program:
        if (key := tuple(blocks)) not in self._copiers:
            self._copiers[key] = self.programs.copier(role, blocks)
        return self._copiers[key]

    def _attach(self, param: n.Param, team: Rectangle, end: End) -> None:
        moved = self.blocks[param.name]
        if not (fifo := self.fifos.get((param.name, team))):
            name = self._name("_".join([param.name, *map(str, team[:1])]))
            type = self.programs.types[param.name]
            fifo = Fifo(name, type, depth=moved.depth, source=self.source)
        if param.role == "writer":
            fifo = replace(fifo, producer=replace(end, channel=_SENDING_NOC) if team[1:] else end)
        else:
            fifo = replace(fifo, consumers=(*fifo.consumers, end))
        self.fifos[param.name, team] = fifo

    def _name(self, wish: str) -> str:
        self.taken.add(name := fresh_name(wish, self.taken))
        return name
