"""What the NPU's compiler refuses wherever things are placed."""

from collections.abc import Iterator

from tileviz.design import Design, Fifo, Link, Worker
from tileviz.design.model import ANYWHERE
from tileviz.design.sequence import host_sequence
from tileviz.findings import Finding, error, listed, warning
from tileviz.ir.nodes import Call, Signal
from tileviz.ir.walk import statements
from tileviz.machine.graph_rules import Demand, check_graph, demands, kind_at, spelled_pin
from tileviz.machine.wiring import Site, declared_depth, sites_of
from tileviz.targets.npu.cascades import check_cascades
from tileviz.targets.npu.chip import LARGEST_LOCK_VALUE, MOST_REPEATS, NpuArray, home_kind
from tileviz.targets.npu.resources import aligned, stack_of


def check_pins(design: Design, array: NpuArray) -> Iterator[Finding]:
    """Yield the errors that leave no placement to try."""
    chip, needs = array.chip, demands(design)
    for worker in design.workers:
        if any(param.role == "tensor" for param in worker.program.params):
            message = (
                f"Worker '{worker.name}' copies from or to a tensor, which a core of {chip.name} "
                f"cannot do. Compile its kernel again with target={chip.name!r}."
            )
            yield error("unsupported", message, [worker.name], worker.source)
            return
    yield from check_cascades(design)
    homes = [Demand(b.name, home_kind(b), b.tile, b.source) for b in design.buffers]
    homes += [Demand(f.name, "core", f.home, f.source) for f in design.fifos if f.home != ANYWHERE]
    for demand in (*needs.values(), *homes):
        if not demand.choices(tiles := array.tiles_of(demand.kind)):
            low, high = tiles[0][1], tiles[-1][1]
            where = f"rows {low} to {high}" if low < high else f"row {low}"
            message = (
                f"'{demand.node}' is pinned to {spelled_pin(demand.pin)}, but it needs a "
                f"{chip.titles[demand.kind]}: on {chip.name}, {where} of columns 0 to "
                f"{chip.columns - 1}."
            )
            yield error("structure", message, [demand.node], demand.source)
    cores = chip.cores
    if spare := design.workers[cores:]:
        message = (
            f"The design has {len(design.workers)} workers and {chip.name} has {cores} cores. "
            "Use fewer workers, or a wider target."
        )
        finding = error("structure", message, [worker.name for worker in spare], spare[0].source)
        yield finding.over_limit("cores", len(design.workers), cores)
    yield from _check_channel_totals(design, array, needs)
    for fifo in design.fifos:
        deepest = max(declared_depth(fifo, end) for end in fifo.ends)
        if deepest > LARGEST_LOCK_VALUE and not fifo.cascade:
            text = f"has a depth of {deepest}, and a lock counts to {LARGEST_LOCK_VALUE}. Lower it."
            finding = error("locks", f"Fifo '{fifo.name}' {text}", [fifo.name], fifo.source)
            yield finding.over_limit("depth", deepest, LARGEST_LOCK_VALUE)
        if fifo.repeat > MOST_REPEATS:
            text = f"repeats {fifo.repeat} times, and a DMA repeats at most {MOST_REPEATS}."
            finding = error("descriptors", f"Fifo '{fifo.name}' {text}", [fifo.name], fifo.source)
            yield finding.over_limit("repeats", fifo.repeat, MOST_REPEATS)


def _check_channel_totals(
    design: Design, array: NpuArray, needs: dict[Site, Demand]
) -> Iterator[Finding]:
    for kind in ("interface", "memory"):
        limit = array.limits[kind].channels * array.chip.columns
        for way, ends in (("output", slice(0, 1)), ("input", slice(1, None))):
            fifos = [
                fifo
                for fifo in design.fifos
                for site in sites_of(design, fifo)[ends]
                if needs[site].kind == kind
            ]
            if len(fifos) > limit:
                names = [fifo.name for fifo in fifos]
                message = (
                    f"The {array.limits[kind].title}s of {array.chip.name} need {len(fifos)} {way} "
                    f"channels and have {limit}: {listed(names)}. Pack streams into fewer "
                    "fifos, or use a wider target."
                )
                finding = error("channels", message, names, fifos[limit].source)
                yield finding.over_limit(f"{way} channels", len(fifos), limit)


