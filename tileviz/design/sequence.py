"""The host's part in a design: its sequence, and the tensors that it must provide."""

from tileviz.design.model import Design, End, Fifo, Sequence, Tensor
from tileviz.findings import NOWHERE
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.walk import statements
from tileviz.layout import Pattern


def host_sequence(design: Design) -> Sequence:
    """Return the design's sequence, or one that fills every input and drains every output.

    A host end's layout says which part of its tensor it carries, and in what order.
    """
    if design.sequence:
        return design.sequence
    params: dict[str, n.Param] = {}
    taken: set[str] = set()

    def param(name: str, role: n.Role) -> str:
        if name not in params:
            params[name] = n.Param(fresh_identifier(name, taken), role)
            taken.add(params[name].name)
        return params[name].name

    def transfer(tensor: Tensor, fifo: Fifo, end: End, drain: bool) -> n.Transfer:
        walk = end.layout or Pattern.linear(tensor.type.size)
        return n.Transfer(
            "drain" if drain else "fill",
            tensor=param(tensor.name, "tensor"),
            channel=param(fifo.name, "channel"),
            offset=n.Const(walk.offset),
            sizes=walk.sizes,
            strides=walk.strides,
            wait=drain,
            source=tensor.source,
        )

    fills = [transfer(t, *out, False) for t in design.tensors for out in design.outputs(t.name)]
    drains = [transfer(t, *into, True) for t in design.tensors for into in design.inputs(t.name)]
    source = drains[-1].source if drains else NOWHERE
    body: n.Block = (*fills, *drains, n.Finish(source=source))
    return Sequence(n.Program("sequence", tuple(params.values()), body), tuple(params), source)


def required_inputs(design: Design) -> list[Tensor]:
    """Return the tensors that a run reads before it writes them."""
    sequence = host_sequence(design)
    transfers = [step for step in statements(sequence.program.body) if isinstance(step, n.Transfer)]
    if design.origin or not transfers:  # the compiler has marked them, or cores read them in place
        return [tensor for tensor in design.tensors if tensor.role == "input"]
    bound = design.bound(sequence)
    draining: set[str] = set()
    written: set[str] = set()
    required = set()
    for step in statements(sequence.program.body):
        if isinstance(step, n.Finish) and step.wait:
            written |= draining
        elif isinstance(step, n.Transfer) and (tensor := bound.get(step.tensor)):
            if step.direction == "drain":
                draining.add(tensor.name)
            elif tensor.name not in written:
                required.add(tensor.name)
    copied = (tensor.name for tensor in design.tensors if tensor.name not in draining)
    required.update(name for name in copied if copy_directions(design, name) == {"read"})
    return [t for t in design.tensors if t.name in required and t.role != "scratch"]


def copy_directions(design: Design, tensor: str) -> set[str]:
    """Return the directions of the workers' copies of a tensor: "read", "write", both or none."""
    directions = set[str]()
    for worker in design.users(tensor):
        others = (p.name for p in worker.program.params if p.role not in ("reader", "writer"))
        param = dict(zip(worker.uses, others, strict=False)).get(tensor)
        copies = (step for step in statements(worker.program.body) if isinstance(step, n.Copy))
        directions.update(copy.direction for copy in copies if copy.tensor == param)
    return directions
