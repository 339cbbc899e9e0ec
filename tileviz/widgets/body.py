"""A worker's body as text to edit. Only text that the user has typed here is ever run."""

import ast
import inspect
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

import tileviz
from tileviz.design import Design, Worker, edits
from tileviz.design.bodies import each_object, whole_body
from tileviz.design.connect import FIRST_TYPE
from tileviz.findings import DesignError, Source, error, refusal
from tileviz.ir import Param, Program, Slot
from tileviz.ir import nodes as n
from tileviz.ir.printing import printed_lines
from tileviz.ir.tracing import Traced
from tileviz.ir.walk import map_blocks, map_operands, statements
from tileviz.kernels import STOCK, Kernel
from tileviz.widgets.document import Document, Typed

FILE_NAME = "<typed body>"
_PORTS = ("reader", "writer")


def body_text(document: Document, worker: Worker) -> str:
    if typed := _current(document, worker):
        return typed.text
    return "".join(f"{line}\n" for line, _ in printed_lines(_shown(worker.program)))


def line_of(document: Document, worker: Worker, at: Source) -> int | None:
    """The line of `body_text` that a finding's source stands for."""
    if _current(document, worker):
        return at.line if at.file == FILE_NAME else None
    for number, (_, shown) in enumerate(printed_lines(_shown(worker.program)), 1):
        if shown and at.file and (shown.source.file, shown.source.line) == (at.file, at.line):
            return number
    return None


def with_text(document: Document, worker: Worker, text: str) -> Document:
    """Traces the last function that `text` defines. A refusal has the line at fault."""
    design = document.design
    try:
        tree = ast.parse(text, FILE_NAME)
        function = _last_function(tree)
        slots = _slots(design, worker, _parameters(worker, function))
        if any(
            isinstance(node, ast.Attribute) and node.attr == "acquire" for node in ast.walk(tree)
        ):
            traced = whole_body(function, slots, repeat=True)
        else:
            traced = each_object(function, slots)
    except (Exception, SystemExit, KeyboardInterrupt) as problem:
        raise _blamed(problem) from None
    kernels = called_kernels(design, traced.program) | traced.kernels
    design = edits.set_body(design, worker.name, Traced(traced.program, kernels))
    programs = {id(each.program) for each in design.workers}
    kept = (typed for typed in document.typed if id(typed.program) in programs)
    typed = Typed(text, slots, edits.find(design, worker.name, Worker).program)
    return replace(document, design=design, typed=(*kept, typed))


def retraced(document: Document) -> Document:
    """Typed bodies follow a change of types, because they may have read a shape."""
    for worker in document.design.workers:
        if (typed := _typed(document, worker)) and not _current(document, worker):
            # If it no longer traces, the Program stays, and is shown as it really is.
            with suppress(DesignError):
                document = with_text(document, worker, typed.text)
    return document


def offered_kernels() -> list[str]:
    """The stock kernels that make one object from one of each input."""
    return [
        name
        for name, stock in STOCK.items()
        if stock.simple and stock.reads and not set(stock.reads) & set(stock.writes)
    ]


def with_stock(design: Design, worker: Worker, name: str) -> Design:
    if worker.uses:
        raise refusal(f"'{worker.name}' uses '{worker.uses[0]}', which no stock kernel takes.")
    stock = STOCK[name]
    params = [
        Param(argument, "writer" if at in stock.writes else "reader")
        for at, argument in enumerate(stock.arguments)
    ]
    body = each_object(stock.kernel, _slots(design, worker, params))
    return edits.set_body(design, worker.name, body)


def with_kernel(design: Design, worker: Worker, kernel: Kernel) -> Design:
    """Swaps the kernel of that name for this worker alone."""
    kernels = called_kernels(design, worker.program) | {kernel.name: kernel}
    return edits.set_body(design, worker.name, Traced(worker.program, kernels))


def sole_stock(document: Document, worker: Worker) -> str | None:
    """The offered kernel that is all that a worker runs, if there is one."""
    match _shown(worker.program).body:
        case (n.Call(kernel=name),) if not _typed(document, worker):
            kernel = called_kernels(document.design, worker.program).get(name)
            return kernel.stock if kernel and kernel.stock in offered_kernels() else None
    return None


def tunable_kernels(document: Document, worker: Worker) -> list[Kernel]:
    """A typed body states its own options."""
    called = called_kernels(document.design, worker.program).values()
    return [] if _typed(document, worker) else [kernel for kernel in called if kernel.options]


def called_kernels(design: Design, program: Program) -> dict[str, Kernel]:
    called = {s.kernel for s in statements(program.body) if isinstance(s, n.Call)}
    return {kernel.name: kernel for kernel in design.kernels if kernel.name in called}


def _typed(document: Document, worker: Worker) -> Typed | None:
    return next((typed for typed in document.typed if typed.program is worker.program), None)


def _current(document: Document, worker: Worker) -> Typed | None:
    typed = _typed(document, worker)
    fits = typed and typed.slots == _slots(document.design, worker, worker.program.params)
    return typed if fits else None


def _shown(program: Program) -> Program:
    """A body that `each_object` made, without the loop, acquires and releases that it added."""
    ports = [param.name for param in program.params if param.role in _PORTS]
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


def _last_function(tree: ast.Module) -> Callable[..., object]:
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not names:
        raise refusal("A body is a function, such as: def double(x, out): out[:] = x * 2")
    scope: dict[str, Any] = {"np": np, "tv": tileviz, "__name__": "body"}
    exec(compile(tree, FILE_NAME, "exec"), scope)
    function: Callable[..., object] = scope[names[-1]]
    if isinstance(function, Kernel):
        raise refusal("A design file cannot keep a @tv.model. Add this worker from Python.")
    return function


def _parameters(worker: Worker, function: Callable[..., object]) -> list[Param]:
    """Known names keep their roles. A new one is an output if it starts with `out`."""
    known = {param.name: param.role for param in worker.program.params}
    taken = inspect.signature(function).parameters.values()
    params = [
        Param(p.name, known.get(p.name, "writer" if p.name.startswith("out") else "reader"))
        for p in taken
        if p.default is p.empty
    ]
    if params and "writer" in known.values() and all(p.role != "writer" for p in params):
        params[-1] = Param(params[-1].name, "writer")
    memories = [name for name, role in known.items() if role not in _PORTS]
    if memories != [param.name for param in params if param.role not in _PORTS]:
        raise refusal(f"Keep these parameters, which are not fifos: {', '.join(memories)}.")
    return params


def _slots(design: Design, worker: Worker, params: Sequence[Param]) -> tuple[Slot, ...]:
    """Each role's types go to its new parameters in order. The rest are like the first."""
    types = design.parameter_types(worker)
    usual = next(filter(None, types), FIRST_TYPE)
    waiting = {
        role: iter([t for p, t in zip(worker.program.params, types, strict=True) if p.role == role])
        for role in {param.role for param in params}
    }
    return tuple(Slot(param.role, next(waiting[param.role], None) or usual) for param in params)


def _blamed(problem: BaseException) -> DesignError:
    frames = traceback.extract_tb(problem.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == FILE_NAME]
    message = f"{type(problem).__name__}: {problem}"
    if isinstance(problem, SyntaxError):
        lines, message = [problem.lineno, *lines], f"{type(problem).__name__}: {problem.msg}"
    elif isinstance(problem, DesignError):
        message = problem.findings[0].message
    return DesignError(error("structure", message, at=Source(FILE_NAME, [None, *lines][-1])))
