"""The text of a TT-Lang module: the operation, and `run`, which lays tensors out and calls it."""

import itertools
from collections.abc import Container, Mapping
from typing import get_args

import numpy as np

from tileviz.compiler import LoopSchedule
from tileviz.compiler.raise_to_tensors import TensorProgram, raise_to_tensors
from tileviz.design import Design
from tileviz.design.model import WorkerRole
from tileviz.findings import DesignError
from tileviz.ir.python_source import (
    Code,
    Group,
    Names,
    assign,
    call,
    function,
    indented,
    listed,
    literal,
    names_in,
    render,
    unless,
)
from tileviz.layout import ArrayType, Shape
from tileviz.targets.kernel_export import require_types, schedule_for, sliced
from tileviz.targets.spmd import instances
from tileviz.targets.wormhole.ttlang.dataflow import Pipe, SharedBuffer
from tileviz.targets.wormhole.ttlang.graph import GraphPlan, TiledTensor
from tileviz.targets.wormhole.ttlang.layouts import SIDE, WRAP, Geometry
from tileviz.targets.wormhole.ttlang.loops import kernel_body
from tileviz.targets.wormhole.ttlang.operation import (
    TtlOperation,
    buffer_line,
    operation_lines,
    require_room,
)
from tileviz.targets.wormhole.ttlang.phases import DataflowBuffer, PhasePlan
from tileviz.targets.wormhole.ttlang.vocabulary import FLOATS

_HEAD = '''\
"""TT-Lang 1.1.6, written by tileviz. Import it under `tt-lang-sim`, and call `run`."""

import numpy as np
import torch
import ttl
import ttnn
'''
_HELPERS = '''\
def floats(array):
    array = array.float().numpy(force=True) if torch.is_tensor(array) else array
    return np.array(array, np.float32, order="C")


def to_tiles(array, block, device, dtype=ttnn.float32, padding=0.0):
    """Pads to whole blocks. A vector is cut into rows, and a batch of matrices is stacked."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    pads = [(0, -size % side) for size, side in zip(array.shape, sides)]
    array = np.pad(array, pads, constant_values=padding)
    matrix = torch.tensor(array.reshape(-1, array.shape[-1] if len(block) > 1 else 32))
    return ttnn.from_torch(matrix, dtype=dtype, layout=ttnn.TILE_LAYOUT, device=device)


def from_tiles(tensor, block, array):
    """The reverse of `to_tiles`, into `array`."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    shape = [size + -size % side for size, side in zip(array.shape, sides)]
    array[...] = floats(ttnn.to_torch(tensor)).reshape(shape)[tuple(map(slice, array.shape))]
'''
_STRIDED = '''\
def strided(array, offset, sizes, strides):
    """Views the elements that a pattern visits."""
    return np.ndarray(sizes, np.float32, array, 4 * offset, [4 * stride for stride in strides])
'''
_RESERVED = {
    *names_in(_HELPERS),
    *("range", "ttl", "from_tiles", "to_tiles", "run", "reader", "compute", "writer", "grid"),
    *("node_x", "node_y", "core", "group", "before", "after", "strided", "every_core"),
}
_DOCSTRING = '"""Takes NumPy or torch arrays. Gives each output by name, as float32."""'


def write(design: Design) -> str:
    if design.target == "wormhole" and not (design.origin or any(map(instances, design.workers))):
        return _graph_text(design)
    schedule = schedule_for(design, "TT-Lang", "wormhole")
    require_types(schedule.tiling.grid, FLOATS, "TT-Lang computes on")
    blocks = raise_to_tensors(schedule.tiling.grid)
    try:
        return _text(design.name, schedule, blocks, tiled=2)
    except DesignError:
        # A tile may have to hold one axis of the grid and one of a loop.
        return _text(design.name, schedule, blocks, tiled=1)


def _text(name: str, schedule: LoopSchedule, blocks: TensorProgram, tiled: int) -> str:
    names = Names(_RESERVED)
    arrays = {tensor: names(tensor) for tensor in blocks.grid.kernel.tensors}
    name = names(name)
    plan = PhasePlan(blocks, Geometry.of(blocks, schedule.tiling, tiled, names), names)
    operation, types = TtlOperation(schedule, plan).lines(name), blocks.grid.kernel.tensors
    read, written = ({view.tensor for view in views} for views in (blocks.loads, plan.outputs))
    run = _run_function(types, arrays, read, written, _launch(name, plan, arrays))
    return "\n\n".join([_HEAD, render(operation), _HELPERS, render(run)])


