"""A graph's workers, as the blocks that they copy, and as the blocks that they compute.

A block is written once, so each store makes a new one. It goes through a dataflow buffer, where it
is awaited at its first use and popped after its last.
"""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tileviz.design import Buffer, Design, Tensor, Worker
from tileviz.findings import DesignError, Source, unsupported
from tileviz.ir import Slot, trace
from tileviz.ir import nodes as n
from tileviz.ir.accumulators import widened
from tileviz.ir.affine import steps
from tileviz.ir.facts import Facts, facts_of
from tileviz.ir.ops import FOLDS
from tileviz.ir.printer import Text, operator
from tileviz.ir.python_source import Names
from tileviz.ir.tensor import Term, TermBuilder
from tileviz.ir.types import Type
from tileviz.ir.walk import map_operands, ports_of_objects, refs, rewrite, subtree, variables
from tileviz.kernels import STOCK
from tileviz.layout import DTYPES, Array, ArrayType, Shape, as_dtype
from tileviz.targets.kernel_export import named_if_needed
from tileviz.targets.wormhole.ttlang.layouts import SIDE, Layout, ObjectLayouts
from tileviz.targets.wormhole.ttlang.loops import Indices, index_of, unrolled
from tileviz.targets.wormhole.ttlang.vocabulary import FLOATS, BlockArithmetic, reduction

Memory = str | int  # a parameter's name, or a variable that holds data


class TensorSlice(NamedTuple):
    """The tiles of a tensor that one block is copied from or to, by the first of them."""

    tensor: str
    row: int
    column: int
    source: Source


def facts_for(design: Design, worker: Worker) -> Facts:
    """Return a worker's Program with its sums in float32, and on whole arrays where it can be."""
    program, types = worker.program, design.parameter_types(worker)
    facts = facts_of(program, types)
    program = replace(program, body=rewrite(program.body, lambda s: _inlined(s, design, facts)))
    facts = facts_of(*widened(program, types))
    body = rewrite(facts.program.body, lambda s: [_vectorized(s, facts) or s])
    return facts_of(replace(facts.program, body=body), widened(program, types)[1])


def _inlined(call: n.Stmt, design: Design, facts: Facts) -> n.Block:
    """Return the stores that a call of a stock kernel makes, if tracing can tell, or the call."""
    if not isinstance(call, n.Call):
        return (call,)
    kernel = next(kernel for kernel in design.kernels if kernel.name == call.kernel)
    arrays = [arg for arg in call.args if isinstance(arg, n.Ref) and _is_whole(arg, facts)]
    if not kernel.stock or len(arrays) < len(call.args):
        return (call,)
    stock, options = STOCK[kernel.stock].function, dict(kernel.options)
    if kernel.stock == "matmul" and options == dict(STOCK["matmul"].kernel.options):
        stock, options = _add_product, {}
    types = map(facts.type_of, arrays)
    slots = [Slot("buffer", ArrayType(shape, as_dtype(dtype))) for shape, dtype in types]
    with contextlib.suppress(DesignError, TypeError, ValueError, AttributeError):
        program = trace(lambda *args: stock(*args, **options), slots).program
        bases = {param.name: arg.base for param, arg in zip(program.params, arrays, strict=True)}

        def bound(node: Any) -> Any:
            node = map_operands(node, bound)
            return replace(node, base=bases[str(node.base)]) if isinstance(node, n.Ref) else node

        rearranges = any(isinstance(p, n.Rearrange) for s in program.body for p in subtree(s))
        if not rearranges and all(isinstance(s, n.Store) for s in program.body):
            return tuple(replace(bound(s), source=call.source) for s in program.body)
    return (call,)


def _add_product(a: Any, b: Any, out: Any) -> None:
    """Do what the stock product does, whose own code reshapes and so cannot be traced."""
    (rows, depth), (_, columns) = a.shape, b.shape
    if (b.shape, out.shape) != ((depth, columns), (rows, columns)):
        raise ValueError("The stock product would reshape these.")
    out[:] = out + a.astype("float32") @ b.astype("float32")


