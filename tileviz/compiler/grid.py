"""A kernel as a grid of steps, and every access that one step makes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from tileviz.compiler.kernel import TracedKernel
from tileviz.compiler.nests import Typed, counting, extent, peel, spelled_out, wrap
from tileviz.findings import DesignError, Source, error
from tileviz.ir import nodes as n
from tileviz.ir.affine import steps
from tileviz.ir.facts import QUEUEING, needs_host
from tileviz.ir.footprint import Access, Counts, Footprint, accesses_in, footprints, spans
from tileviz.ir.walk import map_blocks, rewrite, statements

_ALLOWED = (n.Let, n.Store, n.For, n.If)
_QUEUED = "is for a coprocessor's queues. Compile with target='coproc', or leave it out."
_ONE_GRID = (
    "A kernel that synchronises, or that is exported from its loops, must be one tv.grid with no "
    "tv.local. Leave out any tv.sync, queue or thread, or make each grid a kernel of its own."
)


@dataclass(frozen=True)
class Grid:
    """A kernel as one nest of parallel loops, whose body is a step."""

    kernel: TracedKernel
    typed: Typed

    @classmethod
    def of(cls, kernel: TracedKernel) -> "Grid":
        """Return a kernel's grid. A kernel with no `tv.grid` is a grid of one step."""
        typed = kernel.typed
        body = spelled_out(typed)
        if kernel.scratch:
            raise _refusal(_ONE_GRID, kernel.source)
        for statement in statements(body):
            if isinstance(statement, QUEUEING):
                raise _refusal(f"This line {_QUEUED}", statement.source)
            if not isinstance(statement, _ALLOWED):
                raise _refusal(
                    "A kernel may hold only arithmetic, loops and conditions.", statement.source
                )
        if not peel(body)[0]:
            if inner := [s for s in statements(body) if isinstance(s, n.For) and s.parallel]:
                raise _refusal(_ONE_GRID, inner[-1].source)
            only = counting(next(typed.fresh_variables()), 1, kernel.source, parallel=True)
            body = wrap([only], body)
        require_writes(kernel)
        axes, step = peel(_labelled(body))
        if not all(map(steps, axes)):
            raise _refusal("This grid has no steps. Give each axis 1 or more.", kernel.source)
        return cls(kernel, typed.with_body(wrap(axes, rewrite(step, _in_order))))

    @cached_property
    def axes(self) -> dict[int, int]:
        """The extent of each grid variable."""
        return {loop.var: extent(loop) for loop in peel(self.typed.body)[0]}

    @property
    def step(self) -> n.Block:
        return peel(self.typed.body)[1]

    @cached_property
    def accesses(self) -> list[Access]:
        """The accesses of one step, in the order in which it makes them."""
        return accesses_in(self.step)

    @cached_property
    def wide(self) -> Typed:
        return self.typed.widened()

    def is_widened(self, tensor: str) -> bool:
        slot = self.typed.facts.slots[tensor]
        return self.wide.types[slot] != self.typed.types[slot]

    def shape(self, tensor: str) -> tuple[int, ...]:
        return self.typed.facts.scope[tensor].shape

    def name(self, tensor: str) -> str:
        """Return what the user calls a parameter."""
        return list(self.kernel.tensors)[self.typed.facts.slots[tensor]]

    def spans(self, ref: n.Ref) -> list[n.Slice]:
        return spans(ref, self.typed.facts)

    def is_at_data(self, access: Access) -> bool:
        """Return whether an index of an access depends on data."""
        return any(map(self.typed.facts.reads_memory, access.ref.index))

    def footprint(self, accesses: Sequence[Access], counts: Counts) -> list[Footprint]:
        """Return, for each axis of one tensor, a strided range that covers all the accesses.

        On an axis where they move apart, it is all that they touch over `counts`.
        """
        known, each = self._footprints.setdefault((*counts.items(),), {}), []
        for access in accesses:
            if id(access) not in known:
                known[id(access)] = footprints(access, counts, self.typed.facts)
            each.append(known[id(access)])
        return [_strided_union(axis, counts) for axis in zip(*each, strict=True)]

    @cached_property
    def written_regions(self) -> list[list[Access]]:
        """Groups of accesses to one part of one tensor, of which at least one writes."""
        regions: list[list[Access]] = []
        hulls = {
            id(access): [axis.across(self.axes) for axis in self.footprint([access], self.axes)]
            for access in self.accesses
        }

        def meet(one: Access, other: Access) -> bool:
            pairs = zip(hulls[id(one)], hulls[id(other)], strict=False)
            return one.tensor == other.tensor and all(a <= d and c <= b for (a, b), (c, d) in pairs)

        for access in self.accesses:
            touching = [each for each in regions if any(meet(access, other) for other in each)]
            regions = [each for each in regions if all(each is not t for t in touching)]
            members = {id(member) for member in itertools.chain([access], *touching)}
            regions.append([each for each in self.accesses if id(each) in members])
        return [region for region in regions if any(access.writes for access in region)]

    @cached_property
    def _footprints(self) -> dict[object, dict[int, list[Footprint]]]:
        return {}


def require_writes(kernel: TracedKernel) -> None:
    """Refuse a kernel that has no result, such as one that says `out = a + b`.

    One that synchronises a coprocessor's queues may be there just to show how they wait.
    """
    if any(map(needs_host, kernel.program.body)):
        return
    tensors = {param.name for param in kernel.program.params[: len(kernel.tensors)]}
    stores = (s for s in statements(kernel.program.body) if isinstance(s, n.Store))
    if not any(store.target.base in tensors for store in stores):
        raise _refusal("This kernel writes no tensor. Assign to an element of one.", kernel.source)


def _strided_union(axis: Sequence[Footprint], counts: Counts) -> Footprint:
    if (union := Footprint.union(*axis)).is_strided:
        return union
    return Footprint.union(*(Footprint.strided({}, *f.across(counts), f.is_gather) for f in axis))


def _labelled(block: n.Block, depth: int = 0) -> n.Block:
    """Name each loop's variable once, so that it can be followed from pass to pass."""

    def label(statement: n.Stmt) -> n.Stmt:
        if not isinstance(statement, n.For):
            return map_blocks(statement, lambda inner: _labelled(inner, depth))
        name = n.Label(chr(ord("i") + depth))
        return replace(statement, label=name, body=_labelled(statement.body, depth + 1))

    return tuple(map(label, block))


def _in_order(statement: n.Stmt) -> list[n.Stmt]:
    """Make a grid inside a step a serial loop, as it stays on one core."""
    is_loop = isinstance(statement, n.For)
    return [replace(statement, parallel=False, threads=False) if is_loop else statement]


def _refusal(message: str, source: Source) -> DesignError:
    return DesignError(error("unsupported", message, at=source))
