"""The SparseCores of a TPU v5p: four of sixteen vector subcores, each with its memory and DMA."""

from collections.abc import Iterable, Iterator

from tileviz.compiler import TileRule
from tileviz.design import Design, Worker
from tileviz.design.model import WorkerRole
from tileviz.findings import Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.ops import numpy_dtype
from tileviz.ir.walk import refs, statements
from tileviz.layout import ArrayType, is_float
from tileviz.machine import Bus, Interleaving, Tile
from tileviz.machine.parameters import Parameters
from tileviz.targets.sparsecore.chip import LANE_BYTES, PARAMETERS, make_chip
from tileviz.targets.spmd import SpmdTarget
from tileviz.targets.target import Export, lazy

_EXPORTS = {
    "pallas": Export("Pallas", "_pallas.py", lazy("tileviz.targets.sparsecore.pallas:write")),
    "mosaic": Export("Mosaic", "_mosaic.mlir", lazy("tileviz.targets.sparsecore.mosaic:write")),
}


class SparseCore(SpmdTarget):
    """The SparseCores of a TPU."""

    exports = _EXPORTS
    interleaving = Interleaving(1, None, granule=32)
    widest_element = LANE_BYTES

    def __init__(self, parameters: Parameters) -> None:
        self.chip = make_chip(parameters)
        self.cores = tuple(self.chip.tiles)
        self.memories = (Bus("HBM", parameters.dram_bandwidth / parameters.clock_hz),)
        self.rule = TileRule((8, 128), parameters.core_memory, pads=True)

    def copy_routes(self, core: Tile, role: WorkerRole) -> Iterable[Iterable[Bus]]:
        way = "out of" if role == "writer" else "into"
        dma = Bus(f"DMA {way} {core}", self.chip.link_bandwidth, hop=(core, core))
        return [(dma, *self.memories) if role == "writer" else (*self.memories, dma)]

    def index_fault(self, tensor: ArrayType, indices: set[str]) -> str | None:
        # Both rules are those of JAX's Pallas.
        if tensor.itemsize != LANE_BYTES:
            wider = "float32" if is_float(tensor.dtype) else "int32"
            return (
                f"A SparseCore's indexed DMA moves only 32-bit elements, and these are "
                f"{tensor.dtype}. Convert the tensor with .astype(np.{wider})."
            )
        if others := sorted(indices - {"int32", "int"}):
            return (
                f"A SparseCore's indexed DMA takes only int32 indices, and these are {others[0]}. "
                "Convert them with .astype(np.int32)."
            )
        return None

    def check(self, design: Design) -> Iterator[Finding]:
        yield from super().check(design)
        # Without windows the compiler forms the vectors, and can mask the last of a row.
        if design.origin and design.origin.windows and design.origin.tile:
            for worker in (worker for worker in design.workers if worker.role == "compute"):
                yield from _partial_vectors(design, worker, self.chip.vector_unit.vector_bytes)


def _partial_vectors(design: Design, worker: Worker, register_bytes: int) -> Iterator[Finding]:
    """Yield an error for each statement with a slice that does not fill whole registers."""
    facts = facts_of(worker.program, design.parameter_types(worker))
    for statement in statements(worker.program.body):
        for ref in refs(statement):
            shape, dtype = facts.type_of(ref)
            lanes = register_bytes // numpy_dtype(dtype).itemsize
            if shape and ref.index and shape[-1] % lanes and not isinstance(statement, n.Copy):
                message = (
                    f"This slice has {shape[-1]} elements, and a subcore loads and stores {lanes} "
                    f"lanes of {dtype} at a time. Use a multiple of {lanes}, or loop over elements."
                )
                yield error("pattern", message, [worker.name], statement.source)
                break


SPARSECORE = SparseCore(PARAMETERS)
TARGETS = [SPARSECORE]
