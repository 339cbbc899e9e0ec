"""The input and the output of code generation: an actor's Plan, and the source written for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from tileviz.compiler.cycles import CostModel, KnownCycles
from tileviz.ir import Program
from tileviz.ir import nodes as n
from tileviz.ir.facts import facts_of
from tileviz.ir.verify import ParamTypes
from tileviz.ir.walk import size_of, variables
from tileviz.machine import Costs


class Plan(NamedTuple):
    """All that decides an actor's generated code. Actors with equal Plans share it."""

    program: Program
    types: ParamTypes
    costs: Costs
    call_cycles: KnownCycles = ()
    vector_cycles: KnownCycles = ()
    kept: frozenset[int] = frozenset()  # positions of the statements whose values are wanted
    shared: frozenset[int] = frozenset()  # slots of buffers that another actor also uses
    watched: frozenset[int] = frozenset()  # slots whose accesses are passed to `watch`
    looped: frozenset[int] = frozenset()  # slots of ports whose other end is this same actor
    rendezvous: frozenset[int] = frozenset()  # slots of ports whose pool is one
    cycles_after: KnownCycles = ()  # by the Release that a call's cycles are spent after
    is_actor: bool = True  # if not, it never blocks, and is a plain function
    is_instance: bool = False  # it does one step of the grid that is the Program's body
    is_visited: bool = False  # it logs the position and the time of each statement that it begins
    syncs: bool = False  # whether a Sync makes it wait
    queue_costs: tuple[tuple[int, Costs], ...] = ()  # by number, for a host that issues to queues

    def prices(self, costs: Costs) -> CostModel:
        """Return what its statements cost on a unit: the actor's own, or a queue's."""
        return CostModel(self.program, self.types, costs, self.call_cycles, self.vector_cycles)


class SourceBuffer:
    """The lines of an actor's source so far, and the cycles that are not yet on its clock."""

    def __init__(self, plan: Plan) -> None:
        self.lines: list[str] = []
        self.origins: list[int | None] = []  # the statement behind each line
        self.position = -1  # of the statement being written
        self.owed = 0
        self.calls: dict[int, None] = {}  # as in GeneratedCode
        self.saves: dict[int, list[int]] = {}
        self._level, self._plan = 0, plan

    def callee(self, position: int | None = None) -> str:
        """Return the source for what carries out a statement; by default, the present one."""
        position = self.position if position is None else position
        self.calls[position] = None
        return f"callees[{position}]"

    def save(self) -> str:
        """Return the line that saves the core's state, for where it is about to block."""
        at = self.position
        self.saves[at] = [
            var for var, (first, last) in self._lifetimes.items() if first < at <= last
        ]
        return f"core.saved = {at}, {''.join(f'v{var}, ' for var in self.saves[at])}"

    @cached_property
    def _lifetimes(self) -> dict[int, tuple[int, int]]:
        """The positions at which each variable that is computed is defined, and last needed."""
        plan, found = self._plan, dict[int, tuple[int, int]]()
        facts = facts_of(plan.program, plan.types)
        loops = list[tuple[int, int]]()  # around the statement, as their first and last positions
        for at, statement in enumerate(facts.statements):
            loops = [loop for loop in loops if at <= loop[1]]
            for var in (var for var in variables(statement) if var in found):
                first, last = found[var]
                # A use within a later loop comes round again.
                found[var] = first, max(last, at, *(end for start, end in loops if start > first))
            if isinstance(statement, n.For | n.Forever):
                loops.append((at, at + size_of(statement.body)))
            if isinstance(statement, n.For):
                found[statement.var] = loops[-1]
            elif isinstance(statement, n.Let) and at in plan.kept:
                found[statement.var] = at, at
        return found

    def emit(self, *lines: str) -> None:
        self.lines += ["    " * self._level + line for line in lines]
        self.origins += [self.position if self.position >= 0 else None] * len(lines)

    def timed(self, *lines: str) -> None:
        """Emit lines that read the clock `t`. Between such lines, cycles add up at compile time."""
        if self.owed:
            self.emit(f"t += {self.owed}")
            self.owed = 0
        self.emit(*lines)

    @contextmanager
    def indented(self, header: str, *, timed: bool = True) -> Iterator[None]:
        write = self.timed if timed else self.emit
        write(header)
        self._level, before = self._level + 1, len(self.lines)
        yield
        write()
        if len(self.lines) == before:
            self.emit("pass")
        self._level -= 1
