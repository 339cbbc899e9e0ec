"""The steps from a kernel graph to a design, as passes that each hold a Program.

The compiler works on graphs and blockings, and writes Programs only at the end. These passes follow
a design's schedule again, and write out the Program that each step stands for.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from tileviz.compiler import LoopSchedule, Options, Pass, Stage, TracedKernel, run_passes
from tileviz.compiler.graph.blocking import Blocking, Split
from tileviz.compiler.graph.fusion import with_fused, without_copies
from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.programs import block_program
from tileviz.compiler.graph.rewriting import inlined
from tileviz.compiler.graph.updates import in_place
from tileviz.compiler.nests import Typed, counting, extent, peel, substituted
from tileviz.compiler.partition import Part, partition
from tileviz.design import Design
from tileviz.findings import DesignError, listed, plural, refusal
from tileviz.ir import nodes as n
from tileviz.ir.naming import fresh_identifier
from tileviz.ir.simplify import tidy
from tileviz.ir.verify import verify
from tileviz.ir.walk import map_blocks, map_operands, rewrite, statements
from tileviz.layout import ArrayType
from tileviz.targets import target_named
from tileviz.targets.blocks import mapped_launches
from tileviz.targets.one_program import copies_as_stores, parameters_in
from tileviz.targets.scheduler import Scheduler

Graphs = Mapping[Part, KernelGraph]
Blockings = Mapping[Part, Sequence[Blocking]]


class Fusion(NamedTuple):
    """What a pass on whole arrays decides: the unfused operations, and which of them to fuse."""

    graphs: Sequence[KernelGraph]
    fused: Sequence[str] | None = None


def replayed(design: Design) -> tuple[TracedKernel, Scheduler]:
    """Return the kernel of a design that was compiled as a graph, and what scheduled it."""
    kernel, schedule, target = TracedKernel.of(design), design.schedule, target_named(design.target)
    if not (schedule and schedule.form == "blocks" and schedule.groups):
        raise refusal(
            f"'{design.name}' was compiled as a loop nest, so it has no groups of operations. "
            "Look at it with tv.PassStepper, or compile it with fuse=True.",
            "unsupported",
        )
    return kernel, Scheduler(
        target, partition(kernel), target.options_of(design).following(schedule)
    )


def graph_stages(design: Design) -> list[Stage]:
    """Return the kernel of a design that was compiled as a graph, and each step after it."""
    if not (design.schedule and design.schedule.groups):  # each of its grids is a loop nest
        return run_passes((), LoopSchedule(TracedKernel.of(design), Options()))
    kernel, scheduler = replayed(design)
    steps, options = _Steps(kernel, scheduler), scheduler.options
    stages = run_passes([*steps.fusing(), *steps.tiling()], LoopSchedule(kernel, options))
    if own := scheduler.target.join_stages(*mapped_launches(scheduler, kernel), options):
        return stages + own
    parts = f"{plural(len(design.workers), 'worker')} and {plural(len(design.fifos), 'fifo')}"
    change = (
        "The copies are taken apart from the arithmetic, so that the two overlap, and each buffer "
        f"becomes a fifo. The design has {parts}."
    )
    return [*stages, Stage("group", change, stages[-1].typed, design)]


class _Steps:
    """Makes the passes of one schedule. Each decides a Fusion, or the slowest group's blocking."""

    def __init__(self, kernel: TracedKernel, scheduler: Scheduler) -> None:
        self.kernel, self.scheduler = kernel, scheduler

    def fusing(self) -> Iterator[Pass]:
        """Yield the passes that work on whole arrays."""
        scheduler, unfused = self.scheduler, self.scheduler.unfused
        graphs = {part: without_copies(part.graph) for part in unfused if part.graph}
        yield self._of_graphs(
            "operations",
            f"The work becomes {plural(len(_ops(graphs)), 'operation')} on whole tensors, each of "
            "which stores its result. A transpose or a slice only changes which elements are read.",
            graphs,
            Fusion([*graphs.values()]),
        )
        if splits := [split for graph in unfused.values() for split in graph.splits]:
            yield self._of_graphs(
                "split_reductions",
                f"In {listed(dict.fromkeys(s.operation for s in splits))}, a long reduction would "
                "leave most cores idle. It is cut into pieces, which are then combined.",
                unfused,
                Fusion([*unfused.values()]),
            )
        fused = {
            part: _plainly_fused(unfused[part], g.fused) for part, g in scheduler.graphs.items()
        }
        fusion = Fusion([*unfused.values()], [name for g in fused.values() for name in g.fused])
        count = len(fusion.fused or ())
        change = (
            f"Operations are fused into {plural(len(_ops(fused)), 'group')}, so that "
            f"{plural(count, 'tensor')} need never be stored."
        )
        yield self._of_graphs("fuse", change if count else "Nothing is fused.", fused, fusion)
        if online := [op.name for op in _ops(scheduler.graphs) if op.has_online_softmax]:
            yield self._of_graphs(
                "online_softmax",
                f"In {listed(online)}, the softmax's division moves after the product. Its sums "
                "then grow tile by tile, and shrink whenever the running maximum rises.",
                scheduler.graphs,
                fusion,
            )

    def _of_graphs(self, name: str, change: str, graphs: Graphs, decision: Fusion) -> Pass:
        overwrites = self.scheduler.target.may_overwrite
        graphs = {part: in_place(graph, overwrites) for part, graph in graphs.items()}
        whole = {part: list(map(_in_one_tile, graph.ops)) for part, graph in graphs.items()}
        return Pass(name, change, lambda *_: self._program(whole), lambda *_: decision)

    def tiling(self) -> Iterator[Pass]:
        """Yield the passes that cut the groups into blocks, and deal those to the cores."""
        groups = self.scheduler.groups
        found = [self.scheduler.choices(group)[0] for group in groups]
        chosen = [each.blocking for each in found]
        slowest = max(found, key=lambda each: each.estimate.cycles).blocking

        def step(
            name: str, change: str, blockings: Sequence[Blocking], staged: bool = False
        ) -> Pass:
            by_part = {part: list[Blocking]() for part in self.scheduler.graphs}
            for group, blocking in zip(groups, blockings, strict=True):
                by_part[group.part].append(blocking)
            return Pass(name, change, lambda *_: self._program(by_part, staged), lambda *_: slowest)

        pairs = zip(groups, chosen, strict=True)
        serial = [_on_one_core(group.op, blocking) for group, blocking in pairs]
        padded = [_padded(each, with_reduced=False) for each in serial]
        masked = [_padded(each, with_reduced=True) for each in serial]
        yield step("pad", _padding(padded), padded)
        yield step("mask", _masking(masked, padded), masked)
        yield step("split", _splitting(slowest, chosen), serial)
        yield step("stage", _staging(chosen), serial, staged=True)
        spread = [_with_op(g.op, each) for g, each in zip(groups, chosen, strict=True)]
        yield step("distribute", _distribution(slowest, chosen), spread, staged=True)
        if any(each.sharers > 1 for blocking in chosen for each in blocking.movements):
            yield step("multicast", _multicasting(chosen), spread, staged=True)

    def _program(self, blockings: Blockings, staged: bool = False) -> Typed:
        """Return a Program that runs each part in order, with or without copying its blocks."""
        parts, kernel = self.scheduler.parts, self.kernel
        # A Program reaches a tensor either by copies or in place, and a loop nest does the second.
        copies = staged and all(part.graph for part in parts)
        pieces = {
            part: [_piece(each, staged, copies) for each in blockings[part]]
            if part.graph
            else [(part.kernel.typed, _tensors_of(part.kernel))]
            for part in dict.fromkeys(parts)
        }
        joined = _Joiner(kernel, "tensor" if copies else "buffer")
        for typed, tensors in itertools.chain(*pieces.values()):
            joined.declare(typed, tensors)
        bodies = {
            part: sum(itertools.starmap(joined.body, own), ()) for part, own in pieces.items()
        }
        typed = joined.typed(_in_loops([bodies[part] for part in parts]))
        try:
            verify(*typed)
        except DesignError:
            if staged:
                raise
            # Without copies, each way to overhang a tensor takes a branch, and few can nest.
            return self._program(blockings, staged=True)
        return typed


