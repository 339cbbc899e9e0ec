"""The Graphcore Mk2 IPU: 1,472 tiles that hold the tensors, and work in supersteps."""

from msgspec.structs import replace

from tileviz.compiler import Options, Stage, TracedKernel
from tileviz.compiler.supersteps.pipeline import stages_of
from tileviz.compiler.supersteps.sets import as_sets, grids_of, passings
from tileviz.compiler.supersteps.spreading import map_tensors
from tileviz.design import Design, Sequence
from tileviz.findings import DesignError, error, errors
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import as_shape
from tileviz.machine import Lowering
from tileviz.targets.ipu import lowering
from tileviz.targets.ipu.die import TILES
from tileviz.targets.ipu.hardware import CAPACITY, CHIP
from tileviz.targets.target import lower_on


class Ipu:
    chip = CHIP
    options = ("tile", "cores", "sync", "mapping")
    formats = ("program",)

    def compile(self, kernel: TracedKernel, options: Options) -> Design:
        if not any(isinstance(each, n.Store) for each in statements(kernel.program.body)):
            message = "This kernel writes no tensor. Assign to an element of one."
            raise DesignError(error("unsupported", message, at=kernel.source))
        outlined = kernel._replace(program=as_sets(kernel).program)
        maps = map_tensors(kernel, grids_of(passings(outlined)), options, CAPACITY)
        tensors = tuple(replace(each, mapping=maps[each.name]) for each in kernel.declared())
        origin = kernel.origin(min(options.cores or TILES, TILES), options.depth)
        origin = replace(
            origin,
            manual=options.sync == "manual",
            mapped=tuple(options.mapping or ()),
            blocks=() if options.tile is None else as_shape(options.tile),
        )
        design = Design(kernel.program.name, CHIP.name, tensors, origin=origin)
        program = self.stages(design)[-1].typed.program
        design = replace(design, sequence=Sequence(program, (*kernel.tensors,), kernel.source))
        if found := errors(lower_on(self, design).findings):
            raise DesignError(*found)
        return design

    def stages(self, design: Design) -> list[Stage]:
        kernel = TracedKernel.of(design)
        assert design.origin
        maps = list(map(lowering.mapping_of, design.tensors))
        return stages_of(kernel, maps, CAPACITY, design.origin.manual)

    def lower(self, design: Design) -> Lowering:
        return lowering.lower(design)


IPU = Ipu()
