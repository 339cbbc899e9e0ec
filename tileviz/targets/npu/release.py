"""Where releases of mlir-aie differ: warnings of each difference, and rewrites for 1.4.

tileviz runs whatever some release builds. Exports are for 1.4, so `rewritten` puts a design in a
form that 1.4 builds, or refuses it.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from tileviz.design import Design, End, Fifo, Link, Tensor
from tileviz.design.links import link_pool
from tileviz.design.sequence import host_sequence
from tileviz.findings import DesignError, Finding, listed, plural, warning
from tileviz.ir import nodes as n
from tileviz.ir.walk import blocks, rewrite, statements
from tileviz.layout import Pattern
from tileviz.machine import Channel, TileChannel
from tileviz.machine.graph_rules import kind_at
from tileviz.machine.wiring import could_share, declared_depth, shared_depth
from tileviz.targets import placed
from tileviz.targets.npu.allocation import channels_by_fifo
from tileviz.targets.npu.chip import LARGEST_LAYOUT, LIMITS
from tileviz.targets.npu.patterns import (
    factored,
    host_patterns,
    programmed_layout,
    shim_tasks,
    size_faults,
)

_NO_EXPORT = "no_export"  # the kind of a warning that stops an export


def check_release(design: Design) -> Iterator[Finding]:
    """Yield warnings of the fifos and transfers that only some releases build."""
    for fifo in design.fifos:
        yield from _fifo_differences(design, fifo)
        for end in fifo.ends:
            yield from _layout_differences(design, fifo, end)
    reported = set()
    for step, tensor, fifo_name, pattern in host_patterns(design):
        tasks = shim_tasks(pattern, tensor.type.itemsize)
        if tasks != [pattern] and tensor.name not in reported:
            reported.add(tensor.name)
            message = (
                f"The {step.direction} of '{tensor.name}' ({pattern}) does not fit one descriptor "
                "as it is written, and not every compiler splits it correctly. Exports use "
                f"{plural(len(tasks), 'transfer')}, starting with {tasks[0]}."
            )
            yield warning("pattern", message, [tensor.name, fifo_name], step.source)


def _fifo_differences(design: Design, fifo: Fifo) -> Iterator[Finding]:
    def about(text: str) -> Finding:
        return warning("structure", f"Fifo '{fifo.name}' {text}", [fifo.name], fifo.source)

    links = [link.name for end in fifo.ends if (link := _link_at(design, end))]
    if len(links) > 1:
        yield about(
            f"belongs to {listed(links)}. mlir-aie 1.4 and earlier allow a fifo in only one link. "
            "For those, and to export it, put a worker in between."
        ).of_kind(_NO_EXPORT)
    source = _link_at(design, fifo.ends[0])
    if source and len(design.inputs(source.name)) > 1 and fifo.repeat > 1:
        yield about(
            "repeats the objects of a join, which crashes mlir-aie 1.4. For that, and to export "
            "it, repeat the join's inputs instead."
        ).of_kind(_NO_EXPORT)
    objects = len(fifo.initial) // fifo.type.nbytes
    if objects and (fifo.iterations or 1) > 1:
        yield about(
            f"replays its initial values. Compilers before May 2026 supply "
            f"{plural(objects, 'object')} and stop, "
            f"where later ones supply {objects * (fifo.iterations or 1)}."
        )
    if fifo.iterations and not _has_memory_tile(design, fifo):
        yield about(
            "has an iteration count but no memory tile, so the count does nothing. mlir-aie 1.4 "
            "and earlier refuse it, and exports leave it out."
        )
    if _has_shallow_producer(design, fifo):
        first = declared_depth(fifo, fifo.ends[0])
        yield about(
            f"has depths that differ. Between neighbours it gets {shared_depth(fifo)} buffers, but "
            f"only the producer's {first} from mlir-aie 1.4 and earlier. Raise the producer's "
            "depth."
        )
    if _misfits_core_link(design, fifo):
        yield about(
            "passes through a link on a core with another depth than the link's pool, which "
            "mlir-aie 1.4 builds wrongly. Give the link's two fifos one depth, as exports do."
        )


def _layout_differences(design: Design, fifo: Fifo, end: End) -> Iterator[Finding]:
    if not _has_large_layout(design, fifo, end):
        return
    smaller = _smaller_layout(design, fifo, end)
    remedy = f"Exports use {smaller}." if smaller else "To export it, use smaller objects."
    message = (
        f"Fifo '{fifo.name}' at '{end.node}' has a size above {LARGEST_LAYOUT}, which mlir-aie 1.4 "
        f"and earlier refuse. {remedy}"
    )
    finding = warning("pattern", message, [fifo.name, end.node or ""], fifo.source)
    yield finding if smaller else finding.of_kind(_NO_EXPORT)


def unbalanced_loops(design: Design) -> Iterator[Finding]:
    """Yield warnings of loops whose text releases more objects of a fifo than it acquires.

    mlir-aie 1.4 counts both branches of an `if`, and skips a fifo that an inner loop uses too.
    """
    for worker in design.workers:
        for loop in statements(worker.program.body):
            if not isinstance(loop, n.For | n.Forever):
                continue
            surplus, nested = Counter[str](), set[str]()
            for access, is_nested in fifo_accesses(loop.body):
                is_release = isinstance(access, n.Release)
                surplus[access.port] += _count(access) if is_release else -_count(access)
                nested |= {access.port} if is_nested else set()
            for port in (port for port in +surplus if port not in nested):
                fifo = design.bound(worker)[port]
                assert fifo
                message = (
                    f"A loop of worker '{worker.name}' has more releases of '{fifo.name}' than "
                    "acquires, which mlir-aie 1.4 refuses. For that, and to export it, acquire "
                    "what the loop releases inside it, and release outside any `if`."
                )
                finding = warning("protocol", message, [worker.name, fifo.name], loop.source)
                yield finding.of_kind(_NO_EXPORT)


def fifo_accesses(
    block: n.Block, is_nested: bool = False
) -> Iterator[tuple[n.Acquire | n.Release, bool]]:
    """Yield each acquire and release of a block, and whether it is inside one of its loops."""
    for step in block:
        if isinstance(step, n.Acquire | n.Release):
            yield step, is_nested
        for inner in blocks(step):
            yield from fifo_accesses(inner, is_nested or not isinstance(step, n.If))


def _count(access: n.Acquire | n.Release) -> int:
    return access.count if isinstance(access, n.Release) else len(access.objects)


def rewritten(design: Design) -> Design:
    """Return a sound design in a form that mlir-aie 1.4 builds, and that moves the same data.

    Raises:
        DesignError: If there is no such form.
    """
    found = (*check_release(design), *unbalanced_loops(design))
    if refused := [replace(each, severity="error") for each in found if each.kind == _NO_EXPORT]:
        raise DesignError(*refused)
    if any(_has_shallow_producer(design, f) or _misfits_core_link(design, f) for f in design.fifos):
        design = _with_pool_depths(design)
    fifos = tuple(_rewritten_fifo(design, fifo) for fifo in design.fifos)
    return _with_shim_tasks(replace(design, fifos=fifos))


def _with_pool_depths(design: Design) -> Design:
    """Return a design whose ends state their pools' depths, wherever 1.4 would take others."""
    machine = placed(design).machine
    channels = channels_by_fifo(machine) if machine else {}

    def with_depth(end: End, channel: Channel) -> End:
        if not (machine and isinstance(channel, TileChannel)):
            return end
        return replace(end, depth=machine.pools[channel.descriptors[0].pool].depth)

    def stated(fifo: Fifo) -> Fifo:
        if fifo.name not in channels and _has_shallow_producer(design, fifo):
            return replace(fifo, producer=replace(fifo.ends[0], depth=shared_depth(fifo)))
        if fifo.name in channels and _misfits_core_link(design, fifo):
            producer, *consumers = map(with_depth, fifo.ends, channels[fifo.name])
            return replace(fifo, producer=producer, consumers=tuple(consumers))
        return fifo

    return replace(design, fifos=tuple(map(stated, design.fifos)))


