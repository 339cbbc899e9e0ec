"""Designs of several launches, which have the chip to themselves one after another.

Each worker and link names its launch, and the host's sequence starts each with `tv.launch`. Only
tensors pass from one launch to the next.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from tileviz.design.model import Design, Element, End, Fifo, Link, Sequence, Tensor, Worker
from tileviz.design.sequence import host_sequence
from tileviz.findings import Finding, error, listed
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import map_operands, refs, rewrite, statements, variables
from tileviz.kernels import Kernel

_GROUPS = ("workers", "links", "fifos", "buffers", "barriers")
_NAMING_FIELDS = ("channel", "tensor", "barrier")  # of a host's statements


def launch_of(design: Design) -> dict[str, set[str]]:
    """Return the launches that use each part of a design but its tensors. One each is right."""
    found = {worker.name: {worker.launch} for worker in design.workers}
    found |= {link.name: {link.launch} for link in design.links}
    for fifo in design.fifos:
        found[fifo.name] = {each for end in fifo.ends for each in found.get(end.node or "", ())}
    for worker in design.workers:
        for name in worker.uses:
            if not isinstance(design.by_name.get(name), Tensor):
                found.setdefault(name, set()).add(worker.launch)
    return found


def steps_by_launch(body: n.Block) -> list[n.Block]:
    """Cut the host's statements before each `tv.launch`."""
    starts = {0, *(at for at, step in enumerate(body) if isinstance(step, n.Launch))}
    return [body[first:stop] for first, stop in itertools.pairwise([*sorted(starts), None])]


def check_launches(design: Design) -> Iterator[Finding]:
    """Yield what keeps a design from being taken apart into its launches."""
    if found := list(_check_starts(design)) or list(_check_members(design)):
        yield from found
    elif design.launches:
        yield from _check_host(design)


def _check_starts(design: Design) -> Iterator[Finding]:
    steps = design.sequence.program.body if design.sequence else ()
    started = [step for step in statements(steps) if isinstance(step, n.Launch)]
    if started and (len(started) > len({*design.launches}) or steps[0] is not started[0]):
        message = "Begin the sequence with tv.launch, and start each launch once, outside any loop."
        yield error("structure", message, at=started[-1].source)


def _check_members(design: Design) -> Iterator[Finding]:
    names = {*design.launches} or {""}
    nodes: tuple[Worker | Link, ...] = (*design.workers, *design.links)
    strays = [node for node in nodes if node.launch not in names]
    for node in strays:
        if node.launch:
            call = f"tv.launch({node.launch!r})"
            problem = f"is in a launch that never starts. Call {call} in the host's sequence."
        else:
            problem = f"is in no launch. Give it one of {listed(design.launches)}, with launch=."
        yield error("structure", f"'{node.name}' {problem}", [node.name], node.source)
    for name, launches in launch_of(design).items() if design.launches and not strays else ():
        if name not in design.by_name or len(launches) == 1:
            continue
        problem = "joins no worker or link, so it is in no launch. Pass it through a forward."
        if launches:
            problem = f"is in the launches {listed(sorted(launches))}. Only tensors can be shared."
        yield error("structure", f"'{name}' {problem}", [name], design.by_name[name].source)


def _check_host(design: Design) -> Iterator[Finding]:
    """Yield where the host reaches into another launch, or leaves one before its results come."""
    assert design.sequence
    homes, bound = launch_of(design), design.bound(design.sequence)
    every = steps_by_launch(design.sequence.program.body)
    for name, steps in zip(design.launches, every, strict=True):
        unawaited: dict[int, n.Transfer] = {}
        own = {step.var for step in statements(steps) if isinstance(step, n.Let | n.For)}
        for step in statements(steps):
            if not own.issuperset(variables(step)):
                message = f"This uses a value from before the launch '{name}'. Compute it again."
                yield error("structure", message, at=step.source)
            for part in filter(None, map(bound.get, _parameters_in(step))):
                if not isinstance(part, Tensor) and homes.get(part.name) != {name}:
                    message = f"The host uses '{part.name}' in '{name}', which is not its launch."
                    yield error("structure", f"{message} Move this line.", [part.name], step.source)
            if isinstance(step, n.Transfer) and step.wait:
                unawaited[step.group] = step
            elif isinstance(step, n.Finish) and step.wait:
                unawaited.pop(step.group, None)
        for group, step in unawaited.items() if steps is not every[-1] else ():
            remedy = f"Call tv.finish({group or ''}) before the next tv.launch."
            message = f"'{name}' may end before this {step.direction} does. {remedy}"
            yield error("structure", message, at=step.source)


def _parameters_in(step: n.Stmt) -> list[Any]:
    """Return the names of the parameters that one of the host's statements uses."""
    fields = (getattr(step, field) for field in _NAMING_FIELDS if hasattr(step, field))
    return [*fields, *(ref.base for ref in refs(step))]


def only_launch(design: Design, name: str) -> Design:
    """Return one launch to draw, however unfinished, with any parts that are in none."""
    homes, others = launch_of(design), {*design.launches} - {name}
    for node, reached in _tensor_uses(design):
        homes.setdefault(reached, set()).update(homes[node])

    def is_shown(part: Element) -> bool:
        return not (homes.get(part.name) or {name}) <= others

    groups: dict[str, Any] = {
        group: tuple(filter(is_shown, getattr(design, group))) for group in ("tensors", *_GROUPS)
    }
    return replace(design, sequence=None, **groups)