def _ops(graphs: Graphs) -> list[TensorOp]:
    return [op for graph in graphs.values() for op in graph.ops]


def _plainly_fused(graph: KernelGraph, names: Sequence[str]) -> KernelGraph:
    """Return a graph fused without the online softmax, unless the later fusions need that."""
    try:
        return with_fused(graph, names, inlined)
    except DesignError:
        return with_fused(graph, names)


# Blockings that stop short of the chosen one


def _in_one_tile(op: TensorOp) -> Blocking:
    return Blocking(op, tuple(Split(axis, axis.size) for axis in op.all_axes))


def _with_op(op: TensorOp, blocking: Blocking) -> Blocking:
    """Return the same splits of an operation in its plain form, which reads its tables whole."""
    splits = [split for split in blocking.splits if split.axis in op.all_axes]
    splits += (Split(axis, axis.size) for axis in op.all_axes if axis not in blocking.by_axis)
    return replace(blocking, op=op, splits=tuple(splits))


def _on_one_core(op: TensorOp, blocking: Blocking) -> Blocking:
    splits = (split._replace(cores=1) for split in _with_op(op, blocking).splits)
    return Blocking(op, tuple(splits))


def _padded(blocking: Blocking, *, with_reduced: bool) -> Blocking:
    """Return one tile for all of a blocking, in which its axes are rounded up to whole tiles."""
    reduced = {term.bound_axis for term in blocking.op.reductions}
    grown = [axis for axis in blocking.op.all_axes if with_reduced or axis not in reduced]
    splits = (Split(s.axis, s.padded if s.axis in grown else s.axis.size) for s in blocking.splits)
    return replace(blocking, splits=tuple(splits))


