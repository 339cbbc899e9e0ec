"""Cuts a kernel into parts that run in order: graphs, and the loop nests that cannot be raised.

for t in tv.range(100):                 a graph for both grids, which runs 100 times
    for i in tv.grid(n): ...       →
    for i in tv.grid(n): ...
for i in tv.grid(n): out[ids[i]] = ...  a loop nest

Only tensors pass from one part to the next, so each part is a kernel that updates them in place.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from tileviz.compiler.graph.loop_raising import raised
from tileviz.compiler.graph.model import KernelGraph
from tileviz.compiler.graph.raising import kernel_graph
from tileviz.compiler.graph.updates import with_results
from tileviz.compiler.grid import Grid, require_writes
from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.legality import check_kernel
from tileviz.compiler.nests import Typed, counting, peel, spelled_out, substituted, wrap
from tileviz.compiler.scratch import privatised, promoted, spilled
from tileviz.findings import DesignError, Finding, error
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.constants import folded
from tileviz.ir.dependence import TooManyPoints
from tileviz.ir.naming import fresh_name
from tileviz.ir.simplify import renumber
from tileviz.ir.walk import refs, rewrite, statements

_MOST_PARTS = 1024
_MOST_CASES = 2**24  # of an access, to list where strides do not show that steps are independent


@dataclass(frozen=True, eq=False)
class Part:
    """Some statements of a kernel, with their graph if they could be raised."""

    kernel: TracedKernel
    graph: KernelGraph | None


def partition(kernel: TracedKernel) -> list[Part]:
    """Return a kernel's parts in order. One that runs several times is listed as often."""
    if kernel.is_function and _only_returns(kernel):
        return [Part(kernel, kernel_graph(kernel))]
    require_writes(kernel)
    typed = kernel.typed.with_body(spelled_out(kernel.typed))
    typed, private = privatised(typed, len(kernel.tensors))
    time_steps = (
        s.body for s in statements(typed.body) if isinstance(s, n.For) and _is_time_loop(s)
    )
    typed = spilled(typed, _is_nest, [typed.body, *time_steps])
    whole = _Partitioner(kernel, typed, private)
    if graph := whole.graph(typed.body):
        return _with_results(kernel, [Part(whole.kernel(typed.body), graph)])
    users = Counter(name for unit in _units(typed.body) for name in _parameters(unit))
    users.update(name for s in typed.body if _is_time_loop(s) for name in _parameters((s,)))
    typed = promoted(kernel, typed, [name for name, count in users.items() if count > 1])
    return _with_results(kernel, list(_Partitioner(kernel, typed, private).parts(typed.body)))


def _only_returns(function: TracedKernel) -> bool:
    """Return whether a function has no loop or scratch memory, and changes none of its inputs."""
    body, inputs = function.program.body, [t for t in function.declared() if t.role == "input"]
    stores = sum(isinstance(statement, n.Store) for statement in body)
    has_updates = stores + len(inputs) > len(function.tensors)
    return not (has_updates or function.scratch or any(map(_is_nest, body)))


