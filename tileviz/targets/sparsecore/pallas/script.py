"""The text of a Pallas module: a body for each launch, and two ways to launch a body."""

from collections.abc import Mapping
from typing import NamedTuple

from tileviz.compiler import LoopSchedule
from tileviz.design import Design
from tileviz.findings import DesignError
from tileviz.ir.python_source import (
    Code,
    Group,
    Names,
    assign,
    call,
    function,
    listed,
    literal,
    render,
    tupled,
)
from tileviz.layout import ArrayType
from tileviz.targets.kernel_export import (
    HostTensors,
    is_graph,
    launch_names,
    launches_of,
    require_target,
    schedule_for,
    tensors_of,
)
from tileviz.targets.sparsecore.chip import SUBCORES
from tileviz.targets.sparsecore.pallas.body import PallasCall, PallasOperand, jnp_type
from tileviz.targets.sparsecore.pallas.tiled import tiled_call
from tileviz.targets.sparsecore.pallas.windowed import windowed_call
from tileviz.targets.sparsecore.windows import require_subcore_room

_HEAD = '''\
"""Pallas, written by tileviz. Call `run`, with `launch=portable(interpret=True)` on a CPU."""

{base64}from typing import NamedTuple

import jax
import jax.numpy as jnp
{numpy}from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
{subcores}

class Call(NamedTuple):
    body: object
    grid: tuple
    semantics: tuple
    in_specs: list
    out_specs: list
    outputs: list
    scratch: list = ()
    num_cores: int = 0  # none if it has no SparseCore form
    num_subcores: int = 0
'''
_PORTABLE = '''\
def portable(interpret=False):
    """Launches each call as a pallas_call, for the interpreter or the TensorCore."""
    return lambda call: pl.pallas_call(
        call.body,
        call.outputs,
        grid=call.grid,
        in_specs=call.in_specs,
        out_specs=call.out_specs,
        scratch_shapes=call.scratch,
        compiler_params=pltpu.CompilerParams(dimension_semantics=call.semantics),
        interpret=interpret,
    )
'''
_SPARSECORE = '''\
def sparsecore(num_cores=None, num_subcores=None, interpret=False):
    """Shares each call's steps among vector subcores. The interpreter is right only on one."""

    def launch(call):
        if not call.num_cores:
            return portable(interpret)(call)
        mesh = plsc.VectorSubcoreMesh(
            core_axis_name="core",
            subcore_axis_name="subcore",
            num_cores=num_cores or call.num_cores,
            num_subcores=num_subcores or call.num_subcores,
        )
        operands = len(call.in_specs) + len(call.out_specs)

        def pipeline(*refs):
            pltpu.emit_pipeline(
                call.body,
                grid=call.grid,
                in_specs=call.in_specs,
                out_specs=call.out_specs,
                core_axis_name=("core", "subcore"),
                dimension_semantics=call.semantics,
            )(*refs[:operands], scratches=refs[operands:])

        return pl.kernel(
            pipeline, call.outputs, mesh=mesh, scratch_types=call.scratch, interpret=interpret
        )

    return launch
'''
_SUBCORES_IMPORT = "from jax.experimental.pallas import tpu_sc as plsc\n"
_RESERVED = {
    *("jax", "jnp", "np", "pl", "pltpu", "plsc", "base64", "NamedTuple", "Call", "CONSTANTS"),
    *("run", "launch", "portable", "sparsecore", "swept", "results", "len", "float", "_"),
}


class _NamedCall(NamedTuple):
    body: str
    constant: str  # the name of its `Call`
    made: PallasCall
    cores: int


def write(design: Design) -> str:
    require_target(design, "Pallas", "sparsecore")
    names = Names(_RESERVED)
    host, calls = _calls(design, HostTensors.of(design, names), names)
    has_subcores = not all(each.made.lacks for each in calls)
    run = render(_run(calls, host, "sparsecore" if has_subcores else "portable"))
    definitions = host.definitions(run)
    head = _HEAD.format(
        base64="import base64\n" if host.constants else "",
        numpy="import numpy as np\n" if definitions else "",
        subcores=_SUBCORES_IMPORT if has_subcores else "",
    )
    bodies = {each.body: _definition(each, host.types) for each in calls}
    launchers = [_PORTABLE, _SPARSECORE] if has_subcores else [_PORTABLE]
    return "\n\n".join([head, *bodies.values(), *launchers, *definitions, run])


def _calls(design: Design, host: HostTensors, names: Names) -> tuple[HostTensors, list[_NamedCall]]:
    """Return a design's calls in order. A kernel that writes slices has windows, named or not."""
    nest = None if is_graph(design) else schedule_for(design, "Pallas")
    if not (nest and nest.kernel.windows):
        try:
            return _tiled_calls(design, host, names)
        except DesignError:
            if not (nest and _writes_slices(nest)):
                raise
    body, grid = names(design.name), nest.tiling.grid
    constant, made = names(body.upper()), windowed_call(grid, host.arrays, names)
    blocks = [ArrayType(o.sides, host.types[o.tensor].dtype) for o in made.inputs + made.outputs]
    made.lacks.extend("a tensor of bools" for block in blocks if block.dtype == "bool")
    if not made.lacks:
        require_subcore_room(grid, blocks, made.scratch_bytes)
    used = [each.tensor for each in made.inputs], [each.tensor for each in made.outputs]
    return host.used_by(design, [used]), [_NamedCall(body, constant, made, nest.cores)]


