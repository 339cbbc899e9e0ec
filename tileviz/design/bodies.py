"""Turns what a user calls a worker's body into a Program."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tileviz.design.model import Design, Worker
from tileviz.findings import NOWHERE, DesignError, error, refusal
from tileviz.ir import Program, Slot, trace
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_name
from tileviz.ir.tracer import Traced, argument_names, definition, function_name, require_no_result
from tileviz.ir.tracer.handles import Port, parameter
from tileviz.ir.tracer.recorder import Recorder
from tileviz.ir.tracer.snapshot import Snapshot
from tileviz.ir.types import type_of
from tileviz.ir.verify import verify
from tileviz.ir.walk import rewrite, statements
from tileviz.kernels import STOCK, Kernel, Model
from tileviz.kernels.compiled import CompiledModel
from tileviz.kernels.kernel import UNBOUND


def each_object(function: Callable[..., Any], slots: Sequence[Slot], window: int = 1) -> Traced:
    """Trace a body that calls `function` on one object of each of its fifos, again and again.

    With a window, `function` gets that many successive objects of each input, oldest first.
    """
    code, name = function, function_name(function)
    if isinstance(function, Kernel):
        name = function.name
        code = STOCK[function.stock].function if function.stock else function.model.function or code
    counts = [window if slot.role == "reader" else 1 for slot in slots]
    names = argument_names(code, sum(counts))
    firsts = itertools.accumulate(counts, initial=0)
    with Recorder() as recorder:
        stand_ins = [parameter(names[at], *slot) for slot, at in zip(slots, firsts, strict=False)]
        before = Snapshot.of_call(function, {})
        with recorder.inside(n.Forever(())):
            _fire(function, name, stand_ins, counts)
    _require_no_state(function, before)
    return Traced(recorder.program(name), recorder.kernels)


def _fire(function: Callable[..., Any], name: str, stand_ins: list[Any], counts: list[int]) -> None:
    args: list[Any] = []
    for stand_in, count in zip(stand_ins, counts, strict=True):
        held = stand_in.acquire(count) if isinstance(stand_in, Port) else stand_in
        args += held if count > 1 else [held]
    require_no_result(name, function(*args))
    for stand_in in stand_ins:
        if isinstance(stand_in, Port):
            stand_in.release()


def whole_body(function: Callable[..., Any], args: Sequence[Any], repeat: bool) -> Traced:
    """Trace a body whose function does its own acquiring and releasing."""
    if isinstance(function, Kernel):
        raise refusal(f"{function.name} works on objects, not on fifos. Give it to map instead.")
    names = argument_names(function, len(args))
    before = Snapshot.of_call(function, dict(zip(names, args, strict=True)))
    program, kernels = trace(function, args)
    if repeat and not (program.body and isinstance(program.body[-1], n.Forever)):
        _require_no_state(function, before)
        source = program.body[0].source if program.body else NOWHERE
        program = replace(program, body=(n.Forever(program.body, source=source),))
    return Traced(program, kernels)


def _require_no_state(function: Callable[..., Any], before: Snapshot) -> None:
    """Refuse a function that the chip repeats, if one call would leave something for the next."""
    if variable := before.changed(always_runs=True):
        message = (
            f"{function_name(function)} changes the Python variable '{variable}', but it is traced "
            "only once and then repeated on the chip. Keep what changes in a buffer."
        )
        raise DesignError(error("unsupported", message, at=definition(function)))


def adopt(traced: Traced, known: tuple[Kernel, ...]) -> tuple[Program, tuple[Kernel, ...]]:
    """Add a body's kernels to a design's, and rename any whose name means something else there."""
    kernels, names = {kernel.name: kernel for kernel in known}, {}
    for called, kernel in traced.kernels.items():
        name = next((name for name, other in kernels.items() if kernel.is_same(other)), None)
        names[called] = name = name or fresh_name(kernel.name, kernels)
        # A stock model is found by its name.
        is_plain = kernel.stock and not isinstance(kernel.model.function, CompiledModel)
        model = UNBOUND if is_plain else kernel.model
        kernels.setdefault(name, replace(kernel, name=name, model=model))

    def rename(step: n.Stmt) -> list[n.Stmt]:
        if isinstance(step, n.Call):
            step = replace(step, kernel=names.get(step.kernel, step.kernel))
        return [step]

    body = rewrite(traced.program.body, rename)
    return replace(traced.program, body=body), tuple(kernels.values())


def with_costs_updated(before: Design, after: Design) -> Design:
    """Return `after`, with cost functions evaluated again for the workers whose types changed."""
    models = {each.name: each.model for each in after.kernels if callable(each.model.cycles)}
    if not models:
        return after

    def updated(worker: Worker) -> Worker:
        was = before.by_name.get(worker.name)
        if not isinstance(was, Worker) or was.program is not worker.program:
            return worker
        if before.parameter_types(worker) == after.parameter_types(worker):
            return worker
        old, new = (_costs(worker, each, models) for each in (before, after))

        def priced(step: n.Stmt) -> list[n.Stmt]:
            # A call whose cost is not the function's was given one of its own.
            if isinstance(step, n.Call) and step in new and old.get(step) in (None, step.cycles):
                step = replace(step, cycles=new[step])
            return [step]

        body = rewrite(worker.program.body, priced)
        return replace(worker, program=replace(worker.program, body=body))

    return replace(after, workers=tuple(map(updated, after.workers)))


def _costs(worker: Worker, design: Design, models: Mapping[str, Model]) -> dict[n.Call, int | None]:
    """Return what `models` say that a worker's calls cost. Nothing, if its types do not fit."""
    calls = [step for step in statements(worker.program.body) if isinstance(step, n.Call)]
    if None in design.arguments(worker):
        return {}
    try:
        scope = verify(worker.program, design.parameter_types(worker))
        return {
            call: models[call.kernel].cycles_for([type_of(arg, scope).shape for arg in call.args])
            for call in calls
            if call.kernel in models
        }
    except DesignError:
        return {}