# Sentences


def _growths(blockings: Sequence[Blocking], earlier: Sequence[Blocking] = ()) -> str:
    done = {(each.op, split) for each in earlier for split in each.splits}
    grown = [
        f"axis {s.axis.name} of '{each.op.name}' grows from {s.axis.size:,} to {s.tile:,}"
        for each in blockings
        for s in each.splits
        if s.tile > s.axis.size and (each.op, s) not in done
    ]
    return "; ".join(grown[:3]) + (f"; and so do {len(grown) - 3} more" if grown[3:] else "")


def _padding(padded: Sequence[Blocking]) -> str:
    if grown := _growths(padded):
        return f"To make whole tiles, {grown}. The new elements read as 0, and are not written."
    return "The results already make whole tiles, so they are not padded."


def _masking(masked: Sequence[Blocking], padded: Sequence[Blocking]) -> str:
    if grown := _growths(masked, padded):
        return (
            f"The reduced axes are padded too: {grown}. Where a 0 there would change the result, "
            "np.where puts a neutral value in its place."
        )
    return "The reduced axes already make whole tiles, so nothing needs a mask."


def _splitting(shown: Blocking, chosen: Sequence[Blocking]) -> str:
    tiles = ", ".join(f"{split.tile:,} along {split.axis.name}" for split in shown.splits)
    rest = " The other groups have tiles of their own." if chosen[1:] else ""
    return (
        f"Each axis becomes a loop over tiles. A tile of '{shown.op.name}' is "
        f"{tiles or 'one element'}.{rest} A reduction adds each tile to its total."
    )


def _staging(chosen: Sequence[Blocking]) -> str:
    most = max(sum(m.type.nbytes * m.depth for m in each.movements) for each in chosen)
    gathered = [g.table.tensor for each in chosen for g in each.op.gathers.values()]
    rows = (
        f" Of {listed(gathered)}, the target copies only the rows that it needs."
        if gathered
        else ""
    )
    return (
        "Blocks are copied into a core's own buffers, outside any loop that does not change them. "
        f"With their spare copies, those buffers take up to {most:,} bytes.{rows}"
    )


def _distribution(shown: Blocking, chosen: Sequence[Blocking]) -> str:
    if not shown.spread:
        return f"One core does all the tiles of '{shown.op.name}'."
    axes = " and ".join(f"{split.cores:,} along {split.axis.name}" for split in shown.spread)
    return f"The tiles of '{shown.op.name}' are dealt to {shown.cores:,} cores in turn: {axes}." + (
        " Each other group is dealt in its own way." if chosen[1:] else ""
    )


def _multicasting(chosen: Sequence[Blocking]) -> str:
    shared = [(each, m) for each in chosen for m in each.movements if m.sharers > 1]
    sent = dict.fromkeys(m.box.part.tensor for each, m in shared if each.multicast)
    if not sent:
        names = listed(dict.fromkeys(m.box.part.tensor for _, m in shared))
        return f"Several cores need the same blocks of {names}, and each fetches them for itself."
    return (
        f"Several cores need the same blocks of {listed(sent)} at the same time. One read now "
        "serves them all. The Program stays as it was, but less data leaves DRAM."
    )


# Programs


def _piece(blocking: Blocking, staged: bool, copies: bool) -> tuple[Typed, Mapping[str, str]]:
    """Return the Program of one group, and the tensor of each parameter that is one."""
    typed, tensors, *_ = block_program(blocking)
    (cores,), body = peel(typed.body, 1)
    if extent(cores) == 1:
        typed = typed.with_body(substituted(body, {cores.var: n.Const(0)}))
    typed = typed if copies else copies_as_stores(typed)
    return (typed if staged else _unstaged(typed, tensors)), tensors


