"""Cuts a block program into a reader, a compute worker and a writer.

Each block's buffer becomes a fifo. The compute worker holds an object until its last use.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from tileviz.compiler.graph.programs import BlockProgram
from tileviz.compiler.nests import Typed, copy_direction, peel
from tileviz.ir import nodes as n
from tileviz.ir.affine import expression, linear
from tileviz.ir.constants import folded
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.walk import blocks as inner_blocks
from tileviz.ir.walk import map_blocks, map_operands, refs, rewrite, statements, substitute


def without_last_copy(blocks: BlockProgram) -> BlockProgram:
    """Return a block program that makes its result in the block that is written, where it can.

    Otherwise it computes or sums the result elsewhere, and then copies it there.
    """
    program, types = blocks.typed
    (written,) = (name for name, moved in blocks.blocks.items() if not moved.is_read)
    loop = next(s for s in statements(program.body) if isinstance(s, n.For) and _writes(s, written))
    *before, store, copy = loop.body
    params, body = dict(zip(program.params, types, strict=True)), loop.body
    match store, before[-1:]:
        case n.Store(value=n.Ref(str(total), ())), _ if _is_started(before, total):
            if params[n.Param(total, "buffer")] == params[n.Param(written, "buffer")]:
                del params[n.Param(total, "buffer")]
                body = (*rewrite(tuple(before), lambda s: [_rebased(s, {total: written})]), copy)
        case n.Store(value=n.Var(var) | n.Cast(n.Var(var))), [n.Let() as let] if let.var == var:
            body = (*before[:-1], substitute(store, {var: let.value}), copy)
    whole = rewrite(program.body, lambda s: [replace(s, body=body) if s == loop else s])
    program = replace(program, params=tuple(params), body=renumber(whole))
    return blocks._replace(typed=Typed(program, tuple(params.values())))


def _writes(loop: n.For, buffer: str) -> bool:
    return isinstance(last := loop.body[-1], n.Copy) and _buffer(last) == buffer


def _is_started(block: Iterable[n.Stmt], total: str) -> bool:
    return any(isinstance(s, n.Store) and s.target.base == total for s in block)


def _rebased(node: Any, bases: Mapping[Any, str | int]) -> Any:
    """Return a node that refers to other buffers or objects."""
    if isinstance(node, n.Ref) and node.base in bases:
        node = replace(node, base=bases[node.base])
    return map_operands(node, lambda operand: _rebased(operand, bases))


def computing(blocks: BlockProgram) -> n.Program:
    """Return the Program that computes, with a port in place of each block's buffer."""

    def without_copies(block: n.Block) -> n.Block:
        before: list[list[n.Stmt]] = [[] for _ in block]
        after: list[list[n.Stmt]] = [[] for _ in block]
        for copy in (each for each in block if isinstance(each, n.Copy)):
            uses = [at for at, each in enumerate(block) if each is not copy and _uses(each, copy)]
            before[uses[0]].append(_acquire(blocks, copy))
            after[uses[-1]].append(n.Release(str(copy.local.base), source=copy.source))
        kept = (
            [replace(s, body=without_copies(s.body))] if isinstance(s, n.For) else [s]
            for s in block
        )
        parts = itertools.chain(*itertools.chain(*zip(before, kept, after, strict=True)))
        return tuple(each for each in parts if not isinstance(each, n.Copy))

    program = blocks.typed.program
    ports = (
        n.Param(name, "reader" if m.is_read else "writer") for name, m in blocks.blocks.items()
    )
    sums = (p for p in program.params if p.role == "buffer" and p.name not in blocks.blocks)
    return _on_objects(blocks, program.name, (*ports, *sums), without_copies(program.body))


def copying(blocks: BlockProgram, name: str, buffers: Collection[str]) -> n.Program:
    """Return the Program that fills or empties some blocks' fifos. Adjacent copies overlap."""

    def only_copies(block: n.Block) -> Iterator[n.Stmt]:
        kept = (
            s
            for s in block
            if isinstance(s, n.For) or (copy_direction(s) and _buffer(s) in buffers)
        )
        for is_loop, run in itertools.groupby(kept, lambda s: isinstance(s, n.For)):
            if is_loop:
                loops = (map_blocks(s, lambda inner: tuple(only_copies(inner))) for s in run)
                yield from (loop for loop in loops if any(inner_blocks(loop)))
                continue
            copies = [each for each in run if isinstance(each, n.Copy)]
            yield from (_acquire(blocks, copy) for copy in copies)
            yield from copies
            yield from (n.Release(_buffer(copy), source=copy.source) for copy in copies)

    body = tuple(only_copies(blocks.typed.body))
    tensors = dict.fromkeys(s.tensor for s in statements(body) if isinstance(s, n.Copy))
    ports = (
        n.Param(each, "writer" if blocks.blocks[each].is_read else "reader") for each in buffers
    )
    return _on_objects(blocks, name, (*(n.Param(t, "tensor") for t in tensors), *ports), body)


def on_core(program: n.Program, core: int) -> n.Program:
    """Return one core's step of a Program that is a grid over the cores."""
    (grid,), body = peel(program.body, 1)

    def on_this_core(statement: n.Stmt) -> list[n.Stmt]:
        statement = folded(substitute(statement, {grid.var: n.Const(core)}))
        if isinstance(statement, n.Copy):
            return [replace(statement, start=tuple(expression(linear(s)) for s in statement.start))]
        return [statement]

    return replace(program, body=renumber(rewrite(body, on_this_core)))


def _buffer(copy: Any) -> str:
    return str(copy.local.base)


def _uses(statement: n.Stmt, copy: n.Copy) -> bool:
    return any(ref.base == copy.local.base for s in statements((statement,)) for ref in refs(s))


def _object(blocks: BlockProgram, buffer: str) -> int:
    """Return the variable of a buffer's object. It is negative, so no other has it."""
    return -1 - list(blocks.blocks).index(buffer)


def _acquire(blocks: BlockProgram, copy: n.Copy) -> n.Acquire:
    return n.Acquire(_buffer(copy), (_object(blocks, _buffer(copy)),), source=copy.source)


def _on_objects(
    blocks: BlockProgram, name: str, params: tuple[n.Param, ...], body: n.Block
) -> n.Program:
    objects = {buffer: _object(blocks, buffer) for buffer in blocks.blocks}
    body = rewrite(body, lambda statement: [_rebased(statement, objects)])
    return n.Program(name, params, renumber(without_unused(body)))
