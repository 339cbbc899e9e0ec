"""Compiles a kernel graph for any target that has a cost model and can map a blocked operation."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.cost import CostModel
from tileviz.compiler.graph.fusion import fused, without_copies
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.search import Candidate, Constraints, candidates
from tileviz.compiler.graph.splitting import with_split_reductions
from tileviz.compiler.graph.updates import in_place
from tileviz.compiler.partition import Part
from tileviz.compiler.scratch import all_tensors
from tileviz.design import Design, Origin, Tensor
from tileviz.design.schedule import AxisSchedule, GroupSchedule, Schedule
from tileviz.findings import DesignError, error
from tileviz.ir.naming import fresh_name
from tileviz.layout import as_shape
from tileviz.targets.target import Target

_PATIENCE_TO_FUSE, _PATIENCE_TO_CHOOSE = 1, 5
_PRICED_EXACTLY, _MAPPED = 3, 6


def compile_graph(
    target: Target, kernel: TracedKernel, options: Options, parts: Sequence[Part]
) -> Design:
    """Return a design with a launch for each group of fused operations, and each other nest."""
    graphs = {p: p.graph and fused_graph(target, p.graph, options) for p in dict.fromkeys(parts)}
    tensors = {tensor.name: tensor for tensor in kernel.declared()}
    for part, graph in graphs.items():
        found = _scratch(graph) if graph else all_tensors(kernel, part.kernel)
        tensors |= {tensor.name: tensor for tensor in found if tensor.name not in tensors}
    cores, depth = options.cores or target.chip.cores, options.depth
    windows = tuple(kernel.windows.items())
    origin = Origin(
        kernel.program, windows, (), None, True, cores, depth, (), scratch=kernel.scratch
    )
    origin = replace(origin, mapped=tuple(options.mapping or ()))
    outline = Design(kernel.program.name, target.chip.name, (*tensors.values(),), origin=origin)
    chosen: dict[Blocking, Design] = {}
    blockings: dict[Part, list[Blocking]] = {}
    for part, graph in graphs.items():
        if graph:
            model = target.cost_model.for_graph(graph, options.cores)
            own = dict(_launch(target, model, outline, op, options) for op in graph.ops)
            chosen, blockings[part] = chosen | own, list(own)
    outline, chosen = _with_common_padding(target, outline, chosen)
    nests = {p: _nest(target, p.kernel, outline, options) for p in graphs if not p.graph}
    launches: dict[str, Design] = {}
    for part in parts:
        named = [(each.op.name, chosen[each]) for each in blockings.get(part, ())]
        for name, launch in named or [("grid", nests[part])]:
            launches[fresh_name(name, launches)] = launch
    design = target.join(outline, launches, options)
    return replace(design, origin=replace(origin, schedule=Schedule(tuple(map(_record, chosen)))))


def _nest(target: Target, nest: TracedKernel, outline: Design, options: Options) -> Design:
    """Return the launch of a loop nest that could not be raised."""
    own = tuple(tensor for tensor in outline.tensors if tensor.name in nest.tensors)
    nest = nest._replace(padding={tensor.name: tensor.padding for tensor in own})
    return target.map_loops(nest, replace(outline, tensors=own), options)


def _with_common_padding(
    target: Target, outline: Design, launches: dict[Blocking, Design]
) -> tuple[Design, dict[Blocking, Design]]:
    """Pad each tensor as much as any launch needs, and map again those that expected less."""
    tensors = {tensor.name: tensor for tensor in outline.tensors}
    for own in (tensor for design in launches.values() for tensor in design.tensors):
        if own.name in tensors:  # a launch may have scratch tensors of its own
            tensor = tensors[own.name].with_padding(own.padding)
            tensors[own.name] = replace(tensor, row_major=tensor.row_major or own.row_major)

    def agreeing(blocking: Blocking, design: Design) -> Design:
        own = tuple(tensors.get(tensor.name, tensor) for tensor in design.tensors)
        is_same = own == design.tensors
        return design if is_same else target.map_blocks(blocking, replace(outline, tensors=own))

    agreed = {blocking: agreeing(blocking, design) for blocking, design in launches.items()}
    common = replace(outline, tensors=tuple(tensors.values()))
    # A launch that was mapped again may need more.
    return (common, agreed) if common == outline else _with_common_padding(target, common, agreed)


def _scratch(graph: KernelGraph) -> Iterator[Tensor]:
    """Yield each tensor of a graph as scratch memory."""
    for name, type in graph.types.items():
        initial = graph.constants[name].tobytes() if name in graph.constants else b""
        yield Tensor(name, type, "scratch", source=graph.source, initial=initial)


def _record(blocking: Blocking) -> GroupSchedule:
    axes = tuple(AxisSchedule(*split.axis[1:], *split[1:]) for split in blocking.splits)
    choices = blocking.depth, blocking.outer_depth, blocking.multicast, blocking.vectorize
    return GroupSchedule(blocking.op.name, blocking.op.parts, axes, *choices)


def fused_graph(target: Target, graph: KernelGraph, options: Options) -> KernelGraph:
    known: dict[Hashable, Candidate | None] = {}

    def judge(op: TensorOp) -> Candidate | None:
        key = op.structure, tuple(name == options.stationary for name in (op.name, *op.inputs))
        if key not in known:
            found = candidates(op, target.cost_model, _constraints(op, options), _PATIENCE_TO_FUSE)
            known[key] = next(iter(found), None)
        return known[key]

    cores = options.cores or target.chip.cores
    graph = with_split_reductions(without_copies(graph), judge, cores)
    graph = graph if options.fuse is False else fused(graph, judge)
    return in_place(graph, target.may_overwrite)


def _constraints(op: TensorOp, options: Options) -> Constraints:
    sides = () if options.tile is None else as_shape(options.tile)
    sides *= len(op.axes[-2:]) if len(sides) == 1 else 1
    tiles = {axis.name: side for axis, side in zip(op.axes[::-1], sides[::-1], strict=False)}
    fields = options.stationary, options.multicast, options.vectorize is not False
    return Constraints(tiles, options.cores, None if options.depth == 2 else options.depth, *fields)


def _launch(
    target: Target, model: CostModel, outline: Design, op: TensorOp, options: Options
) -> tuple[Blocking, Design]:
    """Return the best blocking that the chip's rules accept, and its design."""
    found = candidates(op, model, _constraints(op, options), _PATIENCE_TO_CHOOSE)
    priced = (
        Candidate(each.blocking, model.estimate(each.blocking, exact=True))
        for each in found[:_PRICED_EXACTLY]
    )
    found[:_PRICED_EXACTLY] = sorted(priced, key=lambda each: each.estimate.cycles)
    own = tuple(each for each in outline.tensors if each.name in (op.name, *op.inputs))
    refusals = []
    for blocking, _ in found[:_MAPPED]:
        design = target.map_blocks(blocking, replace(outline, tensors=own))
        refusals.append(target.launch_errors(design))
        if not refusals[-1]:
            return blocking, design
    message = f"No tiles of '{op.name}' fit in the {model.memory:,} bytes of a core."
    raise DesignError(*(refusals[0] if refusals else [error("memory", message, at=op.source)]))