def check_rules(design: Design, array: NpuArray) -> Iterator[Finding]:
    """Yield what is wrong with a design's fifos, links and workers."""
    yield from check_graph(design)
    for fifo in design.fifos:
        for text in _fifo_faults(design, array, fifo):
            yield error("structure", f"Fifo '{fifo.name}' {text}", [fifo.name], fifo.source)
    for link in design.links:
        yield from _check_link(design, link)
    for worker in design.workers:
        yield from _check_stack(design, array, worker)
    yield from _check_lock_values(design)


def _fifo_faults(design: Design, array: NpuArray, fifo: Fifo) -> Iterator[str]:
    if fifo.iterations and fifo.iterations > MOST_REPEATS:
        yield f"has {fifo.iterations} iterations, and a DMA does at most {MOST_REPEATS}."
    if design.is_host(fifo.ends[0]) and any(map(design.is_host, fifo.consumers)):
        yield (
            "goes from the host straight back to it, and the compiler gives a fifo only one shim "
            "channel. Put a forward or a worker in between."
        )
    for end in fifo.ends:
        limits = array.limits[kind_at(design, end)]
        if end.channel is not None and end.channel >= limits.channels:
            yield f"asks for channel {end.channel}, and a {limits.title} has {limits.channels}."


def _check_link(design: Design, link: Link) -> Iterator[Finding]:
    outputs = [fifo for fifo, _ in design.outputs(link.name)]
    texts = []
    if link.on_core and max(len(outputs), len(design.inputs(link.name))) > 1:
        texts.append("is on a core, which can only forward. Put it on a memory tile.")
    if len({fifo.repeat for fifo in outputs}) > 1:
        texts.append("has outputs with different repeat counts. Make them equal.")
    for text in texts:
        yield error("structure", f"The {link.kind} '{link.name}' {text}", [link.name], link.source)


def _check_lock_values(design: Design) -> Iterator[Finding]:
    """Yield the repeats and the barriers that need more than a lock holds."""
    for fifo in design.fifos:
        # More buffers than one run out of descriptors long before this.
        if LARGEST_LOCK_VALUE < fifo.repeat <= MOST_REPEATS:
            message = (
                f"Fifo '{fifo.name}' repeats {fifo.repeat} times. The compiler counts repeats in a "
                f"lock, which holds at most {LARGEST_LOCK_VALUE}. Repeat in the fill instead."
            )
            finding = warning("locks", message, [fifo.name], fifo.source)
            yield finding.over_limit("repeats", fifo.repeat, LARGEST_LOCK_VALUE)
    sequence = host_sequence(design)
    for step in statements(sequence.program.body):
        if isinstance(step, Signal) and step.value > LARGEST_LOCK_VALUE:
            barrier = design.bound(sequence)[step.barrier]
            assert barrier
            message = (
                f"The host sets '{barrier.name}' to {step.value}, and a lock counts to "
                f"{LARGEST_LOCK_VALUE}. Pass larger numbers in a buffer."
            )
            finding = error("locks", message, [barrier.name], step.source)
            yield finding.over_limit("value", step.value, LARGEST_LOCK_VALUE)


def _check_stack(design: Design, array: NpuArray, worker: Worker) -> Iterator[Finding]:
    width = array.family.vector_unit.vector_bytes
    needs = {kernel.name: kernel.stack or 0 for kernel in design.kernels}
    calls = {s.kernel: s.source for s in statements(worker.program.body) if isinstance(s, Call)}
    for kernel, source in calls.items():
        if needs[kernel] > stack_of(worker):
            message = (
                f"Kernel '{kernel}' needs {needs[kernel]:,} bytes of stack and worker "
                f"'{worker.name}' has {stack_of(worker):,}, so it would overwrite the buffers "
                f"above the stack. Give the worker stack={aligned(needs[kernel], width)}."
            )
            finding = error("memory", message, [worker.name], source)
            yield finding.over_limit("bytes of stack", needs[kernel], stack_of(worker))
    # Buffers follow the stack, and the compiler aligns them to less than npu2's vectors.
    if calls and aligned(stack_of(worker), array.limits["core"].alignment) % width:
        message = (
            f"Worker '{worker.name}' has a stack of {stack_of(worker):,} bytes, so the buffers "
            f"after it are not aligned for {width}-byte vectors. With compilers before September "
            "2026, a vector kernel then gives wrong values. Give the worker "
            f"stack={aligned(stack_of(worker), width)}, a multiple of {width}."
        )
        yield warning("memory", message, [worker.name], worker.source).of_kind("misaligned_stack")