def _rewritten_fifo(design: Design, fifo: Fifo) -> Fifo:
    def is_branching(end: End) -> bool:
        link = _link_at(design, end)
        return link is not None and link.kind != "forward"

    producer, *consumers = (
        replace(end, layout=_smaller_layout(design, fifo, end))
        if _has_large_layout(design, fifo, end)
        else end
        for end in fifo.ends
    )
    # 1.4 looks for a split or a join only at a fifo's first consumer.
    consumers.sort(key=is_branching, reverse=True)
    iterations = fifo.iterations if _has_memory_tile(design, fifo) else None
    fifo = replace(fifo, producer=producer, consumers=tuple(consumers), iterations=iterations)
    # Unless told to use DMAs, 1.4 may put the producer's buffers in a consumer beside it.
    joins_cores = [kind_at(design, end) for end in fifo.ends] == ["core", "core"]
    is_at_risk = consumers[0].layout or any(_link_at(design, end) for end in fifo.ends)
    return replace(fifo, via_dma=True) if joins_cores and is_at_risk else fifo


def _with_shim_tasks(design: Design) -> Design:
    """Return a design in which each of the host's transfers fits one descriptor."""
    sequence = host_sequence(design)
    bound = design.bound(sequence)

    def split(step: n.Stmt) -> Iterator[n.Stmt]:
        if not isinstance(step, n.Transfer):
            yield step
            return
        tensor = bound[step.tensor]
        assert isinstance(tensor, Tensor)
        tasks = shim_tasks(Pattern(step.sizes, step.strides), tensor.type.itemsize)
        for at, task in enumerate(tasks, 1):
            offset = (
                n.Apply("add", (step.offset, n.Const(task.offset))) if task.offset else step.offset
            )
            # A channel works in order, so waiting for the last task waits for them all.
            wait = step.wait and at == len(tasks)
            yield replace(step, offset=offset, sizes=task.sizes, strides=task.strides, wait=wait)

    body = rewrite(sequence.program.body, lambda step: list(split(step)))
    if body == sequence.program.body:
        return design

    def bare(end: End) -> End:
        return replace(end, layout=None) if design.is_host(end) else end

    fifos = tuple(
        replace(fifo, producer=bare(fifo.ends[0]), consumers=tuple(map(bare, fifo.consumers)))
        for fifo in design.fifos
    )
    program = replace(sequence.program, body=body)
    return replace(design, fifos=fifos, sequence=replace(sequence, program=program))