def _tensor_uses(design: Design) -> Iterator[tuple[str, str]]:
    """Yield each worker or fifo with each tensor that it reaches."""
    tensors = {tensor.name for tensor in design.tensors}
    for worker in design.workers:
        yield from ((worker.name, name) for name in worker.uses if name in tensors)
    for fifo in design.fifos:
        yield from ((fifo.name, end.node) for end in fifo.ends if end.node in tensors)
    if design.sequence:  # a fifo's end names only the first tensor that it carries
        bound = design.bound(design.sequence)
        for step in statements(design.sequence.program.body):
            if isinstance(step, n.Transfer):
                channel, tensor = bound.get(step.channel), bound.get(step.tensor)
                if channel and tensor:
                    yield channel.name, tensor.name


def split_launches(design: Design) -> dict[str, Design]:
    """Return a design for each launch, by its name."""
    assert design.sequence
    sequence, homes = design.sequence, launch_of(design)
    bound = dict(zip(sequence.program.params, sequence.uses, strict=False))
    designs = {}
    for launch, *steps in steps_by_launch(sequence.program.body):
        if not isinstance(launch, n.Launch):
            continue
        parts: dict[str, Any] = {
            group: tuple(p for p in getattr(design, group) if launch.name in homes.get(p.name, ()))
            for group in _GROUPS
        }
        body = renumber(tuple(steps))
        named = {name for step in statements(body) for name in _parameters_in(step)}
        uses = {param: use for param, use in bound.items() if param.name in named}
        program = replace(sequence.program, params=tuple(uses), body=body)
        own = replace(sequence, program=program, uses=tuple(uses.values())) if body else None
        reached = {*uses.values(), *(use for worker in parts["workers"] for use in worker.uses)}
        reached |= {end.node for fifo in parts["fifos"] for end in fifo.ends}
        tensors = tuple(tensor for tensor in design.tensors if tensor.name in reached)
        designs[launch.name] = replace(design, tensors=tensors, sequence=own, **parts)
    return designs


def joined_launches(outline: Design, launches: Mapping[str, Design]) -> Design:
    """Return one design that runs others in order. `outline` has all their tensors."""
    if len(launches) == 1:
        (only,) = launches.values()
        return replace(only, name=outline.name, tensors=outline.tensors)
    taken, kernels = set(outline.by_name), dict[str, Kernel]()
    parts: dict[str, list[Element]] = {group: [] for group in _GROUPS}
    params: dict[str, n.Param] = {}  # of the host, by the part that each stands for
    body: list[n.Stmt] = []
    for launch, design in launches.items():
        names = {tensor.name: tensor.name for tensor in design.tensors}
        for part in design.elements:
            if part.name not in names:
                taken.add(names.setdefault(part.name, fresh_name(f"{launch}.{part.name}", taken)))
        calls = {}
        for kernel in design.kernels:
            same = (name for name, known in kernels.items() if kernel.is_same(known))
            calls[kernel.name] = name = next(same, None) or fresh_name(kernel.name, kernels)
            kernels[name] = replace(kernel, name=name)
        for group in _GROUPS:
            parts[group] += (_moved(each, launch, names, calls) for each in getattr(design, group))
        sequence = host_sequence(design)
        own = {}
        for param, use in zip(sequence.program.params, sequence.uses, strict=True):
            wish = fresh_identifier(names[use], [each.name for each in params.values()])
            own[param.name] = params.setdefault(names[use], n.Param(wish, param.role)).name
        body.append(n.Launch(launch, source=design.workers[0].source))
        body += rewrite(sequence.program.body, lambda s, own=own: [_renamed(s, own)]) if own else ()  # type: ignore[misc]
    program = n.Program("sequence", tuple(params.values()), renumber(tuple(body)))
    groups = {group: tuple(each) for group, each in parts.items()}
    sequence = Sequence(program, tuple(params), body[0].source)
    return replace(outline, sequence=sequence, kernels=tuple(kernels.values()), **groups)


def _moved(
    part: Element, launch: str, names: Mapping[str, str], calls: Mapping[str, str]
) -> Element:
    """Return a part in a launch, with the new names of its design's parts and kernels."""

    def end(old: End) -> End:
        return replace(old, node=old.node and names[old.node])

    def call(step: n.Stmt) -> list[n.Stmt]:
        return [replace(step, kernel=calls[step.kernel]) if isinstance(step, n.Call) else step]

    part = replace(part, name=names[part.name])
    if isinstance(part, Fifo):
        producer = part.producer and end(part.producer)
        return replace(part, producer=producer, consumers=tuple(map(end, part.consumers)))
    if isinstance(part, Worker):
        if any(old != new for old, new in calls.items()):
            part = replace(
                part, program=replace(part.program, body=rewrite(part.program.body, call))
            )
        part = replace(part, uses=tuple(names[use] for use in part.uses))
    return replace(part, launch=launch) if isinstance(part, Worker | Link) else part


def _renamed(node: Any, params: Mapping[str, str]) -> Any:
    """Return a host's statement with other names for its parameters."""
    fields = (field for field in (*_NAMING_FIELDS, "base") if getattr(node, field, None) in params)
    node = replace(node, **{field: params[getattr(node, field)] for field in fields})
    return map_operands(node, lambda operand: _renamed(operand, params))
