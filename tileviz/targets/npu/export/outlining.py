"""Moves the arithmetic of vectorised workers into C++ kernels, which their bodies then call.

Statements that follow each other become one kernel. It calls a function for each of their steps,
so that each has `restrict` pointers of its own into the worker's scratch buffer.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tileviz.compiler.cycles import call_cycles
from tileviz.compiler.vector_cycles import Memory, fastest, vector_cycles
from tileviz.compiler.vector_nests import (
    Argument,
    Nest,
    Operation,
    Step,
    View,
    bits,
    row_major,
    values_in,
    vector_form,
    views_in,
)
from tileviz.design import Buffer, Design, Worker
from tileviz.ir import nodes as n
from tileviz.ir.facts import address, facts_of
from tileviz.ir.naming import fresh_identifier, fresh_name
from tileviz.ir.simplify import renumber, without_unused
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import blocks, refs, size_of, statements, with_blocks
from tileviz.kernels import Kernel
from tileviz.kernels.kernel import External
from tileviz.layout import ArrayType, is_float
from tileviz.targets.npu import NPUS
from tileviz.targets.npu.export.cpp import braced, cpp_constant, cpp_type
from tileviz.targets.npu.export.vector_cpp import (
    VectorPrinter,
    product_lines,
    scalar_lines,
    stored_type,
)

OUTLINED = "outlined"  # marks a kernel whose source needs `vector_cpp.prelude` before it
_COPY = "aie.pass_through"


def outlined(design: Design) -> Design:
    """Return a design whose workers call C++ in place of their vector statements and copies."""
    bodies: dict[tuple[n.Program, ParamTypes, bool], _Outliner] = {}
    workers, buffers, taken = [], list(design.buffers), set(design.by_name)
    symbols = {kernel.name for kernel in design.kernels}
    for worker in design.workers:
        key = worker.program, design.parameter_types(worker), worker.vectorize
        body = bodies[key] = bodies.get(key) or _Outliner(design, worker, symbols)
        uses = list(worker.uses)
        for name, (type, initial) in body.buffers.items():
            taken.add(use := fresh_name(f"{worker.name}_{name}", taken))
            buffers.append(Buffer(use, type, initial, source=worker.source))
            uses.append(use)
        workers.append(replace(worker, program=body.program, uses=tuple(uses), vectorize=False))
    made = tuple(kernel for body in bodies.values() for kernel in body.kernels())
    if not made:
        return design
    kernels = (*design.kernels, *made)
    return _flattened(
        replace(design, workers=tuple(workers), buffers=tuple(buffers), kernels=kernels)
    )


def _flattened(design: Design) -> Design:
    """Return a design in which a buffer that only kernels see is flat, as IRON's library needs."""
    shaped = {*(design.sequence.uses if design.sequence else ())}
    kernels = {kernel.name: kernel for kernel in design.kernels}
    for worker in design.workers:
        bound = design.bound(worker)
        for step in statements(worker.program.body):
            takes_flat = isinstance(step, n.Call) and (
                kernels[step.kernel].stock == "matmul" or kernels[step.kernel].costed_as == OUTLINED
            )
            parts = (bound.get(str(r.base)) for r in refs(step) if r.index or not takes_flat)
            shaped |= {part.name for part in parts if part}
    flat = (
        each
        if each.name in shaped
        else replace(each, type=ArrayType((each.type.size,), each.type.dtype))
        for each in design.buffers
    )
    return replace(design, buffers=tuple(flat))


class _Planned(NamedTuple):
    """The steps that replace one statement."""

    steps: Sequence[Step]
    cycles: int
    statement: n.Stmt


