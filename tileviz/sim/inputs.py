"""Checks what a run is given, and what it needs but lacks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tileviz import limits
from tileviz.design import Design, Tensor
from tileviz.design.sequence import required_inputs
from tileviz.findings import Code, Finding, error, refusal
from tileviz.ir import nodes as n
from tileviz.ir.walk import statements
from tileviz.kernels import Kernel
from tileviz.layout import DTYPES, Array, ArrayType, convert, is_float
from tileviz.machine import Machine
from tileviz.sim.calls import model_of
from tileviz.sim.host import HostTensor
from tileviz.sim.liveness import Liveness
from tileviz.sim.memory import BufferState

Inputs = Mapping[str, ArrayLike]

_MOST_CORE_CYCLES = 2**36  # of cores in lock-step, all together, in a run with values


def ramp(type: ArrayType) -> Array:
    """Return 0, 1, 2, ... as made-up input. Small types wrap round, and floats restart at 256."""
    if type.dtype == "bfp16":
        return np.zeros(type.shape, DTYPES[type.dtype])
    if type.itemsize >= 4 and not is_float(type.dtype):
        return np.arange(type.size, dtype=DTYPES[type.dtype]).reshape(type.shape)
    period = np.arange(min(type.size, 256 if is_float(type.dtype) else 2**16))
    return np.resize(period.astype(DTYPES[type.dtype]), type.shape)


def fits_with_data(design: Design) -> bool:
    return sum(tensor.stored.nbytes for tensor in design.tensors) <= limits.TENSOR_BYTES


def ramps(design: Design) -> Iterator[tuple[str, Array]]:
    """Yield a ramp for each required input, unless the tensors are too large to run with data."""
    if fits_with_data(design):
        yield from ((tensor.name, ramp(tensor.type)) for tensor in required_inputs(design))


def obstacles(machine: Machine, live: Liveness, inputs: Inputs, data: bool) -> Iterator[Finding]:
    """Yield why the values that a run needs cannot be computed. A forgotten input raises."""
    names = [tensor.name for tensor in machine.tensors if tensor.role != "scratch"]
    if not isinstance(inputs, Mapping):
        raise refusal('Give the inputs by name, as in tv.simulate(design, {"a": a}).')
    for tensor in machine.tensors:
        if tensor.role == "scratch" and tensor.name in inputs:
            raise refusal(f"'{tensor.name}' is a {tensor.kind}, and takes no values. Leave it out.")
    if unknown := [name for name in inputs if name not in names]:
        raise refusal(f"There is no tensor {unknown[0]!r}. The design has {', '.join(names)}.")
    if excess := _excess(machine, live):
        yield excess
        return
    for tensor in (each for each in machine.tensors if each.role == "input"):
        name = tensor.name
        if name in live.tensors and inputs.get(name) is None:
            if data:
                remedy = f"Pass {{{name!r}: values}}, or data=False for timing alone."
                raise refusal(f"Input '{name}' ({tensor.type}) is missing. {remedy}", nodes=[name])
            message = (
                f"A condition, bound or address depends on the values of '{name}'. Give them, as "
                f"in tv.simulate(design, {{{name!r}: values}}, data=False)."
            )
            yield error("unsupported", message, [name], tensor.source)
    yield from _unmodelled(machine, live, data)


def _excess(machine: Machine, live: Liveness) -> Finding | None:
    held = [tensor for tensor in machine.tensors if tensor.name in live.tensors]
    if (size := sum(tensor.stored.nbytes for tensor in held)) > limits.TENSOR_BYTES:
        message = (
            f"The tensors take {size:,} bytes, and the limit is {limits.TENSOR_BYTES:,}. Run this "
            "with data=False, or raise tv.limits.TENSOR_BYTES if you have the memory."
        )
        return error("limit", message, (tensor.name for tensor in held))
    steps = machine.lockstep.steps if machine.lockstep and live.runs_routines else ()
    if sum(float(np.sum(step.cycles)) for step in steps if step.routine) > _MOST_CORE_CYCLES:
        message = f"The cores compute for over {_MOST_CORE_CYCLES:,} cycles in all. Use data=False."
        return error("limit", message, at=machine.host.source)
    return None


def _unmodelled(machine: Machine, live: Liveness, data: bool) -> Iterator[Finding]:
    missing = {kernel.name: kernel for kernel in machine.kernels if not model_of(kernel)}
    for at, actor in machine.processors.items() if missing else ():
        for position, call in enumerate(statements(actor.program.body)):
            if isinstance(call, n.Call) and call.kernel in missing and position in live.kept[at]:
                kernel = missing.pop(call.kernel)
                advice = f"{kernel.model.origin} {_remedy(kernel, data)}".lstrip()
                message = f"Kernel '{call.kernel}' has no NumPy model. {advice}"
                code: Code = "unmodelled" if data else "unsupported"
                yield error(code, message, [actor.name], call.source)


def _remedy(kernel: Kernel, data: bool) -> str:
    giving = f"tv.bind(design, {kernel.name}=function)"
    if kernel.external:
        giving = f"tv.iron.model({kernel.external.symbol!r}, function)"
    otherwise = (
        "or run without values: data=False, --no-data" if data else "as its results steer the run"
    )
    start = "You can also give" if kernel.model.origin else "Give"
    return (
        f"{start} it a model with {giving} (on the command line, in a --models file), {otherwise}."
    )


def host_tensors(machine: Machine, live: Liveness, inputs: Inputs) -> dict[str, HostTensor]:
    tensors = machine.tensors
    held = (tensor for tensor in tensors if tensor.name in live.tensors)
    cells = {t.name: _cell(t, inputs.get(t.name)).padded(t.padding) for t in held}
    return {
        t.name: HostTensor(t.name, t.stored, cells.get(t.name), defaultdict(set)) for t in tensors
    }


def _cell(tensor: Tensor, given: ArrayLike | None) -> BufferState:
    if given is None:
        return BufferState.holding(tensor.type, tensor.initial)
    if isinstance(given, np.ndarray) and given.dtype == "V2" and is_float(tensor.type.dtype):
        given = given.view(DTYPES["bfloat16"])  # np.save keeps its bits, and forgets its type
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
    return BufferState(values.reshape(shape), defined=True)
