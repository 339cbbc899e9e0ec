"""Block programs for chips that run one Program over whole tensors, and have no launches.

Such a Program has no copies, so each becomes a store, with a case for each edge of its tensor:

tv.copy(a[i * 32 : i * 32 + 32], block)   →   with tv.when(i * 32 <= 68):
                                                  block[:] = a[i * 32 : i * 32 + 32]
                                              with tv.otherwise():
                                                  block[4:] = 0
                                                  block[:4] = a[96:100]
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from tileviz.compiler import TracedKernel
from tileviz.compiler.nests import Typed, all_of, apply, with_refs
from tileviz.compiler.scratch import spilled
from tileviz.design import Buffer, Design, Sequence, Tensor
from tileviz.findings import Source
from tileviz.ir import nodes as n
from tileviz.ir.constants import const_of
from tileviz.ir.dependence import mesh_of
from tileviz.ir.facts import Facts
from tileviz.ir.footprint import spans
from tileviz.ir.interpreter import value_of
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import blocks, refs, rewrite, statements, variables
from tileviz.layout import ArrayType

Name = TypeVar("Name")


def copies_as_stores(typed: Typed) -> Typed:
    """Return a Program that works on tensors in place. Only indexed axes may depend on data."""
    facts = typed.facts
    body = rewrite(typed.body, lambda s: _stores(s, facts) if isinstance(s, n.Copy) else [s])
    params = tuple(n.Param(param.name, "buffer") for param in typed.program.params)
    return Typed(replace(typed.program, params=params, body=body), typed.types)


def _stores(copy: n.Copy, facts: Facts) -> n.Block:
    type, is_read = facts.type_of(copy.local), copy.direction == "read"
    known = (axis for axis in range(len(type.shape)) if axis not in copy.indexed)
    starts = {axis: _values(copy.start[axis], facts) for axis in known}

    def zeros(here: tuple[n.Slice, ...], first: int, stop: int) -> n.Block:
        if not is_read or first >= stop:
            return ()
        part = n.Ref(copy.local.base, (*here, n.Slice(n.Const(first), stop - first)))
        return (n.Store(part, const_of(0, type.dtype), source=copy.source),)

    def moved(here: tuple[n.Slice, ...], there: tuple[n.Slice, ...]) -> n.Block:
        """Return the stores for the other axes, given what moves on the first few."""
        if (axis := len(here)) == len(type.shape):
            local = n.Ref(copy.local.base, here if set(here) - {n.Slice()} else ())
            box = n.Ref(copy.tensor, there)
            return (n.Store(*((local, box) if is_read else (box, local)), source=copy.source),)
        start, side, (first, stop) = copy.start[axis], type.shape[axis], copy.within[axis]
        if axis in copy.indexed:
            return moved((*here, spans(copy.local, facts)[axis]), (*there, n.Slice(start, side)))
        values, edges = starts[axis], dict[int, n.Block]()  # each by the least start that it is for
        for value in values:
            low, high = max(first - value, 0), min(stop - value, side)
            if 0 < high - low < side:
                inner, outer = (n.Slice(n.Const(at), high - low) for at in (low, value + low))
                padding = zeros(here, 0, low) + zeros(here, high, side)
                edges[value] = padding + moved((*here, inner), (*there, outer))
            elif high <= low and (outside := zeros(here, 0, side)) not in [*edges.values()][-1:]:
                edges[value] = outside
        if not any(first <= value <= stop - side for value in values):
            return _cases(start, [*edges.items()], copy.source)
        tests: list[n.Expr] = []
        tests += [apply("greater_equal", start, first)] if values[0] < first else []
        tests += [apply("less_equal", start, stop - side)] if values[-1] > stop - side else []
        inside = moved((*here, n.Slice()), (*there, n.Slice(start, side)))
        if not edges:
            return inside
        others = _cases(start, [*edges.items()], copy.source)
        return (n.If(all_of(tests), inside, others, source=copy.source),)

    return moved((), ())


def _cases(index: n.Expr, cases: list[tuple[int, n.Block]], source: Source) -> n.Block:
    """Return a binary search among blocks, each of which is for the indices from some least."""
    if not (half := len(cases) // 2):
        return cases[0][1]
    lower, upper = (_cases(index, part, source) for part in (cases[:half], cases[half:]))
    return (n.If(apply("less", index, cases[half][0]), lower, upper, source=source),)


def _values(index: n.Expr, facts: Facts) -> list[int]:
    """Return the values that an index takes in the loops around it, in order."""
    ends = {var: facts.ranges[var] for var in variables(index)}
    mesh = mesh_of({var: range(int(low), int(high) + 1) for var, (low, high) in ends.items()})
    return list(np.unique(value_of(index, facts.scope, mesh)).tolist())


def with_spills(typed: Typed, is_boundary: Callable[[n.Stmt], bool]) -> Typed:
    """Return a Program that keeps in a buffer each variable that is used past a boundary."""
    return spilled(typed, is_boundary, [b for s in statements(typed.body) for b in blocks(s)])


def replicated(typed: Typed, buffers: Collection[str], index: n.Expr, count: int) -> Typed:
    """Return a Program with `count` copies of some buffers, of which it uses that at `index`."""
    body = with_refs(
        typed.body,
        lambda ref: replace(ref, index=(index, *ref.index)) if ref.base in buffers else ref,
    )
    types = tuple(
        ArrayType((count, *type.shape), type.dtype) if param.name in buffers else type
        for param, type in zip(typed.program.params, typed.types, strict=True)
    )
    return Typed(replace(typed.program, body=body), types)


def program_design(
    outline: Design,
    name: str,
    typed: Typed,
    tensors: Mapping[str, str],
    shared: Collection[str] = (),
) -> Design:
    """Return the design that runs one operation's Program, given one that has only its tensors.

    `tensors` names the tensor of each parameter that is one. Of the other parameters, those that
    are `shared` become scratch tensors, and the rest buffers.
    """
    source, uses = typed.body[0].source, []
    scratch, buffers = list[Tensor](), list[Buffer]()
    for param, type in zip(typed.program.params, typed.types, strict=True):
        uses.append(tensors.get(param.name, f"{name}.{param.name}"))
        if param.name in shared:
            scratch.append(Tensor(uses[-1], type, "scratch", source=source))
        elif param.name not in tensors:
            buffers.append(Buffer(uses[-1], type, source=source))
    sequence = Sequence(typed.program, tuple(uses), source)
    parts = {"tensors": (*outline.tensors, *scratch), "buffers": tuple(buffers)}
    return joined_programs(outline, [replace(outline, sequence=sequence, **parts)])


def joined_programs(outline: Design, designs: Collection[Design]) -> Design:
    """Return a design that runs the Programs of others in order.

    Its Program takes the tensors of `outline`, any other tensors, and then the buffers.
    """
    taken = set(outline.by_name)
    # One that runs several times has new buffers each time, so that they are dead in between.
    designs = [_with_own_names(design, outline, taken) for design in designs]
    own = (each for design in designs for each in design.tensors)
    tensors = (*outline.tensors, *(each for each in own if each.name not in outline.by_name))
    buffers = tuple(each for design in designs for each in design.buffers)
    params: dict[str, str] = {}  # by the part that each stands for
    identifiers: set[str] = set()
    for name in (*(each.name for each in tensors), *(each.name for each in buffers)):
        wish = name if name in outline.by_name else name.rpartition(".")[2]
        params[name] = fresh_identifier(wish, identifiers)
        identifiers.add(params[name])

    def renamed(sequence: Sequence) -> n.Block:
        pairs = zip(sequence.program.params, sequence.uses, strict=True)
        names: dict[str | int, str] = {param.name: params[use] for param, use in pairs}
        return with_refs(sequence.program.body, lambda ref: replace(ref, base=names[ref.base]))

    body = tuple(step for design in designs if design.sequence for step in renamed(design.sequence))
    declared = tuple(n.Param(name, "buffer") for name in params.values())
    program = n.Program(fresh_identifier(outline.name, ()), declared, renumber(body))
    sequence = Sequence(program, tuple(params), body[0].source)
    return replace(outline, tensors=tensors, buffers=buffers, sequence=sequence)


def _with_own_names(design: Design, outline: Design, taken: set[str]) -> Design:
    """Return a design whose parts that are not in `outline` have names that were not yet taken."""
    assert design.sequence
    names = {name: name for name in design.by_name}
    for name in (each for each in design.by_name if each not in outline.by_name):
        names[name] = fresh_name(name, taken)
        taken.add(names[name])
    return replace(
        design,
        tensors=tuple(replace(each, name=names[each.name]) for each in design.tensors),
        buffers=tuple(replace(each, name=names[each.name]) for each in design.buffers),
        sequence=replace(design.sequence, uses=tuple(names[use] for use in design.sequence.uses)),
    )


def as_kernel(design: Design) -> TracedKernel:
    """Return the Program of a joined design as a kernel, whose scratch memory is its buffers."""
    assert design.sequence
    tensors = {tensor.name: tensor.type for tensor in design.tensors}
    scratch = tuple(buffer.type for buffer in design.buffers)
    return TracedKernel(design.sequence.program, tensors, {}, design.sequence.source, scratch)


def with_program(design: Design, program: n.Program) -> Design:
    assert design.sequence
    return replace(design, sequence=replace(design.sequence, program=program))


def live_ranges(phases: Iterable[Iterable[Name]]) -> dict[Name, slice]:
    """Return the phases from the first use of each name to its last, given what each one uses."""
    found: dict[Name, slice] = {}
    for at, names in enumerate(phases):
        for name in names:
            found[name] = slice(found[name].start if name in found else at, at + 1)
    return found


def parameters_in(block: n.Block) -> Iterator[str]:
    """Yield the parameter of each load and store in a block."""
    return (str(ref.base) for statement in statements(block) for ref in refs(statement))
