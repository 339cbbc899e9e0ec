"""Checks that a design is whole and consistent, whatever its target."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from tileviz import limits
from tileviz.design import chunking
from tileviz.design.inference import all_carried, default_chunk
from tileviz.design.launches import check_launches
from tileviz.design.links import link_pool
from tileviz.design.model import (
    Barrier,
    Buffer,
    Design,
    Fifo,
    Link,
    Sequence,
    Tensor,
    Worker,
)
from tileviz.design.sequence import host_sequence
from tileviz.findings import DesignError, Finding, error, errors, here, plural, warning
from tileviz.ir import nodes as n
from tileviz.ir.facts import COPYING, QUEUEING
from tileviz.ir.independence import body_per_object
from tileviz.ir.rates import uses_after_release
from tileviz.ir.verify import verify
from tileviz.ir.walk import statements
from tileviz.kernels import STOCK, Kernel

_KIND_FOR_ROLE = {"buffer": Buffer, "barrier": Barrier, "tensor": Tensor, "channel": Fifo}
_SIDES = {"reader": "input", "writer": "output"}


def check_structure(design: Design) -> list[Finding]:
    """Return what is unfinished or inconsistent in a design. Only one with no error is lowered."""
    found = list(_check_names(design))
    if found:
        return found
    for tensor in design.tensors:
        found += _check_tensor(design, tensor)
    for fifo in design.fifos:
        found += _check_fifo(design, fifo)
    for link in design.links:
        found += _check_link(design, link)
    for buffer in design.buffers:
        found += _check_buffer(buffer)
    for kernel in design.kernels:
        found += _check_kernel(kernel)
    for worker in design.workers:
        found += _check_worker(design, worker)
    if not errors(found):
        found += _check_sequence(design, host_sequence(design))
        found += _check_pairing(design)
        found += check_launches(design)
    return found


def too_many(elements: int) -> Finding | None:
    """Return an error if a design may not have this many elements, or else None."""
    message = (
        f"A design may have {limits.ELEMENTS:,} nodes, fifos and buffers in all, which is more "
        "than any chip can place. Use fewer."
    )
    if elements <= limits.ELEMENTS:
        return None
    return error("limit", message, at=here()).over_limit("elements", elements, limits.ELEMENTS)


def _check_names(design: Design) -> Iterator[Finding]:
    if excess := too_many(len(design.elements)):
        yield excess
        return
    for group in (design.elements, design.kernels):
        for name, count in Counter(part.name for part in group).items():
            if count > 1:
                message = f"{count} things are named '{name}'. Rename one."
                yield error("structure", message, [name]).of_kind("duplicate_name")
    for fifo in design.fifos:
        for end in fifo.ends:
            if end.node and not isinstance(design.by_name.get(end.node), Tensor | Worker | Link):
                message = f"Fifo '{fifo.name}' is attached to '{end.node}', which is not a node."
                yield error("structure", message, [fifo.name], fifo.source)


def _check_tensor(design: Design, tensor: Tensor) -> Iterator[Finding]:
    if tensor.initial and len(tensor.initial) != tensor.type.nbytes:
        count = plural(len(tensor.initial) / tensor.type.itemsize, "value")
        message = (
            f"The constant '{tensor.name}' is {tensor.type}, and has {count}. Make them agree."
        )
        yield error("structure", message, [tensor.name], tensor.source)
    if len(tensor.padding) not in (0, len(tensor.type.shape)):
        message = f"'{tensor.name}' is {tensor.type}. Give its padding one pair for each axis."
        yield error("structure", message, [tensor.name], tensor.source)
    attached = (*design.inputs(tensor.name), *design.outputs(tensor.name))
    if (
        not attached
        and not design.sequence
        and not design.origin
        and not any(design.users(tensor.name))
    ):
        message = f"The {tensor.kind} '{tensor.name}' is not connected. Connect it or remove it."
        yield error("structure", message, [tensor.name], tensor.source).of_kind("unconnected")
    for fifo, _ in attached:
        if fifo.type.dtype != tensor.type.dtype and not design.sequence:
            message = (
                f"Tensor '{tensor.name}' holds {tensor.type.dtype} but fifo '{fifo.name}' carries "
                f"{fifo.type.dtype}, and a DMA converts nothing. Give both one type."
            )
            finding = error("structure", message, [tensor.name, fifo.name], tensor.source)
            yield finding.of_kind("type_mismatch", fifo=fifo.name)


def _check_fifo(design: Design, fifo: Fifo) -> Iterator[Finding]:
    def fault(text: str) -> Finding:
        return error("structure", f"Fifo '{fifo.name}' {text}", [fifo.name], fifo.source)

    if not fifo.producer:
        finding = fault("has no producer. Connect a worker, a link or an input to it.")
        yield finding.of_kind("open_fifo", fifo=fifo.name)
    if not fifo.consumers:
        finding = fault("has no consumer. Connect it to a worker, a link or an output.")
        yield finding.of_kind("open_fifo", fifo=fifo.name)
    depth = (fifo.producer and fifo.producer.depth) or fifo.depth
    objects = len(fifo.initial) / fifo.type.nbytes
    if objects not in (0, depth):
        yield fault(
            f"has initial values for {plural(objects, 'object')} of {fifo.type}, and a depth of "
            f"{depth}. Its pool starts either empty or full, so make the two agree."
        )
    if fifo.producer and fifo.producer.shape:
        yield fault("has its own shape at the producer. Change the fifo's type instead.")
    if any(end.padding for end in fifo.consumers):
        yield fault("is padded at a consumer. Only a producer can pad.")
    if any(not -(2**63) <= end.pad_value < 2**63 for end in fifo.ends):
        yield fault("is padded with a value of more than 64 bits. Choose a smaller one.")
    if design.sequence is None and sum(design.is_host(end) for end in fifo.consumers) > 1:
        yield fault("goes to the host twice. Forward it through a link for the second output.")


def _check_link(design: Design, link: Link) -> Iterator[Finding]:
    inputs, outputs = design.inputs(link.name), design.outputs(link.name)
    fifos = [fifo for fifo, _ in (*inputs, *outputs)]

    def fault(text: str) -> Finding:
        nodes = [link.name, *(fifo.name for fifo in fifos)]
        return error("structure", f"The {link.kind} '{link.name}' {text}", nodes, link.source)

    types = sorted({fifo.type.dtype for fifo in fifos})
    mixing = f"mixes {' and '.join(types)}, and a DMA converts nothing. Give its fifos one type."
    is_table = link.kind == "forward" and outputs and outputs[0][0].initial
    branches = inputs if link.kind == "join" else outputs
    if not outputs or not (inputs or is_table):
        side = "input" if outputs or not inputs else "output"
        yield fault(f"has no {side}. Connect one.").of_kind("unconnected")
    elif len(inputs) > 1 and link.kind != "join":
        yield fault(f"has {len(inputs)} inputs. Only a join takes more than one.")
    elif len(outputs) > 1 and link.kind != "split":
        yield fault(f"has {len(outputs)} outputs. Only a split has more than one.")
    elif len({fifo.type.itemsize for fifo in fifos}) > 1 and len(branches) > 1:
        yield fault(mixing).of_kind("type_mismatch")
    elif link.offsets is not None and len(link.offsets) != len(branches):
        yield fault(f"has {plural(len(link.offsets), 'offset')} for {len(branches)} branches.")
    else:
        yield from (fault(text).of_kind("offsets") for text in _bad_slices(design, link))
        if len(types) > 1:
            yield replace(fault(mixing).of_kind("type_mismatch"), severity="warning")


def _bad_slices(design: Design, link: Link) -> Iterator[str]:
    owner, _, shares = link_pool(design, link)
    offsets, whole = [share.offset for share in shares], owner.type.size
    fifos = [(share.input if link.kind == "join" else share.output) for share in shares]
    sizes = [side[0].type.size for side in fifos if side]
    packed = [sum(sizes[:at]) for at in range(len(sizes))]
    remedy = (
        f"Did you mean offsets {packed}?"
        if sum(sizes) == whole
        else f"The branches add up to {sum(sizes):,} elements, and '{owner.name}' has {whole:,}."
    )
    if offsets[0] != 0 or min(share.size for share in shares) < 1:
        yield f"has offsets {offsets}, which must start at 0 and rise within the object. {remedy}"
    elif len(shares) > 1 and not any(share.output[1].padding for share in shares):
        lengths = [share.size for share in shares]
        if any(a % b and b % a for a, b in zip(lengths, sizes, strict=True)) or (
            sum(sizes) == whole and lengths != sizes
        ):
            yield (
                f"has slices of {lengths} elements, but its branches take {sizes}. "
                f"Offsets count elements. {remedy}"
            )


def _check_buffer(buffer: Buffer) -> Iterator[Finding]:
    if len(buffer.initial) not in (0, buffer.type.nbytes):
        given = plural(len(buffer.initial) / buffer.type.itemsize, "initial value")
        message = f"Buffer '{buffer.name}' is {buffer.type} but has {given}. Give one, or all."
        yield error("structure", message, [buffer.name], buffer.source)


def _check_kernel(kernel: Kernel) -> Iterator[Finding]:
    if kernel.stock and kernel.stock not in STOCK:
        message = f"There is no stock kernel '{kernel.stock}'. A newer tileviz may have it."
        yield error("unsupported", message)
    elif kernel.stock and (
        unknown := dict(kernel.options).keys() - dict(STOCK[kernel.stock].kernel.options).keys()
    ):
        yield error("structure", f"Stock kernel '{kernel.stock}' has no option '{min(unknown)}'.")


def _check_worker(design: Design, worker: Worker) -> Iterator[Finding]:
    def fault(text: str) -> Finding:
        return error("structure", f"Worker '{worker.name}' {text}", [worker.name], worker.source)

    ends = [(end.port, "reader") for _, end in design.inputs(worker.name)]
    ends += [(end.port, "writer") for _, end in design.outputs(worker.name)]
    ports = {(at, param.role): param.name for at, param in enumerate(worker.program.params)}
    found = [
        fault(f"has nothing connected to its {_SIDES[role]} '{name}'.").of_kind(
            "unconnected", port=name
        )
        for (at, role), name in ports.items()
        if role in _SIDES and (at, role) not in ends
    ]
    if len(set(ends)) < len(ends) or not ports.keys() >= set(ends):
        found.append(fault("has a fifo on a port that is taken, or that its body does not have."))
    if any(role == "channel" for _, role in ports) or any(
        isinstance(s, n.Finish | n.Launch) for s in statements(worker.program.body)
    ):
        found.append(
            fault("fills, drains, awaits or launches, which only the host sequence can do.")
        )
    yield from found or _check_program(design, worker)


def _check_pairing(design: Design) -> Iterator[Finding]:
    """Yield an error for each input that automatic types leave whole, beside one in pieces."""
    inferred = {fifo.name for fifo in design.fifos if fifo.inferred}
    sent = {} if design.sequence else chunking.wholes(design, design.fifos, inferred)
    uncut = [
        fifo
        for fifo in design.fifos
        if fifo.type == sent.get(fifo.name) and default_chunk(fifo.type) != fifo.type
    ]
    carried = all_carried(design) if uncut else {}
    for worker in design.workers if uncut else ():
        counts = {
            fifo.name: carried[fifo.name] // fifo.type_at(end).size
            for fifo, end in design.inputs(worker.name)
            if fifo.name in carried
        }
        whole = next((name for name in counts if counts[name] == 1 and name in inferred), None)
        most = max(counts, key=counts.__getitem__, default="")
        if whole and counts[most] > 1 and body_per_object(worker.program):
            message = (
                f"Worker '{worker.name}' gets '{whole}' as one object and '{most}' as "
                f"{counts[most]:,}, so it would use only the first of those. Give the inputs equal "
                f"numbers of objects, or send '{whole}' through a forward that repeats it."
            )
            finding = error("structure", message, [worker.name, whole, most], worker.source)
            yield finding.of_kind("unequal_inputs", fifo=whole)


def _check_sequence(design: Design, sequence: Sequence) -> Iterator[Finding]:
    copies = any(isinstance(step, COPYING) for step in statements(sequence.program.body))
    if copies or any(param.role in ("reader", "writer") for param in sequence.program.params):
        yield error(
            "protocol", "The host cannot acquire objects or copy boxes.", at=sequence.source
        )
        return
    if found := list(_check_program(design, sequence)):
        yield from found
        return
    bound = design.bound(sequence)
    for step in statements(sequence.program.body):
        if isinstance(step, n.Transfer) and isinstance(fifo := bound[step.channel], Fifo):
            ends = fifo.ends[:1] if step.direction == "fill" else fifo.consumers
            if not any(map(design.is_host, ends)):
                message = f"The host cannot {step.direction} '{fifo.name}': that end is not its."
                yield error("structure", message, [fifo.name], step.source)
    if not design.tensors and not design.workers:
        message = "The design is empty. Add an input, a worker and an output."
        yield warning("structure", message).of_kind("empty")


def _check_program(design: Design, owner: Worker | Sequence) -> Iterator[Finding]:
    nodes = (owner.name,) if isinstance(owner, Worker) else ()
    who = f"Worker '{owner.name}'" if isinstance(owner, Worker) else "The host sequence"
    params, is_alone = owner.program.params, owner is design.sequence and design.is_one_program
    if len({p.name for p in params}) < len(params) or len(set(owner.uses)) < len(owner.uses):
        yield error("structure", f"{who} is given one thing twice.", nodes, owner.source)
        return
    for param, argument in zip(params, design.arguments(owner), strict=True):
        in_place = is_alone and param.role == "buffer"
        if not isinstance(
            argument, (Buffer, Tensor) if in_place else _KIND_FOR_ROLE.get(param.role, Fifo)
        ):
            message = f"{who} needs a {param.role} for '{param.name}', and the design has none."
            yield error("structure", message, nodes, owner.source)
            return
    types = design.parameter_types(owner)
    for assumption, type in owner.program.broken_assumptions(types)[:1]:
        message = (
            f"{who} was traced when '{assumption.param}' had {_described(assumption)}, and depends "
            f"on that. It is now {type}. Undo the change, or build the design again with the new "
            "type, so that the function is traced again."
        )
        yield error("structure", message, nodes, owner.source)
        return
    try:
        verify(owner.program, types)
    except DesignError as refusal:
        for finding in refusal.findings:
            yield replace(finding, message=f"{who}: {finding.message}", nodes=nodes)
        return
    for statement, port in uses_after_release(owner.program.body):
        fifo = getattr(design.bound(owner)[port], "name", port)
        message = (
            f"{who} uses an object of '{fifo}' after releasing it, when the other end may be "
            "using it. Move the release below this line."
        )
        finding = error("protocol", message, [*nodes, fifo], statement.source)
        yield finding.of_kind("use_after_release", fifo=fifo)
    kernels = {kernel.name: kernel for kernel in design.kernels}
    for call in statements(owner.program.body):
        if isinstance(call, QUEUEING) and not is_alone:
            message = f"{who} uses a coprocessor's queues, which only a @tv.kernel for coproc can."
            yield error("unsupported", message, nodes, call.source)
            return
        if isinstance(call, n.Call) and (problem := _bad_call(call, kernels.get(call.kernel))):
            yield error("structure", f"{who} calls '{call.kernel}'{problem}", nodes, call.source)


def _described(assumption: n.Assumption) -> str:
    parts = []
    if assumption.shape is not None:
        sizes = "×".join(str(size or "any") for size in assumption.shape)
        rank = "1 axis" if len(assumption.shape) == 1 else f"{len(assumption.shape)} axes"
        parts.append(f"shape {sizes}" if any(assumption.shape) else rank)
    if assumption.dtype:
        parts.append(f"{assumption.dtype} elements")
    return " and ".join(parts)


def _bad_call(call: n.Call, kernel: Kernel | None) -> str | None:
    if kernel is None:
        return ", which is not a kernel of this design."
    stock = STOCK.get(kernel.stock or "")
    if stock and len(stock.arguments) != len(call.args):
        return f" with {plural(len(call.args), 'argument')}. It takes {', '.join(stock.arguments)}."
    return None


def text_errors(design: Design) -> Iterator[Finding]:
    """Yield the errors of the kernel's and the bodies' text. A run would be of older code."""
    yield from design.recipe.errors
    for worker in design.workers:
        # A Program that was put in from Python has replaced the text.
        is_in_use = worker.body.active and worker.body.program in (None, worker.program)
        for finding in worker.body.errors if is_in_use else ():
            message = f"Worker '{worker.name}': {finding.message}"
            yield replace(finding, message=message, nodes=(worker.name,))