def _misfits_core_link(design: Design, fifo: Fifo) -> bool:
    """Return whether a fifo's depth at a link on a core is not that of the link's pool."""
    return any(
        link.on_core and declared_depth(fifo, end) != link_pool(design, link).depth
        for end in fifo.ends
        if (link := _link_at(design, end))
    )


def _link_at(design: Design, end: End) -> Link | None:
    node = design.by_name.get(end.node or "")
    return node if isinstance(node, Link) else None


def _has_shallow_producer(design: Design, fifo: Fifo) -> bool:
    """Return whether a pool that both ends shared would be deeper than the producer declares."""
    return could_share(design, fifo) and declared_depth(fifo, fifo.ends[0]) < shared_depth(fifo)


def _has_memory_tile(design: Design, fifo: Fifo) -> bool:
    return any(kind_at(design, end) == "memory" for end in fifo.ends)


def _has_large_layout(design: Design, fifo: Fifo, end: End) -> bool:
    """Return whether a layout's sizes are too large for 1.4, and not for the DMA."""
    layout = None if design.is_host(end) else end.layout
    if not layout or max(layout.sizes) <= LARGEST_LAYOUT:
        return False
    return not any(
        size_faults(layout.dimensions[1:], fifo.type.itemsize, LIMITS[kind_at(design, end)])
    )


def _smaller_layout(design: Design, fifo: Fifo, end: End) -> Pattern | None:
    """Return a layout that visits the same elements with no size above 512, if the DMA has one."""
    layout, limits = programmed_layout(design, fifo, end), LIMITS[kind_at(design, end)]
    if not layout or end.padding:
        return None
    largest = min(LARGEST_LAYOUT, limits.largest_size)
    smaller = factored(layout, fifo.type.itemsize, largest)
    fits = len(smaller.sizes) <= limits.dimensions and max(smaller.sizes) <= LARGEST_LAYOUT
    return smaller if fits else None
