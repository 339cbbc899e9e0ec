"""Builds a Machine part by part, for a target's lowering."""

from typing import Any

from msgspec.structs import replace

from tileviz.design import Design
from tileviz.design.sequence import required_inputs
from tileviz.ir import Program
from tileviz.layout import ArrayType
from tileviz.machine.chip import Chip, Tile
from tileviz.machine.netlist import Lock, Machine, Pool, Processor, Semaphore, Wait

WAITING_HOST = Processor("host", None, None, Program("host", (), ()), (), (), work="issue")


class MachineBuilder:
    """The pools, semaphores and locks of a Machine so far. Each `add_` returns a position."""

    def __init__(self, design: Design, chip: Chip) -> None:
        self.design, self.chip = design, chip
        self.pools: list[Pool] = []
        self.semaphores: list[Semaphore] = []
        self.locks: list[Lock] = []

    def add_semaphore(self, node: str, wait: Wait, initial: int = 0) -> int:
        self.semaphores.append(Semaphore(node, wait, initial))
        return len(self.semaphores) - 1

    def add_lock(self, node: str, initial: int = 0) -> int:
        self.locks.append(Lock(node, initial))
        return len(self.locks) - 1

    def add_buffer(self, node: str, tile: Tile, type: ArrayType, initial: bytes = b"") -> int:
        """Add one buffer that nothing guards."""
        self.pools.append(Pool(node, tile, type, initial=initial))
        return len(self.pools) - 1

    def add_distributed(self, node: str, first: Tile, type: ArrayType, initial: bytes = b"") -> int:
        """Add one buffer that lies on many tiles."""
        self.pools.append(Pool(node, first, type, initial=initial, is_distributed=True))
        return len(self.pools) - 1

    def add_pool(
        self,
        node: str,
        tile: Tile,
        type: ArrayType,
        depth: int,
        initial: bytes = b"",
        offset: int = 0,
    ) -> int:
        """Add the buffers of a fifo, with their two semaphores. `initial` fills them all."""
        ready = depth if initial else 0
        free = self.add_semaphore(node, "blocked", depth - ready)
        full = self.add_semaphore(node, "starved", ready)
        self.pools.append(Pool(node, tile, type, depth, free, full, initial, offset))
        return len(self.pools) - 1

    def add_rendezvous(self, node: str, tile: Tile, type: ArrayType) -> int:
        """Add a pool whose reader takes each object while its writer makes it."""
        free, full = self.add_semaphore(node, "blocked"), self.add_semaphore(node, "starved")
        self.pools.append(Pool(node, tile, type, 1, free, full, is_rendezvous=True))
        return len(self.pools) - 1

    def build(self, kind: type[Machine] = Machine, /, **parts: Any) -> Machine:
        """Return the Machine, given its `actors` and whichever other fields it needs."""
        design = self.design
        required = {tensor.name for tensor in required_inputs(design)}
        return kind(
            name=design.name,
            chip=self.chip,
            tensors=tuple(
                tensor
                if tensor.role == "scratch"
                else replace(tensor, role="input" if tensor.name in required else "output")
                for tensor in design.tensors
            ),
            kernels=design.kernels + parts.pop("kernels", ()),
            pools=tuple(self.pools),
            semaphores=tuple(self.semaphores),
            locks=tuple(self.locks),
            **parts,
        )