def _vectorized(statement: n.Stmt, facts: Facts) -> n.Store | None:
    """Return a nest of loops over the elements of whole arrays as one store, or None."""
    loops: list[n.For] = []
    while isinstance(statement, n.For) and len(statement.body) == 1:
        loops.append(statement)
        statement = statement.body[0]
    if not loops or not isinstance(statement, n.Store):
        return None
    index, trips = tuple(n.Var(loop.var) for loop in loops), [steps(loop) for loop in loops]
    loads = refs(statement)
    if len(variables(statement)) > len(loads) * len(loops) or any(
        ref.index != index or trips != [*map(range, facts.scope[ref.base].shape)] for ref in loads
    ):
        return None

    def whole(node: Any) -> Any:
        return n.Ref(node.base) if isinstance(node, n.Ref) else map_operands(node, whole)

    return map_operands(statement, whole)


def _is_whole(ref: n.Ref, facts: Facts) -> bool:
    """Return whether a reference is to all of an array, in order."""
    shape = facts.scope[ref.base].shape
    wholes = ((n.Slice(), n.Slice(size=size)) for size in shape)
    return math.prod(shape) == 1 or all(i in w for i, w in zip(ref.index, wholes, strict=False))


def is_elementwise(facts: Facts) -> bool:
    """Return whether a Program would give the same values however its arrays were laid out."""
    parts = [part for statement in facts.statements for part in subtree(statement)]
    shapes = {facts.scope[part.base].shape for part in parts if isinstance(part, n.Ref)}
    return len(shapes) < 2 and not any(
        isinstance(part, n.Reduce) or (isinstance(part, n.Apply) and part.op == "matmul")
        for part in parts
    )


def copied_boxes(design: Design, worker: Worker) -> dict[str, list[list[TensorSlice]]]:
    """Return for each port of a worker that copies, and each of its objects, that one's boxes."""
    facts = facts_of(worker.program, design.parameter_types(worker))
    ports, bound = ports_of_objects(worker.program.body), design.bound(worker)
    roles = {param.name: param.role for param in worker.program.params}
    boxes, held = (
        defaultdict[str, list[list[TensorSlice]]](list),
        defaultdict[str, list[TensorSlice]](list),
    )
    for s, indices in unrolled(facts):
        match s:
            case n.Acquire():
                pass
            case n.Release() if copies := held.pop(s.port, None):
                boxes[s.port].append(copies)
            case n.Copy(local=n.Ref(int(var))) if _is_whole(s.local, facts) and (
                s.direction == "read"
            ) == (roles[ports[var]] == "writer"):
                tensor = bound[s.tensor]
                assert isinstance(tensor, Tensor)
                held[ports[var]].append(_box(s, tensor, facts, indices))
            case _:
                raise unsupported(
                    "TT-Lang's readers and writers only copy whole objects, between a tensor and a "
                    "fifo. Copy each object whole, and compute in a worker that copies nothing.",
                    worker.name,
                    s.source,
                )
    for port, copies in held.items():
        if roles[port] == "reader":
            boxes[port].append(copies)
    return boxes


