"""A worker's body as text to edit."""

import ast
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from tileviz.design import Design, Worker, edits
from tileviz.design.bodies import each_object, whole_body
from tileviz.findings import DesignError, Source, refusal
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.printing import printed_lines
from tileviz.ir.tracing import Traced
from tileviz.ir.walk import map_blocks, map_operands, statements
from tileviz.kernels import Kernel
from tileviz.widgets.documents.document import Document, Typed
from tileviz.widgets.documents.parameters import PORTS, parameters_of, slots_of
from tileviz.widgets.documents.texts import FILE_NAME, blaming_the_text, last_function


def body_text(document: Document, worker: Worker) -> str:
    if typed := current_text(document, worker):
        return typed.text
    return "".join(f"{line}\n" for line, _ in printed_lines(unwrapped(worker.program)))


def line_of(document: Document, worker: Worker, at: Source) -> int | None:
    """The line of `body_text` that a finding's source stands for, if it is just one."""
    if current_text(document, worker):
        return at.line if at.file == FILE_NAME else None
    numbers = [
        number
        for number, (_, shown) in enumerate(printed_lines(unwrapped(worker.program)), 1)
        if shown and at.file and (shown.source.file, shown.source.line) == (at.file, at.line)
    ]
    return numbers[0] if len(numbers) == 1 else None


def with_text(document: Document, worker: Worker, text: str) -> Document:
    """Traces the last function that `text` defines. A refusal has the line at fault."""
    design = document.design
    with blaming_the_text():
        tree = ast.parse(text, FILE_NAME)
        function = last_function(tree, {})
        if isinstance(function, Kernel):
            raise refusal("A design file cannot keep a @tv.model. Add this worker from Python.")
        slots = slots_of(design, worker, parameters_of(worker, function, tree))
        if _acquires(tree):
            # A body that is a grid runs once on each core.
            is_grid = any(isinstance(s, n.For) and s.parallel for s in worker.program.body)
            traced = whole_body(function, slots, repeat=not is_grid)
        else:
            traced = each_object(function, slots)
    kernels = called_kernels(design, traced.program) | traced.kernels
    design = edits.set_body(design, worker.name, Traced(traced.program, kernels))
    programs = {id(each.program) for each in design.workers}
    kept = (typed for typed in document.typed if id(typed.program) in programs)
    typed = Typed(text, slots, edits.find(design, worker.name, Worker).program)
    return replace(document, design=design, typed=(*kept, typed))


def retraced(document: Document) -> Document:
    """Typed bodies follow a change of types, because they may have read a shape."""
    for worker in document.design.workers:
        typed = typed_body(document, worker)
        if typed and typed.was_run and not current_text(document, worker):
            # If it no longer traces, the Program stays, and is shown as it really is.
            with suppress(DesignError):
                document = with_text(document, worker, typed.text)
    return document


def called_kernels(design: Design, program: Program) -> dict[str, Kernel]:
    called = {s.kernel for s in statements(program.body) if isinstance(s, n.Call)}
    return {kernel.name: kernel for kernel in design.kernels if kernel.name in called}


def typed_body(document: Document, worker: Worker) -> Typed | None:
    return next((typed for typed in document.typed if typed.program is worker.program), None)


def current_text(document: Document, worker: Worker) -> Typed | None:
    typed = typed_body(document, worker)
    fits = typed and typed.slots == slots_of(document.design, worker, worker.program.params)
    return typed if fits else None


def unwrapped(program: Program) -> Program:
    """A body that `each_object` made, without the loop, acquires and releases that it added."""
    ports = [param.name for param in program.params if param.role in PORTS]
    if len(program.body) != 1 or not isinstance(loop := program.body[0], n.Forever) or not ports:
        return program
    count = len(ports)
    opening, inner, closing = loop.body[:count], loop.body[count:-count], loop.body[-count:]
    held = {s.objects[0]: s.port for s in opening if isinstance(s, n.Acquire) and not s.objects[1:]}
    released = [s.port for s in closing if isinstance(s, n.Release) and s.count == 1]
    locks = any(isinstance(s, n.Acquire | n.Release) for s in statements(inner))
    if locks or not ports == list(held.values()) == released:
        return program

    def named(node: Any) -> Any:
        if isinstance(node, n.Ref) and isinstance(node.base, int):
            node = structs.replace(node, base=held.get(node.base, node.base))
        return map_operands(node, named)

    def renamed(block: n.Block) -> n.Block:
        return tuple(map_blocks(named(statement), renamed) for statement in block)

    return structs.replace(program, body=renamed(inner))


def _acquires(tree: ast.Module) -> bool:
    return any(isinstance(at, ast.Attribute) and at.attr == "acquire" for at in ast.walk(tree))
