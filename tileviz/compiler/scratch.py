"""Rewrites that give a kernel more scratch memory, so that its parts and steps are independent."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import replace

from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.nests import Typed, spelled_out, substituted, with_refs
from tileviz.design import Tensor
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.footprint import Access, accesses_in
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.ops import WEAK
from tileviz.ir.walk import rewrite, statements, variables
from tileviz.layout import ArrayType, as_dtype


def privatised(typed: Typed, first: int) -> tuple[Typed, set[str]]:
    """Give each step its own copy of the scratch buffers that are private to it, and name those.

    The parameter at `first` is the first that is scratch.

    for i in tv.grid(8):
        t[:] = a[i]      →      t[i, :] = a[i]
    """
    accesses, types = accesses_in(typed.body), dict(_types(typed))
    indices: dict[str | int, tuple[n.Expr, ...]] = {}
    for name in list(types)[first:]:
        own = [access for access in accesses if access.tensor == name]
        if loops := list(_owners(own)):
            indices[name] = tuple(n.Var(loop.var) for loop in loops)
            sizes = (len(steps(loop) or ()) for loop in loops)
            types[name] = ArrayType((*sizes, *types[name].shape), types[name].dtype)
    body = with_refs(typed.body, lambda r: replace(r, index=(*indices.get(r.base, ()), *r.index)))
    return _typed(typed, types, body), set(map(str, indices))


def _owners(accesses: list[Access]) -> Iterator[n.For]:
    """Yield the loops of a grid that holds every use of a buffer, if all its steps write alike."""
    moving = {var for access in accesses if access.writes for var in variables(access.ref)}
    for loops in zip(*(access.loops for access in accesses), strict=False):
        loop = loops[0]
        if any(other is not loop for other in loops):
            return
        if loop.parallel and steps(loop) and loop.var not in moving:
            yield loop


def with_scratch_tensors(kernel: TracedKernel) -> TracedKernel:
    """Return a kernel whose scratch memory is tensors, with a copy for each step that owns one."""
    if not kernel.scratch:
        return kernel
    typed, _ = privatised(kernel.typed.with_body(spelled_out(kernel.typed)), len(kernel.tensors))
    tensors = dict(kernel.tensors)
    for param, type in list(_types(typed))[len(tensors) :]:
        tensors[fresh_name(param, tensors)] = type
    return kernel._replace(program=typed.program, tensors=tensors, scratch=())


def all_tensors(kernel: TracedKernel, part: TracedKernel) -> Iterator[Tensor]:
    """Yield the tensors of a part of a kernel. Those that the kernel lacks are scratch."""
    for tensor in part.declared():
        yield tensor if tensor.name in kernel.tensors else replace(tensor, role="scratch")


def spilled(
    typed: Typed, is_boundary: Callable[[n.Stmt], bool], within: Iterable[n.Block]
) -> Typed:
    """Keep in a buffer each variable of some blocks that is used in or past a boundary."""
    types, homes = dict(_types(typed)), dict[int, n.Ref]()
    for block in within:
        defined: dict[int, n.Let] = {}
        for _, run in itertools.groupby(block, is_boundary):
            part = tuple(run)
            used = {var for statement in statements(part) for var in variables(statement)}
            for var in sorted(used.intersection(defined).difference(homes)):
                shape, dtype = typed.facts.type_of(defined[var].value)
                name = fresh_identifier("kept", types)
                types[name] = ArrayType(shape or (1,), as_dtype(WEAK.get(dtype, dtype)))
                homes[var] = n.Ref(name, () if shape else (n.Const(0),))
            defined |= {let.var: let for let in part if isinstance(let, n.Let)}

    def stored(s: n.Stmt) -> list[n.Stmt]:
        if isinstance(s, n.Let) and s.var in homes:
            return [n.Store(homes[s.var], s.value, source=s.source)]
        return [s]

    return _typed(typed, types, substituted(rewrite(typed.body, stored), homes))


def promoted(kernel: TracedKernel, typed: Typed, shared: Collection[str]) -> Typed:
    """Keep in float32 the sums of 16-bit floats that go on from one part of a kernel to another.

    A tensor that holds such a sum is copied to scratch memory at the start, and back at the end.
    """
    wide, types = typed.widened(), dict(_types(typed))
    sums = {name: type for name, type in _types(wide) if name in shared and type != types[name]}
    if not sums:
        return typed
    roles = {p.name: t.role for p, t in zip(typed.program.params, kernel.declared(), strict=False)}
    homes: dict[str | int, str] = {}
    before, after = list[n.Stmt](), list[n.Stmt]()
    for name, type in sums.items():
        homes[name] = home = fresh_identifier(f"{name}_sum", types) if name in roles else name
        types[home] = type
        if roles.get(name) == "input":
            before.append(n.Store(n.Ref(home), n.Ref(name), source=kernel.source))
        if name in roles:
            after.append(n.Store(n.Ref(name), n.Ref(home), source=kernel.source))
    body = with_refs(wide.body, lambda ref: replace(ref, base=homes.get(ref.base, ref.base)))
    return _typed(typed, types, (*before, *body, *after))


def _types(typed: Typed) -> Iterable[tuple[str, ArrayType]]:
    return zip((param.name for param in typed.program.params), typed.types, strict=True)


def _typed(old: Typed, types: dict[str, ArrayType], body: n.Block) -> Typed:
    """Return a Program with other types and another body. Its new parameters are buffers."""
    added = (n.Param(name, "buffer") for name in list(types)[len(old.types) :])
    program = n.Program(old.program.name, (*old.program.params, *added), ())
    return Typed(program, tuple(types.values())).with_body(body)