def _box(copy: n.Copy, tensor: Tensor, facts: Facts, indices: Indices) -> TensorSlice:
    start = [index_of(corner, copy, facts, indices) for corner in copy.start]
    shape, sizes = facts.scope[copy.local.base].shape, tensor.type.shape
    is_matrix = len(sizes) == 2 and copy.shape == shape
    if not is_matrix or any(each % SIDE or each < 0 for each in (*start, *shape)):
        raise unsupported(
            f"This copies {shape} elements at {tuple(start)} of '{tensor.name}', and TT-Lang "
            f"copies whole {SIDE}×{SIDE} tiles of a matrix. Use corners and sides that are "
            f"multiples of {SIDE}, with clip=True at the far edges.",
            at=copy.source,
        )
    if not copy.clips and (np.add(start, shape) > sizes).any():
        raise unsupported(f"This box leaves '{tensor.name}'. Add clip=True.", at=copy.source)
    return TensorSlice(tensor.name, start[0] // SIDE, start[1] // SIDE, copy.source)


@dataclass(eq=False)
class DataflowBlock:
    """One value of an array. Unless it is a port's, to or from a fifo, it stays on the core."""

    name: str
    type: Type
    source: Source
    is_port: bool = False
    initial: Array | None = None  # if the host provides it
    uses: int = 0


@dataclass
class BlockAssignment:
    result: DataflowBlock
    value: n.Expr
    operands: dict[Memory, DataflowBlock]
    indices: dict[int, Any]
    source: Source


@dataclass
class Computation:
    """What a compute worker does with the objects that reach it."""

    assignments: list[BlockAssignment] = field(default_factory=list)
    received: defaultdict[str, list[DataflowBlock]] = field(
        default_factory=lambda: defaultdict(list)
    )
    sent: Counter[str] = field(default_factory=Counter)


def computation(
    design: Design, worker: Worker, facts: Facts, supply: Mapping[str, int]
) -> Computation:
    """Follow a worker until it ends or starves. `supply` counts the objects that reach a port."""
    ports, bound = ports_of_objects(facts.program.body), design.bound(worker)
    roles = {param.name: param.role for param in facts.program.params}
    done, current = Computation(), dict[Memory, DataflowBlock]()

    def load(base: Memory, s: n.Stmt) -> DataflowBlock:
        memory, type = ports.get(base, base) if isinstance(base, int) else base, facts.scope[base]
        if memory not in current:
            if roles.get(str(memory)) != "buffer":
                message = f"This uses an object of '{memory}' with no values. Store into it first."
                raise unsupported(message, worker.name, s.source)
            initial = _initial(bound.get(str(memory)), type)
            current[memory] = DataflowBlock(f"first_{memory}", type, s.source, initial=initial)
        current[memory].uses += 1
        return current[memory]

    def assign(memory: Memory, type: Type, value: n.Expr, s: n.Stmt, indices: Indices) -> None:
        if partial := next((ref for ref in refs(s) if not _is_whole(ref, facts)), None):
            name = ports[partial.base] if isinstance(partial.base, int) else partial.base
            raise unsupported(
                f"This uses a part of '{name}', and TT-Lang computes on whole blocks. Use whole "
                "arrays, as in out[:] = x + 1, or write a @tv.kernel and compile it.",
                worker.name,
                s.source,
            )
        known = {var: indices[var] for var in variables(value) if var not in facts.loaded}
        bases = [
            *(ref.base for ref in refs(value)),
            *(v for v in variables(value) if v not in known),
        ]
        operands = {base: load(base, s) for base in dict.fromkeys(bases)}
        current[memory] = DataflowBlock(
            memory if isinstance(memory, str) else f"v{memory}", type, s.source
        )
        done.assignments.append(BlockAssignment(current[memory], value, operands, known, s.source))

    for s, indices in unrolled(facts):
        match s:
            case n.Acquire(port, (var,)):
                if roles[port] == "reader" and port not in current:
                    if len(done.received[port]) >= supply[port]:
                        break
                    current[port] = DataflowBlock(port, facts.scope[var], s.source, is_port=True)
                    done.received[port].append(current[port])
            case n.Let():
                assign(s.var, facts.scope[s.var], s.value, s, indices)
            case n.Store(n.Ref(base)):
                memory = ports[base] if isinstance(base, int) else base
                assign(memory, facts.scope[base], s.value, s, indices)
            case n.Release(port) if roles[port] == "writer":
                var = next(var for var in ports if ports[var] == port)
                if port not in current or current[port].uses:
                    assign(port, facts.scope[var], n.Ref(var), s, indices)
                current.pop(port).is_port = True
                done.sent[port] += 1
            case n.Release(port):
                current.pop(port, None)
            case _:
                what = f"kernel '{s.kernel}', a NumPy model" if isinstance(s, n.Call) else "this"
                raise unsupported(
                    f"TT-Lang cannot run {what}. Write it as a "
                    "plain function of whole arrays, as in out[:] = x + 1.",
                    worker.name,
                    s.source,
                )
    done.assignments = [*_needed(done.assignments)][::-1]
    return done


def _initial(buffer: object, type: Type) -> Array:
    if isinstance(buffer, Buffer) and buffer.initial:
        return np.frombuffer(buffer.initial, DTYPES[buffer.type.dtype]).reshape(type.shape)
    return np.zeros(type.shape, np.float32)


def _needed(assignments: list[BlockAssignment]) -> Iterator[BlockAssignment]:
    """Yield the assignments whose results are used, last first, and uncount the others' uses."""
    for each in reversed(assignments):
        if each.result.is_port or each.result.uses:
            yield each
        else:
            for operand in each.operands.values():
                operand.uses -= 1


class Expression(BlockArithmetic):
    """The code of one assignment. `constant` gives the block of a number that no fill can make."""

    def __init__(
        self,
        assignment: BlockAssignment,
        facts: Facts,
        layouts: ObjectLayouts,
        blocks: Mapping[Memory, str | float],
        constant: Callable[[float], str],
    ) -> None:
        self.terms, self.geometry, self.layouts = TermBuilder(), layouts.geometry, layouts
        self.assignment, self.facts, self.blocks = assignment, facts, blocks
        self.constant, self.names, self.lines = constant, Names(()), list[str]()
        self.terms.source, (shape, dtype) = assignment.source, assignment.result.type
        term = self.terms.cast(self._term(assignment.value), dtype)
        self.text = self._computed(term, self._layout(shape))

    def _layout(self, shape: Shape) -> Layout:
        return self.layouts.layout(shape, self.assignment.source)

    def _term(self, expr: n.Expr) -> Term:
        terms, (shape, dtype) = self.terms, self.facts.type_of(expr)
        match expr:
            case n.Const():
                return terms.const(expr.number, dtype)
            case n.Var(var) if var in self.assignment.indices:
                return terms.const(self.assignment.indices[var], dtype)
            case n.Var(base) | n.Ref(base):
                if not isinstance(block := self.blocks[base], str):
                    return terms.const(block, dtype)
                return terms.opaque((Text(block), self._layout(shape)), dtype)
            case n.Cast():
                return terms.cast(self._term(expr.value), dtype)
            case n.Reduce():
                return terms.opaque((self._reduced(expr), self._layout(shape)), dtype)
            case n.Apply("matmul", (left, right)):
                if len(self.facts.type_of(right).shape) < 2:
                    raise terms.refusal(
                        "TT-Lang multiplies by a matrix. Make this vector a column."
                    )
                product = operator("matmul", self._operand(left, -1), self._operand(right, 0))
                return terms.opaque((product, self._layout(shape)), dtype)
        if not isinstance(expr, n.Apply):
            raise terms.refusal("This rearranges a block, which tileviz does not write in TT-Lang.")
        return terms.apply(expr.op, *map(self._term, expr.args))

    def _operand(self, expr: n.Expr, *axes: int) -> Text:
        """Return a block that is reduced along `axes`, and so must have no padding there."""
        term, shape = self._term(expr), self.facts.type_of(expr).shape
        if term.dtype not in FLOATS:
            raise self.terms.refusal(f"This reduces {term.dtype}. Use .astype('float32') first.")
        if odd := [shape[axis] for axis in axes if shape[axis] % SIDE]:
            raise self.terms.refusal(
                f"This reduces {odd[0]} elements, which are not whole {SIDE}×{SIDE} tiles. "
                f"Make that side of the objects a multiple of {SIDE}."
            )
        layout = self._layout(shape)
        return self._read(term, layout) if term.op == "const" else self._value(term, layout)

    def _reduced(self, expr: n.Reduce) -> Text:
        shape = self.facts.type_of(expr.value).shape
        block, layout = self._operand(expr.value, *expr.axes), self._layout(shape)
        for dim in (axis + 2 - len(shape) for axis in expr.axes):
            layout = (layout[0], None) if dim else (None, layout[1])
            block = reduction(FOLDS[expr.op], block, dim, self.geometry.shape(layout))
        return self.geometry.turned(block, layout, self._layout(self.facts.type_of(expr).shape))

    def _value(self, term: Term, layout: Layout) -> Text:
        text = self._computed(term, layout)
        return named_if_needed(text, self.lines, self.names, is_shared=False)

    def _read(self, leaf: Term, wanted: Layout) -> Text:
        if leaf.op == "const":
            return self.geometry.turned(Text(self.constant(leaf.detail)), (None, None), wanted)
        block, layout = leaf.detail
        return self.geometry.turned(block, layout, wanted)
