"""Checks what a run is given, and what it needs but lacks."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tileviz.design import Tensor
from tileviz.findings import Code, Finding, error, refusal
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.layout import convert
from tileviz.machine import Machine, Processor
from tileviz.sim.assembly import model_of
from tileviz.sim.host import HostTensor
from tileviz.sim.liveness import Liveness, transfers
from tileviz.sim.memory import Cell

MAX_TENSOR_BYTES = 2**30  # of all the tensors whose values are computed

Inputs = Mapping[str, ArrayLike]


def required_inputs(machine: Machine) -> list[str]:
    """The tensors that are filled from before a drain into them has been awaited."""
    tensors = iter(tensor for _, _, tensor in transfers(machine))
    draining: set[str] = set()
    written: set[str] = set()
    required = []
    for step in statements(machine.host.program.body):
        if isinstance(step, n.Finish) and step.wait:
            written |= draining
        elif isinstance(step, n.Transfer):
            tensor = next(tensors)
            if step.direction == "drain":
                draining.add(tensor)
            elif tensor not in written:
                required.append(tensor)
    return list(dict.fromkeys(required))


def obstacles(machine: Machine, live: Liveness, inputs: Inputs, data: bool) -> Iterator[Finding]:
    """Why the values that this run needs cannot be computed. A forgotten input raises."""
    design = machine.design
    names = [tensor.name for tensor in design.tensors]
    if not isinstance(inputs, Mapping):
        raise refusal('Give the inputs by name, as in tv.simulate(design, {"a": a}).')
    if unknown := [name for name in inputs if name not in names]:
        raise refusal(f"There is no tensor {unknown[0]!r}. The design has {', '.join(names)}.")
    if sum(t.type.nbytes for t in design.tensors if t.name in live.tensors) > MAX_TENSOR_BYTES:
        message = f"The tensors exceed {MAX_TENSOR_BYTES >> 30} GiB. Run this with data=False."
        yield error("limit", message, names)
        return
    for tensor in design.tensors:
        name = tensor.name
        if name in live.tensors and name not in inputs and name in required_inputs(machine):
            if data:
                remedy = f"Pass {{{name!r}: values}}, or data=False for timing alone."
                raise refusal(f"Input '{name}' ({tensor.type}) is missing. {remedy}", nodes=[name])
            message = f"A condition, bound or address depends on the values of '{name}'. Give them."
            yield error("unsupported", message, [name], tensor.source)
    yield from _unmodelled(machine, live, data)


def _unmodelled(machine: Machine, live: Liveness, data: bool) -> Iterator[Finding]:
    missing = {kernel.name for kernel in machine.design.kernels if not model_of(kernel)}
    for at, actor in enumerate(machine.actors if missing else ()):
        body = statements(actor.program.body) if isinstance(actor, Processor) else ()
        for position, call in enumerate(body):
            if isinstance(call, n.Call) and call.kernel in missing and position in live.kept[at]:
                missing.remove(call.kernel)
                otherwise = (
                    "or run with data=False" if data else "because its results steer the run"
                )
                message = (
                    f"Kernel '{call.kernel}' has no NumPy model. Give it one with "
                    f"tv.bind(design, {call.kernel}=function), {otherwise}."
                )
                code: Code = "unmodelled" if data else "unsupported"
                yield error(code, message, [actor.name], call.source)


def host_tensors(machine: Machine, live: Liveness, inputs: Inputs) -> dict[str, HostTensor]:
    ways = {(tensor, step.direction) for step, _, tensor in transfers(machine)}
    return {
        tensor.name: HostTensor(
            tensor.name,
            tensor.type,
            _cell(tensor, inputs.get(tensor.name)) if tensor.name in live.tensors else None,
            both_ways={(tensor.name, "fill"), (tensor.name, "drain")} <= ways,
        )
        for tensor in machine.design.tensors
    }


def _cell(tensor: Tensor, given: ArrayLike | None) -> Cell:
    if given is None:
        return Cell.holding(tensor.type)
    values, shape = convert(given, tensor.type.dtype, f"Input '{tensor.name}'"), tensor.type.shape
    # A flat array has only one reading; a transposed one would be scrambled without a word.
    flat = values.size == tensor.type.size and 1 in (
        np.squeeze(values).ndim,
        len(shape),
        values.size,
    )
    if values.shape != shape and not flat:
        message = f"Input '{tensor.name}' has shape {values.shape}, and the design takes {shape}."
        raise refusal(message, nodes=[tensor.name])
    return Cell(values.reshape(shape), defined=True)