def _graph_text(design: Design) -> str:
    names = Names({*_RESERVED, "slice"})
    arrays = {tensor.name: names(tensor.name) for tensor in design.tensors}
    name, plan = names(design.name), GraphPlan(design, arrays, names)
    buffers, tensors = plan.buffers.values(), list(plan.tensors.values())
    require_room(
        [(buffer.tiles, buffer.is_short, buffer.depth) for buffer in buffers],
        "Every core has the buffers of all. Use smaller objects, or the same names for the "
        "workers' parameters, which then share buffers.",
        design.workers[0].source,
    )
    declarations = [
        buffer_line(b.name, _like(b, tensors, names), b.tiles, b.depth) for b in buffers
    ]
    declarations += [assign(net, _net(pipes)) for net, pipes in plan.nets.items()]
    columns, rows = (max(axis) + 1 for axis in zip(*plan.nodes.values(), strict=True))
    kernels = {role: kernel_body(plan.steps[role]) for role in get_args(WorkerRole)}
    parameters = [tensor.name for tensor in tensors]
    operation = operation_lines(name, (columns, rows), parameters, declarations, kernels)
    piped = {node for pipes in plan.nets.values() for p in pipes for node in (p.source, *p.sinks)}
    if piped and not piped.issuperset(plan.nodes.values()):
        whole = Pipe("", (0, 0), tuple(itertools.product(range(columns), range(rows))))
        why = "# Where there are pipes, only the cores on one are started."
        operation = [why, assign("every_core", _net([whole])), "", "", *operation]
    there = [_to_tiles(t.name, t.array, t.block, is_short=t.is_short) for t in tensors]
    back = [call("from_tiles", t.name, literal(t.block), t.array) for t in tensors if t.is_result]
    launch = [*plan.before, *there, call(name, *parameters), *back, *plan.after]
    types = {tensor.name: tensor.type for tensor in design.tensors}
    run = render(_run_function(types, arrays, plan.read, plan.written, launch))
    helpers = [_HELPERS, _STRIDED] if "strided(" in run else [_HELPERS]
    return "\n\n".join([_HEAD, render(operation), *helpers, run])


def _like(buffer: SharedBuffer, tensors: list[TiledTensor], names: Names) -> str:
    """Return a tensor of a buffer's type that holds its block, adding one if there is none."""
    for tensor in tensors:
        if tensor.is_short == buffer.is_short and np.less_equal(buffer.tiles, tensor.tiles).all():
            return tensor.name
    name, block = names("like_tiles"), tuple(SIDE * side for side in buffer.tiles)
    tensors.append(TiledTensor(name, "floats([[0]])", buffer.is_short, block, buffer.tiles))
    return name


def _net(pipes: list[Pipe]) -> Code:
    made = (call("ttl.Pipe", src=str(pipe.source), dst=pipe.destination) for pipe in pipes)
    return call("ttl.PipeNet", listed(made))


def _to_tiles(name: str, array: str, block: Shape, *, is_short: bool, padding: float = 0) -> Code:
    options = {"dtype": "ttnn.bfloat16" if is_short else None, "padding": unless(padding, 0)}
    return assign(name, call("to_tiles", array, literal(block), "device", **options))


def _run_function(
    types: Mapping[str, ArrayType],
    arrays: Mapping[str, str],
    read: Container[str],
    written: Container[str],
    launch: list[Code],
) -> list[Code]:
    """Return the host's function. `arrays` has an identifier for each tensor."""
    body: list[Code] = [_DOCSTRING]
    for tensor, type in types.items():
        if tensor in read:
            body.append(f"{arrays[tensor]} = floats({arrays[tensor]})")
            body.append(f"assert {arrays[tensor]}.shape == {type.shape}")
        elif tensor in written:
            body.append(f"{arrays[tensor]} = np.zeros({type.shape}, np.float32)")
    body += ["device = ttnn.open_device(device_id=0)", "try:"]
    body += indented(launch)
    body += ["finally:", *indented(["ttnn.close_device(device)"])]
    results = (f"{literal(t)}: {array}" for t, array in arrays.items() if t in written)
    body.append(Group("return {", tuple(results), "}"))
    return function("run", [array for t, array in arrays.items() if t in read], body)


def _launch(operation: str, plan: PhasePlan, arrays: Mapping[str, str]) -> list[Code]:
    geometry = plan.geometry
    sources = {stream: _source(stream, geometry, arrays) for stream in plan.inputs.values()}
    sinks = {s: sliced(arrays[view.tensor], "np", view) for view, s in plan.outputs.items()}
    there: list[Code] = []
    back: list[Code] = []
    for stream, view in (sources | sinks).items():
        array = geometry.arranged(view, stream.axes, stream.layout)
        axes = (axis for axis in stream.layout if axis != WRAP)
        block = tuple(geometry.side(axis) if axis else SIDE for axis in axes)
        there.append(
            _to_tiles(stream.tensor, array, block, is_short=stream.is_short, padding=stream.padding)
        )
        if stream in sinks:
            back.append(call("from_tiles", stream.tensor, literal(block), array))
    for total in plan.templates:
        block = tuple(SIDE * tiles for tiles in geometry.shape(total.layout))
        there.append(_to_tiles(total.tensor, "floats([[0]])", block, is_short=False))
    return [*there, call(operation, *plan.parameters), *back]


def _source(stream: DataflowBuffer, geometry: Geometry, arrays: Mapping[str, str]) -> str:
    leaf = stream.term
    if leaf.op == "load":
        return sliced(arrays[leaf.detail.tensor], "np", leaf.detail)
    if leaf.op == "const":
        return f"floats({literal(float(leaf.detail))})"
    # The indices run on through the padding, so that they can mask it.
    return f"floats(range({geometry.blocks(leaf.detail) * geometry.side(leaf.detail)}))"