class _Outliner:
    """Rewrites one Program, which any number of workers may share."""

    def __init__(self, design: Design, worker: Worker, symbols: set[str]) -> None:
        program, types = worker.program, design.parameter_types(worker)
        self.design, self.chip, self.symbols = design, NPUS[design.target].chip, symbols
        self.facts = facts_of(program, types)
        self.form = vector_form(program if worker.vectorize else replace(program, body=()), types)
        self.cycles = dict(vector_cycles(program, types, self.chip) if worker.vectorize else ())
        assert self.chip.vector_unit.issue
        self.memory = Memory.of(self.form, self.chip.vector_unit.issue)
        self.buffers = dict(self.form.buffers)
        self.scratch = fresh_name("scratch", {*self.facts.slots, *self.buffers})
        if self.form.scratch_bytes:
            self.buffers[self.scratch] = ArrayType((self.form.scratch_bytes // 4,), "int32"), b""
        self.functions: dict[tuple[str, tuple[str, ...]], str] = {}  # by parameters and body
        self.entries: dict[tuple[object, ...], str] = {}
        self.code: list[str] = []
        params = (*program.params, *(n.Param(name, "buffer") for name in self.buffers))
        body = self._block(program.body, 0)
        changed = n.Program(program.name, params, renumber(without_unused(body)))
        self.program = changed if self.entries else program

    def kernels(self) -> Iterator[Kernel]:
        """Yield the kernels that the new Program calls, which share one source file."""
        source, symbols = "\n\n".join(self.code) + "\n", list(self.entries.values())
        for symbol in symbols:
            external = External(symbol, f"{symbols[0]}.o", f"{symbols[0]}.cc", source)
            yield Kernel(symbol, external=external, costed_as=OUTLINED)

    def _block(self, block: n.Block, position: int) -> n.Block:
        parts: list[n.Stmt | _Planned] = []
        for statement in block:
            if position in self.form.steps:
                parts.append(_Planned(self.form.steps[position], self.cycles[position], statement))
                parts += self._read_back(statement)
            elif isinstance(statement, n.Call) and (copy := self._copy(statement)):
                parts.append(copy)
            else:
                starts = itertools.accumulate(map(size_of, blocks(statement)), initial=position + 1)
                parts.append(with_blocks(statement, [*map(self._block, blocks(statement), starts)]))
            position += size_of((statement,))
        done: list[n.Stmt] = []
        run: list[_Planned] = []
        for part in (*parts, None):
            # The body works out a kernel's numbers first, so they must not need its earlier steps.
            steps = part.steps if isinstance(part, _Planned) else ()
            loads = any(refs(expr) for step in steps for expr in _numbers(step))
            if loads or not isinstance(part, _Planned):
                done += [self._call(run)] if any(each.steps for each in run) else []
                run = []
            if isinstance(part, _Planned):
                run.append(part)
            elif part:
                done.append(part)
        return tuple(done)

    def _read_back(self, statement: n.Stmt) -> Iterator[n.Stmt]:
        """Yield a Let that gives the body a value from a kernel, if it needs that."""
        if isinstance(statement, n.Let) and (name := self.form.results.get(statement.var)):
            shape, dtype = self.facts.type_of(statement.value)
            load = n.Ref(name, () if shape else (n.Const(0),))
            yield replace(statement, value=n.Cast(load, dtype))

    def _copy(self, call: n.Call) -> _Planned | None:
        """Return a step for the library's copy of words, whose arrays may be of any types."""
        kernel = next(each for each in self.design.kernels if each.name == call.kernel)
        if kernel.stock != _COPY or kernel.external or dict(kernel.options).get("bits") != 32:
            return None
        *arrays, count = call.args
        views = []
        for ref in arrays:
            if not isinstance(ref, n.Ref) or not isinstance(count, n.Const):
                return None
            (shape, dtype), form = self.facts.type_of(ref), address(ref, self.facts)
            offsets = [each * bits(dtype) // 8 for each in (form.constant, *form.terms.values())]
            whole = View(None, dtype, tuple(self.facts.dimensions(ref))).reshaped(
                (math.prod(shape),)
            )
            if not whole or whole.strides != (1,) or any(offset % 4 for offset in offsets):
                return None
            start, *factors = (offset // 4 for offset in offsets)
            terms = tuple(zip(form.terms, factors, strict=True))
            views.append(View(ref.base, "int32", row_major([int(count.number)]), start, terms))
        cycles = call_cycles(call, self.facts, self.design.kernels, self.chip)
        return _Planned([Nest(views[1], views[0])], cycles, call)

    def _call(self, run: Sequence[_Planned]) -> n.Call:
        steps = [step for each in run for step in each.steps]
        args: dict[n.Expr, tuple[str, str]] = {}  # the type and name of each parameter
        lines = []

        def parameter(arg: n.Expr, type: str, wish: str) -> str:
            taken = {name for _, name in args.values()}
            return args.setdefault(arg, (type, fresh_identifier(wish, taken)))[1]

        for step in steps:
            arrays = {view.base: view.dtype for view in views_in(step) if view.base is not None}
            given = []
            for base, dtype in arrays.items():
                pointer = f"({stored_type(dtype)} *)"
                if isinstance(base, str) and base in self.form.offsets:
                    name = parameter(n.Ref(self.scratch), "int8_t *", "scratch")
                    given.append(f"{pointer}({name} + {self.form.offsets[base]})")
                else:
                    wish = base if base in self.buffers else self._parameter_of(base)
                    given.append(pointer + parameter(n.Ref(base), "void *", f"{wish}_"))
            numbers = list(dict.fromkeys(_numbers(step)))
            for expr in numbers:
                if isinstance(expr, n.Const):
                    given.append(cpp_constant(expr))
                    continue
                dtype = self._passed_as(expr)
                arg = expr if self.facts.type_of(expr).dtype == dtype else n.Cast(expr, dtype)
                given.append(parameter(arg, f"{cpp_type(dtype)} ", "number"))
            lines.append(f"{self._function(step, arrays, numbers)}({', '.join(given)});")
        signature = ", ".join(type + name for type, name in args.values())
        key = signature, *lines, *(self._type_of(arg) for arg in args)
        if key not in self.entries:
            wish = fresh_identifier(f"{self.facts.program.name}_{_label(steps[-1])}", ())
            self.symbols.add(self.entries.setdefault(key, fresh_name(wish, self.symbols)))
            head = f'extern "C" void {self.entries[key]}({signature})'
            self.code.append("\n".join(braced(head, lines)))
        cycles, source = sum(each.cycles for each in run), run[-1].statement.source
        return n.Call(self.entries[key], tuple(args), cycles, source=source)

    def _parameter_of(self, base: str | int) -> str:
        return self.facts.program.params[self.facts.slot_of(n.Ref(base))].name

    def _type_of(self, arg: n.Expr) -> object:
        is_added = isinstance(arg, n.Ref) and arg.base in self.buffers
        return arg if is_added else self.facts.type_of(arg)

    def _passed_as(self, expr: n.Expr) -> n.Scalar:
        """Return a type that holds a number, and in which IRON can pass it."""
        dtype = self.facts.type_of(expr).dtype
        if is_float(dtype):
            return "float64" if bits(dtype) == 64 else "float32"
        return "int64" if dtype in ("uint32", "int64", "uint64") else "int32"

    def _function(
        self, step: Step, arrays: dict[str | int, n.Scalar], numbers: Sequence[n.Expr]
    ) -> str:
        """Return the name of the function for a step. Equal steps share one."""
        names: dict[str | int | n.Expr, str] = {}
        parameters = []
        for at, (base, dtype) in enumerate(arrays.items()):
            is_written = base == step.target.base
            names[base] = "out" if is_written else f"x{at}"
            pointer = f"{stored_type(dtype)} *__restrict {names[base]}"
            parameters.append(pointer if is_written else f"const {pointer}")
        for at, expr in enumerate(numbers):
            names[expr] = f"n{at}"
            parameters.append(f"{cpp_type(self._passed_as(expr))} n{at}")
        if not isinstance(step, Nest):
            lines = product_lines(step, names, self.memory)
        elif vectors := fastest(step, self.memory, self.chip)[1]:
            lines = VectorPrinter(step, vectors, names, self.memory).lines()
        else:
            lines = scalar_lines(step, names)
        lines = ["const NumPyModes modes;", *lines]
        key = ", ".join(parameters), tuple(lines)
        if key not in self.functions:
            size = "x".join(str(size) for size in step.target.shape if size > 1) or "1"
            name = self.functions[key] = fresh_name(
                f"{_label(step)}_{size}", self.functions.values()
            )
            self.code.append("\n".join(braced(f"NOINLINE void {name}({key[0]})", lines)))
        return self.functions[key]


def _numbers(step: Step) -> Iterator[n.Expr]:
    """Yield the numbers that a step needs from the body."""
    yield from (term for view in views_in(step) for term, _ in view.terms)
    values = values_in(step.value) if isinstance(step, Nest) else ()
    yield from (value.expr for value in values if isinstance(value, Argument))


def _label(step: Step) -> str:
    """Return a word for what a step does."""
    if not isinstance(step, Nest):
        return "matmul"
    if step.fold:
        return f"reduce_{step.fold}"
    ops = (value.op for value in values_in(step.value) if isinstance(value, Operation))
    last = [op for op in ops if op != "astype"][-1:]
    return last[0] if last else "fill" if isinstance(step.value, n.Const) else "copy"