def _unstaged(typed: Typed, tensors: Mapping[str, str]) -> Typed:
    """Return a Program that uses a box of a tensor in place, wherever that is never clipped."""
    shapes = {p.name: type.shape for p, type in zip(typed.program.params, typed.types, strict=True)}
    stores = Counter(s.target.base for s in statements(typed.body) if isinstance(s, n.Store))
    boxes: dict[str | int, n.Ref] = {}

    def is_whole_buffer(ref: n.Expr) -> bool:
        return (
            isinstance(ref, n.Ref)
            and ref.base not in tensors
            and not ref.index
            and stores[ref.base] == 1
        )

    def is_box(ref: n.Expr) -> bool:
        return isinstance(ref, n.Ref) and ref.base in tensors

    def without_copies(block: n.Block) -> Iterator[n.Stmt]:
        for step in block:
            match step:
                case n.For():
                    yield map_blocks(step, lambda inner: tuple(without_copies(inner)))
                case n.Store(buffer, n.Ref() as box) if is_box(box) and is_whole_buffer(buffer):
                    boxes[buffer.base] = box
                case n.Store(box, n.Ref() as buffer) if is_box(box) and is_whole_buffer(buffer):
                    boxes[buffer.base] = box
                case _:
                    yield step

    def in_place(node: Any) -> Any:
        if not (isinstance(node, n.Ref) and (box := boxes.get(node.base))):
            return map_operands(node, in_place)
        whole = tuple(n.Slice(n.Const(0), size) for size in shapes[str(box.base)])
        return n.Ref(box.base) if box.index == whole else box

    body = tuple(without_copies(typed.body))
    return typed.with_body(tidy(rewrite(body, lambda step: [in_place(step)])))


def _tensors_of(nest: TracedKernel) -> dict[str, str]:
    return dict(zip((param.name for param in nest.program.params), nest.tensors, strict=False))


def _in_loops(bodies: Sequence[n.Block]) -> n.Block:
    """Return some blocks in order, with a loop for each run of equal ones."""
    joined: list[n.Stmt] = []
    for body, run in itertools.groupby(bodies):
        loop = counting(-1, count := len(list(run)), body[0].source, "step")
        joined += [structs.replace(loop, body=body)] if count > 1 else body
    return tuple(joined)


class _Joiner:
    """Gives several Programs one set of parameters: the kernel's tensors, and then the rest."""

    def __init__(self, kernel: TracedKernel, role: n.Role) -> None:
        self.name, self.role = kernel.program.name, role
        self.types: dict[n.Param, ArrayType] = {}
        self.tensors = {
            name: self._added(name, role, type) for name, type in kernel.tensors.items()
        }

    def _added(self, wish: str, role: n.Role, type: ArrayType) -> str:
        name = fresh_identifier(wish, [param.name for param in self.types])
        self.types[n.Param(name, role)] = type
        return name

    def declare(self, typed: Typed, tensors: Mapping[str, str]) -> None:
        """Add the scratch tensors of a Program, so that no buffer takes one's name."""
        for param, type in zip(typed.program.params, typed.types, strict=True):
            if (tensor := tensors.get(param.name)) and tensor not in self.tensors:
                self.tensors[tensor] = self._added(tensor, self.role, type)

    def body(self, typed: Typed, tensors: Mapping[str, str]) -> n.Block:
        """Add the buffers that a Program uses, and return its body with the new names."""
        used = {*parameters_in(typed.body)}
        names: dict[str | int, str] = {param: self.tensors[name] for param, name in tensors.items()}
        for param, type in zip(typed.program.params, typed.types, strict=True):
            if param.name not in tensors and param.name in used:
                names[param.name] = self._added(param.name, "buffer", type)

        def renamed(node: Any) -> Any:
            if isinstance(node, n.Ref) and node.base in names:
                node = structs.replace(node, base=names[node.base])
            if isinstance(node, n.Copy):
                node = structs.replace(node, tensor=names[node.tensor])
            return map_operands(node, renamed)

        return rewrite(typed.body, lambda step: [renamed(step)])

    def typed(self, body: n.Block) -> Typed:
        program = n.Program(self.name, tuple(self.types), ())
        return Typed(program, tuple(self.types.values())).with_body(body)
