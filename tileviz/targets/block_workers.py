"""Puts a blocked operation on cores that each have a reader, a compute worker and a writer."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.model import TensorOp
from tileviz.compiler.graph.programs import BlockProgram, block_program
from tileviz.compiler.graph.workers import computing, copying, on_core
from tileviz.design import Buffer, Design, End, Fifo, Worker
from tileviz.design.model import ANYWHERE, Pin, WorkerRole
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.tensor import Axis
from tileviz.machine import Chip, Interleaving, Tile

Team = tuple[int, ...]  # the place that some cores share, on the axes that change a block


class PagedCostModel(CostModel):
    """The costs of a chip whose tensors may lie in DRAM in pages, which move whole."""

    def __init__(self, chip: Chip, memory: int, interleaving: Interleaving) -> None:
        super().__init__(chip, memory)
        self.interleaving = interleaving

    def granule(self, op: TensorOp, axis: Axis) -> int:
        if not self.interleaving.page:
            return super().granule(op, axis)
        return max(
            min(side, self.interleaving.page[-1]) if index.axis == axis else 1
            for part in (op.target, *op.loads)
            for index, side in zip(
                part.ranges, self.interleaving.page_shape(part.shape), strict=True
            )
        )

    def moved_bytes(self, movement: Movement) -> float:
        if not self.interleaving.page:
            return movement.type.nbytes + -movement.type.nbytes % self.interleaving.granule
        part, size = movement.box.part, movement.type.itemsize
        page = self.interleaving.page_shape(part.shape)
        for index, length, side in zip(part.ranges, movement.type.shape, page, strict=True):
            size *= side * -(-(index.start % side + length) // side)
        return size


def mapped_blocks(blocking: Blocking, outline: Design, cores: Sequence[Tile]) -> Design:
    """Return the design of a blocked operation, given one that has only its tensors."""
    blocks, graph = block_program(blocking), _Graph(outline, blocking)
    if graph.is_multicast:
        graph.add_each_core(blocks, cores)
    else:
        graph.add_core(blocks, [name for name, m in blocks.blocks.items() if m.is_read])
    return graph.design()


class _Graph:
    """The workers and fifos so far. A fifo is known by its block, and the cores that share it."""

    def __init__(self, outline: Design, blocking: Blocking) -> None:
        self.outline, self.blocking, self.source = outline, blocking, blocking.op.source
        self.is_multicast = blocking.multicast and any(m.sharers > 1 for m in blocking.movements)
        self.taken = set(outline.by_name)
        self.workers: list[Worker] = []
        self.buffers: list[Buffer] = []
        self.fifos: dict[tuple[str, Team], Fifo] = {}

    def design(self) -> Design:
        parts: dict[str, Any] = {
            "workers": self.workers,
            "buffers": self.buffers,
            "fifos": self.fifos.values(),
        }
        return replace(self.outline, **{field: tuple(each) for field, each in parts.items()})

    def add_each_core(self, blocks: BlockProgram, tiles: Sequence[Tile]) -> None:
        """Add workers for each core. One of the cores that share a block reads it for them all."""
        spread = self.blocking.spread
        places = list(itertools.product(*(range(split.cores) for split in spread)))
        teams = defaultdict[tuple[str, Team], list[int]](list)
        team_of: list[dict[str, Team]] = [{} for _ in places]
        for (core, place), (name, moved) in itertools.product(
            enumerate(places), blocks.blocks.items()
        ):
            own = (at for at, s in zip(place, spread, strict=True) if s.axis in moved.box.part.axes)
            team_of[core][name] = team = tuple(own)
            teams[name, team].append(core)
        reads = defaultdict[int, list[str]](list)
        for (name, _team), members in teams.items():
            if blocks.blocks[name].is_read:
                reads[min(members, key=lambda core: len(reads[core]))].append(name)
        for core, tile in enumerate(self._places(tiles)):
            self.add_core(blocks, reads[core], core, tile, team_of[core])

    def _places(self, tiles: Sequence[Tile]) -> list[Tile]:
        """Return each core's tile, in rows as long as the last axis has cores, if those fit."""
        width, count = sum(tile[1] == tiles[0][1] for tile in tiles), self.blocking.cores
        across = self.blocking.spread[-1].cores
        if across > width or math.ceil(count / across) * width > len(tiles):
            return list(tiles[:count])
        return [tiles[core // across * width + core % across] for core in range(count)]

    def add_core(
        self,
        blocks: BlockProgram,
        reads: list[str],
        core: int | None = None,
        tile: Pin = ANYWHERE,
        teams: dict[str, Team] | None = None,
    ) -> None:
        """Add the workers of one core. With no `core`, they run on every core, as a grid."""
        writes = [name for name, moved in blocks.blocks.items() if not moved.is_read]
        programs: dict[WorkerRole, n.Program] = {"compute": computing(blocks)}
        programs |= {"reader": copying(blocks, "reader", reads)} if reads else {}
        programs["writer"] = copying(blocks, "writer", writes)
        suffix = "" if core is None else str(core)
        types = dict(zip(blocks.typed.program.params, blocks.typed.types, strict=True))
        for role in (each for each in ("reader", "compute", "writer") if each in programs):
            program, name, uses = programs[role], self._name(role + suffix), []
            for port, param in enumerate(program.params):
                if param.role == "tensor":
                    uses.append(blocks.tensors[param.name])
                elif param.role == "buffer":
                    uses.append(self._name(param.name + suffix))
                    self.buffers.append(Buffer(uses[-1], types[param], source=self.source))
                else:
                    team = (teams or {}).get(param.name, ())
                    self._attach(param, team, blocks.blocks[param.name], End(name, port))
            program = program if core is None else on_core(program, core)
            self.workers.append(
                Worker(name, program, tuple(uses), tile, role=role, source=self.source)
            )

    def _attach(self, param: n.Param, team: Team, moved: Movement, end: End) -> None:
        if not (fifo := self.fifos.get((param.name, team))):
            name = self._name("_".join([param.name, *map(str, team)]))
            fifo = Fifo(name, moved.type, depth=moved.depth, source=self.source)
        end = (
            replace(end, depth=1)
            if param.role == "writer" and moved.sharers > 1 and self.is_multicast
            else end
        )
        changes = (
            {"producer": end} if param.role == "writer" else {"consumers": (*fifo.consumers, end)}
        )
        self.fifos[param.name, team] = replace(fifo, **changes)

    def _name(self, wish: str) -> str:
        self.taken.add(name := fresh_name(wish, self.taken))
        return name
