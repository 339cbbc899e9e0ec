"""Finds builder calls that make a design, by trying each on a builder of its own.

A call is kept only if all that it makes agrees with the design, order included. Whatever no call
can make is changed afterwards, field by field, so every design has a plan.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from tileviz.design import Builder, Design, Fifo, Link, Sequence, Tensor, Worker
from tileviz.design.inference import default_chunk
from tileviz.design.model import Element, Node
from tileviz.emit.python.bodies import Function
from tileviz.emit.python.spellings import Spellings, Step, is_stock, named, step
from tileviz.findings import DesignError
from tileviz.kernels import Kernel

_NODE_SHELVES = ("tensors", "workers", "links")
_SHELVES = (*_NODE_SHELVES, "fifos", "buffers", "barriers")
_HINTS = ("inferred", "position")  # for the Studio; they change nothing that runs


class Plan(NamedTuple):
    steps: list[tuple[Step, Any]]  # each with what it returned
    untraced: Sequence | None  # a host sequence that the builder cannot make


def plan(design: Design) -> Plan:
    return _Planner(design).plan()


class _Planner(Builder):
    def __init__(self, goal: Design) -> None:
        super().__init__(goal.target, name=goal.name)
        self.goal, self.spellings = goal, Spellings(goal, self)
        self.steps: list[tuple[Step, Any]] = []

    def plan(self) -> Plan:
        goal = self.goal
        for shelf in ("buffers", "barriers"):
            self._make_rest(shelf)
        while heads := [part for shelf in _NODE_SHELVES if (part := self._next(shelf))]:
            if self._make_one(heads):
                continue
            # An output that comes before what feeds it must state its shape.
            shaped = [replace(t, inferred=False) for t in heads if isinstance(t, Tensor)]
            if fifo := self._next("fifos"):
                self._do(self.spellings.bare(fifo))
            elif not self._make_one(shaped):
                self._do(self.spellings.bare(heads[0]))
        self._make_rest("fifos")
        self._add_kernels(len(goal.kernels))
        if sequence := self.spellings.sequence():
            self._try(sequence, None)
        for change in list(self._changes()):
            self._do(change)
        return Plan(self.steps, None if self._design.sequence else goal.sequence)

    def _next(self, shelf: str) -> Any:
        return next(iter(getattr(self.goal, shelf)[len(getattr(self._design, shelf)) :]), None)

    def _make_one(self, parts: Iterable[Node]) -> bool:
        return any(self._try(call, part) for part in parts for call in self.spellings.of(part))

    def _make_rest(self, shelf: str) -> None:
        while part := self._next(shelf):
            self._do(self.spellings.bare(part))

    def _add_kernels(self, count: int) -> None:
        for kernel in self.goal.kernels[len(self._design.kernels) : count]:
            name = kernel.name if is_stock(kernel) and kernel.name != kernel.stock else None
            self._do(step("kernel", kernel, name=name))

    def _do(self, call: Step, part: Element | None = None) -> None:
        result = getattr(self, call.method)(*call.args, **call.options)
        # Where a stand-in was traced, put what the printed function will give.
        if call.method == "sequence":
            self._design = replace(self._design, sequence=self.goal.sequence)
        elif isinstance(part, Worker) and isinstance(call.args[0], Function):
            self.update(self._design.workers[-1].name, program=part.program)
        self.steps.append((call, result))

    def _try(self, call: Step, part: Element | None) -> bool:
        before, count = self._design, len(self.steps)
        if not all(name in before.by_name for name in named([*call.args, *call.options.values()])):
            return False
        try:
            if call.args and isinstance(call.args[0], Kernel):
                self._add_kernels(self.goal.kernels.index(call.args[0]))
            self._do(call, part)
            if part is None or self._agrees(before):
                return True
        except DesignError:
            pass
        self._design = before
        del self.steps[count:]
        return False

    def _agrees(self, before: Design) -> bool:
        """Whether all that is built could still become the design."""
        for shelf in _SHELVES:
            built, wanted = getattr(self._design, shelf), getattr(self.goal, shelf)
            if len(built) > len(wanted):
                return False
            for mine, part in zip(built, wanted, strict=False):
                if before.by_name.get(mine.name) is not mine and not self._leads_to(mine, part):
                    return False
        return self._design.kernels == self.goal.kernels[: len(self._design.kernels)]

    def _leads_to(self, mine: Any, part: Element) -> bool:
        differing = _differences(mine, part).keys() - _HINTS
        if isinstance(part, Fifo):
            if mine.producer is None:
                differing -= {"producer"}
            if mine.consumers == part.consumers[: len(mine.consumers)]:
                differing -= {"consumers"}
            if self._will_be_rechunked(mine, part):
                differing -= {"type"}
        elif isinstance(part, Tensor) and (self.goal.sequence or not self._is_attached(part)):
            differing -= {"role"}
        return not differing

    def _is_attached(self, tensor: Tensor) -> bool:
        return len(self.goal.inputs(tensor.name)) + len(self.goal.outputs(tensor.name)) == 1

    def _will_be_rechunked(self, mine: Fifo, fifo: Fifo) -> bool:
        """A split resizes the objects of an input that left their size open."""
        nodes = [self.goal.by_name.get(end.node or "") for end in fifo.ends]
        match nodes:
            case [Tensor() as tensor, Link(kind="split") as link] if mine.inferred:
                branches = len(self.goal.outputs(link.name)) or 1
                return not mine.consumers and fifo.type == default_chunk(tensor.type, branches)
        return False

    def _changes(self) -> Iterator[Step]:
        for mine, part in zip(self._design.elements, self.goal.elements, strict=True):
            if changes := _differences(mine, part):
                yield step("update", part.name, **changes)


def _differences(mine: Element, part: Element) -> dict[str, Any]:
    return {name: value for name, value in asdict(part).items() if getattr(mine, name) != value}
