"""The text of a TT-Lang module: its operations, and the function `run` that calls them."""

import itertools
from typing import get_args

import numpy as np

from tileviz.design import Design
from tileviz.design.model import WorkerRole
from tileviz.ir.python_source import (
    Code,
    Group,
    Names,
    call,
    function,
    indented,
    literal,
    names_in,
    render,
)
from tileviz.layout import is_float
from tileviz.targets.kernel_export import (
    HostTensors,
    launch_names,
    launches_of,
    require_target,
    tensors_of,
)
from tileviz.targets.spmd import instances
from tileviz.targets.wormhole.ttlang.dataflow import Pipe, SharedBuffer
from tileviz.targets.wormhole.ttlang.graph import GraphPlan, TiledTensor
from tileviz.targets.wormhole.ttlang.launch import LaunchOperation
from tileviz.targets.wormhole.ttlang.layouts import SIDE
from tileviz.targets.wormhole.ttlang.loops import kernel_body
from tileviz.targets.wormhole.ttlang.operation import (
    buffer_line,
    net_line,
    operation_lines,
    require_room,
)
from tileviz.targets.wormhole.ttlang.tensors import DeviceTensors, to_tiles

_HEAD = '''\
"""TT-Lang 1.1.6, written by tileviz. Import it under `tt-lang-sim`, and call `run`."""

{}import numpy as np
import torch
import ttl
import ttnn
'''
_HELPERS = '''\
def floats(array):
    array = array.float().numpy(force=True) if torch.is_tensor(array) else array
    return np.array(array, np.float32, order="C")


def to_tiles(array, block, device, dtype=ttnn.float32):
    """Pads to whole blocks. A vector is cut into rows, and a batch of matrices is stacked."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    pads = [(0, -size % side) for size, side in zip(array.shape, sides)]
    array = np.pad(floats(array), pads)
    matrix = torch.tensor(array.reshape(-1, array.shape[-1] if len(block) > 1 else 32))
    return ttnn.from_torch(matrix, dtype=dtype, layout=ttnn.TILE_LAYOUT, device=device)


def from_tiles(tensor, block, array):
    """The reverse of `to_tiles`, into `array`."""
    sides = [1] * (array.ndim - len(block)) + list(block)
    shape = [size + -size % side for size, side in zip(array.shape, sides)]
    array[...] = floats(ttnn.to_torch(tensor)).reshape(shape)[tuple(map(slice, array.shape))]
'''
_NEW_TILES = """\
def new_tiles(shape, device, dtype=ttnn.float32):
    return to_tiles(np.zeros(shape), shape, device, dtype)
"""
_STRIDED = '''\
def strided(array, offset, sizes, strides):
    """Views the elements that a pattern visits."""
    return np.ndarray(sizes, np.float32, array, 4 * offset, [4 * stride for stride in strides])
'''
_RESERVED = {
    *names_in(_HELPERS),
    *("range", "ttl", "from_tiles", "to_tiles", "run", "reader", "compute", "writer"),
    *("node_x", "node_y", "core", "group", "before", "after", "strided", "every_core"),
    *("new_tiles", "swept", "base64", "CONSTANTS", "send", "receive", "pipe", "float"),
}
_DOCSTRING = '"""Takes NumPy or torch arrays. Gives each output by name, as float32."""'


def write(design: Design) -> str:
    require_target(design, "TT-Lang", "wormhole")
    names = Names(_RESERVED)
    host = HostTensors.of(design, names)
    is_compiled = design.origin or any(map(instances, design.workers))
    return (_compiled_text if is_compiled else _graph_text)(design, host, names)


def _compiled_text(design: Design, host: HostTensors, names: Names) -> str:
    launches = launches_of(design, "TT-Lang")
    host = host.used_by(design, map(tensors_of, launches))
    computed = {tensor for each in launches[:-1] for tensor in tensors_of(each)[1]}
    operations = {
        blocking: LaunchOperation(name, blocking, host, computed, names)
        for blocking, name in launch_names(design, launches, names).items()
    }
    names.taken.update(*(each.names.taken for each in operations.values()))
    accesses = (copy.access for each in operations.values() for copy in each.kernel.copies)
    device = DeviceTensors(host, accesses, names)
    texts = [render(each.lines(device, names)) for each in operations.values()]
    for blocking in launches:
        device.lines += [""] if device.lines else []
        operations[blocking].launch(device)
    for tensor in host.written:
        device.to_host(tensor)
    return _module(texts, host, device.lines)


