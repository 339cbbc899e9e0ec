"""Turns a block program into the one Program that all the cores run."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.graph.workers import computing
from tileviz.compiler.nests import Typed, apply, counting, peel, substituted, wrap
from tileviz.ir import nodes as n
from tileviz.ir.affine import Linear, expression, linear
from tileviz.ir.arrays import sliced
from tileviz.ir.constants import const_of
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.walk import map_operands, refs, rewrite, statements, subtree, variables
from tileviz.kernels import STOCK, Kernel
from tileviz.layout import ArrayType, Shape, as_dtype
from tileviz.targets.npu.blocks.dataflow import Dataflow, Port, tile_origins
from tileviz.targets.npu.blocks.products import Product, is_product, with_split_factors
from tileviz.targets.npu.chip import WORD

# It copies words, whatever their type, so tensors of different types can share a port.
_COPY = STOCK["aie.pass_through"].kernel.using(bits=8 * WORD)
_FIRST_VARIABLE = 2**20  # above those of any block program


class CoreProgram(NamedTuple):
    """A worker's Program. Its parameters are the ports in order, and then its buffers."""

    typed: Typed
    kernels: tuple[Kernel, ...]
    core_number: str | None  # the buffer that holds the core's number, if it needs that


def core_program(flow: Dataflow, computed: Collection[str] = ()) -> CoreProgram:
    """Return the Program of a dataflow. `computed` are the tensors that earlier launches wrote."""
    return _Writer(flow, computed).program()


def object_type(port: Port) -> ArrayType:
    """Return the type of a core's objects. A blocked matrix has two dimensions for each side."""
    if not port.block:
        return port.type
    (height, width), columns = port.block, port.type.shape[-1]
    shape = port.type.size // columns // height, columns // width, height, width
    return ArrayType(shape, port.type.dtype)


