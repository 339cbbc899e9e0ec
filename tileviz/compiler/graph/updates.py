"""Stores a graph's results in the tensors that they update.

An operation computes a new tensor, so that of `x += 1` is `x_new` for as long as any operation may
still read the old `x`. `KernelGraph.updates` lists such tensors.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from tileviz.compiler.graph.model import KernelGraph, TensorOp
from tileviz.compiler.graph.rewriting import rewritten
from tileviz.ir.tensor import TensorSlice, Term


def with_results(graph: KernelGraph, needed: Collection[str]) -> KernelGraph:
    """Return a graph that updates only some tensors. Those that it never reads are just outputs."""
    updates = {new: old for new, old in graph.updates.items() if old in needed}
    graph = replace(graph, outputs=tuple(updates), updates=updates).with_ops({})
    read = {name for op in graph.ops for name in op.inputs}
    graph = _renamed(graph, {new: old for new, old in updates.items() if old not in read})
    return replace(graph, inputs={k: type for k, type in graph.inputs.items() if k in read})


def in_place(graph: KernelGraph, may_overwrite: Callable[[TensorOp], bool]) -> KernelGraph:
    """Return a graph whose operations overwrite its inputs. It can then be rewritten no further.

    Where another block or a later operation still needs the old values, a last copy does so.
    """
    safe, copies = dict[str, str](), list[TensorOp]()
    for at, op in enumerate(graph.ops):
        if not (old := graph.updates.get(op.name)):
            continue
        target = op.target._replace(tensor=old)
        is_own = old not in op.inputs or (_reads_own_block(op, target) and may_overwrite(op))
        if is_own and all(old not in later.inputs for later in graph.ops[at + 1 :]):
            safe[op.name] = old
        else:
            copies.append(
                TensorOp(target, graph.terms.load(op.target, op.value.dtype), (), op.source)
            )
    outputs = tuple(graph.updates.get(name, name) for name in graph.outputs)
    graph = _renamed(graph, safe)
    return replace(graph, ops=(*graph.ops, *copies), outputs=outputs, updates={})


def _reads_own_block(op: TensorOp, target: TensorSlice) -> bool:
    """Return whether each block of an operation's result needs only the elements it replaces."""
    is_reduced = any(term.bound_axis in op.axes for term in op.reductions)
    return not is_reduced and all(load == target for load in op.loads if load[0] == target.tensor)


def _renamed(graph: KernelGraph, names: Mapping[str, str]) -> KernelGraph:
    def load(term: Term) -> Term:
        if term.op != "load" or term.detail.tensor not in names:
            return term
        return graph.terms.load(term.detail._replace(tensor=names[term.detail.tensor]), term.dtype)

    def moved(op: TensorOp) -> TensorOp:
        target = op.target._replace(tensor=names.get(op.name, op.name))
        return replace(op, target=target, value=rewritten(graph.terms, op.value, load))

    outputs = tuple(names.get(name, name) for name in graph.outputs)
    updates = {new: old for new, old in graph.updates.items() if new not in names}
    ops = tuple(map(moved, graph.ops)) if names else graph.ops
    return replace(graph, ops=ops, outputs=outputs, updates=updates)