def _graph_text(design: Design, host: HostTensors, names: Names) -> str:
    name, plan = names(design.name), GraphPlan(design, host.arrays, names)
    buffers, tensors = list(plan.buffers.values()), list(plan.tensors.values())
    require_room(
        buffers,
        "Every core has the buffers of all. Use smaller objects, or the same names for the "
        "workers' parameters, which then share buffers.",
        design.workers[0].source,
    )
    declarations = [buffer_line(buffer, _like(buffer, tensors, names)) for buffer in buffers]
    declarations += [net_line(*net) for net in plan.nets.items()]
    columns, rows = (max(axis) + 1 for axis in zip(*plan.nodes.values(), strict=True))
    kernels = {role: kernel_body(plan.steps[role]) for role in get_args(WorkerRole)}
    parameters = [tensor.name for tensor in tensors]
    operation = operation_lines(name, (columns, rows), parameters, declarations, kernels)
    piped = {node for pipes in plan.nets.values() for p in pipes for node in (p.source, *p.sinks)}
    if piped and not piped.issuperset(plan.nodes.values()):
        whole = Pipe("", (0, 0), tuple(itertools.product(range(columns), range(rows))))
        why = "# Where there are pipes, only the cores on one are started."
        operation = [why, net_line("every_core", [whole]), "", "", *operation]
    there = [to_tiles(t.name, t.array, t.block, is_short=t.is_short) for t in tensors]
    back = [call("from_tiles", t.name, literal(t.block), t.array) for t in tensors if t.is_result]
    launch = [*plan.before, *there, call(name, *parameters), *back, *plan.after]
    read, written = ([t for t in host.types if t in own] for own in (plan.read, plan.written))
    host = host._replace(read=read, written=written, constants={})
    return _module([render(operation)], host, launch)


def _like(buffer: SharedBuffer, tensors: list[TiledTensor], names: Names) -> str:
    """Return a tensor of a buffer's type that holds its block, adding one if there is none."""
    for tensor in tensors:
        if tensor.is_short == buffer.is_short and np.less_equal(buffer.tiles, tensor.tiles).all():
            return tensor.name
    name, block = names("like_tiles"), tuple(SIDE * side for side in buffer.tiles)
    tensors.append(TiledTensor(name, "floats([[0]])", buffer.is_short, block, buffer.tiles))
    return name


def _module(operations: list[str], host: HostTensors, launch: list[Code]) -> str:
    run = render(_run_function(host, launch))
    optional = {"new_tiles(": _NEW_TILES, "strided(": _STRIDED}
    helpers = [_HELPERS, *(text for use, text in optional.items() if use in run)]
    head = _HEAD.format("import base64\n\n" if host.constants else "")
    return "\n\n".join([head, *operations, *helpers, *host.definitions(run), run])


def _run_function(host: HostTensors, launch: list[Code]) -> list[Code]:
    body: list[Code] = [_DOCSTRING]
    for tensor, array in host.arrays.items():
        shape, dtype = host.types[tensor].shape, host.types[tensor].dtype
        if tensor in host.read:
            is_indices = not is_float(dtype) and tensor not in host.written
            body.append(f"{array} = {'np.asarray' if is_indices else 'floats'}({array})")
            body.append(f"assert {array}.shape == {shape}")
        elif tensor in host.written:
            body.append(f"{array} = np.zeros({shape}, np.float32)")
    body += ["device = ttnn.open_device(device_id=0)", "try:"]
    body += indented(launch)
    body += ["finally:", *indented(["ttnn.close_device(device)"])]
    results = (f"{literal(tensor)}: {host.arrays[tensor]}" for tensor in host.written)
    body.append(Group("return {", tuple(results), "}"))
    return function("run", [host.arrays[tensor] for tensor in host.read], body)