class _Writer:
    def __init__(self, flow: Dataflow, computed: Collection[str]) -> None:
        self.flow, self.computed, self.source = flow, computed, flow.blocking.op.source
        self.blocks = block_program(flow.blocking)
        program, types = self.blocks.typed
        self.types = {p.name: type for p, type in zip(program.params, types, strict=True)}
        self.accesses = dict(zip(self.blocks.blocks, flow.accesses, strict=True))
        self.ports: dict[str, Port] = {}
        self.port_of: dict[str, str] = {}  # by the buffer of each block
        for port in flow.ports:
            names = [name for name, access in self.accesses.items() if access in port.accesses]
            name = names[0] if len(names) == 1 else self.declare("blocks", port.type)
            self.ports[name] = port
            self.port_of |= dict.fromkeys(names, name)
        self.kernels: dict[str, Kernel] = {}
        self._variables = itertools.count(_FIRST_VARIABLE)

    def program(self) -> CoreProgram:
        body = self.blocks.typed.body
        if self.flow.product:
            body = _KernelRewriter(self, self.flow.product).rewritten(body)
        body = self._with_objects(_rewritten(body, self._within_enlarged))
        in_place = {k: v for k, v in self.blocks.blocks.items() if self.accesses[k].in_place}
        typed = self.blocks.typed._replace(program=replace(self.blocks.typed.program, body=body))
        program = computing(self.blocks._replace(typed=typed, blocks=in_place))
        (cores,), body = peel(rewrite(program.body, self._on_port), 1)
        index = None
        if any(cores.var in variables(each) for each in statements(body)):
            index = self.declare("core", ArrayType((1,), "int32"))
            body = substituted(body, {cores.var: n.Cast(n.Ref(index, (n.Const(0),)), "int")})
        used = {ref.base for each in statements(body) for ref in refs(each)}
        params = {
            n.Param(name, "reader" if port.is_read else "writer"): object_type(port)
            for name, port in self.ports.items()
        }
        params |= {n.Param(name, "buffer"): t for name, t in self.types.items() if name in used}
        body = renumber((n.Forever(body, source=self.source),))
        typed = Typed(n.Program(program.name, tuple(params), body), tuple(params.values()))
        typed = with_split_factors(typed) if self.flow.blocking.vectorize else typed
        return CoreProgram(typed, tuple(self.kernels.values()), index)

    def declare(self, wish: str, type: ArrayType) -> str:
        self.types[name := fresh_identifier(wish, self.types)] = type
        return name

    def call(self, kernel: Kernel, *args: n.Expr) -> n.Call:
        self.kernels[kernel.name] = kernel
        return n.Call(kernel.name, args)

    def _on_port(self, statement: n.Stmt) -> list[n.Stmt]:
        if isinstance(statement, n.Acquire | n.Release):
            return [replace(statement, port=self.port_of[statement.port])]
        return [statement]

    # Blocks that are larger than the block program expects

    def _within_enlarged(self, node: Any) -> Any:
        """Return a reference to a block as one to the same elements of its enlarged block."""
        if not isinstance(node, n.Ref) or not (access := self.accesses.get(str(node.base))):
            return node
        shape, leads = access.movement.type.shape, access.leads
        enlarged = access.shape if access.in_place else access.copy_type.shape
        if shape == enlarged:
            return node
        index: list[n.Expr | n.Slice] = []
        for entry, size, whole, lead in zip(
            node.full_index(len(shape)), shape, enlarged, leads, strict=True
        ):
            if size != whole and isinstance(entry, n.Slice):
                entry = replace(entry, start=_plus(entry.start, lead), size=entry.size or size)
            index.append(entry if isinstance(entry, n.Slice) else _plus(entry, lead))
        return replace(node, index=tuple(index))

    def _with_objects(self, block: n.Block) -> n.Block:
        """Return a block that takes a copy of what it cannot hold, and clears any padding."""
        done: list[n.Stmt] = []
        for each in block:
            if isinstance(each, n.For):
                done.append(replace(each, body=self._with_objects(each.body)))
            elif not isinstance(each, n.Copy):
                done.append(each)
            else:
                name = str(each.local.base)
                done += [each] if self.accesses[name].in_place else self._received(name, each)
                done += self._cleared(name, each) if each.direction == "read" else ()
        return tuple(done)

    def _received(self, name: str, copy: n.Copy) -> n.Block:
        """Return statements that copy a block's objects to a buffer of its own."""
        access, port, source = self.accesses[name], self.ports[self.port_of[name]], copy.source
        self.types[name] = type = access.copy_type
        loops, index = [], list[n.Expr | n.Slice]()
        for size, part in zip(access.shape, access.chunk, strict=True):
            if size > part:
                loops.append(counting(next(self._variables), size // part, source, "part"))
            start = Linear(0, {n.Var(loops[-1].var): part} if size > part else {})
            index.append(n.Slice(expression(start), part) if size > part else n.Slice())
        target, var = n.Ref(name, tuple(index) if loops else ()), next(self._variables)
        piece = ArrayType(access.chunk if loops else type.shape, type.dtype)
        steps = self._copied(var, target, piece, port, port.copied_bytes(access))
        steps = (n.Acquire(name, (var,)), *steps, n.Release(name))
        return wrap(loops, tuple(replace(each, source=source) for each in steps))

    def _copied(self, var: int, target: n.Ref, type: ArrayType, port: Port, nbytes: int) -> n.Block:
        """Return statements that fill `target`, of `type`, from the first bytes of an object."""
        whole, source, words = object_type(port), n.Ref(var), n.Const(nbytes // WORD)
        if not port.block:
            if type.dtype != whole.dtype:
                return (self.call(_COPY, source, target, words),)
            return (n.Store(target, _first_elements(source, whole.shape, type.shape)),)
        _, across, height, width = whole.shape
        count, width = nbytes // type.itemsize, width * whole.itemsize // type.itemsize
        shape, steps = (count // (across * height * width), across, height, width), list[n.Stmt]()
        blocked = n.Ref(var, (n.Slice(size=shape[0]),))
        if type.dtype != whole.dtype:
            blocked = n.Ref(self.declare(f"{target.base}s", ArrayType(shape, type.dtype)))
            steps.append(self.call(_COPY, source, blocked, words))
        rows = _first_elements(_in_rows(blocked, (count,)), (count,), type.shape)
        return (*steps, n.Store(target, rows))

    def _cleared(self, name: str, copy: n.Copy) -> Iterator[n.Stmt]:
        """Yield statements that zero what a block has of padding that an earlier launch wrote."""
        access, blocking = self.accesses[name], self.flow.blocking
        part, op = access.movement.box.part, blocking.op
        if part.tensor not in self.computed:
            return
        # Past the end of the result's own axes, the values go nowhere but to its padding.
        is_gather = any(term.op == "take" for term in op.terms)
        mixing = {term.bound_axis for term in op.reductions} | set(op.axes if is_gather else ())
        zero = const_of(0, access.movement.type.dtype)
        for at, (index, size) in enumerate(zip(part.ranges, part.shape, strict=True)):
            is_outside = any(index.overhang(size - access.movement.box.margins[at]))
            if not (is_outside or any(axis in mixing for axis, _ in index.steps)):
                continue
            length, start = access.movement.type.shape[at], copy.start[at]
            for test, outside in _overhangs(*tile_origins(index, blocking), length, size, start):
                parts = self._parts(name, at, outside)
                stores = tuple(n.Store(each, zero, source=copy.source) for each in parts)
                yield from (n.If(test, stores, source=copy.source),) if test else stores

    def _parts(self, name: str, at: int, span: range) -> Iterator[n.Ref]:
        """Yield references that cover some indices of one dimension of a block."""
        access, port = self.accesses[name], self.ports[self.port_of[name]]
        if not (port.block and access.in_place):
            part = n.Slice(n.Const(span.start + access.leads[at]), len(span))
            yield n.Ref(name, (*[n.Slice()] * at, part))
            return
        if access.shape[at] == 1:
            yield n.Ref(name)
            return
        side = int(at == len(access.shape) - 1)
        unit = port.block[side]
        inner = range(-(-span.start // unit) * unit, span.stop // unit * unit)
        pieces = [span.start, inner.start, inner.stop, span.stop]
        for first, stop in itertools.pairwise(
            sorted({p for p in pieces if p in (*span, span.stop)})
        ):
            index = [n.Slice()] * 4
            index[side] = n.Slice(n.Const(first // unit), -(-(stop - first) // unit))
            index[side + 2] = n.Slice(n.Const(first % unit), min(stop - first, unit))
            yield n.Ref(name, tuple(index))


class _KernelRewriter:
    """Gives a product to the library's kernel, whose sums are in the matrix unit's blocks."""

    def __init__(self, writer: _Writer, product: Product) -> None:
        self.writer, self.product = writer, product
        names = {id(movement): name for name, movement in writer.blocks.blocks.items()}
        self.factors = [n.Ref(names[id(side)]) for side in (product.left, product.right)]
        (m, _, columns), (r, _, t) = product.sizes, product.mac_dims
        self.type = ArrayType((m // r, columns // t, r, t), as_dtype(product.term.dtype))
        steps = statements(writer.blocks.typed.body)
        self.step = step = next(s for s in steps if any(map(self._is_product, subtree(s))))
        # A loop over k adds the product to a total. Without one, it is part of an expression.
        is_looped = isinstance(step, n.Store) and step.target in refs(step.value)
        self.total = step.target if isinstance(step, n.Store) and is_looped else None
        name = str(self.total.base) if self.total else writer.declare("total", self.type)
        writer.types[name] = self.type
        self.sums = n.Ref([*writer.ports][-1] if writer.flow.sums_in_output else name)
        self.result = self.sums if product.leaves_blocked else _in_rows(self.sums, (m, columns))
        self._later: set[n.Node | None] = {self.total}  # the values that depend on the product
        self._before: list[n.Stmt] = []  # what the present statement needs done first

    def rewritten(self, body: n.Block) -> n.Block:
        return without_unused(rewrite(body, self._statement))

    def _statement(self, statement: n.Stmt) -> list[n.Stmt]:
        source, target = statement.source, getattr(statement, "target", None)
        zero = n.Store(self.sums, const_of(0, self.type.dtype), source=source)
        call = replace(
            self.writer.call(self.product.kernel, *self.factors, self.sums), source=source
        )
        if self.total and target == self.total:
            return [call if statement is self.step else zero]
        self._before = [zero, call] if statement is self.step else []
        if isinstance(statement, n.Let) and self._depends(statement):
            self._later.add(n.Var(statement.var))
        rest = [] if target == self.sums else [self._expression(statement)]
        return [*self._before, *rest]

    def _expression(self, node: Any) -> Any:
        if node == self.total or self._is_product(node):
            return self.result
        if self.product.leaves_blocked and self._depends(node):
            if isinstance(node, n.Rearrange):
                return self._expression(node.value)  # it only adds dimensions of 1
            if isinstance(node, n.Apply):
                return map_operands(node, self._operand)
        return map_operands(node, self._expression)

    def _operand(self, operand: n.Expr) -> Any:
        """Return an operand that lines up with the sums. A row or a column is repeated for that."""
        if self._depends(operand):
            return self._expression(operand)
        if (type := self.writer.blocks.typed.facts.type_of(operand)).size == 1:
            return operand
        (down, across, height, width), is_row = self.type.shape, type.shape[-1] > 1
        parts = (across, 1, width) if is_row else (down, 1, height, 1)
        repeated = ArrayType((*parts[:-2], height, width), as_dtype(type.dtype))
        buffer = n.Ref(self.writer.declare("repeated", repeated))
        value = n.Rearrange("reshape", operand, parts)
        self._before.append(n.Store(buffer, value, source=self.writer.source))
        return buffer

    def _is_product(self, node: n.Node) -> bool:
        return is_product(node) and self.factors[0] in refs(node)

    def _depends(self, node: n.Node) -> bool:
        return any(
            each in self._later or self._is_product(each)
            for each in subtree(node)
            if not isinstance(each, n.Statement)
        )


def _overhangs(
    first: int, moves: list[tuple[int, int]], length: int, size: int, start: n.Expr
) -> Iterator[tuple[n.Expr | None, range]]:
    """Yield the indices at which blocks leave a dimension, each with the test of `start` for it."""
    origins = np.array([first])
    for count, step in moves:
        origins = np.unique(np.add.outer(origins, step * np.arange(count)))
    if origins[0] <= -length:
        yield apply("less_equal", start, -length), range(length)
    for origin in origins[(-length < origins) & (origins < size)]:
        test = apply("equal", start, int(origin)) if moves else None
        spans = range(-origin), range(size - origin, length)
        yield from ((test, span) for span in spans if span)
    if origins[-1] >= size:
        yield apply("greater_equal", start, size), range(length)


def _in_rows(blocked: n.Ref, shape: Shape) -> n.Expr:
    """Return the elements of a matrix that is held in the matrix unit's blocks, row by row."""
    return n.Rearrange("reshape", n.Rearrange("transpose", blocked, (0, 2, 1, 3)), shape)


def _first_elements(array: n.Expr, shape: Shape, wanted: Shape) -> n.Expr:
    """Return as many of an array's first elements as make up another shape, in that shape."""
    size, count = math.prod(shape), math.prod(wanted)
    if count < size:
        flat = n.Rearrange("reshape", array, (size,)) if shape[1:] else array
        array, shape = sliced(flat, [range(count)]), (count,)
    return array if shape == wanted else n.Rearrange("reshape", array, wanted)


def _plus(expr: n.Expr, number: int) -> n.Expr:
    return expression(linear(expr).plus(Linear(number, {}))) if number else expr


def _rewritten(block: n.Block, change: Callable[[Any], Any]) -> n.Block:
    """Return a block with every expression changed, the innermost first."""

    def changed(node: Any) -> Any:
        return change(map_operands(node, changed))

    return rewrite(block, lambda statement: [changed(statement)])
