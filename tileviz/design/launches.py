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
from tileviz.findings import Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import map_operands, refs, rewrite, statements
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


def check_launches(design: Design) -> Iterator[Finding]:
    """Yield what keeps a design from being taken apart into its launches."""
    names, steps = design.launches, design.sequence.program.body if design.sequence else ()
    started = [step for step in statements(steps) if isinstance(step, n.Launch)]
    if started and (len(started) > len({*names}) or steps[0] is not started[0]):
        message = "Begin the sequence with tv.launch, and start each launch once, outside any loop."
        yield error("structure", message, at=started[-1].source)
    is_named = any(w.launch for w in design.workers) or any(link.launch for link in design.links)
    for name, launches in launch_of(design).items() if names or is_named else ():
        if name not in design.by_name:
            continue
        if len(launches) > 1:
            problem = f"is in launches {sorted(launches)}. Pass data between them in a tensor."
        elif not launches <= {*names}:
            problem = f"is in the launch {min(launches)!r}, which the host's sequence never starts."
        else:
            continue
        yield error("structure", f"'{name}' {problem}", [name], design.by_name[name].source)


def split_launches(design: Design) -> dict[str, Design]:
    """Return a design for each launch, by its name."""
    assert design.sequence
    sequence, homes = design.sequence, launch_of(design)
    bound = dict(zip(sequence.program.params, sequence.uses, strict=True))
    starts = [at for at, step in enumerate(sequence.program.body) if isinstance(step, n.Launch)]
    designs = {}
    for name, (first, stop) in zip(
        design.launches, itertools.pairwise([*starts, None]), strict=True
    ):
        parts: dict[str, Any] = {
            group: tuple(each for each in getattr(design, group) if homes.get(each.name) == {name})
            for group in _GROUPS
        }
        body = renumber(sequence.program.body[first:stop][1:])
        named = {getattr(s, field, None) for s in statements(body) for field in _NAMING_FIELDS}
        named |= {ref.base for step in statements(body) for ref in refs(step)}
        uses = {param: use for param, use in bound.items() if param.name in named}
        program = replace(sequence.program, params=tuple(uses), body=body)
        own = replace(sequence, program=program, uses=tuple(uses.values())) if body else None
        reached = {*uses.values(), *(use for worker in parts["workers"] for use in worker.uses)}
        reached |= {end.node for fifo in parts["fifos"] for end in fifo.ends}
        tensors = tuple(tensor for tensor in design.tensors if tensor.name in reached)
        designs[name] = replace(design, tensors=tensors, sequence=own, **parts)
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
