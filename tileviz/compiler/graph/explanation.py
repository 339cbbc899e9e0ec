"""Says in plain words what a blocking does, and why a tensor was not fused."""

import math
from collections import defaultdict

from tileviz.compiler.graph.blocking import Blocking, Movement
from tileviz.compiler.graph.cost import CostModel, Estimate
from tileviz.compiler.graph.fusion import Judge, merged, total_cycles
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.design.schedule import BlockReport, Explanation
from tileviz.findings import listed, plural
from tileviz.ir.tensor import AffineIndex, Axis, TensorSlice


def explained(blocking: Blocking, estimate: Estimate, model: CostModel) -> Explanation:
    """Return what follows from a blocking."""
    op = blocking.op
    reads = ", ".join(dict.fromkeys(_indexed(m.box.part) for m in blocking.movements if m.is_read))
    formula = f"It computes {_indexed(op.target)}{f' from {reads}' if reads else ''}."
    if op.has_online_softmax:
        formula += " Its softmax takes one pass, with a running maximum."
    if any(term.dtype == "float64" and term.op == "cast" for term in op.terms):
        formula += " It converts to float64, as NumPy does. If float32 is enough, use .astype()."
    meanings = tuple((axis.name, _meaning(op, axis)) for axis in op.all_axes)
    blocks = tuple(
        BlockReport(each.box.part.tensor, each.type.shape, each.depth, _movement(blocking, each))
        for each in blocking.movements
    )
    return Explanation(formula, meanings, blocks, round(estimate.cycles), _limit(estimate, model))


def why_stored(graph: KernelGraph, op: TensorOp, judge: Judge) -> str:
    """Return why the fusion left the result of one of a graph's operations in memory."""
    consumers = graph.consumers(op)
    names = listed(each.name for each in consumers)
    if len(consumers) > 1 and not op.is_elementwise:
        return f"each of {names} would have to repeat its reduction"
    after = [merged(graph.terms, op, each) for each in consumers]
    if not all(after):
        return f"{names} cannot compute the elements that it needs block by block"
    if (together := total_cycles(judge, after)) == math.inf:
        return f"no blocks of it and {names} together fit in a core"
    apart = total_cycles(judge, (op, *consumers))
    return (
        f"fusing it into {names} would take about {round(together):,} cycles, "
        f"against {round(apart):,}"
    )


def _indexed(part: TensorSlice) -> str:
    return f"{part.tensor}[{', '.join(map(_index, part.ranges))}]"


def _index(index: AffineIndex) -> str:
    parts = [{1: "", -1: "-"}.get(step, f"{step}*") + axis.name for axis, step in index.steps]
    parts += [str(index.start)] if index.start or not parts else []
    return " + ".join(parts).replace("+ -", "- ")


def _meaning(op: TensorOp, axis: Axis) -> str:
    """Return the dimensions that an axis runs along, such as "rows of a and out"."""
    places = defaultdict[str, dict[str, None]](dict)
    for part in (*op.loads, op.target):
        for at, index in enumerate(part.ranges):
            if axis in dict(index.steps):
                nouns = {1: "columns" if at else "elements", 2: "rows"}
                noun = nouns.get(len(part.ranges) - at, f"dimension {at}")
                places[noun][part.tensor] = None
    text = "; ".join(f"{noun} of {', '.join(names)}" for noun, names in places.items())
    is_reduced = any(term.bound_axis == axis for term in op.reductions)
    return f"{text} (reduced)".strip() if is_reduced else text


def _movement(blocking: Blocking, movement: Movement) -> str:
    if not movement.is_read:
        return f"writes {plural(movement.blocks, 'block')}"
    rounds = blocking.count(tuple(a for a in movement.loops if a not in movement.box.part.axes))
    text = f"reads {plural(movement.blocks // rounds, 'block')}"
    if rounds > 1:
        text += f", {rounds:,} times over"
    elif any(len(other.loops) > len(movement.loops) for other in blocking.movements):
        text += ", which stays in place" if movement.blocks == 1 else ", each held while it is used"
    if movement.sharers > 1:
        cores = f"{movement.sharers:,} cores"
        text += f"; multicast to {cores}" if blocking.multicast else f"; {cores} each read the same"
    return text


def _limit(estimate: Estimate, model: CostModel) -> str:
    parts = {"computing": estimate.compute, "DRAM": estimate.dram, "the links": estimate.links}
    parts["starting the launch"] = model.launch_cycles
    (first, most), *others = sorted(parts.items(), key=lambda part: -part[1])
    rest = ", ".join(f"{name} {round(cycles):,}" for name, cycles in others if round(cycles))
    return (
        f"It is limited by {first}, at about {round(most):,} cycles{f' ({rest})' if rest else ''}. "
        f"Its blocks take {estimate.memory:,} of a core's {model.memory:,} free bytes."
    )
