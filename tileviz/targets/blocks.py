"""Compiles a kernel graph for any target that has a cost model and can map a blocked operation."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from tileviz.compiler import Options, TracedKernel
from tileviz.compiler.graph.blocking import Blocking
from tileviz.compiler.graph.model import KernelGraph
from tileviz.compiler.graph.narrowing import first_wide_source
from tileviz.compiler.partition import Part
from tileviz.compiler.scratch import all_tensors
from tileviz.design import Design, Origin, Tensor
from tileviz.ir.naming import fresh_name
from tileviz.ir.nodes import Param, Program
from tileviz.targets.scheduler import Group, Scheduler
from tileviz.targets.target import Target


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause Python's cycle collector, which would scan a search's many live objects in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def compile_graph(
    target: Target, kernel: TracedKernel, options: Options, parts: Sequence[Part]
) -> Design:
    """Return a design with a launch for each group of fused operations, and each other nest."""
    scheduler = Scheduler(target, parts, options)
    outline, launches = mapped_launches(scheduler, kernel)
    design = target.join(outline, launches, scheduler.options)
    return replace(design, origin=outline.origin)


def mapped_launches(scheduler: Scheduler, kernel: TracedKernel) -> tuple[Design, dict[str, Design]]:
    """Return a design with only a kernel's tensors and origin, and the launches to join into it."""
    target, options, parts = scheduler.target, scheduler.options, scheduler.parts
    tensors = {tensor.name: tensor for tensor in kernel.declared()}
    for part in dict.fromkeys(parts):
        graph = scheduler.graphs.get(part)
        found = _scratch(graph) if graph else all_tensors(kernel, part.kernel)
        for tensor in found:
            tensors[tensor.name] = _as_held(tensors.get(tensor.name, tensor), tensor)
    origin = _origin(target, kernel, options)
    outline = Design(kernel.program.name, target.chip.name, (*tensors.values(),), origin=origin)
    chosen = [scheduler.launch(group, outline) for group in scheduler.groups]
    designs = {candidate.blocking: design for candidate, design in chosen}
    outline, designs = _with_common_padding(target, outline, designs)
    own = {part: list[tuple[str, Design]]() for part in parts}
    for group, (candidate, _) in zip(scheduler.groups, chosen, strict=True):
        own[group.part].append((group.op.name, designs[candidate.blocking]))
    for part in (each for each in own if not each.graph):
        own[part].append(("grid", _nest(target, part.kernel, outline, options)))
    launches: dict[str, Design] = {}
    for name, launch in (each for part in parts for each in own[part]):
        launches[fresh_name(name, launches)] = launch
    schedule = scheduler.schedule([candidate for candidate, _ in chosen])
    depth = max((group.depth for group in schedule), default=origin.depth)
    return replace(outline, origin=replace(origin, depth=depth, schedule=schedule)), launches


def group_design(scheduler: Scheduler, group: Group, blocking: Blocking) -> Design:
    """Return a design that runs one group alone, with all that it reads as inputs."""
    target, op = scheduler.target, group.op
    tensors = tuple(
        replace(each, role="input" if each.name in op.inputs else "output", initial=b"")
        for each in _scratch(group.graph)
        if each.name in (op.name, *op.inputs)
    )
    # It is a compiled design, but of no kernel that the user wrote.
    params = tuple(Param(f"tensor{at}", "buffer") for at in range(len(tensors)))
    kernel = TracedKernel(Program("group", params, ()), {}, {})
    origin = _origin(target, kernel, scheduler.options)
    outline = Design(group.name, target.chip.name, tensors, origin=origin)
    launch = target.map_blocks(blocking, outline)
    outline, designs = _with_common_padding(target, outline, {blocking: launch})
    return target.join(
        outline, {op.name: designs[blocking]}, scheduler.options._replace(mapping=None)
    )


def _origin(target: Target, kernel: TracedKernel, options: Options) -> Origin:
    counts = options.cores or target.chip.cores, options.loop_depth
    origin = Origin(kernel.program, tuple(kernel.windows.items()), (), None, True, *counts, ())
    mapped = tuple(options.mapping or ())
    return replace(origin, scratch=kernel.scratch, mapped=mapped, is_function=kernel.is_function)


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
        source = first_wide_source(graph) if type.itemsize > 4 else graph.source
        yield Tensor(name, type, "scratch", source=source, initial=initial)


def _as_held(declared: Tensor, held: Tensor) -> Tensor:
    """Return a kernel's tensor with the element type that its graph gives it."""
    if held.type.itemsize < declared.type.itemsize:
        return replace(declared, type=held.type, host_dtype=declared.type.dtype)
    return replace(declared, source=held.source) if held.type.itemsize > 4 else declared