class _Partitioner:
    def __init__(self, kernel: TracedKernel, typed: Typed, private: Iterable[str]) -> None:
        self.whole, self.typed, self.private = kernel, typed, set(private)
        params = [param.name for param in typed.program.params]
        self.names = dict(zip(params, kernel.tensors, strict=False))  # of each parameter's tensor
        self.types = dict(zip(params, typed.types, strict=True))
        self.types |= {param: kernel.tensors[name] for param, name in self.names.items()}
        for param in params[len(kernel.tensors) :]:
            self.names[param] = fresh_name(param, [*self.names.values()])
        self.taken = {*params, *self.names.values()}
        self.graph, self._parts = functools.cache(self._graph), functools.cache(self._unit_parts)

    def parts(self, block: n.Block) -> Iterator[Part]:
        """Yield the parts of a block. Neighbours that can be raised share a graph."""
        for is_raised, group in itertools.groupby(_units(block), lambda u: bool(self.graph(u))):
            units = list(group)
            if is_raised and self.graph(joined := renumber(tuple(itertools.chain(*units)))):
                units = [joined]
            for unit in units:
                yield from self._parts(unit)

    def kernel(self, body: n.Block) -> TracedKernel:
        """Return some statements as a kernel of the tensors that they use."""
        whole, used = self.whole, _parameters(body)
        own = [param for param in self.names if param in used]
        params = tuple(n.Param(param, "buffer") for param in own)
        return TracedKernel(
            n.Program(whole.program.name, params, body),
            {self.names[param]: self.types[param] for param in own},
            {param: sides for param, sides in whole.windows.items() if param in used},
            whole.source,
            private=frozenset(self.names[param] for param in self.private & used),
        )

    def _graph(self, block: n.Block) -> KernelGraph | None:
        """Return a block's graph if it can be raised. A race or a bad index is refused."""
        found = [f for s in block if _is_nest(s) for f in self._findings(_as_grid(s))]
        if wrong := [finding for finding in found if finding.code in ("race", "bounds")]:
            raise DesignError(*wrong)
        try:
            graph = None if found else raised(self.kernel(block), self.taken)
        except DesignError:
            return None
        self.taken.update(graph.types if graph else ())
        return graph

    def _findings(self, grid: n.Block) -> list[Finding]:
        if not any(isinstance(s, n.Store) for s in statements(grid)):
            return []
        checked = Grid.of(self.kernel(grid))
        try:
            return check_kernel(checked, _MOST_CASES, scatters=True)
        except TooManyPoints:
            return check_kernel(checked, scatters=True)

    def _unit_parts(self, unit: n.Block) -> list[Part]:
        if graph := self.graph(unit):
            return [Part(self.kernel(unit), graph)]
        loop = unit[0]
        if not (isinstance(loop, n.For) and _is_time_loop(loop)):
            return [Part(self.kernel(_as_grid(loop) if _is_nest(loop) else unit), None)]
        # If no step ever needs another's results, each can take all the time steps in turn.
        grid, step = peel(loop.body)
        turned = renumber(wrap(grid, (replace(loop, body=step),)))
        if grid and not self._findings(turned):
            return [Part(self.kernel(turned), None)]
        parts: list[Part] = []
        for trip in steps(loop) or ():
            parts += self.parts(
                renumber(_folded(substituted(loop.body, {loop.var: n.Const(trip)})))
            )
            if len(parts) > _MOST_PARTS:
                message = (
                    f"These time steps take over {_MOST_PARTS:,} launches. Compile fewer, and give "
                    "the results of each run to the next."
                )
                raise DesignError(error("limit", message, at=loop.source))
        return parts


def _with_results(kernel: TracedKernel, parts: list[Part]) -> list[Part]:
    """Return the parts, each of which stores only the tensors that are needed after it."""

    @functools.cache
    def pruned(part: Part, needed: frozenset[str]) -> Part:
        return Part(part.kernel, with_results(part.graph, needed)) if part.graph else part

    needed, done = set(kernel.tensors), []
    for part in reversed(parts):
        done.append(part := pruned(part, frozenset(needed.intersection(part.kernel.tensors))))
        ops = part.graph.ops if part.graph else None
        needed.update(part.kernel.tensors if ops is None else (t for op in ops for t in op.inputs))
    return [part for part in reversed(done) if not part.graph or part.graph.ops]


def _units(block: n.Block) -> Iterator[n.Block]:
    """Yield each loop or condition alone, and each run of other statements."""
    for is_nest, run in itertools.groupby(block, _is_nest):
        for unit in [(each,) for each in run] if is_nest else [tuple(run)]:
            if any(isinstance(s, n.Store) for s in statements(unit)):
                yield renumber(unit)


def _is_nest(statement: n.Stmt) -> bool:
    return isinstance(statement, n.For | n.If)


def _is_time_loop(statement: n.Stmt) -> bool:
    """Return whether a statement is a loop in order, of a known length, with a grid inside."""
    if not isinstance(statement, n.For) or statement.parallel or steps(statement) is None:
        return False
    return any(isinstance(s, n.For) and s.parallel for s in statements(statement.body))


def _as_grid(nest: n.Stmt) -> n.Block:
    """Return a nest as a grid, which has one step if the nest is none."""
    only = counting(-1, 1, nest.source, parallel=True)
    return renumber(wrap([] if peel((nest,))[0] else [only], (nest,)))


def _parameters(block: n.Block) -> set[str]:
    return {str(ref.base) for statement in statements(block) for ref in refs(statement)}


def _folded(block: n.Block) -> n.Block:
    """Return a block with its arithmetic on constants done, so that alike trips are equal."""

    def chosen(statement: n.Stmt) -> n.Block:
        match statement := folded(statement):
            case n.If(n.Const() as condition, body, otherwise):
                return _folded(body if condition.number else otherwise)
        return (statement,)

    return rewrite(block, chosen)