def _writes_slices(nest: LoopSchedule) -> bool:
    grid = nest.tiling.grid
    return all(grid.typed.facts.type_of(each.ref).shape for each in grid.accesses if each.writes)


def _tiled_calls(
    design: Design, host: HostTensors, names: Names
) -> tuple[HostTensors, list[_NamedCall]]:
    launches = launches_of(design, "Pallas")
    calls = {
        each: _NamedCall(
            body, names(body.upper()), tiled_call(each, host.arrays, names), each.cores
        )
        for each, body in launch_names(design, launches, names).items()
    }
    return host.used_by(design, map(tensors_of, launches)), [calls[each] for each in launches]


def _definition(named: _NamedCall, tensors: Mapping[str, ArrayType]) -> str:
    """Return a call's body, and its `Call`."""
    body, constant, made, cores = named

    def spec(operand: PallasOperand) -> Code:
        index_map = f"lambda {', '.join(made.grid)}: {tupled(operand.position)}"
        return call("pl.BlockSpec", literal(operand.block), index_map)

    def result(operand: PallasOperand) -> Code:
        pads = zip(operand.shape, operand.padding, strict=True)
        shape = tuple(size + after for size, (_, after) in pads)
        return call("jax.ShapeDtypeStruct", literal(shape), jnp_type(tensors[operand.tensor].dtype))

    semantics = ["pltpu.PARALLEL"] * len(made.grid)
    if made.is_ordered:
        semantics[-1] = "pltpu.ARBITRARY"
    mesh = {"num_cores": str(-(-cores // SUBCORES)), "num_subcores": str(min(cores, SUBCORES))}
    settings = call(
        "Call",
        body,
        grid=literal(tuple(made.grid.values())),
        semantics=tupled(semantics),
        in_specs=listed(map(spec, made.inputs)),
        out_specs=listed(map(spec, made.outputs)),
        outputs=listed(map(result, made.outputs)),
        scratch=listed(made.scratch.values()) if made.scratch else None,
        **({} if made.lacks else mesh),
    )
    why = (
        f"# There is no SparseCore form: JAX cannot lower {lack} there." for lack in made.lacks[:1]
    )
    refs = [operand.ref for operand in made.inputs + made.outputs]
    kernel = function(body, [*refs, *made.scratch], made.body)
    return render([*kernel, "", "", *why, assign(constant, settings)])


def _run(calls: list[_NamedCall], host: HostTensors, launcher: str) -> list[Code]:
    body: list[Code] = ['"""Gives each output by name."""', f"launch = launch or {launcher}()"]
    for tensor in host.read:
        array, type = host.arrays[tensor], host.types[tensor]
        body.append(f"{array} = jnp.asarray({array}, {jnp_type(type.dtype)})")
        body.append(f"assert {array}.shape == {type.shape}")
    for tensor in host.constants:
        values, dtype = host.constant(tensor), jnp_type(host.types[tensor].dtype)
        body.append(f"{host.arrays[tensor]} = jnp.asarray({values}, {dtype})")
    defined = {*host.read, *host.constants}
    for each in calls:
        body += _launch(each, host, defined)
    body.append(
        Group("return {", tuple(f"{literal(t)}: {host.arrays[t]}" for t in host.written), "}")
    )
    return function("run", [*(host.arrays[tensor] for tensor in host.read), "launch=None"], body)


def _launch(named: _NamedCall, host: HostTensors, defined: set[str]) -> list[Code]:
    """Return the host's lines for one call, and add to the tensors that are `defined`."""
    made, lines = named.made, list[Code]()

    def padded(operand: PallasOperand) -> Code:
        pads = operand.padding
        return (
            call("jnp.pad", operand.array, literal(pads)) if any(map(any, pads)) else operand.array
        )

    def define(tensor: str) -> None:
        if (type := host.types.get(tensor)) and tensor not in defined:
            lines.append(f"{host.arrays[tensor]} = jnp.zeros({type.shape}, {jnp_type(type.dtype)})")
            defined.add(tensor)

    for operand in made.inputs:
        define(operand.tensor)
    if made.gathers:
        lines += ["# XLA gathers these rows before the call.", *made.gathers]
    lines.append(assign("results", call(f"launch({named.constant})", *map(padded, made.inputs))))
    for at, operand in enumerate(made.outputs):
        array, sides = host.arrays[operand.tensor], zip(operand.shape, operand.padding, strict=True)
        items = [f":{size}" if after else ":" for size, (_, after) in sides]
        if operand.is_widened:
            items[-1] = "0"
        value = f"results[{at}]" + ("" if set(items) == {":"} else f"[{', '.join(items)}]")
        value += operand.reshaping
        if operand.array:
            define(operand.tensor)
            value = f"{array}.at{operand.array}.set({value})"
        lines.append(f"{array} = {value}")
        defined.add(operand.tensor)
    return lines
